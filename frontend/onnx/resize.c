/* Resize, one axis at a time. Coordinates are fractions of integers, so no rounding can tip the choice of a pixel. */
#include "frontend/onnx/importer.h"

#include <math.h>

typedef const ptoc_extent *extent;

typedef enum { NEAREST, LINEAR, CUBIC } filter;
typedef enum { ROUND_PREFER_FLOOR, ROUND_PREFER_CEIL, FLOOR, CEIL } rounding;
typedef enum { HALF_PIXEL, HALF_PIXEL_SYMMETRIC, PYTORCH_HALF_PIXEL, ALIGN_CORNERS, ASYMMETRIC, CROP } transformation;

typedef struct {
    extent above, below;
} fraction;

typedef struct {
    filter filter;
    rounding rounding;
    transformation transformation;
    bool antialiases, excludes_outside;
    double cubic_coefficient;
    const char *outside_value;
} method;

typedef struct {
    int axis;
    extent from, to;            /* the lengths */
    fraction scale, start, end; /* the last two bound the region that is cropped */
} resized_axis;

/* Element i of the result lies at (slope * i + offset) / divisor. */
typedef struct {
    extent slope, offset, divisor;
} mapping;

/* The simplest that rounds to the float, which is what its author meant: 6 / 5 for 1.2. */
static fraction as_fraction(onnx_importer *im, double real, const char *what)
{
    enum { LARGEST = 1 << 12, LARGEST_DENOMINATOR = 1 << 24 };
    if (!(fabs(real) <= LARGEST))
        onnx_fail(im, "'%s' cannot hold %g", what, real);
    int64_t above[2] = {1, (int64_t)floor(real)}, below[2] = {0, 1};
    for (double rest = real - floor(real); (float)((double)above[1] / (double)below[1]) != (float)real;) {
        double whole = floor(1 / rest);
        if (!(whole * (double)below[1] <= LARGEST_DENOMINATOR))
            break;
        rest = 1 / rest - whole;
        int64_t next_above = (int64_t)whole * above[1] + above[0], next_below = (int64_t)whole * below[1] + below[0];
        above[0] = above[1], above[1] = next_above;
        below[0] = below[1], below[1] = next_below;
    }
    return (fraction){ptoc_int(im->context, above[1]), ptoc_int(im->context, below[1])};
}

static fraction ratio_of(extent above, extent below)
{
    extent whole = ptoc_exact_div(above, below), inverse = above->min > 0 ? ptoc_exact_div(below, above) : NULL;
    extent one = ptoc_int(above->context, 1);
    return whole ? (fraction){whole, one} : inverse ? (fraction){one, inverse} : (fraction){above, below};
}

static mapping crop_mapping(onnx_importer *im, const resized_axis *a)
{
    enum { LARGEST_PRODUCT_BITS = 60 };
    double size = (double)a->from->max * (double)a->to->max * (double)a->start.below->max * (double)a->end.below->max;
    if (size * (1 + fabs((double)a->start.above->min) / (double)a->start.below->min +
                fabs((double)a->end.above->min) / (double)a->end.below->min) >
        ldexp(1, LARGEST_PRODUCT_BITS))
        onnx_fail(im, "'roi' has too many digits for an axis of %s", ptoc_extent_string(a->from));
    extent span = ptoc_add_int(a->from, -1), steps = ptoc_add_int(a->to, -1);
    extent start = ptoc_mul(a->start.above, a->end.below), end = ptoc_mul(a->end.above, a->start.below);
    extent unit = ptoc_mul(a->start.below, a->end.below);
    if (ptoc_equals_int(steps, 0))
        return (mapping){steps, ptoc_mul(ptoc_add(start, end), span), ptoc_mul_int(unit, 2)};
    if (!onnx_require_le(im, ptoc_int(im->context, 1), steps))
        onnx_fail(im, "a crop of length %s must always have one element, or always more", ptoc_extent_string(a->to));
    return (mapping){ptoc_mul(ptoc_sub(end, start), span), ptoc_mul(ptoc_mul(start, span), steps),
                     ptoc_mul(unit, steps)};
}

