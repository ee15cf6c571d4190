/* Ops on tensors that never have an element. Afterwards such a tensor is only ever a source that is passed on. */
#include "ir/graph/arithmetic.h"
#include "passes/graph/simplify/rules.h"

static ptoc_value *without_empty_pieces(ptoc_builder *b, const ptoc_op *concat)
{
    ptoc_value **pieces = ptoc_new_array(b->module->context, ptoc_value *, concat->operand_count);
    int count = 0;
    for (int i = 0; i < concat->operand_count; i++)
        if (!ptoc_is_always_empty(ptoc_operand(concat, i)->type))
            pieces[count++] = ptoc_operand(concat, i);
    return ptoc_build_concat(b, count, pieces, concat->axis);
}

ptoc_value *ptoc_fold_empties(ptoc_builder *b, const ptoc_op *op)
{
    if (ptoc_class_of(op) == PTOC_CLASS_STRUCTURE || !op->operand_count)
        return NULL;
    const ptoc_type *type = ptoc_result(op)->type;
    if (ptoc_is_always_empty(type)) {
        for (int i = 1; i < op->result_count; i++)
            ptoc_replace_uses(&op->results[i], ptoc_build_constant(b, op->results[i].type, 0));
        return ptoc_build_constant(b, type, 0);
    }
    bool has_empty_operand = false;
    for (int i = 0; i < op->operand_count; i++)
        has_empty_operand |= ptoc_is_always_empty(ptoc_operand(op, i)->type);
    if (!has_empty_operand)
        return NULL;
    if (op->kind == PTOC_OP_CONCAT)
        return without_empty_pieces(b, op);
    if (op->kind == PTOC_OP_UPDATE || op->kind == PTOC_OP_SCATTER)
        return ptoc_operand(op, 0);
    return ptoc_build_identity(b, type, op->kind);
}
