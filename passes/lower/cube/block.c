/* Writes one block of a matmul: its operands go through L1 and L0, and its sums from L0C to memory. */
#include "ir/expr/sizes.h"
#include "passes/lower/cube/cube.h"

static ptoc_tile claim_matrix(cube_writer *w, const char *name, ptoc_memory memory, ptoc_tile tile, int slots,
                              int64_t slack)
{
    int64_t bytes = (int64_t)tile.rows * tile.columns * ptoc_dtype_bits(tile.dtype) / 8 + slack;
    tile.buffer = ptoc_emit_claim(w->e, name, memory, bytes, slots);
    tile.offset = tiler_int(w->t, 0);
    tile.compact = memory != PTOC_L1 && memory != PTOC_BIAS;
    return tile;
}

/* A tile that has one element for each `count` along its rows, or along its columns. */
static ptoc_tile coarser(ptoc_tile tile, bool along_rows, int count)
{
    extent *valid = along_rows ? &tile.valid_columns : &tile.valid_rows;
    *valid = ptoc_div_int(*valid, count);
    *(along_rows ? &tile.columns : &tile.rows) /= count;
    return tile;
}

static ptoc_tile in_pairs(ptoc_tile tile)
{
    return ptoc_is_packed(tile.dtype) ? coarser(tile, ptoc_pairs_lie_in_rows(tile.layout), 2) : tile;
}

static ptoc_tile scale_tile_of(ptoc_tile tile, bool is_left)
{
    tile.dtype = PTOC_E8M0;
    tile.layout = is_left ? PTOC_ZZ : PTOC_NN;
    return coarser(tile, is_left, PTOC_SCALE_GROUP);
}

static void load_from(cube_writer *w, const matrix *m, ptoc_tile tile, ptoc_window window, extent passes)
{
    if (ptoc_is_packed(window.dtype)) {
        extent *length = window.layout == PTOC_ND ? &window.columns : &window.rows;
        *length = ptoc_div_int(*length, 2);
        window.offset = ptoc_div_int(window.offset, 2);
        window.stride = ptoc_div_int(window.stride, 2);
    }
    emit_load(w->t, w->e, in_pairs(tile), window, m->first.buffer, passes);
}

static ptoc_window window_of(cube_writer *w, const matrix *m, extent row, extent column, extent rows, extent columns)
{
    ptoc_window window = window_at(w->t, m->first);
    extent row_stride = resolve(w->t, m->row_stride), column_stride = resolve(w->t, m->column_stride);
    window.offset = ptoc_add(window.offset, resolve(w->t, offset_in(m, row, column)));
    window.dtype = m->first.buffer->dtype;
    window.rows = rows;
    window.columns = columns;
    /* A single column can be taken either way, and the cube stores only rows. */
    window.layout = is_row_major(m) || m == &w->p->result ? PTOC_ND : PTOC_DN;
    if (window.layout == PTOC_ND)
        window.stride = ptoc_equals_int(m->rows, 1) ? columns : row_stride;
    else
        window.stride = ptoc_equals_int(m->columns, 1) ? rows : column_stride;
    return window;
}

/* `count` of the rows, or of the columns if those are what lies contiguous, from `first` on. */
static void take_lines(ptoc_tile *tile, ptoc_window *window, extent first, extent count)
{
    bool of_rows = window->layout == PTOC_ND;
    tile->offset = ptoc_add(tile->offset, ptoc_mul_int(first, PTOC_BLOCK_BYTES));
    window->offset = ptoc_add(window->offset, ptoc_mul(first, window->stride));
    *(of_rows ? &window->rows : &window->columns) = count;
    *(of_rows ? &tile->valid_rows : &tile->valid_columns) = count;
}

static extent line_count(ptoc_window window)
{
    return window.layout == PTOC_ND ? window.rows : window.columns;
}

static void load_line_by_line(cube_writer *w, const matrix *m, ptoc_tile tile, ptoc_window window, extent passes)
{
    extent one = tiler_int(w->t, 1);
    take_lines(&tile, &window, ptoc_emit_for(w->e, "line", tiler_int(w->t, 0), line_count(window), one), one);
    window.stride = window.layout == PTOC_ND ? window.columns : window.rows;
    load_from(w, m, tile, window, passes);
    ptoc_emit_end(w->e);
}

