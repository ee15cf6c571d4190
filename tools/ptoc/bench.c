/* `ptoc bench`. */
#include "tools/bench/bench.h"

#include "ir/chip_reader.h"
#include "passes/extract.h"
#include "tools/ptoc/console.h"
#include "tools/ptoc/files.h"

typedef struct {
    const invocation *call;
    build_settings settings;
    ptoc_module *module; /* NULL for a kernel.so */
    point_list points;
} bench_job;

/* A kernel, with what only its source can tell. */
typedef struct {
    loaded_kernel kernel;
    ptoc_module contract;
    needed_work *needed; /* by point */
} subject;
typedef PTOC_ARRAY(subject *) subject_list;

static subject *new_subject(const bench_job *job, const ptoc_module *module)
{
    ptoc_context *context = job->call->context;
    subject *s = ptoc_new(context, subject);
    s->contract = *module;
    s->needed = ptoc_new_array(context, needed_work, job->points.count);
    for (int i = 0; i < job->points.count; i++)
        s->needed[i] = work_needed(module, job->settings.options.chip, job->points.items[i].dims);
    return s;
}

/* A device cannot say where a call's time went, so there each stage is also built and timed alone. */
static bool build_stages(const bench_job *job, ptoc_device *device, subject_list *stages)
{
    build_settings settings = job->settings;
    if (!ptoc_run_pipeline(job->module, &settings.options, NULL, "decompose"))
        return false;
    if (job->module->graph->stages.count < 2)
        return true;
    ptoc_foreach (stage, &job->module->graph->stages) {
        ptoc_module *alone = ptoc_extract_stage(job->module, *stage);
        subject *s = new_subject(job, alone);
        s->contract.name = (*stage)->name;
        settings.options.schedule = ptoc_new(settings.context, ptoc_schedule);
        if (!ptoc_run_pipeline(alone, &settings.options, "decompose", NULL) ||
            !build_and_load_kernel(&settings, device, alone, &s->kernel))
            return false;
        ptoc_push(settings.context, stages, s);
    }
    return true;
}

static exit_status load_built(bench_job *job, ptoc_device *device, subject **chain)
{
    ptoc_context *context = job->call->context;
    loaded_kernel kernel;
    if (!load_kernel(context, device, job->call->operands.items[0], &kernel))
        return STATUS_FAILED;
    const char *chip = device->npu ? ptoc_chip_for_soc(context, device->soc) : NULL;
    if (chip && !(job->settings.options.chip = load_chip(context, chip)))
        return STATUS_FAILED;
    const exit_status status = read_points(job->call, kernel.contract, &job->points);
    *chain = new_subject(job, kernel.contract);
    (*chain)->kernel = kernel;
    return status;
}

static exit_status build(bench_job *job, ptoc_device *device, subject **chain, subject_list *stages)
{
    const exit_status status = read_points(job->call, job->module, &job->points);
    if (status != STATUS_OK)
        return status;
    *chain = new_subject(job, job->module);
    if (device->npu && job->module->level == PTOC_LEVEL_GRAPH &&
        !(build_stages(job, device, stages) &&
          ptoc_run_pipeline(job->module, &job->settings.options, "decompose", NULL)))
        return STATUS_FAILED;
    return build_and_load_kernel(&job->settings, device, job->module, &(*chain)->kernel) ? STATUS_OK : STATUS_FAILED;
}

