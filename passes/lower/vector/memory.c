/* Loads and stores of a vector nest, for every pattern of strides. */
#include "passes/lower/vector/bands.h"
#include "passes/lower/vector/bounds.h"
#include "passes/lower/vector/direct.h"
#include "passes/lower/vector/nibbles.h"
#include "passes/lower/vector/resident.h"

static ptoc_tile converted(writer *w, purpose use, ptoc_tile from, ptoc_rounding rounding)
{
    ptoc_tile to = claim_tile(w, use, from.rows, from.columns, from.valid_rows, from.valid_columns);
    convert_tile(w, to, from, rounding);
    return to;
}

/* One-byte types go by way of f16, unless they are floats that the chip converts. */
ptoc_tile widened(writer *w, const ptoc_node *load, purpose use, ptoc_tile from, int columns)
{
    if (from.dtype == use.dtype)
        return from;
    if (load && load->is.dtype == PTOC_F32 && ptoc_is_small_float(load->is.from.buffer->dtype))
        from.dtype = load->is.from.buffer->dtype;
    else if (ptoc_dtype_bytes(from.dtype) == 1 && use.dtype != PTOC_F16)
        from = converted(w, (purpose){use.name, PTOC_F16, 1}, from, PTOC_CAST_NONE);
    ptoc_tile to = claim_tile(w, use, from.rows, columns, from.valid_rows, from.valid_columns);
    convert_tile(w, to, from, ptoc_is_float(use.dtype) ? PTOC_CAST_NONE : PTOC_CAST_RINT);
    return to;
}

/* In the type of the store's windows. */
static ptoc_tile narrowed(writer *w, const ptoc_store *store, ptoc_tile from, ptoc_dtype dtype)
{
    const ptoc_loop_buffer *to = store->to.buffer;
    if (from.dtype == dtype)
        return from;
    bool is_native = ptoc_is_small_float(to->dtype) && store->value->is.dtype == PTOC_F32;
    if (!is_native && ptoc_dtype_bytes(dtype) == 1 && from.dtype != PTOC_F16)
        from = converted(w, (purpose){to->tensor->name, PTOC_F16, 1}, from, PTOC_CAST_RINT);
    ptoc_tile tile = converted(w, (purpose){to->tensor->name, is_native ? to->dtype : dtype, w->g.slots}, from,
                               dtype == PTOC_I64 ? PTOC_CAST_NONE : PTOC_CAST_RINT);
    tile.dtype = dtype;
    return tile;
}

/* Only the compute types are rearranged on chip. */
static held in_type(writer *w, purpose use, held value)
{
    if (value.is_number || value.tile.dtype == use.dtype)
        return value;
    held other = claim_shape(w, use, value.shape);
    convert_tile(w, other.tile, value.tile, use.dtype == PTOC_F32 ? PTOC_CAST_NONE : PTOC_CAST_RINT);
    return other;
}

static extent stride_of(writer *w, ptoc_address at, int axis)
{
    return resolve(w->t, ptoc_stride_along(&w->n->space, at.offset, axis));
}

ptoc_window window_of_access(writer *w, ptoc_address at)
{
    ptoc_window window = window_at(w->t, at);
    ptoc_foreach (store, &w->n->stores)
        ptoc_foreach (each, &w->n->nodes)
            window.is_in_place |=
                w->is_in_place && !at.buffer->loop && store->to.buffer == at.buffer && reads_target_of(*each, store);
    return window;
}

transfer direct_transfer(writer *w, ptoc_address at, tile_shape shape)
{
    transfer direct = {window_of_access(w, at), 1, PER_BLOCK};
    if (shape == BY_ROW) {
        direct.columns = (int)align_up(w->g.rows, FRACTAL);
        direct.window.columns = w->valid_rows;
    } else if (shape != UNIFORM) {
        direct.columns = w->g.columns;
        direct.window.columns = w->valid_columns;
    }
    direct.window.stride = direct.window.columns;
    if (shape == FULL) {
        direct.rows = w->g.rows;
        direct.window.rows = w->valid_rows;
        direct.window.stride = stride_of(w, at, w->g.row);
    }
    return direct;
}

/* Rows become columns. A vector becomes one element to a row, and so to a block. */
transfer transposed_transfer(writer *w, ptoc_address at, tile_shape shape)
{
    transfer direct = direct_transfer(w, at, shape), turned = direct;
    turned.rows = direct.columns;
    turned.columns = (int)align_up(direct.rows, PER_BLOCK);
    turned.window.rows = direct.window.columns;
    turned.window.columns = direct.window.rows;
    turned.window.stride = stride_of(w, at, shape == BY_ROW ? w->g.row : w->g.column);
    return turned;
}

