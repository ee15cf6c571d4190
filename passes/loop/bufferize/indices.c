/* How an index over the axes of a nest passes through views. */
#include "passes/loop/bufferize/bufferize.h"
#include "ptoc/graph_query.h"

/* Finds `quotient` and `remainder` of `flat` by `length`. Each axis must fall wholly in one of them. */
static bool divide_index(index_mapper *mapper, extent flat, extent length, extent *quotient, extent *remainder)
{
    const ptoc_space *in = mapper->space;
    ptoc_axes axes = ptoc_axes_of(in, flat);
    extent offset = without_axes(in, flat, axes);
    *quotient = ptoc_div(offset, length);
    *remainder = ptoc_mod(offset, length);
    bool has_inner_axes = false;
    ptoc_foreach_axis (axis, in, axes) {
        extent position = ptoc_of(flat->context, in->symbols[axis]), stride = ptoc_stride_along(in, flat, axis);
        extent whole_lengths = ptoc_exact_div(stride, length);
        if (whole_lengths) {
            *quotient = ptoc_add(*quotient, ptoc_mul(whole_lengths, position));
            continue;
        }
        extent fitting = ptoc_exact_div(length, stride);
        if (fitting && fitting != in->lengths[axis] && ptoc_exact_div(in->lengths[axis], fitting)) {
            mapper->split_axis = axis;
            mapper->inner_length = fitting;
            return false;
        }
        *remainder = ptoc_add(*remainder, ptoc_mul(stride, position));
        has_inner_axes = true;
    }
    if (!has_inner_axes)
        return true;

    /* The offset's remainder is a multiple of whatever divides both, which its range alone does not tell. */
    extent inner_span = ptoc_add_int(highest_index(in, ptoc_sub(*remainder, ptoc_mod(offset, length))), 1);
    extent alignment = ptoc_int(flat->context, ptoc_gcd(ptoc_known_divisor(offset), ptoc_known_divisor(length)));
    return ptoc_always_le(inner_span, alignment) ||
           ptoc_always_le(ptoc_add(ptoc_mod(offset, length), inner_span), length);
}

bool unflatten(index_mapper *mapper, extent flat, int rank, const extent *shape, extent *index)
{
    int outermost = 0;
    while (outermost < rank - 1 && ptoc_equals_int(shape[outermost], 1))
        outermost++;
    for (int axis = rank - 1; axis >= 0; axis--) {
        if (ptoc_equals_int(shape[axis], 1))
            index[axis] = ptoc_int(flat->context, 0);
        else if (axis == outermost)
            index[axis] = flat;
        else if (!divide_index(mapper, flat, shape[axis], &flat, &index[axis]))
            return false;
    }
    return true;
}

/* Axes that a reshape does not mix are mapped apart, so that one need not be shown to stay within its length. */
static bool index_through_reshape(index_mapper *mapper, const ptoc_type *from, const ptoc_type *to, const extent *index,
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
        if (!unflatten(mapper, flat, next_from - first_from, from->shape + first_from, operand_index + first_from))
            return false;
    }
    return true;
}

bool index_through_view(index_mapper *mapper, const ptoc_op *view, const extent *index, extent *operand_index)
{
    const ptoc_type *from = ptoc_operand(view, 0)->type, *to = ptoc_result(view)->type;
    if (!from->rank)
        return true;
    ptoc_context *context = from->shape[0]->context;
    if (view->kind == PTOC_OP_RESHAPE)
        return index_through_reshape(mapper, from, to, index, operand_index, context);
    for (int axis = 0; axis < from->rank; axis++) {
        if (view->kind == PTOC_OP_PERMUTE)
            operand_index[view->order[axis]] = index[axis];
        else if (view->kind == PTOC_OP_WINDOW)
            operand_index[axis] = ptoc_index_under_window(view, index, axis);
        else if (view->kind == PTOC_OP_SLICE)
            operand_index[axis] =
                ptoc_add(view->starts[axis], ptoc_mul_int(index[axis], view->steps ? view->steps[axis] : 1));
        else
            operand_index[axis] = from->shape[axis] == to->shape[axis] ? index[axis] : ptoc_int(context, 0);
    }
    return true;
}
