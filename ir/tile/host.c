#include "ir/tile/host.h"

#include <string.h>

int ptoc_parameter_index(const ptoc_host_function *function, const ptoc_tensor *tensor)
{
    for (int i = 0; function && i < function->tensors.count; i++)
        if (function->tensors.items[i] == tensor)
            return i;
    return -1;
}

ptoc_kernel *ptoc_kernel_run_by(const ptoc_step *step)
{
    if (step->kind == PTOC_STEP_CALL && step->function->host.first == step->function->host.last)
        step = step->function->host.first;
    return step && step->kind == PTOC_STEP_LAUNCH ? step->kernel : NULL;
}

const char *ptoc_stage_at_call(const ptoc_step *call, const char *stage)
{
    ptoc_foreach (renaming, &call->stages)
        if (stage && strcmp(renaming->in_function, stage) == 0)
            return renaming->at_call;
    return stage;
}

static void add_stage(ptoc_context *context, ptoc_stage_names *stages, const char *stage)
{
    ptoc_foreach (known, stages)
        if (stage && strcmp(*known, stage) == 0)
            return;
    if (stage)
        ptoc_push(context, stages, stage);
}

ptoc_stage_names ptoc_stages_of_function(ptoc_context *context, const ptoc_host_function *function)
{
    ptoc_stage_names stages = {0};
    ptoc_walk_steps (step, &function->host) {
        if (step->kind == PTOC_STEP_LAUNCH)
            add_stage(context, &stages, step->kernel->stage);
        if (step->kind != PTOC_STEP_CALL)
            continue;
        ptoc_stage_names inner = ptoc_stages_of_function(context, step->function);
        ptoc_foreach (stage, &inner)
            add_stage(context, &stages, ptoc_stage_at_call(step, *stage));
    }
    return stages;
}

/* A loop's variable or a function's integer. */
typedef struct {
    const ptoc_symbol *symbol;
    int64_t value;
    bool steers; /* a condition or a bound has read it */
} host_integer;

typedef struct {
    ptoc_context *context;
    int64_t (*value_of)(const ptoc_symbol *dim, void *user);
    void *user;
    PTOC_ARRAY(host_integer) integers; /* innermost last */
    bool is_steering;
} counter;

static int64_t value_of_symbol(const ptoc_symbol *symbol, void *user)
{
    counter *c = user;
    for (int i = c->integers.count - 1; i >= 0; i--) {
        if (c->integers.items[i].symbol == symbol) {
            c->integers.items[i].steers |= c->is_steering;
            return c->integers.items[i].value;
        }
    }
    return c->value_of(symbol, c->user);
}

static int64_t evaluate(counter *c, const ptoc_extent *extent, bool is_steering)
{
    c->is_steering = is_steering;
    return ptoc_evaluate(extent, value_of_symbol, c);
}

static bool holds(counter *c, ptoc_condition condition)
{
    int64_t left = evaluate(c, condition.left, true), right = evaluate(c, condition.right, true);
    const bool verdicts[] = {[PTOC_IS_LESS] = left < right,
                             [PTOC_IS_LESS_EQUAL] = left <= right,
                             [PTOC_IS_EQUAL] = left == right,
                             [PTOC_IS_NOT_EQUAL] = left != right};
    return verdicts[condition.relation];
}

static double count_in_block(counter *c, const ptoc_steps *block);

/* Once an iteration has run without its variable steering it, all the later ones are like it. */
static double count_in_loop(counter *c, const ptoc_step *loop)
{
    int64_t limit = evaluate(c, loop->limit, true), stride = evaluate(c, loop->stride, true);
    double launches = 0;
    for (int64_t value = evaluate(c, loop->value, true); value < limit; value += stride) {
        ptoc_push(c->context, &c->integers, (host_integer){loop->symbol, value, false});
        double in_iteration = count_in_block(c, &loop->body);
        int64_t remaining = (limit - value - 1) / stride + 1;
        if (!c->integers.items[--c->integers.count].steers)
            return launches + in_iteration * (double)remaining;
        launches += in_iteration;
    }
    return launches;
}

static double count_in_call(counter *c, const ptoc_step *call)
{
    int first = c->integers.count;
    for (int i = 0; i < call->argument_count; i++) {
        host_integer bound = {call->function->integers.items[i], evaluate(c, call->arguments[i].extent, false), false};
        ptoc_push(c->context, &c->integers, bound);
    }
    double launches = count_in_block(c, &call->function->host);
    c->integers.count = first;
    for (int i = 0; i < call->argument_count; i++)
        if (c->integers.items[first + i].steers)
            evaluate(c, call->arguments[i].extent, true);
    return launches;
}

static double count_in_block(counter *c, const ptoc_steps *block)
{
    double launches = 0;
    ptoc_foreach_step (step, block) {
        if (step->kind == PTOC_STEP_LAUNCH)
            launches++;
        else if (step->kind == PTOC_STEP_IF)
            launches += count_in_block(c, holds(c, step->condition) ? &step->body : &step->otherwise);
        else if (step->kind == PTOC_STEP_FOR)
            launches += count_in_loop(c, step);
        else if (step->kind == PTOC_STEP_CALL)
            launches += count_in_call(c, step);
    }
    return launches;
}

int64_t ptoc_count_launches(const ptoc_module *module, int64_t (*value_of)(const ptoc_symbol *dim, void *user),
                            void *user)
{
    counter c = {.context = ptoc_context_create_scratch(module->context), .value_of = value_of, .user = user};
    double launches = count_in_block(&c, &module->program->host);
    ptoc_context_destroy(c.context);
    return launches < 0x1p63 ? (int64_t)launches : INT64_MAX;
}
