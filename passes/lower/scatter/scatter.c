/* index_copy and index_add, in a view that already holds the base. Only the slices that are named are touched.
 *
 * The indices are sorted first, so that those of one slice lie together in their first order. A core takes whole
 * stretches of equal indices, and so each slice has one writer, the last copy wins, and sums are made in one order.
 * Where the indices fit in UB each core sorts them for itself, which spares a launch. */
#include "passes/lower/scatter/scatter.h"

enum { SOURCE_SLOTS = 3, RECORDS_AT_ONCE = 512 };

/* Every tensor is seen as [outer, slices, inner]. */
typedef struct {
    sorting order;
    extent outer, slices, inner;
    ptoc_view to, source, weights;
    bool adds;
    ptoc_view base; /* what is added to; without a buffer if that is `constant` everywhere */
    double constant;
    int rows, columns; /* of a tile, over the outer and reduction axes */
} scattering;

/* What one core is doing. */
typedef struct {
    const scattering *s;
    extent count;      /* of indices */
    ptoc_tile records; /* all of them if they fit; else a window */
    extent first_row, first_column, valid_rows, valid_columns;
    ptoc_tile sum;
    extent is_summing;
} walk;

static ptoc_window slice_window(writer *w, const walk *at, const ptoc_view *in, extent slice)
{
    extent offset = ptoc_add(ptoc_mul(at->first_row, in->strides[0]), ptoc_mul(slice, in->strides[1]));
    return window_in(w, in, ptoc_add(offset, at->first_column), at->valid_rows, at->valid_columns);
}

static ptoc_tile load_slice(writer *w, const walk *at, const ptoc_view *in, extent slice, int slots)
{
    return load_window(w, slice_window(w, at, in, slice), at->s->rows, at->s->columns, slots);
}

static void store_slice(writer *w, const walk *at, extent slice, ptoc_tile tile)
{
    ptoc_window window = slice_window(w, at, &at->s->to, slice);
    store_window(w, window, in_type(w, (purpose){window.tensor->name, window.dtype, 2}, tile));
}

static void apply_weight(writer *w, const scattering *s, ptoc_tile addend, extent from)
{
    extent one = tiler_int(w->t, 1);
    ptoc_tile weight = load_window(w, window_in(w, &s->weights, from, one, one), 1, PER_BLOCK, SOURCE_SLOTS);
    ptoc_emit(w->e, PTOC_TROWEXPANDMUL, ptoc_tile_argument(addend), ptoc_tile_argument(addend),
              ptoc_tile_argument(as_column(weight)));
}

static void add_slice(writer *w, const walk *at, extent slice, extent from, ptoc_condition is_last)
{
    const scattering *s = at->s;
    purpose wide = {"addend", at->sum.dtype, 1};
    ptoc_emit_if(w->e, at->is_summing, PTOC_IS_EQUAL, tiler_int(w->t, 0));
    if (s->base.buffer)
        copy_tile(w, flat_tile(at->sum), flat_tile(in_type(w, wide, load_slice(w, at, &s->base, slice, 1))));
    else
        fill_tile(w, at->sum, ptoc_constant_argument(s->constant));
    assign(w->e, at->is_summing, tiler_int(w->t, 1));
    ptoc_emit_end(w->e);

    ptoc_argument sum = ptoc_tile_argument(flat_tile(at->sum));
    ptoc_tile addend = in_type(w, wide, load_slice(w, at, &s->source, from, SOURCE_SLOTS));
    if (s->weights.buffer)
        apply_weight(w, s, flat_tile(addend), from);
    ptoc_emit(w->e, PTOC_TADD, sum, sum, ptoc_tile_argument(flat_tile(addend)));

    ptoc_emit_if(w->e, is_last.left, is_last.relation, is_last.right);
    ptoc_tile total = at->sum;
    if (s->to.buffer->dtype == total.dtype) {
        total =
            claim_tile(w, (purpose){"total", total.dtype, 2}, s->rows, s->columns, at->valid_rows, at->valid_columns);
        copy_tile(w, flat_tile(total), flat_tile(at->sum));
    }
    store_slice(w, at, slice, total);
    assign(w->e, at->is_summing, tiler_int(w->t, 0));
    ptoc_emit_end(w->e);
}

