/* TLOAD and TSTORE. */
#include "runtime/sim/core/global.h"
#include "runtime/sim/instructions/scales.h"

enum { MAX_BURSTS = 4095, MAX_GAP_BLOCKS = 65535, MAX_FRACTAL_LINES = 16384, MAX_FRACTAL_STRIDE = 65535 };

/* A global tensor as a DMA takes it: planes of `lines` contiguous runs. */
typedef struct {
    const ptoc_isa_operand *global;
    int operand;
    int plane_rank; /* the leading dimensions that count planes */
    int64_t planes, lines, line_elements, line_stride;
} bursts;

static void check_extents(const sim_execution *x, const ptoc_isa_operand *global)
{
    for (int i = 0; i < PTOC_GLOBAL_RANK; i++) {
        sim_require(x, global->shape[i] > 0 && global->shape[i] <= INT32_MAX,
                    "has the extent %" PRId64 " in dimension %d of its tensor", global->shape[i], i);
        sim_require(x, global->shape[i] == 1 || (global->stride[i] >= 0 && global->stride[i] <= INT32_MAX),
                    "has the stride %" PRId64 " in dimension %d, outside what the library's 32 bits hold",
                    global->stride[i], i);
    }
}

static bursts describe_bursts(const sim_execution *x, int operand, ptoc_layout layout)
{
    const ptoc_isa_operand *global = &x->operands[operand];
    const int64_t *shape = global->shape, *stride = global->stride;
    check_extents(x, global);
    bursts dma = {global, operand, 1, shape[0], shape[1], shape[2] * shape[3] * shape[4], stride[1]};
    if (layout != PTOC_NZ) {
        int outer = layout == PTOC_ND ? 3 : 4, inner = layout == PTOC_ND ? 4 : 3;
        sim_require(x, shape[inner] == 1 || stride[inner] == 1,
                    "has the stride %" PRId64 " in dimension %d, which the chip takes as contiguous", stride[inner],
                    inner);
        dma = (bursts){global, operand, 3, shape[0] * shape[1] * shape[2], shape[outer], shape[inner], stride[outer]};
    }
    /* Other transfers are given the gap between their rows, but one that makes fractals the stride itself. */
    const ptoc_isa_operand *tile = &x->operands[0];
    bool makes_fractals = operand == 1 && tile->layout == (layout == PTOC_ND ? PTOC_NZ : PTOC_ZN) && layout != PTOC_NZ;
    sim_require(x, dma.lines == 1 || dma.line_stride >= (makes_fractals ? 1 : dma.line_elements),
                "has a stride of %" PRId64 " below its row length of %" PRId64 ", which gives wild addresses",
                dma.line_stride, dma.line_elements);
    return dma;
}

static sim_window access_plane(sim_execution *x, const bursts *dma, int64_t plane)
{
    int64_t offset = 0, size = sim_size(dma->global);
    for (int i = dma->plane_rank - 1; i >= 0; i--) {
        offset += plane % dma->global->shape[i] * dma->global->stride[i];
        plane /= dma->global->shape[i];
    }
    sim_mode mode = dma->operand == 1 ? SIM_READ : x->modifiers->atomic_add ? SIM_ATOMIC : SIM_WRITE;
    sim_footprint footprint = {offset * size, dma->line_elements * size, dma->lines, dma->line_stride * size};
    return sim_access_global(x, dma->operand, mode, footprint);
}

static void require_matching_shape(const sim_execution *x, int tile, const bursts *dma, ptoc_layout layout)
{
    int64_t lines = dma->planes * dma->lines, width = dma->global->shape[4];
    int64_t rows = layout == PTOC_ND ? lines : layout == PTOC_DN ? dma->line_elements : dma->line_elements / width;
    int64_t columns = layout == PTOC_ND ? dma->line_elements : layout == PTOC_DN ? lines : lines * width;
    const ptoc_isa_operand *operand = &x->operands[tile];
    sim_require(x, operand->valid_rows == rows && operand->valid_columns == columns,
                "has a tile of %" PRId64 " x %" PRId64 " valid elements, but a tensor of %" PRId64 " x %" PRId64,
                operand->valid_rows, operand->valid_columns, rows, columns);
}

