#include "tools/reference/operations.h"

#include <assert.h>
#include <math.h>

/* Two's complement at 32 bits, then at 8. */
static double wrap(int64_t value)
{
    return (int32_t)(uint32_t)value;
}

static double wrap_byte(double value)
{
    return (int8_t)(uint8_t)(int64_t)value;
}

static double floor_quotient(double a, double b)
{
    return b == 0 ? 0 : floor(a / b);
}

#define FUNCTION(name, expression)                                                                                     \
    static double name(double a, double b, double c)                                                                   \
    {                                                                                                                  \
        (void)b, (void)c;                                                                                              \
        return expression;                                                                                             \
    }

/* clang-format off */
FUNCTION(of_neg, -a)
FUNCTION(of_abs, fabs(a))
FUNCTION(of_add, a + b)
FUNCTION(of_sub, a - b)
FUNCTION(of_mul, a * b)
FUNCTION(of_div, a / b)
FUNCTION(of_maximum, a > b || isnan(a) ? a : b)
FUNCTION(of_minimum, a < b || isnan(a) ? a : b)
FUNCTION(of_exp, exp(a))
FUNCTION(of_log, log(a))
FUNCTION(of_sqrt, sqrt(a))
FUNCTION(of_floor, floor(a))
FUNCTION(of_round, nearbyint(a))
FUNCTION(of_pow, pow(a, b))
FUNCTION(of_log1p, log1p(a))
FUNCTION(of_tanh, tanh(a))
FUNCTION(of_erf, erf(a))
FUNCTION(of_sin, sin(a))
FUNCTION(of_cos, cos(a))
FUNCTION(of_eq, a == b)
FUNCTION(of_ne, a != b)
FUNCTION(of_lt, a < b)
FUNCTION(of_le, a <= b)
FUNCTION(of_and, a != 0 && b != 0)
FUNCTION(of_or, a != 0 || b != 0)
FUNCTION(of_not, a == 0)
FUNCTION(of_select, a != 0 ? b : c)

FUNCTION(integer_neg, wrap(-(int64_t)a))
FUNCTION(integer_abs, wrap((int64_t)fabs(a)))
FUNCTION(integer_add, wrap((int64_t)a + (int64_t)b))
FUNCTION(integer_sub, wrap((int64_t)a - (int64_t)b))
FUNCTION(integer_mul, wrap((int64_t)a * (int64_t)b))
FUNCTION(integer_floor_div, wrap((int64_t)floor_quotient(a, b)))
FUNCTION(integer_mod, b == 0 ? 0 : wrap((int64_t)(a - b * floor_quotient(a, b))))

FUNCTION(to_f16, cast_to(PTOC_F16, a))
FUNCTION(to_bf16, cast_to(PTOC_BF16, a))
FUNCTION(to_f32, cast_to(PTOC_F32, a))
FUNCTION(to_i8, cast_to(PTOC_I8, a))
FUNCTION(to_i32, cast_to(PTOC_I32, a))
FUNCTION(to_bool, cast_to(PTOC_BOOL, a))
FUNCTION(to_low_word, wrap((int64_t)a))
FUNCTION(to_low_byte, wrap_byte(a))

static element_function *const functions[] = {
    [PTOC_OP_NEG] = of_neg,         [PTOC_OP_ABS] = of_abs,         [PTOC_OP_ADD] = of_add,
    [PTOC_OP_SUB] = of_sub,         [PTOC_OP_MUL] = of_mul,         [PTOC_OP_DIV] = of_div,
    [PTOC_OP_MAXIMUM] = of_maximum, [PTOC_OP_MINIMUM] = of_minimum, [PTOC_OP_EXP] = of_exp,
    [PTOC_OP_LOG] = of_log,         [PTOC_OP_SQRT] = of_sqrt,       [PTOC_OP_FLOOR] = of_floor,
    [PTOC_OP_ROUND] = of_round,     [PTOC_OP_POW] = of_pow,         [PTOC_OP_LOG1P] = of_log1p,
    [PTOC_OP_TANH] = of_tanh,       [PTOC_OP_ERF] = of_erf,         [PTOC_OP_SIN] = of_sin,
    [PTOC_OP_COS] = of_cos,         [PTOC_OP_EQ] = of_eq,           [PTOC_OP_NE] = of_ne,
    [PTOC_OP_LT] = of_lt,           [PTOC_OP_LE] = of_le,           [PTOC_OP_AND] = of_and,
    [PTOC_OP_OR] = of_or,           [PTOC_OP_NOT] = of_not,         [PTOC_OP_SELECT] = of_select,
};

