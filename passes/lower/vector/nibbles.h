/* Loads from a buffer with two elements to a byte. They give each element's bits as a signed number in f16. */
#ifndef PTOC_PASSES_LOWER_VECTOR_NIBBLES_H
#define PTOC_PASSES_LOWER_VECTOR_NIBBLES_H

#include "passes/lower/vector/writer.h"

/* Not negative where every row of the window starts with a byte. */
extent byte_margin(const ptoc_window *window);
ptoc_window window_of_bytes(ptoc_window window); /* of such a window */
ptoc_tile claim_unpacked(writer *w, const ptoc_node *load, const transfer *of);
void unpack_nibbles(writer *w, ptoc_tile to, ptoc_tile bytes);
/* One row, wherever it starts. */
void load_row_of_nibbles(writer *w, const ptoc_node *load, ptoc_tile to, ptoc_window window);
ptoc_tile load_nibbles(writer *w, const ptoc_node *load, const transfer *of);

#endif
