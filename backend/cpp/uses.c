/* Finds what a function reads, so that it declares nothing else: the C++ is compiled with -Werror. */
#include "backend/cpp/writer.h"
#include "ir/tile/host.h"
#include "ir/tile/promise.h"
#include "ir/tile/verify.h"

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

static void use_dims_and_workspace(const ptoc_cpp_writer *w, ptoc_uses *uses, const ptoc_uses *callee)
{
    uses->has_workspace |= callee->has_workspace;
    uses->has_uncached |= callee->has_uncached;
    ptoc_foreach (dim, &w->module->dims)
        if ((*dim)->symbol && ptoc_is_used(callee, (*dim)->symbol))
            set_used(w->context, uses, (*dim)->symbol, true);
}

/* What is passed on to a kernel of this function, or of the program itself if that is NULL. */
static void use_parameters(const ptoc_cpp_writer *w, ptoc_uses *uses, const ptoc_host_function *function,
                           const ptoc_uses *callee)
{
    use_dims_and_workspace(w, uses, callee);
    ptoc_tensor *const *tensors = function ? function->tensors.items : w->module->tensors.items;
    for (int i = 0, count = function ? function->tensors.count : ptoc_argument_count(w->module); i < count; i++) {
        if (ptoc_is_used(callee, tensors[i]))
            set_used(w->context, uses, tensors[i], true);
        if (ptoc_is_used(callee, ptoc_uncached_alias(tensors[i])))
            set_used(w->context, uses, ptoc_uncached_alias(tensors[i]), true);
    }
    for (int i = 0; function && i < function->integers.count; i++)
        if (ptoc_is_used(callee, function->integers.items[i]))
            set_used(w->context, uses, function->integers.items[i], true);
}

/* A core passes only the arguments that the function's program for that core reads. */
static void use_call_on_core(const ptoc_cpp_writer *w, ptoc_uses *uses, const ptoc_step *call, const ptoc_uses *callee)
{
    use_dims_and_workspace(w, uses, callee);
    for (int i = 0; i < call->function->tensors.count; i++) {
        const ptoc_tensor *parameter = call->function->tensors.items[i];
        for (int uncached = 0; uncached < 2; uncached++) {
            if (!ptoc_is_used(callee, uncached ? ptoc_uncached_alias(parameter) : parameter))
                continue;
            use_window(w->context, uses, &(ptoc_window){.tensor = call->bindings[i].tensor, .uncached = uncached});
            ptoc_use_extent(uses, call->bindings[i].offset);
        }
    }
    for (int i = 0; i < call->argument_count; i++)
        if (ptoc_is_used(callee, call->function->integers.items[i]))
            ptoc_use_extent(uses, call->arguments[i].extent);
}

typedef struct {
    ptoc_cpp_writer *w;
    ptoc_uses *uses;
    ptoc_processor processor;
} reader;

static void use_steps(const reader *r, const ptoc_steps *block);

static void use_step(const reader *r, const ptoc_step *step)
{
    ptoc_context *context = r->w->context;
    ptoc_uses *uses = r->uses;
    if (r->processor != PTOC_ON_HOST && ptoc_kernel_run_by(step)) {
        const ptoc_kernel *kernel = ptoc_kernel_run_by(step);
        const ptoc_uses *callee = ptoc_uses_of_program(r->w, kernel, r->processor == PTOC_ON_CUBE);
        set_used(context, &r->w->run_by_cores, kernel, true);
        if (step->kind == PTOC_STEP_CALL)
            use_call_on_core(r->w, uses, step, callee);
        else
            use_parameters(r->w, uses, kernel->function, callee);
        return;
    }
    if (step->kind == PTOC_STEP_LAUNCH) {
        set_used(context, uses, step->kernel, true);
        ptoc_use_extent(uses, step->kernel->groups);
        ptoc_use_kernel(r->w, uses, step->kernel);
    }
    use_steps(r, &step->otherwise);
    use_steps(r, &step->body);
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
}

/* Backward, so that all uses are seen before their definition. */
static void use_steps(const reader *r, const ptoc_steps *block)
{
    for (const ptoc_step *step = block->last; step; step = step->previous)
        use_step(r, step);
}

const ptoc_uses *ptoc_uses_of_program(ptoc_cpp_writer *w, const ptoc_kernel *kernel, bool on_cube)
{
    const ptoc_steps *program = on_cube ? &kernel->cube : &kernel->vector;
    ptoc_uses *uses = ptoc_map_get(&w->program_uses, (const void *)&program, sizeof(void *));
    if (!uses) {
        uses = ptoc_new(w->context, ptoc_uses);
        use_steps(&(reader){w, uses, on_cube ? PTOC_ON_CUBE : PTOC_ON_VECTOR}, program);
        *ptoc_map_slot(w->context, &w->program_uses, (const void *)&program, sizeof(void *)) = uses;
    }
    return uses;
}

void ptoc_use_kernel(ptoc_cpp_writer *w, ptoc_uses *uses, const ptoc_kernel *kernel)
{
    use_parameters(w, uses, kernel->function, ptoc_uses_of_program(w, kernel, false));
    use_parameters(w, uses, kernel->function, ptoc_uses_of_program(w, kernel, true));
}

static void use_call(const ptoc_cpp_writer *w, ptoc_uses *uses, const ptoc_step *call)
{
    for (int i = 0; i < call->function->tensors.count; i++)
        use_window(w->context, uses, &(ptoc_window){.tensor = call->bindings[i].tensor});
    const ptoc_uses *callee = ptoc_uses_of_function(w, call->function);
    use_dims_and_workspace(w, uses, callee);
    set_used(w->context, uses, call->function, true);
    ptoc_foreach (function, &w->module->program->functions)
        if (ptoc_is_used(callee, *function))
            set_used(w->context, uses, *function, true);
}

void ptoc_use_host(ptoc_cpp_writer *w, ptoc_uses *uses, const ptoc_steps *host)
{
    use_steps(&(reader){w, uses, PTOC_ON_HOST}, host);
    ptoc_walk_steps (step, host)
        if (step->kind == PTOC_STEP_CALL)
            use_call(w, uses, step);
}
