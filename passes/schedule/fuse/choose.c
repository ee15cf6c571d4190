/* Searches the forms of a region and the ways to cut it, and keeps the one that the cost function finds fastest. */
#include "passes/schedule/fuse/choose.h"

#include "ir/schedule/schedule.h"
#include "passes/schedule/fuse/trial.h"

#include <math.h>

enum { MAX_MATMULS = 4, FIRST_TILE = 512, SHORTEST_TILE = 128, LONGEST_TILE = 2048, LONGEST_BATCH_STEP = 8 };
static const int64_t TILES[] = {SHORTEST_TILE, 256, FIRST_TILE, 1024, LONGEST_TILE},
                     HEIGHTS[] = {64, USUAL_BLOCK_ROWS, 256};

/* A loop's estimate is less sure than a chain's, so a near tie goes to the chain. */
static const double LEAST_GAIN = 1.03;

/* The best cut of one region so far. */
typedef struct {
    tile_sizes sizes;
    trial_result result;
    bool is_refined;
} candidate;

typedef struct {
    trial_result chain;
    candidate *candidates; /* by region */
} search;

typedef struct {
    const ptoc_options *options;
    region_list regions;
    excerpt x;
    search *found;
} chooser;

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

static bool are_alike(const region *a, const region *b)
{
    bool is_same = a->members.count == b->members.count;
    for (int i = 0; is_same && i < a->members.count; i++)
        is_same = a->members.items[i]->op == b->members.items[i]->op &&
                  ptoc_same_roles(a->members.items[i]->roles, b->members.items[i]->roles);
    return is_same;
}

static region_list grow_regions(ptoc_module *module, const ptoc_chip *chip, ptoc_op *seed, const ptoc_op *first,
                                const ptoc_op *last)
{
    enum { TILES_INNER_AXIS = 1, TAKES_PROLOGUE = 2, IS_TRANSPOSED = 4, FORMS = 8 };
    region_list regions = {0};
    for (int bits = 0; bits < FORMS; bits++) {
        region_form form = {bits & IS_TRANSPOSED, bits & TILES_INNER_AXIS, bits & TAKES_PROLOGUE, 0};
        for (bool can_grow = true; can_grow && form.max_matmuls <= MAX_MATMULS; form.max_matmuls++) {
            const region *r = ptoc_grow_region(module, chip, seed, form, first, last);
            bool is_new = r && has_work_to_share(r);
            ptoc_foreach (earlier, &regions)
                is_new = is_new && !are_alike(*earlier, r);
            if (is_new)
                ptoc_push(module->scratch, &regions, r);
            can_grow = r && r->was_cut_short;
        }
    }
    return regions;
}

/* Workspace costs the user too: twice as much must buy 2% of time, from a MiB on. */
static double rank_of(trial_result result)
{
    return result.slowness + 0.02 * log2(fmax(result.slot_bytes / (1 << 20), 1));
}

/* Returns whether the cut is the best so far. */
static bool try_sizes(const chooser *c, int index, tile_sizes sizes)
{
    candidate *best = &c->found->candidates[index];
    trial_result result = ptoc_try_fusion(&c->x, c->options, c->regions.items[index], sizes);
    bool is_better = !best->sizes.tile || rank_of(result) < rank_of(best->result);
    if (is_better)
        *best = (candidate){sizes, result};
    return is_better;
}

static int64_t longest_tile(const region *r)
{
    int64_t tile = SHORTEST_TILE;
    while (r->lengths[INNER] && tile < r->lengths[INNER]->max && tile < LONGEST_TILE)
        tile *= 2;
    return r->lengths[INNER] ? tile : 1;
}

/* Sharing the inner axis can pay only where whole blocks of rows leave groups idle for much of the time. */
static bool may_gain_by_split(const region *r)
{
    bool has_few_blocks = false;
    for (ptoc_sweep_point point = {r->module, PTOC_TOP_OF_RANGES}; point.position < ptoc_sweep_positions(r->module);
         point.position++) {
        double blocks = 1;
        for (int role = ROWS; role < PTOC_MAX_ROLES; role++)
            if (r->lengths[role])
                blocks *= ceil((double)ptoc_extent_at(point, r->lengths[role]) / (role == ROWS ? USUAL_BLOCK_ROWS : 1));
        has_few_blocks |= blocks < 2 * r->chip->groups;
    }
    return ptoc_can_split(r) && has_few_blocks;
}

