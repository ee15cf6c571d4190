/* Writes a cube nest: the blocks of the result, and which core takes which. */
#include "passes/lower/product.h"

/* A step of at most `longest` that cuts `total` into `pieces`. */
static extent step_for(cube_writer *w, const char *name, extent total, extent pieces, int longest)
{
    extent step = ptoc_min_int(ptoc_round_up(ptoc_ceil_div(total, pieces), w->b.grain), longest);
    return ptoc_emit_let_within(w->e, name, step, w->b.grain, longest);
}

static void bind_batch(cube_writer *w, extent position)
{
    const space *batch = &w->p->batch;
    for (int axis = batch->count - 1; axis >= 0; axis--) {
        extent length = resolve(w->t, batch->lengths[axis]);
        bind_symbol(w->t, batch->symbols[axis],
                    ptoc_emit_let(w->e, "batch", axis ? ptoc_mod(position, length) : position));
        position = ptoc_div(position, length);
    }
}

/* Puts the result_block at a position in the order of the bands. */
static void enter_block(cube_writer *w, result_block *at, extent position, extent row_step, extent column_step)
{
    extent rows = resolve(w->t, w->p->result.rows), columns = resolve(w->t, w->p->result.columns);
    extent in_band = ptoc_mul_int(at->across, w->b.band), band = tiler_int(w->t, 0), height = at->down;
    if (at->down->max > w->b.band) {
        band = ptoc_emit_let(w->e, "band", ptoc_mul_int(ptoc_div(position, in_band), w->b.band));
        height = ptoc_emit_let_within(w->e, "height", ptoc_min_int(ptoc_sub(at->down, band), w->b.band), 1, w->b.band);
        position = ptoc_mod(position, in_band);
    }
    at->row = ptoc_emit_let_within(w->e, "row", ptoc_mul(ptoc_add(band, ptoc_mod(position, height)), row_step), 0,
                                   rows->max - 1);
    at->column =
        ptoc_emit_let_within(w->e, "column", ptoc_mul(ptoc_div(position, height), column_step), 0, columns->max - 1);
    at->rows = piece_length(w, "rows", at->row, row_step, rows);
    at->columns = piece_length(w, "columns", at->column, column_step, columns);
}

typedef void block_writer(cube_writer *w, result_block at);

static void deal_blocks(cube_writer *w, block_writer *write)
{
    tiler *t = w->t;
    const blocking *b = &w->b;
    extent rows = resolve(t, w->p->result.rows), columns = resolve(t, w->p->result.columns);
    extent batch = let_positive(w->e, "matrices", resolve(t, size_of(t->context, &w->p->batch, ~0U)));
    result_block at = {.down = let_positive(w->e, "blocks_down", ptoc_ceil_div_int(rows, b->rows))};

    /* Blocks are narrowed until the last round has work for every core. */
    extent others = ptoc_mul(batch, at.down);
    extent rounds = ptoc_ceil_div_int(ptoc_mul(others, ptoc_ceil_div_int(columns, b->columns)), t->chip->groups);
    extent pieces = let_positive(w->e, "pieces", ptoc_div(ptoc_mul_int(rounds, t->chip->groups), others));
    extent row_step = step_for(w, "block_rows", rows, at.down, b->rows);
    extent column_step = step_for(w, "block_columns", columns, pieces, b->columns);
    at.across = let_positive(w->e, "blocks_across", ptoc_ceil_div(columns, column_step));

    extent each = ptoc_mul(at.down, at.across);
    extent position = ptoc_emit_for(w->e, "block", w->cores->index, ptoc_mul(batch, each), w->cores->count);
    bind_batch(w, ptoc_div(position, each));
    position = ptoc_equals_int(batch, 1) ? position : ptoc_emit_let(w->e, "within", ptoc_mod(position, each));
    enter_block(w, &at, position, row_step, column_step);
    write(w, at);
    ptoc_emit_end(w->e);
}

/* On one core, a row of blocks keeps its left operand in L1 where that fits. */
static void walk_blocks(cube_writer *w, block_writer *write)
{
    tiler *t = w->t;
    const blocking *b = &w->b;
    extent rows = resolve(t, w->p->result.rows), columns = resolve(t, w->p->result.columns);
    extent depth = resolve(t, w->p->left.columns);
    bool loops[3];
    bind_batch(w, begin_steps(w, "matrix", resolve(t, size_of(t->context, &w->p->batch, ~0U)), 1, &loops[0]));
    result_block at = {.down = ptoc_ceil_div_int(rows, b->rows), .across = ptoc_ceil_div_int(columns, b->columns)};
    at.row = begin_steps(w, "row", rows, b->rows, &loops[1]);
    at.rows = piece_length(w, "rows", at.row, tiler_int(t, b->rows), rows);
    if (depth->min >= 1 && depth->max <= b->depth)
        at.left = load_left(w, at, tiler_int(t, 0), depth);
    at.column = begin_steps(w, "column", columns, b->columns, &loops[2]);
    at.columns = piece_length(w, "columns", at.column, tiler_int(t, b->columns), columns);
    write(w, at);
    for (int i = 0; i < PTOC_COUNT(loops); i++)
        end_if(w->e, loops[i]);
}

