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

static onnx_value *along_axes(onnx_importer *im, const char *function, onnx_value *x, unsigned axes, bool keeps)
{
    onnx_shape shape = reduced_shape(im, &x->shape, axes, keeps);
    unsigned earlier = axes & ~(1U << (31 - __builtin_clz(axes)));
    if (earlier && strcmp(function, "prod") == 0) /* it takes one axis at a time */
        return along_axes(im, function, along_axes(im, function, x, axes ^ earlier, keeps), earlier, keeps);
    return onnx_define(im, x->type, &shape, "%s(%s, dim=%s%s)", function, x->text, onnx_axes_text(im, axes),
                       keeps ? ", keepdim=True" : "");
}

/* Only of a whole vector of integers, which is what shapes are. */
static onnx_value *fold_reduction(onnx_importer *im, onnx_value *result, onnx_value *x)
{
    int count = onnx_known_count(im, &x->shape);
    if (im->op->kind == PTOC_OP_INPUT || !x->elements || x->shape.rank != 1 || count < 1 || count > ONNX_MAX_RANK ||
        !onnx_is_among(x->type, ONNX_INTEGERS))
        return result;
    const ptoc_extent *one = ptoc_int(im->context, 1);
    onnx_value *total = onnx_slice_axis(im, x, 0, ptoc_int(im->context, 0), one, 1);
    for (int i = 1; i < count; i++) {
        onnx_value *operands[] = {total, onnx_slice_axis(im, x, 0, ptoc_int(im->context, i), one, 1)};
        total = onnx_fold(im, onnx_new_value(im, x->type, &total->shape), im->op->kind, 2, operands);
    }
    return total->elements ? onnx_set_elements(im, result, total->elements) : result;
}

static onnx_value *reduce(onnx_importer *im, onnx_value *x, const char *function)
{
    unsigned axes = onnx_axis_set(im, onnx_optional_list(im, "axes", 1), x->shape.rank);
    bool keeps = onnx_integer(im, "keepdims", 1), may_do_nothing = onnx_integer(im, "noop_with_empty_axes", 0);
    if (!x->shape.rank || (!axes && may_do_nothing))
        return x;
    axes = axes ? axes : (1U << x->shape.rank) - 1;
    bool averages_integers = strcmp(function, "mean") == 0 && !onnx_is_among(x->type, ONNX_FLOATS);
    function = averages_integers ? "sum" : function;
    onnx_value *result = along_axes(im, function, x, axes, keeps);
    if (averages_integers) {
        onnx_shape lengths = reduced_shape(im, &x->shape, ~axes, false);
        const char *count = ptoc_format(im->context, "full([], %s, i64)", ptoc_extent_string(onnx_count(im, &lengths)));
        result = onnx_truncated_quotient(im, &result->shape, result, count);
    }
    bool widens = strcmp(function, "sum") == 0 || strcmp(function, "prod") == 0;
    return fold_reduction(im, widens ? narrowed_again(im, result) : result, x);
}

static onnx_value *import_reduction(onnx_importer *im)
{
    return reduce(im, onnx_input(im, 0), im->op->spelling);
}

static onnx_value *mapped(onnx_importer *im, const char *function, const onnx_value *x)
{
    return onnx_define(im, x->type, &x->shape, "%s(%s)", function, x->text);
}

static onnx_value *import_sum_of(onnx_importer *im)
{
    return reduce(im, mapped(im, im->op->spelling, onnx_input(im, 0)), "sum");
}

static onnx_value *import_l2(onnx_importer *im)
{
    return mapped(im, "sqrt", import_sum_of(im));
}

static onnx_value *import_log_sum(onnx_importer *im)
{
    return mapped(im, "log", import_reduction(im));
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

/* Moved on by one along the axis. */
static onnx_value *delayed(onnx_importer *im, onnx_value *x, int axis, const char *first)
{
    onnx_margins margins = onnx_no_margins(im);
    margins.before[axis] = ptoc_int(im->context, 1);
    return onnx_slice_axis(im, onnx_pad(im, x, &margins, first), axis, ptoc_int(im->context, 0), x->shape.sizes[axis],
                           1);
}

static onnx_value *import_scan(onnx_importer *im)
{
    onnx_value *x = onnx_input(im, 0);
    onnx_list axes = onnx_required_list(im, "axis", 1);
    if (axes.count != 1)
        onnx_fail(im, "it takes one axis");
    int axis = onnx_axis(im, onnx_fixed(im, axes.items[0], "the axis"), x->shape.rank);
    bool is_reversed = onnx_integer(im, "reverse", 0);
    x = is_reversed ? flipped(im, x, axis) : x;
    x = onnx_integer(im, "exclusive", 0) ? delayed(im, x, axis, im->op->kind == PTOC_OP_MUL ? "1" : "0") : x;
    x = narrowed_again(im, onnx_define(im, x->type, &x->shape, "%s(%s, dim=%d)", im->op->spelling, x->text, axis));
    return is_reversed ? flipped(im, x, axis) : x;
}

const onnx_operator onnx_reduction_operators[] = {
    {"ReduceSum", import_reduction, ONNX_NUMBERS, 2, "sum", PTOC_OP_ADD},
    {"ReduceProd", import_reduction, ONNX_NUMBERS, 2, "prod", PTOC_OP_MUL},
    {"ReduceL1", import_sum_of, ONNX_NUMBERS, 2, "abs"},
    {"ReduceSumSquare", import_sum_of, ONNX_NUMBERS, 2, "square"},
    {"ReduceL2", import_l2, ONNX_FLOATS, 2, "square"},
    {"ReduceLogSum", import_log_sum, ONNX_FLOATS, 2, "sum"},
    {"ReduceMean", import_reduction, ONNX_NUMBERS, 2, "mean"},
    {"ReduceMax", import_reduction, ONNX_NUMBERS | ONNX_BOOLS, 2, "amax", PTOC_OP_MAXIMUM},
    {"ReduceMin", import_reduction, ONNX_NUMBERS | ONNX_BOOLS, 2, "amin", PTOC_OP_MINIMUM},
    {"ReduceLogSumExp", import_reduction, ONNX_FLOATS, 2, "logsumexp"},
    {"ArgMax", import_arg_extreme, ONNX_NUMBERS, 1, "argmax"},
    {"ArgMin", import_arg_extreme, ONNX_NUMBERS, 1, "argmin"},
    {"CumSum", import_scan, ONNX_NUMBERS, 2, "cumsum", PTOC_OP_ADD},
    {"CumProd", import_scan, ONNX_NUMBERS, 2, "cumprod", PTOC_OP_MUL},
    {0},
};
