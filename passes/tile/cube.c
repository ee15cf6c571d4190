/* Writes a cube nest: blocks of the result are dealt to the cores, and each is accumulated over K through L1 and L0. */
#include "passes/tile/product.h"

/* ND to NZ transfers hold the row stride in 16 bits. */
enum { LONGEST_STRIDE = 65535, SLOTS = 2 };

/* Declared sizes. A block is `rows` by `columns`; K moves by `depth` into L1 and by `slice` into L0. */
typedef struct {
    int rows, columns, depth, slice;
    int accumulators;
    int band; /* blocks are visited down bands of this many rows, so that those in flight share their operands */
} blocking;

typedef struct {
    tiler *t;
    ptoc_emitter *e;
    const product *p;
    const team *cores;
    blocking b;
    int grain; /* of declared extents and offsets */
} cube_writer;

/* The block in hand. */
typedef struct {
    extent row, column, rows, columns;
    bool is_only_row, is_only_column; /* of blocks: an operand is then read once */
} block;

static int grain_of(ptoc_dtype dtype)
{
    return (int)most(FRACTAL, PTOC_BLOCK_BYTES / ptoc_dtype_bytes(dtype));
}

static int power_of_two_below(int64_t value)
{
    int power = 1;
    while (2 * (int64_t)power <= value)
        power *= 2;
    return power;
}

static blocking choose_blocking(tiler *t, const task *job, const team *cores)
{
    static const int64_t sides[] = {32, 64, 128, 256}, bands[] = {1, 2, 4, 8, 16};
    const product *p = job->product;
    ptoc_schedule *schedule = t->options->schedule;
    const int64_t *room = cores->memory_bytes;
    int64_t bytes = ptoc_dtype_bytes(p->dtype), grain = grain_of(p->dtype),
            results = room[PTOC_L0C] / (int64_t)sizeof(float);
    int64_t rows = round_up(p->result.rows->max, grain), columns = round_up(p->result.columns->max, grain);
    int64_t depth = round_up(p->left.columns->max, grain);

    /* With a short K the store takes as long as the product, so the two must overlap. */
    bool is_shallow = typical(t, p->left.columns) <= 256;
    rows = least(rows, ptoc_choose(t->context, schedule, job->name, "block_rows", 128, PTOC_COUNT(sides), sides));
    columns = least(columns, ptoc_choose(t->context, schedule, job->name, "block_columns", is_shallow ? 128 : 256,
                                         PTOC_COUNT(sides), sides));
    columns = least(columns, power_of_two_below(results / rows));

    int64_t slice = power_of_two_below(least(room[PTOC_L0A] / rows, room[PTOC_L0B] / columns) / (SLOTS * bytes));
    slice = least(slice, depth);
    int64_t fitting = power_of_two_below(room[PTOC_L1] * 15 / 16 / (SLOTS * bytes * (rows + columns)) / slice) * slice;
    return (blocking){.rows = (int)rows,
                      .columns = (int)columns,
                      .depth = (int)least(least(fitting, most(slice, 1024)), round_up(depth, slice)),
                      .slice = (int)slice,
                      .accumulators = rows * columns * SLOTS <= results ? SLOTS : 1,
                      .band = (int)ptoc_choose(t->context, schedule, job->name, "band", 8, PTOC_COUNT(bands), bands)};
}

static ptoc_tile claim_matrix(cube_writer *w, const char *name, ptoc_memory memory, ptoc_tile tile, int slots,
                              int64_t slack)
{
    int64_t bytes = (int64_t)tile.rows * tile.columns * ptoc_dtype_bytes(tile.dtype) + slack;
    tile.buffer = ptoc_emit_claim(w->e, name, memory, bytes, slots);
    tile.offset = tiler_int(w->t, 0);
    tile.compact = memory != PTOC_L1;
    return tile;
}

static ptoc_window window_of(cube_writer *w, const matrix *m, extent row, extent column, extent rows, extent columns)
{
    ptoc_window window = window_at(w->t, m->first);
    extent row_stride = resolve(w->t, m->row_stride), column_stride = resolve(w->t, m->column_stride);
    window.offset = ptoc_add(window.offset, ptoc_add(ptoc_mul(row, row_stride), ptoc_mul(column, column_stride)));
    window.rows = rows;
    window.columns = columns;
    window.layout = is_row_major(m) ? PTOC_ND : PTOC_DN;
    if (window.layout == PTOC_ND)
        window.stride = ptoc_equals_int(m->rows, 1) ? columns : row_stride;
    else
        window.stride = ptoc_equals_int(m->columns, 1) ? rows : column_stride;
    return window;
}

static void load_line_by_line(cube_writer *w, ptoc_tile tile, ptoc_window window)
{
    bool of_rows = window.layout == PTOC_ND;
    extent one = tiler_int(w->t, 1),
           line = ptoc_emit_for(w->e, "line", tiler_int(w->t, 0), of_rows ? window.rows : window.columns, one);
    tile.offset = ptoc_mul_int(line, PTOC_BLOCK_BYTES);
    window.offset = ptoc_add(window.offset, ptoc_mul(line, window.stride));
    window.stride = of_rows ? window.columns : window.rows;
    *(of_rows ? &window.rows : &window.columns) = one;
    *(of_rows ? &tile.valid_rows : &tile.valid_columns) = one;
    ptoc_emit(w->e, PTOC_TLOAD, ptoc_tile_argument(tile), ptoc_window_argument(window));
    ptoc_emit_end(w->e);
}

