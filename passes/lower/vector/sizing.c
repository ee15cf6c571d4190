/* Sizes the tiles of a vector nest, by writing it and measuring, and chooses among sizes where a dim is dynamic. */
#include "ir/schedule/schedule.h"
#include "passes/lower/vector/resident.h"

#include <inttypes.h>
#include <math.h>

enum {
    FIRST_BOUND = 128, /* of the ranges that a dynamic row length is sorted into */
    LAST_COARSE_BOUND = 2048,
    ENOUGH_ROWS = 4,
};

typedef struct {
    tiler *t;
    const ptoc_task *task;
    const ptoc_nest *n;
    const team *cores;
    ptoc_loop_buffer **partials; /* NULL unless the nest is split */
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
    int row_alignment, column_alignment, widest;
} demands;

static void add_demands(const ptoc_nest *n, geometry g, ptoc_address at, const ptoc_node *load, demands *d)
{
    access_kind kind = access_of(n, at, load, g.row, g.column);
    ptoc_axes axes = load ? load->axes : ptoc_axes_of(&n->space, at.offset);
    bool has_rows = axes & ptoc_axis_bit(g.row), has_columns = axes & ptoc_axis_bit(g.column);
    if (at.buffer->placement == PTOC_IN_L1 && !load)
        d->column_alignment = (int)max64(d->column_alignment, FRACTAL);
    if (kind == ACCESS_DIRECT || !has_columns || (kind == ACCESS_ROW_LOOKUP && has_rows))
        return;
    /* Tiles of every type then have one pitch. */
    if (kind == ACCESS_PICKED || kind == ACCESS_TILE_LOOKUP) {
        d->column_alignment = (int)max64(d->column_alignment, PTOC_BLOCK_BYTES);
        if (kind == ACCESS_PICKED || g.row == PTOC_NO_AXIS)
            return;
    }
    d->column_alignment = (int)max64(d->column_alignment, FRACTAL);
    int alignment = (int)max64(d->column_alignment, PTOC_BLOCK_BYTES);
    d->widest = WIDEST_STRIDED / alignment * alignment;
    if (kind == ACCESS_TRANSPOSED && has_rows)
        d->row_alignment = FRACTAL;
}

static demands demands_of(const ptoc_nest *n, geometry g)
{
    demands d = {1, n->has_scan && (n->reduction & ptoc_axis_bit(g.column)) ? SCANNED_ALIGNMENT : PER_BLOCK,
                 WIDEST_TILE};
    ptoc_foreach (each, &n->nodes)
        if ((*each)->is.kind == PTOC_NODE_LOAD)
            add_demands(n, g, (*each)->is.from, *each, &d);
    ptoc_foreach (store, &n->stores)
        add_demands(n, g, store->to, NULL, &d);
    return d;
}

static ptoc_footprint larger(ptoc_footprint a, ptoc_footprint b)
{
    return (ptoc_footprint){max64(a.bytes, b.bytes), max64(a.held, b.held)};
}

