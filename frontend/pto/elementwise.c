/* Elementwise operations, with PyTorch's type promotion and broadcasting made explicit. */
#include "frontend/pto/lowering.h"
#include "ir/graph/arithmetic.h"

#include <math.h>
#include <stdlib.h>

typedef enum { BOOLEAN, INTEGRAL, FLOATING } category;

static const pto_shape scalar_shape = {0};

static category category_of(ptoc_dtype dtype)
{
    return dtype == PTOC_BOOL ? BOOLEAN : ptoc_is_float(dtype) ? FLOATING : INTEGRAL;
}

static ptoc_dtype promote_dtypes(ptoc_dtype a, ptoc_dtype b)
{
    if (category_of(a) != category_of(b))
        return category_of(a) > category_of(b) ? a : b;
    if (a != b && ptoc_is_float(a))
        return PTOC_F32;
    if (a == b || ptoc_dtype_bytes(a) != ptoc_dtype_bytes(b))
        return ptoc_dtype_bytes(a) > ptoc_dtype_bytes(b) ? a : b;
    /* PyTorch gives i16 for a signed byte with an unsigned one. */
    return a == PTOC_U8 || b == PTOC_U8 ? PTOC_I32 : PTOC_I8;
}

static ptoc_dtype own_dtype(pto_lowering *l, pto_item *x)
{
    if (pto_is_number(x))
        return x->kind == PTO_ITEM_BOOL ? PTOC_BOOL : x->kind == PTO_ITEM_REAL ? PTOC_F32 : PTOC_I64;
    return pto_dtype_of(pto_expect_tensor(l, x, "the operand"));
}

pto_item *pto_computable(pto_lowering *l, pto_item *x, const char *work)
{
    ptoc_dtype dtype = own_dtype(l, x);
    if (ptoc_is_small_float(dtype))
        pto_fail(l, "%s takes no %s; cast it first, as with .float()", ptoc_dtype_name(dtype), work);
    return dtype == PTOC_I4 ? pto_convert(l, x, PTOC_I8) : x;
}

/* An i4 stays one only beside others, and beside numbers that it holds. */
static bool fits_i4(pto_item *x)
{
    __int128 whole = 0;
    if (pto_is_number(x))
        return pto_is_whole(x, &whole) && whole >= ptoc_integer_min(PTOC_I4) && whole <= ptoc_integer_max(PTOC_I4);
    return pto_dtype_of(x) == PTOC_I4;
}

static void check_promotes(pto_lowering *l, ptoc_dtype a, ptoc_dtype b)
{
    if (a != b && (ptoc_is_small_float(a) || ptoc_is_small_float(b)))
        pto_fail(l, "%s and %s have no common type; cast one to the other with .to()", ptoc_dtype_name(a),
                 ptoc_dtype_name(b));
}

/* Tensors with axes outrank those without, which outrank numbers. A lower tier counts only if its category is higher.
 */
ptoc_dtype pto_common_dtype(pto_lowering *l, int count, pto_item *const *operands)
{
    ptoc_dtype tiers[] = {PTOC_BOOL, PTOC_BOOL, PTOC_BOOL};
    pto_item *tensor = NULL;
    bool all_fit_i4 = true;
    for (int i = 0; i < count; i++) {
        ptoc_dtype dtype = own_dtype(l, operands[i]);
        if (!pto_is_number(operands[i])) {
            check_promotes(l, tensor ? pto_dtype_of(tensor) : dtype, dtype);
            tensor = operands[i];
        }
        all_fit_i4 &= fits_i4(operands[i]);
        int tier = pto_is_number(operands[i]) ? 2 : pto_rank(operands[i]) == 0;
        tiers[tier] = promote_dtypes(tiers[tier], dtype);
    }
    ptoc_dtype common = tiers[0];
    for (int tier = 1; tier < PTOC_COUNT(tiers); tier++)
        if (category_of(tiers[tier]) > category_of(common))
            common = tiers[tier];
    return common == PTOC_I4 && !all_fit_i4 ? PTOC_I8 : common;
}