static extent read_slice_number(writer *w, ptoc_tile records, extent position)
{
    extent key = read_word(w, "key", records, ptoc_mul_int(position, RECORD_WORDS), FIRST_ROW_KEY - 1, INT32_MAX);
    return ptoc_add_int(key, -FIRST_ROW_KEY);
}

/* The record at `position`, where the tile starts with that at `first`. */
static void visit_record(writer *w, const walk *at, extent first, extent position)
{
    const scattering *s = at->s;
    extent here = ptoc_sub(position, first), after = ptoc_add_int(position, 1), zero = tiler_int(w->t, 0);
    extent slice = read_slice_number(w, at->records, here), last = ptoc_add_int(resolve(w->t, s->order.limit), -1);
    ptoc_emit_if(w->e, zero, PTOC_IS_LESS_EQUAL, ptoc_min(slice, ptoc_sub(last, slice)));
    extent next = read_slice_number(w, at->records, ptoc_sub(ptoc_min(after, ptoc_add_int(at->count, -1)), first));
    ptoc_condition is_last = {ptoc_min(ptoc_sub(next, slice), ptoc_add_int(ptoc_sub(at->count, after), -1)),
                              PTOC_IS_LESS, zero};
    slice = ptoc_emit_let_within(w->e, "slice", slice, 0, last->max);
    extent from = read_word(w, "from", at->records, ptoc_add_int(ptoc_mul_int(here, RECORD_WORDS), 1), 0,
                            max64(at->count->max - 1, 1));
    if (s->adds) {
        add_slice(w, at, slice, from, is_last);
    } else {
        ptoc_emit_if(w->e, is_last.left, is_last.relation, is_last.right);
        store_slice(w, at, slice, load_slice(w, at, &s->source, from, SOURCE_SLOTS));
        ptoc_emit_end(w->e);
    }
    ptoc_emit_end(w->e);
}

static ptoc_window records_window(writer *w, const walk *at, extent first, extent count)
{
    return window_in(w, &at->s->order.records, ptoc_mul_int(first, RECORD_WORDS), tiler_int(w->t, 1),
                     ptoc_mul_int(count, RECORD_WORDS));
}

static extent slice_number_at(writer *w, const walk *at, extent position, bool is_in_ub)
{
    if (is_in_ub)
        return read_slice_number(w, at->records, position);
    ptoc_tile probe = load_window(w, records_window(w, at, position, tiler_int(w->t, 1)), 1, PER_BLOCK, 1);
    return read_slice_number(w, probe, tiler_int(w->t, 0));
}

/* Moves a boundary between cores to the end of the stretch that it cuts. Most stretches are short. */
static void move_past_stretch(writer *w, const walk *at, extent boundary, bool is_in_ub)
{
    enum { SHORT_STRETCH = 15 };
    ptoc_emit_if(w->e, tiler_int(w->t, 0), PTOC_IS_LESS, ptoc_min(boundary, ptoc_sub(at->count, boundary)));
    extent before = slice_number_at(w, at, ptoc_add_int(boundary, -1), is_in_ub);
    extent limit =
        new_variable(w->e, "limit", ptoc_min(ptoc_add_int(boundary, SHORT_STRETCH), at->count), at->count->max);
    ptoc_emit_if(w->e, slice_number_at(w, at, ptoc_add_int(limit, -1), is_in_ub), PTOC_IS_EQUAL, before);
    assign(w->e, limit, at->count);
    ptoc_emit_end(w->e);
    bisection s = begin_search(w, boundary, limit);
    extent found = slice_number_at(w, at, s.middle, is_in_ub);
    assign(w->e, boundary, end_search(w, s, (ptoc_condition){found, PTOC_IS_EQUAL, before}));
    ptoc_emit_end(w->e);
}

static extent tiles_of(const scattering *s)
{
    return ptoc_mul(ptoc_ceil_div_int(s->outer, s->rows), ptoc_ceil_div_int(s->inner, s->columns));
}

