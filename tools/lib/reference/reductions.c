/* Ops that run along an axis: reductions, running sums and sorting. */
#include "tools/lib/reference/operations.h"

#include <math.h>
#include <stdlib.h>

array evaluate_reduction(array_heap *heap, const ptoc_op *op, const array *x, tensor_shape shape)
{
    ptoc_op_kind combine = op->kind == PTOC_OP_SUM    ? PTOC_OP_ADD
                           : op->kind == PTOC_OP_AMAX ? PTOC_OP_MAXIMUM
                                                      : PTOC_OP_MINIMUM;
    double identity = op->kind == PTOC_OP_SUM ? 0 : op->kind == PTOC_OP_AMAX ? -INFINITY : INFINITY;
    ptoc_dtype dtype = ptoc_result(op)->type->dtype;
    array result = filled_array(heap, shape,
                                ptoc_is_float(dtype) ? (element){.real = identity}
                                                     : (element){.whole = cast_to_integer(dtype, identity)});
    array running = stretch(result, x->shape);
    apply(function_of(combine, dtype), &running, &running, x, NULL);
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
static bool is_above(const ptoc_op *op, element a, element b)
{
    if (!ptoc_is_float(ptoc_operand(op, 0)->type->dtype))
        return a.whole > b.whole;
    return a.real > b.real || (isnan(a.real) && !isnan(b.real));
}

array evaluate_argmax(array_heap *heap, const ptoc_op *op, const array *x, tensor_shape shape)
{
    int axis = __builtin_ctz(op->axes);
    array result = new_array(heap, shape), heads = narrow(*x, axis, 0, 1);
    for (int64_t row = element_count(&shape) - 1; row >= 0; row--) {
        const element *first = element_at(&heads, row);
        int64_t best = 0;
        for (int64_t i = 1; i < x->shape.sizes[axis]; i++)
            if (is_above(op, first[i * x->strides[axis]], first[best * x->strides[axis]]))
                best = i;
        result.elements[row].whole = best;
    }
    return result;
}

/* Takes two pairs of a value and its index. */
static int compare_pairs(const void *a, const void *b, void *sort)
{
    const element *x = a, *y = b;
    const ptoc_op *op = sort;
    int order = is_above(op, x[0], y[0]) - is_above(op, y[0], x[0]);
    return order ? op->is_descending ? -order : order : x[1].whole < y[1].whole ? -1 : 1;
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
        const element *first = element_at(&heads, row);
        for (int64_t i = 0; i < length; i++) {
            pairs.elements[2 * i] = first[i * x->strides[last]];
            pairs.elements[2 * i + 1].whole = i;
        }
        qsort_r(pairs.elements, (size_t)length, 2 * sizeof(element), compare_pairs, (void *)op);
        for (int64_t i = 0; i < kept; i++) {
            values->elements[row * kept + i] = pairs.elements[2 * i];
            indices->elements[row * kept + i] = pairs.elements[2 * i + 1];
        }
    }
    release(&pairs);
}
