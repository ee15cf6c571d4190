/* A small float's bits, moved to where an f16 has its own, are the number times a power of two. That holds for
 * subnormal numbers too, so neither direction needs a select. */
#include "passes/loop/nest/small_floats.h"

#include "passes/loop/nest/nest.h"

#include <math.h>

enum { F16_SIGN = -0x8000, F32_INFINITY = 0x7F800000 };

static int shift_to_f16(ptoc_dtype dtype)
{
    return ptoc_fraction_bits(PTOC_F16) - ptoc_fraction_bits(dtype);
}

static double scale_to_f16(ptoc_dtype dtype)
{
    return ldexp(1, ptoc_exponent_bias(dtype) - ptoc_exponent_bias(PTOC_F16));
}

static ptoc_node *scaled(ptoc_nest *n, ptoc_node *x, double factor)
{
    return factor == 1 ? x : with_constant(n, PTOC_TMUL, x, factor);
}

/* `x`, or NaN where `probe` is infinite. */
static ptoc_node *nan_unless_finite(ptoc_nest *n, ptoc_node *x, ptoc_node *probe)
{
    return ptoc_make_node(n, (ptoc_scalar_op){PTOC_NODE_ADD_MULTIPLE, x->is.dtype, .operands = {x, probe}});
}

/* The code is the exponent of a bf16, but for 0, which is half the smallest normal number. */
static ptoc_node *decoded_exponent(ptoc_nest *n, ptoc_node *code)
{
    int one = 1 << ptoc_fraction_bits(PTOC_BF16);
    ptoc_node *bits = with_constant(n, PTOC_TMAX, scaled(n, code, one), one >> 1);
    ptoc_node *x = convert_node(n, bitcast_node(n, bits, PTOC_BF16), PTOC_F32, PTOC_CAST_NONE);
    return nan_unless_finite(n, x, x);
}

ptoc_node *decoded_node(ptoc_nest *n, ptoc_node *code, ptoc_dtype dtype)
{
    if (dtype == PTOC_E8M0)
        return decoded_exponent(n, code);
    int shift = shift_to_f16(dtype), size_mask = ((1 << (ptoc_dtype_bits(dtype) - 1)) - 1) << shift;
    ptoc_node *bits = scaled(n, code, 1 << shift);
    if (scale_to_f16(dtype) != 1)
        bits = with_constant(n, PTOC_TAND, bits, F16_SIGN + size_mask);
    ptoc_node *small = bitcast_node(n, bits, PTOC_F16), *probe = NULL;
    /* The pattern for NaN is now the largest number, so a factor can make it alone overflow. */
    if (ptoc_describe_dtype(dtype)->dtype_class == PTOC_DTYPE_IS_FLOAT_WITH_NAN)
        probe = scaled(n, small, ldexp(ceil(64 / ptoc_decode_float(PTOC_F16, size_mask)), 10));
    ptoc_node *x = scaled(n, small, 1 / scale_to_f16(dtype));
    return convert_node(n, probe ? nan_unless_finite(n, x, probe) : x, PTOC_F32, PTOC_CAST_NONE);
}

static ptoc_node *at_most_one(ptoc_nest *n, ptoc_node *a)
{
    return with_constant(n, PTOC_TMIN, with_constant(n, PTOC_TMAX, a, 0), 1);
}

static ptoc_node *encoded_exponent(ptoc_nest *n, ptoc_node *x)
{
    int fraction = ptoc_fraction_bits(PTOC_F32);
    ptoc_node *size = with_constant(n, PTOC_TAND, bitcast_node(n, x, PTOC_I32), INT32_MAX);
    ptoc_node *finite = with_constant(n, PTOC_TMIN, size, ptoc_largest_float_code(PTOC_E8M0) << fraction);
    ptoc_node *raised = binary_node(n, PTOC_TADD, with_constant(n, PTOC_TADD, finite, (1 << (fraction - 1)) - 1),
                                    at_most_one(n, shift_node(n, finite, fraction)));
    ptoc_node *is_nan = at_most_one(n, with_constant(n, PTOC_TADD, size, -F32_INFINITY));
    return convert_node(n, binary_node(n, PTOC_TADD, shift_node(n, raised, fraction), is_nan), PTOC_I16,
                        PTOC_CAST_NONE);
}

ptoc_node *saturated_node(ptoc_nest *n, ptoc_node *x, ptoc_dtype dtype)
{
    double largest = ptoc_decode_float(dtype, ptoc_largest_float_code(dtype));
    if (ptoc_describe_dtype(dtype)->dtype_class == PTOC_DTYPE_IS_IEEE_FLOAT)
        return x;
    return with_constant(n, PTOC_TMIN, with_constant(n, PTOC_TMAX, x, -largest), largest);
}

/* Rounding to odd on the way keeps the second rounding right. */
ptoc_node *encoded_node(ptoc_nest *n, ptoc_node *x, ptoc_dtype dtype)
{
    if (x->is.kind == PTOC_NODE_CONSTANT) {
        uint32_t code = ptoc_encode_float(dtype, x->is.constant);
        return constant_node(n, PTOC_I16, dtype == PTOC_E8M0 ? (int)code : (int8_t)code);
    }
    if (dtype == PTOC_E8M0)
        return encoded_exponent(n, x);
    int shift = shift_to_f16(dtype);
    x = scaled(n, saturated_node(n, x, dtype), scale_to_f16(dtype));
    ptoc_node *bits = bitcast_node(n, convert_node(n, x, PTOC_F16, PTOC_CAST_ODD), PTOC_I16);
    ptoc_node *size = with_constant(n, PTOC_TMIN, with_constant(n, PTOC_TAND, bits, INT16_MAX), INT8_MAX << shift);
    ptoc_node *is_odd = with_constant(n, PTOC_TAND, shift_node(n, size, shift), 1);
    ptoc_node *raised = binary_node(n, PTOC_TADD, with_constant(n, PTOC_TADD, size, (1 << (shift - 1)) - 1), is_odd);
    return binary_node(n, PTOC_TADD, shift_node(n, raised, shift), scaled(n, shift_node(n, bits, 15), -INT8_MIN));
}
