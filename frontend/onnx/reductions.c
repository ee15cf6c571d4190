/* Operators that run along axes. */
#include "frontend/onnx/importer.h"

#include <string.h>

static onnx_shape reduced_shape(onnx_importer *im, const onnx_shape *whole, unsigned axes, bool keeps)
{
    onnx_shape shape = {0};
    for (int axis = 0; axis < whole->rank; axis++)
        if (keeps || !(axes >> axis & 1))
            onnx_append_axis(im, &shape, axes >> axis & 1 ? ptoc_int(im->context, 1) : whole->sizes[axis]);
    return shape;
}

/* The language sums all integers in i64. */
static onnx_value *narrowed_again(onnx_importer *im, onnx_value *sum)
{
    bool was_widened = onnx_is_among(sum->type, ONNX_BYTES | 1 << ONNX_I32);
    return was_widened ? onnx_define(im, sum->type, &sum->shape, "%s.to(%s)", sum->text, onnx_dtype(sum->type)) : sum;
}

static onnx_value *import_reduction(onnx_importer *im)
{
    onnx_value *x = onnx_input(im, 0);
    unsigned axes = onnx_axis_set(im, onnx_optional_list(im, "axes", 1), x->shape.rank);
    bool keeps = onnx_integer(im, "keepdims", 1), may_do_nothing = onnx_integer(im, "noop_with_empty_axes", 0);
    if (!x->shape.rank || (!axes && may_do_nothing))
        return x;
    axes = axes ? axes : (1U << x->shape.rank) - 1;
    bool averages_integers = strcmp(im->op->spelling, "mean") == 0 && !onnx_is_among(x->type, ONNX_FLOATS);
    const char *function = averages_integers ? "sum" : im->op->spelling;
    onnx_shape shape = reduced_shape(im, &x->shape, axes, keeps), lengths = reduced_shape(im, &x->shape, ~axes, false);
    onnx_value *result = onnx_define(im, x->type, &shape, "%s(%s, dim=%s%s)", function, x->text,
                                     onnx_axes_text(im, axes), keeps ? ", keepdim=True" : "");
    if (averages_integers) {
        const char *count = ptoc_format(im->context, "full([], %s, i64)", ptoc_extent_string(onnx_count(im, &lengths)));
        result = onnx_truncated_quotient(im, &shape, result, count);
    }
    return strcmp(function, "sum") == 0 ? narrowed_again(im, result) : result;
}

static onnx_value *flipped(onnx_importer *im, onnx_value *x, int axis)
{
    return onnx_slice_axis(im, x, axis, ptoc_add_int(x->shape.sizes[axis], -1), x->shape.sizes[axis], -1);
}

static onnx_value *import_arg_extreme(onnx_importer *im)
{
    onnx_value *x = onnx_input(im, 0);
    int axis = onnx_axis(im, onnx_integer(im, "axis", 0), x->shape.rank);
    if (!onnx_require_le(im, ptoc_int(im->context, 1), x->shape.sizes[axis]))
        onnx_fail(im, "axis %d of %s is empty", axis, onnx_describe(im, x));
    bool keeps = onnx_integer(im, "keepdims", 1), takes_last = onnx_integer(im, "select_last_index", 0);
    onnx_shape shape = reduced_shape(im, &x->shape, 1U << axis, keeps);
    onnx_value *index = onnx_define(im, ONNX_I64, &shape, "%s(%s, dim=%d%s)", im->op->spelling,
                                    (takes_last ? flipped(im, x, axis) : x)->text, axis, keeps ? ", keepdim=True" : "");
    const char *last = ptoc_extent_string(ptoc_add_int(x->shape.sizes[axis], -1));
    return takes_last ? onnx_define(im, ONNX_I64, &shape, "%s - %s", last, index->text) : index;
}

/* Moved on by one along the axis, with a zero first. */
static onnx_value *delayed(onnx_importer *im, onnx_value *x, int axis)
{
    const ptoc_extent *size = x->shape.sizes[axis];
    onnx_shape first = reduced_shape(im, &x->shape, 1U << axis, true), longer = x->shape;
    longer.sizes[axis] = ptoc_add_int(size, 1);
    onnx_value *padded = onnx_define(im, x->type, &longer, "cat([zeros(%s, %s), %s], dim=%d)",
                                     onnx_shape_text(im, &first), onnx_dtype(x->type), x->text, axis);
    return onnx_slice_axis(im, padded, axis, ptoc_int(im->context, 0), size, 1);
}

static onnx_value *import_cumsum(onnx_importer *im)
{
    onnx_value *x = onnx_input(im, 0);
    onnx_list axes = onnx_required_list(im, "axis", 1);
    if (axes.count != 1)
        onnx_fail(im, "it takes one axis");
    int axis = onnx_axis(im, onnx_fixed(im, axes.items[0], "the axis"), x->shape.rank);
    bool is_reversed = onnx_integer(im, "reverse", 0);
    x = is_reversed ? flipped(im, x, axis) : x;
    x = onnx_integer(im, "exclusive", 0) ? delayed(im, x, axis) : x;
    x = narrowed_again(im, onnx_define(im, x->type, &x->shape, "cumsum(%s, dim=%d)", x->text, axis));
    return is_reversed ? flipped(im, x, axis) : x;
}

const onnx_operator onnx_reduction_operators[] = {
    {"ReduceSum", import_reduction, ONNX_NUMBERS, 2, "sum"},
    {"ReduceMean", import_reduction, ONNX_NUMBERS, 2, "mean"},
    {"ReduceMax", import_reduction, ONNX_NUMBERS | ONNX_BOOLS, 2, "amax"},
    {"ReduceMin", import_reduction, ONNX_NUMBERS | ONNX_BOOLS, 2, "amin"},
    {"ReduceLogSumExp", import_reduction, ONNX_FLOATS, 2, "logsumexp"},
    {"ArgMax", import_arg_extreme, ONNX_NUMBERS, 1, "argmax"},
    {"ArgMin", import_arg_extreme, ONNX_NUMBERS, 1, "argmin"},
    {"CumSum", import_cumsum, ONNX_NUMBERS, 2},
    {0},
};
