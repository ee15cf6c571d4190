/* What the forms of a convolution share. */
#ifndef PTOC_PASSES_GRAPH_EXPAND_CONVOLUTIONS_CONVOLUTIONS_H
#define PTOC_PASSES_GRAPH_EXPAND_CONVOLUTIONS_CONVOLUTIONS_H

#include "passes/graph/axes.h"
#include "ptoc/chip.h"

/* For a convolution whose groups each have one input channel: products and sums on the vector cores. */
ptoc_value *ptoc_expand_depthwise(ptoc_builder *b, const ptoc_op *op);
/* For any: a matmul. */
ptoc_value *ptoc_expand_to_matmul(ptoc_builder *b, const ptoc_op *op, const ptoc_chip *chip);

/* epilogue.c. `views` holds the ids of those that show a convolution's matmul, or elementwise work on it. */
void ptoc_note_views(ptoc_module *module, const ptoc_value *last, ptoc_map *views);
/* A rewrite, for the ops after a convolution. */
ptoc_value *ptoc_follow_matmul(ptoc_builder *b, const ptoc_op *op, ptoc_map *views);

#endif
