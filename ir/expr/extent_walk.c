/* Walks over an extent: finding symbols, substituting, evaluating and printing. */
#include "ir/expr/extent_internal.h"
#include "ir/expr/extent_table.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

void ptoc_visit_symbols(const ptoc_extent *a, void (*visit)(const ptoc_symbol *symbol, void *user), void *user)
{
    for (int i = 0; i < a->term_count; i++) {
        for (int f = 0; f < a->terms[i].factor_count; f++) {
            const ptoc_atom *atom = a->terms[i].factors[f];
            if (atom->symbol) {
                visit(atom->symbol, user);
            } else {
                ptoc_visit_symbols(atom->left, visit, user);
                ptoc_visit_symbols(atom->right, visit, user);
            }
        }
    }
}

bool ptoc_mentions(const ptoc_extent *a, const ptoc_symbol *symbol)
{
    if (!symbol)
        return true;
    if (!(ptoc_facts_of_extent(a)->symbols & ptoc_symbol_bit(symbol)))
        return false;
    for (int i = 0; i < a->term_count; i++) {
        for (int f = 0; f < a->terms[i].factor_count; f++) {
            const ptoc_atom *atom = a->terms[i].factors[f];
            if (atom->symbol ? atom->symbol == symbol
                             : ptoc_mentions(atom->left, symbol) || ptoc_mentions(atom->right, symbol))
                return true;
        }
    }
    return false;
}

typedef struct {
    ptoc_symbol_lookup *lookup;
    void *user;
    uint64_t symbols; /* the bits of those that `lookup` may replace */
    uint64_t id;
} substitution;

static const ptoc_extent *substitute(const substitution *s, const ptoc_extent *a);

/* NULL if the atom stays as it is. */
static const ptoc_extent *substitute_atom(const substitution *s, const ptoc_atom *atom)
{
    if (atom->symbol)
        return s->lookup(atom->symbol, s->user);
    const ptoc_extent *left = substitute(s, atom->left), *right = substitute(s, atom->right);
    if (left == atom->left && right == atom->right)
        return NULL;
    if (atom->kind == PTOC_ATOM_MIN || atom->kind == PTOC_ATOM_MAX)
        return atom->kind == PTOC_ATOM_MIN ? ptoc_min(left, right) : ptoc_max(left, right);
    if (right->max <= 0)
        return ptoc_int(left->context, 0);
    return atom->kind == PTOC_ATOM_DIV ? ptoc_div(left, right) : ptoc_mod(left, right);
}

/* NULL if the term stays as it is. */
static const ptoc_extent *substitute_term(const substitution *s, ptoc_context *context, const ptoc_term *term)
{
    const ptoc_extent *product = NULL;
    for (int f = 0; f < term->factor_count; f++) {
        const ptoc_extent *value = substitute_atom(s, term->factors[f]);
        if (value && !product) {
            product = ptoc_int(context, term->coefficient);
            for (int earlier = 0; earlier < f; earlier++)
                product = ptoc_mul(product, ptoc_from_atom(context, *term->factors[earlier]));
        }
        if (product)
            product = ptoc_mul(product, value ? value : ptoc_from_atom(context, *term->factors[f]));
    }
    return product;
}

static const ptoc_extent *substitute(const substitution *s, const ptoc_extent *a)
{
    ptoc_extent_facts *facts = ptoc_facts_of_extent(a);
    if (!(facts->symbols & s->symbols))
        return a;
    if (facts->substitution == s->id)
        return facts->substituted;
    const ptoc_extent *sum = NULL;
    for (int i = 0; i < a->term_count; i++) {
        const ptoc_extent *value = substitute_term(s, a->context, &a->terms[i]);
        if (value && !sum)
            sum = ptoc_intern_terms(a->context, a->terms, i);
        if (sum)
            sum = ptoc_add(sum, value ? value : ptoc_intern_terms(a->context, &a->terms[i], 1));
    }
    facts->substitution = s->id;
    facts->substituted = sum ? sum : a;
    return facts->substituted;
}

const ptoc_extent *ptoc_substitute_all(const ptoc_extent *a, ptoc_symbol_lookup *lookup, void *user)
{
    return substitute(&(substitution){lookup, user, UINT64_MAX, ptoc_fresh_substitution(a)}, a);
}

typedef struct {
    const ptoc_symbol *symbol;
    const ptoc_extent *value;
} binding;

static const ptoc_extent *look_up_binding(const ptoc_symbol *symbol, void *user)
{
    const binding *bound = user;
    return symbol == bound->symbol ? bound->value : NULL;
}

const ptoc_extent *ptoc_substitute(const ptoc_extent *a, const ptoc_symbol *symbol, const ptoc_extent *value)
{
    if (!symbol || !(ptoc_facts_of_extent(a)->symbols & ptoc_symbol_bit(symbol)))
        return a;
    ptoc_cache_key key = {(uintptr_t)symbol, (uintptr_t)a, (uintptr_t)value};
    const ptoc_extent *known = ptoc_recall(a->context, key);
    if (known)
        return known;
    substitution s = {look_up_binding, &(binding){symbol, value}, ptoc_symbol_bit(symbol), ptoc_fresh_substitution(a)};
    return ptoc_remember(key, substitute(&s, a));
}

