/* TMOV, TEXTRACT, TINSERT and TTRANS: moves between on-chip memories, and within UB. */
#include "runtime/sim/instructions/scales.h"
#include "runtime/sim/numbers.h"

/* The row and column are the last two operands, where there are any. */
static sim_rectangle offset_part(const sim_execution *x, int64_t rows, int64_t columns)
{
    bool has_offset = x->count >= 4;
    return (sim_rectangle){has_offset ? sim_integer_operand(x, x->count - 2) : 0,
                           has_offset ? sim_integer_operand(x, x->count - 1) : 0, rows, columns};
}

/* What is read and where it goes: an extraction has its offset in the source, an insertion in the destination. */
typedef struct {
    sim_rectangle from, to;
} route;

static route plan_route(const sim_execution *x)
{
    const ptoc_isa_operand *extent = &x->operands[x->opcode == PTOC_TEXTRACT ? 0 : 1];
    sim_rectangle corner = {0, 0, extent->valid_rows, extent->valid_columns};
    sim_rectangle offset = offset_part(x, corner.rows, corner.columns);
    return x->opcode == PTOC_TEXTRACT ? (route){offset, corner} : (route){corner, offset};
}

static void transpose_square(sim_fractals to, sim_fractals from, int64_t line, int64_t depth, int side, int lines_kept)
{
    int size = ptoc_dtype_bytes(to.view.dtype), blocks = side * size / PTOC_BLOCK_BYTES;
    _Alignas(PTOC_BLOCK_BYTES) uint8_t data[2 * SIM_FRACTAL_BYTES], undefined[2 * SIM_FRACTAL_BYTES];
    sim_view square = {data, undefined, PTOC_BLOCK_BYTES, PTOC_U8};
    for (int i = 0; i < side; i++)
        for (int block = 0; block < blocks; block++)
            sim_copy_block(sim_at(square, i * blocks + block, 0),
                           sim_line(from, depth + i, line * size / PTOC_BLOCK_BYTES + block));
    sim_transpose_lines(data, side, side, size);
    if (sim_any_undefined(undefined, (int64_t)side * side * size))
        sim_transpose_lines(undefined, side, side, size);
    for (int i = 0; i < lines_kept; i++)
        for (int block = 0; block < blocks; block++)
            sim_copy_block(sim_line(to, line + i, depth * size / PTOC_BLOCK_BYTES + block),
                           sim_at(square, i * blocks + block, 0));
}

static sim_fractals read_fractals(sim_execution *x, sim_rectangle part, int64_t line_unit, int64_t depth_unit)
{
    const ptoc_isa_operand *tile = &x->operands[1];
    sim_require(x, tile->layout == PTOC_NZ || tile->layout == PTOC_ZN,
                "needs its source in the layout NZ or ZN, not %s", sim_layout_name(tile->layout));
    sim_require(x,
                part.row >= 0 && part.column >= 0 && part.row + part.rows <= tile->rows &&
                    part.column + part.columns <= tile->columns,
                "is out of range: %" PRId64 " x %" PRId64 " elements at (%" PRId64 ", %" PRId64 ") overrun its source",
                part.rows, part.columns, part.row, part.column);
    bool by_rows = tile->layout == PTOC_NZ;
    sim_rectangle lines = by_rows ? part : (sim_rectangle){part.column, part.row, part.columns, part.rows};
    int64_t height = by_rows ? tile->rows : tile->columns, width = by_rows ? tile->columns : tile->rows;
    sim_require(x,
                (lines.row | lines.rows | height) % line_unit == 0 &&
                    (lines.column | lines.columns | width) % depth_unit == 0,
                "is misaligned: its offsets and declared extents must be whole fractals of %" PRId64 " x %" PRId64,
                by_rows ? line_unit : depth_unit, by_rows ? depth_unit : line_unit);
    int64_t per_block = PTOC_BLOCK_BYTES / sim_size(tile), step = height * PTOC_BLOCK_BYTES;
    sim_footprint footprint = {lines.column / per_block * step + lines.row * PTOC_BLOCK_BYTES,
                               lines.rows * PTOC_BLOCK_BYTES, lines.columns / per_block, step};
    return (sim_fractals){sim_access_tile(x, 1, SIM_READ, footprint), SIM_FRACTAL_BYTES, step};
}

