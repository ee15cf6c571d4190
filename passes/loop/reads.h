/* How much of each input is read in all. One that is read once can be loaded past L2. */
#ifndef PTOC_PASSES_LOOP_READS_H
#define PTOC_PASSES_LOOP_READS_H

#include "passes/analysis/placement.h"

/* Sets `elements_read` of the inputs that have none. */
void count_reads(const ptoc_module *module, bool is_single_launch);

#endif