static ptoc_footprint footprint_of(const sizer *s, geometry g)
{
    ptoc_footprint needed = {0};
    ptoc_module discarded = *s->t->module;
    discarded.context = ptoc_context_create_scratch(s->t->context);
    s->t->is_measuring = true;
    for (int phase = s->partials ? 0 : NOT_SPLIT; phase < (s->partials ? phases_of(s->n) : 0); phase++) {
        ptoc_steps outside = {0};
        ptoc_step iterations = {.kind = PTOC_STEP_FOR, .block = &outside};
        ptoc_steps trial = {.owner = s->cores->is_side_by_side ? &iterations : NULL};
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
    int64_t room = max64(s->budget + s->cores->borrowed_bytes, 1);
    return max64(needed.held + s->cores->lent_bytes, (needed.bytes * s->budget + room - 1) / room);
}

/* Lowers `size`, one of the geometry's two, until the nest fits. False if it does not at `smallest`. */
static bool shrink_to_fit(const sizer *s, geometry *g, int *size, int smallest, int alignment)
{
    for (;;) {
        int64_t needed = bytes_needed(s, *g);
        if (needed <= s->budget || *size <= smallest)
            return needed <= s->budget;
        /* Not all that is needed shrinks with the tile, so a small excess is worked off in single steps. */
        int64_t scaled = min64((*size * s->budget - 1) / needed + 1, *size - 1);
        int64_t unit = size == &g->columns && scaled > PER_REPEAT ? max64(PER_REPEAT, alignment) : alignment;
        *size = (int)max64(scaled / unit * unit, smallest);
    }
}

static int columns_for(int64_t length, demands d)
{
    /* Wide tiles are converted as one long row, for which every type needs the same padding. */
    return (int)align_up(length, max64(length > WIDEST_STRIDED / 2 ? PER_REPEAT : 1, d.column_alignment));
}

static int64_t length_for_core(const sizer *s, int axis)
{
    extent share = NULL;
    return s->cores->is_group && shared_axis(&s->t->facts, s->n, &share) == axis ? share->max
                                                                                 : s->n->space.lengths[axis]->max;
}

static bool fit_rows(const sizer *s, geometry *g)
{
    const ptoc_nest *n = s->n;
    int alignment = demands_of(n, *g).row_alignment;
    int64_t length = length_for_core(s, g->row);
    int64_t tallest = min64(min64(length, TALLEST_TILE),
                            (s->budget + s->cores->borrowed_bytes) / (g->columns * (int64_t)sizeof(float)));
    g->rows = (int)align_up(max64(tallest, 2), alignment);
    if (!shrink_to_fit(s, g, &g->rows, (int)max64(alignment, 2), alignment))
        return false;
    if (g->rows >= PER_BLOCK && g->rows < length && has_resident_vector(s->t, n, g->row)) {
        alignment = (int)max64(alignment, PER_BLOCK);
        g->rows = g->rows / alignment * alignment;
        /* A last tile that overhangs its buffer cannot be used where it lies. */
        while (length % alignment == 0 && length % g->rows != 0)
            g->rows -= alignment;
    }
    int fitted = g->rows;
    int band =
        n->reduction & ptoc_axis_bit(g->column) ? (int)ptoc_fast_reduction_rows(s->t->chip->arch, g->columns) : 0;
    if (band && g->rows >= band && band % alignment == 0)
        g->rows = g->rows / band * band;
    else if (length <= TALLEST_TILE) /* equal tiles, where the length is known */
        g->rows = (int)align_up(max64((length - 1) / ((length - 1) / g->rows + 1) + 1, 2), alignment);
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
    for (int row = s->n->row;; row = PTOC_NO_AXIS) {
        *g = blank_geometry(s, row);
        demands d = demands_of(s->n, *g);
        g->holds_all_columns = true;
        g->columns = columns_for(length, d);
        if (g->columns <= d.widest && (row == PTOC_NO_AXIS ? bytes_needed(s, *g) <= s->budget : fit_rows(s, g)))
            return true;
        if (row == PTOC_NO_AXIS || d.row_alignment > 1)
            return false;
    }
}

static geometry fit_one_row(const sizer *s, int64_t length, bool holds_all_columns)
{
    geometry g = blank_geometry(s, PTOC_NO_AXIS);
    demands d = demands_of(s->n, g);
    g.holds_all_columns = holds_all_columns;
    g.columns = (int)min64(columns_for(min64(length, WIDEST_TILE), d), d.widest);
    shrink_to_fit(s, &g, &g.columns, d.column_alignment, d.column_alignment);
    return g;
}

/* A tile for rows that are cut. Rows that are reduced are best taken one at a time. */
static geometry fit_cut_rows(const sizer *s, int64_t length)
{
    geometry g = blank_geometry(s, s->n->row);
    demands d = demands_of(s->n, g);
    bool is_reduced = s->n->reduction & ptoc_axis_bit(g.column), is_turned = d.row_alignment > 1;
    if (g.row != PTOC_NO_AXIS && (!is_reduced || is_turned)) {
        for (int64_t widest = is_turned ? WIDEST_TRANSPOSED : WIDEST_WITH_ROWS; widest >= d.column_alignment;
             widest /= 2) {
            int64_t pieces = (length - 1) / widest + 1;
            g.columns = (int)min64(
                align_up((length - 1) / pieces + 1, max64(min64(widest, PER_REPEAT), d.column_alignment)), widest);
            if (fit_rows(s, &g))
                return g;
        }
    }
    return fit_one_row(s, length, false);
}

static variant_list variants_of(const sizer *s)
{
    const ptoc_nest *n = s->n;
    ptoc_context *context = s->t->context;
    variant_list variants = {0};
    geometry g = blank_geometry(s, n->row);
    if (n->column == PTOC_NO_AXIS) {
        ptoc_push(context, &variants,
                  (variant){g.row != PTOC_NO_AXIS && fit_rows(s, &g) ? g : blank_geometry(s, PTOC_NO_AXIS), INT64_MAX});
        return variants;
    }

    extent length = resolve(s->t, n->space.lengths[n->column]), share = NULL;
    if (s->cores->is_group && shared_axis(&s->t->facts, n, &share) == n->column)
        length = ptoc_min(length, share);
    bool is_reduced = n->reduction & ptoc_axis_bit(n->column);
    /* Columns that are independent are held whole only where that saves work, and leaves enough for all cores. */
    int64_t longest = is_reduced               ? WIDEST_TILE
                      : n->row == PTOC_NO_AXIS ? 0
                      : n->has_scan            ? WIDEST_TRANSPOSED
                                               : WIDEST_WITH_ROWS;
    if (s->partials && is_reduced && n->reduction == ptoc_axis_bit(n->column))
        longest = 0;
    bool is_sorted = n->row != PTOC_NO_AXIS && (is_reduced || depends_only_on_dims(s->t->module, length));
    int64_t covered = align_up(max64(length->min, 1), max64(ptoc_known_divisor(length), 1)) - 1;
    for (int64_t bound = FIRST_BOUND; covered < min64(length->max, longest);
         bound *= bound < LAST_COARSE_BOUND ? 4 : 2) {
        if (bound <= covered)
            continue;
        int64_t wanted = min64(is_sorted && 2 * bound <= length->max ? bound : length->max, longest);
        if (!fit_whole_rows(s, wanted, &g)) {
            if (is_reduced && demands_of(n, blank_geometry(s, n->row)).row_alignment == 1 &&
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
    const ptoc_nest *n = s->n;
    ptoc_text text = {.context = s->t->context};
    ptoc_foreach (store, &n->stores)
        ptoc_print(&text, "%s%s", text.length ? ", " : "", store->to.buffer->tensor->name);
    ptoc_print(&text, ": tiles of %d x %d, the largest that fit.", g.rows, g.column == PTOC_NO_AXIS ? 1 : g.columns);
    bool holds_inner = !(n->reduction & ~(g.holds_all_columns ? ptoc_axis_bit(g.column) : 0));
    if (phase != NOT_SPLIT)
        ptoc_print(&text, " Too few rows for the cores, so each takes a share of one: step %d of %d.", phase + 1,
                   phases_of(n));
    else if (n->reduction)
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
    ptoc_choice *buffers = ptoc_choice_of(s->t->context, schedule, s->task->name, "buffers");
    ptoc_choice *percent = ptoc_choice_of(s->t->context, schedule, s->task->name, "ub_percent");
    ptoc_cap_choice(buffers, rotates_buffers(first, s->cores->is_group) ? s->slots : 1,
                    "the nest has no tile to load or store while it computes another");
    if (s->t->options->cautious)
        ptoc_replace_choice(buffers, 1, "--cautious allows only single buffers");
    int64_t needed = 0, whole = max64(s->cores->memory_bytes[PTOC_UB], 1);
    ptoc_foreach (each, variants)
        needed = s->task->ub_percent < 100 ? max64(needed, bytes_needed(s, each->g)) : 0;
    if (needed > s->budget)
        ptoc_replace_choice(percent, min64((needed * 100 - 1) / whole + 1, 100), "the smallest tile needs more");
}

static void write_variants(const sizer *s, ptoc_emitter *e, const variant_list *variants, int phase)
{
    extent length = s->n->column == PTOC_NO_AXIS ? NULL : resolve(s->t, s->n->space.lengths[s->n->column]);
    e->location = s->task->location;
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

static sizer new_sizer(tiler *t, const ptoc_task *task, const team *cores)
{
    return (sizer){
        t, task, task->nest, cores, NULL, cores->memory_bytes[PTOC_UB] * task->ub_percent / 100, task->buffers};
}

static void write_unsplit(tiler *t, ptoc_emitter *e, const ptoc_task *task, const team *cores)
{
    sizer s = new_sizer(t, task, cores);
    variant_list variants = variants_of(&s);
    write_variants(&s, e, &variants, NOT_SPLIT);
}

void write_nest(tiler *t, ptoc_emitter *e, const ptoc_task *task, const team *cores)
{
    write_unless_empty(t, e, task, cores, write_unsplit);
}

nest_fit try_fit(tiler *t, const ptoc_task *task, const team *cores)
{
    sizer s = new_sizer(t, task, cores);
    const ptoc_nest *n = task->nest;
    variant_list variants = variants_of(&s);
    nest_fit fit = {0};
    ptoc_foreach (each, &variants)
        fit.footprint = larger(fit.footprint, footprint_of(&s, each->g));

    geometry widest = variants.items[variants.count - 1].g;
    int64_t rows = n->row == PTOC_NO_AXIS ? 1 : length_for_core(&s, n->row);
    int64_t columns = n->column == PTOC_NO_AXIS ? 1 : length_for_core(&s, n->column);
    bool is_reduced = n->reduction & ptoc_axis_bit(n->column);
    int64_t band = is_reduced ? ptoc_fast_reduction_rows(t->chip->arch, widest.columns) : 0;
    fit.tiles = ceil((double)rows / widest.rows) * ceil((double)columns / widest.columns);
    fit.is_cramped = n->row != PTOC_NO_AXIS && (is_reduced || has_resident_vector(t, n, n->row)) &&
                     widest.rows < min64(rows, max64(band, PER_BLOCK));
    return fit;
}

static void launch_split(tiler *t, ptoc_emitter *host, const ptoc_task *task, const team *cores)
{
    sizer s = new_sizer(t, task, cores);
    const ptoc_nest *n = s.n = s.n->has_scan ? with_scan_totals(t->context, s.n) : with_online_sums(t->context, s.n);
    s.partials = ptoc_new_array(t->context, ptoc_loop_buffer *, n->nodes.count);
    ptoc_foreach (each, &n->nodes)
        if ((*each)->is.kind == PTOC_NODE_REDUCE)
            s.partials[(*each)->id] =
                ptoc_new_loop_buffer(t->module, "partials", ptoc_tensor_type(t->context, (*each)->is.dtype, 0, NULL),
                                     NULL, "the cores each reduce a part of a long axis");
    variant_list variants = variants_of(&s);

    int64_t lanes = cores->count->max, elements = 0;
    ptoc_foreach (each, &variants) {
        geometry g = each->g;
        bool has_rows = n->parallel & ptoc_axis_bit(g.row), has_columns = n->parallel & ptoc_axis_bit(g.column);
        int64_t items =
            lanes / FEWEST_SHARES * (has_columns && !g.holds_all_columns ? (WIDEST_WITH_ROWS - 1) / g.columns + 1 : 1);
        elements = max64(elements, max64(lanes, items) * (has_rows ? align_up(g.rows, FRACTAL) : 1) *
                                       (has_columns ? g.columns : PER_BLOCK));
    }
    extent size = tiler_int(t, elements);
    ptoc_foreach (each, &n->nodes)
        if (s.partials[(*each)->id])
            s.partials[(*each)->id]->tensor->type = ptoc_tensor_type(t->context, (*each)->is.dtype, 1, &size);

    for (int phase = 0; phase < phases_of(n); phase++) {
        ptoc_kernel *kernel = add_launch(t, host, task, ptoc_format(t->context, "_split%d", phase + 1));
        write_variants(&s, &(ptoc_emitter){.module = t->module, .block = &kernel->vector}, &variants, phase);
    }
}

static void launch_variants(tiler *t, ptoc_emitter *host, const ptoc_task *task, const team *cores)
{
    const ptoc_nest *n = task->nest;
    ptoc_condition when = task->condition;
    if (when.left)
        when = (ptoc_condition){resolve(t, when.left), when.relation, resolve(t, when.right)};
    ptoc_verdict splits = when.left ? ptoc_decide(when) : PTOC_NEVER;
    if (splits == PTOC_SOMETIMES)
        ptoc_emit_if(host, when.left, when.relation, when.right);
    if (splits != PTOC_NEVER)
        launch_split(t, host, task, cores);
    if (splits == PTOC_SOMETIMES)
        ptoc_emit_else(host);
    if (splits != PTOC_ALWAYS) {
        ptoc_kernel *kernel = add_launch(t, host, task, "");
        extent busy =
            ptoc_ceil_div_int(resolve(t, parallel_units(n, columns_worth_a_core(n))), t->chip->vectors_per_group);
        kernel->groups = ptoc_min(kernel->groups, ptoc_max_int(busy, 1));
        write_unsplit(t, &(ptoc_emitter){.module = t->module, .block = &kernel->vector}, task, cores);
    }
    end_if(host, splits == PTOC_SOMETIMES);
}

void launch_nest(tiler *t, ptoc_emitter *host, const ptoc_task *task)
{
    team cores = whole_launch(t, false);
    write_unless_empty(t, host, task, &cores, launch_variants);
}
