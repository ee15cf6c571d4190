#include "runtime/timing/banks.h"

enum { BLOCKS_PER_REPEAT = PTOC_REPEAT_BYTES / PTOC_BLOCK_BYTES };

/* On A2/A3 this holds for repeats that are an odd multiple of 256 bytes apart. */
static bool use_different_groups(uint64_t groups, uint64_t left, uint64_t right)
{
    const uint64_t apart = (left / PTOC_BLOCK_BYTES % groups + groups - right / PTOC_BLOCK_BYTES % groups) % groups;
    return apart >= BLOCKS_PER_REPEAT && groups - apart >= BLOCKS_PER_REPEAT;
}

double ptoc_cycles_per_repeat(const ptoc_chip *chip, ptoc_vector_operation operation, ub_walk result, ub_walk left,
                              ub_walk right)
{
    const double slow = chip->vector[operation].cycles_per_repeat, fast = chip->banks.cycles_per_repeat[operation];
    const uint64_t groups = (uint64_t)chip->banks.groups, layer_bytes = groups * (uint64_t)chip->banks.bank_bytes;
    if (fast == 0 || fast >= slow || layer_bytes == 0)
        return slow;
    if (left.address == right.address && left.stride == right.stride)
        return fast;
    /* A bank is not read and written in one cycle. Two sources in one layer of banks keep all of those busy. */
    const uint64_t layer = result.address / layer_bytes;
    if (fast < 2 && left.address / layer_bytes == layer && right.address / layer_bytes == layer)
        return slow;
    const uint64_t period = left.stride == right.stride ? 1 : groups;
    double cycles = 0;
    for (uint64_t i = 0; i < period; i++) {
        const uint64_t a = left.address + i * (uint64_t)left.stride, b = right.address + i * (uint64_t)right.stride;
        cycles += use_different_groups(groups, a, b) ? fast : slow;
    }
    return cycles / (double)period;
}
