/* Writes a loop as one kernel. Its turns are dealt to the groups if they are independent; else one group runs it. */
#include "passes/tile/direct.h"
#include "passes/tile/handover.h"
#include "passes/tile/product.h"
#include "passes/tile/resident.h"
#include "passes/tile/routine.h"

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
        if (inner->kind != TASK_LOOP)
            continue;
        inner->turn = new_variable(&w->e, "turns_done", tiler_int(w->t, 0), INT32_MAX);
        declare_counters(w, inner);
    }
}

static void write_task(loop_writer *w, const task *loop, int index, const team *cores)
{
    task *job = loop->body.items[index];
    ptoc_foreach (h, &loop->order->handovers)
        if (h->to == index && h->to_engine == w->engine)
            emit_signal(w, PTOC_STEP_AWAIT, route_of(h), h->id);
    if (job->kind == TASK_LOOP) {
        write_loop(w, job);
    } else if (runs_on(job, w->engine)) {
        (job->product ? write_product : job->routine ? write_routine : write_nest)(w->t, &w->e, job, cores);
    }
    ptoc_foreach (h, &loop->order->handovers)
        if (h->from == index && h->from_engine == w->engine)
            emit_signal(w, PTOC_STEP_SIGNAL, route_of(h), h->id);
    if (w->takes_strict_turns && job->kind != TASK_LOOP)
        emit_group_barrier(w);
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
typedef struct {
    extent first, stride, turns, done_before;
} run;

static void enter_turn(loop_writer *w, task *loop, const run *r, extent turn)
{
    loop->turn = ptoc_add(r->done_before, turn);
    if (!loop->is_wrapper)
        define(w, loop->op->symbol, ptoc_add(r->first, ptoc_mul(turn, r->stride)));
    ptoc_foreach (each, &loop->body)
        if ((*each)->kind == TASK_LET)
            define(w, (*each)->op->symbol, value_of_let(w, *each));
}

static bool takes_part(const loop_writer *w, const task *job)
{
    /* A loop's counter is kept by both engines, since either may use its results. */
    return job->kind == TASK_LOOP || runs_on(job, w->engine) || (w->takes_strict_turns && job->kind != TASK_LET);
}

static void write_step(loop_writer *w, task *loop, const run *r, extent step)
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
        enter_turn(w, loop, r, lag ? ptoc_emit_let_within(&w->e, "turn", turn, 0, INT64_MAX) : turn);
        for (; i < loop->body.count && (order->lags[i] == lag || !takes_part(w, loop->body.items[i])); i++)
            if (takes_part(w, loop->body.items[i]))
                write_task(w, loop, i, &teams[i]);
        end_if(&w->e, is_unfinished);
        end_if(&w->e, has_begun);
    }
}

static void write_loop(loop_writer *w, task *loop)
{
    tiler *t = w->t;
    const ptoc_op *op = loop->op;
    extent zero = tiler_int(t, 0), one = tiler_int(t, 1);
    run r = {zero, one, one, loop->turn};
    w->e.location = op->location;
    if (loop->is_wrapper) {
        write_step(w, loop, &r, zero);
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
    if (r.turns->max > 0 && (runs_on(loop, w->engine) || w->takes_strict_turns || !is_flat(loop))) {
        if (loop->order->longest_lag)
            ptoc_emit_comment(&w->e,
                              "Later work runs up to %d turns behind, so that neither engine waits for the other.",
                              loop->order->longest_lag);
        extent step = ptoc_emit_for(&w->e, "step", zero, ptoc_add_int(r.turns, loop->order->longest_lag), one);
        write_step(w, loop, &r, step);
        ptoc_emit_end(&w->e);
    }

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
