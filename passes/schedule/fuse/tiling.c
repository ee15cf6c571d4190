/* Cuts a region into iterations: an index of each batch axis, a block of rows, and perhaps a share of the inner axis.
 *
 * The cut depends on the chip and not on how many cores a launch gets, so neither do the results. */
#include "passes/schedule/fuse/region.h"

#include "ir/expr/sizes.h"
#include "passes/analysis/operand_axis.h"

enum { ROW_ALIGNMENT = 2, FEWEST_ROWS = 16, UNEVEN_ROUNDS = 4, BAND = 8 };

typedef const ptoc_extent *extent;

/* Shares cannot wait for each other, so there must be just one inner loop. */
bool ptoc_can_split(const region *r)
{
    return r->lengths[INNER] && r->inner_loops == 1 && !r->form.takes_prologue &&
           !(r->module->is_batch_invariant && r->reductions.count);
}

static extent define(tiling *c, const char *name, extent value, int64_t min, int64_t max)
{
    min = value->min > min ? value->min : min;
    max = value->max < max ? value->max : max;
    int64_t step = ptoc_known_divisor(value) > 0 && min >= 0 ? ptoc_known_divisor(value) : 1;
    min = (min + step - 1) / step * step;
    max = max / step * step;
    if (min >= max)
        return ptoc_int(value->context, max);
    const ptoc_symbol *symbol = ptoc_new_symbol(value->context, name, min, max, step);
    ptoc_push(value->context, &c->definitions, (definition){symbol, value});
    return ptoc_of(value->context, symbol);
}

int ptoc_innermost_batch_role(const region *r)
{
    int role = PTOC_MAX_ROLES - 1;
    while (role >= FIRST_BATCH && !r->lengths[role])
        role--;
    return role;
}

static int64_t step_of(const region *r, const tiling *c, int role)
{
    return role == ptoc_innermost_batch_role(r) ? c->sizes.batch_step : 1;
}

int64_t ptoc_stackable_items(const region *r)
{
    enum { MOST_ITEMS = 16 };
    int role = ptoc_innermost_batch_role(r), axis = role - FIRST_BATCH;
    if (r->seed->kind != PTOC_OP_MATMUL || !r->lengths[ROWS] || !r->lengths[INNER] || axis < 0 ||
        r->form.is_transposed || r->form.tiles_depth)
        return 1;
    /* Follows the axis up the views, to where its neighbouring indices are copies of each other. */
    const ptoc_value *value = ptoc_operand(r->seed, 1);
    for (const ptoc_op *op; (op = ptoc_defining_op(value)) && ptoc_is_transparent(op); value = ptoc_operand(op, 0)) {
        int before = ptoc_operand_axis(op, 0, axis);
        const ptoc_op *expand = ptoc_defined_by(ptoc_operand(op, 0), PTOC_OP_EXPAND);
        extent copies = before == PTOC_AXIS_IS_ABSENT ? value->type->shape[axis] : NULL;
        if (before == PTOC_AXIS_IS_MIXED && op->kind == PTOC_OP_RESHAPE && expand &&
            ptoc_result(expand)->type->rank == value->type->rank + 1 &&
            ptoc_operand_axis(expand, 0, axis + 1) == PTOC_AXIS_IS_ABSENT)
            copies = ptoc_result(expand)->type->shape[axis + 1];
        if (before >= 0) {
            axis = before;
            continue;
        }
        int64_t items = copies ? MOST_ITEMS : 1;
        while (items > 1 && !(ptoc_always_multiple(copies, items) && ptoc_always_multiple(r->lengths[role], items)))
            items--;
        return items;
    }
    return 1;
}

/* A block that cuts the lines of the seed's right operand should take whole lines of L2. */
static int64_t block_alignment(const region *r)
{
    const ptoc_value *right = r->form.is_transposed ? ptoc_operand(r->seed, 1) : NULL;
    return right && ptoc_is_innermost(right, right->type->rank - 1)
               ? (int64_t)r->chip->gm.l2_line_bytes / ptoc_dtype_bytes(right->type->dtype)
               : ROW_ALIGNMENT;
}

/* Sequences that lie end to end cannot all be as long as this one. */
static extent equal_peers(const region *r)
{
    extent rows = r->lengths[ROWS];
    if (!rows || !ptoc_is_ragged(rows))
        return r->peers;
    extent fitting = ptoc_ceil_div(ptoc_bound_over_dims(r->module, rows), ptoc_max_int(rows, 1));
    return ptoc_min(r->peers, ptoc_max_int(fitting, 1));
}

