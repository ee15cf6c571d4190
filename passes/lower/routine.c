/* Routines as tasks, and the pieces that they are written with. */
#include "passes/lower/routine.h"

#include <assert.h>

routine *add_routine(tiler *t, task_list *tasks, ptoc_op *op, const char *name)
{
    task *fresh = ptoc_new(t->context, task);
    *fresh = (task){.kind = TASK_ROUTINE, .op = op, .name = name, .routine = ptoc_new(t->context, routine)};
    ptoc_push(t->context, tasks, fresh);
    return fresh->routine;
}

void note_access(tiler *t, routine *r, const place *where, bool writes)
{
    if (where->storage)
        ptoc_push(t->context, &r->accesses, (routine_access){address_in(where, 0, NULL), writes});
}

/* Returns how many `if`s it opened. */
static int begin_if_needed(tiler *t, ptoc_emitter *e, const task *job)
{
    const ptoc_op *op = job->op;
    extent sizes[] = {ptoc_element_count(t->context, ptoc_result(op)->type),
                      ptoc_element_count(t->context, ptoc_operand(op, op->operand_count - 1)->type)};
    int opened = begin_unless_empty(t, e, PTOC_COUNT(sizes), sizes);
    ptoc_condition is_needed = job->routine->is_needed;
    return opened +
           (is_needed.left && begin_if(e, resolve(t, is_needed.left), is_needed.relation, resolve(t, is_needed.right)));
}

void launch_routine(tiler *t, ptoc_emitter *host, const task *job)
{
    const routine *r = job->routine;
    int opened = begin_if_needed(t, host, job);
    ptoc_kernel *kernel = add_launch(t, host, job, "");
    extent busy = ptoc_ceil_div_int(resolve(t, r->units), t->chip->vectors_per_group);
    kernel->groups = ptoc_min(kernel->groups, ptoc_max_int(busy, 1));
    ptoc_emitter e = {t->module, &kernel->vector, NULL, job->op->location};
    team cores = whole_launch(t, false);
    r->write(&(writer){.t = t, .e = &e}, r, &cores);
    while (opened--)
        ptoc_emit_end(host);
}

void write_routine(tiler *t, ptoc_emitter *e, const task *job, const team *cores)
{
    e->location = job->op->location;
    int opened = begin_if_needed(t, e, job);
    job->routine->write(&(writer){.t = t, .e = e}, job->routine, cores);
    while (opened--)
        ptoc_emit_end(e);
}

extent length_of_axes(const tiler *t, const ptoc_value *value, int first, int limit)
{
    extent length = tiler_int(t, 1);
    for (int axis = first; axis < limit; axis++)
        length = ptoc_mul(length, value->type->shape[axis]);
    return length;
}

bool as_rows(const tiler *t, const place *of_value, const ptoc_value *value, int rank, const extent *shape, place *rows)
{
    if (!reshape_place(of_value, value->type, ptoc_tensor_type(t->context, value->type->dtype, rank, shape), rows))
        return false;
    extent columns = shape[rank - 1];
    /* A stride that is 0 only at some sizes belongs to a tensor that is then empty, and is not read. */
    extent rows_apart = ptoc_exact_div(rows->strides[0], columns);
    bool lie_apart = rank == 1 || ptoc_equals_int(shape[0], 1) || ptoc_always_le(columns, rows->strides[0]) ||
                     (rows_apart && rows_apart->min >= 0 && rows_apart->max > 0);
    return lie_apart && (ptoc_equals_int(columns, 1) || ptoc_equals_int(rows->strides[rank - 1], 1));
}

/* Storing what a reshape was made from lets a concatenation or a product write there directly. */
place rows_of_operand(tiler *t, ptoc_value *value, bool rounded, int rank, const extent *shape)
{
    place viewed, rows;
    if (place_through_views(t, value, false, &viewed) && as_rows(t, &viewed, value, rank, shape, &rows))
        return rows;
    while (ptoc_defined_by(value, PTOC_OP_RESHAPE))
        value = ptoc_operand(value->op, 0);
    const place *stored = rounded ? store_rounded(t, value) : store_value(t, value, "it is read as dense rows");
    bool is_dense = as_rows(t, stored, value, rank, shape, &rows);
    assert(is_dense && "only a value with no other user is stored with strides");
    (void)is_dense;
    return rows;
}

