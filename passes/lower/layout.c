/* Chooses which axes of a nest run along a tile's rows and columns. */
#include "passes/lower/nest.h"

#include <math.h>

/* An axis is unrolled up to this length, while the nest stays this small. */
enum { LONGEST_UNROLLED = 16, MOST_UNROLLED_NODES = 192 };

static bool has_axis(axis_set axes, int axis)
{
    return (axes & axis_bit(axis)) != 0;
}

int sweeps_of(const nest *n)
{
    int64_t sweeps = 1;
    ptoc_foreach (store, &n->stores)
        sweeps = most(sweeps, store->value->sweep + ((axes_of(&n->space, store->to.offset) & n->inner) != 0));
    return (int)sweeps;
}

/* A tile of about the size that a nest will get, to estimate with. */
typedef struct {
    int row, column;
    double rows, columns;
} trial;

static double cycles_per_element(const nest *n, ptoc_vector_operation kind)
{
    return n->tiler->chip->vector[kind].cycles_per_repeat * sizeof(float) / PTOC_REPEAT_BYTES;
}

/* What one access of a tile moves, and what it then costs on chip. */
typedef struct {
    double elements, bursts, cycles;
} traffic;

static traffic gathered_traffic(const nest *n, trial tile, const node *load, double elements)
{
    double piece = table_piece(n, load, tile.row, tile.column);
    double pieces = ceil((double)typical(n->tiler, load->is.index) / piece);
    axis_set axes = axes_of(&n->space, load->is.from.offset);
    double across = has_axis(axes, tile.row) ? tile.rows : has_axis(axes, tile.column) ? tile.columns : 1;
    return (traffic){pieces * piece * across, pieces * (has_axis(axes, tile.column) ? piece : across),
                     pieces * elements * 2 * cycles_per_element(n, PTOC_VECTOR_GATHER)};
}

static traffic traffic_of(const nest *n, trial tile, address at, const node *load)
{
    axis_set axes = load ? load->axes : axes_of(&n->space, at.offset);
    double rows = has_axis(axes, tile.row) ? tile.rows : 1, columns = has_axis(axes, tile.column) ? tile.columns : 1;
    bool is_vector = !has_axis(axes, tile.row) || !has_axis(axes, tile.column);
    double elements = rows * columns, bursts = is_vector ? 1 : rows;
    switch (access_of(n, at, load, tile.row, tile.column)) {
    case ACCESS_DIRECT:
        return (traffic){elements, bursts, 0};
    case ACCESS_TRANSPOSED: {
        double turned = is_vector ? elements * FRACTAL : fmax(rows, FRACTAL) * fmax(columns, FRACTAL);
        return (traffic){elements, is_vector ? elements : columns,
                         turned * cycles_per_element(n, PTOC_VECTOR_TRANSPOSE)};
    }
    case ACCESS_PICKED: {
        access_span s = span_of(n, at, load, tile.column);
        return (traffic){elements * s.step / s.members, bursts / s.members,
                         rows * fmax(columns, PTOC_BLOCK_BYTES) * cycles_per_element(n, PTOC_VECTOR_GATHER)};
    }
    case ACCESS_ROW_LOOKUP:
        bursts = is_vector ? elements : rows;
        return (traffic){elements, bursts, bursts * n->tiler->chip->paths[PTOC_GM_TO_UB].startup_cycles};
    case ACCESS_TILE_LOOKUP:
        return gathered_traffic(n, tile, load, elements);
    case ACCESS_IMPOSSIBLE:
        break;
    }
    return (traffic){.cycles = INFINITY};
}

static double access_cycles(const nest *n, trial tile, address at, const node *load)
{
    const ptoc_chip *chip = n->tiler->chip;
    traffic moved = traffic_of(n, tile, at, load);
    double bytes = moved.elements * ptoc_dtype_bytes(at.storage->dtype);
    double share_of_memory = chip->gm.fill_gbps / ptoc_cycles_per_ns(chip) / (chip->groups * chip->vectors_per_group);
    return chip->paths[PTOC_GM_TO_UB].startup_cycles + moved.cycles +
           (bytes + moved.bursts * chip->gm.burst_overhead_bytes) / share_of_memory;
}

static double node_cycles(const nest *n, trial tile, const node *each)
{
    /* A scan along a row is about this many instructions, and this many passes over the row. */
    enum { SCAN_STEPS = 32, SCAN_PASSES = 8 };
    axis_set axes = each->is.kind == NODE_REDUCE ? ~0U : each->axes;
    double rows = has_axis(axes, tile.row) ? tile.rows : 1;
    double elements = rows * (has_axis(axes, tile.column) ? fmax(tile.columns, PTOC_BLOCK_BYTES / 4.0) : 1), steps = 1;
    if (each->is.kind == NODE_SCAN && has_axis(n->inner, tile.column)) {
        steps = SCAN_STEPS;
        elements *= SCAN_PASSES;
    } else if (each->is.kind == NODE_SCAN && has_axis(n->inner, tile.row)) {
        steps = rows;
    }
    bool reduces_rows = each->is.kind == NODE_REDUCE && has_axis(n->inner, tile.column);
    return 2 * steps * n->tiler->chip->vector[PTOC_VECTOR_ADD].latency_cycles +
           elements * cycles_per_element(n, PTOC_VECTOR_ADD) +
           (reduces_rows ? rows * n->tiler->chip->vector[PTOC_VECTOR_REDUCE_REPEAT].cycles_per_repeat : 0);
}

