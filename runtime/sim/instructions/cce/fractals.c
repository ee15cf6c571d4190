/* Loads from L1 into L0A and L0B. */
#include "runtime/sim/instructions/cce/copy.h"
#include "runtime/sim/instructions/layout.h"

/* An intrinsic gives no pitch with which a tile instruction could disagree. */
static sim_view write_fractals(sim_execution *x, sim_footprint runs)
{
    sim_require_aligned(x, SIM_DST, SIM_FRACTAL_BYTES);
    sim_require_aligned(x, SIM_SRC0, PTOC_BLOCK_BYTES);
    sim_view view = sim_access_runs(x, SIM_DST, SIM_WRITE, runs);
    sim_stamp_pitch(x, SIM_DST, sim_footprint_end(runs), 0);
    return view;
}

static void transpose(sim_view elements, int lines, int length, int size)
{
    sim_transpose_lines(elements.data, lines, length, size);
    sim_transpose_lines(elements.undefined, lines, length, size);
}

void sim_cce_load_fractals(sim_execution *x, int variant)
{
    (void)variant;
    const ptoc_cce_call *call = x->call;
    sim_require(x, !call->fractals.transposes || call->src0.element_bits == 16, "transposes only 16-bit elements");
    sim_view from = sim_read_rows(x, 0);
    sim_view to = write_fractals(x, (sim_footprint){0, SIM_FRACTAL_BYTES, call->repeats, call->dst.repeat_stride});
    for (int64_t repeat = 0; repeat < call->repeats; repeat++) {
        sim_copy(sim_at(to, repeat, 0), sim_at(from, repeat, 0), SIM_FRACTAL_BYTES);
        if (call->fractals.transposes)
            transpose(sim_at(to, repeat, 0), PTOC_FRACTAL_ROWS, PTOC_FRACTAL_ROWS, 2);
    }
}

/* A square of bytes is one fractal above another, and a square of 32-bit elements is two side by side. */
static int64_t offset_in_square(int64_t size, int64_t line, int64_t column)
{
    int64_t byte = column * size;
    return line * PTOC_BLOCK_BYTES + byte / PTOC_BLOCK_BYTES * SIM_FRACTAL_BYTES + byte % PTOC_BLOCK_BYTES;
}

void sim_cce_load_squares(sim_execution *x, int variant)
{
    (void)variant;
    const ptoc_cce_call *call = x->call;
    int64_t size = sim_size(&x->operands[SIM_SRC0]), side = sim_max(PTOC_FRACTAL_ROWS, PTOC_BLOCK_BYTES / size);
    sim_view from = sim_read_rows(x, 0), turned = sim_temporary_matrix(x, PTOC_U8, call->repeats, call->length);
    for (int64_t repeat = 0; repeat < call->repeats; repeat++)
        for (int64_t i = 0; i < side; i++)
            for (int64_t j = 0; j < side; j++)
                sim_copy_element(sim_at(turned, repeat, offset_in_square(size, j, i)),
                                 sim_at_byte(sim_at(from, repeat, 0), offset_in_square(size, i, j)), size);
    for (int64_t half = 0; half < call->length / SIM_FRACTAL_BYTES; half++) {
        sim_view to = write_fractals(x, (sim_footprint){half * call->dst.block_stride, SIM_FRACTAL_BYTES, call->repeats,
                                                        call->dst.repeat_stride});
        for (int64_t repeat = 0; repeat < call->repeats; repeat++)
            sim_copy(sim_at(to, repeat, 0), sim_at(turned, repeat, half * SIM_FRACTAL_BYTES), SIM_FRACTAL_BYTES);
    }
}

static int64_t window_count(const ptoc_cce_image_axis *axis)
{
    int64_t room = axis->padding_before + axis->size + axis->padding_after - axis->dilation * (axis->filter - 1);
    return room > 0 ? (room - 1) / axis->stride + 1 : 0;
}

/* The pixel under one tap of a window, or -1 in the padding. */
static int64_t pixel_along(const ptoc_cce_image_axis *axis, int64_t window, int64_t tap)
{
    int64_t pixel = window * axis->stride + tap * axis->dilation - axis->padding_before;
    return pixel < axis->size ? sim_max(pixel, -1) : -1;
}

