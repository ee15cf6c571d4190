/* Masks that are spelt as numbers, such as `tril(ones(n, n)) == 0` , become conditions. */
#include "passes/graph/shorthand.h"
#include "passes/graph/simplify/rules.h"

/* A `select` between two constants; else NULL. */
static const ptoc_op *choice_of_constants(const ptoc_value *value)
{
    const ptoc_op *select = ptoc_defined_by(value, PTOC_OP_SELECT);
    bool is_choice = select && ptoc_defined_by(ptoc_operand(select, 1), PTOC_OP_CONSTANT) &&
                     ptoc_defined_by(ptoc_operand(select, 2), PTOC_OP_CONSTANT);
    return is_choice ? select : NULL;
}

/* An op on such a choice and on constants is a choice between two other constants. */
static ptoc_value *fold_into_choice(ptoc_builder *b, const ptoc_op *op)
{
    const ptoc_op *choice = NULL;
    for (int i = 0; i < op->operand_count; i++) {
        if (ptoc_defined_by(ptoc_operand(op, i), PTOC_OP_CONSTANT))
            continue;
        if (choice || !choice_of_constants(ptoc_operand(op, i)))
            return NULL;
        choice = ptoc_operand(op, i)->op;
    }
    if (!choice || op->kind == PTOC_OP_SELECT)
        return NULL;
    ptoc_value *sides[2], *operands[2];
    for (int side = 0; side < 2; side++) {
        for (int i = 0; i < op->operand_count; i++)
            operands[i] = ptoc_operand(op, i)->op == choice ? ptoc_operand(choice, 1 + side) : ptoc_operand(op, i);
        sides[side] = ptoc_result(ptoc_build_like(b, op, operands, &ptoc_result(op)->type));
    }
    return ptoc_build_select(b, ptoc_operand(choice, 0), sides[0], sides[1]);
}

ptoc_value *ptoc_fold_masks(ptoc_builder *b, const ptoc_op *op)
{
    if (ptoc_class_of(op) != PTOC_CLASS_ELEMENTWISE)
        return NULL;
    if (choice_of_constants(ptoc_result(op)) && ptoc_result(op)->type->dtype == PTOC_BOOL &&
        ptoc_is_constant_value(ptoc_operand(op, 1), 0) && !ptoc_is_constant_value(ptoc_operand(op, 2), 0))
        return UNARY(NOT, ptoc_operand(op, 0));
    /* Integers have no NaN. */
    const ptoc_op *negated = op->kind == PTOC_OP_NOT ? ptoc_defining_op(ptoc_operand(op, 0)) : NULL;
    if (negated && (negated->kind == PTOC_OP_LT || negated->kind == PTOC_OP_LE) &&
        !ptoc_is_float(ptoc_operand(negated, 0)->type->dtype))
        return ptoc_build_binary(b, negated->kind == PTOC_OP_LT ? PTOC_OP_LE : PTOC_OP_LT, ptoc_operand(negated, 1),
                                 ptoc_operand(negated, 0));
    return fold_into_choice(b, op);
}
