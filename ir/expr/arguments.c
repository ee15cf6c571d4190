#include "ir/expr/arguments.h"

#include "ir/expr/sizes.h"

#include <math.h>

static const char *obstacle_to_packing(ptoc_context *context, const ptoc_tensor *tensor)
{
    const int last = tensor->type->rank - 1;
    if (last < 0)
        return "it needs an axis";
    if (!ptoc_always_multiple(tensor->type->shape[last], 2))
        return ptoc_format(context, "that axis must always be even, but is %s",
                           ptoc_extent_string(tensor->type->shape[last]));
    if (tensor->strides && !ptoc_equals_int(tensor->strides[last], 1))
        return ptoc_format(context, "that axis must have a stride of 1, but has %s",
                           ptoc_extent_string(tensor->strides[last]));
    for (int axis = 0; tensor->strides && axis < last; axis++)
        if (!ptoc_always_multiple(tensor->strides[axis], 2))
            return ptoc_format(context, "the stride of axis %d must always be even, but is %s", axis,
                               ptoc_extent_string(tensor->strides[axis]));
    return NULL;
}

const char *ptoc_obstacle_to_layout(ptoc_context *context, const ptoc_tensor *tensor)
{
    const ptoc_type *type = tensor->type;
    if (tensor->is_nz && tensor->role == PTOC_WORKSPACE)
        return "is no argument, so it cannot have 'layout nz'";
    if (tensor->is_nz && tensor->strides)
        return "cannot have both 'stride' and 'layout nz', since each says where every element lies";
    if (tensor->is_nz && (type->rank < 2 || type->rank == PTOC_MAX_RANK))
        return ptoc_format(context, "has %d %s, but 'layout nz' is for a matrix or a batch of them", type->rank,
                           type->rank == 1 ? "axis" : "axes");
    const char *obstacle =
        ptoc_is_packed(type->dtype) && tensor->role != PTOC_WORKSPACE ? obstacle_to_packing(context, tensor) : NULL;
    return obstacle ? ptoc_format(context, "is %s, which has two elements to a byte along the last axis, so %s",
                                  ptoc_dtype_name(type->dtype), obstacle)
                    : NULL;
}

const ptoc_tensor *ptoc_in_whole_bytes(ptoc_context *context, const ptoc_tensor *tensor)
{
    if (!ptoc_is_packed(tensor->type->dtype))
        return tensor;
    ptoc_tensor *pairs = ptoc_new(context, ptoc_tensor);
    const ptoc_extent **strides = ptoc_new_array(context, const ptoc_extent *, PTOC_MAX_RANK);
    for (int axis = 0, last = tensor->type->rank - 1; tensor->strides && axis <= last; axis++)
        strides[axis] = ptoc_div_int(tensor->strides[axis], axis == last ? 1 : 2);
    *pairs = *tensor;
    pairs->type = ptoc_reinterpreted_type(context, tensor->type, PTOC_U8);
    pairs->strides = tensor->strides ? strides : NULL;
    return pairs;
}

void ptoc_set_default_tolerance(ptoc_tensor *tensor, bool uses_half)
{
    const ptoc_dtype dtype = tensor->type->dtype;
    tensor->rtol = tensor->atol = !ptoc_is_float(dtype) ? 0 : uses_half ? 2e-2 : 1e-4;
    if (!ptoc_is_small_float(dtype))
        return;
    tensor->rtol = ldexp(1, -ptoc_fraction_bits(dtype));
    /* An e8m0 never comes near 0 by cancellation, and its values are often far below the usual bound. */
    tensor->atol = dtype == PTOC_E8M0 ? 0 : fmax(tensor->atol, ptoc_decode_float(dtype, 1));
}
