/* Changes to a nest that is built: fewer nodes, merged axes, unrolled axes. */
#include "ir/graph/arithmetic.h"
#include "passes/analysis/access.h"
#include "passes/loop/nest/nest.h"

#include <math.h>

static void absorb_multiple(ptoc_node *sum, const int *users)
{
    bool subtracts = sum->is.opcode == PTOC_TSUB;
    if (sum->is.kind != PTOC_NODE_BINARY || sum->is.dtype != PTOC_F32 || !(subtracts || sum->is.opcode == PTOC_TADD))
        return;
    for (int i = 1; i >= (subtracts ? 1 : 0); i--) {
        ptoc_node *term = sum->is.operands[i], *other = sum->is.operands[1 - i];
        if (term->is.kind != PTOC_NODE_BINARY || term->is.opcode != PTOC_TMUL || users[term->id] > 1 ||
            term->is.operands[1]->is.kind != PTOC_NODE_CONSTANT || term->axes != other->axes)
            continue;
        double factor = term->is.operands[1]->is.constant;
        sum->is = (ptoc_scalar_op){.kind = PTOC_NODE_ADD_MULTIPLE,
                                   .dtype = PTOC_F32,
                                   .constant = subtracts ? -factor : factor,
                                   .operands = {other, term->is.operands[0]}};
        return;
    }
}

void absorb_products(ptoc_nest *n)
{
    const int *users = count_users(n->context, n);
    ptoc_axes of_tile = ptoc_axis_bit(n->row) | ptoc_axis_bit(n->band) | ptoc_axis_bit(n->column);
    ptoc_foreach (each, &n->nodes) {
        ptoc_scalar_op *sum = &(*each)->is;
        for (int i = 3; i >= 0 && sum->kind == PTOC_NODE_BINARY && sum->opcode == PTOC_TADD; i--) {
            ptoc_node *term = sum->operands[i / 2], *other = sum->operands[1 - i / 2];
            if (term->is.kind != PTOC_NODE_BINARY || term->is.opcode != PTOC_TMUL || users[term->id] > 1 ||
                term->axes != other->axes || other->is.kind == PTOC_NODE_LOAD)
                continue;
            ptoc_node *factor = term->is.operands[i % 2], *scaled = term->is.operands[1 - i % 2];
            if (can_load_as_number(factor) && !(factor->axes & of_tile) && (scaled->axes & of_tile))
                *sum = (ptoc_scalar_op){PTOC_NODE_ADD_MULTIPLE, PTOC_F32, .operands = {other, scaled, factor}};
        }
    }
}

static bool is_conversion(const ptoc_node *each, ptoc_dtype from, ptoc_dtype to)
{
    return each->is.kind == PTOC_NODE_CONVERT && each->is.dtype == to && each->is.operands[0]->is.dtype == from;
}

static bool is_limit(const ptoc_node *each, ptoc_opcode opcode)
{
    return each->is.kind == PTOC_NODE_BINARY && each->is.opcode == opcode &&
           each->is.operands[1]->is.kind == PTOC_NODE_CONSTANT;
}

static bool is_whole_number(const ptoc_node *each)
{
    if (is_limit(each, PTOC_TMAX) || is_limit(each, PTOC_TMIN))
        return each->is.operands[1]->is.constant == floor(each->is.operands[1]->is.constant) &&
               is_whole_number(each->is.operands[0]);
    return each->is.kind == PTOC_NODE_CONVERT && each->is.rounding != PTOC_CAST_NONE;
}

/* A store to i8 or u8 saturates, so a cast of whole numbers is left to it. */
static ptoc_node *without_saturation(ptoc_node *value, ptoc_dtype dtype)
{
    const ptoc_node *below = is_conversion(value, PTOC_I32, PTOC_F32) ? value->is.operands[0] : NULL;
    const ptoc_node *above =
        below && is_limit(below, PTOC_TMIN) && below->is.operands[1]->is.constant == (double)ptoc_integer_max(dtype)
            ? below->is.operands[0]
            : NULL;
    const ptoc_node *whole =
        above && is_limit(above, PTOC_TMAX) && above->is.operands[1]->is.constant == (double)ptoc_integer_min(dtype)
            ? above->is.operands[0]
            : NULL;
    return whole && is_conversion(whole, PTOC_F32, PTOC_I32) && is_whole_number(whole->is.operands[0])
               ? whole->is.operands[0]
               : value;
}

