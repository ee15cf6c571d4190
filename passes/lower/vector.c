/* Sizes the tiles of a vector nest, by writing it and measuring, and chooses among sizes where a dim is dynamic. */
#include "ir/schedule/schedule.h"
#include "passes/lower/resident.h"

#include <inttypes.h>
#include <math.h>

enum {
    TALLEST = 240,           /* a column broadcast counts its rows in 8 bits */
    WIDEST = 16384,          /* beyond this, nothing is gained */
    WIDEST_WITH_ROWS = 1024, /* for columns that are cut anyway */
    WIDEST_TURNED = 128,
    FIRST_BOUND = 128, /* of the ranges that a dynamic row length is sorted into */
    LAST_COARSE_BOUND = 2048,
    ENOUGH_ROWS = 4,
    /* Splitting a reduction costs a launch, so an item must be at least this long. */
    SHORTEST_SPLIT = 1 << 16,
    LEAST_SHARES = 4,
};

typedef struct {
    tiler *t;
    const task *job;
    const nest *n;
    const team *cores;
    storage **partials; /* NULL unless the nest is split */
    int64_t budget;
    int slots;
} sizer;

/* A geometry, for rows up to a length. */
typedef struct {
    geometry g;
    int64_t longest;
} variant;

typedef PTOC_ARRAY(variant) variant_list;

/* What the nest's transfers ask of a tile. */
typedef struct {
    int row_grain, column_grain, widest;
} demands;

static void add_demands(const nest *n, geometry g, address at, const node *load, demands *d)
{
    access_kind kind = access_of(n, at, load, g.row, g.column);
    axis_set axes = load ? load->axes : axes_of(&n->space, at.offset);
    bool has_rows = axes & axis_bit(g.row), has_columns = axes & axis_bit(g.column);
    if (at.storage->direct && !load)
        d->column_grain = (int)most(d->column_grain, FRACTAL);
    if (kind == ACCESS_DIRECT || !has_columns || (kind == ACCESS_ROW_LOOKUP && has_rows))
        return;
    /* Tiles of every type then have one pitch. */
    if (kind == ACCESS_PICKED || kind == ACCESS_TILE_LOOKUP) {
        d->column_grain = (int)most(d->column_grain, PTOC_BLOCK_BYTES);
        if (kind == ACCESS_PICKED || g.row == NO_AXIS)
            return;
    }
    d->column_grain = (int)most(d->column_grain, FRACTAL);
    int grain = (int)most(d->column_grain, PTOC_BLOCK_BYTES);
    d->widest = WIDEST_STRIDED / grain * grain;
    if (kind == ACCESS_TRANSPOSED && has_rows)
        d->row_grain = FRACTAL;
}

static demands demands_of(const nest *n, geometry g)
{
    demands d = {1, n->has_scan && (n->inner & axis_bit(g.column)) ? SCANNED_GRAIN : PER_BLOCK, WIDEST};
    ptoc_foreach (each, &n->nodes)
        if ((*each)->is.kind == NODE_LOAD)
            add_demands(n, g, (*each)->is.from, *each, &d);
    ptoc_foreach (store, &n->stores)
        add_demands(n, g, store->to, NULL, &d);
    return d;
}

static ptoc_footprint larger(ptoc_footprint a, ptoc_footprint b)
{
    return (ptoc_footprint){most(a.bytes, b.bytes), most(a.held, b.held)};
}

