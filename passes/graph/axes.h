/* Views that insert, move and merge axes. */
#ifndef PTOC_PASSES_GRAPH_AXES_H
#define PTOC_PASSES_GRAPH_AXES_H

#include "passes/analysis/graph_query.h"

/* The rank must be below PTOC_MAX_RANK. */
static inline const ptoc_type *ptoc_with_new_axis(const ptoc_type *type, int axis, const ptoc_extent *length)
{
    const ptoc_extent *shape[PTOC_MAX_RANK];
    for (int i = 0; i <= type->rank; i++)
        shape[i] = i == axis ? length : type->shape[i - (i > axis)];
    return ptoc_tensor_type(length->context, type->dtype, type->rank + 1, shape);
}

static inline const ptoc_type *ptoc_with_length(const ptoc_type *type, int axis, const ptoc_extent *length)
{
    ptoc_type changed = *type;
    changed.shape[axis] = length;
    return ptoc_tensor_type(length->context, type->dtype, type->rank, changed.shape);
}

static inline ptoc_value *ptoc_build_reshape_as(ptoc_builder *b, ptoc_value *x, const ptoc_type *type)
{
    return ptoc_build_reshape(b, x, type->rank, type->shape);
}

static inline ptoc_value *ptoc_build_move_axis(ptoc_builder *b, ptoc_value *x, int from, int to)
{
    int order[PTOC_MAX_RANK];
    for (int axis = 0, next = 0; axis < x->type->rank; axis++) {
        next += axis != to && next == from;
        order[axis] = axis == to ? from : next++;
    }
    return ptoc_build_permute(b, x, order);
}

static inline ptoc_value *ptoc_build_transpose(ptoc_builder *b, ptoc_value *x)
{
    return ptoc_build_move_axis(b, x, x->type->rank - 1, x->type->rank - 2);
}

/* Makes `outer` the major part of the later axis `inner`. */
static inline ptoc_value *ptoc_build_merge_axes(ptoc_builder *b, ptoc_value *x, int outer, int inner)
{
    const ptoc_extent *shape[PTOC_MAX_RANK];
    for (int axis = 0; axis < x->type->rank; axis++)
        if (axis != outer)
            shape[axis - (axis > outer)] = x->type->shape[axis];
    shape[inner - 1] = ptoc_mul(x->type->shape[outer], x->type->shape[inner]);
    bool keeps_order = ptoc_equals_int(x->type->shape[outer], 1);
    return ptoc_build_reshape(b, keeps_order ? x : ptoc_build_move_axis(b, x, outer, inner - 1), x->type->rank - 1,
                              shape);
}

/* Cuts an axis into `count` parts of this length, which then lie along a new first axis. */
static inline ptoc_value *ptoc_build_split_axis(ptoc_builder *b, ptoc_value *x, int axis, const ptoc_extent *count,
                                                const ptoc_extent *length)
{
    const ptoc_type *split = ptoc_with_new_axis(ptoc_with_length(x->type, axis, length), axis, count);
    return ptoc_build_move_axis(b, ptoc_build_reshape_as(b, x, split), axis, 0);
}

#endif
