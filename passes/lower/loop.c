/* Writes a loop as one kernel. Its turns are dealt to the groups if they are independent; else one group runs it. */
#include "passes/lower/direct.h"
#include "passes/lower/handover.h"
#include "passes/lower/product.h"
#include "passes/lower/resident.h"
#include "passes/lower/routine.h"

#include <string.h>

/* One engine's program. */
typedef struct {
    tiler *t;
    ptoc_emitter e;
    engine engine;
    bool takes_strict_turns;
} loop_writer;

static void write_loop(loop_writer *w, task *loop);

static void emit_signal(loop_writer *w, ptoc_step_kind kind, ptoc_route route, int id)
{
    ptoc_step *step = ptoc_emit_step(&w->e, kind);
    step->route = route;
    step->value = tiler_int(w->t, id);
    /* A task's stores come after its loads, and `sync` puts a vector core's signal after its arithmetic. */
    step->pipe = kind == PTOC_STEP_AWAIT ? PTOC_PIPE_S : w->engine == CUBE ? PTOC_PIPE_FIX : PTOC_PIPE_MTE3;
}

static void emit_group_barrier(loop_writer *w)
{
    emit_signal(w, w->engine == CUBE ? PTOC_STEP_AWAIT : PTOC_STEP_SIGNAL, PTOC_VECTORS_TO_CUBE, 0);
    emit_signal(w, w->engine == CUBE ? PTOC_STEP_SIGNAL : PTOC_STEP_AWAIT, PTOC_CUBE_TO_VECTORS, 1);
}

/* The first turns have no earlier ones to wait for, and the last none to release. */
static void settle_distances(loop_writer *w, const task *loop, ptoc_step_kind kind)
{
    ptoc_foreach (h, &loop->order->handovers)
        for (int i = 0; i < h->distance && (kind == PTOC_STEP_SIGNAL ? h->from_engine : h->to_engine) == w->engine; i++)
            emit_signal(w, kind, route_of(h), h->id);
    ptoc_foreach (inner, &loop->body)
        if ((*inner)->kind == TASK_LOOP)
            settle_distances(w, *inner, kind);
}

/* An inner loop's rings go on turning from one run of it to the next. */
static void declare_counters(loop_writer *w, task *loop)
{
    ptoc_foreach (each, &loop->body) {
        task *inner = *each;
        if (inner->kind != TASK_LOOP || loop->joined)
            continue;
        inner->turn = new_variable(&w->e, "turns_done", tiler_int(w->t, 0), INT32_MAX);
        declare_counters(w, inner);
    }
}

static void define(loop_writer *w, const ptoc_symbol *symbol, extent value)
{
    bind_symbol(w->t, symbol, ptoc_emit_let_within(&w->e, symbol->name, value, symbol->min, symbol->max));
}

static extent value_of_let(loop_writer *w, const task *let)
{
    const ptoc_op *op = let->op;
    if (op->kind == PTOC_OP_LET)
        return resolve(w->t, op->extent);
    extent read = read_integer_at(w->t, &w->e, op->symbol->name, let->read_from);
    return ptoc_min_int(ptoc_max_int(read, op->symbol->min), op->symbol->max);
}

/* A run of a loop on one group. */
typedef struct run {
    extent first, stride, turns, done_before;
    task *outer;              /* if it is all the sweeps of a joined loop, */
    const struct run *sweeps; /* and that loop's run */
} run;

static void define_turn(loop_writer *w, const task *loop, extent position)
{
    if (!loop->is_wrapper)
        define(w, loop->op->symbol, position);
    ptoc_foreach (each, &loop->body)
        if ((*each)->kind == TASK_LET)
            define(w, (*each)->op->symbol, value_of_let(w, *each));
}

static void enter_turn(loop_writer *w, task *loop, const run *r, extent turn)
{
    loop->turn = ptoc_add(r->done_before, turn);
    define_turn(w, loop, ptoc_add(r->first, ptoc_mul(turn, r->stride)));
}

/* Where some tasks have got to in a joined loop. Turn 0 of a sweep comes before the first of the loop's own. */
typedef struct {
    extent sweep, turn; /* variables */
    extent turns;       /* of this sweep, without that one */
} cursor;

static extent turns_of_sweep(loop_writer *w, const task *loop)
{
    extent turns = resolve(w->t, ptoc_sub(loop->op->limit, loop->op->extent));
    return ptoc_emit_let(&w->e, "sweep_turns", ptoc_max_int(turns, 0));
}