/* Both of the multiplier's operands are lines that run along k, their depth. */
static void extract_matrix(sim_execution *x)
{
    const ptoc_isa_operand *tile = &x->operands[0];
    bool is_left = tile->memory == PTOC_L0A, transposes = (x->operands[1].layout == PTOC_ZN) == is_left;
    int64_t size = sim_size(tile), per_block = PTOC_BLOCK_BYTES / size, side = sim_max(PTOC_FRACTAL_ROWS, per_block);
    int64_t line_unit = transposes ? side : PTOC_FRACTAL_ROWS, depth_unit = transposes ? side : per_block;
    int64_t lines = is_left ? tile->rows : tile->columns, depth = is_left ? tile->columns : tile->rows;
    int64_t lines_kept = lines;
    if (tile->compact || (transposes && size == 1 && (!is_left || x->arch == PTOC_ARCH_A5))) {
        bool k_aligned = is_left && tile->k_aligned && x->arch == PTOC_ARCH_A2A3;
        lines_kept = sim_round_up(is_left ? tile->valid_rows : tile->valid_columns, PTOC_FRACTAL_ROWS);
        lines = sim_round_up(lines_kept, line_unit);
        depth = sim_round_up(is_left ? tile->valid_columns : tile->valid_rows, k_aligned ? side : depth_unit);
    }
    sim_rectangle part = is_left ? offset_part(x, lines, depth) : offset_part(x, depth, lines);
    sim_fractals from = read_fractals(x, part, line_unit, depth_unit);
    sim_fractals to = sim_access_packed(x, 0, SIM_WRITE, lines_kept, depth / per_block);

    for (int64_t line = 0; line < lines; line += line_unit)
        for (int64_t k = 0; k < depth; k += depth_unit)
            if (transposes)
                transpose_square(to, from, line, k, (int)side, (int)sim_min(side, lines_kept - line));
            else
                sim_copy(sim_line(to, line, k / per_block), sim_line(from, line, k / per_block), SIM_FRACTAL_BYTES);
}

/* The left operand of TGEMV is one contiguous row. */
static void extract_vector(sim_execution *x)
{
    int64_t size = sim_size(&x->operands[0]), start = offset_part(x, 1, 1).column * size;
    int64_t bytes = sim_round_up(x->operands[0].valid_columns * size, SIM_FRACTAL_BYTES);
    sim_require(x, start % SIM_FRACTAL_BYTES == 0 && start >= 0 && start + bytes <= sim_tile_bytes(&x->operands[1]),
                "is misaligned: it takes a row in whole pieces of %d bytes", SIM_FRACTAL_BYTES);
    sim_view from = sim_access_tile(x, 1, SIM_READ, (sim_footprint){start, bytes, 1, 0});
    sim_copy(sim_access_rows(x, 0, SIM_WRITE, 1, bytes), from, bytes);
    sim_stamp_pitch(x, 0, bytes, 0);
}

static void move_to_l0(sim_execution *x)
{
    const ptoc_isa_operand *to = &x->operands[0], *from = &x->operands[1];
    sim_require_same_type(x, 1, 0);
    sim_require(x, ptoc_supports_type(x->arch, ptoc_is_packed(to->dtype) ? PTOC_TMATMUL_MX : PTOC_TMATMUL, to->dtype),
                "cannot bring %s to the multiplier", ptoc_dtype_name(to->dtype));
    sim_require(x, x->opcode == PTOC_TEXTRACT || (to->rows == from->rows && to->columns == from->columns),
                "needs equal declared shapes; TEXTRACT takes a part");
    sim_require(x, !ptoc_is_packed(to->dtype) || from->layout == (to->memory == PTOC_L0A ? PTOC_NZ : PTOC_ZN),
                "is modelled for %s only where the pairs lie along K", ptoc_dtype_name(to->dtype));
    if (to->memory == PTOC_L0A && from->layout == PTOC_ND && from->rows == 1)
        extract_vector(x);
    else
        extract_matrix(x);
}

