/* Joins a launch in the host's pass to the versions of its kernel in the cores' passes. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/pto/core.h"
#include "runtime/pto/timed_launch.h"

enum { MAX_ARGUMENT_BYTES = 4096 };

static ptoc_pto_entry *entries; /* complete once the library has been loaded */
static _Thread_local ptoc_pto_task *prepared;
static _Thread_local bool tensors_are_declared;

void ptoc_pto_enlist(ptoc_pto_entry *entry)
{
    entry->next = entries;
    entries = entry;
}

/* Each core has its own copy of the arguments, as it may change them. */
static void run_core(const ptoc_pto_task *task, void (*program)(void *arguments))
{
    _Alignas(max_align_t) unsigned char arguments[MAX_ARGUMENT_BYTES];
    ptoc_pto_core core = {.stack_top = (uintptr_t)arguments + sizeof arguments, .last_site = {"the start", 0}};
    memcpy(arguments, task->arguments, task->size);
    ptoc_pto_current_core = &core;
    if (task->starts_atomic)
        ptoc_sim_set_register(PTOC_CCE_ATOMIC_OPERATION, PTOC_CCE_ATOMIC_ADD);
    program(arguments);
    ptoc_pto_current_core = NULL;
}

static void run_cube(void *task)
{
    run_core(task, ((const ptoc_pto_task *)task)->cube);
}

static void run_vector(void *task)
{
    run_core(task, ((const ptoc_pto_task *)task)->vector);
}

static int simulate(const ptoc_pto_task *task)
{
    return ptoc_sim_launch(task->chip, task->name, NULL, task->cube ? run_cube : NULL, task->vector ? run_vector : NULL,
                           (void *)task, task->blocks);
}

static const char *run_task(const ptoc_pto_task *task, int count, const ptoc_pto_allocation *allocations)
{
    if (tensors_are_declared)
        allocations = NULL;
    if (allocations)
        ptoc_sim_begin_call();
    for (int i = 0; allocations && i < count; i++)
        ptoc_sim_add_region("device memory", allocations[i].base, allocations[i].bytes, PTOC_SIM_INOUT);
    ptoc_sim_lower_findings(ptoc_pto_warnings);
    int status = ptoc_pto_time_launch ? ptoc_pto_time_launch(task, simulate) : simulate(task);
    ptoc_pto_current_core = NULL;
    if (allocations)
        return ptoc_pto_end_call();
    return status ? "the simulator found a fault: ptoc_last_error has its text" : NULL;
}

static void refuse(const char *name, const char *reason)
{
    char text[512];
    (void)snprintf(text, sizeof text, "error: cannot launch %s: %s", name, reason);
    (void)fprintf(stderr, "%s\n", text);
    ptoc_sim_set_error(text);
}

void ptoc_pto_prepare(const char *key, const char *name, const void *arguments, size_t size)
{
    if (prepared)
        refuse(prepared->name, "it was called without <<<...>>>");
    free(prepared);
    prepared = size <= MAX_ARGUMENT_BYTES ? malloc(sizeof *prepared + size) : NULL;
    if (!prepared) {
        refuse(name, "there is no room for its arguments");
        return;
    }
    *prepared = (ptoc_pto_task){.run = run_task, .chip = &ptoc_pto_chip, .name = name, .size = size};
    memcpy(prepared->arguments, arguments, size);
    for (const ptoc_pto_entry *entry = entries; entry; entry = entry->next)
        if (strcmp(entry->key, key) == 0)
            *(entry->is_cube ? &prepared->cube : &prepared->vector) = entry->run;
}

void ptoc_pto_launch(int64_t blocks, void *stream)
{
    ptoc_pto_task *task = prepared;
    prepared = NULL;
    if (!task)
        return;
    task->blocks = blocks;
    if (task->cube || task->vector) {
        rtLaunchSimulatedTask(task, stream);
        return;
    }
    refuse(task->name, "no core's pass defines or instantiates it");
    free(task);
}

void ptoc_pto_begin_call(void)
{
    tensors_are_declared = true;
    ptoc_sim_begin_call();
}

void ptoc_pto_declare(const char *name, void *base, int64_t bytes, int role)
{
    ptoc_sim_add_region(name, base, bytes, (ptoc_sim_role)role);
}

void ptoc_pto_declare_strides(const char *name, int64_t element_bytes, int rank, const int64_t *shape,
                              const int64_t *strides)
{
    ptoc_sim_set_strides(name, element_bytes, rank, shape, strides);
}

const char *ptoc_pto_end_call(void)
{
    tensors_are_declared = false;
    return ptoc_sim_end_call() ? ptoc_sim_last_error() : NULL;
}

/* For a hand-written kernel. One that ptoc emitted has its own. */
__attribute__((weak, visibility("default"))) const char *ptoc_last_error(void);
const char *ptoc_last_error(void)
{
    return ptoc_sim_last_error();
}
