/* The text of a fault. */
#include "runtime/sim/machine.h"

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

const char *sim_pipe_name(ptoc_pipe pipe)
{
    static const char *const names[] = {"PIPE_S",    "PIPE_V",    "PIPE_M",   "PIPE_MTE1",
                                        "PIPE_MTE2", "PIPE_MTE3", "PIPE_FIX", "PIPE_ALL"};
    return names[pipe];
}

const char *sim_memory_name(ptoc_memory memory)
{
    static const char *const names[] = {"UB", "L1", "L0A", "L0B", "L0C", "the bias table", "the fixpipe buffer"};
    return names[memory];
}

SIM_PRINTF(3, 0) static void add_line(const ptoc_sim_site *site, const char *kind, const char *format, va_list values)
{
    sim_thread *thread = sim_this_thread();
    char text[1024];
    vsnprintf(text, sizeof text, format, values);
    size_t used = strlen(thread->error), room = sizeof thread->error - used;
    const char *separator = used ? "\n" : "";
    if (site && site->file)
        snprintf(thread->error + used, room, "%s%s:%" PRId32 ": %s: %s", separator, site->file, site->line, kind, text);
    else
        snprintf(thread->error + used, room, "%s%s: %s", separator, kind, text);
}

void sim_error(const ptoc_sim_site *site, const char *format, ...)
{
    sim_thread *thread = sim_this_thread();
    thread->failed = true;
    thread->error_read = false;
    thread->error[0] = '\0';
    va_list arguments;
    va_start(arguments, format);
    add_line(site, "error", format, arguments);
    va_end(arguments);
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

void sim_end_report(void)
{
    const sim_thread *thread = sim_this_thread();
    if (thread->launch)
        note_whereabouts(thread->launch, thread->core);
    if (!thread->options.quiet)
        fprintf(stderr, "%s\n", thread->error);
}

void sim_abandon_launch(void)
{
    sim_end_report();
    setcontext(&sim_this_thread()->launch->escape);
    abort();
}
