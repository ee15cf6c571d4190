/* What the files on extents share. */
#ifndef PTOC_IR_EXPR_EXTENT_INTERNAL_H
#define PTOC_IR_EXPR_EXTENT_INTERNAL_H

#include "ptoc/extent.h"

static inline int64_t ptoc_saturating_add(int64_t a, int64_t b)
{
    int64_t sum = 0;
    return __builtin_add_overflow(a, b, &sum) ? (a < 0 ? INT64_MIN : INT64_MAX) : sum;
}

static inline int64_t ptoc_saturating_mul(int64_t a, int64_t b)
{
    int64_t product = 0;
    return __builtin_mul_overflow(a, b, &product) ? ((a < 0) != (b < 0) ? INT64_MIN : INT64_MAX) : product;
}

/* Returns `value`, or abandons the compilation if it has saturated. */
static inline int64_t ptoc_unless_saturated(ptoc_context *context, int64_t value)
{
    if (value == INT64_MIN || value == INT64_MAX)
        ptoc_abandon(context, (ptoc_location){0}, "arithmetic on sizes overflows 64 bits");
    return value;
}

/* Orders extents by their structure alone. */
int ptoc_compare_extents(const ptoc_extent *a, const ptoc_extent *b);

const ptoc_extent *ptoc_from_atom(ptoc_context *context, ptoc_atom atom);
const ptoc_extent *ptoc_from_term(ptoc_context *context, ptoc_term term);

/* `term` without the factors of `divisor`, whose coefficient is ignored; NULL if it lacks one. */
const ptoc_extent *ptoc_cancel_factors(ptoc_context *context, ptoc_term term, ptoc_term divisor);

#endif
