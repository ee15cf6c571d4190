/* Operators that normalise. */
#include "frontend/onnx/importer.h"

static onnx_value *with_parameter(onnx_importer *im, onnx_value *x, const char *sign, int input)
{
    const onnx_value *parameter = onnx_expect(im, onnx_optional_input(im, input), 1U << x->type);
    if (parameter)
        onnx_check_broadcasts_to(im, parameter, &x->shape);
    return parameter ? onnx_define(im, x->type, &x->shape, "%s %s %s", x->text, sign, parameter->text) : x;
}

static void bind_statistics(onnx_importer *im, const onnx_value *x, int axis, const char *epsilon, onnx_type type)
{
    onnx_shape shape = x->shape;
    for (int i = axis; i < shape.rank; i++)
        shape.sizes[i] = ptoc_int(im->context, 1);
    const char *axes = onnx_axes_text(im, (1U << shape.rank) - (1U << axis)), *dtype = onnx_dtype(type);
    onnx_bind_output(im, 1, onnx_define(im, type, &shape, "promote(mean(%s, %s, True), %s)", x->text, axes, dtype));
    onnx_bind_output(im, 2,
                     onnx_define(im, type, &shape, "promote(rsqrt(var(%s, %s, False, True) + %s), %s)", x->text, axes,
                                 epsilon, dtype));
}

static onnx_value *import_norm(onnx_importer *im)
{
    const onnx_value *x = onnx_input(im, 0), *scale = onnx_expect(im, onnx_input(im, 1), ONNX_FLOATS);
    int axis = onnx_axis(im, onnx_integer(im, "axis", -1), x->shape.rank);
    const char *epsilon = onnx_real_text(im, onnx_real(im, "epsilon", 1e-5F));
    onnx_type of_statistics = onnx_integer(im, "stash_type", ONNX_F32) == ONNX_BF16 ? ONNX_BF16 : ONNX_F32;
    onnx_shape normed = onnx_axes_between(&x->shape, axis, x->shape.rank);
    onnx_value *y = onnx_define(im, x->type, &x->shape, "%s(%s, %s, eps=%s)", im->op->spelling, x->text,
                                onnx_shape_text(im, &normed), epsilon);
    if (im->op->most_inputs > 2)
        bind_statistics(im, x, axis, epsilon, of_statistics);
    return with_parameter(im, with_parameter(im, onnx_cast(im, y, scale->type), "*", 1), "+", 2);
}

onnx_value *onnx_along_channels(onnx_importer *im, onnx_value *vector, int rank)
{
    onnx_shape shape = vector->shape;
    while (shape.rank < rank - 1)
        onnx_append_axis(im, &shape, ptoc_int(im->context, 1));
    return onnx_reshape(im, vector, &shape);
}

static onnx_value *with_channels(onnx_importer *im)
{
    return onnx_expect_rank(im, onnx_input(im, 0), 2, ONNX_MAX_RANK);
}

static onnx_value *vector_at(onnx_importer *im, int input, const ptoc_extent *length)
{
    return onnx_expect_shape(im, onnx_expect(im, onnx_input(im, input), ONNX_FLOATS), &(onnx_shape){1, {length}});
}

static onnx_value *scaled_and_shifted(onnx_importer *im, const onnx_value *x, onnx_value *scale, onnx_value *bias)
{
    const char *text =
        ptoc_format(im->context, "%s * %s + %s", x->text, onnx_along_channels(im, scale, x->shape.rank)->text,
                    onnx_along_channels(im, bias, x->shape.rank)->text);
    return scale->type == x->type && bias->type == x->type
               ? onnx_define(im, x->type, &x->shape, "%s", text)
               : onnx_define(im, x->type, &x->shape, "promote(%s, %s)", text, onnx_dtype(x->type));
}

/* Gives the batch's statistic, and binds the running one. */
static onnx_value *tracked(onnx_importer *im, const onnx_value *x, const onnx_value *running, int output)
{
    const char *axes = onnx_axes_text(im, (1U << x->shape.rank) - 1 - 2);
    onnx_value *current =
        onnx_define(im, ONNX_F32, &running->shape,
                    output == 1 ? "promote(mean(%s, %s), f32)" : "promote(var(%s, %s, False), f32)", x->text, axes);
    onnx_bind_output(im, output,
                     onnx_define(im, running->type, &running->shape, "promote(lerp(%s, %s, %s), %s)", current->text,
                                 running->text, onnx_real_attribute_text(im, "momentum", 0.9F),
                                 onnx_dtype(running->type)));
    return current;
}