static ptoc_footprint footprint_of(const sizer *s, geometry g)
{
    ptoc_footprint needed = {0};
    ptoc_module discarded = *s->t->module;
    discarded.context = ptoc_context_create_scratch(s->t->context);
    s->t->is_measuring = true;
    for (int phase = s->partials ? 0 : NOT_SPLIT; phase < (s->partials ? phases_of(s->n) : 0); phase++) {
        ptoc_steps outside = {0};
        ptoc_step turns = {.kind = PTOC_STEP_FOR, .block = &outside};
        ptoc_steps trial = {.owner = s->cores->is_side_by_side ? &turns : NULL};
        write_loops(s->t, &(ptoc_emitter){.module = &discarded, .block = &trial}, s->n, g, s->cores, s->partials,
                    phase);
        ptoc_nest_sharing sharing = s->cores->is_side_by_side ? PTOC_NESTS_APART : PTOC_NESTS_OVERLAID;
        needed = larger(needed, ptoc_measure_footprint(discarded.context, &trial, PTOC_UB, sharing));
    }
    s->t->is_measuring = false;
    ptoc_context_destroy(discarded.context);
    return needed;
}

/* To hold against the budget, and in proportion to the tile. */
static int64_t bytes_needed(const sizer *s, geometry g)
{
    ptoc_footprint needed = footprint_of(s, g);
    int64_t room = most(s->budget + s->cores->borrowed_bytes, 1);
    return most(needed.held + s->cores->lent_bytes, (needed.bytes * s->budget + room - 1) / room);
}

/* Lowers `size`, one of the geometry's two, until the nest fits. False if it does not at `smallest`. */
static bool shrink_to_fit(const sizer *s, geometry *g, int *size, int smallest, int grain)
{
    for (;;) {
        int64_t needed = bytes_needed(s, *g);
        if (needed <= s->budget || *size <= smallest)
            return needed <= s->budget;
        /* Not all that is needed shrinks with the tile, so a small excess is worked off in single steps. */
        int64_t scaled = least((*size * s->budget - 1) / needed + 1, *size - 1);
        int64_t unit = size == &g->columns && scaled > PER_REPEAT ? most(PER_REPEAT, grain) : grain;
        *size = (int)most(scaled / unit * unit, smallest);
    }
}

static int columns_for(int64_t length, demands d)
{
    /* Wide tiles are converted as one long row, for which every type needs the same padding. */
    return (int)round_up(length, most(length > WIDEST_STRIDED / 2 ? PER_REPEAT : 1, d.column_grain));
}

static int64_t length_for_core(const sizer *s, int axis)
{
    extent share = NULL;
    return s->cores->is_group && shared_axis(s->n, &share) == axis ? share->max : s->n->space.lengths[axis]->max;
}

static bool fit_rows(const sizer *s, geometry *g)
{
    const nest *n = s->n;
    int grain = demands_of(n, *g).row_grain;
    int64_t length = length_for_core(s, g->row);
    int64_t tallest =
        least(least(length, TALLEST), (s->budget + s->cores->borrowed_bytes) / (g->columns * (int64_t)sizeof(float)));
    g->rows = (int)round_up(most(tallest, 2), grain);
    if (!shrink_to_fit(s, g, &g->rows, (int)most(grain, 2), grain))
        return false;
    if (g->rows >= PER_BLOCK && g->rows < length && has_resident_vector(n, g->row)) {
        grain = (int)most(grain, PER_BLOCK);
        g->rows = g->rows / grain * grain;
        /* A last tile that overhangs its ring cannot be used where it lies. */
        while (length % grain == 0 && length % g->rows != 0)
            g->rows -= grain;
    }
    int fitted = g->rows;
    int band = n->inner & axis_bit(g->column) ? (int)ptoc_fast_reduction_rows(s->t->chip->arch, g->columns) : 0;
    if (band && g->rows >= band && band % grain == 0)
        g->rows = g->rows / band * band;
    else if (length <= TALLEST) /* equal tiles, where the length is known */
        g->rows = (int)round_up(most((length - 1) / ((length - 1) / g->rows + 1) + 1, 2), grain);
    /* A shorter tile can need more, if its rows then take a loop and running values. */
    if (g->rows != fitted && bytes_needed(s, *g) > s->budget)
        g->rows = fitted;
    return true;
}

static geometry blank_geometry(const sizer *s, int row)
{
    return (geometry){.row = row, .column = s->n->column, .rows = 1, .columns = PER_BLOCK, .slots = s->slots};
}

