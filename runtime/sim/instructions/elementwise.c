/* Elementwise instructions, with tiles, scalars and broadcast vectors as sources. */
#include "runtime/sim/instructions/arithmetic.h"
#include "runtime/sim/numbers.h"

#include <assert.h>

static sim_operation operation_of(ptoc_opcode opcode)
{
    static const struct {
        sim_operation operation;
        ptoc_opcode opcodes[6]; /* up to the first that is 0, a TLOAD */
    } families[] = {
        {SIM_ADD, {PTOC_TADD, PTOC_TADDS, PTOC_TROWEXPANDADD, PTOC_TCOLEXPANDADD}},
        {SIM_SUBTRACT,
         {PTOC_TSUB, PTOC_TSUBS, PTOC_TROWEXPANDSUB, PTOC_TCOLEXPANDSUB, PTOC_TROWEXPANDEXPDIF, PTOC_TCOLEXPANDEXPDIF}},
        {SIM_MULTIPLY, {PTOC_TMUL, PTOC_TMULS, PTOC_TROWEXPANDMUL, PTOC_TCOLEXPANDMUL, PTOC_TNEG}},
        {SIM_DIVIDE, {PTOC_TDIV, PTOC_TDIVS, PTOC_TROWEXPANDDIV, PTOC_TCOLEXPANDDIV, PTOC_TRECIP}},
        {SIM_MAXIMUM, {PTOC_TMAX, PTOC_TMAXS, PTOC_TROWEXPANDMAX, PTOC_TCOLEXPANDMAX, PTOC_TRELU}},
        {SIM_MINIMUM, {PTOC_TMIN, PTOC_TMINS, PTOC_TROWEXPANDMIN, PTOC_TCOLEXPANDMIN}},
        {SIM_EXP, {PTOC_TEXP}},
        {SIM_LOG, {PTOC_TLOG}},
        {SIM_SQRT, {PTOC_TSQRT}},
        {SIM_ROUGH_RSQRT, {PTOC_TRSQRT}},
        {SIM_ABS, {PTOC_TABS}},
        {SIM_LEAKY_RELU, {PTOC_TLRELU}},
        {SIM_ADD_PRODUCT, {PTOC_TAXPY, PTOC_TMULADDDST}},
        {SIM_SCALE_AND_ADD, {PTOC_TFUSEDMULADD}},
        {SIM_AND, {PTOC_TAND}},
        {SIM_OR, {PTOC_TOR}},
        {SIM_NOT, {PTOC_TNOT}},
        {SIM_SHIFT_LEFT, {PTOC_TSHL, PTOC_TSHLS}},
        {SIM_SHIFT_RIGHT, {PTOC_TSHR, PTOC_TSHRS}},
    };
    for (size_t i = 0;; i++) {
        assert(i < sizeof families / sizeof *families);
        for (size_t j = 0; j < sizeof families->opcodes / sizeof *families->opcodes; j++)
            if (families[i].opcodes[j] == opcode)
                return families[i].operation;
    }
}

static sim_view constant(sim_execution *x, ptoc_isa_operand scalar)
{
    const ptoc_isa_operand *result = &x->operands[0];
    return sim_uniform(x, result->dtype, sim_scalar_bits(&scalar, result->dtype), result->valid_columns);
}

static sim_view integer(sim_execution *x, int64_t value)
{
    return constant(x, (ptoc_isa_operand){PTOC_ISA_INTEGER, .integer = value});
}

static sim_view read_whole(sim_execution *x, int operand)
{
    sim_require_layout(x, operand, PTOC_ND);
    sim_require_valid_shape(x, operand, x->operands[0].valid_rows, x->operands[0].valid_columns);
    return sim_access_valid(x, operand, SIM_READ);
}

static sim_view source(sim_execution *x, int operand)
{
    if (ptoc_is_scalar_operand(&x->operands[operand]))
        return constant(x, x->operands[operand]);
    sim_require_same_type(x, operand, 0);
    return read_whole(x, operand);
}

