/* Finds what a function reads, so that it declares nothing else: the C++ is compiled with -Werror. */
#include "backend/cpp/writer.h"
#include "ir/tile/promise.h"

bool ptoc_is_used(const ptoc_uses *uses, const void *object)
{
    return ptoc_map_get(&uses->objects, (const void *)&object, sizeof object);
}

/* Gives what was there before. */
static bool set_used(ptoc_context *context, ptoc_uses *uses, const void *object, bool is_used)
{
    void **slot = ptoc_map_slot(context, &uses->objects, (const void *)&object, sizeof object);
    bool was_used = *slot;
    *slot = is_used ? uses : NULL;
    return was_used;
}

typedef struct {
    ptoc_context *context;
    ptoc_uses *uses;
} marker;

static void mark_symbol(const ptoc_symbol *symbol, void *user)
{
    const marker *m = user;
    set_used(m->context, m->uses, symbol, true);
}

void ptoc_use_extent(ptoc_uses *uses, const ptoc_extent *extent)
{
    ptoc_visit_symbols(extent, mark_symbol, &(marker){extent->context, uses});
}

static void mark_extent(const ptoc_extent *extent, void *uses)
{
    ptoc_use_extent(uses, extent);
}

static void use_window(ptoc_context *context, ptoc_uses *uses, const ptoc_window *window)
{
    const ptoc_tensor *tensor = window->tensor;
    if (set_used(context, uses, window->uncached ? ptoc_uncached_alias(tensor) : tensor, true))
        return;
    if (window->uncached)
        uses->has_uncached = true;
    else
        ptoc_push(context, &uses->tensors, tensor);
    if (tensor->role == PTOC_WORKSPACE) {
        uses->has_workspace = true;
        ptoc_use_extent(uses, tensor->offset);
    }
}

static void use_step(ptoc_context *context, ptoc_uses *uses, const ptoc_step *step)
{
    ptoc_use_steps(context, uses, &step->otherwise);
    ptoc_use_steps(context, uses, &step->body);
    const void *result = step->reg ? (const void *)step->reg : step->symbol;
    if (result && step->kind != PTOC_STEP_ASSIGN) {
        /* A copy of a block defines the same symbols again, so the verdict goes on the step. */
        bool is_read = set_used(context, uses, result, false);
        set_used(context, uses, step, is_read);
        if (step->kind == PTOC_STEP_LET && !is_read)
            return;
    }
    if (!step->condition.left || step->condition.left != step->condition.right)
        ptoc_visit_step_extents(step, mark_extent, uses);
    for (int i = 0; i < step->argument_count; i++) {
        if (step->arguments[i].kind == PTOC_ARGUMENT_WINDOW)
            use_window(context, uses, &step->arguments[i].window);
        else if (step->arguments[i].kind == PTOC_ARGUMENT_REGISTER)
            set_used(context, uses, step->arguments[i].reg, true);
    }
    if (ptoc_promised_tensor(step))
        ptoc_use_extent(uses, ptoc_promised_bytes(step));
    if (step->kind == PTOC_STEP_LAUNCH) {
        ptoc_use_extent(uses, step->kernel->groups);
        ptoc_use_kernel(context, uses, step->kernel);
    }
}

/* Backward, so that all uses are seen before their definition. */
void ptoc_use_steps(ptoc_context *context, ptoc_uses *uses, const ptoc_steps *block)
{
    for (const ptoc_step *step = block->last; step; step = step->previous)
        use_step(context, uses, step);
}

void ptoc_use_kernel(ptoc_context *context, ptoc_uses *uses, const ptoc_kernel *kernel)
{
    ptoc_use_steps(context, uses, &kernel->vector);
    ptoc_use_steps(context, uses, &kernel->cube);
}

static void use_call(const ptoc_cpp_writer *w, ptoc_uses *uses, const ptoc_step *call)
{
    for (int i = 0; i < call->function->tensors.count; i++)
        use_window(w->context, uses, &(ptoc_window){.tensor = call->bindings[i].tensor});
    const ptoc_uses *callee = ptoc_uses_of_function(w, call->function);
    uses->has_workspace |= callee->has_workspace;
    uses->has_uncached |= callee->has_uncached;
    ptoc_foreach (dim, &w->module->dims)
        if ((*dim)->symbol && ptoc_is_used(callee, (*dim)->symbol))
            set_used(w->context, uses, (*dim)->symbol, true);
    set_used(w->context, uses, call->function, true);
    ptoc_foreach (function, &w->module->program->functions)
        if (ptoc_is_used(callee, *function))
            set_used(w->context, uses, *function, true);
}

void ptoc_use_host(const ptoc_cpp_writer *w, ptoc_uses *uses, const ptoc_steps *host)
{
    ptoc_use_steps(w->context, uses, host);
    ptoc_walk_steps (step, host)
        if (step->kind == PTOC_STEP_CALL)
            use_call(w, uses, step);
}
