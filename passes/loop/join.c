/* Joins a distributed loop with the one inside it, so that the engines need not run dry between two runs of that one.
 *
 * The nests that start the inner loop's states, and those that finish them, move into it as its prologue and epilogue.
 * Each run of it gets one more iteration at its start, in which only the prologue runs; the epilogue runs in the last.
 * All runs on a group then follow each other as the iterations of one loop, and are pipelined as such. */
#include "passes/analysis/loop_facts.h"
#include "passes/analysis/placement.h"
#include "passes/passes.h"

typedef struct {
    const ptoc_task *outer, *inner;
    bool is_before; /* the inner loop */
    bool can_move;
    int64_t state_bytes;
} survey;

/* The outer loop's buffers iteration at another pace. Of the inner one's, only the states may be touched from outside.
 */
static void check_access(const ptoc_task *by, ptoc_address at, bool writes, void *user)
{
    (void)by;
    survey *s = user;
    bool is_state = at.buffer->loop == s->inner && at.age == 1;
    if (is_state && writes)
        s->state_bytes += min64(at.buffer->size->max, INT32_MAX) * ptoc_dtype_bytes(at.buffer->dtype);
    s->can_move &= at.buffer->loop ? is_state && writes == s->is_before : !(writes && s->is_before);
}

static void check_inner_access(const ptoc_task *by, ptoc_address at, bool writes, void *user)
{
    (void)by;
    (void)writes;
    survey *s = user;
    s->can_move &= at.buffer->loop != s->outer;
}

static ptoc_task *joinable_inner_loop(ptoc_context *context, const ptoc_task *outer, int64_t *state_bytes)
{
    ptoc_task *inner = inner_loop_of(outer);
    if (!inner || inner_loop_of(inner) || !runs_on(inner, CUBE) || !runs_on(inner, VECTORS) ||
        recurs_through_cube(context, inner))
        return NULL;
    survey s = {outer, inner, .is_before = true, .can_move = true};
    ptoc_foreach (each, &outer->body) {
        s.is_before &= *each != inner;
        s.can_move &= *each == inner || defines_symbol(*each) || vector_nest_of(*each);
        ptoc_visit_accesses(*each, *each == inner ? check_inner_access : check_access, &s);
    }
    *state_bytes = s.state_bytes;
    return s.can_move ? inner : NULL;
}

/* What the last iteration left, or the first will find, is now that of the nest's own iteration. */
static void make_current(ptoc_nest *n)
{
    ptoc_foreach (each, &n->nodes)
        (*each)->is.from.age = 0;
    ptoc_foreach (store, &n->stores)
        store->to.age = 0;
}

typedef struct {
    const ptoc_nest *starter;
    bool found;
} writer_search;

static void note_write(const ptoc_task *by, ptoc_address at, bool writes, void *user)
{
    (void)by;
    writer_search *search = user;
    ptoc_foreach (store, &search->starter->stores)
        search->found |= writes && store->to.buffer == at.buffer;
}

/* Right after what writes those states in the other iterations. It then runs as far behind, and their buffers stay
 * short. */
static void insert_starter(ptoc_context *context, ptoc_tasks *body, ptoc_task *starter)
{
    ptoc_push(context, body, starter);
    for (int i = body->count - 1; i > 0; i--) {
        writer_search search = {starter->nest};
        ptoc_visit_accesses(body->items[i - 1], note_write, &search);
        if (search.found)
            break;
        body->items[i] = body->items[i - 1];
        body->items[i - 1] = starter;
    }
}

static void join(ptoc_context *context, ptoc_task *outer, ptoc_task *inner)
{
    ptoc_tasks kept = {0};
    bool is_before = true;
    ptoc_foreach (each, &outer->body) {
        ptoc_task *task = *each;
        is_before &= task != inner;
        if (!task->nest) {
            ptoc_push(context, &kept, task);
            continue;
        }
        make_current(task->nest);
        task->section = is_before ? PTOC_PROLOGUE : PTOC_EPILOGUE;
        if (is_before)
            insert_starter(context, &inner->body, task);
        else
            ptoc_push(context, &inner->body, task);
    }
    outer->body = kept;
    outer->is_joined = true;
}

typedef struct {
    const ptoc_module *module;
    const ptoc_options *options;
} joiner;

static void try_joining(ptoc_task *outer, void *user)
{
    static const int64_t switches[] = {0, 1};
    const joiner *j = user;
    ptoc_context *scratch = j->module->scratch;
    const ptoc_chip *chip = j->options->chip;
    if (!outer->is_distributed || outer->is_joined || outer->is_pipelined ||
        ptoc_sub(outer->limit, outer->value)->max <= chip->groups)
        return;
    int64_t state_bytes = 0;
    ptoc_task *inner = joinable_inner_loop(scratch, outer, &state_bytes);
    /* States that must go through memory need buffers in every nest, and too little would be left for each. */
    bool fits = state_bytes / chip->vectors_per_group <= resident_bytes(chip);
    if (inner && fits &&
        ptoc_choose(scratch, j->options->schedule, outer->name, "join", 1, PTOC_COUNT(switches), switches))
        join(j->module->context, outer, inner);
}

static bool run(ptoc_module *module, const ptoc_options *options)
{
    if (!options->cautious)
        ptoc_walk_launches(&module->loops->tasks, try_joining, &(joiner){module, options});
    return true;
}

const ptoc_pass ptoc_pass_join_loops = {
    .name = "join-loops",
    .summary = "Make one pipeline of all the runs of an inner loop on a group",
    .level = PTOC_LEVEL_LOOP,
    .run = run,
};
