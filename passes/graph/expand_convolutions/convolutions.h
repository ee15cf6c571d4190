/* What the forms of a convolution share. */
#ifndef PTOC_PASSES_GRAPH_EXPAND_CONVOLUTIONS_CONVOLUTIONS_H
#define PTOC_PASSES_GRAPH_EXPAND_CONVOLUTIONS_CONVOLUTIONS_H

#include "passes/graph/axes.h"
#include "ptoc/chip.h"

/* For a convolution whose groups each have one input channel: products and sums on the vector cores. */
ptoc_value *ptoc_expand_depthwise(ptoc_builder *b, const ptoc_op *op);
/* For any: a matmul. */
ptoc_value *ptoc_expand_to_matmul(ptoc_builder *b, const ptoc_op *op, const ptoc_chip *chip);

#endif
