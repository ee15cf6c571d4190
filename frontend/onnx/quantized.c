/* Quantised operators. Every rounding of ONNX's reference is written as a cast, so integer results are the same. */
#include "frontend/onnx/importer.h"

#include <limits.h>
#include <math.h>
#include <string.h>

/* The reference multiplies in float64. An f32 product rounds the same way unless it lands on a half, and there the sign
 * of its error decides. Dekker's method gives that error exactly. */
const char onnx_requantize_source[] =
    "fn upper_half(x) {\n"
    "  spread = (x * 4097).to(f32)\n"
    "  return spread - (spread - x).to(f32)\n"
    "}\n"
    "\n"
    "# round(sums * factor), as if the product were exact.\n"
    "fn requantize(sums, factor) {\n"
    "  x = sums.to(f32)\n"
    "  rough = (x * factor).to(f32)\n"
    "  a, b = upper_half(x), upper_half(factor)\n"
    "  error = a * b - rough + a * (factor - b) + (x - a) * b + (x - a) * (factor - b)\n"
    "  error = error + (sums - x.to(i32)).to(f32) * factor\n"
    "  near = (rough + error).to(f32)\n"
    "  error = rough - near + error\n"
    "  on_half = (abs(near - round(near)) == 0.5) & (error != 0)\n"
    "  return where(on_half, floor(near) + (error > 0), round(near))\n"
    "}\n";

static ptoc_parameter parameter_of(const onnx_importer *im, const onnx_value *value)
{
    ptoc_parameter parameter = {0};
    for (int i = 0; value && value->elements && i < onnx_known_count(im, &value->shape); i++) {
        onnx_element element = value->elements[i];
        if (element.integer ? !ptoc_is_constant(element.integer) : !isfinite(element.real))
            return (ptoc_parameter){.name = value->name};
        ptoc_push(im->context, &parameter.values, element.integer ? (double)element.integer->min : element.real);
    }
    parameter.name = value && !value->elements ? value->name : NULL;
    return parameter;
}

static bool is_one_element(const onnx_importer *im, const onnx_value *value)
{
    return !value || ptoc_equals_int(onnx_count(im, &value->shape), 1);
}

static void record(onnx_importer *im, const char *tensor, onnx_type type, onnx_quantized parts, int64_t axis,
                   int64_t block_size)
{
    ptoc_quantizations *all = &im->values.quantizations;
    void **slot = ptoc_map_slot(im->context, &im->values.quantized_names, tensor, strlen(tensor));
    if (!*slot) {
        *slot = memcpy(ptoc_new(im->context, int), &all->count, sizeof all->count);
        ptoc_push(im->context, all, (ptoc_quantization){0});
    }
    /* MatMulInteger knows only the zero point. */
    ptoc_quantization *entry = &all->items[*(int *)*slot];
    bool is_whole = is_one_element(im, parts.scale) && is_one_element(im, parts.zero_point);
    if (!entry->scale.name && !entry->scale.values.count)
        *entry = (ptoc_quantization){tensor,
                                     onnx_type_name(im->context, type),
                                     parameter_of(im, parts.scale),
                                     parameter_of(im, parts.zero_point),
                                     is_whole ? -1 : (int)axis,
                                     block_size};
}

/* A scale or a zero point, in a shape that broadcasts against `shape`. */
static onnx_value *along_axis(onnx_importer *im, onnx_value *part, const onnx_shape *shape, int64_t given_axis,
                              int64_t block_size)
{
    if (is_one_element(im, part))
        return part ? onnx_reshape(im, part, &(onnx_shape){0}) : NULL;
    int axis = onnx_axis(im, given_axis, shape->rank);
    if (block_size > 0 && block_size <= INT32_MAX && part->shape.rank == shape->rank) {
        onnx_shape longer = part->shape;
        longer.sizes[axis] = ptoc_mul_int(longer.sizes[axis], block_size);
        if (!onnx_require_le(im, shape->sizes[axis], longer.sizes[axis]))
            onnx_fail(im, "%s has too few blocks", onnx_describe(im, part));
        part = onnx_define(im, part->type, &longer, "repeat_interleave(%s, %lld, dim=%d)", part->text,
                           (long long)block_size, axis);
        part = onnx_slice_axis(im, part, axis, ptoc_int(im->context, 0), shape->sizes[axis], 1);
    } else if (part->shape.rank == 1) {
        onnx_shape spread = {shape->rank};
        for (int i = 0; i < spread.rank; i++)
            spread.sizes[i] = i == axis ? part->shape.sizes[0] : ptoc_int(im->context, 1);
        part = onnx_reshape(im, part, &spread);
    }
    onnx_check_broadcasts_to(im, part, shape);
    return part;
}

