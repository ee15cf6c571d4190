/* Python's arithmetic on numbers. What depends on a dynamic dim stays a formula: an extent, or a `ptoc_number`. */
#include "frontend/pto/lowering.h"
#include "ir/graph/arithmetic.h"

#include <math.h>
#include <string.h>

/* Formulas share their parts, so a walk could take exponential time: these stop when the budget is spent. */
static int spend_on_extent(const ptoc_extent *extent, int budget)
{
    for (int64_t t = 0; t < extent->term_count && budget >= 0; t++) {
        budget--;
        for (int64_t f = 0; f < extent->terms[t].factor_count && budget >= 0; f++) {
            const ptoc_atom *atom = extent->terms[t].factors[f];
            budget = atom->kind == PTOC_ATOM_SYMBOL ? budget - 1
                                                    : spend_on_extent(atom->right, spend_on_extent(atom->left, budget));
        }
    }
    return budget;
}

static int spend_on_real(const ptoc_number *real, int budget)
{
    if (!real->left || budget < 0)
        return budget - 1;
    return spend_on_real(real->right, spend_on_real(real->left, budget - 1));
}

static void check_formula(pto_lowering *l, int budget_left)
{
    if (budget_left < 0)
        pto_fail(l, "this formula over dynamic dims has more than the limit of %d parts", PTO_MAX_FORMULA);
}

static double magnitude(const ptoc_extent *extent)
{
    return fmax(fabs((double)extent->min), fabs((double)extent->max));
}

static void check_magnitude(pto_lowering *l, double bound)
{
    if (bound > ldexp(1, PTO_MAX_INTEGER_BITS))
        pto_fail(l, "this integer can reach %.3g, over the limit of 2^%d", bound, PTO_MAX_INTEGER_BITS);
}

static const ptoc_extent *floor_divide(pto_lowering *l, pto_size a, pto_size b)
{
    if (b.extent->min > 0) {
        const ptoc_extent *exact = ptoc_exact_div(a.extent, b.extent);
        return exact ? exact : ptoc_div(a.extent, b.extent);
    }
    if (b.extent->max < 0)
        return ptoc_div(ptoc_mul_int(a.extent, -1), ptoc_mul_int(b.extent, -1));
    if (ptoc_is_constant(b.extent))
        pto_fail(l, "division by zero");
    pto_fail(l, "the divisor %s can be zero%s", pto_size_string(l, b),
             pto_advice_for_le(l, ptoc_int(l->context, 1), b.extent));
}

static const ptoc_extent *extent_operation(pto_lowering *l, pto_size a, pto_operator op, pto_size b)
{
    double left = magnitude(a.extent);
    double right = magnitude(b.extent);
    check_magnitude(l, op == PTO_MULTIPLY ? left * right : op <= PTO_SUBTRACT ? left + right : fmax(left, right));
    switch (op) {
    case PTO_ADD:
        return ptoc_add(a.extent, b.extent);
    case PTO_SUBTRACT:
        return ptoc_sub(a.extent, b.extent);
    case PTO_MULTIPLY:
        return ptoc_mul(a.extent, b.extent);
    case PTO_FLOOR_DIVIDE:
        return floor_divide(l, a, b);
    case PTO_MODULO:
        return b.extent->min > 0 ? ptoc_mod(a.extent, b.extent)
                                 : ptoc_sub(a.extent, ptoc_mul(floor_divide(l, a, b), b.extent));
    case PTO_MAXIMUM:
        return ptoc_max(a.extent, b.extent);
    default:
        return ptoc_min(a.extent, b.extent);
    }
}

static const char *spell_operand(pto_lowering *l, pto_size size, const char *looser_signs)
{
    const char *text = size.spelling ? size.spelling : ptoc_extent_string(size.extent);
    return strchr(text, ' ') && strpbrk(text, looser_signs) ? ptoc_format(l->context, "(%s)", text) : text;
}

static const char *spell_operation(pto_lowering *l, pto_size a, pto_operator op, pto_size b)
{
    enum { LONGEST = 32 };
    static const struct {
        const char *sign, *looser_on_left, *looser_on_right;
    } forms[] = {
        [PTO_ADD] = {"+", "", ""},
        [PTO_SUBTRACT] = {"-", "", "+-"},
        [PTO_MULTIPLY] = {"*", "+-", "+-/%"},
        [PTO_FLOOR_DIVIDE] = {"//", "+-", " "},
        [PTO_MODULO] = {"%", "+-", " "},
    };
    if ((!a.spelling && !b.spelling) || (int)op >= PTOC_COUNT(forms))
        return NULL;
    const char *text = ptoc_format(l->context, "%s %s %s", spell_operand(l, a, forms[op].looser_on_left),
                                   forms[op].sign, spell_operand(l, b, forms[op].looser_on_right));
    return strlen(text) <= LONGEST ? text : NULL;
}

