/* Polynomials over atoms: their canonical form, sums and products. */
#include "ir/expr/extent_internal.h"
#include "ir/expr/extent_table.h"
#include "ir/support/context_internal.h"

#include <stdlib.h>
#include <string.h>

/* Far beyond any real shape. They keep a product of sums from growing without end. */
enum { MAX_TERMS = 512, MAX_FACTORS = 64 };

int64_t ptoc_gcd(int64_t a, int64_t b)
{
    while (b) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return llabs(a);
}

int64_t ptoc_floor_div(int64_t a, int64_t b)
{
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

static int compare_ints(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

static int compare_atoms(const ptoc_atom *a, const ptoc_atom *b)
{
    if (a == b)
        return 0;
    if (a->kind != b->kind)
        return compare_ints(a->kind, b->kind);
    if (a->kind == PTOC_ATOM_SYMBOL)
        return compare_ints(a->symbol->id, b->symbol->id);
    return a->left != b->left ? ptoc_compare_extents(a->left, b->left) : ptoc_compare_extents(a->right, b->right);
}

/* Higher degrees first, then lexicographic: an order that products keep, which long division needs. */
static int compare_monomials(const void *left, const void *right)
{
    const ptoc_term *a = left, *b = right;
    if (a->factor_count != b->factor_count)
        return compare_ints(b->factor_count, a->factor_count);
    for (int i = 0; i < a->factor_count; i++)
        if (a->factors[i] != b->factors[i])
            return compare_atoms(a->factors[i], b->factors[i]);
    return 0;
}

int ptoc_compare_extents(const ptoc_extent *a, const ptoc_extent *b)
{
    for (int i = 0; i < a->term_count && i < b->term_count; i++) {
        int order = compare_monomials(&a->terms[i], &b->terms[i]);
        if (order || a->terms[i].coefficient != b->terms[i].coefficient)
            return order ? order : compare_ints(a->terms[i].coefficient, b->terms[i].coefficient);
    }
    return compare_ints(a->term_count, b->term_count);
}

/* Every nest has symbols of its own, so a symbol holds its atom and its list of one factor, which spares interning
 * them. They are filled in on first use, until which its range may change. */
typedef struct {
    ptoc_symbol symbol;
    ptoc_atom atom;
    const ptoc_atom *factor;
    const ptoc_extent *extent;
} whole_symbol;

static ptoc_term make_term(ptoc_context *context, int64_t coefficient, const ptoc_atom *const *factors, int count)
{
    if (count == 1 && factors[0]->symbol)
        return (ptoc_term){coefficient, 1, &((const whole_symbol *)factors[0]->symbol)->factor};
    return (ptoc_term){coefficient, count,
                       count ? ptoc_intern(context, factors, (size_t)count * sizeof *factors) : NULL};
}

const ptoc_extent *ptoc_cancel_factors(ptoc_context *context, ptoc_term term, ptoc_term divisor)
{
    const ptoc_atom *kept[MAX_FACTORS];
    int kept_count = 0, cancelled = 0;
    for (int i = 0; i < term.factor_count; i++) {
        if (cancelled < divisor.factor_count && term.factors[i] == divisor.factors[cancelled])
            cancelled++;
        else
            kept[kept_count++] = term.factors[i];
    }
    if (cancelled < divisor.factor_count)
        return NULL;
    return ptoc_from_term(context, make_term(context, term.coefficient, kept, kept_count));
}

const ptoc_extent *ptoc_from_term(ptoc_context *context, ptoc_term term)
{
    /* `k * (x // k)` is `x` where the division is exact, or a reshape by a dim's step would not give the dim back. */
    for (int i = 0; i < term.factor_count && term.coefficient; i++) {
        const ptoc_atom *atom = term.factors[i];
        if (atom->kind != PTOC_ATOM_DIV || !ptoc_is_constant(atom->right))
            continue;
        int64_t divisor = atom->right->min, shared = ptoc_gcd(term.coefficient, divisor);
        if (shared > 1 && ptoc_always_multiple(atom->left, divisor)) {
            term.coefficient /= shared;
            const ptoc_extent *rest = ptoc_cancel_factors(context, term, (ptoc_term){1, 1, &atom});
            return ptoc_mul(rest, ptoc_div_int(atom->left, divisor / shared));
        }
    }
    return ptoc_intern_terms(context, &term, term.coefficient != 0);
}

const ptoc_extent *ptoc_from_atom(ptoc_context *context, ptoc_atom atom)
{
    if (atom.symbol)
        return ptoc_of(context, atom.symbol);
    if (atom.min == atom.max && atom.min != INT64_MIN && atom.max != INT64_MAX)
        return ptoc_int(context, atom.min);
    ptoc_atom key;
    memset(&key, 0, sizeof key);
    key.kind = atom.kind;
    key.left = atom.left;
    key.right = atom.right;
    key.min = atom.min;
    key.max = atom.max;
    const ptoc_atom *interned = ptoc_intern(context, &key, sizeof key);
    return ptoc_from_term(context, make_term(context, 1, &interned, 1));
}

ptoc_symbol *ptoc_new_symbol(ptoc_context *context, const char *name, int64_t min, int64_t max, int64_t step)
{
    ptoc_symbol *symbol = &ptoc_new(ptoc_root_of(context), whole_symbol)->symbol;
    *symbol = (ptoc_symbol){ptoc_intern_string(context, name), min, max, step > 0 ? step : 1, ptoc_fresh_id(context)};
    return symbol;
}

const ptoc_extent *ptoc_of(ptoc_context *context, const ptoc_symbol *symbol)
{
    whole_symbol *whole = (whole_symbol *)symbol;
    if (!whole->extent) {
        whole->atom = (ptoc_atom){PTOC_ATOM_SYMBOL, symbol, NULL, NULL, symbol->min, symbol->max};
        whole->factor = &whole->atom;
        whole->extent = ptoc_intern_terms(context, &(ptoc_term){1, 1, &whole->factor}, 1);
    }
    return whole->extent;
}

static bool has_quotient(const ptoc_term *term)
{
    for (int i = 0; i < term->factor_count; i++)
        if (term->factors[i]->kind == PTOC_ATOM_DIV)
            return true;
    return false;
}

/* The product of the divisors of a term's exact quotients: 2 for `M * (N // 2)` with an even N. */
static int64_t exact_denominator(const ptoc_term *term)
{
    int64_t denominator = 1;
    for (int i = 0; i < term->factor_count; i++) {
        const ptoc_atom *atom = term->factors[i];
        if (atom->kind == PTOC_ATOM_DIV && ptoc_is_constant(atom->right) &&
            ptoc_always_multiple(atom->left, atom->right->min))
            denominator = ptoc_saturating_mul(denominator, atom->right->min);
    }
    return denominator;
}

/* `N - N // 2` is `N // 2` for an even N. Takes two such terms out and returns their sum, or NULL if there are none. */
static const ptoc_extent *take_like_fractions(ptoc_context *context, ptoc_term *terms, int *count)
{
    for (int i = 0; i < *count; i++) {
        const int64_t finer = exact_denominator(&terms[i]);
        for (int j = 0; finer > 1 && finer < INT32_MAX && j < *count; j++) {
            const int64_t coarser = exact_denominator(&terms[j]);
            if (coarser >= finer || finer % coarser || terms[j].factor_count != terms[i].factor_count)
                continue;
            ptoc_term sum = {finer / coarser, terms[i].factor_count, terms[i].factors};
            const ptoc_extent *whole = ptoc_from_term(context, sum);
            if (whole != ptoc_from_term(context, (ptoc_term){1, terms[j].factor_count, terms[j].factors}))
                continue;
            sum.coefficient =
                ptoc_unless_saturated(context, ptoc_saturating_mul(sum.coefficient, terms[j].coefficient));
            sum.coefficient =
                ptoc_unless_saturated(context, ptoc_saturating_add(sum.coefficient, terms[i].coefficient));
            int kept = 0;
            for (int k = 0; k < *count; k++)
                if (k != i && k != j)
                    terms[kept++] = terms[k];
            *count = kept;
            return ptoc_from_term(context, sum);
        }
    }
    return NULL;
}

static const ptoc_extent *add(const ptoc_extent *a, const ptoc_extent *b)
{
    ptoc_context *context = a->context;
    ptoc_term terms[2 * MAX_TERMS];
    int count = 0;
    const ptoc_extent *refolded = NULL;
    for (int i = 0, j = 0; i < a->term_count || j < b->term_count;) {
        int order = i == a->term_count ? 1 : j == b->term_count ? -1 : compare_monomials(&a->terms[i], &b->terms[j]);
        if (order) {
            terms[count++] = order < 0 ? a->terms[i++] : b->terms[j++];
            continue;
        }
        ptoc_term sum = a->terms[i++];
        sum.coefficient =
            ptoc_unless_saturated(context, ptoc_saturating_add(sum.coefficient, b->terms[j++].coefficient));
        if (!sum.coefficient)
            continue;
        const ptoc_extent *folded = has_quotient(&sum) ? ptoc_from_term(context, sum) : NULL;
        if (!folded || (folded->term_count == 1 && folded->terms[0].factors == sum.factors))
            terms[count++] = sum;
        else
            refolded = refolded ? ptoc_add(refolded, folded) : folded;
    }
    const ptoc_extent *joined = take_like_fractions(context, terms, &count);
    if (joined)
        refolded = refolded ? ptoc_add(refolded, joined) : joined;
    if (count > MAX_TERMS)
        ptoc_abandon(context, (ptoc_location){0}, "an expression over dims has more than %d terms", MAX_TERMS);
    const ptoc_extent *sum = ptoc_intern_terms(context, terms, count);
    return refolded ? ptoc_add(sum, refolded) : sum;
}

const ptoc_extent *ptoc_add(const ptoc_extent *a, const ptoc_extent *b)
{
    if (!a->term_count || !b->term_count)
        return a->term_count ? a : b;
    if (ptoc_is_constant(a) && ptoc_is_constant(b))
        return ptoc_int(a->context, ptoc_saturating_add(a->min, b->min));
    return ptoc_cached(PTOC_CACHE_ADD, add, a, b);
}

static const ptoc_extent *multiply_terms(ptoc_context *context, const ptoc_term *a, const ptoc_term *b)
{
    if (a->factor_count + b->factor_count > MAX_FACTORS)
        ptoc_abandon(context, (ptoc_location){0}, "a product of dims has more than %d factors", MAX_FACTORS);
    int64_t coefficient = ptoc_unless_saturated(context, ptoc_saturating_mul(a->coefficient, b->coefficient));
    if (!a->factor_count || !b->factor_count)
        return ptoc_from_term(context, (ptoc_term){coefficient, a->factor_count + b->factor_count,
                                                   a->factor_count ? a->factors : b->factors});
    const ptoc_atom *factors[MAX_FACTORS];
    int count = 0;
    for (int i = 0, j = 0; i < a->factor_count || j < b->factor_count;) {
        bool from_a = j == b->factor_count || (i < a->factor_count && compare_atoms(a->factors[i], b->factors[j]) <= 0);
        factors[count++] = from_a ? a->factors[i++] : b->factors[j++];
    }
    return ptoc_from_term(context, make_term(context, coefficient, factors, count));
}

/* `a * factor` in one step, or NULL if a quotient in `a` may cancel against its new coefficient. */
static const ptoc_extent *scale(const ptoc_extent *a, int64_t factor)
{
    ptoc_term terms[MAX_TERMS];
    for (int i = 0; i < a->term_count; i++) {
        terms[i] = a->terms[i];
        if (factor != -1 && has_quotient(&terms[i]))
            return NULL;
        terms[i].coefficient = ptoc_unless_saturated(a->context, ptoc_saturating_mul(terms[i].coefficient, factor));
    }
    return ptoc_intern_terms(a->context, terms, (int)a->term_count);
}

static const ptoc_extent *multiply(const ptoc_extent *a, const ptoc_extent *b)
{
    const ptoc_extent *product = ptoc_is_constant(b) ? scale(a, b->min) : ptoc_is_constant(a) ? scale(b, a->min) : NULL;
    if (product)
        return product;
    product = ptoc_int(a->context, 0);
    for (int i = 0; i < a->term_count; i++)
        for (int j = 0; j < b->term_count; j++)
            product = ptoc_add(product, multiply_terms(a->context, &a->terms[i], &b->terms[j]));
    return product;
}

const ptoc_extent *ptoc_mul(const ptoc_extent *a, const ptoc_extent *b)
{
    if (!a->term_count || ptoc_equals_int(b, 1))
        return a;
    if (!b->term_count || ptoc_equals_int(a, 1))
        return b;
    if (ptoc_is_constant(a) && ptoc_is_constant(b))
        return ptoc_int(a->context, ptoc_saturating_mul(a->min, b->min));
    return ptoc_cached(PTOC_CACHE_MUL, multiply, a, b);
}

static const ptoc_extent *subtract(const ptoc_extent *a, const ptoc_extent *b)
{
    return ptoc_add(a, ptoc_mul_int(b, -1));
}

const ptoc_extent *ptoc_sub(const ptoc_extent *a, const ptoc_extent *b)
{
    return b->term_count ? ptoc_cached(PTOC_CACHE_SUB, subtract, a, b) : a;
}

const ptoc_extent *ptoc_add_int(const ptoc_extent *a, int64_t b)
{
    return ptoc_add(a, ptoc_int(a->context, b));
}

const ptoc_extent *ptoc_mul_int(const ptoc_extent *a, int64_t b)
{
    return ptoc_mul(a, ptoc_int(a->context, b));
}

bool ptoc_is_constant(const ptoc_extent *a)
{
    return !a->term_count || !a->terms[0].factor_count;
}

bool ptoc_equals_int(const ptoc_extent *a, int64_t value)
{
    return ptoc_is_constant(a) && a->min == value;
}

const ptoc_symbol *ptoc_as_symbol(const ptoc_extent *a)
{
    bool is_one_atom = a->term_count == 1 && a->terms[0].coefficient == 1 && a->terms[0].factor_count == 1;
    return is_one_atom ? a->terms[0].factors[0]->symbol : NULL;
}
