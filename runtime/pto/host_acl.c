/* ACL inside a kernel.so for the simulator: one device, the chip that it was built for, whose memory is the host's. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* Exported, so that a host program can be linked against the kernel.so in place of CANN. */
#pragma GCC visibility push(default)
#include "acl/acl.h"
#pragma GCC visibility pop

#include "runtime/pto/task.h"
#include "runtime/sim/numbers.h"
#include "runtime/sim/sim.h"

enum { INVALID_PARAMETER = 100000, UNSUPPORTED = 207000, OUT_OF_MEMORY = 207001, CORE_EXCEPTION = 507015 };
enum { ALIGNMENT = 64, FFTS_BYTES = 32 };

static _Thread_local const char *unreported_fault, *recent_message;

/* A program that opens the device itself has no memory that a chip could reach but what aclrtMalloc gave it, so
 * launches keep to that. A library that allocates only its workspace gets its other tensors from a framework. */
static atomic_bool has_opened_device;
static struct {
    pthread_rwlock_t lock;
    ptoc_pto_allocation *items;
    int count;
} allocations = {.lock = PTHREAD_RWLOCK_INITIALIZER};

void rtLaunchSimulatedTask(ptoc_pto_task *task, void *stream)
{
    (void)stream;
    pthread_rwlock_rdlock(&allocations.lock);
    int count = has_opened_device ? allocations.count : 0;
    const char *fault = task->run(task, count, count ? allocations.items : NULL);
    pthread_rwlock_unlock(&allocations.lock);
    if (fault)
        unreported_fault = recent_message = fault;
    free(task);
}

static aclError valid_if(bool condition)
{
    return condition ? ACL_SUCCESS : INVALID_PARAMETER;
}

float aclFloat16ToFloat(aclFloat16 value)
{
    return sim_read_real(&value, PTOC_F16);
}

aclFloat16 aclFloatToFloat16(float value)
{
    return (aclFloat16)sim_real_bits(value, PTOC_F16);
}

aclError aclInit(const char *configuration)
{
    (void)configuration;
    has_opened_device = true;
    return ACL_SUCCESS;
}

aclError aclFinalize(void)
{
    return ACL_SUCCESS;
}

aclError aclrtGetDeviceCount(uint32_t *count)
{
    *count = 1;
    return ACL_SUCCESS;
}

aclError aclrtSetDevice(int32_t device)
{
    has_opened_device = true;
    return valid_if(device == 0);
}

aclError aclrtGetDevice(int32_t *device)
{
    *device = 0;
    return ACL_SUCCESS;
}

aclError aclrtResetDevice(int32_t device)
{
    return valid_if(device == 0);
}

const char *aclrtGetSocName(void)
{
    return ptoc_pto_chip.socs[0];
}

aclError aclrtGetDeviceInfo(uint32_t device, aclrtDevAttr attribute, int64_t *value)
{
    const ptoc_chip *chip = &ptoc_pto_chip;
    *value = 0;
    switch (attribute) {
    case ACL_DEV_ATTR_AICORE_CORE_NUM:
    case ACL_DEV_ATTR_CUBE_CORE_NUM:
        *value = chip->groups;
        break;
    case ACL_DEV_ATTR_VECTOR_CORE_NUM:
        *value = (int64_t)chip->groups * chip->vectors_per_group;
        break;
    case ACL_DEV_ATTR_UBUF_PER_VECTOR_CORE:
        *value = chip->memory_bytes[PTOC_UB];
        break;
    case ACL_DEV_ATTR_L2_CACHE_SIZE:
        *value = chip->l2_bytes;
        break;
    }
    return valid_if(device == 0 && *value);
}

aclError aclGetDeviceCapability(uint32_t device, aclDeviceInfo attribute, int64_t *value)
{
    static const aclrtDevAttr twins[] = {ACL_DEV_ATTR_AICORE_CORE_NUM, ACL_DEV_ATTR_VECTOR_CORE_NUM,
                                         ACL_DEV_ATTR_L2_CACHE_SIZE};
    return attribute <= ACL_DEVICE_INFO_L2_SIZE ? aclrtGetDeviceInfo(device, twins[attribute], value)
                                                : INVALID_PARAMETER;
}

aclError aclrtGetResInCurrentThread(aclrtDevResLimitType kind, uint32_t *cores)
{
    int per_group = kind == ACL_RT_DEV_RES_VECTOR_CORE ? ptoc_pto_chip.vectors_per_group : 1;
    *cores = (uint32_t)(ptoc_sim_granted_groups(&ptoc_pto_chip) * per_group);
    return ACL_SUCCESS;
}

/* No launch is ever refused, and a fault is reported by a wait. */
aclError aclrtGetLastError(aclrtLastErrLevel level)
{
    (void)level;
    return ACL_SUCCESS;
}