/* In i32, and as the program holds it. NULL for 0. */
static const char *zero_point_text(onnx_importer *im, const onnx_value *zero_point, onnx_type type)
{
    if (zero_point && !(onnx_is_one_number(im, zero_point) && ptoc_is_constant(zero_point->elements[0].integer)))
        return onnx_define(im, ONNX_I32, &zero_point->shape, "%s.to(i32)", zero_point->text)->text;
    int64_t held = (zero_point ? zero_point->elements[0].integer->min : 0) - (type == ONNX_U8 ? ONNX_U8_OFFSET : 0);
    return held ? ptoc_format(im->context, "%lld", (long long)held) : NULL;
}

static onnx_value *saturated(onnx_importer *im, const onnx_value *whole, const onnx_value *zero_point, onnx_type type)
{
    const char *shift = zero_point_text(im, zero_point, type);
    return onnx_define(im, type, &whole->shape, "(%s%s%s).to(i8)", whole->text, shift ? " + " : "", shift ? shift : "");
}

static onnx_quantized read_parts(onnx_importer *im, const char *tensor, onnx_type type)
{
    const onnx_shape *shape = &onnx_input(im, 0)->shape;
    int64_t axis = onnx_integer(im, "axis", 1), block_size = onnx_integer(im, "block_size", 0);
    onnx_quantized given = {NULL, onnx_expect(im, onnx_input(im, 1), ONNX_FLOATS),
                            onnx_expect(im, onnx_optional_input(im, 2), 1U << type)};
    onnx_quantized parts = {NULL, along_axis(im, given.scale, shape, axis, block_size),
                            along_axis(im, given.zero_point, shape, axis, block_size)};
    record(im, tensor, type, given, axis < 0 ? axis + shape->rank : axis, block_size);
    return parts;
}

static onnx_type type_attribute(onnx_importer *im, const char *name, onnx_type otherwise, unsigned allowed)
{
    int64_t given = onnx_integer(im, name, 0);
    onnx_type type = given < 0 || given > INT_MAX ? 0 : given ? (onnx_type)given : otherwise;
    if (!onnx_is_among(type, allowed))
        onnx_fail(im, "the type %s is not supported here", onnx_type_name(im->context, type));
    return type;
}

static onnx_value *import_quantize(onnx_importer *im)
{
    const onnx_value *zero_point = onnx_optional_input(im, 2);
    onnx_attribute(im, "saturate");
    onnx_type type = type_attribute(im, "output_dtype", zero_point ? zero_point->type : ONNX_U8, ONNX_BYTES);
    onnx_quantized parts = read_parts(im, im->node->outputs[0], type);
    onnx_value *x = onnx_input(im, 0);
    onnx_type precision =
        type_attribute(im, "precision", x->type == parts.scale->type ? x->type : ONNX_F32, ONNX_FLOATS);
    const char *dtype = onnx_dtype(precision);
    const onnx_value *steps = onnx_define(im, precision, &x->shape, "round((%s.to(%s) / %s).to(%s))", x->text, dtype,
                                          onnx_cast(im, parts.scale, precision)->text, dtype);
    return saturated(im, steps, parts.zero_point, type);
}

static onnx_value *import_dequantize(onnx_importer *im)
{
    onnx_value *x = onnx_input(im, 0);
    onnx_quantized *parts = ptoc_new(im->context, onnx_quantized);
    *parts = read_parts(im, im->node->inputs[0], x->type);
    parts->integers = x;
    onnx_type type = type_attribute(im, "output_dtype", parts->scale->type, ONNX_FLOATS);
    const char *shift = zero_point_text(im, parts->zero_point, x->type);
    onnx_value *result = onnx_define(im, type, &x->shape, "((%s.to(f32)%s%s) * %s).to(%s)", x->text, shift ? " - " : "",
                                     shift ? shift : "", onnx_cast(im, parts->scale, ONNX_F32)->text, onnx_dtype(type));
    result->dequantized = x->type == ONNX_I32 ? NULL : parts;
    return result;
}

/* The cube multiplies the integers as they are, and sums along K make up for the zero points. */
static onnx_value *integer_product(onnx_importer *im, const onnx_quantized *left, const onnx_quantized *right)
{
    const onnx_value *a = left->integers, *b = right->integers;
    onnx_shape shape = onnx_product_shape(im, a, b);
    const char *a_zero = zero_point_text(im, left->zero_point, a->type),
               *b_zero = zero_point_text(im, right->zero_point, b->type);
    ptoc_text sum = {.context = im->context};
    const char *keeps = a->shape.rank > 1 && b->shape.rank > 1 ? "True" : "False";
    ptoc_print(&sum, "%s @ %s", a->text, b->text);
    if (a_zero)
        ptoc_print(&sum, " - %s * sum(%s, %d, %s).to(i32)", a_zero, b->text, b->shape.rank > 1 ? -2 : -1, keeps);
    if (b_zero)
        ptoc_print(&sum, " - %s * sum(%s.to(i32)%s%s, -1, %s).to(i32)", b_zero, a->text, a_zero ? " - " : "",
                   a_zero ? a_zero : "", keeps);
    return onnx_define(im, ONNX_I32, &shape, "%s", sum.data);
}

