/* What a vector nest needs of UB, and how long its tiles take on one core. */
#include "passes/analysis/cost/tile_cost.h"
#include "passes/analysis/cost/work.h"

#include <math.h>

typedef struct {
    access_plan *loads, *stores; /* by node and by store */
} access_plans;

/* A select's index at the start of the nest, and its stride along each axis. */
typedef struct {
    const ptoc_node *select;
    extent first, strides[PTOC_MAX_AXES];
} mask;

struct nest_profile {
    const loop_facts *facts;
    const ptoc_nest *n;
    access_plans plans[2]; /* with the nest's row axis, and for tiles of one row; made when they are needed */
    ptoc_axes *store_axes;
    int *users;
    unsigned *loops; /* by node: a bit for each reduction loop that computes it */
    PTOC_ARRAY(mask) masks;
    int *homes, *left; /* scratch for counting live values */
};

/* A mask's index is made only for the tiles that it matters to. */
static int first_computed_operand(const ptoc_node *each)
{
    return compares_corners(each) ? 2 : 0;
}

static void add_mask(nest_profile *profile, const ptoc_node *select)
{
    const ptoc_space *in = &profile->n->space;
    extent index = select->is.operands[0]->is.index;
    mask m = {select, without_axes(in, index, ~0U)};
    for (int axis = 0; axis < in->count; axis++)
        m.strides[axis] = ptoc_stride_along(in, index, axis);
    ptoc_push(profile->facts->context, &profile->masks, m);
}

nest_profile *profile_nest(const loop_facts *facts, const ptoc_nest *n)
{
    ptoc_context *context = facts->context;
    nest_profile *profile = ptoc_new(context, nest_profile);
    *profile = (nest_profile){facts,
                              n,
                              .store_axes = ptoc_new_array(context, ptoc_axes, n->stores.count),
                              .users = ptoc_new_array(context, int, n->nodes.count),
                              .loops = ptoc_new_array(context, unsigned, n->nodes.count),
                              .homes = ptoc_new_array(context, int, n->nodes.count),
                              .left = ptoc_new_array(context, int, n->nodes.count)};
    for (int i = 0; i < n->stores.count; i++) {
        const ptoc_node *value = n->stores.items[i].value;
        profile->store_axes[i] = axes_of_store(n, &n->stores.items[i]);
        if (n->stores.items[i].index)
            profile->users[n->stores.items[i].index->id]++;
        profile->users[value->id]++;
        profile->loops[value->id] |= 1U << (unsigned)value->level % 32;
    }
    for (int id = n->nodes.count - 1; id >= 0; id--) {
        const ptoc_node *each = n->nodes.items[id];
        unsigned loops =
            each->is.kind == PTOC_NODE_REDUCE ? 1U << (unsigned)(each->level - 1) % 32 : profile->loops[id];
        for (int i = first_computed_operand(each); profile->users[id] && i < PTOC_NODE_OPERANDS && each->is.operands[i];
             i++) {
            profile->users[each->is.operands[i]->id]++;
            profile->loops[each->is.operands[i]->id] |= loops;
        }
        if (profile->users[id] && compares_corners(each))
            add_mask(profile, each);
    }
    return profile;
}

static access_plan plan_access(const nest_profile *profile, geometry g, const ptoc_node *load, const ptoc_store *store)
{
    const ptoc_nest *n = profile->n;
    ptoc_address at = load ? load->is.from : store->to;
    if (g.band_rows)
        return (access_plan){ACCESS_DIRECT};
    access_plan plan = {load ? access_of(n, at, load, g.row, g.column) : access_of_store(n, store, g.row, g.column)};
    if (load)
        plan.halo = halo_of(n, load, g.row, g.column);
    if (plan.kind == ACCESS_PICKED)
        plan.span = span_of(n, at, load, g.column);
    if (load && plan.kind == ACCESS_TILE_LOOKUP) {
        double piece = table_piece(n, load, g.row, g.column);
        plan.table_pieces = ceil((double)typical(profile->facts, load->is.index) / piece);
        plan.table_bytes = plan.table_pieces * piece * element_bytes(at.buffer->dtype);
    }
    plan.has_adjacent_rows = g.row != PTOC_NO_AXIS && g.column != PTOC_NO_AXIS &&
                             ptoc_stride_along(&n->space, at.offset, g.row) == n->space.lengths[g.column];
    return plan;
}

