/* Tiles of any layout, seen as plain matrices or as fractals. */
#ifndef PTOC_SIM_LAYOUT_H
#define PTOC_SIM_LAYOUT_H

#include "runtime/sim/core/execution.h"

enum { SIM_FRACTAL_BYTES = PTOC_FRACTAL_ROWS * PTOC_BLOCK_BYTES };

typedef struct {
    int64_t row, column, rows, columns;
} sim_rectangle;

/* Copy part of an ND, DN or NZ tile to or from a row-major matrix. */
sim_view sim_collect(sim_execution *x, int operand, sim_rectangle part);
void sim_place(sim_execution *x, sim_core *owner, int operand, sim_rectangle part, sim_view matrix);

/* Part of an accumulator as the fixpipe delivers it: through ReLU and the scale operand (-1 for none), as `dtype`. */
sim_view sim_collect_accumulator(sim_execution *x, int operand, sim_rectangle part, int scale, ptoc_dtype dtype);

/* A fractal is 16 lines of one block each. Lines are the rows of an NZ or ZZ tile, and the columns of a ZN one. */
typedef struct {
    sim_view view;
    int64_t group_step, block_step; /* bytes to the next 16 lines, and to the next block of the same lines */
} sim_fractals;

static inline sim_view sim_line(sim_fractals fractals, int64_t line, int64_t block)
{
    return sim_at_byte(fractals.view, line / PTOC_FRACTAL_ROWS * fractals.group_step + block * fractals.block_step +
                                          line % PTOC_FRACTAL_ROWS * PTOC_BLOCK_BYTES);
}

/* A tile in L0A or L0B, packed to these extents. A read must agree with the packing of the last write. */
sim_fractals sim_access_packed(sim_execution *x, int operand, sim_mode mode, int64_t lines, int64_t blocks);

/* L0 remembers the pitch of the fractals written to it (0 where it cannot matter), and a read with another is a fault.
 */
void sim_stamp_pitch(sim_execution *x, int operand, int64_t bytes, int64_t pitch);
void sim_check_pitch(const sim_execution *x, int operand, int64_t pitch);

/* Transposes `lines` (16 or 32) by `length` elements in place. They take at most two fractals. */
void sim_transpose_lines(void *elements, int lines, int length, int size);

#endif
