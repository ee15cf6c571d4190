/* The cost function: how long scheduled loop IR takes.
 *
 * It prices one tile of each task with the cycle model's own instruction costs, and lays the tasks of one core out in
 * time. Its rates come from the chip's description. It takes UB's banks to be free of conflicts, and the shared
 * memory system as a bound on each launch. */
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
/* Says that a vector nest comes just before. In a single launch, the first nests here then run beside that one. */
void assume_nest_before(estimator *e);

/* The sweep says which sizes matter. The top of the ranges counts a little, since a choice can be ruinous there. The
 * weights add up to 1. */
double weight_at(ptoc_sweep_point point);
#define foreach_weighted_point(point, of_module)                                                                       \
    for (ptoc_sweep_point point = {of_module, PTOC_TOP_OF_RANGES}; point.position < ptoc_sweep_positions(of_module);   \
         point.position++)

typedef struct {
    const ptoc_module *module;
    double *us; /* at the top of the ranges, and then at each point of the sweep */
} launch_times;

/* Of a scheduled task that is launched by itself, right after the launches that wrote its operands. */
launch_times estimate_launch(const ptoc_module *module, const ptoc_options *options, ptoc_task *task);
/* The mean logarithm of the speedup. It is 0 if `other` is noticeably slower at any size. */
double gain_over(launch_times usual, launch_times other);

/* What a nest is priced with before `tile-nests` has chosen. */
enum { USUAL_UB_PERCENT = 100, USUAL_BUFFERS = 2 };

/* For a nest with folds and a layout. */
bool can_hold_whole_rows(const loop_facts *facts, ptoc_nest *n);
/* A quick first estimate of a vector nest in this layout, at typical sizes. Infinite if it cannot be lowered so. */
double layout_cycles(const loop_facts *facts, const ptoc_nest *n, int row, int column);
double cycles_as_laid_out(const loop_facts *facts, const ptoc_nest *n); /* with its bands too */
/* The most workspace that any one launch wrote, in the last estimate. */
double estimated_workspace_bytes(const estimator *e);

#endif
