/* The interface of a kernel.so, as C++. runtime/abi/kernel.c has the same rules and messages for the LLVM build. */
#include "backend/cpp/writer.h"
#include "ir/expr/arguments.h"
#include "ir/expr/sizes.h"

#include <inttypes.h>
#include <string.h>

static const char dim_check[] =
    "bool check_dim(const char *name, long long value, long long min, long long max, long long step)\n"
    "{\n"
    "    if (value < min || value > max)\n"
    "        return fail(\"dim %s is %lld, outside its range %lld..%lld\", name, value, min, max);\n"
    "    return value % step == 0 || fail(\"dim %s is %lld, which is no multiple of %lld\", name, value, step);\n"
    "}\n\n";

static const char tensor_check[] = "bool add_tensor(const char *name, void *data, int64_t bytes, Role role)\n"
                                   "{\n"
                                   "    if (bytes > 0 && !data)\n"
                                   "        return fail(\"the pointer to %s is null\", name);\n"
                                   "    if (bytes > 0)\n"
                                   "        declare(name, data, bytes, role);\n"
                                   "    return true;\n"
                                   "}\n\n";

static const char strides_declaration[] =
    "template <int Rank>\n"
    "bool add_strides([[maybe_unused]] const char *name, [[maybe_unused]] int64_t element_bytes,\n"
    "        [[maybe_unused]] const int64_t (&shape)[Rank], [[maybe_unused]] const int64_t (&strides)[Rank])\n"
    "{\n"
    "#if defined(PTOC_SIM)\n"
    "    ptoc_sim::declare_strides(name, element_bytes, Rank, shape, strides);\n"
    "#endif\n"
    "    return true;\n"
    "}\n\n";

static const char launch[] =
    "int launch(uint32_t block_dim, void *stream, void *const *tensors, void *workspace, const int64_t *dims)\n"
    "{\n"
    "    last_error = \"\";\n"
    "    Device device{};\n"
    "    if (!check_dims(dims) || !query_device(device, block_dim))\n"
    "        return 1;\n"
    "    begin_call();\n"
    "    const bool accepted = add_tensors(tensors, workspace, dims);\n"
    "    if (accepted)\n"
    "        queue_kernels(device, stream, tensors, static_cast<uint8_t *>(workspace), dims);\n"
    "    return end_call() && accepted ? 0 : 1;\n"
    "}\n\n";

static const char exports[] =
    "extern \"C\" int64_t ptoc_workspace_bytes(const int64_t *dims)\n"
    "{\n"
    "    return check_dims(dims) ? workspace_bytes(dims) : -1;\n"
    "}\n\n"
    "extern \"C\" int ptoc_launch(void *stream, void *const *tensors, void *workspace, const int64_t *dims)\n"
    "{\n"
    "    return launch(0, stream, tensors, workspace, dims);\n"
    "}\n\n"
    "extern \"C\" int ptoc_launch_blocks(uint32_t block_dim, void *stream, void *const *tensors, void *workspace,\n"
    "        const int64_t *dims)\n"
    "{\n"
    "    return launch(block_dim, stream, tensors, workspace, dims);\n"
    "}\n\n"
    "extern \"C\" const char *ptoc_last_error()\n"
    "{\n"
    "    return last_error;\n"
    "}\n\n";

/* `return a && b && c;`, a line each. */
static void write_conjunction(ptoc_cpp_writer *w, const ptoc_words *terms)
{
    for (int i = 0; i < terms->count; i++)
        ptoc_cpp_line(w, "    %s %s%s", i ? "      " : "return", terms->items[i], i + 1 < terms->count ? " &&" : ";");
}

static void declare_dims(ptoc_cpp_writer *w, const ptoc_uses *uses)
{
    int index = 0;
    ptoc_foreach (dim, &w->module->dims) {
        const ptoc_symbol *symbol = (*dim)->symbol;
        if (symbol && ptoc_is_used(uses, symbol))
            ptoc_cpp_line(w, "    const int64_t %s = dims[%d];", ptoc_cpp_name(w, symbol), index);
        index += symbol != NULL;
    }
}

static void add_overlap_checks(ptoc_cpp_writer *w, ptoc_words *checks, ptoc_uses *uses)
{
    for (int i = 0, count = ptoc_argument_count(w->module); i < count; i++) {
        const ptoc_tensor *tensor = w->module->tensors.items[i];
        const ptoc_extent *margin = ptoc_overlap_margin(w->context, tensor);
        if (!ptoc_is_written_by_strides(tensor) || margin->min >= 0)
            continue;
        ptoc_use_extent(uses, margin);
        ptoc_cpp_add(w, checks, "(%s >= 0 || fail(kOverlap, %s))", ptoc_cpp_extent(w, margin),
                     ptoc_cpp_string(w, tensor->name));
    }
}

