#include "passes/analysis/decoding.h"

#include "passes/analysis/graph_query.h"

enum { MAX_STEPS = 48 };

bool ptoc_maps_elements(const ptoc_op *op, int operand)
{
    return ptoc_class_of(op) == PTOC_CLASS_ELEMENTWISE ||
           (op->kind == PTOC_OP_TAKE && operand == 1 && ptoc_operand(op, 0)->type->rank == 1);
}

static bool is_quantised(const ptoc_value *value)
{
    return ptoc_dtype_bytes(value->type->dtype) == 1 && value->type->dtype != PTOC_BOOL;
}

static const ptoc_value *shown_by(const ptoc_value *value)
{
    while (!value->is_carried && ((ptoc_class_of(value->op) == PTOC_CLASS_VIEW && value->op->kind != PTOC_OP_EXPAND) ||
                                  (value->op->kind == PTOC_OP_TAKE && !ptoc_maps_elements(value->op, 1))))
        value = ptoc_operand(value->op, 0);
    return value;
}

static bool is_decoded(const ptoc_value *value, int *steps_left)
{
    const ptoc_op *op = ptoc_defining_op(value);
    if (!op || !op->operand_count || value->type->dtype == PTOC_BOOL || (*steps_left)-- <= 0)
        return false;
    /* What is quantised here is worth storing. */
    if (op->kind == PTOC_OP_CAST && is_quantised(value) && ptoc_is_float(ptoc_operand(op, 0)->type->dtype))
        return false;
    for (int i = 0; i < op->operand_count; i++)
        if (ptoc_maps_elements(op, i) && (op->kind == PTOC_OP_BIT_AND || is_quantised(ptoc_operand(op, i)) ||
                                          is_decoded(shown_by(ptoc_operand(op, i)), steps_left)))
            return true;
    return false;
}

bool ptoc_is_decoded(const ptoc_value *value)
{
    return is_decoded(value, &(int){MAX_STEPS});
}

bool ptoc_shows_decoded(const ptoc_value *value)
{
    return ptoc_is_decoded(shown_by(value));
}
