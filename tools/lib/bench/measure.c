/* Runs a kernel once under the cycle model, or many times on a device. */
#include "tools/lib/bench/arguments.h"
#include "tools/lib/bench/bench.h"
#include "tools/lib/driver/children.h"
#include "tools/lib/support/files.h"

#include <dlfcn.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { DEVICE_REPETITIONS = 15 };

typedef struct {
    ptoc_context *context; /* for results and errors */
    const timing_request *request;
    point_time *result;
    timed_arguments arguments;
    ptoc_timing *timing;
    time_shares *shares; /* or NULL */
} measurement;

static ptoc_device_call call_of(const measurement *m, void **pointers)
{
    return (ptoc_device_call){m->request->kernel->library, pointers, pointers[m->arguments.count], m->request->dims,
                              (uint32_t)m->request->blocks};
}

static bool report_device_error(const measurement *m)
{
    fail(m->context, "%s", m->request->kernel->device->error);
    return false;
}

/* --- The model --- */

static void keep_stage(const measurement *m, ptoc_stage_time stage)
{
    const ptoc_line_time *lines = stage.lines;
    stage.name = ptoc_format(m->context, "%s", stage.name);
    stage.lines = ptoc_new_array(m->context, ptoc_line_time, stage.line_count);
    for (int i = 0; i < stage.line_count; i++) {
        stage.lines[i] = lines[i];
        stage.lines[i].file = lines[i].file ? ptoc_intern(m->context, lines[i].file, strlen(lines[i].file) + 1) : NULL;
    }
    point_time *result = m->result;
    ptoc_push(m->context, &result->stages, stage);
    result->time_us += stage.time_us;
    result->launches += stage.launches;
    result->read_bytes += stage.read_bytes;
    result->written_bytes += stage.written_bytes;
    result->cube_peak_us += stage.cube_peak_us;
}

static int64_t needed_and_touched(const measurement *m, int argument, bool written)
{
    const needed_work *needed = &m->request->needed;
    const int64_t at_most = (written ? needed->written_bytes : needed->read_bytes)[argument];
    const int64_t touched =
        ptoc_timing_touched_bytes(m->timing, m->arguments.pointers[argument], m->arguments.bytes[argument], written);
    return touched < at_most ? touched : at_most;
}

static void keep_times(const measurement *m, const ptoc_call_time *call)
{
    point_time *result = m->result;
    result->chip = memcpy(ptoc_new(m->context, ptoc_chip), call->chip, sizeof *call->chip);
    for (int i = 0; i < call->stage_count; i++)
        keep_stage(m, call->stages[i]);
    for (int i = 0; i < m->arguments.count; i++)
        result->needed_bytes += needed_and_touched(m, i, false) + needed_and_touched(m, i, true);
    if (m->request->needed.knows_products)
        result->cube_peak_us = fmin(result->cube_peak_us, time_at_cube_peak_us(result->chip, &m->request->needed));
    if (m->shares)
        finish_shares(m->shares, m->context, result);
    if (m->request->trace)
        finish_trace(m->request->trace, call);
}

static bool observe_call(measurement *m, bool with_values, ptoc_call_time *call)
{
    const loaded_kernel *kernel = m->request->kernel;
    const ptoc_sim_control control = (ptoc_sim_control)dlsym(kernel->library->library, PTOC_SIM_CONTROL_SYMBOL);
    if (!control) {
        fail(m->context, "%s was built by another version of ptoc; build it again to time it", kernel->contract->name);
        return false;
    }
    ptoc_tracer tracer = m->request->trace ? start_trace(m->request->trace) : (ptoc_tracer){0};
    m->shares = m->request->by_line ? start_shares(m->arguments.scratch, &tracer) : NULL;
    ptoc_timing_destroy(m->timing);
    m->timing = ptoc_timing_create(&tracer);
    if (!m->timing)
        ptoc_abandon(m->context, (ptoc_location){0}, "out of memory");
    ptoc_timing_set_limit(m->timing, m->request->limit);

    const ptoc_device_call device_call = call_of(m, m->arguments.pointers);
    control(&(ptoc_sim_options){.without_values = !with_values,
                                .quiet = true,
                                .observer = ptoc_timing_observer(m->timing),
                                .read_integer = read_placed_integer,
                                .reader = &m->arguments});
    const bool ran = ptoc_device_launch(kernel->device, &device_call);
    control(&(ptoc_sim_options){.quiet = true});
    *call = ptoc_timing_finish(m->timing);
    return ran || report_device_error(m);
}

static bool fits_within(const measurement *m, bool counts_all, double most_bytes, const char *limit)
{
    const timed_arguments *arguments = &m->arguments;
    double total = 0;
    for (int i = 0; i <= arguments->count; i++)
        total += (double)(counts_all || is_held_whole(arguments, i) ? arguments->bytes[i]
                                                                    : m->request->needed.written_bytes[i]);
    if (total > most_bytes)
        fail(m->context, "cannot time %s: its tensors and workspace take %.0f GB, more than %s; pick sizes with --at",
             m->request->contract->name, total / 1e9, limit);
    return total <= most_bytes;
}

