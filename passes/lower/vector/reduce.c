/* Reductions: within a tile, across the tiles of a reduction loop, and across the cores of a split nest. */
#include "passes/lower/vector/writer.h"

/* Equal terms all round the same way, by up to 2^-24 of the sum each. So a running sum starts afresh after this many,
 * which keeps its error below 1e-4. */
enum { LONGEST_RUN = 1024 };

/* `length` of the rows or columns of a tile, from `first` on. */
static ptoc_tile band(ptoc_tile tile, bool of_rows, int first, extent length)
{
    ptoc_context *context = tile.offset->context;
    if (of_rows)
        return tile_part(tile, ptoc_int(context, first), 0, tile.rows - first, length, tile.valid_columns);
    return tile_part(tile, ptoc_int(context, 0), first, tile.rows, tile.valid_rows, length);
}

/* Combines what lies beyond `half` of a tile's rows or columns into its start. */
static void fold_far_half(writer *w, ptoc_opcode opcode, ptoc_tile tile, bool of_rows, int half, extent length)
{
    bool opened = begin_if(w->e, tiler_int(w->t, half), PTOC_IS_LESS, length);
    extent beyond = ptoc_emit_let_within(w->e, "beyond", ptoc_add_int(length, -half), 1, half);
    ptoc_tile near = band(tile, of_rows, 0, beyond);
    emit_binary(w, opcode, near, near, band(tile, of_rows, half, beyond));
    end_if(w->e, opened);
}

static ptoc_tile band_at(ptoc_tile tile, bool of_rows, extent first, extent length)
{
    if (ptoc_is_constant(first))
        return band(tile, of_rows, (int)first->min, length);
    if (!of_rows)
        return columns_of(tile, first, length);
    return tile_part(tile, first, 0, (int)max64(length->max, 1), length, tile.valid_columns);
}

/* `to` gets the first `near` rows or columns of `from`, combined with the rest. Only what has no partner is copied.
 * Where there is a rest, `middle` equals `near`, and is known to be aligned. */
static void fold_pairs(writer *w, ptoc_opcode opcode, ptoc_tile to, ptoc_tile from, bool of_rows, extent near,
                       extent middle)
{
    extent length = of_rows ? from.valid_rows : from.valid_columns, zero = tiler_int(w->t, 0);
    extent beyond = ptoc_emit_let_within(w->e, "beyond", ptoc_sub(length, near), 0, near->max);
    /* Tiles of two pitches cannot be added into a third. */
    bool adds_in_place = opcode == PTOC_TADD && to.rows > 1 && to.columns != from.columns;
    int alignment = of_rows ? 1 : PER_BLOCK;
    extent paired = adds_in_place ? zero : ptoc_mul_int(ptoc_div_int(beyond, alignment), alignment);
    if (ptoc_decide((ptoc_condition){paired, PTOC_IS_LESS, near}) != PTOC_NEVER) {
        bool opened = begin_if(w->e, paired, PTOC_IS_LESS, near);
        paired = ptoc_emit_let_within(w->e, "paired", paired, 0, near->max - 1);
        extent single = ptoc_emit_let_within(w->e, "single", ptoc_sub(near, paired), 1, near->max);
        copy_tile(w, band_at(to, of_rows, paired, single), band_at(from, of_rows, paired, single));
        end_if(w->e, opened);
    }
    bool opened = begin_if(w->e, zero, PTOC_IS_LESS, beyond);
    beyond = ptoc_emit_let_within(w->e, "pairs", beyond, 1, near->max);
    emit_binary(w, opcode, band(to, of_rows, 0, beyond), band(adds_in_place ? to : from, of_rows, 0, beyond),
                band_at(from, of_rows, middle, beyond));
    end_if(w->e, opened);
}

