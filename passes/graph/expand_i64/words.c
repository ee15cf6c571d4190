#include "passes/graph/expand_i64/words.h"

#include "passes/graph/shorthand.h"

#include <math.h>

static ptoc_value *sign_of(ptoc_builder *b, ptoc_value *word)
{
    return ptoc_build_shift_right(b, word, 31);
}

ptoc_words ptoc_words_from_memory(ptoc_builder *b, ptoc_value *low, ptoc_value *high)
{
    return (ptoc_words){low, high, BINARY(SUB, high, sign_of(b, low))};
}

ptoc_words ptoc_words_from_excess(ptoc_builder *b, ptoc_value *low, ptoc_value *excess)
{
    return (ptoc_words){low, BINARY(ADD, excess, sign_of(b, low)), excess};
}

ptoc_words ptoc_words_from_i32(ptoc_builder *b, ptoc_value *x)
{
    return (ptoc_words){x, sign_of(b, x), FILLED(x, 0)};
}

static ptoc_words filled_words(ptoc_builder *b, ptoc_words like, int64_t value)
{
    ptoc_value *low = FILLED(like.low, (int32_t)value);
    return ptoc_words_from_memory(b, low, FILLED(like.low, (double)(value >> 32)));
}

/* Of an f32 that is a whole number; one of 2^63 or more gives the largest f32 below that. */
static ptoc_words from_whole_float(ptoc_builder *b, ptoc_value *x)
{
    x = CLAMP(x, -0x1p63, 0x1p63 - 0x1p39);
    ptoc_value *excess = UNARY(ROUND, SCALAR(MUL, x, 0x1p-32));
    ptoc_value *low = BINARY(SUB, x, SCALAR(MUL, excess, 0x1p32));
    /* A tie can leave 2^31, which no i32 holds. */
    ptoc_value *carry = SCALAR(MAXIMUM, UNARY(FLOOR, SCALAR(MUL, low, 0x1p-31)), 0);
    low = CAST(I32, BINARY(SUB, low, SCALAR(MUL, carry, 0x1p32)));
    return ptoc_words_from_excess(b, low, CAST(I32, BINARY(ADD, excess, carry)));
}

ptoc_words ptoc_words_from_float(ptoc_builder *b, ptoc_value *x)
{
    x = ptoc_build_promote(b, x, PTOC_F32);
    ptoc_value *is_too_large = BINARY(LE, FILLED(x, 0x1p63), x);
    ptoc_words whole = from_whole_float(b, x);
    return ptoc_words_select(b, is_too_large, filled_words(b, whole, INT64_MAX), whole);
}

/* Within a few last places. `excess` itself would wrap near the largest i64. */
static ptoc_value *roughly(ptoc_builder *b, ptoc_words x)
{
    ptoc_value *low = CAST(F32, x.low);
    if (ptoc_is_constant_value(x.excess, 0))
        return low;
    ptoc_value *high = CAST(F32, x.high);
    return BINARY(ADD, SCALAR(MUL, BINARY(SUB, high, CAST(F32, sign_of(b, x.low))), 0x1p32), low);
}

/* The low word of the value, once that is shifted right by `first` bits. */
static ptoc_value *shifted_words(ptoc_builder *b, ptoc_words x, int first)
{
    ptoc_value *above = SCALAR(MUL, x.excess, ldexp(1, 32 - first));
    return BINARY(ADD, above, ptoc_build_shift_right(b, x.low, first));
}

static ptoc_value *joined_exactly(ptoc_builder *b, ptoc_value *upper, ptoc_value *lower)
{
    ptoc_value *scaled = SCALAR(MUL, CAST(F32, upper), 0x1p24);
    return BINARY(ADD, scaled, CAST(F32, lower));
}

/* Two parts of 24 bits are exact in f32, so their sum rounds once. A value of over 48 bits first loses its last 16,
 * of which rounding only needs to know whether any is set. */
ptoc_value *ptoc_words_to_f32(ptoc_builder *b, ptoc_words x)
{
    ptoc_value *small = joined_exactly(b, shifted_words(b, x, 24), ptoc_build_low_bits(b, x.low, 24));
    ptoc_value *top = ptoc_build_shift_right(b, x.high, 8);
    ptoc_value *middle = SCALAR(MUL, ptoc_build_low_bits(b, shifted_words(b, x, 17), 23), 2);
    ptoc_value *sticky = SCALAR(MINIMUM, ptoc_build_low_bits(b, x.low, 17), 1);
    ptoc_value *large = SCALAR(MUL, joined_exactly(b, top, BINARY(ADD, middle, sticky)), 0x1p16);
    return ptoc_build_select(b, SCALAR(LT, UNARY(ABS, large), 0x1p47), small, large);
}

