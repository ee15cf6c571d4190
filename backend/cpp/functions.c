/* The host's functions, and their calls. A function takes all of its parameters, and the dims that it uses. */
#include "backend/cpp/writer.h"
#include "ir/tile/host.h"

#include <string.h>

int ptoc_cpp_enter_function(ptoc_cpp_writer *w, const ptoc_host_function *function)
{
    int scope = w->scope.count;
    w->function = function;
    if (!function)
        return scope;
    ptoc_foreach (tensor, &function->tensors)
        ptoc_cpp_bind(w, *tensor, (*tensor)->name, "");
    ptoc_foreach (tensor, &function->tensors)
        if ((*tensor)->role == PTOC_INPUT || (*tensor)->role == PTOC_INOUT)
            ptoc_cpp_bind(w, ptoc_uncached_alias(*tensor), (*tensor)->name, "uncached");
    ptoc_foreach (symbol, &function->integers)
        ptoc_cpp_bind(w, *symbol, (*symbol)->name, "");
    return scope;
}

void ptoc_cpp_leave_function(ptoc_cpp_writer *w, int scope)
{
    ptoc_cpp_leave_scope(w, scope);
    w->function = NULL;
}

const ptoc_uses *ptoc_uses_of_function(const ptoc_cpp_writer *w, const ptoc_host_function *function)
{
    return ptoc_map_get(&w->function_uses, (const void *)&function, sizeof(void *));
}

/* A function calls only earlier ones. */
void ptoc_find_uses_of_functions(ptoc_cpp_writer *w)
{
    ptoc_foreach (function, &w->module->program->functions) {
        ptoc_uses *uses = ptoc_new(w->context, ptoc_uses);
        ptoc_use_host(w, uses, &(*function)->host);
        *ptoc_map_slot(w->context, &w->function_uses, (const void *)function, sizeof(void *)) = uses;
    }
}

static void add_workspace_and_dims(const ptoc_cpp_writer *w, ptoc_words *list, const ptoc_uses *uses, bool declares)
{
    if (uses->has_workspace)
        ptoc_cpp_add(w, list, "%sworkspace", declares ? "uint8_t *" : "");
    ptoc_foreach (dim, &w->module->dims)
        if ((*dim)->symbol && ptoc_is_used(uses, (*dim)->symbol))
            ptoc_cpp_add(w, list, "%s%s", declares ? "int64_t " : "", ptoc_cpp_name(w, (*dim)->symbol));
}

void ptoc_cpp_declare_passed_workspace(ptoc_cpp_writer *w, const ptoc_steps *host)
{
    bool has_any = false;
    ptoc_walk_steps (step, host) {
        for (int i = 0; step->kind == PTOC_STEP_CALL && i < step->function->tensors.count; i++) {
            const ptoc_tensor *tensor = step->bindings[i].tensor;
            if (tensor->role != PTOC_WORKSPACE || ptoc_cpp_name(w, tensor))
                continue;
            ptoc_cpp_line(w, "uint8_t *%s = %s;", ptoc_cpp_bind(w, tensor, tensor->name, ""),
                          ptoc_cpp_sum(w, "workspace", tensor->offset));
            has_any = true;
        }
    }
    ptoc_cpp_verbatim(w, has_any && w->function ? "\n" : "");
}

void ptoc_cpp_function(ptoc_cpp_writer *w, const ptoc_host_function *function)
{
    const char *name = ptoc_cpp_bind(w, function, ptoc_format(w->context, "queue_%s", function->name), "");
    int scope = ptoc_cpp_enter_function(w, function);
    ptoc_words parameters = {0};
    ptoc_cpp_add(w, &parameters, "const Device &device, void *stream");
    ptoc_foreach (tensor, &function->tensors)
        ptoc_cpp_add(w, &parameters, "uint8_t *%s", ptoc_cpp_name(w, *tensor));
    ptoc_foreach (symbol, &function->integers)
        ptoc_cpp_add(w, &parameters, "int64_t %s", ptoc_cpp_name(w, *symbol));
    add_workspace_and_dims(w, &parameters, ptoc_uses_of_function(w, function), true);

    ptoc_cpp_list(w, ptoc_format(w->context, "void %s(", name), &parameters, ")");
    ptoc_cpp_line(w, "{");
    w->depth++;
    ptoc_cpp_declare_passed_workspace(w, &function->host);
    ptoc_cpp_steps(w, &function->host);
    w->depth--;
    ptoc_cpp_verbatim(w, "}\n\n");
    ptoc_cpp_leave_function(w, scope);
}

