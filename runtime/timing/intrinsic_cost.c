/* What a CCE intrinsic costs on chip, from the same rates as the tile instructions. Its operands' addresses and strides
 * are at hand in the call. */
#include "runtime/timing/banks.h"
#include "runtime/timing/cost.h"

enum { PTOC_VECTOR_NONE = PTOC_VECTOR_OPERATION_COUNT };

static const int operations[] = {
#define PTOC_INTRINSIC(name, format, types, result, action, variant, cost) PTOC_VECTOR_##cost,
#include "runtime/sim/cce/intrinsics.def"
#undef PTOC_INTRINSIC
};

/* In the units of ptoc_vector_operation. */
static int64_t priced_repeats(const ptoc_cce_call *call, ptoc_vector_operation operation)
{
    if (operation == PTOC_VECTOR_MERGE) {
        int64_t records = 0;
        for (int i = 0; i < PTOC_CCE_LISTS; i++)
            records += call->merge.lengths[i];
        return divide_up(call->repeats * records, MERGED_RECORDS);
    }
    if (call->intrinsic == PTOC_CCE_copy_ubuf_to_ubuf)
        return divide_up(call->repeats * call->length, PTOC_REPEAT_BYTES);
    if (call->length)
        return call->repeats * divide_up(call->length, PTOC_REPEAT_BYTES);
    return call->repeats * ptoc_slowness(operation, call->src0.dtype);
}

static ub_walk walk_of(const ptoc_cce_operand *operand)
{
    return (ub_walk){operand->address, operand->repeat_stride};
}

static double cycles_per_repeat(const ptoc_chip *chip, const ptoc_cce_call *call, ptoc_vector_operation operation)
{
    const bool has_two_runs = call->src1.memory == PTOC_UB && call->src0.block_stride == PTOC_BLOCK_BYTES &&
                              call->src1.block_stride == PTOC_BLOCK_BYTES;
    if (!has_two_runs)
        return chip->vector[operation].cycles_per_repeat;
    return ptoc_cycles_per_repeat(chip, operation, walk_of(&call->dst), walk_of(&call->src0), walk_of(&call->src1));
}

static instruction_cost vector_cost(const ptoc_chip *chip, const ptoc_cce_call *call)
{
    const ptoc_vector_operation operation = (ptoc_vector_operation)operations[call->intrinsic];
    const double repeats = (double)priced_repeats(call, operation);
    return (instruction_cost){.issue = chip->scalar.issue_cycles,
                              .busy = repeats * cycles_per_repeat(chip, call, operation) +
                                      (call->changes_mask ? chip->scalar.count_mode_cycles : 0),
                              .latency = chip->vector[operation].latency_cycles};
}

ptoc_path ptoc_intrinsic_path(const ptoc_cce_call *call)
{
    const int from = call->src0.memory;
    switch (call->dst.memory) {
    case PTOC_CCE_GM:
        return from == PTOC_UB ? PTOC_UB_TO_GM : from == PTOC_L1 ? PTOC_L1_TO_GM : PTOC_L0C_TO_GM;
    case PTOC_UB:
        return PTOC_GM_TO_UB;
    case PTOC_L1:
        return from == PTOC_CCE_GM ? PTOC_GM_TO_L1 : from == PTOC_L0C ? PTOC_L0C_TO_L1 : PTOC_L1_FILL;
    case PTOC_L0A:
        return PTOC_L1_TO_L0A;
    case PTOC_L0B:
        return PTOC_L1_TO_L0B;
    default:
        return PTOC_L1_TO_TABLE;
    }
}

instruction_cost ptoc_intrinsic_cost(const ptoc_chip *chip, const ptoc_cce_call *call)
{
    if (call->pipe == PTOC_PIPE_V)
        return vector_cost(chip, call);
    if (call->pipe == PTOC_PIPE_M)
        return ptoc_matmul_cost(chip, call->src0.dtype, call->m, call->k, call->n);
    return ptoc_dma_cost(chip, ptoc_intrinsic_path(call), call->matrices * call->repeats * call->length);
}
