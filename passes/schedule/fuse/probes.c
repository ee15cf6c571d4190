#include "passes/schedule/fuse/probes.h"

#include "ir/expr/sizes.h"
#include "passes/analysis/graph_query.h"

#include <math.h>
#include <stdlib.h>

enum { MAX_VARIANTS = 3, SMALLEST_STEP = 16 };

static bool reaches(const ptoc_op *op, ptoc_sweep_point point)
{
    for (const ptoc_op *loop = op->block->owner; loop; loop = loop->block->owner)
        if (ptoc_is_branch(loop) && ptoc_extent_at(point, loop->limit) < 1)
            return false;
    return true;
}

static bool is_in_branch(const ptoc_op *op)
{
    return op->block->owner && ptoc_is_branch(op->block->owner);
}

static void add_probe(ptoc_context *context, probe_set *set, const ptoc_op *seed, probe one)
{
    if (reaches(seed, one.point))
        ptoc_push(context, &set->all, one);
}

/* The other dims stay at the sweep's largest point. */
static void add_series(ptoc_context *context, probe_set *set, const ptoc_op *seed, ptoc_sweep_point base, int index,
                       int ratio)
{
    const ptoc_module *module = base.module;
    const ptoc_symbol *varied = module->dims.items[index]->symbol;
    int64_t lowest = (varied->min > 1 ? varied->min + varied->step - 1 : varied->step) / varied->step * varied->step;
    for (int64_t size = lowest, next = SMALLEST_STEP; size <= varied->max; size = next * varied->step) {
        int64_t *sizes = ptoc_new_array(context, int64_t, module->dims.count);
        for (int i = 0; i < module->dims.count; i++)
            sizes[i] = i == index ? size : ptoc_extent_at(base, module->dims.items[i]->value);
        add_probe(context, set, seed, (probe){{module, 0, sizes}});
        while (next * varied->step <= size)
            next *= ratio;
    }
}

static void note_ragged(const ptoc_symbol *symbol, void *user)
{
    const ptoc_symbol **first = user;
    *first = symbol->at_most && (!*first || symbol->id < (*first)->id) ? symbol : *first;
}

/* One batch holds single tokens beside long prompts, so all sizes of a ragged length count. Most steps of a
 * serving engine have only single tokens, which therefore count as much as the sweep. */
static void add_ragged_series(ptoc_context *context, probe_set *set, const ptoc_op *seed, const ptoc_symbol *length)
{
    ptoc_sweep_point point = ptoc_largest_point(set->all.items[0].point.module);
    point.ragged = length;
    for (point.ragged_size = 1; point.ragged_size <= ptoc_extent_at(point, length->at_most); point.ragged_size *= 4)
        add_probe(context, set, seed,
                  (probe){point, .is_in_sweep = point.ragged_size == 1 && set->all.items[0].is_in_sweep});
    /* Longer ones need larger dims than the sweep has. */
    const ptoc_module *module = point.module;
    int64_t *sizes = ptoc_new_array(context, int64_t, module->dims.count);
    for (int i = 0; i < module->dims.count; i++) {
        const ptoc_dim *dim = module->dims.items[i];
        sizes[i] = dim->symbol && ptoc_mentions(length->at_most, dim->symbol) ? dim->symbol->max
                                                                              : ptoc_extent_at(point, dim->value);
    }
    for (point.sizes = sizes; point.ragged_size <= ptoc_extent_at(point, length->at_most); point.ragged_size *= 4)
        add_probe(context, set, seed, (probe){point});
}

/* The sweep says which sizes matter, but a choice should not be ruinous at the others. */
static void weigh(probe_set *set)
{
    const double beyond_sweep = 0.3;
    int in_sweep = 0;
    ptoc_foreach (each, &set->all)
        in_sweep += each->is_in_sweep;
    double share = in_sweep == set->all.count ? 0 : in_sweep ? beyond_sweep / (1 + beyond_sweep) : 1;
    ptoc_foreach (each, &set->all)
        each->weight = each->is_in_sweep ? (1 - share) / in_sweep : share / (set->all.count - in_sweep);
}

static const ptoc_extent *work_of(ptoc_context *context, const ptoc_op *seed)
{
    const ptoc_type *left = ptoc_operand(seed, 0)->type;
    if (seed->body)
        return ptoc_int(context, 1);
    if (!ptoc_is_product(seed))
        return ptoc_element_count(context, left);
    const ptoc_extent *results = ptoc_element_count(context, ptoc_result(seed)->type), *k = left->shape[left->rank - 1];
    return (double)results->max * (double)k->max < 0x1p60 ? ptoc_mul(results, k) : results;
}

probe_set ptoc_probes_for(ptoc_context *context, const ptoc_module *module, const ptoc_op *seed)
{
    probe_set set = {0};
    ptoc_sweep_point largest = ptoc_largest_point(module);
    add_probe(context, &set, seed, (probe){largest, .is_in_sweep = ptoc_sweep_positions(module) > 0});
    const ptoc_extent *work = work_of(context, seed);
    const ptoc_symbol *ragged = NULL;
    ptoc_visit_symbols(work, note_ragged, (void *)&ragged);
    for (ptoc_sweep_point point = {module, PTOC_TOP_OF_RANGES}; point.position < ptoc_sweep_positions(module);
         point.position++)
        if (point.position != largest.position && ptoc_sweep_positions(module) && !(ragged && point.position < 0))
            add_probe(context, &set, seed, (probe){point, .is_in_sweep = point.position >= 0});
    if (ragged && set.all.count) {
        add_ragged_series(context, &set, seed, ragged);
        ptoc_push(context, &set.measures, ptoc_of(context, ragged));
    }
    int varied = 0;
    ptoc_foreach (dim, &module->dims)
        varied += (*dim)->symbol && ptoc_mentions(work, (*dim)->symbol);
    for (int i = 0; i < module->dims.count; i++) {
        const ptoc_dim *dim = module->dims.items[i];
        if (!dim->symbol || !ptoc_mentions(work, dim->symbol))
            continue;
        add_series(context, &set, seed, largest, i, varied > 1 ? 4 : 2);
        ptoc_push(context, &set.measures, dim->value);
    }
    if (varied > 1 && ptoc_is_over_dims(module, work))
        ptoc_push(context, &set.measures, ptoc_div_int(work, ptoc_known_divisor(work)));
    set.measures.count = is_in_branch(seed) ? 0 : set.measures.count;
    if (!set.all.count)
        ptoc_push(context, &set.all, (probe){largest});
    weigh(&set);
    return set;
}