ptoc_tile claim_staging(writer *w, const transfer *of)
{
    purpose staging = {of->window.tensor->name, of->window.dtype, w->g.slots};
    if (!ptoc_is_packed(staging.dtype))
        return claim_tile(w, staging, of->rows, of->columns, of->window.rows, of->window.columns);
    staging.dtype = PTOC_U8;
    return claim_tile(w, staging, of->rows, (of->columns + 1) / 2, of->window.rows,
                      ptoc_ceil_div_int(of->window.columns, 2));
}

/* Rows that adjoin both in memory and on chip go as one burst. */
static void join_rows(ptoc_tile *tile, ptoc_window *window)
{
    if (tile->rows == 1 || window->stride != window->columns || !ptoc_equals_int(window->columns, tile->columns))
        return;
    *tile = flat_tile(*tile);
    window->rows = tile->valid_rows;
    window->columns = window->stride = tile->valid_columns;
}

void load_from_memory(writer *w, const ptoc_node *load, ptoc_tile tile, ptoc_window window)
{
    if (load->is.pages) {
        page_part part = begin_pages(w->t, w->e, load->is.from, load->is.pages, &window, window.rows);
        window.offset = ptoc_add(window.offset, ptoc_mul(part.first, window.stride));
        window.rows = part.count;
        tile = tile_part(tile, part.first, 0, (int)min64(tile.rows, part.count->max), part.count, tile.valid_columns);
    }
    if (ptoc_is_packed(window.dtype))
        window = window_of_bytes(window);
    join_rows(&tile, &window);
    bool reads_once = w->reads_once && load->axes == (w->n->parallel | w->n->reduction);
    emit_load(w->t, w->e, tile, window, load->is.from.buffer, reads_once ? tiler_int(w->t, 1) : NULL);
    end_if(w->e, load->is.pages);
}

ptoc_tile load_transfer(writer *w, const ptoc_node *load, const transfer *of)
{
    if (state_of(w->t, load->is.from.buffer)->resident)
        return load_resident(w, load, of);
    if (state_of(w->t, load->is.from.buffer)->direct) {
        purpose use = {of->window.tensor->name, of->window.dtype, w->states[load->id].is_stored ? w->g.slots : 1};
        ptoc_tile copy = claim_tile(w, use, of->rows, of->columns, of->window.rows, of->window.columns);
        receive_directly(w, copy, load->is.from);
        return copy;
    }
    if (ptoc_is_packed(of->window.dtype))
        return load_nibbles(w, load, of);
    ptoc_tile staging = claim_staging(w, of);
    load_from_memory(w, load, staging, of->window);
    return staging;
}

held turned_back(writer *w, const ptoc_node *load, purpose use, ptoc_tile staging, const transfer *of, tile_shape shape)
{
    ptoc_tile tile = transposed_tile(w, use, widened(w, load, (purpose){use.name, use.dtype, 1}, staging, of->columns));
    tile.rows = shape == FULL ? tile.rows : 1;
    return (held){.tile = tile, .shape = shape};
}

/* All that lies from the first element of a span to its last. */
static transfer span_transfer(writer *w, ptoc_address at, access_span s)
{
    tile_shape shape = shape_of(w, ptoc_axes_of(&w->n->space, at.offset));
    at.offset = ptoc_add_int(at.offset, -s.position);
    transfer all = direct_transfer(w, at, shape);
    all.columns *= s.step;
    all.window.columns = ptoc_add_int(ptoc_mul_int(all.window.columns, s.step), s.width - s.step);
    all.window.stride = shape == FULL ? all.window.stride : all.window.columns;
    return all;
}

static ptoc_tile load_widened(writer *w, const ptoc_node *load, purpose use, const transfer *of, int skipped)
{
    return has_bounds(load) ? load_within_bounds(w, load, use, of, skipped)
                            : widened(w, load, use, load_transfer(w, load, of), of->columns);
}