static mapping mapping_of(onnx_importer *im, const resized_axis *a, transformation kind)
{
    extent zero = ptoc_int(im->context, 0), above = a->scale.above, below = a->scale.below;
    mapping centres = {ptoc_mul_int(below, 2), ptoc_sub(below, above), ptoc_mul_int(above, 2)};
    switch (kind) {
    case HALF_PIXEL:
        break;
    case HALF_PIXEL_SYMMETRIC:
        centres.offset = ptoc_add(centres.offset, ptoc_sub(ptoc_mul(a->from, above), ptoc_mul(a->to, below)));
        break;
    case PYTORCH_HALF_PIXEL: /* a single element lies at 0 */
        centres.offset = ptoc_mul(centres.offset, ptoc_min_int(ptoc_add_int(a->to, -1), 1));
        break;
    case ALIGN_CORNERS:
        return (mapping){ptoc_add_int(a->from, -1), zero, ptoc_max_int(ptoc_add_int(a->to, -1), 1)};
    case ASYMMETRIC:
        return (mapping){below, zero, above};
    case CROP:
        return crop_mapping(im, a);
    }
    return centres;
}

/* So that rounding down picks the element. */
static mapping rounded(mapping at, rounding how)
{
    if (how == FLOOR)
        return at;
    if (how == CEIL)
        return (mapping){at.slope, ptoc_add_int(ptoc_add(at.offset, at.divisor), -1), at.divisor};
    extent offset = ptoc_add_int(ptoc_add(ptoc_mul_int(at.offset, 2), at.divisor), how == ROUND_PREFER_FLOOR ? -1 : 0);
    return (mapping){ptoc_mul_int(at.slope, 2), offset, ptoc_mul_int(at.divisor, 2)};
}

static onnx_value *numerators(onnx_importer *im, const resized_axis *a, mapping at)
{
    return onnx_define(im, ONNX_I64, &(onnx_shape){1, {a->to}}, "arange(%s) * (%s) + (%s)", ptoc_extent_string(a->to),
                       ptoc_extent_string(at.slope), ptoc_extent_string(at.offset));
}

static onnx_value *picked(onnx_importer *im, const onnx_value *x, const resized_axis *a, const char *indices)
{
    onnx_shape shape = x->shape;
    shape.sizes[a->axis] = a->to;
    return onnx_define(im, x->type, &shape, "index_select(%s, %d, clamped(%s, %s))", x->text, a->axis, indices,
                       ptoc_extent_string(a->from));
}

static onnx_value *nearest(onnx_importer *im, const onnx_value *x, const resized_axis *a, mapping at)
{
    extent times = a->scale.above;
    bool repeats = ptoc_is_constant(times) && a->to == ptoc_mul(a->from, times) &&
                   at.divisor == ptoc_mul(at.slope, times) && at.offset->min >= 0 && at.offset->max < at.slope->min;
    if (!repeats)
        return picked(
            im, x, a,
            ptoc_format(im->context, "%s // (%s)", numerators(im, a, at)->text, ptoc_extent_string(at.divisor)));
    onnx_shape shape = x->shape;
    shape.sizes[a->axis] = a->to;
    return onnx_define(im, x->type, &shape, "repeat_interleave(%s, %lld, dim=%d)", x->text, (long long)times->min,
                       a->axis);
}

static onnx_value *along(onnx_importer *im, onnx_value *line, const onnx_value *x, const resized_axis *a)
{
    return onnx_along_channels(im, line, x->shape.rank - a->axis + 1);
}

/* What distances are multiplied by, so that the filter covers all that shrinks into one element. */
static double squeeze_of(onnx_importer *im, const resized_axis *a, const method *how)
{
    if (!how->antialiases || ptoc_always_le(a->scale.below, a->scale.above))
        return 1;
    const char *what = "with 'antialias', a length";
    return fmin(1, (double)onnx_fixed(im, a->scale.above, what) / (double)onnx_fixed(im, a->scale.below, what));
}

