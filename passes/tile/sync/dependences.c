/* Find which accesses must follow which, and the innermost scope in which that can be said.
 *
 * A pipe works in order, so whatever follows one of its instructions follows all before that. The search along a pipe
 * therefore stops at the first dependence that is sure to have run. */
#include "passes/tile/sync/region.h"

typedef PTOC_ARRAY(const access *) access_list;

static const node *ancestor_in(const node *n, const scope *s)
{
    while (n->parent != s)
        n = n->parent->owner;
    return n;
}

static const scope *common_scope(const scope *a, const scope *b)
{
    while (a != b) {
        if (a->depth >= b->depth)
            a = a->owner->parent;
        else
            b = b->owner->parent;
    }
    return a;
}

static bool may_conflict(const region *r, const access *source, const access *sink)
{
    if (sink->is_signal)
        return source->pipe != sink->pipe &&
               (source->pipe == PTOC_PIPE_V || (source->pipe == PTOC_PIPE_S && !source->buffer && source->window &&
                                                source->window->tensor->role != PTOC_INPUT));
    if (!source->writes && !sink->writes)
        return false;
    if (source->pipe == sink->pipe && source->is_atomic && sink->is_atomic)
        return false;
    if (source->buffer && sink->buffer)
        return source->low < sink->high && sink->low < source->high &&
               source->buffer->buffer->memory == sink->buffer->buffer->memory;
    if (source->buffer || sink->buffer || source->window->tensor != sink->window->tensor)
        return false;
    return !source->writes || !sink->writes || r->writes_overlap || source->is_atomic || sink->is_atomic;
}

static dependence ordered_in(const access *source, const access *sink, const scope *s, age from_age, int distance)
{
    const node *of_source = ancestor_in(source->node, s), *of_sink = ancestor_in(sink->node, s);
    const node *waiter = distance > 0 && of_source < of_sink ? of_source : of_sink;
    return (dependence){source, sink, from_age, s, of_source->gap_after, waiter->gap_before, distance};
}

/* A dependence between the turns of a loop is ordered within the conditions that hold both accesses. */
static const scope *scope_of_turn(const node *loop, const scope *shared)
{
    while (shared->loop != loop)
        shared = shared->loop->parent;
    return shared;
}

/* Finds the youngest run of `source` that `sink` can meet. Ordering that one orders the older ones too. */
static bool find_dependence(region *r, const access *source, const access *sink, dependence *found)
{
    const scope *shared = common_scope(source->node->parent, sink->node->parent);
    bool is_one_object = source->buffer == sink->buffer && !sink->is_signal;
    const buffer_facts *ring = is_one_object && sink->buffer && sink->buffer->period ? sink->buffer : NULL;

    if (ancestor_in(source->node, shared) < ancestor_in(sink->node, shared) &&
        (!is_one_object || ptoc_may_meet_within(r, source, sink, shared))) {
        *found = ordered_in(source, sink, shared, THIS_TURN, 0);
        return true;
    }
    for (const node *loop = shared->loop; loop != (ring ? ring->claim->parent->loop : NULL);
         loop = loop->parent->loop) {
        if (can_turn_twice(loop) && (!is_one_object || ptoc_may_meet_across(r, source, sink, loop))) {
            *found = ordered_in(source, sink, scope_of_turn(loop, shared), age_across(loop), 1);
            return true;
        }
    }
    if (ring)
        *found = ordered_in(source, sink, ring->claim->parent, (age)(EARLIER_CLAIM + ring->period), ring->period);
    return ring != NULL;
}

/* Records the youngest dependence of the instruction's accesses on `pipe`, and returns it, or NULL. */
static const dependence *depend_on(region *r, const access *source, const node *instruction, ptoc_pipe pipe)
{
    dependence youngest = {0};
    for (int i = instruction->first_access; i < instruction->end_access && youngest.from_age != THIS_TURN; i++) {
        const access *sink = &r->accesses.items[i];
        dependence found;
        if (sink->pipe == pipe && may_conflict(r, source, sink) && find_dependence(r, source, sink, &found) &&
            (!youngest.source || found.from_age < youngest.from_age))
            youngest = found;
    }
    if (!youngest.source)
        return NULL;
    ptoc_push(r->context, &r->dependences, youngest);
    return &r->dependences.items[r->dependences.count - 1];
}

/* How many of the sources come before the access with this index. */
static int count_before(const region *r, const access_list *sources, int index)
{
    int low = 0, high = sources->count;
    while (low < high) {
        int middle = (low + high) / 2;
        if (sources->items[middle] < r->accesses.items + index)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void search_pipe(region *r, const access_list *sources, const node *instruction, ptoc_pipe pipe)
{
    int split = count_before(r, sources, instruction->first_access);
    const scope *settled = &r->top; /* what ran before this run of it has been dealt with */
    for (int i = split - 1; i >= 0; i--) {
        const dependence *found = depend_on(r, sources->items[i], instruction, pipe);
        if (found && found->from_age == THIS_TURN && found->scope == found->source->node->parent) {
            settled = found->scope;
            break;
        }
    }

    /* What comes later in the text can have run too, in the loops since then. */
    int end = split;
    for (const node *loop = instruction->parent->loop; loop != settled->loop; loop = loop->parent->loop) {
        int start = end;
        end = count_before(r, sources, loop->end_access);
        for (int i = end - 1; i >= start; i--) {
            const dependence *found = depend_on(r, sources->items[i], instruction, pipe);
            if (found && found->from_age == age_across(loop) && found->source->node->parent == &loop->body)
                break;
        }
    }
}

void ptoc_find_dependences(region *r)
{
    access_list on_pipe[PTOC_PIPE_COUNT] = {0}, overtakable[PTOC_PIPE_COUNT] = {0};
    ptoc_foreach (each, &r->accesses) {
        if (!each->only_follows)
            ptoc_push(r->context, &on_pipe[each->pipe], each);
        if (each->needs_barrier)
            ptoc_push(r->context, &overtakable[each->pipe], each);
    }

    ptoc_foreach (sink, &r->accesses) {
        bool is_first_on_its_pipe = sink == &r->accesses.items[sink->node->first_access] || sink->only_follows;
        for (ptoc_pipe from = 0; is_first_on_its_pipe && from < PTOC_PIPE_ALL; from++)
            search_pipe(r, from == sink->pipe ? &overtakable[from] : &on_pipe[from], sink->node, sink->pipe);
    }
}
