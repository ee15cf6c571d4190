#include "tools/lib/driver/import.h"

#include "tools/lib/driver/children.h"
#include "tools/lib/driver/weights.h"
#include "tools/lib/report/folder.h"
#include "tools/lib/support/files.h"
#include "tools/lib/support/progress.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { PYTHON_SECONDS = 3600 };

static bool read_range(ptoc_context *context, const char *text, ptoc_onnx_range *range)
{
    size_t length = strcspn(text, "=");
    char *end = NULL;
    range->name = ptoc_copy_string(context, text, length);
    if (!length || !text[length] || !isdigit((unsigned char)text[length + 1]))
        return false;
    range->min = strtoll(text + length + 1, &end, 10);
    if (strncmp(end, "..", 2) != 0 || !isdigit((unsigned char)end[2]))
        return false;
    range->max = strtoll(end + 2, &end, 10);
    return !*end && range->min >= 0 && range->min <= range->max && range->max <= INT32_MAX;
}

static exit_status check_pytorch(const build_settings *settings)
{
    const ptoc_setting *python = &settings->toolchain.python;
    ptoc_command probe = {0};
    ptoc_add_words(settings->context, &probe, python->value, "-c",
                   "import importlib.util, sys; sys.exit(not importlib.util.find_spec('torch'))");
    if (python->problem)
        fail(settings->context, "%s", python->problem);
    else if (ptoc_run_command(settings->context, &probe, PYTHON_SECONDS).failure)
        fail(settings->context, "%s has no PyTorch; install it, or name another Python with --python or PTO_PYTHON",
             python->value);
    else
        return STATUS_OK;
    return STATUS_MISSING;
}

exit_status check_importer(const build_settings *settings)
{
    const invocation *call = settings->call;
    bool is_python = has_suffix(call->operands.items[0], ".py"), is_onnx = has_suffix(call->operands.items[0], ".onnx");
    if ((!is_python && refuse_options(call, TAKES(MODULE) | TAKES(INPUT), "anything but a Python file")) ||
        (is_python || is_onnx ? refuse_options(call, TAKES(WEIGHTS), "a model, which has its own")
                              : refuse_options(call, TAKES(RANGE), "anything but an imported model")))
        return STATUS_USAGE;
    ptoc_foreach (text, &call->options[OPTION_RANGE].all)
        if (!read_range(call->context, *text, &(ptoc_onnx_range){0}))
            return usage_error(call, "--range takes a dim and its bounds, such as M=1..4096, not '%s'", *text);
    return is_python ? check_pytorch(settings) : STATUS_OK;
}

static bool import_onnx(const build_settings *settings, source_file *file)
{
    ptoc_context *context = settings->context;
    ptoc_onnx_request request = {.path = file->source.path, .skips_weights = settings->skips_weights};
    ptoc_foreach (text, &settings->call->options[OPTION_RANGE].all) {
        ptoc_onnx_range range = {0};
        read_range(context, *text, &range);
        ptoc_push(context, &request.ranges, range);
    }
    ptoc_foreach (size, &settings->defines)
        ptoc_push(context, &request.ranges, (ptoc_onnx_range){size->name, size->value, size->value});
    if (!(request.bytes = ptoc_read_whole_file(context, request.path, &request.size)) ||
        !(file->model = ptoc_import_onnx(context, &request)))
        return false;
    file->source.text = ptoc_text_string(&file->model->program);
    file->length = file->model->program.length;
    return true;
}

bool python_command(const build_settings *settings, const char *module, ptoc_command *line)
{
    const char *folder = ptoc_installed_path(settings->context, "share/ptoc/python");
    if (folder)
        ptoc_add_words(
            settings->context, line, settings->toolchain.python.value, "-B", "-c",
            "import runpy, sys; sys.path[0] = sys.argv.pop(1); runpy.run_module(sys.argv.pop(1), run_name='__main__')",
            folder, module);
    return folder != NULL;
}

