/* Floor division and remainders, exactly, from a vector unit that divides only floats. */
#include "passes/graph/expand_math/formulas.h"
#include "passes/graph/shorthand.h"

#include <math.h>

/* Each step divides what remains in f32, and takes the product away exactly. The first leaves a remainder whose
 * quotient is small, the second one within half the divisor, and the third gives it the divisor's sign. */
ptoc_value *ptoc_expand_division(ptoc_builder *b, ptoc_op_kind kind, ptoc_value *x, ptoc_value *y, double bound)
{
    const double small_dividend = 1 << 20;
    ptoc_value *divisor = ptoc_build_cast(b, y, PTOC_F32);
    const ptoc_op *known = ptoc_defined_by(y, PTOC_OP_CONSTANT);
    if (known && known->constant > 0 && bound <= small_dividend) {
        ptoc_value *ratio = SCALAR(MUL, SCALAR(ADD, ptoc_build_cast(b, x, PTOC_F32), 0.5), 1 / known->constant);
        ptoc_value *quotient = ptoc_build_cast(b, UNARY(FLOOR, ratio), PTOC_I32);
        return kind == PTOC_OP_MOD ? BINARY(SUB, x, BINARY(MUL, quotient, y)) : quotient;
    }

    ptoc_value *is_zero = SCALAR(EQ, divisor, 0);
    divisor = ptoc_build_select(b, is_zero, FILLED(divisor, 1), divisor);
    ptoc_value *remainder = ptoc_build_select(b, is_zero, FILLED(x, 0), x);
    ptoc_value *quotient = FILLED(x, 0);
    for (int step = 0; step < 3; step++) {
        ptoc_value *ratio = BINARY(DIV, ptoc_build_cast(b, remainder, PTOC_F32), divisor);
        if (step > 0)
            ratio = ptoc_build_unary(b, step == 1 ? PTOC_OP_ROUND : PTOC_OP_FLOOR, ratio);
        ptoc_value *part = ptoc_build_cast(b, ratio, PTOC_I32);
        quotient = BINARY(ADD, quotient, part);
        remainder = BINARY(SUB, remainder, BINARY(MUL, part, y));
    }
    return kind == PTOC_OP_MOD ? remainder : quotient;
}

/* Whole numbers modulo one of at most 24 bits. Results lie on either side of 0, within about half the modulus. */
typedef struct {
    ptoc_value *whole, *real;
} modulus;

/* `x` may have wrapped: only the quotient is taken from `estimate`. */
static ptoc_value *reduced(ptoc_builder *b, modulus m, ptoc_value *x, ptoc_value *estimate)
{
    return BINARY(SUB, x, BINARY(MUL, CAST(I32, UNARY(ROUND, BINARY(DIV, estimate, m.real))), m.whole));
}

static ptoc_value *modular_product(ptoc_builder *b, modulus m, ptoc_value *x, ptoc_value *y)
{
    ptoc_value *estimate = CAST(F32, x);
    estimate = BINARY(MUL, estimate, CAST(F32, y));
    ptoc_value *near = reduced(b, m, BINARY(MUL, x, y), estimate);
    return reduced(b, m, near, CAST(F32, near));
}

/* A float that is not negative is `significand * 2^(exponent - F32_BIAS - F32_FRACTION_BITS)`. */
typedef struct {
    ptoc_value *significand, *exponent;
} float_parts;

static float_parts parts_of(ptoc_builder *b, ptoc_value *x)
{
    ptoc_value *bits = ptoc_build_bitcast(b, x);
    ptoc_value *exponent = SCALAR(MAXIMUM, ptoc_build_shift_right(b, bits, F32_FRACTION_BITS), 1);
    return (float_parts){BINARY(SUB, bits, SCALAR(MUL, SCALAR(ADD, exponent, -1), 1 << F32_FRACTION_BITS)), exponent};
}

