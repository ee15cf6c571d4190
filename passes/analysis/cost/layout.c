/* Chooses which axes of a nest run along a tile's rows and columns. */
#include "passes/analysis/cost/cost.h"

#include "passes/analysis/access.h"

#include <math.h>

/* A tile of about the size that a nest will get, to estimate with. */
typedef struct {
    int row, column;
    double rows, columns;
} trial;

static double cycles_per_element(const loop_facts *facts, ptoc_vector_operation kind)
{
    return facts->chip->vector[kind].cycles_per_repeat * sizeof(float) / PTOC_REPEAT_BYTES;
}

/* What one access of a tile moves, and what it then costs on chip. */
typedef struct {
    double elements, bursts, cycles;
} traffic;

static traffic gathered_traffic(const loop_facts *facts, const ptoc_nest *n, trial tile, const ptoc_node *load,
                                double elements)
{
    double piece = table_piece(n, load, tile.row, tile.column);
    double pieces = ceil((double)typical(facts, load->is.index) / piece);
    ptoc_axes axes = ptoc_axes_of(&n->space, load->is.from.offset);
    double across = has_axis(axes, tile.row) ? tile.rows : has_axis(axes, tile.column) ? tile.columns : 1;
    return (traffic){pieces * piece * across, pieces * (has_axis(axes, tile.column) ? piece : across),
                     pieces * elements * 2 * cycles_per_element(facts, PTOC_VECTOR_GATHER)};
}

/* One of `load` and `store` is NULL. */
static traffic traffic_of(const loop_facts *facts, const ptoc_nest *n, trial tile, const ptoc_node *load,
                          const ptoc_store *store)
{
    ptoc_address at = load ? load->is.from : store->to;
    ptoc_axes axes = load ? load->axes : axes_of_store(n, store);
    double rows = has_axis(axes, tile.row) ? tile.rows : 1, columns = has_axis(axes, tile.column) ? tile.columns : 1;
    bool is_vector = !has_axis(axes, tile.row) || !has_axis(axes, tile.column);
    double elements = rows * columns, bursts = is_vector ? 1 : rows;
    switch (load ? access_of(n, at, load, tile.row, tile.column) : access_of_store(n, store, tile.row, tile.column)) {
    case ACCESS_DIRECT:
        return (traffic){elements, bursts, 0};
    case ACCESS_TRANSPOSED: {
        double turned = is_vector ? elements * FRACTAL : fmax(rows, FRACTAL) * fmax(columns, FRACTAL);
        return (traffic){elements, is_vector ? elements : columns,
                         turned * cycles_per_element(facts, PTOC_VECTOR_TRANSPOSE)};
    }
    case ACCESS_PICKED: {
        access_span s = span_of(n, at, load, tile.column);
        return (traffic){elements * s.step / s.members, bursts / s.members,
                         rows * fmax(columns, PTOC_BLOCK_BYTES) * cycles_per_element(facts, PTOC_VECTOR_GATHER)};
    }
    case ACCESS_ROW_LOOKUP:
        bursts = is_vector ? elements : rows;
        return (traffic){elements, bursts, bursts * facts->chip->paths[PTOC_GM_TO_UB].startup_cycles};
    case ACCESS_TILE_LOOKUP:
        return gathered_traffic(facts, n, tile, load, elements);
    case ACCESS_IMPOSSIBLE:
        break;
    }
    return (traffic){.cycles = INFINITY};
}

static double access_cycles(const loop_facts *facts, const ptoc_nest *n, trial tile, const ptoc_node *load,
                            const ptoc_store *store)
{
    const ptoc_chip *chip = facts->chip;
    traffic moved = traffic_of(facts, n, tile, load, store);
    double bytes = moved.elements * element_bytes((load ? load->is.from : store->to).buffer->dtype);
    double share_of_memory = chip->gm.fill_gbps / ptoc_cycles_per_ns(chip) / (chip->groups * chip->vectors_per_group);
    return chip->paths[PTOC_GM_TO_UB].startup_cycles + moved.cycles +
           (bytes + moved.bursts * chip->gm.burst_overhead_bytes) / share_of_memory;
}

