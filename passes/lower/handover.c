/* Finds what the tasks of a loop need of each other, skews them, and keeps the fewest signals that order them. */
#include "passes/lower/handover.h"
#include "ir/schedule/schedule.h"
#include "passes/lower/nest.h"

#include <limits.h>

enum {
    FLAG_IDS = 11,     /* the rest belong to the all-core barrier */
    MOST_PER_FLAG = 3, /* so that its 4-bit counter cannot overflow */
    LONGEST_LAG = 5,
    MOST_TASKS = 64,
};

typedef struct {
    storage *in;
    int task, age;
    engine by;
    bool writes;
    bool is_replaced;
    extent half;
} touch;

typedef struct {
    tiler *t;
    task *loop;
    int current;
    PTOC_ARRAY(touch) touches;
} orderer;

bool runs_on(const task *job, engine which)
{
    bool runs = which == CUBE ? job->kind == TASK_CUBE : job->kind == TASK_VECTOR || job->kind == TASK_ROUTINE;
    ptoc_foreach (inner, &job->body)
        runs = runs || runs_on(*inner, which);
    return runs;
}

ptoc_route route_of(const handover *h)
{
    if (h->from_engine == CUBE)
        return PTOC_CUBE_TO_VECTORS;
    return h->to_engine == CUBE ? PTOC_VECTORS_TO_CUBE : PTOC_AMONG_VECTORS;
}

bool is_spread(const task *loop)
{
    return !loop->is_wrapper && !loop->op->block->owner && has_independent_turns(loop->op);
}

/* A nest that walks a dense tensor from its start, with the shared axis outermost, cuts it at a fixed point. */
extent half_of(const tiler *t, const nest *n, address at)
{
    /* What then stands in for the nest may be divided along another axis. */
    if (may_reduce_nothing(n))
        return NULL;
    extent share = NULL;
    int shared = shared_axis(n, &share);
    if (shared == NO_AXIS)
        return at.storage->size;
    extent stride = stride_along(&n->space, at.offset, shared), half = ptoc_mul(stride, share);
    extent within = highest_index(&n->space, without_axes(&n->space, at.offset, axis_bit(shared)));
    return is_steady(t, half) && ptoc_always_le(ptoc_add_int(within, 1), stride) ? half : NULL;
}

static bool is_made_from(const node *each, const node *source, int depth)
{
    enum { DEEPEST = 6 };
    bool is_found = each == source;
    for (int i = 0; !is_found && depth < DEEPEST && i < MOST_OPERANDS && each->is.operands[i]; i++)
        is_found = is_made_from(each->is.operands[i], source, depth + 1);
    return is_found;
}

bool is_replaced(const nest *n, address at)
{
    ptoc_foreach (store, &n->stores)
        ptoc_foreach (each, &n->nodes)
            if (!n->inner && at.age == 1 && store->to.storage == at.storage && !store->to.age &&
                store->to.offset == at.offset && (*each)->is.from.storage == at.storage && (*each)->is.from.age == 1 &&
                (*each)->is.from.offset == at.offset && is_made_from(store->value, *each, 0))
                return true;
    return false;
}

static void note_touch(const task *by, address at, bool writes, void *user)
{
    orderer *o = user;
    bool is_cube = by->kind == TASK_CUBE;
    ptoc_push(o->t->context, &o->touches,
              (touch){at.storage, o->current, (int)at.age, is_cube ? CUBE : VECTORS, writes,
                      by->nest && is_replaced(by->nest, at), by->nest ? half_of(o->t, by->nest, at) : NULL});
}

static bool is_own_ring(const orderer *o, const touch *x)
{
    return x->in->loop == o->loop;
}

/* The fewest turns after which `later` meets what `first` touched, or -1 if it need not wait for it. */
static int distance_between(const orderer *o, const touch *first, const touch *later)
{
    int soonest = first->task < later->task ? 0 : 1;
    if (first->in != later->in || (!first->writes && !later->writes))
        return -1;
    /* An inner loop orders itself, and the turns that collect a value write different parts of it. */
    if (!is_own_ring(o, first))
        return first->task == later->task || (soonest && o->loop->is_wrapper) ? -1 : soonest;
    int distance = later->age - first->age;
    while (distance < soonest)
        distance += first->in->slots;
    return distance;
}

