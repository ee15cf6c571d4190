#include "tools/lib/driver/given_inputs.h"

#include "tools/lib/driver/run_inputs.h"

#include <string.h>

static bool settles_a_dim(const ptoc_module *module, const char **origins)
{
    for (int i = 0; i < module->tensors.count; i++) {
        const ptoc_type *type = module->tensors.items[i]->type;
        for (int axis = 0; origins[i] && axis < type->rank; axis++)
            if (type->shape[axis]->min != type->shape[axis]->max)
                return true;
    }
    return false;
}

exit_status read_given_inputs(const invocation *call, const ptoc_module *module, stored_tensors *given,
                              point_list *points)
{
    ptoc_context *context = call->context;
    tensor_data *arguments = ptoc_new_array(context, tensor_data, module->tensors.count);
    const char **origins = ptoc_new_array(context, const char *, module->tensors.count);
    int64_t *dims;
    const exit_status status = read_at(call, module, &dims);
    if (status != STATUS_OK)
        return status;
    if (!read_some_inputs(module, call->operands.count - 1, call->operands.items + 1, arguments, origins) ||
        !solve_some_dims(module, arguments, origins, dims))
        return STATUS_FAILED;
    /* A shape may tie several dims together, so each choice can settle others. */
    const dim_list dynamic = dynamic_dims(module);
    for (int i = 0; i < dynamic.count; i++) {
        dims[i] = dims[i] != UNSET_DIM ? dims[i] : first_sweep_size(dynamic.items[i]);
        if (!solve_some_dims(module, arguments, origins, dims))
            return STATUS_FAILED;
    }
    for (int i = 0; i < module->tensors.count; i++)
        if (origins[i])
            ptoc_push(context, given, (stored_tensor){.name = module->tensors.items[i]->name, .data = arguments[i]});
    if (has_option(call, OPTION_AT) || settles_a_dim(module, origins))
        add_point(module, points, (point){dims, POINT_ASKED});
    return STATUS_OK;
}

void use_given_inputs(const ptoc_module *module, const stored_tensors *given)
{
    ptoc_foreach (tensor, &module->tensors)
        ptoc_foreach (input, given)
            if ((*tensor)->role != PTOC_OUTPUT && strcmp((*tensor)->name, input->name) == 0)
                (*tensor)->contents = input->data.bytes;
}
