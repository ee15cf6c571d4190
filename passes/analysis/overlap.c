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

/* An access, leaving out some of its axes. */
typedef struct {
    const task_access *of;
    ptoc_axes axes;
    extent first, last;
} reach;

/* What it reaches within each period of this length. False if it may run on into the next. */
static bool reach_within(reach *r, extent period)
{
    enum { MOST_PERIODS = 8 };
    const ptoc_space *in = &r->of->by->nest->space;
    /* A remainder by a dynamic length seldom simplifies. */
    for (int i = 0; i < MOST_PERIODS && ptoc_always_le(period, r->first); i++)
        r->first = ptoc_sub(r->first, period);
    r->last = r->first =
        r->first->min >= 0 && ptoc_always_le(ptoc_add_int(r->first, 1), period) ? r->first : ptoc_mod(r->first, period);
    ptoc_foreach_axis (axis, in, r->axes) {
        extent stride = ptoc_stride_along(in, r->of->at.offset, axis);
        if (ptoc_exact_div(stride, period))
            r->axes &= ~ptoc_axis_bit(axis);
        else
            r->last = ptoc_add(r->last, ptoc_mul(stride, ptoc_add_int(in->lengths[axis], -1)));
    }
    return ptoc_always_le(ptoc_add_int(r->last, 1), period);
}

static bool are_apart_in_periods(reach a, reach b, int levels)
{
    const ptoc_space *in = &a.of->by->nest->space;
    ptoc_foreach_axis (axis, in, levels ? a.axes : 0) {
        extent period = ptoc_stride_along(in, a.of->at.offset, axis);
        reach x = a, y = b;
        if (period->min > 1 && reach_within(&x, period) && reach_within(&y, period) &&
            (ptoc_always_le(ptoc_add_int(x.last, 1), y.first) || ptoc_always_le(ptoc_add_int(y.last, 1), x.first) ||
             are_apart_in_periods(x, y, levels - 1)))
            return true;
    }
    return false;
}

static reach whole_reach(const task_access *a)
{
    return (reach){a, ptoc_axes_of(&a->by->nest->space, a->at.offset), a->first, a->last};
}

/* As the border and the inside of an image are, which share its rows and its planes. */
static bool are_interleaved(const task_access *a, const task_access *b)
{
    enum { LEVELS = 2 };
    return a->is_affine && b->is_affine && a->at.buffer->dtype == b->at.buffer->dtype &&
           !ptoc_is_packed(a->at.buffer->dtype) && are_apart_in_periods(whole_reach(a), whole_reach(b), LEVELS);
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
