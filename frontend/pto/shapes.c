/* Shapes, broadcasting, and the views that everything else is built from. */
#include "frontend/pto/lowering.h"

#include <math.h>

pto_shape pto_shape_of(pto_item *item)
{
    pto_shape shape = {.rank = item->kind == PTO_ITEM_TENSOR ? pto_rank(item) : 0};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.sizes[axis] = item->sizes[axis];
    return shape;
}

void pto_insert_axis(pto_lowering *l, pto_shape *shape, int axis, pto_size size)
{
    if (shape->rank == PTOC_MAX_RANK)
        pto_fail(l, "this has more than the limit of %d axes", PTO_MAX_RANK);
    for (int moved = shape->rank++; moved > axis; moved--)
        shape->sizes[moved] = shape->sizes[moved - 1];
    shape->sizes[axis] = size;
}

void pto_remove_axis(pto_shape *shape, int axis)
{
    for (shape->rank--; axis < shape->rank; axis++)
        shape->sizes[axis] = shape->sizes[axis + 1];
}

bool pto_same_shape(const pto_shape *a, const pto_shape *b)
{
    bool same = a->rank == b->rank;
    for (int axis = 0; same && axis < a->rank; axis++)
        same = pto_same_size(a->sizes[axis], b->sizes[axis]);
    return same;
}

pto_size pto_product(pto_lowering *l, const pto_shape *shape, int from, int to)
{
    pto_size product = pto_fixed(l, 1);
    for (int axis = from; axis < to; axis++)
        product = pto_size_operation(l, product, PTO_MULTIPLY, shape->sizes[axis]);
    return product;
}

/* As the lengths of `x[3:]` and `x[:-3]` are, whose formulas differ if `x` may be shorter than 3. */
static bool are_equal(pto_size a, pto_size b)
{
    return pto_same_size(a, b) || ptoc_decide((ptoc_condition){a.extent, PTOC_IS_EQUAL, b.extent}) == PTOC_ALWAYS;
}

pto_shape pto_broadcast_shapes(pto_lowering *l, const pto_shape *a, const pto_shape *b)
{
    pto_shape result = a->rank >= b->rank ? *a : *b;
    for (int back = 1; back <= a->rank && back <= b->rank; back++) {
        pto_size left = a->sizes[a->rank - back];
        pto_size right = b->sizes[b->rank - back];
        bool takes_right = pto_same_size(left, right) ? !left.spelling : ptoc_equals_int(left.extent, 1);
        if (!are_equal(left, right) && !takes_right && !ptoc_equals_int(right.extent, 1))
            pto_fail(l, "cannot broadcast %s with %s: axis %d is %s in one and %s in the other%s",
                     pto_shape_string(l, a), pto_shape_string(l, b), -back, pto_size_string(l, left),
                     pto_size_string(l, right), pto_advice_for_equal(l, left.extent, right.extent));
        result.sizes[result.rank - back] = takes_right ? right : left;
    }
    return result;
}

const ptoc_type *pto_type(pto_lowering *l, ptoc_dtype dtype, const pto_shape *shape)
{
    const ptoc_extent *extents[PTOC_MAX_RANK] = {0};
    double elements = 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        extents[axis] = shape->sizes[axis].extent;
        elements *= fmax((double)extents[axis]->max, 1);
    }
    if (elements > ldexp(1, PTO_MAX_TENSOR_BITS))
        pto_fail(l, "a tensor of shape %s can have %.3g elements, over the limit of 2^%d; narrow the dims' ranges",
                 pto_shape_string(l, shape), elements, PTO_MAX_TENSOR_BITS);
    l->uses_half |= dtype == PTOC_F16 || dtype == PTOC_BF16;
    return ptoc_tensor_type(l->context, dtype, shape->rank, extents);
}

