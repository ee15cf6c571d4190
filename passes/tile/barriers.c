/* A barrier is made of the same signals as pto-isa's SYNCALL, but of only those that it needs.
 *
 * The cores that ran the last kernel meet among themselves, and each then tells the other kind of core in its group.
 * Cores that neither ran that kernel nor run the next take no part. */
#include "passes/tile/barriers.h"

/* SYNCALL's ids, on the same routes, since loops may use all the others. */
enum { AMONG_CUBES_ID = 11, TO_CUBE_ID, TO_VECTORS_ID, AMONG_VECTORS_ID };

static void emit_cross_core(ptoc_emitter *e, ptoc_step_kind kind, core_kinds own, ptoc_route route)
{
    int id = route == PTOC_VECTORS_TO_CUBE   ? TO_CUBE_ID
             : route == PTOC_CUBE_TO_VECTORS ? TO_VECTORS_ID
             : own == CUBE_CORES             ? AMONG_CUBES_ID
                                             : AMONG_VECTORS_ID;
    ptoc_step *step = ptoc_emit_step(e, kind);
    step->route = route;
    step->pipe = kind == PTOC_STEP_AWAIT ? PTOC_PIPE_S : own == CUBE_CORES ? PTOC_PIPE_FIX : PTOC_PIPE_MTE3;
    step->value = ptoc_int(e->module->context, id);
}

static ptoc_route route_from(core_kinds sender)
{
    return sender == CUBE_CORES ? PTOC_CUBE_TO_VECTORS : PTOC_VECTORS_TO_CUBE;
}

static bool passes_on(core_kinds own, barrier b)
{
    return (b.from & own) && (b.to & ~own);
}

static bool has_to_wait(core_kinds own, barrier b)
{
    return (b.to & own) && ((b.from & ~own) || (b.from && !passes_on(own, b)));
}

static void emit_waits(ptoc_emitter *e, core_kinds own, barrier b)
{
    if ((b.from & own) && !passes_on(own, b))
        emit_cross_core(e, PTOC_STEP_AWAIT, own, PTOC_AMONG_ALL);
    if (b.from & ~own)
        emit_cross_core(e, PTOC_STEP_AWAIT, own, route_from(ALL_CORES & ~own));
}

void emit_arrival(ptoc_emitter *e, core_kinds own, barrier b, const ptoc_kernel *kernel)
{
    if (b.from & own)
        emit_cross_core(e, PTOC_STEP_SIGNAL, own, PTOC_AMONG_ALL);
    if (passes_on(own, b)) {
        emit_cross_core(e, PTOC_STEP_AWAIT, own, PTOC_AMONG_ALL);
        emit_cross_core(e, PTOC_STEP_SIGNAL, own, route_from(own));
    }
    if (has_to_wait(own, b) && !(cores_of_kernel(kernel) & own))
        emit_waits(e, own, b);
}

/* No kernel writes an input, so only those can be read early. */
static bool must_follow_barrier(const ptoc_step *step)
{
    for (int i = 0; i < step->argument_count; i++)
        if (step->arguments[i].kind == PTOC_ARGUMENT_WINDOW && step->arguments[i].window.tensor->role != PTOC_INPUT)
            return true;
    return step->kind == PTOC_STEP_SIGNAL || step->kind == PTOC_STEP_AWAIT || step->kind == PTOC_STEP_SYNC_ALL ||
           step->kind == PTOC_STEP_PROMISE || step->kind == PTOC_STEP_LAUNCH || step->kind == PTOC_STEP_CALL;
}

static bool loads_an_input_early(const ptoc_steps *block)
{
    ptoc_foreach_step (step, block) {
        if (must_follow_barrier(step))
            return false;
        if ((step->kind == PTOC_STEP_INSTRUCTION && step->opcode == PTOC_TLOAD) || loads_an_input_early(&step->body) ||
            loads_an_input_early(&step->otherwise))
            return true;
    }
    return false;
}

typedef struct {
    ptoc_module *module;
    core_kinds own;
    barrier b;
    const ptoc_symbol *has_waited;
} waiter;

static void emit_wait_once(const waiter *w, ptoc_emitter e)
{
    ptoc_context *context = w->module->context;
    ptoc_emit_if(&e, ptoc_of(context, w->has_waited), PTOC_IS_EQUAL, ptoc_int(context, 0));
    emit_waits(&e, w->own, w->b);
    ptoc_step *assignment = ptoc_emit_step(&e, PTOC_STEP_ASSIGN);
    assignment->symbol = w->has_waited;
    assignment->value = ptoc_int(context, 1);
}

/* Returns whether a core that runs the block has waited by its end. */
static bool wait_within_block(const waiter *w, ptoc_steps *block)
{
    ptoc_foreach_step (step, block) {
        if (must_follow_barrier(step)) {
            emit_wait_once(w, ptoc_emitter_before(w->module, step));
            return true;
        }
        bool waits_in_body = wait_within_block(w, &step->body);
        if (wait_within_block(w, &step->otherwise) && waits_in_body)
            return true;
    }
    return false;
}

static void wait_within_program(waiter w, ptoc_steps *program, bool may_be_late)
{
    if (!program->first || !has_to_wait(w.own, w.b))
        return;
    ptoc_emitter start = ptoc_emitter_before(w.module, program->first);
    if (!may_be_late || !loads_an_input_early(program)) {
        emit_waits(&start, w.own, w.b);
        return;
    }
    ptoc_step *variable = ptoc_emit_step(&start, PTOC_STEP_VARIABLE);
    variable->symbol = w.has_waited = ptoc_new_symbol(w.module->context, "has_waited", 0, 1, 1);
    variable->value = ptoc_int(w.module->context, 0);
    if (!wait_within_block(&w, program))
        emit_wait_once(&w, ptoc_emitter_after(w.module, program->last));
}

void wait_within_kernel(ptoc_module *module, barrier b, ptoc_kernel *kernel)
{
    /* On A5 the two kinds of core write to each other's memories, which the last kernel may still be using. */
    bool may_be_late = cores_of_kernel(kernel) != ALL_CORES;
    wait_within_program((waiter){module, CUBE_CORES, b}, &kernel->cube, may_be_late);
    wait_within_program((waiter){module, VECTOR_CORES, b}, &kernel->vector, may_be_late);
}