static onnx_value *interpolated(onnx_importer *im, const onnx_value *x, const resized_axis *a, mapping at,
                                const method *how)
{
    enum { LONGEST_REACH = 128 };
    double squeeze = squeeze_of(im, a, how), reach = ceil((how->filter == CUBIC ? 2 : 1) / squeeze);
    if (reach > LONGEST_REACH)
        onnx_fail(im, "with 'antialias', the filter can reach over at most %d elements to each side", LONGEST_REACH);
    const onnx_value *source = numerators(im, a, at);
    const onnx_shape *line = &source->shape;
    const char *divisor = ptoc_extent_string(at.divisor);
    const onnx_value *left = onnx_define(im, ONNX_I64, line, "%s // (%s)", source->text, divisor);
    const onnx_value *rest =
        onnx_define(im, ONNX_F32, line, "(%s %% (%s)).float() / (%s)", source->text, divisor, divisor);
    ptoc_text terms = {.context = im->context}, weights = terms;
    for (int tap = 1 - (int)reach; tap <= (int)reach; tap++) {
        const char *index = ptoc_format(im->context, "%s + %d", left->text, tap);
        const char *distance = ptoc_format(im->context, "abs(%s - %d)", rest->text, tap);
        distance = squeeze < 1 ? ptoc_format(im->context, "%s * %s", distance, onnx_real_text(im, squeeze)) : distance;
        onnx_value *weight = how->filter == CUBIC ? onnx_define(im, ONNX_F32, line, "cubic_weight(%s, %s)", distance,
                                                                onnx_real_text(im, how->cubic_coefficient))
                                                  : onnx_define(im, ONNX_F32, line, "relu(1 - %s)", distance);
        if (how->excludes_outside)
            weight = onnx_define(im, ONNX_F32, line, "where((%s >= 0) & (%s < %s), %s, 0)", index, index,
                                 ptoc_extent_string(a->from), weight->text);
        ptoc_print(&terms, "%s%s * %s", terms.length ? " + " : "", picked(im, x, a, index)->text,
                   along(im, weight, x, a)->text);
        ptoc_print(&weights, "%s%s", weights.length ? " + " : "", weight->text);
    }
    onnx_shape shape = x->shape;
    shape.sizes[a->axis] = a->to;
    onnx_value *sum = onnx_define(im, ONNX_F32, &shape, "%s", terms.data);
    if (squeeze == 1 && !how->excludes_outside)
        return sum;
    onnx_value *total = onnx_define(im, ONNX_F32, line, "%s", weights.data);
    return onnx_define(im, ONNX_F32, &shape, "%s / %s", sum->text, along(im, total, x, a)->text);
}

static onnx_value *resize_axis(onnx_importer *im, onnx_value *x, const resized_axis *a, const method *how)
{
    mapping at = mapping_of(im, a, how->transformation);
    if (a->to == a->from && at.slope == at.divisor && ptoc_equals_int(at.offset, 0))
        return x;
    x = how->filter == NEAREST ? nearest(im, x, a, rounded(at, how->rounding)) : interpolated(im, x, a, at, how);
    if (how->transformation != CROP)
        return x;
    const char *source = along(im, numerators(im, a, at), x, a)->text;
    return onnx_define(im, x->type, &x->shape, "masked_fill(%s, (%s < 0) | (%s > %s), %s)", x->text, source, source,
                       ptoc_extent_string(ptoc_mul(at.divisor, ptoc_add_int(a->from, -1))), how->outside_value);
}

/* NULL if it is left out or empty. */
static const onnx_element *known_reals(onnx_importer *im, const char *name, int input, int count)
{
    const onnx_value *value = onnx_expect(im, onnx_optional_input(im, input), ONNX_FLOATS);
    if (!value || onnx_is_empty(&value->shape))
        return NULL;
    if (!value->elements || onnx_known_count(im, &value->shape) != count)
        onnx_fail(im, "'%s' must be %d constants, but is %s", name, count, onnx_describe(im, value));
    return value->elements;
}

