/* Joins a loop with the one inside it, so that the engines need not run dry between two sweeps.
 *
 * The nests that start a sweep's states, and those that finish them, move into the inner loop. It gets one more turn
 * at the start of each sweep, in which only the former run; the latter run in a sweep's last turn. The sweeps of a
 * group then follow each other as the turns of one loop, and are skewed as such. */
#include "passes/lower/handover.h"
#include "passes/lower/nest.h"

typedef struct {
    const task *outer, *inner;
    bool is_before; /* the inner loop */
    bool can_move;
    int64_t state_bytes;
} survey;

/* The outer loop's rings turn at another pace. Of the inner one's, only the states may be touched from outside. */
static void check_access(const task *by, address at, bool writes, void *user)
{
    (void)by;
    survey *s = user;
    bool is_state = at.storage->loop == s->inner && at.age == 1;
    if (is_state && writes)
        s->state_bytes += least(at.storage->size->max, INT32_MAX) * ptoc_dtype_bytes(at.storage->dtype);
    s->can_move &= at.storage->loop ? is_state && writes == s->is_before : !(writes && s->is_before);
}

static void check_inner_access(const task *by, address at, bool writes, void *user)
{
    (void)by;
    (void)writes;
    survey *s = user;
    s->can_move &= at.storage->loop != s->outer;
}

static task *joinable_inner_loop(const tiler *t, const task *outer)
{
    task *inner = NULL;
    ptoc_foreach (each, &outer->body)
        inner = !inner && (*each)->kind == TASK_LOOP ? *each : inner;
    if (!inner || !is_flat(inner) || !runs_on(inner, CUBE) || !runs_on(inner, VECTORS) ||
        recurs_through_cube(t, inner->op))
        return NULL;
    survey s = {outer, inner, .is_before = true, .can_move = true};
    ptoc_foreach (each, &outer->body) {
        s.is_before &= *each != inner;
        s.can_move &= *each == inner || (*each)->kind == TASK_LET || (*each)->nest;
        visit_accesses(*each, *each == inner ? check_inner_access : check_access, &s);
    }
    /* States that must go through memory need buffers in every nest, and too little would be left for each. */
    return s.can_move && s.state_bytes / t->chip->vectors_per_group <= ptoc_resident_bytes(t->chip) ? inner : NULL;
}

/* What the last turn left, or the first will find, is now that of the nest's own turn. */
static void make_current(nest *n)
{
    ptoc_foreach (each, &n->nodes)
        (*each)->is.from.age = 0;
    ptoc_foreach (store, &n->stores)
        store->to.age = 0;
}

typedef struct {
    const nest *starter;
    bool found;
} writer_search;

static void note_write(const task *by, address at, bool writes, void *user)
{
    (void)by;
    writer_search *search = user;
    ptoc_foreach (store, &search->starter->stores)
        search->found |= writes && store->to.storage == at.storage;
}

/* Right after what writes those states in the other turns. It then runs as far behind, and their rings stay short. */
static void insert_starter(ptoc_context *context, task_list *body, task *starter)
{
    ptoc_push(context, body, starter);
    for (int i = body->count - 1; i > 0; i--) {
        writer_search search = {starter->nest};
        visit_accesses(body->items[i - 1], note_write, &search);
        if (search.found)
            break;
        body->items[i] = body->items[i - 1];
        body->items[i - 1] = starter;
    }
}

void join_loops(tiler *t, task *outer)
{
    bool has_several_rounds = is_spread(outer) && ptoc_sub(outer->op->limit, outer->op->extent)->max > t->chip->groups;
    task *inner = has_several_rounds && !t->options->cautious ? joinable_inner_loop(t, outer) : NULL;
    if (!inner)
        return;
    task_list kept = {0};
    bool is_before = true;
    ptoc_foreach (each, &outer->body) {
        task *job = *each;
        is_before &= job != inner;
        if (!job->nest) {
            ptoc_push(t->context, &kept, job);
            continue;
        }
        make_current(job->nest);
        job->runs = is_before ? BEFORE_SWEEP : AFTER_SWEEP;
        if (is_before)
            insert_starter(t->context, &inner->body, job);
        else
            ptoc_push(t->context, &inner->body, job);
    }
    outer->body = kept;
    outer->joined = inner;
}
