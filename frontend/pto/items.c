/* Making items, and reading them as the kind that an operation needs. */
#include "frontend/pto/lowering.h"
#include "ir/expr/sizes.h"

#include <string.h>

pto_item *pto_new_item(pto_lowering *l, struct pto_item item)
{
    struct pto_item *copy = ptoc_new(l->context, struct pto_item);
    *copy = item;
    return copy;
}

pto_item *pto_none(void)
{
    static pto_item none = {.kind = PTO_ITEM_NONE};
    return &none;
}

pto_size pto_fixed(pto_lowering *l, int64_t value)
{
    return (pto_size){.extent = ptoc_int(l->context, value)};
}

pto_item *pto_bool(pto_lowering *l, bool truth)
{
    return pto_new_item(l, (struct pto_item){.kind = PTO_ITEM_BOOL, .integer = pto_fixed(l, truth)});
}

pto_item *pto_integer(pto_lowering *l, pto_size size)
{
    return pto_new_item(l, (struct pto_item){.kind = PTO_ITEM_INTEGER, .integer = size});
}

pto_item *pto_whole(pto_lowering *l, __int128 value)
{
    const __int128 limit = (__int128)1 << PTO_MAX_INTEGER_BITS;
    if (value >= -limit && value <= limit)
        return pto_integer(l, pto_fixed(l, (int64_t)value));
    return pto_new_item(l, (struct pto_item){.kind = PTO_ITEM_LARGE_INTEGER, .large = value});
}

pto_item *pto_real(pto_lowering *l, double constant)
{
    ptoc_number *number = ptoc_new(l->context, ptoc_number);
    *number = (ptoc_number){.kind = PTOC_NUMBER_CONSTANT, .constant = constant};
    return pto_new_item(l, (struct pto_item){.kind = PTO_ITEM_REAL, .real = number});
}

pto_item *pto_dtype(pto_lowering *l, ptoc_dtype dtype)
{
    return pto_new_item(l, (struct pto_item){.kind = PTO_ITEM_DTYPE, .dtype = dtype});
}

pto_item *pto_list(pto_lowering *l, int count, pto_item *const *elements)
{
    pto_item **copy = ptoc_new_array(l->context, pto_item *, count);
    int weight = 0;
    for (int i = 0; i < count; i++) {
        copy[i] = elements[i];
        weight += 1 + (elements[i]->kind == PTO_ITEM_LIST ? elements[i]->weight : 0);
        if (weight > PTO_MAX_LIST)
            pto_fail(l, "this list has more than the limit of %d elements", PTO_MAX_LIST);
    }
    l->steps += count;
    return pto_new_item(l,
                        (struct pto_item){.kind = PTO_ITEM_LIST, .elements = copy, .count = count, .weight = weight});
}

pto_item *pto_tensor(pto_lowering *l, ptoc_value *value, const pto_shape *shape)
{
    if (l->module->graph->value_count > PTO_MAX_VALUES)
        ptoc_abandon(l->context, l->builder.location,
                     "with its functions inlined, the program has more than the limit of %d operations",
                     PTO_MAX_VALUES);
    pto_size *sizes = ptoc_new_array(l->context, pto_size, shape->rank);
    for (int axis = 0; axis < shape->rank; axis++)
        sizes[axis] = shape->sizes[axis];
    return pto_new_item(l, (struct pto_item){.kind = PTO_ITEM_TENSOR, .value = value, .sizes = sizes});
}

bool pto_is_none(pto_item *item)
{
    return item->kind == PTO_ITEM_NONE;
}

bool pto_is_number(pto_item *item)
{
    return item->kind == PTO_ITEM_BOOL || item->kind == PTO_ITEM_INTEGER || item->kind == PTO_ITEM_LARGE_INTEGER ||
           item->kind == PTO_ITEM_REAL;
}

bool pto_is_constant(pto_item *item, double *value)
{
    if (item->kind == PTO_ITEM_REAL) {
        *value = item->real->constant;
        return item->real->kind == PTOC_NUMBER_CONSTANT;
    }
    __int128 whole = 0;
    bool is_whole = pto_is_whole(item, &whole);
    *value = (double)whole;
    return is_whole;
}

bool pto_is_whole(pto_item *item, __int128 *value)
{
    if (!pto_is_number(item) || item->kind == PTO_ITEM_REAL)
        return false;
    *value = item->kind == PTO_ITEM_LARGE_INTEGER ? item->large : item->integer.extent->min;
    return item->kind == PTO_ITEM_LARGE_INTEGER || ptoc_is_constant(item->integer.extent);
}

bool pto_find_dtype(const char *name, ptoc_dtype *dtype)
{
    for (ptoc_dtype each = 0; each < PTOC_DTYPE_COUNT; each++) {
        const ptoc_dtype_info *info = ptoc_describe_dtype(each);
        if (info->is_in_language && (strcmp(info->name, name) == 0 || strcmp(info->long_name, name) == 0)) {
            *dtype = each;
            return true;
        }
    }
    return false;
}

