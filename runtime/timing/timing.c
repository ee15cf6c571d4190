/* Strings launches together into a call, and gathers their times by stage. */
#include "runtime/timing/timing.h"

#include "runtime/timing/cost.h"
#include "runtime/timing/engine.h"

#include <math.h>
#include <string.h>

static const char out_of_memory[] = "out of memory";

struct ptoc_timing {
    ptoc_sim_observer observer;
    ptoc_tracer tracer;
    const char *error;
    ptoc_chip chip;
    recording streams;
    shared_memory memory;
    int launches;
    double now_ns;
    ptoc_time_limit limit;
    GROWING(ptoc_stage_time) stages;
    GROWING(step_use) uses; /* of each step, in the current stage */
};

static ptoc_stage_time *current_stage(ptoc_timing *timing)
{
    return timing->stages.count > 0 ? &timing->stages.items[timing->stages.count - 1] : NULL;
}

static int compare_places(const void *left, const void *right)
{
    const ptoc_line_time *a = left, *b = right;
    const int differences[] = {strcmp(a->file ? a->file : "", b->file ? b->file : ""), a->line - b->line,
                               (int)a->opcode - (int)b->opcode, (int)a->pipe - (int)b->pipe};
    for (size_t i = 0; i < sizeof differences / sizeof *differences; i++)
        if (differences[i] != 0)
            return differences[i];
    return (int)a->core_kind - (int)b->core_kind;
}

static int compare_times(const void *left, const void *right)
{
    const ptoc_line_time *a = left, *b = right;
    return a->busy_us != b->busy_us ? (a->busy_us < b->busy_us ? 1 : -1) : compare_places(a, b);
}

static void merge_lines(ptoc_stage_time *stage)
{
    ptoc_line_time *lines = stage->lines;
    qsort(lines, (size_t)stage->line_count, sizeof *lines, compare_places);
    int kept = 0;
    for (int i = 0; i < stage->line_count; i++) {
        if (kept > 0 && compare_places(&lines[kept - 1], &lines[i]) == 0) {
            lines[kept - 1].count += lines[i].count;
            lines[kept - 1].busy_us += lines[i].busy_us;
        } else {
            lines[kept++] = lines[i];
        }
    }
    stage->line_count = kept;
    qsort(lines, (size_t)kept, sizeof *lines, compare_times);
}

static void end_stage(ptoc_timing *timing)
{
    ptoc_stage_time *stage = current_stage(timing);
    if (!stage || timing->error)
        return;
    stage->boundary_bytes = ptoc_l2_end_stage(timing->memory.cache);
    stage->lines = calloc(timing->uses.count + 1, sizeof *stage->lines);
    if (!stage->lines) {
        timing->error = out_of_memory;
        return;
    }
    const double megahertz = timing->chip.megahertz;
    for (size_t i = 0; i < timing->uses.count; i++) {
        const step_use use = timing->uses.items[i];
        const priced_step *step = &timing->streams.steps.items[i];
        stage->cube_peak_us += (double)use.count * step->cube_peak / megahertz / timing->chip.groups;
        if (use.count > 0)
            stage->lines[stage->line_count++] = (ptoc_line_time){step->file,
                                                                 step->line,
                                                                 step->opcode,
                                                                 step->is_on_cube ? PTOC_CUBE_CORE : PTOC_VECTOR_CORE,
                                                                 step->pipe,
                                                                 use.count,
                                                                 use.busy_cycles / megahertz};
    }
    timing->uses.count = 0;
    merge_lines(stage);
}

static void enter_stage(ptoc_timing *timing, const char *name)
{
    if (current_stage(timing) && strcmp(current_stage(timing)->name, name) == 0)
        return;
    end_stage(timing);
    char *copy = strdup(name);
    if (!copy || !APPEND(&timing->stages, (ptoc_stage_time){.name = copy})) {
        free(copy);
        timing->error = out_of_memory;
    }
}

static double limit_ns(const ptoc_timing *timing)
{
    return timing->limit.time_us > 0 ? 1000 * timing->limit.time_us : INFINITY;
}

static void reach_limit(ptoc_timing *timing)
{
    timing->error = "it takes longer than the limit";
    if (timing->limit.on_reached)
        timing->limit.on_reached(timing->limit.user);
}

