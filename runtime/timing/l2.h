/* Which lines of global memory L2 holds, and which blocks have ever been touched.
 *
 * L2 starts full of other data and replaces at random. That is what the published probes show: a footprint of two
 * thirds of L2 still misses on its second and third pass, which it would not if the oldest line always went. */
#ifndef PTOC_TIMING_L2_H
#define PTOC_TIMING_L2_H

#include "ptoc/chip.h"

typedef enum { NO_ACCESS, CACHED_READ, UNCACHED_READ, CACHED_WRITE } access_kind;

/* `rows` runs of `row_bytes`, `stride` bytes apart. */
typedef struct {
    int64_t stride;
    uint32_t rows, row_bytes;
} access_shape;

typedef struct {
    int64_t line_bytes; /* of all the lines that were touched */
    int64_t hbm_bytes;  /* of those that a read had to fetch, or that a write made dirty */
    int64_t hbm_rows;   /* the rows that had any of those */
} l2_outcome;

typedef struct l2_cache l2_cache;

/* NULL when out of memory. */
l2_cache *ptoc_l2_create(const ptoc_chip *chip);
void ptoc_l2_destroy(l2_cache *cache);

/* False when out of memory. */
bool ptoc_l2_access(l2_cache *cache, access_kind kind, uint64_t address, access_shape shape, l2_outcome *outcome);

/* The bytes that were only read or only written since this was last called. */
int64_t ptoc_l2_end_stage(l2_cache *cache);

/* Over all the stages that have ended. */
int64_t ptoc_l2_touched_bytes(const l2_cache *cache, uint64_t address, int64_t bytes, bool written);

#endif
