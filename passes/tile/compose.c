/* Merge a chain of launches into one mixed launch, with an all-core barrier at each seam, where the user asked for it.
 *
 * The host's conditions are over the dims alone, so every core takes the same branch and meets the same barriers. */
#include "passes/passes.h"
#include "passes/tile/workspace.h"

typedef struct {
    ptoc_module *module;
    ptoc_kernel *merged;
    ptoc_emitter cube, vector;
    ptoc_map absorbed; /* of kernels */
} composer;

static int count_launches(const ptoc_steps *host)
{
    int count = 0;
    ptoc_walk_steps (step, host)
        count += step->kind == PTOC_STEP_LAUNCH;
    return count;
}

static void move_steps(ptoc_emitter *e, ptoc_steps *from)
{
    ptoc_foreach_step_safe (step, from) {
        ptoc_unlink_step(step);
        ptoc_insert_step(e, step);
    }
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

    move_steps(&c->cube, &kernel->cube);
    move_steps(&c->vector, &kernel->vector);
    c->merged->groups = ptoc_max(c->merged->groups, kernel->groups);
    c->merged->writes_overlap |= kernel->writes_overlap;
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

static bool merge_block(composer *c, const ptoc_steps *host)
{
    bool follows_work = false;
    ptoc_foreach_step (step, host) {
        c->cube.location = c->vector.location = step->location;
        if (follows_work) {
            ptoc_emit_step(&c->cube, PTOC_STEP_SYNC_ALL);
            ptoc_emit_step(&c->vector, PTOC_STEP_SYNC_ALL);
        }
        follows_work = step->kind != PTOC_STEP_COMMENT;
        if (step->kind == PTOC_STEP_COMMENT) {
            ptoc_emit_comment(&c->cube, "%s", step->text);
            ptoc_emit_comment(&c->vector, "%s", step->text);
        } else if (!(step->kind == PTOC_STEP_IF ? merge_choice(c, step) : absorb(c, step))) {
            return false;
        }
    }
    return true;
}

static bool run(ptoc_module *module, const ptoc_options *options)
{
    ptoc_program *program = module->program;
    if (!options->single_launch || count_launches(&program->host) < 2)
        return true;

    /* The launches say when each seam is live, and they are about to go. */
    ptoc_lay_out_workspace(module);

    ptoc_steps host = program->host;
    program->host = (ptoc_steps){0};
    program->kernels.count = 0;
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
