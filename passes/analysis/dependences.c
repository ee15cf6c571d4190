#include "passes/analysis/dependences.h"

#include <limits.h>

typedef struct {
    const loop_facts *facts;
    const ptoc_task *loop;
    touch_list touches;
    int current;
} collector;

static bool keeps_columns(const collector *c, const ptoc_nest *n, ptoc_address at)
{
    extent zero = ptoc_int(c->facts->context, 0);
    ptoc_foreach (store, &n->stores) {
        if (store->to.buffer != at.buffer || store->to.offset != at.offset || !store->index || store->index->axes ||
            !c->loop->symbol)
            continue;
        extent row = ptoc_substitute(at.offset, store->lookup, zero), first = without_axes(&n->space, row, ~0U);
        extent stride = ptoc_sub(ptoc_substitute(at.offset, store->lookup, ptoc_int(c->facts->context, 1)), row);
        bool is_fixed = !ptoc_mentions(row, c->loop->symbol) && !may_reduce_nothing(n);
        ptoc_foreach (each, &c->loop->body) {
            is_fixed &= !defines_symbol(*each) || !ptoc_mentions(row, (*each)->symbol);
        }
        extent last = ptoc_sub(highest_index(&n->space, row), first), size = size_of(c->facts->context, &n->space, ~0U);
        return is_fixed && is_invariant(c->facts, size) && ptoc_always_le(ptoc_add_int(last, 1), stride) &&
               at.offset == ptoc_add(row, ptoc_mul(stride, ptoc_of(c->facts->context, store->lookup)));
    }
    return false;
}

static void note_touch(const ptoc_task *by, ptoc_address at, bool writes, void *user)
{
    collector *c = user;
    const ptoc_nest *n = vector_nest_of(by);
    if (at.buffer->tensor->role != PTOC_INPUT)
        ptoc_push(c->facts->context, &c->touches,
                  (touch){at.buffer, c->current, (int)at.age, by->kind == PTOC_TASK_CUBE ? CUBE : VECTORS, writes,
                          n && is_replaced(n, at), n ? half_of(c->facts, n, at) : NULL,
                          n && writes && keeps_columns(c, n, at)});
}

touch_list touches_of(const loop_facts *facts, const ptoc_task *loop)
{
    collector c = {facts, loop};
    for (; c.current < loop->body.count; c.current++)
        ptoc_visit_accesses(loop->body.items[c.current], note_touch, &c);
    return c.touches;
}

ptoc_route route_of(const dependence *d)
{
    if (d->from_engine == CUBE)
        return PTOC_CUBE_TO_VECTORS;
    return d->to_engine == CUBE ? PTOC_VECTORS_TO_CUBE : PTOC_AMONG_VECTORS;
}

/* The fewest iterations after which `later` meets what `first` touched, or -1 if it need not wait for it. */
static int distance_between(const ptoc_task *loop, const touch *first, const touch *later)
{
    int soonest = first->task < later->task ? 0 : 1;
    if (first->in != later->in || (!first->writes && !later->writes))
        return -1;
    /* An inner loop orders itself, and the iterations that collect a value write different parts of it. */
    bool is_one_task = first->task == later->task, repeats = loop->symbol && !loop->is_distributed;
    if (first->in->loop != loop && is_one_task)
        return repeats && (loop->body.items[first->task]->overwrites || loop->body.items[first->task]->scatter) ? 1
                                                                                                                : -1;
    /* Independent iterations still take turns in the buffers of their inner loops. */
    bool are_apart = loop->is_distributed && !first->in->loop && first->writes != later->writes;
    if (first->in->loop != loop)
        return soonest && (!loop->symbol || are_apart) ? -1 : soonest;
    int distance = later->age - first->age;
    while (distance < soonest)
        distance += first->in->slots;
    return distance;
}

bool depends_on(const ptoc_task *loop, const touch *later, const touch *first)
{
    return distance_between(loop, first, later) >= 0 &&
           (first->in->loop != loop || (first->writes && (later->age > first->age || first->task < later->task)));
}

