/* Operators that pad or repeat a tensor, or move its elements between channels and space. */
#include "frontend/onnx/importer.h"

typedef const ptoc_extent *extent;

typedef enum { PAD_CONSTANT, PAD_REFLECT, PAD_EDGE, PAD_WRAP } pad_mode;

onnx_margins onnx_no_margins(const onnx_importer *im)
{
    onnx_margins margins;
    for (int axis = 0; axis < ONNX_MAX_RANK; axis++)
        margins.before[axis] = margins.after[axis] = ptoc_int(im->context, 0);
    return margins;
}

static onnx_shape padded_shape(onnx_importer *im, const onnx_value *x, const onnx_margins *margins)
{
    onnx_shape shape = x->shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        extent both[] = {margins->before[axis], margins->after[axis]};
        for (int end = 0; end < PTOC_COUNT(both); end++) {
            if (both[end]->min < -INT32_MAX || !onnx_require_at_most(im, both[end], INT32_MAX))
                onnx_fail(im, "'pads' cannot hold %s", ptoc_extent_string(both[end]));
            shape.sizes[axis] = ptoc_add(shape.sizes[axis], both[end]);
        }
        if (!onnx_require_le(im, ptoc_int(im->context, 0), shape.sizes[axis]))
            onnx_fail(im, "its 'pads' cut more than the whole of axis %d of %s", axis, onnx_describe(im, x));
    }
    return shape;
}

static bool is_padded(const onnx_margins *margins, int axis)
{
    return !ptoc_equals_int(margins->before[axis], 0) || !ptoc_equals_int(margins->after[axis], 0);
}

onnx_value *onnx_pad(onnx_importer *im, onnx_value *x, const onnx_margins *margins, const char *filler)
{
    onnx_shape shape = padded_shape(im, x, margins);
    int first = 0;
    while (first < shape.rank && !is_padded(margins, first))
        first++;
    if (first == shape.rank)
        return x;
    ptoc_text amounts = {.context = im->context};
    for (int axis = shape.rank - 1; axis >= first; axis--)
        ptoc_print(&amounts, "%s%s, %s", amounts.length ? ", " : "", ptoc_extent_string(margins->before[axis]),
                   ptoc_extent_string(margins->after[axis]));
    return onnx_define(im, x->type, &shape, "pad(%s, [%s], value=%s)", x->text, amounts.data, filler);
}

onnx_value *onnx_pad_with(onnx_importer *im, onnx_value *x, const onnx_margins *margins, onnx_value *filler)
{
    if (!onnx_expect(im, filler, 1U << x->type) || onnx_is_empty(&filler->shape))
        return onnx_pad(im, x, margins, x->type == ONNX_BOOL ? "False" : "0");
    filler = onnx_reshape(im, filler, &(onnx_shape){0});
    if (filler->elements && (!filler->elements->integer || ptoc_is_constant(filler->elements->integer)))
        return onnx_pad(im, x, margins, onnx_element_text(im, x->type, filler->elements[0]));
    onnx_value *inside = onnx_define(im, ONNX_BOOL, &x->shape, "ones(%s, bool)", onnx_shape_text(im, &x->shape));
    inside = onnx_pad(im, inside, margins, "False");
    return onnx_where(im, inside, onnx_pad(im, x, margins, x->type == ONNX_BOOL ? "False" : "0"), filler);
}

