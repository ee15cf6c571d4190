/* Products and softmaxes. */
#include "frontend/onnx/quantization.h"

onnx_shape onnx_product_shape(onnx_importer *im, const onnx_value *a, const onnx_value *b)
{
    int left = a->shape.rank, right = b->shape.rank;
    if (!left || !right || !onnx_require_equal(im, a->shape.sizes[left - 1], b->shape.sizes[right < 2 ? 0 : right - 2]))
        onnx_fail(im, "cannot multiply %s by %s", onnx_describe(im, a), onnx_describe(im, b));
    onnx_shape left_batch = onnx_axes_between(&a->shape, 0, left - 2),
               right_batch = onnx_axes_between(&b->shape, 0, right - 2);
    onnx_shape shape = onnx_broadcast(im, &left_batch, &right_batch);
    if (left > 1)
        onnx_append_axis(im, &shape, a->shape.sizes[left - 2]);
    if (right > 1)
        onnx_append_axis(im, &shape, b->shape.sizes[right - 1]);
    return shape;
}

static onnx_value *product_of(onnx_importer *im, const onnx_value *a, onnx_value *b)
{
    onnx_shape shape = onnx_product_shape(im, a, onnx_expect(im, b, 1U << a->type));
    onnx_value *on_integers = onnx_dequantized_product(im, a, b);
    return on_integers ? on_integers : onnx_define(im, a->type, &shape, "%s @ %s", a->text, b->text);
}

static onnx_value *import_matmul(onnx_importer *im)
{
    return product_of(im, onnx_input(im, 0), onnx_input(im, 1));
}

static onnx_value *matrix_of_gemm(onnx_importer *im, int input, const char *transposes)
{
    onnx_value *x = onnx_input(im, input);
    bool is_turned = onnx_integer(im, transposes, 0);
    if (x->shape.rank != 2 && (input || (is_turned && x->shape.rank < 2)))
        onnx_fail(im, "%s is no matrix", onnx_describe(im, x));
    if (!is_turned)
        return x;
    onnx_value *turned = onnx_swap_last_axes(im, x);
    if (x->dequantized && x->shape.rank == 2) {
        onnx_quantized *parts = ptoc_new(im->context, onnx_quantized);
        *parts = onnx_transposed(im, *x->dequantized);
        turned->dequantized = parts;
    }
    return turned;
}

static onnx_value *scaled(onnx_importer *im, onnx_value *x, double factor)
{
    return factor == 1 ? x : onnx_define(im, x->type, &x->shape, "%s * %s", x->text, onnx_real_text(im, factor));
}

onnx_value *onnx_add_bias(onnx_importer *im, onnx_value *x, onnx_value *bias)
{
    if (!onnx_expect(im, bias, 1U << x->type))
        return x;
    onnx_check_broadcasts_to(im, bias, &x->shape);
    return onnx_define(im, x->type, &x->shape, "%s + %s", x->text, bias->text);
}

static onnx_value *import_gemm(onnx_importer *im)
{
    onnx_value *product = product_of(im, matrix_of_gemm(im, 0, "transA"), matrix_of_gemm(im, 1, "transB"));
    onnx_value *bias = onnx_expect(im, onnx_optional_input(im, 2), 1U << product->type);
    double beta = onnx_real(im, "beta", 1);
    product = scaled(im, product, onnx_real(im, "alpha", 1));
    if (!bias || beta == 0)
        return product;
    return onnx_add_bias(im, product, scaled(im, bias, beta));
}

/* Before opset 13 it runs over all the axes from the one named. */
onnx_value *onnx_softmax(onnx_importer *im, onnx_value *whole, int64_t opset)
{
    enum { ONE_AXIS_FROM = 13 };
    onnx_value *x = whole;
    int axis = onnx_axis(im, onnx_integer(im, "axis", opset < ONE_AXIS_FROM ? 1 : -1), x->shape.rank);
    if (opset < ONE_AXIS_FROM) {
        onnx_shape shape = onnx_axes_between(&x->shape, 0, axis),
                   rest = onnx_axes_between(&x->shape, axis, x->shape.rank);
        onnx_append_axis(im, &shape, onnx_count(im, &rest));
        x = onnx_reshape(im, x, &shape);
    }
    return onnx_reshape(im, onnx_define(im, x->type, &x->shape, "%s(%s, dim=%d)", im->op->spelling, x->text, axis),
                        &whole->shape);
}

static onnx_value *import_softmax(onnx_importer *im)
{
    return onnx_softmax(im, onnx_input(im, 0), im->opset);
}

static onnx_value *import_hardmax(onnx_importer *im)
{
    if (onnx_is_empty(&onnx_input(im, 0)->shape) ||
        onnx_require_le(im, ptoc_int(im->context, 1), onnx_count(im, &onnx_input(im, 0)->shape)))
        return import_softmax(im);
    onnx_fail(im, "%s can be empty", onnx_describe(im, onnx_input(im, 0)));
}

const onnx_operator onnx_layer_operators[] = {
    {"MatMul", import_matmul, ONNX_FLOATS, 2},
    {"Gemm", import_gemm, ONNX_FLOATS, 3},
    {"Softmax", import_softmax, ONNX_FLOATS, 1, "softmax"},
    {"LogSoftmax", import_softmax, ONNX_FLOATS, 1, "log_softmax"},
    {"Hardmax", import_hardmax, ONNX_FLOATS, 1, "hardmax"},
    {0},
};
