/* Gives each vector nest its share of UB, and decides where the cores share its reduction axes. The lowering then makes
 * the tiles as large as that share allows. */
#include "passes/loop/nest/nest.h"
#include "passes/passes.h"

#include <math.h>

typedef struct {
    const ptoc_module *module;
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
        task->condition = split_condition(t->module, t->options->chip, task);
}

/* ptoc-opt can run this pass before the others. */
static bool is_scheduled(const ptoc_task *task)
{
    bool is_done = !task->nest || (task->kind == PTOC_TASK_CUBE ? task->blocking.rows : task->nest->has_layout);
    ptoc_foreach (each, &task->body)
        is_done = is_done && is_scheduled(*each);
    return is_done;
}

/* Many nests side by side get small tiles, whose overhead can cost more than the overlap gains. */
static void choose_turns(ptoc_task *launch, void *user)
{
    enum { FEWEST_NESTS = 5 };
    static const int64_t switches[] = {0, 1};
    const nest_tiler *t = user;
    ptoc_task *loop = launch;
    while (loop->kind == PTOC_TASK_LOOP && inner_loop_of(loop))
        loop = inner_loop_of(loop);
    if (loop->kind != PTOC_TASK_LOOP || regular_nests_of(loop) < FEWEST_NESTS ||
        !are_nests_side_by_side(t->context, loop) || !is_scheduled(launch))
        return;
    launch_times side_by_side = estimate_launch(t->module, t->options, launch);
    loop->takes_turns = true;
    bool gains = gain_over(side_by_side, estimate_launch(t->module, t->options, launch)) > log(1.1);
    loop->takes_turns =
        ptoc_choose(t->context, t->options->schedule, loop->name, "turns", gains, PTOC_COUNT(switches), switches);
}

static bool run(ptoc_module *module, const ptoc_options *options)
{
    nest_tiler t = {module, module->scratch, options};
    ptoc_walk_tasks(&module->loops->tasks, choose_buffers, &t);
    ptoc_walk_launches(&module->loops->tasks, split_long_reductions, &t);
    ptoc_walk_launches(&module->loops->tasks, choose_turns, &t);
    return true;
}

const ptoc_pass ptoc_pass_tile_nests = {
    .name = "tile-nests",
    .summary = "Give each vector nest its share of UB, and split long reductions of few rows among the cores",
    .level = PTOC_LEVEL_LOOP,
    .run = run,
};
