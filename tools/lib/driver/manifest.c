/* Reads a kernel's contract back from its manifest. */
#include "ir/expr/arguments.h"
#include "ir/text/text.h"
#include "tools/lib/driver/kernel.h"

#include <jansson.h>
#include <string.h>

enum { KNOWN_ABI = 1 };

typedef struct {
    const char *path;
    json_t *json;
    loaded_kernel *kernel;
    ptoc_module *module;
} manifest_reading;

static bool read_dim(ptoc_context *context, manifest_reading *m, json_t *entry)
{
    const char *name;
    json_int_t min, max, step;
    if (json_unpack(entry, "{s:s, s:I, s:I, s:I}", "name", &name, "min", &min, "max", &max, "step", &step) != 0 ||
        min < 0 || max < min || step < 1)
        return false;
    ptoc_dim *dim = ptoc_new(context, ptoc_dim);
    dim->name = ptoc_format(context, "%s", name);
    dim->symbol = ptoc_new_symbol(context, dim->name, min, max, step);
    dim->value = ptoc_of(context, dim->symbol);
    const json_t *sweep = json_object_get(entry, "sweep");
    for (size_t i = 0; i < json_array_size(sweep); i++)
        ptoc_push(context, &dim->sweep, json_integer_value(json_array_get(sweep, i)));
    ptoc_push(context, &m->module->dims, dim);
    return true;
}

static const ptoc_extent *read_extent(ptoc_context *context, const manifest_reading *m, const json_t *entry)
{
    if (!json_is_string(entry))
        return json_is_integer(entry) && json_integer_value(entry) >= 0 ? ptoc_int(context, json_integer_value(entry))
                                                                        : NULL;
    ptoc_source source = {m->path, json_string_value(entry)};
    ptoc_reader reader = ptoc_open_reader(context, &source);
    ptoc_foreach (dim, &m->module->dims)
        ptoc_define_name(&reader, PTOC_SPACE_SYMBOL, (*dim)->name, (void *)(*dim)->symbol);
    const ptoc_extent *extent = ptoc_read_extent(&reader);
    return reader.failed ? NULL : extent;
}

static bool read_extents(ptoc_context *context, const manifest_reading *m, const json_t *list, int count,
                         const ptoc_extent **extents)
{
    for (int i = 0; i < count; i++)
        if (!(extents[i] = read_extent(context, m, json_array_get(list, (size_t)i))))
            return false;
    return json_array_size(list) == (size_t)count;
}

static bool read_tensor(ptoc_context *context, const manifest_reading *m, json_t *entry)
{
    ptoc_tensor *tensor = ptoc_new(context, ptoc_tensor);
    const char *name, *role, *type;
    json_t *sizes;
    if (json_unpack(entry, "{s:s, s:s, s:s, s:o, s?F, s?F}", "name", &name, "role", &role, "dtype", &type, "shape",
                    &sizes, "rtol", &tensor->rtol, "atol", &tensor->atol) != 0 ||
        json_array_size(sizes) > PTOC_MAX_RANK)
        return false;
    ptoc_dtype dtype = 0;
    while (dtype < PTOC_DTYPE_COUNT && strcmp(ptoc_dtype_name(dtype), type) != 0)
        dtype++;
    const ptoc_extent *shape[PTOC_MAX_RANK];
    int rank = (int)json_array_size(sizes);
    const json_t *given_strides = json_object_get(entry, "stride");
    const ptoc_extent **strides = given_strides ? ptoc_new_array(context, const ptoc_extent *, PTOC_MAX_RANK) : NULL;
    if (dtype == PTOC_DTYPE_COUNT || !ptoc_is_language_type(dtype) || !read_extents(context, m, sizes, rank, shape) ||
        (strides && !read_extents(context, m, given_strides, rank, strides)))
        return false;
    for (int axis = 0; strides && axis < rank; axis++)
        if (strides[axis]->max < 0)
            return false;
    tensor->strides = strides;
    tensor->is_unique = json_is_true(json_object_get(entry, "unique"));
    tensor->name = ptoc_format(context, "%s", name);
    m->kernel->has_weights |= json_is_true(json_object_get(entry, "weight"));
    tensor->role = strcmp(role, "input") == 0 ? PTOC_INPUT : strcmp(role, "inout") == 0 ? PTOC_INOUT : PTOC_OUTPUT;
    tensor->type = ptoc_tensor_type(context, dtype, rank, shape);
    const json_t *layout = json_object_get(entry, "layout");
    tensor->is_nz = json_is_string(layout) && strcmp(json_string_value(layout), "nz") == 0;
    ptoc_push(context, &m->module->tensors, tensor);
    /* A stage that is built alone may have a packed seam of any shape, which is dense. */
    return layout || strides ? tensor->is_nz == (layout != NULL) && !ptoc_obstacle_to_layout(context, tensor) : true;
}

static bool read_contract(ptoc_context *context, manifest_reading *m)
{
    const char *name, *target, *chip;
    json_t *dims, *tensors;
    if (json_unpack(m->json, "{s:s, s:s, s:s, s:o, s:o}", "name", &name, "target", &target, "chip", &chip, "dims",
                    &dims, "tensors", &tensors) != 0)
        return false;
    m->kernel->contract = m->module = ptoc_new_module(context, ptoc_format(context, "%s", name));
    m->kernel->has_weights = false;
    m->kernel->target = ptoc_format(context, "%s", target);
    m->kernel->chip = ptoc_format(context, "%s", chip);
    for (size_t i = 0; i < json_array_size(dims); i++)
        if (!read_dim(context, m, json_array_get(dims, i)))
            return false;
    for (size_t i = 0; i < json_array_size(tensors); i++)
        if (!read_tensor(context, m, json_array_get(tensors, i)))
            return false;
    return true;
}

static bool read_or_report(ptoc_context *context, void *user)
{
    manifest_reading *m = user;
    json_int_t abi = json_integer_value(json_object_get(m->json, "abi"));
    if (abi > KNOWN_ABI)
        fail(context, "%s has interface version %lld, and this ptoc knows only version %d", m->path, abi, KNOWN_ABI);
    else if (abi < KNOWN_ABI || !read_contract(context, m))
        fail(context, "the manifest of %s is malformed", m->path);
    else
        return true;
    return false;
}

bool read_manifest(ptoc_context *context, const char *path, const char *manifest, loaded_kernel *kernel)
{
    manifest_reading m = {.path = path, .json = json_loads(manifest, 0, NULL), .kernel = kernel};
    bool read = ptoc_guard(context, read_or_report, &m);
    json_decref(m.json);
    return read;
}