/* A tile that holds whole rows of `length`, if one fits. */
static bool fit_whole_rows(const sizer *s, int64_t length, geometry *g)
{
    for (int row = s->n->row;; row = NO_AXIS) {
        *g = blank_geometry(s, row);
        demands d = demands_of(s->n, *g);
        g->holds_all_columns = true;
        g->columns = columns_for(length, d);
        if (g->columns <= d.widest && (row == NO_AXIS ? bytes_needed(s, *g) <= s->budget : fit_rows(s, g)))
            return true;
        if (row == NO_AXIS || d.row_grain > 1)
            return false;
    }
}

static geometry fit_one_row(const sizer *s, int64_t length, bool holds_all_columns)
{
    geometry g = blank_geometry(s, NO_AXIS);
    demands d = demands_of(s->n, g);
    g.holds_all_columns = holds_all_columns;
    g.columns = (int)least(columns_for(least(length, WIDEST), d), d.widest);
    shrink_to_fit(s, &g, &g.columns, d.column_grain, d.column_grain);
    return g;
}

/* A tile for rows that are cut. Rows that are reduced are best taken one at a time. */
static geometry fit_cut_rows(const sizer *s, int64_t length)
{
    geometry g = blank_geometry(s, s->n->row);
    demands d = demands_of(s->n, g);
    bool is_reduced = s->n->inner & axis_bit(g.column), is_turned = d.row_grain > 1;
    if (g.row != NO_AXIS && (!is_reduced || is_turned)) {
        for (int64_t widest = is_turned ? WIDEST_TURNED : WIDEST_WITH_ROWS; widest >= d.column_grain; widest /= 2) {
            int64_t pieces = (length - 1) / widest + 1;
            g.columns = (int)least(round_up((length - 1) / pieces + 1, most(least(widest, PER_REPEAT), d.column_grain)),
                                   widest);
            if (fit_rows(s, &g))
                return g;
        }
    }
    return fit_one_row(s, length, false);
}

static variant_list variants_of(const sizer *s)
{
    const nest *n = s->n;
    ptoc_context *context = s->t->context;
    variant_list variants = {0};
    geometry g = blank_geometry(s, n->row);
    if (n->column == NO_AXIS) {
        ptoc_push(context, &variants,
                  (variant){g.row != NO_AXIS && fit_rows(s, &g) ? g : blank_geometry(s, NO_AXIS), INT64_MAX});
        return variants;
    }

    extent length = resolve(s->t, n->space.lengths[n->column]), share = NULL;
    if (s->cores->is_group && shared_axis(n, &share) == n->column)
        length = ptoc_min(length, share);
    bool is_reduced = n->inner & axis_bit(n->column);
    /* Columns that are independent are held whole only where that saves work, and leaves enough for all cores. */
    int64_t longest = is_reduced ? WIDEST : n->row == NO_AXIS ? 0 : n->has_scan ? WIDEST_TURNED : WIDEST_WITH_ROWS;
    if (s->partials && is_reduced && n->inner == axis_bit(n->column))
        longest = 0;
    bool is_sorted = n->row != NO_AXIS && (is_reduced || depends_only_on_dims(s->t, length));
    int64_t covered = round_up(most(length->min, 1), most(ptoc_known_divisor(length), 1)) - 1;
    for (int64_t bound = FIRST_BOUND; covered < least(length->max, longest);
         bound *= bound < LAST_COARSE_BOUND ? 4 : 2) {
        if (bound <= covered)
            continue;
        int64_t wanted = least(is_sorted && 2 * bound <= length->max ? bound : length->max, longest);
        if (!fit_whole_rows(s, wanted, &g)) {
            if (is_reduced && demands_of(n, blank_geometry(s, n->row)).row_grain == 1 &&
                (g = fit_one_row(s, wanted, true)).columns > covered)
                ptoc_push(context, &variants, (variant){g, covered = g.columns});
            break;
        }
        /* Few rows to a tile pay dearly for every barrier, so a narrower tile keeps more for as long as it can. */
        geometry narrower;
        int64_t shorter = wanted * 3 / 4 / PER_REPEAT * PER_REPEAT;
        if (g.rows < ENOUGH_ROWS && is_sorted && shorter > covered && fit_whole_rows(s, shorter, &narrower) &&
            narrower.rows > g.rows)
            ptoc_push(context, &variants, (variant){narrower, shorter});
        ptoc_push(context, &variants, (variant){g, covered = wanted});
    }
    if (covered < length->max)
        ptoc_push(context, &variants, (variant){fit_cut_rows(s, length->max), INT64_MAX});
    return variants;
}

