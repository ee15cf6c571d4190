/* Has every group run a small vector kernel for itself, so that its cube need wait for no other group. */
#ifndef PTOC_PASSES_TILE_REPLICATE_H
#define PTOC_PASSES_TILE_REPLICATE_H

#include "ptoc/tile.h"

typedef struct {
    ptoc_kernel *producer;
    const ptoc_extent *is_replicated; /* 1 or 0, by the dims */
} replication;

/* Gives a `replication` for each kernel that follows one. The workspace must not be laid out yet. */
ptoc_map replicate_small_kernels(ptoc_module *module);

#endif
