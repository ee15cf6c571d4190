#include "tools/lib/driver/points.h"

#include <inttypes.h>
#include <string.h>

/* Counted in steps from a dim's smallest size: one past or short of a power of two, and a prime. */
static const int64_t awkward_places[] = {17, 3, 63, 130, 257, 1031};

dim_list dynamic_dims(const ptoc_module *module)
{
    dim_list dims = {0};
    ptoc_foreach (dim, &module->dims)
        if ((*dim)->symbol)
            ptoc_push(module->context, &dims, *dim);
    return dims;
}

static int64_t *new_point(const ptoc_module *module)
{
    return ptoc_new_array(module->context, int64_t, module->dims.count + 1);
}

int64_t *unset_point(const ptoc_module *module)
{
    int64_t *dims = new_point(module);
    for (int i = 0; i < module->dims.count; i++)
        dims[i] = UNSET_DIM;
    return dims;
}

const char *range_string(ptoc_context *context, const ptoc_symbol *symbol)
{
    const char *step = symbol->step > 1 ? ptoc_format(context, " step %" PRId64, symbol->step) : "";
    return ptoc_format(context, "%" PRId64 "..%" PRId64 "%s", symbol->min, symbol->max, step);
}

static exit_status report_unknown_dim(const ptoc_module *module, const char *name)
{
    ptoc_text names = {.context = module->context};
    dim_list dims = dynamic_dims(module);
    ptoc_foreach (dim, &dims)
        ptoc_print(&names, "%s%s", names.length ? ", " : "", (*dim)->name);
    return fail(module->context, "--at sets %s, which is not a dynamic dim of %s (it has %s)", name, module->name,
                dims.count ? ptoc_text_string(&names) : "none");
}

exit_status read_at(const invocation *call, const ptoc_module *module, int64_t **dims)
{
    named_sizes sizes = {0};
    if (read_sizes(call, OPTION_AT, &sizes) != STATUS_OK)
        return STATUS_USAGE;
    dim_list dynamic = dynamic_dims(module);
    *dims = unset_point(module);
    ptoc_foreach (size, &sizes) {
        int i = 0;
        while (i < dynamic.count && strcmp(dynamic.items[i]->name, size->name) != 0)
            i++;
        if (i == dynamic.count)
            return report_unknown_dim(module, size->name);
        const ptoc_symbol *symbol = dynamic.items[i]->symbol;
        if (size->value < symbol->min || size->value > symbol->max || size->value % symbol->step != 0)
            return fail(call->context, "--at %s=%" PRId64 " is outside the contract: %s is in %s", size->name,
                        size->value, size->name, range_string(call->context, symbol));
        (*dims)[i] = size->value;
    }
    return STATUS_OK;
}

static int64_t least_with_elements(const ptoc_symbol *symbol)
{
    return symbol->min || !symbol->max ? symbol->min : symbol->step;
}

static int64_t sweep_size(const ptoc_dim *dim, int position)
{
    int count = dim->sweep.count;
    return count ? dim->sweep.items[position < count ? position : count - 1] : least_with_elements(dim->symbol);
}

int64_t first_sweep_size(const ptoc_dim *dim)
{
    return sweep_size(dim, 0);
}

exit_status read_points(const invocation *call, const ptoc_module *module, point_list *points)
{
    if (!has_option(call, OPTION_AT)) {
        add_sweep(module, points);
        return STATUS_OK;
    }
    int64_t *dims;
    exit_status status = read_at(call, module, &dims);
    if (status != STATUS_OK)
        return status;
    dim_list dynamic = dynamic_dims(module);
    for (int i = 0; i < dynamic.count; i++)
        dims[i] = dims[i] != UNSET_DIM ? dims[i] : first_sweep_size(dynamic.items[i]);
    add_point(module, points, (point){dims, POINT_ASKED});
    return STATUS_OK;
}

void add_point(const ptoc_module *module, point_list *points, point added)
{
    size_t bytes = (size_t)dynamic_dims(module).count * sizeof *added.dims;
    ptoc_foreach (earlier, points)
        if (memcmp(earlier->dims, added.dims, bytes) == 0)
            return;
    ptoc_push(module->context, points, added);
}

void add_sweep(const ptoc_module *module, point_list *points)
{
    dim_list dynamic = dynamic_dims(module);
    int length = 1;
    ptoc_foreach (dim, &dynamic)
        length = (*dim)->sweep.count > length ? (*dim)->sweep.count : length;
    for (int position = 0; position < length; position++) {
        int64_t *dims = new_point(module);
        for (int i = 0; i < dynamic.count; i++)
            dims[i] = sweep_size(dynamic.items[i], position);
        add_point(module, points, (point){dims, POINT_SWEEP});
    }
}

void add_edges(const ptoc_module *module, point_list *points)
{
    dim_list dynamic = dynamic_dims(module);
    for (int largest = -1; largest <= dynamic.count; largest++) {
        int64_t *dims = new_point(module);
        for (int i = 0; i < dynamic.count; i++) {
            const ptoc_symbol *symbol = dynamic.items[i]->symbol;
            dims[i] = largest == i || largest == dynamic.count ? symbol->max : symbol->min;
        }
        add_point(module, points, (point){dims, POINT_EDGE});
    }
}

static int64_t awkward_size(const ptoc_symbol *symbol, int turn)
{
    int64_t size_count = (symbol->max - symbol->min) / symbol->step + 1;
    return symbol->min + (awkward_places[turn % PTOC_COUNT(awkward_places)] - 1) % size_count * symbol->step;
}

void add_awkward_sizes(const ptoc_module *module, point_list *points)
{
    dim_list dynamic = dynamic_dims(module);
    for (int turn = 0; turn < PTOC_COUNT(awkward_places); turn++) {
        int64_t *dims = new_point(module);
        for (int i = 0; i < dynamic.count; i++)
            dims[i] = awkward_size(dynamic.items[i]->symbol, turn + i);
        add_point(module, points, (point){dims, POINT_AWKWARD});
    }
}

void add_every_size(const ptoc_module *module, point_list *points, int64_t largest, const int64_t *held)
{
    dim_list dynamic = dynamic_dims(module);
    for (int varied = 0; varied < dynamic.count; varied++) {
        const ptoc_symbol *symbol = dynamic.items[varied]->symbol;
        for (int64_t size = symbol->min; size <= symbol->max && size <= largest; size += symbol->step) {
            int64_t *dims = new_point(module);
            for (int i = 0; i < dynamic.count; i++)
                dims[i] = i == varied            ? size
                          : held[i] != UNSET_DIM ? held[i]
                                                 : awkward_size(dynamic.items[i]->symbol, 0);
            add_point(module, points, (point){dims, POINT_ASKED});
        }
    }
}

const char *point_string(const ptoc_module *module, const int64_t *dims)
{
    ptoc_text text = {.context = module->context};
    dim_list dynamic = dynamic_dims(module);
    for (int i = 0; i < dynamic.count; i++)
        ptoc_print(&text, "%s%s=%" PRId64, i ? "," : "", dynamic.items[i]->name, dims[i]);
    return ptoc_text_string(&text);
}

json_t *point_json(const ptoc_module *module, const int64_t *dims)
{
    dim_list dynamic = dynamic_dims(module);
    json_t *object = json_object();
    for (int i = 0; i < dynamic.count; i++)
        json_object_set_new(object, dynamic.items[i]->name, json_integer(dims[i]));
    return object;
}