/* For finite x >= y > 0. It is x's significand times a power of two, modulo y's, and that power comes from squaring. */
static ptoc_value *remainder_of_sizes(ptoc_builder *b, ptoc_value *x, ptoc_value *y)
{
    enum { SQUARINGS = 4 };
    const ptoc_op *known = ptoc_defined_by(y, PTOC_OP_CONSTANT);
    if (known && known->constant >= 1 && frexp(known->constant, &(int){0}) == 0.5)
        return TAKE_AWAY(x, UNARY(FLOOR, SCALAR(MUL, x, 1 / known->constant)), known->constant);

    float_parts dividend = parts_of(b, x), divisor = parts_of(b, y);
    modulus m = {SCALAR(MAXIMUM, divisor.significand, 1)};
    m.real = CAST(F32, m.whole);
    ptoc_value *distance = SCALAR(MAXIMUM, BINARY(SUB, dividend.exponent, divisor.exponent), 0);
    ptoc_value *power = CAST(I32, ptoc_power_of_two(b, ptoc_build_shift_right(b, distance, SQUARINGS)));
    for (int i = 0; i < SQUARINGS; i++)
        power = modular_product(b, m, power, power);
    ptoc_value *rest = reduced(b, m, dividend.significand, CAST(F32, dividend.significand));
    rest = modular_product(b, m, rest, CAST(I32, ptoc_power_of_two(b, ptoc_build_low_bits(b, distance, SQUARINGS))));
    rest = modular_product(b, m, rest, power);
    rest = BINARY(SUB, rest, BINARY(MUL, ptoc_build_shift_right(b, rest, 31), m.whole));
    ptoc_value *fraction = SCALAR(MUL, CAST(F32, rest), ldexp(1, -F32_FRACTION_BITS));
    return BINARY(MUL, fraction, ptoc_power_of_two(b, SCALAR(ADD, divisor.exponent, -F32_BIAS)));
}

/* C's fmod, which has the dividend's sign. */
static ptoc_value *truncated_remainder(ptoc_builder *b, ptoc_value *x, ptoc_value *y)
{
    const ptoc_op *known = ptoc_defined_by(y, PTOC_OP_CONSTANT);
    ptoc_value *size = UNARY(ABS, x), *unit = known ? FILLED(y, fabs(known->constant)) : UNARY(ABS, y);
    ptoc_value *rest = remainder_of_sizes(b, size, unit), *is_negative = SCALAR(LT, x, 0);
    rest = ptoc_build_select(b, is_negative, UNARY(NEG, rest), rest);
    rest = ptoc_build_select(b, BINARY(LT, size, unit), x, rest);
    ptoc_value *is_defined = SCALAR(LT, size, INFINITY);
    is_defined = BINARY(AND, is_defined, BINARY(LT, FILLED(y, 0), unit));
    return ptoc_build_select(b, is_defined, rest, FILLED(x, NAN));
}

/* PyTorch's steps, so that the results are its own to the bit. */
ptoc_value *ptoc_expand_float_division(ptoc_builder *b, ptoc_op_kind kind, ptoc_value *x, ptoc_value *y)
{
    ptoc_value *rest = truncated_remainder(b, x, y), *is_negative = SCALAR(LT, y, 0);
    ptoc_value *has_other_sign = SCALAR(LT, ptoc_build_select(b, is_negative, UNARY(NEG, rest), rest), 0);
    if (kind == PTOC_OP_MOD)
        return ptoc_build_select(b, has_other_sign, BINARY(ADD, rest, y), rest);

    ptoc_value *near = BINARY(DIV, BINARY(SUB, x, rest), y);
    near = ptoc_build_select(b, has_other_sign, SCALAR(ADD, near, -1), near);
    ptoc_value *whole = UNARY(FLOOR, near), *half = FILLED(x, 0.5);
    ptoc_value *rounds_up = BINARY(LT, half, BINARY(SUB, near, whole));
    whole = ptoc_build_select(b, rounds_up, SCALAR(ADD, whole, 1), whole);
    ptoc_value *ratio = BINARY(DIV, x, y), *is_zero = SCALAR(EQ, near, 0);
    whole = ptoc_build_select(b, is_zero, SCALAR(MUL, ratio, 0), whole);
    return ptoc_build_select(b, SCALAR(EQ, y, 0), ratio, whole);
}