static void check_length(onnx_importer *im, extent length)
{
    enum { LONGEST = 1 << 28 }; /* so that products of two lengths do not overflow */
    if (!onnx_require_le(im, ptoc_int(im->context, 1), length) || !onnx_require_at_most(im, length, LONGEST))
        onnx_fail(im, "a resized axis has 1 to %d elements, and not %s", LONGEST, ptoc_extent_string(length));
}

static void keep_aspect_ratio(onnx_importer *im, resized_axis *axes, int count)
{
    enum { STRETCH, NOT_LARGER };
    int policy =
        onnx_choice(im, "keep_aspect_ratio_policy", (const char *[]){"stretch", "not_larger", "not_smaller", NULL});
    if (policy == STRETCH || !count)
        return;
    fraction scale = axes[0].scale;
    for (int i = 1; i < count; i++) {
        extent excess =
            ptoc_sub(ptoc_mul(axes[i].scale.above, scale.below), ptoc_mul(scale.above, axes[i].scale.below));
        if (excess->min < 0 && excess->max > 0)
            onnx_fail(im, "'keep_aspect_ratio_policy' needs fixed sizes; set the dims with -D");
        scale = (excess->max <= 0) == (policy == NOT_LARGER) ? axes[i].scale : scale;
    }
    for (int i = 0; i < count; i++) {
        axes[i].scale = scale;
        axes[i].to = ptoc_div(ptoc_add(ptoc_mul_int(ptoc_mul(axes[i].from, scale.above), 2), scale.below),
                              ptoc_mul_int(scale.below, 2));
    }
}

static int read_axes(onnx_importer *im, const onnx_value *x, bool crops, resized_axis *axes)
{
    onnx_list named = onnx_optional_list(im, "axes", ONNX_ABSENT), sizes = onnx_optional_list(im, "sizes", 3);
    onnx_axis_set(im, named, x->shape.rank);
    int count = named.is_given ? named.count : x->shape.rank;
    const onnx_element *scales = known_reals(im, "scales", 2, count),
                       *roi = crops ? known_reals(im, "roi", 1, 2 * count) : NULL;
    if (sizes.count != (scales ? 0 : count))
        onnx_fail(im, "it needs either 'scales' or 'sizes', with %d numbers", count);
    for (int i = 0; i < count; i++) {
        resized_axis *a = &axes[i];
        a->axis = named.is_given ? onnx_axis(im, named.items[i]->min, x->shape.rank) : i;
        a->from = x->shape.sizes[a->axis];
        a->start = as_fraction(im, roi ? roi[i].real : 0, "roi");
        a->end = as_fraction(im, roi ? roi[count + i].real : 1, "roi");
        if (!crops && (scales ? scales[i].real == 1 : sizes.items[i] == a->from)) { /* it may be empty */
            a->to = a->from;
            a->scale = a->end;
            continue;
        }
        check_length(im, a->from);
        if (!scales)
            check_length(im, sizes.items[i]);
        a->scale = scales ? as_fraction(im, scales[i].real, "scales") : ratio_of(sizes.items[i], a->from);
        if (a->scale.above->max < 1 || a->scale.above->max > INT32_MAX)
            onnx_fail(im, "'scales' cannot hold %g", scales ? scales[i].real : 0);
        a->to = scales ? ptoc_div(ptoc_mul(a->from, a->scale.above), a->scale.below) : sizes.items[i];
    }
    onnx_attribute(im, "keep_aspect_ratio_policy"); /* it concerns only sizes */
    if (!scales)
        keep_aspect_ratio(im, axes, count);
    return count;
}

