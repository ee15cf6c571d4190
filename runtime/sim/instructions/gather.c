/* TGATHER within UB, and MGATHER and MSCATTER to global memory. */
#include "runtime/sim/core/global.h"
#include "runtime/sim/instructions/layout.h"
#include "runtime/sim/numbers.h"

static int64_t read_index(const sim_execution *x, sim_view indices, int64_t row, int64_t column)
{
    sim_view index = sim_at(indices, row, column);
    sim_require(x, !sim_any_undefined(index.undefined, ptoc_dtype_bytes(index.dtype)),
                "takes uninitialised data as an index, at (%" PRId64 ", %" PRId64 ")", row, column);
    return sim_read_integer(index.data, index.dtype);
}

static void require_in_range(const sim_execution *x, int64_t index, int64_t limit)
{
    sim_require(x, index >= 0 && index < limit, "is out of range: the index %" PRId64 " is outside 0 to %" PRId64,
                index, limit - 1);
}

static void require_index_type(const sim_execution *x, bool allows_16_bits)
{
    const ptoc_isa_operand *indices = &x->operands[2];
    sim_require(
        x, !ptoc_is_float(indices->dtype) && (sim_size(indices) == 4 || (allows_16_bits && sim_size(indices) == 2)),
        "cannot take %s as indices", ptoc_dtype_name(indices->dtype));
}

/* A2/A3 first makes byte offsets, laid out like the result: in it if its elements are as wide, else in the scratch. */
static void use_room_for_offsets(sim_execution *x)
{
    const ptoc_isa_operand *result = &x->operands[0];
    int64_t elements = (result->valid_rows - 1) * result->columns + result->valid_columns;
    if (x->arch == PTOC_ARCH_A2A3 && sim_size(result) == sizeof(int32_t))
        sim_access_valid(x, 0, SIM_WRITE);
    else if (x->arch == PTOC_ARCH_A2A3)
        sim_use_scratch(x, 3, elements * (int64_t)sizeof(int32_t));
}

static void gather_by_index(sim_execution *x)
{
    const ptoc_isa_operand *from = &x->operands[1];
    int64_t rows = x->operands[0].valid_rows, columns = x->operands[0].valid_columns, size = sim_size(from);
    require_index_type(x, x->arch == PTOC_ARCH_A5);
    sim_require_layout(x, 2, PTOC_ND);
    sim_require_covers(x, 2, rows, columns);
    sim_view indices = sim_access_rows(x, 2, SIM_READ, rows, columns * sim_size(&x->operands[2]));
    int64_t *offsets = sim_temporary(x, rows * columns * (int64_t)sizeof *offsets), first = INT64_MAX, last = 0;
    for (int64_t row = 0; row < rows; row++)
        for (int64_t column = 0; column < columns; column++) {
            int64_t index = offsets[row * columns + column] = read_index(x, indices, row, column);
            require_in_range(x, index, from->rows * from->columns);
            first = sim_min(first, index);
            last = sim_max(last, index);
        }
    use_room_for_offsets(x);
    sim_library_barrier(x);
    use_room_for_offsets(x); /* where the gather then reads them */
    sim_view source = sim_access_tile(x, 1, SIM_READ, (sim_footprint){first * size, (last - first + 1) * size, 1, 0});
    sim_view result = sim_access_valid(x, 0, SIM_WRITE);
    for (int64_t row = 0; row < rows; row++)
        for (int64_t column = 0; column < columns; column++)
            sim_copy_element(sim_at(result, row, column), sim_at(source, 0, *offsets++ - first), size);
}