/* On A2/A3 a transfer between L1 and global memory counts blocks in 16 bits, and a tile of one line its elements. */
static void check_l1_fields(const sim_execution *x, const ptoc_isa_operand *tile, const bursts *dma)
{
    int64_t size = sim_size(tile), gap = (dma->line_stride - dma->line_elements) * size;
    if (x->arch == PTOC_ARCH_A5) {
        sim_require(x, tile->rows <= MAX_FRACTAL_LINES, "has a tile of %" PRId64 " rows in L1; the limit is %d",
                    tile->rows, MAX_FRACTAL_LINES);
        sim_require(x, dma->lines == 1 || dma->line_stride * size <= UINT32_MAX, "has a stride of 4 GB or more");
        return;
    }
    if (dma->planes * dma->lines > 1)
        sim_require(x, dma->line_elements * size % PTOC_BLOCK_BYTES == 0 && gap % PTOC_BLOCK_BYTES == 0,
                    "is misaligned: between L1 and global memory, rows and their stride must be whole blocks");
    sim_require(x, dma->lines == 1 || gap / PTOC_BLOCK_BYTES <= MAX_GAP_BLOCKS,
                "skips %" PRId64 " blocks between rows of global memory; with L1 the limit is %d, but planes have none",
                gap / PTOC_BLOCK_BYTES, MAX_GAP_BLOCKS);
    bool is_one_line = tile->layout != PTOC_NZ && (tile->layout == PTOC_ND ? tile->rows : tile->columns) == 1;
    sim_require(x, x->opcode != PTOC_TLOAD || !is_one_line || dma->line_elements <= MAX_FRACTAL_STRIDE,
                "loads %" PRId64 " elements into a tile of one row in L1; the limit is %d", dma->line_elements,
                MAX_FRACTAL_STRIDE);
}

/* The lines of a tile that has the layout of its tensor. */
static sim_view access_lines(sim_execution *x, int operand, sim_mode mode, const bursts *dma)
{
    const ptoc_isa_operand *tile = &x->operands[operand];
    require_matching_shape(x, operand, dma, tile->layout);
    int64_t bytes = dma->line_elements * sim_size(tile), lines = dma->planes * dma->lines;
    if (x->arch == PTOC_ARCH_A2A3)
        sim_require(x, dma->lines <= MAX_BURSTS, "moves %" PRId64 " rows at once; the limit is %d", dma->lines,
                    MAX_BURSTS);
    if (tile->memory == PTOC_L1)
        check_l1_fields(x, tile, dma);
    int64_t pitch = tile->layout == PTOC_NZ ? tile->rows * PTOC_BLOCK_BYTES : sim_pitch(tile);
    if (mode == SIM_WRITE)
        bytes = sim_round_up(bytes, PTOC_BLOCK_BYTES);
    return sim_access_tile(x, operand, mode, (sim_footprint){0, bytes, lines, pitch});
}

/* A load writes whole blocks. */
static void pad_last_block(const ptoc_isa_operand *tile, sim_view line, int64_t elements)
{
    int64_t size = sim_size(tile), end = sim_round_up(elements, PTOC_BLOCK_BYTES / size);
    if (elements == end)
        return;
    if (tile->memory != PTOC_UB || tile->pad != PTOC_PAD_NULL || tile->custom_pad)
        sim_fill(sim_at(line, 0, elements), tile->memory == PTOC_UB ? sim_pad_bits(tile) : 0, end - elements);
    else
        for (int64_t i = elements; i < end; i++)
            sim_copy(sim_at(line, 0, i), line, size);
}

static void load_lines(sim_execution *x)
{
    const ptoc_isa_operand *tile = &x->operands[0];
    bursts dma = describe_bursts(x, 1, tile->layout);
    sim_view to = access_lines(x, 0, SIM_WRITE, &dma);
    for (int64_t plane = 0; plane < dma.planes; plane++) {
        sim_window window = access_plane(x, &dma, plane);
        for (int64_t row = 0; row < dma.lines; row++) {
            sim_view line = sim_at(to, plane * dma.lines + row, 0);
            sim_read_global(&window, row, line);
            pad_last_block(tile, line, dma.line_elements);
        }
    }
}

static void require_fits(const sim_execution *x, int64_t rows, int64_t columns)
{
    sim_require(x, rows <= x->operands[0].rows && columns <= x->operands[0].columns,
                "is out of range: a tensor of %" PRId64 " x %" PRId64 " overruns its tile", rows, columns);
}

