#ifndef PTOC_PASSES_TILE_ALLOCATE_WORKSPACE_H
#define PTOC_PASSES_TILE_ALLOCATE_WORKSPACE_H

#include "ptoc/tile.h"

/* Gives each workspace tensor its offset, and the program its workspace size, unless it has one already. */
void ptoc_lay_out_workspace(ptoc_module *module);

#endif