/* The first fold of a tile that must stay as it is, at `middle`. Returns what is left. */
static extent fold_into_fresh(writer *w, ptoc_opcode opcode, ptoc_tile to, ptoc_tile from, bool of_rows, extent middle)
{
    extent length = of_rows ? from.valid_rows : from.valid_columns, one = tiler_int(w->t, 1);
    extent near = ptoc_emit_let_within(w->e, "near", ptoc_min(middle, length), 1, of_rows ? to.rows : to.columns);
    /* The library takes such long rows one at a time anyway, and alone they have no pitch to differ in. */
    bool is_by_rows = !of_rows && from.rows > 1 && from.columns > WIDEST_STRIDED;
    if (is_by_rows) {
        extent row = ptoc_emit_for(w->e, "row", tiler_int(w->t, 0), from.valid_rows, one);
        to = tile_part(to, row, 0, 1, one, to.valid_columns);
        from = tile_part(from, row, 0, 1, one, from.valid_columns);
    }
    fold_pairs(w, opcode, to, from, of_rows, near, middle);
    end_if(w->e, is_by_rows);
    return near;
}

static ptoc_tile claim_half(writer *w, ptoc_tile of, bool of_rows, int half)
{
    return claim_tile(w, (purpose){"folded", of.dtype, 1}, of_rows ? half : of.rows, of_rows ? of.columns : half,
                      of.valid_rows, of.valid_columns);
}

/* Halves a tile's rows or columns until at most `goal` are left. Whole-tile operations beat the library's
 * reductions, which have a barrier for each row or repeat, and they sum pairwise. */
static ptoc_tile fold(writer *w, ptoc_opcode opcode, held a, bool of_rows, int goal)
{
    ptoc_tile tile = a.tile;
    bool may_overwrite = a.is_spent;
    extent length = of_rows ? tile.valid_rows : tile.valid_columns;
    for (int64_t size = min64(length->max, of_rows ? tile.rows : tile.columns); size > goal;) {
        int half = (int)align_up((size + 1) / 2, goal);
        if (may_overwrite) {
            fold_far_half(w, opcode, tile, of_rows, half, length);
            length = ptoc_min_int(length, half);
        } else {
            tile = claim_half(w, tile, of_rows, half);
            length =
                fold_into_fresh(w, opcode, tile, a.tile, of_rows, ptoc_round_up(ptoc_ceil_div_int(length, 2), goal));
        }
        may_overwrite = true;
        size = half;
    }
    return band(tile, of_rows, 0, length);
}

/* The same at powers of two, so that the pairs do not move with the valid length or with the tile's size. More zeros at
 * the end then change no sum. */
static ptoc_tile fold_in_fixed_order(writer *w, held a, bool of_rows, int goal)
{
    ptoc_tile tile = a.tile;
    extent length = of_rows ? tile.valid_rows : tile.valid_columns;
    int half = goal;
    while (2 * (int64_t)half < min64(length->max, of_rows ? tile.rows : tile.columns))
        half *= 2;
    if (length->max <= goal || (of_rows ? tile.rows : tile.columns) <= goal)
        return tile;
    for (bool may_overwrite = a.is_spent; half >= goal; half /= 2, may_overwrite = true) {
        if (may_overwrite) {
            fold_far_half(w, PTOC_TADD, tile, of_rows, half, length);
        } else {
            tile = claim_half(w, tile, of_rows, half);
            fold_into_fresh(w, PTOC_TADD, tile, a.tile, of_rows, tiler_int(w->t, half));
        }
        length = ptoc_min_int(length, half);
    }
    return band(tile, of_rows, 0, length);
}

/* A constant length has only one order anyway. */
static bool needs_fixed_order(const writer *w, ptoc_opcode opcode, held a, int axis)
{
    return w->t->module->is_batch_invariant && opcode == PTOC_TADD && a.tile.dtype == PTOC_F32 &&
           !ptoc_is_constant(w->n->space.lengths[axis]);
}

