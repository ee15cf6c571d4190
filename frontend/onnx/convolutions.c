/* Convolutions: plain, transposed and of quantised tensors. */
#include "frontend/onnx/quantization.h"
#include "frontend/onnx/windows.h"

typedef const ptoc_extent *extent;

typedef struct {
    onnx_window window;
    int64_t groups;
} convolution;

static convolution read_convolution(onnx_importer *im, onnx_value *x, onnx_value *w)
{
    int rank = onnx_expect_rank(im, x, ONNX_FIRST_SPATIAL + 1, ONNX_MAX_SPATIAL_RANK)->shape.rank;
    convolution c = {onnx_read_window(im, x, onnx_expect_rank(im, w, rank, rank))};
    c.groups = onnx_bounded(im, "group", 1, 1, INT32_MAX);
    onnx_divide(im, w->shape.sizes[0], c.groups, "group");
    return c;
}

static void check_channels(onnx_importer *im, const onnx_value *x, const onnx_value *w, extent taken)
{
    if (!onnx_require_equal(im, x->shape.sizes[1], taken))
        onnx_fail(im, "%s takes %s channels, which %s does not have", onnx_describe(im, w), ptoc_extent_string(taken),
                  onnx_describe(im, x));
}

static convolution read_forward(onnx_importer *im, onnx_value *x, onnx_value *w)
{
    convolution c = read_convolution(im, x, w);
    check_channels(im, x, w, ptoc_mul(w->shape.sizes[1], ptoc_int(im->context, c.groups)));
    onnx_apply_auto_pad(&c.window, &x->shape);
    onnx_windowed_shape(im, x, &c.window);
    return c;
}

/* `, name=[2, 2]`, or nothing where all the numbers are the usual one. */
static const char *option(const onnx_importer *im, const char *name, int rank, const int64_t *numbers, int64_t usual)
{
    for (int axis = ONNX_FIRST_SPATIAL; axis < rank; axis++)
        if (numbers[axis] != usual)
            return ptoc_format(im->context, ", %s=%s", name, onnx_spatial_text(im, rank, numbers));
    return "";
}

static const char *options_of(const onnx_importer *im, const convolution *c, const int64_t *padding)
{
    int rank = c->window.rank;
    return ptoc_format(im->context, "%s%s%s%s", option(im, "stride", rank, c->window.strides, 1),
                       option(im, "padding", rank, padding, 0), option(im, "dilation", rank, c->window.dilations, 1),
                       c->groups > 1 ? ptoc_format(im->context, ", groups=%lld", (long long)c->groups) : "");
}

static onnx_value *convolve(onnx_importer *im, const convolution *c, onnx_value *x, const onnx_value *w)
{
    onnx_shape shape = onnx_windowed_shape(im, x, &c->window);
    shape.sizes[1] = w->shape.sizes[0];
    int64_t amounts[ONNX_MAX_RANK], none[ONNX_MAX_RANK] = {0};
    bool is_even = onnx_is_padded_evenly(&c->window, amounts);
    x = is_even ? x : onnx_pad(im, x, &c->window.margins, "0");
    return onnx_define(im, x->type == ONNX_I8 ? ONNX_I32 : x->type, &shape, "conv%dd(%s, %s%s)",
                       shape.rank - ONNX_FIRST_SPATIAL, x->text, w->text, options_of(im, c, is_even ? amounts : none));
}

static onnx_value *with_bias(onnx_importer *im, onnx_value *y, int input)
{
    onnx_value *bias = onnx_expect_shape(im, onnx_optional_input(im, input), &(onnx_shape){1, {y->shape.sizes[1]}});
    return onnx_add_bias(im, y, bias ? onnx_along_channels(im, bias, y->shape.rank) : NULL);
}

/* A weight's parameter, against the result's channels. */
static onnx_value *by_filter(onnx_importer *im, onnx_value *part, int rank)
{
    if (onnx_is_one_element(im, part))
        return part;
    return onnx_along_channels(im, onnx_reshape(im, part, &(onnx_shape){1, {part->shape.sizes[0]}}), rank);
}

static bool varies_only_by_filter(const onnx_importer *im, const onnx_value *part, int rank)
{
    return onnx_is_one_element(im, part) ||
           (part->shape.rank == rank && onnx_count(im, &part->shape) == part->shape.sizes[0]);
}

