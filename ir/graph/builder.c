/* Builders that work out an op's type from its operands. */
#include "ir/expr/sizes.h"
#include "ptoc/graph.h"

#include <string.h>

static ptoc_op *build_source(ptoc_builder *b, ptoc_op_kind kind, const ptoc_type *type)
{
    return ptoc_build_op(b, kind, 0, NULL, 1, &type);
}

static ptoc_op *build_from(ptoc_builder *b, ptoc_op_kind kind, ptoc_value *x, const ptoc_type *type)
{
    return ptoc_build_op(b, kind, 1, &x, 1, &type);
}

static const ptoc_type *reshaped(ptoc_builder *b, const ptoc_value *x, const ptoc_extent *const *shape)
{
    return ptoc_tensor_type(b->module->context, x->type->dtype, x->type->rank, shape);
}

static void *copy_per_axis(ptoc_builder *b, const ptoc_value *x, const void *items, size_t size)
{
    void *copy = ptoc_allocate(b->module->context, (size_t)x->type->rank + 1, size);
    return x->type->rank ? memcpy(copy, items, (size_t)x->type->rank * size) : copy;
}

ptoc_value *ptoc_build_input(ptoc_builder *b, ptoc_tensor *tensor)
{
    ptoc_op *op = build_source(b, PTOC_OP_INPUT, tensor->type);
    op->tensor = tensor;
    ptoc_result(op)->name = tensor->name;
    return ptoc_result(op);
}

ptoc_value *ptoc_build_output(ptoc_builder *b, ptoc_tensor *tensor, ptoc_value *value)
{
    ptoc_op *op = build_from(b, PTOC_OP_OUTPUT, value, tensor->type);
    op->tensor = tensor;
    ptoc_result(op)->name = tensor->name;
    return ptoc_result(op);
}

ptoc_value *ptoc_build_seam(ptoc_builder *b, ptoc_value *value)
{
    ptoc_value *seam = ptoc_build_unary(b, PTOC_OP_SEAM, value);
    seam->name = value->name;
    return seam;
}

ptoc_value *ptoc_build_constant(ptoc_builder *b, const ptoc_type *type, double constant)
{
    ptoc_op *op = build_source(b, PTOC_OP_CONSTANT, type);
    op->constant = constant;
    return ptoc_result(op);
}

ptoc_value *ptoc_build_empty(ptoc_builder *b, const ptoc_type *type)
{
    return ptoc_result(build_source(b, PTOC_OP_EMPTY, type));
}

ptoc_value *ptoc_build_extent(ptoc_builder *b, const ptoc_type *type, const ptoc_extent *extent)
{
    ptoc_op *op = build_source(b, PTOC_OP_EXTENT, type);
    op->extent = extent;
    return ptoc_result(op);
}

ptoc_value *ptoc_build_iota(ptoc_builder *b, const ptoc_type *type, int axis)
{
    ptoc_op *op = build_source(b, PTOC_OP_IOTA, type);
    op->axis = axis;
    return ptoc_result(op);
}

ptoc_value *ptoc_build_unary(ptoc_builder *b, ptoc_op_kind kind, ptoc_value *x)
{
    return ptoc_result(build_from(b, kind, x, x->type));
}

ptoc_value *ptoc_build_binary(ptoc_builder *b, ptoc_op_kind kind, ptoc_value *x, ptoc_value *y)
{
    const ptoc_type *type =
        ptoc_is_comparison(kind) ? ptoc_with_dtype(b->module->context, x->type, PTOC_BOOL) : x->type;
    return ptoc_result(ptoc_build_op(b, kind, 2, (ptoc_value *[]){x, y}, 1, &type));
}

ptoc_value *ptoc_build_select(ptoc_builder *b, ptoc_value *condition, ptoc_value *if_true, ptoc_value *if_false)
{
    ptoc_value *operands[] = {condition, if_true, if_false};
    return ptoc_result(ptoc_build_op(b, PTOC_OP_SELECT, 3, operands, 1, &if_true->type));
}

ptoc_value *ptoc_build_cast(ptoc_builder *b, ptoc_value *x, ptoc_dtype dtype)
{
    return ptoc_result(build_from(b, PTOC_OP_CAST, x, ptoc_with_dtype(b->module->context, x->type, dtype)));
}