static pto_item *like(pto_lowering *l, pto_item *x, ptoc_value *value)
{
    pto_shape shape = pto_shape_of(x);
    pto_type(l, value->type->dtype, &shape);
    return pto_tensor(l, value, &shape);
}

pto_item *pto_cast(pto_lowering *l, pto_item *x, ptoc_dtype dtype)
{
    x = pto_as_tensor(l, x);
    if (pto_dtype_of(x) == dtype && (!ptoc_is_float(dtype) || ptoc_is_small_float(dtype)))
        return x;
    return like(l, x, ptoc_build_cast(&l->builder, x->value, dtype));
}

pto_item *pto_convert(pto_lowering *l, pto_item *x, ptoc_dtype dtype)
{
    if (pto_is_number(x))
        return pto_materialize(l, x, dtype, &scalar_shape);
    ptoc_dtype from = own_dtype(l, x);
    if (from == dtype)
        return x;
    if (ptoc_is_small_float(dtype) || dtype == PTOC_I4 ||
        (!ptoc_is_float(dtype) && promote_dtypes(from, dtype) != dtype))
        return pto_cast(l, x, dtype);
    return like(l, x, ptoc_build_promote(&l->builder, x->value, dtype));
}

static ptoc_value *build_formula(pto_lowering *l, const ptoc_number *real)
{
    static const ptoc_op_kind kinds[] = {
        [PTOC_NUMBER_ADD] = PTOC_OP_ADD, [PTOC_NUMBER_SUB] = PTOC_OP_SUB, [PTOC_NUMBER_MUL] = PTOC_OP_MUL,
        [PTOC_NUMBER_DIV] = PTOC_OP_DIV, [PTOC_NUMBER_POW] = PTOC_OP_POW,
    };
    const ptoc_type *type = pto_type(l, PTOC_F32, &scalar_shape);
    if (real->kind == PTOC_NUMBER_CONSTANT)
        return ptoc_build_constant(&l->builder, type, real->constant);
    if (real->kind == PTOC_NUMBER_EXTENT)
        return ptoc_build_extent(&l->builder, type, real->extent);
    ptoc_value *left = build_formula(l, real->left);
    return ptoc_build_binary(&l->builder, kinds[real->kind], left, build_formula(l, real->right));
}

static ptoc_value *build_number(pto_lowering *l, pto_item *number, double value, const ptoc_type *type)
{
    ptoc_dtype dtype = type->dtype, widest = dtype == PTOC_I64 ? PTOC_I64 : PTOC_I32;
    __int128 whole = 0;
    if (ptoc_is_small_float(dtype))
        value = ptoc_decode_float(dtype, ptoc_encode_float(dtype, (float)value));
    if (ptoc_is_float(dtype) || dtype == PTOC_BOOL)
        return ptoc_build_constant(&l->builder, type, dtype == PTOC_BOOL ? value != 0 : value);
    if (!pto_is_whole(number, &whole))
        whole = ptoc_saturate_to_integer(value, dtype);
    if (whole < ptoc_integer_min(widest) || whole > ptoc_integer_max(widest))
        pto_fail(l, "%s does not fit in %s%s", pto_describe(l, number), ptoc_dtype_name(dtype),
                 whole == (int64_t)whole ? "; convert the tensor with .long()" : "");
    return ptoc_build_integer(&l->builder, type, ptoc_wrap_integer((int64_t)whole, dtype));
}

pto_item *pto_materialize(pto_lowering *l, pto_item *x, ptoc_dtype dtype, const pto_shape *shape)
{
    double value = 0;
    if (pto_is_constant(x, &value))
        return pto_tensor(l, build_number(l, x, value, pto_type(l, dtype, shape)), shape);
    if (x->kind == PTO_ITEM_REAL) {
        x = pto_tensor(l, build_formula(l, x->real), &scalar_shape);
    } else if (x->kind == PTO_ITEM_INTEGER) {
        const ptoc_type *type = pto_type(l, ptoc_dtype_bytes(dtype) == 1 ? PTOC_I32 : dtype, shape);
        x = pto_tensor(l, ptoc_build_extent(&l->builder, type, x->integer.extent), shape);
    }
    return pto_expand(l, pto_convert(l, x, dtype), shape);
}

