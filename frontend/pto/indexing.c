/* Reads at indices that come from tensors, and the functions that write at them. */
#include "frontend/pto/lowering.h"

void pto_check_indexable(pto_lowering *l, pto_size length)
{
    if (length.extent->max > INT32_MAX)
        pto_fail(l, "indices have 32 bits, but the axis's length, %s, can be %lld%s", pto_size_string(l, length),
                 (long long)length.extent->max, pto_advice_for_le(l, length.extent, ptoc_int(l->context, INT32_MAX)));
}

pto_item *pto_expect_indices(pto_lowering *l, pto_item *item, const char *what)
{
    ptoc_dtype dtype = pto_dtype_of(pto_expect_tensor(l, item, what));
    if (dtype == PTOC_BOOL)
        pto_fail(l, "%s cannot be a mask, as the result's size would depend on the data; use where() or masked_fill()",
                 what);
    if (ptoc_is_float(dtype))
        pto_fail(l, "%s must hold integers, but is %s", what, pto_describe(l, item));
    return ptoc_dtype_bytes(dtype) == 1 ? pto_convert(l, item, PTOC_I32) : item;
}

static pto_item *build(pto_lowering *l, ptoc_op_kind kind, int count, pto_item *const *operands, const pto_shape *shape)
{
    ptoc_value *values[3] = {0};
    for (int i = 0; i < count; i++)
        values[i] = operands[i]->value;
    const ptoc_type *type = pto_type(l, pto_dtype_of(operands[0]), shape);
    return pto_tensor(l, ptoc_result(ptoc_build_op(&l->builder, kind, count, values, 1, &type)), shape);
}

static void check_has_rows(pto_lowering *l, pto_item *table, int axis, pto_item *ids)
{
    if (table->sizes[axis].extent->max < 1 && ptoc_element_count(l->context, ids->value->type)->max > 0)
        pto_fail(l, "no index is in range, since the axis of %s is empty", pto_describe(l, table));
}

static pto_item *take_rows(pto_lowering *l, pto_item *table, pto_item *ids)
{
    pto_shape shape = pto_shape_of(ids);
    check_has_rows(l, table, 0, ids);
    for (int axis = 1; axis < pto_rank(table); axis++)
        pto_insert_axis(l, &shape, shape.rank, table->sizes[axis]);
    return build(l, PTOC_OP_TAKE, 2, (pto_item *[]){table, ids}, &shape);
}

static pto_item *counted_from_start(pto_lowering *l, pto_item *ids, pto_size length)
{
    pto_item *is_negative = pto_binary(l, ids, PTO_LESS, pto_integer(l, pto_fixed(l, 0)));
    return pto_where(l, is_negative, pto_binary(l, ids, PTO_ADD, pto_integer(l, length)), ids);
}

/* As in PyTorch, the indices' axes stand where the indexed ones stood, or first if those were apart. An index with no
 * axes counts as a number. */
int pto_axes_before_indices(int rank, pto_item *const *ids)
{
    int before = -1, others = 0;
    for (int axis = 0; axis < rank; axis++) {
        if (ids[axis] && pto_rank(ids[axis]) && before >= 0 && before != others)
            return 0;
        before = ids[axis] && pto_rank(ids[axis]) ? others : before;
        others += !ids[axis];
    }
    return before < 0 ? 0 : before;
}

/* Several indexed axes become one, by the row-major position. A negative first index still counts from the end. */
pto_item *pto_take(pto_lowering *l, pto_item *table, pto_item *const *ids)
{
    pto_item *position = NULL;
    int count = 0, before = pto_axes_before_indices(pto_rank(table), ids);
    for (int axis = 0; axis < pto_rank(table); axis++) {
        if (!ids[axis])
            continue;
        pto_item *index = pto_expect_indices(l, ids[axis], "an index");
        if (position) {
            pto_item *scaled = pto_binary(l, position, PTO_MULTIPLY, pto_integer(l, table->sizes[axis]));
            index = pto_binary(l, scaled, PTO_ADD, counted_from_start(l, index, table->sizes[axis]));
        }
        position = index;
        table = pto_move_axis(l, table, axis, count++);
    }
    if (!position)
        return table;

    table = pto_merge_axes(l, table, 0, count - 1);
    if (count > 1)
        pto_check_indexable(l, table->sizes[0]);
    pto_item *rows = take_rows(l, table, position);

    int order[PTOC_MAX_RANK] = {0};
    int added = pto_rank(position);
    for (int axis = 0; axis < pto_rank(rows); axis++)
        order[axis] = axis < before ? axis + added : axis < before + added ? axis - before : axis;
    return pto_permute(l, rows, order);
}

