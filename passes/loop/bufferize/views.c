/* Where values lie: the graph's views as strides over buffers. */
#include "passes/loop/bufferize/bufferize.h"

#include <assert.h>

bool is_dense_view(const ptoc_view *where, const ptoc_type *type)
{
    ptoc_view dense = row_major_view(where->offset->context, NULL, type);
    for (int axis = 0; axis < type->rank; axis++)
        if (where->strides[axis] != dense.strides[axis] && !ptoc_equals_int(type->shape[axis], 1))
            return false;
    return true;
}

/* Takes axes from the innermost, a run of contiguous ones at a time, and deals each run out to the new axes. */
bool reshaped_view(const ptoc_view *old, const ptoc_type *from, const ptoc_type *to, ptoc_view *result)
{
    ptoc_context *context = old->offset->context;
    *result = (ptoc_view){.buffer = old->buffer, .age = old->age, .offset = old->offset};
    /* A dense tensor is one run, so it needs no division of lengths, which cannot always be proved exact. */
    bool is_one_run = is_dense_view(old, from);
    int next = from->rank - 1;
    extent stride = ptoc_int(context, 1), left_in_run = stride;
    for (int axis = to->rank - 1; axis >= 0; axis--) {
        extent length = to->shape[axis];
        while (!is_one_run && !ptoc_exact_div(left_in_run, length)) {
            if (next < 0)
                return false;
            if (ptoc_equals_int(left_in_run, 1))
                stride = old->strides[next];
            else if (!ptoc_equals_int(from->shape[next], 1) && old->strides[next] != ptoc_mul(stride, left_in_run))
                return false;
            left_in_run = ptoc_mul(left_in_run, from->shape[next--]);
        }
        result->strides[axis] = stride;
        stride = ptoc_mul(stride, length);
        left_in_run = is_one_run ? NULL : ptoc_exact_div(left_in_run, length);
    }
    return true;
}

ptoc_view view_of_argument(const bufferizer *t, ptoc_tensor *tensor, const ptoc_type *type)
{
    ptoc_view whole = row_major_view(t->context, new_argument_buffer(t->module, tensor, type->dtype), type);
    /* Where the elements have another width, the last axis is dense, unless the words of an i64 follow it. */
    bool is_regrouped =
        type->rank == tensor->type->rank && ptoc_dtype_bits(type->dtype) != ptoc_dtype_bits(tensor->type->dtype);
    for (int axis = 0; tensor->strides && axis < tensor->type->rank - is_regrouped; axis++)
        whole.strides[axis] = in_other_width(tensor->strides[axis], tensor->type->dtype, type->dtype);
    return whole;
}

ptoc_view window_of(const ptoc_view *whole, const ptoc_op *slice_or_update)
{
    int rank = ptoc_result(slice_or_update)->type->rank;
    ptoc_view part = *whole;
    part.offset = address_in(whole, rank, slice_or_update->starts).offset;
    for (int axis = 0; slice_or_update->steps && axis < rank; axis++)
        part.strides[axis] = ptoc_mul_int(whole->strides[axis], slice_or_update->steps[axis]);
    return part;
}

bool view_of_result(const ptoc_op *view, const ptoc_view *operand, ptoc_view *result)
{
    const ptoc_type *from = ptoc_operand(view, 0)->type, *to = ptoc_result(view)->type;
    if (view->kind == PTOC_OP_RESHAPE)
        return reshaped_view(operand, from, to, result);
    *result = view->kind == PTOC_OP_SLICE ? window_of(operand, view) : *operand;
    if (view->kind == PTOC_OP_WINDOW) {
        extent stride = operand->strides[view->axis];
        result->strides[view->axis] = ptoc_mul_int(stride, view->steps[view->axis]);
        result->strides[from->rank] = ptoc_mul_int(stride, view->steps[from->rank]);
    }
    for (int axis = 0; axis < to->rank; axis++) {
        if (view->kind == PTOC_OP_PERMUTE)
            result->strides[axis] = operand->strides[view->order[axis]];
        else if (view->kind == PTOC_OP_EXPAND && from->shape[axis] != to->shape[axis])
            result->strides[axis] = ptoc_int(operand->offset->context, 0);
    }
    return true;
}

