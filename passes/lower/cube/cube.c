/* Writes a cube nest: the blocks of the result, and which core takes which. */
#include "passes/lower/cube/cube.h"

/* A step of at most `longest` that cuts `total` into `pieces`. */
static extent step_for(cube_writer *w, const char *name, extent total, extent pieces, int longest)
{
    extent step = ptoc_min_int(ptoc_round_up(ptoc_ceil_div(total, pieces), w->alignment), longest);
    return ptoc_emit_let_within(w->e, name, step, w->alignment, longest);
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

static void distribute_blocks(cube_writer *w, block_writer *write)
{
    tiler *t = w->t;
    const ptoc_blocking *b = &w->b;
    extent rows = resolve(t, w->p->result.rows), columns = resolve(t, w->p->result.columns);
    extent batch = let_positive(w->e, "matrices", resolve(t, size_of(t->context, &w->p->batch, ~0U)));
    result_block at = {.down = let_positive(w->e, "blocks_down", ptoc_ceil_div_int(rows, b->rows))};

    /* Blocks are narrowed until the last round has work for every core, unless the next iteration will give it some. */
    extent others = ptoc_mul(batch, at.down);
    extent rounds = ptoc_ceil_div_int(ptoc_mul(others, ptoc_ceil_div_int(columns, b->columns)), t->chip->groups);
    extent pieces = let_positive(w->e, "pieces",
                                 w->has_peers ? ptoc_ceil_div_int(columns, b->columns)
                                              : ptoc_div(ptoc_mul_int(rounds, t->chip->groups), others));
    extent row_step = step_for(w, "block_rows", rows, at.down, b->rows);
    extent column_step = step_for(w, "block_columns", columns, pieces, b->columns);
    at.across = let_positive(w->e, "blocks_across", ptoc_ceil_div(columns, column_step));

    extent each = ptoc_mul(at.down, at.across);
    extent position = ptoc_emit_for(w->e, "block", w->cores->index, ptoc_mul(batch, each), w->cores->count);
    bind_axes(w, &w->p->batch, ptoc_div(position, each));
    position = ptoc_equals_int(batch, 1) ? position : ptoc_emit_let(w->e, "within", ptoc_mod(position, each));
    enter_block(w, &at, position, row_step, column_step);
    if (b->keeps_left && write == write_block)
        at.left.elements = keep_left(w);
    write(w, at);
    ptoc_emit_end(w->e);
}

/* On one core, a row of blocks keeps its left operand in L1 where that fits. */
static void walk_blocks(cube_writer *w, block_writer *write)
{
    tiler *t = w->t;
    const ptoc_blocking *b = &w->b;
    extent rows = resolve(t, w->p->result.rows), columns = resolve(t, w->p->result.columns);
    extent depth = resolve(t, w->p->left.columns);
    bool loops[3];
    bind_axes(w, &w->p->batch,
              begin_steps(w, "matrix", resolve(t, size_of(t->context, &w->p->batch, ~0U)), 1, &loops[0]));
    result_block at = {.down = ptoc_ceil_div_int(rows, b->rows), .across = ptoc_ceil_div_int(columns, b->columns)};
    at.row = begin_steps(w, "row", rows, b->rows, &loops[1]);
    at.rows = piece_length(w, "rows", at.row, tiler_int(t, b->rows), rows);
    if (b->keeps_left)
        at.left.elements = keep_left(w);
    else if (depth->min >= 1 && depth->max <= b->depth)
        at.left = load_left(w, at, tiler_int(t, 0), depth);
    at.column = begin_steps(w, "column", columns, b->columns, &loops[2]);
    at.columns = piece_length(w, "columns", at.column, tiler_int(t, b->columns), columns);
    write(w, at);
    for (int i = 0; i < PTOC_COUNT(loops); i++)
        end_if(w->e, loops[i]);
}

/* The same where the batch shares its right panels. */
static void walk_shared_blocks(cube_writer *w, block_writer *write)
{
    tiler *t = w->t;
    const ptoc_blocking *b = &w->b;
    extent rows = resolve(t, w->p->result.rows), columns = resolve(t, w->p->result.columns), zero = tiler_int(t, 0);
    bool is_one_right = has_one_right(w->p), adjoin_in_columns = !is_one_right && is_row_major(&w->p->right),
         loops[4] = {0};
    result_block at = {
        .column = zero, .down = ptoc_ceil_div_int(rows, b->rows), .across = ptoc_ceil_div_int(columns, b->columns)};
    if (!adjoin_in_columns)
        at.column = begin_steps(w, "column", columns, b->columns, &loops[0]);
    at.columns = piece_length(w, "columns", at.column, tiler_int(t, b->columns), columns);
    at.right = load_shared_right(w, at.column, at.columns);
    extent item = begin_steps(w, "matrix", resolve(t, size_of(t->context, &w->p->batch, ~0U)), 1, &loops[1]);
    bind_axes(w, &w->p->batch, item);
    item = resolve(t, ptoc_of(t->context, w->p->batch.symbols[0]));
    at.row = begin_steps(w, "row", rows, b->rows, &loops[2]);
    at.rows = piece_length(w, "rows", at.row, tiler_int(t, b->rows), rows);
    if (adjoin_in_columns) {
        at.column = begin_steps(w, "column", columns, b->columns, &loops[3]);
        at.columns = piece_length(w, "columns", at.column, tiler_int(t, b->columns), columns);
    }
    at.right_row = adjoin_in_columns || is_one_right ? zero : ptoc_mul(item, w->p->right.rows);
    at.right_column = adjoin_in_columns ? ptoc_add(ptoc_mul(item, columns), at.column) : zero;
    write(w, at);
    for (int i = 0; i < PTOC_COUNT(loops); i++)
        end_if(w->e, loops[i]);
}

static void write_blocks(cube_writer *w)
{
    ptoc_emit_comment(w->e, "%s: blocks of %d x %d. K moves by %d into L1 and by %d into L0, ahead of the multiplier.",
                      w->p->result.first.buffer->tensor->name, w->b.rows, w->b.columns, w->b.depth, w->b.slice);
    void (*visit_blocks)(cube_writer *, block_writer *) = w->b.shares_right    ? walk_shared_blocks
                                                          : w->cores->is_group ? walk_blocks
                                                                               : distribute_blocks;
    /* A K that depends on the batch is that of a share, and every share has some. */
    extent depth = w->p->left.columns;
    bool opened = !ptoc_axes_of(&w->p->batch, depth) && begin_unless_empty(w->t, w->e, 1, &depth);
    visit_blocks(w, write_block);
    if (!opened)
        return;
    ptoc_emit_else(w->e);
    visit_blocks(w, write_zeros);
    ptoc_emit_end(w->e);
}

static bool begin_unless_no_result(tiler *t, ptoc_emitter *e, const matmul *p)
{
    extent lengths[] = {p->result.rows, p->result.columns, size_of(t->context, &p->batch, ~0U)};
    return begin_unless_empty(t, e, PTOC_COUNT(lengths), lengths);
}

bool can_preload(const ptoc_task *task)
{
    if (task->kind != PTOC_TASK_CUBE)
        return false;
    const matmul p = matmul_of(task);
    return is_preloaded(&p, &task->blocking) && p.result.columns->max <= task->blocking.columns;
}

static void **panel_of(tiler *t, const ptoc_task *task)
{
    return ptoc_map_slot(t->context, &t->preloaded, (const void *)&task, sizeof(void *));
}

void claim_preloaded(tiler *t, ptoc_emitter *e, const ptoc_task *task)
{
    const matmul p = matmul_of(task);
    ptoc_tile *panel = *panel_of(t, task) = ptoc_new(t->context, ptoc_tile);
    *panel = claim_whole_right(&(cube_writer){t, e, &p, .b = task->blocking});
}

static panel_tiles fill_preloaded(tiler *t, ptoc_emitter *e, const ptoc_task *task)
{
    const matmul p = matmul_of(task);
    return load_whole_right(&(cube_writer){t, e, &p, .b = task->blocking}, *(ptoc_tile *)*panel_of(t, task));
}

void preload(tiler *t, ptoc_emitter *e, const ptoc_task *task)
{
    const matmul p = matmul_of(task);
    e->location = task->location;
    bool opened = begin_unless_no_result(t, e, &p);
    fill_preloaded(t, e, task);
    end_if(e, opened);
}

void write_matmul(tiler *t, ptoc_emitter *e, const ptoc_task *task, const team *cores, extent iteration)
{
    const matmul each_item = matmul_of(task);
    const joining joined = joining_of(&each_item, &task->blocking);
    const matmul *p = &joined.whole;
    e->location = task->location;
    bool opened = begin_unless_no_result(t, e, p);
    cube_writer w = {t, e, p, cores, task->blocking, cube_alignment(p->dtype), false, &joined};
    if (*panel_of(t, task)) {
        ptoc_emit_if(e, tiler_int(t, 0), PTOC_IS_LESS, iteration);
        w.preloaded = fill_preloaded(t, e, task);
        ptoc_emit_end(e);
    }
    write_blocks(&w);
    end_if(e, opened);
}

void launch_matmul(tiler *t, ptoc_emitter *host, const ptoc_task *task)
{
    const matmul each_item = matmul_of(task);
    const joining joined = joining_of(&each_item, &task->blocking);
    const matmul *p = &joined.whole;
    team cores = whole_launch(t, true);
    bool opened = begin_unless_no_result(t, host, p);
    ptoc_kernel *kernel = add_launch(t, host, task, "");
    ptoc_emitter e = {t->module, &kernel->cube, NULL, task->location};
    bool has_peers = task->within || (t->shares_groups && is_preloaded(p, &task->blocking));
    write_blocks(&(cube_writer){t, &e, p, &cores, task->blocking, cube_alignment(p->dtype), has_peers, &joined});
    extent each = ptoc_mul(ptoc_ceil_div_int(p->result.rows, task->blocking.rows),
                           ptoc_ceil_div_int(p->result.columns, task->blocking.columns));
    if (has_peers)
        note_dealt(t, kernel, resolve(t, ptoc_mul(each, size_of(t->context, &p->batch, ~0U))));
    end_if(host, opened);
}
