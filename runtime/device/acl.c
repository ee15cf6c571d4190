/* An NPU as a device. ACL is loaded at run time, so ptoc builds and runs where there is no CANN. */
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/device/driver.h"
#include "runtime/device/explain.h"

enum {
    ALREADY_INITIALISED = 100002,
    STREAM_TIMED_OUT = 507046,
    ATTRIBUTE_AI_CORES = 101,
    ATTRIBUTE_VECTOR_CORES = 201,
    CAPABILITY_AI_CORES = 0,
    CAPABILITY_VECTOR_CORES = 1,
    HUGE_PAGES_FIRST = 0,
    HOST_TO_DEVICE = 1,
    DEVICE_TO_HOST = 2,

};
enum { DEFAULT_TIMEOUT_SECONDS = 60, WARM_UP_CALLS = 5, FLUSH_BYTES = 256 << 20 /* more than any L2 */ };

/* The last column says whether every supported CANN has the function. */
#define ACL_FUNCTIONS(X)                                                                                               \
    X(int, aclInit, (const char *), true)                                                                              \
    X(int, aclFinalize, (void), true)                                                                                  \
    X(int, aclrtGetDeviceCount, (uint32_t *), true)                                                                    \
    X(int, aclrtSetDevice, (int32_t), true)                                                                            \
    X(int, aclrtResetDevice, (int32_t), true)                                                                          \
    X(const char *, aclrtGetSocName, (void), true)                                                                     \
    X(int, aclrtGetDeviceInfo, (uint32_t, int, int64_t *), false)                                                      \
    X(int, aclGetDeviceCapability, (uint32_t, int, int64_t *), false)                                                  \
    X(int, aclrtCreateStream, (void **), true)                                                                         \
    X(int, aclrtDestroyStream, (void *), true)                                                                         \
    X(int, aclrtDestroyStreamForce, (void *), false)                                                                   \
    X(int, aclrtSynchronizeStreamWithTimeout, (void *, int32_t), true)                                                 \
    X(int, aclrtSetOpExecuteTimeOut, (uint32_t), false)                                                                \
    X(int, aclrtMalloc, (void **, size_t, int), true)                                                                  \
    X(int, aclrtFree, (void *), true)                                                                                  \
    X(int, aclrtMemcpy, (void *, size_t, const void *, size_t, int), true)                                             \
    X(int, aclrtMemsetAsync, (void *, size_t, int32_t, size_t, void *), true)                                          \
    X(int, aclrtCreateEvent, (void **), true)                                                                          \
    X(int, aclrtDestroyEvent, (void *), true)                                                                          \
    X(int, aclrtRecordEvent, (void *, void *), true)                                                                   \
    X(int, aclrtEventElapsedTime, (float *, void *, void *), true)                                                     \
    X(const char *, aclGetRecentErrMsg, (void), false)

typedef struct ptoc_acl {
#define DECLARE(result, name, parameters, required) __typeof__(result parameters) *(name);
    ACL_FUNCTIONS(DECLARE)
#undef DECLARE
    int index, timeout_seconds;
    bool initialised_here, device_set;
} ptoc_acl;

static bool check(ptoc_device *device, const char *function, int code)
{
    if (code == 0)
        return true;
    const ptoc_acl *acl = device->state->acl;
    const char *detail = acl->aclGetRecentErrMsg ? acl->aclGetRecentErrMsg() : NULL;
    return ptoc_device_fail(device, "%s failed with %d: %s%s%s", function, code, ptoc_explain_acl_error(code),
                            detail ? "\nCANN says: " : "", detail ? detail : "");
}

#define CALL(device, function, ...) check(device, #function, (device)->state->acl->function(__VA_ARGS__))

/* A tear-down goes on whatever happens, and must not hide the error that led to it. */
#define CALL_TO_RELEASE(device, function, ...)                                                                         \
    do {                                                                                                               \
        ptoc_device copy = *(device);                                                                                  \
        if (!CALL(&copy, function, __VA_ARGS__) && !(device)->error[0])                                                \
            *(device) = copy;                                                                                          \
    } while (0)

/* Global, because a kernel.so may be linked to none of these. They stay loaded: CANN starts threads of its own. */
static void *open_library(const char *cann, const char *name)
{
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s%s%s", cann ? cann : "", cann ? "/lib64/" : "", name);
    return dlopen(path, RTLD_NOW | RTLD_GLOBAL | RTLD_NODELETE);
}