/* A slot is not written again before its last reader has run, and an iteration more where that is the other engine. */
static void size_buffers(const ptoc_task *loop, const touch_list *touches)
{
    ptoc_task *const *tasks = loop->body.items;
    ptoc_foreach (writer, touches) {
        ptoc_foreach (other, touches) {
            if (writer->writes && writer->in == other->in && writer->in->loop == loop) {
                bool has_slack = writer->by != other->by && loop->symbol && !loop->meets_each_step;
                int span = tasks[other->task]->lag + other->age - tasks[writer->task]->lag;
                /* A nest may replace the state that it reads, but no earlier task may. */
                if (!other->is_replaced || (other->age && writer->task < other->task))
                    writer->in->slots = (int)max64(writer->in->slots, max64(span, other->age) + 1 + has_slack);
            }
        }
    }
}

static void add_dependence(ptoc_context *context, dependence_list *found, dependence wanted)
{
    ptoc_foreach (d, found) {
        if (d->from == wanted.from && d->to == wanted.to && d->from_engine == wanted.from_engine &&
            d->to_engine == wanted.to_engine) {
            d->distance = (int)min64(d->distance, wanted.distance);
            return;
        }
    }
    ptoc_push(context, found, wanted);
}

/* Within one core, `sync` orders what is stored and loaded again. */
static void find_dependences(ptoc_context *context, const ptoc_task *loop, const touch_list *touches,
                             dependence_list *found)
{
    ptoc_foreach (first, touches) {
        ptoc_foreach (later, touches) {
            int distance = distance_between(loop, first, later);
            bool is_same_core =
                first->by == later->by && (first->by == CUBE || (first->half && first->half == later->half) ||
                                           (first == later && first->keeps_columns));
            if (distance >= 0 && !is_same_core)
                add_dependence(context, found,
                               (dependence){first->task, later->task, first->by, later->by, distance, 0});
        }
    }
}

/* After how many iterations task `later` surely follows `first` on one engine, skewed or, at a loop's ends, not. */
static int iterations_until(const ptoc_task *loop, int first, int later)
{
    return (first <= later ? 0 : 1) + (int)max64(loop->body.items[first]->lag - loop->body.items[later]->lag, 0);
}

static bool is_implied(ptoc_context *context, const ptoc_task *loop, const dependence_list *found, int which)
{
    const dependence *all = found->items, *goal = &all[which];
    int count = found->count;
    /* For each dependence, the fewest iterations after which its receiver knows that the goal's sender has finished. */
    int *known = ptoc_new_array(context, int, count);
    for (int i = 0; i < count; i++) {
        bool follows = i != which && all[i].from_engine == goal->from_engine;
        known[i] = follows ? iterations_until(loop, goal->from, all[i].from) + all[i].distance : INT_MAX;
    }
    for (bool changed = true; changed;) {
        changed = false;
        for (int i = 0; i < count; i++) {
            if (known[i] > goal->distance)
                continue;
            if (all[i].to_engine == goal->to_engine &&
                known[i] + iterations_until(loop, all[i].to, goal->to) <= goal->distance)
                return true;
            for (int next = 0; next < count; next++) {
                int iterations = known[i] + iterations_until(loop, all[i].to, all[next].from) + all[next].distance;
                if (next != which && all[next].from_engine == all[i].to_engine && iterations < known[next]) {
                    known[next] = iterations;
                    changed = true;
                }
            }
        }
    }
    return false;
}

static void drop_implied(ptoc_context *context, const ptoc_task *loop, dependence_list *found)
{
    for (int i = found->count - 1; i >= 0; i--)
        if (is_implied(context, loop, found, i))
            found->items[i] = found->items[--found->count];
}

void add_needed_slots(const loop_facts *facts, const ptoc_task *loop)
{
    touch_list touches = touches_of(facts, loop);
    size_buffers(loop, &touches);
    ptoc_foreach (inner, &loop->body)
        if ((*inner)->kind == PTOC_TASK_LOOP)
            add_needed_slots(facts, *inner);
}

const dependence_list *signals_of(const signal_plan *plan, const ptoc_task *loop)
{
    static const dependence_list none = {0};
    const dependence_list *found = ptoc_map_get(&plan->by_loop, (const void *)&loop, sizeof(void *));
    return found ? found : &none;
}

