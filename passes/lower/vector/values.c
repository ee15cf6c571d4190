/* Which nodes of a nest are on chip, and when a buffer may be written over. */
#include "passes/lower/vector/writer.h"

frequency frequency_of(const writer *w, const ptoc_node *each)
{
    if (each->axes & w->looped & w->n->reduction)
        return PER_INNER_TILE;
    return (each->axes & w->looped) || each->level || each->is.kind == PTOC_NODE_SCAN ? PER_ITEM : ONCE;
}

/* Operands that are taken: a mask's indices are made only where they are needed, and partial results are loaded. */
static int first_taken(const writer *w, const ptoc_node *each)
{
    if (each->is.lookup && are_read_one_by_one(w->n, each->is.operands[0], each, w->g.row, w->g.column))
        return 1;
    return w->states[each->id].partials ? PTOC_NODE_OPERANDS : compares_corners(each) ? 2 : 0;
}

/* A scan's total only orders it after the reduction loop that finds the shares' sums. */
static bool is_taken(const ptoc_node *each, int operand)
{
    return operand < (each->is.kind == PTOC_NODE_SCAN ? 1 : PTOC_NODE_OPERANDS) && each->is.operands[operand];
}

void hold(writer *w, const ptoc_node *each, held value)
{
    node_state *state = &w->states[each->id];
    state->value = value;
    state->is_held = true;
    state->is_kept = each->is.kind == PTOC_NODE_REDUCE || state->is_stored || state->is_borrowed;
    state->computed = w->frequency;
}

void forget(writer *w, frequency from)
{
    for (node_state *state = w->states; state < w->states + w->n->nodes.count; state++) {
        state->is_held &= state->computed < from;
        state->has_span &= state->span_read < from;
        state->has_halo &= state->halo_read < from;
    }
}

static const char *name_for(const ptoc_node *each)
{
    if (each->name)
        return each->name;
    return each->is.kind == PTOC_NODE_LOAD     ? each->is.from.buffer->tensor->name
           : each->is.kind == PTOC_NODE_REDUCE ? "reduced"
                                               : "value";
}

/* No operand is taken until all are computed, or one could be written over while its user waits for another. The
 * deepest goes first, so that few tiles are alive at once. */
static void compute_if_needed(writer *w, const ptoc_node *each)
{
    node_state *state = &w->states[each->id];
    if (state->is_held)
        return;
    for (;;) {
        const ptoc_node *deepest = NULL;
        for (int i = first_taken(w, each); is_taken(each, i); i++) {
            const ptoc_node *operand = each->is.operands[i];
            if (!w->states[operand->id].is_held && (!deepest || operand->depth > deepest->depth))
                deepest = operand;
        }
        if (!deepest)
            break;
        compute_if_needed(w, deepest);
    }
    ptoc_location outer = w->e->location;
    w->e->location = each->location;
    hold(w, each, compute_node(w, each, (purpose){name_for(each), each->is.dtype, state->is_stored ? w->g.slots : 1}));
    w->e->location = outer;
}

held take(writer *w, const ptoc_node *each)
{
    node_state *state = &w->states[each->id];
    compute_if_needed(w, each);
    held value = state->value;
    value.is_spent = --state->uses == 0 && !value.is_number && !state->is_kept && state->computed == w->frequency;
    /* If a later batch needs it after all, it is computed again. */
    state->is_held = !value.is_spent;
    return value;
}

void load_before_writing(writer *w, const ptoc_store *store)
{
    ptoc_foreach (each, &w->n->nodes)
        if (w->states[(*each)->id].uses > 0 && reads_target_of(*each, store))
            compute_if_needed(w, *each);
}

static void count_use(writer *w, const ptoc_node *each)
{
    node_state *state = &w->states[each->id];
    if (state->uses++ || state->is_held)
        return;
    for (int i = first_taken(w, each); is_taken(each, i); i++)
        count_use(w, each->is.operands[i]);
}

void count_uses(writer *w, const node_list *targets)
{
    for (int id = 0; id < w->n->nodes.count; id++)
        w->states[id].uses = 0;
    ptoc_foreach (target, targets)
        count_use(w, *target);
}

void compute_breadth_first(writer *w)
{
    enum { LARGEST_TILE = 4 * PER_REPEAT, MOST_ELEMENTS = 1 << 15 };
    int64_t elements = (int64_t)w->g.rows * w->g.columns;
    bool goes_on = elements <= LARGEST_TILE && elements * w->n->nodes.count <= MOST_ELEMENTS;
    for (int depth = 0; goes_on; depth++) {
        goes_on = false;
        ptoc_foreach (each, &w->n->nodes) {
            goes_on |= (*each)->depth > depth;
            /* A load that is only stored needs no tile of its own. */
            bool is_copied = (*each)->is.kind == PTOC_NODE_LOAD && (*each)->is.from.buffer->placement != PTOC_IN_UB;
            if ((*each)->depth == depth && w->states[(*each)->id].uses && !is_copied)
                compute_if_needed(w, *each);
        }
    }
}

static void find_invariants(writer *w, const ptoc_node *each, bool *is_seen, node_list *found)
{
    if (is_seen[each->id])
        return;
    is_seen[each->id] = true;
    if (w->states[each->id].is_held || frequency_of(w, each) <= w->frequency)
        ptoc_push(w->t->context, found, each);
    else
        for (int i = first_taken(w, each); is_taken(each, i); i++)
            find_invariants(w, each->is.operands[i], is_seen, found);
}

/* A number is cheaper to apply than a tile, but reading it stalls the scalar pipe: that is worth it only once. */
static held read_into_register(writer *w, const ptoc_node *each, held value)
{
    ptoc_register *reg = ptoc_new(w->e->module->context, ptoc_register);
    *reg = (ptoc_register){ptoc_intern_string(w->t->context, name_for(each)), PTOC_F32};
    ptoc_emit(w->e, PTOC_GET_VALUE, ptoc_tile_argument(value.tile), ptoc_extent_argument(tiler_int(w->t, 0)))->reg =
        reg;
    return number((ptoc_argument){.kind = PTOC_ARGUMENT_REGISTER, .reg = reg});
}

void hoist(writer *w, const node_list *targets)
{
    bool *is_seen = ptoc_new_array(w->t->context, bool, w->n->nodes.count);
    node_list invariants = {0};
    ptoc_foreach (target, targets)
        find_invariants(w, *target, is_seen, &invariants);
    count_uses(w, &invariants);
    compute_breadth_first(w);
    ptoc_foreach (each, &invariants) {
        node_state *state = &w->states[(*each)->id];
        state->uses++;
        held value = take(w, *each);
        state->is_kept = true;
        if (w->frequency == ONCE && w->looped && !value.is_number && value.shape == UNIFORM &&
            value.tile.dtype == PTOC_F32)
            state->value = read_into_register(w, *each, value);
    }
}