/* The library's order may follow the valid length, so it always gets one whole repeat. */
static ptoc_tile padded_to_a_repeat(writer *w, ptoc_tile from)
{
    extent all = tiler_int(w->t, PER_REPEAT);
    ptoc_tile padded = claim_tile(w, (purpose){"padded", from.dtype, 1}, from.rows, PER_REPEAT, from.valid_rows, all);
    fill_tile(w, padded, ptoc_constant_argument(0));
    ptoc_tile start = band(padded, false, 0, from.valid_columns);
    emit_binary(w, PTOC_TADD, start, start, from);
    return padded;
}

/* The library would finish each row of integers on the scalar pipe. */
static void reduce_turned(writer *w, ptoc_opcode opcode, ptoc_tile result, ptoc_tile from)
{
    purpose use = {"folded", from.dtype, 1};
    ptoc_tile blocks =
        claim_tile(w, use, (int)align_up(from.rows, FRACTAL), PER_BLOCK, from.valid_rows, from.valid_columns);
    copy_tile(w, blocks, from);
    ptoc_tile row = fold(w, opcode, (held){.tile = transposed_tile(w, use, blocks), .is_spent = true}, true, 1);
    row.rows = 1;
    copy_tile(w, result, row);
}

static void emit_row_reduction(writer *w, ptoc_opcode opcode, ptoc_tile result, ptoc_tile from, int scratch_elements)
{
    ptoc_tile scratch = whole_tile(claim_tile(w, (purpose){"scratch", from.dtype, 1}, 1, scratch_elements, NULL, NULL));
    ptoc_emit(w->e,
              opcode == PTOC_TADD   ? PTOC_TROWSUM
              : opcode == PTOC_TMAX ? PTOC_TROWMAX
                                    : PTOC_TROWMIN,
              ptoc_tile_argument(as_column(result)), ptoc_tile_argument(from), ptoc_tile_argument(scratch));
}

/* In the shapes that the library is fast for. Rows that are not valid give results that are not either. */
static void reduce_in_bands(writer *w, ptoc_opcode opcode, ptoc_tile result, ptoc_tile from, int height)
{
    extent one = tiler_int(w->t, 1), rows = tiler_int(w->t, height);
    for (int first = 0; first < from.rows; first += height) {
        bool opened = begin_if(w->e, tiler_int(w->t, first), PTOC_IS_LESS, from.valid_rows);
        ptoc_tile to = tile_part(result, tiler_int(w->t, 0), first, 1, one, rows);
        to.columns = height;
        emit_row_reduction(w, opcode, to, whole_tile(tile_part(from, tiler_int(w->t, first), 0, height, rows, rows)),
                           PTOC_FAST_REDUCTION_SCRATCH_BYTES / sizeof(float));
        end_if(w->e, opened);
    }
}

static held reduce_columns(writer *w, purpose use, ptoc_opcode opcode, held a)
{
    held result = claim_shape(w, use, a.shape == FULL ? BY_ROW : UNIFORM);
    if (use.dtype != PTOC_F32) {
        reduce_turned(w, opcode, result.tile, fold(w, opcode, a, false, PER_BLOCK));
        return result;
    }
    if (needs_fixed_order(w, opcode, a, a.shape == BY_ROW ? w->g.row : w->g.column)) {
        emit_row_reduction(w, opcode, result.tile, padded_to_a_repeat(w, fold_in_fixed_order(w, a, false, PER_REPEAT)),
                           PER_REPEAT);
        return result;
    }
    int height = (int)ptoc_fast_reduction_rows(w->t->chip->arch, a.tile.columns);
    ptoc_condition is_full = {a.tile.valid_columns, PTOC_IS_EQUAL, tiler_int(w->t, a.tile.columns)};
    ptoc_verdict is_fast = height && a.tile.rows % height == 0 ? ptoc_decide(is_full) : PTOC_NEVER;
    if (is_fast == PTOC_SOMETIMES)
        ptoc_emit_if(w->e, is_full.left, is_full.relation, is_full.right);
    if (is_fast != PTOC_NEVER)
        reduce_in_bands(w, opcode, result.tile, a.tile, height);
    if (is_fast == PTOC_SOMETIMES)
        ptoc_emit_else(w->e);
    if (is_fast != PTOC_ALWAYS)
        emit_row_reduction(w, opcode, result.tile, fold(w, opcode, a, false, PER_REPEAT), PER_REPEAT);
    end_if(w->e, is_fast == PTOC_SOMETIMES);
    return result;
}

