/* The functions that rearrange, cut and join tensors. */
#include "frontend/pto/lowering.h"
#include "ir/expr/sizes.h"

static pto_item *input_of(pto_lowering *l, pto_item *const *arguments)
{
    return pto_expect_tensor(l, arguments[0], "the input");
}

static bool is_minus_one(pto_item *item)
{
    return item->kind == PTO_ITEM_INTEGER && ptoc_equals_int(item->integer.extent, -1);
}

static pto_size expect_length(pto_lowering *l, pto_item *item, const char *what)
{
    pto_size size = pto_expect_size(l, item, what);
    pto_check_length(l, size, what);
    return size;
}

static pto_item *call_reshape(pto_lowering *l, pto_item *const *arguments)
{
    pto_item *x = input_of(l, arguments);
    pto_item *sizes = pto_unwrap_list(arguments[1]);
    pto_shape shape = {0};
    int inferred = -1;
    for (int axis = 0; axis < sizes->count; axis++) {
        bool is_inferred = is_minus_one(sizes->elements[axis]);
        if (is_inferred && inferred >= 0)
            pto_fail(l, "only one size can be -1");
        inferred = is_inferred ? axis : inferred;
        pto_size size = is_inferred ? pto_fixed(l, 1) : pto_expect_size(l, sizes->elements[axis], "a size");
        pto_insert_axis(l, &shape, axis, size);
    }

    pto_shape old_shape = pto_shape_of(x);
    pto_size total = pto_product(l, &old_shape, 0, old_shape.rank);
    pto_size given = pto_product(l, &shape, 0, shape.rank);
    if (inferred < 0 && !pto_same_size(total, given))
        pto_fail(l, "%s has %s elements, but %s has %s%s", pto_describe(l, x), ptoc_extent_string(total.extent),
                 pto_describe(l, sizes), ptoc_extent_string(given.extent),
                 pto_advice_for_equal(l, total.extent, given.extent));
    for (int axis = 0; axis < shape.rank; axis++)
        pto_check_length(l, shape.sizes[axis], "a size");
    if (inferred >= 0) {
        shape.sizes[inferred].extent = ptoc_exact_div(total.extent, given.extent);
        if (!shape.sizes[inferred].extent)
            pto_fail(l, "%s has %s elements, which is not always a multiple of %s%s", pto_describe(l, x),
                     ptoc_extent_string(total.extent), pto_size_string(l, given),
                     pto_advice_for_multiple(l, total.extent, given.extent));
    }
    return pto_reshape(l, x, &shape);
}

/* A bool is a byte that is 0 or 1. */
static pto_item *call_view_bits(pto_lowering *l, pto_item *const *arguments)
{
    pto_item *x = input_of(l, arguments);
    ptoc_dtype wanted = pto_expect_dtype(l, arguments[1], "'dtype'"), dtype = wanted == PTOC_BOOL ? PTOC_U8 : wanted;
    int from = ptoc_dtype_bits(pto_dtype_of(x)), to = ptoc_dtype_bits(dtype);
    pto_shape shape = pto_shape_of(x);
    if (from != to && !shape.rank)
        pto_fail(l, "%s has no axis that could grow or shrink, so it cannot be viewed as %s", pto_describe(l, x),
                 ptoc_dtype_name(wanted));
    const ptoc_type *type = ptoc_reinterpreted_type(l->context, x->value->type, dtype);
    if (!type) {
        pto_size length = shape.sizes[shape.rank - 1];
        pto_fail(l, "to view %s as %s, its last axis must always be a multiple of %d, but is %s%s", pto_describe(l, x),
                 ptoc_dtype_name(wanted), to / from, pto_size_string(l, length),
                 pto_advice_for_multiple(l, length.extent, ptoc_int(l->context, to / from)));
    }
    if (from != to)
        shape.sizes[shape.rank - 1] = (pto_size){.extent = type->shape[shape.rank - 1]};
    pto_type(l, dtype, &shape);
    x = pto_dtype_of(x) == PTOC_BOOL ? pto_convert(l, x, PTOC_U8) : x;
    return pto_convert(l, pto_tensor(l, ptoc_build_reinterpret(&l->builder, x->value, dtype), &shape), wanted);
}

static pto_item *call_flatten(pto_lowering *l, pto_item *const *arguments)
{
    pto_item *x = pto_with_an_axis(l, input_of(l, arguments));
    int first = pto_expect_axis(l, arguments[1], pto_rank(x));
    int last = pto_expect_axis(l, arguments[2], pto_rank(x));
    if (first > last)
        pto_fail(l, "'start_dim' comes after 'end_dim'");
    return pto_merge_axes(l, x, first, last);
}

