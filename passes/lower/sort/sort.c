/* Plans a sort as steps, and writes the first: the one that sorts what fits in UB. */
#include "passes/lower/sort/sort.h"

typedef struct {
    const sorting *s;
    const team *cores;
} short_rows;

static extent runs_in_row(const tiler *t, const sorting *s)
{
    return ptoc_ceil_div_int(s->length, longest_sorted_run(t->chip));
}

ptoc_window run_window(writer *w, const sorting *s, int pass, extent row, extent run, extent first, extent count)
{
    const ptoc_view *runs = &s->runs[pass % 2];
    extent pitch = ptoc_min_int(s->kept, (int64_t)longest_sorted_run(w->t->chip) << pass);
    extent within = ptoc_mul_int(ptoc_add(ptoc_mul(run, pitch), first), RECORD_WORDS);
    return window_in(w, runs, ptoc_add(ptoc_mul(row, runs->strides[0]), within), tiler_int(w->t, 1),
                     ptoc_mul_int(count, RECORD_WORDS));
}

static bool has_near_rows(const ptoc_view *where)
{
    return !where->buffer || where->strides[0]->max < INT32_MAX / ptoc_dtype_bytes(where->buffer->dtype);
}

static void write_short_rows(writer *w, int width, void *user)
{
    const short_rows *task = user;
    const sorting *s = task->s;
    tiler *t = w->t;
    extent rows = resolve(t, s->rows), share = ptoc_ceil_div(rows, task->cores->count);
    bool takes_several = width * RECORD_WORDS <= WIDEST_STRIDED && has_near_rows(&s->keys) &&
                         has_near_rows(&s->values) && has_near_rows(&s->indices);
    sort_window part = {takes_several ? (int)min64(longest_sorted_run(t->chip) / width, share->max) : 1, width};
    ptoc_emit_comment(w->e, "Rows are sorted in UB, in tiles of %d x %d.", part.rows, width);
    ptoc_tile numbers = column_numbers(w, part.rows, width);
    extent step = ptoc_emit_let_within(w->e, "tile_rows", ptoc_min_int(share, part.rows), 1, part.rows);
    part.first_row =
        ptoc_emit_for(w->e, "first_row", ptoc_mul(task->cores->index, step), rows, ptoc_mul(task->cores->count, step));
    part.first_column = tiler_int(t, 0);
    part.valid_rows = part.rows == 1 ? step : ptoc_min(step, ptoc_sub(rows, part.first_row));
    part.valid_rows = ptoc_emit_let_within(w->e, "rows", part.valid_rows, 1, part.rows);
    part.valid_columns = ptoc_emit_let_within(w->e, "columns", resolve(t, s->length), 1, width);
    extent kept = ptoc_emit_let_within(w->e, "kept", resolve(t, s->kept), 1, width);
    store_sorted(w, s, sorted_records(w, s, part, numbers), part.first_row, part.first_column, kept);
    ptoc_emit_end(w->e);
}

static void write_whole_rows(writer *w, const routine_step *r, const team *cores)
{
    const sorting *s = r->plan;
    for_each_width(w, resolve(w->t, s->length), write_short_rows, &(short_rows){s, cores});
}

static void write_runs(writer *w, const routine_step *r, const team *cores)
{
    const sorting *s = r->plan;
    tiler *t = w->t;
    sort_window part = {1, longest_sorted_run(t->chip), .valid_rows = tiler_int(t, 1)};
    ptoc_emit_comment(w->e, "Rows are cut into runs of %d, and each run is sorted in UB.", part.width);
    ptoc_tile numbers = column_numbers(w, 1, part.width);
    extent runs = resolve(t, runs_in_row(t, s));
    extent item = ptoc_emit_for(w->e, "item", cores->index, resolve(t, r->units), cores->count);
    extent run = ptoc_emit_let(w->e, "run", ptoc_mod(item, runs));
    part.first_row = ptoc_emit_let(w->e, "row", ptoc_div(item, runs));
    part.first_column = ptoc_mul_int(run, part.width);
    extent columns = ptoc_min_int(ptoc_sub(resolve(t, s->length), part.first_column), part.width);
    part.valid_columns = ptoc_emit_let_within(w->e, "columns", columns, 1, part.width);
    ptoc_tile records = sorted_records(w, s, part, numbers);
    extent kept = ptoc_min(part.valid_columns, resolve(t, s->kept));
    store_window(w, run_window(w, s, 0, part.first_row, run, tiler_int(t, 0), kept), records);
    ptoc_emit_end(w->e);
}

static void add_passes(tiler *t, routine *r, sorting *s)
{
    extent longest = tiler_int(t, longest_sorted_run(t->chip));
    extent words = ptoc_mul_int(ptoc_mul(runs_in_row(t, s), ptoc_min(s->kept, longest)), RECORD_WORDS);
    for (int i = 0; i < 2; i++)
        s->runs[i] = scratch_view(t, r, "runs", PTOC_F32, s->rows, words, "a row is sorted in parts, which are merged");
    ptoc_push(t->context, &r->steps,
              (routine_step){
                  "_runs", write_runs, s, 0, {longest, PTOC_IS_LESS, s->length}, ptoc_mul(s->rows, runs_in_row(t, s))});
    for (int pass = 0; longest->min << pass < s->length->max; pass++) {
        ptoc_condition is_needed = {tiler_int(t, longest->min << pass), PTOC_IS_LESS, s->length};
        ptoc_push(t->context, &r->steps,
                  (routine_step){ptoc_format(t->context, "_merge%d", pass + 1), write_merge_pass, s, pass, is_needed,
                                 ptoc_mul(s->rows, merged_pieces(t, s, pass))});
    }
}

void add_sort_steps(tiler *t, routine *r, sorting *s, bool only_long)
{
    ptoc_condition fits = {s->length, PTOC_IS_LESS_EQUAL, tiler_int(t, longest_sorted_run(t->chip))};
    if (!only_long && s->length->min <= longest_sorted_run(t->chip))
        ptoc_push(t->context, &r->steps, (routine_step){"", write_whole_rows, s, 0, fits, s->rows});
    if (s->length->max > longest_sorted_run(t->chip))
        add_passes(t, r, s);
}

void plan_sort_steps(tiler *t, routine *r)
{
    const ptoc_sort *given = r->task->sort;
    sorting *s = ptoc_new(t->context, sorting);
    *s = (sorting){given->is_descending ? DESCENDING : ASCENDING,
                   given->rows,
                   given->length,
                   given->kept,
                   .keys = given->keys,
                   .values = given->values,
                   .indices = given->indices};
    ptoc_push(t->context, &r->sizes, s->rows);
    ptoc_push(t->context, &r->sizes, s->length);
    ptoc_push(t->context, &r->sizes, s->kept);
    add_sort_steps(t, r, s, false);
}
