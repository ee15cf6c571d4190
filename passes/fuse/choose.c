/* Tries each form of a region and each way to cut it, and keeps the one that is estimated to save most. */
#include "passes/fuse/choose.h"

#include "passes/graph_query.h"

#include <math.h>

enum { MOST_PRODUCTS = 4, LONGEST_BATCH_STEP = 8 };
static const int64_t TILES[] = {128, 256, 512, 1024, 2048};

/* A bias and a ReLU are the cube's own business. */
static bool has_work_to_share(const region *r)
{
    int others = 0, adds = 0;
    ptoc_foreach (m, &r->members) {
        const ptoc_op *op = (*m)->op;
        bool is_free = op == r->seed || op->kind == PTOC_OP_CAST || op->kind == PTOC_OP_PROMOTE ||
                       (op->kind == PTOC_OP_MAXIMUM && ptoc_is_constant_value(ptoc_operand(op, 1), 0));
        bool is_bias = op->kind == PTOC_OP_ADD && ptoc_defined_by(ptoc_operand(op, 1), PTOC_OP_EXPAND);
        others += !is_free && !(is_bias && !adds++);
    }
    return others > 0;
}

/* Times at different sizes are made comparable by the seed's share of them. */
static double scale_at(const region *r, ptoc_sweep_point point)
{
    const ptoc_type *left = ptoc_operand(r->seed, 0)->type;
    double macs = (double)ptoc_extent_at(point, ptoc_element_count(r->module->context, ptoc_result(r->seed)->type)) *
                  (double)ptoc_extent_at(point, left->shape[left->rank - 1]);
    double peak_per_us = ptoc_macs_per_cycle(r->chip, left->dtype) * r->chip->groups * r->chip->megahertz;
    return macs / peak_per_us + r->chip->sync.launch_ns / 1000;
}

/* Over the sweep and the top of the ranges, which counts as much as all of the sweep. */
static void consider(fusion *best, const region *r, cut_sizes sizes)
{
    fusion f = {r, ptoc_cut_region(r, sizes)};
    int positions = ptoc_sweep_positions(r->module);
    for (ptoc_sweep_point point = {r->module, PTOC_TOP_OF_RANGES}; point.position < positions; point.position++) {
        double saved = ptoc_estimate_chain_us(r, point) - ptoc_estimate_fused_us(r, f.c, point);
        f.gain += saved / scale_at(r, point) / (point.position == PTOC_TOP_OF_RANGES ? 1 : positions);
    }
    if (isfinite(f.gain) && (!best->r || f.gain > best->gain))
        *best = f;
}

static void consider_cuts(fusion *best, const region *r)
{
    if (!r->lengths[SWEPT]) {
        for (int64_t step = 1; step <= (r->lengths[ROWS] ? 1 : LONGEST_BATCH_STEP); step *= 2)
            consider(best, r, (cut_sizes){USUAL_BLOCK_ROWS, 1, step, false});
        return;
    }
    for (int splits = 0; splits <= ptoc_can_split(r); splits++)
        for (int i = 0; i < PTOC_COUNT(TILES) && (!i || TILES[i - 1] < r->lengths[SWEPT]->max); i++)
            consider(best, r, (cut_sizes){USUAL_BLOCK_ROWS, TILES[i], 1, splits});
}

static void apply_schedule(fusion *f, const ptoc_options *options, const char *name)
{
    static const int64_t switches[] = {0, 1}, heights[] = {64, 128, 256}, steps[] = {1, 2, 4, LONGEST_BATCH_STEP};
    ptoc_context *context = f->r->module->context;
    ptoc_schedule *schedule = options->schedule;
    f->is_chosen = ptoc_choose(context, schedule, name, "fuse", f->gain > 0, PTOC_COUNT(switches), switches);
    if (!f->is_chosen)
        return;
    cut_sizes sizes = f->c->sizes;
    if (f->r->lengths[ROWS])
        sizes.most_rows = ptoc_choose(context, schedule, name, "rows", sizes.most_rows, PTOC_COUNT(heights), heights);
    if (f->r->lengths[SWEPT])
        sizes.tile = ptoc_choose(context, schedule, name, "tile", sizes.tile, PTOC_COUNT(TILES), TILES);
    else if (!f->r->lengths[ROWS])
        sizes.batch_step = ptoc_choose(context, schedule, name, "items", sizes.batch_step, PTOC_COUNT(steps), steps);
    if (ptoc_can_split(f->r))
        sizes.splits = ptoc_choose(context, schedule, name, "split", sizes.splits, PTOC_COUNT(switches), switches);
    f->c = ptoc_cut_region(f->r, sizes);
}

fusion ptoc_choose_fusion(ptoc_module *module, const ptoc_options *options, const char *name, ptoc_op *seed,
                          const ptoc_op *first, const ptoc_op *last)
{
    enum { SWEEPS = 1, TAKES_PROLOGUE = 2, IS_TRANSPOSED = 4, FORMS = 8 };
    fusion best = {0};
    for (int bits = 0; bits < FORMS; bits++) {
        region_form form = {bits & IS_TRANSPOSED, bits & SWEEPS, bits & TAKES_PROLOGUE, 0};
        for (; form.most_products <= MOST_PRODUCTS; form.most_products++) {
            const region *r = ptoc_grow_region(module, options->chip, seed, form, first, last);
            if (r && has_work_to_share(r))
                consider_cuts(&best, r);
            if (!r || !r->was_cut_short)
                break;
        }
    }
    if (!best.r)
        return best;
    apply_schedule(&best, options, name);
    best.chain_us = ptoc_estimate_chain_us(best.r, ptoc_largest_point(module));
    best.fused_us = ptoc_estimate_fused_us(best.r, best.c, ptoc_largest_point(module));
    return best;
}
