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

/* channels_last.c */
/* Whether vector work, a few ops on, takes every nth element of the axis. */
bool ptoc_is_read_in_steps(const ptoc_value *value, int axis, int *ops_left);
/* Where this operand is a permute that takes the channels from the last place, the op on what that permutes, and then
 * such a permute. Else NULL. */
ptoc_value *ptoc_keep_channels_last(ptoc_builder *b, const ptoc_op *op, int operand);

/* pools.c: a reduction. One over windows of another such is done with that at once. */
ptoc_value *ptoc_reduce_windows(ptoc_builder *b, ptoc_op_kind kind, ptoc_value *x, unsigned axes);

#endif
