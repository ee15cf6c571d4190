/* Which values depend on the inputs of a `grad`, through floats alone; and which states its outputs depend on. */
#include "passes/graph/differentiate/sweep.h"

bool is_active(const derivation *d, const ptoc_value *value)
{
    return ptoc_map_get(&d->active, &value->id, sizeof value->id) != NULL;
}

bool is_wanted(const derivation *d, const ptoc_value *value)
{
    ptoc_foreach (input, &d->inputs)
        if (*input == value)
            return true;
    return false;
}

void mark_active(derivation *d, const ptoc_value *value)
{
    if (ptoc_is_float(value->type->dtype))
        *ptoc_map_slot(d->context, &d->active, &value->id, sizeof value->id) = d;
}

static void spread_through_loop(derivation *d, const ptoc_op *loop)
{
    for (bool has_changed = true, is_first = true; has_changed; is_first = false) {
        has_changed = is_first;
        for (int i = 0; i < loop->operand_count; i++) {
            bool is_fed = is_active(d, ptoc_operand(loop, i)) || is_active(d, ptoc_operand(loop->body->last, i));
            if (!is_fed || is_active(d, &loop->carried[i]))
                continue;
            mark_active(d, &loop->carried[i]);
            mark_active(d, &loop->results[i]);
            has_changed = true;
        }
        for (const ptoc_op *op = loop->body->first; has_changed && op; op = op->next)
            spread_activity(d, op);
    }
}

bool *find_reached_states(const sweep *s, const ptoc_op *loop)
{
    ptoc_context *context = s->d->context;
    bool *is_reached = ptoc_new_array(context, bool, loop->operand_count);
    ptoc_map seen = {0};
    value_list waiting = {0};
    for (int i = 0; i < loop->operand_count; i++)
        if (terms_of(s, &loop->results[i]))
            ptoc_push(context, &waiting, &loop->carried[i]);
    while (waiting.count) {
        ptoc_value *value = waiting.items[--waiting.count];
        const ptoc_op *op = value->op;
        void **slot = ptoc_map_slot(context, &seen, &value->id, sizeof value->id);
        if (*slot || !ptoc_is_float(value->type->dtype) || (op != loop && !ptoc_is_inside(op, loop)))
            continue;
        *slot = value;
        if (op == loop)
            is_reached[value->index] = true;
        if (op->body)
            ptoc_push(context, &waiting, ptoc_operand(op->body->last, value->index));
        for (int i = op->kind == PTOC_OP_SURROGATE; i < op->operand_count; i++)
            if (!op->body || i == value->index)
                ptoc_push(context, &waiting, ptoc_operand(op, i));
    }
    return is_reached;
}

bool has_active_operand(const derivation *d, const ptoc_op *op)
{
    bool has = false;
    for (int i = op->kind == PTOC_OP_SURROGATE; i < op->operand_count; i++)
        has |= is_active(d, ptoc_operand(op, i));
    return has;
}

void spread_activity(derivation *d, const ptoc_op *op)
{
    if (op->body) {
        spread_through_loop(d, op);
        return;
    }
    if (op->result_count && has_active_operand(d, op))
        mark_active(d, ptoc_result(op));
}
