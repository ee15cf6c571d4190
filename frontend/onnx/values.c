/* Values: their types and shapes, and how the program spells them. */
#include "frontend/onnx/importer.h"

#include "frontend/pto/proofs.h"
#include "frontend/writer/phrases.h"
#include "ir/graph/arithmetic.h"

#include <string.h>

onnx_value *onnx_new_value(onnx_importer *im, onnx_type type, const onnx_shape *shape)
{
    /* With axes of 0 left out, so that no part of a shape can overflow either. */
    const int64_t limit = INT64_C(1) << ONNX_MAX_SIZE_BITS;
    const ptoc_extent *count = ptoc_int(im->context, 1);
    for (int axis = 0; axis < shape->rank; axis++) {
        const ptoc_extent *size = shape->sizes[axis];
        if (ptoc_equals_int(size, 0))
            continue;
        bool may_be_empty = im->may_clamp && size->min < 1 && pto_is_never_negative(size);
        if (!may_be_empty && !onnx_require_le(im, ptoc_int(im->context, im->may_clamp ? 0 : 1), size))
            onnx_fail(im, "the shape %s has a size that is not always positive", onnx_shape_text(im, shape));
        im->has_clamped |= may_be_empty;
        if ((double)count->min * (double)size->min > (double)limit ||
            !onnx_require_at_most(im, count = ptoc_mul(count, size), limit))
            onnx_fail(im, "a tensor of shape %s can have more than 2^%d elements", onnx_shape_text(im, shape),
                      ONNX_MAX_SIZE_BITS);
    }
    onnx_value *value = ptoc_new(im->context, onnx_value);
    *value = (onnx_value){
        .node = im->node, .type = type, .shape = *shape, .text = ptoc_format(im->context, "$%d", im->values.all.count)};
    ptoc_push(im->context, &im->values.all, value);
    return value;
}

onnx_value *onnx_define(onnx_importer *im, onnx_type type, const onnx_shape *shape, const char *format, ...)
{
    onnx_value *value = onnx_new_value(im, type, shape);
    ptoc_text expression = {.context = im->context};
    va_list arguments;
    va_start(arguments, format);
    ptoc_vprint(&expression, format, arguments);
    va_end(arguments);
    value->expression = onnx_is_empty(shape) ? onnx_empty_text(im, value) : ptoc_text_string(&expression);
    return value;
}

onnx_value *onnx_number(onnx_importer *im, onnx_type type, int64_t integer)
{
    onnx_element *element = ptoc_new(im->context, onnx_element);
    *element = onnx_integer_element(im->context, integer);
    return onnx_set_elements(im, onnx_new_value(im, type, &(onnx_shape){0}), element);
}

const char *onnx_empty_text(const onnx_importer *im, const onnx_value *value)
{
    if (!onnx_is_empty(&value->shape))
        return NULL;
    return ptoc_format(im->context, "zeros(%s, %s)", onnx_shape_text(im, &value->shape), onnx_dtype(value->type));
}

void onnx_append_axis(onnx_importer *im, onnx_shape *shape, const ptoc_extent *size)
{
    if (shape->rank == ONNX_MAX_RANK)
        onnx_fail(im, "a tensor has more axes than the limit of %d", ONNX_MAX_RANK);
    if (size->max < 0 || size->min > INT64_C(1) << ONNX_MAX_SIZE_BITS)
        onnx_fail(im, "an axis cannot have the length %s", ptoc_extent_string(size));
    shape->sizes[shape->rank++] = size;
}

onnx_shape onnx_axes_between(const onnx_shape *shape, int first, int end)
{
    onnx_shape part = {0};
    for (int axis = first; axis < end; axis++)
        part.sizes[part.rank++] = shape->sizes[axis];
    return part;
}

const ptoc_extent *onnx_count(const onnx_importer *im, const onnx_shape *shape)
{
    const ptoc_extent *count = ptoc_int(im->context, 1);
    for (int axis = 0; axis < shape->rank; axis++)
        count = ptoc_mul(count, shape->sizes[axis]);
    return count;
}

bool onnx_is_empty(const onnx_shape *shape)
{
    for (int axis = 0; axis < shape->rank; axis++)
        if (ptoc_equals_int(shape->sizes[axis], 0))
            return true;
    return false;
}

