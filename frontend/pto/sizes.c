/* What the prelude asks about sizes, where they may be formulas over dims. */
#include "frontend/pto/lowering.h"

#include <math.h>

static pto_item *call_is_list(pto_lowering *l, pto_item *const *arguments)
{
    return pto_bool(l, arguments[0]->kind == PTO_ITEM_LIST);
}

static pto_item *call_is_fixed(pto_lowering *l, pto_item *const *arguments)
{
    double value = 0;
    return pto_bool(l, pto_is_constant(arguments[0], &value));
}

static const ptoc_extent *extent_of(pto_lowering *l, pto_item *size)
{
    return pto_expect_size(l, size, "a size").extent;
}

/* Whether that can be shown for all sizes. */
static pto_item *call_is_at_most(pto_lowering *l, pto_item *const *arguments)
{
    return pto_bool(l, pto_shown_le(l, extent_of(l, arguments[0]), extent_of(l, arguments[1])));
}

static pto_item *call_largest(pto_lowering *l, pto_item *const *arguments)
{
    return pto_whole(l, extent_of(l, arguments[0])->max);
}

static pto_item *call_gcd(pto_lowering *l, pto_item *const *arguments)
{
    return pto_whole(
        l, ptoc_gcd(ptoc_known_divisor(extent_of(l, arguments[0])), ptoc_known_divisor(extent_of(l, arguments[1]))));
}

static pto_item *call_divides(pto_lowering *l, pto_item *const *arguments)
{
    const ptoc_extent *divisor = extent_of(l, arguments[0]);
    return pto_bool(l, divisor->min > 0 && ptoc_exact_div(extent_of(l, arguments[1]), divisor));
}

/* The size, once it is checked against `least`, which may be None. */
static pto_item *at_least(pto_lowering *l, pto_item *item, pto_item *least, pto_item *what)
{
    pto_size size = pto_expect_size(l, item, what->string);
    if (!pto_is_none(least))
        pto_check_at_least(l, size, (int)pto_expect_fixed(l, least, "the bound"), what->string);
    return pto_integer(l, size);
}

static pto_item *call_at_least(pto_lowering *l, pto_item *const *arguments)
{
    return at_least(l, arguments[0], arguments[1], arguments[2]);
}

/* An argument such as `stride`, which is one size for all axes or one for each, as a list of `count`. */
static pto_item *call_per_axis(pto_lowering *l, pto_item *const *arguments)
{
    pto_item *given = arguments[0]->kind == PTO_ITEM_LIST ? arguments[0] : pto_list(l, 1, arguments);
    int count = (int)pto_expect_fixed(l, arguments[1], "the number of axes");
    if (given->count != 1 && given->count != count)
        pto_fail(l, "%s must be an integer or a list of %d, but is %s", arguments[3]->string, count,
                 pto_describe(l, given));
    pto_items sizes = {0};
    for (int i = 0; i < count; i++)
        ptoc_push(l->context, &sizes, at_least(l, given->elements[i % given->count], arguments[2], arguments[3]));
    return pto_list(l, count, sizes.items);
}

/* 90 * 0.7 is just under 63 in floating point, so a fraction that is not binary may differ at some sizes. */
static bool scales_alike(const ptoc_extent *size, double factor, int64_t numerator, int64_t denominator)
{
    enum { MAX_TRIED = 1 << 20 };
    if (!(denominator & (denominator - 1)))
        return true;
    int64_t step = ptoc_known_divisor(size);
    for (int64_t each = size->min / step * step; each <= size->max; each += step)
        if (each > MAX_TRIED || (int64_t)((double)each * factor) != each * numerator / denominator)
            return false;
    return true;
}

/* floor(size * factor), as PyTorch computes it. */
static pto_item *call_scaled_size(pto_lowering *l, pto_item *const *arguments)
{
    enum { MAX_DENOMINATOR = 1024 };
    pto_size size = pto_expect_size(l, arguments[0], "a size");
    double factor = 0;
    if (!pto_is_constant(arguments[1], &factor) || !(factor > 0 && factor <= INT32_MAX))
        pto_fail(l, "'scale_factor' must be a positive number that is known at compile time, but is %s",
                 pto_describe(l, arguments[1]));
    if (ptoc_is_constant(size.extent) && factor != floor(factor))
        return pto_whole(l, (__int128)((double)size.extent->min * factor));
    for (int64_t denominator = 1; denominator <= MAX_DENOMINATOR; denominator++) {
        int64_t numerator = llround(factor * (double)denominator);
        if ((double)numerator / (double)denominator != factor)
            continue;
        if (!scales_alike(size.extent, factor, numerator, denominator))
            break;
        size = pto_size_operation(l, size, PTO_MULTIPLY, pto_fixed(l, numerator));
        return pto_integer(l, pto_size_operation(l, size, PTO_FLOOR_DIVIDE, pto_fixed(l, denominator)));
    }
    pto_fail(l, "the dynamic size %s times %g, rounded down, is no formula over dims; give 'size' instead",
             pto_size_string(l, size), factor);
}

/* A slice that the caller knows to lie within the axis, so that its length stays as it is written. */
static pto_item *call_part(pto_lowering *l, pto_item *const *arguments)
{
    pto_item *x = pto_expect_tensor(l, arguments[0], "the input");
    int axis = pto_expect_axis(l, arguments[1], pto_rank(x));
    pto_shape shape = pto_shape_of(x);
    const ptoc_extent *starts[PTOC_MAX_RANK] = {0};
    int64_t steps[PTOC_MAX_RANK] = {0};
    shape.sizes[axis] = pto_expect_size(l, arguments[3], "a size");
    for (int each = 0; each < shape.rank; each++) {
        starts[each] = each == axis ? extent_of(l, arguments[2]) : ptoc_int(l->context, 0);
        bool is_stepped = each == axis && !ptoc_equals_int(shape.sizes[axis].extent, 1);
        steps[each] = is_stepped ? pto_expect_fixed(l, arguments[4], "the step") : 1;
    }
    return pto_slice(l, x, starts, &shape, steps);
}

const pto_native pto_size_natives[] = {
    {"_is_list", call_is_list},
    {"_is_fixed", call_is_fixed},
    {"_is_at_most", call_is_at_most},
    {"_largest", call_largest},
    {"_gcd", call_gcd},
    {"_divides", call_divides},
    {"_at_least", call_at_least},
    {"_per_axis", call_per_axis},
    {"_scaled_size", call_scaled_size},
    {"_part", call_part},
    {0},
};
