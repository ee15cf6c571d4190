/* What a call of a compiled program takes: launches and workspace. */
#ifndef PTOC_TOOLS_RESOURCES_H
#define PTOC_TOOLS_RESOURCES_H

#include "passes/analysis/largest_point.h"
#include "ptoc/tile.h"

/* The power of one dim that the extent grows with, or with NULL of all dims together. */
int64_t growth_order(const ptoc_extent *extent, const ptoc_symbol *symbol);

int64_t launches_at(ptoc_sweep_point point);

/* Warns if the tensor is in the workspace and grows with the square of a dim or faster, as no argument does. */
void warn_if_quadratic(const ptoc_module *module, const ptoc_tensor *tensor);

#endif
