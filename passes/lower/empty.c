/* Tasks over axes that may have no elements. Everything else in the tiler can take each length to be at least 1. */
#include "passes/analysis/graph_query.h"
#include "passes/lower/nest.h"

bool begin_unless_empty(tiler *t, ptoc_emitter *e, int count, const extent *lengths)
{
    extent shortest = tiler_int(t, 1);
    for (int i = 0; i < count; i++)
        if (ptoc_may_be_zero(lengths[i]))
            shortest = ptoc_min(shortest, resolve(t, lengths[i]));
    return begin_if(e, tiler_int(t, 0), PTOC_IS_LESS, shortest);
}

static int lengths_of(const nest *n, axis_set axes, extent *lengths)
{
    int count = 0;
    foreach_axis (axis, &n->space, axes)
        lengths[count++] = n->space.lengths[axis];
    return count;
}

bool may_reduce_nothing(const nest *n)
{
    foreach_axis (axis, &n->space, n->inner)
        if (ptoc_may_be_zero(n->space.lengths[axis]))
            return true;
    return false;
}

void write_unless_empty(tiler *t, ptoc_emitter *e, const task *job, const team *cores, nest_writer *write)
{
    extent lengths[MOST_AXES];
    bool has_points = begin_unless_empty(t, e, lengths_of(job->nest, job->nest->outer, lengths), lengths);
    bool has_terms = begin_unless_empty(t, e, lengths_of(job->nest, job->nest->inner, lengths), lengths);
    write(t, e, job, cores);
    task identities = *job;
    identities.nest = has_terms ? without_inner_axes(job->nest) : NULL;
    if (identities.nest && identities.nest->stores.count) {
        ptoc_emit_else(e);
        choose_layout(identities.nest);
        write(t, e, &identities, cores);
    }
    end_if(e, has_terms);
    end_if(e, has_points);
}

bool begin_unless_table_is_empty(tiler *t, ptoc_emitter *e, const nest *n)
{
    PTOC_ARRAY(extent) limits = {0};
    ptoc_foreach (each, &n->nodes) {
        const operation *is = &(*each)->is;
        if (!is->lookup || !ptoc_may_be_zero(is->index))
            continue;
        check_index(e, is->from.storage, (ptoc_condition){tiler_int(t, 0), PTOC_IS_LESS, resolve(t, is->index)});
        ptoc_push(t->context, &limits, is->index);
    }
    return begin_unless_empty(t, e, limits.count, limits.items);
}
