/* --time: the cycle model watches each launch of a hand-written kernel, and its time goes to standard error. */
#include "runtime/pto/timed_launch.h"

#include <inttypes.h>
#include <stdio.h>

#include "runtime/timing/timing.h"

enum { LINES_PRINTED = 4 };

static const char *const core_names[PTOC_CORE_KIND_COUNT] = {"cube", "vector"};

static void print_pipes(const ptoc_stage_time *time, ptoc_core_kind kind)
{
    if (time->busiest_us[kind][PTOC_PIPE_S] == 0)
        return;
    (void)fprintf(stderr, "  busiest %s core:", core_names[kind]);
    for (ptoc_pipe pipe = PTOC_PIPE_S; pipe < PTOC_PIPE_ALL; pipe++)
        if (time->busiest_us[kind][pipe] > 0)
            (void)fprintf(stderr, "  %s %.0f%%", ptoc_sim_pipe_name(pipe),
                          100 * time->busiest_us[kind][pipe] / time->time_us);
    (void)fprintf(stderr, "\n");
}

static void print_time(const ptoc_pto_task *task, const ptoc_stage_time *time)
{
    (void)fprintf(stderr, "%s on %" PRId64 " block%s: %.2f us (cycle model of the %s), of which the launch is %.2f\n",
                  task->name, task->blocks, task->blocks == 1 ? "" : "s", time->time_us, task->chip->name,
                  time->launch_us);
    print_pipes(time, PTOC_CUBE_CORE);
    print_pipes(time, PTOC_VECTOR_CORE);
    (void)fprintf(stderr, "  global memory: %" PRId64 " bytes read, %" PRId64 " written\n", time->read_bytes,
                  time->written_bytes);
    for (int i = 0; i < time->line_count && i < LINES_PRINTED; i++) {
        const ptoc_line_time *line = &time->lines[i];
        (void)fprintf(stderr, "  %s:%d: %" PRId64 " x %s, %.2f us of %s over all cores\n",
                      line->file ? line->file : "?", line->line, line->count, ptoc_operation_name(line->opcode),
                      line->busy_us, ptoc_sim_pipe_name(line->pipe));
    }
}

int ptoc_pto_time_launch(const ptoc_pto_task *task, int (*launch)(const ptoc_pto_task *task))
{
    ptoc_sim_options options = ptoc_sim_current_options();
    if (options.observer) /* ptoc bench is watching */
        return launch(task);
    ptoc_timing *timing = ptoc_timing_create(NULL);
    options.observer = timing ? ptoc_timing_observer(timing) : NULL;
    ptoc_sim_control_v1(&options);
    int status = launch(task);
    options.observer = NULL;
    ptoc_sim_control_v1(&options);

    ptoc_call_time call = timing ? ptoc_timing_finish(timing) : (ptoc_call_time){.error = "out of memory"};
    if (status || call.error)
        (void)fprintf(stderr, "note: %s is not timed: %s\n", task->name, status ? "there is an error" : call.error);
    else if (call.stage_count)
        print_time(task, &call.stages[0]);
    ptoc_timing_destroy(timing);
    return status;
}
