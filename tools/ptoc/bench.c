/* `ptoc bench`. */
#include "tools/lib/bench/bench.h"

#include "ir/target/chip_reader.h"
#include "tools/lib/driver/import.h"
#include "tools/lib/support/console.h"
#include "tools/lib/support/files.h"
#include "tools/ptoc/commands.h"

#include <limits.h>
#include <string.h>

typedef struct {
    const invocation *call;
    build_settings settings;
    const char *kernel_path; /* of one that is already built, or NULL */
    const source_file *file; /* NULL, like `module`, where there is only the kernel */
    ptoc_module *module;
    const program_origins *origins;
    shared_code shared;
    bench_request request;
    bench_report report;
} bench_job;

static exit_status read_request(bench_job *job, const ptoc_module *program)
{
    const exit_status status = read_given_inputs(job->call, program, &job->request.given, &job->request.points);
    if (status == STATUS_OK && job->request.points.count == 0)
        add_sweep(program, &job->request.points);
    return status;
}

static exit_status time_built_kernel(ptoc_device *device, void *user)
{
    bench_job *job = user;
    ptoc_context *context = job->call->context;
    loaded_kernel kernel;
    if (job->module ? !load_kernel_of(device, job->kernel_path, job->module, job->file->source.path, &kernel)
                    : !load_kernel(context, device, job->kernel_path, &kernel))
        return STATUS_FAILED;
    const char *chip = device->npu ? ptoc_chip_for_soc(context, device->soc) : NULL;
    if (chip && !(job->settings.options.chip = load_chip(context, chip)))
        return STATUS_FAILED;
    const ptoc_module *program = job->module ? job->module : kernel.contract;
    const exit_status status = read_request(job, program);
    if (status != STATUS_OK)
        return status;
    return bench_kernel(&job->settings, &kernel, program, &job->request, &job->report) ? STATUS_OK : STATUS_FAILED;
}

static void add_stage_times(bench_job *job, const char *name, const bench_report *of_stage)
{
    for (int i = 0; i < job->report.points.count; i++)
        ptoc_push(job->call->context, &job->report.points.items[i].stages,
                  (ptoc_stage_time){.name = name, .time_us = of_stage->points.items[i].time_us});
}

/* A device cannot say where a call's time went, so there each stage is also built and timed alone. */
static bool time_stages_alone(bench_job *job, ptoc_device *device)
{
    const ptoc_graph *graph = job->module->graph;
    if (graph->stages.count == 1) {
        add_stage_times(job, graph->stages.items[0]->name, &job->report);
        return true;
    }
    ptoc_foreach (stage, &graph->stages) {
        build_settings alone = job->settings;
        alone.last_stage = (*stage)->name;
        alone.is_stage_alone = true;
        ptoc_module *module = parse_source(&alone, job->file);
        bench_report report;
        if (!module || !build_and_bench(&alone, device, module, &job->request, &report))
            return false;
        add_stage_times(job, (*stage)->name, &report);
    }
    return true;
}

static exit_status time_program(ptoc_device *device, void *user)
{
    bench_job *job = user;
    const bool has_stages = job->module->level == PTOC_LEVEL_GRAPH;
    const exit_status status = read_request(job, job->module);
    if (status != STATUS_OK)
        return status;
    const bool is_timed = build_and_bench(&job->settings, device, job->module, &job->request, &job->report) &&
                          (!device->npu || !has_stages || time_stages_alone(job, device));
    return is_timed ? STATUS_OK : STATUS_FAILED;
}

static exit_status read_job(const invocation *call, bench_job *job)
{
    const char *path = call->operands.items[0];
    if (is_cpp_path(path))
        return usage_error(call, "build %s with --time and call it; or, if ptoc emitted it, time its kernel.so", path);
    const bool has_source = !is_library(path);
    job->kernel_path = has_source ? call->options[OPTION_KERNEL].text : path;
    exit_status status = read_settings(call, &job->settings);
    if (status != STATUS_OK)
        return status;
    if (job->kernel_path) {
        const uint64_t refused =
            has_source ? PROGRAM_OPTIONS & ~(SOURCE_OPTIONS | PART_OPTIONS) : PROGRAM_OPTIONS | TAKES(KERNEL);
        status = refuse_options(call, refused, "a kernel that is already built");
        status = status ? status : accept_kernel_file(&job->settings, job->kernel_path);
    } else {
        status = choose_target(&job->settings);
    }
    if (status != STATUS_OK || !has_source)
        return status;
    job->settings.skips_weights = true;
    job->settings.before_pass = watch_for_shared_code;
    job->settings.pass_user = &job->shared;
    job->file = read_program(&job->settings, path);
    job->module = job->file ? parse_source(&job->settings, job->file) : NULL;
    if (job->module && !has_suffix(path, ".ir"))
        job->origins = read_origins(&job->file->source, job->module);
    if (job->module && !differentiate_module(&job->settings, job->module))
        return STATUS_FAILED;
    return job->module ? STATUS_OK : STATUS_FAILED;
}

static exit_status check_trace_path(const bench_job *job, const char *path)
{
    const invocation *call = job->call;
    if (job->settings.target == PTOC_TARGET_NPU)
        return usage_error(call, "--trace comes from the cycle model, and needs --target sim");
    if (strcmp(path, "-") == 0)
        return usage_error(call, "--trace needs a file, as standard output has the times");
    return protect_inputs(call, OPTION_TRACE, 0);
}

static exit_status bench(const invocation *call)
{
    const char *trace_path = call->options[OPTION_TRACE].text;
    ptoc_text trace = {.context = call->context};
    bench_job job = {.call = call,
                     .request = {.blocks = (int)call->options[OPTION_BLOCKS].number,
                                 .seed = (uint64_t)call->options[OPTION_SEED].number,
                                 .trace = trace_path ? &trace : NULL,
                                 .by_line = true,
                                 .on_progress = show_progress}};
    exit_status status;
    if ((status = read_job(call, &job)) || (trace_path && (status = check_trace_path(&job, trace_path))) ||
        (status = with_device(&job.settings, job.kernel_path ? time_built_kernel : time_program, &job)))
        return status;
    show_progress("");
    job.report.origins = job.origins;
    job.report.shared = &job.shared;
    if (trace_path && !write_text(trace_path, &trace))
        return STATUS_FAILED;
    if (has_option(call, OPTION_JSON))
        print_json(bench_json(&job.report));
    else
        print_bench_report(&job.report);
    return STATUS_OK;
}

const command bench_command = {
    .name = "bench",
    .synopsis = "FILE|kernel.so [NAME=FILE | NAME=NUMBER | FILE]... [OPTION...]",
    .summary = "Time each stage, layer and line, and say what bounds it",
    .options = BUILD_OPTIONS | TAKES(KERNEL) | TAKES(AT) | TAKES(BLOCKS) | TAKES(SEED) | TAKES(TRACE) | TAKES(JSON),
    .least_operands = 1,
    .most_operands = INT_MAX,
    .run = bench,
};