static void begin_launch(void *context, const ptoc_sim_launch_info *launch)
{
    ptoc_timing *timing = context;
    if (timing->launches++ == 0) {
        const size_t size = launch->chip->size ? launch->chip->size : PTOC_FIRST_CHIP_BYTES;
        memcpy(&timing->chip, launch->chip, size < sizeof timing->chip ? size : sizeof timing->chip);
        if (!ptoc_memory_init(&timing->memory, &timing->chip))
            timing->error = out_of_memory;
    }
    enter_stage(timing, launch->stage ? launch->stage : launch->name ? launch->name : "kernel");
    ptoc_recording_drop_streams(&timing->streams);
    ptoc_recording_begin(&timing->streams, &timing->chip, launch);
    timing->streams.max_cycles = (limit_ns(timing) - timing->now_ns) * ptoc_cycles_per_ns(&timing->chip);
}

static void observe(void *context, const ptoc_sim_event *event)
{
    ptoc_timing *timing = context;
    if (timing->error)
        return;
    ptoc_recording_add(&timing->streams, event);
    if (timing->streams.is_too_long)
        reach_limit(timing);
}

static void end_launch(void *context)
{
    ptoc_timing *timing = context;
    bool has_memory = !timing->streams.is_out_of_memory;
    while (has_memory && timing->uses.count < timing->streams.steps.count)
        has_memory = APPEND(&timing->uses, (step_use){0});
    if (!has_memory)
        timing->error = out_of_memory;
    if (timing->error)
        return;

    /* The host queues launches while earlier ones run, but no faster than it can make them. */
    const ptoc_sync_costs *costs = &timing->chip.sync;
    const double queued_ns = timing->launches > 1 ? timing->now_ns + costs->queued_launch_ns : 0;
    launch_run run = {
        .streams = &timing->streams,
        .memory = &timing->memory,
        .tracer = &timing->tracer,
        .start_ns = later(queued_ns, timing->launches * costs->launch_ns),
        .limit_ns = limit_ns(timing),
        .totals = current_stage(timing),
        .uses = timing->uses.items,
    };
    timing->error = ptoc_play_launch(&run);
    if (run.is_over_limit)
        reach_limit(timing);
    run.totals->launches++;
    run.totals->launch_us += (run.start_ns - timing->now_ns) / 1000;
    run.totals->time_us += (run.end_ns - timing->now_ns) / 1000;
    timing->now_ns = run.end_ns;
}

ptoc_timing *ptoc_timing_create(const ptoc_tracer *tracer)
{
    ptoc_timing *timing = calloc(1, sizeof *timing);
    if (!timing)
        return NULL;
    timing->observer = (ptoc_sim_observer){
        .context = timing, .begin_launch = begin_launch, .event = observe, .end_launch = end_launch};
    if (tracer)
        timing->tracer = *tracer;
    return timing;
}

void ptoc_timing_destroy(ptoc_timing *timing)
{
    if (!timing)
        return;
    for (size_t i = 0; i < timing->stages.count; i++) {
        free((void *)timing->stages.items[i].name);
        free(timing->stages.items[i].lines);
    }
    free(timing->stages.items);
    free(timing->uses.items);
    ptoc_recording_release(&timing->streams);
    ptoc_l2_destroy(timing->memory.cache);
    free(timing);
}

void ptoc_timing_set_limit(ptoc_timing *timing, ptoc_time_limit limit)
{
    timing->limit = limit;
}

const ptoc_sim_observer *ptoc_timing_observer(ptoc_timing *timing)
{
    return &timing->observer;
}

ptoc_call_time ptoc_timing_finish(ptoc_timing *timing)
{
    end_stage(timing);
    ptoc_recording_drop_streams(&timing->streams);
    return (ptoc_call_time){timing->error, timing->launches > 0 ? &timing->chip : NULL, timing->streams.read_integers,
                            timing->stages.items, (int)timing->stages.count};
}

int64_t ptoc_timing_touched_bytes(const ptoc_timing *timing, const void *tensor, int64_t bytes, bool written)
{
    return timing->memory.cache ? ptoc_l2_touched_bytes(timing->memory.cache, (uintptr_t)tensor, bytes, written) : 0;
}
