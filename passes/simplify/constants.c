/* Elementwise ops whose operands are all constants. Floats are worked out in double, as the reference does. */
#include "ir/arithmetic.h"
#include "passes/simplify/rules.h"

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

static double wrap(int64_t value, ptoc_dtype dtype)
{
    return dtype == PTOC_I8 ? (int8_t)value : (int32_t)value;
}

static double saturate(double value, ptoc_dtype dtype)
{
    double limit = dtype == PTOC_I8 ? INT8_MAX : INT32_MAX;
    return isnan(value) ? 0 : fmax(-limit - 1, fmin(limit, trunc(value))) + 0.0;
}

static double convert(double value, ptoc_dtype from, ptoc_dtype to)
{
    switch (to) {
    case PTOC_F16:
        return round_float(value, 11, -13, 65504);
    case PTOC_BF16:
        return round_float(value, 8, FLT_MIN_EXP, 0x1.fep127);
    case PTOC_F32:
        return round_float(value, FLT_MANT_DIG, FLT_MIN_EXP, FLT_MAX);
    case PTOC_BOOL:
        return value != 0;
    default:
        return ptoc_is_float(from) ? saturate(value, to) : wrap((int64_t)saturate(value, PTOC_I32), to);
    }
}

static int64_t floor_divide(int64_t x, int64_t y)
{
    return x / y - (x % y != 0 && (x < 0) != (y < 0));
}

static int64_t compute_integer(ptoc_op_kind kind, int64_t x, int64_t y)
{
    if (kind == PTOC_OP_MUL)
        return x * y;
    if (kind == PTOC_OP_FLOOR_DIV)
        return y ? floor_divide(x, y) : 0;
    if (kind == PTOC_OP_MOD)
        return y ? x - y * floor_divide(x, y) : 0;
    return (int64_t)ptoc_compute(kind, (double)x, (double)y);
}

ptoc_value *ptoc_fold_constants(ptoc_builder *b, const ptoc_op *op)
{
    if (op->kind == PTOC_OP_EXTENT && ptoc_is_constant(op->extent)) {
        const ptoc_type *type = ptoc_result(op)->type;
        return ptoc_build_constant(
            b, type, ptoc_is_float(type->dtype) ? (double)op->extent->min : wrap(op->extent->min, type->dtype));
    }
    if (ptoc_class_of(op) != PTOC_CLASS_ELEMENTWISE || op->kind == PTOC_OP_SELECT)
        return NULL;
    const ptoc_op *first = ptoc_defined_by(ptoc_operand(op, 0), PTOC_OP_CONSTANT);
    const ptoc_op *last = ptoc_defined_by(ptoc_operand(op, op->operand_count - 1), PTOC_OP_CONSTANT);
    if (!first || !last)
        return NULL;

    const ptoc_type *type = ptoc_result(op)->type;
    ptoc_dtype from = ptoc_result(first)->type->dtype;
    if (op->kind == PTOC_OP_CAST || (op->kind == PTOC_OP_PROMOTE && !ptoc_is_float(type->dtype)))
        return ptoc_build_constant(b, type, convert(first->constant, from, type->dtype));
    if (ptoc_is_float(from) || ptoc_is_float(type->dtype))
        return ptoc_build_constant(b, type, ptoc_compute(op->kind, first->constant, last->constant));
    int64_t x = (int64_t)saturate(first->constant, PTOC_I32);
    int64_t y = (int64_t)saturate(last->constant, PTOC_I32);
    return ptoc_build_constant(b, type, wrap(compute_integer(op->kind, x, y), type->dtype));
}
