/* The sizes at which a program is judged when only one point can be: in warnings, and in the stage plan. */
#ifndef PTOC_PASSES_ANALYSIS_LARGEST_POINT_H
#define PTOC_PASSES_ANALYSIS_LARGEST_POINT_H

#include "ptoc/module.h"

/* One position in the sweeps. A dim with no sweep is at the top of its range. */
typedef struct {
    const ptoc_module *module;
    int position;
    const int64_t *sizes;      /* by dim, in place of the position; or NULL */
    const ptoc_symbol *ragged; /* one that is at `ragged_size`, and not at its usual value; or NULL */
    int64_t ragged_size;
} ptoc_sweep_point;

enum { PTOC_TOP_OF_RANGES = -1 }; /* as a position */

int ptoc_sweep_positions(const ptoc_module *module);

/* The position at which the kernel's arguments take the most bytes. */
ptoc_sweep_point ptoc_largest_point(const ptoc_module *module);

int64_t ptoc_symbol_at(ptoc_sweep_point point, const ptoc_symbol *symbol);
int64_t ptoc_extent_at(ptoc_sweep_point point, const ptoc_extent *extent);

/* " at M=256, N=128", or "" with no dynamic dims. */
const char *ptoc_point_suffix(ptoc_sweep_point point);

const char *ptoc_bytes_text(ptoc_context *context, int64_t bytes); /* "1.5 MiB" */

#endif
