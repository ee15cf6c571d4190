#ifndef PTOC_PASSES_TILE_PROLOGUES_H
#define PTOC_PASSES_TILE_PROLOGUES_H

#include "ptoc/tile.h"

/* Moves short vector kernels into the launches of the matmuls that follow them. */
void join_prologues(ptoc_module *module);

#endif
