/* Instructions that make values rather than compute them, and the scalar unit's access to a tile. */
#include "runtime/sim/core/global.h"
#include "runtime/sim/numbers.h"

static uint64_t bits_of_integer(int64_t value, ptoc_dtype dtype)
{
    return sim_scalar_bits(&(ptoc_isa_operand){PTOC_ISA_INTEGER, .integer = value}, dtype);
}

void sim_expand_scalar(sim_execution *x)
{
    const ptoc_isa_operand *tile = &x->operands[0];
    uint64_t bits = sim_scalar_bits(&x->operands[1], tile->dtype);
    if (tile->memory == PTOC_L1 || tile->layout > PTOC_DN) {
        sim_fill(sim_access_rows(x, 0, SIM_WRITE, 1, sim_tile_bytes(tile)), bits, tile->rows * tile->columns);
        return;
    }
    int64_t lines = tile->layout == PTOC_ND ? tile->valid_rows : tile->valid_columns;
    int64_t length = tile->layout == PTOC_ND ? tile->valid_columns : tile->valid_rows;
    if (x->arch == PTOC_ARCH_A2A3 && lines > 1 && length * sim_size(tile) < sim_pitch(tile))
        sim_require(x, tile->dynamic,
                    "fills contiguous elements on A2/A3, not the window, when a static valid extent narrows the tile; "
                    "fill the whole tile or make the extent DYNAMIC");
    length = sim_whole_lanes(x, length);
    sim_view result = sim_access_rows(x, 0, SIM_WRITE, lines, length * sim_size(tile));
    for (int64_t line = 0; line < lines; line++)
        sim_fill(sim_at(result, line, 0), bits, length);
}

/* The part may be empty. */
static void fill_part(sim_execution *x, sim_footprint part, uint64_t bits)
{
    if (!part.bytes)
        return;
    sim_view view = sim_access_tile(x, 0, SIM_WRITE, part);
    for (int64_t row = 0; row < part.rows; row++)
        sim_fill(sim_at(view, row, 0), bits, part.bytes / sim_size(x->operands));
}

/* The rest of a row's last block is left as the load made it. */
static void zero_around_fractals(sim_execution *x)
{
    const ptoc_isa_operand *tile = &x->operands[0];
    sim_require_layout(x, 0, PTOC_NZ);
    sim_require(x, sim_pad_bits(tile) == 0, "can pad a tile in L1 only with zero");
    int64_t per_block = PTOC_BLOCK_BYTES / sim_size(tile), step = tile->rows * PTOC_BLOCK_BYTES;
    int64_t strips = sim_divide_up(tile->valid_columns, per_block), used = tile->valid_rows * PTOC_BLOCK_BYTES;
    fill_part(x, (sim_footprint){used, step - used, strips, step}, 0);
    fill_part(x, (sim_footprint){strips * step, sim_tile_bytes(tile) - strips * step, 1, 0}, 0);
}

void sim_fill_padding(sim_execution *x)
{
    const ptoc_isa_operand *to = &x->operands[0], *from = &x->operands[1];
    if (to->memory == PTOC_L1) {
        zero_around_fractals(x);
        return;
    }
    sim_require_layout(x, 0, PTOC_ND);
    sim_require_layout(x, 1, PTOC_ND);
    sim_require(x, to->pad != PTOC_PAD_NULL || to->custom_pad, "needs a pad value on its result");
    bool fits = x->opcode == PTOC_TFILLPAD_EXPAND ? to->rows >= from->rows && to->columns >= from->columns
                                                  : to->rows == from->rows && to->columns == from->columns;
    sim_require(x, fits && sim_size(to) == sim_size(from), "needs a result of its source's shape and element size");

    /* With equal pad values the library trusts the load to have padded the last block. */
    int64_t size = sim_size(to), kept = from->valid_columns, rows = sim_max(to->valid_rows, from->valid_rows);
    if (x->arch == PTOC_ARCH_A2A3 && to->pad == from->pad && to->custom_pad == from->custom_pad &&
        sim_pad_bits(to) == sim_pad_bits(from))
        kept = sim_round_up(kept, PTOC_BLOCK_BYTES / size);
    int64_t pitch = sim_pitch(to), used_rows = from->valid_rows;
    bool pads_by_repeats = x->arch == PTOC_ARCH_A2A3 && size > 1 && kept * size % PTOC_BLOCK_BYTES;
    sim_require(x, !pads_by_repeats || used_rows <= PTOC_MOST_PADDED_ROWS,
                "pads the last blocks of at most %d rows, and has %" PRId64, PTOC_MOST_PADDED_ROWS, used_rows);
    if (x->opcode != PTOC_TFILLPAD_INPLACE) {
        sim_view source = sim_access_rows(x, 1, SIM_READ, used_rows, kept * size);
        sim_view result = sim_access_rows(x, 0, SIM_WRITE, used_rows, kept * size);
        for (int64_t row = 0; row < used_rows; row++)
            sim_copy(sim_at(result, row, 0), sim_at(source, row, 0), kept * size);
    }
    /* The library pads each row's last block and the rest of the first row, and after a barrier copies from there. */
    int64_t blocks = sim_round_up(kept * size, PTOC_BLOCK_BYTES);
    uint64_t bits = sim_pad_bits(to);
    fill_part(x, (sim_footprint){kept * size, blocks - kept * size, used_rows, pitch}, bits);
    fill_part(x, (sim_footprint){blocks, pitch - blocks, 1, 0}, bits);
    sim_library_barrier(x);
    if (used_rows > 1 && blocks < pitch) {
        sim_access_tile(x, 0, SIM_READ, (sim_footprint){blocks, PTOC_BLOCK_BYTES, 1, 0});
        fill_part(x, (sim_footprint){pitch + blocks, pitch - blocks, used_rows - 1, pitch}, bits);
    }
    fill_part(x, (sim_footprint){used_rows * pitch, (rows - used_rows) * pitch, 1, 0}, bits);
}

