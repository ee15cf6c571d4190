/* The scales of A5's block-scaled products, on their way from global memory to the multiplier. */
#ifndef PTOC_SIM_SCALES_H
#define PTOC_SIM_SCALES_H

#include "runtime/sim/instructions/layout.h"

/* Its place in a tile of scales, whose fractals hold two groups of 16 lines each and follow each other along K. The
 * pitch is from 16 lines to the next. */
static inline sim_view sim_scale_at(sim_view scales, int64_t line, int64_t group)
{
    return sim_at_byte(scales, line / PTOC_FRACTAL_ROWS * scales.pitch + group / 2 * PTOC_BLOCK_BYTES +
                                   line % PTOC_FRACTAL_ROWS * 2 + group % 2);
}

/* The part of a tile in L1 that a load fills. Lines beyond the valid ones are zero. */
sim_view sim_open_scales(sim_execution *x, int64_t lines, int64_t groups);
/* TEXTRACT or TMOV from L1. */
void sim_extract_scales(sim_execution *x, int64_t row, int64_t column);
/* The scales of a product's operand, which are the next operand. */
sim_view sim_read_scales(sim_execution *x, int factor, int64_t lines, int64_t groups);

#endif
