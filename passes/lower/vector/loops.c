/* The loops of a vector nest: items distributed to the cores, and within an item the loops over the reduction axes. */
#include "ir/expr/sizes.h"
#include "passes/lower/vector/writer.h"

/* The part of each axis that this core covers, and how it is cut into tiles. */
typedef struct {
    extent first[PTOC_MAX_AXES], length[PTOC_MAX_AXES], step[PTOC_MAX_AXES], tiles[PTOC_MAX_AXES];
} tiling;

static extent product_of(const writer *w, const extent *factors, ptoc_axes axes)
{
    extent total = tiler_int(w->t, 1);
    ptoc_foreach_axis (axis, &w->n->space, axes)
        total = ptoc_mul(total, factors[axis]);
    return total;
}

static int64_t chip_lanes(const writer *w)
{
    return (int64_t)w->t->chip->groups * w->t->chip->vectors_per_group;
}

/* Shortens the tiles along an axis until each core has the same number. The cut depends on the chip alone, and not
 * on how many cores this launch has, so neither do the results. */
static void balance(writer *w, tiling *c, int axis, int64_t alignment, int64_t shortest)
{
    extent others = product_of(w, c->tiles, w->n->parallel & ~ptoc_axis_bit(axis));
    if (w->t->peers && axis == w->g.row && !ptoc_is_ragged(size_of(w->t->context, &w->n->space, w->n->reduction)))
        others = ptoc_mul(others, w->t->peers);
    extent rounds = ptoc_ceil_div_int(ptoc_mul(others, c->tiles[axis]), chip_lanes(w));
    extent wanted =
        ptoc_emit_let_within(w->e, "pieces", ptoc_div(ptoc_mul_int(rounds, chip_lanes(w)), others), 1, INT64_MAX);
    extent share = ptoc_max_int(ptoc_round_up(ptoc_ceil_div(c->length[axis], wanted), alignment), shortest);
    extent step = ptoc_min(share, c->step[axis]);
    c->step[axis] =
        ptoc_emit_let_within(w->e, axis == w->g.row ? "tile_rows" : "tile_columns", step, 1, c->step[axis]->max);
    c->tiles[axis] = ptoc_emit_let_within(w->e, "tiles", ptoc_ceil_div(c->length[axis], c->step[axis]), 1, INT64_MAX);
}

/* The rest of the nest runs only where this core's part is not empty. Returns whether that took an `if`. */
static bool take_share(writer *w, tiling *c, const team *cores)
{
    extent share = NULL;
    int axis = shared_axis(&w->t->facts, w->n, &share);
    if (axis == PTOC_NO_AXIS)
        return begin_if(w->e, cores->index, PTOC_IS_EQUAL, tiler_int(w->t, 0));
    share = resolve(w->t, share);
    c->first[axis] = ptoc_mul(cores->index, share);
    bool opened = begin_if(w->e, c->first[axis], PTOC_IS_LESS, c->length[axis]);
    extent length = ptoc_min(share, ptoc_sub(c->length[axis], c->first[axis]));
    c->length[axis] = ptoc_emit_let_within(w->e, "length", length, 1, share->max);
    return opened;
}

static void cut_axes(writer *w, tiling *c, const team *cores, bool is_split)
{
    const ptoc_nest *n = w->n;
    const geometry *g = &w->g;
    ptoc_foreach_axis (axis, &n->space, n->parallel | n->reduction) {
        int64_t step = step_along(*g, axis);
        bool is_covered = (axis == g->column && g->holds_all_columns) || (g->band_rows && axis == g->band) ||
                          (axis == g->row && (n->reduction & ptoc_axis_bit(axis)) && c->length[axis]->max <= step);
        w->looped |= is_covered ? 0 : ptoc_axis_bit(axis);
        c->step[axis] = tiler_int(w->t, step);
        c->tiles[axis] = is_covered ? tiler_int(w->t, 1) : ptoc_ceil_div_int(c->length[axis], step);
    }
    ptoc_axes distributed = n->parallel & w->looped;
    if (!cores->is_group && !is_split && (distributed & ptoc_axis_bit(g->row)))
        balance(w, c, g->row, 1, 1);
    else if (!cores->is_group && !is_split && (distributed & ptoc_axis_bit(g->column)))
        balance(w, c, g->column, n->has_scan ? PER_BLOCK : SHORTEST_PIECE, columns_worth_a_core(n));
}

static void set_valid(writer *w, int axis, extent length)
{
    if (axis == w->g.column) {
        w->valid_columns = length;
        return;
    }
    w->valid_bands = length;
    w->valid_rows = ptoc_mul_int(length, max64(w->g.band_rows, 1));
}

