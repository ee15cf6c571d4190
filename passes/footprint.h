/* How much on-chip memory a block needs, by the method of `allocate`, so that the tiler can try a size. */
#ifndef PTOC_PASSES_FOOTPRINT_H
#define PTOC_PASSES_FOOTPRINT_H

#include "ptoc/tile.h"

typedef enum {
    PTOC_NESTS_APART,    /* no pipe ever waits for bytes that another buffer holds */
    PTOC_NESTS_OVERLAID, /* loops that follow one another share bytes, and the pipes drain between them */
} ptoc_nest_sharing;

/* The bytes that the buffers claimed in `block`, at any depth, take in each memory. The block need not be in a kernel
 * yet, and nothing in it changes. `allocate` succeeds where either sharing fits, and keeps nests apart if it can. */
void ptoc_measure_footprint(ptoc_context *context, const ptoc_steps *block, ptoc_nest_sharing sharing,
                            int64_t bytes[PTOC_MEMORY_COUNT]);

/* Gives the buffers of a kernel their addresses. Reports what does not fit and returns false. */
bool ptoc_assign_addresses(ptoc_context *context, const ptoc_chip *chip, const ptoc_kernel *kernel);

#endif
