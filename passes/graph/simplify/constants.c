/* Elementwise ops whose operands are all constants. Floats are worked out in double, as the reference does. */
#include "ir/graph/arithmetic.h"
#include "passes/graph/simplify/rules.h"

#include <float.h>
#include <math.h>

static double round_float(double value, int digits, int min_exponent, double largest)
{
    if (!isfinite(value))
        return value;
    int exponent = 0;
    (void)frexp(value, &exponent);
    int quantum = (exponent < min_exponent ? min_exponent : exponent) - digits;
    double rounded = ldexp(nearbyint(ldexp(value, -quantum)), quantum);
    return fabs(rounded) > largest ? copysign(INFINITY, value) : rounded;
}

static double rounded_to(double value, ptoc_dtype dtype)
{
    if (dtype == PTOC_F16)
        return round_float(value, 11, -13, 65504);
    return dtype == PTOC_BF16 ? round_float(value, 8, FLT_MIN_EXP, 0x1.fep127)
                              : round_float(value, FLT_MANT_DIG, FLT_MIN_EXP, FLT_MAX);
}

/* NULL where that would take two constants again. */
static ptoc_value *integer_constant(ptoc_builder *b, const ptoc_type *type, int64_t value)
{
    value = ptoc_wrap_integer(value, type->dtype);
    return ptoc_fits_double(value) ? ptoc_build_constant(b, type, (double)value) : NULL;
}

static ptoc_value *fold_bitcast(ptoc_builder *b, const ptoc_type *type, double constant)
{
    union {
        float real;
        int32_t bits;
    } word;
    if (type->dtype == PTOC_I32)
        word.real = (float)constant;
    else
        word.bits = (int32_t)ptoc_saturate_to_integer(constant, PTOC_I32);
    return ptoc_build_constant(b, type, type->dtype == PTOC_I32 ? (double)word.bits : word.real);
}

ptoc_value *ptoc_fold_constants(ptoc_builder *b, const ptoc_op *op)
{
    if (op->kind == PTOC_OP_EXTENT && ptoc_is_constant(op->extent)) {
        const ptoc_type *type = ptoc_result(op)->type;
        return ptoc_is_float(type->dtype) ? ptoc_build_constant(b, type, (double)op->extent->min)
                                          : integer_constant(b, type, op->extent->min);
    }
    if (ptoc_class_of(op) != PTOC_CLASS_ELEMENTWISE || op->kind == PTOC_OP_SELECT)
        return NULL;
    const ptoc_op *first = ptoc_defined_by(ptoc_operand(op, 0), PTOC_OP_CONSTANT);
    const ptoc_op *last = ptoc_defined_by(ptoc_operand(op, op->operand_count - 1), PTOC_OP_CONSTANT);
    if (!first || !last)
        return NULL;

    const ptoc_type *type = ptoc_result(op)->type;
    double x = first->constant, y = last->constant;
    if (op->kind == PTOC_OP_BITCAST)
        return fold_bitcast(b, type, x);
    if (op->kind == PTOC_OP_CAST && ptoc_is_float(type->dtype))
        return ptoc_build_constant(b, type, rounded_to(x, type->dtype));
    if (op->kind == PTOC_OP_CAST && ptoc_is_float(ptoc_result(first)->type->dtype))
        return integer_constant(b, type, type->dtype == PTOC_BOOL ? x != 0 : ptoc_saturate_to_integer(x, type->dtype));
    if (ptoc_is_float(ptoc_result(first)->type->dtype) || ptoc_is_float(type->dtype))
        return ptoc_build_constant(b, type, ptoc_compute(op->kind, x, y));
    return integer_constant(
        b, type,
        ptoc_compute_integer(op->kind, ptoc_saturate_to_integer(x, PTOC_I64), ptoc_saturate_to_integer(y, PTOC_I64)));
}