static bool is_identity(pto_size size, pto_operator op)
{
    if (size.spelling)
        return false;
    return op == PTO_MULTIPLY || op == PTO_FLOOR_DIVIDE ? ptoc_equals_int(size.extent, 1)
                                                        : op <= PTO_SUBTRACT && ptoc_equals_int(size.extent, 0);
}

pto_size pto_size_operation(pto_lowering *l, pto_size a, pto_operator op, pto_size b)
{
    if (is_identity(b, op))
        return a;
    if ((op == PTO_ADD || op == PTO_MULTIPLY) && is_identity(a, op))
        return b;
    const ptoc_extent *extent = extent_operation(l, a, op, b);
    check_formula(l, spend_on_extent(extent, PTO_MAX_FORMULA));
    return (pto_size){extent, spell_operation(l, a, op, b)};
}

pto_size pto_range_length(pto_lowering *l, pto_size start, pto_size stop, int64_t step)
{
    if (step == 0)
        pto_fail(l, "the step cannot be 0");
    pto_size span =
        step > 0 ? pto_size_operation(l, stop, PTO_SUBTRACT, start) : pto_size_operation(l, start, PTO_SUBTRACT, stop);
    pto_size stride = pto_fixed(l, step > 0 ? step : -step);
    if (!ptoc_always_multiple(span.extent, stride.extent->min))
        span = pto_size_operation(l, span, PTO_ADD, pto_fixed(l, stride.extent->min - 1));
    return pto_size_operation(l, span, PTO_FLOOR_DIVIDE, stride);
}

static pto_item *integer_power(pto_lowering *l, pto_size base, int64_t exponent)
{
    pto_size result = pto_fixed(l, 1);
    for (; exponent; exponent /= 2) {
        if (exponent % 2)
            result = pto_size_operation(l, result, PTO_MULTIPLY, base);
        if (exponent > 1)
            base = pto_size_operation(l, base, PTO_MULTIPLY, base);
    }
    return pto_integer(l, result);
}

const ptoc_number *pto_as_real(pto_lowering *l, pto_item *number)
{
    if (number->kind == PTO_ITEM_REAL)
        return number->real;
    double constant = 0;
    if (pto_is_constant(number, &constant))
        return pto_real(l, constant)->real;
    ptoc_number *real = ptoc_new(l->context, ptoc_number);
    *real = (ptoc_number){.kind = PTOC_NUMBER_EXTENT, .extent = number->integer.extent};
    return real;
}

static pto_item *real_formula(pto_lowering *l, pto_item *a, pto_operator op, pto_item *b)
{
    ptoc_number *real = ptoc_new(l->context, ptoc_number);
    switch (op) {
    case PTO_ADD:
        real->kind = PTOC_NUMBER_ADD;
        break;
    case PTO_SUBTRACT:
        real->kind = PTOC_NUMBER_SUB;
        break;
    case PTO_MULTIPLY:
        real->kind = PTOC_NUMBER_MUL;
        break;
    case PTO_DIVIDE:
        real->kind = PTOC_NUMBER_DIV;
        break;
    case PTO_POWER:
        real->kind = PTOC_NUMBER_POW;
        break;
    default:
        return NULL;
    }
    real->left = pto_as_real(l, a);
    real->right = pto_as_real(l, b);
    check_formula(l, spend_on_real(real, PTO_MAX_FORMULA));
    return pto_new_item(l, (struct pto_item){.kind = PTO_ITEM_REAL, .real = real});
}

