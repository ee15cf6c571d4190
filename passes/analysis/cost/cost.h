/* The cost function: how long scheduled loop IR takes.
 *
 * It prices one tile of each task with the cycle model's own instruction costs, and lays the tasks of one core out in
 * time. All its numbers come from the chip's description. It leaves out what depends on addresses, such as conflicts
 * between UB's banks, and takes the shared memory system as a bound on each launch. */
#ifndef PTOC_PASSES_ANALYSIS_COST_COST_H
#define PTOC_PASSES_ANALYSIS_COST_COST_H

#include "passes/analysis/largest_point.h"
#include "passes/analysis/loop_facts.h"
#include "ptoc/pass.h"

typedef struct estimator estimator;

/* Does what is the same at all sizes. The module must be at loop level, and scheduled. */
estimator *new_estimator(const ptoc_module *module, const ptoc_options *options);
/* Of one call with a cold L2, as `ptoc bench` gives it. */
double estimate_us(estimator *e, ptoc_sweep_point point);
/* Says that the tensor was written just before the call, so that L2 still holds what it can of it. */
void assume_warm(estimator *e, const ptoc_tensor *tensor);

/* Of a vector nest in this layout, at typical sizes. Infinite if it cannot be lowered so. */
double layout_cycles(const loop_facts *facts, const ptoc_nest *n, int row, int column);
/* The most workspace that a loop's tiles passed through, in any estimate so far. */
double estimated_slot_bytes(const estimator *e);

#endif
