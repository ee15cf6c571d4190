#include "passes/analysis/loop_facts.h"

/* The size at which a dynamic dim with no sweep is taken to matter. */
enum { MIDDLING_SIZE = 2048 };

static void note(loop_facts *facts, ptoc_map *set, const ptoc_symbol *symbol)
{
    if (symbol && (symbol->usual || set != &facts->varying))
        *ptoc_map_slot(facts->context, set, (const void *)&symbol, sizeof(void *)) = facts;
}

static void note_definition(ptoc_task *task, void *user)
{
    loop_facts *facts = user;
    if (task->kind == PTOC_TASK_SHARED && task->symbol)
        note(facts, &facts->invariants, task->symbol);
    if (task->kind == PTOC_TASK_LOOP) {
        note(facts, &facts->varying, task->symbol);
        ptoc_foreach (each, &task->body)
            note(facts, &facts->varying, (*each)->symbol);
    }
    if (task->kind != PTOC_TASK_LET)
        return;
    *ptoc_map_slot(facts->context, &facts->definitions, (const void *)&task->symbol, sizeof(void *)) =
        (void *)task->value;
    if (is_invariant(facts, task->value))
        note(facts, &facts->invariants, task->symbol);
}

loop_facts facts_of_loops(const ptoc_module *module, const ptoc_chip *chip)
{
    loop_facts facts = {module->scratch, module, chip};
    if (module->loops)
        ptoc_walk_tasks(&module->loops->tasks, note_definition, &facts);
    return facts;
}

static const ptoc_dim *dim_of(const loop_facts *facts, const ptoc_symbol *symbol)
{
    ptoc_foreach (dim, &facts->module->dims)
        if ((*dim)->symbol == symbol)
            return *dim;
    return NULL;
}

static int64_t typical_value(const ptoc_symbol *symbol, void *user)
{
    const ptoc_dim *dim = dim_of(user, symbol);
    if (!dim)
        return symbol->usual ? typical(user, symbol->usual) : symbol->max;
    int64_t largest = dim->sweep.count ? 0 : max64(symbol->min, min64(symbol->max, MIDDLING_SIZE));
    ptoc_foreach (size, &dim->sweep)
        largest = max64(largest, *size);
    return largest;
}

int64_t typical(const loop_facts *facts, extent e)
{
    return ptoc_evaluate(e, typical_value, (void *)facts);
}

extent definition_of(const loop_facts *facts, const ptoc_symbol *symbol)
{
    return ptoc_map_get(&facts->definitions, (const void *)&symbol, sizeof(void *));
}

static bool is_invariant_atom(const loop_facts *facts, const ptoc_atom *atom)
{
    if (!atom->symbol)
        return is_invariant(facts, atom->left) && is_invariant(facts, atom->right);
    bool is_of_shared_task =
        atom->symbol->usual && !ptoc_map_get(&facts->varying, (const void *)&atom->symbol, sizeof(void *));
    return is_of_shared_task || dim_of(facts, atom->symbol) ||
           ptoc_map_get(&facts->invariants, (const void *)&atom->symbol, sizeof(void *));
}

bool is_invariant(const loop_facts *facts, extent e)
{
    for (const ptoc_term *term = e->terms; term < e->terms + e->term_count; term++)
        for (int i = 0; i < term->factor_count; i++)
            if (!is_invariant_atom(facts, term->factors[i]))
                return false;
    return true;
}

static extent bound_of_atom(const loop_facts *facts, const ptoc_atom *atom)
{
    extent bound = ptoc_int(facts->context, atom->max),
           value = atom->kind == PTOC_ATOM_SYMBOL ? definition_of(facts, atom->symbol) : NULL;
    if (atom->kind == PTOC_ATOM_SYMBOL && is_invariant(facts, ptoc_of(facts->context, atom->symbol)))
        return ptoc_of(facts->context, atom->symbol);
    if (atom->kind == PTOC_ATOM_SYMBOL && atom->symbol->at_most)
        return atom->symbol->at_most;
    if (atom->kind == PTOC_ATOM_MIN)
        return ptoc_min(invariant_bound(facts, atom->left), invariant_bound(facts, atom->right));
    return value ? ptoc_min(invariant_bound(facts, value), bound) : bound;
}

extent invariant_bound(const loop_facts *facts, extent e)
{
    if (is_invariant(facts, e))
        return e;
    if (e->term_count != 1 || e->terms[0].coefficient < 0)
        return ptoc_int(facts->context, e->max);
    const ptoc_term *term = &e->terms[0];
    extent bound = ptoc_int(facts->context, term->coefficient);
    for (int i = 0; i < term->factor_count; i++) {
        if (term->factor_count > 1 && term->factors[i]->min < 0)
            return ptoc_int(facts->context, e->max);
        bound = ptoc_mul(bound, bound_of_atom(facts, term->factors[i]));
    }
    return bound;
}