/* ND to NZ, or DN to ZN, which is the same with rows for columns. The tensor alone gives the extents. */
static void load_fractals(sim_execution *x)
{
    const ptoc_isa_operand *tile = &x->operands[0], *global = &x->operands[1];
    bursts dma = describe_bursts(x, 1, global->layout);
    require_fits(x, global->shape[3], global->shape[4]);
    sim_require(x, dma.planes == 1 && sim_size(tile) <= 4,
                "makes fractals only of one plane, of up to 4-byte elements");
    if (x->arch == PTOC_ARCH_A2A3)
        sim_require(x,
                    dma.lines <= MAX_FRACTAL_LINES && dma.line_elements <= MAX_FRACTAL_STRIDE &&
                        (dma.lines == 1 || dma.line_stride <= MAX_FRACTAL_STRIDE),
                    "makes fractals of %" PRId64 " rows with the stride %" PRId64 "; the limits are %d and %d",
                    dma.lines, dma.line_stride, MAX_FRACTAL_LINES, MAX_FRACTAL_STRIDE);

    int64_t blocks = sim_divide_up(dma.line_elements * sim_size(tile), PTOC_BLOCK_BYTES);
    int64_t step = (tile->layout == PTOC_NZ ? tile->rows : tile->columns) * PTOC_BLOCK_BYTES;
    sim_view to = sim_access_tile(x, 0, SIM_WRITE, (sim_footprint){0, dma.lines * PTOC_BLOCK_BYTES, blocks, step});
    sim_window window = access_plane(x, &dma, 0);
    sim_view lines = sim_temporary_matrix(x, PTOC_U8, dma.lines, blocks * PTOC_BLOCK_BYTES);
    for (int64_t row = 0; row < dma.lines; row++) {
        if (window.footprint.bytes < lines.pitch)
            sim_fill(sim_at(lines, row, lines.pitch - PTOC_BLOCK_BYTES), 0, PTOC_BLOCK_BYTES);
        sim_read_global(&window, row, sim_at(lines, row, 0));
    }
    for (int64_t block = 0; block < blocks; block++)
        for (int64_t row = 0; row < dma.lines; row++)
            sim_copy_block(sim_at_byte(to, block * step + row * PTOC_BLOCK_BYTES),
                           sim_at_byte(lines, row * lines.pitch + block * PTOC_BLOCK_BYTES));
}

/* A5 can turn DN into NZ. */
static void load_transposed(sim_execution *x)
{
    const ptoc_isa_operand *tile = &x->operands[0];
    bursts dma = describe_bursts(x, 1, PTOC_DN);
    require_fits(x, dma.line_elements, dma.lines);
    sim_require(x, dma.planes == 1, "makes fractals only of one plane");
    sim_rectangle part = {0, 0, dma.line_elements, sim_round_up(dma.lines, PTOC_BLOCK_BYTES / sim_size(tile))};
    sim_view matrix = sim_temporary_matrix(x, tile->dtype, part.rows, part.columns);
    sim_view line = sim_temporary_matrix(x, tile->dtype, 1, part.rows);
    sim_fill(matrix, 0, part.rows * part.columns);
    sim_window window = access_plane(x, &dma, 0);
    for (int64_t column = 0; column < dma.lines; column++) {
        sim_read_global(&window, column, line);
        for (int64_t row = 0; row < part.rows; row++)
            sim_copy(sim_at(matrix, row, column), sim_at(line, 0, row), sim_size(tile));
    }
    sim_place(x, x->core, 0, part, matrix);
}

static void load_scales(sim_execution *x)
{
    const ptoc_isa_operand *global = &x->operands[1];
    bursts dma = describe_bursts(x, 1, global->layout);
    require_matching_shape(x, 0, &dma, global->layout);
    sim_require(x, dma.planes == 1, "makes fractals only of one plane");
    sim_require(x, global->address % 2 == 0 && (dma.lines == 1 || dma.line_stride % 2 == 0),
                "is misaligned: it loads scales in pairs, so their address and stride must be even");
    sim_view to = sim_open_scales(x, dma.lines, dma.line_elements);
    sim_view groups = sim_temporary_matrix(x, PTOC_E8M0, 1, dma.line_elements);
    sim_window window = access_plane(x, &dma, 0);
    for (int64_t line = 0; line < dma.lines; line++) {
        sim_read_global(&window, line, groups);
        for (int64_t group = 0; group < dma.line_elements; group += 2)
            sim_copy(sim_scale_at(to, line, group), sim_at(groups, 0, group), 2);
    }
}

