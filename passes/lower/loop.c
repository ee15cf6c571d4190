/* Writes a loop as one kernel. Its iterations go to all groups if it is distributed; else one group runs it. */
#include "passes/analysis/dependences.h"
#include "passes/lower/cube/cube.h"
#include "passes/lower/lower.h"
#include "passes/lower/scatter/scatter.h"

#include <string.h>

/* One engine's program. */
typedef struct {
    tiler *t;
    ptoc_emitter e;
    engine engine;
    bool is_lockstep;
    const signal_plan *signals;
    extent promised_run; /* of the outermost loop, if that is parallel */
    const ptoc_task *outermost;
    extent iterations; /* of that loop, on this group */
} loop_writer;

static void write_loop(loop_writer *w, ptoc_task *loop);

/* In a single launch the next kernel waits for this one's last signal. So one that nothing needs is not sent. */
static bool is_sent_only_if_needed(const loop_writer *w, const ptoc_task *loop, const dependence *d)
{
    bool is_alone = w->t->options->single_launch && loop == w->outermost && loop->symbol && !loop->is_joined;
    ptoc_foreach (other, signals_of(w->signals, loop))
        is_alone &= other == d || other->id != d->id;
    return is_alone && d->distance;
}

static void write_signal(loop_writer *w, const ptoc_task *loop, const dependence *d, ptoc_step_kind kind)
{
    bool opened = false;
    if (is_sent_only_if_needed(w, loop, d)) {
        extent iteration = iteration_of(w->t, loop);
        opened = kind == PTOC_STEP_AWAIT
                     ? begin_if(&w->e, tiler_int(w->t, d->distance), PTOC_IS_LESS_EQUAL, iteration)
                     : begin_if(&w->e, ptoc_add_int(iteration, d->distance), PTOC_IS_LESS, w->iterations);
    }
    emit_signal(&w->e, w->engine, kind, route_of(d), d->id);
    end_if(&w->e, opened);
}

/* The first iterations have no earlier ones to wait for, and the last none to release. */
static void settle_distances(loop_writer *w, const ptoc_task *loop, ptoc_step_kind kind)
{
    ptoc_foreach (d, signals_of(w->signals, loop)) {
        bool is_own = (kind == PTOC_STEP_SIGNAL ? d->from_engine : d->to_engine) == w->engine;
        for (int i = 0; i < d->distance && is_own && !is_sent_only_if_needed(w, loop, d); i++)
            emit_signal(&w->e, w->engine, kind, route_of(d), d->id);
    }
    ptoc_foreach (inner, &loop->body)
        if ((*inner)->kind == PTOC_TASK_LOOP)
            settle_distances(w, *inner, kind);
}

/* An inner loop's buffers go on turning from one run of it to the next. */
static void declare_counters(loop_writer *w, ptoc_task *loop)
{
    ptoc_foreach (each, &loop->body) {
        ptoc_task *inner = *each;
        if (inner->kind != PTOC_TASK_LOOP || loop->is_joined)
            continue;
        set_iteration(w->t, inner, new_variable(&w->e, "iterations_done", tiler_int(w->t, 0), INT32_MAX));
        declare_counters(w, inner);
    }
}

static void define(loop_writer *w, const ptoc_symbol *symbol, extent value)
{
    bind_symbol(w->t, symbol, ptoc_emit_let_within(&w->e, symbol->name, value, symbol->min, symbol->max));
}

/* A run of a loop on one group. */
typedef struct run {
    extent first, stride, iterations, done_before;
    ptoc_task *outer;            /* if it is all the inner runs of a joined loop, */
    const struct run *outer_run; /* and that loop's run */
} run;

static void define_iteration(loop_writer *w, const ptoc_task *loop, extent position)
{
    if (loop->symbol)
        define(w, loop->symbol, position);
    if (loop->is_parallel)
        promise_iteration(w->t, &w->e, loop, w->promised_run, resolve(w->t, ptoc_of(w->t->context, loop->symbol)));
    ptoc_foreach (each, &loop->body)
        if (defines_symbol(*each))
            define(w, (*each)->symbol, value_of_symbol(w->t, &w->e, *each));
}

static void enter_iteration(loop_writer *w, ptoc_task *loop, const run *r, extent iteration)
{
    set_iteration(w->t, loop, ptoc_add(r->done_before, iteration));
    define_iteration(w, loop, ptoc_add(r->first, ptoc_mul(iteration, r->stride)));
}