static ptoc_tile load_panel(cube_writer *w, const matrix *m, ptoc_window window, int rows, int columns, bool reads_once)
{
    ptoc_tile panel = {.dtype = w->p->dtype,
                       .layout = window.layout == PTOC_ND ? PTOC_NZ : PTOC_ZN,
                       .rows = rows,
                       .columns = columns,
                       .valid_rows = window.rows,
                       .valid_columns = window.columns};
    bool may_be_long = window.stride->max > LONGEST_STRIDE;
    int64_t overhang = may_be_long ? (int64_t)(window.layout == PTOC_ND ? rows : columns) * PTOC_BLOCK_BYTES : 0;
    panel = claim_matrix(w, window.tensor->name, PTOC_L1, panel, SLOTS, overhang);
    bool opened = may_be_long && begin_if(w->e, tiler_int(w->t, LONGEST_STRIDE), PTOC_IS_LESS, window.stride);
    if (may_be_long)
        load_line_by_line(w, panel, window);
    if (opened)
        ptoc_emit_else(w->e);
    if (opened || !may_be_long)
        emit_load(w->t, w->e, panel, window, m->first.storage, reads_once);
    end_if(w->e, opened);
    return panel;
}

/* The length of the piece at `start`, when `total` is cut into pieces of `step`. */
static extent piece_length(cube_writer *w, const char *name, extent start, extent step, extent total)
{
    if (ptoc_always_le(total, step))
        return total;
    if (ptoc_is_constant(step) && ptoc_always_multiple(total, step->min))
        return step;
    return ptoc_emit_let_within(w->e, name, ptoc_min(step, ptoc_sub(total, start)), 1, step->max);
}

/* A loop from 0 by `step`, unless it would have one turn. */
static extent begin_steps(cube_writer *w, const char *name, extent total, int step, bool *opened)
{
    *opened = total->max > step;
    return *opened ? ptoc_emit_for(w->e, name, tiler_int(w->t, 0), total, tiler_int(w->t, step)) : tiler_int(w->t, 0);
}

/* A K tail needs no padding: the multiplier stops at the valid extent. */
static void multiply_panels(cube_writer *w, ptoc_tile sum, ptoc_tile left, ptoc_tile right, extent depth_done)
{
    const blocking *b = &w->b;
    bool loops = false;
    extent zero = tiler_int(w->t, 0), at = begin_steps(w, "k_slice", left.valid_columns, b->slice, &loops);
    extent length = piece_length(w, "slice", at, tiler_int(w->t, b->slice), left.valid_columns);
    ptoc_layout left_layout = w->t->chip->arch == PTOC_ARCH_A5 ? PTOC_NZ : PTOC_ZZ;
    ptoc_tile a = {.dtype = left.dtype,
                   .layout = left_layout,
                   .rows = b->rows,
                   .columns = b->slice,
                   .valid_rows = sum.valid_rows,
                   .valid_columns = length};
    ptoc_tile x = {.dtype = left.dtype,
                   .layout = PTOC_ZN,
                   .rows = b->slice,
                   .columns = b->columns,
                   .valid_rows = length,
                   .valid_columns = sum.valid_columns};
    a = claim_matrix(w, "left", PTOC_L0A, a, SLOTS, 0);
    x = claim_matrix(w, "right", PTOC_L0B, x, SLOTS, 0);
    ptoc_emit(w->e, PTOC_TEXTRACT, ptoc_tile_argument(a), ptoc_tile_argument(left), ptoc_extent_argument(zero),
              ptoc_extent_argument(at));
    ptoc_emit(w->e, PTOC_TEXTRACT, ptoc_tile_argument(x), ptoc_tile_argument(right), ptoc_extent_argument(at),
              ptoc_extent_argument(zero));

    bool opened = begin_if(w->e, ptoc_add(depth_done, at), PTOC_IS_EQUAL, zero);
    ptoc_emit(w->e, PTOC_TMATMUL, ptoc_tile_argument(sum), ptoc_tile_argument(a), ptoc_tile_argument(x));
    if (opened) {
        ptoc_emit_else(w->e);
        ptoc_emit(w->e, PTOC_TMATMUL_ACC, ptoc_tile_argument(sum), ptoc_tile_argument(a), ptoc_tile_argument(x));
    }
    end_if(w->e, opened);
    end_if(w->e, loops);
}