static held load_picked(writer *w, const ptoc_node *load, purpose use, tile_shape shape)
{
    access_span s = span_of(w->n, load->is.from, load, w->g.column);
    node_state *leader = &w->states[s.leader];
    transfer all = span_transfer(w, load->is.from, s);
    if (!leader->has_span || leader->span.rows != all.rows || leader->span.valid_rows != all.window.rows) {
        leader->span = load_widened(w, load, (purpose){use.name, use.dtype, 1}, &all, s.position);
        leader->has_span = true;
        leader->span_read = w->frequency;
    }
    purpose of_positions = {"position", PTOC_I32, 1};
    held picked = claim_shape(w, use, shape), ramp = {.tile = ramp_like(w, picked.tile, PTOC_I32), .shape = shape};
    held positions = claim_shape(w, of_positions, shape);
    ptoc_argument flat = ptoc_tile_argument(flat_tile(positions.tile));
    ptoc_emit(w->e, PTOC_TMULS, flat, ptoc_tile_argument(flat_tile(ramp.tile)), ptoc_constant_argument(s.step));
    if (s.position)
        ptoc_emit(w->e, PTOC_TADDS, flat, flat, ptoc_constant_argument(s.position));
    gather_tile(w, flat_tile(picked.tile), leader->span, flat.tile);
    return picked;
}

static held load_as(writer *w, const ptoc_node *load, purpose use, access_kind kind)
{
    ptoc_address at = load->is.from;
    tile_shape shape = shape_of(w, load->axes);
    if (load->is.lookup) {
        held ids = take_ids(w, load->is.operands[0], load);
        if (kind == ACCESS_ROW_LOOKUP)
            return load_row_by_row(w, load, use, ids);
        if (kind == ACCESS_TILE_LOOKUP)
            return load_and_gather(w, load, use, ids);
        bind_lookup(w, load, ids, tiler_int(w->t, 0));
    }
    if (kind == ACCESS_PICKED)
        return load_picked(w, load, use, shape);
    if (kind == ACCESS_TRANSPOSED) {
        transfer turned = transposed_transfer(w, at, shape);
        return turned_back(w, load, use, load_transfer(w, load, &turned), &turned, shape);
    }
    transfer direct = direct_transfer(w, at, shape);
    return (held){.tile = load_widened(w, load, use, &direct, 0), .shape = shape};
}

static held load_alone(writer *w, const ptoc_node *load, purpose use)
{
    access_kind kind = access_of(w->n, load->is.from, load, w->g.row, w->g.column);
    bool is_as_it_lies = kind == ACCESS_DIRECT || (kind == ACCESS_ROW_LOOKUP && shape_of(w, load->axes) == FULL);
    if (is_as_it_lies || use.dtype == compute_type_of(use.dtype))
        return load_as(w, load, use, kind);
    return in_type(w, use, load_as(w, load, (purpose){use.name, PTOC_F32, 1}, kind));
}

/* Some instructions read whole repeats, so the lowest member may need spare rows below it. */
static writer with_halo(const writer *w, access_halo halo)
{
    writer taller = *w;
    taller.g.rows += halo.extra_rows + (w->g.columns % PER_REPEAT ? (PER_REPEAT - 1) / w->g.columns + 1 : 0);
    taller.valid_rows = ptoc_add_int(w->valid_rows, halo.extra_rows);
    return taller;
}

static held load_from_halo(writer *w, const ptoc_node *load, purpose use, access_halo halo)
{
    node_state *top = &w->states[halo.top->id];
    if (!top->has_halo) {
        writer taller = with_halo(w, halo);
        top->halo = load_alone(&taller, halo.top, (purpose){use.name, use.dtype, 1}).tile;
        top->has_halo = true;
        top->halo_read = w->frequency;
    }
    w->states[load->id].is_borrowed = true;
    return (held){tile_part(top->halo, tiler_int(w->t, halo.row), 0, w->g.rows, w->valid_rows, w->valid_columns), FULL};
}

static held load_number(writer *w, const ptoc_node *load, purpose use)
{
    ptoc_window element = window_at(w->t, load->is.from);
    ptoc_register *reg = ptoc_new(w->e->module->context, ptoc_register);
    *reg = (ptoc_register){ptoc_intern_string(w->t->context, use.name), element.dtype};
    ptoc_emit(w->e, PTOC_GET_VALUE, ptoc_window_argument(element), ptoc_extent_argument(tiler_int(w->t, 0)))->reg = reg;
    return number((ptoc_argument){.kind = PTOC_ARGUMENT_REGISTER, .reg = reg});
}

