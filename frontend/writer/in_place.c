#include "frontend/writer/in_place.h"

static bool writes_into_operand(const ptoc_value *value)
{
    const ptoc_op *op = ptoc_defining_op(value);
    if (op && op->kind == PTOC_OP_LOOP)
        return pto_writes_only_parts(op, (int)(value - op->results));
    if (op && op->kind == PTOC_OP_SEAM)
        return !ptoc_defined_by(ptoc_operand(op, 0), PTOC_OP_EMPTY) && ptoc_operand(op, 0)->op->stage == op->stage;
    return op && (op->kind == PTOC_OP_UPDATE || (op->kind == PTOC_OP_SCATTER && !op->adds));
}

static const ptoc_value *base_of(const ptoc_value *written)
{
    return ptoc_operand(written->op, (int)(written - written->op->results));
}

static const ptoc_value *start_of_writes(const ptoc_value *value)
{
    while (writes_into_operand(value))
        value = base_of(value);
    return value;
}

bool pto_writes_only_parts(const ptoc_op *loop, int index)
{
    return start_of_writes(ptoc_operand(loop->body->last, index)) == &loop->carried[index];
}

/* Gives the first write, or NULL if there is none. */
static const ptoc_value *mark_writes(pto_write_plan *plans, const ptoc_value *value)
{
    const ptoc_value *first = NULL;
    for (; writes_into_operand(value); value = base_of(value)) {
        plans[value->id].continues = plans[base_of(value)->id].is_overwritten = true;
        if (value->op->body)
            mark_writes(plans, ptoc_operand(value->op->body->last, (int)(value - value->op->results)));
        first = value;
    }
    return first;
}

/* Two outputs cannot both be written in the variable of a value that they start from. */
static bool is_marked(const pto_write_plan *plans, const ptoc_value *value)
{
    while (writes_into_operand(value) && !plans[value->id].continues)
        value = base_of(value);
    return plans[value->id].continues;
}

const pto_write_plan *pto_plan_writes(const ptoc_module *module)
{
    pto_write_plan *plans = ptoc_new_array(module->context, pto_write_plan, module->graph->value_count);
    ptoc_walk_ops (op, &module->graph->body) {
        for (int i = 0; op->is_parallel && i < op->operand_count; i++)
            if (pto_writes_only_parts(op, i))
                mark_writes(plans, ptoc_operand(op->body->last, i));
        if (op->kind != PTOC_OP_OUTPUT || op->tensor->role != PTOC_OUTPUT || op->is_in_words)
            continue;
        const ptoc_value *stored = ptoc_operand(op, 0);
        const ptoc_op *empty = ptoc_defined_by(start_of_writes(stored), PTOC_OP_EMPTY);
        if (!empty || !empty->is_unspecified || ptoc_result(empty) == stored || is_marked(plans, stored))
            continue;
        const ptoc_value *first = mark_writes(plans, stored);
        plans[first->id].output = op->tensor;
    }
    return plans;
}