static const access_plans *plans_for(nest_profile *profile, geometry g)
{
    const ptoc_nest *n = profile->n;
    access_plans *plans = &profile->plans[g.row == PTOC_NO_AXIS];
    if (plans->loads)
        return plans;
    plans->loads = ptoc_new_array(profile->facts->context, access_plan, n->nodes.count + n->stores.count);
    plans->stores = plans->loads + n->nodes.count;
    ptoc_foreach (each, &n->nodes)
        if ((*each)->is.kind == PTOC_NODE_LOAD)
            plans->loads[(*each)->id] = plan_access(profile, g, *each, NULL);
    for (int i = 0; i < n->stores.count; i++)
        plans->stores[i] = plan_access(profile, g, NULL, &n->stores.items[i]);
    return plans;
}

static int64_t elements_in(geometry g, tile_shape shape)
{
    if (shape & BY_COLUMN)
        return (int64_t)g.columns * (shape == FULL ? g.rows : 1);
    return shape == BY_ROW ? align_up(g.rows, FRACTAL) : PER_BLOCK;
}

static int64_t staging_bytes(geometry g, const ptoc_loop_buffer *in, tile_shape shape, const access_plan *plan)
{
    int64_t elements = elements_in(g, shape);
    if (plan->kind == ACCESS_PICKED)
        elements = elements * plan->span.step / plan->span.members;
    if (plan->kind == ACCESS_TRANSPOSED && shape != FULL)
        elements *= PER_BLOCK;
    bool is_staged = in->placement == PTOC_IN_GLOBAL || in->placement == PTOC_IN_L1;
    return is_staged ? g.slots * elements * ptoc_dtype_bits(in->dtype) / 8 : 0;
}

static bool loops_over_reduction(const sizer *s, geometry g)
{
    ptoc_axes covered = g.holds_all_columns ? ptoc_axis_bit(g.column) : 0;
    if (g.row != PTOC_NO_AXIS && s->n->space.lengths[g.row]->max <= g.rows)
        covered |= ptoc_axis_bit(g.row);
    return (s->n->reduction & ~covered) != 0;
}

/* Tiles that a node needs while it is computed, beside its result. */
static int64_t scratch_bytes(const sizer *s, geometry g, const ptoc_node *each, const access_plan *plan)
{
    const nest_profile *profile = s->user;
    ptoc_node *const *operands = each->is.operands;
    int64_t tile =
        elements_in(g, shape_in(g, each->is.kind == PTOC_NODE_REDUCE ? ~0U : each->axes)) * (int64_t)sizeof(float);
    int64_t height = ptoc_fast_reduction_rows(s->facts->chip->arch, g.columns), tiles = 0;
    switch (each->is.kind) {
    case PTOC_NODE_SELECT:
        if (compares_corners(each))
            return 3 * (g.rows + PER_BLOCK) <= g.columns ? 0 : 2 * tile;
        for (int i = 0; i < PTOC_NODE_OPERANDS; i++)
            tiles += is_number(g, operands[i]) ? i != 1 : shape_in(g, operands[i]->axes) != shape_in(g, each->axes);
        return tiles * tile;
    case PTOC_NODE_REDUCE:
        if (height && g.rows % height == 0 && s->columns->min == s->columns->max)
            return PTOC_FAST_REDUCTION_SCRATCH_BYTES;
        return profile->left[operands[0]->id] ? tile / 2 : 0;
    case PTOC_NODE_NARROW:
        return tile / 2;
    case PTOC_NODE_SCAN:
        return 2 * tile;
    case PTOC_NODE_BINARY:
        return each->is.opcode == PTOC_TAND ? tile * ptoc_dtype_bytes(each->is.dtype) / 2 : 0;
    case PTOC_NODE_CONVERT:
        return each->is.dtype == compute_type_of(each->is.dtype) && ptoc_dtype_bits(operands[0]->is.dtype) == 32
                   ? 0
                   : tile / 2;
    default:
        return each->is.kind != PTOC_NODE_LOAD || plan->kind == ACCESS_DIRECT ? 0 : 2 * tile;
    }
}