static void try_first_sizes(const chooser *c, int index)
{
    const region *r = c->regions.items[index];
    int64_t tile = longest_tile(r) < FIRST_TILE ? longest_tile(r) : FIRST_TILE;
    try_sizes(c, index, (tile_sizes){USUAL_BLOCK_ROWS, tile, 1, false});
    if (may_gain_by_split(r))
        try_sizes(c, index, (tile_sizes){USUAL_BLOCK_ROWS, tile, 1, true});
    /* With no reduction along the axis each tile is a share, and short ones keep the most groups busy. */
    if (may_gain_by_split(r) && !r->reductions.count && tile > SHORTEST_TILE)
        try_sizes(c, index, (tile_sizes){USUAL_BLOCK_ROWS, SHORTEST_TILE, 1, true});
    /* Vector cores that each get whole items can keep them in UB, which makes it quite another loop. */
    if (!r->lengths[ROWS] && !r->lengths[INNER])
        try_sizes(c, index, (tile_sizes){USUAL_BLOCK_ROWS, 1, r->chip->vectors_per_group, false});
}

typedef enum { TILE, HEIGHT, BATCH_STEP } size_kind;

static int64_t *size_in(tile_sizes *sizes, size_kind kind)
{
    return kind == TILE ? &sizes->tile : kind == HEIGHT ? &sizes->max_rows : &sizes->batch_step;
}

/* Halves one size for as long as that gains, or else doubles it. Returns whether it changed. */
static bool climb(const chooser *c, int index, size_kind kind, int64_t min, int64_t max)
{
    for (int doubles = 0; doubles < 2; doubles++) {
        bool has_gained = false;
        for (tile_sizes sizes = c->found->candidates[index].sizes;; has_gained = true) {
            int64_t *size = size_in(&sizes, kind);
            *size = doubles ? *size * 2 : *size / 2;
            if (*size < min || *size > max || !try_sizes(c, index, sizes))
                break;
        }
        if (has_gained)
            return true;
    }
    return false;
}

static void refine(const chooser *c, int index)
{
    const region *r = c->regions.items[index];
    candidate *best = &c->found->candidates[index];
    if (best->is_refined)
        return;
    if (r->lengths[INNER])
        climb(c, index, TILE, SHORTEST_TILE, longest_tile(r));
    else if (!r->lengths[ROWS])
        climb(c, index, BATCH_STEP, 1, LONGEST_BATCH_STEP);
    if (r->lengths[ROWS] && climb(c, index, HEIGHT, HEIGHTS[0], HEIGHTS[PTOC_COUNT(HEIGHTS) - 1]) && r->lengths[INNER])
        climb(c, index, TILE, SHORTEST_TILE, longest_tile(r));
    best->is_refined = true;
}

/* -1 if there is none. */
static int fastest(const chooser *c, bool skips_refined)
{
    int best = -1;
    const candidate *all = c->found->candidates;
    for (int i = 0; i < c->regions.count; i++)
        if (!(skips_refined && all[i].is_refined) && (best < 0 || rank_of(all[i].result) < rank_of(all[best].result)))
            best = i;
    return best;
}

/* Every form is tried in one cut, and the best few are then given the cut that suits them. */
static void run_search(const chooser *c, ptoc_context *context)
{
    enum { REFINED_FORMS = 2 };
    const double furthest_behind = log(1.25); /* another cut seldom gains more */
    search *s = c->found;
    s->candidates = ptoc_new_array(context, candidate, c->regions.count);
    s->chain = ptoc_try_fusion(&c->x, c->options, NULL, (tile_sizes){0});
    for (int i = 0; i < c->regions.count; i++)
        try_first_sizes(c, i);
    for (int i = 0; i < REFINED_FORMS && i < c->regions.count; i++) {
        int next = fastest(c, true);
        double to_beat = i ? fmin(s->chain.slowness, s->candidates[fastest(c, false)].result.slowness)
                           : s->chain.slowness + furthest_behind;
        if (s->candidates[next].result.slowness < to_beat + furthest_behind)
            refine(c, next);
    }
}

