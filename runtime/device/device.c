/* What all devices share, and the host as a device. */
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/device/driver.h"

enum { HOST_ALIGNMENT = 64, TENSOR_ALIGNMENT = 32 };

typedef struct ptoc_device_resource {
    struct ptoc_device_resource *next;
    void *memory; /* NULL for a kernel */
    ptoc_loaded_kernel kernel;
} resource;

bool ptoc_device_fail(ptoc_device *device, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(device->error, sizeof device->error, format, arguments);
    va_end(arguments);
    return false;
}

static bool host_open(ptoc_device *device, const ptoc_device_options *options)
{
    (void)device, (void)options;
    return true;
}

static void host_close(ptoc_device *device)
{
    (void)device;
}

static void *host_allocate(ptoc_device *device, size_t bytes)
{
    void *memory = NULL;
    if (posix_memalign(&memory, HOST_ALIGNMENT, bytes) == 0)
        return memory;
    ptoc_device_fail(device, "out of memory for %zu bytes", bytes);
    return NULL;
}

static void host_release(ptoc_device *device, void *memory)
{
    (void)device;
    free(memory);
}

static bool host_copy(ptoc_device *device, void *to, const void *from, size_t bytes, bool inwards)
{
    (void)device, (void)inwards;
    if (to != from)
        memcpy(to, from, bytes);
    return true;
}

static bool host_synchronise(ptoc_device *device)
{
    (void)device;
    return true;
}

static bool host_time(ptoc_device *device, const ptoc_device_call *call, int count, double *microseconds)
{
    (void)call;
    memset(microseconds, 0, (size_t)count * sizeof *microseconds);
    return ptoc_device_fail(device, "the simulator has no clock to measure with: its times come from the cycle model");
}

static const ptoc_device_driver host_driver = {
    host_open, host_close, host_allocate, host_release, host_copy, host_synchronise, host_time,
};

bool ptoc_device_open(ptoc_device *device, const ptoc_device_options *options)
{
    *device = (ptoc_device){.npu = options->npu, .state = calloc(1, sizeof *device->state)};
    if (!device->state)
        return ptoc_device_fail(device, "out of memory");
    device->state->driver = options->npu ? &ptoc_acl_driver : &host_driver;
    if (device->state->driver->open(device, options))
        return true;
    ptoc_device_close(device);
    return false;
}

/* Neither freeing nor unloading waits for the kernels that still use the resource. The first error stands. */
static void wait_quietly(ptoc_device *device)
{
    ptoc_device quiet = *device;
    ptoc_device_synchronise(&quiet);
    device->hung = quiet.hung;
}

static void release(ptoc_device *device, resource **link)
{
    resource *released = *link;
    *link = released->next;
    wait_quietly(device);
    if (released->memory)
        device->state->driver->release(device, released->memory);
    else if (!device->hung)
        dlclose(released->kernel.library);
    free(released);
}

void ptoc_device_close(ptoc_device *device)
{
    if (!device->state)
        return;
    while (device->state->resources)
        release(device, &device->state->resources);
    device->state->driver->close(device);
    free(device->state);
    device->state = NULL;
}

static resource *new_resource(ptoc_device *device)
{
    resource *made = calloc(1, sizeof *made);
    if (!made)
        ptoc_device_fail(device, "out of memory");
    return made;
}

static void keep(ptoc_device *device, resource *kept)
{
    kept->next = device->state->resources;
    device->state->resources = kept;
}

void *ptoc_device_allocate(ptoc_device *device, size_t bytes)
{
    resource *block = new_resource(device);
    if (!block)
        return NULL;
    block->memory = device->state->driver->allocate(device, bytes ? bytes : 1);
    if (!block->memory) {
        free(block);
        return NULL;
    }
    keep(device, block);
    return block->memory;
}

void *ptoc_device_mirror(ptoc_device *device, void *host, size_t bytes)
{
    if (!device->npu && host && (uintptr_t)host % TENSOR_ALIGNMENT == 0)
        return host;
    void *memory = ptoc_device_allocate(device, bytes);
    if (!memory || ptoc_device_copy_in(device, memory, host, bytes))
        return memory;
    ptoc_device_free(device, memory);
    return NULL;
}