held reduce_tile(writer *w, purpose use, ptoc_opcode opcode, held a, tile_shape over)
{
    purpose on_the_way = {use.name, use.dtype, 1};
    a = broadcast(w, on_the_way, a, a.shape | over);
    if (a.shape == FULL && (over & BY_ROW)) {
        ptoc_tile folded = needs_fixed_order(w, opcode, a, w->g.row) ? fold_in_fixed_order(w, a, true, 1)
                                                                     : fold(w, opcode, a, true, 1);
        folded.rows = 1;
        a = (held){.tile = folded, .shape = BY_COLUMN, .is_spent = a.is_spent || folded.buffer != a.tile.buffer};
        over &= BY_COLUMN;
    }
    if (over)
        return reduce_columns(w, use, opcode, a);
    /* The result must not keep a whole tile alive, nor share a buffer with a value that may yet be written over. */
    held result = claim_shape(w, use, a.shape);
    copy_tile(w, flat_tile(result.tile), flat_tile(a.tile));
    return result;
}

tile_shape inner_shape(const writer *w)
{
    return shape_of(w, w->n->reduction);
}

/* Wherever a scan has rows it has a full tile, even if that is one column wide. */
static tile_shape running_shape(const writer *w, const ptoc_node *each)
{
    if (w->n->has_scan && (inner_shape(w) & BY_ROW))
        return each->is.kind == PTOC_NODE_SCAN ? BY_COLUMN : FULL;
    return shape_of(w, each->is.kind == PTOC_NODE_SCAN || is_online(w, each) ? w->n->parallel : ~0U);
}

/* A reduction keeps a running value for each element of a tile, and reduces that tile once, after the reduction loop.
 */
void begin_running(writer *w, const ptoc_node *each, extent share, int64_t max_tiles)
{
    purpose use = {"running", each->is.dtype, 1};
    bool follows_shares = share && each->is.kind == PTOC_NODE_SCAN;
    held running = follows_shares ? merge_partials(w, each->is.operands[1], use, share)
                                  : claim_shape(w, use, running_shape(w, each));
    if (!follows_shares)
        fill_tile(w, running.tile, ptoc_constant_argument(identity_of(each)));
    running.shape = running_shape(w, each);
    node_state *state = &w->states[each->id];
    state->running = running;
    state->banked = (ptoc_tile){0};
    bool is_sum = each->is.kind == PTOC_NODE_SCAN || each->is.opcode == PTOC_TADD;
    if (is_sum && use.dtype == PTOC_F32 && max_tiles > LONGEST_RUN) {
        state->banked = claim_tile(w, (purpose){"banked", use.dtype, 1}, running.tile.rows, running.tile.columns,
                                   running.tile.valid_rows, running.tile.valid_columns);
        fill_tile(w, state->banked, ptoc_constant_argument(identity_of(each)));
    }
}

void bank_running_sum(writer *w, const ptoc_node *each, extent piece)
{
    const node_state *state = &w->states[each->id];
    if (!state->banked.buffer)
        return;
    ptoc_emit_if(w->e, ptoc_mod_int(piece, LONGEST_RUN), PTOC_IS_EQUAL, tiler_int(w->t, LONGEST_RUN - 1));
    emit_binary(w, PTOC_TADD, state->banked, state->banked, state->running.tile);
    fill_tile(w, state->running.tile, ptoc_constant_argument(identity_of(each)));
    ptoc_emit_end(w->e);
}

held running_now(writer *w, const ptoc_node *each)
{
    held running = w->states[each->id].running;
    if (running.shape == FULL)
        running.tile.valid_rows = w->valid_rows;
    if (running.shape != UNIFORM)
        running.tile.valid_columns = running.shape == BY_ROW ? w->valid_rows : w->valid_columns;
    return running;
}

