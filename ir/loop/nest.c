/* Nests: their spaces, the indices over those, and their nodes. */
#include "ir/loop/query.h"

#include <assert.h>

extent ptoc_add_axis(ptoc_space *space, extent length)
{
    assert(space->count < PTOC_MAX_AXES);
    /* Its range has two values at least, or simplification could drop the symbol. */
    const ptoc_symbol *symbol = ptoc_new_symbol(length->context, "i", 0, max64(length->max - 1, 1), 1);
    space->symbols[space->count] = symbol;
    space->lengths[space->count++] = length;
    return ptoc_of(length->context, symbol);
}

ptoc_axes ptoc_axes_of(const ptoc_space *space, extent index)
{
    ptoc_axes found = 0;
    for (int axis = 0; axis < space->count; axis++)
        found |= ptoc_mentions(index, space->symbols[axis]) ? ptoc_axis_bit(axis) : 0;
    return found;
}

/* Where the symbol occurs only as a term of its own, its coefficient; else 0. */
static int64_t plain_coefficient(extent index, const ptoc_symbol *symbol)
{
    int64_t coefficient = 0;
    for (const ptoc_term *term = index->terms; term < index->terms + index->term_count; term++) {
        for (int f = 0; f < term->factor_count; f++) {
            const ptoc_atom *atom = term->factors[f];
            if (atom->symbol == symbol && term->factor_count == 1)
                coefficient = term->coefficient;
            else if (atom->symbol ? atom->symbol == symbol
                                  : ptoc_mentions(atom->left, symbol) || ptoc_mentions(atom->right, symbol))
                return 0;
        }
    }
    return coefficient;
}

extent ptoc_stride_along(const ptoc_space *space, extent index, int axis)
{
    extent zero = ptoc_int(index->context, 0);
    if (axis == PTOC_NO_AXIS || !ptoc_mentions(index, space->symbols[axis]))
        return zero;
    const ptoc_symbol *symbol = space->symbols[axis];
    int64_t coefficient = plain_coefficient(index, symbol);
    if (coefficient)
        return ptoc_int(index->context, coefficient);
    return ptoc_sub(ptoc_substitute(index, symbol, ptoc_int(index->context, 1)), ptoc_substitute(index, symbol, zero));
}

extent without_axes(const ptoc_space *in, extent index, ptoc_axes axes)
{
    ptoc_foreach_axis (axis, in, axes)
        index = ptoc_substitute(index, in->symbols[axis], ptoc_int(index->context, 0));
    return index;
}

/* Views have no negative steps, so an index is highest where each axis is. */
extent highest_index(const ptoc_space *in, extent index)
{
    for (int axis = 0; axis < in->count; axis++)
        index = ptoc_substitute(index, in->symbols[axis], ptoc_add_int(in->lengths[axis], -1));
    return index;
}

extent size_of(ptoc_context *context, const ptoc_space *in, ptoc_axes axes)
{
    extent size = ptoc_int(context, 1);
    ptoc_foreach_axis (axis, in, axes)
        size = ptoc_mul(size, in->lengths[axis]);
    return size;
}

extent flat_index(ptoc_context *context, const ptoc_space *in, ptoc_axes axes)
{
    extent flat = ptoc_int(context, 0);
    ptoc_foreach_axis (axis, in, axes)
        flat = ptoc_add(ptoc_mul(flat, in->lengths[axis]), ptoc_of(context, in->symbols[axis]));
    return flat;
}

ptoc_nest *ptoc_new_nest(ptoc_context *context)
{
    ptoc_nest *n = ptoc_new(context, ptoc_nest);
    n->context = context;
    n->row = n->column = n->band = PTOC_NO_AXIS;
    return n;
}

ptoc_axes axes_of_node(const ptoc_nest *n, const ptoc_scalar_op *is)
{
    if (is->kind == PTOC_NODE_REDUCE || is->kind == PTOC_NODE_SCAN)
        return is->kind == PTOC_NODE_SCAN ? n->parallel | n->reduction : n->parallel;
    if (is->kind == PTOC_NODE_FOLD)
        return is->operands[0]->axes & n->reduction;
    ptoc_axes axes = is->kind == PTOC_NODE_INDEX  ? ptoc_axes_of(&n->space, is->index)
                     : is->kind == PTOC_NODE_LOAD ? ptoc_axes_of(&n->space, is->from.offset)
                                                  : 0;
    for (int i = 0; i < PTOC_NODE_OPERANDS && is->operands[i]; i++)
        axes |= is->operands[i]->axes;
    return axes;
}