/* Whether `later` must follow `first` however long the rings are. */
static bool depends(const orderer *o, const touch *first, const touch *later)
{
    return distance_between(o, first, later) >= 0 &&
           (!is_own_ring(o, first) || (first->writes && (later->age > first->age || first->task < later->task)));
}

/* A task runs a turn behind what the other engine gives it, unless the two are in one recurrence. */
static void choose_lags(orderer *o, int lead)
{
    int count = o->loop->body.count, *lags = o->loop->order->lags;
    uint64_t reaches[MOST_TASKS] = {0};
    ptoc_foreach (first, &o->touches)
        ptoc_foreach (later, &o->touches)
            reaches[first->task] |= (uint64_t)depends(o, first, later) << later->task;
    for (int via = 0; via < count; via++)
        for (int i = 0; i < count; i++)
            reaches[i] |= (reaches[i] >> via & 1) ? reaches[via] : 0;

    for (bool changed = true; changed;) {
        changed = false;
        ptoc_foreach (first, &o->touches) {
            ptoc_foreach (later, &o->touches) {
                bool can_lag =
                    first->by != later->by && !(reaches[later->task] >> first->task & 1) && first->task != later->task;
                int lag = (int)least(lags[first->task] + (can_lag ? lead : 0), LONGEST_LAG);
                if (depends(o, first, later) && lag > lags[later->task]) {
                    lags[later->task] = lag;
                    o->loop->order->longest_lag = (int)most(o->loop->order->longest_lag, lag);
                    changed = true;
                }
            }
        }
    }
}

/* A slot is not written again before its last reader has run, and a turn more where that is the other engine. */
static void size_rings(const orderer *o)
{
    const int *lags = o->loop->order->lags;
    ptoc_foreach (writer, &o->touches) {
        ptoc_foreach (other, &o->touches) {
            if (writer->writes && writer->in == other->in && is_own_ring(o, writer)) {
                bool has_slack = writer->by != other->by && !o->loop->is_wrapper;
                int span = lags[other->task] + other->age - lags[writer->task];
                if (!other->is_replaced)
                    writer->in->slots = (int)most(writer->in->slots, most(span, other->age) + 1 + has_slack);
            }
        }
    }
}

static void add_handover(const orderer *o, handover wanted)
{
    ptoc_foreach (h, &o->loop->order->handovers) {
        if (h->from == wanted.from && h->to == wanted.to && h->from_engine == wanted.from_engine &&
            h->to_engine == wanted.to_engine) {
            h->distance = (int)least(h->distance, wanted.distance);
            return;
        }
    }
    ptoc_push(o->t->context, &o->loop->order->handovers, wanted);
}

/* Within one core, `sync` orders what is stored and loaded again. */
static void find_handovers(const orderer *o)
{
    ptoc_foreach (first, &o->touches) {
        ptoc_foreach (later, &o->touches) {
            int distance = distance_between(o, first, later);
            bool is_same_core =
                first->by == later->by && (first->by == CUBE || (first->half && first->half == later->half));
            bool is_within_inner_loop = first->task == later->task && !is_own_ring(o, first);
            if (distance >= 0 && !is_same_core && !is_within_inner_loop)
                add_handover(o, (handover){first->task, later->task, first->by, later->by, distance, 0});
        }
    }
}

/* After how many turns task `later` surely follows `first` on one engine, skewed or, at a loop's ends, not. */
static int turns_until(const loop_order *order, int first, int later)
{
    return (first <= later ? 0 : 1) + (int)most(order->lags[first] - order->lags[later], 0);
}