pto_item *pto_as_tensor(pto_lowering *l, pto_item *x)
{
    return pto_convert(l, x, own_dtype(l, x));
}

static pto_item *build_unary(pto_lowering *l, ptoc_op_kind kind, pto_item *x)
{
    return like(l, x, ptoc_build_unary(&l->builder, kind, x->value));
}

static pto_item *build_binary(pto_lowering *l, ptoc_op_kind kind, ptoc_dtype dtype, pto_item *a, pto_item *b)
{
    pto_shape a_shape = pto_shape_of(a);
    pto_shape b_shape = pto_shape_of(b);
    pto_shape shape = pto_broadcast_shapes(l, &a_shape, &b_shape);
    ptoc_value *left = pto_materialize(l, a, dtype, &shape)->value;
    ptoc_value *right = pto_materialize(l, b, dtype, &shape)->value;
    return pto_tensor(l, ptoc_build_binary(&l->builder, kind, left, right), &shape);
}

pto_item *pto_unary(pto_lowering *l, pto_operator op, pto_item *x)
{
    x = pto_computable(l, x, "arithmetic");
    ptoc_dtype dtype = own_dtype(l, x);
    if (op == PTO_PLUS)
        return x;
    if (op == PTO_INVERT) {
        if (ptoc_is_float(dtype))
            pto_fail(l, "'~' needs a bool or an integer, but has %s", pto_describe(l, x));
        if (dtype != PTOC_BOOL)
            return pto_binary(l, pto_whole(l, -1), PTO_SUBTRACT, x);
        return pto_is_number(x) ? pto_bool(l, !x->integer.extent->min) : build_unary(l, PTOC_OP_NOT, x);
    }
    if (pto_is_number(x))
        return pto_binary(l, pto_integer(l, pto_fixed(l, -1)), PTO_MULTIPLY, x);
    if (dtype == PTOC_BOOL)
        pto_fail(l, "a bool tensor cannot be negated; to invert a mask, write '~'");
    return build_unary(l, PTOC_OP_NEG, x);
}

static pto_item *power_by_squaring(pto_lowering *l, pto_item *base, int64_t exponent)
{
    if (exponent == 1)
        return base;
    pto_item *half = power_by_squaring(l, base, exponent / 2);
    pto_item *square = pto_binary(l, half, PTO_MULTIPLY, half);
    return exponent % 2 ? pto_binary(l, square, PTO_MULTIPLY, base) : square;
}

/* `(2 ** bits) ** exponent`, which f32 holds exactly. As in PyTorch it wraps, and a negative exponent gives 0. */
static pto_item *power_of_two(pto_lowering *l, ptoc_dtype dtype, int bits, pto_item *exponent)
{
    int sign_bit = ptoc_dtype_bits(dtype) - (dtype != PTOC_U8);
    pto_item *shift = pto_binary(l, pto_convert(l, exponent, PTOC_F32), PTO_MULTIPLY, pto_whole(l, bits));
    pto_item *power = pto_binary(l, pto_real(l, 2), PTO_POWER, shift);
    pto_item *wrapped = pto_where(l, pto_binary(l, shift, PTO_EQUAL, pto_whole(l, sign_bit)),
                                  pto_real(l, (double)ptoc_integer_min(dtype)), pto_real(l, 0));
    return pto_cast(l, pto_where(l, pto_binary(l, shift, PTO_LESS, pto_whole(l, sign_bit)), power, wrapped), dtype);
}

