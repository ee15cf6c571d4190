#include "tools/lib/tensors/draw.h"

#include "tools/lib/tensors/random.h"
#include "tools/lib/tensors/strides.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    ptoc_draw kind;
    double first, second;
} distribution;

static double number_at(const ptoc_module *module, const int64_t *dims, const ptoc_number *number)
{
    if (!number)
        return 0;
    double left = number_at(module, dims, number->left), right = number_at(module, dims, number->right);
    switch (number->kind) {
    case PTOC_NUMBER_CONSTANT:
        break;
    case PTOC_NUMBER_EXTENT:
        return (double)extent_at(module, dims, number->extent);
    case PTOC_NUMBER_ADD:
        return left + right;
    case PTOC_NUMBER_SUB:
        return left - right;
    case PTOC_NUMBER_MUL:
        return left * right;
    case PTOC_NUMBER_DIV:
        return left / right;
    case PTOC_NUMBER_POW:
        return pow(left, right);
    }
    return number->constant;
}

integer_range default_range(ptoc_dtype dtype)
{
    const ptoc_dtype narrow = ptoc_dtype_bytes(dtype) > 1 ? PTOC_I8 : dtype;
    return dtype == PTOC_BOOL
               ? (integer_range){0, 2}
               : (integer_range){cast_to_integer(narrow, -INFINITY), cast_to_integer(narrow, INFINITY) + 1};
}

static distribution distribution_of(const ptoc_module *module, const int64_t *dims, const ptoc_tensor *tensor)
{
    const ptoc_dtype dtype = tensor->type->dtype;
    if (tensor->draw != PTOC_DRAW_DEFAULT)
        return (distribution){distribution_kind(tensor), number_at(module, dims, tensor->draw_arguments[0]),
                              number_at(module, dims, tensor->draw_arguments[1])};
    if (ptoc_is_float(dtype))
        return (distribution){PTOC_DRAW_NORMAL, 0, 1};
    const integer_range range = default_range(dtype);
    if (!tensor->is_unique)
        return (distribution){PTOC_DRAW_RANDINT, (double)range.first, (double)range.end};
    /* As an index it is then in range wherever it can be. */
    tensor_shape shape = shape_at(module, dims, tensor->type);
    int64_t count = element_count(&shape);
    if (ptoc_dtype_bytes(dtype) == 1 && count > range.end)
        return (distribution){PTOC_DRAW_DISTINCT, (double)range.first, (double)range.end};
    return (distribution){PTOC_DRAW_DISTINCT, 0, (double)count};
}

static bool is_read(const ptoc_tensor *tensor)
{
    return tensor->role == PTOC_INPUT || tensor->role == PTOC_INOUT;
}

/* How many whole numbers there are to pick from. */
static double choice_count(distribution from)
{
    return from.kind == PTOC_DRAW_OFFSETS || from.kind == PTOC_DRAW_BOUNDARIES ? floor(from.first) + 1
                                                                               : floor(from.second - from.first);
}

const char *obstacle_to_drawing(ptoc_context *context, const ptoc_module *module, const int64_t *dims)
{
    ptoc_foreach (entry, &module->tensors) {
        const ptoc_tensor *tensor = *entry;
        distribution from = distribution_of(module, dims, tensor);
        if (!is_read(tensor) || tensor->contents || from.kind == PTOC_DRAW_NORMAL || from.kind == PTOC_DRAW_UNIFORM)
            continue;
        tensor_shape shape = shape_at(module, dims, tensor->type);
        if (!element_count(&shape))
            continue;
        double needed = from.kind == PTOC_DRAW_DISTINCT ? (double)element_count(&shape) : 1;
        if (!(choice_count(from) >= needed && choice_count(from) <= 0x1p64))
            return ptoc_format(context, "%s needs %.0f different values, and its range holds %.0f", tensor->name,
                               needed, choice_count(from));
    }
    return NULL;
}

/* Marsaglia's polar method, which gives two at a time. */
static void draw_normal(random_stream *stream, distribution from, const tensor_data *into, int64_t count)
{
    for (int64_t i = 0; i < count;) {
        double u = 2 * random_fraction(stream) - 1, v = 2 * random_fraction(stream) - 1, radius = u * u + v * v;
        if (radius >= 1 || radius == 0)
            continue;
        double scale = from.second * sqrt(-2 * log(radius) / radius);
        store_element(into, i++, from.first + u * scale);
        if (i < count)
            store_element(into, i++, from.first + v * scale);
    }
}

/* A count beyond what an i64 holds is drawn in halves. */
static uint64_t random_choice(random_stream *stream, double count)
{
    if (count < 0x1p63)
        return (uint64_t)random_below(stream, (int64_t)count);
    uint64_t half = random_choice(stream, count / 2);
    return 2 * half + (uint64_t)random_below(stream, 2);
}

