/* Pools. Those that PyTorch has too are calls of the prelude's, and the others reduce windows one axis at a time. */
#include "frontend/onnx/windows.h"

typedef const ptoc_extent *extent;

typedef struct {
    onnx_window window;    /* with what ceil_mode adds to the margins */
    onnx_margins declared; /* without that */
    onnx_shape shape;
    const char *arguments; /* for the prelude's function; NULL where it cannot express the pool */
} pool;

static const char *arguments_in_prelude(const onnx_importer *im, const onnx_window *window, bool rounds_up)
{
    int64_t amounts[ONNX_MAX_RANK];
    if (!onnx_is_padded_evenly(window, amounts))
        return NULL;
    for (int axis = ONNX_FIRST_SPATIAL; axis < window->rank; axis++)
        if (2 * amounts[axis] > window->sizes[axis] || window->dilations[axis] > 1)
            return NULL;
    return ptoc_format(im->context, "%s, %s, %s%s", onnx_spatial_text(im, window->rank, window->sizes),
                       onnx_spatial_text(im, window->rank, window->strides),
                       onnx_spatial_text(im, window->rank, amounts), rounds_up ? ", ceil_mode=True" : "");
}

static pool read_pool(onnx_importer *im, onnx_value *x)
{
    pool p = {onnx_read_window(im, onnx_expect_rank(im, x, ONNX_FIRST_SPATIAL + 1, ONNX_MAX_SPATIAL_RANK), NULL)};
    onnx_apply_auto_pad(&p.window, &x->shape);
    bool rounds_up = onnx_integer(im, "ceil_mode", 0) && p.window.auto_pad == ONNX_PADS_GIVEN;
    p.declared = p.window.margins;
    p.arguments = arguments_in_prelude(im, &p.window, rounds_up);
    for (int axis = ONNX_FIRST_SPATIAL; axis < p.window.rank; axis++) {
        int64_t span = onnx_span(&p.window, axis);
        extent *after = &p.window.margins.after[axis];
        if (p.window.margins.before[axis]->min >= span || (*after)->min >= span)
            onnx_fail(im, "'pads' must be less than the window's span of %lld", (long long)span);
        if (rounds_up) /* a last window may overhang the padding, if it starts within the input */
            *after = ptoc_min_int(ptoc_add_int(*after, p.window.strides[axis] - 1), span - 1);
    }
    p.shape = onnx_windowed_shape(im, x, &p.window);
    return p;
}

/* The axis counts the windows, and a new last one runs within each. */
static onnx_value *windows_along(onnx_importer *im, onnx_value *x, const pool *p, int axis, const char *filler)
{
    const onnx_window *window = &p->window;
    onnx_margins margins = onnx_no_margins(im);
    margins.before[axis] = window->margins.before[axis];
    margins.after[axis] = window->margins.after[axis];
    onnx_shape shape = x->shape;
    shape.sizes[axis] = p->shape.sizes[axis];
    onnx_append_axis(im, &shape, ptoc_int(im->context, window->sizes[axis]));
    long long dilation = window->dilations[axis];
    return onnx_define(im, x->type, &shape, "unfold(%s, %d, %lld, %lld)%s", onnx_pad(im, x, &margins, filler)->text,
                       axis, (long long)onnx_span(window, axis), (long long)window->strides[axis],
                       dilation > 1 ? ptoc_format(im->context, "[..., ::%lld]", dilation) : "");
}

static onnx_value *reduced(onnx_importer *im, const char *function, const onnx_value *windows)
{
    onnx_shape shape = onnx_axes_between(&windows->shape, 0, windows->shape.rank - 1);
    return onnx_define(im, windows->type, &shape, "%s(%s, -1)", function, windows->text);
}

static onnx_value *summed(onnx_importer *im, onnx_value *x, const pool *p)
{
    for (int axis = ONNX_FIRST_SPATIAL; axis < p->window.rank; axis++)
        x = reduced(im, "sum", windows_along(im, x, p, axis, "0"));
    return x;
}

