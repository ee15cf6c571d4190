/* The host's side of the simulator: calls, their tensors, launches and errors. */
#include "runtime/sim/core/global.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

sim_thread *sim_this_thread(void)
{
    static _Thread_local sim_thread thread;
    return &thread;
}

void ptoc_sim_control_v1(const ptoc_sim_options *options)
{
    sim_thread *thread = sim_this_thread();
    thread->options = options ? *options : (ptoc_sim_options){0};
    thread->has_read = thread->has_guessed = false;
}

ptoc_sim_options ptoc_sim_current_options(void)
{
    return sim_this_thread()->options;
}

void ptoc_sim_lower_findings(unsigned kinds)
{
    sim_this_thread()->lowered_findings = kinds;
}

static void clear_error(sim_thread *thread)
{
    thread->failed = thread->is_halted = thread->error_read = false;
    thread->error[0] = '\0';
}

void ptoc_sim_set_error(const char *text)
{
    sim_thread *thread = sim_this_thread();
    snprintf(thread->error, sizeof thread->error, "%s", text);
    thread->failed = thread->is_halted = text[0] != '\0';
    thread->error_read = false;
}

const char *ptoc_sim_last_error(void)
{
    sim_thread *thread = sim_this_thread();
    thread->error_read = true;
    return thread->error;
}

static void free_regions(sim_thread *thread)
{
    for (int i = 0; i < thread->region_count; i++) {
        free(thread->regions[i].written);
        free(thread->regions[i].stored);
    }
    free(thread->regions);
    thread->regions = NULL;
    thread->region_count = 0;
}

void ptoc_sim_begin_call(void)
{
    sim_thread *thread = sim_this_thread();
    free_regions(thread);
    clear_error(thread);
    thread->in_call = true;
}

void ptoc_sim_add_region(const char *name, void *base, int64_t bytes, ptoc_sim_role role)
{
    sim_thread *thread = sim_this_thread();
    if (thread->failed || thread->options.without_values || bytes <= 0)
        return;
    if (!base) {
        sim_error(NULL, "the pointer to '%s' is null", name);
        sim_end_report();
        return;
    }
    sim_region *regions = realloc(thread->regions, ((size_t)thread->region_count + 1) * sizeof *regions);
    bool starts_undefined = role != PTOC_SIM_INPUT && role != PTOC_SIM_INOUT;
    uint8_t *bits = role != PTOC_SIM_INPUT ? calloc((size_t)sim_divide_up(bytes, CHAR_BIT), 1) : NULL;
    if (regions) {
        thread->regions = regions;
        regions[thread->region_count++] = (sim_region){name,
                                                       (int64_t)(uintptr_t)base,
                                                       bytes,
                                                       role,
                                                       .written = starts_undefined ? bits : NULL,
                                                       .stored = starts_undefined ? NULL : bits};
    } else {
        free(bits);
    }
    if (!regions || (role != PTOC_SIM_INPUT && !bits)) {
        sim_error(NULL, "the simulator is out of memory");
        sim_end_report();
    }
}

static void check_output_is_written(const sim_region *region)
{
    int64_t byte = sim_first_unwritten_element(region);
    if (byte < 0)
        return;
    sim_error(NULL, "the output '%s' is not fully written: nothing stored byte %" PRId64 " of %" PRId64, region->name,
              byte, region->bytes);
    sim_end_report();
}

int ptoc_sim_end_call(void)
{
    sim_thread *thread = sim_this_thread();
    for (int i = 0; i < thread->region_count && !thread->failed; i++)
        if (thread->regions[i].role == PTOC_SIM_OUTPUT)
            check_output_is_written(&thread->regions[i]);
    free_regions(thread);
    thread->in_call = false;
    thread->error_read = true; /* the result has told the caller */
    return thread->failed;
}

int64_t ptoc_sim_granted_groups(const ptoc_chip *chip)
{
    int granted = sim_this_thread()->options.granted_groups;
    return granted > 0 ? sim_min(granted, chip->groups) : chip->groups;
}

static bool can_launch(const ptoc_sim_launch_info *info)
{
    enum { MAX_BLOCKS = 65535 };
    if (info->blocks < 1 || info->blocks > MAX_BLOCKS)
        sim_error(NULL, "a launch needs 1 to %d blocks, not %" PRId64, MAX_BLOCKS, info->blocks);
    else if (info->cores_per_block > SIM_MAX_CORES_PER_BLOCK)
        sim_error(NULL, "a group of more than two vector cores is not modelled");
    else
        return true;
    sim_end_report();
    return false;
}

int ptoc_sim_launch(const ptoc_chip *chip, const char *name, const char *stage, ptoc_sim_program cube,
                    ptoc_sim_program vector, void *argument, int64_t blocks)
{
    sim_thread *thread = sim_this_thread();
    if (!thread->in_call && thread->error_read)
        clear_error(thread);
    sim_launch launch = {
        .info = {chip, name, stage, cube != NULL, vector != NULL, blocks,
                 .cores_per_block = cube && vector ? 1 + chip->vectors_per_group : 1},
        .cube = cube,
        .vector = vector,
        .argument = argument,
        .resident_blocks = ptoc_sim_granted_groups(chip) * (cube ? 1 : chip->vectors_per_group),
    };
    if (thread->is_halted && sim_is_hand_written() && !thread->in_call && !thread->options.quiet)
        fprintf(stderr, "note: %s is not run: an earlier launch has a fault that ptoc_last_error has not yet read\n",
                name ? name : "a kernel");
    if (thread->is_halted || (!cube && !vector) || !can_launch(&launch.info))
        return thread->failed;

    const ptoc_sim_observer *observer = thread->options.observer;
    if (observer)
        observer->begin_launch(observer->context, &launch.info);
    sim_run_launch(&launch);
    if (observer)
        observer->end_launch(observer->context);
    return thread->failed;
}