static pto_item *fold_reals(pto_lowering *l, double a, pto_operator op, double b)
{
    if (b == 0 && (op == PTO_DIVIDE || op == PTO_FLOOR_DIVIDE || op == PTO_MODULO))
        pto_fail(l, "division by zero");
    switch (op) {
    case PTO_ADD:
        return pto_real(l, a + b);
    case PTO_SUBTRACT:
        return pto_real(l, a - b);
    case PTO_MULTIPLY:
        return pto_real(l, a * b);
    case PTO_DIVIDE:
        return pto_real(l, a / b);
    case PTO_FLOOR_DIVIDE:
        return pto_real(l, ptoc_compute(PTOC_OP_FLOOR_DIV, a, b));
    case PTO_MODULO:
        return pto_real(l, ptoc_compute(PTOC_OP_MOD, a, b));
    case PTO_POWER:
        return pto_real(l, pow(a, b));
    case PTO_MAXIMUM:
        return pto_real(l, fmax(a, b));
    case PTO_MINIMUM:
        return pto_real(l, fmin(a, b));
    case PTO_EQUAL:
        return pto_bool(l, a == b);
    case PTO_NOT_EQUAL:
        return pto_bool(l, a != b);
    case PTO_LESS:
        return pto_bool(l, a < b);
    case PTO_LESS_EQUAL:
        return pto_bool(l, a <= b);
    default:
        return NULL;
    }
}

static pto_item *compare_integers(pto_lowering *l, pto_size a, ptoc_relation relation, pto_size b)
{
    check_magnitude(l, fmax(magnitude(a.extent), magnitude(b.extent)));
    ptoc_verdict verdict = ptoc_decide((ptoc_condition){a.extent, relation, b.extent});
    return verdict == PTOC_SOMETIMES ? NULL : pto_bool(l, verdict == PTOC_ALWAYS);
}

enum { MAX_CONSTANT_BITS = 126 };

static __int128 fold_power(__int128 base, __int128 exponent)
{
    if (exponent == 0)
        return 1;
    __int128 half = fold_power(base, exponent / 2);
    return half * half * (exponent % 2 ? base : 1);
}

static __int128 fold_arithmetic(pto_lowering *l, __int128 a, pto_operator op, __int128 b)
{
    double left = fabs((double)a), right = fabs((double)b);
    double bound = op == PTO_MULTIPLY ? left * right : op == PTO_POWER ? pow(left, right) : left + right;
    if (bound > ldexp(1, MAX_CONSTANT_BITS))
        pto_fail(l, "this integer can reach %.3g, over the limit of 2^%d", bound, MAX_CONSTANT_BITS);
    if (b == 0 && (op == PTO_FLOOR_DIVIDE || op == PTO_MODULO))
        pto_fail(l, "division by zero");
    __int128 quotient = b ? a / b - (a % b != 0 && (a < 0) != (b < 0)) : 0;
    switch (op) {
    case PTO_ADD:
        return a + b;
    case PTO_SUBTRACT:
        return a - b;
    case PTO_MULTIPLY:
        return a * b;
    case PTO_FLOOR_DIVIDE:
        return quotient;
    case PTO_MODULO:
        return a - quotient * b;
    case PTO_POWER:
        return fold_power(a, b);
    case PTO_BIT_AND:
        return a & b;
    case PTO_BIT_OR:
        return a | b;
    case PTO_BIT_XOR:
        return a ^ b;
    default:
        return (a > b) == (op == PTO_MAXIMUM) ? a : b;
    }
}

/* NULL where the operation is better done on sizes, which keep their spelling for messages. */
static pto_item *fold_wholes(pto_lowering *l, pto_item *a, pto_operator op, pto_item *b)
{
    __int128 left = 0, right = 0;
    if (!pto_is_whole(a, &left) || !pto_is_whole(b, &right))
        return NULL;
    if (op >= PTO_EQUAL)
        return fold_reals(l, left > right, op, right > left);
    pto_item *result = pto_whole(l, fold_arithmetic(l, left, op, right));
    bool is_bitwise = op == PTO_BIT_AND || op == PTO_BIT_OR || op == PTO_BIT_XOR;
    if (is_bitwise && a->kind == PTO_ITEM_BOOL && b->kind == PTO_ITEM_BOOL)
        return pto_bool(l, result->integer.extent->min);
    bool are_sizes =
        result->kind == PTO_ITEM_INTEGER && fabs((double)left) + fabs((double)right) < ldexp(1, PTO_MAX_INTEGER_BITS);
    return are_sizes && !is_bitwise ? NULL : result;
}