/* Where a value lies, if not in a temporary of its own size. */
enum { IN_STAGING = -1, NOWHERE = -2 };

/* A result takes the place of an operand that has no other use left. */
static int home_of(nest_profile *profile, geometry g, const ptoc_node *each, int64_t bytes, int64_t *live)
{
    int home = NOWHERE;
    for (int i = first_computed_operand(each); i < PTOC_NODE_OPERANDS && each->is.operands[i]; i++) {
        const ptoc_node *operand = each->is.operands[i];
        int its_home = profile->homes[operand->id];
        if (--profile->left[operand->id] || its_home == NOWHERE)
            continue;
        if (home == NOWHERE && shape_in(g, operand->axes) == shape_in(g, each->axes) &&
            ptoc_dtype_bytes(operand->is.dtype) == ptoc_dtype_bytes(each->is.dtype))
            home = its_home;
        else if (its_home > 0)
            *live -= its_home;
    }
    if (each->is.kind == PTOC_NODE_LOAD) {
        const ptoc_loop_buffer *from = each->is.from.buffer;
        if (from->placement == PTOC_IN_UB)
            return from->slots == 1 && each->is.from.age ? IN_STAGING : NOWHERE;
        if (from->placement == PTOC_IN_GLOBAL && from->dtype == each->is.dtype)
            return IN_STAGING;
    }
    if (home == NOWHERE && !is_number(g, each)) {
        home = (int)min64(bytes, INT32_MAX);
        *live += home;
    }
    return home;
}

static ptoc_footprint estimate_footprint(const sizer *s, geometry g)
{
    nest_profile *profile = s->user;
    const ptoc_nest *n = s->n;
    const access_plans *plans = plans_for(profile, g);
    bool has_running_values = loops_over_reduction(s, g);
    int64_t held = 0, live = 0, peak = 0, running = 0;
    for (int id = 0; id < n->nodes.count; id++) {
        const ptoc_node *each = n->nodes.items[id];
        tile_shape shape = shape_in(g, each->axes);
        profile->left[id] = profile->users[id];
        profile->homes[id] = NOWHERE;
        if (!profile->users[id] || each->is.kind == PTOC_NODE_CONSTANT)
            continue;
        const access_halo *halo = &plans->loads[id].halo;
        if (is_loaded_as_number(g, each) || (halo->members > 1 && halo->top != each))
            continue;
        if (each->is.kind == PTOC_NODE_LOAD)
            held += staging_bytes(g, each->is.from.buffer, shape, &plans->loads[id]);
        if (halo->members > 1) {
            running += each->is.dtype == each->is.from.buffer->dtype && plans->loads[id].kind == ACCESS_DIRECT
                           ? 0
                           : elements_in(g, shape) * ptoc_dtype_bytes(each->is.dtype);
            continue;
        }
        if (each->is.kind == PTOC_NODE_REDUCE && has_running_values)
            running += elements_in(g, shape_in(g, ~0U)) * (int64_t)sizeof(float);
        int64_t before = live;
        profile->homes[id] = home_of(profile, g, each, elements_in(g, shape) * ptoc_dtype_bytes(each->is.dtype), &live);
        peak = max64(peak, max64(before, live) + scratch_bytes(s, g, each, &plans->loads[id]));
    }
    for (int i = 0; i < n->stores.count; i++) {
        tile_shape shape = shape_in(g, profile->store_axes[i]);
        held += staging_bytes(g, n->stores.items[i].to.buffer, shape, &plans->stores[i]);
        if (plans->stores[i].kind != ACCESS_DIRECT && plans->stores[i].kind != ACCESS_ROW_LOOKUP)
            peak = max64(peak, live + 2 * elements_in(g, shape) * (int64_t)sizeof(float));
    }
    return (ptoc_footprint){held + peak + running, held};
}

