/* The interface of a kernel.so on the simulator. backend/cpp/host.c writes the same rules and messages as C++. */
#include "runtime/abi/kernel.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

__attribute__((format(printf, 1, 2))) static bool refuse(const char *format, ...)
{
    char message[512];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    ptoc_sim_set_error(message);
    return false;
}

static bool check_dims(const int64_t *dims)
{
    if (ptoc_this_kernel.dim_count > 0 && !dims)
        return refuse("dims is null");
    for (int64_t i = 0; i < ptoc_this_kernel.dim_count; i++) {
        const ptoc_kernel_dim *dim = &ptoc_this_kernel.dims[i];
        if (dims[i] < dim->min || dims[i] > dim->max)
            return refuse("dim %s is %" PRId64 ", outside its range %" PRId64 "..%" PRId64, dim->name, dims[i],
                          dim->min, dim->max);
        if (dims[i] % dim->step != 0)
            return refuse("dim %s is %" PRId64 ", which is no multiple of %" PRId64, dim->name, dims[i], dim->step);
    }
    for (int64_t i = 0; i < ptoc_this_kernel.tensor_count; i++) {
        const ptoc_kernel_tensor *tensor = &ptoc_this_kernel.tensors[i];
        if (tensor->rank && ptoc_this_kernel.size_at(&(ptoc_kernel_call){.dims = dims}, tensor->first_size) < 0)
            return refuse("at these sizes the strides of %s make it overlap itself, so it cannot be written",
                          tensor->name);
    }
    return true;
}

static bool add_region(const char *name, void *base, int64_t bytes, ptoc_sim_role role)
{
    if (bytes > 0 && !base)
        return refuse("the pointer to %s is null", name);
    if (bytes > 0)
        ptoc_sim_add_region(name, base, bytes, role);
    return true;
}

static void set_strides(const ptoc_kernel_call *call, const ptoc_kernel_tensor *tensor)
{
    int64_t sizes[2 * PTOC_KERNEL_MAX_RANK];
    for (int64_t i = 0; i < 2 * tensor->rank; i++)
        sizes[i] = ptoc_this_kernel.size_at(call, tensor->first_size + 1 + i);
    if (tensor->rank)
        ptoc_sim_set_strides(tensor->name, tensor->element_bytes, (int)tensor->rank, sizes, sizes + tensor->rank);
}

static bool add_regions(const ptoc_kernel_call *call)
{
    const ptoc_kernel_description *kernel = &ptoc_this_kernel;
    if (!call->tensors)
        return refuse("tensors is null");
    for (int64_t i = 0; i < kernel->tensor_count; i++) {
        if (!add_region(kernel->tensors[i].name, call->tensors[i], kernel->size_at(call, i),
                        (ptoc_sim_role)kernel->tensors[i].role))
            return false;
        set_strides(call, &kernel->tensors[i]);
    }
    return add_region("workspace", call->workspace, kernel->size_at(call, kernel->tensor_count), PTOC_SIM_WORKSPACE);
}

void ptoc_kernel_launch(ptoc_kernel_call *call, const char *name, const char *stage, ptoc_sim_program cube,
                        ptoc_sim_program vector, int64_t groups)
{
    const ptoc_chip *chip = ptoc_this_kernel.chip;
    groups = groups < call->groups ? groups : call->groups;
    groups = groups > 1 ? groups : 1;
    ptoc_sim_launch(chip, name, stage, cube, vector, call, cube ? groups : groups * chip->vectors_per_group);
}

const char *ptoc_manifest(void)
{
    return ptoc_this_kernel.manifest;
}

int64_t ptoc_workspace_bytes(const int64_t *dims)
{
    if (!check_dims(dims))
        return -1;
    return ptoc_this_kernel.size_at(&(ptoc_kernel_call){.dims = dims}, ptoc_this_kernel.tensor_count);
}

int ptoc_launch_blocks(uint32_t block_dim, void *stream, void *const *tensors, void *workspace, const int64_t *dims)
{
    (void)stream;
    int64_t granted = ptoc_sim_granted_groups(ptoc_this_kernel.chip);
    ptoc_kernel_call call = {tensors, workspace, dims, block_dim > 0 && block_dim < granted ? block_dim : granted};
    ptoc_sim_begin_call();
    bool is_accepted = check_dims(dims) && add_regions(&call);
    if (is_accepted)
        ptoc_this_kernel.run(&call);
    return ptoc_sim_end_call() != 0 || !is_accepted;
}

int ptoc_launch(void *stream, void *const *tensors, void *workspace, const int64_t *dims)
{
    return ptoc_launch_blocks(0, stream, tensors, workspace, dims);
}

const char *ptoc_last_error(void)
{
    return ptoc_sim_last_error();
}