static void enter_tile(writer *w, walk *at, extent tile)
{
    const scattering *s = at->s;
    extent inner = resolve(w->t, s->inner), across = ptoc_ceil_div_int(inner, s->columns);
    extent outer = resolve(w->t, s->outer), zero = tiler_int(w->t, 0);
    at->first_row = outer->max <= s->rows ? zero : ptoc_mul_int(ptoc_div(tile, across), s->rows);
    at->first_row = ptoc_emit_let(w->e, "first_row", at->first_row);
    at->first_column = ptoc_emit_let(w->e, "first_column", ptoc_mul_int(ptoc_mod(tile, across), s->columns));
    extent rows = ptoc_min_int(ptoc_sub(outer, at->first_row), s->rows);
    extent columns = ptoc_min_int(ptoc_sub(inner, at->first_column), s->columns);
    at->valid_rows = s->rows == 1 ? tiler_int(w->t, 1) : ptoc_emit_let_within(w->e, "rows", rows, 1, s->rows);
    at->valid_columns = ptoc_emit_let_within(w->e, "columns", columns, 1, s->columns);
}

static void write_walk(writer *w, walk *at, const team *cores, bool is_in_ub)
{
    tiler *t = w->t;
    const scattering *s = at->s;
    extent zero = tiler_int(t, 0), one = tiler_int(t, 1), tiles = resolve(t, tiles_of(s));
    ptoc_emit_comment(w->e, "Each core takes the slices of a stretch of the sorted indices, in tiles of %d x %d.",
                      s->rows, s->columns);
    extent shares = ptoc_emit_let(w->e, "shares", ptoc_min(at->count, cores->count));
    extent item = ptoc_emit_for(w->e, "item", cores->index, ptoc_mul(tiles, shares), cores->count);
    enter_tile(w, at, ptoc_mod(item, tiles));
    extent share = ptoc_emit_let(w->e, "share", ptoc_div(item, tiles)), bounds[2];
    for (int i = 0; i < 2; i++) {
        extent even = ptoc_div(ptoc_mul(at->count, ptoc_add_int(share, i)), shares);
        bounds[i] = new_variable(w->e, i ? "end" : "begin", even, at->count->max);
        if (s->adds)
            move_past_stretch(w, at, bounds[i], is_in_ub);
    }
    if (s->adds) {
        purpose use = {"sum", compute_type_of(s->to.buffer->dtype), 1};
        at->sum = claim_tile(w, use, s->rows, s->columns, at->valid_rows, at->valid_columns);
        at->is_summing = new_variable(w->e, "is_summing", zero, 1);
    }
    extent first = zero;
    if (!is_in_ub) {
        first = bounds[0] = ptoc_emit_for(w->e, "first", bounds[0], bounds[1], tiler_int(t, RECORDS_AT_ONCE));
        bounds[1] = ptoc_min(bounds[1], ptoc_add_int(first, RECORDS_AT_ONCE));
        extent count = ptoc_min_int(ptoc_sub(at->count, first), RECORDS_AT_ONCE + 1);
        count = ptoc_emit_let_within(w->e, "count", count, 1, RECORDS_AT_ONCE + 1);
        at->records = load_window(w, records_window(w, at, first, count), 1, (RECORDS_AT_ONCE + 1) * RECORD_WORDS, 1);
    }
    visit_record(w, at, first, ptoc_emit_for(w->e, "position", bounds[0], bounds[1], one));
    ptoc_emit_end(w->e);
    end_if(w->e, !is_in_ub);
    ptoc_emit_end(w->e);
}

static void sort_in_ub(writer *w, int width, void *user)
{
    const walk *at = user;
    extent zero = tiler_int(w->t, 0), count = ptoc_emit_let_within(w->e, "count", at->count, 1, width);
    sort_window all = {1, width, zero, zero, tiler_int(w->t, 1), count};
    ptoc_tile sorted = sorted_records(w, &at->s->order, all, column_numbers(w, 1, width)), kept = at->records;
    kept.valid_columns = sorted.valid_columns;
    copy_tile(w, kept, retyped(sorted, PTOC_I32));
}