static pto_item *power(pto_lowering *l, ptoc_dtype dtype, pto_item *base, pto_item *exponent)
{
    enum { MOST_SQUARED = 4 }; /* beyond it, the roundings of repeated products add up */
    double value = 0;
    __int128 factor = 0;
    bool is_whole = pto_is_constant(exponent, &value) && value >= 0 && value <= INT32_MAX && value == floor(value);
    if (ptoc_is_float(dtype) && !(is_whole && value <= MOST_SQUARED))
        return build_binary(l, PTOC_OP_POW, dtype, base, exponent);
    if (!is_whole && pto_is_whole(base, &factor) && factor > 1 && !(factor & (factor - 1)))
        return power_of_two(l, dtype, ilogb((double)factor), exponent);
    if (!is_whole)
        pto_fail(l, "the power of an integer needs a fixed exponent of 0 or more, or a fixed base that is a power of "
                    "two; make the base a float");
    pto_shape shape = pto_shape_of(base);
    if (value == 0)
        return pto_materialize(l, pto_bool(l, true), dtype, &shape);
    return power_by_squaring(l, pto_convert(l, base, dtype), (int64_t)value);
}

/* A number, or a tensor that promotion narrows, as the float type holds it. */
static pto_item *rounded_operand(pto_lowering *l, pto_item *x, ptoc_dtype dtype)
{
    if (!pto_is_number(x) && pto_dtype_of(x) == dtype)
        return x;
    return pto_cast(l, pto_convert(l, x, dtype), dtype);
}

/* The result jumps with the last bit of an operand, so numbers are rounded as PyTorch rounds them. */
static pto_item *floor_division(pto_lowering *l, ptoc_dtype dtype, pto_item *a, pto_operator op, pto_item *b)
{
    if (ptoc_is_float(dtype)) {
        a = rounded_operand(l, a, dtype);
        b = op == PTO_FLOOR_DIVIDE && pto_is_number(b) ? rounded_operand(l, b, PTOC_F32) : rounded_operand(l, b, dtype);
    }
    return build_binary(l, op == PTO_MODULO ? PTOC_OP_MOD : PTOC_OP_FLOOR_DIV, dtype, a, b);
}

static pto_item *logic(pto_lowering *l, pto_item *a, pto_operator op, pto_item *b)
{
    switch (op) {
    case PTO_BIT_AND:
    case PTO_MULTIPLY:
    case PTO_MINIMUM:
        return build_binary(l, PTOC_OP_AND, PTOC_BOOL, a, b);
    case PTO_BIT_OR:
    case PTO_ADD:
    case PTO_MAXIMUM:
        return build_binary(l, PTOC_OP_OR, PTOC_BOOL, a, b);
    case PTO_BIT_XOR:
        return logic(l, logic(l, a, PTO_BIT_OR, b), PTO_BIT_AND, pto_unary(l, PTO_INVERT, logic(l, a, PTO_BIT_AND, b)));
    default:
        pto_fail(l, "bool tensors do not take this arithmetic; use '&', '|' and '~', or convert one with .to(i32)");
    }
}

/* A mask such as 0xF0000000 stands for its bits, though it is too large for an i32. */
static pto_item *as_mask(pto_lowering *l, pto_item *x, ptoc_dtype dtype)
{
    __int128 whole = 0;
    if (!pto_is_whole(x, &whole) || whole < 0 || whole >> ptoc_dtype_bits(dtype))
        return x;
    return pto_whole(l, ptoc_wrap_integer((int64_t)whole, dtype));
}

static pto_item *bit_operation(pto_lowering *l, ptoc_dtype dtype, pto_item *a, pto_operator op, pto_item *b)
{
    static const ptoc_op_kind kinds[] = {[PTO_BIT_AND] = PTOC_OP_BIT_AND,
                                         [PTO_BIT_OR] = PTOC_OP_BIT_OR,
                                         [PTO_BIT_XOR] = PTOC_OP_BIT_XOR,
                                         [PTO_SHIFT_LEFT] = PTOC_OP_SHIFT_LEFT,
                                         [PTO_SHIFT_RIGHT] = PTOC_OP_SHIFT_RIGHT};
    bool shifts = op == PTO_SHIFT_LEFT || op == PTO_SHIFT_RIGHT;
    if (ptoc_is_float(dtype) && shifts)
        pto_fail(l, "'<<' and '>>' need integers, but have %s and %s; the bits of a float are .view(type)",
                 pto_describe(l, a), pto_describe(l, b));
    if (ptoc_is_float(dtype))
        pto_fail(
            l,
            "'&', '|' and '^' need bools or integers, but have %s and %s; a comparison beside them needs parentheses",
            pto_describe(l, a), pto_describe(l, b));
    return build_binary(l, kinds[op], dtype, as_mask(l, a, dtype), shifts ? b : as_mask(l, b, dtype));
}

