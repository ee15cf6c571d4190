/* The sizes at which a fusion is priced, and how they are divided among its variants. */
#ifndef PTOC_PASSES_SCHEDULE_FUSE_PROBES_H
#define PTOC_PASSES_SCHEDULE_FUSE_PROBES_H

#include "passes/analysis/largest_point.h"
#include "ptoc/graph.h"

typedef struct {
    ptoc_sweep_point point;
    double weight; /* all add up to 1 */
    bool is_in_sweep;
} probe;

typedef struct {
    PTOC_ARRAY(probe) all;                    /* the first is the sweep's largest point, if that can occur */
    PTOC_ARRAY(const ptoc_extent *) measures; /* by which the sizes may be divided */
} probe_set;

/* The sweep, the top of the ranges, and a series of sizes for each dim of the seed. Within a branch there are only
 * those that reach it, and no measures. */
probe_set ptoc_probes_for(ptoc_context *context, const ptoc_module *module, const ptoc_op *seed);

/* Where `measure` lies from `min` through `max`. With no measure, everywhere. */
typedef struct {
    const ptoc_extent *measure;
    int64_t min, max;
} size_range;

bool ptoc_is_in_range(size_range range, ptoc_sweep_point point);
/* Not negative just within the range. */
const ptoc_extent *ptoc_margin_of(size_range range);

/* What each way to run some ops loses at each probe, as the logarithm of its time. The first is the chain. */
typedef PTOC_ARRAY(double *) loss_table;
typedef PTOC_ARRAY(size_range) range_list;

/* The way that suits a range best, from `first` on. One that is clearly slower than the chain anywhere suits it badly.
 */
int ptoc_best_way(const probe_set *probes, const loss_table *losses, size_range range, int first);
/* The ranges that are worth a way of their own. That of the first probe comes first. */
range_list ptoc_divide_sizes(ptoc_context *context, const probe_set *probes, const loss_table *losses);

#endif
