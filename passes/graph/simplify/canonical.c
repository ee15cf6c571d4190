/* One form for signs and scales that can be written in several, so that later passes match only that one. Every rule
 * keeps the bits of the result. */
#include "passes/graph/shorthand.h"
#include "passes/graph/simplify/rules.h"

static const ptoc_op *constant_operand(const ptoc_op *op)
{
    return op->operand_count == 2 ? ptoc_defined_by(ptoc_operand(op, 1), PTOC_OP_CONSTANT) : NULL;
}

static bool scales(const ptoc_op *op)
{
    return constant_operand(op) && (op->kind == PTOC_OP_MUL || op->kind == PTOC_OP_DIV) &&
           ptoc_is_float(ptoc_result(op)->type->dtype);
}

static bool flips_sign(const ptoc_op *op)
{
    return op->kind == PTOC_OP_NEG || (scales(op) && constant_operand(op)->constant < 0);
}

/* What an op that flips the sign does to `x` besides. */
static ptoc_value *without_flip(ptoc_builder *b, const ptoc_op *op, ptoc_value *x)
{
    return op->kind == PTOC_OP_NEG ? x : ptoc_build_with_constant(b, op->kind, x, -constant_operand(op)->constant);
}

/* The negative of a value that is spelt as a negation; else NULL. A whole tensor times a negative constant does not
 * count, since adding that is one instruction. */
static ptoc_value *unnegated(ptoc_builder *b, const ptoc_value *value)
{
    if (ptoc_defined_by(value, PTOC_OP_NEG))
        return ptoc_operand(value->op, 0);
    const ptoc_op *small = ptoc_defined_by(value, PTOC_OP_EXPAND) ? ptoc_defining_op(ptoc_operand(value->op, 0)) : NULL;
    const ptoc_op *flip = small && small->kind == PTOC_OP_RESHAPE ? ptoc_defining_op(ptoc_operand(small, 0)) : small;
    if (!flip || !flips_sign(flip))
        return NULL;
    const ptoc_type *type = ptoc_result(small)->type;
    ptoc_value *positive = without_flip(b, flip, ptoc_operand(flip, 0));
    return ptoc_build_expand(b, ptoc_build_reshape(b, positive, type->rank, type->shape), value->type->shape);
}

/* a + -b and -b + a are a - b, and a - -b is a + b. */
static ptoc_value *fold_signs(ptoc_builder *b, const ptoc_op *op)
{
    ptoc_value *x = ptoc_operand(op, 0), *y = ptoc_operand(op, 1), *positive = unnegated(b, y);
    if (positive)
        return op->kind == PTOC_OP_ADD ? BINARY(SUB, x, positive) : BINARY(ADD, x, positive);
    positive = op->kind == PTOC_OP_ADD && !constant_operand(op) ? unnegated(b, x) : NULL;
    return positive ? BINARY(SUB, y, positive) : NULL;
}

/* exp(-(m - x)) is exp(x - m) where m is broadcast. The exponents differ only in the sign of a zero. */
static ptoc_value *fold_exponent(ptoc_builder *b, const ptoc_op *op)
{
    ptoc_value *exponent = ptoc_exponent_of(op, NULL);
    const ptoc_op *flip = exponent ? ptoc_defining_op(exponent) : NULL;
    const ptoc_op *difference = flip && flips_sign(flip) ? ptoc_defined_by(ptoc_operand(flip, 0), PTOC_OP_SUB) : NULL;
    if (!difference || !ptoc_defined_by(ptoc_operand(difference, 0), PTOC_OP_EXPAND) ||
        !ptoc_has_one_use(ptoc_result(difference)))
        return NULL;
    exponent = without_flip(b, flip, BINARY(SUB, ptoc_operand(difference, 1), ptoc_operand(difference, 0)));
    return op->kind == PTOC_OP_EXP ? UNARY(EXP, exponent) : BINARY(POW, ptoc_operand(op, 0), exponent);
}

static bool is_scaled_like(const ptoc_value *x, const ptoc_op *model)
{
    ptoc_foreach_use (use, x)
        if (use->user->kind == model->kind && use->user->block == model->block && use->user->stage == model->stage &&
            scales(use->user) && constant_operand(use->user)->constant == constant_operand(model)->constant)
            return true;
    return false;
}

/* amax(x) * c is amax(x * c), as rounding keeps the order. That is the form where x * c is computed anyway. */
static ptoc_value *fold_scaled_extreme(ptoc_builder *b, const ptoc_op *op)
{
    double factor = scales(op) ? constant_operand(op)->constant : 0;
    ptoc_value *reduced = ptoc_operand(op, 0);
    if (ptoc_defined_by(reduced, PTOC_OP_RESHAPE) && ptoc_has_one_use(reduced))
        reduced = ptoc_operand(reduced->op, 0);
    const ptoc_op *extreme = ptoc_defining_op(reduced);
    if (!(factor > 0 && isnormal((float)factor)) || !extreme || !ptoc_has_one_use(reduced) ||
        (extreme->kind != PTOC_OP_AMAX && extreme->kind != PTOC_OP_AMIN) || extreme->block != op->block ||
        !is_scaled_like(ptoc_operand(extreme, 0), op))
        return NULL;
    ptoc_value *scaled = ptoc_build_with_constant(b, op->kind, ptoc_operand(extreme, 0), factor);
    const ptoc_type *type = ptoc_result(op)->type;
    return ptoc_build_reshape(b, ptoc_build_reduce(b, extreme->kind, scaled, extreme->axes), type->rank, type->shape);
}

/* amin(-x) is -amax(x). */
static ptoc_value *fold_negated_minimum(ptoc_builder *b, const ptoc_op *op)
{
    const ptoc_op *negation = ptoc_defined_by(ptoc_operand(op, 0), PTOC_OP_NEG);
    if (!negation || !ptoc_is_float(ptoc_result(op)->type->dtype))
        return NULL;
    return UNARY(NEG, ptoc_build_reduce(b, PTOC_OP_AMAX, ptoc_operand(negation, 0), op->axes));
}

ptoc_value *ptoc_canonicalize(ptoc_builder *b, const ptoc_op *op)
{
    switch (op->kind) {
    case PTOC_OP_ADD:
    case PTOC_OP_SUB:
        return fold_signs(b, op);
    case PTOC_OP_EXP:
    case PTOC_OP_POW:
        return fold_exponent(b, op);
    case PTOC_OP_MUL:
    case PTOC_OP_DIV:
        return fold_scaled_extreme(b, op);
    case PTOC_OP_AMIN:
        return fold_negated_minimum(b, op);
    default:
        return NULL;
    }
}
