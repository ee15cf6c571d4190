/* Choosing among the loops that a matmul and its neighbours could become. */
#ifndef PTOC_PASSES_SCHEDULE_FUSE_CHOOSE_H
#define PTOC_PASSES_SCHEDULE_FUSE_CHOOSE_H

#include "passes/schedule/fuse/region.h"

typedef struct {
    const region *r; /* NULL if nothing can join the matmul */
    const tiling *c;
    double chain_us, fused_us; /* at the sweep's largest point */
    bool is_chosen;
} fusion;

/* It outlives the module's scratch, which holds the regions of one seed. */
typedef struct {
    ptoc_context *context;
    ptoc_map by_excerpt;
} search_cache;

/* The best loop around `seed`, within the ops from `first` through `last`. A schedule knows it as `name`.
 * `searches` starts empty, and remembers the results for ops that are alike. */
fusion ptoc_choose_fusion(ptoc_module *module, const ptoc_options *options, search_cache *searches, const char *name,
                          ptoc_op *seed, const ptoc_op *first, const ptoc_op *last);

#endif
