/* Timing a program at a list of points. */
#include "tools/lib/bench/bench.h"

#include <string.h>

/* What only a kernel's source can tell, taken before lowering consumes it. */
typedef struct {
    const ptoc_module *contract;
    needed_work *needed; /* by point */
} source_facts;

static source_facts facts_of(const ptoc_module *module, const point_list *points)
{
    ptoc_context *context = module->context;
    const source_facts facts = {memcpy(ptoc_new(context, ptoc_module), module, sizeof *module),
                                ptoc_new_array(context, needed_work, points->count)};
    for (int i = 0; i < points->count; i++)
        facts.needed[i] = work_needed(module, points->items[i].dims);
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
    return time_points(settings, kernel, facts_of(program, &request->points), request, report);
}

static int count_launches(const ptoc_module *module, const int64_t *dims, const ptoc_steps *steps)
{
    int launches = 0;
    ptoc_foreach_step (step, steps) {
        launches += step->kind == PTOC_STEP_LAUNCH;
        if (step->kind != PTOC_STEP_IF)
            continue;
        const ptoc_condition here = {ptoc_int(module->context, extent_at(module, dims, step->condition.left)),
                                     step->condition.relation,
                                     ptoc_int(module->context, extent_at(module, dims, step->condition.right))};
        launches += count_launches(module, dims, ptoc_decide(here) == PTOC_ALWAYS ? &step->body : &step->otherwise);
    }
    return launches;
}

bool build_and_bench(const build_settings *settings, ptoc_device *device, ptoc_module *module,
                     const bench_request *request, bench_report *report)
{
    const source_facts facts = facts_of(module, &request->points);
    loaded_kernel kernel;
    if (!build_and_load_kernel(settings, device, module, &kernel) ||
        !time_points(settings, &kernel, facts, request, report))
        return false;
    ptoc_device_unload(device, kernel.library);
    ptoc_foreach (time, &report->points)
        if (time->is_measured)
            time->launches = count_launches(module, time->dims, &module->program->host);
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