/* Whether it wrote `check_strides`, which takes dims that are in range. */
static bool write_check_strides(ptoc_cpp_writer *w)
{
    ptoc_words checks = {0};
    ptoc_uses uses = {0};
    add_overlap_checks(w, &checks, &uses);
    if (!checks.count)
        return false;
    ptoc_cpp_verbatim(w,
                      "bool check_strides(const int64_t *dims)\n{\n"
                      "    static const char kOverlap[] = \"at these sizes the strides of %s make it overlap itself, "
                      "so it cannot be written\";\n");
    declare_dims(w, &uses);
    write_conjunction(w, &checks);
    ptoc_cpp_verbatim(w, "}\n\n");
    return true;
}

static void write_check_dims(ptoc_cpp_writer *w)
{
    ptoc_words checks = {0};
    ptoc_cpp_add(w, &checks, "(dims || fail(\"dims is null\"))");
    ptoc_foreach (dim, &w->module->dims) {
        const ptoc_symbol *symbol = (*dim)->symbol;
        if (symbol)
            ptoc_cpp_add(w, &checks, "check_dim(%s, dims[%d], %" PRId64 ", %" PRId64 ", %" PRId64 ")",
                         ptoc_cpp_string(w, (*dim)->name), checks.count - 1, symbol->min, symbol->max, symbol->step);
    }
    bool has_strides = write_check_strides(w);
    if (checks.count == 1) {
        ptoc_cpp_line(w, "bool check_dims(const int64_t *) { return %s; }\n",
                      has_strides ? "check_strides(nullptr)" : "true");
        return;
    }
    ptoc_cpp_verbatim(w, dim_check);
    if (has_strides)
        ptoc_cpp_add(w, &checks, "check_strides(dims)");
    ptoc_cpp_verbatim(w, "bool check_dims(const int64_t *dims)\n{\n");
    write_conjunction(w, &checks);
    ptoc_cpp_verbatim(w, "}\n\n");
}

static void write_workspace_bytes(ptoc_cpp_writer *w)
{
    ptoc_uses uses = {0};
    ptoc_use_extent(&uses, ptoc_workspace_size(w->module));
    ptoc_cpp_verbatim(w, "int64_t workspace_bytes(const int64_t *dims)\n{\n");
    declare_dims(w, &uses);
    ptoc_cpp_line(w, "    return %s;\n}\n", ptoc_cpp_extent(w, ptoc_workspace_size(w->module)));
}

static const char *braced_extents(ptoc_cpp_writer *w, ptoc_uses *uses, int count, const ptoc_extent *const *extents)
{
    ptoc_text text = {.context = w->context};
    for (int i = 0; i < count; i++) {
        ptoc_use_extent(uses, extents[i]);
        ptoc_print(&text, "%s%s", i ? ", " : "", ptoc_cpp_extent(w, extents[i]));
    }
    return ptoc_format(w->context, "{%s}", ptoc_text_string(&text));
}

static void write_add_tensors(ptoc_cpp_writer *w)
{
    static const char *const roles[] = {[PTOC_INPUT] = "Input", [PTOC_INOUT] = "Inout", [PTOC_OUTPUT] = "Output"};
    ptoc_uses uses = {0};
    ptoc_words checks = {0};
    bool has_strides = false;
    ptoc_cpp_add(w, &checks, "(tensors || fail(\"tensors is null\"))");
    for (int i = 0, count = ptoc_argument_count(w->module); i < count; i++) {
        const ptoc_tensor *tensor = w->module->tensors.items[i];
        const ptoc_extent *bytes = ptoc_span_bytes(w->context, tensor);
        ptoc_use_extent(&uses, bytes);
        ptoc_cpp_add(w, &checks, "add_tensor(%s, tensors[%d], %s, Role::%s)", ptoc_cpp_string(w, tensor->name), i,
                     ptoc_cpp_extent(w, bytes), tensor->is_partial ? "PartialOutput" : roles[tensor->role]);
        if (!ptoc_is_written_by_strides(tensor))
            continue;
        has_strides = true;
        tensor = ptoc_in_whole_bytes(w->context, tensor);
        const char *shape = braced_extents(w, &uses, tensor->type->rank, tensor->type->shape);
        ptoc_cpp_add(w, &checks, "add_strides(%s, %d, %s, %s)", ptoc_cpp_string(w, tensor->name),
                     ptoc_dtype_bytes(tensor->type->dtype), shape,
                     braced_extents(w, &uses, tensor->type->rank, tensor->strides));
    }
    ptoc_cpp_add(w, &checks, "add_tensor(\"workspace\", workspace, workspace_bytes(dims), Role::Workspace)");
    ptoc_cpp_verbatim(w, tensor_check);
    ptoc_cpp_verbatim(w, has_strides ? strides_declaration : "");
    ptoc_cpp_verbatim(w, "bool add_tensors(void *const *tensors, void *workspace, const int64_t *dims)\n{\n");
    declare_dims(w, &uses);
    write_conjunction(w, &checks);
    ptoc_cpp_verbatim(w, "}\n\n");
}