static bool run_model(measurement *m)
{
    /* The model keeps a few bits for each block that is touched. */
    if (!fits_within(m, true, 8 * machine_memory_bytes(), "the model can follow on this machine"))
        return false;
    place_arguments(&m->arguments);
    ptoc_call_time call;
    if (!observe_call(m, false, &call))
        return false;
    /* Only a kernel that is steered by integers that it computes has to run with all values. */
    m->result->used_values = call.read_integers > 0;
    if (call.read_integers > m->arguments.answered_reads &&
        !(fits_within(m, false, machine_memory_bytes() / 2, "half of this machine's memory") &&
          map_arguments(&m->arguments) && observe_call(m, true, &call)))
        return false;
    if (call.error || !call.chip) {
        fail(m->context, "cannot time %s: %s", m->request->contract->name,
             call.error ? call.error : "it launches nothing");
        return false;
    }
    keep_times(m, &call);
    return true;
}

/* --- A device --- */

static int compare_doubles(const void *left, const void *right)
{
    const double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static void summarise(point_time *result, double *times, int count)
{
    qsort(times, (size_t)count, sizeof *times, compare_doubles);
    time_spread spread = {.least = times[0], .p95 = times[(int)ceil(0.95 * count) - 1], .most = times[count - 1]};
    for (int i = 0; i < count; i++)
        spread.mean += times[i] / count;
    for (int i = 0; i < count; i++)
        spread.deviation += pow(times[i] - spread.mean, 2) / (count - 1);
    spread.deviation = sqrt(spread.deviation);
    result->time_us = times[count / 2];
    result->spread = spread;
}

static bool run_device(measurement *m)
{
    timed_arguments *arguments = &m->arguments;
    const int count = arguments->count;
    ptoc_device *device = m->request->kernel->device;
    if (!map_arguments(arguments))
        return false;
    void **pointers = ptoc_new_array(arguments->scratch, void *, count + 1);
    for (int i = 0; i <= count; i++) {
        const size_t bytes = (size_t)arguments->bytes[i];
        pointers[i] =
            i < count ? ptoc_device_mirror(device, arguments->pointers[i], bytes) : ptoc_device_allocate(device, bytes);
        if (!pointers[i])
            return report_device_error(m);
    }
    double times[DEVICE_REPETITIONS];
    const ptoc_device_call call = call_of(m, pointers);
    if (!ptoc_device_time(device, &call, DEVICE_REPETITIONS, times))
        return report_device_error(m);
    for (int i = 0; i <= count; i++)
        ptoc_device_free(device, pointers[i]);

    point_time *result = m->result;
    summarise(result, times, DEVICE_REPETITIONS);
    result->chip = m->request->chip;
    for (int i = 0; i < count; i++) {
        result->read_bytes += m->request->needed.read_bytes[i];
        result->written_bytes += m->request->needed.written_bytes[i];
    }
    result->needed_bytes = result->read_bytes + result->written_bytes;
    result->cube_peak_us = time_at_cube_peak_us(result->chip, &m->request->needed);
    return true;
}

static bool run(ptoc_context *scratch, void *user)
{
    (void)scratch;
    measurement *m = user;
    return m->result->is_measured ? run_device(m) : run_model(m);
}

static bool run_with_arguments(ptoc_context *scratch, void *user)
{
    measurement *m = user;
    const timing_request *request = m->request;
    m->arguments =
        new_timed_arguments(scratch, request->contract, request->dims, request->seed, m->result->workspace_bytes);
    const bool is_timed = ptoc_guard(scratch, run, m);
    unmap_arguments(&m->arguments);
    return is_timed;
}

static bool run_in_scratch(ptoc_context *context, void *user)
{
    return with_scratch_context(context, run_with_arguments, user);
}

bool time_point(ptoc_context *context, const timing_request *request, point_time *result)
{
    const loaded_kernel *kernel = request->kernel;
    *result = (point_time){.dims = request->dims,
                           .is_measured = kernel->device->npu,
                           .workspace_bytes = kernel->library->workspace_bytes(request->dims)};
    if (result->workspace_bytes < 0) {
        fail(context, "%s", reason_for_refusal(context, kernel, request->dims));
        return false;
    }
    measurement m = {context, request, result};
    const bool is_timed = ptoc_guard(context, run_in_scratch, &m);
    ptoc_timing_destroy(m.timing);
    if (is_timed) {
        result->roofline_us = roofline_us(result->chip, result->needed_bytes, result->cube_peak_us);
        result->bound = bound_of_point(result);
    }
    return is_timed;
}