ptoc_value *ptoc_build_promote(ptoc_builder *b, ptoc_value *x, ptoc_dtype dtype)
{
    if (x->type->dtype == dtype)
        return x;
    return ptoc_result(build_from(b, PTOC_OP_PROMOTE, x, ptoc_with_dtype(b->module->context, x->type, dtype)));
}

ptoc_value *ptoc_build_reshape(ptoc_builder *b, ptoc_value *x, int rank, const ptoc_extent *const *shape)
{
    const ptoc_type *type = ptoc_tensor_type(b->module->context, x->type->dtype, rank, shape);
    return type == x->type ? x : ptoc_result(build_from(b, PTOC_OP_RESHAPE, x, type));
}

ptoc_value *ptoc_build_expand(ptoc_builder *b, ptoc_value *x, const ptoc_extent *const *shape)
{
    const ptoc_type *type = reshaped(b, x, shape);
    return type == x->type ? x : ptoc_result(build_from(b, PTOC_OP_EXPAND, x, type));
}

ptoc_value *ptoc_build_permute(ptoc_builder *b, ptoc_value *x, const int *order)
{
    const ptoc_extent *shape[PTOC_MAX_RANK];
    bool moves = false;
    for (int axis = 0; axis < x->type->rank; axis++) {
        shape[axis] = x->type->shape[order[axis]];
        moves |= order[axis] != axis;
    }
    if (!moves)
        return x;
    ptoc_op *op = build_from(b, PTOC_OP_PERMUTE, x, reshaped(b, x, shape));
    op->order = copy_per_axis(b, x, order, sizeof *order);
    return ptoc_result(op);
}

ptoc_value *ptoc_build_slice(ptoc_builder *b, ptoc_value *x, const ptoc_extent *const *starts,
                             const ptoc_extent *const *shape, const int64_t *steps)
{
    int64_t all_steps[PTOC_MAX_RANK];
    bool cuts = false;
    for (int axis = 0; axis < x->type->rank; axis++) {
        all_steps[axis] = steps && !ptoc_equals_int(shape[axis], 1) ? steps[axis] : 1;
        cuts |= shape[axis] != x->type->shape[axis] || !ptoc_equals_int(starts[axis], 0);
    }
    if (!cuts)
        return x;
    ptoc_op *op = build_from(b, PTOC_OP_SLICE, x, reshaped(b, x, shape));
    op->starts = copy_per_axis(b, x, starts, sizeof(const ptoc_extent *));
    op->steps = copy_per_axis(b, x, all_steps, sizeof *all_steps);
    return ptoc_result(op);
}

ptoc_value *ptoc_build_window(ptoc_builder *b, ptoc_value *x, int axis, const ptoc_extent *size, int64_t step,
                              int64_t dilation)
{
    ptoc_type windows = *x->type;
    windows.shape[axis] = ptoc_window_count(windows.shape[axis], size, step, dilation);
    windows.shape[windows.rank++] = size;
    int64_t *steps = ptoc_new_array(b->module->context, int64_t, windows.rank);
    for (int i = 0; i < windows.rank; i++)
        steps[i] = i == axis ? step : i == x->type->rank ? dilation : 1;
    ptoc_op *op = build_from(b, PTOC_OP_WINDOW, x,
                             ptoc_tensor_type(b->module->context, windows.dtype, windows.rank, windows.shape));
    op->axis = axis;
    op->steps = steps;
    return ptoc_result(op);
}

ptoc_value *ptoc_build_concat(ptoc_builder *b, int count, ptoc_value *const *pieces, int axis)
{
    ptoc_type joined = *pieces[0]->type;
    for (int i = 1; i < count; i++)
        joined.shape[axis] = ptoc_add(joined.shape[axis], pieces[i]->type->shape[axis]);
    const ptoc_type *type = reshaped(b, pieces[0], joined.shape);
    ptoc_op *op = ptoc_build_op(b, PTOC_OP_CONCAT, count, pieces, 1, &type);
    op->axis = axis;
    return ptoc_result(op);
}