/* Stores the whole number that lies `offset` above the distribution's lowest. */
static void store_choice(const tensor_data *into, int64_t index, distribution from, uint64_t offset)
{
    if (into->dtype == PTOC_I64)
        store_exactly(into, index,
                      (element){.whole = (int64_t)((uint64_t)cast_to_integer(PTOC_I64, from.first) + offset)});
    else
        store_element(into, index, from.first + (double)offset);
}

/* A Fisher-Yates shuffle that records only the places that it has touched, since the range may be huge. */
static void draw_distinct(ptoc_context *context, random_stream *stream, distribution from, const tensor_data *into,
                          int64_t count)
{
    ptoc_map moved = {0};
    int64_t *displaced = ptoc_new_array(context, int64_t, count);
    for (int64_t i = 0; i < count; i++) {
        int64_t place = i + random_below(stream, cast_to_integer(PTOC_I64, choice_count(from)) - i);
        const int64_t *here = ptoc_map_get(&moved, &i, sizeof i), *there = ptoc_map_get(&moved, &place, sizeof place);
        store_choice(into, i, from, (uint64_t)(there ? *there : place));
        displaced[i] = here ? *here : i;
        *ptoc_map_slot(context, &moved, &place, sizeof place) = &displaced[i];
    }
}

static int compare_integers(const void *a, const void *b)
{
    int64_t x = *(const int64_t *)a, y = *(const int64_t *)b;
    return (x > y) - (x < y);
}

static void draw_offsets(ptoc_context *context, random_stream *stream, distribution from, const tensor_data *into,
                         int64_t count)
{
    int64_t *ends = ptoc_new_array(context, int64_t, count);
    for (int64_t i = 0; i < count; i++)
        ends[i] = i == 0 ? (int64_t)from.first : random_below(stream, (int64_t)choice_count(from));
    if (from.kind == PTOC_DRAW_BOUNDARIES && count > 1)
        ends[1] = 0;
    qsort(ends, (size_t)count, sizeof *ends, compare_integers);
    for (int64_t i = 0; i < count; i++)
        store_element(into, i, (double)ends[i]);
}

static void draw(ptoc_context *context, random_stream *stream, distribution from, const tensor_data *into)
{
    int64_t count = element_count(&into->shape);
    switch (from.kind) {
    case PTOC_DRAW_DEFAULT:
    case PTOC_DRAW_NORMAL:
        draw_normal(stream, from, into, count);
        break;
    case PTOC_DRAW_UNIFORM:
        for (int64_t i = 0; i < count; i++)
            store_element(into, i, from.first + random_fraction(stream) * (from.second - from.first));
        break;
    case PTOC_DRAW_RANDINT:
        for (int64_t i = 0; i < count; i++)
            store_choice(into, i, from, random_choice(stream, choice_count(from)));
        break;
    case PTOC_DRAW_DISTINCT:
        draw_distinct(context, stream, from, into, count);
        break;
    case PTOC_DRAW_OFFSETS:
    case PTOC_DRAW_BOUNDARIES:
        draw_offsets(context, stream, from, into, count);
        break;
    }
}

/* Elements that share memory must have one value. */
static void reconcile_overlaps(ptoc_context *context, memory_layout layout, void *dense)
{
    if (!layout.may_overlap)
        return;
    void *memory = ptoc_allocate(context, layout.bytes, 1);
    lay_out(&layout, memory, dense);
    collect(&layout, dense, memory);
}

tensor_data *draw_arguments(ptoc_context *context, const ptoc_module *module, const int64_t *dims, uint64_t seed)
{
    tensor_data *arguments = ptoc_new_array(context, tensor_data, module->tensors.count);
    for (int i = 0; i < module->tensors.count; i++) {
        const ptoc_tensor *tensor = module->tensors.items[i];
        arguments[i] = (tensor_data){.dtype = tensor->type->dtype, .shape = shape_at(module, dims, tensor->type)};
        if (!is_read(tensor))
            continue;
        if (tensor->contents) {
            arguments[i].bytes = (void *)tensor->contents;
            continue;
        }
        random_stream stream = {scramble(seed)};
        for (const char *c = tensor->name; *c; c++)
            stream.state = scramble(stream.state + (unsigned char)*c);
        arguments[i] = new_tensor(context, arguments[i].dtype, arguments[i].shape);
        draw(context, &stream, distribution_of(module, dims, tensor), &arguments[i]);
        reconcile_overlaps(context, layout_at(module, dims, tensor), arguments[i].bytes);
    }
    return arguments;
}
