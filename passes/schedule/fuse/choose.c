/* Searches the forms of a region and the ways to cut it, and keeps the one that the cost function finds fastest. */
#include "passes/schedule/fuse/choose.h"

#include "ir/schedule/schedule.h"
#include "passes/analysis/operand_axis.h"
#include "passes/schedule/fuse/cut_sizes.h"
#include "passes/schedule/fuse/trial.h"

#include <math.h>

enum { MOST_BLAMED = 8 }; /* a ratio of workspaces */

/* A form in one cut. */
typedef struct {
    int form; /* among the regions */
    tile_sizes sizes;
    const price *prices; /* by probe */
} cut;

typedef struct {
    probe_set probes;
    PTOC_ARRAY(cut) cuts; /* the first is the chain */
    loss_table losses;    /* by cut */
    int *best;            /* by form: its cut so far */
    bool *is_refined;     /* by form */
    range_list ranges;
} search;

typedef struct {
    const ptoc_options *options;
    ptoc_context *context; /* of the search */
    region_list regions;
    excerpt x;
    search *found;
    size_range focus; /* the sizes that guide the search */
} chooser;

/* Workspace costs the user too: twice as much must buy 2% of time, from a MiB on. It must buy ten times that
 * from 64 MiB on, if it serves sizes that a batch may not even have. */
static double loss_of(price p)
{
    double mebibytes = p.workspace_bytes / (1 << 20);
    return log(fmax(p.us, 1)) + 0.02 * log2(fmax(mebibytes, 1)) +
           (p.is_ragged ? 0.2 * log2(fmax(mebibytes / 64, 1)) : 0);
}

static const cut *best_cut(const chooser *c, int form)
{
    return &c->found->cuts.items[c->found->best[form]];
}

static bool are_equal(tile_sizes a, tile_sizes b)
{
    return a.max_rows == b.max_rows && a.tile == b.tile && a.batch_step == b.batch_step && a.splits == b.splits &&
           a.rounds == b.rounds;
}

/* The estimate takes ragged sizes as equal. That misleads where one item of a loop grows with its size. */
static double doubt_of(const chooser *c, const region *r, tile_sizes sizes)
{
    bool has_small_items = r->form.tiles_depth || (sizes.splits && !r->reductions.count);
    return c->x.peers && !has_small_items ? log(1.2 / 1.03) : 0;
}

/* Gives the cut's number. A negative form is the chain. */
static int add_cut(const chooser *c, int form, tile_sizes sizes)
{
    search *s = c->found;
    ptoc_foreach (known, &s->cuts)
        if (known->form == form && are_equal(known->sizes, sizes))
            return (int)(known - s->cuts.items);
    price *prices = ptoc_new_array(c->context, price, s->probes.all.count);
    double *losses = ptoc_new_array(c->context, double, s->probes.all.count);
    ptoc_try_fusion(&c->x, c->options, form < 0 ? NULL : c->regions.items[form], sizes, &s->probes, prices);
    for (int i = 0; i < s->probes.all.count; i++) {
        /* A loop waits for the slots that L2 has lost, and the estimate counts only their bandwidth. */
        bool outgrows_l2 =
            sizes.tile > FIRST_TILE && prices[i].workspace_bytes > (double)c->regions.items[form]->chip->l2_bytes;
        losses[i] = loss_of(prices[i]) + (outgrows_l2 ? log(2) : 0) +
                    (form < 0 ? 0 : doubt_of(c, c->regions.items[form], sizes));
    }
    ptoc_push(c->context, &s->cuts, (cut){form, sizes, prices});
    ptoc_push(c->context, &s->losses, losses);
    return s->cuts.count - 1;
}

/* Against the chain. Beyond the sweep a loop is not blamed for much, since the chain can take those sizes. */
static double slowness_of(const chooser *c, int cut_number)
{
    const double worst_blame = log(1.1);
    const search *s = c->found;
    double slowness = 0;
    for (int i = 0; i < s->probes.all.count; i++) {
        const probe *at = &s->probes.all.items[i];
        double blame = s->losses.items[cut_number][i] - s->losses.items[0][i];
        bool is_excused = i && !at->is_in_sweep && s->probes.measures.count && !c->focus.measure;
        slowness +=
            ptoc_is_in_range(c->focus, at->point) ? at->weight * (is_excused ? fmin(blame, worst_blame) : blame) : 0;
    }
    return slowness;
}

