/* Loads and stores of buffers that stay in UB.
 *
 * A tile of UB starts at a whole block. Whether every access does so shows only once the nests' tiles are chosen, so a
 * buffer goes back to global memory if it turns out a misfit. */
#ifndef PTOC_PASSES_LOWER_VECTOR_RESIDENT_H
#define PTOC_PASSES_LOWER_VECTOR_RESIDENT_H

#include "passes/lower/vector/writer.h"

/* Whether the nest has a resident value for each position along `axis`, which its tiles should then cut at blocks. */
bool has_resident_vector(tiler *t, const ptoc_nest *n, int axis);
ptoc_tile load_resident(writer *w, const ptoc_node *load, const transfer *of);
void store_resident(writer *w, ptoc_tile from, ptoc_loop_buffer *to, ptoc_window window);
void fill_resident(writer *w, ptoc_argument value, ptoc_loop_buffer *to, const transfer *of);

#endif