ptoc_value *ptoc_build_update(ptoc_builder *b, ptoc_value *base, ptoc_value *piece, const ptoc_extent *const *starts)
{
    ptoc_op *op = ptoc_build_op(b, PTOC_OP_UPDATE, 2, (ptoc_value *[]){base, piece}, 1, &base->type);
    op->starts = copy_per_axis(b, base, starts, sizeof(const ptoc_extent *));
    return ptoc_result(op);
}

ptoc_value *ptoc_build_reduce(ptoc_builder *b, ptoc_op_kind kind, ptoc_value *x, unsigned axes)
{
    ptoc_context *context = b->module->context;
    const ptoc_extent *shape[PTOC_MAX_RANK];
    for (int axis = 0; axis < x->type->rank; axis++)
        shape[axis] = axes >> axis & 1 ? ptoc_int(context, 1) : x->type->shape[axis];
    ptoc_dtype dtype = kind == PTOC_OP_ARGMAX ? PTOC_I64 : x->type->dtype;
    ptoc_op *op = build_from(b, kind, x, ptoc_tensor_type(context, dtype, x->type->rank, shape));
    op->axes = axes;
    return ptoc_result(op);
}

ptoc_value *ptoc_build_cumsum(ptoc_builder *b, ptoc_value *x, int axis)
{
    ptoc_op *op = build_from(b, PTOC_OP_CUMSUM, x, x->type);
    op->axis = axis;
    return ptoc_result(op);
}

ptoc_value *ptoc_build_reinterpret(ptoc_builder *b, ptoc_value *x, ptoc_dtype dtype)
{
    const ptoc_type *type = ptoc_reinterpreted_type(b->module->context, x->type, dtype);
    return type == x->type ? x : ptoc_result(ptoc_build_op(b, PTOC_OP_REINTERPRET, 1, &x, 1, &type));
}

ptoc_value *ptoc_build_matmul(ptoc_builder *b, ptoc_value *x, ptoc_value *y)
{
    ptoc_type product = *x->type;
    product.shape[product.rank - 1] = y->type->shape[product.rank - 1];
    ptoc_dtype dtype = ptoc_product_dtype(product.dtype);
    const ptoc_type *type = ptoc_tensor_type(b->module->context, dtype, product.rank, product.shape);
    return ptoc_result(ptoc_build_op(b, PTOC_OP_MATMUL, 2, (ptoc_value *[]){x, y}, 1, &type));
}

ptoc_value *ptoc_build_convolution(ptoc_builder *b, ptoc_value *x, ptoc_value *w, const int64_t *strides,
                                   const int64_t *dilations, const ptoc_extent *groups)
{
    ptoc_type result = *x->type;
    int64_t all_strides[PTOC_MAX_RANK] = {1, 1}, all_dilations[PTOC_MAX_RANK] = {1, 1};
    result.shape[1] = w->type->shape[0];
    for (int axis = 2; axis < result.rank; axis++) {
        all_strides[axis] = strides[axis - 2];
        all_dilations[axis] = dilations[axis - 2];
        result.shape[axis] =
            ptoc_window_count(result.shape[axis], w->type->shape[axis], all_strides[axis], all_dilations[axis]);
    }
    const ptoc_type *type =
        ptoc_tensor_type(b->module->context, ptoc_product_dtype(result.dtype), result.rank, result.shape);
    ptoc_op *op = ptoc_build_op(b, PTOC_OP_CONVOLUTION, 2, (ptoc_value *[]){x, w}, 1, &type);
    op->extent = groups;
    op->steps = copy_per_axis(b, x, all_strides, sizeof *all_strides);
    op->dilations = copy_per_axis(b, x, all_dilations, sizeof *all_dilations);
    return ptoc_result(op);
}

void ptoc_build_yield(ptoc_builder *b, int count, ptoc_value *const *values)
{
    ptoc_build_op(b, PTOC_OP_YIELD, count, values, 0, NULL);
}

void ptoc_build_let(ptoc_builder *b, const ptoc_symbol *symbol, const ptoc_extent *value)
{
    ptoc_op *op = ptoc_build_op(b, PTOC_OP_LET, 0, NULL, 0, NULL);
    op->symbol = symbol;
    op->extent = value;
}
