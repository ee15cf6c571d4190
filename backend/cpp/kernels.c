/* A kernel's three faces: a function for each kind of core, the entry that calls them, and its launch. Each takes only
 * the tensors and integers that it uses, in the order of its function or of the module. */
#include "backend/cpp/writer.h"

typedef enum { CORE_PARAMETERS, CORE_ARGUMENTS, PASSED_ON, ENTRY_PARAMETERS, ENTRY_ARGUMENTS } list_kind;

static void add_pointer(const ptoc_cpp_writer *w, ptoc_words *list, list_kind kind, const char *type, const char *name)
{
    if (kind == CORE_PARAMETERS || kind == ENTRY_PARAMETERS)
        ptoc_cpp_add(w, list, "__gm__ %s *%s", kind == CORE_PARAMETERS ? type : "uint8_t", name);
    else if (kind == CORE_ARGUMENTS)
        ptoc_cpp_add(w, list, "(__gm__ %s *)%s", type, name);
    else
        ptoc_cpp_add(w, list, "%s", name);
}

static void add_tensor(const ptoc_cpp_writer *w, ptoc_words *list, list_kind kind, const ptoc_uses *uses,
                       const ptoc_tensor *tensor)
{
    const char *type = ptoc_cpp_pointee(tensor), *name = ptoc_cpp_name(w, tensor);
    if (ptoc_is_used(uses, tensor))
        add_pointer(w, list, kind, type, name);
    if (!ptoc_is_used(uses, ptoc_uncached_alias(tensor)))
        return;
    if (kind == ENTRY_ARGUMENTS)
        ptoc_cpp_add(w, list, "%s + device.uncached_offset", name);
    else
        add_pointer(w, list, kind, type, ptoc_cpp_name(w, ptoc_uncached_alias(tensor)));
}

static ptoc_words list_of(const ptoc_cpp_writer *w, list_kind kind, const ptoc_uses *uses)
{
    bool declares = kind == CORE_PARAMETERS || kind == ENTRY_PARAMETERS;
    ptoc_words list = {0};
    ptoc_tensor *const *tensors = w->function ? w->function->tensors.items : w->module->tensors.items;
    for (int i = 0, count = w->function ? w->function->tensors.count : ptoc_argument_count(w->module); i < count; i++)
        add_tensor(w, &list, kind, uses, tensors[i]);
    if (uses->has_workspace)
        ptoc_cpp_add(w, &list, "%sworkspace", declares ? "__gm__ uint8_t *" : "");
    ptoc_foreach (dim, &w->module->dims)
        if ((*dim)->symbol && ptoc_is_used(uses, (*dim)->symbol))
            ptoc_cpp_add(w, &list, "%s%s", declares ? "int64_t " : "", ptoc_cpp_name(w, (*dim)->symbol));
    for (int i = 0; w->function && i < w->function->integers.count; i++)
        if (ptoc_is_used(uses, w->function->integers.items[i]))
            ptoc_cpp_add(w, &list, "%s%s", declares ? "int64_t " : "",
                         ptoc_cpp_name(w, w->function->integers.items[i]));
    return list;
}

static ptoc_words entry_list(ptoc_cpp_writer *w, list_kind kind, const ptoc_kernel *kernel)
{
    ptoc_uses uses = {0};
    ptoc_use_kernel(w, &uses, kernel);
    ptoc_words list = list_of(w, kind, &uses);
    if (ptoc_needs_signal_address(w, kernel))
        ptoc_cpp_add(w, &list, "%ssignal_address", kind == ENTRY_PARAMETERS ? "uint64_t " : "device.");
    return list;
}

bool ptoc_needs_signal_address(const ptoc_cpp_writer *w, const ptoc_kernel *kernel)
{
    return w->arch == PTOC_ARCH_A2A3 && ptoc_has_cross_core_steps(kernel);
}

static void declare_identity(ptoc_cpp_writer *w)
{
    static const char *const queries[PTOC_REGISTER_COUNT] = {"get_block_idx()", "get_block_num()", "get_subblockid()"};
    ptoc_identity identity = ptoc_identity_of(w->module, w->cores);
    for (int i = 0; i < PTOC_REGISTER_COUNT; i++)
        ptoc_cpp_bind_verbatim(w, identity.registers[i], queries[i]);
    for (int i = 0; i < PTOC_IDENTITY_COUNT; i++) {
        const ptoc_symbol *symbol = identity.symbols[i];
        if (ptoc_is_used(w->uses, symbol))
            ptoc_cpp_line(w, "const int64_t %s = %s;", ptoc_cpp_bind(w, symbol, symbol->name, ""),
                          ptoc_cpp_extent(w, identity.values[i]));
    }
}

static void declare_workspace(ptoc_cpp_writer *w)
{
    for (int i = w->uses->tensors.count - 1; i >= 0; i--) {
        const ptoc_tensor *tensor = w->uses->tensors.items[i];
        if (tensor->role != PTOC_WORKSPACE)
            continue;
        const char *type = ptoc_cpp_pointee(tensor);
        ptoc_cpp_line(w, "__gm__ %s *%s = (__gm__ %s *)(%s);", type, ptoc_cpp_bind(w, tensor, tensor->name, ""), type,
                      ptoc_cpp_sum(w, "workspace", tensor->offset));
    }
}

