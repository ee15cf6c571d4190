/* How much of an on-chip memory some work takes. */
#ifndef PTOC_PASSES_ANALYSIS_FOOTPRINT_H
#define PTOC_PASSES_ANALYSIS_FOOTPRINT_H

#include "ptoc/context.h"

typedef struct {
    int64_t bytes;
    int64_t held; /* of those, for buffers that pass between pipes. The rest serve other work in the same loop too. */
} ptoc_footprint;

#endif
