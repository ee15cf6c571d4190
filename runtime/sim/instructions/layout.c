#include "runtime/sim/instructions/layout.h"

/* ND, DN and NZ all keep a tile as upright strips, each of them row-major. */
typedef struct {
    sim_view view; /* from the corner of the part, with the pitch of a strip */
    int64_t width, step;
} strips;

static int64_t strip_width(const ptoc_isa_operand *tile)
{
    if (tile->layout != PTOC_NZ)
        return tile->layout == PTOC_ND ? tile->columns : 1;
    return tile->memory == PTOC_L0C ? PTOC_FRACTAL_ROWS : PTOC_BLOCK_BYTES / sim_size(tile);
}

static strips access_strips(sim_execution *x, sim_core *owner, int operand, sim_mode mode, sim_rectangle part)
{
    const ptoc_isa_operand *tile = &x->operands[operand];
    sim_require(x, tile->layout <= PTOC_NZ, "cannot take operand %d in the layout %s", operand + 1,
                sim_layout_name(tile->layout));
    sim_require(x,
                part.row >= 0 && part.column >= 0 && part.row + part.rows <= tile->rows &&
                    part.column + part.columns <= tile->columns,
                "is out of range: %" PRId64 " x %" PRId64 " elements at (%" PRId64 ", %" PRId64 ") overrun operand %d",
                part.rows, part.columns, part.row, part.column, operand + 1);
    int64_t width = strip_width(tile), size = sim_size(tile), pitch = width * size;
    int64_t height = tile->compact ? sim_round_up(tile->valid_rows, PTOC_FRACTAL_ROWS) : tile->rows;
    sim_footprint footprint = {part.row * pitch + part.column * size, part.columns * size, part.rows, pitch};
    if (part.rows == 1 && part.columns == 1) {
        footprint.start = (part.column / width * height + part.row) * pitch + part.column % width * size;
    } else if (tile->layout != PTOC_ND) {
        sim_require(x, part.column % width == 0, "is misaligned: column %" PRId64 " lies within a fractal",
                    part.column);
        footprint = (sim_footprint){part.column / width * height * pitch + part.row * pitch, part.rows * pitch,
                                    sim_divide_up(part.columns, width), height * pitch};
    }
    sim_view view = owner == x->core ? sim_access_tile(x, operand, mode, footprint)
                                     : sim_access_tile_of(x, owner, operand, mode, footprint);
    if (tile->memory == PTOC_L0C && part.column + part.columns > width)
        sim_check_pitch(x, operand, height * pitch);
    view.pitch = pitch;
    return (strips){view, width, height * pitch};
}

static void copy_strips(strips tile, sim_view matrix, sim_rectangle part, bool into_tile)
{
    int64_t size = ptoc_dtype_bytes(matrix.dtype);
    for (int64_t column = 0; column < part.columns; column += tile.width) {
        sim_view strip = sim_at_byte(tile.view, column / tile.width * tile.step);
        int64_t bytes = sim_min(tile.width, part.columns - column) * size;
        for (int64_t row = 0; row < part.rows; row++) {
            sim_view inside = sim_at(strip, row, 0), outside = sim_at(matrix, row, column);
            sim_copy(into_tile ? inside : outside, into_tile ? outside : inside, bytes);
        }
    }
}

sim_view sim_collect(sim_execution *x, int operand, sim_rectangle part)
{
    strips tile = access_strips(x, x->core, operand, SIM_READ, part);
    sim_view matrix = sim_temporary_matrix(x, tile.view.dtype, part.rows, part.columns);
    copy_strips(tile, matrix, part, false);
    return matrix;
}

void sim_place(sim_execution *x, sim_core *owner, int operand, sim_rectangle part, sim_view matrix)
{
    copy_strips(access_strips(x, owner, operand, SIM_WRITE, part), matrix, part, true);
}

void sim_stamp_pitch(sim_execution *x, int operand, int64_t bytes, int64_t pitch)
{
    const ptoc_isa_operand *tile = &x->operands[operand];
    int32_t *pitches = x->core->memories[tile->memory].pitches + tile->address / SIM_STAMP_BYTES;
    for (int64_t i = 0; i < bytes / SIM_STAMP_BYTES; i++)
        pitches[i] = (int32_t)pitch;
}

