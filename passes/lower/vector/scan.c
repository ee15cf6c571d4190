/* Running sums within a tile, carried from one tile of a reduction loop to the next. The chips have no instruction for
 * them. */
#include "passes/lower/vector/writer.h"

static ptoc_tile row_of(ptoc_tile tile, extent row)
{
    return tile_part(tile, row, 0, 1, ptoc_int(row->context, 1), tile.valid_columns);
}

static void sum_down_rows(writer *w, ptoc_tile sums)
{
    extent one = tiler_int(w->t, 1), row = ptoc_emit_for(w->e, "row", one, sums.valid_rows, one);
    emit_binary(w, PTOC_TADD, row_of(sums, row), row_of(sums, row), row_of(sums, ptoc_add_int(row, -1)));
    ptoc_emit_end(w->e);
}

/* The far half of `padded`, whose near half is zero, moved `distance` to the right. */
static ptoc_tile shifted(writer *w, ptoc_tile padded, int distance)
{
    int length = padded.columns / 2;
    extent zero = tiler_int(w->t, 0), one = tiler_int(w->t, 1), valid = tiler_int(w->t, length);
    if (distance % PER_BLOCK == 0) {
        ptoc_tile part = tile_part(padded, zero, length - distance, 1, one, valid);
        part.columns = length;
        return part;
    }
    ptoc_tile positions = claim_tile(w, (purpose){"position", PTOC_I32, 1}, 1, length, one, valid);
    ptoc_emit(w->e, PTOC_TADDS, ptoc_tile_argument(positions), ptoc_tile_argument(ramp_like(w, positions, PTOC_I32)),
              ptoc_constant_argument(length - distance));
    ptoc_tile moved = claim_tile(w, (purpose){"earlier", padded.dtype, 1}, 1, length, one, valid);
    gather_tile(w, moved, padded, positions);
    return moved;
}

/* For each element of a row, the sum of those before it: each step doubles how far back the sums reach. */
static ptoc_tile sums_before(writer *w, ptoc_tile row)
{
    ptoc_tile padded[2];
    for (int i = 0; i < 2; i++) {
        padded[i] = whole_tile(claim_tile(w, (purpose){"totals", row.dtype, 1}, 1, 2 * row.columns, NULL, NULL));
        fill_tile(w, padded[i], ptoc_constant_argument(0));
    }
    copy_tile(w, shifted(w, padded[0], 0), row);
    int current = 0;
    for (int distance = 1; distance < row.columns; distance *= 2, current = 1 - current) {
        ptoc_tile earlier = shifted(w, padded[current], distance);
        emit_binary(w, PTOC_TADD, shifted(w, padded[1 - current], 0), shifted(w, padded[current], 0), earlier);
    }
    return shifted(w, padded[current], 1);
}

/* The sum of all earlier tiles, which has no buffer if there are none, and the part of it that this tile adds to. */
typedef struct {
    ptoc_tile total, running;
} carried_sum;

static carried_sum carry_of(writer *w, const ptoc_node *scan, purpose use)
{
    if (!(w->looped & w->n->reduction))
        return (carried_sum){0};
    ptoc_tile running = running_now(w, scan).tile, total = running;
    ptoc_tile banked = w->states[scan->id].banked;
    if (banked.buffer) {
        total = claim_tile(w, use, banked.rows, banked.columns, banked.valid_rows, banked.valid_columns);
        emit_binary(w, PTOC_TADD, total, banked, running);
    }
    return (carried_sum){total, running};
}

/* The row is cut into short runs, which a transposition iterations into columns. Padding only reaches later padding. */
static held scan_along_row(writer *w, purpose use, held element, carried_sum carry)
{
    purpose on_the_way = {use.name, use.dtype, 1};
    ptoc_tile runs = element.tile;
    runs.rows = runs.columns / FRACTAL;
    runs.columns = FRACTAL;
    ptoc_tile turned = transposed_tile(w, on_the_way, whole_tile(runs));
    sum_down_rows(w, turned);
    held before = {.tile = sums_before(w, row_of(turned, tiler_int(w->t, FRACTAL - 1)))};
    if (carry.total.buffer) {
        emit_binary(w, PTOC_TROWEXPANDADD, before.tile, before.tile, as_column(carry.total));
        emit_binary(w, PTOC_TADD, carry.running, carry.running,
                    reduce_tile(w, on_the_way, PTOC_TADD, element, BY_COLUMN).tile);
    }
    emit_binary(w, PTOC_TCOLEXPANDADD, turned, turned, before.tile);
    held sums = {.tile = element.tile, .shape = BY_COLUMN};
    sums.tile.buffer = transposed_tile(w, use, turned).buffer;
    sums.tile.offset = tiler_int(w->t, 0);
    return sums;
}

/* The tile is summed from zero, so that only one rounding a tile is at the size of the whole sum. */
static held scan_down_rows(writer *w, purpose use, held element, carried_sum carry)
{
    bool has_carry = carry.total.buffer != NULL;
    held local = claim_shape(w, (purpose){use.name, use.dtype, has_carry ? 1 : use.slots}, FULL);
    copy_tile(w, flat_tile(local.tile), flat_tile(element.tile));
    sum_down_rows(w, local.tile);
    if (!has_carry)
        return local;
    held sums = claim_shape(w, use, FULL);
    emit_binary(w, PTOC_TCOLEXPANDADD, sums.tile, local.tile, carry.total);
    emit_binary(w, PTOC_TADD, carry.running, carry.running, row_of(local.tile, ptoc_add_int(w->valid_rows, -1)));
    return sums;
}

held scan_tile(writer *w, const ptoc_node *scan, purpose use)
{
    tile_shape along = inner_shape(w);
    purpose on_the_way = {use.name, use.dtype, 1};
    held element = take(w, scan->is.operands[0]);
    element = broadcast(w, on_the_way, element, along == BY_ROW ? FULL : shape_of(w, ~0U));
    if (along != UNIFORM)
        return (along == BY_ROW ? scan_down_rows : scan_along_row)(w, use, element, carry_of(w, scan, on_the_way));
    held running = running_now(w, scan), sums = claim_shape(w, use, element.shape);
    emit_binary(w, PTOC_TADD, running.tile, running.tile, element.tile);
    if (w->states[scan->id].banked.buffer)
        emit_binary(w, PTOC_TADD, sums.tile, w->states[scan->id].banked, running.tile);
    else
        copy_tile(w, flat_tile(sums.tile), flat_tile(running.tile));
    return sums;
}