static void report_sizes(const fusion *f, ptoc_schedule *schedule, const char *name)
{
    ptoc_context *context = f->r->module->context;
    if (f->r->lengths[ROWS])
        ptoc_cap_choice(ptoc_choice_of(context, schedule, name, "rows"), f->c->block_rows->max,
                        "no core gets so many rows");
    const ptoc_extent *inner = f->r->lengths[INNER];
    if (inner)
        ptoc_cap_choice(ptoc_choice_of(context, schedule, name, "tile"),
                        inner->max < f->c->longest_span ? inner->max : f->c->longest_span, "the axis is shorter");
    for (int role = FIRST_BATCH; role < PTOC_MAX_ROLES && !f->r->lengths[ROWS] && !inner; role++)
        if (f->r->lengths[role])
            ptoc_cap_choice(ptoc_choice_of(context, schedule, name, "items"), f->c->box.lengths[role]->max,
                            "the batch has fewer items");
}

static int choose_form(const chooser *c, const char *name, int best)
{
    if (c->regions.count == 1)
        return best;
    ptoc_context *context = c->x.part->context;
    int64_t *forms = ptoc_new_array(context, int64_t, c->regions.count);
    for (int i = 0; i < c->regions.count; i++)
        forms[i] = ptoc_form_number(c->regions.items[i]->form);
    int64_t chosen = ptoc_choose(context, c->options->schedule, name, "form", forms[best], c->regions.count, forms);
    int index = 0;
    while (forms[index] != chosen)
        index++;
    return index;
}

static tile_sizes choose_sizes(const region *r, ptoc_schedule *schedule, const char *name, tile_sizes sizes)
{
    static const int64_t switches[] = {0, 1}, steps[] = {1, 2, 4, LONGEST_BATCH_STEP};
    ptoc_context *context = r->module->scratch;
    if (r->lengths[ROWS])
        sizes.max_rows = ptoc_choose(context, schedule, name, "rows", sizes.max_rows, PTOC_COUNT(HEIGHTS), HEIGHTS);
    if (r->lengths[INNER])
        sizes.tile = ptoc_choose(context, schedule, name, "tile", sizes.tile, PTOC_COUNT(TILES), TILES);
    else if (!r->lengths[ROWS])
        sizes.batch_step = ptoc_choose(context, schedule, name, "items", sizes.batch_step, PTOC_COUNT(steps), steps);
    if (ptoc_can_split(r))
        sizes.splits = ptoc_choose(context, schedule, name, "split", sizes.splits, PTOC_COUNT(switches), switches);
    return sizes;
}

fusion ptoc_choose_fusion(ptoc_module *module, const ptoc_options *options, search_cache *searches, const char *name,
                          ptoc_op *seed, const ptoc_op *first, const ptoc_op *last)
{
    static const int64_t switches[] = {0, 1};
    chooser c = {options, grow_regions(module, options->chip, seed, first, last)};
    if (!c.regions.count)
        return (fusion){0};
    c.x = ptoc_excerpt_around(module, &c.regions, last);
    ptoc_text key = ptoc_excerpt_key(&c.x, &c.regions);
    void **known = ptoc_map_slot(searches->context, &searches->by_excerpt, key.data, key.length);
    c.found = *known = *known ? *known : ptoc_new(searches->context, search);
    if (!c.found->candidates)
        run_search(&c, searches->context);

    int index = fastest(&c, false);
    const candidate *best = &c.found->candidates[index];
    if (!isfinite(best->result.slowness))
        return (fusion){0};
    fusion f = {c.regions.items[index], .chain_us = c.found->chain.largest_us, .fused_us = best->result.largest_us};
    bool gains = best->result.slowness + log(LEAST_GAIN) < c.found->chain.slowness;
    f.is_chosen = ptoc_choose(module->scratch, options->schedule, name, "fuse", gains, PTOC_COUNT(switches), switches);
    if (!f.is_chosen)
        return f;
    index = choose_form(&c, name, index);
    refine(&c, index);
    best = &c.found->candidates[index];
    f.r = c.regions.items[index];
    tile_sizes sizes = choose_sizes(f.r, options->schedule, name, best->sizes);
    bool is_priced = sizes.max_rows == best->sizes.max_rows && sizes.tile == best->sizes.tile &&
                     sizes.batch_step == best->sizes.batch_step && sizes.splits == best->sizes.splits;
    f.fused_us =
        (is_priced || !options->explanation ? best->result : ptoc_try_fusion(&c.x, options, f.r, sizes)).largest_us;
    f.c = ptoc_tile_region(f.r, sizes);
    report_sizes(&f, options->schedule, name);
    return f;
}
