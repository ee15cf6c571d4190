/* How an argument of the kernel holds a value. Most hold it as it is. The exceptions:
 *
 * - A uint4 is declared as the i4 with the same bits.
 * - ONNX packs a 4-bit tensor flat, so with an odd last axis its rows share bytes. It is then declared as a vector.
 * - A uint8 weight is declared as the i8 that is 128 less, which the cube can load, unless it holds packed bits. */
#include "frontend/onnx/importer.h"

static const ptoc_extent *rounded_up_to_even(const ptoc_extent *size)
{
    return ptoc_mul_int(ptoc_ceil_div_int(size, 2), 2);
}

static bool has_even_rows(onnx_importer *im, const onnx_shape *shape)
{
    const ptoc_extent *row = shape->rank ? shape->sizes[shape->rank - 1] : ptoc_int(im->context, 1);
    if (ptoc_is_constant(row))
        return row->min % 2 == 0;
    return onnx_require_equal(im, row, ptoc_mul_int(ptoc_div(row, ptoc_int(im->context, 2)), 2));
}

onnx_argument onnx_argument_for(onnx_importer *im, const onnx_value *value, bool is_weight)
{
    onnx_argument argument = {value->type == ONNX_U4 ? ONNX_I4 : value->type, value->shape};
    if (is_weight && value->type == ONNX_U8 && !value->holds_bits)
        return (onnx_argument){ONNX_I8, value->shape, .is_centered = true};
    if (!onnx_is_among(value->type, ONNX_PACKED) || has_even_rows(im, &value->shape))
        return argument;
    const ptoc_extent *count = onnx_count(im, &value->shape);
    if (!ptoc_is_constant(count))
        onnx_fail(im,
                  "%s has two elements to a byte, so it needs an even last axis or a fixed shape; set its dims with -D",
                  onnx_describe(im, value));
    return (onnx_argument){argument.type, {1, {rounded_up_to_even(count)}}, .is_flat = true};
}

const void *onnx_weight_contents(onnx_importer *im, const onnx_value *stored)
{
    const uint8_t *bytes = onnx_contents(im, stored);
    if (stored->type != ONNX_BOOL && !onnx_argument_for(im, stored, true).is_centered)
        return bytes;
    size_t count = (size_t)onnx_count(im, &stored->shape)->min;
    int8_t *converted = ptoc_new_array(im->context, int8_t, count);
    for (size_t i = 0; i < count; i++)
        converted[i] = (int8_t)(stored->type == ONNX_U8 ? bytes[i] - ONNX_U8_OFFSET : bytes[i] != 0);
    return converted;
}

const char *onnx_load_text(onnx_importer *im, const onnx_value *value, const onnx_argument *argument, const char *name)
{
    const char *text = name;
    if (argument->is_centered)
        return ptoc_format(im->context, "(%s.view(u8) ^ %d)", name, ONNX_U8_OFFSET);
    if (argument->is_flat)
        text = ptoc_format(im->context, "%s[:%s].reshape(%s)", name, ptoc_extent_string(onnx_count(im, &value->shape)),
                           onnx_shape_text(im, &value->shape));
    if (value->type == ONNX_U4)
        text = ptoc_format(im->context, "(%s & 15).to(u8)", text);
    return text == name ? NULL : text;
}

const char *onnx_store_text(onnx_importer *im, const onnx_value *value, const onnx_argument *argument)
{
    const char *text = value->type == ONNX_U4 ? ptoc_format(im->context, "%s.to(i4)", value->text) : value->text;
    const ptoc_extent *count = onnx_count(im, &value->shape);
    if (argument->is_flat)
        text = ptoc_format(im->context, "%s.reshape([%s])", text, ptoc_extent_string(count));
    if (argument->is_flat && count->min % 2)
        text = ptoc_format(im->context, "cat([%s, zeros([1], %s)])", text, onnx_dtype(argument->type));
    return text == value->text ? NULL : text;
}