static bool runs_along_rows_in_ub(const ptoc_nest *n, ptoc_address at)
{
    return at.buffer && at.buffer->placement == PTOC_IN_UB &&
           ptoc_equals_int(ptoc_stride_along(&n->space, at.offset, n->row), 1);
}

sizer estimating_sizer(const loop_facts *facts, const ptoc_task *task, const team *cores, nest_profile *profile)
{
    const ptoc_nest *n = task->nest;
    sizer s = {facts,
               task,
               n,
               cores,
               n->column == PTOC_NO_AXIS ? NULL : n->space.lengths[n->column],
               .measure = estimate_footprint,
               .user = profile};
    for (int i = 0; cores->is_group && i < n->nodes.count + n->stores.count; i++)
        s.has_resident_rows |= runs_along_rows_in_ub(n, i < n->nodes.count ? n->nodes.items[i]->is.from
                                                                           : n->stores.items[i - n->nodes.count].to);
    return s;
}

bool can_hold_whole_rows(const loop_facts *facts, ptoc_nest *n)
{
    ptoc_task task = {PTOC_TASK_VECTOR, .nest = n, .ub_percent = USUAL_UB_PERCENT, .buffers = USUAL_BUFFERS};
    team cores = {.memory_bytes[PTOC_UB] = ptoc_usable_bytes(facts->chip, PTOC_UB)};
    sizer s = estimating_sizer(facts, &task, &cores, profile_nest(facts, n));
    variant_list variants = variants_of(&s);
    geometry widest = variants.items[variants.count - 1].g;
    /* The lowering can still fall back on single buffers, where this estimate is too low. */
    return widest.slots == task.buffers && widest.columns <= WIDEST_TILE && bytes_needed(&s, widest) <= budget_of(&s);
}

unsigned masks_in_effect(const nest_profile *profile, const valuation *at)
{
    const ptoc_space *in = &profile->n->space;
    unsigned found = 0;
    for (int i = 0; i < profile->masks.count; i++) {
        const mask *m = &profile->masks.items[i];
        double lowest = value_at(at, m->first), highest = lowest;
        for (int axis = 0; axis < in->count; axis++) {
            double span = value_at(at, m->strides[axis]) * (value_at(at, in->lengths[axis]) - 1);
            *(span < 0 ? &lowest : &highest) += span;
        }
        const ptoc_scalar_op *is = &m->select->is;
        double limit = is->comparison == PTOC_CMP_LT ? 0 : 1;
        bool keeps_first =
            is->operands[2]->is.kind != PTOC_NODE_CONSTANT || is->operands[3]->is.kind == PTOC_NODE_CONSTANT;
        found |= (unsigned)(keeps_first ? highest >= limit : lowest < limit) << i % 32;
    }
    return found;
}

/* One core's part of the space, in tiles. */
typedef struct {
    double lengths[PTOC_MAX_AXES], steps[PTOC_MAX_AXES];
    ptoc_axes looped;    /* the axes that one tile does not cover */
    double items, tiles; /* of this core: along the parallel axes, and for each of those along the reduction axes */
    double all_items;    /* of all cores */
    double busy_cores, full_cores, shares;
} tiling;

static double tiles_along(const tiling *t, const ptoc_space *in, ptoc_axes axes)
{
    double count = 1;
    ptoc_foreach_axis (axis, in, axes)
        count *= ceil(t->lengths[axis] / t->steps[axis]);
    return count;
}

/* The lowering shortens the tiles along one axis until each core has the same number. */
static void balance(tiling *t, const ptoc_nest *n, geometry g, double cores)
{
    ptoc_axes distributed = n->parallel & t->looped;
    int axis = has_axis(distributed, g.row) ? g.row : g.column;
    if (!has_axis(distributed, axis))
        return;
    double alignment = axis == g.row ? 1 : n->has_scan ? PER_BLOCK : SHORTEST_PIECE;
    double others = tiles_along(t, &n->space, n->parallel & ~ptoc_axis_bit(axis));
    double wanted = fmax(floor(ceil(tiles_along(t, &n->space, n->parallel) / cores) * cores / others), 1);
    double share = ceil(t->lengths[axis] / wanted / alignment) * alignment;
    t->steps[axis] = fmin(fmax(share, axis == g.row ? 1 : (double)columns_worth_a_core(n)), t->steps[axis]);
}

