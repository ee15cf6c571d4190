/* Operators that write elements by index. An index that is out of range is skipped. */
#include "frontend/onnx/importer.h"

typedef const ptoc_extent *extent;

typedef enum { REPLACE, ADD, MULTIPLY, MAXIMUM, MINIMUM, MEAN } combination;

static onnx_value *scatter_along(onnx_importer *im, const onnx_value *x, int axis, const char *indices,
                                 const onnx_value *updates, combination how)
{
    static const char *const reductions[] = {[ADD] = "sum", [MAXIMUM] = "amax", [MINIMUM] = "amin", [MEAN] = "mean"};
    if (how == REPLACE)
        return onnx_define(im, x->type, &x->shape, "scatter(%s, %d, %s, %s)", x->text, axis, indices, updates->text);
    /* The sums of a mean must not wrap. */
    const char *wide = how == MEAN && onnx_is_among(x->type, ONNX_INTEGERS) ? ".to(i64)" : "";
    onnx_value *result =
        onnx_define(im, *wide ? ONNX_I64 : x->type, &x->shape, "scatter_reduce(%s%s, %d, %s, %s, \"%s\")", x->text,
                    wide, axis, indices, updates->text, reductions[how]);
    return onnx_cast(im, result, x->type);
}

/* The data's first `depth` axes count its rows, and each position names one. */
static onnx_value *scatter_rows(onnx_importer *im, int depth, onnx_value *positions, onnx_value *updates,
                                combination how)
{
    onnx_value *x = onnx_input(im, 0);
    if (onnx_is_empty(&onnx_expect(im, updates, 1U << x->type)->shape))
        return x;
    onnx_shape outer = onnx_axes_between(&x->shape, 0, depth),
               inner = onnx_axes_between(&x->shape, depth, x->shape.rank);
    extent count = onnx_count(im, &positions->shape);
    onnx_shape table = {2, {onnx_count(im, &outer), onnx_count(im, &inner)}};
    onnx_require_indexable(im, how == REPLACE || how == ADD ? table.sizes[0] : onnx_count(im, &table));
    onnx_require_indexable(im, count);
    const onnx_value *rows = onnx_reshape(im, x, &table), *at = onnx_reshape(im, positions, &(onnx_shape){1, {count}});
    const onnx_value *source = onnx_reshape(im, updates, &(onnx_shape){2, {count, table.sizes[1]}});
    if (how > MULTIPLY) {
        const char *each =
            ptoc_format(im->context, "%s[:, None].expand(%s)", at->text, onnx_shape_text(im, &source->shape));
        return onnx_reshape(im, scatter_along(im, rows, 0, each, source, how), &x->shape);
    }
    if (how == MULTIPLY) /* the largest value that it makes must be within the limits too */
        onnx_new_value(im, x->type, &(onnx_shape){3, {count, table.sizes[0], table.sizes[1]}});
    const char *function = how == REPLACE ? "index_copy" : how == ADD ? "index_add" : "index_multiply";
    return onnx_reshape(
        im, onnx_define(im, x->type, &table, "%s(%s, 0, %s, %s)", function, rows->text, at->text, source->text),
        &x->shape);
}

static combination read_combination(onnx_importer *im)
{
    combination how = onnx_choice(im, "reduction", (const char *[]){"none", "add", "mul", "max", "min", "mean", NULL});
    onnx_expect(im, onnx_input(im, 0), how == REPLACE ? ONNX_ANY : ONNX_NUMBERS);
    return how;
}

/* `outer` may be NULL. */
static onnx_value *nested(onnx_importer *im, const onnx_value *outer, const onnx_value *index, extent length)
{
    if (!outer)
        return onnx_define(im, ONNX_I32, &index->shape, "from_start(%s, %s)", index->text, ptoc_extent_string(length));
    onnx_shape shape = onnx_broadcast(im, &outer->shape, &index->shape);
    return onnx_define(im, ONNX_I32, &shape, "nested_position(%s, %s, %s)", outer->text, index->text,
                       ptoc_extent_string(length));
}

/* 0, 1, 2 and so on along one axis of the shape. */
static onnx_value *coordinate(onnx_importer *im, const onnx_shape *shape, int axis)
{
    onnx_shape line = {1, {shape->sizes[axis]}};
    onnx_value *all = onnx_define(im, ONNX_I32, &line, "arange(%s, dtype=i32)", ptoc_extent_string(line.sizes[0]));
    return onnx_along_channels(im, all, shape->rank - axis + 1);
}

