/* Picks the axes of each vector nest that run along a tile's rows and columns, and unrolls short axes that would leave
 * the vector unit's lanes idle. */
#include "passes/loop/nest/nest.h"
#include "passes/passes.h"

#include <math.h>

/* An axis is unrolled up to this length, while the nest stays this small. */
enum { LONGEST_UNROLLED = 16, MAX_UNROLLED_NODES = 192 };

typedef struct {
    loop_facts facts;
    const ptoc_options *options;
    bool is_at_launches;
} vectorizer;

/* Short axes hurt where they are innermost in memory, or where a reduction runs over them. */
static bool may_unroll(const ptoc_nest *n, int axis)
{
    extent length = n->space.lengths[axis];
    bool is_inner = has_axis(n->reduction, axis), is_innermost = false;
    ptoc_foreach (store, &n->stores)
        if (store->index && has_axis(store->index->axes, axis))
            return false;
    if (has_folds(n) || !ptoc_is_constant(length) || length->min > LONGEST_UNROLLED ||
        length->min * (n->nodes.count + n->stores.count) > MAX_UNROLLED_NODES ||
        (n->has_scan && is_inner && n->reduction != ptoc_axis_bit(axis)))
        return false;
    ptoc_foreach (each, &n->nodes)
        if ((*each)->is.kind == PTOC_NODE_LOAD)
            is_innermost |= ptoc_equals_int(ptoc_stride_along(&n->space, (*each)->is.from.offset, axis), 1);
    ptoc_foreach (store, &n->stores)
        is_innermost |= ptoc_equals_int(ptoc_stride_along(&n->space, store->to.offset, axis), 1);
    return is_inner || is_innermost;
}

/* The first that gains enough, or with `is_forced` the first. NULL if there is none. */
static ptoc_nest *with_an_axis_unrolled(const loop_facts *facts, const ptoc_nest *n, double *cycles, bool is_forced)
{
    const double min_gain = 1.2; /* longer code has to earn its place */
    for (int axis = n->space.count - 1; axis >= 0; axis--) {
        ptoc_nest *other = may_unroll(n, axis) ? unrolled(facts->context, n, axis) : NULL;
        double its_cycles = other ? choose_layout(facts, other) : INFINITY;
        if (other && (is_forced || its_cycles * min_gain < *cycles)) {
            *cycles = its_cycles;
            return other;
        }
    }
    return NULL;
}

/* The taps of a window share their loads only once they are all unrolled. NULL if that gains nothing. */
static ptoc_nest *with_reductions_unrolled(const loop_facts *facts, const ptoc_nest *n, double *cycles)
{
    extent taps = size_of(facts->context, &n->space, n->reduction);
    int64_t nodes = 0;
    ptoc_foreach (each, &n->nodes)
        nodes += (*each)->axes & n->reduction ? min64(taps->max, MAX_UNROLLED_NODES) : 1;
    ptoc_foreach (store, &n->stores)
        nodes += axes_of_store(n, store) & n->reduction ? MAX_UNROLLED_NODES : 0;
    if (__builtin_popcount(n->reduction) < 2 || nodes > MAX_UNROLLED_NODES)
        return NULL;
    ptoc_nest *all = NULL;
    ptoc_foreach_axis (axis, &n->space, n->reduction) {
        if (!may_unroll(n, axis))
            return NULL;
        all = unrolled(facts->context, all ? all : n, axis);
    }
    double its_cycles = choose_layout(facts, all);
    if (its_cycles >= *cycles)
        return NULL;
    *cycles = its_cycles;
    return all;
}

static ptoc_nest *unroll_short_axes(const vectorizer *v, const ptoc_task *task, double cycles)
{
    static const int64_t switches[] = {0, 1};
    ptoc_nest *n = task->nest;
    bool can_unroll = false;
    for (int axis = 0; axis < n->space.count; axis++)
        can_unroll |= may_unroll(n, axis);
    if (!can_unroll)
        return n;
    ptoc_nest *next = with_reductions_unrolled(&v->facts, n, &cycles);
    next = next ? next : with_an_axis_unrolled(&v->facts, n, &cycles, false);
    /* The first estimate does not see that the cores may have nothing left to share. */
    bool gains = next && !(v->is_at_launches && is_slower_nest(&v->facts, v->options, task, next));
    if (!ptoc_choose(v->facts.context, v->options->schedule, task->name, "unroll", gains, PTOC_COUNT(switches),
                     switches))
        return n;
    for (next = next ? next : with_an_axis_unrolled(&v->facts, n, &cycles, true); next;
         next = with_an_axis_unrolled(&v->facts, n, &cycles, false))
        n = next;
    return n;
}

/* Offers the axes that can run along a tile's columns, and then those that can run along its rows beside that one. */
static void reorder(const vectorizer *v, const char *name, ptoc_nest *n)
{
    const loop_facts *facts = &v->facts;
    int64_t options[PTOC_MAX_AXES + 1];
    int count = 0;
    if (n->space.count < 2)
        return;
    for (int column = 0; column < n->space.count; column++)
        if (column == n->column || isfinite(layout_cycles(facts, n, PTOC_NO_AXIS, column)))
            options[count++] = column;
    int column = (int)ptoc_choose(facts->context, v->options->schedule, name, "column_axis", n->column, count, options);

    int best_row = column == n->column ? n->row : PTOC_NO_AXIS;
    double best = column == n->column ? 0 : INFINITY;
    count = 0;
    for (int row = PTOC_NO_AXIS; row < n->space.count; row++) {
        double cycles = row == column && row != PTOC_NO_AXIS ? INFINITY : layout_cycles(facts, n, row, column);
        if (isfinite(cycles))
            options[count++] = row;
        best_row = cycles < best ? row : best_row;
        best = fmin(best, cycles);
    }
    n->column = column;
    n->row = (int)ptoc_choose(facts->context, v->options->schedule, name, "row_axis", best_row, count, options);
}

static void vectorize(ptoc_task *task, void *user)
{
    const vectorizer *v = user;
    if (task->kind != PTOC_TASK_VECTOR || task->nest->has_layout)
        return;
    ptoc_nest *n = unroll_short_axes(v, task, choose_layout(&v->facts, task->nest));
    if (v->is_at_launches && n->reduction)
        refine_layout(&v->facts, v->options, task, n);
    int row = n->row, column = n->column;
    reorder(v, task->name, n);
    if (n->row == row && n->column == column)
        choose_bands(&v->facts, n);
    absorb_products(n);
    task->nest = ptoc_rewrite_nest(v->facts.module->context, n, NULL, NULL);
}

static bool run(ptoc_module *module, const ptoc_options *options)
{
    vectorizer v = {facts_of_loops(module, options->chip), options, .is_at_launches = true};
    ptoc_walk_launches(&module->loops->tasks, vectorize, &v);
    v.is_at_launches = false;
    ptoc_walk_tasks(&module->loops->tasks, vectorize, &v);
    return true;
}

const ptoc_pass ptoc_pass_vectorize = {
    .name = "vectorize",
    .summary = "Pick the axes along each vector nest's tiles, and unroll short ones",
    .level = PTOC_LEVEL_LOOP,
    .run = run,
};