pto_item *pto_reshape(pto_lowering *l, pto_item *x, const pto_shape *shape)
{
    const ptoc_type *type = pto_type(l, pto_dtype_of(x), shape);
    if (type == x->value->type)
        return pto_tensor(l, x->value, shape);
    return pto_tensor(l, ptoc_build_reshape(&l->builder, x->value, type->rank, type->shape), shape);
}

pto_item *pto_expand(pto_lowering *l, pto_item *x, const pto_shape *shape)
{
    const ptoc_type *type = pto_type(l, pto_dtype_of(x), shape);
    if (type == x->value->type)
        return x;

    pto_shape padded = pto_shape_of(x);
    while (padded.rank < shape->rank)
        pto_insert_axis(l, &padded, 0, pto_fixed(l, 1));
    bool fits = padded.rank == shape->rank;
    for (int axis = 0; fits && axis < shape->rank; axis++)
        fits = are_equal(padded.sizes[axis], shape->sizes[axis]) || ptoc_equals_int(padded.sizes[axis].extent, 1);
    if (!fits)
        pto_fail(l, "cannot broadcast %s to %s", pto_describe(l, x), pto_shape_string(l, shape));

    ptoc_value *value = pto_reshape(l, x, &padded)->value;
    const ptoc_extent *starts[PTOC_MAX_RANK], *respelt[PTOC_MAX_RANK];
    for (int axis = 0; axis < shape->rank; axis++) {
        starts[axis] = ptoc_int(l->context, 0);
        respelt[axis] = ptoc_equals_int(value->type->shape[axis], 1) ? value->type->shape[axis] : type->shape[axis];
    }
    if (ptoc_tensor_type(l->context, type->dtype, type->rank, respelt) != value->type)
        value = ptoc_build_slice(&l->builder, value, starts, respelt, NULL);
    return pto_tensor(l, value->type == type ? value : ptoc_build_expand(&l->builder, value, type->shape), shape);
}

pto_item *pto_permute(pto_lowering *l, pto_item *x, const int *order)
{
    pto_shape shape = {.rank = pto_rank(x)};
    bool moves = false;
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.sizes[axis] = x->sizes[order[axis]];
        moves |= order[axis] != axis;
    }
    return moves ? pto_tensor(l, ptoc_build_permute(&l->builder, x->value, order), &shape) : x;
}

pto_item *pto_move_axis(pto_lowering *l, pto_item *x, int from, int to)
{
    int order[PTOC_MAX_RANK] = {0};
    for (int axis = 0, next = 0; axis < pto_rank(x); axis++) {
        next += next == from;
        order[axis] = axis == to ? from : next++;
    }
    return pto_permute(l, x, order);
}

pto_item *pto_slice(pto_lowering *l, pto_item *x, const ptoc_extent *const *starts, const pto_shape *shape,
                    const int64_t *steps)
{
    const ptoc_type *type = pto_type(l, pto_dtype_of(x), shape);
    if (type == x->value->type)
        return x;
    return pto_tensor(l, ptoc_build_slice(&l->builder, x->value, starts, type->shape, steps), shape);
}

pto_item *pto_unsqueeze(pto_lowering *l, pto_item *x, int axis)
{
    pto_shape shape = pto_shape_of(x);
    pto_insert_axis(l, &shape, axis, pto_fixed(l, 1));
    return pto_reshape(l, x, &shape);
}

pto_item *pto_with_an_axis(pto_lowering *l, pto_item *x)
{
    return pto_rank(x) ? x : pto_unsqueeze(l, x, 0);
}

pto_item *pto_squeeze(pto_lowering *l, pto_item *x, int axis)
{
    pto_shape shape = pto_shape_of(x);
    pto_remove_axis(&shape, axis);
    return pto_reshape(l, x, &shape);
}

pto_item *pto_merge_axes(pto_lowering *l, pto_item *x, int first, int last)
{
    pto_shape shape = pto_shape_of(x);
    shape.sizes[first] = pto_product(l, &shape, first, last + 1);
    for (int axis = last; axis > first; axis--)
        pto_remove_axis(&shape, axis);
    return pto_reshape(l, x, &shape);
}
