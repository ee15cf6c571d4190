/* Matrix products, convolutions and their windows, and the inverse that is made of products. */
#include "frontend/pto/lowering.h"
#include "ir/expr/sizes.h"

/* As the cube takes it. */
static pto_item *as_factor(pto_lowering *l, pto_item *x, const char *what)
{
    return pto_dtype_of(pto_expect_tensor(l, x, what)) == PTOC_I4 ? pto_convert(l, x, PTOC_I8) : x;
}

static void check_factor_types(pto_lowering *l, ptoc_dtype left, ptoc_dtype right)
{
    if (ptoc_is_fp8(left) && ptoc_is_fp8(right))
        return;
    ptoc_dtype better = !ptoc_is_wide_float(right) || (ptoc_is_wide_float(left) && right == PTOC_F32) ? left : right;
    if (left != right && (ptoc_is_wide_float(better) || better == PTOC_I8))
        pto_fail(l, "a matrix product needs operands of one type, but has %s and %s; convert one with .to(%s)",
                 ptoc_dtype_name(left), ptoc_dtype_name(right), ptoc_dtype_name(better));
    if (!ptoc_is_wide_float(better) && better != PTOC_I8)
        pto_fail(l, "a matrix product takes two of f16, bf16, f32, i8 or fp8, but has %s and %s; cast them with .to()",
                 ptoc_dtype_name(left), ptoc_dtype_name(right));
}

static void check_inner_sizes(pto_lowering *l, pto_item *a, pto_item *b)
{
    pto_size left = a->sizes[pto_rank(a) - 1];
    pto_size right = b->sizes[pto_rank(b) > 1 ? pto_rank(b) - 2 : 0];
    if (pto_same_size(left, right))
        return;
    bool transpose_fits = pto_same_size(left, b->sizes[pto_rank(b) - 1]);
    pto_fail(l, "cannot multiply %s by %s: the inner sizes are %s and %s%s", pto_describe(l, a), pto_describe(l, b),
             pto_size_string(l, left), pto_size_string(l, right),
             transpose_fits ? "; the right operand's transpose, .mT, would fit" : "");
}

static pto_shape batch_of(pto_item *matrices)
{
    pto_shape batch = pto_shape_of(matrices);
    batch.rank -= 2;
    return batch;
}

static pto_shape matrices_of(pto_lowering *l, pto_shape batch, pto_size rows, pto_size columns)
{
    pto_insert_axis(l, &batch, batch.rank, rows);
    pto_insert_axis(l, &batch, batch.rank, columns);
    return batch;
}

static pto_item *multiply_matrices(pto_lowering *l, pto_item *a, pto_item *b)
{
    pto_shape a_batch = batch_of(a);
    pto_shape b_batch = batch_of(b);
    pto_shape batch = pto_broadcast_shapes(l, &a_batch, &b_batch);
    pto_size rows = a->sizes[a_batch.rank];
    pto_size inner = b->sizes[b_batch.rank];
    pto_size columns = b->sizes[b_batch.rank + 1];

    pto_shape a_shape = matrices_of(l, batch, rows, inner);
    pto_shape b_shape = matrices_of(l, batch, inner, columns);
    pto_shape shape = matrices_of(l, batch, rows, columns);
    pto_type(l, pto_dtype_of(a), &shape);
    ptoc_value *left = pto_expand(l, a, &a_shape)->value;
    ptoc_value *right = pto_expand(l, b, &b_shape)->value;
    return pto_tensor(l, ptoc_build_matmul(&l->builder, left, right), &shape);
}