/* Binds the axes to where a tile starts, and sets its valid extents. */
static void enter_tile(writer *w, const tiling *c, ptoc_axes axes, extent position)
{
    const ptoc_space *in = &w->n->space;
    for (int axis = in->count - 1; axis >= 0; axis--) {
        if (!(axes & ptoc_axis_bit(axis)))
            continue;
        bool is_outermost = !(axes & (ptoc_axis_bit(axis) - 1));
        extent done = ptoc_mul(is_outermost ? position : ptoc_mod(position, c->tiles[axis]), c->step[axis]);
        const char *name = axis == w->g.row ? "first_row" : axis == w->g.column ? "first_column" : "at";
        done = ptoc_emit_let_within(w->e, name, ptoc_equals_int(c->tiles[axis], 1) ? tiler_int(w->t, 0) : done, 0,
                                    c->length[axis]->max - 1);
        position = ptoc_div(position, c->tiles[axis]);
        bind_symbol(w->t, in->symbols[axis], ptoc_add(c->first[axis], done));
        if (axis != w->g.row && axis != w->g.column)
            continue;
        extent step = c->step[axis], valid = ptoc_min(step, ptoc_sub(c->length[axis], done));
        if (ptoc_is_constant(step) && ptoc_always_multiple(c->length[axis], step->min))
            valid = step;
        set_valid(w, axis, ptoc_emit_let_within(w->e, axis == w->g.row ? "rows" : "columns", valid, 1, step->max));
    }
}

/* Outside the loop over an axis, a tile is as long along it as the longest will be. */
static void leave_tile(writer *w, const tiling *c, ptoc_axes axes)
{
    ptoc_foreach_axis (axis, &w->n->space, axes) {
        bind_symbol(w->t, w->n->space.symbols[axis], c->first[axis]);
        if (axis != w->g.row && axis != w->g.column)
            continue;
        const char *name = axis == w->g.row ? "rows" : "columns";
        set_valid(w, axis,
                  has_axis(w->looped, axis) ? ptoc_min(c->step[axis], c->length[axis])
                                            : ptoc_emit_let_within(w->e, name, c->length[axis], 1, c->step[axis]->max));
    }
}

static bool is_inner_store(const writer *w, const ptoc_store *store)
{
    return (axes_of_store(w->n, store) & w->n->reduction & w->looped) != 0;
}

static bool is_reduced_in(const ptoc_node *each, int level)
{
    return each->is.kind == PTOC_NODE_REDUCE && each->level == level + 1;
}

static void add_targets(const writer *w, node_list *targets, const ptoc_store *store)
{
    ptoc_push(w->t->context, targets, store->value);
    if (store->index && !are_read_one_by_one(w->n, store->index, NULL, w->g.row, w->g.column))
        ptoc_push(w->t->context, targets, store->index);
}

static node_list targets_of_level(const writer *w, int level)
{
    node_list targets = {0};
    ptoc_foreach (each, &w->n->nodes)
        if (is_reduced_in(*each, level))
            ptoc_push(w->t->context, &targets, (*each)->is.operands[0]);
    ptoc_foreach (store, &w->n->stores)
        if (is_inner_store(w, store) && level_of_store(w, store) == level)
            add_targets(w, &targets, store);
    return targets;
}

/* `share` is NULL unless the nest is split. */
static void write_reduction_loop(writer *w, const tiling *c, int level, extent share)
{
    const ptoc_nest *n = w->n;
    node_list targets = targets_of_level(w, level);
    if (!targets.count)
        return;
    ptoc_foreach (each, &n->nodes)
        if (is_reduced_in(*each, level) && is_online(w, *each) && !maximum_of_sum(*each))
            begin_online_maximum(w, *each);
    hoist(w, &targets);
    count_uses(w, &targets);
    ptoc_axes axes = n->reduction & w->looped;
    extent first = tiler_int(w->t, 0), limit = product_of(w, c->tiles, axes);
    node_list running = {0};
    ptoc_foreach (each, &n->nodes) {
        if (is_reduced_in(*each, level) || ((*each)->is.kind == PTOC_NODE_SCAN && w->states[(*each)->id].uses)) {
            ptoc_push(w->t->context, &running, *each);
            begin_running(w, *each, share, limit->max);
        }
    }

    extent step = tiler_int(w->t, 1);
    if (share && w->t->module->is_batch_invariant && !n->has_scan) {
        /* Dealt in turn, a tile goes to the same share however many follow it. */
        first = share;
        step = w->shares;
    } else if (share) {
        first = ptoc_div(ptoc_mul(limit, share), w->shares);
        limit = ptoc_div(ptoc_mul(limit, ptoc_add_int(share, 1)), w->shares);
    }
    extent piece = ptoc_emit_for(w->e, "piece", first, limit, step);
    enter_tile(w, c, axes, piece);
    w->frequency = PER_INNER_TILE;
    ptoc_foreach (each, &n->nodes)
        if (is_reduced_in(*each, level))
            accumulate(w, *each);
    ptoc_foreach (store, &n->stores)
        if (is_inner_store(w, store) && level_of_store(w, store) == level)
            write_store(w, store);
    ptoc_foreach (each, &running)
        bank_running_sum(w, *each, ptoc_div(piece, step));
    forget(w, PER_INNER_TILE);
    w->frequency = PER_ITEM;
    ptoc_emit_end(w->e);
    leave_tile(w, c, axes);

    ptoc_foreach (each, &n->nodes) {
        if (!is_reduced_in(*each, level))
            continue;
        hold(w, *each, finish_reduction(w, *each));
        if (share)
            store_partial(w, *each, w->states[(*each)->id].value, share);
    }
}

