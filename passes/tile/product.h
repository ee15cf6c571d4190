/* A cube nest: a batch of matrix products whose operands and result are in global memory. */
#ifndef PTOC_PASSES_TILE_PRODUCT_H
#define PTOC_PASSES_TILE_PRODUCT_H

#include "passes/tile/space.h"

/* One of the two strides is 1, or its axis has one element. */
typedef struct {
    address first; /* over the batch's symbols */
    extent rows, columns, row_stride, column_stride;
} matrix;

struct product {
    ptoc_dtype dtype; /* of the operands */
    space batch;
    matrix left, right, result;
};

/* product.c */
bool cube_can_store(const ptoc_value *result, const place *to);
/* Plans a `matmul` whose result has a place, and has its operands stored where they are not. */
product *plan_product(tiler *t, const ptoc_op *matmul);
bool is_row_major(const matrix *m);

/* cube.c */
void launch_product(tiler *t, ptoc_emitter *host, const task *job);
void write_product(tiler *t, ptoc_emitter *e, const task *job, const team *cores);

#endif
