/* Products of quantised tensors. The cube multiplies the integers in i8, and sums along K make up for the zero points.
 */
#include "frontend/onnx/quantization.h"

onnx_value *onnx_subtract_zero_points(onnx_importer *im, onnx_integer_sums sums, const onnx_value *left_zero_point,
                                      const onnx_value *right_zero_point)
{
    const char *left = onnx_zero_point_term(im, "-", left_zero_point),
               *right = onnx_zero_point_term(im, "-", right_zero_point);
    ptoc_text text = {.context = im->context};
    ptoc_print(&text, "%s", sums.both->text);
    if (*left)
        ptoc_print(&text, "%s * %s", left, sums.right->text);
    if (*right)
        ptoc_print(&text, "%s * %s", right, sums.left->text);
    return onnx_define(im, ONNX_I32, &sums.both->shape, "%s", text.data);
}

onnx_value *onnx_requantize(onnx_importer *im, onnx_value *sums, const onnx_value *unit, int scale, int axis)
{
    onnx_quantized result = onnx_read_result(im, sums, scale, axis, onnx_input(im, 0)->type);
    const char *dtype = onnx_dtype(result.scale->type);
    const onnx_value *steps = onnx_define(im, ONNX_F32, &sums->shape, "requantize(%s, (%s.to(%s) / %s).to(%s).to(f32))",
                                          sums->text, unit->text, dtype, result.scale->text, dtype);
    return onnx_saturate(im, steps, result.zero_point, result.zero_point->type);
}

static bool is_same_along(const onnx_importer *im, const onnx_quantized *parts, int from_end)
{
    const onnx_value *both[] = {parts->scale, parts->zero_point};
    for (int i = 0; i < PTOC_COUNT(both); i++)
        if (!onnx_is_one_element(im, both[i]) &&
            (both[i]->shape.rank < 2 || !ptoc_equals_int(both[i]->shape.sizes[both[i]->shape.rank - from_end], 1)))
            return false;
    return true;
}

static void check_operand(onnx_importer *im, const onnx_quantized *parts, bool is_left, bool has_vector)
{
    if (!is_same_along(im, parts, is_left ? 1 : 2) || (has_vector && !is_same_along(im, parts, is_left ? 2 : 1)))
        onnx_fail(im, "the scale and zero point of %s must not vary along the summed axis, nor beside a vector",
                  onnx_describe(im, parts->tensor));
}

static onnx_value *sum_along_k(onnx_importer *im, const onnx_value *x, const onnx_value *zero_point, int axis,
                               bool keeps)
{
    onnx_shape shape = {0};
    for (int i = 0; i < x->shape.rank; i++)
        if (keeps || i != axis)
            onnx_append_axis(im, &shape, i == axis ? ptoc_int(im->context, 1) : x->shape.sizes[i]);
    return onnx_define(im, ONNX_I32, &shape, "sum(%s.to(i32)%s, %d, %s).to(i32)", x->text,
                       onnx_zero_point_term(im, "-", zero_point), axis, keeps ? "True" : "False");
}

static onnx_value *integer_product(onnx_importer *im, onnx_quantized left, onnx_quantized right)
{
    onnx_shape shape = onnx_product_shape(im, left.tensor, right.tensor);
    int left_rank = left.tensor->shape.rank, right_rank = right.tensor->shape.rank;
    bool has_vector = left_rank < 2 || right_rank < 2;
    check_operand(im, &left, true, has_vector);
    check_operand(im, &right, false, has_vector);
    left = onnx_in_i8(im, left);
    right = onnx_in_i8(im, right);
    onnx_integer_sums sums = {onnx_define(im, ONNX_I32, &shape, "%s @ %s", left.tensor->text, right.tensor->text),
                              sum_along_k(im, right.tensor, NULL, right_rank > 1 ? right_rank - 2 : 0, !has_vector),
                              sum_along_k(im, left.tensor, left.zero_point, left_rank - 1, !has_vector)};
    return onnx_subtract_zero_points(im, sums, left.zero_point, right.zero_point);
}

onnx_value *onnx_unit_of_sums(onnx_importer *im, const onnx_value *left_scale, const onnx_value *right_scale)
{
    onnx_shape shape = onnx_broadcast(im, &left_scale->shape, &right_scale->shape);
    return onnx_define(im, ONNX_F32, &shape, "%s.to(f32) * %s.to(f32)", left_scale->text, right_scale->text);
}

onnx_value *onnx_sums_in_reals(onnx_importer *im, const onnx_value *sums, const onnx_value *unit, onnx_type type)
{
    return onnx_define(im, type, &sums->shape, "promote(%s.to(f32) * %s, %s)", sums->text, unit->text,
                       onnx_dtype(type));
}

static bool is_plain_fp8(onnx_importer *im, const onnx_quantized *parts)
{
    return onnx_is_among(parts->tensor->type, ONNX_FP8) && !*onnx_zero_point_term(im, "-", parts->zero_point);
}

