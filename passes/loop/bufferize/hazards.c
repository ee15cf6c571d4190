/* Checks that no task reads a value after a write in place has replaced it, and that such writes keep their order. */
#include "passes/analysis/graph_query.h"
#include "passes/analysis/overlap.h"
#include "passes/loop/bufferize/bufferize.h"

#include <stdlib.h>

bool is_overwritten_by(const bufferizer *t, ptoc_address wanted, ptoc_address written)
{
    const version *old = version_of(t, wanted.buffer), *fresh = version_of(t, written.buffer);
    return old && fresh && old->home->tensor == fresh->home->tensor && old->position < fresh->position;
}

/* A nest loads each tile before it stores it, so it may replace just the elements that it reads. */
static bool reads_what_it_replaces(const ptoc_nest *n, const ptoc_node *load, const ptoc_store *store)
{
    const ptoc_scalar_op *is = &load->is;
    if (is->operands[0] != store->index || is->from.buffer->dtype != store->to.buffer->dtype)
        return false;
    extent from =
        is->lookup ? ptoc_substitute(is->from.offset, is->lookup, ptoc_of(n->context, store->lookup)) : is->from.offset;
    return from == store->to.offset && (!is->lookup || is->index == store->limit);
}

/* The stores of one write do not overlap, so a load that matches one is clear of the others. */
static bool is_replaced_in_step(const ptoc_nest *n, const ptoc_node *load, const ptoc_loop_buffer *by)
{
    ptoc_foreach (store, &n->stores)
        if (store->to.buffer == by && reads_what_it_replaces(n, load, store))
            return true;
    return false;
}

bool is_safe_in_place(const bufferizer *t, const ptoc_nest *n)
{
    if (!t->versions.count)
        return true;
    access_list all = accesses_of(t->context, &(ptoc_task){PTOC_TASK_VECTOR, .nest = (ptoc_nest *)n});
    const task_access *read = all.items, *end = all.items + all.count;
    ptoc_foreach (each, &n->nodes) {
        if ((*each)->is.kind != PTOC_NODE_LOAD)
            continue;
        for (const task_access *written = end - n->stores.count; written < end; written++)
            if (is_overwritten_by(t, read->at, written->at) && may_overlap(read, written) &&
                !is_replaced_in_step(n, *each, written->at.buffer))
                return false;
        read++;
    }
    return true;
}

/* A task, and those around it. */
typedef struct place {
    const ptoc_task *task;
    const struct place *outer;
    bool is_otherwise; /* in the outer one */
} place;

typedef struct {
    task_access access;
    const place *where;
    int order;
} event;

typedef struct {
    bufferizer *t;
    PTOC_ARRAY(event) events; /* of the values that lie in place */
    int tasks;
    ptoc_map raised; /* the writes that were made more cautious this time */
} checker;

static void collect(checker *c, const ptoc_tasks *tasks, const place *outer, bool is_otherwise)
{
    ptoc_foreach (each, tasks) {
        place *here = ptoc_new(c->t->context, place);
        *here = (place){*each, outer, is_otherwise};
        collect(c, &(*each)->body, here, false);
        collect(c, &(*each)->otherwise, here, true);
        access_list own =
            (*each)->body.count || (*each)->otherwise.count ? (access_list){0} : accesses_of(c->t->context, *each);
        c->tasks++;
        ptoc_foreach (one, &own)
            if (version_of(c->t, one->at.buffer))
                ptoc_push(c->t->context, &c->events, (event){*one, here, c->tasks});
    }
}

static const place *step_into(const place *inner, const ptoc_task *outer)
{
    while (inner->outer && inner->outer->task != outer)
        inner = inner->outer;
    return inner->outer ? inner : NULL;
}

static bool exclude_each_other(const event *a, const event *b)
{
    for (const place *at = a->where; at->outer; at = at->outer) {
        const place *other = step_into(b->where, at->outer->task);
        if (other && other->is_otherwise != at->is_otherwise)
            return true;
    }
    return false;
}

/* The elements that an access of a nest takes: a start, and runs of equal steps. */
typedef struct {
    extent start, strides[PTOC_MAX_AXES], lengths[PTOC_MAX_AXES];
    int count;
} box;