static pto_item *call_index_select(pto_lowering *l, pto_item *const *arguments)
{
    pto_item *x = pto_with_an_axis(l, pto_expect_tensor(l, arguments[0], "the input"));
    pto_item *index = pto_with_an_axis(l, pto_expect_tensor(l, arguments[2], "'index'"));
    pto_item *ids[PTOC_MAX_RANK] = {0};
    if (pto_rank(index) != 1)
        pto_fail(l, "'index' must have one axis, but is %s", pto_describe(l, index));
    ids[pto_expect_axis(l, arguments[1], pto_rank(x))] = index;
    pto_item *slices = pto_take(l, x, ids);
    return !pto_rank(arguments[0]) && ptoc_equals_int(index->sizes[0].extent, 1) ? pto_squeeze(l, slices, 0) : slices;
}

static pto_item *call_gather(pto_lowering *l, pto_item *const *arguments)
{
    pto_item *x = pto_with_an_axis(l, pto_expect_tensor(l, arguments[0], "the input"));
    int axis = pto_expect_axis(l, arguments[1], pto_rank(x));
    pto_item *index = pto_with_an_axis(l, pto_expect_indices(l, arguments[2], "'index'"));
    check_has_rows(l, x, axis, index);
    if (pto_rank(index) != pto_rank(x))
        pto_fail(l, "the index %s must have as many axes as the input %s", pto_describe(l, index), pto_describe(l, x));

    /* The index may be shorter on the other axes, and then reads only the input's first part. */
    pto_shape shape = pto_shape_of(index);
    pto_shape used = shape;
    used.sizes[axis] = x->sizes[axis];
    const ptoc_extent *starts[PTOC_MAX_RANK] = {0};
    for (int other = 0; other < used.rank; other++) {
        starts[other] = ptoc_int(l->context, 0);
        if (!pto_shown_le(l, used.sizes[other].extent, x->sizes[other].extent))
            pto_fail(l, "on axis %d, the index %s can be longer than the input %s", other, pto_describe(l, index),
                     pto_describe(l, x));
    }
    pto_item *result = build(l, PTOC_OP_GATHER, 2, (pto_item *[]){pto_slice(l, x, starts, &used, NULL), index}, &shape);
    result->value->op->axis = axis;
    return pto_rank(arguments[2]) ? result : pto_squeeze(l, result, 0);
}

static pto_item *call_scatter_rows(pto_lowering *l, pto_item *const *arguments)
{
    pto_item *base = pto_with_an_axis(l, pto_expect_tensor(l, arguments[0], "the input"));
    int axis = pto_expect_axis(l, arguments[1], pto_rank(base));
    pto_item *index = pto_expect_indices(l, arguments[2], "'index'");
    pto_item *source = pto_with_an_axis(l, pto_expect_tensor(l, arguments[3], "'source'"));
    bool adds = pto_expect_truth(l, arguments[4], "the mode");
    index = pto_with_an_axis(l, index);
    if (pto_rank(index) != 1)
        pto_fail(l, "'index' must have one axis, but is %s", pto_describe(l, index));
    base = adds ? pto_computable(l, base, "arithmetic") : base;
    if (adds && pto_dtype_of(base) == PTOC_BOOL)
        pto_fail(l, "bools cannot be added; convert them with .to(i32)");

    pto_shape shape = pto_shape_of(base);
    pto_shape wanted = shape;
    pto_shape given = pto_shape_of(source);
    wanted.sizes[axis] = index->sizes[0];
    if (!pto_same_shape(&given, &wanted))
        pto_fail(l, "'source' must have shape %s, to match the input and the index, but is %s",
                 pto_shape_string(l, &wanted), pto_describe(l, source));

    source = pto_convert(l, source, pto_dtype_of(base));
    pto_item *result = build(l, PTOC_OP_SCATTER, 3, (pto_item *[]){base, index, source}, &shape);
    result->value->op->axis = axis;
    result->value->op->adds = adds;
    result->value->op->is_unique = pto_is_unique(index->value);
    return pto_rank(arguments[0]) ? result : pto_squeeze(l, result, 0);
}

const pto_native pto_indexing_natives[] = {
    {"index_select", call_index_select},
    {"gather", call_gather},
    {"_scatter_rows", call_scatter_rows},
    {0},
};
