/* The work of a sequential loop: how it can be distributed within one kernel, and whether launches would do better. */
#ifndef PTOC_PASSES_ANALYSIS_LOOP_WORK_H
#define PTOC_PASSES_ANALYSIS_LOOP_WORK_H

#include "ptoc/graph.h"

/* An axis of the carried values, such as the batch, of which each part needs only that same part of them. */
typedef struct {
    const ptoc_extent *length;
    int *in_carried;  /* where it lies in each carried value */
    ptoc_map demands; /* by value id: the axes along which the body cuts the value */
    int64_t block;    /* how many indices a group takes at a time; 0 for all */
} ptoc_independent_axis;

typedef struct {
    ptoc_independent_axis axes[PTOC_MAX_RANK];
    int axis_count;
    double cycles; /* a rough time of one iteration, for all blocks */
} ptoc_loop_distribution;

/* The iterations of the parallel loop that the op is in, over the dims; or NULL. */
const ptoc_extent *ptoc_peers_of(const ptoc_module *module, const ptoc_op *op);

/* Whether the loop writes parts of what it carries there, and the rest has to be kept. All blocks then write to the
 * whole, so that nothing is copied. A state of the loop's own, which it reads too, is better off in pieces. */
bool ptoc_is_carried_in_place(const ptoc_op *loop, int index);

/* The blocks with which the loop is estimated to be fastest as one kernel. The tables are in the module's scratch. */
ptoc_loop_distribution ptoc_distribute_loop(const ptoc_module *module, const ptoc_chip *chip, const ptoc_op *loop);

/* Whether an iteration is estimated to be faster as launches of its own, each on the whole chip, than as a part of one
 * kernel. That holds for a model's layers, and not for a recurrence with small steps or a large batch. */
bool ptoc_iteration_fills_chip(const ptoc_module *module, const ptoc_chip *chip, const ptoc_op *loop,
                               bool is_single_launch);

/* From the end of a launch until all groups of the next have started. */
static inline double ptoc_queued_launch_ns(const ptoc_chip *chip)
{
    return chip->sync.queued_launch_ns + chip->start.first_block_ns + chip->groups * chip->start.next_block_ns;
}

#endif
