#include "mutation.h"

#include "interpreter.h"

#include <stdio.h>

typedef PTOC_ARRAY(ptoc_step *) step_list;

typedef struct {
    ptoc_module *module;
    step_list doomed;
    int tried, reported;
} mutator;

/* A deleted step becomes a comment for the length of one run. */
static void try_deletion(mutator *m)
{
    ptoc_step_kind *kinds = ptoc_new_array(m->module->context, ptoc_step_kind, m->doomed.count);
    for (int i = 0; i < m->doomed.count; i++) {
        kinds[i] = m->doomed.items[i]->kind;
        m->doomed.items[i]->kind = PTOC_STEP_COMMENT;
        m->doomed.items[i]->text = "deleted";
    }
    uint64_t digest = 0;
    m->tried++;
    if (run_at_every_point(m->module, &digest)) {
        m->reported++;
    } else {
        ptoc_text text = {.context = m->module->context};
        ptoc_print_module(&text, m->module);
        printf("not reported:\n%s", ptoc_text_string(&text));
    }
    for (int i = 0; i < m->doomed.count; i++)
        m->doomed.items[i]->kind = kinds[i];
    m->doomed.count = 0;
}

static void doom(mutator *m, ptoc_step *step)
{
    ptoc_push(m->module->context, &m->doomed, step);
}

static bool is_flag(const ptoc_step *step)
{
    return step->kind == PTOC_STEP_SET_FLAG || step->kind == PTOC_STEP_WAIT_FLAG;
}

/* Whether the steps may use one id on the first vector core. */
static bool share_an_id(const mutator *m, const ptoc_step *a, const ptoc_step *b)
{
    if (!is_flag(a) || a->pipe != b->pipe || a->to_pipe != b->to_pipe)
        return false;
    const ptoc_extent *zero = ptoc_int(m->module->context, 0);
    const ptoc_extent *one = ptoc_substitute(a->value, m->module->program->sibling, zero);
    const ptoc_extent *other = ptoc_substitute(b->value, m->module->program->sibling, zero);
    return one->min <= other->max && other->min <= one->max;
}

static void doom_within(mutator *m, const ptoc_steps *block, const ptoc_step *wait)
{
    ptoc_foreach_step (step, block) {
        if (share_an_id(m, step, wait))
            doom(m, step);
        doom_within(m, &step->body, wait);
        doom_within(m, &step->otherwise, wait);
    }
}

/* The sets before the outermost loop, all that is in it, and the waits after it. */
static void doom_carried_flag(mutator *m, const ptoc_step *wait, const ptoc_step *nest)
{
    doom_within(m, &nest->body, wait);
    for (ptoc_step *step = nest->previous; step && (is_flag(step) || step->kind == PTOC_STEP_BARRIER);
         step = step->previous)
        if (step->kind == PTOC_STEP_SET_FLAG && share_an_id(m, step, wait))
            doom(m, step);
    for (ptoc_step *step = nest->next; step && is_flag(step); step = step->next)
        if (step->kind == PTOC_STEP_WAIT_FLAG && share_an_id(m, step, wait))
            doom(m, step);
}

static void delete_whole_flag(mutator *m, ptoc_step *wait, const ptoc_step *nest)
{
    ptoc_step *before = wait->previous;
    while (before && !share_an_id(m, before, wait))
        before = before->previous;
    if (before) {
        doom(m, before);
        doom(m, wait);
    } else {
        doom_carried_flag(m, wait, nest);
    }
    try_deletion(m);
}

static void mutate_block(mutator *m, const ptoc_steps *block, const ptoc_step *nest)
{
    ptoc_foreach_step (step, block) {
        /* A kernel's last barrier guards the next launch on a chip, against a hazard that is not simulated. */
        if (is_flag(step) || (step->kind == PTOC_STEP_BARRIER && (step->next || block->owner))) {
            doom(m, step);
            try_deletion(m);
        }
        if (step->kind == PTOC_STEP_WAIT_FLAG)
            delete_whole_flag(m, step, nest);
        mutate_block(m, &step->body, nest || step->kind != PTOC_STEP_FOR ? nest : step);
        mutate_block(m, &step->otherwise, nest);
    }
}

bool every_deletion_is_reported(ptoc_module *module)
{
    mutator m = {.module = module};
    ptoc_foreach (kernel, &module->program->kernels) {
        mutate_block(&m, &(*kernel)->cube, NULL);
        mutate_block(&m, &(*kernel)->vector, NULL);
    }
    printf("%s: %d of %d deletions reported\n", module->name, m.reported, m.tried);
    return m.reported == m.tried;
}