/* Positions count through the whole tensor. */
static void bind_positions(onnx_importer *im, const onnx_value *x, onnx_value *positions)
{
    onnx_shape space = onnx_axes_between(&x->shape, ONNX_FIRST_SPATIAL, x->shape.rank), planes = x->shape;
    for (int axis = ONNX_FIRST_SPATIAL; axis < planes.rank; axis++)
        planes.sizes[axis] = ptoc_int(im->context, 1);
    ptoc_text text = {.context = im->context};
    ptoc_print(&text, "arange(%s).reshape(%s) * (%s)", ptoc_extent_string(onnx_count(im, &planes)),
               onnx_shape_text(im, &planes), ptoc_extent_string(onnx_count(im, &space)));
    bool is_by_columns = onnx_bounded(im, "storage_order", 0, 0, 1);
    if (!is_by_columns)
        ptoc_print(&text, " + %s", positions->text);
    for (int axis = 0; is_by_columns && axis < space.rank; axis++) {
        onnx_shape earlier = onnx_axes_between(&space, 0, axis),
                   later = onnx_axes_between(&space, axis + 1, space.rank);
        ptoc_print(&text, " + %s // (%s) %% (%s) * (%s)", positions->text, ptoc_extent_string(onnx_count(im, &later)),
                   ptoc_extent_string(space.sizes[axis]), ptoc_extent_string(onnx_count(im, &earlier)));
    }
    onnx_bind_output(im, 1, onnx_define(im, ONNX_I64, &positions->shape, "%s", text.data));
}

static onnx_value *import_max_pool(onnx_importer *im)
{
    onnx_value *x = onnx_input(im, 0), *y = x, *positions = NULL;
    pool p = read_pool(im, x);
    onnx_attribute(im, "storage_order"); /* it concerns only the positions */
    if (p.arguments && !onnx_has_output(im, 1))
        return onnx_define(im, x->type, &p.shape, "max_pool%dd(%s, %s)", x->shape.rank - ONNX_FIRST_SPATIAL, x->text,
                           p.arguments);
    if (onnx_has_output(im, 1)) {
        onnx_shape space = onnx_axes_between(&x->shape, ONNX_FIRST_SPATIAL, x->shape.rank);
        onnx_require_indexable(im, onnx_count(im, &space));
        positions = onnx_define(im, ONNX_I32, &x->shape, "arange(%s, dtype=i32).reshape(%s).expand(%s)",
                                ptoc_extent_string(onnx_count(im, &space)), onnx_shape_text(im, &space),
                                onnx_shape_text(im, &x->shape));
    }
    for (int axis = ONNX_FIRST_SPATIAL; axis < x->shape.rank; axis++) {
        const onnx_value *windows = windows_along(im, y, &p, axis, onnx_extreme_text(im, x->type, false));
        y = reduced(im, "amax", windows);
        if (positions)
            positions =
                onnx_define(im, ONNX_I32, &y->shape, "position_of_largest(%s, %s)", windows->text,
                            windows_along(im, positions, &p, axis, onnx_extreme_text(im, ONNX_I32, true))->text);
    }
    if (positions)
        bind_positions(im, x, positions);
    return y;
}

/* How many elements each window along an axis has within the input, or within its declared margins too. */
static onnx_value *counts_along(onnx_importer *im, const onnx_value *x, const pool *p, int axis, bool counts_margins)
{
    extent before = p->declared.before[axis], end = ptoc_add(before, x->shape.sizes[axis]);
    onnx_value *counts = onnx_define(
        im, ONNX_F32, &(onnx_shape){1, {p->shape.sizes[axis]}}, "count_within(%s, %lld, %lld, %lld, %s, %s)",
        ptoc_extent_string(p->shape.sizes[axis]), (long long)p->window.sizes[axis], (long long)p->window.strides[axis],
        (long long)p->window.dilations[axis], counts_margins ? "0" : ptoc_extent_string(before),
        ptoc_extent_string(counts_margins ? ptoc_add(end, p->declared.after[axis]) : end));
    return onnx_along_channels(im, counts, x->shape.rank - axis + 1);
}

onnx_value *onnx_average_pool(onnx_importer *im, onnx_value *x)
{
    pool p = read_pool(im, x);
    bool counts_margins = onnx_integer(im, "count_include_pad", 0);
    if (p.arguments)
        return onnx_define(im, x->type, &p.shape, "avg_pool%dd(%s, %s%s)", x->shape.rank - ONNX_FIRST_SPATIAL, x->text,
                           p.arguments, counts_margins ? "" : ", count_include_pad=False");
    ptoc_text count = {.context = im->context};
    for (int axis = ONNX_FIRST_SPATIAL; axis < x->shape.rank; axis++)
        ptoc_print(&count, "%s%s", count.length ? " * " : "", counts_along(im, x, &p, axis, counts_margins)->text);
    return onnx_define(im, x->type, &p.shape, "promote(%s / (%s), %s)", summed(im, x, &p)->text, count.data,
                       onnx_dtype(x->type));
}

