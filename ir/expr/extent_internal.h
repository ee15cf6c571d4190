/* What the files on extents share. */
#ifndef PTOC_IR_EXPR_EXTENT_INTERNAL_H
#define PTOC_IR_EXPR_EXTENT_INTERNAL_H

#include "ptoc/extent.h"

int64_t ptoc_saturating_add(int64_t a, int64_t b);
int64_t ptoc_saturating_mul(int64_t a, int64_t b);

/* Orders extents by their structure alone. */
int ptoc_compare_extents(const ptoc_extent *a, const ptoc_extent *b);

const ptoc_extent *ptoc_from_atom(ptoc_context *context, ptoc_atom atom);
const ptoc_extent *ptoc_from_term(ptoc_context *context, ptoc_term term);

/* `term` without the factors of `divisor`, whose coefficient is ignored; NULL if it lacks one. */
const ptoc_extent *ptoc_cancel_factors(ptoc_context *context, ptoc_term term, ptoc_term divisor);

#endif
