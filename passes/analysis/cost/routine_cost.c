/* How long a sort or a scatter takes. Their instructions depend on the data, so only the largest parts are counted. */
#include "passes/analysis/cost/work.h"

#include "runtime/timing/cost.h"

#include <math.h>

/* Of one element, in a row of this length. */
static double sorting_cycles(const ptoc_chip *chip, double length)
{
    double merges = ceil(log(fmax(length / SORTED_AT_ONCE, 1)) / log(MERGED_AT_ONCE));
    return chip->vector[PTOC_VECTOR_SORT].cycles_per_repeat / SORTED_AT_ONCE +
           merges * chip->vector[PTOC_VECTOR_MERGE].cycles_per_repeat / MERGED_RECORDS;
}

static void add_traffic(const loop_facts *facts, task_work *w, const ptoc_view *view, bool writes, double rows,
                        double columns)
{
    double bytes = view->buffer ? rows * columns * ptoc_dtype_bytes(view->buffer->dtype) : 0;
    if (bytes < 1)
        return;
    ptoc_push(facts->context, &w->moved, (traffic){address_in(view, 0, NULL), writes, bytes, rows, bytes});
    *(writes ? &w->store : &w->load) +=
        ceil(rows / w->busy_cores) *
        ptoc_transfer_cycles(facts->chip, writes ? PTOC_UB_TO_GM : PTOC_GM_TO_UB, bytes / rows);
}

task_work routine_work(const loop_facts *facts, const ptoc_task *task, double cores, const valuation *at)
{
    const ptoc_chip *chip = facts->chip;
    task_work w = {.tiles = 1, .busy_cores = cores, .full_cores = cores};
    if (task->sort) {
        const ptoc_sort *s = task->sort;
        double rows = value_at(at, s->rows), length = value_at(at, s->length), kept = value_at(at, s->kept);
        double runs = ceil(length / (double)longest_sorted_run(chip));
        add_traffic(facts, &w, &s->keys, false, rows, length);
        add_traffic(facts, &w, &s->values, true, rows, kept);
        add_traffic(facts, &w, &s->indices, true, rows, kept);
        w.compute = runs < 1 ? 0 : ceil(rows * runs / cores) * length / runs * sorting_cycles(chip, length);
        w.extra_launches = (int)ceil(log2(fmax(runs, 1)));
        return w;
    }
    const ptoc_scatter *s = task->scatter;
    double count = value_at(at, s->count), slice = value_at(at, s->outer) * value_at(at, s->inner);
    add_traffic(facts, &w, &s->source, false, count, slice);
    add_traffic(facts, &w, &s->base, false, fmin(count, value_at(at, s->slices)), slice);
    add_traffic(facts, &w, &s->to, true, fmin(count, value_at(at, s->slices)), slice);
    /* Each core sorts the indices for itself, and then waits for one slice after another. */
    w.compute = fmin(count, (double)longest_sorted_run(chip)) * sorting_cycles(chip, count) +
                ceil(count / cores) * cycles_of_ns(chip, chip->gm.miss_latency_ns) / 2;
    return w;
}