held load_node_tile(writer *w, const ptoc_node *load, purpose use)
{
    if (has_bands(w, load->axes)) {
        writer by_bands = with_bands_as_rows(w, load->axes);
        return as_bands(w, broadcast(&by_bands, use, load_node_tile(&by_bands, load, use), FULL), load->axes);
    }
    if (is_loaded_as_number(w->g, load))
        return load_number(w, load, use);
    access_halo halo = halo_of(w->n, load, w->g.row, w->g.column);
    return halo.members > 1 ? load_from_halo(w, load, use, halo) : load_alone(w, load, use);
}

void store_tile(writer *w, ptoc_tile tile, ptoc_window window)
{
    join_rows(&tile, &window);
    ptoc_emit(w->e, PTOC_TSTORE, ptoc_window_argument(window), ptoc_tile_argument(tile));
}

static void emit_store(writer *w, ptoc_tile tile, const ptoc_store *store, ptoc_window window)
{
    ptoc_address to = store->to;
    held ids = store->index ? take_ids(w, store->index, NULL) : (held){0};
    load_before_writing(w, store);
    if (store->index)
        store_at_ids(w, store, tile, window, ids);
    else if (state_of(w->t, to.buffer)->resident)
        store_resident(w, tile, to.buffer, window);
    else if (state_of(w->t, to.buffer)->direct)
        send_directly(w, tile, to);
    else
        store_tile(w, tile, window);
}

static bool copies_directly(writer *w, const ptoc_store *store, tile_shape shape)
{
    const ptoc_node *load = store->value;
    const node_state *state = &w->states[load->id];
    return load->is.kind == PTOC_NODE_LOAD && !has_bounds(load) && !state->is_held && state->uses == 1 &&
           shape_of(w, load->axes) == shape && load->is.from.buffer->dtype == store->to.buffer->dtype &&
           (!load->is.lookup || shape == FULL) &&
           access_of(w->n, load->is.from, load, w->g.row, w->g.column) ==
               (load->is.lookup ? ACCESS_ROW_LOOKUP : ACCESS_DIRECT);
}

/* One element to a block, where a transfer can take it from. */
static ptoc_tile spread(writer *w, purpose use, ptoc_tile vector, const transfer *to)
{
    ptoc_tile blocks = claim_tile(w, use, to->rows, PER_BLOCK, to->window.rows, to->window.columns);
    fill_tile(w, blocks, ptoc_constant_argument(use.dtype == PTOC_F32 ? -0.0 : 0));
    ptoc_emit(w->e, PTOC_TROWEXPANDADD, ptoc_tile_argument(blocks), ptoc_tile_argument(blocks),
              ptoc_tile_argument(as_column(vector)));
    return blocks;
}

static bool is_picked(const writer *w, ptoc_address at, const ptoc_node *load)
{
    return access_of(w->n, at, load, w->g.row, w->g.column) == ACCESS_PICKED;
}

int ramp_for(const writer *w, ptoc_address at, const ptoc_node *load)
{
    if (load && access_of(w->n, at, load, w->g.row, w->g.column) == ACCESS_TILE_LOOKUP)
        return shape_of(w, ptoc_axes_of(&w->n->space, at.offset)) != UNIFORM;
    int shifted = has_bounds(load) ? w->g.columns : 0; /* a row at a time */
    if (!is_picked(w, at, load))
        return shifted;
    access_halo halo = load ? halo_of(w->n, load, w->g.row, w->g.column) : (access_halo){0};
    int rows = halo.members > 1 ? with_halo(w, halo).g.rows : w->g.rows,
        step = span_of(w->n, at, load, w->g.column).step;
    int size = (shape_of(w, ptoc_axes_of(&w->n->space, at.offset)) == FULL ? rows : 1) * w->g.columns;
    return load ? (int)max64(size, (int64_t)shifted * step) : size * step;
}

/* Whether `other` belongs to the span of the picked store, and if so where. */
static bool shares_span(const writer *w, const ptoc_store *store, const ptoc_store *other, int64_t *position)
{
    access_span s = span_of(w->n, store->to, NULL, w->g.column);
    return constant_distance(w->n->stores.items[s.leader].to, other->to, position) && *position >= 0 &&
           *position < s.step;
}

int level_of_store(const writer *w, const ptoc_store *store)
{
    int64_t level = store->value->level, position = 0;
    if (store->index)
        level = max64(level, store->index->level);
    else if (is_picked(w, store->to, NULL))
        ptoc_foreach (other, &w->n->stores)
            level = shares_span(w, store, other, &position) ? max64(level, other->value->level) : level;
    /* Each reduction loop reads its operands again, so only the last may write over them. */
    ptoc_foreach (each, &w->n->nodes)
        level = reads_target_of(*each, store) ? reduction_loops_of(w->n) - 1 : level;
    return (int)level;
}

