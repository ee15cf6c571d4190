/* Operators that rearrange a tensor's elements by its shape alone. */
#include "frontend/onnx/importer.h"
#include "frontend/pto/proofs.h"

#include <limits.h>
#include <string.h>

typedef const ptoc_extent *extent;

onnx_value *onnx_reshape(onnx_importer *im, onnx_value *x, const onnx_shape *shape)
{
    if (shape->rank == x->shape.rank &&
        !memcmp((const void *)shape->sizes, (const void *)x->shape.sizes, (size_t)shape->rank * sizeof(extent)))
        return x;
    if (!onnx_require_equal(im, onnx_count(im, &x->shape), onnx_count(im, shape)))
        onnx_fail(im, "cannot reshape %s to %s", onnx_describe(im, x), onnx_shape_text(im, shape));
    onnx_value *result = onnx_define(im, x->type, shape, "%s.reshape(%s)", x->text, onnx_shape_text(im, shape));
    result->drawn_from = x->drawn_from;
    result->centered = x->centered ? onnx_reshape(im, x->centered, shape) : NULL;
    return x->elements ? onnx_set_elements(im, result, x->elements) : result;
}

static onnx_value *import_reshape(onnx_importer *im)
{
    onnx_value *x = onnx_input(im, 0);
    onnx_list sizes = onnx_required_list(im, "shape", 1);
    bool keeps_zeros = onnx_integer(im, "allowzero", 0);
    onnx_shape shape = {0};
    int open = -1;
    for (int i = 0; i < sizes.count; i++) {
        extent size = sizes.items[i];
        if (ptoc_equals_int(size, 0) && !keeps_zeros) {
            size = x->shape.sizes[onnx_axis(im, i, x->shape.rank)];
        } else if (!keeps_zeros && !ptoc_is_constant(size) && (i >= x->shape.rank || size != x->shape.sizes[i])) {
            if (!onnx_require_le(im, ptoc_int(im->context, 1), size))
                onnx_fail(im, "the size %s stands for another where it is 0 or -1", ptoc_extent_string(size));
        } else if (ptoc_equals_int(size, -1) && open < 0) {
            open = i;
            size = ptoc_int(im->context, 1);
        }
        onnx_append_axis(im, &shape, size);
    }
    if (open >= 0) {
        extent whole = onnx_count(im, &x->shape), rest = onnx_count(im, &onnx_new_value(im, x->type, &shape)->shape);
        extent exact = rest->min > 0 ? ptoc_exact_div(whole, rest) : NULL;
        if (!exact && (rest->min < 1 || !ptoc_is_constant(rest)))
            onnx_fail(im, "cannot divide %s by %s to find the size that is -1", ptoc_extent_string(whole),
                      ptoc_extent_string(rest));
        shape.sizes[open] = exact ? exact : ptoc_div(whole, rest);
    }
    return onnx_reshape(im, x, &shape);
}

static onnx_value *import_flatten(onnx_importer *im)
{
    onnx_value *x = onnx_input(im, 0);
    int64_t given = onnx_integer(im, "axis", 1);
    int rank = x->shape.rank, axis = given == rank ? rank : onnx_axis(im, given, rank);
    onnx_shape rows = onnx_axes_between(&x->shape, 0, axis), columns = onnx_axes_between(&x->shape, axis, rank);
    return onnx_reshape(im, x, &(onnx_shape){2, {onnx_count(im, &rows), onnx_count(im, &columns)}});
}

static onnx_value *import_squeeze(onnx_importer *im)
{
    onnx_value *x = onnx_input(im, 0);
    onnx_list axes = onnx_optional_list(im, "axes", 1);
    unsigned dropped = onnx_axis_set(im, axes, x->shape.rank);
    onnx_shape shape = {0};
    for (int axis = 0; axis < x->shape.rank; axis++) {
        extent size = x->shape.sizes[axis];
        if (!axes.is_given && !onnx_require_le(im, ptoc_int(im->context, ptoc_is_constant(size) ? 0 : 2), size))
            onnx_fail(im, "without 'axes', the rank depends on whether %s is 1", ptoc_extent_string(size));
        if (axes.is_given ? !(dropped >> axis & 1) : !ptoc_equals_int(size, 1))
            onnx_append_axis(im, &shape, size);
    }
    return onnx_reshape(im, x, &shape);
}

