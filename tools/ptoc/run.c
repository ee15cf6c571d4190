/* `ptoc run`: one launch, from tensor files to tensor files. */
#include "backend/toolchain/cleanup.h"
#include "backend/toolchain/output.h"
#include "tools/lib/driver/kernel.h"
#include "tools/lib/driver/points.h"
#include "tools/lib/driver/run_inputs.h"
#include "tools/lib/driver/weights.h"
#include "tools/lib/support/console.h"
#include "tools/lib/support/files.h"
#include "tools/ptoc/commands.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    const invocation *call;
    build_settings settings;
    ptoc_module *module; /* NULL where a kernel.so was given */
} run_job;

typedef struct {
    const char *name, *path;
    const tensor_data *data;
    ptoc_draft draft;
} result_file;
typedef PTOC_ARRAY(result_file) result_files;

static bool discards(const char *folder)
{
    return strcmp(folder, "/dev/null") == 0;
}

static result_files name_results(const ptoc_module *contract, const tensor_data *arguments, const char *folder)
{
    ptoc_context *context = contract->context;
    result_files files = {0};
    ptoc_map taken = {0};
    for (int i = 0; i < contract->tensors.count; i++) {
        const ptoc_tensor *tensor = contract->tensors.items[i];
        if (tensor->role == PTOC_INPUT)
            continue;
        /* An imported model's names may hold slashes, which must not lead out of the folder. */
        char *stem = ptoc_format(context, "%s", tensor->name);
        for (char *slash; (slash = strchr(stem, '/'));)
            *slash = '_';
        while (ptoc_map_get(&taken, stem, strlen(stem)))
            stem = ptoc_format(context, "%s_", stem);
        *ptoc_map_slot(context, &taken, stem, strlen(stem)) = stem;
        const char *path = discards(folder)
                               ? folder
                               : ptoc_format(context, "%s%s%s.npy", folder, has_suffix(folder, "/") ? "" : "/", stem);
        ptoc_push(context, &files, (result_file){tensor->name, path, &arguments[i]});
    }
    return files;
}

/* An inout may be updated in the file that it came from. */
static exit_status protect_input_files(const invocation *call, const ptoc_module *contract, const char **origins,
                                       const result_files *files)
{
    ptoc_foreach (file, files)
        for (int i = 0; i < contract->tensors.count; i++)
            if (origins[i] && is_same_file(origins[i], file->path) && contract->tensors.items[i]->name != file->name)
                return usage_error(call, "the output %s would overwrite %s, which holds the input %s", file->name,
                                   origins[i], contract->tensors.items[i]->name);
    return STATUS_OK;
}

/* No older result is replaced until all the new ones are on disk. */
static bool write_results(ptoc_context *context, const result_files *files)
{
    bool written = true;
    ptoc_foreach (file, files) {
        size_t size;
        const void *bytes = format_npy(context, file->data, &size);
        written = written && ptoc_write_draft(context, file->path, bytes, size, false, &file->draft);
    }
    /* A FIFO can keep us waiting, so those go first. No signal then comes between the renames. */
    ptoc_foreach (file, files)
        written = written && (file->draft.temporary || ptoc_commit_draft(context, &file->draft));
    sigset_t mask = ptoc_hold_signals();
    ptoc_foreach (file, files) {
        if (!written)
            ptoc_discard_draft(&file->draft);
        else if (file->draft.temporary)
            written = ptoc_commit_draft(context, &file->draft);
    }
    ptoc_release_signals(&mask);
    return written;
}

static void print_results(ptoc_context *context, const result_files *files)
{
    ptoc_foreach (file, files)
        printf("%s: %s%s -> %s\n", file->name, ptoc_dtype_name(file->data->dtype),
               shape_string(context, &file->data->shape), file->path);
}

