/* Gives each vector nest its share of UB, and decides where the cores share its reduction axes. The lowering then makes
 * the tiles as large as that share allows. */
#include "passes/loop/nest/nest.h"
#include "passes/passes.h"

typedef struct {
    ptoc_context *context;
    const ptoc_options *options;
} nest_tiler;

static void choose_buffers(ptoc_task *task, void *user)
{
    static const int64_t percents[] = {100, 50, 25}, depths[] = {2, 3};
    const nest_tiler *t = user;
    ptoc_schedule *schedule = t->options->schedule;
    if (task->kind == PTOC_TASK_VECTOR && !task->ub_percent)
        task->ub_percent = (int)ptoc_choose(t->context, schedule, task->name, "ub_percent", USUAL_UB_PERCENT,
                                            PTOC_COUNT(percents), percents);
    if (task->kind == PTOC_TASK_VECTOR && !task->buffers)
        task->buffers =
            (int)ptoc_choose(t->context, schedule, task->name, "buffers", USUAL_BUFFERS, PTOC_COUNT(depths), depths);
}

static void split_long_reductions(ptoc_task *task, void *user)
{
    const nest_tiler *t = user;
    if (task->kind == PTOC_TASK_VECTOR && !task->condition.left)
        task->condition = split_condition(t->context, t->options->chip, task);
}

static bool run(ptoc_module *module, const ptoc_options *options)
{
    nest_tiler t = {module->scratch, options};
    ptoc_walk_tasks(&module->loops->tasks, choose_buffers, &t);
    ptoc_walk_launches(&module->loops->tasks, split_long_reductions, &t);
    return true;
}

const ptoc_pass ptoc_pass_tile_nests = {
    .name = "tile-nests",
    .summary = "Give each vector nest its share of UB, and split long reductions of few rows among the cores",
    .level = PTOC_LEVEL_LOOP,
    .run = run,
};