void ptoc_cpp_call(ptoc_cpp_writer *w, const ptoc_step *call)
{
    ptoc_words arguments = {0};
    ptoc_cpp_add(w, &arguments, "device, stream");
    for (int i = 0; i < call->function->tensors.count; i++) {
        ptoc_tensor_binding bound = call->bindings[i];
        const ptoc_extent *bytes = ptoc_mul_int(bound.offset, ptoc_dtype_bytes(bound.tensor->type->dtype));
        ptoc_cpp_add(w, &arguments, "%s", ptoc_cpp_sum(w, ptoc_cpp_name(w, bound.tensor), bytes));
    }
    for (int i = 0; i < call->argument_count; i++)
        ptoc_cpp_add(w, &arguments, "%s", ptoc_cpp_extent(w, call->arguments[i].extent));
    add_workspace_and_dims(w, &arguments, ptoc_uses_of_function(w, call->function), false);
    ptoc_cpp_list(w, ptoc_format(w->context, "%s(", ptoc_cpp_name(w, call->function)), &arguments, ");");
}

typedef struct {
    const char *type, *name, *value;
} core_argument;
typedef PTOC_ARRAY(core_argument) core_arguments;

/* In the order of the parameters of a core's program, but for the workspace and the dims, which go at `shared`. */
static core_arguments arguments_on_core(ptoc_cpp_writer *w, const ptoc_step *call, const ptoc_uses *uses, int *shared)
{
    core_arguments found = {0};
    for (int i = 0; i < call->function->tensors.count; i++) {
        const ptoc_tensor *parameter = call->function->tensors.items[i], *tensor = call->bindings[i].tensor;
        const char *type = ptoc_format(w->context, "__gm__ %s *", ptoc_cpp_pointee(parameter));
        for (int uncached = 0; uncached < 2; uncached++) {
            if (!ptoc_is_used(uses, uncached ? ptoc_uncached_alias(parameter) : parameter))
                continue;
            const char *base = ptoc_cpp_name(w, uncached ? ptoc_uncached_alias(tensor) : tensor);
            ptoc_push(w->context, &found,
                      (core_argument){type, parameter->name, ptoc_cpp_sum(w, base, call->bindings[i].offset)});
        }
    }
    *shared = found.count;
    for (int i = 0; i < call->argument_count; i++) {
        const ptoc_symbol *parameter = call->function->integers.items[i];
        if (ptoc_is_used(uses, parameter))
            ptoc_push(w->context, &found,
                      (core_argument){"int64_t ", parameter->name, ptoc_cpp_extent(w, call->arguments[i].extent)});
    }
    return found;
}

/* Gives the argument for the call `index`, from a table if the calls differ in it. */
static const char *tabulate(ptoc_cpp_writer *w, const core_arguments *calls, int count, int position, const char *index)
{
    const core_argument *first = &calls->items[position];
    ptoc_words values = {0};
    bool differs = false;
    for (int i = 0; i < count; i++) {
        ptoc_push(w->context, &values, calls[i].items[position].value);
        differs |= strcmp(values.items[i], first->value) != 0;
    }
    if (!differs)
        return first->value;
    const char *table = ptoc_cpp_bind(w, first, first->name, "table");
    ptoc_cpp_list(w, ptoc_format(w->context, "%sconst %s[] = {", first->type, table), &values, "};");
    return ptoc_format(w->context, "%s[%s]", table, index);
}

/* The C++ compiler may inline every call, so only a loop makes sure that the layers share their code. */
const ptoc_step *ptoc_cpp_calls_on_core(ptoc_cpp_writer *w, const ptoc_step *first)
{
    enum { MAX_TABLE_ENTRIES = 1024 }; /* a quarter of a core's stack */
    const ptoc_steps *program = ptoc_program_run_by(first, w->is_cube);
    if (!program->first)
        return first;
    const ptoc_uses *uses = ptoc_uses_of_program(w, ptoc_kernel_run_by(first), w->is_cube);
    PTOC_ARRAY(core_arguments) calls = {0};
    const ptoc_step *last = NULL;
    int shared = 0;
    do {
        last = last ? last->next : first;
        ptoc_push(w->context, &calls, arguments_on_core(w, last, uses, &shared));
    } while (last->next && last->next->function == first->function &&
             (calls.count + 1) * calls.items->count <= MAX_TABLE_ENTRIES);

    int scope = w->scope.count;
    const char *index = calls.count > 1 ? ptoc_cpp_bind(w, first, "call", "") : NULL;
    if (index) {
        ptoc_cpp_line(w, "{");
        w->depth++;
    }
    ptoc_words arguments = {0};
    for (int i = 0; i <= calls.items->count; i++) {
        if (i == shared)
            add_workspace_and_dims(w, &arguments, uses, false);
        if (i < calls.items->count)
            ptoc_push(w->context, &arguments, tabulate(w, calls.items, calls.count, i, index));
    }
    if (index)
        ptoc_cpp_line(w, "for (int %s = 0; %s < %d; ++%s)", index, index, calls.count, index);
    w->depth += index != NULL;
    ptoc_cpp_list(w, ptoc_format(w->context, "%s(", ptoc_cpp_name(w, program)), &arguments, ");");
    if (index) {
        w->depth -= 2;
        ptoc_cpp_line(w, "}");
    }
    ptoc_cpp_leave_scope(w, scope);
    return last;
}
