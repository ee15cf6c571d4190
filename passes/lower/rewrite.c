/* Changes to a nest that is built: fewer nodes, merged axes, unrolled axes. */
#include "passes/lower/nest.h"

/* How often each node is used by the stores and by the nodes that they need. */
static int *count_users(const nest *n)
{
    int *users = ptoc_new_array(n->tiler->context, int, n->nodes.count);
    ptoc_foreach (store, &n->stores)
        users[store->value->id]++;
    for (int id = n->nodes.count - 1; id >= 0; id--) {
        node *const *operands = n->nodes.items[id]->is.operands;
        for (int i = 0; users[id] && i < MOST_OPERANDS && operands[i]; i++)
            users[operands[i]->id]++;
    }
    return users;
}

static void absorb_multiple(node *sum, const int *users)
{
    bool subtracts = sum->is.opcode == PTOC_TSUB;
    if (sum->is.kind != NODE_BINARY || sum->is.dtype != PTOC_F32 || !(subtracts || sum->is.opcode == PTOC_TADD))
        return;
    for (int i = 1; i >= (subtracts ? 1 : 0); i--) {
        node *term = sum->is.operands[i], *other = sum->is.operands[1 - i];
        if (term->is.kind != NODE_BINARY || term->is.opcode != PTOC_TMUL || users[term->id] > 1 ||
            term->is.operands[1]->is.kind != NODE_CONSTANT || term->axes != other->axes)
            continue;
        double factor = term->is.operands[1]->is.constant;
        sum->is = (operation){.kind = NODE_ADD_MULTIPLE,
                              .dtype = PTOC_F32,
                              .constant = subtracts ? -factor : factor,
                              .operands = {other, term->is.operands[0]}};
        return;
    }
}

static void prune(nest *n)
{
    ptoc_foreach (store, &n->stores) {
        /* The store does that rounding itself. */
        node *value = store->value;
        if (value->is.kind == NODE_NARROW && value->is.narrow == store->to.storage->dtype)
            store->value = value->is.operands[0];
    }
    const int *users = count_users(n);
    ptoc_foreach (each, &n->nodes)
        absorb_multiple(*each, users);

    users = count_users(n);
    int kept = 0;
    n->has_scan = false;
    for (int id = 0; id < n->nodes.count; id++) {
        node *each = n->nodes.items[id];
        if (users[id]) {
            each->id = kept;
            n->nodes.items[kept++] = each;
            n->has_scan |= each->is.kind == NODE_SCAN;
        }
    }
    n->nodes.count = kept;
}

typedef PTOC_ARRAY(extent *) index_list;

static index_list indices_of(const nest *n)
{
    index_list indices = {0};
    ptoc_foreach (each, &n->nodes) {
        operation *is = &(*each)->is;
        if (is->kind == NODE_LOAD || is->kind == NODE_INDEX)
            ptoc_push(n->tiler->context, &indices, is->kind == NODE_LOAD ? &is->from.offset : &is->index);
    }
    ptoc_foreach (store, &n->stores)
        ptoc_push(n->tiler->context, &indices, &store->to.offset);
    return indices;
}

static bool can_merge(const nest *n, const index_list *indices, int outer, int inner)
{
    const space *in = &n->space;
    axis_set both = axis_bit(outer) | axis_bit(inner);
    if (outer == inner || ((both & n->outer) != both && (both & n->inner) != both))
        return false;
    axis_set between = (axis_bit(inner) - 1) & ~(2 * axis_bit(outer) - 1);
    if (n->has_scan && (both & n->inner) && (outer > inner || (between & n->inner)))
        return false;
    ptoc_foreach (index, indices)
        if (stride_along(in, **index, outer) != ptoc_mul(stride_along(in, **index, inner), in->lengths[inner]))
            return false;
    return true;
}

/* The inner axis takes over the outer, which leaves the nest. */
static void merge(nest *n, const index_list *indices, int outer, int inner)
{
    space *in = &n->space, wider = {0};
    extent position = add_axis(&wider, ptoc_mul(in->lengths[outer], in->lengths[inner]));
    ptoc_foreach (index, indices)
        **index = ptoc_substitute(without_axes(in, **index, axis_bit(outer)), in->symbols[inner], position);
    in->symbols[inner] = wider.symbols[0];
    in->lengths[inner] = wider.lengths[0];
    n->outer &= ~axis_bit(outer);
    n->inner &= ~axis_bit(outer);
}

static void merge_axes(nest *n)
{
    index_list indices = indices_of(n);
    for (bool merged = true; merged;) {
        merged = false;
        for (int inner = n->space.count - 1; inner >= 0; inner--) {
            for (int outer = n->space.count - 1; outer >= 0; outer--) {
                if (can_merge(n, &indices, outer, inner)) {
                    merge(n, &indices, outer, inner);
                    merged = true;
                }
            }
        }
    }
    ptoc_foreach (each, &n->nodes)
        (*each)->axes = axes_of_node(n, &(*each)->is);
}

void tidy_nest(nest *n)
{
    prune(n);
    merge_axes(n);
}