const char *pto_list_dtypes(pto_lowering *l)
{
    ptoc_text names = {.context = l->context};
    for (ptoc_dtype each = 0; each < PTOC_DTYPE_COUNT; each++)
        if (ptoc_is_language_type(each))
            ptoc_print(&names, "%s%s", names.length ? ", " : "", ptoc_dtype_name(each));
    return ptoc_text_string(&names);
}

pto_item *pto_expect_tensor(pto_lowering *l, pto_item *item, const char *what)
{
    if (item->kind == PTO_ITEM_TENSOR)
        return item;
    if (item->kind == PTO_ITEM_LIST && item->count == 2 && item->elements[1]->kind == PTO_ITEM_TENSOR &&
        pto_dtype_of(item->elements[1]) == PTOC_I64)
        pto_fail(l, "%s must be a tensor, but is a pair of values and indices; take '.values' or '.indices'", what);
    pto_fail(l, "%s must be a tensor, but is %s", what, pto_describe(l, item));
}

pto_size pto_expect_size(pto_lowering *l, pto_item *item, const char *what)
{
    if (item->kind == PTO_ITEM_LARGE_INTEGER)
        pto_fail(l, "%s is %s, over the limit of 2^%d", what, pto_describe(l, item), PTO_MAX_INTEGER_BITS);
    if (item->kind == PTO_ITEM_TENSOR && !pto_rank(item) && !ptoc_is_float(pto_dtype_of(item)) &&
        pto_dtype_of(item) != PTOC_BOOL)
        return pto_read_size(l, item);
    if (item->kind != PTO_ITEM_INTEGER)
        pto_fail(l, "%s must be an integer, but is %s%s", what, pto_describe(l, item),
                 item->kind == PTO_ITEM_REAL ? "; integers are divided with '//'" : "");
    return item->integer;
}

int64_t pto_expect_fixed(pto_lowering *l, pto_item *item, const char *what)
{
    pto_size size = pto_expect_size(l, item, what);
    if (!ptoc_is_constant(size.extent))
        pto_fail(l, "%s must be known at compile time, but is %s", what, pto_size_string(l, size));
    return size.extent->min;
}

bool pto_expect_truth(pto_lowering *l, pto_item *item, const char *what)
{
    double value = 0;
    if (pto_is_none(item))
        return false;
    if (!pto_is_constant(item, &value))
        pto_fail(l, "%s must be True or False at compile time, but is %s%s", what, pto_describe(l, item),
                 item->kind == PTO_ITEM_TENSOR ? "; tensors take '&', '|', '~' and where()" : "");
    return value != 0;
}

ptoc_dtype pto_expect_dtype(pto_lowering *l, pto_item *item, const char *what)
{
    if (item->kind != PTO_ITEM_DTYPE)
        pto_fail(l, "%s must be a type such as f16, but is %s", what, pto_describe(l, item));
    return item->dtype;
}

int pto_expect_axis(pto_lowering *l, pto_item *item, int rank)
{
    int64_t axis = pto_expect_fixed(l, item, "the axis");
    if (rank == 0)
        pto_fail(l, "there is no axis %lld: the tensor has no axes", (long long)axis);
    if (axis < -rank || axis >= rank)
        pto_fail(l, "there is no axis %lld: it must be from %d to %d", (long long)axis, -rank, rank - 1);
    return (int)(axis < 0 ? axis + rank : axis);
}

int pto_expect_axis_of_any(pto_lowering *l, pto_item *item, int rank)
{
    return pto_expect_axis(l, item, rank ? rank : 1);
}

unsigned pto_expect_axes(pto_lowering *l, pto_item *dim, int rank)
{
    unsigned all = (1U << rank) - 1;
    if (pto_is_none(dim) || (dim->kind == PTO_ITEM_LIST && dim->count == 0))
        return all;
    pto_item *list = dim->kind == PTO_ITEM_LIST ? dim : pto_list(l, 1, &dim);
    unsigned axes = 0;
    for (int i = 0; i < list->count; i++) {
        int axis = pto_expect_axis_of_any(l, list->elements[i], rank);
        if (axes >> axis & 1)
            pto_fail(l, "axis %d is named twice", axis);
        axes |= 1U << axis;
    }
    return axes & all;
}

pto_item *pto_unwrap_list(pto_item *list)
{
    return list->count == 1 && list->elements[0]->kind == PTO_ITEM_LIST ? list->elements[0] : list;
}

pto_shape pto_expect_shape(pto_lowering *l, pto_item *sizes)
{
    if (sizes->kind != PTO_ITEM_LIST)
        sizes = pto_list(l, 1, &sizes);
    pto_shape shape = {0};
    for (int axis = 0; axis < sizes->count; axis++) {
        pto_size size = pto_expect_size(l, sizes->elements[axis], "a size");
        size = ptoc_is_ragged(size.extent) ? pto_not_negative(l, size) : size;
        pto_check_length(l, size, "a size");
        pto_insert_axis(l, &shape, axis, size);
    }
    return shape;
}
