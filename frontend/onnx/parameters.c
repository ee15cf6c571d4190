/* Scales and zero points: reading them, lining them up with their tensor, and listing them for the manifest. */
#include "frontend/onnx/quantization.h"

#include <math.h>
#include <string.h>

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

bool onnx_is_one_element(const onnx_importer *im, const onnx_value *value)
{
    return !value || ptoc_equals_int(onnx_count(im, &value->shape), 1);
}

void onnx_record(onnx_importer *im, const char *tensor, onnx_type type, onnx_quantized given, int64_t axis,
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
    bool is_whole = onnx_is_one_element(im, given.scale) && onnx_is_one_element(im, given.zero_point);
    if (!entry->scale.name && !entry->scale.values.count)
        *entry = (ptoc_quantization){tensor,
                                     onnx_type_name(im->context, type),
                                     parameter_of(im, given.scale),
                                     parameter_of(im, given.zero_point),
                                     is_whole ? -1 : (int)axis,
                                     block_size};
}

static void check_blocks(onnx_importer *im, const onnx_value *part, const onnx_value *x, int axis, int64_t block_size)
{
    onnx_shape blocks = x->shape;
    const ptoc_extent *size = x->shape.sizes[axis];
    blocks.sizes[axis] = ptoc_ceil_div_int(size, block_size);
    bool fits = part->shape.rank == blocks.rank;
    if (fits && ptoc_is_constant(size))
        fits = onnx_require_equal(im, part->shape.sizes[axis], blocks.sizes[axis]);
    else if (fits)
        fits = onnx_require_le(im, size, ptoc_mul_int(part->shape.sizes[axis], block_size));
    if (!fits)
        onnx_fail(im, "%s in blocks of %lld along axis %d needs parameters of shape %s, but has %s",
                  onnx_describe(im, x), (long long)block_size, axis, onnx_shape_text(im, &blocks),
                  onnx_describe(im, part));
    blocks.sizes[axis] = part->shape.sizes[axis];
    onnx_check_broadcasts_to(im, part, &blocks);
}

static onnx_shape split_axis(onnx_importer *im, const onnx_shape *whole, int axis, const ptoc_extent *blocks,
                             int64_t size)
{
    onnx_shape shape = onnx_axes_between(whole, 0, axis);
    onnx_append_axis(im, &shape, blocks);
    onnx_append_axis(im, &shape, ptoc_int(im->context, size));
    for (int later = axis + 1; later < whole->rank; later++)
        onnx_append_axis(im, &shape, whole->sizes[later]);
    return shape;
}

static onnx_value *for_each_block(onnx_importer *im, onnx_value *part, int axis)
{
    if (!part || !part->shape.rank)
        return part;
    onnx_shape shape = split_axis(im, &part->shape, axis, part->shape.sizes[axis], 1);
    return onnx_define(im, part->type, &shape, "%s.unsqueeze(%d)", part->text, axis + 1);
}

static onnx_value *for_each_element(onnx_importer *im, onnx_value *part, int axis, int64_t block_size,
                                    const ptoc_extent *size)
{
    if (!part || !part->shape.rank)
        return part;
    onnx_shape longer = part->shape;
    longer.sizes[axis] = ptoc_mul_int(longer.sizes[axis], block_size);
    part = onnx_define(im, part->type, &longer, "repeat_interleave(%s, %lld, dim=%d)", part->text,
                       (long long)block_size, axis);
    return onnx_slice_axis(im, part, axis, ptoc_int(im->context, 0), size, 1);
}

static onnx_quantized align_blocks(onnx_importer *im, onnx_quantized given, int axis, int64_t block_size)
{
    onnx_value *x = given.tensor;
    const onnx_value *both[] = {given.scale, given.zero_point};
    const ptoc_extent *size = x->shape.sizes[axis], *blocks = ptoc_ceil_div_int(size, block_size);
    bool are_whole = x->shape.rank < ONNX_MAX_RANK && ptoc_mul_int(blocks, block_size) == size;
    for (int i = 0; i < PTOC_COUNT(both); i++) {
        if (onnx_is_one_element(im, both[i]))
            continue;
        check_blocks(im, both[i], x, axis, block_size);
        are_whole &= both[i]->shape.sizes[axis] == blocks;
    }
    if (!are_whole)
        return (onnx_quantized){x, for_each_element(im, given.scale, axis, block_size, size),
                                for_each_element(im, given.zero_point, axis, block_size, size)};
    onnx_shape split = split_axis(im, &x->shape, axis, blocks, block_size);
    return (onnx_quantized){onnx_reshape(im, x, &split), for_each_block(im, given.scale, axis),
                            for_each_block(im, given.zero_point, axis)};
}

static onnx_value *along_axis(onnx_importer *im, onnx_value *part, const onnx_shape *shape, int axis)
{
    if (part && part->shape.rank == 1) {
        onnx_shape spread = {shape->rank};
        for (int i = 0; i < spread.rank; i++)
            spread.sizes[i] = i == axis ? part->shape.sizes[0] : ptoc_int(im->context, 1);
        part = onnx_reshape(im, part, &spread);
    }
    if (part)
        onnx_check_broadcasts_to(im, part, shape);
    return part;
}

