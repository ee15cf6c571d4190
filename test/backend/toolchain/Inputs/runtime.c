/* A stand-in for ACL and CANN's runtime, on the simulator. It is as unforgiving as the documents allow: the host cannot
 * touch device memory, queued work runs only at a wait, and a misuse that would hang or leak aborts the process.
 *
 *   STAND_IN_SOC=NAME             the chip; Ascend910B2 unless set
 *   STAND_IN_CORES=N              its cube cores; 24 unless set
 *   STAND_IN_DEVICES=N            how many devices there are; 1 unless set
 *   STAND_IN_FAIL=FUNCTION:CODE[:N]     the Nth call of that function, or the first, fails with the code
 *   STAND_IN_KERNEL=TEXT:CODE[:BLOCKS]  a kernel with TEXT in its name, launched on at least so many blocks, faults
 *                                       with the code. 507046 makes it hang, and 0 makes it write nothing.
 *   STAND_IN_ATOMIC=1             each kernel finds the cores adding what they store
 *   STAND_IN_LAST_ERROR=CODE      the thread has this error pending from before
 *   STAND_IN_LOG=1                CANN's run log goes to standard error, and at the end the pending error */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "acl/acl.h"
#include "runtime/pto/task.h"
#include "runtime/sim/sim.h"

enum {
    INVALID_PARAMETER = 100000,
    NOT_INITIALISED = 100001,
    INITIALISED_TWICE = 100002,
    FINALISED_TWICE = 100037,
    INVALID_DEVICE = 107001,
    NO_CONTEXT = 107002,
    NO_TIMESTAMP = 107006,
    INVALID_HANDLE = 107017,
    UNSUPPORTED = 207000,
    OUT_OF_MEMORY = 207001,
    CORE_EXCEPTION = 507015,
    VECTOR_EXCEPTION = 507035,
    STREAM_TIMED_OUT = 507046,
};
enum { MAX_ALLOCATIONS = 1024, ALIGNMENT = 64, LARGE_BYTES = 64 << 20, LAUNCH_MICROSECONDS = 10 };

aclError aclrtPeekAtLastError(aclrtLastErrLevel level);
rtError_t rtGetTaskIdAndStreamID(uint32_t *task, uint32_t *stream);
aclError aclrtSetOpExecuteTimeOut(uint32_t seconds);
aclError aclrtDestroyStreamForce(aclrtStream stream);
aclError aclrtCreateEvent(aclrtEvent *event);
aclError aclrtDestroyEvent(aclrtEvent event);
aclError aclrtRecordEvent(aclrtEvent event, aclrtStream stream);
aclError aclrtEventElapsedTime(float *milliseconds, aclrtEvent start, aclrtEvent end);

/* A launch, the recording of an event, or else a fill. */
typedef struct work {
    struct work *next;
    ptoc_pto_task *task;
    int64_t *timestamp;
    void *memory;
    size_t bytes;
    int value;
} work;

static struct {
    bool initialised, hung;
    int device_users, streams, events, last_error, matching_calls;
    uint32_t tasks;
    int64_t microseconds; /* each launch takes the same time */
    ptoc_pto_allocation allocations[MAX_ALLOCATIONS];
    int allocation_count;
    work *first, *last; /* all streams share one queue */
    char message[8192];
    bool has_message;
} state;

_Noreturn static void misuse(const char *text)
{
    (void)fprintf(stderr, "stand-in ACL: %s\n", text);
    abort();
}

static aclError refuse(aclError code, const char *text)
{
    (void)snprintf(state.message, sizeof state.message, "%s", text);
    state.has_message = true;
    state.last_error = code;
    return code;
}

static int number_in(const char *variable, int otherwise)
{
    const char *text = getenv(variable);
    return text ? (int)strtol(text, NULL, 10) : otherwise;
}

typedef struct {
    char name[128];
    int code, count;
} injection;

static bool read_injection(const char *variable, injection *read)
{
    const char *text = getenv(variable), *colon = text ? strchr(text, ':') : NULL;
    if (!colon)
        return false;
    char *rest;
    (void)snprintf(read->name, sizeof read->name, "%.*s", (int)(colon - text), text);
    read->code = (int)strtol(colon + 1, &rest, 10);
    read->count = *rest ? (int)strtol(rest + 1, NULL, 10) : 1;
    return true;
}