void ptoc_device_free(ptoc_device *device, void *memory)
{
    resource **link = &device->state->resources;
    while (*link && (*link)->memory != memory)
        link = &(*link)->next;
    if (memory && *link)
        release(device, link);
}

bool ptoc_device_copy_in(ptoc_device *device, void *memory, const void *host, size_t bytes)
{
    return ptoc_device_synchronise(device) &&
           (!bytes || device->state->driver->copy(device, memory, host, bytes, true));
}

bool ptoc_device_copy_out(ptoc_device *device, void *host, const void *memory, size_t bytes)
{
    return ptoc_device_synchronise(device) &&
           (!bytes || device->state->driver->copy(device, host, memory, bytes, false));
}

static bool find_function(ptoc_device *device, const char *path, void *library, const char *name, void *function)
{
    void *address = dlsym(library, name);
    memcpy(function, (const void *)&address, sizeof address);
    return address || ptoc_device_fail(device,
                                       "%s does not define %s, so ptoc cannot call it; a hand-written kernel is "
                                       "called through its author's entry points",
                                       path, name);
}

static bool open_kernel(ptoc_device *device, const char *path, ptoc_loaded_kernel *kernel)
{
    /* dlopen would search the library path for a name without a slash. */
    char absolute[PATH_MAX];
    if (!realpath(path, absolute))
        return ptoc_device_fail(device, "cannot read %s: %s", path, strerror(errno));
    if (ptoc_needs_npu(absolute) && !device->npu)
        return ptoc_device_fail(device, "%s was built for an NPU, not for the simulator", path);
    void *library = kernel->library = dlopen(absolute, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return ptoc_device_fail(device, "cannot load %s: %s", path, dlerror());
    if (device->npu && !ptoc_needs_npu(absolute))
        return ptoc_device_fail(device, "%s was not built for an NPU", path);
    return find_function(device, path, library, "ptoc_manifest", (void *)&kernel->manifest) &&
           find_function(device, path, library, "ptoc_workspace_bytes", (void *)&kernel->workspace_bytes) &&
           find_function(device, path, library, "ptoc_launch", (void *)&kernel->launch) &&
           find_function(device, path, library, "ptoc_launch_blocks", (void *)&kernel->launch_blocks) &&
           find_function(device, path, library, "ptoc_last_error", (void *)&kernel->last_error);
}

const ptoc_loaded_kernel *ptoc_device_load(ptoc_device *device, const char *path)
{
    resource *loaded = new_resource(device);
    if (!loaded)
        return NULL;
    if (open_kernel(device, path, &loaded->kernel)) {
        keep(device, loaded);
        return &loaded->kernel;
    }
    if (loaded->kernel.library)
        dlclose(loaded->kernel.library);
    free(loaded);
    return NULL;
}

void ptoc_device_unload(ptoc_device *device, const ptoc_loaded_kernel *kernel)
{
    resource **link = &device->state->resources;
    while (*link && &(*link)->kernel != kernel)
        link = &(*link)->next;
    if (*link)
        release(device, link);
}

static bool is_responsive(ptoc_device *device)
{
    return !device->hung || ptoc_device_fail(device, "the NPU is still busy with a launch that did not finish");
}

bool ptoc_device_launch(ptoc_device *device, const ptoc_device_call *call)
{
    if (!is_responsive(device))
        return false;
    const ptoc_loaded_kernel *kernel = call->kernel;
    void *stream = device->state->stream;
    int status = call->blocks ? kernel->launch_blocks(call->blocks, stream, call->tensors, call->workspace, call->dims)
                              : kernel->launch(stream, call->tensors, call->workspace, call->dims);
    return status == 0 || ptoc_device_fail(device, "%s", kernel->last_error());
}

bool ptoc_device_synchronise(ptoc_device *device)
{
    return is_responsive(device) && device->state->driver->synchronise(device);
}

bool ptoc_device_time(ptoc_device *device, const ptoc_device_call *call, int count, double *microseconds)
{
    return device->state->driver->time(device, call, count, microseconds);
}
