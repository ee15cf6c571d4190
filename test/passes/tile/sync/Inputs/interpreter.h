/* Runs tile IR on the simulator without building a library, so that a test can afford thousands of variants. */
#ifndef PTOC_TEST_INTERPRETER_H
#define PTOC_TEST_INTERPRETER_H

#include "ptoc/tile.h"

/* Runs at each combination of the dims' sweep values, on one group and on three. Returns the simulator's first report,
 * or NULL; `digest` then stands for all that was written. */
const char *run_at_every_point(const ptoc_module *module, uint64_t *digest);

#endif
