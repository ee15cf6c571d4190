#include "tools/lib/driver/kernel.h"

#include "runtime/sim/control.h"
#include "tools/lib/driver/points.h"
#include "tools/lib/support/files.h"
#include "tools/lib/tensors/strides.h"

#include <dlfcn.h>
#include <string.h>

/* The poison is NaN in every float type that has one. */
enum { GUARD_BYTES = 512, POISON = 0xff };

typedef struct {
    exit_status (*work)(ptoc_device *device, void *user);
    ptoc_device *device;
    void *user;
    exit_status status;
} device_job;

static bool run_device_job(ptoc_context *context, void *user)
{
    (void)context;
    device_job *job = user;
    job->status = job->work(job->device, job->user);
    return true;
}

exit_status with_device(const build_settings *settings, exit_status (*work)(ptoc_device *device, void *user),
                        void *user)
{
    ptoc_device device;
    ptoc_device_options options = {.npu = settings->target == PTOC_TARGET_NPU, .cann = settings->toolchain.cann.value};
    if (!ptoc_device_open(&device, &options)) {
        fail(settings->context, "%s", device.error);
        return STATUS_MISSING;
    }
    device_job job = {work, &device, user, STATUS_FAILED};
    ptoc_guard(settings->context, run_device_job, &job);
    ptoc_device_close(&device);
    return job.status;
}

bool load_kernel(ptoc_context *context, ptoc_device *device, const char *path, loaded_kernel *kernel)
{
    *kernel = (loaded_kernel){.device = device, .library = ptoc_device_load(device, path)};
    if (!kernel->library) {
        fail(context, "%s", device->error);
        return false;
    }
    ptoc_sim_control control = (ptoc_sim_control)dlsym(kernel->library->library, PTOC_SIM_CONTROL_SYMBOL);
    if (control)
        control(&(ptoc_sim_options){.quiet = true});
    return read_manifest(context, path, kernel->library->manifest(), kernel);
}

/* What a caller must know of a kernel, as text that can be compared. */
static const char *signature_of(const ptoc_module *module)
{
    ptoc_text text = {.context = module->context};
    ptoc_foreach (tensor, &module->tensors) {
        ptoc_print(&text, "%s%s%s: %s", text.length ? ", " : "",
                   (*tensor)->role == PTOC_OUTPUT  ? "output "
                   : (*tensor)->role == PTOC_INOUT ? "inout "
                                                   : "",
                   ptoc_public_name(*tensor), ptoc_type_string(module->context, (*tensor)->type));
        for (int axis = 0; (*tensor)->strides && axis < (*tensor)->type->rank; axis++)
            ptoc_print(&text, "%s%s%s", axis ? ", " : " stride [", ptoc_extent_string((*tensor)->strides[axis]),
                       axis + 1 == (*tensor)->type->rank ? "]" : "");
        ptoc_print(&text, "%s", (*tensor)->is_nz ? " layout nz" : "");
    }
    dim_list dims = dynamic_dims(module);
    ptoc_foreach (dim, &dims)
        ptoc_print(&text, ", dim %s", (*dim)->name);
    return ptoc_text_string(&text);
}

bool load_kernel_of(ptoc_device *device, const char *path, const ptoc_module *program, const char *program_path,
                    loaded_kernel *kernel)
{
    if (!load_kernel(program->context, device, path, kernel))
        return false;
    const char *found = signature_of(kernel->contract), *wanted = signature_of(program);
    if (strcmp(found, wanted) != 0)
        fail(program->context, "%s takes (%s), but %s declares (%s)", path, found, program_path, wanted);
    return strcmp(found, wanted) == 0;
}

typedef struct {
    const build_settings *settings;
    ptoc_device *device;
    ptoc_module *module;
    loaded_kernel *kernel;
} build_job;

static bool build_in(const char *folder, void *user)
{
    const build_job *job = user;
    const char *path = ptoc_format(job->settings->context, "%s/kernel.so", folder);
    return build_kernel(job->settings, job->module, path) &&
           load_kernel(job->settings->context, job->device, path, job->kernel);
}

bool build_and_load_kernel(const build_settings *settings, ptoc_device *device, ptoc_module *module,
                           loaded_kernel *kernel)
{
    return with_scratch_folder(settings->context, build_in, &(build_job){settings, device, module, kernel});
}

/* An argument or the workspace between its two guard bands, on the host and on the device. */
typedef struct {
    const char *name;
    size_t bytes;
    unsigned char *host, *device;
} guarded_memory;

static guarded_memory new_guarded(ptoc_context *context, const char *name, size_t bytes)
{
    unsigned char *block = ptoc_allocate(context, bytes + 3 * (size_t)GUARD_BYTES, 1);
    block += -(uintptr_t)block % GUARD_BYTES;
    memset(block, POISON, bytes + 2 * (size_t)GUARD_BYTES);
    return (guarded_memory){name, bytes, block, NULL};
}

static bool guards_are_intact(const guarded_memory *memory)
{
    for (size_t i = 0; i < GUARD_BYTES; i++)
        if (memory->host[i] != POISON || memory->host[GUARD_BYTES + memory->bytes + i] != POISON)
            return false;
    return true;
}

