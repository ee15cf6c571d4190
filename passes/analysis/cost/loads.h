/* How long loads into L1 take. */
#ifndef PTOC_PASSES_ANALYSIS_COST_LOADS_H
#define PTOC_PASSES_ANALYSIS_COST_LOADS_H

#include "ptoc/chip.h"
#include "ptoc/extent.h"

#include <math.h>

/* What it costs that lines this many bytes apart do not all start at a line of L2. */
static inline double ptoc_unaligned_cycles(const ptoc_chip *chip, double lines, double stride_bytes)
{
    double line = chip->gm.l2_line_bytes;
    return lines * (1 - (double)ptoc_gcd((int64_t)stride_bytes, (int64_t)line) / line) * chip->unaligned_row_cycles;
}

/* One of a stream of transfers from memory. Only a few are in flight, so short ones wait for its latency. */
static inline double ptoc_streamed_load_cycles(const ptoc_chip *chip, double lines, double line_bytes,
                                               double stride_bytes, bool is_cached)
{
    double busy = ptoc_transfer_cycles(chip, PTOC_GM_TO_L1, lines * line_bytes) +
                  (lines > 1 ? ptoc_unaligned_cycles(chip, lines, stride_bytes) : 0);
    return fmax(busy,
                (busy + (is_cached ? chip->gm.hit_latency_ns : chip->gm.miss_latency_ns) * chip->megahertz / 1000) /
                    chip->gm.transfers_in_flight);
}

#endif