static onnx_value *import_unsqueeze(onnx_importer *im)
{
    onnx_value *x = onnx_input(im, 0);
    onnx_list axes = onnx_required_list(im, "axes", 1);
    int rank = x->shape.rank + axes.count;
    if (rank > ONNX_MAX_RANK)
        onnx_fail(im, "its result has more axes than the limit of %d", ONNX_MAX_RANK);
    unsigned added = onnx_axis_set(im, axes, rank);
    onnx_shape shape = {0};
    for (int axis = 0, next = 0; axis < rank; axis++)
        onnx_append_axis(im, &shape, added >> axis & 1 ? ptoc_int(im->context, 1) : x->shape.sizes[next++]);
    return onnx_reshape(im, x, &shape);
}

onnx_value *onnx_permute(onnx_importer *im, onnx_value *x, const int *order)
{
    int64_t old_strides[ONNX_MAX_RANK], strides[ONNX_MAX_RANK] = {0};
    onnx_strides(x, x->shape.rank, old_strides);
    onnx_shape shape = {x->shape.rank}, axes = shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.sizes[axis] = x->shape.sizes[order[axis]];
        axes.sizes[axis] = ptoc_int(im->context, order[axis]);
        strides[axis] = old_strides[order[axis]];
    }
    onnx_value *result = onnx_define(im, x->type, &shape, "%s.permute(%s)", x->text, onnx_shape_text(im, &axes));
    result->centered = x->centered ? onnx_permute(im, x->centered, order) : NULL;
    return onnx_fold_view(im, result, x, 0, strides);
}

onnx_value *onnx_swap_last_axes(onnx_importer *im, onnx_value *x)
{
    onnx_shape shape = x->shape;
    shape.sizes[shape.rank - 1] = x->shape.sizes[shape.rank - 2];
    shape.sizes[shape.rank - 2] = x->shape.sizes[shape.rank - 1];
    onnx_value *result = onnx_define(im, x->type, &shape, "%s.mT", x->text);
    result->centered = x->centered ? onnx_swap_last_axes(im, x->centered) : NULL;
    return result;
}

static onnx_value *import_transpose(onnx_importer *im)
{
    onnx_value *x = onnx_input(im, 0);
    int rank = x->shape.rank, order[ONNX_MAX_RANK];
    onnx_list given = onnx_optional_list(im, "perm", 1);
    if (given.is_given && onnx_axis_set(im, given, rank) != (1U << rank) - 1)
        onnx_fail(im, "'perm' must name each of the %d axes", rank);
    for (int axis = 0; axis < rank; axis++)
        order[axis] = given.is_given ? onnx_axis(im, given.items[axis]->min, rank) : rank - 1 - axis;
    return rank < 2 ? x : onnx_permute(im, x, order);
}

static onnx_value *import_expand(onnx_importer *im)
{
    onnx_value *x = onnx_input(im, 0);
    onnx_list sizes = onnx_required_list(im, "shape", 1);
    onnx_shape shape = {0};
    for (int i = 0; i < sizes.count; i++)
        onnx_append_axis(im, &shape, sizes.items[i]);
    shape = onnx_broadcast(im, &x->shape, &shape);
    int64_t strides[ONNX_MAX_RANK];
    onnx_strides(x, shape.rank, strides);
    return onnx_fold_view(im, onnx_define(im, x->type, &shape, "%s.expand(%s)", x->text, onnx_shape_text(im, &shape)),
                          x, 0, strides);
}

static onnx_value *fold_concat(onnx_importer *im, onnx_value *result, const onnx_values *pieces, int axis)
{
    int count = onnx_known_count(im, &result->shape);
    ptoc_foreach (piece, pieces)
        count = (*piece)->elements ? count : -1;
    if (count <= 0)
        return result;
    onnx_shape outer = onnx_axes_between(&result->shape, 0, axis);
    onnx_element *elements = ptoc_new_array(im->context, onnx_element, count), *next = elements;
    for (int row = 0, rows = onnx_known_count(im, &outer); row < rows; row++) {
        ptoc_foreach (piece, pieces) {
            int length = onnx_known_count(im, &(*piece)->shape) / rows;
            for (int i = 0; i < length; i++)
                *next++ = (*piece)->elements[row * length + i];
        }
    }
    return onnx_set_elements(im, result, elements);
}

