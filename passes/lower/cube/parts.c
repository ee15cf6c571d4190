/* Cuts a block where it does not lie evenly in memory: between the segments of K, and between joined matrices. */
#include "passes/lower/cube/cube.h"

void bind_axes(cube_writer *w, const ptoc_space *axes, extent position)
{
    for (int axis = axes->count - 1; axis >= 0; axis--) {
        extent length = resolve(w->t, axes->lengths[axis]);
        bind_symbol(w->t, axes->symbols[axis],
                    ptoc_emit_let(w->e, "batch", axis ? ptoc_mod(position, length) : position));
        position = ptoc_div(position, length);
    }
}

/* Parts start `period` apart, and are `length` long. Visits what a range has of each, and gives the part's number. */
static extent begin_parts(cube_writer *w, const char *name, extent period, extent length, range_part *range)
{
    extent first = range->first, end = ptoc_add(first, range->count), zero = tiler_int(w->t, 0);
    int64_t most = min64(range->count->max, length->max);
    extent number = ptoc_emit_for(w->e, name, ptoc_div(first, period), ptoc_ceil_div(end, period), tiler_int(w->t, 1));
    extent start = ptoc_mul(number, period);
    range->skipped =
        ptoc_emit_let_within(w->e, "skipped", ptoc_max(ptoc_sub(start, first), zero), 0, range->count->max - 1);
    range->first = ptoc_emit_let_within(w->e, "inside", ptoc_max(ptoc_sub(first, start), zero), 0, length->max - 1);
    range->count =
        ptoc_emit_let_within(w->e, "count", ptoc_sub(ptoc_min(length, ptoc_sub(end, start)), range->first), 1, most);
    range->loops = true;
    return number;
}

range_part begin_segments(cube_writer *w, const matrix *m, extent k, extent depth)
{
    range_part part = {k, depth, tiler_int(w->t, 0)};
    if (!has_segments(m) || ptoc_always_multiple(m->segments.length, w->b.depth))
        return part;
    extent length = let_positive(w->e, "segment_length", resolve(w->t, m->segments.length));
    extent number = begin_parts(w, "segment", length, length, &part);
    part.first = ptoc_add(ptoc_mul(number, length), part.first);
    return part;
}

range_part begin_runs(cube_writer *w, const matrix *m, bool is_joined, extent first, extent count)
{
    const joining *j = w->joined;
    if (!is_joined)
        return (range_part){first, count, tiler_int(w->t, 0)};
    bool is_result = m == &w->p->result;
    extent items = run_length(j, m, is_result), spacing = resolve(w->t, j->spacing);
    range_part part = {first, count, tiler_int(w->t, 0)};
    extent position = tiler_int(w->t, 0);
    if (!is_one_run(j, m, is_result)) {
        items = let_positive(w->e, "items", resolve(w->t, items));
        extent period = let_positive(w->e, "period", ptoc_mul(items, spacing));
        extent length = let_positive(w->e, "run_length", ptoc_add(ptoc_sub(period, spacing), resolve(w->t, j->width)));
        position = ptoc_mul(begin_parts(w, "run", period, length, &part), items);
    }
    bind_axes(w, &j->items, position);
    return part;
}
