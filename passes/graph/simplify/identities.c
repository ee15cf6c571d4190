/* Algebra that keeps NaN, infinities and the sign of zero. So `x * 0` and, for most floats, `x + 0` stay. */
#include "passes/graph/simplify/rules.h"

#include <math.h>

enum { MAX_UNROLLED_POWER = 8 };

static ptoc_value *operand_of(const ptoc_value *value, ptoc_op_kind kind)
{
    const ptoc_op *op = ptoc_defined_by(value, kind);
    return op ? ptoc_operand(op, 0) : NULL;
}

static ptoc_value *build_power(ptoc_builder *b, ptoc_value *x, int exponent)
{
    if (exponent == 1)
        return x;
    ptoc_value *half = build_power(b, x, exponent / 2);
    ptoc_value *square = ptoc_build_binary(b, PTOC_OP_MUL, half, half);
    return exponent % 2 ? ptoc_build_binary(b, PTOC_OP_MUL, square, x) : square;
}

/* As in PyTorch, a power of one half is a square root. */
static ptoc_value *fold_power(ptoc_builder *b, ptoc_value *x, double exponent)
{
    double size = fabs(exponent);
    if (exponent == 0)
        return ptoc_build_constant(b, x->type, 1);
    if (size != 0.5 && (size != floor(size) || size > MAX_UNROLLED_POWER))
        return NULL;
    ptoc_value *power = size == 0.5 ? ptoc_build_unary(b, PTOC_OP_SQRT, x) : build_power(b, x, (int)size);
    return exponent > 0 ? power : ptoc_build_binary(b, PTOC_OP_DIV, ptoc_build_constant(b, x->type, 1), power);
}

/* Two factors in a row become one, which rounds once less. */
static ptoc_value *fold_scaling(ptoc_builder *b, ptoc_value *x, double factor)
{
    if (factor == 1)
        return x;
    if (!ptoc_is_float(x->type->dtype))
        return factor == 0 ? ptoc_build_constant(b, x->type, 0) : NULL;
    if (operand_of(x, PTOC_OP_NEG))
        return ptoc_build_with_constant(b, PTOC_OP_MUL, operand_of(x, PTOC_OP_NEG), -factor);
    const ptoc_op *inner = ptoc_defined_by(x, PTOC_OP_MUL);
    const ptoc_op *earlier = inner ? ptoc_defined_by(ptoc_operand(inner, 1), PTOC_OP_CONSTANT) : NULL;
    if (!earlier || !ptoc_has_one_use(x) || !isnormal((float)(earlier->constant * factor)))
        return NULL;
    return ptoc_build_with_constant(b, PTOC_OP_MUL, ptoc_operand(inner, 0), earlier->constant * factor);
}

static bool has_exact_reciprocal(double value)
{
    int exponent = 0;
    return fabs(frexp(value, &exponent)) == 0.5 && isnormal((float)(1 / value));
}

/* A sum starts from +0, so it is never -0. */
static bool is_sum(const ptoc_value *value)
{
    const ptoc_op *op = ptoc_defining_op(value);
    while (op && (ptoc_class_of(op) == PTOC_CLASS_VIEW || ptoc_only_widens(op)))
        op = ptoc_defining_op(ptoc_operand(op, 0));
    return op && (op->kind == PTOC_OP_SUM || op->kind == PTOC_OP_MATMUL);
}

static ptoc_value *fold_with_constant(ptoc_builder *b, const ptoc_op *op, double constant)
{
    ptoc_value *x = ptoc_operand(op, 0);
    bool is_float = ptoc_is_float(x->type->dtype);
    switch (op->kind) {
    case PTOC_OP_ADD:
        return constant == 0 && (!is_float || signbit(constant) || is_sum(x)) ? x : NULL;
    case PTOC_OP_SUB:
        return constant == 0 && (!is_float || !signbit(constant)) ? x : NULL;
    case PTOC_OP_MUL:
        return fold_scaling(b, x, constant);
    case PTOC_OP_DIV:
        return has_exact_reciprocal(constant) ? ptoc_build_with_constant(b, PTOC_OP_MUL, x, 1 / constant) : NULL;
    case PTOC_OP_FLOOR_DIV:
        return constant == 1 && !is_float ? x : NULL;
    case PTOC_OP_MAXIMUM:
        return constant == -INFINITY ? x : NULL;
    case PTOC_OP_MINIMUM:
        return constant == INFINITY ? x : NULL;
    case PTOC_OP_POW:
        return fold_power(b, x, constant);
    case PTOC_OP_AND:
        return constant != 0 ? x : ptoc_operand(op, 1);
    case PTOC_OP_OR:
        return constant != 0 ? ptoc_operand(op, 1) : x;
    default:
        return NULL;
    }
}