static const char *guard_of(const ptoc_kernel *kernel, const ptoc_steps *program)
{
    return program == &kernel->cube ? "__DAV_CUBE__" : "__DAV_VEC__";
}

static void write_core_program(ptoc_cpp_writer *w, const ptoc_kernel *kernel, const ptoc_steps *program)
{
    if (!program->first)
        return;
    bool is_cube = program == &kernel->cube;
    const char *name = ptoc_cpp_bind(w, program, kernel->name, is_cube ? "cube" : "vector");
    const ptoc_uses *uses = ptoc_uses_of_program(w, kernel, is_cube);
    int scope = ptoc_cpp_enter_function(w, kernel->function);
    ptoc_words parameters = list_of(w, CORE_PARAMETERS, uses);
    w->kernel = kernel;
    w->is_cube = is_cube;
    w->uses = uses;

    ptoc_cpp_line(w, "#if defined(%s)", guard_of(kernel, program));
    ptoc_cpp_list(w, ptoc_format(w->context, "static AICORE inline void %s(", name), &parameters, ")");
    ptoc_cpp_line(w, "{");
    w->depth++;
    size_t start = w->text->length;
    if (!is_cube)
        ptoc_cpp_reset_mask(w);
    declare_identity(w);
    declare_workspace(w);
    ptoc_cpp_verbatim(w, w->text->length > start ? "\n" : "");
    ptoc_cpp_steps(w, program);
    w->depth--;
    ptoc_cpp_verbatim(w, "}\n#endif\n\n");

    ptoc_cpp_leave_function(w, scope);
    w->kernel = NULL;
    w->uses = NULL;
}

void ptoc_cpp_core_programs(ptoc_cpp_writer *w, const ptoc_kernel *kernel)
{
    ptoc_cpp_comment(w, ptoc_format(w->context, "---- %s%s%s ----", kernel->name, kernel->stage ? ", of stage " : "",
                                    kernel->stage ? kernel->stage : ""));
    ptoc_cpp_verbatim(w, "\n");
    write_core_program(w, kernel, &kernel->cube);
    write_core_program(w, kernel, &kernel->vector);
}

static void write_core_call(ptoc_cpp_writer *w, const ptoc_kernel *kernel, const ptoc_steps *program)
{
    if (!program->first)
        return;
    ptoc_words arguments = list_of(w, CORE_ARGUMENTS, ptoc_uses_of_program(w, kernel, program == &kernel->cube));
    ptoc_cpp_line(w, "#if defined(%s)", guard_of(kernel, program));
    w->depth++;
    /* A core keeps the mode that the last kernel left, and PTO's plain stores do not set it. */
    ptoc_cpp_line(w, "set_atomic_none();");
    if (ptoc_needs_signal_address(w, kernel))
        ptoc_cpp_line(w, "set_ffts_base_addr(signal_address);");
    ptoc_cpp_list(w, ptoc_format(w->context, "%s(", ptoc_cpp_name(w, program)), &arguments, ");");
    w->depth--;
    ptoc_cpp_line(w, "#endif");
}

void ptoc_cpp_entry(ptoc_cpp_writer *w, const ptoc_kernel *kernel)
{
    /* Entries are the one kind of name that two kernel.so files can see of each other. */
    const char *name =
        ptoc_cpp_bind(w, kernel, ptoc_format(w->context, "%s_%s", w->module->name, kernel->name), "entry");
    int scope = ptoc_cpp_enter_function(w, kernel->function);
    ptoc_words parameters = entry_list(w, ENTRY_PARAMETERS, kernel);
    ptoc_cpp_list(w, ptoc_format(w->context, "extern \"C\" __global__ AICORE void %s(", name), &parameters, ")");
    ptoc_cpp_line(w, "{");
    write_core_call(w, kernel, &kernel->cube);
    write_core_call(w, kernel, &kernel->vector);
    ptoc_cpp_verbatim(w, "}\n\n");
    ptoc_cpp_leave_function(w, scope);
}

void ptoc_cpp_launch(ptoc_cpp_writer *w, const ptoc_kernel *kernel)
{
    ptoc_words arguments = entry_list(w, ENTRY_ARGUMENTS, kernel);
    const char *head = ptoc_format(w->context, "%s<<<device.blocks(%s), nullptr, stream>>>(", ptoc_cpp_name(w, kernel),
                                   ptoc_cpp_extent(w, kernel->groups));
    ptoc_cpp_list(w, head, &arguments, ");");
    ptoc_cpp_line(w, "check_launch();");
}

void ptoc_cpp_launch_on_core(ptoc_cpp_writer *w, const ptoc_kernel *kernel)
{
    const ptoc_steps *program = w->is_cube ? &kernel->cube : &kernel->vector;
    ptoc_words arguments = list_of(w, PASSED_ON, ptoc_uses_of_program(w, kernel, w->is_cube));
    if (program->first)
        ptoc_cpp_list(w, ptoc_format(w->context, "%s(", ptoc_cpp_name(w, program)), &arguments, ");");
}