static int64_t evaluate_atom(const ptoc_atom *atom, int64_t (*value_of)(const ptoc_symbol *symbol, void *user),
                             void *user)
{
    if (atom->symbol)
        return value_of(atom->symbol, user);
    int64_t left = ptoc_evaluate(atom->left, value_of, user), right = ptoc_evaluate(atom->right, value_of, user);
    if (atom->kind == PTOC_ATOM_MIN || atom->kind == PTOC_ATOM_MAX)
        return (left < right) == (atom->kind == PTOC_ATOM_MIN) ? left : right;
    if (right <= 0)
        return 0;
    return atom->kind == PTOC_ATOM_DIV ? ptoc_floor_div(left, right) : left % right + (left % right < 0 ? right : 0);
}

int64_t ptoc_evaluate(const ptoc_extent *a, int64_t (*value_of)(const ptoc_symbol *symbol, void *user), void *user)
{
    int64_t sum = 0;
    for (int i = 0; i < a->term_count; i++) {
        int64_t product = a->terms[i].coefficient;
        for (int f = 0; f < a->terms[i].factor_count; f++)
            product = ptoc_saturating_mul(product, evaluate_atom(a->terms[i].factors[f], value_of, user));
        sum = ptoc_saturating_add(sum, product);
    }
    return sum;
}

/* Factors and terms are printed in the order of their text. The canonical order follows the symbols' ids, which a
 * round trip through text does not keep. */
typedef struct {
    ptoc_context *context;
    ptoc_symbol_namer *name_of;
    void *user;
} printer;

typedef struct {
    int64_t coefficient, factor_count;
    const char *text; /* without the sign */
} printed_term;

static const char *extent_text(const printer *p, const ptoc_extent *a);

static const char *operand_text(const printer *p, const ptoc_extent *a)
{
    const char *text = extent_text(p, a);
    return ptoc_as_symbol(a) || (ptoc_is_constant(a) && a->min >= 0) ? text : ptoc_format(p->context, "(%s)", text);
}

static const char *atom_text(const printer *p, const ptoc_atom *atom, bool stands_alone)
{
    if (atom->symbol)
        return p->name_of ? p->name_of(atom->symbol, p->user) : atom->symbol->name;
    if (atom->kind == PTOC_ATOM_DIV || atom->kind == PTOC_ATOM_MOD)
        return ptoc_format(p->context, "%s%s %s %s%s", stands_alone ? "" : "(", operand_text(p, atom->left),
                           atom->kind == PTOC_ATOM_DIV ? "//" : "%", operand_text(p, atom->right),
                           stands_alone ? "" : ")");
    const char *left = extent_text(p, atom->left), *right = extent_text(p, atom->right);
    bool swap = !ptoc_is_constant(atom->right) && strcmp(left, right) > 0;
    return ptoc_format(p->context, "%s(%s, %s)", atom->kind == PTOC_ATOM_MIN ? "min" : "max", swap ? right : left,
                       swap ? left : right);
}

static int compare_strings(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static printed_term print_term(const printer *p, const ptoc_term *term)
{
    const char **factors = ptoc_new_array(p->context, const char *, term->factor_count);
    for (int f = 0; f < term->factor_count; f++)
        factors[f] = atom_text(p, term->factors[f], term->coefficient == 1 && term->factor_count == 1);
    qsort((void *)factors, (size_t)term->factor_count, sizeof *factors, compare_strings);

    ptoc_text text = {.context = p->context};
    if (llabs(term->coefficient) != 1 || !term->factor_count)
        ptoc_print(&text, "%lld", llabs(term->coefficient));
    for (int f = 0; f < term->factor_count; f++)
        ptoc_print(&text, "%s%s", text.length ? " * " : "", factors[f]);
    return (printed_term){term->coefficient, term->factor_count, text.data};
}

static int compare_printed(const void *left, const void *right)
{
    const printed_term *a = left, *b = right;
    if ((a->coefficient < 0) != (b->coefficient < 0))
        return a->coefficient < 0 ? 1 : -1;
    if (a->factor_count != b->factor_count)
        return a->factor_count < b->factor_count ? 1 : -1;
    return strcmp(a->text, b->text);
}

static const char *extent_text(const printer *p, const ptoc_extent *a)
{
    if (ptoc_is_constant(a))
        return ptoc_format(p->context, "%" PRId64, a->min);
    printed_term *terms = ptoc_new_array(p->context, printed_term, a->term_count);
    for (int i = 0; i < a->term_count; i++)
        terms[i] = print_term(p, &a->terms[i]);
    qsort(terms, (size_t)a->term_count, sizeof *terms, compare_printed);

    ptoc_text text = {.context = p->context};
    ptoc_print(&text, "%s%s", terms[0].coefficient < 0 ? "-" : "", terms[0].text);
    for (int i = 1; i < a->term_count; i++)
        ptoc_print(&text, " %c %s", terms[i].coefficient < 0 ? '-' : '+', terms[i].text);
    return text.data;
}

void ptoc_print_extent(ptoc_text *text, const ptoc_extent *a, ptoc_symbol_namer *name_of, void *user)
{
    ptoc_print(text, "%s", extent_text(&(printer){a->context, name_of, user}, a));
}

const char *ptoc_extent_string(const ptoc_extent *a)
{
    return extent_text(&(printer){.context = a->context}, a);
}
