#include "tools/lib/driver/driver.h"

#include "backend/backend.h"
#include "backend/toolchain/checksum.h"
#include "ir/schedule/schedule_file.h"
#include "ir/support/plain_text.h"
#include "ir/target/chip_reader.h"
#include "passes/graph/extract.h"
#include "passes/manager/pass_manager.h"
#include "ptoc/frontend.h"
#include "runtime/device/device.h"
#include "tools/lib/driver/import.h"
#include "tools/lib/driver/resources.h"
#include "tools/lib/driver/weights.h"
#include "tools/lib/support/files.h"
#include "tools/lib/support/progress.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

const ptoc_chip *load_chip(ptoc_context *context, const char *name_or_path)
{
    ptoc_chip *chip = ptoc_new(context, ptoc_chip);
    return ptoc_load_chip(context, name_or_path, chip) ? chip : NULL;
}

ptoc_toolchain find_toolchain(const invocation *call)
{
    ptoc_toolchain_arguments arguments = {
        .cann = call->options[OPTION_CANN].text,
        .pto_lib = call->options[OPTION_PTO_LIB].text,
        .pto_include = call->options[OPTION_PTO_INCLUDE].text,
        .pto_repo = call->options[OPTION_PTO_REPO].text,
        .python = call->options[OPTION_PYTHON].text,
        .cxx = call->options[OPTION_CXX].text,
    };
    return ptoc_find_toolchain(call->context, &arguments);
}

ptoc_target asked_target(const invocation *call)
{
    if (has_choice(call, OPTION_TARGET, "npu"))
        return PTOC_TARGET_NPU;
    return has_choice(call, OPTION_TARGET, "sim") ? PTOC_TARGET_SIM : PTOC_TARGET_AUTO;
}

static bool read_schedule(ptoc_context *context, const char *path, ptoc_schedule *schedule)
{
    const source_file *file = read_plain_text(context, path);
    return file && ptoc_read_schedule(context, &file->source, schedule);
}

exit_status read_settings(const invocation *call, build_settings *settings)
{
    ptoc_context *context = call->context;
    *settings = (build_settings){
        .context = context,
        .call = call,
        .options.schedule = ptoc_new(context, ptoc_schedule),
        .options.fuse_all = has_option(call, OPTION_FUSE),
        .options.single_launch = has_choice(call, OPTION_COMPOSE, "single"),
        .options.no_l2_bypass = has_option(call, OPTION_NO_L2_BYPASS),
        .options.is_batch_invariant = has_option(call, OPTION_BATCH_INVARIANT),
        .options.cautious = has_option(call, OPTION_CAUTIOUS),
        .last_stage = call->options[has_option(call, OPTION_STAGE) ? OPTION_STAGE : OPTION_THROUGH].text,
        .is_stage_alone = has_option(call, OPTION_STAGE),
        .options.no_fusion = has_option(call, OPTION_NO_FUSE),
        .target = asked_target(call),
        .toolchain = find_toolchain(call),
        .weights = call->options[OPTION_WEIGHTS].text,
        .flag_set = call->options[OPTION_BISHENG_FLAGS].text,
        .chip_was_named = has_option(call, OPTION_CHIP),
        .print_debug = has_option(call, OPTION_PRINT_DEBUG),
        .verbose = has_option(call, OPTION_VERBOSE),
        .explains = has_option(call, OPTION_EXPLAIN),
    };
    if ((settings->is_stage_alone && refuse_options(call, TAKES(THROUGH), "a stage alone")) ||
        (settings->options.no_fusion && refuse_options(call, TAKES(FUSE), "a build with --no-fuse")) ||
        (is_cpp_path(call->operands.items[0]) &&
         refuse_options(call, PART_OPTIONS | TAKES(NO_FUSE) | TAKES(CAUTIOUS) | TAKES(BATCH_INVARIANT), "a C++ file")))
        return STATUS_USAGE;
    /* For C++, -D defines a macro. */
    if (!is_cpp_path(call->operands.items[0]) && read_sizes(call, OPTION_DEFINE, &settings->defines) != STATUS_OK)
        return STATUS_USAGE;
    ptoc_foreach (path, &call->options[OPTION_LOAD_PASS].all)
        if (ptoc_check_library(context, *path) == PTOC_LIBRARY_BAD ||
            !ptoc_load_plugin(context, &settings->options, *path))
            return STATUS_FAILED;
    const char *schedule = call->options[OPTION_SCHEDULE].text;
    if (schedule && !read_schedule(context, schedule, settings->options.schedule))
        return STATUS_FAILED;
    if (schedule && is_cpp_path(call->operands.items[0]))
        ptoc_warning(context, (ptoc_location){0}, "%s is ignored, as a C++ file is already tiled", schedule);
    const char *chip = call->options[OPTION_CHIP].text;
    settings->options.chip = load_chip(context, chip ? chip : PTOC_DEFAULT_CHIP);
    return settings->options.chip ? check_importer(settings) : STATUS_FAILED;
}

