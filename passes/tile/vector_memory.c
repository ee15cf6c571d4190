/* Loads and stores of a vector nest, for every pattern of strides. */
#include "passes/tile/writer.h"

static ptoc_tile converted(writer *w, purpose use, ptoc_tile from, ptoc_rounding rounding)
{
    ptoc_tile to = claim_tile(w, use, from.rows, from.columns, from.valid_rows, from.valid_columns);
    convert_tile(w, to, from, rounding);
    return to;
}

/* One-byte types go by way of f16. `columns` is what the result declares, whatever the padding of the source. */
static ptoc_tile widened(writer *w, purpose use, ptoc_tile from, int columns)
{
    if (from.dtype == use.dtype)
        return from;
    if (ptoc_dtype_bytes(from.dtype) == 1)
        from = converted(w, (purpose){use.name, PTOC_F16, 1}, from, PTOC_CAST_NONE);
    ptoc_tile to = claim_tile(w, use, from.rows, columns, from.valid_rows, from.valid_columns);
    convert_tile(w, to, from, PTOC_CAST_NONE);
    return to;
}

static ptoc_tile narrowed(writer *w, const char *name, ptoc_tile from, ptoc_dtype dtype)
{
    if (from.dtype == dtype)
        return from;
    if (ptoc_dtype_bytes(dtype) == 1)
        from = converted(w, (purpose){name, PTOC_F16, 1}, from, PTOC_CAST_RINT);
    return converted(w, (purpose){name, dtype, w->g.slots}, from, dtype == PTOC_I64 ? PTOC_CAST_NONE : PTOC_CAST_RINT);
}

/* A tile as it lies in memory. */
typedef struct {
    ptoc_window window;
    int rows, columns; /* declared, for a carrier type */
} transfer;

static extent stride_of(writer *w, address at, int axis)
{
    return resolve(w->t, stride_along(&w->n->space, at.offset, axis));
}

