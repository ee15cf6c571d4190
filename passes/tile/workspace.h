#ifndef PTOC_PASSES_TILE_ALLOCATE_WORKSPACE_H
#define PTOC_PASSES_TILE_ALLOCATE_WORKSPACE_H

#include "ptoc/tile.h"

/* The kernel before, if some cores may still be running that when others start this one; else NULL. */
typedef ptoc_kernel *ptoc_overlapped_kernel(const ptoc_kernel *kernel, const void *user);

/* Gives each workspace tensor its offset, and the program its workspace size, unless it has one already. `overlapped`
 * may be NULL. */
void ptoc_lay_out_workspace(ptoc_module *module, ptoc_overlapped_kernel *overlapped, const void *user);

#endif