ptoc_window window_in(writer *w, const place *in, extent offset, extent rows, extent columns)
{
    ptoc_window window = window_at(w->t, (address){in->storage, in->age, ptoc_add(in->offset, offset)});
    window.rows = rows;
    window.columns = columns;
    window.stride = rows->max > 1 ? resolve(w->t, in->strides[0]) : columns;
    return window;
}

ptoc_tile claim_row(writer *w, purpose use, int columns, extent valid_columns)
{
    return claim_tile(w, use, 1, columns, tiler_int(w->t, 1), valid_columns ? valid_columns : tiler_int(w->t, columns));
}

ptoc_tile retyped(ptoc_tile tile, ptoc_dtype dtype)
{
    tile.dtype = dtype;
    return tile;
}

ptoc_tile in_type(writer *w, purpose use, ptoc_tile from)
{
    if (from.dtype == use.dtype)
        return from;
    if (from.dtype != carrier_of(from.dtype) && use.dtype != carrier_of(use.dtype))
        from = in_type(w, (purpose){use.name, carrier_of(from.dtype), 1}, from);
    ptoc_tile to = claim_tile(w, use, from.rows, from.columns, from.valid_rows, from.valid_columns);
    bool rounds = ptoc_is_float(use.dtype) && use.dtype != PTOC_F32;
    convert_tile(w, to, from, rounds ? PTOC_CAST_RINT : PTOC_CAST_NONE);
    return to;
}

ptoc_tile load_window(writer *w, ptoc_window window, int rows, int columns, int slots)
{
    ptoc_tile tile =
        claim_tile(w, (purpose){window.tensor->name, window.dtype, slots}, rows, columns, window.rows, window.columns);
    ptoc_emit(w->e, PTOC_TLOAD, ptoc_tile_argument(tile), ptoc_window_argument(window));
    return tile;
}

void store_window(writer *w, ptoc_window window, ptoc_tile tile)
{
    tile.valid_rows = window.rows;
    tile.valid_columns = window.columns;
    ptoc_emit(w->e, PTOC_TSTORE, ptoc_window_argument(window), ptoc_tile_argument(tile));
}

extent read_word(writer *w, const char *name, ptoc_tile from, extent position, int64_t min, int64_t max)
{
    ptoc_step *read =
        ptoc_emit(w->e, PTOC_GET_VALUE, ptoc_tile_argument(retyped(from, PTOC_I32)), ptoc_extent_argument(position));
    read->symbol = ptoc_new_symbol(w->t->context, name, min, max, 1);
    return ptoc_of(w->t->context, read->symbol);
}

bisection begin_search(writer *w, extent low, extent high)
{
    bisection s = {new_variable(w->e, "low", low, high->max), new_variable(w->e, "high", high, high->max), NULL};
    int halvings = 0;
    for (int64_t left = high->max - most(low->min, 0); left > 0; left /= 2)
        halvings++;
    ptoc_emit_for(w->e, "halving", tiler_int(w->t, 0), tiler_int(w->t, most(halvings, 1)), tiler_int(w->t, 1));
    ptoc_emit_if(w->e, s.low, PTOC_IS_LESS, s.high);
    s.middle =
        ptoc_emit_let_within(w->e, "middle", ptoc_div_int(ptoc_add(s.low, s.high), 2), 0, most(high->max - 1, 0));
    return s;
}

extent end_search(writer *w, bisection s, ptoc_condition passes_over)
{
    ptoc_emit_if(w->e, passes_over.left, passes_over.relation, passes_over.right);
    assign(w->e, s.low, ptoc_add_int(s.middle, 1));
    ptoc_emit_else(w->e);
    assign(w->e, s.high, s.middle);
    for (int depth = 0; depth < 3; depth++)
        ptoc_emit_end(w->e);
    return s.low;
}
