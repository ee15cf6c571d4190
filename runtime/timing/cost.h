/* What an instruction costs the core that runs it, following what the PTO library expands it into. */
#ifndef PTOC_TIMING_COST_H
#define PTOC_TIMING_COST_H

#include "ptoc/chip.h"
#include "ptoc/instruction.h"
#include "runtime/sim/cce/intrinsic.h"

enum { MERGED_RECORDS = 128 }; /* in a repeat of PTOC_VECTOR_MERGE */

/* In cycles. */
typedef struct {
    double issue;      /* on the scalar unit */
    double busy;       /* until its pipe can start the next instruction */
    double latency;    /* from then until its result can be used */
    double cube_peak;  /* its matrix operations at the cube's peak */
    bool holds_scalar; /* the scalar unit works inside it, and issues nothing else meanwhile */
} instruction_cost;

/* Of an instruction of the vector unit, or a scalar loop over UB. */
instruction_cost ptoc_vector_instruction_cost(const ptoc_chip *chip, const ptoc_instruction *instruction);

/* Of any instruction that stays on the chip. */
instruction_cost ptoc_on_chip_cost(const ptoc_chip *chip, const ptoc_instruction *instruction, ptoc_pipe pipe);

/* Of an intrinsic that stays on the chip. */
instruction_cost ptoc_intrinsic_cost(const ptoc_chip *chip, const ptoc_cce_call *call);
/* Of an intrinsic that is neither the vector unit's nor the multiplier's. */
ptoc_path ptoc_intrinsic_path(const ptoc_cce_call *call);

/* `k` counts elements, also of a packed type. */
instruction_cost ptoc_matmul_cost(const ptoc_chip *chip, ptoc_dtype dtype, int64_t m, int64_t k, int64_t n);

/* Of one DMA, leaving aside the shared memory system. */
instruction_cost ptoc_dma_cost(const ptoc_chip *chip, ptoc_path path, int64_t bytes);

/* The slow units take no more elements at a time for a narrow type. */
static inline int64_t ptoc_slowness(ptoc_vector_operation operation, ptoc_dtype dtype)
{
    const bool is_slow = operation >= PTOC_VECTOR_DIVIDE && operation <= PTOC_VECTOR_SQRT;
    return is_slow && ptoc_dtype_bytes(dtype) == 2 ? 2 : 1;
}

static inline int64_t divide_up(int64_t value, int64_t divisor)
{
    return (value + divisor - 1) / divisor;
}

static inline int64_t round_up(int64_t value, int64_t multiple)
{
    return divide_up(value, multiple) * multiple;
}

/* Cheaper than fmax, which has to think of NaN. */
static inline double later(double a, double b)
{
    return a > b ? a : b;
}

#endif
