/* Tries each form of a region and each way to cut it, and keeps the one that is estimated to save most. */
#include "passes/schedule/fuse/choose.h"

#include "ir/schedule/schedule.h"
#include "passes/analysis/graph_query.h"

#include <math.h>

enum { MOST_PRODUCTS = 4, LONGEST_BATCH_STEP = 8 };
static const int64_t TILES[] = {128, 256, 512, 1024, 2048}, HEIGHTS[] = {64, USUAL_BLOCK_ROWS, 256};

/* A bias and a ReLU are the cube's own business. */
static bool has_work_to_share(const region *r)
{
    int others = 0, adds = 0;
    ptoc_foreach (m, &r->members) {
        const ptoc_op *op = (*m)->op;
        bool is_free = op == r->seed || op->kind == PTOC_OP_CAST || op->kind == PTOC_OP_PROMOTE || ptoc_is_relu(op);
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

/* The sweep says which sizes matter. The top of the ranges counts a little, since a chain can be ruinous there. */
static double weight_at(ptoc_sweep_point point)
{
    return point.position == PTOC_TOP_OF_RANGES ? 0.15 : 1.0 / ptoc_sweep_positions(point.module);
}

#define foreach_point(point, of_module)                                                                                \
    for (ptoc_sweep_point point = {of_module, PTOC_TOP_OF_RANGES}; point.position < ptoc_sweep_positions(of_module);   \
         point.position++)

static double gain_of(const region *r, const cutting *c)
{
    double gain = 0;
    foreach_point (point, r->module)
        gain += weight_at(point) * (ptoc_estimate_chain_us(r, point) - ptoc_estimate_fused_us(r, c, point)) /
                scale_at(r, point);
    return gain;
}

typedef struct {
    const cutting *c;
    double slowness;
} best_cut;

/* Cuts are ranked as `ptoc tune` ranks them, by the geometric mean of their times. A large piece must earn its
 * place, since it takes more workspace and suits the short sizes worse. */
static void consider(best_cut *best, const region *r, cut_sizes sizes)
{
    double doublings = log2((double)sizes.tile) + 2 * (sizes.most_rows > USUAL_BLOCK_ROWS);
    best_cut tried = {ptoc_cut_region(r, sizes), 0.02 * doublings};
    foreach_point (point, r->module)
        tried.slowness += weight_at(point) * log(ptoc_estimate_fused_us(r, tried.c, point));
    if (isfinite(tried.slowness) && (!best->c || tried.slowness < best->slowness))
        *best = tried;
}

static void consider_cuts(best_cut *best, const region *r, int64_t rows)
{
    if (!r->lengths[SWEPT]) {
        for (int64_t step = 1; step <= (r->lengths[ROWS] ? 1 : LONGEST_BATCH_STEP); step *= 2)
            consider(best, r, (cut_sizes){rows, 1, step, false});
        return;
    }
    for (int splits = 0; splits <= ptoc_can_split(r); splits++)
        for (int i = 0; i < PTOC_COUNT(TILES) && (!i || TILES[i - 1] < r->lengths[SWEPT]->max); i++)
            consider(best, r, (cut_sizes){rows, TILES[i], 1, splits});
}

static void report_cut(const fusion *f, ptoc_schedule *schedule, const char *name)
{
    ptoc_context *context = f->r->module->context;
    if (f->r->lengths[ROWS])
        ptoc_cap_choice(ptoc_choice_of(context, schedule, name, "rows"), f->c->block_rows->max,
                        "no core gets so many rows");
    const ptoc_extent *swept = f->r->lengths[SWEPT];
    if (swept)
        ptoc_cap_choice(ptoc_choice_of(context, schedule, name, "tile"),
                        swept->max < f->c->longest_span ? swept->max : f->c->longest_span, "the axis is shorter");
    for (int role = FIRST_BATCH; role < PTOC_MOST_ROLES && !f->r->lengths[ROWS] && !swept; role++)
        if (f->r->lengths[role])
            ptoc_cap_choice(ptoc_choice_of(context, schedule, name, "items"), f->c->box.lengths[role]->max,
                            "the batch has fewer items");
}

static void apply_schedule(fusion *f, const ptoc_options *options, const char *name)
{
    static const int64_t switches[] = {0, 1}, steps[] = {1, 2, 4, LONGEST_BATCH_STEP};
    ptoc_context *context = f->r->module->context;
    ptoc_schedule *schedule = options->schedule;
    f->is_chosen = ptoc_choose(context, schedule, name, "fuse", f->gain > 0, PTOC_COUNT(switches), switches);
    if (!f->is_chosen)
        return;
    cut_sizes sizes = f->c->sizes;
    if (f->r->lengths[ROWS])
        sizes.most_rows = ptoc_choose(context, schedule, name, "rows", sizes.most_rows, PTOC_COUNT(HEIGHTS), HEIGHTS);
    if (f->r->lengths[SWEPT])
        sizes.tile = ptoc_choose(context, schedule, name, "tile", sizes.tile, PTOC_COUNT(TILES), TILES);
    else if (!f->r->lengths[ROWS])
        sizes.batch_step = ptoc_choose(context, schedule, name, "items", sizes.batch_step, PTOC_COUNT(steps), steps);
    if (ptoc_can_split(f->r))
        sizes.splits = ptoc_choose(context, schedule, name, "split", sizes.splits, PTOC_COUNT(switches), switches);
    f->c = ptoc_cut_region(f->r, sizes);
    report_cut(f, schedule, name);
}

fusion ptoc_choose_fusion(ptoc_module *module, const ptoc_options *options, const char *name, ptoc_op *seed,
                          const ptoc_op *first, const ptoc_op *last)
{
    enum { SWEEPS = 1, TAKES_PROLOGUE = 2, IS_TRANSPOSED = 4, FORMS = 8 };
    fusion best = {0};
    best_cut of_best = {0};
    for (int bits = 0; bits < FORMS; bits++) {
        region_form form = {bits & IS_TRANSPOSED, bits & SWEEPS, bits & TAKES_PROLOGUE, 0};
        for (; form.most_products <= MOST_PRODUCTS; form.most_products++) {
            const region *r = ptoc_grow_region(module, options->chip, seed, form, first, last);
            best_cut cut = {0};
            if (r && has_work_to_share(r))
                consider_cuts(&cut, r, USUAL_BLOCK_ROWS);
            double gain = cut.c ? gain_of(r, cut.c) : 0;
            if (cut.c && (!best.r || gain > best.gain)) {
                best = (fusion){r, cut.c, gain};
                of_best = cut;
            }
            if (!r || !r->was_cut_short)
                break;
        }
    }
    if (!best.r)
        return best;
    /* Other heights seldom change which form is best, so they are tried for that one alone. */
    for (int i = 0; i < PTOC_COUNT(HEIGHTS) && best.r->lengths[ROWS]; i++)
        if (HEIGHTS[i] != USUAL_BLOCK_ROWS)
            consider_cuts(&of_best, best.r, HEIGHTS[i]);
    best.c = of_best.c;
    best.gain = gain_of(best.r, best.c);
    apply_schedule(&best, options, name);
    best.chain_us = ptoc_estimate_chain_us(best.r, ptoc_largest_point(module));
    best.fused_us = ptoc_estimate_fused_us(best.r, best.c, ptoc_largest_point(module));
    return best;
}