/* A shift by a fixed count is a product or a quotient, so that `K >> 3` can be a size. */
static pto_item *shift(pto_lowering *l, pto_item *a, pto_operator op, pto_item *b)
{
    __int128 count = 0, value = 0;
    if (!pto_is_whole(b, &count))
        return NULL;
    if (count < 0)
        pto_fail(l, "a number cannot be shifted by a negative count, such as %s", pto_describe(l, b));
    if (op == PTO_SHIFT_RIGHT && pto_is_whole(a, &value))
        return pto_whole(l, value >> (count < MAX_CONSTANT_BITS ? count : MAX_CONSTANT_BITS + 1));
    pto_item *factor = pto_whole(l, fold_arithmetic(l, 2, PTO_POWER, count));
    return pto_number_operation(l, a, op == PTO_SHIFT_LEFT ? PTO_MULTIPLY : PTO_FLOOR_DIVIDE, factor);
}

/* Each run of ones in the mask keeps the difference of two remainders. */
static pto_size masked(pto_lowering *l, pto_size size, int64_t mask)
{
    pto_size kept = mask < 0 ? size : pto_fixed(l, 0);
    for (int bit = 1; bit <= PTO_MAX_INTEGER_BITS; bit++)
        if ((mask >> bit & 1) != (mask >> (bit - 1) & 1))
            kept = pto_size_operation(l, kept, mask >> bit & 1 ? PTO_SUBTRACT : PTO_ADD,
                                      pto_size_operation(l, size, PTO_MODULO, pto_fixed(l, (int64_t)1 << bit)));
    return kept;
}

/* With a simple fixed mask, as in `(N + 15) & ~15`, the result is a formula over dims; else NULL. */
static pto_item *combine_bits(pto_lowering *l, pto_size size, pto_operator op, pto_size mask)
{
    enum { MOST_EDGES = 6 };
    int64_t bits = mask.extent->min;
    if (!ptoc_is_constant(mask.extent) || __builtin_popcountll((uint64_t)(bits ^ bits >> 1)) > MOST_EDGES ||
        magnitude(size.extent) + magnitude(mask.extent) > ldexp(1, PTO_MAX_TENSOR_BITS))
        return NULL;
    pto_size both = masked(l, size, bits);
    if (op == PTO_BIT_AND)
        return pto_integer(l, both);
    pto_size either = pto_size_operation(l, pto_size_operation(l, size, PTO_ADD, mask), PTO_SUBTRACT, both);
    return pto_integer(l, op == PTO_BIT_OR ? either : pto_size_operation(l, either, PTO_SUBTRACT, both));
}

static pto_item *integer_operation(pto_lowering *l, pto_item *a, pto_operator op, pto_item *b)
{
    if (op == PTO_SHIFT_LEFT || op == PTO_SHIFT_RIGHT)
        return shift(l, a, op, b);
    pto_item *folded = fold_wholes(l, a, op, b);
    if (folded || a->kind == PTO_ITEM_LARGE_INTEGER || b->kind == PTO_ITEM_LARGE_INTEGER)
        return folded;
    switch (op) {
    case PTO_POWER:
        return integer_power(l, a->integer, b->integer.extent->min);
    case PTO_BIT_AND:
    case PTO_BIT_OR:
    case PTO_BIT_XOR:
        return ptoc_is_constant(a->integer.extent) ? combine_bits(l, b->integer, op, a->integer)
                                                   : combine_bits(l, a->integer, op, b->integer);
    case PTO_EQUAL:
        return compare_integers(l, a->integer, PTOC_IS_EQUAL, b->integer);
    case PTO_NOT_EQUAL:
        return compare_integers(l, a->integer, PTOC_IS_NOT_EQUAL, b->integer);
    case PTO_LESS:
        return compare_integers(l, a->integer, PTOC_IS_LESS, b->integer);
    case PTO_LESS_EQUAL:
        return compare_integers(l, a->integer, PTOC_IS_LESS_EQUAL, b->integer);
    default:
        return pto_integer(l, pto_size_operation(l, a->integer, op, b->integer));
    }
}

static bool stays_integer(pto_item *a, pto_operator op, pto_item *b)
{
    if (a->kind == PTO_ITEM_REAL || b->kind == PTO_ITEM_REAL || op == PTO_DIVIDE)
        return false;
    __int128 exponent = 0;
    return op != PTO_POWER || (pto_is_whole(b, &exponent) && exponent >= 0);
}

pto_item *pto_number_operation(pto_lowering *l, pto_item *a, pto_operator op, pto_item *b)
{
    double left = 0;
    double right = 0;
    if (stays_integer(a, op, b))
        return integer_operation(l, a, op, b);
    if (pto_is_constant(a, &left) && pto_is_constant(b, &right))
        return fold_reals(l, left, op, right);
    return real_formula(l, a, op, b);
}
