/* Tasks over axes that may have no elements. Everything else in the tiler can take each length to be at least 1. */
#include "passes/analysis/graph_query.h"
#include "passes/lower/vector/writer.h"

static int lengths_of(const ptoc_nest *n, ptoc_axes axes, extent *lengths)
{
    int count = 0;
    ptoc_foreach_axis (axis, &n->space, axes)
        lengths[count++] = n->space.lengths[axis];
    return count;
}

void write_unless_empty(tiler *t, ptoc_emitter *e, const ptoc_task *task, const team *cores, nest_writer *write)
{
    extent lengths[PTOC_MAX_AXES];
    bool has_points = begin_unless_empty(t, e, lengths_of(task->nest, task->nest->parallel, lengths), lengths);
    bool has_terms = begin_unless_empty(t, e, lengths_of(task->nest, task->nest->reduction, lengths), lengths);
    write(t, e, task, cores);
    ptoc_task identities = *task;
    identities.nest = has_terms ? without_reduction_axes(t->context, task->nest) : NULL;
    if (identities.nest && identities.nest->stores.count) {
        ptoc_emit_else(e);
        choose_layout(&t->facts, identities.nest);
        identities.condition.left = NULL;
        write(t, e, &identities, cores);
    }
    end_if(e, has_terms);
    end_if(e, has_points);
}

bool begin_unless_table_is_empty(tiler *t, ptoc_emitter *e, const ptoc_nest *n)
{
    PTOC_ARRAY(extent) limits = {0};
    ptoc_foreach (each, &n->nodes) {
        const ptoc_scalar_op *is = &(*each)->is;
        if (!is->lookup || !ptoc_may_be_zero(is->index))
            continue;
        check_index(e, is->from.buffer, (ptoc_condition){tiler_int(t, 0), PTOC_IS_LESS, resolve(t, is->index)});
        ptoc_push(t->context, &limits, is->index);
    }
    return begin_unless_empty(t, e, limits.count, limits.items);
}
