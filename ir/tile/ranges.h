/* The ranges that the tile IR's symbols get from their definitions. */
#ifndef PTOC_IR_TILE_RANGES_H
#define PTOC_IR_TILE_RANGES_H

#include "ptoc/tile.h"

/* Inclusive, and never empty. Every value is a multiple of `step`. */
typedef struct {
    int64_t min, max, step;
} ptoc_range;

ptoc_range ptoc_range_of_loop(const ptoc_extent *start, const ptoc_extent *limit, const ptoc_extent *stride);
ptoc_range ptoc_range_within(const ptoc_extent *value, int64_t min, int64_t max);

#endif