static void prune(ptoc_nest *n)
{
    ptoc_foreach (store, &n->stores) {
        /* The store does that rounding itself. */
        ptoc_node *value = store->value;
        if (value->is.kind == PTOC_NODE_NARROW && value->is.narrow == store->to.buffer->dtype)
            store->value = value->is.operands[0];
        if (ptoc_is_small_integer(store->to.buffer->dtype))
            store->value = without_saturation(value, store->to.buffer->dtype);
    }
    const int *users = count_users(n->context, n);
    ptoc_foreach (each, &n->nodes)
        absorb_multiple(*each, users);

    users = count_users(n->context, n);
    int kept = 0;
    n->has_scan = false;
    for (int id = 0; id < n->nodes.count; id++) {
        ptoc_node *each = n->nodes.items[id];
        if (users[id]) {
            each->id = kept;
            n->nodes.items[kept++] = each;
            n->has_scan |= each->is.kind == PTOC_NODE_SCAN;
        }
    }
    n->nodes.count = kept;
}

typedef PTOC_ARRAY(extent *) index_list;

static index_list indices_of(const ptoc_nest *n)
{
    index_list indices = {0};
    ptoc_foreach (each, &n->nodes) {
        ptoc_scalar_op *is = &(*each)->is;
        if (is->kind == PTOC_NODE_LOAD || is->kind == PTOC_NODE_INDEX)
            ptoc_push(n->context, &indices, is->kind == PTOC_NODE_LOAD ? &is->from.offset : &is->index);
        for (int i = 0; i < PTOC_LOAD_BOUNDS && is->bounds[i].index; i++)
            ptoc_push(n->context, &indices, &is->bounds[i].index);
    }
    ptoc_foreach (store, &n->stores)
        ptoc_push(n->context, &indices, &store->to.offset);
    return indices;
}

static bool can_merge(const ptoc_nest *n, const index_list *indices, int outer, int inner)
{
    const ptoc_space *in = &n->space;
    ptoc_axes both = ptoc_axis_bit(outer) | ptoc_axis_bit(inner);
    if (outer == inner || ((both & n->parallel) != both && (both & n->reduction) != both))
        return false;
    ptoc_axes between = (ptoc_axis_bit(inner) - 1) & ~(2 * ptoc_axis_bit(outer) - 1);
    if (n->has_scan && (both & n->reduction) && (outer > inner || (between & n->reduction)))
        return false;
    ptoc_foreach (each, &n->nodes)
        if ((*each)->is.pages && has_axis((*each)->axes, inner) && !stays_in_page(n, *each, both))
            return false;
    ptoc_foreach (index, indices)
        if (ptoc_stride_along(in, **index, outer) !=
            ptoc_mul(ptoc_stride_along(in, **index, inner), in->lengths[inner]))
            return false;
    return true;
}

/* The inner axis takes over the outer, which leaves the nest. */
static void merge(ptoc_nest *n, const index_list *indices, int outer, int inner)
{
    ptoc_space *in = &n->space, wider = {0};
    extent position = ptoc_add_axis(&wider, ptoc_mul(in->lengths[outer], in->lengths[inner]));
    ptoc_foreach (index, indices)
        **index = ptoc_substitute(without_axes(in, **index, ptoc_axis_bit(outer)), in->symbols[inner], position);
    in->symbols[inner] = wider.symbols[0];
    in->lengths[inner] = wider.lengths[0];
    n->parallel &= ~ptoc_axis_bit(outer);
    n->reduction &= ~ptoc_axis_bit(outer);
}

static void merge_axes(ptoc_nest *n)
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
}

static void drop_unused_axes(ptoc_nest *n)
{
    ptoc_space *in = &n->space;
    ptoc_axes used = n->parallel | n->reduction, reduction = 0;
    int kept = 0;
    ptoc_foreach_axis (axis, in, used) {
        reduction |= has_axis(n->reduction, axis) ? ptoc_axis_bit(kept) : 0;
        in->symbols[kept] = in->symbols[axis];
        in->lengths[kept++] = in->lengths[axis];
    }
    in->count = kept;
    n->reduction = reduction;
    n->parallel = (ptoc_axes)((1ULL << (unsigned)kept) - 1) & ~reduction;
    ptoc_foreach (each, &n->nodes)
        (*each)->axes = axes_of_node(n, &(*each)->is);
}

void tidy_nest(ptoc_nest *n)
{
    prune(n);
    merge_axes(n);
    drop_unused_axes(n);
    n->known = (ptoc_map){0};
}

/* What the node does, to the copies of its operands. */
static ptoc_scalar_op over_copies(ptoc_nest *copy, const ptoc_node *each, ptoc_node *const *copies)
{
    ptoc_scalar_op is = each->is;
    for (int i = 0; i < PTOC_NODE_OPERANDS && is.operands[i]; i++)
        is.operands[i] = copies[is.operands[i]->id];
    copy->location = each->location;
    return is;
}

static ptoc_node *named_like(ptoc_node *copy, const ptoc_node *each)
{
    copy->name = copy->name ? copy->name : each->name;
    return copy;
}