static bool suits_integers(const onnx_importer *im, const onnx_quantized *x, const onnx_quantized *w)
{
    int rank = w->tensor->shape.rank;
    return onnx_is_among(x->tensor->type, ONNX_BYTES | ONNX_NIBBLES) &&
           onnx_is_among(w->tensor->type, ONNX_BYTES | ONNX_NIBBLES) && onnx_is_one_element(im, x->scale) &&
           onnx_is_one_element(im, x->zero_point) && varies_only_by_filter(im, w->scale, rank) &&
           varies_only_by_filter(im, w->zero_point, rank);
}

/* The sum of each window of x less its zero point. That is the same for all the filters of a group. */
static onnx_value *sums_of_windows(onnx_importer *im, const convolution *c, onnx_quantized x, const onnx_value *w)
{
    onnx_shape kernel = w->shape, one_filter = onnx_axes_between(&kernel, 1, kernel.rank);
    kernel.sizes[0] = ptoc_int(im->context, c->groups);
    const onnx_value *ones = onnx_define(im, ONNX_I8, &kernel, "ones(%s, i8)", onnx_shape_text(im, &kernel));
    onnx_value *sums = convolve(im, c, x.tensor, ones);
    const char *zero_point = onnx_zero_point_term(im, "-", x.zero_point);
    if (*zero_point)
        sums = onnx_define(im, ONNX_I32, &sums->shape, "%s%s * (%s)", sums->text, zero_point,
                           ptoc_extent_string(onnx_count(im, &one_filter)));
    if (c->groups == 1 || kernel.sizes[0] == w->shape.sizes[0])
        return sums;
    onnx_shape shape = sums->shape;
    shape.sizes[1] = w->shape.sizes[0];
    return onnx_define(im, ONNX_I32, &shape, "repeat_interleave(%s, %s, dim=1)", sums->text,
                       ptoc_extent_string(ptoc_div_int(shape.sizes[1], c->groups)));
}

static onnx_value *integer_convolution(onnx_importer *im, onnx_quantized x, onnx_quantized w)
{
    convolution c = read_forward(im, x.tensor, w.tensor);
    if (!suits_integers(im, &x, &w))
        onnx_fail(im, "the input takes one scale and zero point, and the weight at most one for each filter");
    x = onnx_in_i8(im, x);
    w = onnx_in_i8(im, w);
    if (*onnx_zero_point_term(im, "-", x.zero_point)) { /* which is what stands for 0 in the margins */
        x.tensor = onnx_pad_with(im, x.tensor, &c.window.margins, onnx_cast(im, x.zero_point, ONNX_I8));
        c.window.margins = onnx_no_margins(im);
    }
    int rank = c.window.rank;
    onnx_value *filters = onnx_define(im, ONNX_I32, &(onnx_shape){1, {w.tensor->shape.sizes[0]}},
                                      "sum(%s.to(i32).flatten(1), 1).to(i32)", w.tensor->text);
    onnx_integer_sums sums = {convolve(im, &c, x.tensor, w.tensor), onnx_along_channels(im, filters, rank),
                              sums_of_windows(im, &c, x, w.tensor)};
    return onnx_subtract_zero_points(im, sums, x.zero_point, by_filter(im, w.zero_point, rank));
}

static onnx_value *unit_of(onnx_importer *im, const onnx_quantized *x, const onnx_quantized *w)
{
    return onnx_unit_of_sums(im, x->scale, by_filter(im, w->scale, w->tensor->shape.rank));
}

static onnx_value *import_conv(onnx_importer *im)
{
    onnx_value *x = onnx_input(im, 0), *w = onnx_expect(im, onnx_input(im, 1), 1U << x->type);
    if (x->dequantized && w->dequantized && suits_integers(im, x->dequantized, w->dequantized)) {
        const onnx_value *sums = integer_convolution(im, *x->dequantized, *w->dequantized);
        return with_bias(im, onnx_sums_in_reals(im, sums, unit_of(im, x->dequantized, w->dequantized), x->type), 2);
    }
    convolution c = read_forward(im, x, w);
    return with_bias(im, convolve(im, &c, x, w), 2);
}

static onnx_value *import_conv_integer(onnx_importer *im)
{
    onnx_quantized x = onnx_read_operand(im, 0, ONNX_ABSENT, 2, 1);
    return integer_convolution(im, x, onnx_read_operand(im, 1, ONNX_ABSENT, 3, 0));
}

static onnx_value *import_qlinear_conv(onnx_importer *im)
{
    onnx_quantized x = onnx_read_operand(im, 0, 1, 2, 1), w = onnx_read_operand(im, 3, 4, 5, 0);
    onnx_input(im, 7); /* its type is the result's */
    onnx_value *sums = with_bias(im, integer_convolution(im, x, w), 8);
    return onnx_requantize(im, sums, unit_of(im, &x, &w), 6, 1);
}