/* Cross-compiling needs no device, so finding none is no error. */
static void take_chip_from_device(build_settings *settings)
{
    ptoc_device *device = ptoc_new(settings->context, ptoc_device);
    if (!ptoc_device_open(device, &(ptoc_device_options){.npu = true, .cann = settings->toolchain.cann.value}))
        return;
    ptoc_device_close(device);
    const char *name = ptoc_chip_for_soc(settings->context, device->soc);
    const ptoc_chip *chip = name ? load_chip(settings->context, name) : NULL;
    if (chip)
        settings->options.chip = chip;
    else
        ptoc_warning(settings->context, (ptoc_location){0}, "the NPU, an %s, is not supported; building for %s",
                     device->soc, settings->options.chip->name);
}

exit_status choose_target(build_settings *settings)
{
    const char *reason;
    settings->target = ptoc_choose_target(settings->context, &settings->toolchain, settings->target, &reason);
    if (reason)
        fprintf(stderr, "%s\n", reason);
    if (settings->target == PTOC_TARGET_SIM)
        return STATUS_OK;
    if (!ptoc_preflight(settings->context, &settings->toolchain, PTOC_TARGET_NPU))
        return STATUS_MISSING;
    if (!settings->chip_was_named)
        take_chip_from_device(settings);
    return STATUS_OK;
}

const source_file *read_source(ptoc_context *context, const char *path)
{
    struct stat status;
    if (stat(path, &status) == 0 && status.st_size > PTOC_MAX_SOURCE_BYTES) {
        fail(context, "%s is larger than the limit of %d MiB", path, PTOC_MAX_SOURCE_BYTES >> 20);
        return NULL;
    }
    if (access(path, R_OK) == 0 && is_library(path)) {
        fail(context, "%s is a compiled library, and text is needed here", path);
        return NULL;
    }
    source_file *file = ptoc_new(context, source_file);
    file->source.path = path;
    file->source.text = ptoc_read_whole_file(context, path, &file->length);
    return file->source.text ? file : NULL;
}

const source_file *read_plain_text(ptoc_context *context, const char *path)
{
    const source_file *saved = read_source(context, path);
    const ptoc_source *plain = saved ? ptoc_plain_text(context, &saved->source, saved->length) : NULL;
    if (!plain)
        return NULL;
    source_file *file = ptoc_new(context, source_file);
    *file = (source_file){*plain, strlen(plain->text)};
    return file;
}

static ptoc_module *parse_ir(const build_settings *settings, const source_file *file)
{
    if (settings->defines.count > 0) {
        fail(settings->context, "-D sets the dims of a program, and %s is IR", file->source.path);
        return NULL;
    }
    ptoc_module *module = ptoc_parse_module(settings->context, &file->source);
    return module && ptoc_verify(module) ? module : NULL;
}

ptoc_module *parse_whole_source(const build_settings *settings, const source_file *file)
{
    if (has_suffix(file->source.path, ".ir"))
        return parse_ir(settings, file);
    int count = settings->defines.count;
    ptoc_override *overrides = ptoc_new_array(settings->context, ptoc_override, count);
    for (int i = 0; i < count; i++)
        overrides[i] = (ptoc_override){settings->defines.items[i].name, settings->defines.items[i].value};
    ptoc_module *module = ptoc_parse_program(settings->context, &file->source, file->length, count, overrides);
    if (module && file->model)
        ptoc_complete_onnx_module(module, file->model);
    return module && attach_weights(module, &file->weights) ? module : NULL;
}

static ptoc_module *take_part(const build_settings *settings, ptoc_module *module)
{
    if (module->level != PTOC_LEVEL_GRAPH) {
        fail(settings->context, "%s IR cannot be taken apart into stages", ptoc_level_name(module->level));
        return NULL;
    }
    if (!ptoc_run_pipeline(module, &settings->options, NULL, "decompose"))
        return NULL;
    ptoc_text names = {.context = settings->context};
    ptoc_foreach (stage, &module->graph->stages) {
        if (strcmp((*stage)->name, settings->last_stage) == 0)
            return (settings->is_stage_alone ? ptoc_extract_stage : ptoc_extract_prefix)(module, *stage);
        ptoc_print(&names, "%s%s", names.length ? ", " : "", (*stage)->name);
    }
    fail(settings->context, "%s has no stage '%s'; it has %s", module->name, settings->last_stage,
         ptoc_text_string(&names));
    return NULL;
}

