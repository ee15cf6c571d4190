/* Quotients, remainders, minima and maxima of extents, simplified as they are made. */
#include "ir/expr/extent_internal.h"
#include "ir/expr/extent_table.h"

#include <assert.h>

static int64_t smaller(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static int64_t larger(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static int64_t content_of(const ptoc_extent *a)
{
    int64_t content = 0;
    for (int i = 0; i < a->term_count; i++)
        content = ptoc_gcd(content, a->terms[i].coefficient);
    return content;
}

static const ptoc_extent *divide_coefficients(const ptoc_extent *a, int64_t divisor)
{
    const ptoc_extent *quotient = ptoc_int(a->context, 0);
    for (int i = 0; i < a->term_count; i++) {
        ptoc_term term = a->terms[i];
        term.coefficient /= divisor;
        quotient = ptoc_add(quotient, ptoc_from_term(a->context, term));
    }
    return quotient;
}

/* Long division: `a == quotient * b + *rest`, with no term of the rest a multiple of b's first. */
static const ptoc_extent *divide_terms(const ptoc_extent *a, const ptoc_extent *b, const ptoc_extent **rest)
{
    enum { MOST_STEPS = 256 };
    ptoc_context *context = a->context;
    const ptoc_extent *quotient = ptoc_int(context, 0);
    ptoc_term leading = b->terms[0];
    *rest = a;
    for (int i = 0, steps = 0; i < (*rest)->term_count && steps < MOST_STEPS; i++) {
        ptoc_term term = (*rest)->terms[i];
        if (term.factor_count && term.coefficient % leading.coefficient)
            continue;
        term.coefficient = ptoc_floor_div(term.coefficient, leading.coefficient);
        const ptoc_extent *part = term.coefficient ? ptoc_cancel_factors(context, term, leading) : NULL;
        if (!part)
            continue;
        quotient = ptoc_add(quotient, part);
        *rest = ptoc_sub(*rest, ptoc_mul(part, b));
        steps++;
        i = -1;
    }
    return quotient;
}

const ptoc_extent *ptoc_exact_div(const ptoc_extent *a, const ptoc_extent *b)
{
    if (!b->term_count)
        return NULL;
    if (a == b)
        return ptoc_int(a->context, 1);
    int64_t content = content_of(b);
    const ptoc_extent *rest = NULL;
    const ptoc_extent *scaled = divide_terms(a, divide_coefficients(b, content), &rest);
    if (!rest->term_count)
        return ptoc_always_multiple(scaled, content) ? ptoc_div_int(scaled, content) : NULL;

    /* `a / (x // k)` is `k * a / x` where x is a multiple of k. */
    for (int i = 0; i < b->terms[0].factor_count; i++) {
        const ptoc_atom *atom = b->terms[0].factors[i];
        if (b->term_count == 1 && atom->kind == PTOC_ATOM_DIV && ptoc_is_constant(atom->right) &&
            ptoc_always_multiple(atom->left, atom->right->min))
            return ptoc_exact_div(ptoc_mul(a, atom->right), ptoc_mul(b, atom->right));
    }
    return NULL;
}

static bool is_remainder_of(const ptoc_extent *a, const ptoc_extent *b)
{
    return a->min >= 0 && ptoc_always_le(ptoc_add_int(a, 1), b);
}

static const ptoc_atom *only_atom(const ptoc_extent *a)
{
    bool is_one_atom = a->term_count == 1 && a->terms[0].coefficient == 1 && a->terms[0].factor_count == 1;
    return is_one_atom ? a->terms[0].factors[0] : NULL;
}

static const ptoc_extent *make_quotient(const ptoc_extent *a, const ptoc_extent *b)
{
    if (is_remainder_of(a, b))
        return ptoc_int(a->context, 0);
    int64_t shared = ptoc_gcd(content_of(a), content_of(b));
    if (shared > 1)
        return ptoc_div(divide_coefficients(a, shared), divide_coefficients(b, shared));
    const ptoc_atom *inner = only_atom(a);
    if (inner && inner->kind == PTOC_ATOM_DIV && ptoc_is_constant(b) && ptoc_is_constant(inner->right))
        return ptoc_div(inner->left, ptoc_mul(inner->right, b));

    int64_t least = larger(b->min, 1), most = larger(b->max, 1);
    int64_t min = a->min == INT64_MIN ? INT64_MIN : ptoc_floor_div(a->min, a->min < 0 ? least : most);
    int64_t max = a->max == INT64_MAX ? INT64_MAX : ptoc_floor_div(a->max, a->max < 0 ? most : least);
    return ptoc_from_atom(a->context, (ptoc_atom){PTOC_ATOM_DIV, NULL, a, b, min, max});
}

/* `(M + 1) // 2` is `M // 2` where M is even, and must come out the same however it was written. */
static const ptoc_extent *without_constant_remainder(const ptoc_extent *a, int64_t divisor)
{
    if (a->term_count < 2 || a->terms[a->term_count - 1].factor_count)
        return a;
    int64_t constant = a->terms[a->term_count - 1].coefficient;
    const ptoc_extent *rounded = ptoc_add_int(a, ptoc_floor_div(constant, divisor) * divisor - constant);
    return ptoc_always_multiple(rounded, divisor) ? rounded : a;
}

static const ptoc_extent *divide(const ptoc_extent *a, const ptoc_extent *b)
{
    if (ptoc_is_constant(b))
        a = without_constant_remainder(a, b->min);
    const ptoc_extent *rest = NULL;
    const ptoc_extent *quotient = divide_terms(a, b, &rest);
    /* Taking a multiple out is no gain if what stays may be negative: C divides those the wrong way. */
    if (rest->min < 0 && a->min >= 0)
        return make_quotient(a, b);
    return ptoc_add(quotient, make_quotient(rest, b));
}

const ptoc_extent *ptoc_div(const ptoc_extent *a, const ptoc_extent *b)
{
    assert(b->max > 0);
    return ptoc_cached(PTOC_CACHE_DIV, divide, a, b);
}

static const ptoc_extent *take_remainder(const ptoc_extent *a, const ptoc_extent *b)
{
    const ptoc_extent *rest = NULL;
    divide_terms(a, b, &rest);
    if (is_remainder_of(rest, b))
        return rest;
    if (ptoc_is_constant(b) && ptoc_always_multiple(rest, b->min))
        return ptoc_int(a->context, 0);
    if (rest->min < 0 && a->min >= 0)
        rest = a;
    int64_t max = rest->min >= 0 ? smaller(rest->max, b->max - 1) : b->max - 1;
    return ptoc_from_atom(a->context, (ptoc_atom){PTOC_ATOM_MOD, NULL, rest, b, 0, max});
}

const ptoc_extent *ptoc_mod(const ptoc_extent *a, const ptoc_extent *b)
{
    assert(b->max > 0);
    return ptoc_cached(PTOC_CACHE_MOD, take_remainder, a, b);
}

const ptoc_extent *ptoc_ceil_div(const ptoc_extent *a, const ptoc_extent *b)
{
    if (ptoc_is_constant(b))
        return ptoc_div(ptoc_always_multiple(a, b->min) ? a : ptoc_add_int(a, b->min - 1), b);
    return ptoc_add_int(ptoc_div(ptoc_add_int(a, -1), b), 1);
}

static const ptoc_extent *make_extreme(ptoc_atom_kind kind, const ptoc_extent *a, const ptoc_extent *b)
{
    if (ptoc_always_le(a, b))
        return kind == PTOC_ATOM_MIN ? a : b;
    if (ptoc_always_le(b, a))
        return kind == PTOC_ATOM_MIN ? b : a;
    int64_t (*pick)(int64_t, int64_t) = kind == PTOC_ATOM_MIN ? smaller : larger;
    bool in_order = ptoc_compare_extents(a, b) < 0;
    return ptoc_from_atom(a->context, (ptoc_atom){kind, NULL, in_order ? a : b, in_order ? b : a, pick(a->min, b->min),
                                                  pick(a->max, b->max)});
}

static const ptoc_extent *make_min(const ptoc_extent *a, const ptoc_extent *b)
{
    return make_extreme(PTOC_ATOM_MIN, a, b);
}

static const ptoc_extent *make_max(const ptoc_extent *a, const ptoc_extent *b)
{
    return make_extreme(PTOC_ATOM_MAX, a, b);
}

const ptoc_extent *ptoc_min(const ptoc_extent *a, const ptoc_extent *b)
{
    return ptoc_cached(PTOC_CACHE_MIN, make_min, a, b);
}

const ptoc_extent *ptoc_max(const ptoc_extent *a, const ptoc_extent *b)
{
    return ptoc_cached(PTOC_CACHE_MAX, make_max, a, b);
}

const ptoc_extent *ptoc_div_int(const ptoc_extent *a, int64_t b)
{
    return b == 1 ? a : ptoc_div(a, ptoc_int(a->context, b));
}

const ptoc_extent *ptoc_ceil_div_int(const ptoc_extent *a, int64_t b)
{
    return ptoc_ceil_div(a, ptoc_int(a->context, b));
}

const ptoc_extent *ptoc_mod_int(const ptoc_extent *a, int64_t b)
{
    return ptoc_mod(a, ptoc_int(a->context, b));
}

const ptoc_extent *ptoc_min_int(const ptoc_extent *a, int64_t b)
{
    return ptoc_min(a, ptoc_int(a->context, b));
}

const ptoc_extent *ptoc_max_int(const ptoc_extent *a, int64_t b)
{
    return ptoc_max(a, ptoc_int(a->context, b));
}

const ptoc_extent *ptoc_round_up(const ptoc_extent *a, int64_t multiple)
{
    return ptoc_mul_int(ptoc_ceil_div_int(a, multiple), multiple);
}
