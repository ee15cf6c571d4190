/* Between values and their bits, by arithmetic. This serves computed values; an input is just loaded in the other type.
 */
#include "passes/graph/expand_bits/bits.h"
#include "passes/graph/expand_math/formulas.h"
#include "passes/graph/shorthand.h"

enum { F32_INFINITY = 0x7F800000 };

/* How a float's bits lie among those of an f32. */
typedef struct {
    int dropped;      /* bits of the fraction */
    int sign;         /* its bit, as a number */
    int smallest;     /* the code of the smallest normal number */
    int rebias;       /* what the code of a normal number gains with the bias of f32 */
    double subnormal; /* the step between the smallest numbers */
} float_format;

static float_format format_of(ptoc_dtype dtype)
{
    int fraction = ptoc_fraction_bits(dtype);
    return (float_format){F32_FRACTION_BITS - fraction, 1 << (ptoc_dtype_bits(dtype) - 1), 1 << fraction,
                          (F32_BIAS - ptoc_exponent_bias(dtype)) << fraction, ptoc_decode_float(dtype, 1)};
}

static ptoc_value *bitcast_to(ptoc_builder *b, ptoc_value *x, ptoc_dtype dtype)
{
    const ptoc_type *type = ptoc_with_dtype(b->module->context, x->type, dtype);
    return ptoc_result(ptoc_build_op(b, PTOC_OP_BITCAST, 1, &x, 1, &type));
}

/* Rounds to nearest even by itself, so that it serves a type that the chips cannot round to. */
static ptoc_value *code_of_float(ptoc_builder *b, ptoc_value *x, ptoc_dtype dtype)
{
    float_format f = format_of(dtype);
    ptoc_value *bits = ptoc_build_bitcast(b, x), *size_bits = SCALAR(BIT_AND, bits, INT32_MAX);
    ptoc_value *size = ptoc_build_bitcast(b, size_bits), *finite = SCALAR(MINIMUM, size_bits, F32_INFINITY);
    ptoc_value *kept = ptoc_build_shift_right(b, size_bits, f.dropped);
    ptoc_value *raised = BINARY(ADD, SCALAR(ADD, finite, (1 << (f.dropped - 1)) - 1), SCALAR(BIT_AND, kept, 1));
    ptoc_value *code = SCALAR(ADD, ptoc_build_shift_right(b, raised, f.dropped), -f.rebias);
    ptoc_value *steps = CAST(I32, UNARY(ROUND, SCALAR(MUL, size, 1 / f.subnormal)));
    code = ptoc_build_select(b, SCALAR(LT, size, f.smallest * f.subnormal), steps, code);

    bool is_ieee = ptoc_describe_dtype(dtype)->dtype_class == PTOC_DTYPE_IS_IEEE_FLOAT;
    code = SCALAR(MINIMUM, code, ptoc_largest_float_code(dtype) + is_ieee);
    ptoc_value *sign = SCALAR(MUL, ptoc_build_shift_right(b, bits, 31), -f.sign);
    ptoc_value *of_nan = is_ieee ? BINARY(ADD, SCALAR(BIT_AND, kept, f.sign - 1), sign) : FILLED(code, 0);
    return ptoc_build_select(b, BINARY(EQ, x, x), BINARY(ADD, code, sign), of_nan);
}

static ptoc_value *float_of_code(ptoc_builder *b, ptoc_value *code, ptoc_dtype dtype)
{
    float_format f = format_of(dtype);
    ptoc_value *size = SCALAR(BIT_AND, code, f.sign - 1), *count = CAST(F32, size);
    ptoc_value *bits = SCALAR(MUL, SCALAR(ADD, size, f.rebias), 1 << f.dropped);
    if (ptoc_describe_dtype(dtype)->dtype_class == PTOC_DTYPE_IS_IEEE_FLOAT) {
        int infinity = (int)ptoc_largest_float_code(dtype) + 1;
        ptoc_value *special = SCALAR(ADD, SCALAR(MUL, SCALAR(ADD, size, -infinity), 1 << f.dropped), F32_INFINITY);
        bits = ptoc_build_select(b, SCALAR(LT, count, infinity), bits, special);
    }
    ptoc_value *subnormal = ptoc_build_bitcast(b, SCALAR(MUL, count, f.subnormal));
    bits = ptoc_build_select(b, SCALAR(LT, count, f.smallest), subnormal, bits);
    ptoc_value *sign = SCALAR(MUL, ptoc_build_shift_right(b, code, ptoc_dtype_bits(dtype) - 1), INT32_MIN);
    return ptoc_build_bitcast(b, BINARY(ADD, bits, sign));
}