static onnx_value *scalar_if_one(onnx_importer *im, onnx_value *part)
{
    return part && onnx_is_one_element(im, part) ? onnx_reshape(im, part, &(onnx_shape){0}) : part;
}

onnx_quantized onnx_align(onnx_importer *im, onnx_quantized given, int64_t axis, int64_t block_size)
{
    if (block_size < 0 || block_size > INT32_MAX)
        onnx_fail(im, "'block_size' cannot be %lld", (long long)block_size);
    onnx_quantized parts = {given.tensor, scalar_if_one(im, given.scale), scalar_if_one(im, given.zero_point)};
    if (onnx_is_one_element(im, parts.scale) && onnx_is_one_element(im, parts.zero_point))
        return parts;
    const onnx_shape *shape = &parts.tensor->shape;
    int own_axis = onnx_axis(im, axis, shape->rank);
    if (block_size)
        return align_blocks(im, parts, own_axis, block_size);
    return (onnx_quantized){parts.tensor, along_axis(im, parts.scale, shape, own_axis),
                            along_axis(im, parts.zero_point, shape, own_axis)};
}

onnx_quantized onnx_read_operand(onnx_importer *im, int input, int scale, int zero_point, int axis)
{
    onnx_value *x = onnx_expect(im, onnx_input(im, input), ONNX_BYTES);
    onnx_quantized given = {x, scale == ONNX_ABSENT ? NULL : onnx_expect(im, onnx_input(im, scale), ONNX_FLOATS),
                            onnx_expect(im, onnx_optional_input(im, zero_point), 1U << x->type)};
    onnx_record(im, im->node->inputs[input], x->type, given, axis < 0 ? axis + x->shape.rank : axis, 0);
    return onnx_align(im, given, axis, 0);
}

onnx_quantized onnx_read_result(onnx_importer *im, onnx_value *reals, int scale, int axis, onnx_type otherwise)
{
    onnx_quantized given = {reals, onnx_expect(im, onnx_input(im, scale), ONNX_FLOATS),
                            onnx_expect(im, onnx_optional_input(im, scale + 1), ONNX_BYTES)};
    onnx_record(im, im->node->outputs[0], given.zero_point ? given.zero_point->type : otherwise, given,
                axis < 0 ? axis + reals->shape.rank : axis, 0);
    given.zero_point = given.zero_point ? given.zero_point : onnx_number(im, otherwise, 0);
    return onnx_align(im, given, axis, 0);
}

static onnx_value *transposed_part(onnx_importer *im, onnx_value *part)
{
    return part && part->shape.rank == 2 ? onnx_swap_last_axes(im, part) : part;
}

onnx_quantized onnx_transposed(onnx_importer *im, onnx_quantized parts)
{
    return (onnx_quantized){transposed_part(im, parts.tensor), transposed_part(im, parts.scale),
                            transposed_part(im, parts.zero_point)};
}

/* A weight stays one, even if its elements are all the same. */
static bool is_whole_number(const onnx_importer *im, const onnx_value *zero_point, int64_t *number)
{
    *number = 0;
    if (!zero_point)
        return true;
    if (!zero_point->elements || !zero_point->expression)
        return false;
    for (int i = 0; i < onnx_known_count(im, &zero_point->shape); i++) {
        onnx_element element = zero_point->elements[i];
        if (element.integer ? !ptoc_is_constant(element.integer) : element.real != 0)
            return false;
        if (element.integer != zero_point->elements[0].integer)
            return false;
        *number = element.integer ? element.integer->min : 0;
    }
    return true;
}

onnx_value *onnx_shifted_zero_point(onnx_importer *im, const onnx_value *zero_point, int shift)
{
    int64_t number;
    if (is_whole_number(im, zero_point, &number))
        return onnx_number(im, ONNX_I32, number + shift);
    if (zero_point->centered && shift == -ONNX_U8_OFFSET)
        return zero_point->centered;
    return onnx_define(im, ONNX_I32, &zero_point->shape, "%s.to(i32) + %d", zero_point->text, shift);
}

onnx_quantized onnx_in_i8(onnx_importer *im, onnx_quantized parts)
{
    onnx_value *x = parts.tensor;
    if (x->type != ONNX_U8)
        return (onnx_quantized){onnx_cast(im, x, ONNX_I8), parts.scale, parts.zero_point};
    return (onnx_quantized){x->centered ? x->centered : onnx_center(im, x), parts.scale,
                            onnx_shifted_zero_point(im, parts.zero_point, -ONNX_U8_OFFSET)};
}

const char *onnx_zero_point_term(onnx_importer *im, const char *sign, const onnx_value *zero_point)
{
    int64_t number;
    if (is_whole_number(im, zero_point, &number))
        return number ? ptoc_format(im->context, " %s %lld", sign, (long long)number) : "";
    bool is_real = onnx_is_among(zero_point->type, ONNX_FLOATS | ONNX_SMALL_FLOATS);
    return ptoc_format(im->context, " %s %s.to(%s)", sign, zero_point->text, is_real ? "f32" : "i32");
}
