/* Choosing among the loops that a matmul and its neighbours could become. */
#ifndef PTOC_PASSES_SCHEDULE_FUSE_CHOOSE_H
#define PTOC_PASSES_SCHEDULE_FUSE_CHOOSE_H

#include "passes/schedule/fuse/trial.h"

/* The best loop for some sizes. */
typedef struct {
    const char *name; /* by which a schedule knows it */
    size_range range;
    const region *r;
    const tiling *c;
    ptoc_sweep_point priced_at;
    double chain_us, fused_us;
    bool is_chosen; /* over the chain */
} fusion;

typedef struct {
    excerpt x;
    PTOC_ARRAY(fusion) variants; /* their ranges cover all sizes; none if nothing can join the matmul */
} fusion_plan;

/* It outlives the module's scratch, which holds the regions of one seed. */
typedef struct {
    ptoc_context *context;
    ptoc_map by_excerpt;
} search_cache;

/* forms.c: the regions that could be made around `seed`, within the ops from `first` through `last`. */
region_list ptoc_regions_around(ptoc_module *module, const ptoc_chip *chip, ptoc_op *seed, const ptoc_op *first,
                                const ptoc_op *last);

/* choose.c: the best loops among those. A schedule knows the first as `name`. `searches` starts empty, and remembers
 * the results for ops that are alike. */
fusion_plan ptoc_choose_fusion(ptoc_module *module, const ptoc_options *options, search_cache *searches,
                               const char *name, region_list regions, const ptoc_op *last);

/* variants.c: replaces the excerpt by a branch for each variant, and gives the copies that need not be tried as seeds.
 * The ops must all be in one stage. */
typedef PTOC_ARRAY(ptoc_op *) op_list;
op_list ptoc_build_variants(ptoc_module *module, const fusion_plan *plan);

#endif