static tiling tile_space(const sizer *s, geometry g, const valuation *at)
{
    const ptoc_nest *n = s->n;
    const ptoc_chip *chip = s->facts->chip;
    tiling t = {.looped = n->parallel | n->reduction, .shares = 1};
    for (int axis = 0; axis < n->space.count; axis++) {
        t.lengths[axis] = value_at(at, n->space.lengths[axis]);
        t.steps[axis] = step_along(g, axis);
    }
    t.looped &=
        ~((g.holds_all_columns ? ptoc_axis_bit(g.column) : 0) | (loops_over_reduction(s, g) ? 0 : n->reduction));
    t.looped &= g.band_rows ? ~ptoc_axis_bit(g.band) : ~0U;
    t.tiles = tiles_along(&t, &n->space, n->reduction);
    if (s->cores->is_group) {
        extent share = NULL;
        int axis = shared_axis(s->facts, n, &share);
        double whole = axis == PTOC_NO_AXIS ? 1 : t.lengths[axis], part = share ? fmin(value_at(at, share), whole) : 1;
        if (share)
            t.lengths[axis] = part;
        t.items = tiles_along(&t, &n->space, n->parallel);
        t.all_items = t.items * whole / fmax(part, 1);
        return t;
    }
    double cores = chip->groups * chip->vectors_per_group;
    if (!s->is_split)
        balance(&t, n, g, cores);
    t.all_items = tiles_along(&t, &n->space, n->parallel);
    t.shares = s->is_split ? fmax(fmin(floor(cores / t.all_items), t.tiles), 1) : 1;
    t.items = ceil(t.all_items / cores);
    t.busy_cores = fmin(t.all_items * t.shares, cores);
    t.full_cores = s->is_split ? t.busy_cores : t.all_items - (t.items - 1) * cores;
    return t;
}

/* How often a core computes something that varies along these axes. */
static double times_of(const sizer *s, const tiling *t, ptoc_axes axes, int level, unsigned loops)
{
    if (axes & t->looped & s->n->reduction)
        return t->items * t->tiles / t->shares * __builtin_popcount(loops);
    return (axes & t->looped) || level ? t->items : 1;
}

static void add_traffic(const sizer *s, const tiling *t, const valuation *at, task_work *w, traffic one, ptoc_axes axes,
                        double times)
{
    const ptoc_nest *n = s->n;
    if (one.bytes == 0)
        return;
    times *= t->all_items * t->shares / t->items;
    one.bytes *= times;
    one.bursts *= times;
    one.distinct = element_bytes(one.at.buffer->dtype);
    ptoc_foreach_axis (axis, &n->space, axes)
        one.distinct *= value_at(at, n->space.lengths[axis]);
    one.lifetime = n->parallel & ~axes ? 1 : 1 / t->items;
    ptoc_push(s->facts->context, &w->moved, one);
}

/* A plain copy moves its elements in their own type. */
static bool is_plain_copy(const nest_profile *profile, const access_plans *plans, int store)
{
    const ptoc_store *each = &profile->n->stores.items[store];
    const ptoc_node *load = each->value;
    return load->is.kind == PTOC_NODE_LOAD && !has_bounds(load) && profile->users[load->id] == 1 &&
           load->is.from.buffer->dtype == each->to.buffer->dtype &&
           (plans->loads[load->id].kind == ACCESS_DIRECT || plans->loads[load->id].kind == ACCESS_ROW_LOOKUP) &&
           (plans->stores[store].kind == ACCESS_DIRECT || plans->stores[store].kind == ACCESS_ROW_LOOKUP);
}

