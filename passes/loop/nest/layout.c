/* Chooses which axes of a nest run along a tile's rows and columns. */
#include "passes/loop/nest/nest.h"

#include "ir/expr/sizes.h"
#include "passes/analysis/vector_limits.h"

#include <math.h>

enum { SHORTEST_SPLIT = 1 << 16 }; /* elements; a split costs a launch for each level of reductions */

double choose_layout(const loop_facts *facts, ptoc_nest *n)
{
    tidy_nest(n);
    /* With no axis at all, a tile is one element: slow, but always possible. */
    n->has_layout = true;
    n->row = n->column = n->band = PTOC_NO_AXIS;
    double best = layout_cycles(facts, n, PTOC_NO_AXIS, PTOC_NO_AXIS);
    for (int column = n->space.count - 1; column >= PTOC_NO_AXIS; column--) {
        for (int row = n->space.count - 1; row >= PTOC_NO_AXIS; row--) {
            double cycles = row == column ? INFINITY : layout_cycles(facts, n, row, column);
            if (cycles < best) {
                best = cycles;
                n->row = row;
                n->column = column;
            }
        }
    }
    return best;
}

void choose_bands(const loop_facts *facts, ptoc_nest *n)
{
    const double least_gain = 1.2; /* a band's padding is computed too, which the estimate sees only roughly */
    double best = cycles_as_laid_out(facts, n);
    ptoc_nest trial = *n;
    ptoc_foreach_axis (column, &n->space, n->parallel) {
        ptoc_foreach_axis (band, &n->space, n->parallel) {
            ptoc_foreach_axis (row, &n->space, n->parallel) {
                trial.row = row, trial.band = band, trial.column = column;
                double cycles = cycles_as_laid_out(facts, &trial);
                if (cycles * (n->band == PTOC_NO_AXIS ? least_gain : 1) < best) {
                    best = cycles;
                    *n = trial;
                }
            }
        }
    }
}

/* Whether the rows alone decide a split, and are fixed. A scan's shares are contiguous, so they move with its length.
 */
static bool has_fixed_shares(const ptoc_task *task)
{
    const ptoc_nest *n = task->nest;
    ptoc_foreach_axis (axis, &n->space, n->parallel | (n->has_scan ? n->reduction : 0))
        if (!ptoc_is_constant(n->space.lengths[axis]))
            return false;
    return !task->within;
}

ptoc_condition split_condition(const ptoc_module *module, const ptoc_chip *chip, const ptoc_task *task)
{
    ptoc_context *context = module->context;
    const ptoc_nest *n = task->nest;
    if (task->overwrites || !(levels_of(n) || n->has_scan))
        return (ptoc_condition){0};
    ptoc_condition always = {ptoc_int(context, 0), PTOC_IS_LESS_EQUAL, ptoc_int(context, 0)};
    if (has_folds(n))
        return always;
    int64_t cores = (int64_t)chip->groups * chip->vectors_per_group;
    extent spare = ptoc_sub(ptoc_int(context, cores / FEWEST_SHARES), parallel_units(n, WIDEST_WITH_ROWS));
    extent item = size_of(context, &n->space, n->reduction);
    if (has_axis(n->parallel, n->column))
        item = ptoc_mul(item, ptoc_min_int(ptoc_max_int(n->space.lengths[n->column], PER_REPEAT), WIDEST_WITH_ROWS));
    if (task->within) {
        /* The cores wait for each other in each iteration that is split, so only a large share of all the work is. */
        extent length = size_of(context, &n->space, n->reduction), few = ptoc_int(context, cores / FEWEST_SHARES);
        spare = ptoc_min(spare, ptoc_is_ragged(length)
                                    ? ptoc_sub(ptoc_mul(length, few), ptoc_bound_over_dims(module, length))
                                    : ptoc_sub(few, iterations_of(task->within)));
    }
    ptoc_condition is_worthwhile = {ptoc_int(context, 0), PTOC_IS_LESS_EQUAL,
                                    ptoc_min(spare, ptoc_add_int(item, -SHORTEST_SPLIT))};
    if (ptoc_decide(is_worthwhile) == PTOC_NEVER)
        return (ptoc_condition){0};
    if (!module->is_batch_invariant || !has_ordered_sums(n))
        return is_worthwhile;
    return has_fixed_shares(task) ? always : (ptoc_condition){0};
}

static launch_times estimate_layout(const loop_facts *facts, const ptoc_options *options, ptoc_task task, ptoc_nest n)
{
    task.nest = &n;
    task.ub_percent = USUAL_UB_PERCENT;
    task.buffers = USUAL_BUFFERS;
    task.condition = split_condition(facts->module, facts->chip, &task);
    return estimate_launch(facts->module, options, &task);
}

void refine_layout(const loop_facts *facts, const ptoc_options *options, const ptoc_task *task, ptoc_nest *n)
{
    const double furthest_behind = 3; /* the first estimate is seldom out by more */
    const ptoc_nest first = *n;
    double limit = furthest_behind * layout_cycles(facts, n, n->row, n->column);
    double best = log(1.1); /* the estimates of two layouts err independently, each by about 5% */
    launch_times usual = {0};
    for (int column = 0; column < n->space.count; column++) {
        for (int row = PTOC_NO_AXIS; row < n->space.count; row++) {
            if (row == column || (row == first.row && column == first.column) ||
                !(layout_cycles(facts, n, row, column) < limit))
                continue;
            ptoc_nest other = first;
            other.row = row;
            other.column = column;
            usual = usual.us ? usual : estimate_layout(facts, options, *task, first);
            double gain = gain_over(usual, estimate_layout(facts, options, *task, other));
            if (gain > best) {
                best = gain;
                *n = other;
            }
        }
    }
}

bool is_slower_nest(const loop_facts *facts, const ptoc_options *options, const ptoc_task *task, const ptoc_nest *other)
{
    return gain_over(estimate_layout(facts, options, *task, *other),
                     estimate_layout(facts, options, *task, *task->nest)) > 0;
}
