/* The loads and stores that a kernel makes through plain pointers.
 *
 * The cores' passes are compiled with -fsanitize=thread, only because it makes the compiler announce each access by
 * calling a function. These are those functions; the sanitizer's own library is never linked. */
#include <string.h>

#include "runtime/pto/core.h"

/* Linux loads no program lower. */
enum { LOWEST_HOST_ADDRESS = 1 << 22 };

/* The linker marks the bounds of this library, which holds the kernel's constants and variables. */
extern const char __ehdr_start[] __attribute__((visibility("hidden")));
extern const char _end[] __attribute__((visibility("hidden")));

static void announce(const void *pointer, size_t bytes, bool is_store)
{
    ptoc_pto_core *core = ptoc_pto_current_core;
    uintptr_t address = (uintptr_t)pointer;
    if (!core || (address >= (uintptr_t)__builtin_frame_address(0) && address < core->stack_top) ||
        (address >= (uintptr_t)__ehdr_start && address < (uintptr_t)_end))
        return;
    bool is_in_ub = core->ub && address - core->ub < PTOC_PTO_ON_CHIP_LIMIT;
    bool is_expected = is_in_ub && core->element_accesses > 0, is_from_library = core->origin != PTOC_CCE_FROM_KERNEL;
    core->element_accesses -= is_expected;
    const ptoc_sim_site *site =
        ptoc_pto_keep_site(core->last_site, is_expected || is_from_library ? "" : "scalar code after ");
    if (is_in_ub)
        PTOC_PTO_SIMULATE(ptoc_sim_scalar_access_ub(site, (int64_t)(address - core->ub), (int64_t)bytes, is_store,
                                                    is_from_library && !is_expected));
    else if (address < LOWEST_HOST_ADDRESS)
        PTOC_PTO_SIMULATE(ptoc_sim_fault(site, "a null pointer, or one into an on-chip memory that scalar code cannot "
                                               "reach; one into UB is made by a cast to __ubuf__ T *"));
    else
        PTOC_PTO_SIMULATE(ptoc_sim_scalar_access(site, pointer, (int64_t)bytes, is_store));
}

#define HOOK(result, name, parameters)                                                                                 \
    result __tsan_##name parameters;                                                                                   \
    result __tsan_##name parameters
#define ACCESS(name, bytes, is_store)                                                                                  \
    HOOK(void, name, (const void *address))                                                                            \
    {                                                                                                                  \
        announce(address, bytes, is_store);                                                                            \
    }
#define ACCESSES(bytes)                                                                                                \
    ACCESS(read##bytes, bytes, false)                                                                                  \
    ACCESS(write##bytes, bytes, true)                                                                                  \
    ACCESS(unaligned_read##bytes, bytes, false)                                                                        \
    ACCESS(unaligned_write##bytes, bytes, true)

ACCESSES(1)
ACCESSES(2)
ACCESSES(4)
ACCESSES(8)
ACCESSES(16)

HOOK(void, read_range, (const void *address, size_t bytes))
{
    announce(address, bytes, false);
}

HOOK(void, write_range, (const void *address, size_t bytes))
{
    announce(address, bytes, true);
}

HOOK(void *, memmove, (void *to, const void *from, size_t bytes))
{
    announce(from, bytes, false);
    announce(to, bytes, true);
    return memmove(to, from, bytes);
}

HOOK(void *, memcpy, (void *to, const void *from, size_t bytes))
{
    return __tsan_memmove(to, from, bytes);
}

HOOK(void *, memset, (void *to, int value, size_t bytes))
{
    announce(to, bytes, true);
    return memset(to, value, bytes);
}

/* The guard of a function's static variable is read this way. */
HOOK(char, atomic8_load, (const char *address, int order))
{
    (void)order;
    return __atomic_load_n(address, __ATOMIC_ACQUIRE);
}

HOOK(void, init, (void)) {}
HOOK(void, func_entry, (void)) {}
HOOK(void, func_exit, (void)) {}
HOOK(void, vptr_read, (void)) {}
HOOK(void, vptr_update, (void)) {}