static element_function *const integer_functions[] = {
    [PTOC_OP_NEG] = integer_neg, [PTOC_OP_ABS] = integer_abs, [PTOC_OP_ADD] = integer_add,
    [PTOC_OP_SUB] = integer_sub, [PTOC_OP_MUL] = integer_mul, [PTOC_OP_MOD] = integer_mod,
    [PTOC_OP_FLOOR_DIV] = integer_floor_div,
};

static element_function *const conversions[] = {
    [PTOC_F16] = to_f16, [PTOC_BF16] = to_bf16, [PTOC_F32] = to_f32, [PTOC_BOOL] = to_bool,
    [PTOC_I8] = to_i8,   [PTOC_I32] = to_i32,   [PTOC_I64] = to_i32,
};
/* clang-format on */

element_function *function_of(ptoc_op_kind kind, ptoc_dtype dtype)
{
    if (!ptoc_is_float(dtype) && (int)kind < PTOC_COUNT(integer_functions) && integer_functions[kind])
        return integer_functions[kind];
    assert((int)kind < PTOC_COUNT(functions) && functions[kind]);
    return functions[kind];
}

element_function *conversion_to(ptoc_dtype dtype)
{
    assert((int)dtype < PTOC_COUNT(conversions));
    return conversions[dtype];
}

array map_elements(array_heap *heap, element_function *function, int count, const array *operands)
{
    tensor_shape varying = unstretch(operands[0]).shape;
    for (int i = 1; i < count; i++)
        for (int axis = 0; axis < varying.rank; axis++)
            if (operands[i].strides[axis] != 0)
                varying.sizes[axis] = operands[i].shape.sizes[axis];
    array result = new_array(heap, varying);
    apply(function, &result, &operands[0], count > 1 ? &operands[1] : NULL, count > 2 ? &operands[2] : NULL);
    return stretch(result, operands[0].shape);
}

void wrap_in_place(const array *x, ptoc_dtype dtype)
{
    array distinct = unstretch(*x);
    if (dtype == PTOC_I8 || dtype == PTOC_I32 || dtype == PTOC_I64)
        apply(dtype == PTOC_I8 ? to_low_byte : to_low_word, &distinct, &distinct, NULL, NULL);
}

static array convert(array_heap *heap, const ptoc_op *op, const array *x)
{
    ptoc_dtype from = ptoc_operand(op, 0)->type->dtype, to = ptoc_result(op)->type->dtype;
    if (ptoc_is_float(to) && op->kind == PTOC_OP_PROMOTE)
        return share(*x);
    return map_elements(heap, to == PTOC_I8 && !ptoc_is_float(from) ? to_low_byte : conversion_to(to), 1, x);
}

array evaluate_elementwise(array_heap *heap, const ptoc_op *op, const array *operands)
{
    if (op->kind == PTOC_OP_CAST || op->kind == PTOC_OP_PROMOTE)
        return convert(heap, op, operands);
    ptoc_dtype dtype = ptoc_result(op)->type->dtype;
    array result = map_elements(heap, function_of(op->kind, dtype), op->operand_count, operands);
    if (dtype == PTOC_I8)
        wrap_in_place(&result, dtype);
    return result;
}
