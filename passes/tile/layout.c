/* Chooses which axes of a nest run along a tile's rows and columns. */
#include "passes/tile/nest.h"

#include <math.h>

/* A table row that is gathered from on chip has at most this many elements. */
enum { LONGEST_GATHERED_ROW = 2016, LONGEST_GATHERED_VECTOR = 8192 };

static bool has_axis(axis_set axes, int axis)
{
    return (axes & axis_bit(axis)) != 0;
}

/* A transfer holds the gap between its rows in 32 bits. */
static bool fits_transfer(address at, extent stride)
{
    return stride->max < INT32_MAX / ptoc_dtype_bytes(at.storage->tensor->type->dtype);
}

static access_kind lookup_access(const nest *n, const node *load, int row, int column)
{
    address at = load->is.from;
    axis_set of_ids = load->is.operands[0]->axes, of_table = axes_of(&n->space, at.offset);
    extent stride = ptoc_sub(ptoc_substitute(at.offset, load->is.lookup, tiler_int(n->tiler, 1)),
                             ptoc_substitute(at.offset, load->is.lookup, tiler_int(n->tiler, 0)));
    int64_t longest = has_axis(of_table, row) ? LONGEST_GATHERED_ROW : LONGEST_GATHERED_VECTOR;
    if (has_axis(of_ids, column) && !has_axis(of_table, column) && ptoc_equals_int(stride, 1) &&
        load->is.index->max <= longest && fits_transfer(at, stride_along(&n->space, at.offset, row)))
        return ACCESS_TILE_LOOKUP;
    bool is_vector = !has_axis(load->axes, row) || !has_axis(load->axes, column);
    bool has_whole_rows = !has_axis(of_ids, column) && ptoc_equals_int(stride_along(&n->space, at.offset, column), 1);
    return is_vector || has_whole_rows ? ACCESS_ROW_LOOKUP : ACCESS_IMPOSSIBLE;
}

access_kind access_of(const nest *n, address at, const node *load, int row, int column)
{
    if (load && load->is.lookup && (load->is.operands[0]->axes & (axis_bit(row) | axis_bit(column))))
        return lookup_access(n, load, row, column);
    extent down = stride_along(&n->space, at.offset, row), along = stride_along(&n->space, at.offset, column);
    if (!fits_transfer(at, down) || !fits_transfer(at, along))
        return ACCESS_IMPOSSIBLE;
    if (ptoc_equals_int(along, 0)) {
        along = down;
        down = tiler_int(n->tiler, 0);
    }
    if (ptoc_equals_int(along, 0) || ptoc_equals_int(along, 1))
        return ACCESS_DIRECT;
    if (ptoc_equals_int(down, 1))
        return ACCESS_TRANSPOSED;
    if (load && has_axis(load->axes, column) && (ptoc_equals_int(along, 2) || ptoc_equals_int(along, 4)))
        return ACCESS_PICKED;
    return ptoc_equals_int(down, 0) ? ACCESS_TRANSPOSED : ACCESS_IMPOSSIBLE;
}

int sweeps_of(const nest *n)
{
    int64_t sweeps = 1;
    ptoc_foreach (store, &n->stores)
        sweeps = most(sweeps, store->value->sweep + ((axes_of(&n->space, store->to.offset) & n->inner) != 0));
    return (int)sweeps;
}