onnx_value *onnx_concat(onnx_importer *im, const onnx_values *all, int64_t given_axis)
{
    const onnx_value *first = all->items[0];
    onnx_shape shape = first->shape;
    int axis = onnx_axis(im, given_axis, shape.rank);
    shape.sizes[axis] = ptoc_int(im->context, 0);
    onnx_values pieces = {0};
    ptoc_text list = {.context = im->context};
    ptoc_foreach (each, all) {
        onnx_value *piece = *each;
        bool fits = piece->type == first->type && piece->shape.rank == shape.rank;
        for (int other = 0; fits && other < shape.rank; other++)
            fits = other == axis || onnx_require_equal(im, shape.sizes[other], piece->shape.sizes[other]);
        if (!fits)
            onnx_fail(im, "cannot join %s to %s", onnx_describe(im, piece), onnx_describe(im, first));
        shape.sizes[axis] = ptoc_add(shape.sizes[axis], piece->shape.sizes[axis]);
        if (onnx_is_empty(&piece->shape))
            continue;
        ptoc_print(&list, "%s%s", pieces.count ? ", " : "", piece->text);
        ptoc_push(im->context, &pieces, piece);
    }
    if (pieces.count == 1)
        return pieces.items[0];
    return fold_concat(im, onnx_define(im, first->type, &shape, "cat([%s], dim=%d)", ptoc_text_string(&list), axis),
                       &pieces, axis);
}

static onnx_value *import_concat(onnx_importer *im)
{
    onnx_values pieces = {0};
    for (int i = 0; (size_t)i < im->node->n_inputs; i++)
        ptoc_push(im->context, &pieces, onnx_input(im, i));
    return onnx_concat(im, &pieces, onnx_integer(im, "axis", 0));
}

static onnx_value *slice_between(onnx_importer *im, onnx_value *x, int axis, extent start, extent stop, int64_t step)
{
    extent span = step < 0 ? ptoc_sub(start, stop) : ptoc_sub(stop, start);
    extent length = span->max <= 0 ? ptoc_int(im->context, 0) : ptoc_ceil_div_int(span, step < 0 ? -step : step);
    if (im->may_clamp && !pto_is_never_negative(length)) {
        length = ptoc_max_int(length, 0);
        im->has_clamped = true;
    }
    if (length == x->shape.sizes[axis] && step == 1)
        return x;
    onnx_shape shape = x->shape;
    shape.sizes[axis] = length;
    const char *first = ptoc_extent_string(start), *end = ptoc_extent_string(stop);
    onnx_value *result = step < 0 ? onnx_define(im, x->type, &shape, "index_select(%s, %d, %s - %lld * arange(%s))",
                                                x->text, axis, first, (long long)-step, ptoc_extent_string(length))
                                  : onnx_define(im, x->type, &shape, "%s[%.*s%s:%s%s]", x->text, 3 * axis,
                                                ":, :, :, :, :, :, :, ", ptoc_equals_int(start, 0) ? "" : first, end,
                                                step == 1 ? "" : ptoc_format(im->context, ":%lld", (long long)step));
    result->drawn_from = x->drawn_from;
    if (!ptoc_is_constant(start))
        return result;
    int64_t strides[ONNX_MAX_RANK];
    onnx_strides(x, shape.rank, strides);
    int64_t offset = start->min * strides[axis];
    strides[axis] *= step;
    return onnx_fold_view(im, result, x, offset, strides);
}

onnx_value *onnx_slice_axis(onnx_importer *im, onnx_value *x, int axis, extent start, extent length, int64_t step)
{
    return slice_between(im, x, axis, start, ptoc_add(start, ptoc_mul_int(length, step)), step);
}