/* The source's valid shape decides, and what is kept is packed. */
static void gather_by_pattern(sim_execution *x)
{
    const ptoc_isa_operand *from = &x->operands[1];
    ptoc_pattern pattern = x->modifiers->pattern;
    int64_t period = pattern == PTOC_PATTERN_NONE ? 1 : pattern < PTOC_P0001 ? 2 : 4, size = sim_size(from);
    int64_t phase = period == 1 ? 0 : pattern - (period == 2 ? PTOC_P0101 : PTOC_P0001);
    int64_t bytes = from->valid_rows * ((from->valid_columns + period - 1 - phase) / period) * size;
    sim_require_layout(x, 1, PTOC_ND);
    sim_require(x, bytes > 0 && bytes <= sim_tile_bytes(&x->operands[0]),
                "is out of range: it keeps %" PRId64 " bytes, for a result of %" PRId64, bytes,
                sim_tile_bytes(&x->operands[0]));
    sim_view source = sim_access_valid(x, 1, SIM_READ), next = sim_access_rows(x, 0, SIM_WRITE, 1, bytes);
    for (int64_t row = 0; row < from->valid_rows; row++)
        for (int64_t column = phase; column < from->valid_columns; column += period, next = sim_at_byte(next, size))
            sim_copy_element(next, sim_at(source, row, column), size);
}

void sim_gather(sim_execution *x)
{
    sim_require_layout(x, 0, PTOC_ND);
    sim_require(x, sim_size(&x->operands[0]) == sim_size(&x->operands[1]), "cannot change the element size");
    (x->count == 2 ? gather_by_pattern : gather_by_index)(x);
}

/* Returns -1 for an index that is skipped. The library takes indices as unsigned. */
static int64_t bounded_index(const sim_execution *x, int64_t index, int64_t limit)
{
    int64_t as_unsigned = (uint32_t)index;
    switch (x->modifiers->bounds) {
    case PTOC_BOUNDS_CLAMP:
        return sim_min(as_unsigned, limit - 1);
    case PTOC_BOUNDS_WRAP:
        return as_unsigned % limit;
    case PTOC_BOUNDS_SKIP:
        return as_unsigned < limit ? as_unsigned : -1;
    case PTOC_BOUNDS_UNCHECKED:
        break;
    }
    require_in_range(x, index, limit);
    return index;
}

static void transfer_piece(sim_execution *x, sim_view piece, int64_t offset, int64_t count)
{
    int64_t size = ptoc_dtype_bytes(piece.dtype);
    sim_footprint footprint = {offset * size, count * size, 1, 0};
    if (x->opcode == PTOC_MGATHER && offset < 0) {
        sim_fill(piece, 0, count);
    } else if (x->opcode == PTOC_MGATHER) {
        sim_window window = sim_access_global(x, 1, SIM_READ, footprint);
        sim_read_global(&window, 0, piece);
    } else if (offset >= 0) {
        sim_window window = sim_access_global(x, 0, x->modifiers->atomic_add ? SIM_ATOMIC : SIM_WRITE, footprint);
        sim_write_global(x, &window, 0, piece);
        if (x->modifiers->by_element && x->arch == PTOC_ARCH_A2A3)
            sim_check_scalar_store(x, window.footprint);
    }
}

void sim_indexed_transfer(sim_execution *x)
{
    int local = x->opcode == PTOC_MSCATTER;
    const ptoc_isa_operand *tile = &x->operands[local], *table = &x->operands[!local], *given = &x->operands[2];
    sim_require_layout(x, 0, PTOC_ND);
    sim_require_layout(x, 1, PTOC_ND);
    sim_require_same_type(x, 1, 0);
    require_index_type(x, false);
    bool by_element = x->modifiers->by_element;
    int64_t per_row = by_element ? tile->valid_columns : 1, pieces = tile->valid_rows * per_row;
    int64_t limit = table->shape[0] * table->shape[1] * table->shape[2] * table->shape[3];
    limit *= by_element ? table->shape[4] : 1;
    sim_require(x, given->valid_rows * given->valid_columns == pieces && limit > 0,
                "needs a table that is not empty, and %" PRId64 " indices", pieces);

    sim_view indices = sim_collect(x, 2, (sim_rectangle){0, 0, given->valid_rows, given->valid_columns});
    sim_view values = sim_access_valid(x, local, local ? SIM_READ : SIM_WRITE);
    for (int64_t i = 0; i < pieces; i++) {
        int64_t index =
            bounded_index(x, read_index(x, indices, i / given->valid_columns, i % given->valid_columns), limit);
        transfer_piece(x, sim_at(values, i / per_row, i % per_row),
                       by_element || index < 0 ? index : index * table->stride[3],
                       by_element ? 1 : tile->valid_columns);
    }
}
