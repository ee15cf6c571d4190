/* `ptoc pipeline`: the run directory, the plan, and the verdict. */
#include "tools/lib/pipeline/run.h"

#include "backend/toolchain/pto_isa.h"
#include "frontend/writer/identifiers.h"
#include "tools/lib/driver/import.h"
#include "tools/lib/support/console.h"
#include "tools/lib/support/files.h"
#include "tools/ptoc/commands.h"

#include <dirent.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* For a part of the toolchain, which is too large to read. */
static uint64_t hashed_with_age(uint64_t hash, const char *path)
{
    struct stat status = {0};
    stat(path, &status);
    return hashed(hashed(hash, &status.st_mtim, sizeof status.st_mtim), &status.st_size, sizeof status.st_size);
}

/* Of all that a step's result depends on and that its command does not show. */
static const char *fingerprint(const pipeline_run *run)
{
    uint64_t hash = hashed(EMPTY_HASH, run->program.text.data, run->program.text.length);
    ptoc_foreach (weight, &run->program.weights)
        hash = hashed(hash, weight->data.bytes, byte_count(&weight->data));
    hash = hashed(hash, run->settings.options.chip, sizeof(ptoc_chip));
    ptoc_foreach (size, &run->settings.defines)
        hash = hashed(hashed(hash, size->name, strlen(size->name)), &size->value, sizeof size->value);
    hash = hashed(hash, &run->settings.target, sizeof run->settings.target);
    /* A model's own file is built or validated too, and may change where its program does not. */
    hash = hashed_file(hash, run->call->operands.items[0]);
    ptoc_foreach (plugin, &run->call->options[OPTION_LOAD_PASS].all)
        hash = hashed_file(hash, *plugin);
    if (run->settings.flag_set)
        hash = hashed_file(hash, run->settings.flag_set);
    hash = hashed_with_age(hash, "/proc/self/exe");
    const ptoc_toolchain *toolchain = &run->settings.toolchain;
    if (run->settings.target == PTOC_TARGET_NPU) {
        hash = hashed_with_age(hash, toolchain->bisheng.value);
        hash =
            hashed_with_age(hash, ptoc_format(run->context, "%s/include/pto/pto-inst.hpp", toolchain->pto_lib.value));
    }
    return ptoc_format(run->context, "%016" PRIx64, hash);
}

/* Only names that a run gives, since people keep their own files here too. */
static void remove_matching(const pipeline_run *run, const char *folder, const char *const *patterns)
{
    DIR *listing = opendir(path_in(run, folder));
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        for (const char *const *pattern = patterns; *pattern; pattern++)
            if (fnmatch(*pattern, entry->d_name, 0) == 0)
                unlink(path_in(run, ptoc_format(run->context, "%s/%s", folder, entry->d_name)));
    if (listing)
        closedir(listing);
}

static void remove_reports(const pipeline_run *run)
{
    remove_matching(run, "reports",
                    (const char *const[]){"report.md", "report.html", "junit.xml", "benchmarks.json", "latency.png",
                                          "stages.png", "fusion.png", "accuracy.png", "roofline.png", NULL});
}

static void take_up_earlier_run(pipeline_run *run, const json_t *earlier)
{
    const char *print = fingerprint(run);
    json_object_set_new(run->index, "fingerprint", json_string(print));
    if (has_text(earlier, "fingerprint", print)) {
        run->earlier = json_object_get(earlier, "steps");
        return;
    }
    remove_matching(run, "src",
                    (const char *const[]){"kernel_*.so", "kernel_*.cpp", "kernel_*.safetensors", "validation_*.py",
                                          "benchmark_*.py", NULL});
    remove_matching(run, "ref", (const char *const[]){"spec_*.json", "schedule_chain.txt", "schedule_fused.txt", NULL});
    remove_matching(run, "reports", (const char *const[]){"trace.json", NULL});
}