static pto_item *call_permute(pto_lowering *l, pto_item *const *arguments)
{
    pto_item *x = input_of(l, arguments);
    pto_item *axes = pto_unwrap_list(arguments[1]);
    int order[PTOC_MAX_RANK] = {0};
    unsigned seen = 0;
    for (int i = 0; i < axes->count && i < pto_rank(x); i++) {
        order[i] = pto_expect_axis(l, axes->elements[i], pto_rank(x));
        seen |= 1U << order[i];
    }
    if (axes->count != pto_rank(x) || seen != (1U << pto_rank(x)) - 1)
        pto_fail(l, "%s must name each axis of %s once", pto_describe(l, axes), pto_describe(l, x));
    return pto_permute(l, x, order);
}

static pto_item *call_transpose(pto_lowering *l, pto_item *const *arguments)
{
    pto_item *x = input_of(l, arguments);
    int first = pto_expect_axis_of_any(l, arguments[1], pto_rank(x));
    int second = pto_expect_axis_of_any(l, arguments[2], pto_rank(x));
    int order[PTOC_MAX_RANK] = {0};
    for (int axis = 0; axis < pto_rank(x); axis++)
        order[axis] = axis == first ? second : axis == second ? first : axis;
    return pto_permute(l, x, order);
}

static pto_item *call_movedim(pto_lowering *l, pto_item *const *arguments)
{
    pto_item *x = input_of(l, arguments);
    int from = pto_expect_axis_of_any(l, arguments[1], pto_rank(x));
    return pto_move_axis(l, x, from, pto_expect_axis_of_any(l, arguments[2], pto_rank(x)));
}

static pto_item *call_unsqueeze(pto_lowering *l, pto_item *const *arguments)
{
    pto_item *x = input_of(l, arguments);
    return pto_unsqueeze(l, x, pto_expect_axis(l, arguments[1], pto_rank(x) + 1));
}

static pto_item *call_squeeze(pto_lowering *l, pto_item *const *arguments)
{
    pto_item *x = input_of(l, arguments);
    pto_shape shape = pto_shape_of(x);
    unsigned axes = pto_expect_axes(l, arguments[1], shape.rank);
    for (int axis = shape.rank - 1; axis >= 0; axis--)
        if (axes >> axis & 1 && ptoc_equals_int(shape.sizes[axis].extent, 1))
            pto_remove_axis(&shape, axis);
    return pto_reshape(l, x, &shape);
}

static pto_item *call_expand(pto_lowering *l, pto_item *const *arguments)
{
    pto_item *x = input_of(l, arguments);
    pto_item *sizes = pto_unwrap_list(arguments[1]);
    pto_shape shape = {0};
    for (int axis = 0, old = pto_rank(x) - sizes->count; axis < sizes->count; axis++, old++) {
        bool is_kept = old >= 0 && is_minus_one(sizes->elements[axis]);
        pto_insert_axis(l, &shape, axis, is_kept ? x->sizes[old] : expect_length(l, sizes->elements[axis], "a size"));
    }
    return pto_expand(l, x, &shape);
}

/* Repeats each element of the axis in turn, or else the axis as a whole. */
static pto_item *repeat_axis(pto_lowering *l, pto_item *x, int axis, pto_item *repeats, bool interleaved)
{
    int new_axis = interleaved ? axis + 1 : axis;
    pto_size count = expect_length(l, repeats, "'repeats'");
    if (ptoc_equals_int(count.extent, 1))
        return x;
    pto_shape shape = pto_shape_of(x);
    pto_insert_axis(l, &shape, new_axis, count);
    return pto_merge_axes(l, pto_expand(l, pto_unsqueeze(l, x, new_axis), &shape), axis, axis + 1);
}

static pto_item *call_repeat_interleave(pto_lowering *l, pto_item *const *arguments)
{
    pto_item *x = input_of(l, arguments);
    return repeat_axis(l, x, pto_expect_axis(l, arguments[2], pto_rank(x)), arguments[1], true);
}

static pto_item *call_repeat(pto_lowering *l, pto_item *const *arguments)
{
    pto_item *x = input_of(l, arguments);
    pto_item *repeats = pto_unwrap_list(arguments[1]);
    if (repeats->count < pto_rank(x))
        pto_fail(l, "%s needs a count for each axis, but has %s", pto_describe(l, x), pto_describe(l, repeats));
    while (pto_rank(x) < repeats->count)
        x = pto_unsqueeze(l, x, 0);
    for (int axis = 0; axis < repeats->count; axis++)
        x = repeat_axis(l, x, axis, repeats->elements[axis], false);
    return x;
}

