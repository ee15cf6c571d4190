/* Reductions along rows and columns. Sums are rounded to the tile's own type at every step, as on the chip. */
#include "runtime/sim/instructions/arithmetic.h"
#include "runtime/sim/numbers.h"

#include <math.h>

static sim_operation operation_of(ptoc_opcode opcode)
{
    if (opcode == PTOC_TROWSUM || opcode == PTOC_TCOLSUM)
        return SIM_ADD;
    return opcode == PTOC_TROWMAX || opcode == PTOC_TCOLMAX ? SIM_MAXIMUM : SIM_MINIMUM;
}

/* One element for each row of the source: a DN vector, or the first column of an ND tile. */
static sim_view write_row_values(sim_execution *x, int operand, int64_t rows)
{
    const ptoc_isa_operand *tile = &x->operands[operand];
    sim_require_covers(x, operand, rows, 1);
    if (tile->layout != PTOC_DN) {
        sim_require_layout(x, operand, PTOC_ND);
        return sim_access_rows(x, operand, SIM_WRITE, rows, sim_size(tile));
    }
    sim_view column = sim_access_rows(x, operand, SIM_WRITE, 1, rows * sim_size(tile));
    column.pitch = sim_size(tile);
    return column;
}

static void use_scratch_rows(sim_execution *x, int operand, int64_t rows, int64_t bytes)
{
    const ptoc_isa_operand *scratch = &x->operands[operand];
    sim_require(x, scratch->rows >= rows && sim_pitch(scratch) >= bytes,
                "needs scratch of %" PRId64 " rows of %" PRId64 " bytes, not %" PRId64 " of %" PRId64, rows, bytes,
                scratch->rows, sim_pitch(scratch));
    sim_view view = sim_access_rows(x, operand, SIM_WRITE, rows, bytes);
    for (int64_t row = 0; row < rows; row++)
        sim_poison(sim_at(view, row, 0), bytes);
}

static bool takes_fast_path(const sim_execution *x)
{
    const ptoc_isa_operand *tile = &x->operands[1];
    return tile->dtype == PTOC_F32 && x->operands[0].layout == PTOC_DN && !tile->dynamic &&
           tile->valid_rows == tile->rows && tile->valid_columns == tile->columns &&
           tile->rows == ptoc_fast_reduction_rows(x->arch, tile->columns);
}

static void use_reduction_scratch(sim_execution *x)
{
    const ptoc_isa_operand *tile = &x->operands[1];
    int64_t bytes = tile->valid_columns * sim_size(tile);
    int64_t repeats = x->opcode == PTOC_TROWSUM ? sim_max(1, bytes / PTOC_REPEAT_BYTES / 2) : 1;
    if (!ptoc_is_float(tile->dtype))
        sim_use_scratch(x, 2, PTOC_BLOCK_BYTES);
    else if (takes_fast_path(x))
        sim_use_scratch(x, 2, PTOC_FAST_REDUCTION_SCRATCH_BYTES);
    else if (bytes > PTOC_REPEAT_BYTES)
        use_scratch_rows(x, 2, tile->valid_rows, repeats * PTOC_REPEAT_BYTES);
}

/* Folds every row in half until one column is left. */
void sim_reduce_rows(sim_execution *x)
{
    const ptoc_isa_operand *tile = &x->operands[1];
    int64_t rows = tile->valid_rows, size = sim_size(tile);
    sim_require_layout(x, 1, PTOC_ND);
    sim_require_same_type(x, 1, 0);
    sim_view from = sim_access_valid(x, 1, SIM_READ), result = write_row_values(x, 0, rows);
    if (x->arch == PTOC_ARCH_A2A3)
        use_reduction_scratch(x);

    sim_view folded = sim_temporary_matrix(x, tile->dtype, rows, sim_divide_up(tile->valid_columns, 2));
    for (int64_t length = tile->valid_columns; length > 1; length -= length / 2) {
        int64_t pairs = length / 2;
        for (int64_t row = 0; length % 2 && row < rows; row++)
            sim_copy_element(sim_at(folded, row, pairs), sim_at(from, row, pairs), size);
        sim_apply(operation_of(x->opcode), folded, from, sim_at(from, 0, length - pairs), rows, pairs);
        from = folded;
    }
    for (int64_t row = 0; row < rows; row++)
        sim_copy_element(sim_at(result, row, 0), sim_at(from, row, 0), size);
    sim_library_barrier(x);
}

int64_t sim_find_extreme_in_row(sim_view row, int64_t count, double sign)
{
    int64_t best = 0;
    double best_value = 0;
    for (int64_t i = 0; i < count; i++) {
        const uint8_t *element = sim_at(row, 0, i).data;
        double value = sign * (ptoc_is_float(row.dtype) ? sim_read_real(element, row.dtype)
                                                        : (double)sim_read_integer(element, row.dtype));
        if (isnan(value))
            return i;
        if (i == 0 || value > best_value) {
            best = i;
            best_value = value;
        }
    }
    return best;
}