bool view_of_operand(const ptoc_op *view, const ptoc_view *result, ptoc_view *operand)
{
    const ptoc_type *from = ptoc_operand(view, 0)->type, *to = ptoc_result(view)->type;
    if (view->kind == PTOC_OP_RESHAPE)
        return reshaped_view(result, to, from, operand);
    if (view->kind != PTOC_OP_PERMUTE)
        return false;
    *operand = *result;
    for (int axis = 0; axis < to->rank; axis++)
        operand->strides[view->order[axis]] = result->strides[axis];
    return true;
}

bool stored_view_of(const bufferizer *t, const ptoc_value *value, bool rounded, ptoc_view *result)
{
    const value_plan *plan = plan_of(t, value);
    const ptoc_view *own = rounded ? plan->rounded : plan->stored;
    if (own) {
        *result = *own;
        return true;
    }
    const ptoc_op *op = ptoc_defining_op(value);
    ptoc_view operand;
    return op && ptoc_op_info_of(op->kind)->op_class == PTOC_CLASS_VIEW &&
           stored_view_of(t, ptoc_operand(op, 0), rounded, &operand) && view_of_result(op, &operand, result);
}

extent length_of_axes(const bufferizer *t, const ptoc_value *value, int first, int limit)
{
    extent length = ptoc_int(t->context, 1);
    for (int axis = first; axis < limit; axis++)
        length = ptoc_mul(length, value->type->shape[axis]);
    return length;
}

bool as_rows(const bufferizer *t, const ptoc_view *of_value, const ptoc_value *value, int rank, const extent *shape,
             ptoc_view *rows)
{
    if (!reshaped_view(of_value, value->type, ptoc_tensor_type(t->context, value->type->dtype, rank, shape), rows))
        return false;
    extent columns = shape[rank - 1];
    /* A stride that is 0 only at some sizes belongs to a tensor that is then empty, and is not read. */
    extent rows_apart = ptoc_exact_div(rows->strides[0], columns);
    bool lie_apart = rank == 1 || ptoc_equals_int(shape[0], 1) || ptoc_always_le(columns, rows->strides[0]) ||
                     (rows_apart && rows_apart->min >= 0 && rows_apart->max > 0);
    return lie_apart && (ptoc_equals_int(columns, 1) || ptoc_equals_int(rows->strides[rank - 1], 1));
}

/* Storing what a reshape was made from lets a concatenation or a matmul write there directly. */
ptoc_view rows_of_operand(bufferizer *t, ptoc_value *value, bool rounded, int rank, const extent *shape)
{
    ptoc_view viewed, rows;
    if (stored_view_of(t, value, false, &viewed) && as_rows(t, &viewed, value, rank, shape, &rows))
        return rows;
    while (ptoc_defined_by(value, PTOC_OP_RESHAPE))
        value = ptoc_operand(value->op, 0);
    const ptoc_view *stored = rounded ? store_rounded(t, value) : store_value(t, value, "it is read as dense rows");
    bool is_dense =
        as_rows(t, stored, value, rank, shape, &rows) || as_rows(t, store_rounded(t, value), value, rank, shape, &rows);
    assert(is_dense && "a rounded copy is dense");
    (void)is_dense;
    return rows;
}

extent page_size_of(const bufferizer *t, const ptoc_op *take)
{
    return length_of_axes(t, ptoc_operand(take, 0), 1, ptoc_operand(take, 0)->type->rank);
}

const ptoc_pages *pages_of(bufferizer *t, const ptoc_op *take, ptoc_address *at)
{
    ptoc_value *table = ptoc_operand(take, 0), *ids = ptoc_operand(take, 1);
    extent shape[] = {table->type->shape[0], page_size_of(t, take)}, count = ptoc_element_count(t->context, ids->type);
    if (ptoc_is_small_integer(ids->type->dtype))
        return NULL;
    ptoc_view all = rows_of_operand(t, table, true, PTOC_COUNT(shape), shape);
    if (all.buffer->dtype != table->type->dtype)
        return NULL;
    ptoc_view list = rows_of_operand(t, ids, false, 1, &count);
    *at = (ptoc_address){all.buffer, all.age, at->offset};
    ptoc_pages *pages = ptoc_new(t->module->context, ptoc_pages);
    *pages = (ptoc_pages){address_in(&list, 0, NULL), shape[1], shape[0], all.offset, all.strides[0]};
    return pages;
}