static void load_page_by_page(cube_writer *w, const matrix *m, ptoc_tile tile, ptoc_window window, extent passes)
{
    page_part part = begin_pages(w->t, w->e, m->first, m->pages, &window, line_count(window));
    take_lines(&tile, &window, part.first, part.count);
    load_from(w, m, tile, window, passes);
    ptoc_emit_end(w->e);
}

/* An operand in the NZ layout lies as L1 wants it. Each block along its lines, with all those lines, is one burst. */
static void load_fractals(cube_writer *w, const matrix *m, ptoc_tile panel, ptoc_window window, extent passes)
{
    bool of_rows = window.layout == PTOC_ND;
    int block = ptoc_elements_per_block(panel.dtype), declared = of_rows ? panel.rows : panel.columns;
    extent line = of_rows ? window.columns : window.rows, one = tiler_int(w->t, 1);
    window.columns = ptoc_mul_int(line_count(window), block);
    window.rows = ptoc_ceil_div_int(line, block);
    window.stride = resolve(w->t, m->block_stride);
    window.layout = panel.layout = PTOC_ND;
    panel.rows = (of_rows ? panel.columns : panel.rows) / block;
    panel.columns = declared * block;
    bool is_far = window.stride->max / block > LONGEST_STRIDE;
    if (is_far) {
        extent each = ptoc_emit_for(w->e, "fractals", tiler_int(w->t, 0), window.rows, one);
        window.offset = ptoc_add(window.offset, ptoc_mul(each, window.stride));
        window.stride = window.columns;
        window.rows = one;
        panel.offset = ptoc_add(panel.offset, ptoc_mul_int(each, (int64_t)declared * PTOC_BLOCK_BYTES));
        panel.rows = 1;
    }
    panel.valid_rows = window.rows;
    panel.valid_columns = window.columns;
    load_from(w, m, panel, window, passes);
    end_if(w->e, is_far);
}

static void fill_panel(cube_writer *w, const matrix *m, ptoc_tile panel, ptoc_window window, extent passes)
{
    if (m->pages || m->block_stride) {
        (m->pages ? load_page_by_page : load_fractals)(w, m, panel, window, passes);
        return;
    }
    bool may_be_long = window.stride->max > LONGEST_STRIDE;
    bool opened = may_be_long && begin_if(w->e, tiler_int(w->t, LONGEST_STRIDE), PTOC_IS_LESS, window.stride);
    if (may_be_long)
        load_line_by_line(w, m, panel, window, passes);
    if (opened)
        ptoc_emit_else(w->e);
    if (opened || !may_be_long)
        load_from(w, m, panel, window, passes);
    end_if(w->e, opened);
}

/* A part of an operand: some of the left one's rows or of the right one's columns, over some of K. */
typedef struct {
    bool is_left;
    extent first, count, k, depth;
    extent passes;
} operand_part;

static ptoc_window window_of_part(cube_writer *w, const matrix *m, operand_part part)
{
    return part.is_left ? window_of(w, m, part.first, part.k, part.count, part.depth)
                        : window_of(w, m, part.k, part.first, part.depth, part.count);
}

/* Loads a part of one piece, to `skipped` along the panel's K. */
static void fill_from_piece(cube_writer *w, const matrix *piece, ptoc_tile panel, operand_part part, int skipped)
{
    ptoc_window window = window_of_part(w, piece, part);
    int *declared = part.is_left ? &panel.columns : &panel.rows, lines = part.is_left ? panel.rows : panel.columns;
    bool is_along_lines = part.is_left == (window.layout == PTOC_ND);
    panel.offset =
        tiler_int(w->t, (int64_t)skipped * (is_along_lines ? lines * ptoc_dtype_bytes(panel.dtype) : PTOC_BLOCK_BYTES));
    *declared = is_along_lines ? (int)align_up(part.depth->max, w->alignment) : *declared;
    panel.valid_rows = window.rows;
    panel.valid_columns = window.columns;
    fill_panel(w, piece, panel, window, part.passes);
}

