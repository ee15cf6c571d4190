/* `x[..., a:b:step, None, i, ids]`, read and written. */
#include "frontend/pto/lowering.h"

/* What a subscript picks out of a tensor. */
typedef struct {
    pto_shape window; /* has the tensor's rank */
    const ptoc_extent *starts[PTOC_MAX_RANK];
    int64_t steps[PTOC_MAX_RANK];
    pto_shape result;             /* the window, less the axes of integers, plus those of None */
    pto_item *ids[PTOC_MAX_RANK]; /* the tensors that index axes of the result */
} selection;

/* One entry between the brackets: an index, or else a slice. */
typedef struct {
    pto_item *index;
    pto_item *start, *stop, *step;
} entry;

static pto_item *evaluate_or_none(pto_lowering *l, const pto_node *node)
{
    return node ? pto_evaluate(l, node) : pto_none();
}

static entry evaluate_entry(pto_lowering *l, const pto_node *node)
{
    if (node->kind != PTO_NODE_SLICE)
        return (entry){.index = pto_evaluate(l, node)};
    entry slice = {0};
    slice.start = evaluate_or_none(l, node->first);
    slice.stop = evaluate_or_none(l, node->second);
    slice.step = evaluate_or_none(l, node->third);
    return slice;
}

/* Counts a negative position from the end, and checks that it stays `room` short of the end. */
static pto_size resolve(pto_lowering *l, pto_item *item, pto_size length, int room, const char *what)
{
    pto_size given = pto_expect_size(l, item, what);
    const ptoc_extent *zero = ptoc_int(l->context, 0);
    bool from_end = !pto_shown_le(l, zero, given.extent);
    if (from_end && !pto_shown_le(l, given.extent, ptoc_int(l->context, -1)))
        pto_fail(l, "%s is %s, which can be on either side of 0%s", what, pto_size_string(l, given),
                 pto_advice_for_le(l, zero, given.extent));

    pto_size position = from_end ? pto_size_operation(l, length, PTO_ADD, given) : given;
    const ptoc_extent *low = from_end ? zero : position.extent;
    const ptoc_extent *high = from_end ? position.extent : ptoc_add_int(length.extent, -room);
    if (!pto_shown_le(l, low, high))
        pto_fail(l, "%s is %s, which %s outside an axis of length %s%s", what, pto_size_string(l, given),
                 ptoc_is_constant(ptoc_sub(high, low)) ? "is" : "can be", pto_size_string(l, length),
                 pto_advice_for_le(l, low, high));
    return position;
}

/* As in Python, a slice's bound is clamped to the axis. One that moves with a loop must stay inside by itself, or the
 * length would move too. */
static pto_size resolve_bound(pto_lowering *l, pto_item *item, pto_size length, const char *what)
{
    if (item->kind == PTO_ITEM_LARGE_INTEGER)
        return item->large < 0 ? pto_fixed(l, 0) : length;
    pto_size given = pto_expect_size(l, item, what);
    if (!pto_varies_by_turn(l, given.extent) && pto_shown_le(l, given.extent, ptoc_int(l->context, -1)))
        return pto_not_negative(l, pto_size_operation(l, length, PTO_ADD, given));
    if (pto_varies_by_turn(l, given.extent) || !pto_shown_le(l, ptoc_int(l->context, 0), given.extent))
        return resolve(l, item, length, 0, what);
    return pto_shown_le(l, given.extent, length.extent) ? given : pto_size_operation(l, given, PTO_MINIMUM, length);
}

static void select_range(pto_lowering *l, selection *picked, pto_size start, pto_size length, int64_t step)
{
    int axis = picked->window.rank;
    picked->starts[axis] = start.extent;
    picked->steps[axis] = step;
    pto_insert_axis(l, &picked->window, axis, length);
}

static void select_whole(pto_lowering *l, selection *picked, pto_size length)
{
    select_range(l, picked, pto_fixed(l, 0), length, 1);
    pto_insert_axis(l, &picked->result, picked->result.rank, length);
}

static void select_slice(pto_lowering *l, selection *picked, pto_size length, const entry *slice)
{
    int64_t step = pto_is_none(slice->step) ? 1 : pto_expect_fixed(l, slice->step, "the slice's step");
    if (step < 1)
        pto_fail(l, "the slice's step must be at least 1, as in PyTorch; to reverse an axis, use flip()");
    pto_size start =
        pto_is_none(slice->start) ? pto_fixed(l, 0) : resolve_bound(l, slice->start, length, "the slice's start");
    pto_size stop = pto_is_none(slice->stop) ? length : resolve_bound(l, slice->stop, length, "the slice's end");
    pto_size count = pto_not_negative(l, pto_range_length(l, start, stop, step));
    pto_check_length(l, count, "the slice's length");
    select_range(l, picked, start, count, ptoc_equals_int(count.extent, 1) ? 1 : step);
    pto_insert_axis(l, &picked->result, picked->result.rank, count);
}