static bool time_subject(const bench_job *job, const subject *s, int point_index, ptoc_text *trace, point_time *time)
{
    const timing_request request = {
        .kernel = &s->kernel,
        .contract = &s->contract,
        .chip = job->settings.options.chip,
        .dims = job->points.items[point_index].dims,
        .needed = s->needed[point_index],
        .blocks = (int)job->call->options[OPTION_BLOCKS].number,
        .seed = (uint64_t)job->call->options[OPTION_SEED].number,
        .trace = trace,
    };
    ptoc_context *context = job->call->context;
    show_progress(ptoc_format(context, "timing %s %s", s->contract.name, point_string(&s->contract, request.dims)));
    const bool is_timed = time_point(context, &request, time);
    show_progress("");
    return is_timed;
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

static bool add_device_details(const bench_job *job, const subject_list *stages, int point_index, point_time *time)
{
    ptoc_context *context = job->call->context;
    if (!job->module)
        return true;
    time->launches = count_launches(job->module, time->dims, &job->module->program->host);
    if (job->module->graph && job->module->graph->stages.count == 1 && stages->count == 0)
        ptoc_push(context, &time->stages,
                  (ptoc_stage_time){.name = job->module->graph->stages.items[0]->name, .time_us = time->time_us});
    ptoc_foreach (stage, stages) {
        point_time alone;
        if (!time_subject(job, *stage, point_index, NULL, &alone))
            return false;
        ptoc_push(context, &time->stages, (ptoc_stage_time){.name = (*stage)->contract.name, .time_us = alone.time_us});
    }
    return true;
}

static void print_times_json(const subject *chain, const point_time *times, int count)
{
    json_t *points = json_array();
    for (int i = 0; i < count; i++)
        json_array_append_new(points, point_time_json(&chain->contract, &times[i]));
    json_t *object = json_pack("{si so ss ss}", "version", 1, "kernel", json_text(chain->contract.name), "chip",
                               times->chip->name, "source", times->is_measured ? "device" : "model");
    if (!times->is_measured)
        json_object_set_new(object, "calibrated", json_boolean(times->chip->is_calibrated));
    json_object_set_new(object, "points", points);
    print_json(object);
}

static exit_status bench_on(ptoc_device *device, void *user)
{
    bench_job *job = user;
    const invocation *call = job->call;
    subject *chain;
    subject_list stages = {0};
    const exit_status status = job->module ? build(job, device, &chain, &stages) : load_built(job, device, &chain);
    if (status != STATUS_OK)
        return status;

    const char *trace_path = call->options[OPTION_TRACE].text;
    ptoc_text trace = {.context = call->context};
    point_time *times = ptoc_new_array(call->context, point_time, job->points.count);
    for (int i = 0; i < job->points.count; i++) {
        const bool is_traced = trace_path && i == job->points.count - 1;
        if (!time_subject(job, chain, i, is_traced ? &trace : NULL, &times[i]) ||
            (device->npu && !add_device_details(job, &stages, i, &times[i])))
            return STATUS_FAILED;
        if (!has_option(call, OPTION_JSON))
            print_point_time(&chain->contract, &times[i]);
    }
    if (trace_path && !write_text(trace_path, &trace))
        return STATUS_FAILED;
    if (has_option(call, OPTION_JSON))
        print_times_json(chain, times, job->points.count);
    return STATUS_OK;
}

static exit_status bench(const invocation *call)
{
    const char *path = call->operands.items[0], *trace_path = call->options[OPTION_TRACE].text;
    if (trace_path && is_same_file(path, trace_path))
        return usage_error(call, "--trace would overwrite %s", path);
    if (is_cpp_path(path))
        return usage_error(call, "build %s into a kernel.so first, and time that", path);
    bench_job job = {.call = call};
    exit_status status = read_settings(call, &job.settings);
    if (status != STATUS_OK)
        return status;
    if (is_library(path)) {
        status = refuse_options(call, PROGRAM_OPTIONS, "a kernel that is already built");
        take_target_from(&job.settings, path);
    } else if (!(status = choose_target(&job.settings)) && !(job.module = load_module(&job.settings, path))) {
        status = STATUS_FAILED;
    }
    if (status != STATUS_OK)
        return status;
    if (trace_path && job.settings.target == PTOC_TARGET_NPU)
        return usage_error(call, "--trace comes from the cycle model, and needs --target sim");
    return with_device(&job.settings, bench_on, &job);
}

const command bench_command = {
    .name = "bench",
    .synopsis = "FILE.pto|kernel.so [OPTION...]",
    .summary = "Time each stage, and say what bounds it",
    .options = BUILD_OPTIONS | TAKES(AT) | TAKES(BLOCKS) | TAKES(SEED) | TAKES(TRACE) | TAKES(JSON),
    .least_operands = 1,
    .most_operands = 1,
    .run = bench,
};
