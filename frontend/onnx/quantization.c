/* From real numbers to quantised ones, and back. Every rounding of ONNX's reference is written as a cast, so integer
 * results are the same. */
#include "frontend/onnx/quantization.h"

static onnx_value *saturated(onnx_importer *im, const onnx_value *steps, const onnx_value *zero_point, onnx_type type)
{
    return onnx_define(im, type, &steps->shape, type == ONNX_U4 ? "clamp(%s%s, 0, 15).to(%s)" : "(%s%s).to(%s)",
                       steps->text, onnx_zero_point_term(im, "+", zero_point), onnx_dtype(type));
}

onnx_value *onnx_saturate(onnx_importer *im, const onnx_value *steps, const onnx_value *zero_point, onnx_type type)
{
    onnx_value *result = saturated(im, steps, zero_point, type);
    if (type == ONNX_U8)
        result->centered = saturated(im, steps, onnx_shifted_zero_point(im, zero_point, -ONNX_U8_OFFSET), ONNX_I8);
    return result;
}

static onnx_value *quantize_in(onnx_importer *im, onnx_quantized parts, onnx_type type, onnx_type precision,
                               bool saturates)
{
    const onnx_shape *shape = &parts.tensor->shape;
    const char *dtype = onnx_dtype(precision);
    const onnx_value *ratio = onnx_define(im, precision, shape, "(%s.to(%s) / %s).to(%s)", parts.tensor->text, dtype,
                                          onnx_cast(im, parts.scale, precision)->text, dtype);
    if (!onnx_is_among(type, ONNX_SMALL_FLOATS))
        return onnx_saturate(im, onnx_define(im, precision, shape, "round(%s)", ratio->text), parts.zero_point, type);
    onnx_value *shifted =
        onnx_define(im, ONNX_F32, shape, "%s.to(f32)%s", ratio->text, onnx_zero_point_term(im, "+", parts.zero_point));
    return onnx_cast_to_small_float(im, shifted, type, saturates);
}

onnx_value *onnx_quantize(onnx_importer *im, onnx_quantized parts, onnx_type type)
{
    return quantize_in(im, parts, type, ONNX_F32, true);
}

onnx_value *onnx_dequantize(onnx_importer *im, onnx_quantized parts, onnx_type type)
{
    bool has_real_zero = parts.zero_point && onnx_is_among(parts.zero_point->type, ONNX_FLOATS);
    parts = parts.tensor->centered && !has_real_zero ? onnx_in_i8(im, parts) : parts;
    return onnx_define(im, type, &parts.tensor->shape, "((%s.to(f32)%s) * %s).to(%s)", parts.tensor->text,
                       onnx_zero_point_term(im, "-", parts.zero_point), onnx_cast(im, parts.scale, ONNX_F32)->text,
                       onnx_dtype(type));
}

static onnx_quantized read_parts(onnx_importer *im, const char *tensor, onnx_type type)
{
    int64_t axis = onnx_integer(im, "axis", 1), block_size = onnx_integer(im, "block_size", 0);
    onnx_quantized given = {onnx_input(im, 0), onnx_expect(im, onnx_input(im, 1), ONNX_FLOATS | 1 << ONNX_E8M0),
                            onnx_expect(im, onnx_optional_input(im, 2), 1U << type)};
    onnx_quantized parts = onnx_align(im, given, axis, block_size);
    onnx_record(im, tensor, type, given, axis < 0 ? axis + given.tensor->shape.rank : axis, block_size);
    return parts;
}

static onnx_value *import_quantize(onnx_importer *im)
{
    const onnx_value *x = onnx_input(im, 0), *zero_point = onnx_optional_input(im, 2);
    onnx_type type = onnx_type_attribute(im, "output_dtype", zero_point ? zero_point->type : ONNX_U8, ONNX_QUANTIZED);
    onnx_quantized parts = read_parts(im, im->node->outputs[0], type);
    onnx_type precision =
        onnx_type_attribute(im, "precision", x->type == parts.scale->type ? x->type : ONNX_F32, ONNX_FLOATS);
    return onnx_reshape(im, quantize_in(im, parts, type, precision, onnx_integer(im, "saturate", 1)), &x->shape);
}

static onnx_value *import_dequantize(onnx_importer *im)
{
    const onnx_value *x = onnx_input(im, 0);
    onnx_quantized *parts = ptoc_new(im->context, onnx_quantized);
    *parts = read_parts(im, im->node->inputs[0], x->type);
    onnx_type type = onnx_type_attribute(im, "output_dtype",
                                         parts->scale->type == ONNX_E8M0 ? ONNX_F32 : parts->scale->type, ONNX_FLOATS);
    onnx_value *result = onnx_reshape(im, onnx_dequantize(im, *parts, type), &x->shape);
    result->dequantized = parts->tensor == x ? parts : NULL;
    return result;
}

/* A range of nothing but 0 gets the scale 1, as in onnxruntime. */
onnx_quantized onnx_quantize_dynamically(onnx_importer *im, onnx_value *x)
{
    const onnx_shape scalar = {0};
    const onnx_value *low = onnx_define(im, ONNX_F32, &scalar, "clamp_max(amin(%s), 0)", x->text);
    const onnx_value *span = onnx_define(im, ONNX_F32, &scalar, "clamp_min(amax(%s), 0) - %s", x->text, low->text);
    onnx_value *scale =
        onnx_define(im, ONNX_F32, &scalar, "where(%s == 0, 1, (%s / 255).to(f32))", span->text, span->text);
    onnx_value *zero_point =
        onnx_define(im, ONNX_U8, &scalar, "round((-%s / %s).to(f32)).to(u8)", low->text, scale->text);
    return (onnx_quantized){onnx_quantize(im, (onnx_quantized){x, scale, zero_point}, ONNX_U8), scale, zero_point};
}

static onnx_value *import_dynamic_quantize(onnx_importer *im)
{
    onnx_quantized parts = onnx_quantize_dynamically(im, onnx_input(im, 0));
    onnx_bind_output(im, 1, parts.scale);
    onnx_bind_output(im, 2, parts.zero_point);
    return parts.tensor;
}

const onnx_operator onnx_quantization_operators[] = {
    {"QuantizeLinear", import_quantize, ONNX_FLOATS | 1 << ONNX_I32, 3},
    {"DequantizeLinear", import_dequantize, ONNX_QUANTIZED | 1 << ONNX_I32, 3},
    {"DynamicQuantizeLinear", import_dynamic_quantize, 1 << ONNX_F32, 1},
    {0},
};

const onnx_operator onnx_microsoft_quantization_operators[] = {
    {"QuantizeLinear", import_quantize, ONNX_FLOATS, 3},
    {"DequantizeLinear", import_dequantize, ONNX_QUANTIZED | 1 << ONNX_I32, 3},
    {0},
};