ptoc_node *append_node(ptoc_nest *n, ptoc_scalar_op is)
{
    ptoc_node *fresh = ptoc_new(n->context, ptoc_node);
    *fresh = (ptoc_node){.is = is, .id = n->nodes.count, .axes = axes_of_node(n, &is), .location = n->location};
    for (int i = 0; i < PTOC_NODE_OPERANDS && is.operands[i]; i++) {
        fresh->level = (int)max64(fresh->level, is.operands[i]->level);
        fresh->depth = (int)max64(fresh->depth, is.operands[i]->depth + 1);
    }
    fresh->level += is.kind == PTOC_NODE_REDUCE;
    n->has_scan |= is.kind == PTOC_NODE_SCAN;
    ptoc_push(n->context, &n->nodes, fresh);
    return fresh;
}

ptoc_node *ptoc_make_node(ptoc_nest *nest, ptoc_scalar_op is)
{
    void **known = ptoc_map_slot(nest->context, &nest->known, &is, sizeof is);
    if (!*known)
        *known = append_node(nest, is);
    return *known;
}

ptoc_nest *empty_copy(ptoc_context *context, const ptoc_nest *n)
{
    ptoc_nest *copy = ptoc_new(context, ptoc_nest);
    *copy = (ptoc_nest){n->space,       n->parallel,         n->reduction,       .has_layout = n->has_layout,
                        .row = n->row,  .column = n->column, .context = context, .location = n->location,
                        .band = n->band};
    return copy;
}

int *count_users(ptoc_context *context, const ptoc_nest *n)
{
    int *users = ptoc_new_array(context, int, n->nodes.count);
    ptoc_foreach (store, &n->stores) {
        users[store->value->id]++;
        if (store->index)
            users[store->index->id]++;
    }
    for (int id = n->nodes.count - 1; id >= 0; id--) {
        ptoc_node *const *operands = n->nodes.items[id]->is.operands;
        for (int i = 0; users[id] && i < PTOC_NODE_OPERANDS && operands[i]; i++)
            users[operands[i]->id]++;
    }
    return users;
}

ptoc_nest *ptoc_rewrite_nest(ptoc_context *context, const ptoc_nest *nest, ptoc_node_rewrite *rewrite, void *user)
{
    ptoc_nest *copy = empty_copy(context, nest);
    const int *users = count_users(nest->context, nest);
    ptoc_node **copies = ptoc_new_array(nest->context, ptoc_node *, nest->nodes.count);
    ptoc_foreach (each, &nest->nodes) {
        if (!users[(*each)->id])
            continue;
        ptoc_scalar_op is = (*each)->is;
        for (int i = 0; i < PTOC_NODE_OPERANDS && is.operands[i]; i++)
            is.operands[i] = copies[is.operands[i]->id];
        copy->location = (*each)->location;
        ptoc_node *made = rewrite ? rewrite(copy, is, user) : NULL;
        made = made ? made : rewrite ? ptoc_make_node(copy, is) : append_node(copy, is);
        made->name = made->name ? made->name : (*each)->name;
        copies[(*each)->id] = made;
    }
    ptoc_foreach (store, &nest->stores)
        ptoc_push(context, &copy->stores, store_over(store, copies));
    return rewrite ? ptoc_rewrite_nest(context, copy, NULL, NULL) : copy;
}

int reduction_loops_of(const ptoc_nest *n)
{
    int64_t loops = 1;
    ptoc_foreach (store, &n->stores)
        loops = max64(loops, max64(store->value->level, store->index ? store->index->level : 0) +
                                 ((axes_of_store(n, store) & n->reduction) != 0));
    return (int)loops;
}

int levels_of(const ptoc_nest *n)
{
    int64_t highest = 0;
    ptoc_foreach (each, &n->nodes)
        highest = max64(highest, (*each)->level);
    return (int)highest;
}

extent parallel_units(const ptoc_nest *n, int64_t columns)
{
    extent units = ptoc_int(n->context, 1);
    ptoc_foreach_axis (axis, &n->space, n->parallel)
        units = ptoc_mul(units, ptoc_ceil_div_int(n->space.lengths[axis], axis == n->column ? columns : 1));
    return units;
}

bool has_ordered_sums(const ptoc_nest *n)
{
    ptoc_foreach (each, &n->nodes) {
        const ptoc_scalar_op *is = &(*each)->is;
        bool is_sum = (is->kind == PTOC_NODE_REDUCE || is->kind == PTOC_NODE_FOLD) && is->opcode == PTOC_TADD;
        if ((is_sum || is->kind == PTOC_NODE_SCAN) && is->dtype == PTOC_F32)
            return true;
    }
    return false;
}

bool has_folds(const ptoc_nest *n)
{
    ptoc_foreach (each, &n->nodes)
        if ((*each)->is.kind == PTOC_NODE_FOLD)
            return true;
    return false;
}