void sim_check_pitch(const sim_execution *x, int operand, int64_t pitch)
{
    const ptoc_isa_operand *tile = &x->operands[operand];
    int32_t written = x->core->memories[tile->memory].pitches[tile->address / SIM_STAMP_BYTES];
    sim_require(x, !written || !pitch || written == pitch,
                "looks for the fractals of operand %d %" PRId64 " bytes apart in %s, but they were written %" PRId32
                " apart: a valid extent must reach the last fractal, unless the tile is compact%s",
                operand + 1, pitch, sim_memory_name(tile->memory), written,
                tile->memory == PTOC_L0A && tile->dtype == PTOC_F32 ? "; transposed f32 needs SetKAligned" : "");
}

sim_fractals sim_access_packed(sim_execution *x, int operand, sim_mode mode, int64_t lines, int64_t blocks)
{
    bool is_left = x->operands[operand].memory == PTOC_L0A, by_rows = is_left && x->arch == PTOC_ARCH_A2A3;
    sim_require_layout(x, operand, by_rows ? PTOC_ZZ : is_left ? PTOC_NZ : PTOC_ZN);
    int64_t groups = sim_divide_up(lines, PTOC_FRACTAL_ROWS), bytes = groups * blocks * SIM_FRACTAL_BYTES;
    sim_view view = sim_access_rows(x, operand, mode, 1, bytes);

    int64_t step = (by_rows ? blocks : groups) * SIM_FRACTAL_BYTES, pitch = step < bytes ? step : 0;
    if (mode == SIM_READ)
        sim_check_pitch(x, operand, pitch);
    else
        sim_stamp_pitch(x, operand, bytes, pitch);
    return by_rows ? (sim_fractals){view, step, SIM_FRACTAL_BYTES} : (sim_fractals){view, SIM_FRACTAL_BYTES, step};
}

/* Interleaving the two halves of an array rotates the bits of every index left by one, and vectorises well. As many
 * rounds as the line number has bits move it from the top of the index to the bottom. */
#define DEFINE_TRANSPOSE(name, type)                                                                                   \
    static inline __attribute__((always_inline)) void name(void *elements, int rounds, int count)                      \
    {                                                                                                                  \
        type before[2 * SIM_FRACTAL_BYTES / sizeof(type)], after[2 * SIM_FRACTAL_BYTES / sizeof(type)];                \
        memcpy(before, elements, (size_t)count * sizeof(type));                                                        \
        for (int round = 0; round < rounds; round++) {                                                                 \
            for (ptrdiff_t i = 0; i < count / 2; i++) {                                                                \
                after[2 * i] = before[i];                                                                              \
                after[2 * i + 1] = before[count / 2 + i];                                                              \
            }                                                                                                          \
            for (int i = 0; i < count; i++)                                                                            \
                before[i] = after[i];                                                                                  \
        }                                                                                                              \
        memcpy(elements, before, (size_t)count * sizeof(type));                                                        \
    }
/* NOLINTBEGIN(clang-analyzer-core.uninitialized.Assign): it cannot see that the count is even. */
DEFINE_TRANSPOSE(transpose_8, uint8_t)
DEFINE_TRANSPOSE(transpose_16, uint16_t)
DEFINE_TRANSPOSE(transpose_32, uint32_t)
/* NOLINTEND(clang-analyzer-core.uninitialized.Assign) */

SIM_VECTORISED static void transpose_lines(void *elements, int lines, int length, int size)
{
    if (size == 2)
        transpose_16(elements, 4, 16 * 16);
    else if (size == 4 && length == 8)
        transpose_32(elements, 4, 16 * 8);
    else if (size == 4)
        transpose_32(elements, 4, 16 * 16);
    else if (lines == 16)
        transpose_8(elements, 4, 16 * 32);
    else
        transpose_8(elements, 5, 32 * 32);
}

void sim_transpose_lines(void *elements, int lines, int length, int size)
{
    transpose_lines(elements, lines, length, size);
}