/* Where some tasks have got to in a joined loop. Iteration 0 of a run comes before the first of the loop's own. */
typedef struct {
    extent outer, iteration; /* variables */
    extent iterations;       /* of this run, without that one */
} cursor;

static extent inner_iterations(loop_writer *w, const ptoc_task *loop)
{
    extent iterations = resolve(w->t, ptoc_sub(loop->limit, loop->value));
    return ptoc_emit_let(&w->e, "inner_iterations", ptoc_max_int(iterations, 0));
}

static cursor enter_inner_run(loop_writer *w, const ptoc_task *loop, const run *r, ptoc_step *steps)
{
    ptoc_emitter before = ptoc_emitter_before(w->t->module, steps);
    extent zero = tiler_int(w->t, 0), longest = ptoc_sub(loop->limit, loop->value);
    cursor at = {new_variable(&before, "outer", zero, r->outer_run->iterations->max),
                 new_variable(&before, "within", zero, longest->max)};
    enter_iteration(w, r->outer, r->outer_run, at.outer);
    at.iterations = inner_iterations(w, loop);
    return at;
}

static void advance(loop_writer *w, const cursor *at)
{
    ptoc_emit_if(&w->e, at->iteration, PTOC_IS_LESS, at->iterations);
    assign(&w->e, at->iteration, ptoc_add_int(at->iteration, 1));
    ptoc_emit_else(&w->e);
    assign(&w->e, at->iteration, tiler_int(w->t, 0));
    assign(&w->e, at->outer, ptoc_add_int(at->outer, 1));
    ptoc_emit_end(&w->e);
}

static void begin_section(loop_writer *w, ptoc_task *loop, const ptoc_task *task, const cursor *at)
{
    extent zero = tiler_int(w->t, 0);
    if (task->section != PTOC_BODY) {
        ptoc_emit_if(&w->e, at->iteration, PTOC_IS_EQUAL, task->section == PTOC_PROLOGUE ? zero : at->iterations);
        return;
    }
    ptoc_emit_if(&w->e, zero, PTOC_IS_LESS, at->iteration);
    define_iteration(w, loop, ptoc_add(resolve(w->t, loop->value), ptoc_add_int(at->iteration, -1)));
}

/* In a joined loop the signals pass in every iteration, whether the task runs or not. */
static void write_task(loop_writer *w, ptoc_task *loop, int index, const team *cores, const cursor *at)
{
    ptoc_task *task = loop->body.items[index];
    ptoc_foreach (d, signals_of(w->signals, loop))
        if (d->to == index && d->to_engine == w->engine)
            write_signal(w, loop, d, PTOC_STEP_AWAIT);
    if (task->kind == PTOC_TASK_LOOP) {
        write_loop(w, task);
    } else if (runs_on(task, w->engine)) {
        if (at)
            begin_section(w, loop, task, at);
        if (task->kind == PTOC_TASK_CUBE)
            write_matmul(w->t, &w->e, task, cores, iteration_of(w->t, loop));
        else if (task->nest)
            write_nest(w->t, &w->e, task, cores);
        else
            write_routine(w->t, &w->e, routine_of(w->t, task, loop), cores);
        end_if(&w->e, at != NULL);
    }
    ptoc_foreach (d, signals_of(w->signals, loop))
        if (d->from == index && d->from_engine == w->engine)
            write_signal(w, loop, d, PTOC_STEP_SIGNAL);
    if (w->is_lockstep && task->kind != PTOC_TASK_LOOP)
        emit_group_barrier(&w->e, w->engine);
}

static bool takes_part(const loop_writer *w, const ptoc_task *task)
{
    /* A loop's counter is kept by both engines, since either may use its results. */
    return task->kind == PTOC_TASK_LOOP || runs_on(task, w->engine) || (w->is_lockstep && !defines_symbol(task));
}

