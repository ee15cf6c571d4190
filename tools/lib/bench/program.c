/* Timing a program at a list of points. */
#include "tools/lib/bench/bench.h"

#include "ir/tile/host.h"

#include <string.h>

/* What only a kernel's source can tell, taken before lowering consumes it. */
typedef struct {
    const ptoc_module *contract;
    needed_work *needed; /* by point */
} source_facts;

static source_facts facts_of(const ptoc_module *module, const bench_request *request)
{
    const point_list *points = &request->points;
    ptoc_context *context = module->context;
    const source_facts facts = {memcpy(ptoc_new(context, ptoc_module), module, sizeof *module),
                                ptoc_new_array(context, needed_work, points->count)};
    for (int i = 0; i < points->count; i++)
        facts.needed[i] = work_needed(module, points->items[i].dims, request);
    return facts;
}

static bool time_points(const build_settings *settings, const loaded_kernel *kernel, source_facts facts,
                        const bench_request *request, bench_report *report)
{
    ptoc_context *context = settings->context;
    *report = (bench_report){.contract = facts.contract};
    use_given_inputs(facts.contract, &request->given);
    for (int i = 0; i < request->points.count; i++) {
        const timing_request at_point = {
            .kernel = kernel,
            .contract = facts.contract,
            .chip = settings->options.chip,
            .dims = request->points.items[i].dims,
            .needed = facts.needed[i],
            .blocks = request->blocks,
            .seed = request->seed,
            .limit = request->limits ? request->limits[i] : (ptoc_time_limit){0},
            .by_line = request->by_line,
            .trace = i == request->points.count - 1 ? request->trace : NULL,
        };
        if (request->on_progress)
            request->on_progress(ptoc_format(context, "timing %s %s", facts.contract->name,
                                             point_string(facts.contract, at_point.dims)));
        point_time time;
        if (!time_point(context, &at_point, &time))
            return false;
        ptoc_push(context, &report->points, time);
    }
    return true;
}

bool bench_kernel(const build_settings *settings, const loaded_kernel *kernel, const ptoc_module *program,
                  const bench_request *request, bench_report *report)
{
    return time_points(settings, kernel, facts_of(program, request), request, report);
}

typedef struct {
    const ptoc_module *module;
    const int64_t *dims;
} timed_point;

static int64_t dim_at(const ptoc_symbol *dim, void *user)
{
    const timed_point *at = user;
    return extent_at(at->module, at->dims, ptoc_of(at->module->context, dim));
}

bool build_and_bench(const build_settings *settings, ptoc_device *device, ptoc_module *module,
                     const bench_request *request, bench_report *report)
{
    if (!differentiate_module(settings, module))
        return false;
    const source_facts facts = facts_of(module, request);
    loaded_kernel kernel;
    if (!build_and_load_kernel(settings, device, module, &kernel) ||
        !time_points(settings, &kernel, facts, request, report))
        return false;
    ptoc_device_unload(device, kernel.library);
    ptoc_foreach (time, &report->points)
        if (time->is_measured)
            time->launches = (int)ptoc_count_launches(module, dim_at, &(timed_point){module, time->dims});
    return true;
}

typedef struct {
    build_settings settings;
    ptoc_module *module;
    const bench_request *request;
    bench_report *report;
} model_job;

static exit_status bench_on_host(ptoc_device *device, void *user)
{
    const model_job *job = user;
    return build_and_bench(&job->settings, device, job->module, job->request, job->report) ? STATUS_OK : STATUS_FAILED;
}

bool bench_module(const build_settings *settings, ptoc_module *module, const bench_request *request,
                  bench_report *report)
{
    model_job job = {*settings, module, request, report};
    job.settings.target = PTOC_TARGET_SIM;
    return with_device(&job.settings, bench_on_host, &job) == STATUS_OK;
}
