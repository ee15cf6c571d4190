/* Bounds on the integers of a graph. They hold for all inputs: an input's typical values promise nothing. */
#ifndef PTOC_PASSES_ANALYSIS_INTEGER_RANGES_H
#define PTOC_PASSES_ANALYSIS_INTEGER_RANGES_H

#include "ptoc/graph.h"

typedef struct {
    int64_t min, max; /* both included */
} ptoc_interval;

typedef struct {
    ptoc_context *context;
    ptoc_map by_id;
} ptoc_ranges;

ptoc_ranges ptoc_find_ranges(const ptoc_module *module);
/* Of an integer or a bool. For a value that was built later, it is the range of its type. */
ptoc_interval ptoc_range_of(const ptoc_ranges *ranges, const ptoc_value *value);
/* `ptoc_replace_uses`, with the range handed on. */
void ptoc_replace_with_range(ptoc_ranges *ranges, ptoc_value *old_value, ptoc_value *new_value);

double ptoc_largest_size(ptoc_interval range);
/* Bounds on how many elements a reduction, a running sum or a scatter combines into one. */
ptoc_interval ptoc_term_count(const ptoc_op *op);

static inline bool ptoc_fits_i32(ptoc_interval range)
{
    return range.min >= INT32_MIN && range.max <= INT32_MAX;
}

#endif
