/* Tensors made from nothing. */
#include "frontend/pto/lowering.h"

#include <math.h>

/* Reads `(shape, type)`, `(a, b, dtype=type)` and what lies between. */
static const ptoc_type *read_shape_and_type(pto_lowering *l, pto_item *sizes, pto_item *dtype, pto_shape *shape)
{
    if (pto_is_none(dtype) && sizes->count && sizes->elements[sizes->count - 1]->kind == PTO_ITEM_DTYPE) {
        dtype = sizes->elements[sizes->count - 1];
        sizes = pto_list(l, sizes->count - 1, sizes->elements);
    }
    *shape = pto_expect_shape(l, pto_unwrap_list(sizes));
    return pto_type(l, pto_is_none(dtype) ? PTOC_F32 : pto_expect_dtype(l, dtype, "'dtype'"), shape);
}

static pto_item *filled(pto_lowering *l, pto_item *const *arguments, int value)
{
    pto_shape shape;
    const ptoc_type *type = read_shape_and_type(l, arguments[0], arguments[1], &shape);
    return pto_materialize(l, pto_whole(l, value), type->dtype, &shape);
}

static pto_item *call_zeros(pto_lowering *l, pto_item *const *arguments)
{
    return filled(l, arguments, 0);
}

static pto_item *call_ones(pto_lowering *l, pto_item *const *arguments)
{
    return filled(l, arguments, 1);
}

static pto_item *call_empty(pto_lowering *l, pto_item *const *arguments)
{
    pto_shape shape;
    const ptoc_type *type = read_shape_and_type(l, arguments[0], arguments[1], &shape);
    /* An e8m0 has no 0, so it starts as what 0 rounds to. */
    if (type->dtype == PTOC_E8M0)
        return filled(l, arguments, 0);
    return pto_tensor(l, ptoc_build_empty(&l->builder, type), &shape);
}

static pto_item *call_full(pto_lowering *l, pto_item *const *arguments)
{
    pto_shape shape = pto_expect_shape(l, arguments[0]);
    ptoc_dtype own = pto_common_dtype(l, 1, &arguments[1]);
    ptoc_dtype dtype = pto_is_none(arguments[2]) ? own : pto_expect_dtype(l, arguments[2], "'dtype'");
    return pto_materialize(l, arguments[1], dtype, &shape);
}

static pto_size arange_length(pto_lowering *l, pto_item *start, pto_item *end, pto_item *step)
{
    double from = 0;
    double to = 0;
    double by = 0;
    bool has_float = start->kind == PTO_ITEM_REAL || end->kind == PTO_ITEM_REAL || step->kind == PTO_ITEM_REAL;
    if (has_float && pto_is_constant(start, &from) && pto_is_constant(end, &to) && pto_is_constant(step, &by) &&
        by != 0)
        return pto_fixed(l, (int64_t)fmin(fmax(ceil((to - from) / by), 0), ldexp(1, PTO_MAX_DIM_BITS)));
    pto_size first = pto_expect_size(l, start, "'start'");
    pto_size limit = pto_expect_size(l, end, "'end'");
    return pto_not_negative(l, pto_range_length(l, first, limit, pto_expect_fixed(l, step, "'step'")));
}

static bool is_integer(pto_item *item, int64_t value)
{
    return item->kind == PTO_ITEM_INTEGER && ptoc_equals_int(item->integer.extent, value);
}

static pto_item *call_arange(pto_lowering *l, pto_item *const *arguments)
{
    bool only_end = pto_is_none(arguments[1]) || arguments[1]->kind == PTO_ITEM_DTYPE;
    pto_item *start = only_end ? pto_integer(l, pto_fixed(l, 0)) : arguments[0];
    pto_item *end = arguments[only_end ? 0 : 1];
    pto_item *step = arguments[2];
    pto_item *dtype = arguments[arguments[1]->kind == PTO_ITEM_DTYPE ? 1 : 3];

    pto_shape shape = {1, {arange_length(l, start, end, step)}};
    pto_check_length(l, shape.sizes[0], "the length");
    pto_check_indexable(l, shape.sizes[0]);
    pto_item *values = pto_tensor(l, ptoc_build_iota(&l->builder, pto_type(l, PTOC_I64, &shape), 0), &shape);
    if (!is_integer(step, 1))
        values = pto_binary(l, values, PTO_MULTIPLY, step);
    if (!is_integer(start, 0))
        values = pto_binary(l, values, PTO_ADD, start);
    if (!pto_is_none(dtype))
        return pto_convert(l, values, pto_expect_dtype(l, dtype, "'dtype'"));
    return end->kind == PTO_ITEM_REAL ? pto_convert(l, values, PTOC_F32) : values;
}

static pto_item *call_is_dtype(pto_lowering *l, pto_item *const *arguments)
{
    return pto_bool(l, arguments[0]->kind == PTO_ITEM_DTYPE);
}

const pto_native pto_constant_natives[] = {
    {"zeros", call_zeros},
    {"ones", call_ones},
    {"empty", call_empty},
    {"full", call_full},
    {"arange", call_arange},
    {"_is_dtype", call_is_dtype},
    {0},
};
