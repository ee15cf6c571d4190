/* `ptoc FILE`: a kernel.so, or with --emit one of the texts on the way to it. */
#include "backend/backend.h"
#include "backend/toolchain/output.h"
#include "frontend/writer/writer.h"
#include "ir/schedule/schedule_file.h"
#include "runtime/sim/findings.h"
#include "tools/lib/driver/driver.h"
#include "tools/lib/driver/import.h"
#include "tools/lib/driver/plan.h"
#include "tools/lib/driver/weights.h"
#include "tools/lib/support/console.h"
#include "tools/lib/support/files.h"
#include "tools/ptoc/commands.h"

#include <string.h>

static bool emit_graph(const build_settings *settings, ptoc_module *module, ptoc_text *text)
{
    (void)settings;
    ptoc_print_module(text, module);
    return true;
}

static bool emit_loops(const build_settings *settings, ptoc_module *module, ptoc_text *text)
{
    if (module->level == PTOC_LEVEL_TILE)
        return !fail(settings->context, "--emit loops needs a program, and this is tile IR");
    if (!schedule_module(settings, module))
        return false;
    ptoc_print_module(text, module);
    return true;
}

static bool emit_tile(const build_settings *settings, ptoc_module *module, ptoc_text *text)
{
    if (!lower_module(settings, module))
        return false;
    ptoc_print_module(text, module);
    return true;
}

static bool emit_schedule(const build_settings *settings, ptoc_module *module, ptoc_text *text)
{
    if (!lower_module(settings, module))
        return false;
    ptoc_print_schedule(text, settings->options.schedule, module->name);
    return true;
}

static bool emit_cpp(const build_settings *settings, ptoc_module *module, ptoc_text *text)
{
    return lower_module(settings, module) && ptoc_emit_cpp(text, module);
}

static bool emit_llvm(const build_settings *settings, ptoc_module *module, ptoc_text *text)
{
    return lower_module(settings, module) && ptoc_emit_llvm(text, module);
}

static bool emit_stages(const build_settings *settings, ptoc_module *module, ptoc_text *text)
{
    const stage_plan *plan = plan_stages(module, &settings->options);
    if (!plan || !pto_check_can_be_written(module))
        return false;
    ptoc_print(text, "%s", plan->program);
    return true;
}

static bool emit_plan(const build_settings *settings, ptoc_module *module, ptoc_text *text)
{
    const stage_plan *plan = plan_stages(module, &settings->options);
    if (plan)
        write_plan_json(text, plan);
    return plan != NULL;
}

typedef struct {
    const char *kind;
    bool needs_graph;
    bool (*emit)(const build_settings *settings, ptoc_module *module, ptoc_text *text);
} emitter;

static const emitter emitters[] = {
    {"cpp", false, emit_cpp},      {"graph", true, emit_graph},       {"loops", false, emit_loops},
    {"tile", false, emit_tile},    {"llvm", false, emit_llvm},        {"plan", true, emit_plan},
    {"stages", true, emit_stages}, {"schedule", true, emit_schedule},
};

static exit_status emit_text(const invocation *call, const build_settings *settings)
{
    const char *path = call->operands.items[0];
    const emitter *chosen = emitters;
    while (chosen + 1 < emitters + PTOC_COUNT(emitters) && !has_choice(call, OPTION_EMIT, chosen->kind))
        chosen++;
    const source_file *file = read_program(settings, path);
    ptoc_text text = {.context = call->context};
    if (file && has_choice(call, OPTION_EMIT, "program")) {
        ptoc_print(&text, "%s", file->source.text);
        return write_text(call->options[OPTION_OUTPUT].text, &text) ? STATUS_OK : STATUS_FAILED;
    }
    ptoc_module *module = file ? parse_source(settings, file) : NULL;
    if (!module)
        return STATUS_FAILED;
    if (chosen->needs_graph && module->level != PTOC_LEVEL_GRAPH)
        return fail(call->context, "--emit %s needs a program, and %s is loop or tile IR", chosen->kind, path);
    bool written = chosen->emit(settings, module, &text) && write_text(call->options[OPTION_OUTPUT].text, &text);
    return written ? STATUS_OK : STATUS_FAILED;
}

static exit_status build_from_cpp(const invocation *call, build_settings *settings)
{
    ptoc_context *context = call->context;
    const source_file *file = read_plain_text(context, call->operands.items[0]);
    ptoc_cpp_traits traits;
    if (!file || !ptoc_read_cpp_traits(context, &file->source, &traits))
        return STATUS_FAILED;
    if (traits.chip && !has_option(call, OPTION_CHIP) && !(settings->options.chip = load_chip(context, traits.chip)))
        return STATUS_FAILED;
    if (settings->target != PTOC_TARGET_SIM && (has_option(call, OPTION_WARN) || has_option(call, OPTION_TIME)))
        return usage_error(call, "--warn and --time need --target sim");
    if (settings->target == PTOC_TARGET_SIM && !ptoc_preflight(context, &settings->toolchain, PTOC_TARGET_SIM))
        return STATUS_MISSING;

    ptoc_cpp_build build = cpp_build_for(settings);
    build.source = file->source;
    build.output = call->options[OPTION_OUTPUT].text;
    build.cores = has_choice(call, OPTION_CORES, "cube")     ? PTOC_CORES_CUBE
                  : has_choice(call, OPTION_CORES, "vector") ? PTOC_CORES_VECTOR
                  : has_choice(call, OPTION_CORES, "mixed")  ? PTOC_CORES_MIXED
                                                             : PTOC_CORES_UNKNOWN;
    build.is_timed = has_option(call, OPTION_TIME);
    build.warnings = 1U << PTOC_SIM_SUSPECT;
    ptoc_foreach (name, &call->options[OPTION_WARN].all)
        for (ptoc_sim_finding kind = PTOC_SIM_RACE; kind < PTOC_SIM_SUSPECT; kind++)
            build.warnings |= (unsigned)(strcmp(*name, ptoc_sim_finding_name(kind)) == 0) << kind;
    ptoc_foreach (definition, &call->options[OPTION_DEFINE].all)
        ptoc_push(context, &build.definitions, *definition);
    ptoc_foreach (folder, &call->options[OPTION_INCLUDE].all)
        ptoc_push(context, &build.includes, *folder);
    return ptoc_build_cpp(context, &build) ? STATUS_OK : STATUS_FAILED;
}