static void write_block(cube_writer *w, block at)
{
    const product *p = w->p;
    const blocking *b = &w->b;
    ptoc_tile sum = {.dtype = p->dtype == PTOC_I8 ? PTOC_I32 : PTOC_F32,
                     .layout = PTOC_NZ,
                     .rows = b->rows,
                     .columns = b->columns,
                     .valid_rows = at.rows,
                     .valid_columns = at.columns};
    sum = claim_matrix(w, "sum", PTOC_L0C, sum, b->accumulators, 0);

    bool loops = false;
    extent depth = resolve(w->t, p->left.columns), k = begin_steps(w, "k", depth, b->depth, &loops);
    extent length = piece_length(w, "depth", k, tiler_int(w->t, b->depth), depth);
    ptoc_tile left = load_panel(w, &p->left, window_of(w, &p->left, at.row, k, at.rows, length), b->rows, b->depth,
                                at.is_only_column);
    ptoc_tile right = load_panel(w, &p->right, window_of(w, &p->right, k, at.column, length, at.columns), b->depth,
                                 b->columns, at.is_only_row);
    multiply_panels(w, sum, left, right, k);
    end_if(w->e, loops);
    ptoc_emit(w->e, PTOC_TSTORE, ptoc_window_argument(window_of(w, &p->result, at.row, at.column, at.rows, at.columns)),
              ptoc_tile_argument(sum));
}

static extent named_count(cube_writer *w, const char *name, extent value)
{
    return ptoc_emit_let_within(w->e, name, value, 1, INT64_MAX);
}

/* A step of at most `longest` that cuts `total` into `pieces`. */
static extent step_for(cube_writer *w, const char *name, extent total, extent pieces, int longest)
{
    extent step = ptoc_min_int(ptoc_round_up(ptoc_ceil_div(total, pieces), w->grain), longest);
    return ptoc_emit_let_within(w->e, name, step, w->grain, longest);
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

static void write_blocks(cube_writer *w)
{
    tiler *t = w->t;
    const blocking *b = &w->b;
    extent rows = resolve(t, w->p->result.rows), columns = resolve(t, w->p->result.columns);
    extent batch = resolve(t, size_of(t->context, &w->p->batch, ~0U));
    extent down = named_count(w, "blocks_down", ptoc_ceil_div_int(rows, b->rows)),
           across = ptoc_ceil_div_int(columns, b->columns);
    extent row_step = tiler_int(t, b->rows), column_step = tiler_int(t, b->columns);
    if (!w->cores->is_group) {
        /* Blocks are narrowed until the last round has work for every core. */
        extent others = ptoc_mul(batch, down), rounds = ptoc_ceil_div_int(ptoc_mul(others, across), t->chip->groups);
        row_step = step_for(w, "block_rows", rows, down, b->rows);
        column_step =
            step_for(w, "block_columns", columns,
                     named_count(w, "pieces", ptoc_div(ptoc_mul_int(rounds, t->chip->groups), others)), b->columns);
        across = ptoc_ceil_div(columns, column_step);
    }
    across = named_count(w, "blocks_across", across);

    extent each = ptoc_mul(down, across), count = ptoc_mul(batch, each);
    bool loops = !w->cores->is_group || !ptoc_equals_int(count, 1);
    extent position = loops ? ptoc_emit_for(w->e, "block", w->cores->index, count, w->cores->count) : tiler_int(t, 0);
    bind_batch(w, ptoc_div(position, each));
    position = ptoc_equals_int(batch, 1) ? position : ptoc_emit_let(w->e, "within", ptoc_mod(position, each));

    extent in_band = ptoc_mul_int(across, b->band), band = tiler_int(t, 0), height = down;
    if (down->max > b->band) {
        band = ptoc_emit_let(w->e, "band", ptoc_mul_int(ptoc_div(position, in_band), b->band));
        height = ptoc_emit_let_within(w->e, "height", ptoc_min_int(ptoc_sub(down, band), b->band), 1, b->band);
        position = ptoc_mod(position, in_band);
    }
    block at = {.is_only_row = down->max == 1, .is_only_column = across->max == 1};
    at.row = ptoc_emit_let_within(w->e, "row", ptoc_mul(ptoc_add(band, ptoc_mod(position, height)), row_step), 0,
                                  rows->max - 1);
    at.column =
        ptoc_emit_let_within(w->e, "column", ptoc_mul(ptoc_div(position, height), column_step), 0, columns->max - 1);
    at.rows = piece_length(w, "rows", at.row, row_step, rows);
    at.columns = piece_length(w, "columns", at.column, column_step, columns);
    write_block(w, at);
    end_if(w->e, loops);
}

void write_product(tiler *t, ptoc_emitter *e, const task *job, const team *cores)
{
    cube_writer w = {t, e, job->product, cores, choose_blocking(t, job, cores), grain_of(job->product->dtype)};
    e->location = job->op->location;
    ptoc_emit_comment(e, "%s: blocks of %d x %d. K moves by %d into L1 and by %d into L0, double-buffered at both.",
                      job->product->result.first.storage->tensor->name, w.b.rows, w.b.columns, w.b.depth, w.b.slice);
    write_blocks(&w);
}

void launch_product(tiler *t, ptoc_emitter *host, const task *job)
{
    team cores = whole_launch(t, true);
    ptoc_kernel *kernel = add_launch(t, host, job, "");
    write_product(t, &(ptoc_emitter){.module = t->module, .block = &kernel->cube}, job, &cores);
}