static method read_method(onnx_importer *im)
{
    static const char *const transformations[] = {
        "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric", "tf_crop_and_resize",
        NULL};
    method how = {.filter = onnx_choice(im, "mode", (const char *[]){"nearest", "linear", "cubic", NULL})};
    how.rounding = onnx_choice(im, "nearest_mode",
                               (const char *[]){"round_prefer_floor", "round_prefer_ceil", "floor", "ceil", NULL});
    how.transformation = onnx_choice(im, "coordinate_transformation_mode", transformations);
    how.antialiases = onnx_integer(im, "antialias", 0);
    how.excludes_outside = onnx_integer(im, "exclude_outside", 0);
    how.cubic_coefficient = onnx_real(im, "cubic_coeff_a", -0.75);
    how.outside_value = onnx_real_attribute_text(im, "extrapolation_value", 0);
    return how;
}

/* The prelude's interpolate is faster, and takes the usual cases. NULL for the others. */
static onnx_value *by_interpolate(onnx_importer *im, const onnx_value *x, const resized_axis *axes, int count,
                                  const method *how)
{
    static const char *const linear_modes[] = {[3] = "linear", "bilinear", "trilinear"};
    int rank = x->shape.rank;
    bool is_usual_cubic = rank == 4 && how->cubic_coefficient == -0.75 && !how->excludes_outside;
    bool fits = rank >= 3 && rank < PTOC_COUNT(linear_modes) && onnx_is_among(x->type, ONNX_FLOATS) &&
                !how->antialiases && (how->filter == LINEAR || (how->filter == CUBIC && is_usual_cubic)) &&
                how->transformation <= ALIGN_CORNERS;
    onnx_shape shape = x->shape;
    for (const resized_axis *a = axes; fits && a < axes + count; a++) {
        shape.sizes[a->axis] = a->to;
        fits = ptoc_mul(a->to, a->scale.below) == ptoc_mul(a->from, a->scale.above) &&
               (a->to == a->from || (a->axis >= 2 && (how->transformation != PYTORCH_HALF_PIXEL || a->to->min > 1)));
    }
    for (int axis = 2; fits && axis < rank; axis++)
        fits = x->shape.sizes[axis]->min >= 1;
    if (!fits)
        return NULL;
    onnx_shape space = onnx_axes_between(&shape, 2, rank);
    return onnx_define(im, x->type, &shape, "interpolate(%s, %s, mode=\"%s\"%s)", x->text, onnx_shape_text(im, &space),
                       how->filter == CUBIC ? "bicubic" : linear_modes[rank],
                       how->transformation == ALIGN_CORNERS ? ", align_corners=True" : "");
}

static bool is_unchanged(const resized_axis *a, const method *how)
{
    return a->to == a->from && a->scale.above == a->scale.below && how->transformation != CROP;
}

static onnx_value *import_resize(onnx_importer *im)
{
    enum { THESE_INPUTS_FROM = 11 };
    if (im->opset < THESE_INPUTS_FROM)
        onnx_fail(im, "it is supported from opset %d on", THESE_INPUTS_FROM);
    method how = read_method(im);
    bool only_picks = how.filter == NEAREST && how.transformation != CROP;
    onnx_value *x = onnx_expect(im, onnx_input(im, 0), only_picks ? ONNX_ANY : ONNX_FLOATS | ONNX_BYTES), *y = x;
    resized_axis axes[ONNX_MAX_RANK];
    int count = read_axes(im, x, how.transformation == CROP, axes);
    for (int i = 0; i < count; i++) {
        if (is_unchanged(&axes[i], &how))
            continue;
        check_length(im, axes[i].from);
        check_length(im, axes[i].to);
    }
    onnx_value *usual = by_interpolate(im, x, axes, count, &how);
    if (usual)
        return usual;
    for (int i = 0; i < count; i++)
        y = is_unchanged(&axes[i], &how) ? y : resize_axis(im, y, &axes[i], &how);
    if (y->type == x->type)
        return y;
    return onnx_define(im, x->type, &y->shape,
                       onnx_is_among(x->type, ONNX_FLOATS) ? "promote(%s, %s)" : "round(%s).to(%s)", y->text,
                       onnx_dtype(x->type));
}

const onnx_operator onnx_resize_operators[] = {
    {"Resize", import_resize, ONNX_ANY, 4},
    {0},
};