static void count_iterations(const region *r, tiling *c, bool is_uneven)
{
    ptoc_context *context = r->module->context;
    extent one = ptoc_int(context, 1), groups = ptoc_int(context, r->chip->groups), rows = r->lengths[ROWS];
    c->batch = c->blocks = c->shares = one;
    for (int role = FIRST_BATCH; role < PTOC_MAX_ROLES; role++)
        if (r->lengths[role])
            c->batch = ptoc_mul(c->batch, ptoc_ceil_div_int(r->lengths[role], step_of(r, c, role)));
    c->batch = ptoc_max_int(c->batch, 1);
    extent beside = r->peers ? ptoc_mul(c->batch, equal_peers(r)) : c->batch;
    if (rows) {
        /* Blocks are shortened until the last round has work for every group. */
        extent wanted = ptoc_max_int(ptoc_ceil_div_int(rows, c->sizes.max_rows), 1);
        extent all = ptoc_mul(beside, wanted);
        /* Blocks whose work differs have no rounds to fill, once there are enough of them. */
        if (!c->sizes.splits && is_uneven)
            wanted = ptoc_max(wanted, ptoc_div(ptoc_min_int(ptoc_round_up(all, r->chip->groups),
                                                            UNEVEN_ROUNDS * (int64_t)r->chip->groups),
                                               beside));
        else if (!c->sizes.splits)
            wanted = ptoc_max_int(ptoc_div(ptoc_round_up(all, r->chip->groups), beside), 1);
        int64_t alignment = block_alignment(r) > c->row_unit ? block_alignment(r) : c->row_unit;
        extent length = ptoc_round_up(ptoc_ceil_div(rows, wanted), alignment);
        c->block_rows =
            ptoc_min_int(ptoc_max_int(length, has_matmuls(r) ? FEWEST_ROWS : ROW_ALIGNMENT), c->sizes.max_rows);
        /* Sums stay in UB only at a fixed pitch. */
        c->block_rows = r->form.tiles_depth ? ptoc_int(context, c->sizes.max_rows) : c->block_rows;
        c->blocks = ptoc_max_int(ptoc_ceil_div(rows, c->block_rows), 1);
    }
    extent whole_iterations = ptoc_mul(c->batch, c->blocks), inner = r->lengths[INNER];
    if (c->sizes.splits) {
        extent even = ptoc_ceil_div(
            inner,
            ptoc_min(ptoc_max_int(ptoc_div(ptoc_mul_int(groups, c->sizes.rounds), ptoc_mul(beside, c->blocks)), 1),
                     groups));
        c->share_length = r->reductions.count
                              ? ptoc_max_int(ptoc_round_up(even, share_alignment(c)), share_alignment(c))
                              : ptoc_int(context, c->sizes.tile);
        c->share_length = r->form.tiles_depth ? ptoc_int(context, c->sizes.tile * c->sizes.rounds) : c->share_length;
        c->shares = ptoc_max_int(ptoc_ceil_div(inner, c->share_length), 1);
        if (r->reductions.count && !r->form.tiles_depth)
            c->shares = ptoc_min(c->shares, groups);
    }
    c->iterations = ptoc_mul(whole_iterations, c->shares);
    for (int role = ROWS; role < PTOC_MAX_ROLES; role++)
        if (r->lengths[role] && ptoc_may_be_zero(r->lengths[role]))
            c->iterations = ptoc_mul(c->iterations, ptoc_min_int(r->lengths[role], 1));
}

/* Every other round is distributed backwards, which evens out work that grows or shrinks from block to block. */
static extent back_and_forth(const region *r, const tiling *c, extent iteration)
{
    int groups = r->chip->groups;
    extent round = ptoc_div_int(iteration, groups);
    extent is_whole = ptoc_one_if_positive(ptoc_sub(ptoc_div_int(c->iterations, groups), round));
    extent mirrored = ptoc_add_int(ptoc_mul_int(ptoc_mod_int(iteration, groups), -2), groups - 1);
    return ptoc_add(iteration, ptoc_mul(ptoc_mul(ptoc_mod_int(round, 2), is_whole), mirrored));
}

static void define_range(tiling *c, int role, const char *name, extent start, extent step, extent total)
{
    /* Written as multiples, the part's start and length show that an index can be divided by the unit. */
    int64_t unit = role == ROWS ? c->row_unit : 1;
    if (unit > ROW_ALIGNMENT) {
        extent first = define(c, "first_unit", ptoc_div_int(start, unit), 0, (total->max - 1) / unit);
        extent length = ptoc_min(step, ptoc_sub(total, c->box.starts[role] = ptoc_mul_int(first, unit)));
        unit = ptoc_always_multiple(total, unit) ? unit : 1;
        bool is_whole = ptoc_is_constant(step) && ptoc_always_multiple(total, step->min);
        c->box.lengths[role] =
            is_whole ? step : ptoc_mul_int(define(c, "units", ptoc_div_int(length, unit), 1, step->max / unit), unit);
        return;
    }
    start = c->box.starts[role] = define(c, ptoc_format(start->context, "first_%s", name), start, 0, total->max - 1);
    bool is_even = ptoc_is_constant(step) && ptoc_always_multiple(total, step->min);
    c->box.lengths[role] = is_even ? step
                                   : define(c, ptoc_format(start->context, "%ss", name),
                                            ptoc_min(step, ptoc_sub(total, start)), 1, step->max);
}