static void describe(const sizer *s, ptoc_emitter *e, geometry g, int phase)
{
    const nest *n = s->n;
    ptoc_text text = {.context = s->t->context};
    ptoc_foreach (store, &n->stores)
        ptoc_print(&text, "%s%s", text.length ? ", " : "", store->name);
    ptoc_print(&text, ": tiles of %d x %d, the largest that fit.", g.rows, g.column == NO_AXIS ? 1 : g.columns);
    bool holds_inner = !(n->inner & ~(g.holds_all_columns ? axis_bit(g.column) : 0));
    if (phase != NOT_SPLIT)
        ptoc_print(&text, " Too few rows for the cores, so each takes a share of one: step %d of %d.", phase + 1,
                   phases_of(n));
    else if (n->inner)
        ptoc_print(&text,
                   holds_inner ? " A tile holds whole rows, so memory is read once." : " Reductions run across tiles.");
    ptoc_emit_comment(e, "%s", text.data);
}

static bool rotates_buffers(const ptoc_step *step, bool is_in_loop)
{
    for (; step; step = step->next)
        if ((step->kind == PTOC_STEP_CLAIM && step->buffer->slots > 1 && is_in_loop) ||
            rotates_buffers(step->body.first, is_in_loop || step->kind == PTOC_STEP_FOR) ||
            rotates_buffers(step->otherwise.first, is_in_loop))
            return true;
    return false;
}

/* `first` is the first of the steps that were written for the variants. */
static void report_choices(const sizer *s, const variant_list *variants, const ptoc_step *first)
{
    ptoc_schedule *schedule = s->t->options->schedule;
    ptoc_choice *buffers = ptoc_choice_of(s->t->context, schedule, s->job->name, "buffers");
    ptoc_choice *percent = ptoc_choice_of(s->t->context, schedule, s->job->name, "ub_percent");
    ptoc_cap_choice(buffers, rotates_buffers(first, s->cores->is_group) ? s->slots : 1,
                    "the nest has no tile to load or store while it computes another");
    if (s->t->options->cautious)
        ptoc_replace_choice(buffers, 1, "--cautious allows only single buffers");
    int64_t needed = 0, whole = most(s->cores->memory_bytes[PTOC_UB], 1);
    ptoc_foreach (each, variants)
        needed = percent->value < 100 ? most(needed, bytes_needed(s, each->g)) : 0;
    if (needed > s->budget)
        ptoc_replace_choice(percent, least((needed * 100 - 1) / whole + 1, 100), "the smallest tile needs more");
}

static void write_variants(const sizer *s, ptoc_emitter *e, const variant_list *variants, int phase)
{
    extent length = s->n->column == NO_AXIS ? NULL : resolve(s->t, s->n->space.lengths[s->n->column]);
    e->location = s->job->op->location;
    const ptoc_step *previous = e->block->last;
    int opened = begin_unless_table_is_empty(s->t, e, s->n);
    ptoc_foreach (each, variants) {
        bool is_last = each == &variants->items[variants->count - 1];
        ptoc_verdict applies =
            is_last ? PTOC_ALWAYS
                    : ptoc_decide((ptoc_condition){length, PTOC_IS_LESS_EQUAL, tiler_int(s->t, each->longest)});
        if (applies == PTOC_NEVER)
            continue;
        if (applies == PTOC_SOMETIMES)
            ptoc_emit_if(e, length, PTOC_IS_LESS_EQUAL, tiler_int(s->t, each->longest));
        describe(s, e, each->g, phase);
        write_loops(s->t, e, s->n, each->g, s->cores, s->partials, phase);
        if (applies == PTOC_ALWAYS)
            break;
        ptoc_emit_else(e);
        opened++;
    }
    while (opened--)
        ptoc_emit_end(e);
    report_choices(s, variants, previous ? previous->next : e->block->first);
}

