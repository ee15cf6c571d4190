/* Matrix products, through CBLAS. */
#include "tools/lib/reference/operations.h"

#include <cblas.h>
#include <limits.h>

/* An array whose last two axes BLAS can read as they lie. */
typedef struct {
    array all, heads;
    enum CBLAS_TRANSPOSE transposed;
    int leading;
} matrices;

static bool fits_blas(const array *x, int major, int minor)
{
    return x->strides[minor] == 1 && x->strides[major] >= x->shape.sizes[minor] && x->strides[major] > 0 &&
           x->strides[major] <= INT_MAX;
}

static matrices as_matrices(array_heap *heap, const array *x)
{
    int rows = x->shape.rank - 2, columns = x->shape.rank - 1;
    bool transposed = fits_blas(x, columns, rows);
    array all;
    if (transposed || fits_blas(x, rows, columns)) {
        all = share(*x);
    } else {
        array distinct = unstretch(*x);
        distinct.shape.sizes[rows] = x->shape.sizes[rows];
        distinct.shape.sizes[columns] = x->shape.sizes[columns];
        all = stretch(dense_copy(heap, &distinct), x->shape);
    }
    return (matrices){all, leading_axes(all, rows), transposed ? CblasTrans : CblasNoTrans,
                      (int)all.strides[transposed ? columns : rows]};
}

/* Adds to `result`, which is dense. */
static void multiply(const matrices *x, const element *left, const matrices *y, const element *right, int64_t rows,
                     element *result)
{
    const int64_t *sizes = y->all.shape.sizes + y->heads.shape.rank;
    int depth = (int)sizes[0], columns = (int)sizes[1];
    if (rows > 0 && depth > 0 && columns > 0)
        cblas_dgemm(CblasRowMajor, x->transposed, y->transposed, (int)rows, columns, depth, 1, &left->real, x->leading,
                    &right->real, y->leading, 1, &result->real, columns);
}

array evaluate_matmul(array_heap *heap, const array *x, const array *y, tensor_shape shape)
{
    matrices left = as_matrices(heap, x), right = as_matrices(heap, y);
    array result = filled_array(heap, shape, (element){0});
    int64_t rows = shape.sizes[shape.rank - 2], columns = shape.sizes[shape.rank - 1];
    for (int64_t batch = element_count(&left.heads.shape) - 1; batch >= 0; batch--)
        multiply(&left, element_at(&left.heads, batch), &right, element_at(&right.heads, batch), rows,
                 result.elements + batch * rows * columns);
    release(&left.all);
    release(&right.all);
    return result;
}

array evaluate_grouped_matmul(array_heap *heap, const array *x, const array *weights, const array *ends,
                              int64_t first_row, tensor_shape shape)
{
    matrices left = as_matrices(heap, x), right = as_matrices(heap, weights);
    array result = filled_array(heap, shape, (element){0});
    int64_t start = 0;
    for (int64_t group = 0; group < ends->shape.sizes[0]; group++) {
        int64_t end =
            clamped(element_at(ends, group)->whole, first_row + start, first_row + shape.sizes[0]) - first_row;
        multiply(&left, left.all.elements + start * left.all.strides[0], &right, element_at(&right.heads, group),
                 end - start, result.elements + start * shape.sizes[1]);
        start = end;
    }
    release(&left.all);
    release(&right.all);
    return result;
}

array patches_of(const ptoc_op *op, const array *x, const array *weights, tensor_shape shape)
{
    int spatial = shape.rank - 2;
    array patches = *x;
    patches.shape = (tensor_shape){1 + 2 * spatial, {weights->shape.sizes[1]}};
    patches.strides[0] = x->strides[1];
    for (int axis = 2; axis < shape.rank; axis++) {
        patches.shape.sizes[axis - 1] = weights->shape.sizes[axis];
        patches.strides[axis - 1] = x->strides[axis] * op->dilations[axis];
        patches.shape.sizes[axis - 1 + spatial] = shape.sizes[axis];
        patches.strides[axis - 1 + spatial] = x->strides[axis] * op->steps[axis];
    }
    return patches;
}

/* Unfolds a few rows of one image at a time, so that the copy stays small. */
array evaluate_convolution(array_heap *heap, const ptoc_op *op, const array *x, const array *weights, int64_t groups,
                           tensor_shape shape)
{
    enum { UNFOLDED_ELEMENTS = 1 << 18 };
    array result = filled_array(heap, shape, (element){0});
    if (!element_count(&shape) || !element_count(&weights->shape))
        return result;
    array dense = densify(heap, weights), patches = patches_of(op, x, weights, shape);
    int64_t filters = shape.sizes[1] / groups, depth = element_count(&weights->shape) / shape.sizes[1];
    int64_t pixels = result.strides[1], rows = shape.sizes[2], per_row = pixels / rows;
    int64_t step = clamped(UNFOLDED_ELEMENTS / depth / per_row, 1, rows);
    for (int64_t each = 0; each < shape.sizes[0] * groups; each++) {
        int64_t group = each % groups;
        patches.elements = x->elements + each / groups * x->strides[0] + group * patches.shape.sizes[0] * x->strides[1];
        for (int64_t row = 0; row < rows; row += step) {
            int64_t count = clamped(rows - row, 1, step);
            array part = narrow(patches, shape.rank - 1, row, count), unfolded = dense_copy(heap, &part);
            cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, (int)filters, (int)(count * per_row), (int)depth, 1,
                        &dense.elements[group * filters * depth].real, (int)depth, &unfolded.elements->real,
                        (int)(count * per_row), 0, &result.elements[each * filters * pixels + row * per_row].real,
                        (int)pixels);
            release(&unfolded);
        }
    }
    release(&dense);
    return result;
}

array evaluate_inverse_unit_lower(array_heap *heap, const array *x)
{
    array lower = densify(heap, x), result = filled_array(heap, x->shape, (element){0});
    int64_t size = x->shape.sizes[x->shape.rank - 1];
    for (int64_t at = 0; at < element_count(&x->shape); at += size * size) {
        for (int64_t i = 0; i < size; i++)
            result.elements[at + i * size + i].real = 1;
        cblas_dtrsm(CblasRowMajor, CblasLeft, CblasLower, CblasNoTrans, CblasUnit, (int)size, (int)size, 1,
                    &lower.elements[at].real, (int)size, &result.elements[at].real, (int)size);
    }
    release(&lower);
    return result;
}
