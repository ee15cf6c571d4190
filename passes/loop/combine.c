/* Makes one launch of vector nests that follow each other and need nothing of each other. */
#include "passes/analysis/overlap.h"
#include "passes/loop/nest/nest.h"
#include "passes/passes.h"

#include <string.h>

typedef struct {
    const ptoc_module *module;
    const ptoc_options *options;
} combiner;

/* One whose reduction the cores may share takes launches of its own. */
static bool is_plain_nest(const ptoc_task *task)
{
    return task->kind == PTOC_TASK_VECTOR && !task->condition.left;
}

static bool can_join(const combiner *c, ptoc_task *const *first, ptoc_task *const *next)
{
    bool can = is_plain_nest(*first) && is_plain_nest(*next) && strcmp((*next)->stage, (*first)->stage) == 0;
    for (ptoc_task *const *earlier = first; can && earlier < next; earlier++)
        can = !must_keep_order(c->module->scratch, *earlier, *next);
    return can;
}

static void combine_block(const combiner *c, ptoc_tasks *tasks)
{
    enum { MOST_NESTS = 16 };
    ptoc_context *context = c->module->context;
    ptoc_tasks combined = {0};
    for (ptoc_task **first = tasks->items, **end = first + tasks->count, **next = NULL; first < end; first = next) {
        for (next = first + 1; next < end && next - first < MOST_NESTS && can_join(c, first, next); next++)
            ;
        ptoc_task *task = *first;
        if (next - first > 1) {
            task = new_task(context, PTOC_TASK_SHARED, (*first)->location);
            task->name = (*first)->name;
            task->stage = (*first)->stage;
            for (ptoc_task **each = first; each < next; each++)
                ptoc_push(context, &task->body, *each);
        } else if (task->kind != PTOC_TASK_LOOP && task->kind != PTOC_TASK_SHARED) {
            combine_block(c, &task->body);
            combine_block(c, &task->otherwise);
        }
        ptoc_push(context, &combined, task);
    }
    *tasks = combined;
}

static bool run(ptoc_module *module, const ptoc_options *options)
{
    if (!options->cautious)
        combine_block(&(combiner){module, options}, &module->loops->tasks);
    return true;
}

const ptoc_pass ptoc_pass_combine_launches = {
    .name = "combine-launches",
    .summary = "Make one launch of neighbouring vector nests that are independent",
    .level = PTOC_LEVEL_LOOP,
    .run = run,
};