static bool is_zero(pto_item *x)
{
    double value = 0;
    return pto_is_constant(x, &value) && value == 0;
}

static pto_item *compare(pto_lowering *l, ptoc_dtype dtype, pto_item *a, pto_operator op, pto_item *b)
{
    static const ptoc_op_kind kinds[] = {
        [PTO_EQUAL] = PTOC_OP_EQ, [PTO_NOT_EQUAL] = PTOC_OP_NE, [PTO_LESS] = PTOC_OP_LT, [PTO_LESS_EQUAL] = PTOC_OP_LE};
    /* Both sides are rounded, or `where(m, 0.1, x) == 0.1` would be false. Tests of a sign or for NaN, which are in
     * many formulas, are spared the cost. */
    bool converts = pto_is_number(a) || pto_is_number(b) || pto_dtype_of(a) != pto_dtype_of(b);
    bool is_narrow = dtype == PTOC_F16 || dtype == PTOC_BF16;
    if (ptoc_is_float(dtype) && (converts || (is_narrow && a->value != b->value)) && !is_zero(a) && !is_zero(b)) {
        a = pto_cast(l, pto_convert(l, a, dtype), dtype);
        b = pto_cast(l, pto_convert(l, b, dtype), dtype);
    }
    /* In one byte, a number such as 200 would wrap before it was compared. */
    return build_binary(l, kinds[op], ptoc_dtype_bytes(dtype) == 1 ? PTOC_I32 : dtype, a, b);
}

pto_item *pto_binary(pto_lowering *l, pto_item *a, pto_operator op, pto_item *b)
{
    static const ptoc_op_kind arithmetic[] = {
        [PTO_ADD] = PTOC_OP_ADD,         [PTO_SUBTRACT] = PTOC_OP_SUB,    [PTO_MULTIPLY] = PTOC_OP_MUL,
        [PTO_MAXIMUM] = PTOC_OP_MAXIMUM, [PTO_MINIMUM] = PTOC_OP_MINIMUM,
    };
    if (op == PTO_MATMUL)
        return pto_matmul(l, a, b);
    if (op == PTO_GREATER || op == PTO_GREATER_EQUAL)
        return pto_binary(l, b, op == PTO_GREATER ? PTO_LESS : PTO_LESS_EQUAL, a);
    pto_item *number = pto_is_number(a) && pto_is_number(b) ? pto_number_operation(l, a, op, b) : NULL;
    if (number)
        return number;

    a = pto_computable(l, a, op >= PTO_EQUAL ? "comparison" : "arithmetic");
    b = pto_computable(l, b, op >= PTO_EQUAL ? "comparison" : "arithmetic");
    ptoc_dtype dtype = pto_common_dtype(l, 2, (pto_item *[]){a, b});
    if (op >= PTO_EQUAL)
        return compare(l, dtype, a, op, b);
    if (op == PTO_DIVIDE)
        return build_binary(l, PTOC_OP_DIV, ptoc_is_float(dtype) ? dtype : PTOC_F32, a, b);
    if (dtype == PTOC_BOOL)
        return logic(l, a, op, b);
    if (op >= PTO_BIT_AND && op <= PTO_SHIFT_RIGHT)
        return bit_operation(l, dtype, a, op, b);
    if (op == PTO_POWER)
        return power(l, dtype, a, b);
    if (op == PTO_FLOOR_DIVIDE || op == PTO_MODULO)
        return floor_division(l, dtype, a, op, b);
    return build_binary(l, arithmetic[op], dtype, a, b);
}