onnx_shape onnx_broadcast(onnx_importer *im, const onnx_shape *a, const onnx_shape *b)
{
    onnx_shape result = a->rank >= b->rank ? *a : *b;
    for (int back = 1; back <= a->rank && back <= b->rank; back++) {
        const ptoc_extent *left = a->sizes[a->rank - back], *right = b->sizes[b->rank - back];
        if (!ptoc_equals_int(left, 1) && !ptoc_equals_int(right, 1) && !onnx_require_equal(im, left, right))
            onnx_fail(im, "cannot broadcast %s with %s", onnx_shape_text(im, a), onnx_shape_text(im, b));
        result.sizes[result.rank - back] = ptoc_equals_int(left, 1) ? right : left;
    }
    return result;
}

void onnx_check_broadcasts_to(onnx_importer *im, const onnx_value *value, const onnx_shape *shape)
{
    bool fits = value->shape.rank <= shape->rank;
    for (int back = 1; fits && back <= value->shape.rank; back++) {
        const ptoc_extent *size = value->shape.sizes[value->shape.rank - back];
        fits = ptoc_equals_int(size, 1) || onnx_require_equal(im, size, shape->sizes[shape->rank - back]);
    }
    if (!fits)
        onnx_fail(im, "cannot broadcast %s to %s", onnx_describe(im, value), onnx_shape_text(im, shape));
}

const char *onnx_shape_text(const onnx_importer *im, const onnx_shape *shape)
{
    ptoc_text sizes = {.context = im->context};
    for (int axis = 0; axis < shape->rank; axis++)
        ptoc_print(&sizes, "%s%s", axis ? ", " : "", ptoc_extent_string(shape->sizes[axis]));
    return ptoc_format(im->context, "[%s]", ptoc_text_string(&sizes));
}

const char *onnx_axes_text(const onnx_importer *im, unsigned axes)
{
    onnx_shape list = {0};
    for (int axis = 0; axis < ONNX_MAX_RANK; axis++)
        if (axes >> axis & 1)
            list.sizes[list.rank++] = ptoc_int(im->context, axis);
    return list.rank == 1 ? ptoc_extent_string(list.sizes[0]) : onnx_shape_text(im, &list);
}

const char *onnx_describe(const onnx_importer *im, const onnx_value *value)
{
    const char *type =
        ptoc_format(im->context, "%s%s", onnx_type_name(im->context, value->type), onnx_shape_text(im, &value->shape));
    return value->name ? ptoc_format(im->context, "'%s' (%s)", value->name, type) : type;
}

const char *onnx_real_text(const onnx_importer *im, double real)
{
    const char *text = pto_float_text(im->context, real);
    return strpbrk(text, ".en") ? text : ptoc_format(im->context, "%s.0", text);
}

const char *onnx_extreme_text(const onnx_importer *im, onnx_type type, bool is_largest)
{
    if (onnx_is_among(type, ONNX_FLOATS))
        return is_largest ? "inf" : "-inf";
    ptoc_dtype dtype = onnx_language_type(type);
    return ptoc_format(im->context, "%lld",
                       (long long)(is_largest ? ptoc_integer_max(dtype) : ptoc_integer_min(dtype)));
}

onnx_element onnx_integer_element(ptoc_context *context, int64_t value)
{
    int excess = (value == INT64_MAX) - (value == INT64_MIN);
    return (onnx_element){.integer = ptoc_int(context, value - excess), .excess = excess};
}

int64_t onnx_constant_of(onnx_element element)
{
    return element.integer->min + element.excess;
}

const char *onnx_element_text(const onnx_importer *im, onnx_type type, onnx_element element)
{
    if (!element.integer)
        return onnx_real_text(im, element.real);
    const ptoc_extent *integer = element.integer;
    if (ptoc_is_constant(integer) && type == ONNX_BOOL)
        return integer->min ? "True" : "False";
    if (ptoc_is_constant(integer))
        return ptoc_format(im->context, "%lld", (long long)integer->min + element.excess);
    return ptoc_format(im->context, ptoc_as_symbol(integer) ? "%s" : "(%s)", ptoc_extent_string(integer));
}

bool onnx_is_one_number(const onnx_importer *im, const onnx_value *value)
{
    return value->elements && onnx_known_count(im, &value->shape) == 1;
}

const char *onnx_operand(const onnx_importer *im, const onnx_value *value, const onnx_value *beside)
{
    bool is_bare = onnx_is_one_number(im, value) && !onnx_is_one_number(im, beside) &&
                   onnx_is_among(value->type, ONNX_NUMBERS) && value->shape.rank <= beside->shape.rank;
    return is_bare ? onnx_element_text(im, value->type, value->elements[0]) : value->text;
}
