#include "passes/analysis/overlap.h"

typedef struct {
    ptoc_context *context;
    access_list found;
} collector;

static void note_access(const ptoc_task *by, ptoc_address at, bool writes, void *user)
{
    collector *c = user;
    ptoc_push(c->context, &c->found, (task_access){by, at, writes});
}

static task_access reach_of(const ptoc_task *by, ptoc_address at, bool writes, const ptoc_symbol *lookup, extent limit)
{
    const ptoc_space *in = &by->nest->space;
    task_access one = {by, at, writes, without_axes(in, at.offset, ~0U), highest_index(in, at.offset), !lookup};
    if (!lookup)
        return one;
    /* An index that counts through several axes need not reach furthest where it is highest. */
    for (const ptoc_term *term = at.offset->terms; term < at.offset->terms + at.offset->term_count; term++)
        for (int i = 0; i < term->factor_count; i++)
            if (!term->factors[i]->symbol && ptoc_mentions(term->factors[i]->left, lookup))
                return (task_access){by, at, writes};
    one.first = ptoc_substitute(one.first, lookup, ptoc_int(limit->context, 0));
    one.last = ptoc_substitute(one.last, lookup, ptoc_add_int(limit, -1));
    return one;
}

access_list accesses_of(ptoc_context *context, const ptoc_task *task)
{
    collector c = {context};
    const ptoc_nest *n = vector_nest_of(task);
    if (!n) {
        ptoc_visit_accesses(task, note_access, &c);
        return c.found;
    }
    ptoc_foreach (each, &n->nodes)
        if ((*each)->is.kind == PTOC_NODE_LOAD)
            ptoc_push(context, &c.found,
                      reach_of(task, (*each)->is.from, false, (*each)->is.lookup, (*each)->is.index));
    ptoc_foreach (store, &n->stores)
        ptoc_push(context, &c.found, reach_of(task, store->to, true, store->lookup, store->limit));
    return c.found;
}

/* What an access reaches within each period of this length. False if it may run on into the next. */
static bool reach_within(const task_access *a, extent period, extent *first, extent *last)
{
    const ptoc_space *in = &a->by->nest->space;
    *last = *first = ptoc_mod(a->first, period);
    ptoc_foreach_axis (axis, in, ptoc_axes_of(in, a->at.offset)) {
        extent stride = ptoc_stride_along(in, a->at.offset, axis);
        if (!ptoc_exact_div(stride, period))
            *last = ptoc_add(*last, ptoc_mul(stride, ptoc_add_int(in->lengths[axis], -1)));
    }
    return ptoc_always_le(ptoc_add_int(*last, 1), period);
}

/* As the border and the inside of an image do, which share its rows. */
static bool are_interleaved(const task_access *a, const task_access *b)
{
    if (!a->is_affine || !b->is_affine || a->at.buffer->dtype != b->at.buffer->dtype ||
        ptoc_is_packed(a->at.buffer->dtype))
        return false;
    const ptoc_space *in = &a->by->nest->space;
    ptoc_foreach_axis (axis, in, ptoc_axes_of(in, a->at.offset)) {
        extent period = ptoc_stride_along(in, a->at.offset, axis), of_a[2], of_b[2];
        if (period->min > 1 && reach_within(a, period, &of_a[0], &of_a[1]) &&
            reach_within(b, period, &of_b[0], &of_b[1]) &&
            (ptoc_always_le(ptoc_add_int(of_a[1], 1), of_b[0]) || ptoc_always_le(ptoc_add_int(of_b[1], 1), of_a[0])))
            return true;
    }
    return false;
}

bool may_overlap(const task_access *a, const task_access *b)
{
    if (a->at.buffer->tensor != b->at.buffer->tensor)
        return false;
    return !a->first || !b->first || a->at.buffer->dtype != b->at.buffer->dtype ||
           !(ptoc_always_le(ptoc_add_int(a->last, 1), b->first) || ptoc_always_le(ptoc_add_int(b->last, 1), a->first));
}

bool must_keep_order(ptoc_context *context, const ptoc_task *a, const ptoc_task *b)
{
    access_list of_a = accesses_of(context, a), of_b = accesses_of(context, b);
    ptoc_foreach (x, &of_a)
        ptoc_foreach (y, &of_b)
            if ((x->writes || y->writes) && may_overlap(x, y) &&
                !(x->writes && y->writes && (are_interleaved(x, y) || are_interleaved(y, x))))
                return true;
    return false;
}
