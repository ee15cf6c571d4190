#include "tools/lib/driver/weights.h"

#include "backend/toolchain/output.h"
#include "tools/lib/support/files.h"
#include "tools/lib/support/invocation.h"

#include <stdio.h>
#include <string.h>

const char *weights_beside(ptoc_context *context, const char *path)
{
    const char *dot = strrchr(base_name(path), '.');
    return ptoc_format(context, "%.*s.safetensors", (int)(dot ? (size_t)(dot - path) : strlen(path)), path);
}

bool read_weights(ptoc_context *context, const char *path, stored_tensors *weights)
{
    file_contents file = {.path = path};
    return (file.bytes = ptoc_read_whole_file(context, path, &file.size)) &&
           (is_npz(&file) && !has_suffix(path, ".safetensors") ? parse_npz : parse_safetensors)(context, &file,
                                                                                                weights);
}

static bool has_shape(const tensor_data *weight, const ptoc_type *type)
{
    bool fits = weight->shape.rank == type->rank;
    for (int axis = 0; fits && axis < type->rank; axis++)
        fits = ptoc_equals_int(type->shape[axis], weight->shape.sizes[axis]);
    return fits;
}

bool attach_weights(ptoc_module *module, const stored_tensors *weights)
{
    ptoc_context *context = module->context;
    ptoc_map by_name = {0};
    ptoc_foreach (weight, weights)
        *ptoc_map_slot(context, &by_name, weight->name, strlen(weight->name)) = weight;
    bool is_used = !weights->count;
    ptoc_foreach (each, &module->tensors) {
        ptoc_tensor *tensor = *each;
        const stored_tensor *weight = ptoc_map_get(&by_name, tensor->name, strlen(tensor->name));
        if (!weight || tensor->role == PTOC_OUTPUT)
            continue;
        tensor_data data = weight->data;
        const char *problem = convert_argument(context, weight, tensor->type, &data);
        if (!has_shape(&data, tensor->type))
            problem =
                ptoc_format(context, "is %s%s", stored_type_name(weight), shape_string(context, &weight->data.shape));
        if (problem) {
            ptoc_error(context, tensor->location, "%s is %s, but its weight %s", tensor->name,
                       ptoc_type_string(context, tensor->type), problem);
            return false;
        }
        tensor->contents = data.bytes;
        is_used = true;
    }
    if (!is_used)
        fail(context, "the weights hold none of the inputs of %s", module->name);
    return is_used;
}

stored_tensors weights_of(const ptoc_module *module)
{
    stored_tensors weights = {0};
    ptoc_foreach (each, &module->tensors) {
        const ptoc_tensor *tensor = *each;
        if (!tensor->contents)
            continue;
        tensor_data data = {tensor->type->dtype, {tensor->type->rank}, (void *)tensor->contents};
        for (int axis = 0; axis < data.shape.rank; axis++)
            data.shape.sizes[axis] = tensor->type->shape[axis]->min;
        ptoc_push(module->context, &weights, (stored_tensor){.name = ptoc_public_name(tensor), .data = data});
    }
    return weights;
}

bool write_weights(ptoc_context *context, const stored_tensors *weights, const char *path)
{
    size_t size;
    const void *bytes = format_safetensors(context, weights, &size);
    return ptoc_replace_file(context, path, bytes, size, false);
}

bool may_replace_weights(ptoc_context *context, const char *path)
{
    char start[64] = {0};
    FILE *file = fopen(path, "rb");
    if (!file)
        return true;
    bool is_ours = is_own_safetensors(&(file_contents){path, start, fread(start, 1, sizeof start, file)});
    fclose(file);
    if (!is_ours)
        fail(context, "the weights would replace %s, which ptoc did not write; give the kernel another name", path);
    return is_ours;
}