pto_item *pto_where(pto_lowering *l, pto_item *condition, pto_item *if_true, pto_item *if_false)
{
    if (own_dtype(l, condition) != PTOC_BOOL)
        pto_fail(l, "the condition must be bool, but is %s", pto_describe(l, condition));
    ptoc_dtype dtype = pto_common_dtype(l, 2, (pto_item *[]){if_true, if_false});
    pto_shape true_shape = pto_shape_of(if_true);
    pto_shape false_shape = pto_shape_of(if_false);
    pto_shape condition_shape = pto_shape_of(condition);
    pto_shape shape = pto_broadcast_shapes(l, &true_shape, &false_shape);
    shape = pto_broadcast_shapes(l, &condition_shape, &shape);

    ptoc_value *mask = pto_materialize(l, condition, PTOC_BOOL, &shape)->value;
    ptoc_value *chosen = pto_materialize(l, if_true, dtype, &shape)->value;
    ptoc_value *other = pto_materialize(l, if_false, dtype, &shape)->value;
    return pto_tensor(l, ptoc_build_select(&l->builder, mask, chosen, other), &shape);
}

static pto_item *as_float(pto_lowering *l, pto_item *x)
{
    x = pto_computable(l, x, "arithmetic");
    ptoc_dtype dtype = own_dtype(l, x);
    return pto_convert(l, x, ptoc_is_float(dtype) ? dtype : PTOC_F32);
}

static pto_item *float_function(pto_lowering *l, pto_item *x, ptoc_op_kind kind, double (*fold)(double))
{
    double value = 0;
    if (pto_is_constant(x, &value))
        return pto_real(l, fold(value));
    if (kind == PTOC_OP_SQRT && pto_is_number(x))
        return pto_binary(l, x, PTO_POWER, pto_real(l, 0.5));
    return build_unary(l, kind, as_float(l, x));
}

/* As in Python, a number that is rounded becomes an integer. */
static pto_item *rounding_function(pto_lowering *l, pto_item *x, ptoc_op_kind kind, double (*fold)(double))
{
    double value = 0;
    if (!ptoc_is_float(own_dtype(l, x)))
        return x;
    if (pto_is_constant(x, &value) && fabs(value) <= 0x1p64)
        return pto_whole(l, (__int128)fold(value));
    return float_function(l, x, kind, fold);
}

#define MATH_NATIVE(name, helper, kind, fold)                                                                          \
    static pto_item *call_##name(pto_lowering *l, pto_item *const *arguments)                                          \
    {                                                                                                                  \
        return helper(l, arguments[0], kind, fold);                                                                    \
    }
MATH_NATIVE(exp, float_function, PTOC_OP_EXP, exp)
MATH_NATIVE(log, float_function, PTOC_OP_LOG, log)
MATH_NATIVE(log2, float_function, PTOC_OP_LOG2, log2)
MATH_NATIVE(log10, float_function, PTOC_OP_LOG10, log10)
MATH_NATIVE(log1p, float_function, PTOC_OP_LOG1P, log1p)
MATH_NATIVE(sqrt, float_function, PTOC_OP_SQRT, sqrt)
MATH_NATIVE(tanh, float_function, PTOC_OP_TANH, tanh)
MATH_NATIVE(erf, float_function, PTOC_OP_ERF, erf)
MATH_NATIVE(sin, float_function, PTOC_OP_SIN, sin)
MATH_NATIVE(cos, float_function, PTOC_OP_COS, cos)
MATH_NATIVE(atan, float_function, PTOC_OP_ATAN, atan)
MATH_NATIVE(floor, rounding_function, PTOC_OP_FLOOR, floor)
MATH_NATIVE(round, rounding_function, PTOC_OP_ROUND, nearbyint)

