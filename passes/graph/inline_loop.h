/* Replacing a loop by copies of its body. */
#ifndef PTOC_PASSES_GRAPH_INLINE_LOOP_H
#define PTOC_PASSES_GRAPH_INLINE_LOOP_H

#include "ptoc/graph.h"

/* The number of iterations, if it is a constant and the body defines no symbols of its own; else 0. */
int64_t ptoc_inlinable_iterations(const ptoc_op *loop);
void ptoc_inline_loop(ptoc_module *module, ptoc_op *loop);
/* Replaces a loop that runs at least once by a shorter one, and a copy of its body. */
void ptoc_peel_last_iteration(ptoc_module *module, ptoc_op *loop);

#endif