static bool preflight(pipeline_run *run)
{
    build_settings *settings = &run->settings;
    const char *reason;
    if (ptoc_choose_target(run->context, &settings->toolchain, settings->target, &reason) == PTOC_TARGET_NPU &&
        !ptoc_fetch_pto_isa(run->context, &settings->toolchain))
        run->status = STATUS_MISSING;
    else
        run->status = choose_target(settings);
    json_object_set_new(run->index, "target", json_string(settings->target == PTOC_TARGET_NPU ? "npu" : "sim"));
    json_object_set_new(run->index, "chip", json_text(settings->options.chip->name));
    return run->status == STATUS_OK;
}

static bool write_plan(pipeline_run *run)
{
    ptoc_context *context = run->context;
    json_t *plan = plan_json(run->plan);
    json_object_set_new(run->index, "plan", plan);
    run->stage_stems = ptoc_new_array(context, const char *, run->plan->stages.count);
    bool is_written = write_program_copy(&run->program, run->folder) &&
                      write_json_in(context, run->folder, "ref/stage_plan.json", plan);
    for (int i = 0; is_written && i < run->plan->stages.count; i++) {
        run->stage_stems[i] = pto_claim_identifier(context, &run->file_stems, run->plan->stages.items[i].stage->name);
        json_t *spec = json_pack("{ss sO sO}", "schema_version", "stage_spec_v1", "shape_contract",
                                 json_object_get(plan, "shape_contract"), "stage",
                                 json_array_get(json_object_get(plan, "stages"), (size_t)i));
        is_written =
            write_json_in(context, run->folder, ptoc_format(context, "ref/spec_%s.json", run->stage_stems[i]), spec);
        json_decref(spec);
    }
    const char *path = run->call->operands.items[0],
               *copy = path_in(run, ptoc_format(context, "ref/%s", base_name(path)));
    return is_written && (!has_suffix(path, ".py") || is_same_file(path, copy) || copy_file(context, path, copy));
}

static bool plan(pipeline_run *run, const json_t *earlier)
{
    const invocation *call = run->call;
    if (!(run->file = read_program(&run->settings, call->operands.items[0])))
        return false;
    ptoc_module *module = parse_source(&run->settings, run->file);
    if (!module)
        return false;
    if (module->level != PTOC_LEVEL_GRAPH)
        fail(run->context, "a pipeline needs a program, and %s is loop or tile IR", call->operands.items[0]);
    else
        run->plan = plan_stages(module, &run->settings.options);
    if (!run->plan || (run->status = read_points(call, module, &run->points)))
        return false;
    json_object_set_new(run->index, "kernel", json_text(module->name));
    run->program = copy_program(call, run->file, module, "ref/");
    take_up_earlier_run(run, earlier);
    return write_plan(run);
}

static const char *verdict_of(const pipeline_run *run)
{
    if (run->status != STATUS_OK)
        return "failed";
    foreach_json (record, json_object_get(run->index, "steps"))
        if (has_text(record, "status", "incomplete"))
            return "incomplete";
    return json_object_get(run->index, "best") ? "passed" : "needs_confirmation";
}

typedef struct {
    pipeline_run *run;
    const json_t *earlier;
    ptoc_text errors;
} pipeline_job;

static bool run_all_steps(ptoc_context *context, void *user)
{
    (void)context;
    pipeline_job *job = user;
    pipeline_run *run = job->run;
    if (run->status != STATUS_OK || !preflight(run)) {
        record_own_step(run, "preflight", ptoc_text_string(&job->errors));
        return true;
    }
    record_own_step(run, "preflight", NULL);
    bool is_planned = plan(run, job->earlier);
    record_own_step(run, "plan", is_planned ? NULL : ptoc_text_string(&job->errors));
    if (!is_planned || (run->plan->has_assumed_dims && !has_option(run->call, OPTION_ACCEPT_ASSUMED)))
        return true;
    if (!write_scripts(run) || (!run->earlier && !(save_index(run) && write_readme(run))))
        return false;
    make_kernels(run);
    return true;
}