/* `steps` is the loop whose body this is; NULL for a wrapper. */
static void write_step(loop_writer *w, ptoc_task *loop, const run *r, ptoc_step *steps, extent step)
{
    tiler *t = w->t;
    team group = whole_launch(t, w->engine == CUBE);
    group.is_group = true;
    group.index = w->engine == CUBE ? tiler_int(t, 0) : ptoc_of(t->context, t->module->program->sibling);
    group.count = tiler_int(t, w->engine == CUBE ? 1 : t->chip->vectors_per_group);
    const team *teams = w->engine == CUBE ? NULL : divide_ub(&t->facts, loop, group, nest_sizer, t);
    for (int i = 0; i < loop->body.count;) {
        if (!takes_part(w, loop->body.items[i])) {
            i++;
            continue;
        }
        int lag = loop->body.items[i]->lag;
        extent iteration = ptoc_add_int(step, -lag);
        bool has_begun = begin_if(&w->e, tiler_int(w->t, lag), PTOC_IS_LESS_EQUAL, step);
        bool is_unfinished = lag < longest_lag_of(loop) && begin_if(&w->e, iteration, PTOC_IS_LESS, r->iterations);
        iteration = lag ? ptoc_emit_let_within(&w->e, "iteration", iteration, 0, INT64_MAX) : iteration;
        cursor at = {0};
        if (r->outer) {
            at = enter_inner_run(w, loop, r, steps);
            set_iteration(w->t, loop, iteration);
        } else {
            enter_iteration(w, loop, r, iteration);
        }
        for (; i < loop->body.count && (loop->body.items[i]->lag == lag || !takes_part(w, loop->body.items[i])); i++)
            if (takes_part(w, loop->body.items[i]))
                write_task(w, loop, i, teams ? &teams[i] : &group, r->outer ? &at : NULL);
        if (r->outer)
            advance(w, &at);
        end_if(&w->e, is_unfinished);
        end_if(&w->e, has_begun);
    }
}

static void write_steps(loop_writer *w, ptoc_task *loop, const run *r)
{
    int lag = longest_lag_of(loop);
    if (lag)
        ptoc_emit_comment(
            &w->e, "Later work runs up to %d iterations behind, so that neither engine waits for the other.", lag);
    extent step =
        ptoc_emit_for(&w->e, "step", tiler_int(w->t, 0), ptoc_add_int(r->iterations, lag), tiler_int(w->t, 1));
    write_step(w, loop, r, w->e.block->owner, step);
    if (loop->meets_each_step)
        emit_group_barrier(&w->e, w->engine);
    ptoc_emit_end(&w->e);
}

static void write_joined(loop_writer *w, ptoc_task *outer, const run *outer_run)
{
    extent zero = tiler_int(w->t, 0), one = tiler_int(w->t, 1);
    ptoc_emit_comment(
        &w->e, "All runs of the inner loop form one loop. Each has an iteration more, in which its states are set.");
    run all = {
        .iterations = new_variable(&w->e, "all_iterations", zero, INT32_MAX), .outer = outer, .outer_run = outer_run};
    enter_iteration(w, outer, outer_run, ptoc_emit_for(&w->e, "outer", zero, outer_run->iterations, one));
    assign(&w->e, all.iterations, ptoc_add(all.iterations, ptoc_add_int(inner_iterations(w, inner_loop_of(outer)), 1)));
    ptoc_emit_end(&w->e);
    write_steps(w, inner_loop_of(outer), &all);
}

static void write_loop(loop_writer *w, ptoc_task *loop)
{
    tiler *t = w->t;
    extent zero = tiler_int(t, 0), one = tiler_int(t, 1);
    run r = {zero, one, one, iteration_of(t, loop)};
    w->e.location = loop->location;
    if (!loop->symbol) {
        write_step(w, loop, &r, NULL, zero);
        return;
    }
    r.first = resolve(t, loop->value);
    if (loop->is_distributed) {
        team groups = whole_launch(t, true);
        r.first = ptoc_add(r.first, groups.index);
        r.stride = groups.count;
    }
    r.first = ptoc_emit_let(&w->e, "first", r.first);
    r.iterations = ptoc_emit_let(&w->e, "iterations",
                                 ptoc_max_int(ptoc_ceil_div(ptoc_sub(resolve(t, loop->limit), r.first), r.stride), 0));
    w->iterations = loop == w->outermost ? r.iterations : w->iterations;
    if (loop->is_joined)
        write_joined(w, loop, &r);
    else if (r.iterations->max > 0 && (runs_on(loop, w->engine) || w->is_lockstep || inner_loop_of(loop)))
        write_steps(w, loop, &r);

    set_iteration(t, loop, r.done_before);
    if (r.done_before && ptoc_as_symbol(r.done_before))
        assign(&w->e, r.done_before, ptoc_add(r.done_before, r.iterations));
}

