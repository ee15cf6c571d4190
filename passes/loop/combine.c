/* Makes one launch of vector nests, or of matmuls, that follow each other and need nothing of each other.
 *
 * Within a single launch that spares their barriers, and they may be of different stages. */
#include "passes/analysis/overlap.h"
#include "passes/loop/nest/nest.h"
#include "passes/passes.h"

#include <string.h>

typedef struct {
    const ptoc_module *module;
    const ptoc_options *options;
} combiner;

/* One whose reduction the cores may share takes launches of its own. */
static bool is_plain(const ptoc_task *task, ptoc_task_kind kind)
{
    return task->kind == kind && !task->condition.left;
}

/* Whether it is one such task, or at most one in each of its variants. */
static bool is_one(const ptoc_task *task, ptoc_task_kind kind)
{
    if (task->kind != PTOC_TASK_IF)
        return is_plain(task, kind);
    bool is = task->body.count + task->otherwise.count > 0;
    for (int side = 0; side < 2; side++) {
        const ptoc_tasks *variant = side ? &task->otherwise : &task->body;
        is = is && (!variant->count || (variant->count == 1 && is_one(variant->items[0], kind)));
    }
    return is;
}

static const ptoc_task *first_variant(const ptoc_task *task)
{
    return task->kind != PTOC_TASK_IF ? task
                                      : first_variant((task->body.count ? &task->body : &task->otherwise)->items[0]);
}

static bool are_of_a_kind(const combiner *c, const ptoc_task *a, const ptoc_task *b)
{
    bool are = (is_one(a, PTOC_TASK_VECTOR) && is_one(b, PTOC_TASK_VECTOR)) ||
               (is_one(a, PTOC_TASK_CUBE) && is_one(b, PTOC_TASK_CUBE));
    return are && (c->options->single_launch || strcmp(first_variant(a)->stage, first_variant(b)->stage) == 0);
}

static bool can_join(const combiner *c, const ptoc_tasks *run, const ptoc_task *next)
{
    enum { MAX_TASKS = 16 };
    bool can = next && run->count < MAX_TASKS && are_of_a_kind(c, run->items[0], next);
    ptoc_foreach (earlier, run)
        can = can && !must_keep_order(c->module->scratch, *earlier, next);
    return can;
}

/* The vector nest that the tasks start with and go on from, or a choice among those of their variants; else NULL. */
static ptoc_task *leading_nest(ptoc_context *context, ptoc_tasks *tasks, bool removes)
{
    ptoc_task *first = tasks->count ? tasks->items[0] : NULL;
    if (tasks->count > 1 && is_plain(first, PTOC_TASK_VECTOR)) {
        if (removes)
            memmove((void *)tasks->items, (const void *)(tasks->items + 1), (size_t)--tasks->count * sizeof(void *));
        return first;
    }
    if (!first || first->kind != PTOC_TASK_IF)
        return NULL;
    ptoc_task *choice = new_task(context, PTOC_TASK_IF, first->location);
    choice->condition = first->condition;
    for (int side = 0; side < 2; side++) {
        ptoc_task *own = leading_nest(context, side ? &first->otherwise : &first->body, removes);
        if (own)
            ptoc_push(context, side ? &choice->otherwise : &choice->body, own);
    }
    return choice->body.count || choice->otherwise.count ? choice : NULL;
}

static ptoc_task *as_one_launch(ptoc_context *context, const ptoc_tasks *run)
{
    const ptoc_task *named = first_variant(run->items[0]);
    ptoc_task *task = new_task(context, PTOC_TASK_SHARED, named->location);
    task->name = named->name;
    task->stage = named->stage;
    task->body = *run;
    return task;
}

static void combine_block(const combiner *c, ptoc_tasks *tasks)
{
    ptoc_context *context = c->module->context;
    ptoc_tasks combined = {0};
    for (ptoc_task **next = tasks->items, **end = next + tasks->count; next < end;) {
        ptoc_tasks run = {0};
        do
            ptoc_push(context, &run, *next++);
        while (next < end && can_join(c, &run, *next));
        ptoc_tasks following = {next, next < end};
        if (can_join(c, &run, leading_nest(context, &following, false)))
            ptoc_push(context, &run, leading_nest(context, &following, true));
        ptoc_task *task = run.count > 1 ? as_one_launch(context, &run) : run.items[0];
        if (task->kind != PTOC_TASK_LOOP && task->kind != PTOC_TASK_SHARED) {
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
    .summary = "Make one launch of neighbouring vector nests or matmuls that are independent",
    .level = PTOC_LEVEL_LOOP,
    .run = run,
};