/* Tiles with no reduction among them are visited as a matmul's blocks are, in bands of a few blocks of rows. The groups
 * then share both operands in L2. Gives the position that the tile would have if the shares came first. */
static extent position_in_bands(tiling *c, extent iteration)
{
    extent each = ptoc_mul(c->blocks, c->shares), in_band = ptoc_mul_int(c->shares, BAND);
    extent within = define(c, "within", ptoc_mod(iteration, each), 0, each->max - 1), rest = ptoc_mod(within, in_band);
    extent band = define(c, "band", ptoc_mul_int(ptoc_div(within, in_band), BAND), 0, c->blocks->max - 1);
    extent height = define(c, "height", ptoc_min_int(ptoc_sub(c->blocks, band), BAND), 1, BAND);
    extent tile = ptoc_add(ptoc_mul(ptoc_add(band, ptoc_mod(rest, height)), c->shares), ptoc_div(rest, height));
    return define(c, "position", ptoc_add(ptoc_sub(iteration, within), tile), 0, c->iteration->max);
}

static void define_iteration(const region *r, tiling *c, bool is_uneven)
{
    ptoc_context *context = r->module->context;
    count_iterations(r, c, is_uneven);
    c->iteration = ptoc_new_symbol(context, "iteration", 0, c->iterations->max > 1 ? c->iterations->max - 1 : 1, 1);
    extent position = ptoc_of(context, c->iteration);
    c->definitions.count = 0;
    if (is_uneven)
        position = define(c, "position", back_and_forth(r, c, position), 0, c->iteration->max);
    else if (has_matmuls(r) && !r->reductions.count && c->blocks->max > 1 && c->shares->max > BAND)
        position = position_in_bands(c, position);
    c->share = define(c, "share", ptoc_mod(position, c->shares), 0, c->shares->max - 1);
    position = ptoc_div(position, c->shares);
    if (r->lengths[ROWS]) {
        extent block = ptoc_mod(position, c->blocks);
        int64_t unit = c->row_unit > ROW_ALIGNMENT ? c->row_unit : ROW_ALIGNMENT;
        /* In pairs at least, so that it shows that two vector cores can halve a block. */
        extent step =
            c->sizes.max_rows == 1
                ? ptoc_int(context, 1)
                : ptoc_mul_int(define(c, "row_pairs", ptoc_div_int(c->block_rows, unit), 1, c->sizes.max_rows / unit),
                               unit);
        block = is_uneven ? ptoc_sub(ptoc_add_int(c->blocks, -1), block) : block;
        define_range(c, ROWS, "row", ptoc_mul(define(c, "block", block, 0, c->blocks->max - 1), step), step,
                     r->lengths[ROWS]);
        position = ptoc_div(position, c->blocks);
    }
    for (int role = PTOC_MAX_ROLES - 1; role >= FIRST_BATCH; role--) {
        if (!r->lengths[role])
            continue;
        extent step = ptoc_int(context, step_of(r, c, role));
        extent count = ptoc_max_int(ptoc_ceil_div(r->lengths[role], step), 1);
        extent index = ptoc_mod(position, count);
        if (r->lengths[ROWS] && step->min > 1 && role != side_role(r)) {
            /* Written as a multiple, it shows that the items have one right operand. */
            c->box.starts[role] = ptoc_mul(define(c, "stack", index, 0, count->max - 1), step);
            c->box.lengths[role] = step;
        } else {
            define_range(c, role, "item", ptoc_mul(index, step), step, r->lengths[role]);
        }
        position = ptoc_div(position, count);
    }
    c->reads.count = 0;
    if (r->lengths[INNER])
        ptoc_bound_inner_loop(r, c);
}

static bool moves_with_rows(const tiling *c, extent bound)
{
    const ptoc_symbol *row = c->box.starts[ROWS] ? ptoc_as_symbol(c->box.starts[ROWS]) : NULL;
    return row && bound && ptoc_mentions(bound, row);
}

tiling *ptoc_tile_region(const region *r, tile_sizes sizes)
{
    ptoc_context *context = r->module->context;
    tiling *c = ptoc_new(context, tiling);
    c->sizes = sizes;
    c->row_unit = ptoc_unit_of_cuts(r, ROWS, sizes.max_rows);
    c->inner_unit = ptoc_unit_of_cuts(r, INNER, share_alignment(c));
    define_iteration(r, c, false);
    if (moves_with_rows(c, c->first) != moves_with_rows(c, c->end) || (c->reads.count && (c->first || c->end)))
        define_iteration(r, c, true);

    extent inner = r->lengths[INNER];
    if (!inner)
        return c;
    c->longest_span = (sizes.splits ? c->share_length : inner)->max;
    if (c->first && c->end && ptoc_sub(c->end, c->first)->max < c->longest_span)
        c->longest_span = ptoc_sub(c->end, c->first)->max;
    return c;
}
