/* onnxruntime's QLinear operators: each dequantises its operands, works in f32, and quantises the result. */
#include "frontend/onnx/quantization.h"
#include "frontend/onnx/windows.h"

#include <limits.h>

enum { PER_OPERAND = 3 }; /* a tensor, its scale and its zero point */

static void check_scalars(onnx_importer *im, int scale)
{
    for (int input = scale; input <= scale + 1; input++)
        if (!onnx_is_one_element(im, onnx_optional_input(im, input)))
            onnx_fail(im, "%s must have one element", onnx_describe(im, onnx_input(im, input)));
}

static onnx_value *operand_at(onnx_importer *im, int input)
{
    check_scalars(im, input + 1);
    return onnx_dequantize(im, onnx_read_operand(im, input, input + 1, input + 2, 0), ONNX_F32);
}

/* Without a zero point, the result has the type of the input at `like`. */
static onnx_value *result_at(onnx_importer *im, onnx_value *reals, int scale, int like)
{
    check_scalars(im, scale);
    onnx_quantized parts = onnx_read_result(im, reals, scale, 0, onnx_input(im, like)->type);
    return onnx_quantize(im, parts, parts.zero_point->type);
}

static onnx_value *import_combination(onnx_importer *im)
{
    const onnx_value *a = operand_at(im, 0), *b = operand_at(im, PER_OPERAND);
    onnx_shape shape = onnx_broadcast(im, &a->shape, &b->shape);
    return result_at(im, onnx_define(im, ONNX_F32, &shape, "%s %s %s", a->text, im->op->spelling, b->text),
                     2 * PER_OPERAND, 0);
}

static onnx_value *import_sigmoid(onnx_importer *im)
{
    const onnx_value *x = operand_at(im, 0);
    return result_at(im, onnx_define(im, ONNX_F32, &x->shape, "sigmoid(%s)", x->text), PER_OPERAND, 0);
}

static onnx_value *import_leaky_relu(onnx_importer *im)
{
    const onnx_value *x = operand_at(im, 0);
    const char *slope = onnx_real_text(im, onnx_real(im, "alpha", 0.01F));
    return result_at(im, onnx_define(im, ONNX_F32, &x->shape, "leaky_relu(%s, %s)", x->text, slope), PER_OPERAND, 0);
}

static onnx_value *import_softmax(onnx_importer *im)
{
    if (!onnx_attribute(im, "opset"))
        onnx_fail(im, "'opset' is missing");
    int64_t opset = onnx_integer(im, "opset", 0);
    return result_at(im, onnx_softmax(im, operand_at(im, 0), opset), PER_OPERAND, 0);
}

static onnx_value *with_axis_moved(onnx_importer *im, onnx_value *x, int from, int to)
{
    int order[ONNX_MAX_RANK];
    for (int axis = 0, next = 0; axis < x->shape.rank; axis++) {
        next += next == from;
        order[axis] = axis == to ? from : next++;
    }
    return from == to ? x : onnx_permute(im, x, order);
}

static onnx_value *import_average_pool(onnx_importer *im)
{
    onnx_value *x = onnx_expect_rank(im, operand_at(im, 0), ONNX_FIRST_SPATIAL + 1, ONNX_MAX_RANK);
    int channels = onnx_integer(im, "channels_last", 0) ? x->shape.rank - 1 : 1;
    x = with_axis_moved(im, x, channels, 1);
    x = im->op->spelling ? onnx_global_pool(im, x, im->op->spelling) : onnx_average_pool(im, x);
    return result_at(im, with_axis_moved(im, x, 1, channels), PER_OPERAND, 0);
}

static onnx_value *import_where(onnx_importer *im)
{
    onnx_value *a = operand_at(im, 1), *b = operand_at(im, 1 + PER_OPERAND);
    return result_at(im, onnx_where(im, onnx_input(im, 0), a, b), 1 + 2 * PER_OPERAND, 1);
}

static onnx_value *import_concat(onnx_importer *im)
{
    enum { FIRST = 2 };
    if (im->node->n_inputs <= FIRST || im->node->n_inputs % PER_OPERAND != FIRST)
        onnx_fail(im, "it needs the result's scale and zero point, and then each tensor with its own");
    onnx_values pieces = {0};
    for (int input = FIRST; (size_t)input < im->node->n_inputs; input += PER_OPERAND)
        ptoc_push(im->context, &pieces, operand_at(im, input));
    return result_at(im, onnx_concat(im, &pieces, onnx_integer(im, "axis", 0)), 0, FIRST);
}

const onnx_operator onnx_qlinear_operators[] = {
    {"QLinearAdd", import_combination, ONNX_BYTES, 8, "+"},
    {"QLinearMul", import_combination, ONNX_BYTES, 8, "*"},
    {"QLinearSigmoid", import_sigmoid, ONNX_BYTES, 5},
    {"QLinearLeakyRelu", import_leaky_relu, ONNX_BYTES, 5},
    {"QLinearSoftmax", import_softmax, ONNX_BYTES, 5, "softmax"},
    {"QLinearAveragePool", import_average_pool, ONNX_BYTES, 5},
    {"QLinearGlobalAveragePool", import_average_pool, ONNX_BYTES, 5, "mean"},
    {"QLinearWhere", import_where, ONNX_BOOLS, 9},
    {"QLinearConcat", import_concat, ONNX_FLOATS, INT_MAX},
    {0},
};
