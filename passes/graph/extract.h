/* Part of a chain as a module of its own, to be built, validated or timed alone.
 *
 * The new module has all the dims of the old. A seam that enters the part becomes an input, and one that leaves it an
 * output, under a name that is the same in every part and that no other tensor has. So does an earlier stage's output.
 */
#ifndef PTOC_PASSES_GRAPH_EXTRACT_H
#define PTOC_PASSES_GRAPH_EXTRACT_H

#include "ptoc/graph.h"

ptoc_module *ptoc_extract_stage(const ptoc_module *module, const ptoc_stage *stage);

/* The chain from its start through `last`. */
ptoc_module *ptoc_extract_prefix(const ptoc_module *module, const ptoc_stage *last);

#endif
