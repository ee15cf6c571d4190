#include "ir/tile/ranges.h"

static int64_t common_divisor(int64_t a, int64_t b)
{
    while (b != 0) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a < 0 ? -a : a;
}

static int64_t remainder_of(int64_t value, int64_t divisor)
{
    int64_t rest = value % divisor;
    return rest < 0 ? rest + divisor : rest;
}

/* Moves the bounds inward to multiples of `step`. Saturated bounds stay, as they stand for "unknown". */
static ptoc_range aligned_range(int64_t min, int64_t max, int64_t step)
{
    ptoc_range range = {min, max, step > 0 ? step : 1};
    if (min != INT64_MIN && min < INT64_MAX - range.step)
        range.min += remainder_of(-min, range.step);
    if (max != INT64_MAX && max > INT64_MIN + range.step)
        range.max -= remainder_of(max, range.step);
    if (range.max < range.min)
        range.max = range.min; /* the definition is never reached */
    return range;
}

ptoc_range ptoc_range_of_loop(const ptoc_extent *start, const ptoc_extent *limit, const ptoc_extent *stride)
{
    int64_t last = limit->max == INT64_MAX || limit->max == INT64_MIN ? limit->max : limit->max - 1;
    int64_t stride_divisor = ptoc_known_divisor(stride);
    int64_t span = 0;
    if (ptoc_is_constant(start) && stride_divisor > 0 && last != INT64_MAX && last >= start->min &&
        !__builtin_sub_overflow(last, start->min, &span))
        last -= span % stride_divisor;
    return aligned_range(start->min, last, common_divisor(ptoc_known_divisor(start), stride_divisor));
}

ptoc_range ptoc_range_within(const ptoc_extent *value, int64_t min, int64_t max)
{
    return aligned_range(min > value->min ? min : value->min, max < value->max ? max : value->max,
                         ptoc_known_divisor(value));
}
