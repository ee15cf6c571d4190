#include "tools/lib/reference/operations.h"

#include <assert.h>
#include <math.h>

/* As PyTorch has them. */
static double floor_remainder(double a, double b)
{
    double rest = fmod(a, b);
    return rest != 0 && signbit(rest) != signbit(b) ? rest + b : rest;
}

static double floor_quotient(double a, double b)
{
    double rest = fmod(a, b), quotient = round((a - rest) / b) - (floor_remainder(a, b) != rest);
    return b == 0 ? a / b : quotient == 0 ? copysign(0, a / b) : quotient;
}

static __int128 integer_quotient(__int128 a, __int128 b)
{
    return b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0));
}

typedef union {
    float real;
    int32_t whole;
} word;

/* Integers are worked out in 128 bits, and wrap at 64. */
#define FUNCTION(name, operand_type, from, result_type, to, expression)                                                \
    static element name(element first, element second, element third)                                                  \
    {                                                                                                                  \
        operand_type a = first.from, b = second.from;                                                                  \
        (void)b, (void)third;                                                                                          \
        return (element){.to = (result_type)(expression)};                                                             \
    }
#define REAL(name, expression) FUNCTION(name, double, real, double, real, expression)
#define WHOLE(name, expression) FUNCTION(name, __int128, whole, int64_t, whole, expression)
#define REAL_TO_WHOLE(name, expression) FUNCTION(name, double, real, int64_t, whole, expression)
#define WHOLE_TO_REAL(name, expression) FUNCTION(name, int64_t, whole, double, real, expression)

/* clang-format off */
REAL(of_neg, -a)
REAL(of_abs, fabs(a))
REAL(of_add, a + b)
REAL(of_sub, a - b)
REAL(of_mul, a * b)
REAL(of_div, a / b)
REAL(of_floor_div, floor_quotient(a, b))
REAL(of_mod, floor_remainder(a, b))
REAL(of_maximum, a > b || isnan(a) ? a : b)
REAL(of_minimum, a < b || isnan(a) ? a : b)
REAL(of_exp, exp(a))
REAL(of_log, log(a))
REAL(of_log2, log2(a))
REAL(of_log10, log10(a))
REAL(of_atan, atan(a))
REAL(of_sqrt, sqrt(a))
REAL(of_floor, floor(a))
REAL(of_round, nearbyint(a))
REAL(of_pow, pow(a, b))
REAL(of_log1p, log1p(a))
REAL(of_tanh, tanh(a))
REAL(of_erf, erf(a))
REAL(of_sin, sin(a))
REAL(of_cos, cos(a))
REAL_TO_WHOLE(of_eq, a == b)
REAL_TO_WHOLE(of_ne, a != b)
REAL_TO_WHOLE(of_lt, a < b)
REAL_TO_WHOLE(of_le, a <= b)
REAL_TO_WHOLE(of_bitcast, (word){.real = (float)a}.whole)

WHOLE(integer_neg, -a)
WHOLE(integer_abs, a < 0 ? -a : a)
WHOLE(integer_add, a + b)
WHOLE(integer_sub, a - b)
WHOLE(integer_mul, a * b)
WHOLE(integer_floor_div, integer_quotient(a, b))
WHOLE(integer_mod, b == 0 ? 0 : a - b * integer_quotient(a, b))
WHOLE(integer_maximum, a > b ? a : b)
WHOLE(integer_minimum, a < b ? a : b)
WHOLE(integer_eq, a == b)
WHOLE(integer_ne, a != b)
WHOLE(integer_lt, a < b)
WHOLE(integer_le, a <= b)
WHOLE(integer_and, a && b)
WHOLE(integer_or, a || b)
WHOLE(integer_not, !a)
WHOLE(integer_bit_and, a & b)
WHOLE(integer_bit_or, a | b)
WHOLE(integer_bit_xor, a ^ b)
WHOLE(integer_shift_left, b < 0 || b > 63 ? 0 : a * ((__int128)1 << b))
WHOLE(integer_shift_right, a >> (b < 0 || b > 63 ? 64 : b))
WHOLE_TO_REAL(integer_bitcast, (word){.whole = (int32_t)a}.real)

WHOLE_TO_REAL(integer_to_real, a)

static element cast_real(ptoc_dtype dtype, double value)
{
    return ptoc_is_float(dtype) ? (element){.real = cast_to(dtype, value)}
                                : (element){.whole = cast_to_integer(dtype, value)};
}

static element cast_integer(ptoc_dtype dtype, int64_t value)
{
    return ptoc_is_float(dtype) ? cast_real(dtype, (float)value) : (element){.whole = wrapped_to(dtype, value)};
}