pto_item *pto_matmul(pto_lowering *l, pto_item *a, pto_item *b)
{
    a = as_factor(l, a, "the left operand");
    b = as_factor(l, b, "the right operand");
    check_factor_types(l, pto_dtype_of(a), pto_dtype_of(b));
    if (pto_rank(a) == 0 || pto_rank(b) == 0)
        pto_fail(l, "cannot multiply %s by %s as matrices; scale with '*'", pto_describe(l, a), pto_describe(l, b));
    check_inner_sizes(l, a, b);

    pto_item *left = pto_rank(a) == 1 ? pto_unsqueeze(l, a, 0) : a;
    pto_item *right = pto_rank(b) == 1 ? pto_unsqueeze(l, b, 1) : b;
    pto_item *product = multiply_matrices(l, left, right);
    if (pto_rank(a) == 1)
        product = pto_squeeze(l, product, pto_rank(product) - 2);
    return pto_rank(b) == 1 ? pto_squeeze(l, product, pto_rank(product) - 1) : product;
}

static pto_item *call_grouped_matmul(pto_lowering *l, pto_item *const *arguments)
{
    pto_item *x = as_factor(l, arguments[0], "the left operand");
    pto_item *w = as_factor(l, arguments[1], "the right operand");
    pto_item *ends = pto_expect_tensor(l, arguments[2], "'ends'");
    check_factor_types(l, pto_dtype_of(x), pto_dtype_of(w));
    if (pto_rank(x) != 2 || pto_rank(w) != 3 || pto_rank(ends) != 1 || !pto_same_size(w->sizes[0], ends->sizes[0]))
        pto_fail(l, "the shapes must be x[T, K], w[G, K, N] and ends[G], but are %s, %s and %s", pto_describe(l, x),
                 pto_describe(l, w), pto_describe(l, ends));
    check_inner_sizes(l, x, w);

    pto_shape shape = {2, {x->sizes[0], w->sizes[2]}};
    const ptoc_type *type = pto_type(l, ptoc_product_dtype(pto_dtype_of(x)), &shape);
    ptoc_value *operands[] = {x->value, w->value, pto_expect_indices(l, ends, "'ends'")->value};
    return pto_tensor(l, ptoc_result(ptoc_build_op(&l->builder, PTOC_OP_GROUPED_MATMUL, 3, operands, 1, &type)),
                      &shape);
}

static int64_t expect_positive(pto_lowering *l, pto_item *item, const char *what)
{
    int64_t value = pto_expect_fixed(l, item, what);
    pto_check_at_least(l, pto_fixed(l, value), 1, what);
    return value;
}

static pto_size count_windows(pto_lowering *l, pto_item *x, int axis, pto_size size, int64_t step, int64_t dilation)
{
    const ptoc_extent *length = x->sizes[axis].extent, *span = ptoc_window_span(size.extent, dilation);
    if (!pto_shown_le(l, span, length))
        pto_fail(l, "a window that spans %s does not always fit in axis %d of %s%s", ptoc_extent_string(span), axis,
                 pto_describe(l, x), pto_advice_for_le(l, span, length));
    return (pto_size){.extent = ptoc_window_count(length, size.extent, step, dilation)};
}

static pto_item *call_windows(pto_lowering *l, pto_item *const *arguments)
{
    pto_item *x = pto_expect_tensor(l, arguments[0], "the input");
    bool is_scalar = !pto_rank(x);
    x = pto_with_an_axis(l, x);
    int axis = pto_expect_axis(l, arguments[1], pto_rank(x));
    pto_size size = pto_expect_size(l, arguments[2], "a window's size");
    pto_check_length(l, size, "a window's size");
    int64_t step = expect_positive(l, arguments[3], "a window's step");
    int64_t dilation = expect_positive(l, arguments[4], "a dilation");
    pto_shape shape = pto_shape_of(x);
    shape.sizes[axis] = count_windows(l, x, axis, size, step, dilation);
    pto_insert_axis(l, &shape, shape.rank, size);
    pto_type(l, pto_dtype_of(x), &shape);
    pto_item *windows =
        pto_tensor(l, ptoc_build_window(&l->builder, x->value, axis, size.extent, step, dilation), &shape);
    return is_scalar ? pto_reshape(l, windows, &(pto_shape){1, {size}}) : windows;
}

