/* Reductions, running sums and sorting. */
#include "frontend/pto/lowering.h"
#include "ir/graph/arithmetic.h"

#include <float.h>

static bool has_axis(unsigned axes, int axis)
{
    return axes >> axis & 1;
}

/* Bytes are reduced and sorted as i32. */
static pto_item *widened(pto_lowering *l, pto_item *x)
{
    return ptoc_dtype_bytes(pto_dtype_of(x)) == 1 ? pto_convert(l, x, PTOC_I32) : x;
}

static pto_item *summable(pto_lowering *l, pto_item *input, pto_item *dtype)
{
    pto_item *x = pto_expect_tensor(l, input, "the input");
    if (!pto_is_none(dtype))
        return pto_cast(l, x, pto_expect_dtype(l, dtype, "'dtype'"));
    return ptoc_is_float(pto_dtype_of(x)) ? x : pto_convert(l, x, PTOC_I64);
}

static pto_item *reduce(pto_lowering *l, ptoc_op_kind kind, pto_item *x, pto_item *dim, pto_item *keepdim)
{
    x = pto_computable(l, x, "reduction");
    unsigned axes = pto_expect_axes(l, dim, pto_rank(x));
    if (!axes)
        return x;
    pto_shape kept = pto_shape_of(x);
    pto_shape dropped = kept;
    bool may_be_empty = false;
    for (int axis = kept.rank - 1; axis >= 0; axis--) {
        if (has_axis(axes, axis)) {
            may_be_empty |= kept.sizes[axis].extent->min < 1;
            kept.sizes[axis] = pto_fixed(l, 1);
            pto_remove_axis(&dropped, axis);
        }
    }
    pto_item *result = pto_tensor(l, ptoc_build_reduce(&l->builder, kind, widened(l, x)->value, axes), &kept);
    /* The maximum of no bytes is the least byte, and not the least i32. */
    if (kind != PTOC_OP_ARGMAX && kind != PTOC_OP_SUM && pto_dtype_of(result) != pto_dtype_of(x) && may_be_empty)
        result =
            pto_binary(l, result, kind == PTOC_OP_AMAX ? PTO_MAXIMUM : PTO_MINIMUM,
                       pto_whole(l, (kind == PTOC_OP_AMAX ? ptoc_integer_min : ptoc_integer_max)(pto_dtype_of(x))));
    if (kind != PTOC_OP_ARGMAX)
        result = pto_convert(l, result, pto_dtype_of(x));
    return pto_expect_truth(l, keepdim, "'keepdim'") ? result : pto_reshape(l, result, &dropped);
}

static pto_item *call_sum(pto_lowering *l, pto_item *const *arguments)
{
    return reduce(l, PTOC_OP_SUM, summable(l, arguments[0], arguments[3]), arguments[1], arguments[2]);
}

static pto_item *call_amax(pto_lowering *l, pto_item *const *arguments)
{
    return reduce(l, PTOC_OP_AMAX, pto_expect_tensor(l, arguments[0], "the input"), arguments[1], arguments[2]);
}

static pto_item *call_amin(pto_lowering *l, pto_item *const *arguments)
{
    return reduce(l, PTOC_OP_AMIN, pto_expect_tensor(l, arguments[0], "the input"), arguments[1], arguments[2]);
}

static pto_item *call_argmax(pto_lowering *l, pto_item *const *arguments)
{
    pto_item *x = pto_expect_tensor(l, arguments[0], "the input");
    pto_item *rows = pto_with_an_axis(l, x);
    pto_size length = rows->sizes[pto_expect_axis(l, arguments[1], pto_rank(rows))];
    pto_check_at_least(l, length, 1, "the length of the axis that is searched");
    pto_check_indexable(l, length);
    return reduce(l, PTOC_OP_ARGMAX, rows, arguments[1], pto_rank(x) ? arguments[2] : pto_bool(l, false));
}

static pto_item *call_cumsum(pto_lowering *l, pto_item *const *arguments)
{
    pto_item *x = pto_computable(l, summable(l, arguments[0], arguments[2]), "reduction");
    pto_shape shape = pto_shape_of(x);
    int axis = pto_expect_axis_of_any(l, arguments[1], shape.rank);
    if (!shape.rank)
        return x;
    pto_item *sums = pto_tensor(l, ptoc_build_cumsum(&l->builder, widened(l, x)->value, axis), &shape);
    return pto_convert(l, sums, pto_dtype_of(x));
}