static bool is_implied(ptoc_context *context, const loop_order *order, int which)
{
    const handover *all = order->handovers.items, *goal = &all[which];
    int count = order->handovers.count;
    /* For each handover, the fewest turns after which its receiver knows that the goal's sender has finished. */
    int *known = ptoc_new_array(context, int, count);
    for (int i = 0; i < count; i++) {
        bool follows = i != which && all[i].from_engine == goal->from_engine;
        known[i] = follows ? turns_until(order, goal->from, all[i].from) + all[i].distance : INT_MAX;
    }
    for (bool changed = true; changed;) {
        changed = false;
        for (int i = 0; i < count; i++) {
            if (known[i] > goal->distance)
                continue;
            if (all[i].to_engine == goal->to_engine &&
                known[i] + turns_until(order, all[i].to, goal->to) <= goal->distance)
                return true;
            for (int next = 0; next < count; next++) {
                int turns = known[i] + turns_until(order, all[i].to, all[next].from) + all[next].distance;
                if (next != which && all[next].from_engine == all[i].to_engine && turns < known[next]) {
                    known[next] = turns;
                    changed = true;
                }
            }
        }
    }
    return false;
}

static void drop_implied(ptoc_context *context, loop_order *order)
{
    for (int i = order->handovers.count - 1; i >= 0; i--)
        if (is_implied(context, order, i))
            order->handovers.items[i] = order->handovers.items[--order->handovers.count];
}

bool is_flat(const task *loop)
{
    ptoc_foreach (inner, &loop->body)
        if ((*inner)->kind == TASK_LOOP)
            return false;
    return true;
}

/* With `overlaps` false, only the rings are sized. */
static bool order_loop(tiler *t, task *loop, bool overlaps)
{
    static const int64_t leads[] = {0, 1, 2};
    orderer o = {.t = t, .loop = loop};
    loop->order = ptoc_new(t->context, loop_order);
    loop->order->lags = ptoc_new_array(t->context, int, loop->body.count);
    bool is_ordered = loop->body.count <= MOST_TASKS;
    for (; o.current < loop->body.count; o.current++) {
        task *inner = loop->body.items[o.current];
        visit_accesses(inner, note_touch, &o);
        if (inner->kind == TASK_LOOP)
            is_ordered &= order_loop(t, inner, overlaps);
    }
    if (is_flat(loop) && runs_on(loop, CUBE) && runs_on(loop, VECTORS) && !loop->is_wrapper) {
        ptoc_choice *lead = ptoc_choice_of(t->context, t->options->schedule, loop->name, "lead");
        if (overlaps && is_ordered)
            choose_lags(&o, (int)ptoc_choose(t->context, t->options->schedule, loop->name, "lead", 1, PTOC_COUNT(leads),
                                             leads));
        if (!overlaps)
            ptoc_replace_choice(lead, 0, "the loop has more cross-core dependences than the chip has flags");
        else if (lead->value && !loop->order->longest_lag)
            ptoc_cap_choice(lead, 0, "the cube and the vector cores each wait for the other's last result");
    }
    size_rings(&o);
    if (overlaps && is_ordered) {
        find_handovers(&o);
        drop_implied(t->context, loop->order);
    }
    return is_ordered;
}

/* Handovers that remain never overtake each other along a route, so where none is skewed they can queue on one flag. */
static int number_flags(const task *loop, int next_id, int per_flag)
{
    for (ptoc_route route = PTOC_CUBE_TO_VECTORS; route <= PTOC_AMONG_VECTORS; route++) {
        int numbered = 0;
        ptoc_foreach (h, &loop->order->handovers) {
            if (route_of(h) != route)
                continue;
            next_id += loop->order->longest_lag || numbered++ % per_flag == 0;
            h->id = next_id - 1;
        }
    }
    ptoc_foreach (inner, &loop->body)
        if ((*inner)->kind == TASK_LOOP)
            next_id = number_flags(*inner, next_id, per_flag);
    return next_id;
}

bool order_loops(tiler *t, task *outermost)
{
    bool is_ordered = !t->options->cautious && order_loop(t, outermost, true);
    for (int per_flag = 1; is_ordered && per_flag <= MOST_PER_FLAG; per_flag++)
        if (number_flags(outermost, 0, per_flag) <= FLAG_IDS)
            return true;
    order_loop(t, outermost, false);
    return false;
}
