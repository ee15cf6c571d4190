/* Elementwise ops whose operands are all constants. Floats are worked out in double, as the reference does. */
#include "ir/graph/arithmetic.h"
#include "passes/graph/simplify/rules.h"

#include <float.h>
#include <math.h>

/* NULL where that would take two constants again. */
static ptoc_value *integer_constant(ptoc_builder *b, const ptoc_type *type, int64_t value)
{
    value = ptoc_wrap_integer(value, type->dtype);
    return ptoc_fits_double(value) ? ptoc_build_constant(b, type, (double)value) : NULL;
}

/* A NaN stays, since a constant would lose its bits. */
static ptoc_value *fold_bitcast(ptoc_builder *b, ptoc_dtype from, const ptoc_type *type, double constant)
{
    if (ptoc_is_float(from))
        return isnan(constant) ? NULL : integer_constant(b, type, ptoc_encode_float(from, constant));
    double value = ptoc_decode_float(type->dtype, (uint32_t)ptoc_saturate_to_integer(constant, PTOC_I32));
    return isnan(value) ? NULL : ptoc_build_constant(b, type, value);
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
        return fold_bitcast(b, ptoc_result(first)->type->dtype, type, x);
    if (op->kind == PTOC_OP_CAST && ptoc_is_float(type->dtype))
        return ptoc_build_constant(b, type, ptoc_decode_float(type->dtype, ptoc_encode_float(type->dtype, x)));
    if (op->kind == PTOC_OP_CAST && ptoc_is_float(ptoc_result(first)->type->dtype))
        return integer_constant(b, type, type->dtype == PTOC_BOOL ? x != 0 : ptoc_saturate_to_integer(x, type->dtype));
    if (ptoc_is_float(ptoc_result(first)->type->dtype) || ptoc_is_float(type->dtype))
        return ptoc_build_constant(b, type, ptoc_compute(op->kind, x, y));
    return integer_constant(
        b, type,
        ptoc_compute_integer(op->kind, ptoc_saturate_to_integer(x, PTOC_I64), ptoc_saturate_to_integer(y, PTOC_I64)));
}