static pto_item *call_count(pto_lowering *l, pto_item *const *arguments)
{
    pto_item *x = pto_expect_tensor(l, arguments[0], "the input");
    unsigned axes = pto_expect_axes(l, arguments[1], pto_rank(x));
    pto_size count = pto_fixed(l, 1);
    for (int axis = 0; axis < pto_rank(x); axis++)
        if (has_axis(axes, axis))
            count = pto_size_operation(l, count, PTO_MULTIPLY, x->sizes[axis]);
    return pto_integer(l, count);
}

static bool is_stored_as_typed(const ptoc_value *value)
{
    while (!value->is_carried && ptoc_class_of(value->op) == PTOC_CLASS_VIEW)
        value = ptoc_operand(value->op, 0);
    ptoc_op_kind kind = value->op->kind;
    return kind == PTOC_OP_INPUT || kind == PTOC_OP_CAST || kind == PTOC_OP_SEAM || kind == PTOC_OP_OUTPUT;
}

/* Whether f32 holds each partial sum of equal elements, because they are few and have few bits. */
static pto_item *call_sums_exactly(pto_lowering *l, pto_item *const *arguments)
{
    enum { F16_BITS = 11, BF16_BITS = 8 };
    ptoc_dtype dtype = pto_dtype_of(arguments[0]);
    int bits = dtype == PTOC_F16 ? F16_BITS : dtype == PTOC_BF16 ? BF16_BITS : FLT_MANT_DIG;
    bool are_few = call_count(l, arguments)->integer.extent->max <= 1 << (FLT_MANT_DIG - bits);
    return pto_bool(l, are_few && is_stored_as_typed(arguments[0]->value));
}

static pto_item *call_trailing_axes(pto_lowering *l, pto_item *const *arguments)
{
    pto_item *x = pto_expect_tensor(l, arguments[0], "the input");
    pto_shape trailing = pto_expect_shape(l, arguments[1]);
    pto_item *axes[PTOC_MAX_RANK] = {0};
    for (int i = 0, axis = pto_rank(x) - trailing.rank; i < trailing.rank; i++, axis++) {
        if (axis < 0 || !pto_same_size(x->sizes[axis], trailing.sizes[i]))
            pto_fail(l, "'normalized_shape' is %s, but the input %s does not end in that",
                     pto_shape_string(l, &trailing), pto_describe(l, x));
        axes[i] = pto_integer(l, pto_fixed(l, axis));
    }
    return pto_list(l, trailing.rank, axes);
}

static pto_item *call_sorted_prefix(pto_lowering *l, pto_item *const *arguments)
{
    pto_item *x = pto_with_an_axis(l, pto_computable(l, pto_expect_tensor(l, arguments[0], "the input"), "sorting"));
    int axis = pto_expect_axis(l, arguments[2], pto_rank(x));
    int last = pto_rank(x) - 1;
    pto_size length = x->sizes[axis];
    pto_size kept = pto_expect_size(l, arguments[1], "'k'");
    pto_check_indexable(l, length);
    pto_check_length(l, kept, "'k'");
    if (!pto_shown_le(l, kept.extent, length.extent))
        pto_fail(l, "'k' is %s, which can be more than the axis's length, %s%s", pto_size_string(l, kept),
                 pto_size_string(l, length), pto_advice_for_le(l, kept.extent, length.extent));

    pto_item *rows = widened(l, pto_move_axis(l, x, axis, last));
    pto_shape shape = pto_shape_of(rows);
    shape.sizes[last] = kept;
    const ptoc_type *types[] = {pto_type(l, pto_dtype_of(rows), &shape), pto_type(l, PTOC_I64, &shape)};
    ptoc_op *sort = ptoc_build_op(&l->builder, PTOC_OP_SORT, 1, &rows->value, 2, types);
    sort->is_descending = pto_expect_truth(l, arguments[3], "the direction");

    pto_item *results[2];
    for (int i = 0; i < 2; i++) {
        results[i] = pto_move_axis(l, pto_tensor(l, &sort->results[i], &shape), last, axis);
        if (!pto_rank(arguments[0]) && ptoc_equals_int(kept.extent, 1))
            results[i] = pto_squeeze(l, results[i], 0);
    }
    results[0] = pto_convert(l, results[0], pto_dtype_of(x));
    return pto_list(l, 2, results);
}

const pto_native pto_reduction_natives[] = {
    {"sum", call_sum},
    {"amax", call_amax},
    {"amin", call_amin},
    {"_argmax", call_argmax},
    {"cumsum", call_cumsum},
    {"_count", call_count},
    {"_sums_exactly", call_sums_exactly},
    {"_trailing_axes", call_trailing_axes},
    {"_sorted_prefix", call_sorted_prefix},
    {0},
};