/* Fills each row with copies of the first `period` elements of that row of `values`. */
static void repeat_along_rows(sim_view result, sim_view values, int64_t period, int64_t rows, int64_t columns)
{
    int64_t size = ptoc_dtype_bytes(result.dtype);
    for (int64_t row = 0; row < rows; row++) {
        sim_view to = sim_at(result, row, 0), from = sim_at(values, row, 0);
        if (period == 1) {
            uint64_t bits = 0;
            memcpy(&bits, from.data, (size_t)size);
            sim_fill(to, bits, columns);
            if (sim_any_undefined(from.undefined, size))
                sim_mark(to, columns * size, true);
            continue;
        }
        for (int64_t column = 0; column < columns; column += period)
            sim_copy(sim_at(to, 0, column), from, sim_min(period, columns - column) * size);
    }
}

/* The first `count` elements of each row; a DN tile gives only its first column. */
static sim_view read_row_values(sim_execution *x, int operand, int64_t count)
{
    const ptoc_isa_operand *tile = &x->operands[operand];
    int64_t rows = x->operands[0].valid_rows, size = sim_size(tile);
    sim_require_same_type(x, operand, 0);
    if (tile->layout != PTOC_DN) {
        sim_require_layout(x, operand, PTOC_ND);
        return sim_access_rows(x, operand, SIM_READ, rows, count * size);
    }
    sim_view column = sim_access_rows(x, operand, SIM_READ, 1, rows * size);
    column.pitch = size;
    return column;
}

static void use_spreading_scratch(sim_execution *x, int64_t bytes)
{
    if (x->count == 4)
        sim_use_scratch(x, 3, bytes);
    else
        sim_use_reserved_ub(x, bytes);
}

/* On A2/A3 each value of a DN vector is first spread to a block, eight rows at a time. From 256 rows on that is done in
 * batches, and a last batch that lacks fewer than eight rows is taken for a full one. */
static void spread_row_values(sim_execution *x)
{
    enum { BATCH = 240, BATCHED_FROM = 256 };
    const ptoc_isa_operand *result = &x->operands[0];
    int64_t rows = result->valid_rows, padded = sim_round_up(rows, 8), pitch = sim_pitch(result);
    int64_t bytes = (rows < BATCHED_FROM ? padded : BATCH) * PTOC_BLOCK_BYTES;
    use_spreading_scratch(x, bytes);
    sim_library_barrier(x);
    use_spreading_scratch(x, bytes); /* where the operation then reads it */
    if (rows >= BATCHED_FROM && padded % BATCH == 0)
        sim_clobber(x, 0,
                    (sim_footprint){rows * pitch, result->valid_columns * sim_size(result), padded - rows, pitch});
}

/* A DN vector gives a value for each row; an ND one gives a block, whose lanes need not agree. */
static sim_view row_vector_source(sim_execution *x, int operand)
{
    const ptoc_isa_operand *result = &x->operands[0], *vector = &x->operands[operand];
    int64_t rows = result->valid_rows, period = vector->layout == PTOC_DN ? 1 : PTOC_BLOCK_BYTES / sim_size(vector);
    sim_require_valid_shape(x, operand, rows, period);
    sim_view values = read_row_values(x, operand, period);
    if (x->arch == PTOC_ARCH_A2A3 && (x->count == 4 || vector->layout == PTOC_DN)) {
        sim_require_layout(x, operand, PTOC_DN);
        spread_row_values(x);
    } else if (x->arch == PTOC_ARCH_A2A3) {
        sim_require(x, rows == 1 || sim_pitch(vector) == PTOC_BLOCK_BYTES,
                    "needs an ND vector to be declared one block wide, since A2/A3 takes its rows as adjacent");
    }
    sim_view matrix = sim_temporary_matrix(x, result->dtype, rows, result->valid_columns);
    repeat_along_rows(matrix, values, period, rows, result->valid_columns);
    return matrix;
}

static sim_view column_vector_source(sim_execution *x, int operand)
{
    int64_t columns = x->operands[0].valid_columns;
    sim_require_same_type(x, operand, 0);
    sim_require_layout(x, operand, PTOC_ND);
    sim_require_covers(x, operand, 1, columns);
    sim_view row = sim_access_rows(x, operand, SIM_READ, 1, columns * sim_size(&x->operands[0]));
    row.pitch = 0;
    return row;
}

