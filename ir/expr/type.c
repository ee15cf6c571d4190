/* Tensor types. */
#include "ir/expr/sizes.h"

#include <assert.h>
#include <string.h>

const ptoc_type *ptoc_tensor_type(ptoc_context *context, ptoc_dtype dtype, int rank, const ptoc_extent *const *shape)
{
    assert(rank >= 0 && rank <= PTOC_MAX_RANK);
    ptoc_type type;
    memset(&type, 0, sizeof type);
    type.dtype = dtype;
    type.rank = rank;
    for (int axis = 0; axis < rank; axis++)
        type.shape[axis] = shape[axis];
    return ptoc_intern(context, &type, sizeof type);
}

const ptoc_type *ptoc_with_dtype(ptoc_context *context, const ptoc_type *type, ptoc_dtype dtype)
{
    return type->dtype == dtype ? type : ptoc_tensor_type(context, dtype, type->rank, type->shape);
}

const char *ptoc_type_string(ptoc_context *context, const ptoc_type *type)
{
    ptoc_text text = {.context = context};
    ptoc_print(&text, "%s[", ptoc_dtype_name(type->dtype));
    for (int axis = 0; axis < type->rank; axis++)
        ptoc_print(&text, "%s%s", axis ? ", " : "", ptoc_extent_string(type->shape[axis]));
    ptoc_print(&text, "]");
    return ptoc_text_string(&text);
}

const ptoc_extent *ptoc_element_count(ptoc_context *context, const ptoc_type *type)
{
    const ptoc_extent *count = ptoc_int(context, 1);
    for (int axis = 0; axis < type->rank; axis++)
        count = ptoc_mul(count, type->shape[axis]);
    return count;
}

const ptoc_extent *ptoc_byte_count(ptoc_context *context, const ptoc_type *type)
{
    return ptoc_bytes_of_elements(ptoc_element_count(context, type), type->dtype);
}

const ptoc_extent *ptoc_tensor_span(ptoc_context *context, const ptoc_tensor *tensor)
{
    const ptoc_type *type = tensor->is_nz ? ptoc_type_of_fractals(context, tensor->type) : tensor->type;
    if (!tensor->strides)
        return ptoc_element_count(context, type);
    const ptoc_extent *span = ptoc_int(context, 1), *shortest = span;
    for (int axis = 0; axis < type->rank; axis++) {
        span = ptoc_add(span, ptoc_mul(ptoc_max_int(ptoc_add_int(type->shape[axis], -1), 0), tensor->strides[axis]));
        shortest = ptoc_min(shortest, type->shape[axis]);
    }
    return ptoc_mul(span, shortest);
}
