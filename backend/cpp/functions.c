/* The host's functions, and their calls. A function takes all of its parameters, and the dims that it uses. */
#include "backend/cpp/writer.h"
#include "ir/tile/host.h"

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