static pto_item *call_abs(pto_lowering *l, pto_item *const *arguments)
{
    pto_item *x = pto_computable(l, arguments[0], "arithmetic");
    if (own_dtype(l, x) == PTOC_BOOL || own_dtype(l, x) == PTOC_U8)
        return x;
    return pto_is_number(x) ? pto_binary(l, x, PTO_MAXIMUM, pto_unary(l, PTO_NEGATE, x))
                            : build_unary(l, PTOC_OP_ABS, x);
}

static pto_item *call_maximum(pto_lowering *l, pto_item *const *arguments)
{
    return pto_binary(l, arguments[0], PTO_MAXIMUM, arguments[1]);
}

static pto_item *call_minimum(pto_lowering *l, pto_item *const *arguments)
{
    return pto_binary(l, arguments[0], PTO_MINIMUM, arguments[1]);
}

static pto_item *call_where(pto_lowering *l, pto_item *const *arguments)
{
    return pto_where(l, arguments[0], arguments[1], arguments[2]);
}

static pto_item *call_to(pto_lowering *l, pto_item *const *arguments)
{
    pto_item *target = arguments[1];
    return pto_cast(l, arguments[0],
                    target->kind == PTO_ITEM_TENSOR ? pto_dtype_of(target) : pto_expect_dtype(l, target, "'dtype'"));
}

static pto_item *call_float(pto_lowering *l, pto_item *const *arguments)
{
    pto_item *x = arguments[0];
    if (pto_is_number(x))
        return pto_new_item(l, (struct pto_item){.kind = PTO_ITEM_REAL, .real = pto_as_real(l, x)});
    if (x->kind != PTO_ITEM_STRING)
        return pto_cast(l, x, PTOC_F32);
    char *end = NULL;
    double value = strtod(x->string, &end);
    if (end == x->string || *end)
        pto_fail(l, "%s is not a number", pto_describe(l, x));
    return pto_real(l, value);
}

static pto_item *call_int(pto_lowering *l, pto_item *const *arguments)
{
    double value = 0;
    if (arguments[0]->kind == PTO_ITEM_INTEGER || pto_is_constant(arguments[0], &value))
        return rounding_function(l, arguments[0], PTOC_OP_ROUND, trunc);
    return pto_cast(l, arguments[0], PTOC_I32);
}

static pto_item *call_as_float(pto_lowering *l, pto_item *const *arguments)
{
    return pto_is_number(arguments[0]) ? arguments[0] : as_float(l, arguments[0]);
}

static pto_item *call_promote(pto_lowering *l, pto_item *const *arguments)
{
    return pto_convert(l, arguments[0], pto_expect_dtype(l, arguments[1], "'dtype'"));
}

static pto_item *call_computable(pto_lowering *l, pto_item *const *arguments)
{
    return pto_computable(l, arguments[0], "arithmetic");
}

static pto_item *call_is_floating_point(pto_lowering *l, pto_item *const *arguments)
{
    return pto_bool(l, ptoc_is_float(pto_dtype_of(pto_expect_tensor(l, arguments[0], "the input"))));
}

static pto_item *call_is_tensor(pto_lowering *l, pto_item *const *arguments)
{
    return pto_bool(l, arguments[0]->kind == PTO_ITEM_TENSOR);
}

const pto_native pto_elementwise_natives[] = {
    {"exp", call_exp},
    {"log", call_log},
    {"log2", call_log2},
    {"log10", call_log10},
    {"log1p", call_log1p},
    {"sqrt", call_sqrt},
    {"tanh", call_tanh},
    {"erf", call_erf},
    {"sin", call_sin},
    {"cos", call_cos},
    {"atan", call_atan},
    {"floor", call_floor},
    {"_round", call_round},
    {"abs", call_abs},
    {"maximum", call_maximum},
    {"minimum", call_minimum},
    {"where", call_where},
    {"to", call_to},
    {"float", call_float},
    {"int", call_int},
    {"_as_float", call_as_float},
    {"promote", call_promote},
    {"_computable", call_computable},
    {"is_floating_point", call_is_floating_point},
    {"_is_tensor", call_is_tensor},
    {0},
};