static double tile_cycles(const nest *n, trial tile)
{
    double cycles = 0;
    ptoc_foreach (each, &n->nodes) {
        if ((*each)->is.kind == NODE_LOAD)
            cycles += access_cycles(n, tile, (*each)->is.from, *each);
        if ((*each)->is.kind != NODE_CONSTANT)
            cycles += node_cycles(n, tile, *each);
    }
    ptoc_foreach (store, &n->stores)
        cycles += access_cycles(n, tile, store->to, NULL);
    return cycles;
}

/* A scan runs down the rows or along a single one, in the order of the inner axes. */
static bool suits_scans(const nest *n, int row, int column)
{
    int along = has_axis(n->inner, column) ? column : row;
    bool is_innermost = (n->inner & ~(2 * axis_bit(along) - 1)) == 0;
    return !n->has_scan || !has_axis(n->inner, along) || (is_innermost && (along == row || row == NO_AXIS));
}

static double nest_cycles(const nest *n, const double *lengths, int row, int column)
{
    enum { TILE_ELEMENTS = 8192, TALLEST = 240, WIDEST_WITH_ROWS = 4096 };
    if (!suits_scans(n, row, column))
        return INFINITY;
    trial tile = {row, column, 1, 1};
    if (column != NO_AXIS)
        tile.columns = fmin(lengths[column], row == NO_AXIS ? TILE_ELEMENTS : WIDEST_WITH_ROWS);
    if (row != NO_AXIS) {
        tile.rows = fmin(fmin(lengths[row], TALLEST), fmax(TILE_ELEMENTS / tile.columns, 2));
        double squarer = fmin(lengths[row], sqrt(TILE_ELEMENTS));
        trial square = {row, column, squarer, fmin(tile.columns, TILE_ELEMENTS / squarer)};
        if (tile_cycles(n, square) * tile.rows * tile.columns < tile_cycles(n, tile) * square.rows * square.columns)
            tile = square;
    }
    double outer_tiles = 1, inner_tiles = 1;
    foreach_axis (axis, &n->space, n->outer | n->inner)
        *(has_axis(n->inner, axis) ? &inner_tiles : &outer_tiles) *= lengths[axis] / (axis == row      ? tile.rows
                                                                                      : axis == column ? tile.columns
                                                                                                       : 1);
    double lanes = n->tiler->chip->groups * n->tiler->chip->vectors_per_group;
    if (n->has_scan && has_axis(n->outer, row) && outer_tiles < lanes) {
        /* The cores share the rows of too few tiles, and each pays a whole tile's fixed costs for its part. */
        double parts = fmin(lanes / outer_tiles, tile.rows);
        tile.rows /= parts;
        outer_tiles *= parts;
    }
    /* A scan that is split among the cores reads its operand twice. */
    double cores = n->has_scan ? fmax(fmin(lanes, outer_tiles), lanes / 4) : lanes;
    return tile_cycles(n, tile) * outer_tiles * inner_tiles * (inner_tiles > 1 ? sweeps_of(n) : 1) / cores;
}

void choose_layout(nest *n)
{
    tidy_nest(n);
    axis_set axes = n->outer | n->inner;
    double lengths[MOST_AXES] = {0};
    foreach_axis (axis, &n->space, axes)
        lengths[axis] = (double)most(typical(n->tiler, n->space.lengths[axis]), 2);

    /* With no axis at all, a tile is one element: slow, but always possible. */
    n->row = n->column = NO_AXIS;
    n->cost = nest_cycles(n, lengths, NO_AXIS, NO_AXIS);
    for (int column = n->space.count - 1; column >= NO_AXIS; column--) {
        for (int row = n->space.count - 1; row >= NO_AXIS; row--) {
            if (row == column || ((axis_bit(row) | axis_bit(column)) & ~axes))
                continue;
            double cost = nest_cycles(n, lengths, row, column);
            if (cost < n->cost) {
                n->cost = cost;
                n->row = row;
                n->column = column;
            }
        }
    }
}

/* Short axes hurt where they are innermost in memory, or where a reduction runs over them. */
static bool may_unroll(const nest *n, int axis)
{
    extent length = n->space.lengths[axis];
    bool is_inner = has_axis(n->inner, axis), is_innermost = false;
    if (!ptoc_is_constant(length) || length->min > LONGEST_UNROLLED ||
        length->min * (n->nodes.count + n->stores.count) > MOST_UNROLLED_NODES ||
        (n->has_scan && is_inner && n->inner != axis_bit(axis)))
        return false;
    ptoc_foreach (each, &n->nodes)
        if ((*each)->is.kind == NODE_LOAD)
            is_innermost |= ptoc_equals_int(stride_along(&n->space, (*each)->is.from.offset, axis), 1);
    ptoc_foreach (store, &n->stores)
        is_innermost |= ptoc_equals_int(stride_along(&n->space, store->to.offset, axis), 1);
    return is_inner || is_innermost;
}

nest *with_short_axes_unrolled(nest *n)
{
    /* Longer code has to earn its place. */
    const double least_gain = 1.2;
    for (int axis = n->space.count - 1; axis >= 0; axis--) {
        if (!has_axis(n->outer | n->inner, axis) || !may_unroll(n, axis))
            continue;
        nest *other = unrolled(n, axis);
        choose_layout(other);
        if (other->cost * least_gain < n->cost)
            return with_short_axes_unrolled(other);
    }
    return n;
}
