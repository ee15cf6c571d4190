/* Routines as tasks, and the pieces that they are written with. */
#include "passes/lower/sort/routine.h"

#include "passes/analysis/dependences.h"

static bool begin_if_needed(tiler *t, ptoc_emitter *e, const routine_step *step)
{
    return begin_if(e, resolve(t, step->is_needed.left), step->is_needed.relation, resolve(t, step->is_needed.right));
}

void launch_routine(tiler *t, ptoc_emitter *host, const routine *r)
{
    team cores = whole_launch(t, false);
    bool has_work = begin_unless_empty(t, host, r->sizes.count, r->sizes.items);
    ptoc_foreach (step, &r->steps) {
        bool is_needed = begin_if_needed(t, host, step);
        ptoc_kernel *kernel = add_launch(t, host, r->task, step->suffix);
        extent busy = ptoc_ceil_div_int(resolve(t, step->units), t->chip->vectors_per_group);
        kernel->groups = ptoc_min(kernel->groups, ptoc_max_int(busy, 1));
        ptoc_emitter e = {t->module, &kernel->vector, NULL, r->task->location};
        step->write(&(writer){.t = t, .e = &e}, step, &cores);
        end_if(host, is_needed);
    }
    end_if(host, has_work);
}

void write_routine(tiler *t, ptoc_emitter *e, const routine *r, const team *cores)
{
    e->location = r->task->location;
    ptoc_foreach (step, &r->steps) {
        bool has_work = begin_unless_empty(t, e, r->sizes.count, r->sizes.items);
        bool is_needed = begin_if_needed(t, e, step);
        step->write(&(writer){.t = t, .e = e}, step, cores);
        end_if(e, is_needed);
        end_if(e, has_work);
        /* The last barrier keeps the next iteration from writing over the routine's own memory too soon. */
        if (r->steps.count > 1) {
            emit_signal(e, VECTORS, PTOC_STEP_SIGNAL, PTOC_AMONG_VECTORS, ROUTINE_FLAG);
            emit_signal(e, VECTORS, PTOC_STEP_AWAIT, PTOC_AMONG_VECTORS, ROUTINE_FLAG);
        }
    }
}

ptoc_view scratch_view(tiler *t, const routine *r, const char *name, ptoc_dtype dtype, extent rows, extent columns,
                       const char *reason)
{
    const ptoc_type *type = ptoc_tensor_type(t->context, dtype, 2, (extent[]){rows, columns});
    return row_major_view(t->context, ptoc_new_loop_buffer(t->module, name, type, r->loop, reason), type);
}

ptoc_window window_in(writer *w, const ptoc_view *in, extent offset, extent rows, extent columns)
{
    ptoc_window window = window_at(w->t, (ptoc_address){in->buffer, in->age, ptoc_add(in->offset, offset)});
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
    if (from.dtype != compute_type_of(from.dtype) && use.dtype != compute_type_of(use.dtype))
        from = in_type(w, (purpose){use.name, compute_type_of(from.dtype), 1}, from);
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
    for (int64_t left = high->max - max64(low->min, 0); left > 0; left /= 2)
        halvings++;
    ptoc_emit_for(w->e, "halving", tiler_int(w->t, 0), tiler_int(w->t, max64(halvings, 1)), tiler_int(w->t, 1));
    ptoc_emit_if(w->e, s.low, PTOC_IS_LESS, s.high);
    s.middle =
        ptoc_emit_let_within(w->e, "middle", ptoc_div_int(ptoc_add(s.low, s.high), 2), 0, max64(high->max - 1, 0));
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
