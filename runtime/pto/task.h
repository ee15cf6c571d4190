/* A launch on its way from a kernel.so to a runtime: the one in host_acl.c, or a stand-in for CANN's. */
#ifndef PTOC_RUNTIME_PTO_TASK_H
#define PTOC_RUNTIME_PTO_TASK_H

#include <stddef.h>

#include "pto/sim/bridge.h"
#include "ptoc/chip.h"

typedef struct {
    void *base;
    int64_t bytes;
} ptoc_pto_allocation;

typedef struct ptoc_pto_task {
    /* Returns the text of a fault, or NULL. Given allocations, the kernel may touch nothing else. */
    const char *(*run)(const struct ptoc_pto_task *task, int count, const ptoc_pto_allocation *allocations);
    const ptoc_chip *chip;
    const char *name;
    void (*cube)(void *arguments), (*vector)(void *arguments); /* either may be NULL */
    int64_t blocks;
    bool starts_atomic; /* as if an earlier kernel had left the cores adding what they store */
    size_t size;
    _Alignas(max_align_t) unsigned char arguments[];
} ptoc_pto_task;

/* Runs the task, now or later, and frees it. */
void rtLaunchSimulatedTask(ptoc_pto_task *task, void *stream);

/* ptoc defines these as it builds each kernel.so. The second has the kinds of finding that are warnings. */
extern const ptoc_chip ptoc_pto_chip __attribute__((visibility("hidden")));
extern const unsigned ptoc_pto_warnings __attribute__((visibility("hidden")));

#endif
