/* What each op computes from arrays. Every result is the caller's to release. */
#ifndef PTOC_TOOLS_REFERENCE_OPERATIONS_H
#define PTOC_TOOLS_REFERENCE_OPERATIONS_H

#include "tools/lib/reference/array.h"
#include "tools/lib/reference/reference.h"

static inline int64_t clamped(int64_t value, int64_t min, int64_t max)
{
    return value > max ? max : value < min ? min : value;
}

/* elementwise.c */
element_function *function_of(ptoc_op_kind kind, ptoc_dtype dtype); /* on operands of this type; not a conversion */
element_function *conversion_to(ptoc_dtype dtype);                  /* a cast from a float */
/* Applies the function only once along the axes on which every operand is stretched. */
array map_elements(array_heap *heap, element_function *function, int count, const array *operands);
void wrap_in_place(const array *x, ptoc_dtype dtype); /* into the range of an integer type; leaves others alone */
array as_reals(array_heap *heap, const array *x, ptoc_dtype dtype);
array evaluate_elementwise(array_heap *heap, const ptoc_op *op, const array *operands);
/* What is computed from an unspecified element is unspecified, as when half a byte of an output is written. */
void inherit_unspecified(array_heap *heap, const ptoc_op *op, const array *operands, array *result);

/* reductions.c */
array evaluate_reduction(array_heap *heap, const ptoc_op *op, const array *x, tensor_shape shape);
array evaluate_argmax(array_heap *heap, const ptoc_op *op, const array *x, tensor_shape shape);
array evaluate_cumsum(array_heap *heap, const ptoc_op *op, const array *x);
void evaluate_sort(array_heap *heap, const ptoc_op *op, const array *x, tensor_shape shape, array *values,
                   array *indices);

/* products.c */
array evaluate_matmul(array_heap *heap, const array *x, const array *y, tensor_shape shape);
array evaluate_grouped_matmul(array_heap *heap, const array *x, const array *weights, const array *ends,
                              int64_t first_row, tensor_shape shape);
/* The windows of one image and one group, as [channels, *kernel, *positions]. */
array patches_of(const ptoc_op *op, const array *x, const array *weights, tensor_shape shape);
array evaluate_convolution(array_heap *heap, const ptoc_op *op, const array *x, const array *weights, int64_t groups,
                           tensor_shape shape);
array evaluate_inverse_unit_lower(array_heap *heap, const array *x);

/* indexing.c */
int64_t position_to_read(element index, int64_t size);
array evaluate_take(array_heap *heap, const array *table, const array *ids, tensor_shape shape);
array evaluate_gather(array_heap *heap, int axis, const array *x, const array *index);
array windows_of(const ptoc_op *op, array x, tensor_shape shape); /* a view */
/* Narrows a scatter's base to where one index writes. Returns whether that is in range. */
bool narrow_to_position(const ptoc_op *op, array *base, int64_t position);
void scatter_into(const ptoc_op *op, const array *base, const array *index, const array *source);

/* storage.c. `shape` is the result's. */
array load_array(array_heap *heap, const tensor_data *tensor);
array reinterpreted(array_heap *heap, const array *x, ptoc_dtype from, ptoc_dtype to, tensor_shape shape);
array rows_of_fractals(array_heap *heap, const array *fractals, tensor_shape shape);

/* errors.c: in place. `scale` is what float32's error is relative to, or NULL for each element itself. */
void add_errors(const reference_errors *errors, const array *x, const array *scale, double last_places);

#endif
