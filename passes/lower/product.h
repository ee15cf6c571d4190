/* A cube nest: a batch of matrix products whose operands and result are in global memory. */
#ifndef PTOC_PASSES_LOWER_PRODUCT_H
#define PTOC_PASSES_LOWER_PRODUCT_H

#include "passes/lower/space.h"

/* A matrix that lies in `table[ids]`, and is read from the table itself. Its offsets count as if that had been stored.
 */
typedef struct {
    address ids;          /* without storage for an ordinary matrix */
    extent size, count;   /* elements of one page, and pages in the table */
    extent first, stride; /* of the pages in the table */
} paging;

/* One of the two strides is 1, or its axis has one element. */
typedef struct {
    address first; /* over the batch's symbols */
    extent rows, columns, row_stride, column_stride;
    paging pages;
} matrix;

struct product {
    ptoc_dtype dtype; /* of the operands */
    space batch;
    matrix left, right, result;
    address bias; /* a row that the sums start from, if it has storage */
    bool relu;

    /* With storage, the batch has one axis, over groups of rows: each ends there, and has its own right operand. */
    address ends;
    bool may_lack_depth; /* K can be 0, which gives zeros */
};

/* Declared sizes. A block is `rows` by `columns`; K moves by `depth` into L1 and by `slice` into L0. */
typedef struct {
    int rows, columns, depth, slice;
    int grain; /* of declared extents and offsets */
    int accumulators;
    int left_slots, right_slots; /* in L1 */
    int band; /* blocks are visited down bands of this many rows, so that those in flight share their operands */
} blocking;

typedef struct {
    tiler *t;
    ptoc_emitter *e;
    const product *p;
    const team *cores;
    blocking b;
} cube_writer;

/* The block in hand. */
typedef struct {
    extent row, column, rows, columns;
    extent down, across; /* how many blocks there are, and so how often the right and the left operand are read */
    ptoc_tile left;      /* its whole left operand, if that is in L1 already */
} result_block;

enum { SLOTS = 2 }; /* of a buffer that one pipe fills while another reads it */

/* product.c */
bool cube_can_store(const ptoc_value *result, const place *to);
/* Plans a product whose result has a place, and has its operands stored where they are not. */
product *plan_product(tiler *t, const ptoc_op *matmul);
bool is_row_major(const matrix *m);

/* epilogue.c: hands the place to a product, if the cube can do all that lies between it and the op's result. */
bool forward_as_epilogue(tiler *t, const ptoc_op *op, const place *to);

/* cube_blocking.c */
/* ND to NZ transfers hold the row stride in 16 bits. */
enum { FEW_ROWS = 32, LONGEST_STRIDE = 65535 };
/* What a panel needs beyond its elements. One that is loaded in parts is declared whole at the start of each. */
int64_t overhang_bytes(tiler *t, const matrix *m, int rows, int columns);
/* With `has_few_rows`, for a product that does little but stream its right operand. */
blocking choose_blocking(tiler *t, const task *job, const team *cores, bool has_few_rows);

/* cube_block.c */
/* The length of the piece at `start`, when `total` is cut into pieces of `step`. */
extent piece_length(cube_writer *w, const char *name, extent start, extent step, extent total);
/* A loop from 0 by `step`, unless it would have one turn. */
extent begin_steps(cube_writer *w, const char *name, extent total, int step, bool *opened);
ptoc_tile load_left(cube_writer *w, result_block at, extent k, extent depth);
void write_block(cube_writer *w, result_block at);
void write_zeros(cube_writer *w, result_block at);

/* cube.c */
void write_blocks(cube_writer *w);
bool begin_unless_no_result(tiler *t, ptoc_emitter *e, const product *p); /* as `begin_unless_empty` */
void write_product(tiler *t, ptoc_emitter *e, const task *job, const team *cores);

/* cube_launch.c */
void launch_product(tiler *t, ptoc_emitter *host, const task *job);

#endif
