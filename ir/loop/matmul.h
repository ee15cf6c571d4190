/* A nest seen as a batch of matmuls, which is what the cube can run. */
#ifndef PTOC_IR_LOOP_MATMUL_H
#define PTOC_IR_LOOP_MATMUL_H

#include "ir/loop/query.h"

enum { MAX_PIECES = 4 };

/* From `start` along K on, an operand lies here. */
typedef struct {
    int64_t start;
    ptoc_address first;
    extent line_stride; /* the one that is not 1 */
    const ptoc_pages *pages;
} later_piece;

/* An e8m0 factor for each PTOC_SCALE_GROUP elements along K. Those of a line follow each other, from an even place. */
typedef struct {
    ptoc_address first;
    extent line_stride;
} block_scales;

/* An operand's K in segments, as a convolution's taps are. Within one, the matrix's stride along K holds. */
typedef struct {
    extent length; /* NULL if K is not in segments */
    const ptoc_symbol *k;
    extent offset;  /* of element `k` along K, from the first */
    bool run_down;  /* K is along the rows */
    bool are_lines; /* each element along K starts a line; else lines run along K, and a segment is whole blocks */
} k_segments;

/* One of the two strides is 1, or its axis has one element. */
typedef struct {
    ptoc_address first; /* over the batch's symbols */
    extent rows, columns, row_stride, column_stride;
    const ptoc_pages *pages; /* or NULL */
    /* An operand may be a concatenation along a constant K. Its pieces start at whole fractals, and are all dense along
     * the same side. */
    int later_count;
    later_piece later[MAX_PIECES - 1];
    /* An operand in the NZ layout has its lines cut into blocks of 32 bytes, which lie this far apart. Else NULL. */
    extent block_stride;
    block_scales scales; /* if they have a buffer. Both operands then have them, and neither has pieces. */
    k_segments segments; /* Such an operand has no pages, pieces, fractals or scales. */
} matrix;

typedef struct {
    ptoc_dtype dtype; /* of the operands; the right one may have the other fp8 */
    ptoc_space batch;
    matrix left, right, result;
    ptoc_address bias; /* a row that the sums start from, if it has a buffer */
    bool relu;
} matmul;

bool is_row_major(const matrix *m);
matrix transposed(matrix m);
bool is_dense_along_an_axis(matrix m);

static inline bool has_segments(const matrix *m)
{
    return m->segments.length;
}

/* Takes `offset`, which is how far element `k` along K lies from the first, as segments. The matrix has all but its
 * stride along K. False if the cube cannot read it so. */
bool match_segments(matrix *m, bool is_left, ptoc_dtype dtype, const ptoc_symbol *k, extent offset);

static inline bool has_scales(const matrix *m)
{
    return m->scales.first.buffer;
}

/* An operand's scales, as a matrix that lies like it and has groups along K. */
matrix scales_of(const matrix *m, bool is_left);
/* Has an operand start further along K, and have this length there. */
void narrow_depth(matrix *m, bool is_left, extent start, extent length);

/* A piece of an operand as a matrix of its own, from 0 through `later_count`. */
matrix piece_of(const matrix *m, bool is_left, int index);
int64_t start_of_piece(const matrix *m, int index);
/* False if the piece cannot follow. `m` grows by its length. */
bool append_piece(matrix *m, bool is_left, const matrix *piece);

/* Whether the right operands of the batch continue each other's lines, as the heads of one token do. */
bool can_share_right(const matmul *m);
bool has_one_right(const matmul *m); /* for the whole batch */
/* `loop` is the outermost one around it, or NULL. */
bool has_plain_weights(const matmul *m); /* its right operand is one matrix of an input, which one panel could hold */
/* Whether a block's weights are one panel with one slot. A core loads its first before it waits for other cores. */
bool is_preloaded(const matmul *m, const ptoc_blocking *b);
bool can_keep_left(const matmul *m, const ptoc_blocking *b, const ptoc_task *loop);
/* How much of K its panel in L1 holds. */
int left_depth(const matmul *m, const ptoc_blocking *b);
/* All of them as one matrix. */
matrix adjoined_rights(const matmul *m);

/* As it is declared in L1. */
void right_panel_shape(const matmul *m, const ptoc_blocking *b, int *rows, int *columns);

/* Tests the nest's index maps and body. The nest's last three axes must be the rows, the columns and K. */
bool match_matmul(const ptoc_nest *n, matmul *found);
matmul matmul_of(const ptoc_task *cube_task);
ptoc_nest *nest_of_matmul(ptoc_context *context, const matmul *m, ptoc_location location);
/* Adds the bias to a sum and applies the ReLU, as far as the matmul has them. */
ptoc_node *finish_sum(ptoc_nest *n, const matmul *m, ptoc_node *sum, extent column);
extent offset_in(const matrix *m, extent row, extent column); /* from its first element */
ptoc_address element_of(const matrix *m, extent row, extent column);

/* Sharing K among the cores costs a launch, which K must be this long to repay. One in pieces is never shared. */
enum { SHORTEST_SPLIT_BYTES = 8192 };

/* ND to NZ transfers hold the row stride in 16 bits. */
enum { LONGEST_STRIDE = 65535 };
/* What a panel in L1 needs beyond its elements. One that is loaded in parts is declared whole at the start of each. */
int64_t overhang_bytes(const matrix *m, int rows, int columns);

/* Declared extents and offsets of the cube's tiles are multiples of this. */
static inline int cube_alignment(ptoc_dtype dtype)
{
    return (int)max64(FRACTAL, PTOC_BLOCK_BYTES / ptoc_dtype_bytes(dtype));
}

/* The same along K. */
static inline int depth_alignment(const matmul *m)
{
    return has_scales(&m->left) ? PTOC_SCALED_DEPTH : cube_alignment(m->dtype);
}

#endif