/* One number for all spatial axes, or a list with one for each. */
static void expect_per_axis(pto_lowering *l, pto_item *item, int count, const char *what, int64_t *values)
{
    bool is_list = item->kind == PTO_ITEM_LIST;
    if (is_list && item->count != 1 && item->count != count)
        pto_fail(l, "%s must be one number or a list of %d, but is %s", what, count, pto_describe(l, item));
    for (int i = 0; i < count; i++)
        values[i] = expect_positive(l, is_list ? item->elements[i % item->count] : item, what);
}

static pto_item *call_convolution(pto_lowering *l, pto_item *const *arguments)
{
    pto_item *x = as_factor(l, arguments[0], "the input"), *w = as_factor(l, arguments[1], "the weight");
    check_factor_types(l, pto_dtype_of(x), pto_dtype_of(w));
    pto_shape shape = pto_shape_of(x);
    if (shape.rank < 3 || shape.rank > 5 || pto_rank(w) != shape.rank)
        pto_fail(
            l, "the shapes must be [B, C, ...] and [F, C / groups, ...], with 1 to 3 more axes each, but are %s and %s",
            pto_describe(l, x), pto_describe(l, w));
    pto_size groups = pto_expect_size(l, arguments[4], "'groups'");
    pto_check_at_least(l, groups, 1, "'groups'");
    pto_size channels = {.extent = ptoc_mul(w->sizes[1].extent, groups.extent)};
    if (!pto_same_size(x->sizes[1], channels))
        pto_fail(l, "with groups=%s, the weight %s takes %s channels, but the input %s has %s",
                 pto_size_string(l, groups), pto_describe(l, w), pto_size_string(l, channels), pto_describe(l, x),
                 pto_size_string(l, x->sizes[1]));
    if (!ptoc_exact_div(w->sizes[0].extent, groups.extent))
        pto_fail(l, "the %s output channels are not always a multiple of groups=%s%s", pto_size_string(l, w->sizes[0]),
                 pto_size_string(l, groups), pto_advice_for_multiple(l, w->sizes[0].extent, groups.extent));

    int64_t strides[PTOC_MAX_RANK], dilations[PTOC_MAX_RANK];
    expect_per_axis(l, arguments[2], shape.rank - 2, "'stride'", strides);
    expect_per_axis(l, arguments[3], shape.rank - 2, "'dilation'", dilations);
    shape.sizes[1] = w->sizes[0];
    for (int axis = 2; axis < shape.rank; axis++) {
        pto_check_at_least(l, w->sizes[axis], 1, "a kernel's size");
        shape.sizes[axis] = count_windows(l, x, axis, w->sizes[axis], strides[axis - 2], dilations[axis - 2]);
    }
    pto_type(l, ptoc_product_dtype(pto_dtype_of(x)), &shape);
    return pto_tensor(l, ptoc_build_convolution(&l->builder, x->value, w->value, strides, dilations, groups.extent),
                      &shape);
}

static pto_item *call_inverse_unit_lower(pto_lowering *l, pto_item *const *arguments)
{
    pto_item *a = pto_computable(l, pto_expect_tensor(l, arguments[0], "the input"), "arithmetic");
    pto_shape shape = pto_shape_of(a);
    if (!ptoc_is_float(pto_dtype_of(a)) || shape.rank < 2 ||
        !pto_same_size(shape.sizes[shape.rank - 2], shape.sizes[shape.rank - 1]))
        pto_fail(l, "the input must be square matrices of floats, but is %s", pto_describe(l, a));
    ptoc_op *inverse = ptoc_build_op(&l->builder, PTOC_OP_INVERSE_UNIT_LOWER, 1, &a->value, 1, &a->value->type);
    return pto_tensor(l, ptoc_result(inverse), &shape);
}

const pto_native pto_product_natives[] = {
    {"grouped_matmul", call_grouped_matmul},
    {"_windows", call_windows},
    {"_convolution", call_convolution},
    {"inverse_unit_lower", call_inverse_unit_lower},
    {0},
};