/* Counted from the start, and clamped to the axis. Exporters write the ends of an integer type for "no bound". */
static extent bound_of_slice(onnx_importer *im, extent bound, extent size, int64_t lowest, extent highest)
{
    if (bound->min >= size->max)
        return highest;
    if (bound->max < -size->max)
        return ptoc_min(ptoc_int(im->context, lowest), highest);
    if (bound->max >= 0 && !onnx_require_le(im, ptoc_int(im->context, 0), bound))
        onnx_fail(im, "the bound %s counts from the end only at some sizes", ptoc_extent_string(bound));
    bound = bound->max < 0 ? ptoc_add(bound, size) : bound;
    if (ptoc_always_le(ptoc_int(im->context, lowest), bound) && ptoc_always_le(bound, highest))
        return bound;
    bool is_fixed = ptoc_is_constant(bound) && ptoc_is_constant(size);
    im->has_clamped |= im->may_clamp && !is_fixed;
    if (is_fixed || im->may_clamp)
        return ptoc_min(ptoc_max_int(bound, lowest), highest);
    if (!onnx_require_le(im, ptoc_int(im->context, lowest), bound) || !onnx_require_le(im, bound, highest))
        onnx_fail(im, "the bound %s does not stay within an axis of %s", ptoc_extent_string(bound),
                  ptoc_extent_string(size));
    return bound;
}

static onnx_value *import_slice(onnx_importer *im)
{
    onnx_value *x = onnx_input(im, 0);
    onnx_list starts = onnx_required_list(im, "starts", 1), ends = onnx_required_list(im, "ends", 2);
    onnx_list axes = onnx_optional_list(im, "axes", 3), steps = onnx_optional_list(im, "steps", 4);
    if (ends.count != starts.count || (axes.is_given && axes.count != starts.count) ||
        (steps.is_given && steps.count != starts.count))
        onnx_fail(im, "its starts, ends, axes and steps differ in length");
    onnx_axis_set(im, axes, x->shape.rank);
    for (int i = 0; i < starts.count; i++) {
        int axis = onnx_axis(im, axes.is_given ? axes.items[i]->min : i, x->shape.rank);
        int64_t step = steps.is_given ? onnx_fixed(im, steps.items[i], "a step") : 1;
        if (!step)
            onnx_fail(im, "it cannot step by 0");
        extent size = x->shape.sizes[axis], highest = ptoc_add_int(size, step < 0 ? -1 : 0);
        int64_t longest = size->max > 1 ? size->max : 1; /* any longer step takes one element too */
        step = step > longest ? longest : step < -longest ? -longest : step;
        extent start = bound_of_slice(im, starts.items[i], size, 0, highest);
        x = slice_between(im, x, axis, start, bound_of_slice(im, ends.items[i], size, step < 0 ? -1 : 0, highest),
                          step);
    }
    return x;
}

static onnx_value *import_split(onnx_importer *im)
{
    onnx_value *x = onnx_input(im, 0), *first = NULL;
    int axis = onnx_axis(im, onnx_integer(im, "axis", 0), x->shape.rank), count = (int)im->node->n_outputs;
    onnx_list lengths = onnx_optional_list(im, "split", 1);
    if (onnx_integer(im, "num_outputs", count) != count || (lengths.is_given && lengths.count != count))
        onnx_fail(im, "the number of its pieces is not that of its outputs");
    extent size = x->shape.sizes[axis], start = ptoc_int(im->context, 0), even = ptoc_ceil_div_int(size, count);
    for (int i = 0; i < count; i++) {
        extent length = lengths.is_given ? lengths.items[i] : i < count - 1 ? even : ptoc_sub(size, start);
        if (length->max < 0 || length->min > size->max || !onnx_require_le(im, ptoc_add(start, length), size))
            onnx_fail(im, "its pieces do not fit an axis of %s", ptoc_extent_string(size));
        onnx_value *piece = onnx_slice_axis(im, x, axis, start, length, 1);
        if (i)
            onnx_bind_output(im, i, piece);
        first = i ? first : piece;
        start = ptoc_add(start, length);
    }
    if (!onnx_require_equal(im, start, size))
        onnx_fail(im, "its pieces do not fill an axis of %s", ptoc_extent_string(size));
    return first;
}

const onnx_operator onnx_view_operators[] = {
    {"Reshape", import_reshape, ONNX_ANY, 2},     {"Flatten", import_flatten, ONNX_ANY, 1},
    {"Squeeze", import_squeeze, ONNX_ANY, 2},     {"Unsqueeze", import_unsqueeze, ONNX_ANY, 2},
    {"Transpose", import_transpose, ONNX_ANY, 1}, {"Expand", import_expand, ONNX_ANY, 2},
    {"Concat", import_concat, ONNX_ANY, INT_MAX}, {"Slice", import_slice, ONNX_ANY, 5},
    {"Split", import_split, ONNX_ANY, 2},         {0},
};
