/* Ops that run along an axis: reductions, running sums and sorting. */
#include "tools/reference/operations.h"

#include <math.h>
#include <stdlib.h>

array evaluate_reduction(array_heap *heap, const ptoc_op *op, const array *x, tensor_shape shape)
{
    ptoc_op_kind combine = op->kind == PTOC_OP_SUM    ? PTOC_OP_ADD
                           : op->kind == PTOC_OP_AMAX ? PTOC_OP_MAXIMUM
                                                      : PTOC_OP_MINIMUM;
    double identity = op->kind == PTOC_OP_SUM ? 0 : op->kind == PTOC_OP_AMAX ? -INFINITY : INFINITY;
    array result = filled_array(heap, shape, identity);
    array running = stretch(result, x->shape);
    apply(function_of(combine, ptoc_result(op)->type->dtype), &running, &running, x, NULL);
    return result;
}

array evaluate_cumsum(array_heap *heap, const ptoc_op *op, const array *x)
{
    array result = dense_copy(heap, x);
    int64_t rest = x->shape.sizes[op->axis] - 1;
    if (rest > 0) {
        array earlier = narrow(result, op->axis, 0, rest), later = narrow(result, op->axis, 1, rest);
        apply(function_of(PTOC_OP_ADD, ptoc_result(op)->type->dtype), &later, &earlier, &later, NULL);
    }
    return result;
}

/* NaN is above everything, as in PyTorch. */
static bool is_above(double a, double b)
{
    return a > b || (isnan(a) && !isnan(b));
}

array evaluate_argmax(array_heap *heap, const ptoc_op *op, const array *x, tensor_shape shape)
{
    int axis = __builtin_ctz(op->axes);
    array result = new_array(heap, shape), heads = narrow(*x, axis, 0, 1);
    for (int64_t row = element_count(&shape) - 1; row >= 0; row--) {
        const double *first = element_at(&heads, row);
        int64_t best = 0;
        for (int64_t i = 1; i < x->shape.sizes[axis]; i++)
            if (is_above(first[i * x->strides[axis]], first[best * x->strides[axis]]))
                best = i;
        result.elements[row] = (double)best;
    }
    return result;
}

/* Each takes two pairs of a value and its index. */
static int ascending(const void *a, const void *b)
{
    const double *x = a, *y = b;
    return is_above(x[0], y[0]) ? 1 : is_above(y[0], x[0]) ? -1 : x[1] < y[1] ? -1 : 1;
}

static int descending(const void *a, const void *b)
{
    const double *x = a, *y = b;
    return is_above(x[0], y[0]) ? -1 : is_above(y[0], x[0]) ? 1 : x[1] < y[1] ? -1 : 1;
}

void evaluate_sort(array_heap *heap, const ptoc_op *op, const array *x, tensor_shape shape, array *values,
                   array *indices)
{
    int last = shape.rank - 1;
    int64_t length = x->shape.sizes[last], kept = shape.sizes[last];
    array heads = leading_axes(*x, last), pairs = new_array(heap, (tensor_shape){2, {length, 2}});
    *values = new_array(heap, shape);
    *indices = new_array(heap, shape);
    for (int64_t row = element_count(&heads.shape) - 1; row >= 0; row--) {
        const double *first = element_at(&heads, row);
        for (int64_t i = 0; i < length; i++) {
            pairs.elements[2 * i] = first[i * x->strides[last]];
            pairs.elements[2 * i + 1] = (double)i;
        }
        qsort(pairs.elements, (size_t)length, 2 * sizeof(double), op->flag ? descending : ascending);
        for (int64_t i = 0; i < kept; i++) {
            values->elements[row * kept + i] = pairs.elements[2 * i];
            indices->elements[row * kept + i] = pairs.elements[2 * i + 1];
        }
    }
    release(&pairs);
}