static sizer new_sizer(tiler *t, const task *job, const team *cores)
{
    static const int64_t percents[] = {100, 50, 25}, depths[] = {2, 3};
    ptoc_schedule *schedule = t->options->schedule;
    int64_t percent = ptoc_choose(t->context, schedule, job->name, "ub_percent", 100, PTOC_COUNT(percents), percents);
    int64_t slots = ptoc_choose(t->context, schedule, job->name, "buffers", 2, PTOC_COUNT(depths), depths);
    return (sizer){t, job, job->nest, cores, NULL, cores->memory_bytes[PTOC_UB] * percent / 100, (int)slots};
}

static void write_unsplit(tiler *t, ptoc_emitter *e, const task *job, const team *cores)
{
    sizer s = new_sizer(t, job, cores);
    variant_list variants = variants_of(&s);
    write_variants(&s, e, &variants, NOT_SPLIT);
}

void write_nest(tiler *t, ptoc_emitter *e, const task *job, const team *cores)
{
    write_unless_empty(t, e, job, cores, write_unsplit);
}

nest_fit try_fit(tiler *t, const task *job, const team *cores)
{
    sizer s = new_sizer(t, job, cores);
    const nest *n = job->nest;
    variant_list variants = variants_of(&s);
    nest_fit fit = {0};
    ptoc_foreach (each, &variants)
        fit.footprint = larger(fit.footprint, footprint_of(&s, each->g));

    geometry widest = variants.items[variants.count - 1].g;
    int64_t rows = n->row == NO_AXIS ? 1 : length_for_core(&s, n->row);
    int64_t columns = n->column == NO_AXIS ? 1 : length_for_core(&s, n->column);
    bool is_reduced = n->inner & axis_bit(n->column);
    int64_t band = is_reduced ? ptoc_fast_reduction_rows(t->chip->arch, widest.columns) : 0;
    fit.tiles = ceil((double)rows / widest.rows) * ceil((double)columns / widest.columns);
    fit.is_cramped = n->row != NO_AXIS && (is_reduced || has_resident_vector(n, n->row)) &&
                     widest.rows < least(rows, most(band, PER_BLOCK));
    return fit;
}

/* The outer axis along which the stores step farthest, so that nests that pass a value on divide it alike. */
int shared_axis(const nest *n, extent *share)
{
    int best = NO_AXIS;
    int64_t farthest = 0;
    foreach_axis (axis, &n->space, n->outer) {
        int64_t stride = typical(n->tiler, stride_along(&n->space, n->stores.items[0].to.offset, axis));
        if (stride > farthest) {
            farthest = stride;
            best = axis;
        }
    }
    if (best != NO_AXIS)
        *share = ptoc_ceil_div_int(steady_bound(n->tiler, n->space.lengths[best]), n->tiler->chip->vectors_per_group);
    return best;
}

/* How many cores the outer axes could keep busy, with columns dealt in pieces of `piece`. */
static extent outer_units(tiler *t, const nest *n, int64_t piece)
{
    extent units = tiler_int(t, 1);
    foreach_axis (axis, &n->space, n->outer)
        units = ptoc_mul(units, ptoc_ceil_div_int(resolve(t, n->space.lengths[axis]), axis == n->column ? piece : 1));
    return units;
}