static bool find_function(ptoc_device *device, const char *name, void *function, bool required)
{
    void *address = dlsym(RTLD_DEFAULT, name);
    memcpy(function, (const void *)&address, sizeof address);
    return address || !required ||
           ptoc_device_fail(device, "this ACL has no %s: set ASCEND_HOME_PATH to CANN 8.3 or later", name);
}

static bool load_acl(ptoc_device *device, const char *cann)
{
    /* libascendcl.so is being retired in favour of libacl_rt.so. A full build also links libprofapi.so. */
    if (!open_library(cann, "libruntime.so") ||
        (!open_library(cann, "libacl_rt.so") && !open_library(cann, "libascendcl.so")))
        return ptoc_device_fail(device,
                                "cannot load ACL: %s; set ASCEND_HOME_PATH to CANN's root and source its "
                                "set_env.sh",
                                dlerror());
    open_library(cann, "libprofapi.so");
    ptoc_acl *acl = device->state->acl;
#define FIND(result, name, parameters, required) &&find_function(device, #name, (void *)&acl->name, required)
    return true ACL_FUNCTIONS(FIND);
#undef FIND
}

static bool count_cores(ptoc_device *device, int attribute, int capability, int *cores)
{
    const ptoc_acl *acl = device->state->acl;
    int64_t count = 0;
    bool known;
    if (acl->aclrtGetDeviceInfo)
        known = CALL(device, aclrtGetDeviceInfo, (uint32_t)acl->index, attribute, &count);
    else if (acl->aclGetDeviceCapability)
        known = CALL(device, aclGetDeviceCapability, (uint32_t)acl->index, capability, &count);
    else
        known = ptoc_device_fail(device, "this ACL cannot count cores: set ASCEND_HOME_PATH to CANN 8.3 or later");
    *cores = (int)count;
    return known;
}

static bool identify(ptoc_device *device)
{
    const char *soc = device->state->acl->aclrtGetSocName();
    if (!soc)
        return ptoc_device_fail(device, "aclrtGetSocName gave no name: look at the driver or the container");
    (void)snprintf(device->soc, sizeof device->soc, "%s", soc);
    return count_cores(device, ATTRIBUTE_AI_CORES, CAPABILITY_AI_CORES, &device->cube_cores) &&
           count_cores(device, ATTRIBUTE_VECTOR_CORES, CAPABILITY_VECTOR_CORES, &device->vector_cores);
}

static bool select_device(ptoc_device *device)
{
    ptoc_acl *acl = device->state->acl;
    int code = acl->aclInit(NULL);
    acl->initialised_here = code == 0;
    uint32_t count = 0;
    if (!check(device, "aclInit", code == ALREADY_INITIALISED ? 0 : code) || !CALL(device, aclrtGetDeviceCount, &count))
        return false;
    if (acl->index < 0 || (uint32_t)acl->index >= count)
        return ptoc_device_fail(device, "there is no NPU %d among the %u visible: check ASCEND_RT_VISIBLE_DEVICES",
                                acl->index, count);
    acl->device_set = CALL(device, aclrtSetDevice, acl->index);
    return acl->device_set;
}

static bool open_npu(ptoc_device *device, const ptoc_device_options *options)
{
    ptoc_acl *acl = device->state->acl = calloc(1, sizeof *acl);
    if (!acl)
        return ptoc_device_fail(device, "out of memory");
    acl->index = options->index;
    acl->timeout_seconds = options->timeout_seconds > 0 ? options->timeout_seconds : DEFAULT_TIMEOUT_SECONDS;
    if (acl->timeout_seconds > INT32_MAX / 1000)
        acl->timeout_seconds = INT32_MAX / 1000;
    if (!load_acl(device, options->cann) || !select_device(device) || !identify(device))
        return false;
    /* Left alone, a hung kernel would hold the chip for 18 minutes. */
    if (acl->aclrtSetOpExecuteTimeOut && !CALL(device, aclrtSetOpExecuteTimeOut, (uint32_t)acl->timeout_seconds))
        return false;
    return CALL(device, aclrtCreateStream, &device->state->stream);
}