static void price_nodes(const sizer *s, const tiling *t, const valuation *at, tile_pricer *p, task_work *w)
{
    nest_profile *profile = s->user;
    const ptoc_nest *n = s->n;
    const access_plans *plans = plans_for(profile, p->g);
    unsigned masked = masks_in_effect(profile, at);
    int masks_left = profile->masks.count;
    ptoc_foreach (next, &n->nodes) {
        const ptoc_node *each = *next;
        if (!profile->users[each->id])
            continue;
        p->times = times_of(s, t, each->axes, each->level, profile->loops[each->id]);
        price_node(p, each, shape_in(p->g, n->reduction), compares_corners(each) && (masked >> --masks_left % 32 & 1));
        if (each->is.kind == PTOC_NODE_REDUCE && (n->reduction & t->looped)) {
            price_fill(p, shape_in(p->g, ~0U));
            p->times *= t->tiles / t->shares;
            price_accumulation(p, each);
        }
        if (each->is.kind != PTOC_NODE_LOAD)
            continue;
        bool is_copied = false;
        for (int i = 0; i < n->stores.count; i++)
            is_copied |= n->stores.items[i].value == each && is_plain_copy(profile, plans, i);
        moved_tile moved = price_load(p, each, &plans->loads[each->id], is_copied);
        add_traffic(s, t, at, w, (traffic){each->is.from, false, moved.bytes, moved.bursts}, each->axes, p->times);
    }
    for (int i = 0; i < n->stores.count; i++) {
        const ptoc_store *store = &n->stores.items[i];
        bool stays = store->to.buffer->placement == PTOC_IN_UB && store->to.buffer->slots == 1 && n->stores.count == 1;
        p->times = times_of(s, t, profile->store_axes[i], 1, 1);
        moved_tile moved = price_store(p, store, shape_in(p->g, profile->store_axes[i]), &plans->stores[i],
                                       stays || is_plain_copy(profile, plans, i));
        add_traffic(s, t, at, w, (traffic){store->to, true, moved.bytes, moved.bursts}, profile->store_axes[i],
                    p->times);
    }
}

/* The tiles along an axis are priced as if they were all as long as their mean. */
static int64_t mean_length(const tiling *t, int axis)
{
    return axis == PTOC_NO_AXIS ? 1 : (int64_t)ceil(t->lengths[axis] / ceil(t->lengths[axis] / t->steps[axis]));
}

task_work nest_work(const sizer *s, const variant_list *variants, const valuation *at)
{
    const ptoc_nest *n = s->n;
    const ptoc_chip *chip = s->facts->chip;
    for (int axis = 0; axis < n->space.count; axis++)
        if (value_at(at, n->space.lengths[axis]) < 1)
            return (task_work){0};
    const variant *chosen = variants->items;
    while (chosen + 1 < variants->items + variants->count && value_at(at, s->columns) > (double)chosen->longest)
        chosen++;
    geometry g = chosen->g;
    tiling t = tile_space(s, g, at);
    tile_pricer p = {chip, g, mean_length(&t, g.row), mean_length(&t, g.column)};
    if (g.band_rows) {
        p.band_share = (double)mean_length(&t, g.band) / g.band_rows;
        p.rows *= g.band_rows;
    }
    p.is_full = s->columns && ptoc_always_multiple(s->columns, g.columns) && t.steps[g.column] == g.columns;
    task_work w = {.busy_cores = t.busy_cores, .full_cores = t.full_cores};
    price_nodes(s, &t, at, &p, &w);

    w.load = p.load;
    w.compute = p.vector;
    w.store = p.store;
    w.issue = p.issue;
    w.tiles = t.items * (n->reduction & t.looped ? t.tiles / t.shares * reduction_loops_of(n) : 1);
    w.first_load = w.load / w.tiles;
    w.last_compute = w.compute / w.tiles;
    w.last_store = w.store / w.tiles;
    w.spared = fmax(fmax(w.load, w.store), w.compute) / t.items;
    if (s->is_split) {
        /* Each later launch first adds up the shares' results, one after another. */
        w.extra_launches = levels_of(n) + n->has_scan;
        w.extra_cycles = w.extra_launches * t.shares * cycles_of_ns(chip, chip->gm.hit_latency_ns) / g.slots;
    }
    return w;
}