static void require_same_size(const sim_execution *x)
{
    sim_require(x, ptoc_dtype_bits(x->operands[0].dtype) == ptoc_dtype_bits(x->operands[1].dtype),
                "cannot convert %s to %s", ptoc_dtype_name(x->operands[1].dtype),
                ptoc_dtype_name(x->operands[0].dtype));
}

void sim_load(sim_execution *x)
{
    const ptoc_isa_operand *tile = &x->operands[0];
    ptoc_layout from = x->operands[1].layout, to = tile->layout;
    bool to_l1 = tile->memory == PTOC_L1;
    require_same_size(x);
    if (from == to && from <= PTOC_NZ && (to_l1 || tile->memory == PTOC_UB))
        load_lines(x);
    else if (to_l1 && ptoc_holds_scales(tile) && from == (to == PTOC_ZZ ? PTOC_ND : PTOC_DN))
        load_scales(x);
    else if (to_l1 && ((from == PTOC_ND && to == PTOC_NZ) || (from == PTOC_DN && to == PTOC_ZN)))
        load_fractals(x);
    else if (to_l1 && from == PTOC_DN && to == PTOC_NZ && x->arch == PTOC_ARCH_A5 && !ptoc_is_packed(tile->dtype))
        load_transposed(x);
    else
        sim_reject(x, "has no path from %s in global memory to %s in %s", sim_layout_name(from), sim_layout_name(to),
                   sim_memory_name(tile->memory));
}

static void write_lines(sim_execution *x, const bursts *dma, sim_view from)
{
    from.dtype = dma->global->dtype;
    for (int64_t plane = 0; plane < dma->planes; plane++) {
        sim_window window = access_plane(x, dma, plane);
        for (int64_t row = 0; row < dma->lines; row++)
            sim_write_global(x, &window, row, sim_at(from, plane * dma->lines + row, 0));
    }
}

static sim_view cut_into_strips(sim_execution *x, sim_view matrix, const bursts *dma)
{
    int64_t width = dma->global->shape[4], strips = dma->planes * dma->lines;
    sim_view result = sim_temporary_matrix(x, matrix.dtype, strips, dma->line_elements);
    for (int64_t strip = 0; strip < strips; strip++)
        for (int64_t row = 0; row < dma->line_elements / width; row++)
            sim_copy(sim_at(result, strip, row * width), sim_at(matrix, row, strip * width),
                     width * sim_size(dma->global));
    return result;
}

static void store_accumulator(sim_execution *x)
{
    const ptoc_isa_operand *global = &x->operands[0], *tile = &x->operands[1];
    bursts dma = describe_bursts(x, 0, global->layout);
    sim_require(x, global->layout == PTOC_NZ || (global->layout == PTOC_ND && dma.planes == 1),
                "stores an accumulator only as NZ, or as one plane of ND");
    require_matching_shape(x, 1, &dma, global->layout);
    sim_rectangle part = {0, 0, tile->valid_rows, tile->valid_columns};
    sim_view matrix = sim_collect_accumulator(x, 1, part, x->count > 2 ? 2 : -1, global->dtype);
    write_lines(x, &dma, global->layout == PTOC_NZ ? cut_into_strips(x, matrix, &dma) : matrix);
}

void sim_store(sim_execution *x)
{
    const ptoc_isa_operand *global = &x->operands[0], *tile = &x->operands[1];
    if (tile->memory == PTOC_L0C) {
        store_accumulator(x);
        return;
    }
    sim_require(x, x->count == 2 && !x->modifiers->relu, "can scale or rectify only an accumulator");
    require_same_size(x);
    bool has_path = tile->memory == PTOC_UB || (tile->memory == PTOC_L1 && x->arch == PTOC_ARCH_A2A3);
    bool is_vector = tile->layout <= PTOC_DN && global->layout <= PTOC_DN && (tile->rows == 1 || tile->columns == 1);
    sim_require(x, has_path && tile->layout <= PTOC_NZ && (tile->layout == global->layout || is_vector),
                "has no path from %s in %s to %s in global memory", sim_layout_name(tile->layout),
                sim_memory_name(tile->memory), sim_layout_name(global->layout));
    bursts dma = describe_bursts(x, 0, tile->layout);
    write_lines(x, &dma, access_lines(x, 1, SIM_READ, &dma));
}
