/* Shifts and bit operations. A2/A3 shifts a tile only by one count, so other shifts are products by powers of two. */
#include "passes/graph/expand_bits/bits.h"
#include "passes/graph/expand_math/formulas.h"
#include "passes/graph/shorthand.h"

enum { WORD_BITS = 32, HALF_BITS = 16 };

ptoc_value *ptoc_high_word(ptoc_builder *b, ptoc_value *x)
{
    return CAST(I32, SCALAR(FLOOR_DIV, x, 0x1p32));
}

ptoc_value *ptoc_joined_words(ptoc_builder *b, ptoc_value *low, ptoc_value *high)
{
    ptoc_value *excess = BINARY(SUB, high, ptoc_build_shift_right(b, low, WORD_BITS - 1));
    return BINARY(ADD, SCALAR(MUL, CAST(I64, excess), 0x1p32), CAST(I64, low));
}

/* For counts from 0 through the sign's bit. A negative power fits the type there too. */
static ptoc_value *integer_power(ptoc_builder *b, ptoc_value *count, ptoc_dtype dtype)
{
    return UNARY(NEG, ptoc_build_cast(b, UNARY(NEG, ptoc_power_of_two(b, count)), dtype));
}

ptoc_value *ptoc_signed_field(ptoc_builder *b, ptoc_value *word, ptoc_value *first, int width)
{
    ptoc_value *to_top = BINARY(SUB, FILLED(first, WORD_BITS - width), first);
    return ptoc_build_shift_right(b, BINARY(MUL, word, integer_power(b, to_top, PTOC_I32)), WORD_BITS - width);
}

static ptoc_value *logic(ptoc_builder *b, ptoc_op_kind kind, ptoc_value *x, ptoc_value *y)
{
    if (x->type->dtype == PTOC_I64)
        return ptoc_joined_words(b, logic(b, kind, CAST(I32, x), CAST(I32, y)),
                                 logic(b, kind, ptoc_high_word(b, x), ptoc_high_word(b, y)));
    ptoc_value *both = BINARY(BIT_AND, x, y);
    if (kind == PTOC_OP_BIT_AND)
        return both;
    return BINARY(SUB, BINARY(ADD, x, y), SCALAR(MUL, both, kind == PTOC_OP_BIT_OR ? 1 : 2));
}

/* Exact for up to 24 bits. */
static ptoc_value *scaled_down(ptoc_builder *b, ptoc_value *x, ptoc_value *count)
{
    ptoc_value *factor = ptoc_power_of_two(b, UNARY(NEG, count));
    return CAST(I32, UNARY(FLOOR, BINARY(MUL, CAST(F32, x), factor)));
}

/* The count is an i32 within the width of x. */
static ptoc_value *shifted_right(ptoc_builder *b, ptoc_value *x, ptoc_interval range, ptoc_value *count)
{
    if (x->type->dtype == PTOC_I64) {
        ptoc_value *first = SCALAR(MINIMUM, count, WORD_BITS);
        x = BINARY(FLOOR_DIV, x, integer_power(b, first, PTOC_I64));
        return BINARY(FLOOR_DIV, x, integer_power(b, BINARY(SUB, count, first), PTOC_I64));
    }
    if (ptoc_largest_size(range) <= 0x1p24)
        return scaled_down(b, x, count);
    ptoc_value *high = scaled_down(b, ptoc_build_shift_right(b, x, HALF_BITS), SCALAR(ADD, count, -HALF_BITS));
    return BINARY(ADD, high, scaled_down(b, ptoc_build_low_bits(b, x, HALF_BITS), count));
}

static ptoc_value *shifted_by_constant(ptoc_builder *b, ptoc_op_kind kind, ptoc_value *x, int64_t count)
{
    int last = ptoc_dtype_bits(x->type->dtype) - 1;
    bool is_within = count >= 0 && count <= last;
    count = is_within ? count : last;
    if (kind == PTOC_OP_SHIFT_LEFT)
        return SCALAR(MUL, x, is_within ? ldexp(count == last ? -1 : 1, (int)count) : 0);
    return ptoc_build_shift_right(b, x, (int)count);
}

/* The bits that a mask keeps of the op's result, if that is all that is used of it; else 0. */
static int kept_bits(const ptoc_op *op)
{
    const ptoc_op *user = ptoc_has_one_use(ptoc_result(op)) ? ptoc_result(op)->uses->user : NULL;
    const ptoc_op *mask =
        user && user->kind == PTOC_OP_BIT_AND ? ptoc_defined_by(ptoc_operand(user, 1), PTOC_OP_CONSTANT) : NULL;
    return mask && mask->constant > 0 ? ilogb(mask->constant) + 1 : 0;
}

static ptoc_value *shifted(ptoc_builder *b, const ptoc_ranges *ranges, const ptoc_op *op, ptoc_value *x)
{
    ptoc_value *count = ptoc_operand(op, 1);
    ptoc_interval counts = ptoc_range_of(ranges, count);
    if (counts.min == counts.max)
        return shifted_by_constant(b, op->kind, x, counts.min);

    int last = ptoc_dtype_bits(x->type->dtype) - 1, width = kept_bits(op);
    ptoc_value *is_within = NULL;
    if (counts.min < 0 || counts.max > last) {
        is_within = BINARY(AND, BINARY(LE, FILLED(count, 0), count), SCALAR(LE, count, last));
        count = ptoc_build_select(b, is_within, count, FILLED(count, last));
    }
    count = CAST(I32, count);
    if (op->kind == PTOC_OP_SHIFT_LEFT) {
        ptoc_value *power = integer_power(b, count, x->type->dtype);
        return BINARY(MUL, x, is_within ? ptoc_build_select(b, is_within, power, FILLED(x, 0)) : power);
    }
    if (x->type->dtype == PTOC_I32 && width && !is_within && counts.max + width <= WORD_BITS)
        return ptoc_signed_field(b, x, count, width);
    return shifted_right(b, x, ptoc_range_of(ranges, ptoc_operand(op, 0)), count);
}

ptoc_value *ptoc_expand_bit_operation(ptoc_builder *b, const ptoc_ranges *ranges, const ptoc_op *op)
{
    ptoc_dtype dtype = ptoc_result(op)->type->dtype;
    if (!ptoc_is_bit_operation(op->kind) || (op->kind == PTOC_OP_BIT_AND && dtype == PTOC_I32))
        return NULL;
    ptoc_value *x = ptoc_operand(op, 0), *y = ptoc_operand(op, 1);
    ptoc_interval of_y = ptoc_range_of(ranges, y);
    bool is_shift = op->kind == PTOC_OP_SHIFT_LEFT || op->kind == PTOC_OP_SHIFT_RIGHT;
    /* The low word alone decides under a mask that has no other bits. */
    bool is_masked = op->kind == PTOC_OP_BIT_AND && of_y.min >= 0 && ptoc_fits_i32(of_y);
    bool fits = ptoc_fits_i32(ptoc_range_of(ranges, x)) && (is_shift || ptoc_fits_i32(of_y)) &&
                ptoc_fits_i32(ptoc_range_of(ranges, ptoc_result(op)));
    ptoc_dtype working = fits || is_masked ? PTOC_I32 : PTOC_I64;
    x = ptoc_build_cast(b, x, working);
    return ptoc_build_cast(
        b, is_shift ? shifted(b, ranges, op, x) : logic(b, op->kind, x, ptoc_build_cast(b, y, working)), dtype);
}
