/* Conflicts between the banks of UB, by the rules of Huawei's msopmodeling. */
#ifndef PTOC_TIMING_BANKS_H
#define PTOC_TIMING_BANKS_H

#include "ptoc/chip.h"

/* An operand whose repeats are runs of adjacent blocks, `stride` bytes apart. */
typedef struct {
    uint64_t address;
    int64_t stride;
} ub_walk;

/* The average for an operation with two sources. */
double ptoc_cycles_per_repeat(const ptoc_chip *chip, ptoc_vector_operation operation, ub_walk result, ub_walk left,
                              ub_walk right);

#endif
