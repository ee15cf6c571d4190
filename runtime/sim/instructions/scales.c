#include "runtime/sim/instructions/scales.h"

/* Lines are the rows of the left operand and the columns of the right. Groups run along K. */
typedef struct {
    int64_t lines, groups;
} scale_count;

static scale_count count_of(const ptoc_isa_operand *tile, int64_t rows, int64_t columns)
{
    return tile->layout == PTOC_ZZ ? (scale_count){rows, columns} : (scale_count){columns, rows};
}

/* What an extraction writes. */
static scale_count packed_count(const ptoc_isa_operand *tile)
{
    return tile->compact ? count_of(tile, tile->valid_rows, tile->valid_columns)
                         : count_of(tile, tile->rows, tile->columns);
}

static sim_view access_scales(sim_execution *x, int operand, sim_mode mode, scale_count first, scale_count count,
                              int64_t groups_apart)
{
    sim_require(x, first.lines % PTOC_FRACTAL_ROWS == 0 && (first.groups | count.groups) % 2 == 0,
                "is misaligned: scales move in fractals of 16 lines by 2 groups");
    int64_t pitch = groups_apart * PTOC_FRACTAL_ROWS;
    sim_footprint footprint = {first.lines / PTOC_FRACTAL_ROWS * pitch + first.groups * PTOC_FRACTAL_ROWS,
                               count.groups * PTOC_FRACTAL_ROWS, sim_divide_up(count.lines, PTOC_FRACTAL_ROWS), pitch};
    return sim_access_tile(x, operand, mode, footprint);
}

sim_view sim_open_scales(sim_execution *x, int64_t lines, int64_t groups)
{
    const ptoc_isa_operand *tile = &x->operands[0];
    sim_view to = access_scales(x, 0, SIM_WRITE, (scale_count){0}, (scale_count){lines, groups},
                                count_of(tile, tile->rows, tile->columns).groups);
    sim_fill(sim_at(to, (lines - 1) / PTOC_FRACTAL_ROWS, 0), 0, groups * PTOC_FRACTAL_ROWS);
    return to;
}

void sim_extract_scales(sim_execution *x, int64_t row, int64_t column)
{
    const ptoc_isa_operand *to = &x->operands[0], *from = &x->operands[1];
    sim_require(x, ptoc_holds_scales(from), "needs its source to be a tile of e8m0 scales");
    sim_require_same_type(x, 1, 0);
    for (int i = 0; i < 2; i++)
        sim_require_layout(x, i, to->memory == PTOC_L0A_SCALES ? PTOC_ZZ : PTOC_NN);
    scale_count first = count_of(from, row, column), count = packed_count(to);
    scale_count whole = count_of(from, from->rows, from->columns);
    sim_require(x,
                row >= 0 && column >= 0 && first.lines + count.lines <= whole.lines &&
                    first.groups + count.groups <= whole.groups,
                "is out of range: the scales at (%" PRId64 ", %" PRId64 ") overrun its source", row, column);
    sim_view source = access_scales(x, 1, SIM_READ, first, count, whole.groups);
    sim_view result = access_scales(x, 0, SIM_WRITE, (scale_count){0}, count, count.groups);
    for (int64_t i = 0; i < sim_divide_up(count.lines, PTOC_FRACTAL_ROWS); i++)
        sim_copy(sim_at(result, i, 0), sim_at(source, i, 0), result.pitch);
}

/* The multiplier is told nothing about the scales: it finds them by its operand's address and by K. */
sim_view sim_read_scales(sim_execution *x, int factor, int64_t lines, int64_t groups)
{
    const ptoc_isa_operand *tile = &x->operands[factor], *scales = tile + 1;
    ptoc_memory memory = ptoc_scale_memory(tile->memory);
    uint64_t address = tile->address / PTOC_BYTES_PER_SCALE;
    sim_require(x, ptoc_is_tile_in(scales, memory) && scales->address == address,
                "finds the scales of operand %d at byte %" PRIu64 " of %s, which is not where operand %d lies",
                factor + 1, address, sim_memory_name(memory), factor + 2);
    sim_require(x, lines <= PTOC_FRACTAL_ROWS || packed_count(scales).groups == groups,
                "takes %" PRId64 " scales for each line, but operand %d is packed for %" PRId64 "; make it compact",
                groups, factor + 2, packed_count(scales).groups);
    return access_scales(x, factor + 1, SIM_READ, (scale_count){0}, (scale_count){lines, groups}, groups);
}
