/* Operators that pick elements by index. */
#include "frontend/onnx/importer.h"

typedef const ptoc_extent *extent;

/* Test data for an input must stay within every axis that it indexes. */
onnx_value *onnx_indices(onnx_importer *im, int input, extent size)
{
    onnx_value *indices = onnx_expect(im, onnx_input(im, input), 1 << ONNX_I32 | 1 << ONNX_I64),
               *source = indices->drawn_from;
    if (size->max < 1 && !onnx_is_empty(&indices->shape))
        onnx_fail(im, "%s indexes an empty axis", onnx_describe(im, indices));
    if (source)
        source->index_limit = source->index_limit && source->index_limit->min < size->min ? source->index_limit : size;
    return indices;
}

void onnx_require_indexable(onnx_importer *im, extent size)
{
    if (!onnx_require_at_most(im, size, INT32_MAX))
        onnx_fail(im, "indices have 32 bits, but there can be %lld positions", (long long)size->max);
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
    const onnx_value *indices = onnx_indices(im, 1, x->shape.sizes[axis]);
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

onnx_value *onnx_element_indices(onnx_importer *im, const onnx_value *x, int axis)
{
    onnx_value *indices = onnx_indices(im, 1, x->shape.sizes[axis]);
    bool fits = indices->shape.rank == x->shape.rank;
    for (int other = 0; fits && other < x->shape.rank; other++)
        fits = other == axis || onnx_require_le(im, indices->shape.sizes[other], x->shape.sizes[other]);
    if (!fits)
        onnx_fail(im, "%s cannot index %s", onnx_describe(im, indices), onnx_describe(im, x));
    return indices;
}

static onnx_value *import_gather_elements(onnx_importer *im)
{
    const onnx_value *x = onnx_input(im, 0);
    int axis = onnx_axis(im, onnx_integer(im, "axis", 0), x->shape.rank);
    const onnx_value *indices = onnx_element_indices(im, x, axis);
    return onnx_define(im, x->type, &indices->shape, "gather(%s, %d, %s)", x->text, axis, indices->text);
}

static onnx_value *import_gather_nd(onnx_importer *im)
{
    const onnx_value *x = onnx_expect_rank(im, onnx_input(im, 0), 1, ONNX_MAX_RANK);
    const onnx_value *indices = onnx_expect_rank(im, onnx_input(im, 1), 1, ONNX_MAX_RANK);
    int last = indices->shape.rank - 1, batch = (int)onnx_bounded(im, "batch_dims", 0, 0, last);
    int64_t depth = onnx_fixed(im, indices->shape.sizes[last], "the length of an index");
    bool fits = depth >= 1 && depth <= x->shape.rank - batch;
    for (int axis = 0; fits && axis < batch; axis++)
        fits = onnx_require_equal(im, x->shape.sizes[axis], indices->shape.sizes[axis]);
    if (!fits)
        onnx_fail(im, "%s cannot index %s", onnx_describe(im, indices), onnx_describe(im, x));
    onnx_shape shape = onnx_axes_between(&indices->shape, 0, last),
               indexed = onnx_axes_between(&x->shape, 0, batch + (int)depth);
    onnx_require_indexable(im, onnx_count(im, &indexed));
    ptoc_text subscript = {.context = im->context};
    for (int axis = 0; axis < batch; axis++)
        ptoc_print(&subscript, "arange(%s)[:%.*s], ", ptoc_extent_string(x->shape.sizes[axis]), 6 * (last - 1 - axis),
                   ", None, None, None, None, None, None");
    for (int i = 0; i < depth; i++)
        ptoc_print(&subscript, "%s%s[..., %d]", i ? ", " : "", onnx_indices(im, 1, x->shape.sizes[batch + i])->text, i);
    for (int axis = indexed.rank; axis < x->shape.rank; axis++)
        onnx_append_axis(im, &shape, x->shape.sizes[axis]);
    return onnx_define(im, x->type, &shape, "%s[%s]", x->text, subscript.data);
}

static onnx_value *import_one_hot(onnx_importer *im)
{
    onnx_value *x = onnx_cast(im, onnx_input(im, 0), ONNX_I64), *depth = onnx_input(im, 1);
    const onnx_value *values = onnx_expect_shape(im, onnx_expect(im, onnx_input(im, 2), ONNX_NUMBERS | ONNX_BOOLS),
                                                 &(onnx_shape){1, {ptoc_int(im->context, 2)}});
    const onnx_value *count = onnx_cast(im, onnx_expect(im, depth, ONNX_NUMBERS), ONNX_I64);
    if (!onnx_is_one_number(im, count))
        onnx_fail(im, "'depth' must follow from constants and shapes, but is %s", onnx_describe(im, depth));
    int axis = onnx_axis(im, onnx_integer(im, "axis", -1), x->shape.rank + 1);
    onnx_shape shape = onnx_axes_between(&x->shape, 0, axis);
    onnx_append_axis(im, &shape, count->elements[0].integer);
    for (int later = axis; later < x->shape.rank; later++)
        onnx_append_axis(im, &shape, x->shape.sizes[later]);
    return onnx_define(im, values->type, &shape, "movedim(mark_class(%s, %s, %s), -1, %d)", x->text,
                       ptoc_extent_string(shape.sizes[axis]), values->text, axis);
}

static onnx_value *import_top_k(onnx_importer *im)
{
    const onnx_value *x = onnx_input(im, 0);
    int axis = onnx_axis(im, onnx_integer(im, "axis", -1), x->shape.rank);
    onnx_list k = onnx_required_list(im, "K", 1);
    if (k.count != 1 || k.items[0]->max < 0 || !onnx_require_le(im, k.items[0], x->shape.sizes[axis]))
        onnx_fail(im, "'K' must be one number, from 0 up to %s", ptoc_extent_string(x->shape.sizes[axis]));
    onnx_require_indexable(im, x->shape.sizes[axis]);
    onnx_integer(im, "sorted", 1); /* where any order will do, this one does */
    onnx_shape shape = x->shape;
    shape.sizes[axis] = k.items[0];
    const onnx_value *pair =
        onnx_define(im, x->type, &shape, "topk(%s, %s, dim=%d%s)", x->text, ptoc_extent_string(k.items[0]), axis,
                    onnx_integer(im, "largest", 1) ? "" : ", largest=False");
    onnx_bind_output(im, 1, onnx_define(im, ONNX_I64, &shape, "%s[1]", pair->text));
    return onnx_define(im, x->type, &shape, "%s[0]", pair->text);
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
    {"GatherND", import_gather_nd, ONNX_ANY, 2},
    {"OneHot", import_one_hot, ONNX_NUMBERS, 3},
    {"TopK", import_top_k, ONNX_NUMBERS, 2},
    {"Trilu", import_trilu, ONNX_NUMBERS | ONNX_BOOLS, 2},
    {0},
};
