/* Merge a chain of launches into one mixed launch, with an all-core barrier at each seam, where the user asked for it.
 *
 * The host's conditions and loops depend on no core, so every core takes the same path and meets the same barriers. A
 * function's body takes the place of its call. */
#include "ir/expr/sizes.h"
#include "ir/tile/host.h"
#include "passes/passes.h"
#include "passes/tile/workspace.h"

/* A call whose function is being merged. */
typedef struct open_call {
    const ptoc_step *step;
    const struct open_call *outer;
} open_call;

typedef struct {
    const open_call *call; /* the innermost, or NULL */
    ptoc_module *module;
    ptoc_kernel *merged;
    ptoc_emitter cube, vector;
    ptoc_map absorbed; /* of kernels */
} composer;

static bool may_launch_twice(const ptoc_steps *host)
{
    int count = 0;
    ptoc_walk_steps (step, host) {
        count += step->kind == PTOC_STEP_LAUNCH || step->kind == PTOC_STEP_CALL;
        if (step->kind == PTOC_STEP_FOR || (step->kind == PTOC_STEP_CALL && may_launch_twice(&step->function->host)))
            return true;
    }
    return count > 1;
}

/* Makes a window of a parameter into one of the tensor that the parameter stands for. */
static bool bind_window(const composer *c, const ptoc_step *step, ptoc_window *window)
{
    for (const open_call *call = c->call; call; call = call->outer) {
        int parameter = ptoc_parameter_index(call->step->function, window->tensor);
        if (parameter < 0)
            break;
        ptoc_tensor_binding bound = call->step->bindings[parameter];
        const ptoc_extent *bytes = ptoc_mul_int(bound.offset, ptoc_dtype_bytes(bound.tensor->type->dtype));
        if (!ptoc_always_multiple(bytes, ptoc_dtype_bytes(window->dtype))) {
            ptoc_error(c->module->context, step->location, "'%s' may not start at a whole %s of '%s'",
                       window->tensor->name, ptoc_dtype_name(window->dtype), bound.tensor->name);
            return false;
        }
        window->tensor = bound.tensor;
        if (step->kind != PTOC_STEP_PROMISE)
            window->offset = ptoc_add(window->offset, ptoc_div_int(bytes, ptoc_dtype_bytes(window->dtype)));
    }
    return true;
}

static bool move_steps(const composer *c, ptoc_emitter *e, ptoc_steps *from)
{
    ptoc_walk_steps (step, from)
        for (int i = 0; i < step->argument_count; i++)
            if (step->arguments[i].kind == PTOC_ARGUMENT_WINDOW && !bind_window(c, step, &step->arguments[i].window))
                return false;
    ptoc_foreach_step_safe (step, from) {
        ptoc_unlink_step(step);
        ptoc_insert_step(e, step);
    }
    return true;
}

static bool makes_promises(const ptoc_steps *program)
{
    ptoc_walk_steps (step, program)
        if (step->kind == PTOC_STEP_PROMISE)
            return true;
    return false;
}

static bool absorb(composer *c, const ptoc_step *launch)
{
    ptoc_kernel *kernel = launch->kernel;
    void **seen = ptoc_map_slot(c->module->context, &c->absorbed, (const void *)&kernel, sizeof(void *));
    if (*seen) {
        ptoc_error(c->module->context, launch->location,
                   "kernel '%s' is launched twice, so it cannot become part of a single launch", kernel->name);
        return false;
    }
    *seen = kernel;

    bool is_over_dims = ptoc_is_over_dims(c->module, kernel->groups);
    c->merged->groups =
        ptoc_max(c->merged->groups,
                 is_over_dims ? kernel->groups : ptoc_int(c->module->context, c->module->program->chip.groups));
    c->merged->writes_overlap |= kernel->writes_overlap;
    bool has_promises = makes_promises(&kernel->cube) || makes_promises(&kernel->vector);
    if (!move_steps(c, &c->cube, &kernel->cube) || !move_steps(c, &c->vector, &kernel->vector))
        return false;
    if (has_promises) {
        ptoc_emit_step(&c->cube, PTOC_STEP_PROMISE);
        ptoc_emit_step(&c->vector, PTOC_STEP_PROMISE);
    }
    return true;
}

static void end_choice(ptoc_emitter *e)
{
    ptoc_step *choice = e->block->owner;
    ptoc_emit_end(e);
    if (!choice->body.first && !choice->otherwise.first)
        ptoc_unlink_step(choice);
}

static bool merge_block(composer *c, const ptoc_steps *host);