/* A piece may start within one panel. It starts with each of its others. */
static void fill_from_pieces(cube_writer *w, const matrix *m, ptoc_tile panel, operand_part part)
{
    int step = w->b.depth;
    for (int i = 0; i <= m->later_count; i++) {
        matrix piece = piece_of(m, part.is_left, i);
        int64_t start = start_of_piece(m, i), length = (part.is_left ? piece.columns : piece.rows)->max;
        int skipped = (int)(start % step);
        int64_t head = skipped ? min64(step - skipped, length) : 0;
        operand_part own = part;
        if (head) {
            bool opened = begin_if(w->e, part.k, PTOC_IS_EQUAL, tiler_int(w->t, start - skipped));
            own.k = tiler_int(w->t, 0);
            own.depth = tiler_int(w->t, head);
            fill_from_piece(w, &piece, panel, own, skipped);
            end_if(w->e, opened);
        }
        if (head == length)
            continue;
        bool has_begun = begin_if(w->e, tiler_int(w->t, start), PTOC_IS_LESS_EQUAL, part.k);
        bool goes_on = begin_if(w->e, part.k, PTOC_IS_LESS, tiler_int(w->t, start + length));
        own.k = ptoc_emit_let_within(w->e, "within", ptoc_add_int(part.k, -start), head, length - 1);
        own.depth = length - head <= step
                        ? tiler_int(w->t, length - head)
                        : ptoc_emit_let_within(w->e, "part",
                                               ptoc_min_int(ptoc_sub(tiler_int(w->t, length), own.k), step), 1, step);
        fill_from_piece(w, &piece, panel, own, 0);
        end_if(w->e, goes_on);
        end_if(w->e, has_begun);
    }
}

static bool is_joined(const cube_writer *w, bool is_left)
{
    return w->joined->items.count && w->joined->along_rows == is_left;
}

/* Each transfer takes what one run of joined items has of one segment. */
static void fill_in_parts(cube_writer *w, const matrix *m, ptoc_tile panel, operand_part part)
{
    range_part across = begin_runs(w, m, is_joined(w, part.is_left), part.first, part.count);
    range_part along = begin_segments(w, m, part.k, part.depth);
    ptoc_window window =
        window_of_part(w, m, (operand_part){part.is_left, across.first, across.count, along.first, along.count});
    bool of_rows = window.layout == PTOC_ND, runs_along_k = part.is_left == of_rows;
    extent lines = (runs_along_k ? across : along).skipped, elements = (runs_along_k ? along : across).skipped;
    int64_t column_bytes = (int64_t)(of_rows ? panel.rows : panel.columns) * ptoc_dtype_bytes(panel.dtype);
    panel.offset = ptoc_add(ptoc_mul_int(lines, PTOC_BLOCK_BYTES), ptoc_mul_int(elements, column_bytes));
    *(of_rows ? &panel.columns : &panel.rows) =
        (int)align_up((of_rows ? window.columns : window.rows)->max, w->alignment);
    panel.valid_rows = window.rows;
    panel.valid_columns = window.columns;
    window.is_part = true;
    fill_panel(w, m, panel, window, has_segments(m) ? NULL : part.passes);
    end_if(w->e, along.loops);
    end_if(w->e, across.loops);
}

/* They go through L2, since a line of it holds the scales of several panels. */
static ptoc_tile load_scales(cube_writer *w, const matrix *m, ptoc_tile panel, operand_part part)
{
    matrix scales = scales_of(m, part.is_left);
    part.k = ptoc_div_int(part.k, PTOC_SCALE_GROUP);
    part.depth = ptoc_div_int(part.depth, PTOC_SCALE_GROUP);
    ptoc_window window = window_of_part(w, &scales, part);
    ptoc_tile tile =
        claim_matrix(w, window.tensor->name, PTOC_L1, scale_tile_of(panel, part.is_left), panel.buffer->slots, 0);
    ptoc_emit(w->e, PTOC_TLOAD, ptoc_tile_argument(tile), ptoc_window_argument(window));
    return tile;
}

static panel_tiles load_panel(cube_writer *w, operand_part part)
{
    const matrix *m = part.is_left ? &w->p->left : &w->p->right;
    if (state_of(w->t, m->first.buffer)->direct)
        return (panel_tiles){direct_slot(w->t, m->first.buffer)};
    bool is_in_parts = has_segments(m) || is_joined(w, part.is_left);
    ptoc_window window = window_of_part(w, m, part);
    ptoc_tile panel = {.dtype = window.dtype,
                       .layout = window.layout == PTOC_ND ? PTOC_NZ : PTOC_ZN,
                       .rows = part.is_left ? w->b.rows : w->b.depth,
                       .columns = part.is_left ? w->b.depth : w->b.columns,
                       .valid_rows = window.rows,
                       .valid_columns = window.columns};
    panel = claim_matrix(w, window.tensor->name, PTOC_L1, panel, part.is_left ? w->b.left_slots : w->b.right_slots,
                         overhang_bytes(m, panel.rows, panel.columns));
    if (m->later_count)
        fill_from_pieces(w, m, panel, part);
    else if (is_in_parts)
        fill_in_parts(w, m, panel, part);
    else
        fill_panel(w, m, panel, window, part.passes);
    return (panel_tiles){panel, has_scales(m) ? load_scales(w, m, panel, part) : (ptoc_tile){0}};
}