static onnx_value *import_average_pool(onnx_importer *im)
{
    return onnx_average_pool(im, onnx_input(im, 0));
}

static onnx_value *powers_of_input(onnx_importer *im)
{
    const onnx_value *x = onnx_input(im, 0);
    return onnx_define(im, x->type, &x->shape, "abs(%s) ** %d", x->text, (int)onnx_bounded(im, "p", 2, 1, INT32_MAX));
}

static onnx_value *root_of(onnx_importer *im, const onnx_value *sums)
{
    return onnx_define(im, sums->type, &sums->shape, "%s ** (1 / %d)", sums->text, (int)onnx_integer(im, "p", 2));
}

static onnx_value *import_lp_pool(onnx_importer *im)
{
    pool p = read_pool(im, onnx_input(im, 0));
    return root_of(im, summed(im, powers_of_input(im), &p));
}

onnx_value *onnx_global_pool(onnx_importer *im, const onnx_value *x, const char *function)
{
    onnx_shape shape = x->shape;
    onnx_expect_rank(im, onnx_input(im, 0), ONNX_FIRST_SPATIAL + 1, ONNX_MAX_RANK);
    for (int axis = ONNX_FIRST_SPATIAL; axis < shape.rank; axis++)
        shape.sizes[axis] = ptoc_int(im->context, 1);
    return onnx_define(im, x->type, &shape, "%s(%s, dim=%s, keepdim=True)", function, x->text,
                       onnx_axes_text(im, (1U << shape.rank) - (1U << ONNX_FIRST_SPATIAL)));
}

static onnx_value *import_global_pool(onnx_importer *im)
{
    return onnx_global_pool(im, onnx_input(im, 0), im->op->spelling);
}

static onnx_value *import_global_lp_pool(onnx_importer *im)
{
    return root_of(im, onnx_global_pool(im, powers_of_input(im), "sum"));
}

/* Its window runs along the channels. */
static onnx_value *import_lrn(onnx_importer *im)
{
    enum { CHANNELS = 1, LARGEST_SIZE = 1 << 16 };
    const onnx_value *x = onnx_expect_rank(im, onnx_input(im, 0), 2, ONNX_MAX_RANK - 1);
    int64_t size = onnx_bounded(im, "size", 0, 1, LARGEST_SIZE);
    if (!onnx_require_le(im, ptoc_int(im->context, 1), x->shape.sizes[CHANNELS]))
        onnx_fail(im, "%s has no channel", onnx_describe(im, x));
    pool p = {
        {.sizes[CHANNELS] = size, .strides[CHANNELS] = 1, .dilations[CHANNELS] = 1, .margins = onnx_no_margins(im)},
        .shape = x->shape};
    p.window.margins.before[CHANNELS] = ptoc_int(im->context, (size - 1) / 2);
    p.window.margins.after[CHANNELS] = ptoc_int(im->context, size / 2);
    onnx_value *squares = onnx_define(im, x->type, &x->shape, "square(%s)", x->text);
    const onnx_value *sums = reduced(im, "sum", windows_along(im, squares, &p, CHANNELS, "0"));
    return onnx_define(im, x->type, &x->shape, "%s / (%s + %s * %s) ** %s", x->text,
                       onnx_real_attribute_text(im, "bias", 1),
                       onnx_real_text(im, onnx_real(im, "alpha", 1e-4F) / (double)size), sums->text,
                       onnx_real_attribute_text(im, "beta", 0.75F));
}

const onnx_operator onnx_pool_operators[] = {
    {"MaxPool", import_max_pool, ONNX_FLOATS | ONNX_BYTES, 1},
    {"AveragePool", import_average_pool, ONNX_FLOATS, 1},
    {"LpPool", import_lp_pool, ONNX_FLOATS, 1},
    {"GlobalMaxPool", import_global_pool, ONNX_FLOATS, 1, "amax"},
    {"GlobalAveragePool", import_global_pool, ONNX_FLOATS, 1, "mean"},
    {"GlobalLpPool", import_global_lp_pool, ONNX_FLOATS, 1},
    {"LRN", import_lrn, ONNX_FLOATS, 1},
    {0},
};
