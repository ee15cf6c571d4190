/* Sizes that the host knows, which are over the dims, and sizes that only the cores do. */
#ifndef PTOC_IR_EXPR_SIZES_H
#define PTOC_IR_EXPR_SIZES_H

#include "ptoc/module.h"

bool ptoc_is_over_dims(const ptoc_module *module, const ptoc_extent *extent);
/* Whether it mentions a size that is read from a tensor, or that follows from one. */
bool ptoc_is_ragged(const ptoc_extent *extent);
/* An upper bound over the dims. */
const ptoc_extent *ptoc_bound_over_dims(const ptoc_module *module, const ptoc_extent *extent);
/* With each ragged size at its usual value. */
const ptoc_extent *ptoc_usual_value(const ptoc_extent *extent);
ptoc_symbol *ptoc_symbol_like(ptoc_context *context, const ptoc_symbol *model);

/* The bytes of `ptoc_tensor_span`. */
const ptoc_extent *ptoc_span_bytes(ptoc_context *context, const ptoc_tensor *tensor);
/* Negative at the sizes where the tensor's axes are interleaved or share memory, so that it must not be written. */
const ptoc_extent *ptoc_overlap_margin(ptoc_context *context, const ptoc_tensor *tensor);

#endif