/* Pass 0 is for indices that fit in UB, and pass 1 for the rest. */
static void write_scatter(writer *w, const routine_step *r, const team *cores)
{
    const scattering *s = r->plan;
    walk at = {.s = s, .count = resolve(w->t, s->order.length)};
    if (s->slices->max > MAX_ROW_KEYS) {
        ptoc_step *check = ptoc_emit_step(w->e, PTOC_STEP_CHECK);
        check->condition =
            (ptoc_condition){resolve(w->t, s->slices), PTOC_IS_LESS_EQUAL, tiler_int(w->t, MAX_ROW_KEYS)};
        check->text =
            ptoc_format(w->e->module->context, "only the first %d slices can be written by index", MAX_ROW_KEYS);
    }
    if (!r->pass) {
        int widest = (int)align_up(min64(at.count->max, longest_sorted_run(w->t->chip)), SORTED_AT_ONCE);
        at.records = claim_row(w, (purpose){"sorted", PTOC_I32, 1}, widest * RECORD_WORDS, NULL);
        for_each_width(w, at.count, sort_in_ub, &at);
    }
    write_walk(w, &at, cores, !r->pass);
}

static void size_tiles(const tiler *t, scattering *s)
{
    const ptoc_view *views[] = {&s->to, &s->source, &s->base};
    int64_t widest_bytes = sizeof(float), farthest = 0;
    for (int i = 0; i < (s->base.buffer ? 3 : 2); i++) {
        widest_bytes = max64(widest_bytes, ptoc_dtype_bytes(views[i]->buffer->dtype));
        farthest = max64(farthest, views[i]->strides[0]->max);
    }
    int64_t elements = longest_sorted_run(t->chip) * (int64_t)sizeof(float) / widest_bytes;
    int64_t pieces = (s->inner->max - 1) / elements + 1;
    s->columns = (int)align_up((s->inner->max - 1) / pieces + 1, FRACTAL);
    bool takes_several = farthest < INT32_MAX / widest_bytes && s->columns * widest_bytes <= WIDEST_STRIDED * 4;
    s->rows = takes_several ? (int)min64(min64(s->outer->max, TALLEST_TILE), elements / s->columns) : 1;
}

static void plan_scatter_steps(tiler *t, routine *r)
{
    const ptoc_scatter *given = r->task->scatter;
    extent count = given->count, one = tiler_int(t, 1), longest = tiler_int(t, longest_sorted_run(t->chip));
    extent sizes[] = {given->outer, given->slices, given->inner, count};
    for (int i = 0; i < PTOC_COUNT(sizes); i++)
        ptoc_push(t->context, &r->sizes, sizes[i]);
    scattering *s = ptoc_new(t->context, scattering);
    *s =
        (scattering){.order = {BY_ROW_NUMBER, one, count, count, ptoc_min_int(given->slices, MAX_ROW_KEYS), given->ids},
                     .outer = given->outer,
                     .slices = given->slices,
                     .inner = given->inner,
                     .to = given->to,
                     .source = given->source,
                     .weights = given->weights,
                     .adds = given->adds,
                     .base = given->base,
                     .constant = given->constant};
    s->order.records = scratch_view(t, r, "order", PTOC_I32, one, ptoc_mul_int(count, RECORD_WORDS),
                                    "a scatter sorts its indices first");
    size_tiles(t, s);
    add_sort_steps(t, r, &s->order, true);
    /* Starting a core takes as long as moving this much. */
    const int64_t bytes_worth_a_core = 8192;
    int64_t tile_bytes = (int64_t)s->rows * s->columns * ptoc_dtype_bytes(s->to.buffer->dtype);
    extent units = ptoc_ceil_div_int(ptoc_mul(count, tiles_of(s)),
                                     s->adds ? 1 : min64(max64(bytes_worth_a_core / tile_bytes, 1), SOURCE_SLOTS + 1));
    ptoc_condition is_needed[] = {{count, PTOC_IS_LESS_EQUAL, longest}, {longest, PTOC_IS_LESS, count}};
    for (int pass = 0; pass < 2; pass++)
        if (ptoc_decide(is_needed[pass]) != PTOC_NEVER)
            ptoc_push(t->context, &r->steps, (routine_step){"", write_scatter, s, pass, is_needed[pass], units});
}

const routine *routine_of(tiler *t, const ptoc_task *task, ptoc_task *loop)
{
    routine **known = (routine **)ptoc_map_slot(t->context, &t->routines, (const void *)&task, sizeof(void *));
    if (!*known) {
        *known = ptoc_new(t->context, routine);
        **known = (routine){task, loop};
        (task->sort ? plan_sort_steps : plan_scatter_steps)(t, *known);
    }
    return *known;
}