static bool commutes(ptoc_op_kind kind)
{
    return kind == PTOC_OP_ADD || kind == PTOC_OP_MUL || kind == PTOC_OP_MAXIMUM || kind == PTOC_OP_MINIMUM ||
           kind == PTOC_OP_EQ || kind == PTOC_OP_NE || kind == PTOC_OP_AND || kind == PTOC_OP_OR ||
           kind == PTOC_OP_BIT_AND || kind == PTOC_OP_BIT_OR || kind == PTOC_OP_BIT_XOR;
}

static ptoc_value *fold_binary(ptoc_builder *b, const ptoc_op *op)
{
    ptoc_value *x = ptoc_operand(op, 0);
    ptoc_value *y = ptoc_operand(op, 1);
    if (ptoc_defined_by(y, PTOC_OP_CONSTANT))
        return fold_with_constant(b, op, y->op->constant);
    if (op->kind == PTOC_OP_SUB && x == y && !ptoc_is_float(x->type->dtype))
        return ptoc_build_constant(b, x->type, 0);
    bool is_smaller =
        ptoc_defined_by(x, PTOC_OP_CONSTANT) ||
        (ptoc_defined_by(x, PTOC_OP_EXPAND) && !ptoc_defined_by(y, PTOC_OP_EXPAND) && !ptoc_is_uniform(y));
    if (is_smaller && commutes(op->kind))
        return ptoc_build_binary(b, op->kind, y, x);
    /* A reciprocal that serves one multiplication becomes a division, which rounds once less. */
    for (int side = 0; op->kind == PTOC_OP_MUL && side < 2; side++) {
        const ptoc_value *factor = ptoc_operand(op, side);
        if (operand_of(factor, PTOC_OP_DIV) && ptoc_is_constant_value(operand_of(factor, PTOC_OP_DIV), 1) &&
            ptoc_has_one_use(factor) && factor->op->block == op->block)
            return ptoc_build_binary(b, PTOC_OP_DIV, ptoc_operand(op, 1 - side), ptoc_operand(factor->op, 1));
    }
    return NULL;
}

static ptoc_value *fold_select(ptoc_builder *b, const ptoc_op *op)
{
    ptoc_value *condition = ptoc_operand(op, 0);
    if (ptoc_defined_by(condition, PTOC_OP_CONSTANT))
        return ptoc_operand(op, condition->op->constant != 0 ? 1 : 2);
    if (ptoc_operand(op, 1) == ptoc_operand(op, 2))
        return ptoc_operand(op, 1);
    if (operand_of(condition, PTOC_OP_NOT))
        return ptoc_build_select(b, operand_of(condition, PTOC_OP_NOT), ptoc_operand(op, 2), ptoc_operand(op, 1));
    if (ptoc_result(op)->type == condition->type && ptoc_is_constant_value(ptoc_operand(op, 2), 0))
        return ptoc_build_binary(b, PTOC_OP_AND, condition, ptoc_operand(op, 1));
    return NULL;
}

static ptoc_value *fold_conversion(ptoc_builder *b, const ptoc_op *op)
{
    ptoc_value *x = ptoc_operand(op, 0);
    ptoc_dtype wanted = ptoc_result(op)->type->dtype;
    if (x->type->dtype == wanted && (op->kind == PTOC_OP_PROMOTE || ptoc_is_rounded(x)))
        return x;
    ptoc_value *source = operand_of(x, PTOC_OP_PROMOTE);
    if (!source || !ptoc_is_float(x->type->dtype) || !(ptoc_is_float(source->type->dtype) || ptoc_is_float(wanted)))
        return NULL;
    return op->kind == PTOC_OP_CAST ? ptoc_build_cast(b, source, wanted) : ptoc_build_promote(b, source, wanted);
}

ptoc_value *ptoc_fold_identity(ptoc_builder *b, const ptoc_op *op)
{
    switch (op->kind) {
    case PTOC_OP_NEG:
    case PTOC_OP_NOT:
        return operand_of(ptoc_operand(op, 0), op->kind);
    case PTOC_OP_BITCAST:
        return operand_of(ptoc_operand(op, 0), op->kind) &&
                       ptoc_operand(ptoc_operand(op, 0)->op, 0)->type == ptoc_result(op)->type
                   ? operand_of(ptoc_operand(op, 0), op->kind)
                   : NULL;
    case PTOC_OP_CAST:
    case PTOC_OP_PROMOTE:
        return fold_conversion(b, op);
    case PTOC_OP_SELECT:
        return fold_select(b, op);
    case PTOC_OP_SUM:
    case PTOC_OP_AMAX:
    case PTOC_OP_AMIN:
        return ptoc_operand(op, 0)->type == ptoc_result(op)->type ? ptoc_operand(op, 0) : NULL;
    case PTOC_OP_CONCAT:
        return op->operand_count == 1 ? ptoc_operand(op, 0) : NULL;
    default:
        return ptoc_class_of(op) == PTOC_CLASS_ELEMENTWISE && op->operand_count == 2 ? fold_binary(b, op) : NULL;
    }
}