/* To the bias table or the fixpipe buffer. */
static void move_row(sim_execution *x, int64_t unit_bytes)
{
    const ptoc_isa_operand *to = &x->operands[0], *from = &x->operands[1];
    int64_t count = from->columns, bytes = count * sim_size(from);
    sim_require(x, from->rows == 1 && bytes % unit_bytes == 0 && to->address % (uint64_t)unit_bytes == 0,
                "is misaligned: %s takes one row, in whole pieces of %" PRId64 " bytes", sim_memory_name(to->memory),
                unit_bytes);
    bool widens = to->memory == PTOC_BIAS && to->dtype == PTOC_F32 &&
                  (from->dtype == PTOC_F16 || (from->dtype == PTOC_BF16 && x->arch == PTOC_ARCH_A5));
    if (!widens)
        sim_require_same_type(x, 1, 0);
    sim_view source = sim_access_rows(x, 1, SIM_READ, 1, bytes);
    sim_view result = sim_access_rows(x, 0, SIM_WRITE, 1, count * sim_size(to));
    if (widens) {
        sim_widen_reals((float *)result.data, source.data, from->dtype, count);
        sim_convert_undefined(result, source, count);
    } else {
        sim_copy(result, source, bytes);
    }
}

static sim_core *sibling(const sim_execution *x, int member)
{
    sim_require(x, x->core->launch->info.cores_per_block > sim_max(member, 1),
                "reaches another core of its group, so it needs a mixed kernel");
    return &x->core->block->cores[member];
}

static void deliver_to_vectors(sim_execution *x, sim_rectangle part, sim_view matrix)
{
    ptoc_delivery delivery = x->modifiers->delivery;
    if (delivery == PTOC_TO_VECTOR0 || delivery == PTOC_TO_VECTOR1) {
        sim_place(x, sibling(x, delivery == PTOC_TO_VECTOR0 ? 1 : 2), 0, part, matrix);
        return;
    }
    bool by_rows = delivery == PTOC_SPLIT_ROWS;
    sim_require(x, x->operands[0].dtype == x->operands[1].dtype && x->operands[0].layout != PTOC_DN,
                "cannot convert, or write DN, when it serves both vector cores");
    sim_require(x, by_rows ? part.rows % 2 == 0 : part.columns % 32 == 0,
                "splits only an even number of rows, or a multiple of 32 columns");
    *(by_rows ? &part.rows : &part.columns) /= 2;
    sim_place(x, sibling(x, 1), 0, part, matrix);
    sim_place(x, sibling(x, 2), 0, part, by_rows ? sim_at(matrix, part.rows, 0) : sim_at(matrix, 0, part.columns));
}

static void move_accumulator(sim_execution *x)
{
    route path = plan_route(x);
    sim_view matrix = sim_collect_accumulator(x, 1, path.from, x->count % 2 ? 2 : -1, x->operands[0].dtype);
    if (x->operands[0].memory == PTOC_UB) {
        deliver_to_vectors(x, path.to, matrix);
        return;
    }
    if (x->arch == PTOC_ARCH_A2A3)
        sim_require_layout(x, 0, PTOC_NZ);
    sim_place(x, x->core, 0, path.to, matrix);
}

static void copy_within_ub(sim_execution *x)
{
    const ptoc_isa_operand *to = &x->operands[0], *from = &x->operands[1];
    int64_t rows = sim_min(to->valid_rows, from->valid_rows), columns = sim_min(to->valid_columns, from->valid_columns);
    int64_t lines = to->layout == PTOC_ND ? rows : columns;
    int64_t bytes = (to->layout == PTOC_ND ? columns : rows) * sim_size(to);
    if (x->arch == PTOC_ARCH_A2A3) {
        sim_require(x, to->rows == from->rows && to->columns == from->columns, "needs equal declared shapes on A2/A3");
        bool takes_whole_rows = to->layout == PTOC_ND && !to->dynamic && to->valid_columns == to->columns;
        bytes = takes_whole_rows ? sim_pitch(to) : sim_round_up(bytes, PTOC_BLOCK_BYTES);
    }
    sim_view source = sim_access_rows(x, 1, SIM_READ, lines, bytes);
    sim_view result = sim_access_rows(x, 0, SIM_WRITE, lines, bytes);
    for (int64_t line = 0; line < lines; line++)
        sim_copy(sim_at(result, line, 0), sim_at(source, line, 0), bytes);
}