#define CONVERSIONS(kind, ...)                                                                                         \
    FUNCTION(real_to_##kind, double, real, int64_t, whole, cast_real(PTOC_##kind, a).whole)                            \
    FUNCTION(integer_to_##kind, int64_t, whole, int64_t, whole, cast_integer(PTOC_##kind, a).whole)
PTOC_DTYPES(CONVERSIONS)

static element of_select(element condition, element if_true, element if_false)
{
    return condition.whole ? if_true : if_false;
}

static element_function *const real_functions[PTOC_OP_COUNT] = {
    [PTOC_OP_NEG] = of_neg,         [PTOC_OP_ABS] = of_abs,         [PTOC_OP_ADD] = of_add,
    [PTOC_OP_SUB] = of_sub,         [PTOC_OP_MUL] = of_mul,         [PTOC_OP_DIV] = of_div,
    [PTOC_OP_MAXIMUM] = of_maximum, [PTOC_OP_MINIMUM] = of_minimum, [PTOC_OP_EXP] = of_exp,
    [PTOC_OP_LOG] = of_log,         [PTOC_OP_SQRT] = of_sqrt,       [PTOC_OP_FLOOR] = of_floor,
    [PTOC_OP_ROUND] = of_round,     [PTOC_OP_POW] = of_pow,         [PTOC_OP_LOG1P] = of_log1p,
    [PTOC_OP_TANH] = of_tanh,       [PTOC_OP_ERF] = of_erf,         [PTOC_OP_SIN] = of_sin,
    [PTOC_OP_COS] = of_cos,         [PTOC_OP_EQ] = of_eq,           [PTOC_OP_NE] = of_ne,
    [PTOC_OP_LT] = of_lt,           [PTOC_OP_LE] = of_le,           [PTOC_OP_FLOOR_DIV] = of_floor_div,
    [PTOC_OP_MOD] = of_mod,         [PTOC_OP_LOG2] = of_log2,       [PTOC_OP_LOG10] = of_log10, [PTOC_OP_ATAN] = of_atan,
    [PTOC_OP_SELECT] = of_select,   [PTOC_OP_BITCAST] = of_bitcast,
};

static element_function *const integer_functions[PTOC_OP_COUNT] = {
    [PTOC_OP_NEG] = integer_neg,         [PTOC_OP_ABS] = integer_abs,         [PTOC_OP_ADD] = integer_add,
    [PTOC_OP_SUB] = integer_sub,         [PTOC_OP_MUL] = integer_mul,         [PTOC_OP_MOD] = integer_mod,
    [PTOC_OP_MAXIMUM] = integer_maximum, [PTOC_OP_MINIMUM] = integer_minimum, [PTOC_OP_EQ] = integer_eq,
    [PTOC_OP_NE] = integer_ne,           [PTOC_OP_LT] = integer_lt,           [PTOC_OP_LE] = integer_le,
    [PTOC_OP_AND] = integer_and,         [PTOC_OP_OR] = integer_or,           [PTOC_OP_NOT] = integer_not,
    [PTOC_OP_SELECT] = of_select,        [PTOC_OP_BITCAST] = integer_bitcast, [PTOC_OP_FLOOR_DIV] = integer_floor_div,
    [PTOC_OP_BIT_AND] = integer_bit_and, [PTOC_OP_BIT_OR] = integer_bit_or,   [PTOC_OP_BIT_XOR] = integer_bit_xor,
    [PTOC_OP_SHIFT_LEFT] = integer_shift_left, [PTOC_OP_SHIFT_RIGHT] = integer_shift_right,
};

#define REAL_CONVERSION(kind, ...) real_to_##kind,
#define INTEGER_CONVERSION(kind, ...) integer_to_##kind,
static element_function *const real_conversions[] = {PTOC_DTYPES(REAL_CONVERSION)};
static element_function *const integer_conversions[] = {PTOC_DTYPES(INTEGER_CONVERSION)};
/* clang-format on */

element_function *function_of(ptoc_op_kind kind, ptoc_dtype dtype)
{
    element_function *function = (ptoc_is_float(dtype) ? real_functions : integer_functions)[kind];
    assert(function);
    return function;
}

element_function *conversion_to(ptoc_dtype dtype)
{
    return real_conversions[dtype];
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
    if (!ptoc_is_float(dtype) && dtype != PTOC_I64 && dtype != PTOC_BOOL)
        apply(integer_conversions[dtype], &distinct, &distinct, NULL, NULL);
}

array as_reals(array_heap *heap, const array *x, ptoc_dtype dtype)
{
    return ptoc_is_float(dtype) ? share(*x) : map_elements(heap, integer_to_real, 1, x);
}

static array convert(array_heap *heap, const ptoc_op *op, const array *x)
{
    ptoc_dtype from = ptoc_operand(op, 0)->type->dtype, to = ptoc_result(op)->type->dtype;
    if (ptoc_is_float(to) && op->kind == PTOC_OP_PROMOTE)
        return as_reals(heap, x, from);
    return map_elements(heap, ptoc_is_float(from) ? conversion_to(to) : integer_conversions[to], 1, x);
}

array evaluate_elementwise(array_heap *heap, const ptoc_op *op, const array *operands)
{
    if (op->kind == PTOC_OP_CAST || op->kind == PTOC_OP_PROMOTE)
        return convert(heap, op, operands);
    element_function *function = function_of(op->kind, ptoc_operand(op, 0)->type->dtype);
    array result = map_elements(heap, function, op->operand_count, operands);
    if (op->kind != PTOC_OP_SELECT)
        wrap_in_place(&result, ptoc_result(op)->type->dtype);
    return result;
}

static element unless_unspecified(element result, element operand, element unused)
{
    (void)unused;
    return is_unspecified(operand) ? operand : result;
}

void inherit_unspecified(array_heap *heap, const ptoc_op *op, const array *operands, array *result)
{
    for (int i = 0; i < (op->kind == PTOC_OP_SELECT ? 1 : op->operand_count); i++) {
        array marked = map_elements(heap, unless_unspecified, 2, (array[]){*result, operands[i]});
        release(result);
        *result = marked;
    }
}
