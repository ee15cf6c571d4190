/* Steady extents: those that have one value throughout a launch, in every turn of its loops. */
#include "passes/lower/tiler.h"

void note_definition(tiler *t, const ptoc_symbol *symbol, extent value)
{
    *ptoc_map_slot(t->context, &t->definitions, (const void *)&symbol, sizeof(void *)) = (void *)value;
}

static extent definition_of(const tiler *t, const ptoc_symbol *symbol)
{
    return ptoc_map_get(&t->definitions, (const void *)&symbol, sizeof(void *));
}

typedef struct {
    const tiler *t;
    bool is_steady;
} symbol_search;

static void note_symbol(const ptoc_symbol *symbol, void *user)
{
    symbol_search *search = user;
    extent value = definition_of(search->t, symbol);
    search->is_steady =
        search->is_steady &&
        (value ? is_steady(search->t, value) : depends_only_on_dims(search->t, ptoc_of(search->t->context, symbol)));
}

bool is_steady(const tiler *t, extent e)
{
    symbol_search search = {t, true};
    ptoc_visit_symbols(e, note_symbol, &search);
    return search.is_steady;
}

static extent bound_of_atom(const tiler *t, const ptoc_atom *atom)
{
    extent bound = tiler_int(t, atom->max),
           value = atom->kind == PTOC_ATOM_SYMBOL ? definition_of(t, atom->symbol) : NULL;
    if (atom->kind == PTOC_ATOM_SYMBOL && is_steady(t, ptoc_of(t->context, atom->symbol)))
        return ptoc_of(t->context, atom->symbol);
    if (atom->kind == PTOC_ATOM_MIN)
        return ptoc_min(steady_bound(t, atom->left), steady_bound(t, atom->right));
    return value ? ptoc_min(steady_bound(t, value), bound) : bound;
}

extent steady_bound(const tiler *t, extent e)
{
    if (is_steady(t, e))
        return e;
    if (e->term_count != 1 || e->terms[0].coefficient < 0)
        return tiler_int(t, e->max);
    const ptoc_term *term = &e->terms[0];
    extent bound = tiler_int(t, term->coefficient);
    for (int i = 0; i < term->factor_count; i++) {
        if (term->factor_count > 1 && term->factors[i]->min < 0)
            return tiler_int(t, e->max);
        bound = ptoc_mul(bound, bound_of_atom(t, term->factors[i]));
    }
    return bound;
}