extent piece_length(cube_writer *w, const char *name, extent start, extent step, extent total)
{
    if (ptoc_always_le(total, step))
        return total;
    if (ptoc_is_constant(step) && ptoc_always_multiple(total, step->min))
        return step;
    return ptoc_emit_let_within(w->e, name, ptoc_min(step, ptoc_sub(total, start)), 1, step->max);
}

extent begin_steps(cube_writer *w, const char *name, extent total, int step, bool *opened)
{
    *opened = total->max > step;
    return *opened ? ptoc_emit_for(w->e, name, tiler_int(w->t, 0), total, tiler_int(w->t, step)) : tiler_int(w->t, 0);
}

/* Where a panel starts in its tile, which for a direct buffer or a kept operand holds the whole operand. */
static extent start_in(cube_writer *w, const matrix *m, extent of_panel, extent within)
{
    bool is_whole = state_of(w->t, m->first.buffer)->direct || (m == &w->p->left && w->b.keeps_left);
    return is_whole ? ptoc_add(of_panel, within) : within;
}

/* Takes a slice of the panel to L0, from this row and column on. Adds it and its scales to a product's operands. */
static int extract_slice(cube_writer *w, ptoc_tile slice, panel_tiles from, extent row, extent column,
                         ptoc_argument *operands)
{
    bool is_left = slice.buffer->memory == PTOC_L0A;
    extent corner[] = {row, column}, *k = &corner[is_left], start = *k;
    *k = ptoc_div_int(start, ptoc_is_packed(slice.dtype) ? 2 : 1);
    operands[0] = ptoc_tile_argument(in_pairs(slice));
    ptoc_emit(w->e, PTOC_TEXTRACT, operands[0], ptoc_tile_argument(in_pairs(from.elements)),
              ptoc_extent_argument(corner[0]), ptoc_extent_argument(corner[1]));
    if (!from.scales.buffer)
        return 1;
    *k = ptoc_div_int(start, PTOC_SCALE_GROUP);
    operands[1] = ptoc_tile_argument(scale_tile_of(slice, is_left));
    ptoc_emit(w->e, PTOC_TEXTRACT, operands[1], ptoc_tile_argument(from.scales), ptoc_extent_argument(corner[0]),
              ptoc_extent_argument(corner[1]));
    return 2;
}

/* A K tail needs no padding: the multiplier stops at the valid extent. */
static void multiply_panels(cube_writer *w, result_block block, ptoc_tile sum, const panel_tiles *panels,
                            ptoc_tile bias, extent depth_done, extent depth)
{
    static const struct {
        ptoc_opcode first, biased, later;
    } products[] = {{PTOC_TMATMUL, PTOC_TMATMUL_BIAS, PTOC_TMATMUL_ACC},
                    {PTOC_TMATMUL_MX, PTOC_TMATMUL_MX_BIAS, PTOC_TMATMUL_MX_ACC}};
    panel_tiles left = panels[0], right = panels[1];
    const ptoc_blocking *b = &w->b;
    bool loops = false, is_scaled = left.scales.buffer, is_shared = block.right.elements.buffer;
    extent zero = tiler_int(w->t, 0), at = begin_steps(w, "k_slice", depth, b->slice, &loops);
    extent length = piece_length(w, "slice", at, tiler_int(w->t, b->slice), depth);
    ptoc_layout left_layout = w->t->chip->arch == PTOC_ARCH_A5 ? PTOC_NZ : PTOC_ZZ;
    ptoc_tile a = {.dtype = left.elements.dtype,
                   .layout = left_layout,
                   .rows = b->rows,
                   .columns = b->slice,
                   .valid_rows = sum.valid_rows,
                   .valid_columns = length};
    ptoc_tile x = {.dtype = right.elements.dtype,
                   .layout = PTOC_ZN,
                   .rows = b->slice,
                   .columns = b->columns,
                   .valid_rows = length,
                   .valid_columns = sum.valid_columns};
    a = claim_matrix(w, "left", PTOC_L0A, a, SLOTS, 0);
    x = claim_matrix(w, "right", PTOC_L0B, x, SLOTS, 0);
    ptoc_argument operands[PTOC_MAX_OPERANDS] = {ptoc_tile_argument(sum)};
    int count = 1;
    count += extract_slice(w, a, left, start_in(w, &w->p->left, block.row, zero),
                           start_in(w, &w->p->left, depth_done, at), &operands[count]);
    count += extract_slice(
        w, x, right, start_in(w, &w->p->right, depth_done, is_shared ? ptoc_add(block.right_row, at) : at),
        start_in(w, &w->p->right, block.column, is_shared ? block.right_column : zero), &operands[count]);
    operands[count] = ptoc_tile_argument(bias);

    bool opened = begin_if(w->e, ptoc_add(depth_done, at), PTOC_IS_EQUAL, zero);
    ptoc_emit_instruction(w->e, bias.buffer ? products[is_scaled].biased : products[is_scaled].first,
                          count + (bias.buffer != NULL), operands);
    if (opened) {
        ptoc_emit_else(w->e);
        ptoc_emit_instruction(w->e, products[is_scaled].later, count, operands);
    }
    end_if(w->e, opened);
    end_if(w->e, loops);
}

