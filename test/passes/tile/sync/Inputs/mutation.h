#ifndef PTOC_TEST_MUTATION_H
#define PTOC_TEST_MUTATION_H

#include "ptoc/tile.h"

/* Deletes each barrier, each set, each wait and each whole flag in turn, and runs what is left. Prints the deletions
 * that the simulator does not report, and the counts. Returns whether it reports them all. */
bool every_deletion_is_reported(ptoc_module *module);

#endif