static nest *empty_copy(const nest *n)
{
    nest *copy = ptoc_new(n->tiler->context, nest);
    *copy = *n;
    copy->nodes.count = copy->nodes.capacity = copy->stores.count = copy->stores.capacity = 0;
    copy->nodes.items = NULL;
    copy->stores.items = NULL;
    copy->known = (ptoc_map){0};
    return copy;
}

/* What the node does, to the copies of its operands. */
static operation over_copies(nest *copy, const node *each, node *const *copies)
{
    operation is = each->is;
    for (int i = 0; i < MOST_OPERANDS && is.operands[i]; i++)
        is.operands[i] = copies[is.operands[i]->id];
    copy->location = each->location;
    return is;
}

static node *named_like(node *copy, const node *each)
{
    copy->name = copy->name ? copy->name : each->name;
    return copy;
}

typedef struct {
    nest *copy;
    int axis, length;
    bool is_inner;
    node ***copies; /* by position on the axis, and then by id */
} unrolling;

static extent at_position(const unrolling *u, extent index, int position)
{
    return ptoc_substitute(index, u->copy->space.symbols[u->axis], tiler_int(u->copy->tiler, position));
}

/* In pairs, as reductions are everywhere. */
static node *combined(const unrolling *u, ptoc_opcode opcode, const node *each, int first, int count)
{
    if (count == 1)
        return u->copies[first][each->id];
    node *low = combined(u, opcode, each, first, count / 2);
    return binary_node(u->copy, opcode, low, combined(u, opcode, each, first + count / 2, count - count / 2));
}

static node *copy_at(const unrolling *u, const node *each, int position)
{
    operation is = over_copies(u->copy, each, u->copies[position]);
    if (u->is_inner && is.kind == NODE_REDUCE) {
        node *all = combined(u, is.opcode, each->is.operands[0], 0, u->length);
        return u->copy->inner ? reduce_node(u->copy, is.opcode, all) : all;
    }
    if (u->is_inner && is.kind == NODE_SCAN)
        return position ? binary_node(u->copy, PTOC_TADD, u->copies[position - 1][each->id], is.operands[0])
                        : is.operands[0];
    if (is.kind == NODE_INDEX)
        return index_node(u->copy, is.dtype, at_position(u, is.index, position));
    if (is.kind == NODE_LOAD)
        is.from.offset = at_position(u, is.from.offset, position);
    return make_node(u->copy, is);
}

nest *unrolled(const nest *n, int axis)
{
    ptoc_context *context = n->tiler->context;
    unrolling u = {empty_copy(n), axis, (int)n->space.lengths[axis]->min, (n->inner & axis_bit(axis)) != 0, NULL};
    u.copy->outer &= ~axis_bit(axis);
    u.copy->inner &= ~axis_bit(axis);
    u.copies = ptoc_new_array(context, node **, u.length);
    for (int position = 0; position < u.length; position++)
        u.copies[position] = ptoc_new_array(context, node *, n->nodes.count);
    ptoc_foreach (each, &n->nodes)
        for (int position = 0; position < u.length; position++)
            u.copies[position][(*each)->id] = named_like(copy_at(&u, *each, position), *each);

    ptoc_foreach (store, &n->stores) {
        int count = axes_of(&n->space, store->to.offset) & axis_bit(axis) ? u.length : 1;
        for (int position = 0; position < count; position++) {
            nest_store one = *store;
            one.value = u.copies[position][store->value->id];
            one.to.offset = at_position(&u, store->to.offset, position);
            ptoc_push(context, &u.copy->stores, one);
        }
    }
    return u.copy;
}

nest *with_scan_totals(const nest *n)
{
    nest *copy = empty_copy(n);
    node **copies = ptoc_new_array(n->tiler->context, node *, n->nodes.count);
    ptoc_foreach (each, &n->nodes) {
        operation is = over_copies(copy, *each, copies);
        if (is.kind == NODE_SCAN)
            is.operands[1] = reduce_node(copy, PTOC_TADD, is.operands[0]);
        copies[(*each)->id] = named_like(make_node(copy, is), *each);
    }
    ptoc_foreach (store, &n->stores) {
        ptoc_push(n->tiler->context, &copy->stores, *store);
        copy->stores.items[copy->stores.count - 1].value = copies[store->value->id];
    }
    return copy;
}

nest *without_inner_axes(const nest *n)
{
    nest *copy = empty_copy(n);
    copy->inner = 0;
    node **copies = ptoc_new_array(n->tiler->context, node *, n->nodes.count);
    ptoc_foreach (each, &n->nodes) {
        if ((*each)->axes & n->inner)
            continue;
        node *made = (*each)->is.kind == NODE_REDUCE ? constant_node(copy, (*each)->is.dtype, identity_of(*each))
                                                     : make_node(copy, over_copies(copy, *each, copies));
        copies[(*each)->id] = named_like(made, *each);
    }
    ptoc_foreach (store, &n->stores)
        if (!(axes_of(&n->space, store->to.offset) & n->inner))
            ptoc_push(n->tiler->context, &copy->stores,
                      (nest_store){copies[store->value->id], store->to, store->name, store->location});
    return copy;
}
