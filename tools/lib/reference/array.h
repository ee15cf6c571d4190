/* Strided arrays of elements. */
#ifndef PTOC_TOOLS_REFERENCE_ARRAY_H
#define PTOC_TOOLS_REFERENCE_ARRAY_H

#include "tools/lib/tensors/tensor_data.h"

/* Owns every allocation, so that an abandoned evaluation leaks nothing. */
typedef struct {
    ptoc_context *context;
    struct array_storage *first;
} array_heap;

/* Copying the struct makes a view that borrows the storage; `share` makes one that must be released. */
typedef struct {
    tensor_shape shape;
    int64_t strides[PTOC_MAX_RANK];
    element *elements;
    struct array_storage *storage;
} array;

array new_array(array_heap *heap, tensor_shape shape); /* dense, with any contents */
array filled_array(array_heap *heap, tensor_shape shape, element value);
array share(array of);
void release(array *of);
void release_heap(array_heap *heap);
int64_t holder_count(const array *of);

array dense_view(element *elements, tensor_shape shape);
bool is_dense(const array *of);
bool is_same_view(const array *a, const array *b); /* they have one shape */
array dense_copy(array_heap *heap, const array *of);
array densify(array_heap *heap, const array *of); /* shares what is dense already */

/* Views. */
array stretch(array of, tensor_shape shape); /* axes of 1, to the shape */
array unstretch(array of);                   /* stretched axes, back to 1 */
array narrow(array of, int axis, int64_t start, int64_t length);
array permute(const array *x, const int *order);
array leading_axes(array of, int count);

/* Where the element at a row-major index is. */
element *element_at(const array *of, int64_t index);

/* `result = function(a, b, c)` for each element in row-major order, so the result may overlap an operand as in a
 * running sum. All have one shape; a NULL operand reads as 0. */
typedef element element_function(element a, element b, element c);
void apply(element_function *function, const array *result, const array *a, const array *b, const array *c);
void copy_into(const array *result, const array *from);

#endif