static ptoc_tile claim_sums(cube_writer *w, result_block at)
{
    ptoc_tile sum = {.dtype = w->p->dtype == PTOC_I8 ? PTOC_I32 : PTOC_F32,
                     .layout = PTOC_NZ,
                     .rows = w->b.rows,
                     .columns = w->b.columns,
                     .valid_rows = at.rows,
                     .valid_columns = at.columns};
    /* Rows that are stored in several parts need fractals that lie a fixed distance apart. */
    if (is_joined(w, true) && !is_one_run(w->joined, &w->p->result, true))
        sum.valid_rows = tiler_int(w->t, w->b.rows);
    /* The vector cores' shares do not move with the rows that are valid. */
    const direct_path *path = state_of(w->t, w->p->result.first.buffer)->direct;
    if (path)
        sum.valid_rows = ptoc_mul_int(resolve(w->t, path->share), 2);
    return claim_matrix(w, "sum", PTOC_L0C, sum, w->b.accumulators, 0);
}

static void store_sums(cube_writer *w, result_block at, ptoc_tile sum)
{
    if (state_of(w->t, w->p->result.first.buffer)->direct) {
        ptoc_tile half = direct_slot(w->t, w->p->result.first.buffer);
        half.offset = ptoc_add(half.offset, ptoc_mul_int(at.column, sizeof(float)));
        half.valid_columns = at.columns;
        ptoc_emit(w->e, PTOC_TMOV, ptoc_tile_argument(half), ptoc_tile_argument(sum))->modifiers.delivery =
            PTOC_SPLIT_ROWS;
        return;
    }
    range_part rows = begin_runs(w, &w->p->result, is_joined(w, true), at.row, at.rows);
    range_part columns = begin_runs(w, &w->p->result, is_joined(w, false), at.column, at.columns);
    if (rows.loops || columns.loops) {
        extent before =
            ptoc_add(ptoc_mul_int(rows.skipped, FRACTAL), ptoc_mul(columns.skipped, ptoc_round_up(at.rows, FRACTAL)));
        sum.offset = ptoc_mul_int(before, sizeof(float));
        sum.compact = !rows.loops;
        sum.columns = (int)align_up(columns.count->max, FRACTAL);
        sum.valid_rows = rows.count;
        sum.valid_columns = columns.count;
    }
    ptoc_window window = window_of(w, &w->p->result, rows.first, columns.first, rows.count, columns.count);
    ptoc_emit(w->e, PTOC_TSTORE, ptoc_window_argument(window), ptoc_tile_argument(sum))->modifiers.relu = w->p->relu;
    end_if(w->e, rows.loops || columns.loops);
}