/* The prelude's margins are slices, so they must be shorter than the axis. Longer ones are gathered. */
static onnx_value *extended(onnx_importer *im, onnx_value *x, int axis, extent before, extent after, pad_mode mode)
{
    static const struct {
        const char *in_prelude, *index_function;
    } modes[] = {[PAD_REFLECT] = {"reflect", "reflected"},
                 [PAD_EDGE] = {"replicate", "clamped"},
                 [PAD_WRAP] = {"circular", "wrapped"}};
    onnx_shape shape = x->shape;
    extent size = shape.sizes[axis];
    if (!onnx_require_le(im, ptoc_int(im->context, 1), size))
        onnx_fail(im, "axis %d of %s has no element to pad with", axis, onnx_describe(im, x));
    shape.sizes[axis] = ptoc_add(size, ptoc_add(before, after));
    onnx_require_indexable(im, ptoc_mul_int(shape.sizes[axis], 2));
    if (ptoc_is_constant(before) && ptoc_is_constant(after) &&
        (mode == PAD_EDGE || ptoc_max(before, after)->max < size->min))
        return onnx_define(im, x->type, &shape, "pad(%s, [%.*s%lld, %lld], \"%s\")", x->text,
                           6 * (shape.rank - 1 - axis), "0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, ",
                           (long long)before->min, (long long)after->min, modes[mode].in_prelude);
    return onnx_define(im, x->type, &shape, "index_select(%s, %d, %s(arange(%s, dtype=i32) - (%s), %s))", x->text, axis,
                       modes[mode].index_function, ptoc_extent_string(shape.sizes[axis]), ptoc_extent_string(before),
                       ptoc_extent_string(size));
}

/* Negative margins cut first. */
static onnx_value *padded_with_elements(onnx_importer *im, onnx_value *x, onnx_margins margins, pad_mode mode)
{
    padded_shape(im, x, &margins);
    onnx_margins cuts = margins;
    for (int axis = 0; axis < x->shape.rank; axis++) {
        cuts.before[axis] = ptoc_min_int(cuts.before[axis], 0);
        cuts.after[axis] = ptoc_min_int(cuts.after[axis], 0);
        margins.before[axis] = ptoc_max_int(margins.before[axis], 0);
        margins.after[axis] = ptoc_max_int(margins.after[axis], 0);
    }
    x = onnx_pad(im, x, &cuts, x->type == ONNX_BOOL ? "False" : "0");
    for (int axis = 0; axis < x->shape.rank; axis++)
        if (is_padded(&margins, axis))
            x = extended(im, x, axis, margins.before[axis], margins.after[axis], mode);
    return x;
}

static onnx_value *import_pad(onnx_importer *im)
{
    onnx_value *x = onnx_input(im, 0);
    onnx_list pads = onnx_required_list(im, "pads", 1), axes = onnx_optional_list(im, "axes", 3);
    onnx_axis_set(im, axes, x->shape.rank);
    int count = axes.is_given ? axes.count : x->shape.rank;
    if (pads.count != 2 * count)
        onnx_fail(im, "'pads' must have %d numbers, but has %d", 2 * count, pads.count);
    onnx_margins margins = onnx_no_margins(im);
    for (int i = 0; i < count; i++) {
        int axis = axes.is_given ? onnx_axis(im, axes.items[i]->min, x->shape.rank) : i;
        margins.before[axis] = pads.items[i];
        margins.after[axis] = pads.items[count + i];
    }
    pad_mode mode = onnx_choice(im, "mode", (const char *[]){"constant", "reflect", "edge", "wrap", NULL});
    return mode == PAD_CONSTANT ? onnx_pad_with(im, x, &margins, onnx_optional_input(im, 2))
                                : padded_with_elements(im, x, margins, mode);
}

static onnx_value *fold_tile(onnx_importer *im, onnx_value *result, const onnx_value *x)
{
    int count = onnx_known_count(im, &result->shape);
    result->drawn_from = x->drawn_from;
    if (!x->elements || count < 1)
        return result;
    int64_t strides[ONNX_MAX_RANK];
    onnx_strides(x, x->shape.rank, strides);
    onnx_element *elements = ptoc_new_array(im->context, onnx_element, count);
    for (int i = 0; i < count; i++) {
        int64_t position = 0, rest = i;
        for (int axis = x->shape.rank - 1; axis >= 0; rest /= result->shape.sizes[axis--]->min)
            position += rest % x->shape.sizes[axis]->min * strides[axis];
        elements[i] = x->elements[position];
    }
    return onnx_set_elements(im, result, elements);
}