static void write_outer_stores(writer *w)
{
    node_list targets = {0};
    ptoc_foreach (store, &w->n->stores)
        if (!is_inner_store(w, store))
            add_targets(w, &targets, store);
    count_uses(w, &targets);
    compute_breadth_first(w);
    ptoc_foreach (store, &w->n->stores)
        if (!is_inner_store(w, store))
            write_store(w, store);
}

static int ramp_length(const writer *w)
{
    int64_t length = 0;
    ptoc_foreach (each, &w->n->nodes) {
        const ptoc_scalar_op *is = &(*each)->is;
        if (is->kind == PTOC_NODE_LOAD)
            length = max64(length, ramp_for(w, is->from, *each));
        else if (is->kind == PTOC_NODE_INDEX || is->kind == PTOC_NODE_SCAN)
            length = max64(length, is->kind == PTOC_NODE_SCAN ? inner_shape(w) == BY_COLUMN
                                                              : shape_of(w, (*each)->axes) != UNIFORM);
    }
    ptoc_foreach (store, &w->n->stores)
        length = max64(length, store->index ? 0 : ramp_for(w, store->to, NULL));
    return length ? (int)max64(length, max64(w->g.columns, align_up(w->g.rows, FRACTAL))) : 0;
}

/* TCI waits after each repeat, so it makes only the first, which is then doubled. */
static void write_ramps(writer *w)
{
    int length = ramp_length(w);
    if (!length)
        return;
    extent zero = tiler_int(w->t, 0), one = tiler_int(w->t, 1);
    ptoc_tile ramp = whole_tile(claim_tile(w, (purpose){"ramp", PTOC_I32, 1}, 1, length, NULL, NULL)), first = ramp;
    first.columns = (int)min64(length, PER_REPEAT);
    write_iota(w, whole_tile(first));
    for (int done = first.columns; done < length; done *= 2) {
        extent more = tiler_int(w->t, min64(done, length - done));
        ptoc_emit(w->e, PTOC_TADDS, ptoc_tile_argument(tile_part(ramp, zero, done, 1, one, more)),
                  ptoc_tile_argument(tile_part(ramp, zero, 0, 1, one, more)), ptoc_constant_argument(done));
    }
    w->ramps[0].tile = ramp;

    bool counts_in_floats = false;
    ptoc_foreach (each, &w->n->nodes)
        counts_in_floats |= (*each)->is.kind == PTOC_NODE_INDEX && (*each)->is.dtype == PTOC_F32;
    if (!counts_in_floats)
        return;
    ramp.columns = (int)max64(w->g.columns, align_up(w->g.rows, FRACTAL));
    w->ramps[1].tile = whole_tile(claim_tile(w, (purpose){"ramp", PTOC_F32, 1}, 1, ramp.columns, NULL, NULL));
    convert_tile(w, w->ramps[1].tile, whole_tile(ramp), PTOC_CAST_RINT);
}

/* A plain copy can load when its turn comes, unless an earlier store may have replaced its source by then. */
static bool loads_for_itself(const writer *w, const ptoc_store *copy)
{
    if (copy->value->is.kind != PTOC_NODE_LOAD || w->looped || copy->index)
        return false;
    ptoc_foreach (store, &w->n->stores)
        if (store != copy && store->to.buffer->tensor == copy->value->is.from.buffer->tensor)
            return false;
    return true;
}

static void write_invariants(writer *w, int phase)
{
    write_ramps(w);
    node_list targets = phase == NOT_SPLIT ? (node_list){0} : targets_of_level(w, phase);
    ptoc_foreach (store, &w->n->stores) {
        if (phase == NOT_SPLIT && !loads_for_itself(w, store))
            add_targets(w, &targets, store);
        prepare_store(w, store);
    }
    hoist(w, &targets);
}