static bool is_float_of_a_byte(ptoc_dtype dtype)
{
    return ptoc_is_float(dtype) && ptoc_dtype_bits(dtype) == 8;
}

ptoc_value *ptoc_code_of(ptoc_builder *b, ptoc_value *x, ptoc_dtype dtype)
{
    if (dtype == PTOC_I4 && ptoc_is_float(x->type->dtype))
        return CLAMP(CAST(I32, x), -8, 7);
    if (!ptoc_is_float(dtype))
        return CAST(I32, x);
    if (is_float_of_a_byte(dtype))
        return CAST(I32, bitcast_to(b, ptoc_build_cast(b, x, dtype), PTOC_I8));
    x = CAST(F32, ptoc_is_packed(dtype) ? x : ptoc_build_cast(b, x, dtype));
    if (ptoc_exponent_bias(dtype) == F32_BIAS)
        return ptoc_build_shift_right(b, ptoc_build_bitcast(b, x), F32_FRACTION_BITS - ptoc_fraction_bits(dtype));
    return code_of_float(b, x, dtype);
}

ptoc_value *ptoc_value_of_code(ptoc_builder *b, ptoc_value *code, ptoc_dtype dtype)
{
    if (dtype == PTOC_I4)
        return CAST(I8, SCALAR(ADD, SCALAR(BIT_AND, SCALAR(ADD, code, 8), 15), -8));
    if (!ptoc_is_float(dtype))
        return ptoc_build_cast(b, code, dtype);
    if (is_float_of_a_byte(dtype))
        return bitcast_to(b, CAST(I8, code), dtype);
    ptoc_value *x = ptoc_exponent_bias(dtype) == F32_BIAS
                        ? ptoc_build_bitcast(b, SCALAR(MUL, code, 1 << (F32_FRACTION_BITS - ptoc_fraction_bits(dtype))))
                        : float_of_code(b, code, dtype);
    return ptoc_build_cast(b, x, ptoc_unpacked_dtype(dtype));
}

static ptoc_value *cut_codes(ptoc_builder *b, ptoc_value *code, int count, int width)
{
    ptoc_context *context = b->module->context;
    int rank = code->type->rank;
    const ptoc_type *cut = ptoc_with_new_axis(code->type, rank, ptoc_int(context, count));
    ptoc_value *words = ptoc_build_reshape_as(b, code, ptoc_with_length(cut, rank, ptoc_int(context, 1)));
    ptoc_value *first = SCALAR(MUL, ptoc_build_iota(b, cut, rank), width);
    return ptoc_build_reshape_as(b, ptoc_signed_field(b, ptoc_build_expand(b, words, cut->shape), first, width),
                                 ptoc_with_length(code->type, rank - 1, ptoc_mul_int(cut->shape[rank - 1], count)));
}

ptoc_value *ptoc_every_nth(ptoc_builder *b, ptoc_value *x, int first, int step)
{
    int last = x->type->rank - 1;
    const ptoc_extent *starts[PTOC_MAX_RANK];
    int64_t steps[PTOC_MAX_RANK];
    for (int axis = 0; axis <= last; axis++) {
        starts[axis] = ptoc_int(b->module->context, axis == last ? first : 0);
        steps[axis] = axis == last ? step : 1;
    }
    const ptoc_type *type = ptoc_with_length(x->type, last, ptoc_div_int(x->type->shape[last], step));
    return ptoc_build_slice(b, x, starts, type->shape, steps);
}

static ptoc_value *joined_codes(ptoc_builder *b, ptoc_value *code, int count, int width)
{
    ptoc_value *joined = NULL;
    for (int i = 0; i < count; i++) {
        ptoc_value *part = SCALAR(BIT_AND, ptoc_every_nth(b, code, i, count), (1 << width) - 1);
        joined = joined ? BINARY(ADD, joined, SCALAR(MUL, part, 1 << i * width)) : part;
    }
    return joined;
}

ptoc_value *ptoc_regrouped_codes(ptoc_builder *b, ptoc_value *code, int from_bits, int to_bits)
{
    if (from_bits == to_bits)
        return code;
    return from_bits > to_bits ? cut_codes(b, code, from_bits / to_bits, to_bits)
                               : joined_codes(b, code, to_bits / from_bits, from_bits);
}
