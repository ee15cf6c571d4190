/* Powers and logarithms. Whole powers of two are kept apart from the rest, so that they come out exact. */
#include "passes/graph/expand_math/formulas.h"
#include "passes/graph/shorthand.h"

#include <math.h>

ptoc_value *ptoc_power_of_two(ptoc_builder *b, ptoc_value *exponent)
{
    return ptoc_build_bitcast(b, SCALAR(MUL, SCALAR(ADD, exponent, F32_BIAS), 1 << F32_FRACTION_BITS));
}

enum { LONGEST_SCALING = 2 * (F32_BIAS - 1) };

/* `x * 2^exponent`, for an f32 that is whole and within that limit. Two factors reach the subnormals too. */
static ptoc_value *scaled(ptoc_builder *b, ptoc_value *x, ptoc_value *exponent)
{
    ptoc_value *whole = CAST(I32, exponent), *half = ptoc_build_shift_right(b, whole, 1);
    x = BINARY(MUL, x, ptoc_power_of_two(b, half));
    return BINARY(MUL, x, ptoc_power_of_two(b, BINARY(SUB, whole, half)));
}

static ptoc_value *nearest_exponent(ptoc_builder *b, ptoc_value *x)
{
    return CLAMP(UNARY(ROUND, x), -LONGEST_SCALING, LONGEST_SCALING);
}

/* 2^(exact + rest), where `exact` has no rounding error and may be large. `rest` may be NULL. */
static ptoc_value *exp2_of_sum(ptoc_builder *b, ptoc_value *exact, ptoc_value *rest)
{
    ptoc_value *whole = nearest_exponent(b, rest ? BINARY(ADD, exact, rest) : exact);
    ptoc_value *fraction = BINARY(SUB, exact, whole);
    fraction = rest ? BINARY(ADD, fraction, rest) : fraction;
    return scaled(b, UNARY(EXP, SCALAR(MUL, fraction, M_LN2)), whole);
}

/* log(x) is `twos * log(2) + rest`, where `twos` is whole and `rest` is small. */
typedef struct {
    ptoc_value *twos, *rest;
} split_logarithm;

static split_logarithm split_log(ptoc_builder *b, ptoc_value *x)
{
    ptoc_value *twos = nearest_exponent(b, SCALAR(MUL, UNARY(LOG, x), M_LOG2E));
    return (split_logarithm){twos, UNARY(LOG, scaled(b, x, UNARY(NEG, twos)))};
}

static double leading_bits(double value, int bits)
{
    int exponent = 0;
    double fraction = frexp(value, &exponent);
    return ldexp(round(ldexp(fraction, bits)), exponent - bits);
}

/* All that is rounded before the last sum is small, so a whole result is exact. */
ptoc_value *ptoc_expand_log(ptoc_builder *b, ptoc_value *x, double base, bool roughly)
{
    if (roughly)
        return SCALAR(MUL, UNARY(LOG, x), 1 / log(base));
    split_logarithm parts = split_log(b, x);
    double per_two = log(2) / log(base), head = leading_bits(per_two, 12);
    ptoc_value *small = SCALAR(MUL, parts.rest, 1 / log(base));
    if (head != per_two)
        small = TAKE_AWAY(small, parts.twos, head - per_two);
    return TAKE_AWAY(small, parts.twos, -head);
}

/* Of an x that is not negative. The first 8 bits of y times the whole part of log2(x) is an exact product. */
static ptoc_value *power_of_size(ptoc_builder *b, ptoc_value *x, ptoc_value *y)
{
    const double saturating_exponent = 0x1p40;
    split_logarithm parts = split_log(b, x);
    y = CLAMP(y, -saturating_exponent, saturating_exponent);
    ptoc_value *head = ptoc_build_promote(b, CAST(BF16, y), PTOC_F32);
    ptoc_value *rest = BINARY(MUL, SCALAR(MUL, parts.rest, M_LOG2E), y);
    rest = BINARY(ADD, rest, BINARY(MUL, parts.twos, BINARY(SUB, y, head)));
    return exp2_of_sum(b, BINARY(MUL, parts.twos, head), rest);
}

/* Rounding y * log(base) would cost several digits of a large power, so most of the product is made exactly. */
static ptoc_value *power_of_constant(ptoc_builder *b, double base, ptoc_value *y)
{
    const double saturating_exponent = 110;
    int twos = 0;
    if (frexp(base, &twos) == 0.5)
        return exp2_of_sum(b, SCALAR(MUL, y, twos - 1), NULL);
    double logarithm = log(base);
    double limit = saturating_exponent / fabs(logarithm);
    double grid = ldexp(1, ilogb(limit) - 11);
    double head = leading_bits(logarithm, 12);

    ptoc_value *within = CLAMP(y, -limit, limit);
    ptoc_value *steps = UNARY(FLOOR, SCALAR(MUL, within, copysign(1 / grid, logarithm)));
    grid = copysign(grid, logarithm);
    ptoc_value *exact = UNARY(EXP, SCALAR(MUL, steps, grid * head));
    ptoc_value *rest = TAKE_AWAY(SCALAR(MUL, TAKE_AWAY(within, steps, grid), head), within, head - logarithm);
    return BINARY(MUL, exact, UNARY(EXP, rest));
}

static ptoc_value *is_whole(ptoc_builder *b, ptoc_value *x)
{
    return BINARY(EQ, UNARY(FLOOR, x), x);
}

/* With a constant exponent, `simplify` drops the cases that cannot occur. */
ptoc_value *ptoc_expand_pow(ptoc_builder *b, ptoc_value *x, ptoc_value *y, bool roughly)
{
    const ptoc_op *base = ptoc_defined_by(x, PTOC_OP_CONSTANT);
    if (base && base->constant > 0 && base->constant != 1 && isfinite(base->constant))
        return roughly ? UNARY(EXP, SCALAR(MUL, y, log(base->constant))) : power_of_constant(b, base->constant, y);

    ptoc_value *size = UNARY(ABS, x);
    ptoc_value *power = roughly ? UNARY(EXP, BINARY(MUL, UNARY(LOG, size), y)) : power_of_size(b, size, y);
    const ptoc_op *exponent = ptoc_defined_by(y, PTOC_OP_CONSTANT);
    if (!exponent || !isnormal(exponent->constant)) {
        ptoc_value *is_one = SCALAR(EQ, size, 1);
        is_one = BINARY(OR, is_one, SCALAR(EQ, y, 0));
        power = ptoc_build_select(b, is_one, FILLED(x, 1), power);
    }
    ptoc_value *is_fraction = UNARY(NOT, is_whole(b, y));
    ptoc_value *is_odd = UNARY(NOT, BINARY(OR, is_whole(b, SCALAR(MUL, y, 0.5)), is_fraction));
    ptoc_value *has_minus = SCALAR(LT, BINARY(ADD, BINARY(DIV, FILLED(x, 1), x), x), 0); /* true of -0 too */
    ptoc_value *flips = BINARY(AND, has_minus, is_odd);
    power = ptoc_build_select(b, flips, UNARY(NEG, power), power);

    ptoc_value *is_negative = SCALAR(LT, x, 0);
    is_negative = BINARY(AND, is_negative, SCALAR(LT, size, INFINITY));
    ptoc_value *is_complex = BINARY(AND, is_negative, is_fraction);
    return ptoc_build_select(b, is_complex, FILLED(x, NAN), power);
}
