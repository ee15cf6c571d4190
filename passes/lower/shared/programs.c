#include "passes/lower/shared/programs.h"

static ptoc_steps *program_of(ptoc_kernel *kernel, engine which)
{
    return which == CUBE ? &kernel->cube : &kernel->vector;
}

typedef struct {
    bool launches, has_work, has_barrier;
} contents;

static void survey(const ptoc_steps *block, engine which, contents *found)
{
    ptoc_walk_steps (step, block) {
        found->launches |= step->kind == PTOC_STEP_LAUNCH;
        found->has_work |= step->kind == PTOC_STEP_LAUNCH && program_of(step->kernel, which)->first;
        found->has_barrier |= step->kind == PTOC_STEP_SYNC_ALL;
    }
}

static bool concerns(const ptoc_step *step, engine which)
{
    contents found = {0};
    survey(&step->body, which, &found);
    survey(&step->otherwise, which, &found);
    if (step->kind == PTOC_STEP_SIGNAL || step->kind == PTOC_STEP_AWAIT)
        return step->route == PTOC_AMONG_VECTORS
                   ? which == VECTORS
                   : (step->route == PTOC_CUBE_TO_VECTORS) == ((step->kind == PTOC_STEP_SIGNAL) == (which == CUBE));
    /* A condition may count what was dealt, which both engines must agree on. */
    return step->kind != PTOC_STEP_FOR || !found.launches || found.has_work || found.has_barrier;
}

static void copy_steps(ptoc_emitter *e, const ptoc_steps *from, engine which)
{
    ptoc_foreach_step (step, from) {
        if (step->kind == PTOC_STEP_LAUNCH) {
            ptoc_foreach_step_safe (inner, program_of(step->kernel, which)) {
                ptoc_unlink_step(inner);
                ptoc_insert_step(e, inner);
            }
        } else if (concerns(step, which)) {
            ptoc_step *copy = ptoc_new(e->module->context, ptoc_step);
            *copy = *step;
            copy->body = copy->otherwise = (ptoc_steps){.owner = copy};
            copy->arguments = ptoc_new_array(e->module->context, ptoc_argument, step->argument_count);
            for (int i = 0; i < step->argument_count; i++)
                copy->arguments[i] = step->arguments[i];
            ptoc_insert_step(e, copy);
            copy_steps(&(ptoc_emitter){e->module, &copy->body}, &step->body, which);
            copy_steps(&(ptoc_emitter){e->module, &copy->otherwise}, &step->otherwise, which);
        }
    }
}

typedef struct {
    ptoc_context *context;
    ptoc_map symbols;
    const ptoc_symbol *ignored;
} mentions;

static void note_symbol(const ptoc_symbol *symbol, void *user)
{
    mentions *seen = user;
    if (symbol != seen->ignored)
        *ptoc_map_slot(seen->context, &seen->symbols, &symbol->id, sizeof symbol->id) = seen;
}

static void note_symbols(extent e, void *user)
{
    ptoc_visit_symbols(e, note_symbol, user);
}

static bool is_unused(const ptoc_step *step, const mentions *seen)
{
    if (step->kind == PTOC_STEP_FOR || step->kind == PTOC_STEP_IF)
        return !step->body.first && !step->otherwise.first;
    bool only_defines = step->kind == PTOC_STEP_LET || step->kind == PTOC_STEP_VARIABLE ||
                        step->kind == PTOC_STEP_ASSIGN || (step->kind == PTOC_STEP_INSTRUCTION && step->symbol);
    return only_defines && !ptoc_map_get(&seen->symbols, &step->symbol->id, sizeof(int));
}

/* Every task defines all of an iteration's symbols, and a read that it does not need would still take time. */
static bool drop_unused(ptoc_context *context, ptoc_steps *program)
{
    mentions seen = {context};
    PTOC_ARRAY(ptoc_step *) unused = {0};
    ptoc_walk_steps (step, program) {
        seen.ignored = step->kind == PTOC_STEP_ASSIGN ? step->symbol : NULL;
        ptoc_visit_step_extents(step, note_symbols, &seen);
    }
    ptoc_walk_steps (step, program)
        if (is_unused(step, &seen))
            ptoc_push(context, &unused, step);
    ptoc_foreach (step, &unused)
        ptoc_unlink_step(*step);
    return unused.count > 0;
}

void write_programs(tiler *t, ptoc_kernel *kernel, const ptoc_steps *script)
{
    ptoc_walk_steps (step, script)
        kernel->writes_overlap |= step->kind == PTOC_STEP_LAUNCH && step->kernel->writes_overlap;
    for (engine which = CUBE; which < ENGINE_COUNT; which++) {
        contents found = {0};
        survey(script, which, &found);
        if (found.has_work || found.has_barrier)
            copy_steps(&(ptoc_emitter){t->module, program_of(kernel, which)}, script, which);
        while (drop_unused(t->context, program_of(kernel, which)))
            ;
    }
}
