/* Runs a kernel once under the cycle model, or many times on a device. */
#include "tools/bench/bench.h"
#include "tools/ptoc/children.h"
#include "tools/ptoc/files.h"
#include "tools/tensors/draw.h"

#include <dlfcn.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    DEVICE_REPETITIONS = 15,
    ALIGNMENT = 4096,     /* the same on every run, so that the model's time is too */
    MOST_DRAWN = 1048573, /* a prime, so that the rows of a large tensor differ */
    FAKE_ADDRESS_SHIFT = 44,
};

typedef struct {
    ptoc_context *context; /* for results and errors */
    const timing_request *request;
    point_time *result;
    int count; /* of arguments; the workspace follows them in both arrays */
    int64_t *bytes;
    void **pointers;
    ptoc_timing *timing;
} measurement;

static bool has_independent_values(const ptoc_tensor *tensor)
{
    return ptoc_is_float(tensor->type->dtype) || tensor->type->dtype == PTOC_I8;
}

/* A time does not need every weight to differ, so a large tensor repeats a shorter draw. */
static const tensor_data *draw_briefly(const measurement *m, ptoc_context *scratch)
{
    const timing_request *request = m->request;
    const char *obstacle = obstacle_to_drawing(scratch, request->contract, request->dims);
    if (obstacle) {
        fail(m->context, "cannot draw the inputs: %s", obstacle);
        return NULL;
    }
    ptoc_module brief = *request->contract;
    brief.tensors.items = ptoc_new_array(scratch, ptoc_tensor *, m->count);
    for (int i = 0; i < m->count; i++) {
        ptoc_tensor *tensor = brief.tensors.items[i] = ptoc_new(scratch, ptoc_tensor);
        *tensor = *request->contract->tensors.items[i];
        const ptoc_dtype dtype = tensor->type->dtype;
        if (has_independent_values(tensor) && m->bytes[i] / ptoc_dtype_bytes(dtype) > MOST_DRAWN)
            tensor->type = ptoc_tensor_type(scratch, dtype, 1, (const ptoc_extent *[]){ptoc_int(scratch, MOST_DRAWN)});
    }
    return draw_arguments(scratch, &brief, request->dims, request->seed);
}

static bool fill_memory(measurement *m, ptoc_context *scratch)
{
    const tensor_data *drawn = draw_briefly(m, scratch);
    for (int i = 0; drawn && i <= m->count; i++) {
        const size_t bytes = (size_t)m->bytes[i];
        char *memory = ptoc_allocate(scratch, bytes + ALIGNMENT, 1);
        m->pointers[i] = memory += -(uintptr_t)memory % ALIGNMENT;
        const size_t period = i < m->count && drawn[i].bytes ? byte_count(&drawn[i]) : 0;
        for (size_t at = 0; period > 0 && at < bytes; at += period)
            memcpy(memory + at, drawn[i].bytes, bytes - at < period ? bytes - at : period);
    }
    return drawn != NULL;
}

