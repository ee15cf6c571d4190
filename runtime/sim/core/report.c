/* The text of a fault. */
#include "runtime/sim/core/machine.h"

#include "internal/hash_table.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

sim_phrase sim_say(const char *format, ...)
{
    sim_phrase phrase;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(phrase.text, sizeof phrase.text, format, arguments);
    va_end(arguments);
    return phrase;
}

sim_phrase sim_core_name(const sim_launch *launch, int core)
{
    int block = core / launch->info.cores_per_block, member = core % launch->info.cores_per_block;
    if (launch->info.has_cube && member == 0)
        return sim_say("the cube core of block %d", block);
    if (!launch->info.has_cube)
        return sim_say("the vector core of block %d", block);
    return sim_say("vector core %d of block %d", member - 1, block);
}

const char *ptoc_sim_pipe_name(ptoc_pipe pipe)
{
    static const char *const names[] = {"PIPE_S",    "PIPE_V",    "PIPE_M",   "PIPE_MTE1",
                                        "PIPE_MTE2", "PIPE_MTE3", "PIPE_FIX", "PIPE_ALL"};
    return names[pipe];
}

const char *sim_memory_name(ptoc_memory memory)
{
    static const char *const names[] = {
        "UB", "L1", "L0A", "L0B", "L0C", "the bias table", "the fixpipe buffer", "L0A's scales", "L0B's scales"};
    return names[memory];
}

SIM_PRINTF(3, 0) static void add_line(const ptoc_sim_site *site, const char *kind, const char *format, va_list values)
{
    sim_report *report = &sim_this_thread()->report;
    char text[1024];
    vsnprintf(text, sizeof text, format, values);
    size_t used = strlen(report->text), room = sizeof report->text - used;
    const char *separator = used ? "\n" : "";
    if (site && site->file)
        snprintf(report->text + used, room, "%s%s:%" PRId32 ": %s: %s", separator, site->file, site->line, kind, text);
    else
        snprintf(report->text + used, room, "%s%s: %s", separator, kind, text);
}

void sim_error(const ptoc_sim_site *site, const char *format, ...)
{
    sim_this_thread()->report = (sim_report){0};
    va_list arguments;
    va_start(arguments, format);
    add_line(site, "error", format, arguments);
    va_end(arguments);
}

static uint64_t hash_site(uint64_t hash, const ptoc_sim_site *site)
{
    return site ? hash_mix(hash_mix(hash, (uintptr_t)site->file), (uint64_t)site->line) : hash;
}

bool sim_find(ptoc_sim_finding kind, const ptoc_sim_site *site, const ptoc_sim_site *other, const char *format, ...)
{
    sim_thread *thread = sim_this_thread();
    uint64_t key = hash_site(hash_site(hash_mix(0, 1 + kind), site), other);
    if ((*sim_table_slot(&thread->launch->reported, key))++)
        return false;
    bool is_warning = thread->lowered_findings >> kind & 1;
    thread->report = (sim_report){.is_warning = is_warning, .kind = ptoc_sim_finding_name(kind)};
    va_list arguments;
    va_start(arguments, format);
    add_line(site, is_warning ? "warning" : "error", format, arguments);
    va_end(arguments);
    return true;
}

void sim_note(const ptoc_sim_site *site, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add_line(site, "note", format, arguments);
    va_end(arguments);
}

static void note_whereabouts(const sim_launch *launch, const sim_core *core)
{
    const ptoc_sim_launch_info *info = &launch->info;
    sim_note(NULL, "%sin %s%s, launched on %" PRId64 " block%s",
             core ? sim_say("on %s, ", sim_core_name(launch, core->index).text).text : "",
             info->name ? sim_say("kernel '%s'", info->name).text : "a kernel",
             info->stage ? sim_say(" of stage '%s'", info->stage).text : "", info->blocks,
             info->blocks == 1 ? "" : "s");
}

static void keep_error(sim_thread *thread)
{
    static const char more[] = "\nnote: there are more errors, on standard error";
    size_t used = thread->failed ? strlen(thread->error) : 0, room = sizeof thread->error - used;
    if (strlen(thread->report.text) + sizeof more < room)
        snprintf(thread->error + used, room, "%s%s", used ? "\n" : "", thread->report.text);
    else if (!strstr(thread->error, more))
        snprintf(thread->error + used, room, "%s", more);
    thread->failed = true;
    thread->is_halted |= !thread->report.kind || !sim_is_hand_written();
    thread->error_read = false;
}

void sim_end_report(void)
{
    sim_thread *thread = sim_this_thread();
    const sim_report *report = &thread->report;
    if (thread->launch)
        note_whereabouts(thread->launch, thread->core);
    if (sim_is_hand_written() && report->kind && !report->is_warning)
        sim_note(NULL, "building with --warn %s makes this a warning", report->kind);
    if (!report->is_warning)
        keep_error(thread);
    if (!thread->options.quiet)
        fprintf(stderr, "%s\n", report->text);
}

void sim_abandon_launch(void)
{
    sim_end_report();
    sim_leave_launch();
}

void sim_out_of_memory(void)
{
    sim_fail(NULL, "the simulator is out of memory");
}
