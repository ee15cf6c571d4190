/* Affine indices over an iteration space. */
#include "passes/lower/space.h"

#include <assert.h>

extent add_axis(space *in, extent length)
{
    assert(in->count < MOST_AXES);
    /* Its range has two values at least, or simplification could drop the symbol. */
    const ptoc_symbol *symbol = ptoc_new_symbol(length->context, "i", 0, most(length->max - 1, 1), 1);
    in->symbols[in->count] = symbol;
    in->lengths[in->count++] = length;
    return ptoc_of(length->context, symbol);
}

axis_set axes_of(const space *in, extent index)
{
    axis_set found = 0;
    for (int axis = 0; axis < in->count; axis++)
        found |= ptoc_mentions(index, in->symbols[axis]) ? axis_bit(axis) : 0;
    return found;
}

extent stride_along(const space *in, extent index, int axis)
{
    extent zero = ptoc_int(index->context, 0);
    if (axis == NO_AXIS || !ptoc_mentions(index, in->symbols[axis]))
        return zero;
    const ptoc_symbol *symbol = in->symbols[axis];
    return ptoc_sub(ptoc_substitute(index, symbol, ptoc_int(index->context, 1)), ptoc_substitute(index, symbol, zero));
}

extent without_axes(const space *in, extent index, axis_set axes)
{
    foreach_axis (axis, in, axes)
        index = ptoc_substitute(index, in->symbols[axis], ptoc_int(index->context, 0));
    return index;
}

/* Views have no negative steps, so an index is highest where each axis is. */
extent highest_index(const space *in, extent index)
{
    for (int axis = 0; axis < in->count; axis++)
        index = ptoc_substitute(index, in->symbols[axis], ptoc_add_int(in->lengths[axis], -1));
    return index;
}

extent size_of(ptoc_context *context, const space *in, axis_set axes)
{
    extent size = ptoc_int(context, 1);
    foreach_axis (axis, in, axes)
        size = ptoc_mul(size, in->lengths[axis]);
    return size;
}

extent flat_index(ptoc_context *context, const space *in, axis_set axes)
{
    extent flat = ptoc_int(context, 0);
    foreach_axis (axis, in, axes)
        flat = ptoc_add(ptoc_mul(flat, in->lengths[axis]), ptoc_of(context, in->symbols[axis]));
    return flat;
}

/* Finds `quotient` and `remainder` of `flat` by `length`. Each axis must fall wholly in one of them. */
static bool divide_index(space *in, extent flat, extent length, extent *quotient, extent *remainder)
{
    axis_set axes = axes_of(in, flat);
    extent offset = without_axes(in, flat, axes);
    *quotient = ptoc_div(offset, length);
    *remainder = ptoc_mod(offset, length);
    bool has_inner_axes = false;
    foreach_axis (axis, in, axes) {
        extent position = ptoc_of(flat->context, in->symbols[axis]), stride = stride_along(in, flat, axis);
        extent whole_lengths = ptoc_exact_div(stride, length);
        if (whole_lengths) {
            *quotient = ptoc_add(*quotient, ptoc_mul(whole_lengths, position));
            continue;
        }
        extent fitting = ptoc_exact_div(length, stride);
        if (fitting && fitting != in->lengths[axis] && ptoc_exact_div(in->lengths[axis], fitting)) {
            in->wanted_split.axis = axis;
            in->wanted_split.inner_length = fitting;
            return false;
        }
        *remainder = ptoc_add(*remainder, ptoc_mul(stride, position));
        has_inner_axes = true;
    }
    if (!has_inner_axes)
        return true;

    /* The offset's remainder is a multiple of whatever divides both, which its range alone does not tell. */
    extent inner_span = ptoc_add_int(highest_index(in, ptoc_sub(*remainder, ptoc_mod(offset, length))), 1);
    extent grain = ptoc_int(flat->context, ptoc_gcd(ptoc_known_divisor(offset), ptoc_known_divisor(length)));
    return ptoc_always_le(inner_span, grain) || ptoc_always_le(ptoc_add(ptoc_mod(offset, length), inner_span), length);
}

bool unflatten(space *in, extent flat, int rank, const extent *shape, extent *index)
{
    int outermost = 0;
    while (outermost < rank - 1 && ptoc_equals_int(shape[outermost], 1))
        outermost++;
    for (int axis = rank - 1; axis >= 0; axis--) {
        if (ptoc_equals_int(shape[axis], 1))
            index[axis] = ptoc_int(flat->context, 0);
        else if (axis == outermost)
            index[axis] = flat;
        else if (!divide_index(in, flat, shape[axis], &flat, &index[axis]))
            return false;
    }
    return true;
}

/* Axes that a reshape does not mix are mapped apart, so that one need not be shown to stay within its length. */
static bool index_through_reshape(space *in, const ptoc_type *from, const ptoc_type *to, const extent *index,
                                  extent *operand_index, ptoc_context *context)
{
    int next = 0, next_from = 0;
    while (next < to->rank || next_from < from->rank) {
        int first_from = next_from;
        extent flat = ptoc_int(context, 0), size = ptoc_int(context, 1), size_from = size;
        do {
            if (next < to->rank && (next_from == from->rank || ptoc_exact_div(size_from, size))) {
                flat = ptoc_add(ptoc_mul(flat, to->shape[next]), index[next]);
                size = ptoc_mul(size, to->shape[next++]);
            } else {
                size_from = ptoc_mul(size_from, from->shape[next_from++]);
            }
        } while (size != size_from && (next < to->rank || next_from < from->rank));
        if (!unflatten(in, flat, next_from - first_from, from->shape + first_from, operand_index + first_from))
            return false;
    }
    return true;
}

bool index_through_view(space *in, const ptoc_op *view, const extent *index, extent *operand_index)
{
    const ptoc_type *from = ptoc_operand(view, 0)->type, *to = ptoc_result(view)->type;
    if (!from->rank)
        return true;
    ptoc_context *context = from->shape[0]->context;
    if (view->kind == PTOC_OP_RESHAPE)
        return index_through_reshape(in, from, to, index, operand_index, context);
    for (int axis = 0; axis < to->rank; axis++) {
        if (view->kind == PTOC_OP_PERMUTE)
            operand_index[view->order[axis]] = index[axis];
        else if (view->kind == PTOC_OP_SLICE)
            operand_index[axis] =
                ptoc_add(view->starts[axis], ptoc_mul_int(index[axis], view->steps ? view->steps[axis] : 1));
        else
            operand_index[axis] = from->shape[axis] == to->shape[axis] ? index[axis] : ptoc_int(context, 0);
    }
    return true;
}

bool place_through_views(const tiler *t, const ptoc_value *value, bool rounded, place *result)
{
    const value_plan *plan = plan_of(t, value);
    const place *own = rounded ? plan->rounded : plan->stored;
    if (own) {
        *result = *own;
        return true;
    }
    const ptoc_op *op = ptoc_defining_op(value);
    place operand;
    return op && ptoc_op_info_of(op->kind)->op_class == PTOC_CLASS_VIEW &&
           place_through_views(t, ptoc_operand(op, 0), rounded, &operand) && view_place(op, &operand, result);
}