const char *aclGetRecentErrMsg(void)
{
    const char *message = recent_message;
    recent_message = NULL;
    return message;
}

aclError aclrtCreateStream(aclrtStream *stream)
{
    static char the_stream;
    *stream = &the_stream;
    return ACL_SUCCESS;
}

aclError aclrtDestroyStream(aclrtStream stream)
{
    return valid_if(stream != NULL);
}

aclError aclrtSynchronizeStream(aclrtStream stream)
{
    (void)stream;
    aclError result = unreported_fault ? CORE_EXCEPTION : ACL_SUCCESS;
    unreported_fault = NULL;
    return result;
}

aclError aclrtSynchronizeStreamWithTimeout(aclrtStream stream, int32_t milliseconds)
{
    return milliseconds > 0 || milliseconds == -1 ? aclrtSynchronizeStream(stream) : INVALID_PARAMETER;
}

aclError aclrtMallocHost(void **memory, size_t bytes)
{
    if (bytes == 0)
        return INVALID_PARAMETER;
    return posix_memalign(memory, ALIGNMENT, bytes) ? OUT_OF_MEMORY : ACL_SUCCESS;
}

aclError aclrtFreeHost(void *memory)
{
    aclError result = valid_if(memory != NULL);
    free(memory);
    return result;
}

aclError aclrtMalloc(void **memory, size_t bytes, aclrtMemMallocPolicy policy)
{
    (void)policy;
    if (bytes == 0 || bytes > INT64_MAX - ALIGNMENT)
        return INVALID_PARAMETER;
    /* ACL rounds up to whole blocks, and adds one. */
    bytes = ((bytes - 1) / PTOC_BLOCK_BYTES + 2) * PTOC_BLOCK_BYTES;
    pthread_rwlock_wrlock(&allocations.lock);
    ptoc_pto_allocation *items = realloc(allocations.items, ((size_t)allocations.count + 1) * sizeof *items);
    aclError result = items ? aclrtMallocHost(memory, bytes) : OUT_OF_MEMORY;
    allocations.items = items ? items : allocations.items;
    if (result == ACL_SUCCESS)
        items[allocations.count++] = (ptoc_pto_allocation){memset(*memory, 0, bytes), (int64_t)bytes};
    pthread_rwlock_unlock(&allocations.lock);
    return result;
}

aclError aclrtFree(void *memory)
{
    pthread_rwlock_wrlock(&allocations.lock);
    int index = 0;
    while (index < allocations.count && allocations.items[index].base != memory)
        index++;
    bool is_known = index < allocations.count;
    if (is_known)
        allocations.items[index] = allocations.items[--allocations.count];
    pthread_rwlock_unlock(&allocations.lock);
    return is_known ? aclrtFreeHost(memory) : INVALID_PARAMETER;
}

aclError aclrtMemcpy(void *to, size_t room, const void *from, size_t bytes, aclrtMemcpyKind kind)
{
    if (bytes > room || kind > ACL_MEMCPY_DEVICE_TO_DEVICE)
        return INVALID_PARAMETER;
    memmove(to, from, bytes);
    return ACL_SUCCESS;
}

aclError aclrtMemcpyAsync(void *to, size_t room, const void *from, size_t bytes, aclrtMemcpyKind kind,
                          aclrtStream stream)
{
    (void)stream;
    return aclrtMemcpy(to, room, from, bytes, kind);
}

aclError aclrtMemset(void *memory, size_t room, int32_t value, size_t bytes)
{
    if (bytes > room)
        return INVALID_PARAMETER;
    memset(memory, value, bytes);
    return ACL_SUCCESS;
}

aclError aclrtMemsetAsync(void *memory, size_t room, int32_t value, size_t bytes, aclrtStream stream)
{
    (void)stream;
    return aclrtMemset(memory, room, value, bytes);
}

rtError_t rtGetC2cCtrlAddr(uint64_t *address, uint32_t *length)
{
    if (ptoc_pto_chip.arch == PTOC_ARCH_A5)
        return UNSUPPORTED;
    *address = PTOC_PTO_FFTS_ADDRESS;
    *length = FFTS_BYTES;
    return ACL_SUCCESS;
}

aclError aclrtGetHardwareSyncAddr(void **address)
{
    if (ptoc_pto_chip.arch == PTOC_ARCH_A5)
        return UNSUPPORTED;
    *address = (void *)PTOC_PTO_FFTS_ADDRESS;
    return ACL_SUCCESS;
}

rtError_t rtGetL2CacheOffset(uint32_t device, uint64_t *offset)
{
    *offset = PTOC_SIM_UNCACHED_OFFSET;
    return valid_if(device == 0);
}