bool ptoc_is_in_range(size_range range, ptoc_sweep_point point)
{
    int64_t size = range.measure ? ptoc_extent_at(point, range.measure) : 0;
    return !range.measure || (range.min <= size && size <= range.max);
}

const ptoc_extent *ptoc_margin_of(size_range range)
{
    const ptoc_extent *above = ptoc_add_int(range.measure, -range.min);
    const ptoc_extent *below = ptoc_add_int(ptoc_mul_int(range.measure, -1), range.max);
    return above->min >= 0 ? below : below->min >= 0 ? above : ptoc_min(above, below);
}

/* Fusion must not make a kernel slower at any size, however little that size weighs. */
static double weighted_loss(const probe_set *probes, const loss_table *losses, int way, int index)
{
    const double tolerance = log(1.05);
    double loss = losses->items[way][index] - losses->items[0][index];
    return probes->all.items[index].weight * loss + fmax(loss - tolerance, 0);
}

int ptoc_best_way(const probe_set *probes, const loss_table *losses, size_range range, int first)
{
    int best = first;
    double least = INFINITY;
    for (int way = first; way < losses->count; way++) {
        double loss = 0;
        for (int i = 0; i < probes->all.count; i++)
            loss += ptoc_is_in_range(range, probes->all.items[i].point) ? weighted_loss(probes, losses, way, i) : 0;
        best = loss < least ? way : best;
        least = fmin(least, loss);
    }
    return best;
}

/* A probe with its size by one measure. */
typedef struct {
    int64_t size;
    int index;
} sized_probe;

static int by_size(const void *a, const void *b)
{
    const sized_probe *x = a, *y = b;
    return x->size != y->size ? (x->size > y->size) - (x->size < y->size) : x->index - y->index;
}

/* A division of the probes up to some point, in their order. */
typedef struct {
    double loss;
    int count, ends[MAX_VARIANTS], ways[MAX_VARIANTS];
} division;

/* By dynamic programming over the count of ranges. */
static division best_division(ptoc_context *context, const probe_set *probes, const loss_table *losses,
                              const sized_probe *order)
{
    const double variant_loss = log(1.01); /* for the longer code and build */
    int count = probes->all.count;
    division *best = ptoc_new_array(context, division, count + 1);
    for (int end = 1; end <= count; end++)
        best[end].loss = INFINITY;
    for (int round = 0; round < MAX_VARIANTS; round++) {
        for (int start = count - 1; start >= 0; start--) {
            if (best[start].count != round || (start && order[start - 1].size == order[start].size))
                continue;
            for (int way = 0; way < losses->count; way++) {
                division longer = best[start];
                longer.loss += variant_loss;
                longer.ways[longer.count++] = way;
                for (int end = start + 1; end <= count; end++) {
                    longer.loss += weighted_loss(probes, losses, way, order[end - 1].index);
                    longer.ends[round] = end;
                    best[end] = longer.loss < best[end].loss ? longer : best[end];
                }
            }
        }
    }
    return best[count];
}

/* Nothing is known of the sizes between two probes, so the chain takes them if it has either. A ragged probe
 * stands for all the sizes around it. */
static int64_t last_size_of(const division *d, const sized_probe *order, int range, bool is_ragged)
{
    int64_t low = order[d->ends[range] - 1].size, high = order[d->ends[range]].size;
    if (is_ragged)
        return (int64_t)sqrt((double)low * (double)high);
    if (!d->ways[range] || !d->ways[range + 1])
        return d->ways[range] ? low : high - 1;
    return low + (high - low) / 2;
}

range_list ptoc_divide_sizes(ptoc_context *context, const probe_set *probes, const loss_table *losses)
{
    range_list ranges = {0};
    ptoc_push(context, &ranges, (size_range){0});
    double least = INFINITY;
    sized_probe *order = ptoc_new_array(context, sized_probe, probes->all.count);
    ptoc_foreach (measure, &probes->measures) {
        for (int i = 0; i < probes->all.count; i++)
            order[i] = (sized_probe){ptoc_extent_at(probes->all.items[i].point, *measure), i};
        qsort(order, (size_t)probes->all.count, sizeof *order, by_size);
        division d = best_division(context, probes, losses, order);
        if (d.count < 2 || d.loss >= least)
            continue;
        least = d.loss;
        ranges.count = 0;
        bool is_ragged = ptoc_is_ragged(*measure);
        for (int i = 0; i < d.count; i++)
            ptoc_push(context, &ranges,
                      (size_range){*measure, i ? last_size_of(&d, order, i - 1, is_ragged) + 1 : (*measure)->min,
                                   i + 1 < d.count ? last_size_of(&d, order, i, is_ragged) : (*measure)->max});
    }
    ptoc_foreach (range, &ranges) {
        if (ptoc_is_in_range(*range, probes->all.items[0].point)) {
            size_range main = *range;
            *range = ranges.items[0];
            ranges.items[0] = main;
        }
    }
    return ranges;
}
