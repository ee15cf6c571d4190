/* `x[..., a:b:step, None, i, ids]`: what a subscript selects. */
#include "frontend/pto/lowering.h"
#include "ir/expr/sizes.h"

typedef const ptoc_extent *extent;

/* One entry between the brackets: an index, or else a slice. */
typedef struct {
    pto_item *index;
    pto_item *start, *stop, *step;
    const char *subject; /* how messages name a tensor whose value has no name */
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

/* Counts a negative index from the end, and checks that it stays within the axis. */
static pto_size resolve_index(pto_lowering *l, pto_item *item, pto_size length)
{
    const char *what = "the index";
    pto_size given = pto_expect_size(l, item, what);
    const ptoc_extent *zero = ptoc_int(l->context, 0);
    bool from_end = !pto_shown_le(l, zero, given.extent);
    if (from_end && !pto_shown_le(l, given.extent, ptoc_int(l->context, -1)))
        pto_fail(l, "%s is %s, which can be on either side of 0%s", what, pto_size_string(l, given),
                 pto_advice_for_le(l, zero, given.extent));

    pto_size position = from_end ? pto_size_operation(l, length, PTO_ADD, given) : given;
    const ptoc_extent *low = from_end ? zero : position.extent;
    const ptoc_extent *high = from_end ? position.extent : ptoc_add_int(length.extent, -1);
    if (!pto_shown_le(l, low, high))
        pto_fail(l, "%s is %s, which %s outside an axis of length %s%s", what, pto_size_string(l, given),
                 ptoc_is_constant(ptoc_sub(high, low)) ? "is" : "can be", pto_size_string(l, length),
                 pto_advice_for_le(l, low, high));
    return position;
}

/* A slice's bound as it was written, and whether it counts from the end. */
typedef struct {
    pto_size given;
    ptoc_verdict is_from_end;
} slice_bound;

static slice_bound read_bound(pto_lowering *l, pto_item *item, pto_size if_none, pto_size length, const char *what)
{
    if (item->kind == PTO_ITEM_LARGE_INTEGER)
        return (slice_bound){item->large < 0 ? pto_fixed(l, 0) : length, PTOC_NEVER};
    if (pto_is_none(item))
        return (slice_bound){if_none, PTOC_NEVER};
    pto_size given = pto_expect_size(l, item, what);
    return (slice_bound){given, pto_shown_le(l, ptoc_int(l->context, 0), given.extent)    ? PTOC_NEVER
                                : pto_shown_le(l, given.extent, ptoc_int(l->context, -1)) ? PTOC_ALWAYS
                                                                                          : PTOC_SOMETIMES};
}

/* From the start of the axis, but perhaps outside it. */
static pto_size position_of(pto_lowering *l, slice_bound at, pto_size length)
{
    if (at.is_from_end != PTOC_SOMETIMES)
        return at.is_from_end == PTOC_NEVER ? at.given : pto_size_operation(l, length, PTO_ADD, at.given);
    extent sign = ptoc_max_int(ptoc_min_int(at.given.extent, 0), -1);
    return (pto_size){ptoc_sub(at.given.extent, ptoc_mul(length.extent, sign))};
}

static pto_size at_most(pto_lowering *l, pto_size size, pto_size limit)
{
    return pto_shown_le(l, size.extent, limit.extent) ? size : pto_size_operation(l, size, PTO_MINIMUM, limit);
}

/* As in Python, a slice's bound is clamped to the axis. */
static pto_size clamped_position(pto_lowering *l, slice_bound at, pto_size length)
{
    pto_size position = position_of(l, at, length);
    return at.is_from_end == PTOC_NEVER    ? at_most(l, position, length)
           : at.is_from_end == PTOC_ALWAYS ? pto_not_negative(l, position)
                                           : at_most(l, pto_not_negative(l, position), length);
}

static bool stays_inside(pto_lowering *l, slice_bound at, pto_size length)
{
    extent position = position_of(l, at, length).extent;
    return ptoc_is_over_dims(l->module, at.given.extent) ||
           (at.is_from_end != PTOC_SOMETIMES && pto_shown_le(l, ptoc_int(l->context, 0), position) &&
            pto_shown_le(l, position, length.extent));
}

/* The least constant that the value can be shown not to exceed, up to `max`. */
static int64_t least_upper_bound(extent value, int64_t max)
{
    for (int64_t too_small = -1; max - too_small > 1;) {
        int64_t middle = too_small + (max - too_small) / 2;
        *(ptoc_always_le(value, ptoc_int(value->context, middle)) ? &max : &too_small) = middle;
    }
    return max;
}

static const char *spell_bound(pto_lowering *l, pto_item *item, slice_bound at)
{
    return pto_is_none(item) ? "" : pto_size_string(l, at.given);
}

/* Where the clamping matters and only the cores can do it, the start and the length become symbols. The length is no
 * more than the bounds lie apart, so `x[lo:hi.clamp_max(lo + C)]` has at most C rows, even if `hi` is negative. */
static pto_size name_slice(pto_lowering *l, slice_bound start, slice_bound stop, pto_size length, pto_size *first)
{
    extent all = length.extent, zero = ptoc_int(l->context, 0);
    extent from = ptoc_min(ptoc_max(position_of(l, start, length).extent, zero), all);
    first->extent = ptoc_is_over_dims(l->module, from) ? from : pto_name_size(l, false, from, all->max, all);
    bool from_one_end = start.is_from_end == PTOC_ALWAYS || stop.is_from_end != PTOC_ALWAYS;
    from_one_end &= start.is_from_end == stop.is_from_end || !ptoc_is_over_dims(l->module, stop.given.extent);
    from_one_end &= start.is_from_end == stop.is_from_end || !ptoc_is_over_dims(l->module, start.given.extent);
    int64_t longest =
        from_one_end ? least_upper_bound(ptoc_sub(stop.given.extent, start.given.extent), all->max) : all->max;
    if (stop.is_from_end == PTOC_NEVER && stop.given.extent->max < longest)
        longest = stop.given.extent->max;
    extent count = ptoc_sub(ptoc_min(position_of(l, stop, length).extent, all), first->extent);
    return (pto_size){pto_name_size(l, true, ptoc_min_int(ptoc_max_int(count, 0), longest), longest, all)};
}

static void select_range(pto_lowering *l, pto_selection *picked, pto_size start, pto_size length, int64_t step)
{
    int axis = picked->window.rank;
    picked->starts[axis] = start.extent;
    picked->steps[axis] = step;
    pto_insert_axis(l, &picked->window, axis, length);
}

static void select_whole(pto_lowering *l, pto_selection *picked, pto_size length)
{
    select_range(l, picked, pto_fixed(l, 0), length, 1);
    pto_insert_axis(l, &picked->result, picked->result.rank, length);
}

static void select_slice(pto_lowering *l, pto_selection *picked, pto_item *base, const entry *slice)
{
    pto_size length = base->sizes[picked->window.rank], zero = pto_fixed(l, 0);
    int64_t step = pto_is_none(slice->step) ? 1 : pto_expect_fixed(l, slice->step, "the slice's step");
    if (step < 1)
        pto_fail(l, "the slice's step must be at least 1, as in PyTorch; to reverse an axis, use flip()");
    slice_bound start = read_bound(l, slice->start, zero, length, "the slice's start");
    slice_bound stop = read_bound(l, slice->stop, length, length, "the slice's end");
    pto_size first = {0}, count;
    if (!stays_inside(l, start, length) || !stays_inside(l, stop, length)) {
        count = pto_range_length(l, zero, name_slice(l, start, stop, length, &first), step);
        count.spelling = ptoc_format(
            l->context, "len(%s[%s:%s] of %s)", base->value->name ? base->value->name : slice->subject,
            spell_bound(l, slice->start, start), spell_bound(l, slice->stop, stop), pto_size_string(l, length));
    } else if (ptoc_is_over_dims(l->module, length.extent)) {
        first = clamped_position(l, start, length);
        count = pto_not_negative(l, pto_range_length(l, first, clamped_position(l, stop, length), step));
    } else {
        /* Clamping each bound on one side only gives `x[1:]` and `x[:-1]` the same formula. */
        first = pto_not_negative(l, position_of(l, start, length));
        count = pto_not_negative(l, pto_range_length(l, first, at_most(l, position_of(l, stop, length), length), step));
    }
    pto_check_length(l, count, "the slice's length");
    select_range(l, picked, first, count, ptoc_equals_int(count.extent, 1) ? 1 : step);
    pto_insert_axis(l, &picked->result, picked->result.rank, count);
}

/* An index that only the data can keep in range is treated as one that is read from a tensor. NULL for any other. */
static pto_item *as_unproved_index(pto_lowering *l, pto_item *index, pto_size length)
{
    if (index->kind != PTO_ITEM_INTEGER || !(ptoc_is_ragged(index->integer.extent) || ptoc_is_ragged(length.extent)))
        return NULL;
    slice_bound at = read_bound(l, index, length, length, "the index");
    pto_size position = at.is_from_end == PTOC_ALWAYS ? position_of(l, at, length) : at.given;
    if (pto_shown_le(l, ptoc_int(l->context, 0), position.extent) &&
        pto_shown_le(l, ptoc_add_int(position.extent, 1), length.extent))
        return NULL;
    /* A number counts from the end in a write too. One that lies before the start must not count from it again. */
    extent counted = position_of(l, at, length).extent;
    if (at.is_from_end != PTOC_NEVER)
        position.extent = ptoc_add(counted, ptoc_mul(length.extent, ptoc_max_int(ptoc_min_int(counted, 0), -1)));
    position.extent = ptoc_min_int(ptoc_max_int(position.extent, INT32_MIN), INT32_MAX);
    return pto_materialize(l, pto_integer(l, position), PTOC_I32, &(pto_shape){0});
}

static void select_entry(pto_lowering *l, pto_selection *picked, pto_item *base, const entry *next, int unnamed_axes)
{
    const pto_size *length = &base->sizes[picked->window.rank];
    if (!next->index) {
        select_slice(l, picked, base, next);
    } else if (next->index->kind == PTO_ITEM_NONE) {
        pto_insert_axis(l, &picked->result, picked->result.rank, pto_fixed(l, 1));
    } else if (next->index->kind == PTO_ITEM_ELLIPSIS) {
        for (int i = 0; i < unnamed_axes; i++)
            select_whole(l, picked, length[i]);
    } else {
        pto_item *ids = next->index->kind == PTO_ITEM_TENSOR ? next->index : as_unproved_index(l, next->index, *length);
        if (!ids) {
            select_range(l, picked, resolve_index(l, next->index, *length), pto_fixed(l, 1), 1);
            return;
        }
        select_whole(l, picked, *length);
        picked->ids[picked->result.rank - 1] = ids;
    }
}

const pto_selection *pto_select(pto_lowering *l, pto_item *base, const pto_node *subscript)
{
    entry *entries = ptoc_new_array(l->context, entry, subscript->items.count);
    int named_axes = 0;
    int ellipses = 0;
    for (int i = 0; i < subscript->items.count; i++) {
        entries[i] = evaluate_entry(l, subscript->items.items[i]);
        entries[i].subject = subscript->first->kind == PTO_NODE_NAME ? subscript->first->text : "";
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

    pto_selection *picked = ptoc_new(l->context, pto_selection);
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
    const pto_selection *picked = pto_select(l, pto_expect_tensor(l, base, "what is indexed"), subscript);
    pto_item *window = pto_slice(l, base, picked->starts, &picked->window, picked->steps);
    return pto_take(l, pto_reshape(l, window, &picked->result), picked->ids);
}