static onnx_value *import_scatter_nd(onnx_importer *im)
{
    const onnx_value *x = onnx_input(im, 0), *indices = onnx_expect_rank(im, onnx_input(im, 1), 1, ONNX_MAX_RANK);
    int64_t depth = onnx_fixed(im, indices->shape.sizes[indices->shape.rank - 1], "the length of an index");
    if (depth < 1 || depth > x->shape.rank)
        onnx_fail(im, "%s cannot index %s", onnx_describe(im, indices), onnx_describe(im, x));
    onnx_shape shape = onnx_axes_between(&indices->shape, 0, indices->shape.rank - 1);
    onnx_value *positions = NULL;
    for (int axis = 0; axis < depth; axis++) {
        onnx_indices(im, 1, x->shape.sizes[axis]);
        positions = nested(im, positions, onnx_define(im, indices->type, &shape, "%s[..., %d]", indices->text, axis),
                           x->shape.sizes[axis]);
    }
    for (int axis = (int)depth; axis < x->shape.rank; axis++)
        onnx_append_axis(im, &shape, x->shape.sizes[axis]);
    return scatter_rows(im, (int)depth, positions, onnx_expect_shape(im, onnx_input(im, 2), &shape),
                        read_combination(im));
}

static onnx_value *import_scatter_elements(onnx_importer *im)
{
    const onnx_value *x = onnx_input(im, 0);
    int axis = onnx_axis(im, onnx_integer(im, "axis", 0), x->shape.rank);
    const onnx_value *indices = onnx_element_indices(im, x, axis);
    onnx_value *updates = onnx_expect_shape(im, onnx_expect(im, onnx_input(im, 2), 1U << x->type), &indices->shape);
    combination how = read_combination(im);
    onnx_require_indexable(im, onnx_count(im, &x->shape));
    onnx_require_indexable(im, onnx_count(im, &indices->shape));
    if (how != MULTIPLY && !onnx_is_empty(&updates->shape))
        return scatter_along(im, x, axis, nested(im, NULL, indices, x->shape.sizes[axis])->text, updates, how);
    onnx_value *positions = NULL;
    for (int each = 0; each < x->shape.rank; each++)
        positions =
            nested(im, positions, each == axis ? indices : coordinate(im, &indices->shape, each), x->shape.sizes[each]);
    return scatter_rows(im, x->shape.rank, positions, updates, how);
}

static onnx_value *import_tensor_scatter(onnx_importer *im)
{
    const onnx_value *cache = onnx_input(im, 0);
    int rank = cache->shape.rank, axis = onnx_axis(im, onnx_integer(im, "axis", -2), rank);
    onnx_value *update = onnx_expect_rank(im, onnx_input(im, 1), rank, rank);
    onnx_shape shape = cache->shape;
    extent length = shape.sizes[axis];
    shape.sizes[axis] = update->shape.sizes[axis];
    if (!axis)
        onnx_fail(im, "'axis' cannot be that of the batch");
    if (!onnx_require_le(im, shape.sizes[axis], length) || !onnx_require_le(im, ptoc_int(im->context, 1), length))
        onnx_fail(im, "%s does not fit into %s", onnx_describe(im, update), onnx_describe(im, cache));
    onnx_shape rows = onnx_axes_between(&onnx_expect_shape(im, update, &shape)->shape, 0, axis + 1);
    bool wraps = onnx_choice(im, "mode", (const char *[]){"linear", "circular", NULL});
    const onnx_value *slot = coordinate(im, &rows, axis);
    if (onnx_optional_input(im, 2)) {
        onnx_value *start = onnx_expect_shape(im, onnx_indices(im, 2, length), &(onnx_shape){1, {rows.sizes[0]}});
        start = onnx_along_channels(im, start, rows.rank + 1);
        onnx_shape both = onnx_broadcast(im, &start->shape, &slot->shape);
        slot = onnx_define(im, start->type, &both, "(%s + %s)%s", start->text, slot->text,
                           wraps ? ptoc_format(im->context, " %% (%s)", ptoc_extent_string(length)) : "");
    }
    onnx_value *positions = NULL;
    for (int each = 0; each <= axis; each++)
        positions = nested(im, positions, each == axis ? slot : coordinate(im, &rows, each), cache->shape.sizes[each]);
    return scatter_rows(im, axis + 1, positions, update, REPLACE);
}

const onnx_operator onnx_scatter_operators[] = {
    {"ScatterND", import_scatter_nd, ONNX_ANY, 3},
    {"ScatterElements", import_scatter_elements, ONNX_ANY, 3},
    {"TensorScatter", import_tensor_scatter, ONNX_ANY, 3},
    {0},
};
