/* Reads and writes at indices that come from a tensor. */
#include "tools/lib/reference/operations.h"

/* Negative indices count from the end, and the rest are clamped, as on a device. */
int64_t position_to_read(element index, int64_t size)
{
    return clamped(index.whole < 0 ? index.whole + size : index.whole, 0, size - 1);
}

array evaluate_take(array_heap *heap, const array *table, const array *ids, tensor_shape shape)
{
    if (!table->shape.sizes[0])
        return filled_array(heap, shape, (element){0});
    array result = new_array(heap, shape);
    tensor_shape row_shape = narrow(*table, 0, 0, 1).shape;
    for (int64_t i = element_count(&ids->shape) - 1; i >= 0; i--) {
        array from = narrow(*table, 0, position_to_read(*element_at(ids, i), table->shape.sizes[0]), 1);
        array to = dense_view(result.elements + i * element_count(&row_shape), row_shape);
        copy_into(&to, &from);
    }
    return result;
}

array evaluate_gather(array_heap *heap, int axis, const array *x, const array *index)
{
    if (!x->shape.sizes[axis])
        return filled_array(heap, index->shape, (element){0});
    array result = dense_copy(heap, index), heads = *x;
    heads.shape = index->shape;
    heads.strides[axis] = 0;
    for (int64_t i = element_count(&index->shape) - 1; i >= 0; i--)
        result.elements[i] =
            element_at(&heads, i)[position_to_read(result.elements[i], x->shape.sizes[axis]) * x->strides[axis]];
    return result;
}

array windows_of(const ptoc_op *op, array x, tensor_shape shape)
{
    int last = x.shape.rank;
    x.shape = shape;
    x.strides[last] = x.strides[op->axis] * op->steps[last];
    x.strides[op->axis] *= op->steps[op->axis];
    return x;
}

bool narrow_to_position(const ptoc_op *op, array *base, int64_t position)
{
    for (int axis = base->shape.rank - 1; axis > op->axis && position >= 0; axis--) {
        int64_t length = base->shape.sizes[axis];
        if (op->axes >> axis & 1) {
            *base = narrow(*base, axis, length ? position % length : 0, 1);
            position = length ? position / length : -1;
        }
    }
    if (position < 0 || position >= base->shape.sizes[op->axis])
        return false;
    *base = narrow(*base, op->axis, position, 1);
    return true;
}

void scatter_into(const ptoc_op *op, const array *base, const array *index, const array *source)
{
    ptoc_dtype dtype = ptoc_result(op)->type->dtype;
    for (int64_t i = 0; i < index->shape.sizes[0]; i++) {
        array to = *base, from = narrow(*source, op->axis, i, 1);
        if (!narrow_to_position(op, &to, element_at(index, i)->whole))
            continue;
        if (op->adds) {
            apply(function_of(PTOC_OP_ADD, dtype), &to, &to, &from, NULL);
            wrap_in_place(&to, dtype);
        } else {
            copy_into(&to, &from);
        }
    }
}