static transfer direct_transfer(writer *w, address at, tile_shape shape)
{
    transfer direct = {window_at(w->t, at), 1, PER_BLOCK};
    if (shape == BY_ROW) {
        direct.columns = (int)round_up(w->g.rows, FRACTAL);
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
static transfer transposed_transfer(writer *w, address at, tile_shape shape)
{
    transfer direct = direct_transfer(w, at, shape), turned = direct;
    turned.rows = direct.columns;
    turned.columns = (int)round_up(direct.rows, PER_BLOCK);
    turned.window.rows = direct.window.columns;
    turned.window.columns = direct.window.rows;
    turned.window.stride = stride_of(w, at, shape == BY_ROW ? w->g.row : w->g.column);
    return turned;
}

static ptoc_tile claim_staging(writer *w, const transfer *of)
{
    purpose staging = {of->window.tensor->name, of->window.dtype, w->g.slots};
    return claim_tile(w, staging, of->rows, of->columns, of->window.rows, of->window.columns);
}

static ptoc_tile load_transfer(writer *w, const node *load, const transfer *of)
{
    ptoc_tile staging = claim_staging(w, of);
    bool varies_everywhere = !load->is.lookup && load->axes == (w->n->outer | w->n->inner);
    emit_load(w->t, w->e, staging, of->window, load->is.from.storage, w->reads_once && varies_everywhere);
    return staging;
}

static held turned_back(writer *w, purpose use, ptoc_tile staging, const transfer *of, tile_shape shape)
{
    ptoc_tile tile = transposed_tile(w, use, widened(w, (purpose){use.name, use.dtype, 1}, staging, of->columns));
    tile.rows = shape == FULL ? tile.rows : 1;
    return (held){.tile = tile, .shape = shape};
}

static held load_picked(writer *w, const node *load, purpose use, tile_shape shape)
{
    int step = (int)stride_of(w, load->is.from, w->g.column)->min;
    transfer span = direct_transfer(w, load->is.from, shape);
    span.columns *= step;
    span.window.columns = ptoc_add_int(ptoc_mul_int(span.window.columns, step), 1 - step);
    span.window.stride = shape == FULL ? span.window.stride : span.window.columns;
    ptoc_tile all = widened(w, (purpose){use.name, use.dtype, 1}, load_transfer(w, load, &span), span.columns);
    held picked = claim_shape(w, use, shape);
    ptoc_emit(w->e, PTOC_TGATHER, ptoc_tile_argument(flat_tile(whole_tile(picked.tile))),
              ptoc_tile_argument(flat_tile(whole_tile(all))))
        ->modifiers.pattern = step == 2 ? PTOC_P0101 : PTOC_P0001;
    return picked;
}

static extent read_integer(writer *w, const char *name, ptoc_tile from, extent position)
{
    ptoc_step *read = ptoc_emit(w->e, PTOC_GET_VALUE, ptoc_tile_argument(from), ptoc_extent_argument(position));
    read->symbol = ptoc_new_symbol(w->t->context, name, INT32_MIN, INT32_MAX, 1);
    return ptoc_of(w->t->context, read->symbol);
}

static void bind_lookup(writer *w, const node *load, ptoc_tile ids, extent position)
{
    extent id = read_integer(w, "id", ids, position);
    bind_symbol(w->t, load->is.lookup, checked_index(w->e, id, resolve(w->t, load->is.index), load->is.from.storage));
}

static held load_row_by_row(writer *w, const node *load, purpose use, held ids, tile_shape shape)
{
    address at = load->is.from;
    bind_symbol(w->t, load->is.lookup, tiler_int(w->t, 0));
    transfer all = shape == FULL ? direct_transfer(w, at, shape) : transposed_transfer(w, at, shape);
    ptoc_tile staging = claim_staging(w, &all);

    extent one = tiler_int(w->t, 1), row = ptoc_emit_for(w->e, "row", tiler_int(w->t, 0), all.window.rows, one);
    bind_lookup(w, load, ids.tile, row);
    ptoc_window window = window_at(w->t, at);
    window.offset = ptoc_add(window.offset, ptoc_mul(row, all.window.stride));
    window.columns = window.stride = all.window.columns;
    ptoc_emit(w->e, PTOC_TLOAD, ptoc_tile_argument(tile_part(staging, row, 0, 1, one, window.columns)),
              ptoc_window_argument(window));
    ptoc_emit_end(w->e);
    if (shape != FULL)
        return turned_back(w, use, staging, &all, shape);
    return (held){.tile = widened(w, use, staging, all.columns), .shape = shape};
}

static held with_extent(writer *w, ptoc_opcode opcode, held a, extent value)
{
    return combine(w, (purpose){"id", PTOC_I32, 1}, opcode, a, number(ptoc_extent_argument(value)));
}

/* `bind_lookup` for a whole tile of indices at once. */
static held positions_of(writer *w, const node *load, held ids)
{
    purpose use = {"id", PTOC_I32, 1};
    extent limit = resolve(w->t, load->is.index), zero = tiler_int(w->t, 0);
    ids.is_spent = false;
    held is_negative = with_extent(w, PTOC_TMAX, with_extent(w, PTOC_TMIN, ids, zero), tiler_int(w->t, -1));
    held from_start = combine(w, use, PTOC_TSUB, ids, with_extent(w, PTOC_TMUL, is_negative, limit));
    from_start.is_spent = false;
    held clamped = with_extent(w, PTOC_TMIN, with_extent(w, PTOC_TMAX, from_start, zero), ptoc_add_int(limit, -1));
    clamped.is_spent = false;

    held excess = combine(w, use, PTOC_TSUB, from_start, clamped),
         moved = claim_shape(w, (purpose){"excess", PTOC_F32, 1}, ids.shape);
    convert_tile(w, moved.tile, excess.tile, PTOC_CAST_RINT);
    purpose squared = {"excess", PTOC_F32, 1};
    held worst = reduce_tile(w, squared, PTOC_TMAX, combine(w, squared, PTOC_TMUL, moved, moved), ids.shape);
    worst.tile.dtype = PTOC_I32;
    check_index(w->e, load->is.from.storage,
                (ptoc_condition){read_integer(w, "excess", worst.tile, zero), PTOC_IS_EQUAL, zero});
    return clamped;
}

static held load_and_gather(writer *w, const node *load, purpose use, held ids, tile_shape shape)
{
    address at = load->is.from;
    bind_symbol(w->t, load->is.lookup, tiler_int(w->t, 0));
    bool has_rows = shape_of(w, axes_of(&w->n->space, at.offset)) & BY_ROW;
    transfer rows = direct_transfer(w, at, has_rows ? FULL : BY_COLUMN);
    rows.window.columns = resolve(w->t, load->is.index);
    rows.window.stride = has_rows ? rows.window.stride : rows.window.columns;
    rows.columns = (int)round_up(load->is.index->max, PTOC_BLOCK_BYTES);
    ptoc_tile table = widened(w, (purpose){use.name, use.dtype, 1}, load_transfer(w, load, &rows), rows.columns);

    purpose of_ids = {"id", PTOC_I32, 1};
    held positions = broadcast(w, of_ids, positions_of(w, load, ids), shape);
    if (has_rows)
        positions =
            combine(w, of_ids, PTOC_TADD, positions, scaled_ramp(w, of_ids, BY_ROW, tiler_int(w->t, rows.columns)));
    held gathered = claim_shape(w, use, shape), scratch = claim_shape(w, (purpose){"scratch", PTOC_I32, 1}, shape);
    ptoc_emit(w->e, PTOC_TGATHER, ptoc_tile_argument(gathered.tile), ptoc_tile_argument(whole_tile(table)),
              ptoc_tile_argument(positions.tile), ptoc_tile_argument(scratch.tile));
    return gathered;
}

held load_node_tile(writer *w, const node *load, purpose use)
{
    address at = load->is.from;
    tile_shape shape = shape_of(w, load->axes);
    access_kind kind = access_of(w->n, at, load, w->g.row, w->g.column);
    if (load->is.lookup) {
        purpose of_ids = {"id", PTOC_I32, 1};
        held ids = take(w, load->is.operands[0]);
        tile_shape ids_shape = shape_of(w, load->is.operands[0]->axes);
        ids = ids.is_number ? broadcast(w, of_ids, ids, ids_shape)
                            : reduce_tile(w, of_ids, PTOC_TMAX, ids, ids.shape & ~ids_shape);
        if (kind == ACCESS_ROW_LOOKUP)
            return load_row_by_row(w, load, use, ids, shape);
        if (kind == ACCESS_TILE_LOOKUP)
            return load_and_gather(w, load, use, ids, shape);
        bind_lookup(w, load, ids.tile, tiler_int(w->t, 0));
    }
    if (kind == ACCESS_PICKED)
        return load_picked(w, load, use, shape);
    if (kind == ACCESS_TRANSPOSED) {
        transfer turned = transposed_transfer(w, at, shape);
        return turned_back(w, use, load_transfer(w, load, &turned), &turned, shape);
    }
    transfer direct = direct_transfer(w, at, shape);
    return (held){.tile = widened(w, use, load_transfer(w, load, &direct), direct.columns), .shape = shape};
}

static void emit_store(writer *w, ptoc_tile tile, ptoc_window window)
{
    ptoc_emit(w->e, PTOC_TSTORE, ptoc_window_argument(window), ptoc_tile_argument(tile));
}

static bool copies_directly(writer *w, const nest_store *store, tile_shape shape)
{
    const node *load = store->value;
    const node_state *state = &w->states[load->id];
    return load->is.kind == NODE_LOAD && !load->is.lookup && !state->is_held && state->uses == 1 &&
           shape_of(w, load->axes) == shape &&
           load->is.from.storage->tensor->type->dtype == store->to.storage->tensor->type->dtype &&
           access_of(w->n, load->is.from, load, w->g.row, w->g.column) == ACCESS_DIRECT;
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

void write_store(writer *w, const nest_store *store)
{
    w->e->location = store->location;
    tile_shape shape = shape_of(w, axes_of(&w->n->space, store->to.offset));
    bool is_direct = access_of(w->n, store->to, NULL, w->g.row, w->g.column) == ACCESS_DIRECT;
    if (is_direct && copies_directly(w, store, shape)) {
        transfer from = direct_transfer(w, store->value->is.from, shape);
        emit_store(w, load_transfer(w, store->value, &from), direct_transfer(w, store->to, shape).window);
        return;
    }

    purpose use = {store->name, store->value->is.dtype, 1};
    held value = take(w, store->value);
    /* A scan with no column axis holds its one column as a full tile. */
    shape |= value.shape;
    is_direct |= shape == FULL && w->g.column == NO_AXIS;
    transfer to = is_direct ? direct_transfer(w, store->to, shape) : transposed_transfer(w, store->to, shape);
    purpose last = {use.name, use.dtype, to.window.dtype == use.dtype ? w->g.slots : 1};
    ptoc_tile tile = broadcast(w, is_direct ? last : use, value, shape).tile;
    if (!is_direct)
        tile = shape == FULL ? transposed_tile(w, last, tile) : spread(w, last, tile, &to);
    emit_store(w, narrowed(w, store->name, tile, to.window.dtype), to.window);
}
