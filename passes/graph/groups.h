/* The groups of a grouped matmul. */
#ifndef PTOC_PASSES_GRAPH_GROUPS_H
#define PTOC_PASSES_GRAPH_GROUPS_H

#include "ptoc/graph.h"

/* Where each group starts, and the last one ends. A group starts no earlier than any before it ended, so no two overlap
 * whatever the ends are. */
ptoc_value *ptoc_build_boundaries(ptoc_builder *b, const ptoc_op *op);

#endif