void sim_triangle(sim_execution *x)
{
    const ptoc_isa_operand *tile = &x->operands[0];
    bool upper = x->modifiers->upper;
    sim_require_layout(x, 0, PTOC_ND);
    sim_view result = sim_access_valid(x, 0, SIM_WRITE);
    int64_t diagonal = (int32_t)sim_integer_operand(x, 1);
    for (int64_t row = 0; row < tile->valid_rows; row++) {
        int64_t boundary = sim_max(0, sim_min(row + diagonal + !upper, tile->valid_columns));
        sim_fill(sim_at(result, row, 0), bits_of_integer(!upper, tile->dtype), boundary);
        sim_fill(sim_at(result, row, boundary), bits_of_integer(upper, tile->dtype), tile->valid_columns - boundary);
    }
    sim_library_barrier(x);
}

void sim_iota(sim_execution *x)
{
    const ptoc_isa_operand *tile = &x->operands[0];
    sim_require(x, tile->layout == PTOC_ND && tile->rows == 1, "fills an ND tile of one row");
    uint64_t start = sim_scalar_bits(&x->operands[1], tile->dtype);
    int64_t step = x->modifiers->descending ? -1 : 1;
    if (x->count == 3 && x->arch == PTOC_ARCH_A2A3) {
        sim_require(x, !ptoc_is_float(tile->dtype), "makes only integers when it has scratch");
        sim_use_scratch(x, 2, ptoc_iota_scratch_bytes(x->arch, tile->dtype, tile->valid_columns));
        start *= (uint64_t)step; /* the library negates the whole sequence */
        sim_library_barrier(x);
    }
    sim_view result = sim_access_valid(x, 0, SIM_WRITE);
    for (int64_t i = 0; i < tile->valid_columns; i++) {
        uint64_t bits = ptoc_is_float(tile->dtype)
                            ? sim_real_bits(sim_read_real(&start, tile->dtype) + (float)(i * step), tile->dtype)
                            : start + (uint64_t)(i * step);
        sim_fill(sim_at(result, 0, i), bits, 1);
    }
}

static sim_view access_element(sim_execution *x, sim_mode mode)
{
    const ptoc_isa_operand *tile = &x->operands[0];
    int64_t offset = sim_integer_operand(x, 1);
    sim_require(x, tile->memory == PTOC_UB, "reaches only UB");
    sim_require(x, offset >= 0 && offset < tile->rows * tile->columns,
                "is out of range: element %" PRId64 " of a tile of %" PRId64, offset, tile->rows * tile->columns);
    return sim_access_tile(x, 0, mode, (sim_footprint){offset * sim_size(tile), sim_size(tile), 1, 0});
}

/* The scalar cache is taken to be flushed first wherever the tensor can change, as the C++ does. */
static sim_view read_global_element(sim_execution *x)
{
    int64_t size = sim_size(x->operands);
    sim_window window =
        sim_access_global(x, 0, SIM_READ, (sim_footprint){sim_integer_operand(x, 1) * size, size, 1, 0});
    sim_view element = sim_temporary_matrix(x, x->operands->dtype, 1, 1);
    sim_read_global(&window, 0, element);
    return element;
}

void sim_get_value(sim_execution *x)
{
    sim_view element = x->operands->kind == PTOC_ISA_GLOBAL ? read_global_element(x) : access_element(x, SIM_READ);
    if (memchr(element.undefined, SIM_UNDEFINED, (size_t)sim_size(x->operands)))
        sim_report_uninitialised(x, "reads uninitialised data at element %" PRId64, sim_integer_operand(x, 1));
    if (!ptoc_is_float(element.dtype)) {
        x->result = sim_read_integer(element.data, element.dtype);
        return;
    }
    double value = sim_read_real(element.data, element.dtype);
    memcpy(&x->result, &value, sizeof value);
}

void sim_set_value(sim_execution *x)
{
    sim_view element = access_element(x, SIM_WRITE);
    sim_fill(element, sim_scalar_bits(&x->operands[2], element.dtype), 1);
}
