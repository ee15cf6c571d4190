/* Gives each vector nest its share of UB, and decides where the cores share its reduction axes. The lowering then makes
 * the tiles as large as that share allows. */
#include "passes/analysis/vector_limits.h"
#include "passes/passes.h"

enum { SHORTEST_SPLIT = 1 << 16 }; /* elements; a split costs a launch for each level of reductions */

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
        task->ub_percent =
            (int)ptoc_choose(t->context, schedule, task->name, "ub_percent", 100, PTOC_COUNT(percents), percents);
    if (task->kind == PTOC_TASK_VECTOR && !task->buffers)
        task->buffers = (int)ptoc_choose(t->context, schedule, task->name, "buffers", 2, PTOC_COUNT(depths), depths);
}

static void split_long_reductions(ptoc_task *task, void *user)
{
    const nest_tiler *t = user;
    const ptoc_nest *n = vector_nest_of(task);
    if (!n || task->condition.left || task->overwrites || !(levels_of(n) || n->has_scan))
        return;
    int64_t cores = (int64_t)t->options->chip->groups * t->options->chip->vectors_per_group;
    extent spare = ptoc_sub(ptoc_int(t->context, cores / FEWEST_SHARES), parallel_units(n, WIDEST_WITH_ROWS));
    extent item = size_of(t->context, &n->space, n->reduction);
    if (has_axis(n->parallel, n->column))
        item = ptoc_mul(item, ptoc_min_int(ptoc_max_int(n->space.lengths[n->column], PER_REPEAT), WIDEST_WITH_ROWS));
    ptoc_condition is_worthwhile = {ptoc_int(t->context, 0), PTOC_IS_LESS_EQUAL,
                                    ptoc_min(spare, ptoc_add_int(item, -SHORTEST_SPLIT))};
    if (ptoc_decide(is_worthwhile) != PTOC_NEVER)
        task->condition = is_worthwhile;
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