static void write_queue_kernels(ptoc_cpp_writer *w, const ptoc_uses *uses)
{
    ptoc_cpp_verbatim(w, "void queue_kernels(const Device &device, void *stream, void *const *tensors, "
                         "uint8_t *workspace, const int64_t *dims)\n{\n");
    declare_dims(w, uses);
    w->depth++;
    for (int i = 0, count = ptoc_argument_count(w->module); i < count; i++) {
        const ptoc_tensor *tensor = w->module->tensors.items[i];
        if (ptoc_is_used(uses, tensor) || ptoc_is_used(uses, ptoc_uncached_alias(tensor)))
            ptoc_cpp_line(w, "uint8_t *%s = static_cast<uint8_t *>(tensors[%d]);", ptoc_cpp_name(w, tensor), i);
    }
    int scope = w->scope.count;
    ptoc_cpp_declare_passed_workspace(w, &w->module->program->host);
    ptoc_cpp_verbatim(w, "\n");
    ptoc_cpp_steps(w, &w->module->program->host);
    ptoc_cpp_leave_scope(w, scope);
    w->depth--;
    ptoc_cpp_verbatim(w, "}\n\n");
}

static void write_manifest(ptoc_cpp_writer *w)
{
    /* A raw string ends at its delimiter, so that must be one which no name contains. */
    ptoc_text plain = {.context = w->context};
    ptoc_print_manifest(&plain, w->module, "");
    const char *delimiter = "json";
    for (int number = 2; strstr(ptoc_text_string(&plain), ptoc_format(w->context, ")%s\"", delimiter)); number++)
        delimiter = ptoc_format(w->context, "json%d", number);

    ptoc_cpp_line(w, "extern \"C\" const char *ptoc_manifest()\n{");
    ptoc_print(w->text, "    return R\"%s(", delimiter);
    ptoc_print_manifest(w->text, w->module, ptoc_format(w->context, ")%s\" PTOC_TARGET R\"%s(", delimiter, delimiter));
    ptoc_cpp_line(w, ")%s\";\n}\n", delimiter);
}

static void write_call_kernel(ptoc_cpp_writer *w)
{
    ptoc_words parameters = {0}, tensors = {0}, dims = {0};
    ptoc_cpp_add(w, &parameters, "uint32_t block_dim, void *stream");
    for (int i = 0, count = ptoc_argument_count(w->module); i < count; i++) {
        const char *name = ptoc_cpp_name(w, w->module->tensors.items[i]);
        ptoc_cpp_add(w, &parameters, "uint8_t *%s", name);
        ptoc_cpp_add(w, &tensors, "%s", name);
    }
    ptoc_cpp_add(w, &parameters, "uint8_t *workspace");
    ptoc_foreach (dim, &w->module->dims) {
        if ((*dim)->symbol) {
            ptoc_cpp_add(w, &parameters, "int64_t %s", ptoc_cpp_name(w, (*dim)->symbol));
            ptoc_cpp_add(w, &dims, "%s", ptoc_cpp_name(w, (*dim)->symbol));
        }
    }
    if (!tensors.count)
        ptoc_cpp_add(w, &tensors, "nullptr");

    ptoc_cpp_list(w, "extern \"C\" void call_kernel(", &parameters, ")");
    ptoc_cpp_line(w, "{");
    w->depth++;
    ptoc_cpp_list(w, "void *const tensors[] = {", &tensors, "};");
    if (dims.count)
        ptoc_cpp_list(w, "const int64_t dims[] = {", &dims, "};");
    ptoc_cpp_line(w, "launch(block_dim, stream, tensors, workspace, %s);", dims.count ? "dims" : "nullptr");
    w->depth--;
    ptoc_cpp_line(w, "}");
}

void ptoc_cpp_host(ptoc_cpp_writer *w, const ptoc_uses *uses)
{
    ptoc_cpp_verbatim(w, "#include <cstdarg>\n#include <cstdio>\n#include <cstring>\n#include <dlfcn.h>\n\n"
                         "#if defined(PTOC_SIM)\n#define PTOC_TARGET \"sim\"\n"
                         "#else\n#define PTOC_TARGET \"npu\"\n#endif\n\n");
    ptoc_cpp_runtime_prototypes(w);
    ptoc_cpp_verbatim(w, "namespace {\n\n");
    ptoc_cpp_arithmetic(w, "[[maybe_unused]]", true);
    ptoc_cpp_runtime(w, uses->has_uncached);
    write_check_dims(w);
    write_workspace_bytes(w);
    write_add_tensors(w);
    ptoc_foreach (function, &w->module->program->functions)
        if (ptoc_is_used(uses, *function))
            ptoc_cpp_function(w, *function);
    write_queue_kernels(w, uses);
    ptoc_cpp_verbatim(w, launch);
    ptoc_cpp_verbatim(w, "} // namespace\n\n");
    write_manifest(w);
    ptoc_cpp_verbatim(w, exports);
    write_call_kernel(w);
}