typedef enum { NEEDS_NOTHING, NEEDS_INITIALISATION, NEEDS_DEVICE } requirement;

static aclError admit(const char *function, requirement needs, bool has_valid_arguments)
{
    injection fail;
    if (read_injection("STAND_IN_FAIL", &fail) && strcmp(fail.name, function) == 0 &&
        ++state.matching_calls == fail.count)
        return refuse(fail.code, "this failure was injected");
    if (needs >= NEEDS_INITIALISATION && !state.initialised)
        return refuse(NOT_INITIALISED, "aclInit has not been called");
    if (needs == NEEDS_DEVICE && !state.device_users)
        return refuse(NO_CONTEXT, "aclrtSetDevice has not been called");
    return has_valid_arguments ? ACL_SUCCESS : refuse(INVALID_PARAMETER, "an argument is outside its documented range");
}

#define ADMIT(needs, has_valid_arguments)                                                                              \
    do {                                                                                                               \
        aclError refusal = admit(__func__, needs, has_valid_arguments);                                                \
        if (refusal)                                                                                                   \
            return refusal;                                                                                            \
    } while (0)

/* --- The chip --- */

static const char *soc(void)
{
    const char *name = getenv("STAND_IN_SOC");
    return name ? name : "Ascend910B2";
}

static ptoc_arch arch(void)
{
    return strstr(soc(), "Ascend950") ? PTOC_ARCH_A5 : PTOC_ARCH_A2A3;
}

static int cube_cores(void)
{
    return number_in("STAND_IN_CORES", 24);
}

const char *aclrtGetSocName(void)
{
    return admit(__func__, NEEDS_NOTHING, true) ? NULL : soc();
}

aclError aclrtGetDeviceCount(uint32_t *count)
{
    ADMIT(NEEDS_INITIALISATION, count);
    *count = (uint32_t)number_in("STAND_IN_DEVICES", 1);
    return ACL_SUCCESS;
}

aclError aclrtGetDevice(int32_t *device)
{
    ADMIT(NEEDS_DEVICE, device);
    *device = 0;
    return ACL_SUCCESS;
}

aclError aclrtGetDeviceInfo(uint32_t device, aclrtDevAttr attribute, int64_t *value)
{
    bool of_vectors = attribute == ACL_DEV_ATTR_VECTOR_CORE_NUM;
    ADMIT(NEEDS_INITIALISATION,
          (int)device < number_in("STAND_IN_DEVICES", 1) && (of_vectors || attribute <= ACL_DEV_ATTR_CUBE_CORE_NUM));
    *value = cube_cores() * (of_vectors ? 2 : 1);
    return ACL_SUCCESS;
}

aclError aclrtGetResInCurrentThread(aclrtDevResLimitType kind, uint32_t *cores)
{
    ADMIT(NEEDS_DEVICE, kind <= ACL_RT_DEV_RES_VECTOR_CORE);
    *cores = (uint32_t)cube_cores() * (kind == ACL_RT_DEV_RES_VECTOR_CORE ? 2 : 1);
    return ACL_SUCCESS;
}

rtError_t rtGetC2cCtrlAddr(uint64_t *address, uint32_t *length)
{
    ADMIT(NEEDS_DEVICE, address && length);
    if (arch() == PTOC_ARCH_A5)
        return refuse(UNSUPPORTED, "A5 has no such address");
    *address = PTOC_PTO_FFTS_ADDRESS;
    *length = sizeof *address;
    return ACL_SUCCESS;
}

rtError_t rtGetL2CacheOffset(uint32_t device, uint64_t *offset)
{
    ADMIT(NEEDS_DEVICE, (int)device < number_in("STAND_IN_DEVICES", 1));
    *offset = PTOC_SIM_UNCACHED_OFFSET;
    return ACL_SUCCESS;
}

const char *aclGetRecentErrMsg(void)
{
    bool has_message = state.has_message;
    state.has_message = false;
    return has_message ? state.message : NULL;
}