static void launch_split(tiler *t, ptoc_emitter *host, const task *job, const team *cores)
{
    sizer s = new_sizer(t, job, cores);
    const nest *n = s.n = s.n->has_scan ? with_scan_totals(s.n) : s.n;
    s.partials = ptoc_new_array(t->context, storage *, n->nodes.count);
    ptoc_foreach (each, &n->nodes)
        if ((*each)->is.kind == NODE_REDUCE)
            s.partials[(*each)->id] =
                new_storage(t, "partials", ptoc_tensor_type(t->context, (*each)->is.dtype, 0, NULL), NULL,
                            "the cores each reduce a part of a long axis");
    variant_list variants = variants_of(&s);

    int64_t lanes = cores->count->max, elements = 0;
    ptoc_foreach (each, &variants) {
        geometry g = each->g;
        bool has_rows = n->outer & axis_bit(g.row), has_columns = n->outer & axis_bit(g.column);
        int64_t items =
            lanes / LEAST_SHARES * (has_columns && !g.holds_all_columns ? (WIDEST_WITH_ROWS - 1) / g.columns + 1 : 1);
        elements = most(elements, most(lanes, items) * (has_rows ? round_up(g.rows, FRACTAL) : 1) *
                                      (has_columns ? g.columns : PER_BLOCK));
    }
    extent size = tiler_int(t, elements);
    ptoc_foreach (each, &n->nodes)
        if (s.partials[(*each)->id])
            s.partials[(*each)->id]->tensor->type = ptoc_tensor_type(t->context, (*each)->is.dtype, 1, &size);

    for (int phase = 0; phase < phases_of(n); phase++) {
        ptoc_kernel *kernel = add_launch(t, host, job, ptoc_format(t->context, "_split%d", phase + 1));
        write_variants(&s, &(ptoc_emitter){.module = t->module, .block = &kernel->vector}, &variants, phase);
    }
}

static void launch_variants(tiler *t, ptoc_emitter *host, const task *job, const team *cores)
{
    const nest *n = job->nest;
    ptoc_verdict splits = PTOC_NEVER;
    if ((phases_of(n) > 1 || n->has_scan) && !job->roots.items[0].is_ordered) {
        extent spare = ptoc_sub(tiler_int(t, cores->count->max / LEAST_SHARES), outer_units(t, n, WIDEST_WITH_ROWS));
        extent item = resolve(t, size_of(t->context, &n->space, n->inner));
        if (n->outer & axis_bit(n->column))
            item = ptoc_mul(item, ptoc_min_int(ptoc_max_int(resolve(t, n->space.lengths[n->column]), PER_REPEAT),
                                               WIDEST_WITH_ROWS));
        ptoc_condition is_worthwhile = {tiler_int(t, 0), PTOC_IS_LESS_EQUAL,
                                        ptoc_min(spare, ptoc_add_int(item, -SHORTEST_SPLIT))};
        splits = ptoc_decide(is_worthwhile);
        if (splits == PTOC_SOMETIMES)
            ptoc_emit_if(host, is_worthwhile.left, is_worthwhile.relation, is_worthwhile.right);
    }
    if (splits != PTOC_NEVER)
        launch_split(t, host, job, cores);
    if (splits == PTOC_SOMETIMES)
        ptoc_emit_else(host);
    if (splits != PTOC_ALWAYS) {
        ptoc_kernel *kernel = add_launch(t, host, job, "");
        extent busy = ptoc_ceil_div_int(outer_units(t, n, columns_worth_a_core(n)), t->chip->vectors_per_group);
        kernel->groups = ptoc_min(kernel->groups, ptoc_max_int(busy, 1));
        write_unsplit(t, &(ptoc_emitter){.module = t->module, .block = &kernel->vector}, job, cores);
    }
    end_if(host, splits == PTOC_SOMETIMES);
}

void launch_nest(tiler *t, ptoc_emitter *host, const task *job)
{
    team cores = whole_launch(t, false);
    write_unless_empty(t, host, job, &cores, launch_variants);
}