static void select_entry(pto_lowering *l, selection *picked, pto_item *base, const entry *next, int unnamed_axes)
{
    const pto_size *length = &base->sizes[picked->window.rank];
    if (!next->index) {
        select_slice(l, picked, *length, next);
    } else if (next->index->kind == PTO_ITEM_NONE) {
        pto_insert_axis(l, &picked->result, picked->result.rank, pto_fixed(l, 1));
    } else if (next->index->kind == PTO_ITEM_ELLIPSIS) {
        for (int i = 0; i < unnamed_axes; i++)
            select_whole(l, picked, length[i]);
    } else if (next->index->kind == PTO_ITEM_TENSOR) {
        select_whole(l, picked, *length);
        picked->ids[picked->result.rank - 1] = next->index;
    } else {
        select_range(l, picked, resolve(l, next->index, *length, 1, "the index"), pto_fixed(l, 1), 1);
    }
}

static selection *select_from(pto_lowering *l, pto_item *base, const pto_node *subscript)
{
    entry *entries = ptoc_new_array(l->context, entry, subscript->items.count);
    int named_axes = 0;
    int ellipses = 0;
    for (int i = 0; i < subscript->items.count; i++) {
        entries[i] = evaluate_entry(l, subscript->items.items[i]);
        if (entries[i].index && entries[i].index->kind == PTO_ITEM_ELLIPSIS)
            ellipses++;
        else if (!entries[i].index || !pto_is_none(entries[i].index))
            named_axes++;
    }
    pto_locate(l, subscript);
    if (subscript->items.count == 0 || ellipses > 1)
        pto_fail(l, "a subscript has at least one entry, and at most one '...'");
    if (named_axes > pto_rank(base))
        pto_fail(l, "%d indices are too many for %s", named_axes, pto_describe(l, base));

    selection *picked = ptoc_new(l->context, selection);
    for (int i = 0; i < subscript->items.count; i++)
        select_entry(l, picked, base, &entries[i], pto_rank(base) - named_axes);
    while (picked->window.rank < pto_rank(base))
        select_whole(l, picked, base->sizes[picked->window.rank]);
    return picked;
}

static int list_bound(pto_lowering *l, pto_item *bound, int count, int otherwise)
{
    int64_t at = pto_is_none(bound) ? otherwise : pto_expect_fixed(l, bound, "a bound in a list");
    at += at < 0 ? count : 0;
    return at < 0 ? 0 : at > count ? count : (int)at;
}

static pto_item *subscript_list(pto_lowering *l, pto_item *list, const pto_node *subscript)
{
    if (subscript->items.count != 1)
        pto_fail(l, "a list takes one index");
    entry only = evaluate_entry(l, subscript->items.items[0]);
    pto_locate(l, subscript);
    if (only.index) {
        int64_t at = pto_expect_fixed(l, only.index, "an index into a list");
        if (at < -list->count || at >= list->count)
            pto_fail(l, "%s has no element %lld", pto_describe(l, list), (long long)at);
        return list->elements[at < 0 ? at + list->count : at];
    }
    if (!pto_is_none(only.step))
        pto_fail(l, "a slice of a list has no step");
    int start = list_bound(l, only.start, list->count, 0);
    int stop = list_bound(l, only.stop, list->count, list->count);
    return pto_list(l, stop > start ? stop - start : 0, list->elements + start);
}

pto_item *pto_subscript(pto_lowering *l, pto_item *base, const pto_node *subscript)
{
    if (base->kind == PTO_ITEM_LIST)
        return subscript_list(l, base, subscript);
    const selection *picked = select_from(l, pto_expect_tensor(l, base, "what is indexed"), subscript);
    pto_item *window = pto_slice(l, base, picked->starts, &picked->window, picked->steps);
    return pto_take(l, pto_reshape(l, window, &picked->result), picked->ids);
}

pto_item *pto_update(pto_lowering *l, pto_item *base, const pto_node *subscript, pto_item *piece)
{
    const selection *picked = select_from(l, pto_expect_tensor(l, base, "what is indexed"), subscript);
    for (int axis = 0; axis < picked->result.rank; axis++)
        if (picked->ids[axis])
            pto_fail(l, "a tensor cannot index the left of '='; use index_copy(), index_add() or masked_fill()");
    for (int axis = 0; axis < picked->window.rank; axis++)
        if (picked->steps[axis] != 1)
            pto_fail(l, "a slice on the left of '=' cannot have a step; interleave with stack() and flatten()");

    while (piece->kind == PTO_ITEM_TENSOR && pto_rank(piece) > picked->result.rank &&
           ptoc_equals_int(piece->sizes[0].extent, 1))
        piece = pto_squeeze(l, piece, 0);
    piece = pto_reshape(l, pto_materialize(l, piece, pto_dtype_of(base), &picked->result), &picked->window);
    pto_shape shape = pto_shape_of(base);
    return pto_tensor(l, ptoc_build_update(&l->builder, base->value, piece->value, picked->starts), &shape);
}