ptoc_module *parse_source(const build_settings *settings, const source_file *file)
{
    ptoc_module *module = parse_whole_source(settings, file);
    if (module && module->graph && settings->options.no_fusion)
        ptoc_foreach (stage, &module->graph->stages)
            (*stage)->fuse_with_next = false;
    return module && settings->last_stage ? take_part(settings, module) : module;
}

ptoc_module *load_module(const build_settings *settings, const char *path)
{
    const source_file *file = read_program(settings, path);
    return file ? parse_source(settings, file) : NULL;
}

typedef struct {
    const build_settings *settings;
    ptoc_module *module;
    const ptoc_options *options;
    const char *after, *before; /* names of passes, or NULL for the ends of the pipeline */
} pass_run;

static void announce_pass(const ptoc_passes *pipeline, int index, void *user)
{
    const pass_run *run = user;
    const ptoc_pass *pass = pipeline->items[index];
    set_activity("compiling %.24s: pass %d of %d, %s", run->module->name, index + 1, pipeline->count, pass->name);
    if (run->settings->before_pass)
        run->settings->before_pass(run->settings->pass_user, pass, run->module);
}

static bool run_each_pass(ptoc_context *context, void *user)
{
    (void)context;
    const pass_run *run = user;
    const ptoc_pipeline_part part = {
        .after = run->after, .before = run->before, .on_pass = announce_pass, .user = user};
    return ptoc_run_pipeline_part(run->module, run->options, &part);
}

static bool run_passes(const build_settings *settings, ptoc_module *module, const ptoc_options *options,
                       const char *after, const char *before)
{
    return with_progress(module->context, run_each_pass, &(pass_run){settings, module, options, after, before});
}

static bool run_remaining_passes(const build_settings *settings, ptoc_module *module)
{
    ptoc_options options = settings->options;
    if (module->level != PTOC_LEVEL_TILE) {
        ptoc_text explanation = {.context = settings->context};
        options.explanation = settings->explains ? &explanation : NULL;
        bool is_lowered = run_passes(settings, module, &options, module->loops ? "bufferize" : NULL, NULL);
        if (explanation.length)
            show_progress("");
        fputs(ptoc_text_string(&explanation), stderr);
        if (is_lowered && settings->explains)
            ptoc_foreach (tensor, &module->tensors)
                warn_if_quadratic(module, *tensor);
        return is_lowered;
    }
    /* Once allocated, tile IR is taken as it stands, faults and all. */
    return module->program->workspace_bytes || run_passes(settings, module, &options, "tile", NULL);
}

bool differentiate_module(const build_settings *settings, ptoc_module *module)
{
    return module->level != PTOC_LEVEL_GRAPH || !module->graph ||
           ptoc_run_pass(ptoc_find_pass("differentiate"), module, &settings->options);
}

bool schedule_module(const build_settings *settings, ptoc_module *module)
{
    return run_passes(settings, module, &settings->options, module->loops ? "bufferize" : NULL, "tile") &&
           ptoc_check_schedule_fits(settings->context, settings->options.schedule,
                                    settings->last_stage ? NULL : module->name);
}

bool lower_module(const build_settings *settings, ptoc_module *module)
{
    return run_remaining_passes(settings, module) &&
           ptoc_check_schedule_fits(settings->context, settings->options.schedule,
                                    settings->last_stage ? NULL : module->name);
}

ptoc_cpp_build cpp_build_for(const build_settings *settings)
{
    return (ptoc_cpp_build){
        .target = settings->target,
        .toolchain = &settings->toolchain,
        .chip = settings->options.chip,
        .flag_set = settings->flag_set,
        .print_debug = settings->print_debug,
        .verbose = settings->verbose,
    };
}

typedef struct {
    const build_settings *settings;
    ptoc_module *module;
    const char *path;
} kernel_build;

static bool lower_and_generate(ptoc_context *context, void *user)
{
    (void)context;
    const kernel_build *job = user;
    const build_settings *settings = job->settings;
    ptoc_module *module = job->module;
    const char *path = job->path;
    if (!lower_module(settings, module))
        return false;
    set_activity("compiling %.24s: generating code", module->name);
    if (settings->target == PTOC_TARGET_SIM && !ptoc_simulated_pto_lib(&settings->toolchain, settings->target))
        return ptoc_build_sim_library(module, path);

    ptoc_text text = {.context = settings->context};
    if (!ptoc_emit_cpp(&text, module))
        return false;
    ptoc_cpp_build build = cpp_build_for(settings);
    build.source = (ptoc_source){ptoc_format(settings->context, "%s.cpp", module->name), ptoc_text_string(&text)};
    build.generated = true;
    build.chip = &module->program->chip;
    build.output = path;
    return ptoc_build_cpp(settings->context, &build);
}

bool build_kernel(const build_settings *settings, ptoc_module *module, const char *path)
{
    return with_progress(settings->context, lower_and_generate, &(kernel_build){settings, module, path});
}