/* With a static, full width the library for A2/A3 makes each row a repeat, in fields of 8 bits. */
static void check_rows_as_repeats(const sim_execution *x, const ptoc_isa_operand *full)
{
    const ptoc_isa_operand *result = &x->operands[0];
    bool is_width_static = !result->dynamic || result->only_rows_dynamic;
    if (x->arch != PTOC_ARCH_A2A3 || !is_width_static || result->valid_columns < result->columns)
        return;
    int64_t blocks = result->valid_rows == 1 ? 0 : sim_max(sim_pitch(result), sim_pitch(full)) / PTOC_BLOCK_BYTES;
    sim_require(x, result->valid_rows <= UINT8_MAX && blocks <= UINT8_MAX,
                "takes at most 255 rows of 8160 bytes on A2/A3 when its width is static and full; split the tile");
}

/* The library takes as the full source the one with the result's shape, so the vector may come first. */
static int vector_operand(const sim_execution *x)
{
    const ptoc_isa_operand *result = &x->operands[0], *first = &x->operands[1];
    bool first_is_full = first->layout == PTOC_ND && first->valid_rows == result->valid_rows &&
                         first->valid_columns == result->valid_columns;
    return first_is_full ? 2 : 1;
}

static sim_view widened_source(sim_execution *x, int operand)
{
    int64_t rows = x->operands[0].valid_rows, columns = x->operands[0].valid_columns;
    sim_view narrow = read_whole(x, operand), wide = sim_temporary_matrix(x, PTOC_F32, rows, columns);
    for (int64_t row = 0; row < rows; row++) {
        sim_widen_reals((float *)sim_at(wide, row, 0).data, sim_at(narrow, row, 0).data, narrow.dtype, columns);
        sim_convert_undefined(sim_at(wide, row, 0), sim_at(narrow, row, 0), columns);
    }
    return wide;
}

typedef struct {
    sim_operation operation;
    sim_view a, b;
} formula;

static formula broadcast_formula(sim_execution *x, sim_operation operation)
{
    int vector = vector_operand(x);
    if (ptoc_is_column_expand_operation(x->opcode))
        check_rows_as_repeats(x, &x->operands[vector == 1 ? 2 : 1]);
    sim_view spread =
        ptoc_is_row_expand_operation(x->opcode) ? row_vector_source(x, vector) : column_vector_source(x, vector);
    sim_view full = source(x, vector == 1 ? 2 : 1);
    return vector == 1 ? (formula){operation, spread, full} : (formula){operation, full, spread};
}

/* Where the library for A2/A3 computes something a little different from what the name says. */
static void imitate_library(sim_execution *x, formula *f)
{
    const ptoc_isa_operand *result = &x->operands[0];
    if (x->opcode == PTOC_TSUBS && result->dtype == PTOC_I32)
        f->b = integer(x, sim_truncate((float)sim_read_integer(f->b.data, PTOC_I32)));
    if (x->opcode == PTOC_TDIVS && ptoc_is_float(result->dtype) && x->operands[1].kind == PTOC_ISA_TILE &&
        x->operands[1].address == result->address) {
        float reciprocal = 1.0F / sim_read_real(f->b.data, result->dtype);
        *f = (formula){SIM_MULTIPLY, f->a, constant(x, (ptoc_isa_operand){PTOC_ISA_REAL, .real = reciprocal})};
    }
}

static formula formula_of(sim_execution *x)
{
    sim_operation operation = operation_of(x->opcode);
    if (ptoc_is_row_expand_operation(x->opcode) || ptoc_is_column_expand_operation(x->opcode))
        return broadcast_formula(x, operation);
    if (x->opcode == PTOC_TAXPY && x->operands[0].dtype == PTOC_F32 && x->operands[1].dtype == PTOC_F16) {
        uint64_t bits = sim_scalar_bits(&x->operands[2], PTOC_F16);
        ptoc_isa_operand scale = {PTOC_ISA_REAL, .real = sim_read_real(&bits, PTOC_F16)};
        return (formula){operation, widened_source(x, 1), constant(x, scale)};
    }
    sim_view a = source(x, 1);
    if (x->opcode == PTOC_TRECIP)
        return (formula){operation, integer(x, 1), a};
    if (x->opcode == PTOC_TNEG || x->opcode == PTOC_TRELU)
        return (formula){operation, a, integer(x, x->opcode == PTOC_TNEG ? -1 : 0)};
    formula f = {operation, a, operation < SIM_EXP ? source(x, 2) : a};
    if (x->arch == PTOC_ARCH_A2A3)
        imitate_library(x, &f);
    return f;
}