static ptoc_device_call call_of(const measurement *m)
{
    return (ptoc_device_call){m->request->kernel->library, m->pointers, m->pointers[m->count], m->request->dims,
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
    const int64_t touched = ptoc_timing_touched_bytes(m->timing, m->pointers[argument], m->bytes[argument], written);
    return touched < at_most ? touched : at_most;
}

static void keep_times(const measurement *m, const ptoc_call_time *call)
{
    point_time *result = m->result;
    result->chip = memcpy(ptoc_new(m->context, ptoc_chip), call->chip, sizeof *call->chip);
    for (int i = 0; i < call->stage_count; i++)
        keep_stage(m, call->stages[i]);
    for (int i = 0; i < m->count; i++)
        result->needed_bytes += needed_and_touched(m, i, false) + needed_and_touched(m, i, true);
    if (m->request->needed.knows_products)
        result->cube_peak_us = fmin(result->cube_peak_us, time_at_cube_peak_us(result->chip, &m->request->needed));
    if (m->request->trace)
        finish_trace(m->request->trace, call);
}

static bool observe_call(measurement *m, ptoc_call_time *call)
{
    const loaded_kernel *kernel = m->request->kernel;
    const ptoc_sim_control control = (ptoc_sim_control)dlsym(kernel->library->library, PTOC_SIM_CONTROL_SYMBOL);
    if (!control) {
        fail(m->context, "%s was built by another version of ptoc; build it again to time it", kernel->contract->name);
        return false;
    }
    const ptoc_tracer tracer = m->request->trace ? start_trace(m->request->trace) : (ptoc_tracer){0};
    ptoc_timing_destroy(m->timing);
    m->timing = ptoc_timing_create(&tracer);
    if (!m->timing)
        ptoc_abandon(m->context, (ptoc_location){0}, "out of memory");

    const ptoc_device_call device_call = call_of(m);
    control(&(ptoc_sim_options){
        .without_values = !m->result->used_values, .quiet = true, .observer = ptoc_timing_observer(m->timing)});
    const bool ran = ptoc_device_launch(kernel->device, &device_call);
    control(&(ptoc_sim_options){.quiet = true});
    *call = ptoc_timing_finish(m->timing);
    return ran || report_device_error(m);
}

static bool fits_within(const measurement *m, double most_bytes, const char *limit)
{
    double total = 0;
    for (int i = 0; i <= m->count; i++)
        total += (double)m->bytes[i];
    if (total > most_bytes)
        fail(m->context, "cannot time %s: its tensors and workspace take %.0f GB, more than %s; pick sizes with --at",
             m->request->contract->name, total / 1e9, limit);
    return total <= most_bytes;
}

static bool run_model(ptoc_context *scratch, void *user)
{
    measurement *m = user;
    /* The model keeps a few bits for each block that is touched. */
    if (!fits_within(m, 8 * machine_memory_bytes(), "the model can follow on this machine"))
        return false;
    for (int i = 0; i <= m->count; i++)
        m->pointers[i] = (void *)((uintptr_t)(i + 1) << FAKE_ADDRESS_SHIFT); /* NOLINT(performance-no-int-to-ptr) */
    ptoc_call_time call;
    if (!observe_call(m, &call))
        return false;
    m->result->used_values = call.read_integers;
    if (m->result->used_values && !(fits_within(m, machine_memory_bytes() / 2, "half of this machine's memory") &&
                                    fill_memory(m, scratch) && observe_call(m, &call)))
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

static bool run_device(ptoc_context *scratch, void *user)
{
    measurement *m = user;
    ptoc_device *device = m->request->kernel->device;
    if (!fill_memory(m, scratch))
        return false;
    for (int i = 0; i <= m->count; i++) {
        const size_t bytes = (size_t)m->bytes[i];
        m->pointers[i] =
            i < m->count ? ptoc_device_mirror(device, m->pointers[i], bytes) : ptoc_device_allocate(device, bytes);
        if (!m->pointers[i])
            return report_device_error(m);
    }
    double times[DEVICE_REPETITIONS];
    const ptoc_device_call call = call_of(m);
    if (!ptoc_device_time(device, &call, DEVICE_REPETITIONS, times))
        return report_device_error(m);
    for (int i = 0; i <= m->count; i++)
        ptoc_device_free(device, m->pointers[i]);

    point_time *result = m->result;
    summarise(result, times, DEVICE_REPETITIONS);
    result->chip = m->request->chip;
    for (int i = 0; i < m->count; i++) {
        result->read_bytes += m->request->needed.read_bytes[i];
        result->written_bytes += m->request->needed.written_bytes[i];
    }
    result->needed_bytes = result->read_bytes + result->written_bytes;
    result->cube_peak_us = time_at_cube_peak_us(result->chip, &m->request->needed);
    return true;
}

static bool run_in_scratch(ptoc_context *context, void *user)
{
    const measurement *m = user;
    return with_scratch_context(context, m->result->is_measured ? run_device : run_model, user);
}

bool time_point(ptoc_context *context, const timing_request *request, point_time *result)
{
    const loaded_kernel *kernel = request->kernel;
    *result = (point_time){.dims = request->dims,
                           .is_measured = kernel->device->npu,
                           .workspace_bytes = kernel->library->workspace_bytes(request->dims)};
    if (result->workspace_bytes < 0) {
        fail(context, "the kernel refused sizes inside its contract");
        return false;
    }
    const int count = kernel->contract->tensors.count;
    measurement m = {context,
                     request,
                     result,
                     count,
                     .bytes = ptoc_new_array(context, int64_t, count + 1),
                     .pointers = ptoc_new_array(context, void *, count + 1)};
    for (int i = 0; i < count; i++) {
        const ptoc_type *type = request->contract->tensors.items[i]->type;
        m.bytes[i] =
            (int64_t)byte_count(&(tensor_data){type->dtype, shape_at(request->contract, request->dims, type), NULL});
    }
    m.bytes[count] = result->workspace_bytes;
    const bool is_timed = ptoc_guard(context, run_in_scratch, &m);
    ptoc_timing_destroy(m.timing);
    if (is_timed) {
        result->roofline_us = roofline_us(result->chip, result->needed_bytes, result->cube_peak_us);
        result->bound = bound_of_point(result);
    }
    return is_timed;
}