static double best_slowness(const chooser *c, int form)
{
    return slowness_of(c, c->found->best[form]);
}

/* Returns whether the cut is the form's best so far. */
static bool try_sizes(const chooser *c, int form, tile_sizes sizes)
{
    int number = add_cut(c, form, sizes);
    bool is_better = !c->found->best[form] || slowness_of(c, number) < best_slowness(c, form);
    if (is_better)
        c->found->best[form] = number;
    return is_better;
}

static double usual_blocks_at(const region *r, ptoc_sweep_point point)
{
    double blocks = r->peers ? (double)ptoc_extent_at(point, r->peers) : 1;
    for (int role = ROWS; role < PTOC_MAX_ROLES; role++)
        if (r->lengths[role])
            blocks *= ceil((double)ptoc_extent_at(point, r->lengths[role]) /
                           (role == ROWS || role == side_role(r) ? USUAL_BLOCK_ROWS : 1));
    return blocks;
}

/* Sharing the inner axis can pay only where whole blocks of rows leave groups idle for much of the time. */
static bool may_gain_by_split(const chooser *c, const region *r)
{
    bool has_few_blocks = false;
    ptoc_foreach (at, &c->found->probes.all)
        has_few_blocks |= usual_blocks_at(r, at->point) < 2 * r->chip->groups;
    return ptoc_can_split(r) && has_few_blocks;
}

/* The same for a single round of shares, at the sizes that matter most. */
static bool leaves_groups_idle(const chooser *c, const region *r)
{
    double blocks = usual_blocks_at(r, c->found->probes.all.items[0].point);
    return blocks < 3 * r->chip->groups && blocks > r->chip->groups / 4.0;
}

/* The decoded operand is read in long bursts along K, or else along its rows, of which there are then too few blocks.
 */
static void try_first_depths(const chooser *c, int index)
{
    const region *r = c->regions.items[index];
    const ptoc_value *decoded = ptoc_operand(r->seed, r->form.is_transposed);
    bool lies_along_depth = ptoc_is_innermost(decoded, decoded->type->rank - 1 - r->form.is_transposed);
    int64_t tile = lies_along_depth ? 2 * LONGEST_TILE : FIRST_TILE / 2;
    tile_sizes sizes = {lies_along_depth ? USUAL_BLOCK_ROWS / 4 : 4 * USUAL_BLOCK_ROWS,
                        tile < longest_tile(r) ? tile : longest_tile(r), has_side(r) ? SHORTEST_SIDE : 1, false,
                        lies_along_depth ? 1 : MOST_ROUNDS / 2};
    for (; sizes.batch_step <= (has_side(r) ? LONGEST_SIDE / 2 : 1); sizes.batch_step *= 4) {
        for (int splits = 0; splits <= (ptoc_can_split(r) && sizes.tile < r->lengths[INNER]->max); splits++) {
            sizes.splits = splits;
            try_sizes(c, index, sizes);
        }
        /* More rows on the other side need taller blocks, which then take less of K. */
        sizes.max_rows *= lies_along_depth ? 2 : 1;
        sizes.tile /= lies_along_depth && sizes.tile > FIRST_TILE ? 2 : 1;
    }
}

