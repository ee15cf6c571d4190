/* Elementary functions from what the vector unit has. It has no fused multiply-add, and its select is slow.
 *
 * The coefficients are minimax fits by Lawson's iteration, highest power first. */
#include "passes/graph/expand_math/formulas.h"

#include "passes/graph/shorthand.h"

#include <math.h>

#define POLYNOMIAL(x, coefficients) polynomial(b, x, PTOC_COUNT(coefficients), coefficients)

static ptoc_value *polynomial(ptoc_builder *b, ptoc_value *x, int count, const double *coefficients)
{
    ptoc_value *sum = SCALAR(ADD, SCALAR(MUL, x, coefficients[0]), coefficients[1]);
    for (int i = 2; i < count; i++)
        sum = SCALAR(ADD, BINARY(MUL, sum, x), coefficients[i]);
    return sum;
}

/* x P(x^2) / Q(x^2). At `limit` the fit has just passed 1, so the last clamp saturates exactly. */
static ptoc_value *saturating_ratio(ptoc_builder *b, ptoc_value *x, double limit, int count, const double *above,
                                    const double *below)
{
    ptoc_value *within = CLAMP(x, -limit, limit);
    ptoc_value *square = BINARY(MUL, within, within);
    ptoc_value *numerator = BINARY(MUL, polynomial(b, square, count, above), within);
    return CLAMP(BINARY(DIV, numerator, polynomial(b, square, count, below)), -1, 1);
}

ptoc_value *ptoc_expand_tanh(ptoc_builder *b, ptoc_value *x)
{
    static const double above[] = {1.33546986e-08, 2.06091114e-05, 0.00349558999, 0.133810272, 0.999999979};
    static const double below[] = {7.77657417e-07, 0.00032856378, 0.0258769894, 0.467143428, 1};
    return saturating_ratio(b, x, 9.75, PTOC_COUNT(above), above, below);
}

ptoc_value *ptoc_expand_erf(ptoc_builder *b, ptoc_value *x)
{
    static const double above[] = {1.98678343e-06, 0.000284566681, 0.00388336343,
                                   0.0531018047,   0.193545469,    1.12837914};
    static const double below[] = {3.74202275e-05, 0.00118557654, 0.015207289, 0.115350173, 0.504857762, 1};
    return saturating_ratio(b, x, 4.25, PTOC_COUNT(above), above, below);
}

ptoc_value *ptoc_expand_tanh_divisor(ptoc_builder *b, ptoc_value *x, double factor)
{
    return SCALAR(ADD, UNARY(EXP, SCALAR(MUL, x, -2 * factor)), 1);
}

/* Both fits fall without bound past their range, so they need no clamp. */
ptoc_value *ptoc_expand_erf_divisor(ptoc_builder *b, ptoc_value *x, double factor, bool roughly)
{
    static const double rough[] = {-3.42560743e-05, 0.000543499604, 0.0017625075, -0.20649799, -2.256605};
    static const double fine[] = {-3.17900828e-07, 1.197111e-05, -0.000179423843, 0.00125143628,
                                  0.000368770091,  -0.205530964, -2.25675941};
    int count = roughly ? PTOC_COUNT(rough) : PTOC_COUNT(fine);
    double coefficients[PTOC_COUNT(fine)];
    for (int i = 0; i < count; i++)
        coefficients[i] = (roughly ? rough : fine)[i] * pow(factor, 2 * (count - i) - 1);
    return SCALAR(ADD, UNARY(EXP, BINARY(MUL, polynomial(b, BINARY(MUL, x, x), count, coefficients), x)), 1);
}

/* 1 for an even number, and -1 for an odd one. */
static ptoc_value *alternating_sign(ptoc_builder *b, ptoc_value *whole)
{
    ptoc_value *half = SCALAR(MUL, whole, 0.5);
    return SCALAR(ADD, SCALAR(MUL, BINARY(SUB, half, UNARY(FLOOR, half)), -4), 1);
}

/* Takes multiples of pi away in two steps. Each count has 12 bits, as have the first two parts of pi, so their
 * products are exact, and the remainder keeps its accuracy up to 2^24. */
ptoc_value *ptoc_expand_sine(ptoc_builder *b, ptoc_value *x, bool is_cosine)
{
    static const double pi_parts[] = {0x1.922p+1, -0x1.28p-17, -8.742278000372485e-08};
    static const double cubic_and_up[] = {2.56973121e-06, -0.000197922647, 0.00833281592, -0.166666493};
    const double stride = 2048;
    const double fit_limit = 1.75;

    ptoc_value *strides = UNARY(ROUND, SCALAR(MUL, x, 1 / (stride * M_PI)));
    ptoc_value *rest = TAKE_AWAY(TAKE_AWAY(x, strides, stride * pi_parts[0]), strides, stride * pi_parts[1]);
    ptoc_value *drift = SCALAR(MUL, strides, -stride * pi_parts[2]);
    ptoc_value *turns = SCALAR(MUL, BINARY(ADD, rest, drift), 1 / M_PI);
    /* cos(x) is -sin(x - pi / 2). */
    ptoc_value *whole = is_cosine ? SCALAR(ADD, UNARY(FLOOR, turns), 1) : UNARY(ROUND, turns);
    ptoc_value *count = is_cosine ? SCALAR(ADD, whole, -0.5) : whole;
    rest = TAKE_AWAY(TAKE_AWAY(rest, count, pi_parts[0]), count, pi_parts[1]);
    rest = BINARY(ADD, rest, TAKE_AWAY(drift, count, pi_parts[2]));
    rest = CLAMP(rest, -fit_limit, fit_limit);

    ptoc_value *angle = BINARY(MUL, rest, alternating_sign(b, whole));
    ptoc_value *square = BINARY(MUL, angle, angle);
    return BINARY(ADD, BINARY(MUL, BINARY(MUL, POLYNOMIAL(square, cubic_and_up), square), angle), angle);
}

/* Adds back what 1 + x rounded away. Outside the clamp nothing that matters is lost, and the correction is zero. */
ptoc_value *ptoc_expand_log1p(ptoc_builder *b, ptoc_value *x)
{
    ptoc_value *small = CLAMP(x, -0.5, 1);
    ptoc_value *sum = SCALAR(ADD, small, 1);
    ptoc_value *correction = BINARY(DIV, BINARY(SUB, small, SCALAR(ADD, sum, -1)), sum);
    return BINARY(ADD, UNARY(LOG, SCALAR(ADD, x, 1)), correction);
}

/* Beyond 1, atan(x) is pi / 2 - atan(1 / x). */
ptoc_value *ptoc_expand_atan(ptoc_builder *b, ptoc_value *x)
{
    static const double cubic_and_up[] = {0.00292068779, -0.0163679116, 0.0432118364, -0.0755221241,
                                          0.106660039,   -0.142110551,  0.199937728,  -0.333331527};
    ptoc_value *size = UNARY(ABS, x), *within = CLAMP(x, -1, 1);
    ptoc_value *ratio = BINARY(DIV, within, SCALAR(MAXIMUM, size, 1));
    ptoc_value *square = BINARY(MUL, ratio, ratio);
    ptoc_value *angle = BINARY(MUL, SCALAR(ADD, BINARY(MUL, POLYNOMIAL(square, cubic_and_up), square), 1), ratio);
    return ptoc_build_select(b, SCALAR(LE, size, 1), angle, BINARY(SUB, SCALAR(MUL, within, M_PI_2), angle));
}