static bool merge_choice(composer *c, const ptoc_step *choice)
{
    ptoc_condition condition = choice->condition;
    ptoc_emit_if(&c->cube, condition.left, condition.relation, condition.right);
    ptoc_emit_if(&c->vector, condition.left, condition.relation, condition.right);
    if (!merge_block(c, &choice->body))
        return false;
    ptoc_emit_else(&c->cube);
    ptoc_emit_else(&c->vector);
    if (!merge_block(c, &choice->otherwise))
        return false;
    end_choice(&c->cube);
    end_choice(&c->vector);
    return true;
}

static void emit_barrier(composer *c)
{
    ptoc_emit_step(&c->cube, PTOC_STEP_SYNC_ALL);
    ptoc_emit_step(&c->vector, PTOC_STEP_SYNC_ALL);
}

static void begin_loop(ptoc_emitter *e, const ptoc_step *loop)
{
    ptoc_step *copy = ptoc_emit_step(e, PTOC_STEP_FOR);
    copy->symbol = loop->symbol;
    copy->value = loop->value;
    copy->limit = loop->limit;
    copy->stride = loop->stride;
    e->block = &copy->body;
}

static bool merge_loop(composer *c, const ptoc_step *loop)
{
    begin_loop(&c->cube, loop);
    begin_loop(&c->vector, loop);
    if (!merge_block(c, &loop->body))
        return false;
    emit_barrier(c);
    ptoc_emit_end(&c->cube);
    ptoc_emit_end(&c->vector);
    return true;
}

static void define(ptoc_emitter *e, const ptoc_symbol *symbol, const ptoc_extent *value)
{
    ptoc_step *let = ptoc_emit_step(e, PTOC_STEP_LET);
    let->symbol = symbol;
    let->value = value;
}

static bool merge_call(composer *c, const ptoc_step *call)
{
    for (int i = 0; i < call->argument_count; i++) {
        const ptoc_symbol *parameter = call->function->integers.items[i];
        if (ptoc_as_symbol(call->arguments[i].extent) == parameter)
            continue;
        define(&c->cube, parameter, call->arguments[i].extent);
        define(&c->vector, parameter, call->arguments[i].extent);
    }
    open_call opened = {call, c->call};
    c->call = &opened;
    bool is_merged = merge_block(c, &call->function->host);
    c->call = opened.outer;
    return is_merged;
}

static bool merge_step(composer *c, const ptoc_step *step)
{
    switch (step->kind) {
    case PTOC_STEP_COMMENT:
        ptoc_emit_comment(&c->cube, "%s", step->text);
        ptoc_emit_comment(&c->vector, "%s", step->text);
        return true;
    case PTOC_STEP_IF:
        return merge_choice(c, step);
    case PTOC_STEP_FOR:
        return merge_loop(c, step);
    case PTOC_STEP_CALL:
        return merge_call(c, step);
    default:
        return absorb(c, step);
    }
}

static bool merge_block(composer *c, const ptoc_steps *host)
{
    bool follows_work = false;
    ptoc_foreach_step (step, host) {
        c->cube.location = c->vector.location = step->location;
        if (follows_work)
            emit_barrier(c);
        /* Each iteration of a loop ends with a barrier of its own. */
        follows_work = step->kind != PTOC_STEP_COMMENT && step->kind != PTOC_STEP_FOR;
        if (!merge_step(c, step))
            return false;
    }
    return true;
}

static bool run(ptoc_module *module, const ptoc_options *options)
{
    ptoc_program *program = module->program;
    if (!options->single_launch || !may_launch_twice(&program->host))
        return true;

    /* The launches say when each seam is live, and they are about to go. */
    ptoc_lay_out_workspace(module);

    ptoc_steps host = program->host;
    program->host = (ptoc_steps){0};
    program->kernels.count = program->functions.count = 0;
    ptoc_kernel *merged = ptoc_new_kernel(module, module->name, module->name);
    merged->groups = ptoc_int(module->context, 1);
    composer c = {
        .module = module,
        .merged = merged,
        .cube = {.module = module, .block = &merged->cube},
        .vector = {.module = module, .block = &merged->vector},
    };
    ptoc_emitter e = {.module = module, .block = &program->host, .location = host.first->location};
    ptoc_emit_step(&e, PTOC_STEP_LAUNCH)->kernel = merged;
    return merge_block(&c, &host);
}

const ptoc_pass ptoc_pass_compose = {
    .name = "compose",
    .summary = "Merge the launches into one, if that was asked for",
    .level = PTOC_LEVEL_TILE,
    .run = run,
};