static void print_results_as_json(const loaded_kernel *kernel, const int64_t *dims, const result_files *files)
{
    json_t *outputs = json_array();
    ptoc_foreach (file, files) {
        json_t *shape = json_array();
        for (int axis = 0; axis < file->data->shape.rank; axis++)
            json_array_append_new(shape, json_integer(file->data->shape.sizes[axis]));
        json_array_append_new(outputs, json_pack("{s:s, s:s, s:o, s:o}", "name", file->name, "dtype",
                                                 ptoc_dtype_name(file->data->dtype), "shape", shape, "path",
                                                 json_text(file->path)));
    }
    print_json(json_pack("{s:i, s:s, s:s, s:s, s:o, s:o}", "version", 1, "kernel", kernel->contract->name, "target",
                         kernel->target, "chip", kernel->chip, "dims", point_json(kernel->contract, dims), "outputs",
                         outputs));
}

static exit_status run_loaded(const invocation *call, const loaded_kernel *kernel, const stored_tensors *weights)
{
    ptoc_context *context = call->context;
    const ptoc_module *contract = kernel->contract;
    int64_t *dims;
    exit_status status = read_at(call, contract, &dims);
    if (status != STATUS_OK)
        return status;
    tensor_data *arguments = ptoc_new_array(context, tensor_data, contract->tensors.count);
    const char **origins = ptoc_new_array(context, const char *, contract->tensors.count);
    if (!read_inputs(contract, call->operands.count - 1, call->operands.items + 1, weights, arguments, origins) ||
        !solve_dims(contract, arguments, dims))
        return STATUS_FAILED;
    for (int i = 0; i < contract->tensors.count; i++) {
        const ptoc_type *type = contract->tensors.items[i]->type;
        arguments[i].dtype = type->dtype;
        arguments[i].shape = shape_at(contract, dims, type);
    }

    const char *folder = call->options[OPTION_OUTPUT].text;
    result_files files = name_results(contract, arguments, folder);
    if ((status = protect_input_files(call, contract, origins, &files)))
        return status;
    const char *failure = launch_kernel(context, kernel, dims, (int)call->options[OPTION_BLOCKS].number, arguments);
    if (failure)
        return fail(context, "%s", failure);
    if (!discards(folder) && !(make_folders(context, folder) && write_results(context, &files)))
        return STATUS_FAILED;
    if (has_option(call, OPTION_JSON))
        print_results_as_json(kernel, dims, &files);
    else
        print_results(context, &files);
    return STATUS_OK;
}

static exit_status load_and_run(ptoc_device *device, void *user)
{
    const run_job *job = user;
    loaded_kernel kernel;
    bool loaded = job->module ? build_and_load_kernel(&job->settings, device, job->module, &kernel)
                              : load_kernel(job->call->context, device, job->call->operands.items[0], &kernel);
    stored_tensors weights = job->module ? weights_of(job->module) : (stored_tensors){0};
    const char *beside = weights_beside(job->call->context, job->call->operands.items[0]);
    if (loaded && !job->module && kernel.has_weights && access(beside, F_OK) == 0)
        loaded = read_weights(job->call->context, beside, &weights);
    return loaded ? run_loaded(job->call, &kernel, &weights) : STATUS_FAILED;
}

static exit_status run(const invocation *call)
{
    const char *path = call->operands.items[0];
    if (!has_option(call, OPTION_OUTPUT))
        return usage_error(call, "name a folder for the outputs with -o");
    run_job job = {.call = call};
    exit_status status = read_settings(call, &job.settings);
    if (status != STATUS_OK)
        return status;
    if (!is_library(path)) {
        if ((status = choose_target(&job.settings)))
            return status;
        if (!(job.module = load_module(&job.settings, path)))
            return STATUS_FAILED;
    } else if ((status = refuse_options(call, PROGRAM_OPTIONS, "a kernel that is already built")) ||
               (status = accept_kernel_file(&job.settings, path))) {
        return status;
    }
    return with_device(&job.settings, load_and_run, &job);
}

const command run_command = {
    .name = "run",
    .synopsis = "kernel.so|FILE.pto [NAME=FILE | NAME=NUMBER | FILE]... -o FOLDER [OPTION...]",
    .summary = "Run a kernel on .npy, .npz or .safetensors files",
    .options = BUILD_OPTIONS | TAKES(OUTPUT) | TAKES(AT) | TAKES(BLOCKS) | TAKES(JSON),
    .least_operands = 1,
    .most_operands = INT_MAX,
    .run = run,
};
