/* Loads and stores whose addresses depend on a tensor of indices. */
#include "ir/tile/promise.h"
#include "passes/lower/vector/nibbles.h"

static const purpose OF_IDS = {"id", PTOC_I32, 1};

static extent read_integer(writer *w, const char *name, ptoc_tile from, extent position)
{
    ptoc_step *read = ptoc_emit(w->e, PTOC_GET_VALUE, ptoc_tile_argument(from), ptoc_extent_argument(position));
    read->symbol = ptoc_new_symbol(w->t->context, name, INT32_MIN, INT32_MAX, 1);
    return ptoc_of(w->t->context, read->symbol);
}

/* The index at a position along the tile's rows or, if it varies along the columns, along those. */
static extent read_id(writer *w, const ptoc_node *node, held ids, extent position)
{
    if (!ids.is_number)
        return read_integer(w, "id", ids.tile, position);
    if (node->is.kind == PTOC_NODE_INDEX)
        return resolve(w->t, node->is.index);
    ptoc_address at = node->is.from;
    int axis = has_axis(node->axes, w->g.column) ? w->g.column : w->g.row;
    at.offset = ptoc_add(at.offset, ptoc_mul(position, ptoc_stride_along(&w->n->space, at.offset, axis)));
    extent id = read_integer_at(w->t, w->e, "id", at);
    return ptoc_min_int(ptoc_max_int(id, INT32_MIN), INT32_MAX);
}

void bind_lookup(writer *w, const ptoc_node *load, held ids, extent position)
{
    extent id = read_id(w, load->is.operands[0], ids, position);
    bind_symbol(w->t, load->is.lookup, checked_index(w->e, id, resolve(w->t, load->is.index), load->is.from.buffer));
}

held take_ids(writer *w, const ptoc_node *node, const ptoc_node *load)
{
    if (are_read_one_by_one(w->n, node, load, w->g.row, w->g.column))
        return number(ptoc_constant_argument(0));
    held ids = take(w, node);
    tile_shape shape = shape_of(w, node->axes);
    return ids.is_number ? broadcast(w, OF_IDS, ids, shape)
                         : reduce_tile(w, OF_IDS, PTOC_TMAX, ids, ids.shape & ~shape);
}

static transfer transfer_of_rows(writer *w, const ptoc_node *load)
{
    tile_shape shape = shape_of(w, load->axes);
    bind_symbol(w->t, load->is.lookup, tiler_int(w->t, 0));
    return (shape == FULL ? direct_transfer : transposed_transfer)(w, load->is.from, shape);
}

ptoc_tile stage_rows(writer *w, const ptoc_node *load, held ids)
{
    ptoc_address at = load->is.from;
    transfer all = transfer_of_rows(w, load);
    bool is_packed = ptoc_is_packed(at.buffer->dtype);
    bool cuts_bytes = is_packed && (byte_margin(&all.window)->min < 0 || !ptoc_always_multiple(lookup_stride(load), 2));
    ptoc_tile staging = cuts_bytes ? claim_unpacked(w, load, &all) : claim_staging(w, &all);

    extent one = tiler_int(w->t, 1), row = ptoc_emit_for(w->e, "row", tiler_int(w->t, 0), all.window.rows, one);
    bind_lookup(w, load, ids, row);
    ptoc_window window = window_of_access(w, at);
    window.offset = ptoc_add(window.offset, ptoc_mul(row, all.window.stride));
    window.columns = window.stride = all.window.columns;
    (cuts_bytes ? load_row_of_nibbles
                : load_from_memory)(w, load, tile_part(staging, row, 0, 1, one, staging.valid_columns), window);
    ptoc_emit_end(w->e);
    if (!is_packed || cuts_bytes)
        return staging;
    ptoc_tile unpacked = claim_unpacked(w, load, &all);
    unpack_nibbles(w, unpacked, staging);
    return unpacked;
}

held load_row_by_row(writer *w, const ptoc_node *load, purpose use, held ids)
{
    tile_shape shape = shape_of(w, load->axes);
    transfer all = transfer_of_rows(w, load);
    ptoc_tile staging = stage_rows(w, load, ids);
    if (shape != FULL)
        return turned_back(w, load, use, staging, &all, shape);
    return (held){.tile = widened(w, load, use, staging, all.columns), .shape = shape};
}

/* Each position along the index's axes is a part of the promise that no index occurs twice. */
static void promise_part(writer *w, const ptoc_store *store, extent row)
{
    const ptoc_space *in = &w->n->space;
    if (!w->promised_run || !store->index->axes)
        return;
    extent position = flat_index(w->t->context, in, store->index->axes);
    extent part =
        row ? ptoc_add(position, ptoc_mul(row, ptoc_stride_along(in, position, w->g.row))) : tiler_int(w->t, -1);
    ptoc_tensor *tensor = store->to.buffer->tensor;
    ptoc_emit_promise(
        w->e, tensor, w->promised_run, resolve(w->t, part),
        ptoc_format(w->e->module->context, "an index into %s occurs twice, though it is 'unique'", tensor->name));
}

