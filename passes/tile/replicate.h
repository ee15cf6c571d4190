/* Has every group run a small vector kernel for itself, so that its cube need wait for no other group. */
#ifndef PTOC_PASSES_TILE_REPLICATE_H
#define PTOC_PASSES_TILE_REPLICATE_H

#include "ptoc/tile.h"

typedef struct {
    ptoc_kernel *producer;
    const ptoc_extent *is_replicated; /* 1 or 0, by the dims */
    ptoc_step *launch;                /* of the producer, */
    const ptoc_steps *block;          /* and where that stood */
} replication;

/* Gives a `replication` for each kernel that follows one. If it makes any, it also lays out the workspace. */
ptoc_map replicate_small_kernels(ptoc_module *module, bool is_single_launch);

static inline const replication *replication_before(const ptoc_kernel *kernel, const ptoc_map *all)
{
    return ptoc_map_get(all, (const void *)&kernel, sizeof(void *));
}

#endif
