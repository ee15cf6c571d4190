#include "test/fuzz/Inputs/readers.h"

#include "frontend/onnx/onnx.h"
#include "ir/schedule/schedule_file.h"
#include "ir/target/chip_reader.h"
#include "ptoc/frontend.h"
#include "tools/lib/bench/origins.h"
#include "tools/lib/tensors/tensor_files.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct {
    const char *reader;
    const uint8_t *data;
    size_t size;
} input;

static void render(void *user, const ptoc_diagnostic *diagnostic)
{
    (void)user;
    free(ptoc_render_diagnostic(diagnostic, false));
}

static bool print(const ptoc_module *module)
{
    if (module)
        ptoc_print_module(&(ptoc_text){.context = module->context}, module);
    return module != NULL;
}

static bool read_program(ptoc_context *context, const ptoc_source *source, size_t size)
{
    const ptoc_module *module = ptoc_parse_program(context, source, size, 0, NULL);
    if (!print(module))
        return false;
    const program_origins *origins = read_origins(source, module);
    for (int line = 1; line <= origins->lines.count; line++)
        for (const model_layer *layer = origin_of(origins, source->path, line).layer; layer && layer->parent;
             layer = layer->parent)
            layer_label(context, layer);
    return true;
}

static bool read_chip(ptoc_context *context, const input *in)
{
    int file = memfd_create("chip", 0);
    if (file < 0 || write(file, in->data, in->size) != (ssize_t)in->size)
        abort();
    bool is_read =
        ptoc_load_chip(context, ptoc_format(context, "/proc/self/fd/%d", file), ptoc_new(context, ptoc_chip));
    close(file);
    return is_read;
}

static bool read_onnx(ptoc_context *context, const input *in)
{
    const ptoc_onnx_model *model =
        ptoc_import_onnx(context, &(ptoc_onnx_request){"/nonexistent/model.onnx", in->data, in->size});
    return model && print(ptoc_parse_program(context, &(ptoc_source){"model.onnx", model->program.data},
                                             model->program.length, 0, NULL));
}

static bool read_tensors(ptoc_context *context, const input *in, __typeof__(parse_npy) *parse)
{
    stored_tensors tensors = {0};
    if (!parse(context, &(file_contents){"tensors", (const char *)in->data, in->size}, &tensors))
        return false;
    size_t size;
    tensor_data converted;
    ptoc_foreach (tensor, &tensors)
        for (ptoc_dtype dtype = 0; dtype < PTOC_DTYPE_COUNT; dtype++)
            if (ptoc_is_language_type(dtype) && !convert_tensor(context, tensor, dtype, &converted))
                format_npy(context, &converted, &size);
    return true;
}

static bool read_input(ptoc_context *context, void *user)
{
    const input *in = user;
    ptoc_source source = {"input", ptoc_copy_string(context, (const char *)in->data, in->size)};
    if (strcmp(in->reader, "pto") == 0)
        return read_program(context, &source, in->size);
    if (strcmp(in->reader, "ir") == 0) {
        const ptoc_module *module = ptoc_parse_module(context, &source);
        return module && ptoc_verify(module) && print(module);
    }
    if (strcmp(in->reader, "schedule") == 0)
        return ptoc_read_schedule(context, &source, ptoc_new(context, ptoc_schedule));
    if (strcmp(in->reader, "chip") == 0)
        return read_chip(context, in);
    if (strcmp(in->reader, "onnx") == 0)
        return read_onnx(context, in);
    if (strcmp(in->reader, "npz") == 0)
        return read_tensors(context, in, parse_npz);
    if (strcmp(in->reader, "npy") != 0 && strcmp(in->reader, "safetensors") != 0)
        abort();
    return read_tensors(context, in, in->reader[0] == 'n' ? parse_npy : parse_safetensors);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    input in = {getenv("PTOC_READER"), data, size};
    ptoc_context *context = ptoc_context_create(render, NULL);
    if (!in.reader || !context || (!ptoc_guard(context, read_input, &in) && !ptoc_error_count(context)))
        abort();
    ptoc_context_destroy(context);
    return 0;
}
