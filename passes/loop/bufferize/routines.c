/* Sorts and scatters. They are no nests, since their data decide what goes where. */
#include "passes/analysis/graph_query.h"
#include "passes/loop/bufferize/bufferize.h"

static bool result_rows(const bufferizer *t, const ptoc_value *result, const ptoc_view *to, ptoc_view *rows)
{
    int last = result->type->rank - 1;
    extent shape[] = {length_of_axes(t, result, 0, last), result->type->shape[last]};
    return as_rows(t, to, result, PTOC_COUNT(shape), shape, rows);
}

bool sort_can_store(const bufferizer *t, const ptoc_value *result, const ptoc_view *to)
{
    return result_rows(t, result, to, &(ptoc_view){0});
}

/* `expand-sort` has left only sorts of floats. */
void plan_sort(bufferizer *t, ptoc_tasks *tasks, ptoc_op *op)
{
    ptoc_value *keys = ptoc_operand(op, 0);
    int last = keys->type->rank - 1;
    extent shape[] = {length_of_axes(t, keys, 0, last), keys->type->shape[last]};
    if (!ptoc_is_float(keys->type->dtype))
        ptoc_abandon(t->context, op->location, "a sort of integers needs the pass expand-sort before tile");
    ptoc_sort *s = ptoc_new(t->module->context, ptoc_sort);
    *s = (ptoc_sort){op->is_descending, shape[0], shape[1], ptoc_result(op)->type->shape[last],
                     rows_of_operand(t, keys, false, PTOC_COUNT(shape), shape)};
    for (int i = 0; i < op->result_count; i++) {
        const ptoc_view *to = plan_of(t, &op->results[i])->stored;
        if (to)
            result_rows(t, &op->results[i], to, i ? &s->indices : &s->values);
    }
    const ptoc_loop_buffer *first = s->values.buffer ? s->values.buffer : s->indices.buffer;
    add_task(t, tasks, PTOC_TASK_SORT, op, first ? first->tensor->name : "sort")->sort = s;
}

static void three_axes(const bufferizer *t, const ptoc_value *value, int axis, extent *shape)
{
    shape[0] = length_of_axes(t, value, 0, axis);
    shape[1] = value->type->shape[axis];
    shape[2] = length_of_axes(t, value, axis + 1, value->type->rank);
}

static bool result_slices(const bufferizer *t, const ptoc_value *result, const ptoc_view *to, ptoc_view *slices)
{
    extent shape[3];
    three_axes(t, result, result->op->axis, shape);
    return as_rows(t, to, result, PTOC_COUNT(shape), shape, slices);
}

bool scatter_can_store(const bufferizer *t, const ptoc_value *result, const ptoc_view *to)
{
    return result_slices(t, result, to, &(ptoc_view){0});
}

static ptoc_view slices_of_operand(bufferizer *t, const ptoc_op *op, int operand, bool rounded)
{
    extent shape[3];
    three_axes(t, ptoc_operand(op, operand), op->axis, shape);
    return rows_of_operand(t, ptoc_operand(op, operand), rounded, PTOC_COUNT(shape), shape);
}

/* Where the source is slices in memory times a factor for each, the scatter multiplies, and the product is not stored.
 */
static bool plan_weighted_source(bufferizer *t, const ptoc_op *op, ptoc_scatter *s)
{
    const ptoc_op *product = ptoc_defined_by(ptoc_without_widening(ptoc_operand(op, 2)), PTOC_OP_MUL);
    for (int side = 0; product && s->adds && ptoc_is_float(ptoc_result(op)->type->dtype) && side < 2; side++) {
        ptoc_value *slices = ptoc_without_widening(ptoc_operand(product, side));
        const ptoc_op *expand = ptoc_defined_by(ptoc_operand(product, 1 - side), PTOC_OP_EXPAND);
        ptoc_value *factors = expand ? ptoc_operand(expand, 0) : NULL;
        ptoc_view found;
        bool is_in_memory =
            stored_view_of(t, slices, false, &found) || (!slices->is_carried && needs_own_task(slices->op));
        if (!factors || !is_in_memory || factors->type->shape[op->axis] != s->count ||
            ptoc_element_count(t->context, factors->type) != s->count || !ptoc_is_float(slices->type->dtype))
            continue;
        s->weights = rows_of_operand(t, factors, false, 2, (extent[]){ptoc_int(t->context, 1), s->count});
        if (s->weights.buffer->dtype != PTOC_F32) {
            s->weights = (ptoc_view){0};
            return false;
        }
        s->source = rows_of_operand(t, slices, false, 3, (extent[]){s->outer, s->count, s->inner});
        return true;
    }
    return false;
}

void plan_scatter(bufferizer *t, ptoc_tasks *tasks, ptoc_op *op, const ptoc_view *to, bool is_in_place)
{
    const ptoc_value *result = ptoc_result(op);
    const ptoc_op *constant = ptoc_defined_by(ptoc_operand(op, 0), PTOC_OP_CONSTANT);
    extent shape[3], ids[] = {ptoc_int(t->context, 1), ptoc_operand(op, 1)->type->shape[0]};
    three_axes(t, result, op->axis, shape);
    ptoc_scatter *s = ptoc_new(t->module->context, ptoc_scatter);
    *s = (ptoc_scatter){op->adds, shape[0], shape[1], shape[2], ids[1]};
    result_slices(t, result, to, &s->to);
    if (!plan_weighted_source(t, op, s))
        s->source = slices_of_operand(t, op, 2, !s->adds && to->buffer->dtype == result->type->dtype);
    if (s->adds && constant)
        s->constant = constant->constant;
    else if (s->adds)
        s->base = is_in_place ? s->to : slices_of_operand(t, op, 0, false);
    s->ids = rows_of_operand(t, ptoc_operand(op, 1), false, PTOC_COUNT(ids), ids);
    add_task(t, tasks, PTOC_TASK_SCATTER, op, ptoc_format(t->context, "%s_scatter", to->buffer->tensor->name))
        ->scatter = s;
}