onnx_value *onnx_dequantized_product(onnx_importer *im, const onnx_value *a, const onnx_value *b)
{
    const onnx_quantized *left = a->dequantized, *right = b->dequantized;
    if (!left || !right || a->shape.rank < 2 || b->shape.rank < 2 || !is_same_along(im, left, 1) ||
        !is_same_along(im, right, 2))
        return NULL;
    onnx_shape shape = onnx_product_shape(im, a, b);
    const onnx_value *sums = NULL;
    if (is_plain_fp8(im, left) && is_plain_fp8(im, right))
        sums = onnx_define(im, ONNX_F32, &shape, "%s @ %s", left->tensor->text, right->tensor->text);
    else if (onnx_is_among(left->tensor->type, ONNX_BYTES | ONNX_NIBBLES) &&
             onnx_is_among(right->tensor->type, ONNX_BYTES | ONNX_NIBBLES))
        sums = integer_product(im, *left, *right);
    return sums ? onnx_sums_in_reals(im, sums, onnx_unit_of_sums(im, left->scale, right->scale), a->type) : NULL;
}

static onnx_value *import_matmul_integer(onnx_importer *im)
{
    onnx_quantized left = onnx_read_operand(im, 0, ONNX_ABSENT, 2, -2);
    return integer_product(im, left, onnx_read_operand(im, 1, ONNX_ABSENT, 3, -1));
}

static onnx_value *import_qlinear_matmul(onnx_importer *im)
{
    onnx_quantized left = onnx_read_operand(im, 0, 1, 2, -2), right = onnx_read_operand(im, 3, 4, 5, -1);
    onnx_input(im, 7); /* its type is the result's */
    onnx_value *sums = integer_product(im, left, right);
    return onnx_requantize(im, sums, onnx_unit_of_sums(im, left.scale, right.scale), 6, -2);
}

static onnx_value *real_product(onnx_importer *im, onnx_quantized left, onnx_quantized right, int bias)
{
    const onnx_value *sums = integer_product(im, left, right);
    return onnx_add_bias(
        im, onnx_sums_in_reals(im, sums, onnx_unit_of_sums(im, left.scale, right.scale), right.scale->type),
        onnx_optional_input(im, bias));
}

static onnx_value *import_matmul_integer_to_float(onnx_importer *im)
{
    onnx_quantized left = onnx_read_operand(im, 0, 2, 4, -2);
    return real_product(im, left, onnx_read_operand(im, 1, 3, 5, -1), 6);
}

static onnx_value *import_dynamic_quantize_matmul(onnx_importer *im)
{
    onnx_quantized left = onnx_quantize_dynamically(im, onnx_input(im, 0));
    return real_product(im, left, onnx_read_operand(im, 1, 2, 3, -1), 4);
}

static onnx_quantized matrix_of_qgemm(onnx_importer *im, int input, const char *transposes)
{
    const onnx_value *x = onnx_input(im, input);
    if (x->shape.rank != 2)
        onnx_fail(im, "%s is no matrix", onnx_describe(im, x));
    bool is_turned = onnx_integer(im, transposes, 0);
    onnx_quantized parts = onnx_read_operand(im, input, input + 1, input + 2, (input > 0) != is_turned);
    return is_turned ? onnx_transposed(im, parts) : parts;
}

static onnx_value *import_qgemm(onnx_importer *im)
{
    onnx_quantized left = matrix_of_qgemm(im, 0, "transA"), right = matrix_of_qgemm(im, 3, "transB");
    onnx_value *sums = onnx_add_bias(im, integer_product(im, left, right), onnx_optional_input(im, 6));
    const onnx_value *unit = onnx_unit_of_sums(im, left.scale, right.scale);
    double alpha = onnx_real(im, "alpha", 1);
    if (alpha != 1)
        unit = onnx_define(im, ONNX_F32, &unit->shape, "%s * %s", unit->text, onnx_real_text(im, alpha));
    if (!onnx_optional_input(im, 7) && !onnx_optional_input(im, 8))
        return onnx_sums_in_reals(im, sums, unit, ONNX_F32);
    return onnx_requantize(im, sums, unit, 7, -2);
}

const onnx_operator onnx_integer_product_operators[] = {
    {"MatMulInteger", import_matmul_integer, ONNX_BYTES, 4},
    {"QLinearMatMul", import_qlinear_matmul, ONNX_BYTES, 8},
    {0},
};

const onnx_operator onnx_microsoft_product_operators[] = {
    {"MatMulIntegerToFloat", import_matmul_integer_to_float, ONNX_BYTES, 7},
    {"DynamicQuantizeMatMul", import_dynamic_quantize_matmul, 1 << ONNX_F32, 5},
    {"QGemm", import_qgemm, ONNX_BYTES, 9},
    {0},
};