static onnx_value *import_tile(onnx_importer *im)
{
    onnx_value *x = onnx_input(im, 0);
    onnx_list given = onnx_required_list(im, "repeats", 1);
    if (given.count != x->shape.rank)
        onnx_fail(im, "'repeats' must have %d numbers, but has %d", x->shape.rank, given.count);
    onnx_shape repeats = {0}, shape = {0};
    for (int axis = 0; axis < given.count; axis++) {
        extent size = x->shape.sizes[axis], times = given.items[axis];
        if (times->max < 0 || (double)times->min * (double)size->min > (double)(INT64_C(1) << ONNX_MAX_SIZE_BITS))
            onnx_fail(im, "'repeats' cannot hold %s", ptoc_extent_string(times));
        onnx_append_axis(im, &repeats, times);
        onnx_append_axis(im, &shape, ptoc_mul(size, times));
    }
    if (!shape.rank)
        return x;
    return fold_tile(im, onnx_define(im, x->type, &shape, "%s.repeat(%s)", x->text, onnx_shape_text(im, &repeats)), x);
}

enum { LARGEST_BLOCK = 1 << 12 };

static bool has_channels_outermost(onnx_importer *im)
{
    return onnx_choice(im, "mode", (const char *[]){"DCR", "CRD", NULL});
}

static onnx_value *import_depth_to_space(onnx_importer *im)
{
    onnx_value *x = onnx_expect_rank(im, onnx_input(im, 0), 4, 4);
    int64_t size = onnx_bounded(im, "blocksize", 0, 1, LARGEST_BLOCK);
    extent batch = x->shape.sizes[0], height = x->shape.sizes[2], width = x->shape.sizes[3];
    extent block = ptoc_int(im->context, size);
    extent channels = onnx_divide(im, onnx_divide(im, x->shape.sizes[1], size, "blocksize"), size, "blocksize");
    x = has_channels_outermost(im)
            ? onnx_permute(im, onnx_reshape(im, x, &(onnx_shape){6, {batch, channels, block, block, height, width}}),
                           (int[]){0, 1, 4, 2, 5, 3})
            : onnx_permute(im, onnx_reshape(im, x, &(onnx_shape){6, {batch, block, block, channels, height, width}}),
                           (int[]){0, 3, 4, 1, 5, 2});
    return onnx_reshape(im, x, &(onnx_shape){4, {batch, channels, ptoc_mul(height, block), ptoc_mul(width, block)}});
}

static onnx_value *import_space_to_depth(onnx_importer *im)
{
    onnx_value *x = onnx_expect_rank(im, onnx_input(im, 0), 4, 4);
    int64_t size = onnx_bounded(im, "blocksize", 0, 1, LARGEST_BLOCK);
    extent batch = x->shape.sizes[0], channels = x->shape.sizes[1], block = ptoc_int(im->context, size);
    extent height = onnx_divide(im, x->shape.sizes[2], size, "blocksize");
    extent width = onnx_divide(im, x->shape.sizes[3], size, "blocksize");
    x = onnx_reshape(im, x, &(onnx_shape){6, {batch, channels, height, block, width, block}});
    x = onnx_permute(im, x, has_channels_outermost(im) ? (int[]){0, 1, 3, 5, 2, 4} : (int[]){0, 3, 5, 1, 2, 4});
    return onnx_reshape(im, x, &(onnx_shape){4, {batch, ptoc_mul_int(channels, size * size), height, width}});
}

const onnx_operator onnx_layout_operators[] = {
    {"Pad", import_pad, ONNX_NUMBERS | ONNX_BOOLS, 4},
    {"Tile", import_tile, ONNX_ANY, 2},
    {"DepthToSpace", import_depth_to_space, ONNX_ANY, 1},
    {"SpaceToDepth", import_space_to_depth, ONNX_ANY, 1},
    {0},
};