/* The window's margins become what is cut from the whole result, whose shape is given. A negative one adds zeros. */
static void find_cuts(onnx_importer *im, onnx_window *window, const onnx_shape *input, const onnx_shape *whole)
{
    int64_t extra[ONNX_MAX_RANK], wanted[ONNX_MAX_RANK];
    onnx_spatial_attribute(im, "output_padding", window->rank, 0, extra);
    bool has_shape = onnx_spatial_attribute(im, "output_shape", window->rank, 1, wanted);
    for (int axis = ONNX_FIRST_SPATIAL; axis < window->rank; axis++) {
        extent *before = &window->margins.before[axis], *after = &window->margins.after[axis];
        if (has_shape || window->auto_pad >= ONNX_SAME_UPPER) {
            extent length = has_shape ? ptoc_int(im->context, wanted[axis])
                                      : ptoc_mul_int(input->sizes[axis], window->strides[axis]);
            int64_t total =
                extra[axis] + onnx_fixed(im, ptoc_sub(whole->sizes[axis], length), "the excess over 'output_shape'");
            *before = ptoc_int(im->context, total < 0 ? 0 : (total + (window->auto_pad != ONNX_SAME_UPPER)) / 2);
            *after = ptoc_int(im->context, total - (*before)->min);
        }
        *after = ptoc_add_int(*after, -extra[axis]);
    }
}

static onnx_value *import_conv_transpose(onnx_importer *im)
{
    onnx_value *x = onnx_input(im, 0), *w = onnx_expect(im, onnx_input(im, 1), 1U << x->type);
    convolution c = read_convolution(im, x, w);
    check_channels(im, x, w, w->shape.sizes[0]);
    onnx_shape shape = x->shape;
    shape.sizes[1] = ptoc_mul_int(w->shape.sizes[1], c.groups);
    for (int axis = ONNX_FIRST_SPATIAL; axis < shape.rank; axis++) {
        onnx_require_indexable(im, shape.sizes[axis]);
        shape.sizes[axis] = ptoc_add_int(ptoc_mul_int(ptoc_add_int(shape.sizes[axis], -1), c.window.strides[axis]),
                                         onnx_span(&c.window, axis));
    }
    find_cuts(im, &c.window, &x->shape, &shape);

    /* PyTorch's padding cuts both ends, and its output_padding gives back less than a stride. The rest comes after. */
    int64_t padding[ONNX_MAX_RANK] = {0}, given_back[ONNX_MAX_RANK] = {0};
    onnx_margins rest = onnx_no_margins(im);
    for (int axis = ONNX_FIRST_SPATIAL; axis < shape.rank; axis++) {
        int64_t before = c.window.margins.before[axis]->min, after = c.window.margins.after[axis]->min;
        extent one = ptoc_int(im->context, 1);
        if (!onnx_require_le(im, one, x->shape.sizes[axis]) ||
            !onnx_require_le(im, one, ptoc_add_int(shape.sizes[axis], -before - after)) ||
            !onnx_require_le(im, one, ptoc_add_int(shape.sizes[axis], -before)))
            onnx_fail(im, "its 'pads' leave nothing of axis %d", axis);
        bool fits = before >= after && before - after < c.window.strides[axis];
        padding[axis] = fits ? before : 0;
        given_back[axis] = fits ? before - after : 0;
        rest.before[axis] = ptoc_int(im->context, fits ? 0 : -before);
        rest.after[axis] = ptoc_int(im->context, fits ? 0 : -after);
        shape.sizes[axis] = ptoc_add_int(shape.sizes[axis], given_back[axis] - 2 * padding[axis]);
    }
    onnx_value *y =
        onnx_define(im, x->type, &shape, "conv_transpose%dd(%s, %s%s%s)", shape.rank - ONNX_FIRST_SPATIAL, x->text,
                    w->text, options_of(im, &c, padding), option(im, "output_padding", shape.rank, given_back, 0));
    return with_bias(im, onnx_pad(im, y, &rest, "0"), 2);
}

const onnx_operator onnx_convolution_operators[] = {
    {"Conv", import_conv, ONNX_FLOATS, 3},
    {"ConvTranspose", import_conv_transpose, ONNX_FLOATS, 3},
    {"ConvInteger", import_conv_integer, ONNX_BYTES, 4},
    {"QLinearConv", import_qlinear_conv, ONNX_BYTES, 9},
    {0},
};