static pto_item *expect_tensors(pto_lowering *l, pto_item *list)
{
    if (list->kind != PTO_ITEM_LIST || list->count == 0)
        pto_fail(l, "the tensors go in a list, as in [a, b], but this is %s", pto_describe(l, list));
    for (int i = 0; i < list->count; i++)
        pto_expect_tensor(l, list->elements[i], "each element");
    return list;
}

static pto_item *concatenate(pto_lowering *l, pto_item *pieces, int axis)
{
    ptoc_dtype dtype = pto_common_dtype(l, pieces->count, pieces->elements);
    ptoc_value **values = ptoc_new_array(l->context, ptoc_value *, pieces->count);
    pto_shape shape = pto_shape_of(pieces->elements[0]);
    shape.sizes[axis] = pto_fixed(l, 0);
    for (int i = 0; i < pieces->count; i++) {
        pto_item *piece = pieces->elements[i];
        pto_shape others = pto_shape_of(piece);
        others.sizes[axis] = shape.sizes[axis];
        if (!pto_same_shape(&others, &shape))
            pto_fail(l, "%s and %s must have the same shape outside axis %d", pto_describe(l, pieces->elements[0]),
                     pto_describe(l, piece), axis);
        shape.sizes[axis] = pto_size_operation(l, shape.sizes[axis], PTO_ADD, piece->sizes[axis]);
        values[i] = pto_convert(l, piece, dtype)->value;
    }
    pto_type(l, dtype, &shape);
    return pto_tensor(l, pieces->count == 1 ? values[0] : ptoc_build_concat(&l->builder, pieces->count, values, axis),
                      &shape);
}

static pto_item *call_cat(pto_lowering *l, pto_item *const *arguments)
{
    pto_item *pieces = expect_tensors(l, arguments[0]);
    return concatenate(l, pieces, pto_expect_axis(l, arguments[1], pto_rank(pieces->elements[0])));
}

static pto_item *call_stack(pto_lowering *l, pto_item *const *arguments)
{
    pto_item *pieces = expect_tensors(l, arguments[0]);
    pto_shape first = pto_shape_of(pieces->elements[0]);
    int axis = pto_expect_axis(l, arguments[1], first.rank + 1);
    pto_item **layers = ptoc_new_array(l->context, pto_item *, pieces->count);
    for (int i = 0; i < pieces->count; i++) {
        pto_shape shape = pto_shape_of(pieces->elements[i]);
        if (!pto_same_shape(&shape, &first))
            pto_fail(l, "the tensors must have one shape, but have %s and %s", pto_shape_string(l, &first),
                     pto_shape_string(l, &shape));
        layers[i] = pto_unsqueeze(l, pieces->elements[i], axis);
    }
    return concatenate(l, pto_list(l, pieces->count, layers), axis);
}

static pto_item *split(pto_lowering *l, pto_item *x, int axis, pto_item *lengths)
{
    const ptoc_extent *starts[PTOC_MAX_RANK] = {0};
    for (int i = 0; i < pto_rank(x); i++)
        starts[i] = ptoc_int(l->context, 0);
    pto_size total = pto_fixed(l, 0);
    for (int i = 0; i < lengths->count; i++)
        total = pto_size_operation(l, total, PTO_ADD, expect_length(l, lengths->elements[i], "a piece's length"));
    if (!pto_same_size(total, x->sizes[axis]))
        pto_fail(l, "the pieces add up to %s, but axis %d of %s is %s%s", pto_size_string(l, total), axis,
                 pto_describe(l, x), pto_size_string(l, x->sizes[axis]),
                 pto_advice_for_equal(l, total.extent, x->sizes[axis].extent));

    pto_items pieces = {0};
    pto_shape shape = pto_shape_of(x);
    for (int i = 0; i < lengths->count; i++) {
        shape.sizes[axis] = lengths->elements[i]->integer;
        ptoc_push(l->context, &pieces, pto_slice(l, x, starts, &shape, NULL));
        starts[axis] = ptoc_add(starts[axis], shape.sizes[axis].extent);
    }
    return pto_list(l, pieces.count, pieces.items);
}

