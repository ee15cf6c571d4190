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
    task_access one = {by, at, writes, without_axes(in, at.offset, ~0U), highest_index(in, at.offset)};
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
            if ((x->writes || y->writes) && may_overlap(x, y))
                return true;
    return false;
}