aclError aclrtPeekAtLastError(aclrtLastErrLevel level)
{
    if (number_in("STAND_IN_LOG", 0))
        (void)fprintf(stderr, "run log: the last error was asked for\n");
    return level == ACL_RT_THREAD_LEVEL ? state.last_error : INVALID_PARAMETER;
}

aclError aclrtGetLastError(aclrtLastErrLevel level)
{
    aclError code = aclrtPeekAtLastError(level);
    state.last_error = ACL_SUCCESS;
    return code;
}

rtError_t rtGetTaskIdAndStreamID(uint32_t *task, uint32_t *stream)
{
    *task = state.tasks;
    *stream = 0;
    return ACL_SUCCESS;
}

/* --- Memory --- */

/* An allocation begins ALIGNMENT bytes into its pages, so it is no better aligned than is promised. */
static void expose_device_memory(bool exposed)
{
    for (const ptoc_pto_allocation *block = state.allocations; block < state.allocations + state.allocation_count;
         block++)
        mprotect((char *)block->base - ALIGNMENT, (size_t)block->bytes + ALIGNMENT,
                 exposed ? PROT_READ | PROT_WRITE : PROT_NONE);
}

static ptoc_pto_allocation *allocation_of(const void *memory, size_t bytes)
{
    for (ptoc_pto_allocation *block = state.allocations; block < state.allocations + state.allocation_count; block++)
        if ((uintptr_t)memory >= (uintptr_t)block->base &&
            (uintptr_t)memory + bytes <= (uintptr_t)block->base + (size_t)block->bytes)
            return block;
    return NULL;
}

