/* Loads with bounds, which give a constant beyond them. */
#ifndef PTOC_PASSES_LOWER_VECTOR_BOUNDS_H
#define PTOC_PASSES_LOWER_VECTOR_BOUNDS_H

#include "passes/lower/vector/writer.h"

/* The transfer as a tile of the use's type. Its first column lies `skipped` elements before the load's own. */
ptoc_tile load_within_bounds(writer *w, const ptoc_node *load, purpose use, const transfer *of, int skipped);

#endif