static cursor enter_sweep(loop_writer *w, const task *loop, const run *r, ptoc_step *steps)
{
    ptoc_emitter before = ptoc_emitter_before(w->t->module, steps);
    extent zero = tiler_int(w->t, 0), longest = ptoc_sub(loop->op->limit, loop->op->extent);
    cursor at = {new_variable(&before, "sweep", zero, r->sweeps->turns->max),
                 new_variable(&before, "within", zero, longest->max)};
    enter_turn(w, r->outer, r->sweeps, at.sweep);
    at.turns = turns_of_sweep(w, loop);
    return at;
}

static void advance(loop_writer *w, const cursor *at)
{
    ptoc_emit_if(&w->e, at->turn, PTOC_IS_LESS, at->turns);
    assign(&w->e, at->turn, ptoc_add_int(at->turn, 1));
    ptoc_emit_else(&w->e);
    assign(&w->e, at->turn, tiler_int(w->t, 0));
    assign(&w->e, at->sweep, ptoc_add_int(at->sweep, 1));
    ptoc_emit_end(&w->e);
}

static void begin_occasion(loop_writer *w, task *loop, const task *job, const cursor *at)
{
    extent zero = tiler_int(w->t, 0);
    if (job->runs != WITHIN_SWEEP) {
        ptoc_emit_if(&w->e, at->turn, PTOC_IS_EQUAL, job->runs == BEFORE_SWEEP ? zero : at->turns);
        return;
    }
    ptoc_emit_if(&w->e, zero, PTOC_IS_LESS, at->turn);
    define_turn(w, loop, ptoc_add(resolve(w->t, loop->op->extent), ptoc_add_int(at->turn, -1)));
}

/* In a joined loop the signals pass in every turn, whether the task runs or not. */
static void write_task(loop_writer *w, task *loop, int index, const team *cores, const cursor *at)
{
    task *job = loop->body.items[index];
    ptoc_foreach (h, &loop->order->handovers)
        if (h->to == index && h->to_engine == w->engine)
            emit_signal(w, PTOC_STEP_AWAIT, route_of(h), h->id);
    if (job->kind == TASK_LOOP) {
        write_loop(w, job);
    } else if (runs_on(job, w->engine)) {
        if (at)
            begin_occasion(w, loop, job, at);
        (job->product ? write_product : job->routine ? write_routine : write_nest)(w->t, &w->e, job, cores);
        end_if(&w->e, at != NULL);
    }
    ptoc_foreach (h, &loop->order->handovers)
        if (h->from == index && h->from_engine == w->engine)
            emit_signal(w, PTOC_STEP_SIGNAL, route_of(h), h->id);
    if (w->takes_strict_turns && job->kind != TASK_LOOP)
        emit_group_barrier(w);
}

static bool takes_part(const loop_writer *w, const task *job)
{
    /* A loop's counter is kept by both engines, since either may use its results. */
    return job->kind == TASK_LOOP || runs_on(job, w->engine) || (w->takes_strict_turns && job->kind != TASK_LET);
}

/* `steps` is the loop whose body this is; NULL for a wrapper. */
static void write_step(loop_writer *w, task *loop, const run *r, ptoc_step *steps, extent step)
{
    const loop_order *order = loop->order;
    const team *teams = teams_of(w->t, loop, w->engine);
    for (int i = 0; i < loop->body.count;) {
        if (!takes_part(w, loop->body.items[i])) {
            i++;
            continue;
        }
        int lag = order->lags[i];
        extent turn = ptoc_add_int(step, -lag);
        bool has_begun = begin_if(&w->e, tiler_int(w->t, lag), PTOC_IS_LESS_EQUAL, step);
        bool is_unfinished = lag < order->longest_lag && begin_if(&w->e, turn, PTOC_IS_LESS, r->turns);
        turn = lag ? ptoc_emit_let_within(&w->e, "turn", turn, 0, INT64_MAX) : turn;
        cursor at = {0};
        if (r->outer) {
            at = enter_sweep(w, loop, r, steps);
            loop->turn = turn;
        } else {
            enter_turn(w, loop, r, turn);
        }
        for (; i < loop->body.count && (order->lags[i] == lag || !takes_part(w, loop->body.items[i])); i++)
            if (takes_part(w, loop->body.items[i]))
                write_task(w, loop, i, &teams[i], r->outer ? &at : NULL);
        if (r->outer)
            advance(w, &at);
        end_if(&w->e, is_unfinished);
        end_if(&w->e, has_begun);
    }
}

static void write_steps(loop_writer *w, task *loop, const run *r)
{
    int lag = loop->order->longest_lag;
    if (lag)
        ptoc_emit_comment(&w->e, "Later work runs up to %d turns behind, so that neither engine waits for the other.",
                          lag);
    extent step = ptoc_emit_for(&w->e, "step", tiler_int(w->t, 0), ptoc_add_int(r->turns, lag), tiler_int(w->t, 1));
    write_step(w, loop, r, w->e.block->owner, step);
    ptoc_emit_end(&w->e);
}