static void close_npu(ptoc_device *device)
{
    ptoc_acl *acl = device->state->acl;
    if (!acl)
        return;
    if (device->hung) {
        /* Each of the usual calls would wait for the kernel. The driver frees the rest when the process ends. */
        if (acl->aclrtDestroyStreamForce)
            CALL_TO_RELEASE(device, aclrtDestroyStreamForce, device->state->stream);
    } else {
        if (device->state->stream)
            CALL_TO_RELEASE(device, aclrtDestroyStream, device->state->stream);
        if (acl->device_set)
            CALL_TO_RELEASE(device, aclrtResetDevice, acl->index);
        if (acl->initialised_here)
            CALL_TO_RELEASE(device, aclFinalize, );
    }
    free(acl);
}

static void *allocate(ptoc_device *device, size_t bytes)
{
    void *memory = NULL;
    return CALL(device, aclrtMalloc, &memory, bytes, HUGE_PAGES_FIRST) ? memory : NULL;
}

static void release(ptoc_device *device, void *memory)
{
    if (!device->hung)
        CALL_TO_RELEASE(device, aclrtFree, memory);
}

static bool copy(ptoc_device *device, void *to, const void *from, size_t bytes, bool inwards)
{
    return CALL(device, aclrtMemcpy, to, bytes, from, bytes, inwards ? HOST_TO_DEVICE : DEVICE_TO_HOST);
}

static bool synchronise(ptoc_device *device)
{
    const ptoc_acl *acl = device->state->acl;
    int code = acl->aclrtSynchronizeStreamWithTimeout(device->state->stream, acl->timeout_seconds * 1000);
    device->hung = code == STREAM_TIMED_OUT;
    return check(device, "aclrtSynchronizeStreamWithTimeout", code);
}

typedef struct {
    void *start, *end;
} event_pair;

static bool queue_timed_call(ptoc_device *device, const ptoc_device_call *call, void *flush, const event_pair *events)
{
    void *stream = device->state->stream;
    return CALL(device, aclrtMemsetAsync, flush, FLUSH_BYTES, 0, FLUSH_BYTES, stream) &&
           CALL(device, aclrtRecordEvent, events->start, stream) && ptoc_device_launch(device, call) &&
           CALL(device, aclrtRecordEvent, events->end, stream);
}

/* All is queued before the one wait, so that the stream never runs dry and no pair of events measures the host. */
static bool measure(ptoc_device *device, const ptoc_device_call *call, int count, double *microseconds, void *flush,
                    event_pair *events)
{
    for (int i = 0; i < count; i++)
        if (!CALL(device, aclrtCreateEvent, &events[i].start) || !CALL(device, aclrtCreateEvent, &events[i].end))
            return false;
    for (int i = 0; i < WARM_UP_CALLS; i++)
        if (!ptoc_device_launch(device, call))
            return false;
    if (!ptoc_device_synchronise(device))
        return false;
    for (int i = 0; i < count; i++)
        if (!queue_timed_call(device, call, flush, &events[i]))
            return false;
    if (!ptoc_device_synchronise(device))
        return false;
    for (int i = 0; i < count; i++) {
        float milliseconds = 0;
        if (!CALL(device, aclrtEventElapsedTime, &milliseconds, events[i].start, events[i].end))
            return false;
        microseconds[i] = 1000.0 * milliseconds;
    }
    return true;
}

static bool time_calls(ptoc_device *device, const ptoc_device_call *call, int count, double *microseconds)
{
    event_pair *events = calloc((size_t)count, sizeof *events);
    if (!events)
        return ptoc_device_fail(device, "out of memory");
    void *flush = ptoc_device_allocate(device, FLUSH_BYTES);
    bool measured = flush && measure(device, call, count, microseconds, flush, events);
    ptoc_device_free(device, flush); /* which waits for whatever is still queued */
    for (int i = 0; i < count && !device->hung; i++) {
        if (events[i].start)
            CALL_TO_RELEASE(device, aclrtDestroyEvent, events[i].start);
        if (events[i].end)
            CALL_TO_RELEASE(device, aclrtDestroyEvent, events[i].end);
    }
    free(events);
    return measured;
}

const ptoc_device_driver ptoc_acl_driver = {open_npu, close_npu, allocate, release, copy, synchronise, time_calls};