/* The blocks of the rows from `start` up to `end`. `dealt` blocks went before, so the cores stay evenly loaded. */
static void deal_rows(cube_writer *w, extent start, extent end, extent dealt, block_writer *write)
{
    const blocking *b = &w->b;
    ptoc_emit_if(w->e, start, PTOC_IS_LESS, end);
    extent all_rows = resolve(w->t, w->p->result.rows), columns = resolve(w->t, w->p->result.columns);
    extent rows = ptoc_emit_let_within(w->e, "group_rows", ptoc_sub(end, start), 1, all_rows->max);
    result_block at = {.down = let_positive(w->e, "blocks_down", ptoc_ceil_div_int(rows, b->rows)),
                       .across = ptoc_ceil_div_int(columns, b->columns)};
    extent count = ptoc_mul(at.down, at.across), cores = w->cores->count;
    extent position =
        ptoc_emit_for(w->e, "block", ptoc_mod(ptoc_sub(ptoc_add(w->cores->index, cores), dealt), cores), count, cores);
    extent row = ptoc_emit_let(w->e, "within", ptoc_mul_int(ptoc_mod(position, at.down), b->rows));
    at.row = ptoc_emit_let_within(w->e, "row", ptoc_add(start, row), 0, all_rows->max - 1);
    at.rows = piece_length(w, "rows", row, tiler_int(w->t, b->rows), rows);
    at.column = ptoc_emit_let_within(w->e, "column", ptoc_mul_int(ptoc_div(position, at.down), b->columns), 0,
                                     columns->max - 1);
    at.columns = piece_length(w, "columns", at.column, tiler_int(w->t, b->columns), columns);
    write(w, at);
    ptoc_emit_end(w->e);
    assign(w->e, dealt, ptoc_mod(ptoc_add(dealt, count), cores));
    ptoc_emit_end(w->e);
}

/* Every core reads all the ends, which is what lets the host launch without knowing them. */
static void deal_groups(cube_writer *w, block_writer *write)
{
    tiler *t = w->t;
    extent zero = tiler_int(t, 0), rows = resolve(t, w->p->result.rows);
    extent start = new_variable(w->e, "start", zero, rows->max);
    extent dealt = new_variable(w->e, "dealt", zero, w->cores->count->max);
    bind_batch(w, ptoc_emit_for(w->e, "group", zero, resolve(t, w->p->batch.lengths[0]), tiler_int(t, 1)));
    extent end = ptoc_min(ptoc_max(read_integer_at(t, w->e, "stored_end", w->p->ends), start), rows);
    end = ptoc_emit_let(w->e, "end", end);
    deal_rows(w, start, end, dealt, write);
    assign(w->e, start, end);
    ptoc_emit_end(w->e);
    ptoc_emit_comment(w->e, "Rows that belong to no group are zero.");
    deal_rows(w, start, rows, dealt, write_zeros);
}

void write_blocks(cube_writer *w)
{
    ptoc_emit_comment(w->e, "%s: blocks of %d x %d. K moves by %d into L1 and by %d into L0, ahead of the multiplier.",
                      w->p->result.first.storage->tensor->name, w->b.rows, w->b.columns, w->b.depth, w->b.slice);
    void (*visit_blocks)(cube_writer *, block_writer *) = w->p->ends.storage   ? deal_groups
                                                          : w->cores->is_group ? walk_blocks
                                                                               : deal_blocks;
    bool opened = w->p->may_lack_depth && begin_unless_empty(w->t, w->e, 1, &w->p->left.columns);
    visit_blocks(w, write_block);
    if (!opened)
        return;
    ptoc_emit_else(w->e);
    visit_blocks(w, write_zeros);
    ptoc_emit_end(w->e);
}

bool begin_unless_no_result(tiler *t, ptoc_emitter *e, const product *p)
{
    extent lengths[] = {p->result.rows, p->result.columns, size_of(t->context, &p->batch, p->ends.storage ? 0 : ~0U)};
    return begin_unless_empty(t, e, PTOC_COUNT(lengths), lengths);
}

void write_product(tiler *t, ptoc_emitter *e, const task *job, const team *cores)
{
    e->location = job->op->location;
    bool opened = begin_unless_no_result(t, e, job->product);
    write_blocks(&(cube_writer){t, e, job->product, cores, choose_blocking(t, job, cores, false)});
    end_if(e, opened);
}