static void conclude(pipeline_run *run)
{
    const char *verdict = verdict_of(run);
    json_object_set_new(run->index, "status", json_string(verdict));
    show_progress("writing the report");
    bool is_written = save_index(run) && write_readme(run) && write_junit(run) && write_reports(run);
    show_progress("");
    if (has_option(run->call, OPTION_JSON))
        print_json(json_incref(run->index));
    if (run->status == STATUS_OK && (!is_written || strcmp(verdict, "passed") != 0))
        run->status = STATUS_FAILED;
    if (strcmp(verdict, "needs_confirmation") == 0)
        fail(run->context, "some dims are assumed; read %s/README.md, then set them or pass --accept-assumed",
             run->folder);
    else if (run->status != STATUS_OK)
        fail(run->context, "the pipeline did not pass; %s/README.md says why", run->folder);
    else if (!has_option(run->call, OPTION_JSON))
        printf("passed: %s/%s; see %s/README.md\n", run->folder, text_at(json_object_get(run->index, "best"), "path"),
               run->folder);
}

static json_t *start_index(const invocation *call)
{
    ptoc_command line = ptoc_line(call->context, "pipeline", call->operands.items[0]);
    pass_on_options(call, call->command->options & ~TAKES(JSON), &line);
    json_t *index = new_index(&run_format);
    json_object_update_new(index, json_pack("{ss so so s[]}", "status", "interrupted", "kernel",
                                            json_text(base_name(call->operands.items[0])), "command",
                                            json_text(ptoc_quote_command(call->context, &line)), "steps"));
    return index;
}

static bool make_run_directory(const pipeline_run *run, const json_t *earlier)
{
    return make_folders(run->context, run->folder) && (earlier || save_index(run)) &&
           make_folders(run->context, path_in(run, "ref")) && make_folders(run->context, path_in(run, "src")) &&
           make_folders(run->context, path_in(run, "reports"));
}

static exit_status pipeline(const invocation *call)
{
    pipeline_run run = {call, call->context, call->options[OPTION_OUTPUT].text};
    if (!run.folder)
        return usage_error(call, "name a run directory with -o");
    pipeline_job job = {&run, .errors.context = call->context};
    copy_errors_to(&job.errors);
    run.status = read_settings(call, &run.settings);
    if (run.status == STATUS_USAGE || !may_fill_folder(run.context, run.folder, &run_format)) {
        copy_errors_to(NULL);
        return run.status == STATUS_USAGE ? STATUS_USAGE : STATUS_FAILED;
    }
    json_t *earlier = json_load_file(path_in(&run, run_format.index), 0, NULL);
    job.earlier = earlier;
    run.index = start_index(call);
    if (make_run_directory(&run, earlier)) {
        remove_reports(&run);
        if (!ptoc_guard(run.context, run_all_steps, &job))
            record_own_step(&run, "write the run directory", ptoc_text_string(&job.errors));
        conclude(&run);
    } else {
        run.status = STATUS_FAILED;
    }
    copy_errors_to(NULL);
    json_decref(run.index);
    json_decref(earlier);
    return run.status;
}

const command pipeline_command = {
    .name = "pipeline",
    .synopsis = "FILE.pto|model.py|model.onnx -o FOLDER [OPTION...]",
    .summary = "Build, validate, time, tune, compose and fuse, and write a report",
    .options = (BUILD_OPTIONS & ~(PART_OPTIONS | TAKES(CAUTIOUS) | TAKES(EXPLAIN) | TAKES(SCHEDULE) | TAKES(NO_FUSE) |
                                  TAKES(VERBOSE))) |
               TAKES(OUTPUT) | TAKES(AT) | TAKES(BUDGET) | TAKES(JOBS) | TAKES(LIMIT) | TAKES(SEED) | TAKES(TIMEOUT) |
               TAKES(ACCEPT_ASSUMED) | TAKES(MSPROF) | TAKES(NO_REPORT) | TAKES(NO_GRAPHS) | TAKES(JSON),
    .least_operands = 1,
    .most_operands = 1,
    .run = pipeline,
};