/* The values of a span's stores lie one after another, `size` apart. So element p of the span comes from
 * `p % step * size + p / step`, which is `p * size + p / step * (1 - step * size)`. */
static ptoc_tile interleaving(writer *w, int step, int size)
{
    purpose whole = {"interleaving", PTOC_I32, 1}, fraction = {"interleaving", PTOC_F32, 1};
    held order = {.tile = whole_tile(claim_tile(w, whole, 1, step * size, NULL, NULL))};
    ptoc_tile ratio = whole_tile(claim_tile(w, fraction, 1, step * size, NULL, NULL));
    ptoc_argument ramp = ptoc_tile_argument(ramp_like(w, ratio, PTOC_I32)), in_order = ptoc_tile_argument(order.tile);
    ptoc_argument in_ratio = ptoc_tile_argument(ratio);
    convert_tile(w, ratio, ramp.tile, PTOC_CAST_RINT);
    ptoc_emit(w->e, PTOC_TADDS, in_ratio, in_ratio, ptoc_constant_argument(0.5));
    ptoc_emit(w->e, PTOC_TMULS, in_ratio, in_ratio, ptoc_constant_argument(1.0 / step));
    convert_tile(w, order.tile, ratio, PTOC_CAST_FLOOR);
    ptoc_emit(w->e, PTOC_TMULS, in_order, in_order, ptoc_constant_argument(1 - step * size));
    in_ratio.tile.dtype = PTOC_I32;
    ptoc_emit(w->e, PTOC_TMULS, in_ratio, ramp, ptoc_constant_argument(size));
    ptoc_emit(w->e, PTOC_TADD, in_order, in_order, in_ratio);
    return order.tile;
}

/* Whether its tile goes to memory as it lies. A vector whose elements each have an index does not. */
static bool is_stored_directly(const writer *w, const ptoc_store *store)
{
    access_kind kind = access_of_store(w->n, store, w->g.row, w->g.column);
    return kind == ACCESS_DIRECT || (kind == ACCESS_ROW_LOOKUP && shape_of(w, axes_of_store(w->n, store)) == FULL);
}

void prepare_store(writer *w, const ptoc_store *store)
{
    access_kind kind = access_of_store(w->n, store, w->g.row, w->g.column);
    w->states[store->value->id].is_stored |= is_stored_directly(w, store) && frequency_of(w, store->value) != ONCE &&
                                             !state_of(w->t, store->to.buffer)->resident &&
                                             store->to.buffer->dtype == store->value->is.dtype;
    access_span s = kind == ACCESS_PICKED ? span_of(w->n, store->to, NULL, w->g.column) : (access_span){0};
    if (kind == ACCESS_PICKED && !s.position)
        w->interleavings[s.leader] = interleaving(w, s.step, ramp_for(w, store->to, NULL) / s.step);
}

/* A copy of 16-bit elements that only transposes needs no wider type, so its tiles and bursts are twice as large.
 * Returns whether the store was one. */
static bool write_transposing_copy(writer *w, const ptoc_store *store, tile_shape shape)
{
    const ptoc_node *load = store->value;
    const ptoc_loop_buffer *from = load->is.from.buffer, *to = store->to.buffer;
    node_state *state = &w->states[load->id];
    if (load->is.kind != PTOC_NODE_LOAD || load->is.lookup || has_bounds(load) || store->index || state->is_held ||
        state->uses != 1 || shape != FULL || shape_of(w, load->axes) != FULL || from->dtype != to->dtype ||
        ptoc_dtype_bytes(to->dtype) != 2 || from->placement != PTOC_IN_GLOBAL || to->placement != PTOC_IN_GLOBAL)
        return false;
    access_kind loaded = access_of(w->n, load->is.from, load, w->g.row, w->g.column);
    bool turns_load = loaded == ACCESS_TRANSPOSED;
    if ((!turns_load && loaded != ACCESS_DIRECT) || turns_load != is_stored_directly(w, store))
        return false;
    transfer in = (turns_load ? transposed_transfer : direct_transfer)(w, load->is.from, shape);
    ptoc_tile staging = load_transfer(w, load, &in);
    state->uses--;
    staging.dtype = PTOC_F16;
    ptoc_tile turned = transposed_tile(w, (purpose){to->tensor->name, PTOC_F16, w->g.slots}, staging);
    turned.dtype = to->dtype;
    emit_store(w, turned, store, (turns_load ? direct_transfer : transposed_transfer)(w, store->to, shape).window);
    return true;
}

