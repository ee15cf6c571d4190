/* Makes one launch of vector nests that follow each other and need nothing of each other. Within a single launch that
 * spares their barriers, and matmuls are combined too. */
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

/* In any of its variants. */
static bool is_one_matmul(ptoc_task *const *task)
{
    const ptoc_tasks *then = &(*task)->body, *otherwise = &(*task)->otherwise;
    return (*task)->kind == PTOC_TASK_CUBE ||
           ((*task)->kind == PTOC_TASK_IF && then->count == 1 && otherwise->count == 1 && is_one_matmul(then->items) &&
            is_one_matmul(otherwise->items));
}

static bool can_join(const combiner *c, ptoc_task *const *first, ptoc_task *const *next)
{
    bool is_single = c->options->single_launch;
    bool can =
        is_plain_nest(*first) && is_plain_nest(*next) && (is_single || strcmp((*next)->stage, (*first)->stage) == 0);
    can = can || (is_single && is_one_matmul(first) && is_one_matmul(next));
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
            const ptoc_task *named = *first;
            while (named->kind == PTOC_TASK_IF)
                named = named->body.items[0];
            task->name = named->name;
            task->stage = named->stage;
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