extent groups_at_work(tiler *t, const ptoc_task *loop)
{
    return loop->is_distributed ? resolve(t, ptoc_sub(loop->limit, loop->value)) : tiler_int(t, 1);
}

/* The weights of a group's first iteration, which in a single launch can be loaded before the barrier. */
static void preload_weights(loop_writer *w, const ptoc_task *loop)
{
    tiler *t = w->t;
    ptoc_tasks preloaded = {0};
    ptoc_foreach (each, &loop->body)
        if (w->engine == CUBE && loop->is_distributed && !loop->is_parallel && can_preload(*each)) {
            claim_preloaded(t, &w->e, *each);
            ptoc_push(t->context, &preloaded, *each);
        }
    if (!preloaded.count)
        return;
    extent first = ptoc_add(resolve(t, loop->value), whole_launch(t, true).index);
    bool opened = begin_if(&w->e, first, PTOC_IS_LESS, resolve(t, loop->limit));
    define_iteration(w, loop, first);
    ptoc_foreach (each, &preloaded)
        preload(t, &w->e, *each);
    end_if(&w->e, opened);
}

static void write_program(loop_writer w, ptoc_task *loop)
{
    tiler *t = w.t;
    if (!runs_on(loop, w.engine) && !w.is_lockstep)
        return;
    /* In a launch with other work there may be more groups than this loop needs. They must not send its signals. */
    extent group = whole_launch(t, true).index;
    bool opened = loop->is_distributed
                      ? t->rotated[CUBE] && begin_if(&w.e, group, PTOC_IS_LESS, groups_at_work(t, loop))
                      : begin_if(&w.e, group, PTOC_IS_EQUAL, tiler_int(t, 0));
    set_iteration(t, loop, tiler_int(t, 0));
    w.outermost = loop;
    preload_weights(&w, loop);
    declare_counters(&w, loop);
    settle_distances(&w, loop, PTOC_STEP_SIGNAL);
    write_loop(&w, loop);
    settle_distances(&w, loop, PTOC_STEP_AWAIT);
    promise_iteration(t, &w.e, loop, w.promised_run, NULL);
    end_if(&w.e, opened);
}

/* `last` is NULL to drop them all. */
static void drop_steps_after(ptoc_steps *block, ptoc_step *last)
{
    *(last ? &last->next : &block->first) = NULL;
    block->last = last;
}

void launch_loop(tiler *t, ptoc_emitter *host, ptoc_task *loop)
{
    ptoc_kernel *kernel = add_launch(t, host, loop, "");
    extent iterations = groups_at_work(t, loop);
    kernel->groups = ptoc_min(kernel->groups, ptoc_max_int(iterations, 1));
    kernel->writes_overlap = true;
    signal_plan signals = {0};
    if (loop->is_lockstep)
        add_needed_slots(&t->facts, loop);
    else if (!plan_signals(&t->facts, loop, &signals))
        ptoc_error(t->context, loop->location,
                   "'%s' has more cross-core dependences than the chip has flags, so it must run in lockstep",
                   loop->name);
    loop_writer cube = {t, {t->module, &kernel->cube, NULL, loop->location}, CUBE, loop->is_lockstep, &signals};
    loop_writer vectors = {t, {t->module, &kernel->vector, NULL, loop->location}, VECTORS, loop->is_lockstep, &signals};
    cube.promised_run = vectors.promised_run = loop->is_parallel ? new_promised_run(t) : NULL;
    note_dealt(t, kernel, ptoc_max_int(iterations, 0));
    if (!loop->is_lockstep)
        claim_direct_buffers(t, loop, &cube.e, &vectors.e);
    residence_list residents = resident_buffers(t, loop);
    write_program(cube, loop);
    ptoc_step *last_claim = kernel->vector.last;
    do {
        drop_steps_after(&kernel->vector, last_claim);
        claim_resident_buffers(t, &residents, &vectors.e);
        write_program(vectors, loop);
    } while (evict_misfits(t, &residents));
    memset(t->placed_bytes, 0, sizeof t->placed_bytes);
}