ptoc_value *ptoc_words_to_saturated_i32(ptoc_builder *b, ptoc_words x)
{
    ptoc_value *limit = BINARY(SUB, FILLED(x.low, INT32_MAX), sign_of(b, x.high));
    return ptoc_build_select(b, SCALAR(EQ, x.excess, 0), x.low, limit);
}

ptoc_value *ptoc_flip_top_bit(ptoc_builder *b, ptoc_value *word)
{
    return SCALAR(ADD, word, INT32_MIN);
}

/* What the low words lose by wrapping is a multiple of 2^32, so a quarter of each is precise enough to find it. */
static ptoc_words added(ptoc_builder *b, ptoc_op_kind kind, ptoc_words x, ptoc_words y)
{
    ptoc_value *low = ptoc_build_binary(b, kind, x.low, y.low);
    ptoc_value *quarter = ptoc_build_shift_right(b, x.low, 2);
    quarter = ptoc_build_binary(b, kind, quarter, ptoc_build_shift_right(b, y.low, 2));
    ptoc_value *lost = BINARY(SUB, quarter, ptoc_build_shift_right(b, low, 2));
    ptoc_value *carry = ptoc_build_shift_right(b, SCALAR(ADD, lost, 1 << 29), 30);
    return ptoc_words_from_excess(b, low, BINARY(ADD, ptoc_build_binary(b, kind, x.excess, y.excess), carry));
}

/* The high word of the product of two i32, from their halves. */
static ptoc_value *high_product(ptoc_builder *b, ptoc_value *x, ptoc_value *y)
{
    ptoc_value *x_high = ptoc_build_shift_right(b, x, 16), *x_low = ptoc_build_low_bits(b, x, 16);
    ptoc_value *y_high = ptoc_build_shift_right(b, y, 16), *y_low = ptoc_build_low_bits(b, y, 16);
    ptoc_value *carry = ptoc_build_low_bits(b, ptoc_build_shift_right(b, BINARY(MUL, x_low, y_low), 16), 16);
    ptoc_value *first = BINARY(ADD, BINARY(MUL, x_high, y_low), carry);
    ptoc_value *second = ptoc_build_low_bits(b, first, 16);
    second = BINARY(ADD, second, BINARY(MUL, x_low, y_high));
    ptoc_value *high = BINARY(MUL, x_high, y_high);
    high = BINARY(ADD, high, ptoc_build_shift_right(b, first, 16));
    return BINARY(ADD, high, ptoc_build_shift_right(b, second, 16));
}

ptoc_words ptoc_words_arithmetic(ptoc_builder *b, ptoc_op_kind kind, ptoc_words x, ptoc_words y)
{
    if (kind != PTOC_OP_MUL)
        return added(b, kind, x, y);
    ptoc_value *high = high_product(b, x.low, y.low);
    high = BINARY(ADD, high, BINARY(MUL, x.excess, y.low));
    high = BINARY(ADD, high, BINARY(MUL, x.low, y.excess));
    return ptoc_words_from_memory(b, BINARY(MUL, x.low, y.low), high);
}

/* Each step divides what remains in f32, which gives 20 more bits of the quotient, and takes the product away exactly.
 * The last starts from less than the divisor, and gives the remainder the divisor's sign. */