static void write_joined(loop_writer *w, task *outer, const run *sweeps)
{
    extent zero = tiler_int(w->t, 0), one = tiler_int(w->t, 1);
    ptoc_emit_comment(&w->e, "All sweeps run as one loop. Each has a turn more, in which its states are set.");
    run all = {.turns = new_variable(&w->e, "all_turns", zero, INT32_MAX), .outer = outer, .sweeps = sweeps};
    enter_turn(w, outer, sweeps, ptoc_emit_for(&w->e, "sweep", zero, sweeps->turns, one));
    assign(&w->e, all.turns, ptoc_add(all.turns, ptoc_add_int(turns_of_sweep(w, outer->joined), 1)));
    ptoc_emit_end(&w->e);
    write_steps(w, outer->joined, &all);
}

static void write_loop(loop_writer *w, task *loop)
{
    tiler *t = w->t;
    const ptoc_op *op = loop->op;
    extent zero = tiler_int(t, 0), one = tiler_int(t, 1);
    run r = {zero, one, one, loop->turn};
    w->e.location = op->location;
    if (loop->is_wrapper) {
        write_step(w, loop, &r, NULL, zero);
        return;
    }
    r.first = resolve(t, op->extent);
    if (is_spread(loop)) {
        team groups = whole_launch(t, true);
        r.first = ptoc_add(r.first, groups.index);
        r.stride = groups.count;
    }
    r.first = ptoc_emit_let(&w->e, "first", r.first);
    r.turns = ptoc_emit_let(&w->e, "turns",
                            ptoc_max_int(ptoc_ceil_div(ptoc_sub(resolve(t, op->limit), r.first), r.stride), 0));
    if (loop->joined)
        write_joined(w, loop, &r);
    else if (r.turns->max > 0 && (runs_on(loop, w->engine) || w->takes_strict_turns || !is_flat(loop)))
        write_steps(w, loop, &r);

    loop->turn = r.done_before;
    if (ptoc_as_symbol(loop->turn))
        assign(&w->e, loop->turn, ptoc_add(loop->turn, r.turns));
}

static void write_program(loop_writer w, task *loop)
{
    tiler *t = w.t;
    if (!runs_on(loop, w.engine) && !w.takes_strict_turns)
        return;
    /* Under one launch for the whole chain there may be more groups than this loop asked for. */
    bool opened = !is_spread(loop) && begin_if(&w.e, whole_launch(t, true).index, PTOC_IS_EQUAL, tiler_int(t, 0));
    loop->turn = tiler_int(t, 0);
    declare_counters(&w, loop);
    settle_distances(&w, loop, PTOC_STEP_SIGNAL);
    write_loop(&w, loop);
    settle_distances(&w, loop, PTOC_STEP_AWAIT);
    end_if(&w.e, opened);
}

/* `last` is NULL to drop them all. */
static void drop_steps_after(ptoc_steps *block, ptoc_step *last)
{
    *(last ? &last->next : &block->first) = NULL;
    block->last = last;
}

void launch_loop(tiler *t, ptoc_emitter *host, task *loop)
{
    ptoc_kernel *kernel = add_launch(t, host, loop, "");
    const ptoc_op *op = loop->op;
    extent turns = is_spread(loop) ? resolve(t, ptoc_sub(op->limit, op->extent)) : tiler_int(t, 1);
    kernel->groups = ptoc_min(kernel->groups, ptoc_max_int(turns, 1));
    kernel->writes_overlap = true;
    join_loops(t, loop);
    bool takes_strict_turns = !order_loops(t, loop);
    loop_writer cube = {t, {t->module, &kernel->cube, NULL, op->location}, CUBE, takes_strict_turns};
    loop_writer vectors = {t, {t->module, &kernel->vector, NULL, op->location}, VECTORS, takes_strict_turns};
    storage_list residents = {0};
    if (!takes_strict_turns) {
        choose_direct_rings(t, loop, &cube.e, &vectors.e);
        residents = choose_resident_rings(t, loop);
    }
    write_program(cube, loop);
    ptoc_step *last_claim = kernel->vector.last;
    do {
        drop_steps_after(&kernel->vector, last_claim);
        claim_resident_rings(&residents, &vectors.e);
        write_program(vectors, loop);
    } while (evict_misfits(t, &residents));
    memset(t->ring_bytes, 0, sizeof t->ring_bytes);
}