static void write_items(writer *w, const tiling *c, const team *cores)
{
    ptoc_axes axes = w->n->parallel & w->looped;
    extent items = product_of(w, c->tiles, axes), zero = tiler_int(w->t, 0), one = tiler_int(w->t, 1);
    bool loops = !ptoc_equals_int(items, 1);
    enter_tile(w, c, axes,
               loops ? ptoc_emit_for(w->e, "item", cores->is_group ? zero : cores->index, items,
                                     cores->is_group ? one : cores->count)
                     : zero);
    w->frequency = PER_ITEM;
    for (int level = 0; (w->n->reduction & w->looped) && level <= reduction_loops_of(w->n); level++)
        write_reduction_loop(w, c, level, NULL);
    write_outer_stores(w);
    end_if(w->e, loops);
}

/* Each core reduces a share of an item. A reduction's partial results are merged by the next launch. */
static void write_shares(writer *w, const tiling *c, const team *cores, int phase)
{
    ptoc_axes axes = w->n->parallel & w->looped;
    extent items = product_of(w, c->tiles, axes), zero = tiler_int(w->t, 0);
    extent shares = ptoc_min(ptoc_div(tiler_int(w->t, chip_lanes(w)), items), product_of(w, c->tiles, w->n->reduction));
    w->shares = ptoc_emit_let(w->e, "shares", ptoc_max_int(shares, 1));
    extent busy = targets_of_level(w, phase).count ? w->shares : tiler_int(w->t, 1);
    extent unit = ptoc_emit_for(w->e, "unit", cores->index, ptoc_mul(items, busy), cores->count);
    extent item = ptoc_emit_let(w->e, "item", ptoc_div(unit, busy)),
           share = ptoc_emit_let(w->e, "share", ptoc_mod(unit, busy));
    w->first_partial = ptoc_mul(item, w->shares);
    enter_tile(w, c, axes, item);
    w->frequency = PER_ITEM;
    write_reduction_loop(w, c, phase, share);
    if (phase == phases_of(w->n) - 1) {
        bool opened = begin_if(w->e, share, PTOC_IS_EQUAL, zero);
        write_outer_stores(w);
        end_if(w->e, opened);
    }
    ptoc_emit_end(w->e);
}

int phases_of(const ptoc_nest *n)
{
    return levels_of(n) + 1;
}

void write_loops(tiler *t, ptoc_emitter *e, const ptoc_nest *n, geometry g, const team *cores,
                 ptoc_loop_buffer *const *partials, int phase)
{
    extent one = tiler_int(t, 1);
    writer w = {.t = t, .n = n, .e = e, .g = g, .valid_rows = one, .valid_columns = one};
    w.is_in_place = !cores->is_group || !t->is_in_recurrence;
    w.promised_run = cores->is_group ? NULL : new_promised_run(t);
    w.states = ptoc_new_array(t->context, node_state, n->nodes.count);
    w.interleavings = ptoc_new_array(t->context, ptoc_tile, n->stores.count);
    for (int id = 0; partials && id < n->nodes.count; id++)
        w.states[id].partials = partials[id];

    tiling c;
    ptoc_foreach_axis (axis, &n->space, ~0U) {
        c.first[axis] = tiler_int(t, 0);
        c.length[axis] = resolve(t, n->space.lengths[axis]);
        if (c.length[axis]->min < 1)
            c.length[axis] = let_positive(e, "length", c.length[axis]);
    }
    bool opened = cores->is_group && take_share(&w, &c, cores);
    w.band_length = g.band_rows ? c.length[g.band] : NULL;
    cut_axes(&w, &c, cores, phase != NOT_SPLIT);
    if (t->lanes_dealt && !cores->is_group && phase == NOT_SPLIT && !t->is_measuring)
        assign(e, t->lanes_dealt,
               ptoc_mod(ptoc_add(t->lanes_dealt, product_of(&w, c.tiles, n->parallel & w.looped)), cores->count));
    /* Idle cores must not so much as read: the one at work may write in place. */
    extent items = product_of(&w, c.tiles, n->parallel & w.looped);
    if (!cores->is_group && phase == NOT_SPLIT && ptoc_equals_int(items, 1))
        opened = begin_if(e, cores->index, PTOC_IS_EQUAL, tiler_int(t, 0));
    else if (!cores->is_group && phase == NOT_SPLIT && (t->lanes_dealt || t->options->single_launch))
        opened = begin_if(e, cores->index, PTOC_IS_LESS, items); /* they have other work to go on to */
    if (phase == NOT_SPLIT && (n->reduction & w.looped))
        w.n = n = with_online_sums(e->module->context, n);
    w.reads_once = !(n->reduction & w.looped) || reduction_loops_of(n) == 1;
    leave_tile(&w, &c, n->parallel | n->reduction);
    write_invariants(&w, phase);
    if (phase == NOT_SPLIT)
        write_items(&w, &c, cores);
    else
        write_shares(&w, &c, cores, phase);
    end_if(e, opened);
}