static onnx_value *import_batch_norm(onnx_importer *im)
{
    const onnx_value *x = with_channels(im);
    const ptoc_extent *channels = x->shape.sizes[1];
    onnx_value *scale = vector_at(im, 1, channels), *bias = vector_at(im, 2, channels);
    onnx_value *mean = vector_at(im, 3, channels), *variance = vector_at(im, 4, channels);
    onnx_attribute(im, "momentum");
    if (onnx_integer(im, "training_mode", 0)) {
        mean = tracked(im, x, mean, 1);
        variance = tracked(im, x, variance, 2);
    }
    const onnx_value *centered =
        onnx_define(im, x->type, &x->shape, "%s - %s", x->text, onnx_along_channels(im, mean, x->shape.rank)->text);
    scale = onnx_define(im, ONNX_F32, &scale->shape, "%s * rsqrt(promote(%s, f32) + %s)", scale->text, variance->text,
                        onnx_real_attribute_text(im, "epsilon", 1e-5F));
    return onnx_define(im, x->type, &x->shape, "promote(%s * %s + %s, %s)", centered->text,
                       onnx_along_channels(im, scale, x->shape.rank)->text,
                       onnx_along_channels(im, bias, x->shape.rank)->text, onnx_dtype(x->type));
}

static onnx_value *import_instance_norm(onnx_importer *im)
{
    const onnx_value *x = onnx_expect_rank(im, onnx_input(im, 0), 3, ONNX_MAX_RANK);
    onnx_shape space = onnx_axes_between(&x->shape, 2, x->shape.rank);
    const onnx_value *y = onnx_define(im, x->type, &x->shape, "layer_norm(%s, %s, eps=%s)", x->text,
                                      onnx_shape_text(im, &space), onnx_real_attribute_text(im, "epsilon", 1e-5F));
    return scaled_and_shifted(im, y, vector_at(im, 1, x->shape.sizes[1]), vector_at(im, 2, x->shape.sizes[1]));
}

/* Before opset 21 the scale and the bias are for each group, and since then for each channel. */
static onnx_value *import_group_norm(onnx_importer *im)
{
    enum { FOR_CHANNELS_FROM = 21 };
    onnx_value *x = with_channels(im);
    int64_t count = onnx_bounded(im, "num_groups", 0, 1, INT32_MAX);
    onnx_attribute(im, "stash_type"); /* the statistics are in f32 */
    onnx_shape group = onnx_axes_between(&x->shape, 1, x->shape.rank);
    group.sizes[0] = onnx_divide(im, group.sizes[0], count, "num_groups");
    onnx_shape grouped = {3, {x->shape.sizes[0], ptoc_int(im->context, count), onnx_count(im, &group)}};
    onnx_value *y =
        onnx_define(im, x->type, &grouped, "layer_norm(%s, [%s], eps=%s)", onnx_reshape(im, x, &grouped)->text,
                    ptoc_extent_string(grouped.sizes[2]), onnx_real_attribute_text(im, "epsilon", 1e-5F));
    y = im->opset < FOR_CHANNELS_FROM ? y : onnx_reshape(im, y, &x->shape);
    y = scaled_and_shifted(im, y, vector_at(im, 1, y->shape.sizes[1]), vector_at(im, 2, y->shape.sizes[1]));
    return onnx_reshape(im, y, &x->shape);
}

static onnx_value *import_lp_norm(onnx_importer *im)
{
    const onnx_value *x = onnx_input(im, 0);
    int axis = onnx_axis(im, onnx_integer(im, "axis", -1), x->shape.rank);
    return onnx_define(im, x->type, &x->shape, "to_unit_norm(%s, %d, %d)", x->text, (int)onnx_bounded(im, "p", 2, 1, 2),
                       axis);
}

static onnx_value *import_mean_variance_norm(onnx_importer *im)
{
    onnx_list given = onnx_optional_list(im, "axes", ONNX_ABSENT);
    const onnx_value *x = onnx_expect_rank(im, onnx_input(im, 0), given.count ? 1 : 4, ONNX_MAX_RANK);
    const char *axes = given.count ? onnx_axes_text(im, onnx_axis_set(im, given, x->shape.rank)) : "[0, 2, 3]";
    return onnx_define(im, x->type, &x->shape, "(%s - mean(%s, %s, True)) / (std(%s, %s, False, True) + 1e-9)", x->text,
                       x->text, axes, x->text, axes);
}

const onnx_operator onnx_norm_operators[] = {
    {"LayerNormalization", import_norm, ONNX_FLOATS, 3, "layer_norm"},
    {"RMSNormalization", import_norm, ONNX_FLOATS, 2, "rms_norm"},
    {"BatchNormalization", import_batch_norm, ONNX_FLOATS, 5},
    {"InstanceNormalization", import_instance_norm, ONNX_FLOATS, 3},
    {"GroupNormalization", import_group_norm, ONNX_FLOATS, 3},
    {"LpNormalization", import_lp_norm, ONNX_FLOATS, 1},
    {"MeanVarianceNormalization", import_mean_variance_norm, ONNX_FLOATS, 1},
    {0},
};