static ptoc_tile load_bias(cube_writer *w, result_block at)
{
    ptoc_window window = window_at(w->t, w->p->bias);
    window.offset = ptoc_add(window.offset, at.column);
    window.columns = window.stride = at.columns;
    ptoc_tile row = {.dtype = window.dtype,
                     .rows = 1,
                     .columns = (int)align_up(w->b.columns, 2 * FRACTAL),
                     .valid_rows = window.rows,
                     .valid_columns = at.columns};
    ptoc_tile table = row;
    table.dtype = PTOC_F32;
    row = claim_matrix(w, window.tensor->name, PTOC_L1, row, SLOTS, 0);
    ptoc_emit(w->e, PTOC_TLOAD, ptoc_tile_argument(row), ptoc_window_argument(window));
    table = claim_matrix(w, "bias", PTOC_BIAS, table, 1, 0);
    ptoc_emit(w->e, PTOC_TMOV, ptoc_tile_argument(table), ptoc_tile_argument(row));
    return table;
}

panel_tiles load_left(cube_writer *w, result_block at, extent k, extent depth)
{
    bool is_kept = w->cores->is_group && depth == resolve(w->t, w->p->left.columns);
    return load_panel(w, (operand_part){true, at.row, at.rows, k, depth, is_kept ? tiler_int(w->t, 1) : at.across});
}

static ptoc_step *outermost_loop(const ptoc_emitter *e)
{
    ptoc_step *found = NULL;
    for (ptoc_step *step = e->block->owner; step; step = step->block->owner)
        found = step->kind == PTOC_STEP_FOR ? step : found;
    return found;
}

ptoc_tile keep_left(cube_writer *w)
{
    tiler *t = w->t;
    const matrix *m = &w->p->left;
    extent zero = tiler_int(t, 0), changed = zero;
    ptoc_window window = window_of(w, m, zero, zero, resolve(t, m->rows), resolve(t, m->columns));
    ptoc_tile panel = {.dtype = window.dtype,
                       .layout = window.layout == PTOC_ND ? PTOC_NZ : PTOC_ZN,
                       .rows = w->b.rows,
                       .columns = left_depth(w->p, &w->b),
                       .valid_rows = window.rows,
                       .valid_columns = window.columns};
    cube_writer outside = *w;
    ptoc_emitter before = ptoc_emitter_before(t->module, outermost_loop(w->e));
    outside.e = &before;
    panel =
        claim_matrix(&outside, window.tensor->name, PTOC_L1, panel, 1, overhang_bytes(m, panel.rows, panel.columns));

    /* What tells one operand from another. Rows are never 0, so the first iteration loads. */
    extent wanted[] = {window.offset, window.rows, window.columns}, kept[PTOC_COUNT(wanted)];
    for (int i = 0; i < PTOC_COUNT(wanted); i++) {
        kept[i] =
            i == 1 || !ptoc_is_constant(wanted[i]) ? new_variable(&before, "kept", zero, wanted[i]->max) : wanted[i];
        changed = ptoc_add(changed, ptoc_max(ptoc_sub(wanted[i], kept[i]), ptoc_sub(kept[i], wanted[i])));
    }
    ptoc_emit_if(w->e, zero, PTOC_IS_LESS, changed);
    /* With flags, every iteration's loads would wait for the last one's use of the panel. */
    ptoc_emit_step(w->e, PTOC_STEP_BARRIER)->pipe = PTOC_PIPE_ALL;
    fill_panel(w, m, panel, window, NULL);
    for (int i = 0; i < PTOC_COUNT(wanted); i++)
        if (kept[i] != wanted[i])
            assign(w->e, kept[i], wanted[i]);
    ptoc_emit_end(w->e);
    return panel;
}

panel_tiles load_shared_right(cube_writer *w, extent column, extent columns)
{
    matrix all = adjoined_rights(w->p);
    ptoc_window window = window_of(w, &all, tiler_int(w->t, 0), column, resolve(w->t, all.rows),
                                   is_row_major(&all) && !has_one_right(w->p) ? resolve(w->t, all.columns) : columns);
    ptoc_tile panel = {.dtype = window.dtype,
                       .layout = window.layout == PTOC_ND ? PTOC_NZ : PTOC_ZN,
                       .valid_rows = window.rows,
                       .valid_columns = window.columns};
    right_panel_shape(w->p, &w->b, &panel.rows, &panel.columns);
    panel = claim_matrix(w, window.tensor->name, PTOC_L1, panel, w->b.right_slots,
                         overhang_bytes(&all, panel.rows, panel.columns));
    fill_panel(w, &all, panel, window, tiler_int(w->t, 1));
    return (panel_tiles){panel};
}

