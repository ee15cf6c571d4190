#include "ir/graph/arithmetic.h"

#include <math.h>

static double floor_remainder(double x, double y)
{
    double rest = fmod(x, y);
    return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
}

/* floor(x / y) would be one too high wherever the division rounds up to a whole number. */
static double floor_quotient(double x, double y)
{
    if (y == 0)
        return x / y;
    double rest = fmod(x, y);
    double quotient = nearbyint((x - rest) / y) - (rest != 0 && (rest < 0) != (y < 0));
    return quotient == 0 ? copysign(0, x / y) : quotient;
}

double ptoc_compute(ptoc_op_kind kind, double x, double y)
{
    static double (*const functions[])(double) = {
        [PTOC_OP_ABS] = fabs,    [PTOC_OP_EXP] = exp,         [PTOC_OP_LOG] = log,     [PTOC_OP_SQRT] = sqrt,
        [PTOC_OP_FLOOR] = floor, [PTOC_OP_ROUND] = nearbyint, [PTOC_OP_LOG1P] = log1p, [PTOC_OP_TANH] = tanh,
        [PTOC_OP_ERF] = erf,     [PTOC_OP_SIN] = sin,         [PTOC_OP_COS] = cos,     [PTOC_OP_LOG2] = log2,
        [PTOC_OP_LOG10] = log10, [PTOC_OP_ATAN] = atan};
    switch (kind) {
    case PTOC_OP_CAST:
    case PTOC_OP_PROMOTE:
        return x;
    case PTOC_OP_NEG:
        return -x;
    case PTOC_OP_ADD:
        return x + y;
    case PTOC_OP_SUB:
        return x - y;
    case PTOC_OP_MUL:
        return x * y;
    case PTOC_OP_DIV:
        return x / y;
    case PTOC_OP_MAXIMUM:
        return isnan(x) || x > y ? x : y;
    case PTOC_OP_MINIMUM:
        return isnan(x) || x < y ? x : y;
    case PTOC_OP_POW:
        return pow(x, y);
    case PTOC_OP_FLOOR_DIV:
        return floor_quotient(x, y);
    case PTOC_OP_MOD:
        return floor_remainder(x, y);
    case PTOC_OP_EQ:
        return x == y;
    case PTOC_OP_NE:
        return x != y;
    case PTOC_OP_LT:
        return x < y;
    case PTOC_OP_LE:
        return x <= y;
    case PTOC_OP_AND:
        return x != 0 && y != 0;
    case PTOC_OP_OR:
        return x != 0 || y != 0;
    case PTOC_OP_NOT:
        return x == 0;
    default:
        return (int)kind < PTOC_COUNT(functions) && functions[kind] ? functions[kind](x) : NAN;
    }
}

int64_t ptoc_compute_integer(ptoc_op_kind kind, int64_t x, int64_t y)
{
    __int128 wide = x;
    __int128 quotient = y ? wide / y - (wide % y != 0 && (x < 0) != (y < 0)) : 0;
    switch (kind) {
    case PTOC_OP_NEG:
        return (int64_t)-wide;
    case PTOC_OP_ABS:
        return (int64_t)(x < 0 ? -wide : wide);
    case PTOC_OP_ADD:
        return (int64_t)(wide + y);
    case PTOC_OP_SUB:
        return (int64_t)(wide - y);
    case PTOC_OP_MUL:
        return (int64_t)(wide * y);
    case PTOC_OP_FLOOR_DIV:
        return (int64_t)quotient;
    case PTOC_OP_MOD:
        return y ? (int64_t)(wide - quotient * y) : 0;
    case PTOC_OP_BIT_AND:
        return x & y;
    case PTOC_OP_BIT_OR:
        return x | y;
    case PTOC_OP_BIT_XOR:
        return x ^ y;
    case PTOC_OP_SHIFT_LEFT:
        return y < 0 || y > 63 ? 0 : (int64_t)((uint64_t)x << y);
    case PTOC_OP_SHIFT_RIGHT:
        return x >> (y < 0 || y > 63 ? 63 : y);
    case PTOC_OP_MAXIMUM:
        return x > y ? x : y;
    case PTOC_OP_MINIMUM:
        return x < y ? x : y;
    case PTOC_OP_CAST:
    case PTOC_OP_PROMOTE:
        return x;
    default:
        return (int64_t)(ptoc_is_comparison(kind) ? ptoc_compute(kind, x > y, y > x)
                                                  : ptoc_compute(kind, x != 0, y != 0));
    }
}

static bool is_signed(ptoc_dtype dtype)
{
    return ptoc_describe_dtype(dtype)->dtype_class != PTOC_DTYPE_IS_UNSIGNED;
}

int64_t ptoc_integer_max(ptoc_dtype dtype)
{
    return dtype == PTOC_BOOL ? 1 : INT64_MAX >> (63 + is_signed(dtype) - ptoc_dtype_bits(dtype));
}

int64_t ptoc_integer_min(ptoc_dtype dtype)
{
    return is_signed(dtype) ? -ptoc_integer_max(dtype) - 1 : 0;
}

int64_t ptoc_wrap_integer(int64_t value, ptoc_dtype dtype)
{
    int spare = 64 - ptoc_dtype_bits(dtype);
    uint64_t at_top = (uint64_t)value << spare;
    return dtype == PTOC_BOOL ? value != 0 : is_signed(dtype) ? (int64_t)at_top >> spare : (int64_t)(at_top >> spare);
}

int64_t ptoc_saturate_to_integer(double value, ptoc_dtype dtype)
{
    int64_t min = ptoc_integer_min(dtype), max = ptoc_integer_max(dtype);
    return isnan(value) ? 0 : value <= (double)min ? min : value >= (double)max ? max : (int64_t)value;
}

bool ptoc_fits_double(int64_t value)
{
    return (__int128)(double)value == value;
}

ptoc_value *ptoc_build_integer(ptoc_builder *b, const ptoc_type *type, int64_t value)
{
    if (ptoc_fits_double(value))
        return ptoc_build_constant(b, type, (double)value);
    ptoc_value *high = ptoc_build_constant(b, type, (double)(value - (uint32_t)value));
    return ptoc_build_binary(b, PTOC_OP_ADD, high, ptoc_build_constant(b, type, (uint32_t)value));
}

ptoc_value *ptoc_build_identity(ptoc_builder *b, const ptoc_type *type, ptoc_op_kind reduction)
{
    double identity = reduction == PTOC_OP_AMAX ? -INFINITY : reduction == PTOC_OP_AMIN ? INFINITY : 0;
    return ptoc_is_float(type->dtype) ? ptoc_build_constant(b, type, identity)
                                      : ptoc_build_integer(b, type, ptoc_saturate_to_integer(identity, type->dtype));
}

const ptoc_type *ptoc_type_of_words(ptoc_context *context, const ptoc_type *type)
{
    ptoc_type words = *type;
    words.shape[words.rank++] = ptoc_int(context, 2);
    return ptoc_tensor_type(context, PTOC_I32, words.rank, words.shape);
}