/* Pieces of one length, and a shorter one for what is left. */
static pto_item *split_evenly(pto_lowering *l, pto_item *x, int axis, pto_size length)
{
    const ptoc_extent *count = ptoc_exact_div(x->sizes[axis].extent, length.extent);
    if (!count) {
        pto_check_at_least(l, length, 1, "a piece's length");
        count = ptoc_ceil_div(x->sizes[axis].extent, length.extent);
    }
    if (count->min != count->max || count->max > PTO_MAX_LIST)
        pto_fail(l, "the number of pieces must be fixed and at most %d, but is %s", PTO_MAX_LIST,
                 ptoc_extent_string(count));
    pto_items lengths = {0};
    while (lengths.count < count->max - 1)
        ptoc_push(l->context, &lengths, pto_integer(l, length));
    pto_size rest = {.extent = ptoc_sub(x->sizes[axis].extent, ptoc_mul_int(length.extent, lengths.count))};
    ptoc_push(l->context, &lengths, pto_integer(l, pto_same_size(rest, length) ? length : rest));
    return split(l, x, axis, pto_list(l, lengths.count, lengths.items));
}

static pto_item *call_split(pto_lowering *l, pto_item *const *arguments)
{
    pto_item *x = input_of(l, arguments);
    int axis = pto_expect_axis(l, arguments[2], pto_rank(x));
    if (arguments[1]->kind == PTO_ITEM_LIST)
        return split(l, x, axis, arguments[1]);
    if (ptoc_equals_int(x->sizes[axis].extent, 0))
        return pto_list(l, 1, &x);
    return split_evenly(l, x, axis, expect_length(l, arguments[1], "a piece's length"));
}

static pto_item *call_chunk(pto_lowering *l, pto_item *const *arguments)
{
    pto_item *x = input_of(l, arguments);
    int axis = pto_expect_axis(l, arguments[2], pto_rank(x));
    const ptoc_extent *total = x->sizes[axis].extent;
    pto_size chunks = pto_expect_size(l, arguments[1], "'chunks'");
    pto_check_at_least(l, chunks, 1, "'chunks'");
    const ptoc_extent *count = chunks.extent;
    if (ptoc_equals_int(total, 0) && count->min == count->max && count->max <= PTO_MAX_LIST) {
        pto_items pieces = {0};
        while (pieces.count < count->max)
            ptoc_push(l->context, &pieces, x);
        return pto_list(l, pieces.count, pieces.items);
    }
    const ptoc_extent *length = ptoc_is_constant(total) ? ptoc_ceil_div(total, count) : ptoc_exact_div(total, count);
    if (!length)
        pto_fail(l, "axis %d of %s is not always a multiple of %s%s", axis, pto_describe(l, x),
                 ptoc_extent_string(count), pto_advice_for_multiple(l, total, count));
    return split_evenly(l, x, axis, (pto_size){.extent = length});
}

static pto_item *call_unbind(pto_lowering *l, pto_item *const *arguments)
{
    pto_item *x = input_of(l, arguments);
    int axis = pto_expect_axis(l, arguments[1], pto_rank(x));
    if (ptoc_equals_int(x->sizes[axis].extent, 0))
        return pto_list(l, 0, NULL);
    pto_item *layers = split_evenly(l, x, axis, pto_fixed(l, 1));
    pto_items pieces = {0};
    for (int i = 0; i < layers->count; i++)
        ptoc_push(l->context, &pieces, pto_squeeze(l, layers->elements[i], axis));
    return pto_list(l, pieces.count, pieces.items);
}

static pto_item *call_axis(pto_lowering *l, pto_item *const *arguments)
{
    return pto_integer(l, pto_fixed(l, pto_expect_axis(l, arguments[1], pto_rank(input_of(l, arguments)))));
}

static pto_item *call_listed(pto_lowering *l, pto_item *const *arguments)
{
    (void)l;
    return pto_unwrap_list(arguments[0]);
}

static pto_item *call_len(pto_lowering *l, pto_item *const *arguments)
{
    if (arguments[0]->kind == PTO_ITEM_LIST)
        return pto_integer(l, pto_fixed(l, arguments[0]->count));
    if (pto_rank(input_of(l, arguments)) == 0)
        pto_fail(l, "%s has no axes", pto_describe(l, arguments[0]));
    return pto_integer(l, arguments[0]->sizes[0]);
}

const pto_native pto_view_natives[] = {
    {"reshape", call_reshape},
    {"_view_bits", call_view_bits},
    {"flatten", call_flatten},
    {"permute", call_permute},
    {"transpose", call_transpose},
    {"movedim", call_movedim},
    {"unsqueeze", call_unsqueeze},
    {"squeeze", call_squeeze},
    {"expand", call_expand},
    {"_repeat_interleave", call_repeat_interleave},
    {"repeat", call_repeat},
    {"cat", call_cat},
    {"stack", call_stack},
    {"split", call_split},
    {"chunk", call_chunk},
    {"unbind", call_unbind},
    {"_axis", call_axis},
    {"_listed", call_listed},
    {"len", call_len},
    {0},
};
