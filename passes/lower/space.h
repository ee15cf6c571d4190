/* An iteration space, and how an index over its axes passes through views. */
#ifndef PTOC_PASSES_LOWER_SPACE_H
#define PTOC_PASSES_LOWER_SPACE_H

#include "passes/lower/tiler.h"

enum { MOST_AXES = 32, NO_AXIS = -1 };

typedef unsigned axis_set;

/* An index is an extent over the axes' symbols. It is always affine in them, though not in other symbols. */
typedef struct {
    int count;
    const ptoc_symbol *symbols[MOST_AXES];
    extent lengths[MOST_AXES];
    /* Set when a view would be affine if this axis were two, the inner of `inner_length`. */
    struct {
        int axis;
        extent inner_length;
    } wanted_split;
} space;

static inline axis_set axis_bit(int axis)
{
    return axis == NO_AXIS ? 0 : 1U << (unsigned)axis;
}

#define foreach_axis(axis, in, set)                                                                                    \
    for (int axis = 0; axis < (in)->count; axis++)                                                                     \
        if ((set) & axis_bit(axis))

/* Returns the new axis's index. */
extent add_axis(space *in, extent length);
axis_set axes_of(const space *in, extent index);
extent stride_along(const space *in, extent index, int axis);
extent without_axes(const space *in, extent index, axis_set axes);
extent highest_index(const space *in, extent index);
extent size_of(ptoc_context *context, const space *in, axis_set axes);
/* The row-major position within `axes`. */
extent flat_index(ptoc_context *context, const space *in, axis_set axes);

/* These are false where the result would not be affine. */
bool unflatten(space *in, extent flat, int rank, const extent *shape, extent *index);
bool index_through_view(space *in, const ptoc_op *view, const extent *index, extent *operand_index);

/* The place of a value that is stored, or is a view of one that strides can express. */
bool place_through_views(const tiler *t, const ptoc_value *value, bool rounded, place *result);

#endif
