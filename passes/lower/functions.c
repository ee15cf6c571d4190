/* Functions, calls and the host's loops.
 *
 * A function of the loop IR sees the buffers and symbols around it, and one of the tile IR only its parameters and its
 * temporaries. So whatever else it uses becomes one more parameter. */
#include "ir/tile/host.h"
#include "passes/lower/lower.h"

static void **lowered(tiler *t, const ptoc_task *function)
{
    return ptoc_map_slot(t->context, &t->functions, (const void *)&function, sizeof(void *));
}

void lower_function(tiler *t, const ptoc_task *task)
{
    ptoc_context *context = t->module->context;
    ptoc_host_function *function = ptoc_new(context, ptoc_host_function), *outer = t->function;
    function->name = task->name;
    ptoc_foreach (parameter, &task->parameters)
        ptoc_push(context, &function->tensors, (*parameter)->tensor);
    int outer_symbols = t->host_symbols.count;
    if (task->symbol)
        ptoc_push(t->context, &t->host_symbols, task->symbol);
    ptoc_foreach (symbol, &t->host_symbols)
        ptoc_push(context, &function->integers, *symbol);
    t->function = function;
    lower_tasks(t, &(ptoc_emitter){.module = t->module, .block = &function->host}, &task->body);
    t->function = outer;
    t->host_symbols.count = outer_symbols;
    /* After the functions within it, which it calls. */
    ptoc_push(context, &t->module->program->functions, function);
    *lowered(t, task) = function;
}

void lower_call(tiler *t, ptoc_emitter *host, const ptoc_task *task)
{
    ptoc_context *context = t->module->context;
    host->location = task->location;
    ptoc_step *call = ptoc_emit_step(host, PTOC_STEP_CALL);
    call->function = *lowered(t, task->callee);
    call->bindings = ptoc_new_array(context, ptoc_tensor_binding, task->arguments.count);
    for (int i = 0; i < task->arguments.count; i++) {
        const ptoc_loop_buffer *buffer = task->arguments.items[i].buffer;
        ptoc_window start = window_at(t, task->arguments.items[i]);
        ptoc_dtype unit = ptoc_is_packed(start.tensor->type->dtype) ? PTOC_U8 : start.tensor->type->dtype;
        call->bindings[i] = (ptoc_tensor_binding){start.tensor, in_other_width(start.offset, buffer->dtype, unit)};
    }
    call->argument_count = call->function->integers.count;
    call->arguments = ptoc_new_array(context, ptoc_argument, call->argument_count);
    for (int i = 0; i < call->argument_count; i++) {
        const ptoc_symbol *parameter = call->function->integers.items[i];
        call->arguments[i] = ptoc_extent_argument(parameter == task->callee->symbol ? resolve(t, task->value)
                                                                                    : ptoc_of(context, parameter));
    }
    call->stages = task->stages;
}

void lower_repeat(tiler *t, ptoc_emitter *host, const ptoc_task *task)
{
    host->location = task->location;
    ptoc_step *loop = ptoc_emit_step(host, PTOC_STEP_FOR);
    loop->symbol = task->symbol;
    loop->value = resolve(t, task->value);
    loop->limit = resolve(t, task->limit);
    loop->stride = tiler_int(t, 1);
    ptoc_push(t->context, &t->host_symbols, task->symbol);
    lower_tasks(t, &(ptoc_emitter){.module = t->module, .block = &loop->body}, &task->body);
    t->host_symbols.count--;
}

typedef PTOC_ARRAY(ptoc_tensor **) tensor_uses;

static void find_uses_in(ptoc_context *context, tensor_uses *uses, const ptoc_steps *block)
{
    ptoc_walk_steps (step, block) {
        for (int i = 0; i < step->argument_count; i++)
            if (step->arguments[i].kind == PTOC_ARGUMENT_WINDOW)
                ptoc_push(context, uses, &step->arguments[i].window.tensor);
        for (int i = 0; step->kind == PTOC_STEP_CALL && i < step->function->tensors.count; i++)
            ptoc_push(context, uses, &step->bindings[i].tensor);
    }
}

static ptoc_steps *host_of(ptoc_program *program, int index)
{
    return index < program->functions.count ? &program->functions.items[index]->host : &program->host;
}

/* The program's own host counts as its last function. */
static tensor_uses uses_of(const tiler *t, int index)
{
    ptoc_program *program = t->module->program;
    const ptoc_host_function *function = index < program->functions.count ? program->functions.items[index] : NULL;
    tensor_uses uses = {0};
    ptoc_foreach (kernel, &program->kernels) {
        if ((*kernel)->function == function) {
            find_uses_in(t->context, &uses, &(*kernel)->cube);
            find_uses_in(t->context, &uses, &(*kernel)->vector);
        }
    }
    find_uses_in(t->context, &uses, host_of(program, index));
    return uses;
}

static int *count_of(const tiler *t, ptoc_map *counts, const ptoc_tensor *tensor)
{
    void **slot = ptoc_map_slot(t->context, counts, (const void *)&tensor, sizeof(void *));
    *slot = *slot ? *slot : ptoc_new(t->context, int);
    return *slot;
}

/* Has each call pass `tensor` for the function's new last parameter. Returns the number of calls. */
static int pass_at_calls(const tiler *t, int index, ptoc_tensor *tensor)
{
    ptoc_program *program = t->module->program;
    const ptoc_host_function *function = program->functions.items[index];
    int calls = 0, count = function->tensors.count;
    for (int caller = index + 1; caller <= program->functions.count; caller++) {
        ptoc_walk_steps (step, host_of(program, caller)) {
            if (step->function != function)
                continue;
            ptoc_tensor_binding *bindings = ptoc_new_array(t->module->context, ptoc_tensor_binding, count);
            for (int i = 0; i < count; i++)
                bindings[i] = i + 1 < count ? step->bindings[i] : (ptoc_tensor_binding){tensor, tiler_int(t, 0)};
            step->bindings = bindings;
            calls++;
        }
    }
    return calls;
}

static void close_function(const tiler *t, int index, ptoc_map *all_uses)
{
    ptoc_host_function *function = t->module->program->functions.items[index];
    tensor_uses uses = uses_of(t, index);
    ptoc_map own_uses = {0}, parameters = {0};
    ptoc_foreach (use, &uses)
        ++*count_of(t, &own_uses, **use);
    ptoc_foreach (use, &uses) {
        ptoc_tensor *tensor = **use;
        void **parameter = ptoc_map_slot(t->context, &parameters, (const void *)&tensor, sizeof(void *));
        if (!*parameter) {
            int own = *count_of(t, &own_uses, tensor), *all = count_of(t, all_uses, tensor);
            bool is_seen = tensor->role == PTOC_WORKSPACE ? own == *all : ptoc_parameter_index(function, tensor) >= 0;
            *parameter = is_seen ? tensor : new_parameter_like(t->module->context, tensor, true);
            if (!is_seen) {
                ptoc_push(t->module->context, &function->tensors, *parameter);
                *all += pass_at_calls(t, index, tensor) - own;
            }
        }
        **use = *parameter;
    }
}

void close_functions(const tiler *t)
{
    int count = t->module->program->functions.count;
    ptoc_map all_uses = {0};
    for (int index = 0; count && index <= count; index++) {
        tensor_uses uses = uses_of(t, index);
        ptoc_foreach (use, &uses)
            ++*count_of(t, &all_uses, **use);
    }
    for (int index = 0; index < count; index++)
        close_function(t, index, &all_uses);
}