/* One block of channels under one tap, for each window. The image is [channel blocks][height][width][block]. */
static void unfold_column(sim_execution *x, sim_view column, int64_t k_block, int64_t rows)
{
    const ptoc_cce_call *call = x->call;
    const ptoc_cce_image_axis *w = &call->image.w, *h = &call->image.h;
    int64_t across = window_count(w), windows = across * window_count(h), taps = w->filter * h->filter;
    int64_t plane = k_block / taps, tap = k_block % taps, size = ptoc_dtype_bytes(column.dtype);
    if (plane * PTOC_BLOCK_BYTES >= call->image.channels * size)
        return;
    rows = sim_min(rows, windows - call->image.m_start);
    int64_t *pixels = sim_temporary(x, sim_max(rows, 0) * (int64_t)sizeof *pixels), first = INT64_MAX, last = -1;
    for (int64_t row = 0; row < rows; row++) {
        int64_t window = call->image.m_start + row;
        int64_t down = pixel_along(h, window / across, tap / w->filter);
        int64_t along = pixel_along(w, window % across, tap % w->filter);
        pixels[row] = down < 0 || along < 0 ? -1 : (plane * h->size + down) * w->size + along;
        first = pixels[row] < 0 ? first : sim_min(first, pixels[row]);
        last = sim_max(last, pixels[row]);
    }
    sim_view image = {0};
    if (last >= 0)
        image = sim_access_runs(x, SIM_SRC0, SIM_READ,
                                (sim_footprint){first * PTOC_BLOCK_BYTES, (last - first + 1) * PTOC_BLOCK_BYTES, 1, 0});
    for (int64_t row = 0; row < rows; row++)
        if (last < 0 || pixels[row] < 0)
            sim_fill(sim_at(column, row, 0), call->registers[PTOC_CCE_IMAGE_PADDING], PTOC_BLOCK_BYTES / size);
        else
            sim_copy_block(sim_at(column, row, 0), sim_at_byte(image, (pixels[row] - first) * PTOC_BLOCK_BYTES));
}

/* A row for each window and a column for each tap of each channel. What lies beyond the image is undefined. */
static sim_view unfold(sim_execution *x, int64_t rows, int64_t columns)
{
    const ptoc_cce_call *call = x->call;
    int64_t per_block = PTOC_BLOCK_BYTES / sim_size(&x->operands[SIM_SRC0]);
    sim_require(x, call->image.w.stride && call->image.h.stride && call->image.w.filter && call->image.h.filter,
                "needs a stride and a filter of at least 1");
    sim_require(x, call->image.k_start % per_block == 0 && call->image.channels % per_block == 0,
                "is not modelled for a part of a block of channels");
    sim_require(x, ptoc_cce_bits(call->registers[PTOC_CCE_IMAGE_REPEAT], 16, 8) <= 1, "is not modelled with repeats");
    sim_view matrix = sim_temporary_matrix(x, call->src0.dtype, rows, columns);
    sim_poison(matrix, rows * matrix.pitch);
    for (int64_t k = 0; k < call->k; k += per_block)
        unfold_column(x, sim_at(matrix, 0, k), (call->image.k_start + k) / per_block, rows);
    return matrix;
}

/* With a filter of 1 x 1 this takes a part of an NZ matrix, which is its usual job. L0A is filled by rows of fractals,
 * and L0B by columns. */
void sim_cce_load_image(sim_execution *x, int variant)
{
    (void)variant;
    const ptoc_cce_call *call = x->call;
    int64_t size = sim_size(&x->operands[SIM_SRC0]), per_block = PTOC_BLOCK_BYTES / size;
    bool is_left = call->dst.memory == PTOC_L0A, transposes = call->image.transposes;
    sim_require(x, !transposes || size > 1, "cannot transpose bytes");
    int64_t rows = sim_round_up(call->m, is_left ? PTOC_FRACTAL_ROWS : per_block);
    int64_t columns = sim_round_up(call->k, transposes ? PTOC_FRACTAL_ROWS : per_block);
    if (!rows || !columns)
        return;
    sim_view to = write_fractals(x, (sim_footprint){0, rows * columns * size, 1, 0}), matrix = unfold(x, rows, columns);
    int64_t lines = transposes ? columns : rows, blocks = (transposes ? rows : columns) / per_block;
    sim_fractals fractals = is_left ? (sim_fractals){to, blocks * SIM_FRACTAL_BYTES, SIM_FRACTAL_BYTES}
                                    : (sim_fractals){to, SIM_FRACTAL_BYTES, lines * PTOC_BLOCK_BYTES};
    for (int64_t line = 0; line < lines; line++)
        for (int64_t block = 0; block < blocks; block++) {
            sim_view target = sim_line(fractals, line, block);
            if (!transposes)
                sim_copy_block(target, sim_at(matrix, line, block * per_block));
            for (int64_t i = 0; transposes && i < per_block; i++)
                sim_copy_element(sim_at_byte(target, i * size), sim_at(matrix, block * per_block + i, line), size);
        }
}