static void try_first_sizes(const chooser *c, int index)
{
    const region *r = c->regions.items[index];
    if (!has_matmuls(r)) {
        try_sizes(c, index, (tile_sizes){first_vector_rows(r), 1, 1, false, 1});
        return;
    }
    int64_t tile = longest_tile(r) < FIRST_TILE ? longest_tile(r) : FIRST_TILE;
    if (r->form.tiles_depth) {
        try_first_depths(c, index);
        return;
    }
    try_sizes(c, index, (tile_sizes){USUAL_BLOCK_ROWS, tile, 1, false, 1});
    if (may_gain_by_split(c, r))
        try_sizes(c, index, (tile_sizes){USUAL_BLOCK_ROWS, tile, 1, true, 1});
    /* One round of shares may leave a third of the groups idle. */
    if (may_gain_by_split(c, r) && r->reductions.count && leaves_groups_idle(c, r))
        try_sizes(c, index, (tile_sizes){USUAL_BLOCK_ROWS, tile, 1, true, 4});
    /* With no reduction along the axis each tile is a share, and short ones keep the most groups busy. */
    if (may_gain_by_split(c, r) && !r->reductions.count && tile > SHORTEST_TILE)
        try_sizes(c, index, (tile_sizes){USUAL_BLOCK_ROWS, SHORTEST_TILE, 1, true, 1});
    if (r->lengths[INNER] && can_step_batch(r))
        try_sizes(c, index, (tile_sizes){USUAL_BLOCK_ROWS, tiles_of(r).min, LONGEST_BATCH_STEP / 2, false, 1});
    if (can_stack(r))
        try_sizes(c, index, (tile_sizes){STACKED_ROWS, tile, ptoc_stackable_items(r), false, 1});
    /* Single rows of a stack are one matrix. The right operands of several may adjoin, and be read in longer bursts. */
    for (int64_t stacks = 1; can_stack(r) && stacks <= MOST_STACKS && has_stacks(r, stacks); stacks *= 2)
        try_sizes(c, index,
                  (tile_sizes){1, stacks > 1 ? 2 * SHORTEST_TILE / stacks : tile, stacks * ptoc_stackable_items(r),
                               false, 1});
    if (joins_items(r))
        try_sizes(c, index, (tile_sizes){USUAL_BLOCK_ROWS, 1, LONGEST_BATCH_STEP, false, 1});
    /* Vector cores that each get whole items can keep them in UB, which makes it quite another loop. */
    if (!r->lengths[ROWS] && !r->lengths[INNER])
        try_sizes(c, index, (tile_sizes){USUAL_BLOCK_ROWS, 1, r->chip->vectors_per_group, false, 1});
}

typedef enum { TILE, HEIGHT, BATCH_STEP, ROUNDS } size_kind;

static int64_t *size_in(tile_sizes *sizes, size_kind kind)
{
    return kind == TILE     ? &sizes->tile
           : kind == HEIGHT ? &sizes->max_rows
           : kind == ROUNDS ? &sizes->rounds
                            : &sizes->batch_step;
}