/* Also renumbers the nodes, and notes what the live ones need. */
static void drop_dead_nodes(nest *n)
{
    bool *is_live = ptoc_new_array(n->tiler->context, bool, n->nodes.count);
    ptoc_foreach (store, &n->stores) {
        /* The store does that rounding itself. */
        node *value = store->value;
        if (value->is.kind == NODE_NARROW && value->is.narrow == store->to.storage->tensor->type->dtype)
            store->value = value->is.operands[0];
        is_live[store->value->id] = true;
    }
    for (int i = n->nodes.count - 1; i >= 0; i--) {
        const node *user = n->nodes.items[i];
        node_kind kind = user->is.kind;
        for (int k = 0; is_live[i] && k < MOST_OPERANDS && user->is.operands[k]; k++) {
            node *operand = user->is.operands[k];
            is_live[operand->id] = true;
            operand->feeds_step |=
                user->feeds_step || kind == NODE_CONVERT || kind == NODE_NARROW || (kind == NODE_SELECT && k < 2);
        }
    }
    int kept = 0;
    for (int i = 0; i < n->nodes.count; i++) {
        node *each = n->nodes.items[i];
        if (is_live[i]) {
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

/* A tile of about the size that a nest will get, to estimate with. */
typedef struct {
    int row, column;
    double rows, columns;
} trial;

static double access_cycles(const nest *n, trial tile, address at, const node *load)
{
    const ptoc_chip *chip = n->tiler->chip;
    access_kind kind = access_of(n, at, load, tile.row, tile.column);
    axis_set axes = load ? load->axes : axes_of(&n->space, at.offset);
    double rows = has_axis(axes, tile.row) ? tile.rows : 1, columns = has_axis(axes, tile.column) ? tile.columns : 1;
    bool is_vector = !has_axis(axes, tile.row) || !has_axis(axes, tile.column);
    double elements = rows * columns, bursts = is_vector ? 1 : rows, on_chip = 0;
    double bytes = elements * ptoc_dtype_bytes(at.storage->tensor->type->dtype);
    double per_element = chip->vector[PTOC_VECTOR_TRANSPOSE].cycles_per_repeat * sizeof(float) / PTOC_REPEAT_BYTES;
    switch (kind) {
    case ACCESS_IMPOSSIBLE:
        return INFINITY;
    case ACCESS_DIRECT:
        break;
    case ACCESS_TRANSPOSED:
        bursts = is_vector ? elements : columns;
        on_chip = per_element * (is_vector ? elements * FRACTAL : fmax(rows, FRACTAL) * fmax(columns, FRACTAL));
        break;
    case ACCESS_ROW_LOOKUP:
        bursts = is_vector ? elements : rows;
        on_chip = bursts * chip->paths[PTOC_GM_TO_UB].startup_cycles;
        break;
    case ACCESS_PICKED:
    case ACCESS_TILE_LOOKUP:
        bytes *= 2;
        on_chip = 4 * per_element * elements;
    }
    double share_of_memory = chip->gm.fill_gbps / ptoc_cycles_per_ns(chip) / (chip->groups * chip->vectors_per_group);
    return chip->paths[PTOC_GM_TO_UB].startup_cycles + on_chip +
           (bytes + bursts * chip->gm.burst_overhead_bytes) / share_of_memory;
}

static double tile_cycles(const nest *n, trial tile)
{
    ptoc_vector_cost operation_cost = n->tiler->chip->vector[PTOC_VECTOR_ADD];
    const double per_block = (double)PTOC_BLOCK_BYTES / sizeof(float),
                 per_repeat = (double)PTOC_REPEAT_BYTES / sizeof(float);
    double cycles = 0;
    ptoc_foreach (at, &n->nodes) {
        const node *each = *at;
        axis_set axes = each->is.kind == NODE_REDUCE ? ~0U : each->axes;
        double elements = (has_axis(axes, tile.row) ? tile.rows : 1) *
                          (has_axis(axes, tile.column) ? fmax(tile.columns, per_block) : 1);
        double steps = each->is.kind == NODE_SCAN && has_axis(n->inner, tile.row) ? tile.rows : 1;
        if (each->is.kind == NODE_LOAD)
            cycles += access_cycles(n, tile, each->is.from, each);
        if (each->is.kind != NODE_CONSTANT)
            cycles +=
                2 * steps * operation_cost.latency_cycles + operation_cost.cycles_per_repeat * elements / per_repeat;
    }
    ptoc_foreach (store, &n->stores)
        cycles += access_cycles(n, tile, store->to, NULL);
    return cycles;
}

/* A scan runs down the rows, in the order of the inner axes. */
static bool suits_scans(const nest *n, int row, int column)
{
    bool is_innermost = (n->inner & ~(2 * axis_bit(row) - 1)) == 0;
    return !n->has_scan || (!has_axis(n->inner, column) && (!has_axis(n->inner, row) || is_innermost));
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
    double cores = n->has_scan ? fmin(lanes, outer_tiles * (has_axis(n->outer, row) ? tile.rows : 1)) : lanes;
    return tile_cycles(n, tile) * outer_tiles * inner_tiles * (inner_tiles > 1 ? sweeps_of(n) : 1) / cores;
}

void choose_layout(nest *n)
{
    drop_dead_nodes(n);
    merge_axes(n);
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