/* The first store of a span makes them all. */
static void write_span(writer *w, const ptoc_store *store, tile_shape shape)
{
    access_span s = span_of(w->n, store->to, NULL, w->g.column);
    if (s.position)
        return;
    transfer all = span_transfer(w, store->to, s);
    purpose use = {store->to.buffer->tensor->name, compute_type_of(store->value->is.dtype), 1};
    ptoc_tile parts = claim_tile(w, use, s.step, all.rows * w->g.columns, NULL, NULL);
    ptoc_foreach (other, &w->n->stores) {
        int64_t position = 0;
        if (!shares_span(w, store, other, &position))
            continue;
        ptoc_tile value = flat_tile(broadcast(w, use, in_type(w, use, take(w, other->value)), shape).tile);
        copy_tile(w, tile_part(parts, tiler_int(w->t, position), 0, 1, value.valid_rows, value.valid_columns), value);
    }
    use.slots = all.window.dtype == use.dtype ? w->g.slots : 1;
    ptoc_tile mixed = claim_tile(w, use, all.rows, all.columns, all.window.rows, all.window.columns);
    ptoc_tile order = w->interleavings[s.leader];
    order.valid_columns = flat_tile(mixed).valid_columns;
    gather_tile(w, flat_tile(mixed), flat_tile(whole_tile(parts)), order);
    emit_store(w, narrowed(w, store, mixed, all.window.dtype), store, all.window);
}

static void store_bands(writer *w, const ptoc_store *store)
{
    writer by_bands = with_bands_as_rows(w, ~0U);
    ptoc_window window = direct_transfer(&by_bands, store->to, FULL).window;
    purpose use = {window.tensor->name, store->value->is.dtype,
                   window.dtype == store->value->is.dtype ? w->g.slots : 1};
    held value = as_transfer(&by_bands, broadcast(w, use, take(w, store->value), FULL));
    load_before_writing(w, store);
    store_tile(w, narrowed(w, store, value.tile, window.dtype), window);
}

void write_store(writer *w, const ptoc_store *store)
{
    w->e->location = store->location;
    tile_shape shape = shape_of(w, axes_of_store(w->n, store));
    if (store->index) {
        bind_symbol(w->t, store->lookup, tiler_int(w->t, 0));
    } else if (is_picked(w, store->to, NULL)) {
        write_span(w, store, shape);
        return;
    }
    if (w->g.band_rows) {
        store_bands(w, store);
        return;
    }
    if (write_transposing_copy(w, store, shape))
        return;
    bool is_direct = is_stored_directly(w, store);
    if (is_direct && copies_directly(w, store, shape)) {
        const ptoc_node *load = store->value;
        transfer from = load->is.lookup ? (transfer){0} : direct_transfer(w, load->is.from, shape);
        ptoc_tile tile = load->is.lookup ? stage_rows(w, load, take_ids(w, load->is.operands[0], load))
                                         : load_transfer(w, load, &from);
        w->states[load->id].uses--;
        emit_store(w, tile, store, direct_transfer(w, store->to, shape).window);
        return;
    }

    purpose use = {store->to.buffer->tensor->name, store->value->is.dtype, 1};
    held value = take(w, store->value);
    if (value.is_number && is_direct && state_of(w->t, store->to.buffer)->resident) {
        transfer all = direct_transfer(w, store->to, shape);
        fill_resident(w, value.number, store->to.buffer, &all);
        return;
    }
    /* A scan with no column axis holds its one column as a full tile. */
    shape |= value.shape;
    is_direct |= shape == FULL && w->g.column == PTOC_NO_AXIS;
    if (!is_direct) {
        use.dtype = compute_type_of(use.dtype);
        value = in_type(w, use, value);
    }
    transfer to = is_direct ? direct_transfer(w, store->to, shape) : transposed_transfer(w, store->to, shape);
    purpose last = {use.name, use.dtype,
                    to.window.dtype == use.dtype && !state_of(w->t, store->to.buffer)->resident ? w->g.slots : 1};
    ptoc_tile tile = broadcast(w, is_direct ? last : use, value, shape).tile;
    if (!is_direct)
        tile = shape == FULL ? transposed_tile(w, last, tile) : spread(w, last, tile, &to);
    emit_store(w, narrowed(w, store, tile, to.window.dtype), store, to.window);
}