/* Halves one size for as long as that gains, or else doubles it. Returns whether it changed. */
static bool climb(const chooser *c, int index, size_kind kind, int64_t min, int64_t max)
{
    for (int doubles = 0; doubles < 2; doubles++) {
        bool has_gained = false;
        for (tile_sizes sizes = best_cut(c, index)->sizes;; has_gained = true) {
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
    if (c->found->is_refined[index])
        return;
    if (r->lengths[INNER])
        climb(c, index, TILE, tiles_of(r).min, longest_tile(r));
    if (best_cut(c, index)->sizes.splits && r->reductions.count &&
        (leaves_groups_idle(c, r) || r->form.tiles_depth || best_cut(c, index)->sizes.rounds > 1))
        climb(c, index, ROUNDS, 1, MOST_ROUNDS);
    if (has_side(r))
        climb(c, index, BATCH_STEP, SHORTEST_SIDE, LONGEST_SIDE);
    else if (!r->lengths[ROWS] && (!r->lengths[INNER] || best_cut(c, index)->sizes.batch_step > 1))
        climb(c, index, BATCH_STEP, 1, longest_batch_step(r));
    /* Several items to an iteration make long bursts, and shares make up for the iterations that are lost. */
    tile_sizes shared = best_cut(c, index)->sizes;
    if (can_step_batch(r) && shared.batch_step > 1 && ptoc_can_split(r) && r->reductions.count) {
        shared.splits = true;
        shared.rounds = MOST_ROUNDS;
        for (; shared.batch_step <= LONGEST_BATCH_STEP; shared.batch_step *= 2)
            try_sizes(c, index, shared);
    }
    size_limits heights = heights_of(r, best_cut(c, index)->sizes.batch_step);
    if (r->lengths[ROWS] && climb(c, index, HEIGHT, heights.min, heights.max) && r->lengths[INNER])
        climb(c, index, TILE, tiles_of(r).min, longest_tile(r));
    c->found->is_refined[index] = true;
}

/* -1 if there is none. */
static int fastest(const chooser *c, bool skips_refined)
{
    int best = -1;
    for (int i = 0; i < c->regions.count; i++)
        if (!(skips_refined && c->found->is_refined[i]) && (best < 0 || best_slowness(c, i) < best_slowness(c, best)))
            best = i;
    return best;
}

static bool is_unaffordable(double bytes, double bytes_of_other)
{
    return bytes > fmax(MOST_BLAMED * fmax(bytes_of_other, 1 << 20), 1 << 30);
}

/* Whether the loop's matmuls wait for nothing within it, so that they run as they would in the chain. */
static bool is_only_an_epilogue(const region *r)
{
    bool is_only = has_matmuls(r) && !r->reductions.count;
    ptoc_foreach (m, &r->members)
        for (int i = 0; ptoc_is_product((*m)->op) && i < (*m)->op->operand_count; i++)
            is_only &= !ptoc_member_under(r, ptoc_operand((*m)->op, i));
    return is_only;
}

/* Any other loop's estimate is less sure than a chain's, so a near tie goes to the chain, unless that stores far more.
 */
static void judge_chain(const chooser *c)
{
    const double least_gain = is_only_an_epilogue(c->regions.items[fastest(c, false)]) ? 0 : log(1.03);
    search *s = c->found;
    for (int i = 0; i < s->probes.all.count; i++) {
        price chain = s->cuts.items[0].prices[i];
        double of_loop = fmax(best_cut(c, fastest(c, false))->prices[i].workspace_bytes, 1 << 20);
        double blame = is_unaffordable(chain.workspace_bytes, of_loop) ? log(2) : 0;
        chain.workspace_bytes = fmin(chain.workspace_bytes, MOST_BLAMED * of_loop);
        s->losses.items[0][i] = loss_of(chain) - least_gain + blame;
    }
}

/* A variant gets the cut that suits its own sizes. */
static void refine_for(chooser c, size_range range)
{
    search *s = c.found;
    int way = ptoc_best_way(&s->probes, &s->losses, range, 0), form = s->cuts.items[way].form;
    if (!way)
        return;
    int usual = s->best[form];
    c.focus = range;
    s->best[form] = way;
    s->is_refined[form] = false;
    refine(&c, form);
    s->best[form] = usual;
}

/* Every form is tried in one cut, and the best few are then given the cut that suits them. */
static void run_search(const chooser *c)
{
    enum { REFINED_FORMS = 2 };
    const double furthest_behind = log(1.25); /* another cut seldom gains more */
    search *s = c->found;
    s->best = ptoc_new_array(c->context, int, c->regions.count);
    s->is_refined = ptoc_new_array(c->context, bool, c->regions.count);
    add_cut(c, -1, (tile_sizes){0});
    for (int i = 0; i < c->regions.count; i++)
        try_first_sizes(c, i);
    for (int i = 0; i < REFINED_FORMS && i < c->regions.count; i++) {
        int next = fastest(c, true);
        double to_beat = i ? fmin(0, best_slowness(c, fastest(c, false))) : furthest_behind;
        if (best_slowness(c, next) < to_beat + furthest_behind)
            refine(c, next);
    }
    judge_chain(c);
    s->ranges = ptoc_divide_sizes(c->context, &s->probes, &s->losses);
    if (s->ranges.count == 1)
        return;
    ptoc_foreach (range, &s->ranges)
        refine_for(*c, *range);
    s->ranges = ptoc_divide_sizes(c->context, &s->probes, &s->losses);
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

/* The first probe in the range, which is one of the sweep's if there is any. */
static int probe_in(const probe_set *probes, size_range range)
{
    int found = -1;
    for (int i = probes->all.count - 1; i >= 0; i--)
        if (ptoc_is_in_range(range, probes->all.items[i].point) &&
            (found < 0 || !i || probes->all.items[i].is_in_sweep))
            found = i;
    return found;
}

/* The search is shared by equal layers, so what a schedule asks for is priced in a copy. */
static search fork_of(ptoc_context *context, const search *s, int forms)
{
    search copy = {s->probes, .best = ptoc_new_array(context, int, forms), ptoc_new_array(context, bool, forms)};
    for (int i = 0; i < s->cuts.count; i++) {
        ptoc_push(context, &copy.cuts, s->cuts.items[i]);
        ptoc_push(context, &copy.losses, s->losses.items[i]);
    }
    memcpy(copy.best, s->best, (size_t)forms * sizeof *s->best);
    memcpy(copy.is_refined, s->is_refined, (size_t)forms * sizeof *s->is_refined);
    return copy;
}

static fusion choose_variant(chooser c, const char *name, size_range range)
{
    static const int64_t switches[] = {0, 1};
    ptoc_schedule *schedule = c.options->schedule;
    c.context = c.x.part->context;
    search s = fork_of(c.context, c.found, c.regions.count);
    c.found = &s;
    c.focus = range;
    int at = probe_in(&s.probes, range);
    cut best = s.cuts.items[ptoc_best_way(&s.probes, &s.losses, range, 1)];
    fusion f = {name,
                range,
                c.regions.items[best.form],
                NULL,
                s.probes.all.items[at].point,
                s.cuts.items[0].prices[at].us,
                best.prices[at].us};
    f.is_chosen = ptoc_choose(c.context, schedule, name, "fuse", ptoc_best_way(&s.probes, &s.losses, range, 0) != 0,
                              PTOC_COUNT(switches), switches);
    if (!f.is_chosen)
        return f;
    int form = choose_form(&c, name, best.form);
    if (form != best.form) {
        refine(&c, form);
        best = *best_cut(&c, form);
    }
    f.r = c.regions.items[form];
    tile_sizes sizes = choose_sizes(f.r, schedule, name, best.sizes);
    if (c.options->explanation) {
        int priced = add_cut(&c, form, sizes);
        f.fused_us = s.cuts.items[priced].prices[at].us;
    }
    f.c = ptoc_tile_region(f.r, sizes);
    report_sizes(&f, schedule, name);
    return f;
}

static const char *name_variant(ptoc_context *context, const char *name, size_range range, size_range main)
{
    if (range.min == main.min)
        return name;
    bool is_below = range.max < main.min, is_next = is_below ? range.max + 1 == main.min : main.max + 1 == range.min;
    return ptoc_format(context, "%s_%s%s", name, is_below ? "small" : "larg", is_next ? "er" : "est");
}

fusion_plan ptoc_choose_fusion(ptoc_module *module, const ptoc_options *options, search_cache *searches,
                               const char *name, region_list regions, const ptoc_op *last)
{
    chooser c = {options, searches->context, regions};
    c.x = ptoc_excerpt_around(module, &c.regions, last);
    ptoc_text key = ptoc_excerpt_key(&c.x, &c.regions);
    void **known = ptoc_map_slot(c.context, &searches->by_excerpt, key.data, key.length);
    c.found = *known = *known ? *known : ptoc_new(c.context, search);
    if (!c.found->cuts.count) {
        c.found->probes = ptoc_probes_for(c.context, module, regions.items[0]->seed);
        if (options->is_batch_invariant)
            c.found->probes.measures.count = 0;
        run_search(&c);
    }

    fusion_plan plan = {c.x};
    const range_list *ranges = &c.found->ranges;
    for (int i = 0; isfinite(best_slowness(&c, fastest(&c, false))) && i < ranges->count; i++) {
        const char *its_name = name_variant(module->context, name, ranges->items[i], ranges->items[0]);
        ptoc_push(module->scratch, &plan.variants, choose_variant(c, its_name, ranges->items[i]));
    }
    return plan;
}
