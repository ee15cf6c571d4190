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
/* A size from 0 to `most` that only the cores will know. */
ptoc_symbol *ptoc_new_ragged_size(const ptoc_module *module, const char *name, const ptoc_extent *most,
                                  const ptoc_extent *usual);
ptoc_symbol *ptoc_symbol_like(ptoc_context *context, const ptoc_symbol *model);

/* The bytes of `ptoc_tensor_span`. */
const ptoc_extent *ptoc_span_bytes(ptoc_context *context, const ptoc_tensor *tensor);
const ptoc_extent *ptoc_bytes_of_elements(const ptoc_extent *count, ptoc_dtype dtype);

static inline const ptoc_extent *ptoc_one_if_positive(const ptoc_extent *value)
{
    return ptoc_min_int(ptoc_max_int(value, 0), 1);
}

static inline int ptoc_elements_per_block(ptoc_dtype dtype)
{
    return PTOC_BLOCK_BYTES * 8 / ptoc_dtype_bits(dtype);
}

/* How a tensor in the NZ layout lies: [..., R, C] becomes [..., blocks along C, R rounded up to 16, one block]. */
const ptoc_type *ptoc_type_of_fractals(ptoc_context *context, const ptoc_type *type);
/* The same bits in another element type. NULL unless the last axis is shown to hold a whole number of those. */
const ptoc_type *ptoc_reinterpreted_type(ptoc_context *context, const ptoc_type *type, ptoc_dtype dtype);

/* Negative at the sizes where the tensor's axes are interleaved or share memory, so that it must not be written. */
const ptoc_extent *ptoc_overlap_margin(ptoc_context *context, const ptoc_tensor *tensor);

/* How much of an axis one window covers, and how many of them fit in `length`. */
static inline const ptoc_extent *ptoc_window_span(const ptoc_extent *size, int64_t dilation)
{
    return ptoc_add_int(ptoc_mul_int(ptoc_add_int(size, -1), dilation), 1);
}

static inline const ptoc_extent *ptoc_window_count(const ptoc_extent *length, const ptoc_extent *size, int64_t step,
                                                   int64_t dilation)
{
    return ptoc_add_int(ptoc_div_int(ptoc_sub(length, ptoc_window_span(size, dilation)), step), 1);
}

#endif