static exit_status build_from_module(const invocation *call, const build_settings *settings)
{
    ptoc_context *context = call->context;
    const char *path = call->options[OPTION_OUTPUT].text, *beside = weights_beside(context, path);
    ptoc_module *module = load_module(settings, call->operands.items[0]);
    if (!module)
        return STATUS_FAILED;
    stored_tensors weights = weights_of(module);
    const char *given = settings->weights;
    if (weights.count && ptoc_is_written_in_place(context, path)) {
        ptoc_warning(context, (ptoc_location){0}, "the weights are not written, as %s is no file to put them beside",
                     path);
        weights.count = 0;
    }
    if (!weights.count || (given && is_same_file(given, beside)))
        return build_kernel(settings, module, path) ? STATUS_OK : STATUS_FAILED;
    if (strcmp(beside, path) == 0)
        return usage_error(call, "the weights go to %s, so the kernel needs another name", beside);
    if (!may_replace_weights(context, beside))
        return STATUS_FAILED;
    /* Neither file is replaced unless both can be. */
    size_t size;
    const void *bytes = format_safetensors(context, &weights, &size);
    ptoc_draft draft;
    if (!ptoc_write_draft(context, beside, bytes, size, false, &draft))
        return STATUS_FAILED;
    if (build_kernel(settings, module, path))
        return ptoc_commit_draft(context, &draft) ? STATUS_OK : STATUS_FAILED;
    ptoc_discard_draft(&draft);
    return STATUS_FAILED;
}

static exit_status check_usage(const invocation *call)
{
    const char *input = call->operands.items[0], *output = call->options[OPTION_OUTPUT].text;
    bool emits = has_option(call, OPTION_EMIT);
    if (!emits && (!output || strcmp(output, "-") == 0))
        return usage_error(call, "name the kernel with -o kernel.so, or ask for text with --emit");
    /* A schedule may be brought up to date in place. */
    if (protect_inputs(call, OPTION_OUTPUT, has_choice(call, OPTION_EMIT, "schedule") ? TAKES(SCHEDULE) : 0))
        return STATUS_USAGE;
    if (emits && is_cpp_path(input))
        return usage_error(call, "--emit needs a program, and %s is C++", input);
    if (emits && has_option(call, OPTION_JSON) && !has_choice(call, OPTION_EMIT, "plan"))
        return usage_error(call, "--emit %s writes text, not JSON", call->options[OPTION_EMIT].text);
    if (!is_cpp_path(input) && (has_option(call, OPTION_CORES) || has_option(call, OPTION_INCLUDE)))
        return usage_error(call, "--cores and -I are only for C++ files");
    if (!is_cpp_path(input) && has_option(call, OPTION_WARN))
        return usage_error(call, "--warn is only for C++ files; a finding in a kernel that ptoc wrote is ptoc's fault");
    if (!is_cpp_path(input) && has_option(call, OPTION_TIME))
        return usage_error(call, "--time is only for C++ files; time %s with ptoc bench", input);
    return STATUS_OK;
}

static exit_status compile(const invocation *call)
{
    build_settings settings;
    exit_status status;
    if ((status = check_usage(call)) || (status = read_settings(call, &settings)))
        return status;
    if (has_option(call, OPTION_EMIT))
        return emit_text(call, &settings);
    if ((status = choose_target(&settings)))
        return status;
    status =
        is_cpp_path(call->operands.items[0]) ? build_from_cpp(call, &settings) : build_from_module(call, &settings);
    if (status == STATUS_OK && has_option(call, OPTION_JSON))
        print_json(json_pack("{s:i, s:o, s:s}", "version", 1, "output", json_text(call->options[OPTION_OUTPUT].text),
                             "target", settings.target == PTOC_TARGET_NPU ? "npu" : "sim"));
    return status;
}

const command compile_command = {
    .name = "compile",
    .synopsis = "FILE (-o kernel.so | --emit KIND [-o FILE]) [OPTION...]",
    .summary = "Compile a program (.pto), a model (.py, .onnx), IR (.ir) or PTO C++ (.cpp) for Ascend NPUs",
    .options = BUILD_OPTIONS | TAKES(OUTPUT) | TAKES(EMIT) | TAKES(JSON) | TAKES(CORES) | TAKES(WARN) | TAKES(TIME) |
               TAKES(INCLUDE),
    .least_operands = 1,
    .most_operands = 1,
    .is_default = true,
    .run = compile,
};
