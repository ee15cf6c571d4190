/* How much on-chip memory a block needs, by the method of `allocate`, so that the tiler can try a size. */
#ifndef PTOC_PASSES_TILE_FOOTPRINT_H
#define PTOC_PASSES_TILE_FOOTPRINT_H

#include "passes/analysis/footprint.h"
#include "ptoc/tile.h"

typedef enum {
    PTOC_NESTS_APART,    /* no pipe ever waits for bytes that another buffer holds */
    PTOC_NESTS_OVERLAID, /* loops that follow one another share bytes, and the pipes drain between them */
} ptoc_nest_sharing;

/* What the buffers claimed in `block`, at any depth, take of a memory. The block need not be in a kernel yet, and
 * nothing in it changes. `allocate` succeeds where either sharing fits, and keeps nests apart if it can. */
ptoc_footprint ptoc_measure_footprint(ptoc_context *context, const ptoc_steps *block, ptoc_memory memory,
                                      ptoc_nest_sharing sharing);

/* Gives the buffers of a kernel their addresses. Reports what does not fit and returns false. */
bool ptoc_assign_addresses(ptoc_context *context, const ptoc_chip *chip, const ptoc_kernel *kernel);

#endif