ptoc_words ptoc_words_division(ptoc_builder *b, ptoc_op_kind kind, ptoc_words x, ptoc_interval x_range, ptoc_words y,
                               ptoc_interval y_range)
{
    const double error = 0x1p-20, safe_in_i32 = 0x1p30;
    ptoc_words quotient = ptoc_words_from_i32(b, FILLED(x.low, 0));
    ptoc_value *divisor = roughly(b, y);
    if (y_range.min <= 0 && y_range.max >= 0) {
        ptoc_value *is_zero = SCALAR(EQ, divisor, 0);
        divisor = ptoc_build_select(b, is_zero, FILLED(divisor, 1), divisor);
        x = ptoc_words_select(b, is_zero, quotient, x);
    }
    double x_bound = ptoc_largest_size(x_range);
    double ratio_bound = x_bound / fmax(fmax((double)y_range.min, -(double)y_range.max), 1);
    for (bool is_last = false; !is_last;) {
        is_last = ratio_bound < 0.75;
        ptoc_value *ratio = BINARY(DIV, roughly(b, x), divisor);
        ratio = is_last ? UNARY(FLOOR, ratio) : UNARY(ROUND, ratio);
        ptoc_words part =
            ratio_bound < safe_in_i32 ? ptoc_words_from_i32(b, CAST(I32, ratio)) : from_whole_float(b, ratio);
        quotient = added(b, PTOC_OP_ADD, quotient, part);
        x = added(b, PTOC_OP_SUB, x, ptoc_words_arithmetic(b, PTOC_OP_MUL, part, y));
        x_bound = x_bound * error + ptoc_largest_size(y_range);
        ratio_bound = ratio_bound * error + 0.5;
        if (x_bound < safe_in_i32)
            x = ptoc_words_from_i32(b, x.low);
    }
    return kind == PTOC_OP_MOD ? x : quotient;
}

ptoc_value *ptoc_words_compare(ptoc_builder *b, ptoc_op_kind kind, ptoc_words x, ptoc_words y)
{
    if (kind == PTOC_OP_NE)
        return UNARY(NOT, ptoc_words_compare(b, PTOC_OP_EQ, x, y));
    ptoc_value *tie = BINARY(EQ, x.high, y.high);
    if (kind == PTOC_OP_EQ)
        return BINARY(AND, tie, BINARY(EQ, x.low, y.low));
    ptoc_value *left = ptoc_flip_top_bit(b, x.low), *right = ptoc_flip_top_bit(b, y.low);
    ptoc_value *by_low = ptoc_build_binary(b, kind, left, right);
    return ptoc_build_select(b, tie, by_low, BINARY(LT, x.high, y.high));
}

ptoc_words ptoc_words_select(ptoc_builder *b, ptoc_value *condition, ptoc_words x, ptoc_words y)
{
    ptoc_value *low = ptoc_build_select(b, condition, x.low, y.low);
    return ptoc_words_from_memory(b, low, ptoc_build_select(b, condition, x.high, y.high));
}

/* The op on i32, wrapping. */
static ptoc_value *wrapped_total(ptoc_builder *b, const ptoc_op *op, ptoc_value *scatter_index, ptoc_value *terms)
{
    const ptoc_type *type = ptoc_with_dtype(b->module->context, ptoc_result(op)->type, PTOC_I32);
    if (!scatter_index)
        return ptoc_result(ptoc_build_like(b, op, &terms, &type));
    ptoc_value *operands[] = {ptoc_build_constant(b, type, 0), scatter_index, terms};
    return ptoc_result(ptoc_build_like(b, op, operands, &type));
}

static int bits_for(double size)
{
    return (int)fmin(ceil(log2(fmax(size, 1))), 31);
}

/* The low words are summed with their last bits shifted out, by so many that the sum cannot wrap. Each further sum
 * shifts by fewer. It does wrap, but differs from the scaled sum before it by less than 2^32, which gives it exactly.
 */
ptoc_words ptoc_words_total(ptoc_builder *b, const ptoc_op *op, ptoc_value *scatter_index, ptoc_words terms,
                            ptoc_interval range)
{
    enum { LONGEST_STEP = 30 };
    int count_bits = bits_for((double)ptoc_term_count(op).max);
    int shift = (int)fmax(bits_for(ptoc_largest_size(range) + 1) + count_bits - 31, 0);
    ptoc_words total =
        ptoc_words_from_i32(b, wrapped_total(b, op, scatter_index, ptoc_build_shift_right(b, terms.low, shift)));
    while (shift > 0) {
        int step = (int)fmin(fmin(32 - count_bits, shift), LONGEST_STEP);
        shift -= step;
        ptoc_value *low = wrapped_total(b, op, scatter_index, ptoc_build_shift_right(b, terms.low, shift));
        total = ptoc_words_arithmetic(b, PTOC_OP_MUL, total, filled_words(b, total, (int64_t)1 << step));
        ptoc_value *digits = BINARY(SUB, low, total.low);
        total = added(b, PTOC_OP_ADD, total, ptoc_words_from_memory(b, digits, FILLED(low, 0)));
        total.low = low;
    }
    if (ptoc_fits_i32(range))
        return total;
    return ptoc_words_from_excess(b, total.low,
                                  BINARY(ADD, total.excess, wrapped_total(b, op, scatter_index, terms.excess)));
}
