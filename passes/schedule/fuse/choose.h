/* Choosing among the loops that a product and its neighbours could become. */
#ifndef PTOC_PASSES_SCHEDULE_FUSE_CHOOSE_H
#define PTOC_PASSES_SCHEDULE_FUSE_CHOOSE_H

#include "passes/schedule/fuse/region.h"

typedef struct {
    const region *r; /* NULL if nothing can join the product */
    const cutting *c;
    double gain;               /* summed over the sizes; positive where the loop is the faster */
    double chain_us, fused_us; /* at the sweep's largest point */
    bool is_chosen;
} fusion;

/* The best loop around `seed`, within the ops from `first` through `last`. A schedule knows it as `name`. */
fusion ptoc_choose_fusion(ptoc_module *module, const ptoc_options *options, const char *name, ptoc_op *seed,
                          const ptoc_op *first, const ptoc_op *last);

#endif