void accumulate(writer *w, const ptoc_node *reduction)
{
    held running = running_now(w, reduction), element = take(w, reduction->is.operands[0]);
    w->e->location = reduction->location;
    purpose use = {"element", reduction->is.dtype, 1};
    if (is_online(w, reduction))
        element = reduce_tile(w, use, reduction->is.opcode, element, inner_shape(w));
    element = broadcast(w, use, element, running.shape);
    emit_binary(w, reduction->is.opcode, running.tile, running.tile, element.tile);
    if (is_online(w, reduction) && !maximum_of_sum(reduction))
        rescale_online_sums(w, reduction);
}

held finish_reduction(writer *w, const ptoc_node *reduction)
{
    w->e->location = reduction->location;
    purpose use = {reduction->name ? reduction->name : "reduced", reduction->is.dtype, 1};
    const node_state *state = &w->states[reduction->id];
    if (state->banked.buffer)
        emit_binary(w, PTOC_TADD, state->running.tile, state->running.tile, state->banked);
    /* This changes only a row of -inf, whose sum is NaN. The shares of a split nest are rebased when they are merged.
     */
    const ptoc_node *maximum = maximum_of_sum(reduction);
    if (maximum && !state->partials)
        rebase_online_sum(w, reduction, state->running.tile, w->states[maximum->id].value,
                          w->states[maximum->id].value);
    return reduce_tile(w, use, reduction->is.opcode, state->running,
                       is_online(w, reduction) ? UNIFORM : inner_shape(w));
}

static ptoc_window partial_window(writer *w, const ptoc_node *reduction, ptoc_tile tile, extent share)
{
    ptoc_loop_buffer *partials = w->states[reduction->id].partials;
    int64_t size = (int64_t)tile.rows * tile.columns;
    ptoc_window window =
        window_at(w->t, (ptoc_address){partials, 0, ptoc_mul_int(ptoc_add(w->first_partial, share), size)});
    window.rows = tile.valid_rows;
    window.columns = tile.valid_columns;
    window.stride = tiler_int(w->t, tile.columns);
    return window;
}

void store_partial(writer *w, const ptoc_node *reduction, held value, extent share)
{
    ptoc_emit(w->e, PTOC_TSTORE, ptoc_window_argument(partial_window(w, reduction, value.tile, share)),
              ptoc_tile_argument(value.tile));
}

static held load_partial(writer *w, const ptoc_node *reduction, extent share)
{
    held partial = claim_shape(w, (purpose){"partial", reduction->is.dtype, w->g.slots}, shape_of(w, w->n->parallel));
    ptoc_emit(w->e, PTOC_TLOAD, ptoc_tile_argument(partial.tile),
              ptoc_window_argument(partial_window(w, reduction, partial.tile, share)));
    return partial;
}

/* In the order of the shares, so that every run gives the same bits. */
held merge_partials(writer *w, const ptoc_node *reduction, purpose use, extent limit)
{
    const ptoc_node *maximum = maximum_of_sum(reduction);
    if (maximum && !w->states[maximum->id].is_held)
        hold(w, maximum, merge_partials(w, maximum, (purpose){"maximum", PTOC_F32, 1}, limit));
    held total = claim_shape(w, use, shape_of(w, w->n->parallel));
    fill_tile(w, total.tile, ptoc_constant_argument(identity_of(reduction)));
    extent share = ptoc_emit_for(w->e, "share", tiler_int(w->t, 0), limit, tiler_int(w->t, 1));
    ptoc_tile partial = load_partial(w, reduction, share).tile;
    if (maximum)
        rebase_online_sum(w, reduction, partial, load_partial(w, maximum, share), w->states[maximum->id].value);
    emit_binary(w, reduction->is.opcode, total.tile, total.tile, partial);
    ptoc_emit_end(w->e);
    return total;
}