static ptoc_tile whole_right(cube_writer *w, ptoc_tile panel)
{
    panel.valid_rows = resolve(w->t, w->p->right.rows);
    panel.valid_columns = resolve(w->t, w->p->right.columns);
    return panel;
}

ptoc_tile claim_whole_right(cube_writer *w)
{
    const matrix *m = &w->p->right;
    ptoc_tile panel = {.dtype = m->first.buffer->dtype,
                       .layout = is_row_major(m) ? PTOC_NZ : PTOC_ZN,
                       .rows = w->b.depth,
                       .columns = w->b.columns};
    return claim_matrix(w, m->first.buffer->tensor->name, PTOC_L1, panel, 1,
                        overhang_bytes(m, panel.rows, panel.columns));
}

panel_tiles load_whole_right(cube_writer *w, ptoc_tile panel)
{
    extent zero = tiler_int(w->t, 0);
    panel = whole_right(w, panel);
    fill_panel(w, &w->p->right, panel, window_of(w, &w->p->right, zero, zero, panel.valid_rows, panel.valid_columns),
               tiler_int(w->t, 1));
    return (panel_tiles){panel};
}

/* Loads are done in order, so the one that can run further ahead goes first. In a single launch that is an input, which
 * need not wait for the barrier. */
static bool loads_right_first(const cube_writer *w)
{
    bool is_left_an_input = w->p->left.first.buffer->tensor->role == PTOC_INPUT;
    if (w->t->options->single_launch && is_left_an_input != (w->p->right.first.buffer->tensor->role == PTOC_INPUT))
        return !is_left_an_input;
    return w->b.right_slots > w->b.left_slots;
}

void write_block(cube_writer *w, result_block at)
{
    const matmul *p = w->p;
    const ptoc_blocking *b = &w->b;
    ptoc_tile sum = claim_sums(w, at), bias = p->bias.buffer ? load_bias(w, at) : (ptoc_tile){0};
    bool loops = false;
    extent depth = resolve(w->t, p->left.columns);
    depth = depth->min < 1 ? let_positive(w->e, "length", depth) : depth;
    extent k = begin_steps(w, "k", depth, b->depth, &loops);
    extent length = piece_length(w, "depth", k, tiler_int(w->t, b->depth), depth);
    panel_tiles left = at.left.elements.buffer || loads_right_first(w) ? at.left : load_left(w, at, k, length);
    panel_tiles right = at.right.elements.buffer ? at.right
                        : w->preloaded.elements.buffer
                            ? w->preloaded
                            : load_panel(w, (operand_part){false, at.column, at.columns, k, length, at.down});
    if (!left.elements.buffer)
        left = load_left(w, at, k, length);
    multiply_panels(w, at, sum, (panel_tiles[]){left, right}, bias, k, length);
    end_if(w->e, loops);
    store_sums(w, at, sum);
}

/* An accumulator can start from nothing but a matmul. Zeros need no scales, so fp8 stands in for every small float. */
void write_zeros(cube_writer *w, result_block at)
{
    cube_writer plain = *w;
    const ptoc_blocking *b = &plain.b;
    bool is_small = ptoc_is_small_float(w->p->dtype);
    plain.b.slice = is_small ? w->alignment : b->slice;
    extent alignment = tiler_int(w->t, w->alignment);
    ptoc_tile sum = claim_sums(w, at);
    panel_tiles panels[] = {{{.layout = PTOC_NZ, .rows = b->rows, .columns = b->slice}},
                            {{.layout = PTOC_NZ, .rows = b->slice, .columns = b->columns}}};
    for (int i = 0; i < PTOC_COUNT(panels); i++) {
        ptoc_tile *panel = &panels[i].elements;
        panel->dtype = is_small ? PTOC_I8 : w->p->dtype;
        panel->valid_rows = tiler_int(w->t, panel->rows);
        panel->valid_columns = tiler_int(w->t, panel->columns);
        *panel = claim_matrix(w, "zeros", PTOC_L1, *panel, 1, 0);
        ptoc_emit(w->e, PTOC_TEXPANDS, ptoc_tile_argument(*panel), ptoc_constant_argument(0));
        panel->dtype = is_small ? PTOC_F8E4M3 : panel->dtype;
    }
    panels[0].elements.valid_columns = alignment;
    multiply_panels(&plain, at, sum, panels, (ptoc_tile){0}, tiler_int(w->t, 0), alignment);
    store_sums(w, at, sum);
}