static void move_from_ub(sim_execution *x)
{
    const ptoc_isa_operand *to = &x->operands[0], *from = &x->operands[1];
    sim_require(x, sim_size(to) == sim_size(from), "cannot convert %s to %s", ptoc_dtype_name(from->dtype),
                ptoc_dtype_name(to->dtype));
    sim_require(x, !ptoc_is_packed(to->dtype), "is not modelled for %s in UB: move bytes", ptoc_dtype_name(to->dtype));
    if (x->opcode == PTOC_TMOV && to->memory == PTOC_UB && to->layout == from->layout && to->layout <= PTOC_DN) {
        copy_within_ub(x);
        return;
    }
    route path = plan_route(x);
    if (x->arch == PTOC_ARCH_A2A3 || to->memory == PTOC_L1)
        sim_require_layout(x, 1, to->layout);
    if (x->arch == PTOC_ARCH_A2A3 && !ptoc_moves_one_element(x->instruction))
        sim_require(x, (path.from.column + path.to.column) * sim_size(to) % PTOC_BLOCK_BYTES == 0,
                    "is misaligned: on A2/A3 its column must begin a block");
    sim_view matrix = sim_collect(x, 1, path.from);
    sim_place(x, to->memory == PTOC_L1 ? sibling(x, 0) : x->core, 0, path.to, matrix);
}

void sim_move(sim_execution *x)
{
    ptoc_memory to = x->operands[0].memory, from = x->operands[1].memory;
    bool is_a5 = x->arch == PTOC_ARCH_A5, is_move = x->opcode == PTOC_TMOV;
    sim_require(x, from == PTOC_L0C || x->count % 2 == 0, "can scale only an accumulator");
    if (from == PTOC_L1 && (to == PTOC_L0A || to == PTOC_L0B) && x->opcode != PTOC_TINSERT)
        move_to_l0(x);
    else if (from == PTOC_L1 && to >= PTOC_L0A_SCALES && x->opcode != PTOC_TINSERT)
        sim_extract_scales(x, offset_part(x, 1, 1).row, offset_part(x, 1, 1).column);
    else if (from == PTOC_L1 && (to == PTOC_BIAS || to == PTOC_SCALING) && is_move)
        move_row(x, to == PTOC_BIAS ? 64 : 128);
    else if (from == PTOC_L0C && (to == PTOC_L1 || (to == PTOC_UB && is_a5)))
        move_accumulator(x);
    else if (from == PTOC_UB && (to == PTOC_UB || (to == PTOC_L1 && is_a5)))
        move_from_ub(x);
    else
        sim_reject(x, "has no path from %s to %s on this chip", sim_memory_name(from), sim_memory_name(to));
}

void sim_transpose(sim_execution *x)
{
    const ptoc_isa_operand *from = &x->operands[1];
    int64_t rows = from->valid_rows, columns = from->valid_columns, size = sim_size(from);
    sim_require_same_type(x, 1, 0);
    sim_require_layout(x, 0, PTOC_ND);
    sim_require_layout(x, 1, PTOC_ND);
    sim_require(x, columns <= x->operands[0].rows && rows <= x->operands[0].columns,
                "is out of range: the transpose of %" PRId64 " x %" PRId64 " overruns its result", rows, columns);
    if (x->arch == PTOC_ARCH_A2A3) {
        sim_require(x, rows > 1 && rows == from->rows && columns == from->columns,
                    "is unreliable on A2/A3 for a source that is short or has one row; transpose a full tile");
        if (!ptoc_uses_library_event(x->arch, x->instruction)) {
            int64_t bytes = rows * size, pitch = sim_pitch(&x->operands[0]);
            sim_use_scratch(x, 2, columns * sim_round_up(rows, size == 1 ? 32 : 16) * size);
            sim_clobber(x, 0, (sim_footprint){bytes, sim_round_up(bytes, PTOC_BLOCK_BYTES) - bytes, columns, pitch});
        }
    }
    sim_view source = sim_access_valid(x, 1, SIM_READ), result = sim_access_rows(x, 0, SIM_WRITE, columns, rows * size);
    for (int64_t column = 0; column < columns; column++)
        for (int64_t row = 0; row < rows; row++)
            sim_copy_element(sim_at(result, column, row), sim_at(source, row, column), size);
}