void store_at_ids(writer *w, const ptoc_store *store, ptoc_tile tile, ptoc_window window, held ids)
{
    extent zero = tiler_int(w->t, 0), one = tiler_int(w->t, 1), limit = resolve(w->t, store->limit);
    bool is_by_row = has_axis(store->index->axes, w->g.row);
    extent row = is_by_row ? ptoc_emit_for(w->e, "row", zero, window.rows, one) : zero;
    extent id = read_id(w, store->index, ids, row);
    ptoc_emit_if(w->e, zero, PTOC_IS_LESS_EQUAL, ptoc_min(id, ptoc_sub(ptoc_add_int(limit, -1), id)));
    bind_symbol(w->t, store->lookup, ptoc_emit_let_within(w->e, "found", id, 0, max64(limit->max - 1, 0)));
    window.offset = ptoc_add(window_at(w->t, store->to).offset, ptoc_mul(row, window.stride));
    if (is_by_row) {
        tile = tile_part(tile, row, 0, 1, one, window.columns);
        window.rows = one;
        window.stride = window.columns;
    }
    promise_part(w, store, row);
    store_tile(w, tile, window);
    promise_part(w, store, NULL);
    ptoc_emit_end(w->e);
    end_if(w->e, is_by_row);
}

static held kept(held a)
{
    a.is_spent = false;
    return a;
}

static held clamped(writer *w, held ids, extent limit)
{
    held natural = with_integer(w, OF_IDS, PTOC_TMAX, kept(ids), tiler_int(w->t, 0));
    return with_integer(w, OF_IDS, PTOC_TMIN, natural, ptoc_add_int(limit, -1));
}

/* `bind_lookup` for a whole tile of indices at once. */
static held positions_of(writer *w, const ptoc_node *load, held ids)
{
    extent limit = resolve(w->t, load->is.index), zero = tiler_int(w->t, 0);
    held below = with_integer(w, OF_IDS, PTOC_TMIN, kept(ids), zero);
    held sign = with_integer(w, OF_IDS, PTOC_TMAX, below, tiler_int(w->t, -1));
    held from_start = combine(w, OF_IDS, PTOC_TSUB, ids, with_integer(w, OF_IDS, PTOC_TMUL, sign, limit));
    held within = kept(clamped(w, from_start, limit));

    purpose squared = {"excess", PTOC_F32, 1};
    held excess = combine(w, OF_IDS, PTOC_TSUB, from_start, within), moved = claim_shape(w, squared, ids.shape);
    convert_tile(w, moved.tile, excess.tile, PTOC_CAST_RINT);
    held worst = reduce_tile(w, squared, PTOC_TMAX, combine(w, squared, PTOC_TMUL, moved, moved), ids.shape);
    worst.tile.dtype = PTOC_I32;
    check_index(w->e, load->is.from.buffer,
                (ptoc_condition){read_integer(w, "excess", worst.tile, zero), PTOC_IS_EQUAL, zero});
    return within;
}

/* Reads `count` entries of the table, from the one that is bound on. `ids` count from there. */
static held gather_from_piece(writer *w, const ptoc_node *load, purpose use, held ids, extent count)
{
    ptoc_address at = load->is.from;
    tile_shape of_table = shape_of(w, ptoc_axes_of(&w->n->space, at.offset)), shape = shape_of(w, load->axes);
    transfer piece = direct_transfer(w, at, of_table == BY_ROW ? FULL : BY_COLUMN);
    if (of_table == BY_COLUMN) {
        piece.rows = (int)count->max;
        piece.window.rows = count;
        piece.window.stride = resolve(w->t, lookup_stride(load));
    } else {
        piece.columns = (int)align_up(count->max, PER_REPEAT);
        piece.window.columns = count;
        piece.window.stride = of_table == BY_ROW ? piece.window.stride : count;
    }
    ptoc_tile table =
        widened(w, load, (purpose){use.name, use.dtype, 1}, load_transfer(w, load, &piece), piece.columns);

    extent pitch = tiler_int(w->t, table.columns), one = tiler_int(w->t, 1);
    held positions = with_integer(w, OF_IDS, PTOC_TMUL, ids, of_table == BY_COLUMN ? pitch : one);
    if (of_table != UNIFORM)
        positions = combine(w, OF_IDS, PTOC_TADD, positions,
                            scaled_ramp(w, OF_IDS, of_table, of_table == BY_ROW ? pitch : one));
    held gathered = claim_shape(w, use, shape);
    gather_tile(w, gathered.tile, table, broadcast(w, OF_IDS, positions, shape).tile);
    return gathered;
}

held load_and_gather(writer *w, const ptoc_node *load, purpose use, held ids)
{
    int longest = table_piece(w->n, load, w->g.row, w->g.column);
    extent limit = resolve(w->t, load->is.index), zero = tiler_int(w->t, 0);
    held positions = positions_of(w, load, ids);
    bind_symbol(w->t, load->is.lookup, zero);
    if (limit->max <= longest)
        return gather_from_piece(w, load, use, positions, limit);

    held result = claim_shape(w, use, shape_of(w, load->axes));
    fill_tile(w, result.tile, ptoc_constant_argument(0));
    extent first = ptoc_emit_for(w->e, "first", zero, limit, tiler_int(w->t, longest));
    extent count = ptoc_emit_let_within(w->e, "count", ptoc_min_int(ptoc_sub(limit, first), longest), 1, longest);
    bind_symbol(w->t, load->is.lookup, first);
    held wanted = kept(with_integer(w, OF_IDS, PTOC_TSUB, positions, first)), found = kept(clamped(w, wanted, count));
    held gathered = gather_from_piece(w, load, (purpose){use.name, use.dtype, 1}, found, count);
    emit_select(w, PTOC_CMP_EQ, PTOC_I32, result, (held[]){found, wanted, gathered, result});
    ptoc_emit_end(w->e);
    return result;
}