static bool find_signals(const loop_facts *facts, const ptoc_task *loop, signal_plan *plan)
{
    bool is_ordered = loop->body.count <= MAX_ORDERED_TASKS;
    ptoc_foreach (inner, &loop->body)
        if ((*inner)->kind == PTOC_TASK_LOOP)
            is_ordered &= find_signals(facts, *inner, plan);
    touch_list touches = touches_of(facts, loop);
    size_buffers(loop, &touches);
    if (!is_ordered)
        return false;
    dependence_list *found = ptoc_new(facts->context, dependence_list);
    *ptoc_map_slot(facts->context, &plan->by_loop, (const void *)&loop, sizeof(void *)) = found;
    find_dependences(facts->context, loop, &touches, found);
    for (int i = found->count - 1; loop->meets_each_step && i >= 0; i--) {
        const dependence *d = &found->items[i];
        if (d->distance + loop->body.items[d->to]->lag > loop->body.items[d->from]->lag)
            found->items[i] = found->items[--found->count];
    }
    drop_implied(facts->context, loop, found);
    return true;
}

enum { COUNTER_LIMIT = 15 };

static bool can_queue_on(const dependence_list *all, const dependence *d, int id)
{
    int count = 0;
    for (const dependence *earlier = all->items; earlier < d; earlier++) {
        if (earlier->id != id)
            continue;
        bool keeps_order = (earlier->from - d->from) * (earlier->to - d->to) > 0;
        if (route_of(earlier) != route_of(d) || earlier->distance || d->distance || !keeps_order)
            return false;
        count++;
    }
    return count < COUNTER_LIMIT;
}

/* All signals of such a loop are awaited in the step that sends them. Those that keep their order share a flag. */
static int number_flags_of_steps(const dependence_list *all, int first_id)
{
    int next_id = first_id;
    ptoc_foreach (d, all) {
        for (d->id = first_id; !can_queue_on(all, d, d->id); d->id++)
            ;
        next_id = (int)max64(next_id, d->id + 1);
    }
    return next_id;
}

/* Signals never overtake each other along a route, so in a loop without lags they can queue on one flag. */
static int number_flags(const signal_plan *plan, const ptoc_task *loop, int next_id, int per_flag)
{
    if (loop->meets_each_step)
        return number_flags_of_steps(signals_of(plan, loop), next_id);
    bool has_lags = longest_lag_of(loop) > 0;
    for (ptoc_route route = PTOC_CUBE_TO_VECTORS; route <= PTOC_AMONG_VECTORS; route++) {
        int numbered = 0;
        ptoc_foreach (d, signals_of(plan, loop)) {
            if (route_of(d) != route)
                continue;
            next_id += has_lags || numbered++ % per_flag == 0;
            d->id = next_id - 1;
        }
    }
    ptoc_foreach (inner, &loop->body)
        if ((*inner)->kind == PTOC_TASK_LOOP)
            next_id = number_flags(plan, *inner, next_id, per_flag);
    return next_id;
}

static void note_routine(ptoc_task *task, void *user)
{
    *(bool *)user |= task->sort || task->scatter;
}

/* A sender is at most an iteration more ahead than any dependence lets it be. */
static int most_signals_ahead(const signal_plan *plan, const ptoc_task *loop)
{
    int most = 1;
    ptoc_foreach (d, signals_of(plan, loop))
        most = (int)max64(most, d->distance + 1);
    ptoc_foreach (inner, &loop->body)
        most = (*inner)->kind == PTOC_TASK_LOOP ? (int)max64(most, most_signals_ahead(plan, *inner)) : most;
    return most;
}

static bool has_meeting(const ptoc_task *loop)
{
    bool has = loop->meets_each_step;
    ptoc_foreach (inner, &loop->body)
        has = has || has_meeting(*inner);
    return has;
}

bool plan_signals(const loop_facts *facts, const ptoc_task *outermost, signal_plan *plan)
{
    bool is_ordered = find_signals(facts, outermost, plan), has_routine = false;
    ptoc_walk_tasks(&outermost->body, note_routine, &has_routine);
    enum { SAFE_PER_FLAG = 3 };
    int64_t most_per_flag = max64(COUNTER_LIMIT / most_signals_ahead(plan, outermost), SAFE_PER_FLAG);
    for (int per_flag = 1; is_ordered && per_flag <= most_per_flag; per_flag++)
        if (number_flags(plan, outermost, has_meeting(outermost) ? BARRIER_FLAGS : 0, per_flag) <=
            (has_routine ? ROUTINE_FLAG : FLAG_IDS))
            return true;
    *plan = (signal_plan){0};
    return false;
}
