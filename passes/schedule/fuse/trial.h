/* Pricing a fusion: the ops around it are copied into a module of their own, where it is built, taken to scheduled loop
 * IR by the real passes, and given to the cost function. */
#ifndef PTOC_PASSES_SCHEDULE_FUSE_TRIAL_H
#define PTOC_PASSES_SCHEDULE_FUSE_TRIAL_H

#include "passes/schedule/fuse/probes.h"
#include "passes/schedule/fuse/region.h"

typedef PTOC_ARRAY(const region *) region_list;

typedef struct {
    ptoc_value *value;
    bool is_result; /* something outside needs it */
} excerpt_value;

/* The ops that some regions around one seed hold, with the vector work that shares nests with theirs. No path leaves
 * them and comes back. */
typedef struct {
    PTOC_ARRAY(excerpt_value) values; /* of the whole, in order */
    ptoc_module *part;
    ptoc_mapping copies;      /* from the whole to the part */
    const ptoc_extent *peers; /* as for a region */
    bool follows_write;       /* in place, which no loop can take in */
} excerpt;

/* excerpt.c. It is made in the module's scratch memory. No op after `last` is taken. */
excerpt ptoc_excerpt_around(const ptoc_module *module, const region_list *regions, const ptoc_op *last);
/* The same around a loop. */
excerpt ptoc_excerpt_of_loop(const ptoc_module *module, ptoc_op *loop);
/* Equal bytes for excerpts and regions that are alike in all that bears on their times. */
ptoc_text ptoc_excerpt_key(const excerpt *x, const region_list *regions);

typedef struct {
    double us; /* infinite if it cannot be built */
    double workspace_bytes;
    bool is_ragged; /* the workspace is reserved whether or not an iteration has this size */
} price;

/* trial.c. Changes a copy of the excerpt's part, takes it through the passes after `pass`, and fills in a price for
 * each probe. */
typedef struct {
    const excerpt *x;
    const ptoc_pass *pass;
    void (*change)(ptoc_module *copy, const ptoc_mapping *copies, const void *user);
    const void *user;
} experiment;
void ptoc_try_change(experiment what, const ptoc_options *options, const probe_set *probes, price *prices);
/* The same for a fusion. With a NULL region, the ops stay a chain of launches. */
void ptoc_try_fusion(const excerpt *x, const ptoc_options *options, const region *r, tile_sizes sizes,
                     const probe_set *probes, price *prices);

#endif