static box box_of(const task_access *one)
{
    const ptoc_space *in = &one->by->nest->space;
    box found = {without_axes(in, one->at.offset, ~0U)};
    ptoc_foreach_axis (axis, in, ptoc_axes_of(in, one->at.offset)) {
        found.strides[found.count] = ptoc_stride_along(in, one->at.offset, axis);
        found.lengths[found.count++] = in->lengths[axis];
    }
    for (int outer = 0; outer < found.count; outer++) {
        for (int inner = 0; inner < found.count; inner++) {
            if (inner == outer || found.strides[outer] != ptoc_mul(found.strides[inner], found.lengths[inner]))
                continue;
            found.lengths[inner] = ptoc_mul(found.lengths[inner], found.lengths[outer]);
            found.strides[outer] = found.strides[--found.count];
            found.lengths[outer] = found.lengths[found.count];
            outer = -1;
            break;
        }
    }
    return found;
}

static bool take_same_elements(const task_access *a, const task_access *b)
{
    if (!a->by->nest || !b->by->nest || a->at.buffer->dtype != b->at.buffer->dtype)
        return false;
    box x = box_of(a), y = box_of(b);
    int matched = 0;
    for (int i = 0; i < x.count; i++)
        for (int k = 0; k < y.count; k++)
            matched += x.strides[i] == y.strides[k] && x.lengths[i] == y.lengths[k];
    return x.start == y.start && x.count == y.count && matched == x.count;
}

/* Whether another iteration of a loop around both may have made the write before the read. */
static bool is_hazard_across_iterations(const bufferizer *t, const event *read, const event *write)
{
    const version *wanted = version_of(t, read->access.at.buffer);
    for (const place *at = read->where->outer; at; at = at->outer) {
        const ptoc_task *around = at->task;
        if (around->kind == PTOC_TASK_IF || !step_into(write->where, around))
            continue;
        /* Each task of an iteration reads its sizes again. */
        if (read->access.by->kind == PTOC_TASK_READ && (at == read->where->outer || around->kind == PTOC_TASK_LOOP))
            return true;
        const ptoc_op *loop = planned(around)->op;
        if (!around->symbol || wanted->position >= position_of(t, loop) - 1 || around->is_parallel)
            continue;
        if (!loop->is_independent || !take_same_elements(&read->access, &write->access))
            return true;
    }
    return false;
}

static bool is_hazard(const bufferizer *t, const event *old, const event *write)
{
    if (!write->access.writes || !is_overwritten_by(t, old->access.at, write->access.at) ||
        exclude_each_other(old, write))
        return false;
    if (!old->access.writes && is_hazard_across_iterations(t, old, write))
        return true;
    if (old->order != write->order)
        return old->order > write->order && may_overlap(&old->access, &write->access);
    const ptoc_nest *n = vector_nest_of(old->access.by);
    return !n || (old->access.writes ? may_overlap(&old->access, &write->access) : !is_safe_in_place(t, n));
}

static void raise_to(checker *c, const ptoc_op *write, caution least)
{
    bufferizer *t = c->t;
    void **is_raised = ptoc_map_slot(t->context, &c->raised, (const void *)&write, sizeof(void *));
    void **slot = ptoc_map_slot(t->context, &t->cautions, (const void *)&write, sizeof(void *));
    caution *level = *slot = *slot ? *slot : ptoc_new(t->context, caution);
    if (!*is_raised && *level == SAVES_ALL)
        ptoc_abandon(t->context, write->location,
                     "internal error: this write could not be ordered after the reads of what it replaces");
    *level = (caution)max64(*level + !*is_raised, least);
    *is_raised = c;
}

bool find_hazards(bufferizer *t, const ptoc_tasks *tasks)
{
    checker c = {t};
    if (t->versions.count)
        collect(&c, tasks, NULL, false);
    ptoc_foreach (write, &c.events) {
        ptoc_foreach (old, &c.events) {
            if (!is_hazard(t, old, write))
                continue;
            ptoc_op *writer = version_of(t, write->access.at.buffer)->value->op;
            ptoc_op *first = version_of(t, old->access.at.buffer)->next;
            /* What produced the new part may have stored it early. If not, the old value has to be saved. */
            bool is_early = planned(write->access.by)->op != writer &&
                            (caution_of(t, writer) == WRITES_DIRECTLY ||
                             ptoc_map_get(&c.raised, (const void *)&writer, sizeof(void *)));
            if (is_early || old->access.writes || !first)
                raise_to(&c, writer, WRITES_IN_ORDER);
            else
                raise_to(&c, first, SAVES_PARTS);
        }
    }
    return c.raised.count > 0;
}