static bool is_same_along_k(const onnx_importer *im, const onnx_quantized *parts, int from_end)
{
    const onnx_value *both[] = {parts->scale, parts->zero_point};
    for (int i = 0; i < PTOC_COUNT(both); i++)
        if (!is_one_element(im, both[i]) &&
            (both[i]->shape.rank < 2 || !ptoc_equals_int(both[i]->shape.sizes[both[i]->shape.rank - from_end], 1)))
            return false;
    return true;
}

onnx_value *onnx_dequantized_product(onnx_importer *im, const onnx_value *a, const onnx_value *b)
{
    const onnx_quantized *left = a->dequantized, *right = b->dequantized;
    if (!left || !right || a->shape.rank < 2 || b->shape.rank < 2 || !is_same_along_k(im, left, 1) ||
        !is_same_along_k(im, right, 2))
        return NULL;
    const onnx_value *sums = integer_product(im, left, right);
    return onnx_define(im, a->type, &sums->shape, "promote(%s.to(f32) * %s * %s, %s)", sums->text, left->scale->text,
                       right->scale->text, onnx_dtype(a->type));
}

/* An operand of an integer product. Its parts hold for all of it, or for each row of the left or column of the right.
 */
static onnx_quantized read_operand(onnx_importer *im, int input, int scale, int zero_point, bool is_left)
{
    onnx_value *x = onnx_expect(im, onnx_input(im, input), ONNX_BYTES);
    onnx_quantized given = {x, scale < 0 ? NULL : onnx_expect(im, onnx_input(im, scale), ONNX_FLOATS),
                            onnx_expect(im, onnx_optional_input(im, zero_point), 1U << x->type)};
    int axis = x->shape.rank - (is_left ? 2 : 1);
    record(im, im->node->inputs[input], x->type, given, axis, 0);
    onnx_quantized parts = {x, along_axis(im, given.scale, &x->shape, axis, 0),
                            along_axis(im, given.zero_point, &x->shape, axis, 0)};
    bool has_vector = onnx_input(im, 0)->shape.rank < 2 || onnx_input(im, scale < 0 ? 1 : 3)->shape.rank < 2;
    if (!is_same_along_k(im, &parts, is_left ? 1 : 2) || (has_vector && !is_same_along_k(im, &parts, is_left ? 2 : 1)))
        onnx_fail(im, "the scale and zero point of %s must not vary along the summed axis, nor beside a vector",
                  onnx_describe(im, x));
    return parts;
}

static onnx_value *import_matmul_integer(onnx_importer *im)
{
    onnx_quantized left = read_operand(im, 0, -1, 2, true), right = read_operand(im, 1, -1, 3, false);
    return integer_product(im, &left, &right);
}

static onnx_value *import_qlinear_matmul(onnx_importer *im)
{
    onnx_quantized left = read_operand(im, 0, 1, 2, true), right = read_operand(im, 3, 4, 5, false);
    onnx_quantized given = {NULL, onnx_expect(im, onnx_input(im, 6), ONNX_FLOATS),
                            onnx_expect(im, onnx_input(im, 7), ONNX_BYTES)};
    const onnx_value *sums = integer_product(im, &left, &right);
    const onnx_value *scale = along_axis(im, given.scale, &sums->shape, -2, 0);
    record(im, im->node->outputs[0], given.zero_point->type, given, sums->shape.rank - 2, 0);
    const char *dtype = onnx_dtype(scale->type);
    const onnx_value *steps =
        onnx_define(im, ONNX_F32, &sums->shape, "requantize(%s, ((%s * %s).to(%s) / %s).to(%s).to(f32))", sums->text,
                    left.scale->text, right.scale->text, dtype, scale->text, dtype);
    im->values.needs_requantize = true;
    return saturated(im, steps, along_axis(im, given.zero_point, &sums->shape, -2, 0), given.zero_point->type);
}

const onnx_operator onnx_quantized_operators[] = {
    {"QuantizeLinear", import_quantize, ONNX_FLOATS | 1 << ONNX_I32, 3},
    {"DequantizeLinear", import_dequantize, ONNX_BYTES | 1 << ONNX_I32, 3},
    {"MatMulInteger", import_matmul_integer, ONNX_BYTES, 4},
    {"QLinearMatMul", import_qlinear_matmul, ONNX_BYTES, 8},
    {0},
};