aclError aclrtMalloc(void **memory, size_t bytes, aclrtMemMallocPolicy policy)
{
    ADMIT(NEEDS_DEVICE, memory && bytes > 0 && policy <= ACL_MEM_MALLOC_NORMAL_ONLY);
    bytes = (bytes + 31) / 32 * 32 + 32;
    char *pages = state.allocation_count < MAX_ALLOCATIONS
                      ? mmap(NULL, bytes + ALIGNMENT, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                      : MAP_FAILED;
    if (pages == MAP_FAILED)
        return refuse(OUT_OF_MEMORY, "the stand-in has no room");
    *memory = pages + ALIGNMENT;
    if (bytes < LARGE_BYTES)
        memset(*memory, 0xff, bytes);
    state.allocations[state.allocation_count++] = (ptoc_pto_allocation){*memory, (int64_t)bytes};
    expose_device_memory(false);
    return ACL_SUCCESS;
}

aclError aclrtFree(void *memory)
{
    ptoc_pto_allocation *block = allocation_of(memory, 1);
    ADMIT(NEEDS_DEVICE, block && block->base == memory);
    if (state.first)
        misuse("memory was freed while queued work might use it");
    munmap((char *)memory - ALIGNMENT, (size_t)block->bytes + ALIGNMENT);
    *block = state.allocations[--state.allocation_count];
    return ACL_SUCCESS;
}

aclError aclrtMallocHost(void **memory, size_t bytes)
{
    ADMIT(NEEDS_DEVICE, memory && bytes > 0);
    return posix_memalign(memory, ALIGNMENT, bytes) ? OUT_OF_MEMORY : ACL_SUCCESS;
}

aclError aclrtFreeHost(void *memory)
{
    ADMIT(NEEDS_DEVICE, memory);
    free(memory);
    return ACL_SUCCESS;
}

aclError aclrtMemcpy(void *to, size_t room, const void *from, size_t bytes, aclrtMemcpyKind kind)
{
    aclrtMemcpyKind actual = (allocation_of(to, bytes) ? ACL_MEMCPY_HOST_TO_DEVICE : 0) |
                             (allocation_of(from, bytes) ? ACL_MEMCPY_DEVICE_TO_HOST : 0);
    ADMIT(NEEDS_DEVICE, bytes <= room && kind == actual);
    expose_device_memory(true);
    memcpy(to, from, bytes);
    expose_device_memory(false);
    return ACL_SUCCESS;
}

/* Giving the pages back is a quick way to zero a buffer that flushes L2. */
static void fill(void *memory, size_t bytes, int value)
{
    const ptoc_pto_allocation *block = allocation_of(memory, bytes);
    if (block && block->base == memory && bytes >= LARGE_BYTES && value == 0 && block->bytes - bytes < ALIGNMENT) {
        madvise((char *)memory - ALIGNMENT, bytes + ALIGNMENT, MADV_DONTNEED);
        return;
    }
    expose_device_memory(true);
    memset(memory, value, bytes);
    expose_device_memory(false);
}

aclError aclrtMemset(void *memory, size_t room, int32_t value, size_t bytes)
{
    ADMIT(NEEDS_DEVICE, bytes <= room && memory);
    fill(memory, bytes, value);
    return ACL_SUCCESS;
}

/* --- Streams and events --- */

static aclError enqueue(work item)
{
    work *queued = malloc(sizeof *queued);
    if (!queued)
        misuse("the host is out of memory");
    *queued = item;
    *(state.first ? &state.last->next : &state.first) = queued;
    state.last = queued;
    state.tasks++;
    return ACL_SUCCESS;
}

static bool is_stream(aclrtStream stream)
{
    return stream == &state.streams && state.streams > 0;
}

void rtLaunchSimulatedTask(ptoc_pto_task *task, void *stream)
{
    if (admit("launch", NEEDS_DEVICE, task->blocks > 0 && task->blocks <= UINT16_MAX && (!stream || is_stream(stream))))
        free(task);
    else
        enqueue((work){.task = task});
}

aclError aclrtMemsetAsync(void *memory, size_t room, int32_t value, size_t bytes, aclrtStream stream)
{
    ADMIT(NEEDS_DEVICE, bytes <= room && allocation_of(memory, bytes) && is_stream(stream));
    return enqueue((work){.memory = memory, .bytes = bytes, .value = value});
}

static aclError run_kernel(ptoc_pto_task *task)
{
    injection kernel;
    state.microseconds += LAUNCH_MICROSECONDS;
    if (read_injection("STAND_IN_KERNEL", &kernel) && strstr(task->name, kernel.name) && task->blocks >= kernel.count)
        return kernel.code ? refuse(kernel.code, "this fault was injected") : ACL_SUCCESS;
    if (task->chip->arch != arch())
        return refuse(VECTOR_EXCEPTION, "the kernel was built for another architecture");
    ptoc_chip chip = *task->chip;
    chip.groups = cube_cores();
    task->chip = &chip;
    task->starts_atomic = number_in("STAND_IN_ATOMIC", 0);
    expose_device_memory(true);
    const char *fault = task->run(task, state.allocation_count, state.allocations);
    expose_device_memory(false);
    task->chip = NULL;
    return fault ? refuse(strstr(fault, "deadlock") ? STREAM_TIMED_OUT : CORE_EXCEPTION, fault) : ACL_SUCCESS;
}

/* What follows a fault is dropped. */
static aclError drain(void)
{
    aclError code = state.hung ? STREAM_TIMED_OUT : ACL_SUCCESS;
    for (work *item; (item = state.first);) {
        if (!code && item->task)
            code = run_kernel(item->task);
        else if (!code && item->timestamp)
            *item->timestamp = state.microseconds;
        else if (!code)
            fill(item->memory, item->bytes, item->value);
        state.first = item->next;
        free(item->task);
        free(item);
    }
    state.hung = code == STREAM_TIMED_OUT;
    return code;
}

static aclError wait_for_ever(void)
{
    aclError code = drain();
    if (state.hung)
        misuse("a call with no time limit waited for a kernel that hangs");
    return code;
}

aclError aclrtSynchronizeStream(aclrtStream stream)
{
    ADMIT(NEEDS_DEVICE, !stream || is_stream(stream));
    return wait_for_ever();
}

aclError aclrtSynchronizeStreamWithTimeout(aclrtStream stream, int32_t milliseconds)
{
    ADMIT(NEEDS_DEVICE, (!stream || is_stream(stream)) && (milliseconds > 0 || milliseconds == -1));
    return milliseconds < 0 ? wait_for_ever() : drain();
}

aclError aclrtSetOpExecuteTimeOut(uint32_t seconds)
{
    ADMIT(NEEDS_INITIALISATION, seconds <= INT32_MAX);
    return ACL_SUCCESS;
}

aclError aclrtCreateStream(aclrtStream *stream)
{
    ADMIT(NEEDS_DEVICE, stream);
    state.streams++;
    *stream = &state.streams;
    return ACL_SUCCESS;
}

aclError aclrtDestroyStreamForce(aclrtStream stream)
{
    ADMIT(NEEDS_DEVICE, is_stream(stream));
    state.streams--;
    return ACL_SUCCESS;
}

aclError aclrtDestroyStream(aclrtStream stream)
{
    ADMIT(NEEDS_DEVICE, is_stream(stream));
    state.streams--;
    return wait_for_ever();
}

aclError aclrtCreateEvent(aclrtEvent *event)
{
    ADMIT(NEEDS_DEVICE, event);
    int64_t *timestamp = *event = malloc(sizeof *timestamp);
    if (!timestamp)
        return OUT_OF_MEMORY;
    *timestamp = -1;
    state.events++;
    return ACL_SUCCESS;
}

aclError aclrtDestroyEvent(aclrtEvent event)
{
    ADMIT(NEEDS_DEVICE, event);
    if (state.first)
        misuse("an event was destroyed while queued work might record it");
    free(event);
    state.events--;
    return ACL_SUCCESS;
}

aclError aclrtRecordEvent(aclrtEvent event, aclrtStream stream)
{
    ADMIT(NEEDS_DEVICE, is_stream(stream));
    return event ? enqueue((work){.timestamp = event}) : refuse(INVALID_HANDLE, "there is no such event");
}

aclError aclrtEventElapsedTime(float *milliseconds, aclrtEvent start, aclrtEvent end)
{
    ADMIT(NEEDS_DEVICE, milliseconds && start && end);
    int64_t first = *(const int64_t *)start, last = *(const int64_t *)end;
    if (first < 0 || last < 0)
        return refuse(NO_TIMESTAMP, "an event has not happened");
    *milliseconds = (float)(last - first) / 1000;
    return ACL_SUCCESS;
}

/* --- Starting and ending --- */

aclError aclInit(const char *configuration)
{
    ADMIT(NEEDS_NOTHING, !configuration);
    if (state.initialised)
        return INITIALISED_TWICE;
    state.initialised = true;
    state.last_error = number_in("STAND_IN_LAST_ERROR", state.last_error);
    return ACL_SUCCESS;
}

aclError aclFinalize(void)
{
    ADMIT(NEEDS_NOTHING, true);
    if (!state.initialised)
        return FINALISED_TWICE;
    state.initialised = false;
    if (number_in("STAND_IN_LOG", 0))
        (void)fprintf(stderr, "pending error: %d\n", state.last_error);
    return ACL_SUCCESS;
}

aclError aclrtSetDevice(int32_t device)
{
    ADMIT(NEEDS_INITIALISATION, true);
    if (device < 0 || device >= number_in("STAND_IN_DEVICES", 1))
        return refuse(INVALID_DEVICE, "there is no such device");
    state.device_users++;
    return ACL_SUCCESS;
}

aclError aclrtResetDevice(int32_t device)
{
    ADMIT(NEEDS_DEVICE, device >= 0);
    return --state.device_users ? ACL_SUCCESS : wait_for_ever();
}

/* Nothing can be released after a hang, or by a call that was made to fail. */
__attribute__((destructor)) static void look_for_leaks(void)
{
    injection fail;
    bool excused = state.hung || (read_injection("STAND_IN_FAIL", &fail) &&
                                  (strstr(fail.name, "Free") || strstr(fail.name, "Destroy") ||
                                   strstr(fail.name, "Reset") || strstr(fail.name, "Finalize")));
    if (!excused &&
        (state.allocation_count || state.events || state.streams || state.device_users || state.initialised))
        misuse("memory, an event, a stream or the device was not released");
}
