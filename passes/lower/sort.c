/* Plans a sort as routines, and writes the first: the one that sorts what fits in UB. */
#include "passes/lower/sort.h"

typedef struct {
    const sorting *s;
    const team *cores;
} short_rows;

static extent runs_in_row(const tiler *t, const sorting *s)
{
    return ptoc_ceil_div_int(s->length, longest_run(t));
}

ptoc_window run_window(writer *w, const sorting *s, int pass, extent row, extent run, extent first, extent count)
{
    const place *runs = &s->runs[pass % 2];
    extent pitch = ptoc_min_int(s->kept, (int64_t)longest_run(w->t) << pass);
    extent within = ptoc_mul_int(ptoc_add(ptoc_mul(run, pitch), first), RECORD_WORDS);
    return window_in(w, runs, ptoc_add(ptoc_mul(row, runs->strides[0]), within), tiler_int(w->t, 1),
                     ptoc_mul_int(count, RECORD_WORDS));
}

static bool has_near_rows(const place *where)
{
    return !where->storage || where->strides[0]->max < INT32_MAX / ptoc_dtype_bytes(where->storage->dtype);
}

static void write_short_rows(writer *w, int width, void *user)
{
    const short_rows *job = user;
    const sorting *s = job->s;
    tiler *t = w->t;
    extent rows = resolve(t, s->rows), share = ptoc_ceil_div(rows, job->cores->count);
    bool takes_several = width * RECORD_WORDS <= WIDEST_STRIDED && has_near_rows(&s->keys) &&
                         has_near_rows(&s->values) && has_near_rows(&s->indices);
    sort_window part = {takes_several ? (int)least(longest_run(t) / width, share->max) : 1, width};
    ptoc_emit_comment(w->e, "Rows are sorted in UB, in tiles of %d x %d.", part.rows, width);
    ptoc_tile numbers = column_numbers(w, part.rows, width);
    extent step = ptoc_emit_let_within(w->e, "tile_rows", ptoc_min_int(share, part.rows), 1, part.rows);
    part.first_row =
        ptoc_emit_for(w->e, "first_row", ptoc_mul(job->cores->index, step), rows, ptoc_mul(job->cores->count, step));
    part.first_column = tiler_int(t, 0);
    part.valid_rows = part.rows == 1 ? step : ptoc_min(step, ptoc_sub(rows, part.first_row));
    part.valid_rows = ptoc_emit_let_within(w->e, "rows", part.valid_rows, 1, part.rows);
    part.valid_columns = ptoc_emit_let_within(w->e, "columns", resolve(t, s->length), 1, width);
    extent kept = ptoc_emit_let_within(w->e, "kept", resolve(t, s->kept), 1, width);
    store_sorted(w, s, sorted_records(w, s, part, numbers), part.first_row, part.first_column, kept);
    ptoc_emit_end(w->e);
}

static void write_whole_rows(writer *w, const routine *r, const team *cores)
{
    const sorting *s = r->plan;
    for_each_width(w, resolve(w->t, s->length), write_short_rows, &(short_rows){s, cores});
}

static void write_runs(writer *w, const routine *r, const team *cores)
{
    const sorting *s = r->plan;
    tiler *t = w->t;
    sort_window part = {1, longest_run(t), .valid_rows = tiler_int(t, 1)};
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

static void note_results(tiler *t, routine *r, const sorting *s)
{
    note_access(t, r, &s->values, true);
    note_access(t, r, &s->indices, true);
    note_access(t, r, &s->records, true);
}

static void add_passes(tiler *t, task_list *tasks, ptoc_op *op, sorting *s, const char *name)
{
    extent longest = tiler_int(t, longest_run(t));
    extent shape[] = {s->rows, ptoc_mul_int(ptoc_mul(runs_in_row(t, s), ptoc_min(s->kept, longest)), RECORD_WORDS)};
    const ptoc_type *type = ptoc_tensor_type(t->context, PTOC_F32, PTOC_COUNT(shape), shape);
    for (int i = 0; i < 2; i++)
        s->runs[i] = dense_place(
            t, new_storage(t, "runs", type, enclosing_loop(t, op), "a row is sorted in parts, which are merged"), type);

    routine *r = add_routine(t, tasks, op, ptoc_format(t->context, "%s_runs", name));
    *r = (routine){write_runs, s, 0, {longest, PTOC_IS_LESS, s->length}, ptoc_mul(s->rows, runs_in_row(t, s))};
    note_access(t, r, &s->keys, false);
    note_access(t, r, &s->runs[0], true);
    for (int pass = 0; longest->min << pass < s->length->max; pass++) {
        int64_t span = longest->min << pass;
        r = add_routine(t, tasks, op, ptoc_format(t->context, "%s_merge%d", name, pass + 1));
        *r = (routine){write_merge_pass,
                       s,
                       pass,
                       {tiler_int(t, span), PTOC_IS_LESS, s->length},
                       ptoc_mul(s->rows, merged_pieces(t, s, pass))};
        note_access(t, r, &s->runs[pass % 2], false);
        if (2 * span < s->length->max)
            note_access(t, r, &s->runs[(pass + 1) % 2], true);
        if (2 * span >= s->length->min)
            note_results(t, r, s);
    }
}

void add_sort_tasks(tiler *t, task_list *tasks, ptoc_op *op, sorting *s, bool only_long)
{
    const place *first = s->values.storage ? &s->values : s->indices.storage ? &s->indices : &s->records;
    const char *name = first->storage->tensor->name;
    if (!only_long && s->length->min <= longest_run(t)) {
        routine *r = add_routine(t, tasks, op, name);
        *r = (routine){write_whole_rows, s, 0, {s->length, PTOC_IS_LESS_EQUAL, tiler_int(t, longest_run(t))}, s->rows};
        note_access(t, r, &s->keys, false);
        note_results(t, r, s);
    }
    if (s->length->max > longest_run(t))
        add_passes(t, tasks, op, s, name);
}

static bool result_rows(const tiler *t, const ptoc_value *result, const place *to, place *rows)
{
    int last = result->type->rank - 1;
    extent shape[] = {length_of_axes(t, result, 0, last), result->type->shape[last]};
    return as_rows(t, to, result, PTOC_COUNT(shape), shape, rows);
}

bool sort_can_store(const tiler *t, const ptoc_value *result, const place *to)
{
    return result_rows(t, result, to, &(place){0});
}

/* `expand-sort` has left only sorts of floats. */
void plan_sort(tiler *t, task_list *tasks, ptoc_op *op)
{
    ptoc_value *keys = ptoc_operand(op, 0);
    int last = keys->type->rank - 1;
    extent shape[] = {length_of_axes(t, keys, 0, last), keys->type->shape[last]};
    if (!ptoc_is_float(keys->type->dtype))
        ptoc_abandon(t->context, op->location, "a sort of integers needs the pass expand-sort before tile");
    sorting *s = ptoc_new(t->context, sorting);
    *s = (sorting){.order = op->is_descending ? DESCENDING : ASCENDING,
                   .rows = shape[0],
                   .length = shape[1],
                   .kept = ptoc_result(op)->type->shape[last],
                   .keys = rows_of_operand(t, keys, false, PTOC_COUNT(shape), shape)};
    for (int i = 0; i < op->result_count; i++) {
        const place *to = plan_of(t, &op->results[i])->stored;
        if (to)
            result_rows(t, &op->results[i], to, i ? &s->indices : &s->values);
    }
    add_sort_tasks(t, tasks, op, s, false);
}
