/* Finds the segments in which an operand's K lies, from its index map.
 *
 * With `a % b` written as `a - a // b * b`, the map is a multiple of `k` and a function of quotients of `k`. Those stay
 * the same within a segment. Where two axes continue each other in memory, the quotient between them cancels. */
#include "ir/expr/sizes.h"
#include "ir/loop/matmul.h"

static extent without_remainders(extent e, const ptoc_symbol *k);

static extent expanded_atom(ptoc_context *context, const ptoc_atom *atom, const ptoc_symbol *k)
{
    switch (atom->kind) {
    case PTOC_ATOM_SYMBOL:
        return ptoc_of(context, atom->symbol);
    case PTOC_ATOM_DIV:
        return ptoc_div(atom->left, atom->right);
    case PTOC_ATOM_MOD:
        return ptoc_mentions(atom->left, k) ? ptoc_sub(without_remainders(atom->left, k),
                                                       ptoc_mul(ptoc_div(atom->left, atom->right), atom->right))
                                            : ptoc_mod(atom->left, atom->right);
    case PTOC_ATOM_MIN:
        return ptoc_min(atom->left, atom->right);
    case PTOC_ATOM_MAX:
        return ptoc_max(atom->left, atom->right);
    }
    return NULL;
}

static extent without_remainders(extent e, const ptoc_symbol *k)
{
    extent sum = ptoc_int(e->context, 0);
    for (const ptoc_term *term = e->terms; term < e->terms + e->term_count; term++) {
        extent product = ptoc_int(e->context, term->coefficient);
        for (int i = 0; i < term->factor_count; i++)
            product = ptoc_mul(product, expanded_atom(e->context, term->factors[i], k));
        sum = ptoc_add(sum, product);
    }
    return sum;
}

/* NULL stands for a length without end. */
static extent common_length(extent a, extent b)
{
    if (!a || !b)
        return a ? a : b;
    if (ptoc_exact_div(a, b) || ptoc_exact_div(b, a))
        return ptoc_exact_div(a, b) ? b : a;
    return ptoc_int(a->context, ptoc_gcd(ptoc_known_divisor(a), ptoc_known_divisor(b)));
}

/* The n for which the extent is `k // n`, or NULL. */
static extent divisor_of(extent e, const ptoc_symbol *k)
{
    if (ptoc_as_symbol(e) == k)
        return ptoc_int(e->context, 1);
    bool is_atom = e->term_count == 1 && e->terms->coefficient == 1 && e->terms->factor_count == 1;
    const ptoc_atom *atom = is_atom ? e->terms->factors[0] : NULL;
    extent inner =
        atom && atom->kind == PTOC_ATOM_DIV && !ptoc_mentions(atom->right, k) ? divisor_of(atom->left, k) : NULL;
    return inner ? ptoc_mul(inner, atom->right) : NULL;
}

/* An n such that the extent depends only on `k // n`. NULL if it does not depend on `k`. */
static extent constant_for(extent e, const ptoc_symbol *k)
{
    extent length = NULL;
    for (const ptoc_term *term = e->terms; term < e->terms + e->term_count; term++) {
        for (int i = 0; i < term->factor_count; i++) {
            const ptoc_atom *atom = term->factors[i];
            extent own = atom->kind <= PTOC_ATOM_DIV ? divisor_of(expanded_atom(e->context, atom, k), k) : NULL;
            if (!own && !atom->symbol)
                own = common_length(constant_for(atom->left, k), constant_for(atom->right, k));
            length = common_length(length, own);
        }
    }
    return length;
}

/* What multiplies `k` itself. */
static extent stride_within(extent e, const ptoc_symbol *k)
{
    extent stride = ptoc_int(e->context, 0);
    for (const ptoc_term *term = e->terms; term < e->terms + e->term_count; term++) {
        extent product = ptoc_int(e->context, term->coefficient);
        int powers = 0;
        for (int i = 0; i < term->factor_count; i++) {
            powers += term->factors[i]->symbol == k;
            if (term->factors[i]->symbol != k)
                product = ptoc_mul(product, expanded_atom(e->context, term->factors[i], k));
        }
        stride = powers == 1 && !ptoc_mentions(product, k) ? ptoc_add(stride, product) : stride;
    }
    return stride;
}

bool match_segments(matrix *m, bool is_left, ptoc_dtype dtype, const ptoc_symbol *k, extent offset)
{
    ptoc_context *context = offset->context;
    extent expanded = without_remainders(offset, k), stride = stride_within(expanded, k), one = ptoc_int(context, 1);
    extent length = constant_for(ptoc_sub(expanded, ptoc_mul(stride, ptoc_of(context, k))), k);
    extent across = is_left ? m->row_stride : m->column_stride, *along = is_left ? &m->column_stride : &m->row_stride;
    *along = stride;
    m->segments = (k_segments){0};
    if (!length)
        return stride->min >= 0 && is_dense_along_an_axis(*m);
    if (stride->min < 0 || stride->max < 1 || length == one)
        *along = length = one;
    bool is_single = ptoc_equals_int(is_left ? m->rows : m->columns, 1);
    bool are_blocks =
        *along == one && ptoc_always_multiple(length, ptoc_elements_per_block(dtype)) && (is_single || across->max > 0);
    m->segments = (k_segments){length, k, offset, .run_down = !is_left, .are_lines = !are_blocks};
    return (are_blocks || is_single || across == one) && !ptoc_is_packed(dtype);
}