/* What the model itself prints is shown only if it fails. */
static bool run_on_model(const build_settings *settings, const char *model, const char *action, const char *path)
{
    ptoc_context *context = settings->context;
    ptoc_command line = {0};
    if (!python_command(settings, "ptoc._model_file", &line))
        return false;
    pass_on_options(settings->call, TAKES(RANGE) | TAKES(MODULE) | TAKES(INPUT), &line);
    ptoc_foreach (size, &settings->defines)
        ptoc_add_words(context, &line, "-D", ptoc_format(context, "%s=%lld", size->name, (long long)size->value));
    if (settings->skips_weights)
        ptoc_add_words(context, &line, "--skip-weights");
    ptoc_add_words(context, &line, "--", action, model, path);
    ptoc_outcome outcome = run_child(context, line, NULL, PYTHON_SECONDS);
    const char *reason = *outcome.output ? outcome.output : outcome.failure;
    if (outcome.failure)
        fail(context, "cannot %s %s: %.*s", action, model, (int)strlen(reason) - has_suffix(reason, "\n"), reason);
    return !outcome.failure;
}

typedef struct {
    const build_settings *settings;
    source_file *file;
} model_import;

static bool import_into(const char *folder, void *user)
{
    const model_import *job = user;
    ptoc_context *context = job->settings->context;
    source_file *file = job->file;
    const char *program = ptoc_format(context, "%s/model.pto", folder);
    return run_on_model(job->settings, file->source.path, "import", program) &&
           (file->source.text = ptoc_read_whole_file(context, program, &file->length)) &&
           read_weights(context, weights_beside(context, program), &file->weights);
}

static bool import_model(ptoc_context *context, void *user)
{
    model_import *job = user;
    const char *path = job->file->source.path;
    set_activity("importing %s", base_name(path));
    return has_suffix(path, ".py") ? with_scratch_folder(context, import_into, job)
                                   : import_onnx(job->settings, job->file);
}

const source_file *read_program(const build_settings *settings, const char *path)
{
    ptoc_context *context = settings->context;
    source_file *file = ptoc_new(context, source_file);
    file->source.path = path;
    if (has_suffix(path, ".onnx") || has_suffix(path, ".py"))
        return with_progress(context, import_model, &(model_import){settings, file}) ? file : NULL;
    const source_file *text = (has_suffix(path, ".ir") ? read_plain_text : read_source)(context, path);
    const char *weights = settings->weights;
    if (text)
        *file = *text;
    return text && (!weights || read_weights(context, weights, &file->weights)) ? file : NULL;
}

typedef struct {
    const build_settings *settings;
    const source_file *file;
    original_check *check;
} comparison_job;

static bool compare_in(const char *folder, void *user)
{
    const comparison_job *job = user;
    ptoc_context *context = job->settings->context;
    const char *path = ptoc_format(context, "%s/kernel.so", folder);
    build_settings simulated = *job->settings;
    simulated.target = PTOC_TARGET_SIM;
    ptoc_module *module = parse_source(&simulated, job->file);
    if (!module || !build_kernel(&simulated, module, path))
        return false;
    if (!run_on_model(job->settings, job->file->source.path, "compare", path))
        return false;
    json_t *verdict = json_load_file(ptoc_format(context, "%s/kernel.json", folder), 0, NULL);
    const json_t *error = json_object_get(verdict, "worst_error");
    *job->check = (original_check){json_is_true(json_object_get(verdict, "passed")),
                                   json_is_number(error) ? json_number_value(error) : INFINITY,
                                   ptoc_format(context, "%s", text_at(verdict, "message"))};
    json_decref(verdict);
    return true;
}

bool compare_with_original(const build_settings *settings, const source_file *file, original_check *check)
{
    return with_scratch_folder(settings->context, compare_in, &(comparison_job){settings, file, check});
}
