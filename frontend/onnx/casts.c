/* Conversions between element types. */
#include "frontend/onnx/importer.h"

#include <string.h>

static onnx_value *cast_to_power_of_two(onnx_importer *im, const onnx_value *x, bool saturates)
{
    const char *mode = onnx_string(im, "round_mode", "up");
    const char *carry = !strcmp(mode, "up") ? "0x7fffff" : !strcmp(mode, "nearest") ? "0x400000" : "0";
    if (!carry[1] && strcmp(mode, "down") != 0)
        onnx_fail(im, "'round_mode' must be up, down or nearest");
    return onnx_define(im, ONNX_E8M0, &x->shape, "to_power_of_two(%s, %s, %s)", x->text, carry,
                       saturates ? "True" : "False");
}

/* In the language f8e4m3 always saturates, and f8e5m2 never does. 464 is the last number that rounds to 448. */
onnx_value *onnx_cast_to_small_float(onnx_importer *im, onnx_value *x, onnx_type type, bool saturates)
{
    x = onnx_cast(im, x, ONNX_F32);
    if (type == ONNX_E8M0)
        return cast_to_power_of_two(im, x, saturates);
    if (type == ONNX_F8E4M3 && !saturates)
        x = onnx_define(im, ONNX_F32, &x->shape, "where(abs(%s) > 464, nan, %s)", x->text, x->text);
    if (type == ONNX_F8E5M2 && saturates)
        x = onnx_define(im, ONNX_F32, &x->shape, "clamp(%s, -57344, 57344)", x->text);
    return onnx_define(im, type, &x->shape, "%s.to(%s)", x->text, onnx_dtype(type));
}

/* ONNX leaves open what a float that is out of range gives. Its reference gives 0. */
static onnx_value *cast_to_nibble(onnx_importer *im, onnx_value *x, onnx_type type)
{
    const onnx_value *whole = onnx_cast(im, x, ONNX_I32);
    const char *text = whole->text;
    if (onnx_is_among(x->type, ONNX_FLOATS | ONNX_SMALL_FLOATS))
        whole = onnx_define(im, ONNX_I32, &x->shape, "where((%s >= %d) & (%s <= %d), %s, 0)", text,
                            type == ONNX_U4 ? 0 : -8, text, type == ONNX_U4 ? 15 : 7, text);
    return onnx_define(im, type, &x->shape, type == ONNX_U4 ? "(%s & 15).to(u8)" : "%s.to(i4)", whole->text);
}

onnx_value *onnx_cast(onnx_importer *im, onnx_value *x, onnx_type type)
{
    if (x->type == type)
        return x;
    onnx_value *result = onnx_is_among(type, ONNX_NIBBLES)
                             ? cast_to_nibble(im, x, type)
                             : onnx_define(im, type, &x->shape, "%s.to(%s)", x->text, onnx_dtype(type));
    result->drawn_from = x->drawn_from;
    return onnx_fold(im, result, PTOC_OP_CAST, 1, &x);
}

onnx_value *onnx_center(onnx_importer *im, const onnx_value *x)
{
    return onnx_define(im, ONNX_I8, &x->shape, "(%s.to(i32) - %d).to(i8)", x->text, ONNX_U8_OFFSET);
}

static onnx_value *cast_input(onnx_importer *im, onnx_type type)
{
    onnx_value *x = onnx_input(im, 0);
    bool saturates = onnx_integer(im, "saturate", 1);
    onnx_attribute(im, "round_mode"); /* it concerns only float8e8m0 */
    if (!onnx_is_among(type, ONNX_ANY))
        onnx_fail(im, "a cast to %s is not supported", onnx_type_name(im->context, type));
    bool narrows = x->type != type && onnx_is_among(type, ONNX_SMALL_FLOATS);
    return narrows ? onnx_cast_to_small_float(im, x, type, saturates) : onnx_cast(im, x, type);
}

static onnx_value *import_cast(onnx_importer *im)
{
    return cast_input(im, onnx_type_attribute(im, "to", 0, ~0U));
}

static onnx_value *import_cast_like(onnx_importer *im)
{
    return cast_input(im, onnx_input(im, 1)->type);
}

const onnx_operator onnx_cast_operators[] = {
    {"Cast", import_cast, ONNX_ANY, 1},
    {"CastLike", import_cast_like, ONNX_ANY, 2},
    {0},
};
