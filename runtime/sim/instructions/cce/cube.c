/* mad and the fixpipe. Both are restated as operations on tiles, which the simulator already has. */
#include "runtime/sim/instructions/cce/copy.h"
#include "runtime/sim/instructions/layout.h"

/* A tile at an operand's address, declared as whole fractals around these extents. */
static ptoc_isa_operand tile_of(ptoc_isa_operand operand, ptoc_layout layout, int64_t rows, int64_t columns)
{
    operand.layout = layout;
    operand.rows = sim_round_up(operand.valid_rows = rows, PTOC_FRACTAL_ROWS);
    operand.columns = sim_round_up(operand.valid_columns = columns, PTOC_FRACTAL_ROWS);
    return operand;
}

/* With one row, the left operand is a plain vector. */
void sim_cce_multiply(sim_execution *x, int variant)
{
    (void)variant;
    const ptoc_cce_call *call = x->call;
    if (!call->m || !call->k || !call->n)
        return;
    sim_require_aligned(x, SIM_DST, 2 * (int64_t)PTOC_BLOCK_BYTES);
    sim_require_aligned(x, SIM_SRC0, SIM_FRACTAL_BYTES);
    sim_require_aligned(x, SIM_SRC1, SIM_FRACTAL_BYTES);
    ptoc_isa_operand bias = {PTOC_ISA_TILE, call->dst.dtype, .memory = PTOC_BIAS,
                             .address = (uint64_t)call->matmul.bias_address};
    ptoc_isa_operand tiles[] = {tile_of(x->operands[SIM_DST], PTOC_NZ, call->m, call->n),
                                tile_of(x->operands[SIM_SRC0], PTOC_ZZ, call->m, call->k),
                                tile_of(x->operands[SIM_SRC1], PTOC_ZN, call->k, call->n),
                                tile_of(bias, PTOC_ND, 1, call->n)};
    tiles[SIM_SRC0].k_aligned = call->matmul.k_aligned && call->src0.dtype == PTOC_F32;

    static const ptoc_opcode opcodes[2][3] = {{PTOC_TMATMUL, PTOC_TMATMUL_ACC, PTOC_TMATMUL_BIAS},
                                              {PTOC_TGEMV, PTOC_TGEMV_ACC, PTOC_TGEMV_BIAS}};
    const ptoc_modifiers modifiers = {.rounding = sim_product_rounding(call->registers)};
    sim_execution product = *x;
    product.opcode = opcodes[call->m == 1][call->matmul.starts_from_zero ? 0 : call->matmul.adds_bias ? 2 : 1];
    product.count = product.opcode == PTOC_TMATMUL_BIAS || product.opcode == PTOC_TGEMV_BIAS ? 4 : 3;
    product.instruction = &(ptoc_instruction){.opcode = product.opcode, .count = product.count};
    product.operands = tiles;
    product.modifiers = &modifiers;
    sim_matmul(&product);
    x->keeps_order = product.keeps_order;
}

/* Where a quantisation mode takes its scale from. The values are those of bisheng's QuantMode_t. */
static ptoc_isa_operand scale_of(const sim_execution *x, bool *is_scaled)
{
    enum { NO_QUANT = 0, F32_TO_F16 = 1, F32_TO_BF16 = 16 };
    enum { BY_COLUMN = 1 << 8 | 1 << 10 | 1 << 12 | 1 << 23, BY_SCALAR = BY_COLUMN << 1, TABLE_UNIT = 128 };
    const ptoc_cce_call *call = x->call;
    *is_scaled = (BY_COLUMN | BY_SCALAR) >> call->mode & 1;
    sim_require(x, *is_scaled || call->mode == NO_QUANT || call->mode == F32_TO_F16 || call->mode == F32_TO_BF16,
                "has no quantisation mode %" PRId64, call->mode);
    ptoc_dtype unscaled = call->mode == F32_TO_F16    ? PTOC_F16
                          : call->mode == F32_TO_BF16 ? PTOC_BF16
                                                      : call->src0.dtype;
    sim_require(x, *is_scaled || call->dst.dtype == unscaled, "writes %s in quantisation mode %" PRId64 ", not %s",
                ptoc_dtype_name(unscaled), call->mode, ptoc_dtype_name(call->dst.dtype));
    if (BY_COLUMN >> call->mode & 1)
        return (ptoc_isa_operand){PTOC_ISA_TILE, PTOC_U64, .memory = PTOC_SCALING,
                                  .address = ptoc_cce_bits(call->registers[PTOC_CCE_FIXPIPE_TABLE], 8, 8) * TABLE_UNIT};
    return (ptoc_isa_operand){PTOC_ISA_INTEGER, .integer = (int64_t)call->registers[PTOC_CCE_FIXPIPE_SCALE]};
}

/* The columns that a last strip lacks are undefined. */
static sim_view cut_into_strips(sim_execution *x, sim_view matrix)
{
    const ptoc_cce_call *call = x->call;
    int64_t size = ptoc_dtype_bytes(matrix.dtype), width = call->length / call->m / size;
    sim_view strips = sim_temporary_matrix(x, matrix.dtype, call->repeats, call->m * width);
    sim_poison(strips, call->repeats * call->length);
    for (int64_t strip = 0; strip < call->repeats; strip++)
        for (int64_t row = 0; row < call->m; row++)
            sim_copy(sim_at(strips, strip, row * width), sim_at(matrix, row, strip * width),
                     sim_min(width, call->n - strip * width) * size);
    return strips;
}

void sim_cce_fixpipe(sim_execution *x, int variant)
{
    enum { ROW_BYTES = PTOC_FRACTAL_ROWS * sizeof(float) };
    (void)variant;
    const ptoc_cce_call *call = x->call;
    if (!call->m || !call->n)
        return;
    sim_require(x, call->fixpipe.relu <= 1, "is not modelled with a leaky ReLU");
    sim_require_aligned(x, SIM_DST, PTOC_BLOCK_BYTES);
    sim_require_aligned(x, SIM_SRC0, ROW_BYTES);
    int64_t height = call->src0.repeat_stride / ROW_BYTES;
    sim_require(x, height >= call->m || call->n <= PTOC_FRACTAL_ROWS,
                "takes %" PRId64 " rows from strips that are %" PRId64 " rows apart", call->m, height);

    bool is_scaled = false;
    ptoc_isa_operand operands[] = {x->operands[SIM_DST], tile_of(x->operands[SIM_SRC0], PTOC_NZ, call->m, call->n),
                                   scale_of(x, &is_scaled)};
    operands[SIM_SRC0].rows = sim_max(height, call->m);
    const ptoc_modifiers modifiers = {.relu = call->fixpipe.relu};
    for (int64_t matrix = 0; matrix < call->matrices; matrix++) {
        sim_execution store = *x;
        store.operands = operands;
        store.modifiers = &modifiers;
        sim_view values = sim_collect_accumulator(&store, SIM_SRC0, (sim_rectangle){0, 0, call->m, call->n},
                                                  is_scaled ? SIM_SRC1 : -1, call->dst.dtype);
        sim_write_rows(&store, matrix, call->fixpipe.to_nd ? values : cut_into_strips(&store, values));
        operands[SIM_SRC0].address += (uint64_t)call->src0.matrix_stride;
    }
}