static double node_cycles(const loop_facts *facts, const ptoc_nest *n, trial tile, const ptoc_node *each)
{
    /* A scan along a row is about this many instructions, and this many passes over the row. */
    enum { SCAN_STEPS = 32, SCAN_PASSES = 8 };
    ptoc_axes axes = each->is.kind == PTOC_NODE_REDUCE || each->is.kind == PTOC_NODE_FOLD ? ~0U : each->axes;
    double rows = has_axis(axes, tile.row) ? tile.rows : 1;
    double elements = rows * (has_axis(axes, tile.column) ? fmax(tile.columns, PTOC_BLOCK_BYTES / 4.0) : 1), steps = 1;
    if (each->is.kind == PTOC_NODE_SCAN && has_axis(n->reduction, tile.column)) {
        steps = SCAN_STEPS;
        elements *= SCAN_PASSES;
    } else if (each->is.kind == PTOC_NODE_SCAN && has_axis(n->reduction, tile.row)) {
        steps = rows;
    }
    bool reduces_rows =
        each->is.kind == PTOC_NODE_FOLD || (each->is.kind == PTOC_NODE_REDUCE && has_axis(n->reduction, tile.column));
    return 2 * steps * facts->chip->vector[PTOC_VECTOR_ADD].latency_cycles +
           elements * cycles_per_element(facts, PTOC_VECTOR_ADD) +
           (reduces_rows ? rows * facts->chip->vector[PTOC_VECTOR_REDUCE_REPEAT].cycles_per_repeat : 0);
}

static double tile_cycles(const loop_facts *facts, const ptoc_nest *n, trial tile)
{
    double cycles = 0;
    ptoc_foreach (each, &n->nodes) {
        bool is_load = (*each)->is.kind == PTOC_NODE_LOAD;
        double own = is_load ? access_cycles(facts, n, tile, *each, NULL) : 0;
        own += (*each)->is.kind == PTOC_NODE_CONSTANT ? 0 : node_cycles(facts, n, tile, *each);
        cycles += is_load && isfinite(own) ? own / halo_of(n, *each, tile.row, tile.column).members : own;
    }
    ptoc_foreach (store, &n->stores)
        cycles += access_cycles(facts, n, tile, NULL, store);
    return cycles;
}

/* A scan runs down the rows or along a single one, in the order of the reduction axes. */
static bool suits_scans(const ptoc_nest *n, int row, int column)
{
    int along = has_axis(n->reduction, column) ? column : row;
    bool is_innermost = (n->reduction & ~(2 * ptoc_axis_bit(along) - 1)) == 0;
    return !n->has_scan || !has_axis(n->reduction, along) || (is_innermost && (along == row || row == PTOC_NO_AXIS));
}

enum { TILE_ELEMENTS = 8192 };

static void usual_lengths(const loop_facts *facts, const ptoc_nest *n, double *lengths)
{
    for (int axis = 0; axis < n->space.count; axis++) {
        /* What usually has no elements is laid out for when it has. */
        int64_t usual = typical(facts, n->space.lengths[axis]);
        lengths[axis] = (double)max64(usual > 0 ? usual : min64(n->space.lengths[axis]->max, TILE_ELEMENTS), 2);
    }
}

