/* Computes a family of like values at once, as `vmap` does.
 *
 * A family is either the values that one value of a loop's body takes in all iterations, or a list of values that are
 * computed alike. It is joined by following its ops back to the slices at which the members differ. If those lie side
 * by side, they become one slice, and each op on the way becomes one op on all members. */
#ifndef PTOC_PASSES_GRAPH_BATCH_JOIN_H
#define PTOC_PASSES_GRAPH_BATCH_JOIN_H

#include "ptoc/graph.h"

/* A list has a value for each member. In a loop, the one value stands for all. */
typedef ptoc_value *const *ptoc_family;

typedef struct {
    ptoc_builder b;
    const ptoc_extent *count; /* of members */
    int width;                /* of a family's array */
    ptoc_map joined;          /* by family and axis */

    const ptoc_op *loop; /* NULL for lists */
    ptoc_map varying;    /* the ids of the values that differ between iterations */
    ptoc_mapping copies; /* of the others, outside the loop */
    ptoc_map collected;  /* by value id: tensors that all iterations fill, a block each */
    bool has_inner_loop;
    ptoc_map running;  /* by value id: the stacks of running sums, where they are known */
    ptoc_map builders; /* by the body of an inner loop: the cursor in its copy */

    ptoc_map *visits;                    /* for lists: by value id, how many attempts of the pass have come to it */
    PTOC_ARRAY(const ptoc_op *) members; /* for lists: the ops that were joined */
    ptoc_op *mark;                       /* the op before the first new one */
    int depth;
} ptoc_joiner;

/* New ops are built before the loop. What it carries is taken to be as it was at the start, but for the
 * `running` sums, which cannot be joined until `ptoc_set_running` has given their stacks. */
ptoc_joiner ptoc_joiner_of_loop(ptoc_module *module, ptoc_op *loop, int count, ptoc_value *const *running);
ptoc_joiner ptoc_joiner_of_lists(ptoc_module *module, ptoc_op *before, int width, ptoc_map *visits);

/* Each of these gives NULL if it cannot be done. */

/* The members along a new first axis. */
ptoc_value *ptoc_join_stacked(ptoc_joiner *j, ptoc_family family);
/* Their `concat` along an axis. With `may_stack` it may be a rearranged stack, which fusion cannot see through. */
ptoc_value *ptoc_join_along(ptoc_joiner *j, ptoc_family family, int axis, bool may_stack);
/* Their sum, maximum or minimum, for the kind SUM, AMAX or AMIN. */
ptoc_value *ptoc_join_reduced(ptoc_joiner *j, ptoc_family family, ptoc_op_kind kind);
/* Says of a value on the way from a carried tensor to the yield that each iteration writes one block of this axis. */
void ptoc_set_collected(ptoc_joiner *j, const ptoc_value *value, int axis);
/* Such a value, with the blocks of all iterations. */
ptoc_value *ptoc_join_collected(ptoc_joiner *j, ptoc_value *value);
void ptoc_set_running(ptoc_joiner *j, const ptoc_value *sum, ptoc_value *stacked);

bool ptoc_varies(const ptoc_joiner *j, const ptoc_value *value);
/* An extent in the loop's first iteration, and how much it grows in each. The latter is NULL if that differs. */
const ptoc_extent *ptoc_first_of(const ptoc_joiner *j, const ptoc_extent *of);
const ptoc_extent *ptoc_stride_of(const ptoc_joiner *j, const ptoc_extent *of);

#define ptoc_foreach_joined_op(op, j)                                                                                  \
    for (ptoc_op *op = (j)->mark ? (j)->mark->next : (j)->b.block->first; op != (j)->b.before; op = op->next)

/* False if a new op's shapes cannot be shown to agree, as may happen with quotients of dims. */
bool ptoc_join_is_sound(const ptoc_joiner *j);
/* Erases the new ops that these results do not need. */
void ptoc_end_join(ptoc_joiner *j, int count, ptoc_value *const *results);

/* The reduction that repeats an addition, a subtraction, a maximum or a minimum. */
static inline ptoc_op_kind ptoc_reduction_of(ptoc_op_kind kind)
{
    return kind == PTOC_OP_MAXIMUM ? PTOC_OP_AMAX : kind == PTOC_OP_MINIMUM ? PTOC_OP_AMIN : PTOC_OP_SUM;
}

/* slices.c: the same as the first two above, for a family of slices of one tensor that start at different places. */
enum { PTOC_STACKED = -1 }; /* as an axis */
ptoc_value *ptoc_join_slices(const ptoc_joiner *j, ptoc_builder *b, ptoc_family slices, ptoc_value *source, int axis);

#endif
