#ifndef PTOC_PASSES_GRAPH_SCALAR_MASKS_H
#define PTOC_PASSES_GRAPH_SCALAR_MASKS_H

#include "ptoc/graph.h"

/* In the loop's body, turns the numbers that masks take from tensors into sizes. */
void ptoc_read_offsets_of_masks(ptoc_module *module, ptoc_op *loop);

#endif