double layout_cycles(const loop_facts *facts, const ptoc_nest *n, int row, int column)
{
    enum { TALLEST = 240, WIDEST_WITH_ROWS = 4096 };
    if (!suits_scans(n, row, column) || (has_folds(n) && !has_axis(n->parallel, column)))
        return INFINITY;
    double lengths[PTOC_MAX_AXES] = {0};
    usual_lengths(facts, n, lengths);

    trial tile = {row, column, 1, 1};
    if (column != PTOC_NO_AXIS)
        tile.columns = fmin(lengths[column], row == PTOC_NO_AXIS ? TILE_ELEMENTS : WIDEST_WITH_ROWS);
    if (row != PTOC_NO_AXIS) {
        tile.rows = fmin(fmin(lengths[row], TALLEST), fmax(TILE_ELEMENTS / tile.columns, 2));
        double squarer = fmin(lengths[row], sqrt(TILE_ELEMENTS));
        trial square = {row, column, squarer, fmin(tile.columns, TILE_ELEMENTS / squarer)};
        if (tile_cycles(facts, n, square) * tile.rows * tile.columns <
            tile_cycles(facts, n, tile) * square.rows * square.columns)
            tile = square;
    }
    double outer_tiles = 1, inner_tiles = 1;
    ptoc_foreach_axis (axis, &n->space, n->parallel | n->reduction)
        *(has_axis(n->reduction, axis) ? &inner_tiles : &outer_tiles) *=
            lengths[axis] / (axis == row      ? tile.rows
                             : axis == column ? tile.columns
                                              : 1);
    double lanes = facts->chip->groups * facts->chip->vectors_per_group;
    if (n->has_scan && has_axis(n->parallel, row) && outer_tiles < lanes) {
        /* The cores share the rows of too few tiles, and each pays a whole tile's fixed costs for its part. */
        double parts = fmin(lanes / outer_tiles, tile.rows);
        tile.rows /= parts;
        outer_tiles *= parts;
    }
    /* A scan that is split among the cores reads its operand twice. */
    double cores = n->has_scan ? fmax(fmin(lanes, outer_tiles), lanes / 4) : lanes;
    return tile_cycles(facts, n, tile) * outer_tiles * inner_tiles * (inner_tiles > 1 ? reduction_loops_of(n) : 1) /
           cores;
}

/* A tile is priced as an ordinary one of all its rows, but its transfers as those of its bands. */
static double banded_cycles(const loop_facts *facts, const ptoc_nest *n)
{
    double lengths[PTOC_MAX_AXES], band_rows = band_rows_of(n), tiles = 1;
    usual_lengths(facts, n, lengths);
    double bands = fmin(lengths[n->row], fmax(floor(2 * TILE_ELEMENTS / (band_rows * lengths[n->column])), 1)),
           cycles = 0;
    trial whole = {n->row, n->column, bands * band_rows, lengths[n->column]};
    for (int i = 0; i < n->nodes.count + n->stores.count; i++) {
        const ptoc_store *store = i < n->nodes.count ? NULL : &n->stores.items[i - n->nodes.count];
        ptoc_node each = store ? *store->value : *n->nodes.items[i];
        bool is_full = has_axis(store ? ~0U : each.axes, n->column);
        trial moved = {n->row, is_full ? n->column : n->band, bands, lengths[n->band] * (is_full ? whole.columns : 1)};
        if (store || each.is.kind == PTOC_NODE_LOAD)
            cycles += access_cycles(facts, n, moved, store ? NULL : &each, store);
        each.axes |= has_axis(each.axes, n->band) ? ptoc_axis_bit(n->row) : 0;
        cycles += store || each.is.kind == PTOC_NODE_CONSTANT ? 0 : node_cycles(facts, n, whole, &each);
    }
    ptoc_foreach_axis (axis, &n->space, ~ptoc_axis_bit(n->band) & ~ptoc_axis_bit(n->column))
        tiles *= lengths[axis] / (axis == n->row ? bands : 1);
    return cycles * tiles / (facts->chip->groups * facts->chip->vectors_per_group);
}

double cycles_as_laid_out(const loop_facts *facts, const ptoc_nest *n)
{
    if (n->band == PTOC_NO_AXIS)
        return layout_cycles(facts, n, n->row, n->column);
    return can_have_bands(n) ? banded_cycles(facts, n) : INFINITY;
}