/* A second step works in place on the result of the first. */
static void begin_second_step(sim_execution *x)
{
    sim_library_barrier(x);
    sim_access_valid(x, 0, SIM_WRITE);
}

void sim_elementwise(sim_execution *x)
{
    int64_t rows = x->operands[0].valid_rows, columns = x->operands[0].valid_columns;
    sim_require_layout(x, 0, PTOC_ND);
    bool is_scalar_loop = ptoc_uses_library_event(x->arch, x->instruction);
    if (is_scalar_loop)
        sim_library_barrier(x);
    x->keeps_order = is_scalar_loop;
    formula f = formula_of(x);
    sim_view result = sim_access_valid(x, 0, SIM_WRITE);
    if (x->opcode == PTOC_TRSQRT && (x->count == 3 || x->arch == PTOC_ARCH_A5)) {
        if (x->arch == PTOC_ARCH_A2A3)
            sim_use_scratch(x, 2, PTOC_BLOCK_BYTES);
        sim_apply(SIM_SQRT, result, f.a, f.a, rows, columns);
        begin_second_step(x);
        if (x->arch == PTOC_ARCH_A2A3)
            sim_use_scratch(x, 2, PTOC_BLOCK_BYTES);
        f = (formula){SIM_DIVIDE, integer(x, 1), result};
    }
    sim_apply(f.operation, result, f.a, f.b, rows, columns);
    if (x->opcode == PTOC_TROWEXPANDEXPDIF || x->opcode == PTOC_TCOLEXPANDEXPDIF) {
        if (x->opcode == PTOC_TROWEXPANDEXPDIF)
            begin_second_step(x);
        sim_apply(SIM_EXP, result, result, result, rows, columns);
    }
    sim_clobber(x, 0, (sim_footprint){columns, sim_whole_lanes(x, columns) - columns, rows, result.pitch});
}

/* Static, full tiles of one block a row are spread by one vector instruction. Otherwise the scalar unit reads each
 * value, after a flag from the vector pipe. */
bool sim_expands_by_scalar_unit(const ptoc_isa_operand *operands)
{
    for (const ptoc_isa_operand *tile = operands; tile < operands + 2; tile++)
        if (tile->dynamic || tile->valid_rows < tile->rows || tile->valid_columns < tile->columns)
            return true;
    const ptoc_isa_operand *to = &operands[0], *from = &operands[1];
    return sim_size(to) == 1 || sim_pitch(to) != PTOC_BLOCK_BYTES || from->rows * from->columns != to->rows;
}

void sim_expand_rows(sim_execution *x)
{
    int64_t rows = x->operands[0].valid_rows, columns = sim_whole_lanes(x, x->operands[0].valid_columns);
    sim_require_layout(x, 0, PTOC_ND);
    sim_require_covers(x, 1, rows, 1);
    bool waits = sim_expands_by_scalar_unit(x->operands);
    if (waits)
        sim_library_barrier(x);
    sim_view values = read_row_values(x, 1, 1);
    if (waits)
        sim_library_barrier(x);
    sim_view result = sim_access_rows(x, 0, SIM_WRITE, rows, columns * sim_size(x->operands));
    repeat_along_rows(result, values, 1, rows, columns);
}

void sim_expand_columns(sim_execution *x)
{
    const ptoc_isa_operand *tile = &x->operands[0];
    int64_t bytes = tile->valid_columns * sim_size(tile);
    if (x->arch == PTOC_ARCH_A2A3)
        bytes = sim_round_up(bytes, PTOC_BLOCK_BYTES);
    sim_require_layout(x, 0, PTOC_ND);
    sim_view row = column_vector_source(x, 1), result = sim_access_rows(x, 0, SIM_WRITE, tile->valid_rows, bytes);
    for (int64_t i = 0; i < tile->valid_rows; i++)
        sim_copy(sim_at(result, i, 0), row, bytes);
}