typedef struct {
    ptoc_nest *copy;
    int axis, length;
    bool is_inner;
    ptoc_node ***copies; /* by position on the axis, and then by id */
} unrolling;

static extent at_position(const unrolling *u, extent index, int position)
{
    return ptoc_substitute(index, u->copy->space.symbols[u->axis], ptoc_int(u->copy->context, position));
}

/* In pairs, as reductions are everywhere. */
static ptoc_node *combined(const unrolling *u, ptoc_opcode opcode, const ptoc_node *each, int first, int count)
{
    if (count == 1)
        return u->copies[first][each->id];
    ptoc_node *low = combined(u, opcode, each, first, count / 2);
    return binary_node(u->copy, opcode, low, combined(u, opcode, each, first + count / 2, count - count / 2));
}

static ptoc_node *copy_at(const unrolling *u, const ptoc_node *each, int position)
{
    ptoc_scalar_op is = over_copies(u->copy, each, u->copies[position]);
    if (u->is_inner && is.kind == PTOC_NODE_REDUCE) {
        ptoc_node *all = combined(u, is.opcode, each->is.operands[0], 0, u->length);
        return u->copy->reduction ? reduce_node(u->copy, is.opcode, all) : all;
    }
    if (u->is_inner && is.kind == PTOC_NODE_SCAN)
        return position ? binary_node(u->copy, PTOC_TADD, u->copies[position - 1][each->id], is.operands[0])
                        : is.operands[0];
    if (is.kind == PTOC_NODE_INDEX)
        return index_node(u->copy, is.dtype, at_position(u, is.index, position));
    if (is.kind == PTOC_NODE_LOAD)
        is.from.offset = at_position(u, is.from.offset, position);
    for (int i = 0; i < PTOC_LOAD_BOUNDS && is.bounds[i].index; i++)
        is.bounds[i].index = at_position(u, is.bounds[i].index, position);
    return ptoc_make_node(u->copy, is);
}

ptoc_nest *unrolled(ptoc_context *context, const ptoc_nest *n, int axis)
{
    unrolling u = {empty_copy(context, n), axis, (int)n->space.lengths[axis]->min,
                   (n->reduction & ptoc_axis_bit(axis)) != 0, NULL};
    u.copy->parallel &= ~ptoc_axis_bit(axis);
    u.copy->reduction &= ~ptoc_axis_bit(axis);
    u.copies = ptoc_new_array(context, ptoc_node **, u.length);
    for (int position = 0; position < u.length; position++)
        u.copies[position] = ptoc_new_array(context, ptoc_node *, n->nodes.count);
    ptoc_foreach (each, &n->nodes)
        for (int position = 0; position < u.length; position++)
            u.copies[position][(*each)->id] = named_like(copy_at(&u, *each, position), *each);

    ptoc_foreach (store, &n->stores) {
        int count = axes_of_store(n, store) & ptoc_axis_bit(axis) ? u.length : 1;
        for (int position = 0; position < count; position++) {
            ptoc_store one = store_over(store, u.copies[position]);
            one.to.offset = at_position(&u, store->to.offset, position);
            ptoc_push(context, &u.copy->stores, one);
        }
    }
    return u.copy;
}

ptoc_nest *with_scan_totals(ptoc_context *context, const ptoc_nest *n)
{
    ptoc_nest *copy = empty_copy(context, n);
    ptoc_node **copies = ptoc_new_array(context, ptoc_node *, n->nodes.count);
    ptoc_foreach (each, &n->nodes) {
        ptoc_scalar_op is = over_copies(copy, *each, copies);
        if (is.kind == PTOC_NODE_SCAN)
            is.operands[1] = reduce_node(copy, PTOC_TADD, is.operands[0]);
        copies[(*each)->id] = named_like(ptoc_make_node(copy, is), *each);
    }
    ptoc_foreach (store, &n->stores)
        ptoc_push(context, &copy->stores, store_over(store, copies));
    return copy;
}

ptoc_nest *without_reduction_axes(ptoc_context *context, const ptoc_nest *n)
{
    ptoc_nest *copy = empty_copy(context, n);
    copy->reduction = 0;
    ptoc_node **copies = ptoc_new_array(context, ptoc_node *, n->nodes.count);
    ptoc_foreach (each, &n->nodes) {
        if ((*each)->axes & n->reduction)
            continue;
        ptoc_node *made = (*each)->is.kind == PTOC_NODE_REDUCE
                              ? constant_node(copy, (*each)->is.dtype, identity_of(*each))
                              : ptoc_make_node(copy, over_copies(copy, *each, copies));
        copies[(*each)->id] = named_like(made, *each);
    }
    ptoc_foreach (store, &n->stores)
        if (!(axes_of_store(n, store) & n->reduction))
            ptoc_push(context, &copy->stores, store_over(store, copies));
    return copy;
}
