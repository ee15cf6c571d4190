/* The costs of the cube and of moves between memories. */
#include "runtime/timing/cost.h"

instruction_cost ptoc_dma_cost(const ptoc_chip *chip, ptoc_path path, int64_t bytes)
{
    return (instruction_cost){.issue = chip->scalar.issue_cycles,
                              .busy = ptoc_transfer_cycles(chip, path, (double)bytes)};
}

static const ptoc_isa_operand *operand_in(const ptoc_instruction *instruction, ptoc_memory memory)
{
    const ptoc_isa_operand *operand = instruction->operands;
    while (operand + 1 < instruction->operands + instruction->count && !ptoc_is_tile_in(operand, memory))
        operand++;
    return operand;
}

instruction_cost ptoc_matmul_cost(const ptoc_chip *chip, ptoc_dtype dtype, int64_t m, int64_t k, int64_t n)
{
    const int64_t padded = round_up(m, PTOC_FRACTAL_ROWS) * round_up(n, PTOC_FRACTAL_ROWS) *
                           round_up(k, PTOC_BLOCK_BYTES * 8 / ptoc_dtype_bits(dtype));
    const double rate = ptoc_macs_per_cycle(chip, dtype);
    return (instruction_cost){.issue = chip->scalar.issue_cycles,
                              .busy = chip->cube.startup_cycles + (double)padded / rate,
                              .cube_peak = (double)(m * n * k) / rate};
}

static instruction_cost matmul_cost(const ptoc_chip *chip, const ptoc_instruction *instruction)
{
    const ptoc_isa_operand *left = operand_in(instruction, PTOC_L0A), *right = operand_in(instruction, PTOC_L0B);
    const ptoc_opcode opcode = instruction->opcode;
    const bool is_gemv = opcode == PTOC_TGEMV || opcode == PTOC_TGEMV_ACC || opcode == PTOC_TGEMV_BIAS;
    const int64_t m = is_gemv ? 1 : left->valid_rows, n = right->valid_columns;
    const int64_t k = is_gemv ? right->valid_rows : left->valid_columns;
    return ptoc_matmul_cost(chip, left->dtype, m, ptoc_is_packed(left->dtype) ? 2 * k : k, n);
}

static int64_t declared_bytes(const ptoc_isa_operand *tile)
{
    return tile->rows * tile->columns * ptoc_dtype_bytes(tile->dtype);
}

static int64_t valid_bytes(const ptoc_isa_operand *tile)
{
    return tile->valid_rows * tile->valid_columns * ptoc_dtype_bytes(tile->dtype);
}

/* L0 is filled to its declared shape, unless it is compact. */
static int64_t extracted_bytes(const ptoc_isa_operand *tile)
{
    if (!tile->compact)
        return declared_bytes(tile);
    return round_up(tile->valid_rows, PTOC_FRACTAL_ROWS) * round_up(tile->valid_columns, PTOC_FRACTAL_ROWS) *
           ptoc_dtype_bytes(tile->dtype);
}

static instruction_cost move_cost(const ptoc_chip *chip, const ptoc_isa_operand *to, const ptoc_isa_operand *from)
{
    if (to->memory == PTOC_L0A || to->memory == PTOC_L0B)
        return ptoc_dma_cost(chip, to->memory == PTOC_L0A ? PTOC_L1_TO_L0A : PTOC_L1_TO_L0B, extracted_bytes(to));
    if (to->memory >= PTOC_L0A_SCALES)
        return ptoc_dma_cost(chip, to->memory == PTOC_L0A_SCALES ? PTOC_L1_TO_L0A : PTOC_L1_TO_L0B,
                             to->compact ? valid_bytes(to) : declared_bytes(to));
    if (from->memory == PTOC_L0C)
        return ptoc_dma_cost(chip, to->memory == PTOC_L1 ? PTOC_L0C_TO_L1 : PTOC_L0C_TO_UB,
                             from->valid_rows * from->valid_columns * ptoc_dtype_bytes(to->dtype));
    return ptoc_dma_cost(chip, from->memory == PTOC_UB ? PTOC_UB_TO_L1 : PTOC_L1_TO_TABLE, valid_bytes(from));
}

instruction_cost ptoc_on_chip_cost(const ptoc_chip *chip, const ptoc_instruction *instruction, ptoc_pipe pipe)
{
    const ptoc_isa_operand *operands = instruction->operands;
    if (pipe == PTOC_PIPE_V || pipe == PTOC_PIPE_S)
        return ptoc_vector_instruction_cost(chip, instruction);
    if (pipe == PTOC_PIPE_M)
        return matmul_cost(chip, instruction);
    if (instruction->opcode == PTOC_TEXPANDS)
        return ptoc_dma_cost(chip, PTOC_L1_FILL, declared_bytes(&operands[0]));
    if (instruction->opcode == PTOC_TFILLPAD)
        return ptoc_dma_cost(chip, PTOC_L1_FILL, declared_bytes(&operands[0]) - valid_bytes(&operands[1]));
    return move_cost(chip, &operands[0], &operands[1]);
}
