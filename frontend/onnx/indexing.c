/* Operators that pick elements by index. */
#include "frontend/onnx/importer.h"

typedef const ptoc_extent *extent;

/* Test data for an input must stay within every axis that it indexes. */
static onnx_value *indices_into(onnx_importer *im, extent size)
{
    onnx_value *indices = onnx_expect(im, onnx_input(im, 1), 1 << ONNX_I32 | 1 << ONNX_I64),
               *input = indices->drawn_from;
    if (input)
        input->index_limit = input->index_limit && input->index_limit->min < size->min ? input->index_limit : size;
    return indices;
}

static extent position_within(onnx_importer *im, extent index, extent size)
{
    extent position = index->max < 0 && index->min >= -size->max ? ptoc_add(index, size) : index;
    if (position->min >= size->max || !onnx_require_le(im, ptoc_int(im->context, 0), position) ||
        !onnx_require_le(im, ptoc_add_int(position, 1), size))
        onnx_fail(im, "the index %s is outside an axis of %s", ptoc_extent_string(index), ptoc_extent_string(size));
    return position;
}

/* Only from a vector, which is what shapes are. */
static onnx_value *fold_gather(onnx_importer *im, onnx_value *result, const onnx_value *x, const onnx_value *indices)
{
    if (!x->elements || !indices->elements || x->shape.rank != 1)
        return result;
    int count = onnx_known_count(im, &indices->shape);
    onnx_element *elements = ptoc_new_array(im->context, onnx_element, count + 1);
    for (int i = 0; i < count; i++) {
        if (!ptoc_is_constant(indices->elements[i].integer))
            return result;
        elements[i] = x->elements[position_within(im, indices->elements[i].integer, x->shape.sizes[0])->min];
    }
    return onnx_set_elements(im, result, elements);
}

onnx_value *onnx_gather(onnx_importer *im, onnx_value *x, int axis)
{
    const onnx_value *indices = indices_into(im, x->shape.sizes[axis]);
    onnx_shape shape = onnx_axes_between(&x->shape, 0, axis);
    for (int i = 0; i < indices->shape.rank; i++)
        onnx_append_axis(im, &shape, indices->shape.sizes[i]);
    for (int i = axis + 1; i < x->shape.rank; i++)
        onnx_append_axis(im, &shape, x->shape.sizes[i]);
    if (onnx_is_one_number(im, indices)) {
        extent position = position_within(im, indices->elements[0].integer, x->shape.sizes[axis]);
        return onnx_reshape(im, onnx_slice_axis(im, x, axis, position, ptoc_int(im->context, 1), 1), &shape);
    }
    onnx_value *result = axis ? onnx_define(im, x->type, &shape, "index_select(%s, %d, %s.flatten()).reshape(%s)",
                                            x->text, axis, indices->text, onnx_shape_text(im, &shape))
                              : onnx_define(im, x->type, &shape, "%s[%s]", x->text, indices->text);
    return fold_gather(im, result, x, indices);
}

static onnx_value *import_gather(onnx_importer *im)
{
    onnx_value *x = onnx_input(im, 0);
    int axis = onnx_axis(im, onnx_integer(im, "axis", 0), x->shape.rank);
    onnx_value *result = onnx_gather(im, x, axis);
    if (x->centered && !result->elements)
        result->centered = onnx_gather(im, x->centered, axis);
    return result;
}

static onnx_value *import_gather_elements(onnx_importer *im)
{
    const onnx_value *x = onnx_input(im, 0);
    int axis = onnx_axis(im, onnx_integer(im, "axis", 0), x->shape.rank);
    const onnx_value *indices = indices_into(im, x->shape.sizes[axis]);
    bool fits = indices->shape.rank == x->shape.rank;
    for (int other = 0; fits && other < x->shape.rank; other++)
        fits = other == axis || onnx_require_le(im, indices->shape.sizes[other], x->shape.sizes[other]);
    if (!fits)
        onnx_fail(im, "%s cannot index %s", onnx_describe(im, indices), onnx_describe(im, x));
    return onnx_define(im, x->type, &indices->shape, "gather(%s, %d, %s)", x->text, axis, indices->text);
}

static onnx_value *import_trilu(onnx_importer *im)
{
    const onnx_value *x = onnx_input(im, 0);
    onnx_value *diagonal = onnx_expect(im, onnx_optional_input(im, 1), ONNX_INTEGERS);
    onnx_axis(im, -2, x->shape.rank);
    /* A diagonal beyond the matrix keeps all or nothing, and a huge one would overflow the sum with a row's index. */
    const ptoc_extent *known = diagonal && onnx_is_one_number(im, diagonal) ? diagonal->elements[0].integer : NULL;
    int64_t rows = x->shape.sizes[x->shape.rank - 2]->max, columns = x->shape.sizes[x->shape.rank - 1]->max;
    if (known && (known->min > columns || known->max < -rows))
        known = ptoc_int(im->context, known->min > columns ? columns : -rows);
    const char *offset = !diagonal ? "0"
                         : known   ? ptoc_extent_string(known)
                                   : onnx_reshape(im, diagonal, &(onnx_shape){0})->text;
    return onnx_define(im, x->type, &x->shape, "%s(%s, %s)", onnx_integer(im, "upper", 1) ? "triu" : "tril", x->text,
                       offset);
}

const onnx_operator onnx_indexing_operators[] = {
    {"Gather", import_gather, ONNX_ANY, 2},
    {"GatherElements", import_gather_elements, ONNX_ANY, 2},
    {"Trilu", import_trilu, ONNX_NUMBERS | ONNX_BOOLS, 2},
    {0},
};
