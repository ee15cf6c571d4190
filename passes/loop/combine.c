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

/* Whether it is one such task, in each of its variants. */
static bool is_one(const ptoc_task *task, ptoc_task_kind kind)
{
    if (task->kind != PTOC_TASK_IF)
        return is_plain(task, kind);
    return task->body.count == 1 && task->otherwise.count == 1 && is_one(task->body.items[0], kind) &&
           is_one(task->otherwise.items[0], kind);
}

static const ptoc_task *first_variant(const ptoc_task *task)
{
    return task->kind == PTOC_TASK_IF ? first_variant(task->body.items[0]) : task;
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

/* A choice among the tasks that the variants start with. NULL unless each has more. */
static ptoc_task *first_of_variants(ptoc_context *context, const ptoc_task *choice)
{
    ptoc_task *first = new_task(context, PTOC_TASK_IF, choice->location);
    first->condition = choice->condition;
    for (int side = 0; side < 2; side++) {
        const ptoc_tasks *variant = side ? &choice->otherwise : &choice->body;
        bool is_choice = variant->count == 1 && variant->items[0]->kind == PTOC_TASK_IF;
        ptoc_task *own = is_choice            ? first_of_variants(context, variant->items[0])
                         : variant->count > 1 ? variant->items[0]
                                              : NULL;
        if (!own)
            return NULL;
        ptoc_push(context, side ? &first->otherwise : &first->body, own);
    }
    return first;
}

static void drop_first_of_variants(ptoc_tasks *variant)
{
    if (variant->count == 1) {
        drop_first_of_variants(&variant->items[0]->body);
        drop_first_of_variants(&variant->items[0]->otherwise);
    } else {
        memmove((void *)variant->items, (const void *)(variant->items + 1), (size_t)--variant->count * sizeof(void *));
    }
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
        ptoc_task *leading = next < end && (*next)->kind == PTOC_TASK_IF ? first_of_variants(context, *next) : NULL;
        if (can_join(c, &run, leading)) {
            ptoc_push(context, &run, leading);
            drop_first_of_variants(&(ptoc_tasks){next, 1});
        }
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