/* Each round leaves a value and an index for every repeat, and then gathers the values for the next round. */
static void use_extreme_scratch(sim_execution *x, const ptoc_isa_operand *tile)
{
    int scratch = x->count - 1;
    int64_t size = sim_size(tile), first = sim_divide_up(tile->valid_columns * size, PTOC_REPEAT_BYTES);
    int64_t values = sim_round_up(first * size, PTOC_BLOCK_BYTES);
    if (first > 1)
        use_scratch_rows(x, scratch, tile->valid_rows, sim_round_up(2 * first * size, PTOC_BLOCK_BYTES) + values);
    else if (x->count == 4)
        sim_use_scratch(x, scratch, 2 * tile->valid_rows * size);
}

void sim_find_extreme(sim_execution *x)
{
    int input = x->count - 2, indices = input - 1;
    const ptoc_isa_operand *tile = &x->operands[input];
    int64_t rows = tile->valid_rows, columns = tile->valid_columns, size = sim_size(tile);
    sim_require_layout(x, input, PTOC_ND);
    sim_require(x, ptoc_supports_type(x->arch, PTOC_TSHLS, x->operands[indices].dtype), "cannot write indices as %s",
                ptoc_dtype_name(x->operands[indices].dtype));
    sim_view from = sim_access_valid(x, input, SIM_READ), positions = write_row_values(x, indices, rows), values = {0};
    if (indices) {
        sim_require_same_type(x, input, 0);
        values = write_row_values(x, 0, rows);
    }
    if (x->arch == PTOC_ARCH_A2A3)
        use_extreme_scratch(x, tile);
    sim_library_barrier(x);

    for (int64_t i = 0; i < rows; i++) {
        sim_view row = sim_at(from, i, 0), position = sim_at(positions, i, 0);
        int64_t best = sim_find_extreme_in_row(row, columns, x->opcode == PTOC_TROWARGMAX ? 1 : -1);
        bool undefined = sim_any_undefined(row.undefined, columns * size);
        sim_fill(position, (uint64_t)best, 1);
        sim_mark(position, ptoc_dtype_bytes(position.dtype), undefined);
        if (indices) {
            sim_copy(sim_at(values, i, 0), sim_at(row, 0, best), size);
            sim_mark(sim_at(values, i, 0), size, undefined);
        }
    }
}

/* Adds neighbouring rows until one is left; an odd row joins the first. */
static sim_view sum_pairwise(sim_execution *x, sim_view from, int64_t rows, int64_t columns)
{
    sim_view sums = sim_temporary_matrix(x, from.dtype, rows / 2, columns);
    for (; rows > 1; rows /= 2, from = sums) {
        for (int64_t pair = 0; pair < rows / 2; pair++)
            sim_apply(SIM_ADD, sim_at(sums, pair, 0), sim_at(from, 2 * pair, 0), sim_at(from, 2 * pair + 1, 0), 1,
                      columns);
        if (rows % 2)
            sim_apply(SIM_ADD, sums, sums, sim_at(from, rows - 1, 0), 1, columns);
    }
    return from;
}

void sim_reduce_columns(sim_execution *x)
{
    const ptoc_isa_operand *tile = &x->operands[1];
    int64_t rows = tile->valid_rows, columns = tile->valid_columns, bytes = columns * sim_size(tile);
    sim_require_layout(x, 0, PTOC_ND);
    sim_require_layout(x, 1, PTOC_ND);
    sim_require_same_type(x, 1, 0);
    sim_require_covers(x, 0, 1, columns);
    sim_view from = sim_access_valid(x, 1, SIM_READ), result = sim_access_rows(x, 0, SIM_WRITE, 1, bytes);
    if (x->arch == PTOC_ARCH_A2A3) /* the result begins as a copy, of whole blocks */
        sim_clobber(x, 0, (sim_footprint){bytes, sim_round_up(bytes, PTOC_BLOCK_BYTES) - bytes, 1, 0});
    if (x->count == 3 && x->modifiers->binary && rows > 1) {
        use_scratch_rows(x, 2, rows / 2, x->arch == PTOC_ARCH_A5 ? sim_min(bytes, PTOC_REPEAT_BYTES) : bytes);
        sim_copy(result, sum_pairwise(x, from, rows, columns), bytes);
    } else {
        sim_copy(result, from, bytes);
        for (int64_t row = 1; row < rows; row++)
            sim_apply(operation_of(x->opcode), result, result, sim_at(from, row, 0), 1, columns);
    }
    if (rows > 1 || x->opcode != PTOC_TCOLSUM || x->count == 3)
        sim_library_barrier(x);
}
