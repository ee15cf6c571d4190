/* Masks that are spelt as numbers, such as `tril(ones(n, n)) == 0` or a tensor of 0 and -inf, become conditions. */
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

static bool is_broadcast(const ptoc_value *value)
{
    return ptoc_defined_by(value, PTOC_OP_EXPAND) || ptoc_defined_by(value, PTOC_OP_RESHAPE);
}

/* The condition of the choice under a value's views, with the same views. */
static ptoc_value *condition_under(ptoc_builder *b, const ptoc_value *value)
{
    if (!is_broadcast(value))
        return ptoc_operand(value->op, 0);
    ptoc_value *condition = condition_under(b, ptoc_operand(value->op, 0));
    const ptoc_type *type = ptoc_with_dtype(b->module->context, value->type, PTOC_BOOL);
    return ptoc_result(ptoc_build_like(b, value->op, &condition, &type));
}

/* x + where(c, -inf, 0) is where(c, x - inf, x), which costs nothing where a whole tile is visible. Only a -0 in x can
 * tell the two apart. */
static ptoc_value *fold_additive_mask(ptoc_builder *b, const ptoc_op *add)
{
    ptoc_value *x = ptoc_operand(add, 0), *mask = ptoc_operand(add, 1);
    while (is_broadcast(mask))
        mask = ptoc_operand(mask->op, 0);
    const ptoc_op *choice = choice_of_constants(mask);
    for (int side = 1; choice && side <= 2; side++) {
        double offset = ptoc_operand(choice, side)->op->constant;
        if (offset >= 0 || !ptoc_is_float(x->type->dtype) || !ptoc_is_constant_value(ptoc_operand(choice, 3 - side), 0))
            continue;
        ptoc_value *condition = condition_under(b, ptoc_operand(add, 1)), *masked = SCALAR(ADD, x, offset);
        return side == 1 ? ptoc_build_select(b, condition, masked, x) : ptoc_build_select(b, condition, x, masked);
    }
    return NULL;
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
    ptoc_value *folded = fold_into_choice(b, op);
    return !folded && op->kind == PTOC_OP_ADD ? fold_additive_mask(b, op) : folded;
}
