#include "tools/lib/driver/run_inputs.h"

#include "backend/toolchain/process.h"
#include "tools/lib/support/files.h"
#include "tools/lib/support/invocation.h"
#include "tools/lib/tensors/tensor_files.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    ptoc_context *context;
    const ptoc_module *contract;
    tensor_data *arguments;
    const char **origins; /* the word that gave each argument */
} input_reading;

/* -1 if the kernel reads no tensor of this name. */
static int find_input(const ptoc_module *contract, const char *name)
{
    for (int i = 0; i < contract->tensors.count; i++)
        if (contract->tensors.items[i]->role != PTOC_OUTPUT && strcmp(contract->tensors.items[i]->name, name) == 0)
            return i;
    return -1;
}

static const char *input_names(const ptoc_module *contract)
{
    ptoc_text names = {.context = contract->context};
    ptoc_foreach (tensor, &contract->tensors)
        if ((*tensor)->role != PTOC_OUTPUT)
            ptoc_print(&names, "%s%s", names.length ? ", " : "", (*tensor)->name);
    return names.length ? ptoc_text_string(&names) : "none";
}

static void bind(const input_reading *r, int index, const stored_tensor *stored, const char *origin)
{
    const ptoc_tensor *tensor = r->contract->tensors.items[index];
    ptoc_dtype wanted = tensor->type->dtype;
    const char *earlier = r->origins[index];
    r->origins[index] = origin;
    const char *problem = earlier ? NULL : convert_argument(r->context, stored, tensor->type, &r->arguments[index]);
    if (earlier)
        fail(r->context, "%s is given twice, by %s and by %s", tensor->name, earlier, origin);
    else if (problem)
        fail(r->context, "%s must be %s, but %s %s", tensor->name, ptoc_dtype_name(wanted), origin, problem);
}

static bool read_tensor_file(ptoc_context *context, const char *path, stored_tensors *tensors)
{
    file_contents file = {.path = path};
    if (!(file.bytes = ptoc_read_whole_file(context, path, &file.size)))
        return false;
    if (is_npy(&file))
        return parse_npy(context, &file, tensors);
    if (has_suffix(path, ".safetensors"))
        return parse_safetensors(context, &file, tensors);
    if (is_npz(&file) || has_suffix(path, ".npz"))
        return parse_npz(context, &file, tensors);
    if (has_suffix(path, ".npy"))
        return parse_npy(context, &file, tensors);
    fail(context, "%s is not a .npy, .npz or .safetensors file", path);
    return false;
}

static const char *stored_names(ptoc_context *context, const stored_tensors *tensors)
{
    enum { LONGEST_LIST = 200 };
    ptoc_text names = {.context = context};
    ptoc_foreach (stored, tensors) {
        if (names.length > LONGEST_LIST)
            return ptoc_format(context, "%s and more", ptoc_text_string(&names));
        ptoc_print(&names, "%s%s", names.length ? ", " : "", stored->name ? stored->name : "one array with no name");
    }
    return names.length ? ptoc_text_string(&names) : "nothing";
}

static bool bind_number(const input_reading *r, int index, const char *text)
{
    const ptoc_tensor *tensor = r->contract->tensors.items[index];
    char *end;
    long double value = strtold(text, &end);
    if (tensor->type->rank != 0 || end == text || *end)
        return false;
    stored_tensor typed = {.data.bytes = &value}, scalar = {0};
    set_format(&typed, (element_format){ELEMENT_FLOAT, sizeof value}, "a number");
    if (convert_tensor(r->context, &typed, tensor->type->dtype, &scalar.data))
        fail(r->context, "%s is %s, which cannot hold %s", tensor->name, ptoc_dtype_name(tensor->type->dtype), text);
    else
        bind(r, index, &scalar, text);
    return true;
}

static void read_named(const input_reading *r, const char *name, const char *value)
{
    int index = find_input(r->contract, name);
    if (index < 0) {
        fail(r->context, "%s has no input named %s (its inputs: %s)", r->contract->name, name,
             input_names(r->contract));
        return;
    }
    stored_tensors tensors = {0};
    if (bind_number(r, index, value) || !read_tensor_file(r->context, value, &tensors))
        return;
    ptoc_foreach (stored, &tensors) {
        if (tensors.count == 1 || strcmp(stored->name, name) == 0) {
            bind(r, index, stored, value);
            return;
        }
    }
    fail(r->context, "%s holds no tensor named %s; it has %s", value, name, stored_names(r->context, &tensors));
}

/* A .npz or .safetensors file gives each input that it holds, and a .npy file the one that it is named after. */
static void read_unnamed(const input_reading *r, const char *path)
{
    if (has_suffix(path, ".npy")) {
        const char *file_name = basename(path);
        read_named(r, ptoc_copy_string(r->context, file_name, strlen(file_name) - strlen(".npy")), path);
        return;
    }
    stored_tensors tensors = {0};
    if (!read_tensor_file(r->context, path, &tensors))
        return;
    bool is_used = false;
    ptoc_foreach (stored, &tensors) {
        int index = stored->name ? find_input(r->contract, stored->name) : -1;
        if (index >= 0)
            bind(r, index, stored, path);
        is_used |= index >= 0;
    }
    if (!is_used)
        fail(r->context, "%s holds none of the inputs of %s (%s); it has %s. Name one with NAME=FILE", path,
             r->contract->name, input_names(r->contract), stored_names(r->context, &tensors));
}

/* An imported model's names may hold the characters that otherwise end one. */
static size_t length_of_name(const ptoc_module *contract, const char *word)
{
    for (const char *end = word; (end = strchr(end, '=')); end++)
        if (find_input(contract, ptoc_copy_string(contract->context, word, (size_t)(end - word))) >= 0)
            return (size_t)(end - word);
    return strcspn(word, "=/");
}

bool read_some_inputs(const ptoc_module *contract, int count, const char *const *words, tensor_data *arguments,
                      const char **origins)
{
    ptoc_context *context = contract->context;
    input_reading r = {context, contract, arguments, origins};
    int errors = ptoc_error_count(context);
    for (int i = 0; i < count; i++) {
        size_t name_length = length_of_name(contract, words[i]);
        if (words[i][name_length] == '=')
            read_named(&r, ptoc_copy_string(context, words[i], name_length), words[i] + name_length + 1);
        else
            read_unnamed(&r, words[i]);
    }
    return ptoc_error_count(context) == errors;
}

bool read_inputs(const ptoc_module *contract, int count, const char *const *words, const stored_tensors *weights,
                 tensor_data *arguments, const char **origins)
{
    ptoc_context *context = contract->context;
    input_reading r = {context, contract, arguments, origins};
    int errors = ptoc_error_count(context);
    read_some_inputs(contract, count, words, arguments, origins);
    ptoc_foreach (weight, weights) {
        int index = find_input(contract, weight->name);
        if (index >= 0 && !r.origins[index])
            bind(&r, index, weight, "the kernel's weights");
    }
    if (ptoc_error_count(context) > errors)
        return false;
    for (int i = 0; i < contract->tensors.count; i++) {
        const ptoc_tensor *tensor = contract->tensors.items[i];
        if (tensor->role != PTOC_OUTPUT && !r.origins[i])
            fail(context, "the input %s: %s is missing; pass %s=FILE", tensor->name,
                 ptoc_type_string(context, tensor->type), tensor->name);
    }
    return ptoc_error_count(context) == errors;
}
