/* The slices of a written program whose bounds are read from tensors. */
#ifndef PTOC_FRONTEND_WRITER_BOUNDS_H
#define PTOC_FRONTEND_WRITER_BOUNDS_H

#include "ptoc/graph.h"

/* `[low:high]` on an axis of length `all`, which the graph has as the `start` and the `length` after clamping. */
typedef struct {
    const ptoc_extent *low, *high, *all;
    const ptoc_extent *start, *length;
} pto_bounds;

/* The bounds from which the front end would make this `let` as a slice's length. False if they cannot be told. */
bool pto_find_bounds(const ptoc_op *let, pto_bounds *bounds);

#endif
