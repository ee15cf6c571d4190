/* Lowers a matmul. */
#ifndef PTOC_PASSES_LOWER_CUBE_CUBE_H
#define PTOC_PASSES_LOWER_CUBE_CUBE_H

#include "ir/loop/joining.h"
#include "passes/lower/core/tiler.h"

/* A part of an operand in L1. The tile of a packed type counts elements, until an instruction takes it. */
typedef struct {
    ptoc_tile elements;
    ptoc_tile scales; /* if it has a buffer */
} panel_tiles;

typedef struct {
    tiler *t;
    ptoc_emitter *e;
    const matmul *p;
    const team *cores;
    ptoc_blocking b;
    int alignment;         /* of declared extents and offsets */
    bool has_peers;        /* other matmuls, or other iterations of a parallel task, keep the cores busy too */
    const joining *joined; /* `p` is the whole of this */
    panel_tiles preloaded; /* the whole right operand, if it is in L1 already */
} cube_writer;

/* The block in hand. */
typedef struct {
    extent row, column, rows, columns;
    extent down, across; /* how many blocks there are, and so how often the right and the left operand are read */
    panel_tiles left;    /* its whole left operand, if that is in L1 already */
    panel_tiles right;   /* the same for a panel that the batch shares, */
    extent right_row, right_column; /* and where its own part starts in that */
} result_block;

enum { SLOTS = 2 }; /* of a buffer that one pipe fills while another reads it */

/* What one transfer takes along one side of a block or a panel. */
typedef struct {
    extent first, count; /* in the matrix */
    extent skipped;      /* how much of the block or panel comes before */
    bool loops;
} range_part;

/* parts.c. Each opens a loop if it says so. */
void bind_axes(cube_writer *w, const ptoc_space *axes, extent position);
/* The runs of joined items that these rows or columns of a matrix of `p` lie in. It binds the symbols of a run's first
 * item, and counts from there. */
range_part begin_runs(cube_writer *w, const matrix *m, bool is_joined, extent first, extent count);
range_part begin_segments(cube_writer *w, const matrix *m, extent k, extent depth);

/* block.c */
/* The length of the piece at `start`, when `total` is cut into pieces of `step`. */
extent piece_length(cube_writer *w, const char *name, extent start, extent step, extent total);
/* A loop from 0 by `step`, unless it would have one iteration. */
extent begin_steps(cube_writer *w, const char *name, extent total, int step, bool *opened);
panel_tiles load_left(cube_writer *w, result_block at, extent k, extent depth);
ptoc_tile keep_left(cube_writer *w); /* loads it unless an earlier iteration has */
/* The batch's right operands: all their columns if those adjoin, and else these. */
panel_tiles load_shared_right(cube_writer *w, extent column, extent columns);
/* A panel for the whole right operand, and its load. */
ptoc_tile claim_whole_right(cube_writer *w);
panel_tiles load_whole_right(cube_writer *w, ptoc_tile panel);
void write_block(cube_writer *w, result_block at);
void write_zeros(cube_writer *w, result_block at);

/* cube.c */
/* Whether a matmul in a loop has one slot for a right operand that is an input. That slot is then claimed and first
 * filled before the loop. */
bool can_preload(const ptoc_task *task);
void claim_preloaded(tiler *t, ptoc_emitter *e, const ptoc_task *task);
void preload(tiler *t, ptoc_emitter *e, const ptoc_task *task);
void launch_matmul(tiler *t, ptoc_emitter *host, const ptoc_task *task);
void write_matmul(tiler *t, ptoc_emitter *e, const ptoc_task *task, const team *cores, extent iteration);

#endif