/* The workspace is the last of the `count` pieces of memory. */
static bool run_on_device(ptoc_device *device, ptoc_device_call call, int count, guarded_memory *memory,
                          void **pointers)
{
    for (int i = 0; i < count; i++) {
        memory[i].device = ptoc_device_mirror(device, memory[i].host, memory[i].bytes + 2 * (size_t)GUARD_BYTES);
        if (!memory[i].device)
            return false;
        pointers[i] = memory[i].device + GUARD_BYTES;
    }
    call.tensors = pointers;
    call.workspace = pointers[count - 1];
    if (!ptoc_device_launch(device, &call) || !ptoc_device_synchronise(device))
        return false;
    for (int i = 0; i < count; i++)
        if (memory[i].device != memory[i].host &&
            !ptoc_device_copy_out(device, memory[i].host, memory[i].device, memory[i].bytes + 2 * (size_t)GUARD_BYTES))
            return false;
    return true;
}

static bool holds(ptoc_context *context, const memory_layout *layout, const guarded_memory *memory,
                  const tensor_data *wanted)
{
    void *dense = memory->host + GUARD_BYTES;
    if (!layout->is_dense) {
        dense = new_tensor(context, wanted->dtype, wanted->shape).bytes;
        collect(layout, dense, memory->host + GUARD_BYTES);
    }
    return !layout->bytes || memcmp(wanted->bytes, dense, byte_count(wanted)) == 0;
}

/* It overwrites the elements. */
static bool gaps_are_intact(const memory_layout *layout, const guarded_memory *memory)
{
    const unsigned char between = layout->is_nz ? 0 : POISON;
    fill_elements(layout, memory->host + GUARD_BYTES, between);
    for (size_t i = 0; i < memory->bytes; i++)
        if (memory->host[GUARD_BYTES + i] != between)
            return false;
    return true;
}

static const char *take_result(ptoc_context *context, const ptoc_tensor *tensor, const memory_layout *layout,
                               const guarded_memory *memory, tensor_data *argument)
{
    if (tensor->role == PTOC_INPUT) {
        if (!holds(context, layout, memory, argument))
            return ptoc_format(context, "the kernel changed its input %s", tensor->name);
    } else if (layout->is_dense) {
        argument->bytes = memory->host + GUARD_BYTES;
    } else {
        *argument = new_tensor(context, argument->dtype, argument->shape);
        collect(layout, argument->bytes, memory->host + GUARD_BYTES);
    }
    if (!layout->is_dense && !gaps_are_intact(layout, memory))
        return ptoc_format(context,
                           layout->is_nz ? "the kernel left the padding of %s with other bytes than zeros"
                                         : "the kernel wrote between the elements of %s",
                           tensor->name);
    return NULL;
}

const char *reason_for_refusal(ptoc_context *context, const loaded_kernel *kernel, const int64_t *dims)
{
    const char *overlap = obstacle_to_writing(context, kernel->contract, dims);
    return overlap ? overlap : "the kernel refused sizes inside its contract";
}

const char *launch_kernel(ptoc_context *context, const loaded_kernel *kernel, const int64_t *dims, int blocks,
                          tensor_data *arguments)
{
    int64_t workspace_bytes = kernel->library->workspace_bytes(dims);
    if (workspace_bytes < 0)
        return reason_for_refusal(context, kernel, dims);
    ptoc_tensor *const *tensors = kernel->contract->tensors.items;
    int count = kernel->contract->tensors.count;
    guarded_memory *memory = ptoc_new_array(context, guarded_memory, count + 1);
    memory_layout *layouts = ptoc_new_array(context, memory_layout, count);
    for (int i = 0; i < count; i++) {
        layouts[i] = layout_at(kernel->contract, dims, tensors[i]);
        memory[i] = new_guarded(context, tensors[i]->name, layouts[i].bytes);
        if (tensors[i]->role == PTOC_OUTPUT)
            continue;
        lay_out(&layouts[i], memory[i].host + GUARD_BYTES, arguments[i].bytes);
        if (layouts[i].may_overlap && !holds(context, &layouts[i], &memory[i], &arguments[i]))
            return ptoc_format(context,
                               "the strides of %s make some of its elements share memory, but those are given "
                               "different values",
                               tensors[i]->name);
    }
    memory[count] = new_guarded(context, "the workspace", (size_t)workspace_bytes);

    ptoc_device_call call = {.kernel = kernel->library, .dims = dims, .blocks = (uint32_t)blocks};
    bool ran = run_on_device(kernel->device, call, count + 1, memory, ptoc_new_array(context, void *, count + 1));
    const char *failure = ran ? NULL : ptoc_format(context, "%s", kernel->device->error);
    for (int i = 0; i <= count; i++) {
        ptoc_device_free(kernel->device, memory[i].device);
        if (!failure && !guards_are_intact(&memory[i]))
            failure = ptoc_format(context, "the kernel wrote outside %s", memory[i].name);
    }
    for (int i = 0; i < count && !failure; i++)
        failure = take_result(context, tensors[i], &layouts[i], &memory[i], &arguments[i]);
    return failure;
}
