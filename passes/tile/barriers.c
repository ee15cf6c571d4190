/* A barrier is made of the same signals as pto-isa's SYNCALL, but of only those that it needs.
 *
 * All cores of one kind meet. The other kind, if it has a part, signals to them before that or hears from them after
 * it, within its group. Cores that neither ran the last kernel nor run the next take no part. */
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

/* The vector cores where that is as fast, since the cubes can then go on to load their next weights. */
static core_kinds cores_that_meet(barrier b)
{
    return b.from == CUBE_CORES && (b.to & CUBE_CORES) ? CUBE_CORES : VECTOR_CORES;
}

/* Whether the core has a wait left when it has done all that other cores need of it. */
static bool has_last_wait(core_kinds own, barrier b)
{
    return b.from && (own == cores_that_meet(b) ? b.to == own : (b.to & own) != 0);
}

static void emit_last_wait(ptoc_emitter *e, core_kinds own, barrier b)
{
    core_kinds meeting = cores_that_meet(b);
    bool may_be_needless = b.is_only_local && b.is_local->min < 1;
    if (may_be_needless)
        ptoc_emit_if(e, b.is_local, PTOC_IS_EQUAL, ptoc_int(e->module->context, 1));
    emit_cross_core(e, PTOC_STEP_AWAIT, own, own == meeting ? PTOC_AMONG_ALL : route_from(meeting));
    if (may_be_needless)
        ptoc_emit_end(e);
}

static void emit_meeting(ptoc_emitter *e, core_kinds own, barrier b)
{
    if (b.from & ~own)
        emit_cross_core(e, PTOC_STEP_AWAIT, own, route_from(ALL_CORES & ~own));
    if (!b.is_local || (b.is_local->min < 1 && !b.is_only_local)) {
        if (b.is_local)
            ptoc_emit_if(e, b.is_local, PTOC_IS_EQUAL, ptoc_int(e->module->context, 0));
        emit_cross_core(e, PTOC_STEP_SIGNAL, own, PTOC_AMONG_ALL);
        if (!has_last_wait(own, b))
            emit_cross_core(e, PTOC_STEP_AWAIT, own, PTOC_AMONG_ALL);
        if (b.is_local)
            ptoc_emit_end(e);
    }
    if (b.to & ~own)
        emit_cross_core(e, PTOC_STEP_SIGNAL, own, route_from(own));
}

void emit_arrival(ptoc_emitter *e, core_kinds own, barrier b, const ptoc_kernel *kernel)
{
    if (b.from && own == cores_that_meet(b))
        emit_meeting(e, own, b);
    else if (b.from & own)
        emit_cross_core(e, PTOC_STEP_SIGNAL, own, route_from(own));
    if (has_last_wait(own, b) && !(cores_of_kernel(kernel) & own))
        emit_last_wait(e, own, b);
}

/* No kernel writes an input, so only those can be read early. On A5 a TMOV may write to the vector cores' UB. */
static bool must_follow_barrier(const ptoc_step *step)
{
    if (step->kind == PTOC_STEP_INSTRUCTION && step->opcode == PTOC_TMOV &&
        step->arguments[1].tile.buffer->memory == PTOC_L0C)
        return true;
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
    emit_last_wait(&e, w->own, w->b);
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
    if (!program->first || !has_last_wait(w.own, w.b))
        return;
    ptoc_emitter start = ptoc_emitter_before(w.module, program->first);
    if (!may_be_late || !loads_an_input_early(program)) {
        emit_last_wait(&start, w.own, w.b);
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
    /* On A5 the vector cores may write to L1, which the cube may still be using. */
    wait_within_program((waiter){module, CUBE_CORES, b}, &kernel->cube, true);
    wait_within_program((waiter){module, VECTOR_CORES, b}, &kernel->vector, !kernel->cube.first);
}

static void spell_out_in(ptoc_module *module, ptoc_steps *block, core_kinds own, core_kinds all)
{
    ptoc_foreach_step_safe (step, block) {
        spell_out_in(module, &step->body, own, all);
        spell_out_in(module, &step->otherwise, own, all);
        if (step->kind != PTOC_STEP_SYNC_ALL)
            continue;
        ptoc_emitter e = ptoc_emitter_before(module, step);
        ptoc_emit_step(&e, PTOC_STEP_BARRIER)->pipe = PTOC_PIPE_ALL;
        emit_arrival(&e, own, (barrier){all, all}, &(ptoc_kernel){0});
        ptoc_unlink_step(step);
    }
}

void spell_out_sync_all(ptoc_module *module)
{
    ptoc_foreach (caller, &module->program->kernels) {
        for (core_kinds own = CUBE_CORES; own <= VECTOR_CORES; own++) {
            ptoc_walk_steps (step, own == CUBE_CORES ? &(*caller)->cube : &(*caller)->vector) {
                ptoc_kernel *kernel = step->kind == PTOC_STEP_LAUNCH ? step->kernel : NULL;
                if (kernel)
                    spell_out_in(module, own == CUBE_CORES ? &kernel->cube : &kernel->vector, own,
                                 cores_of_kernel(kernel));
            }
        }
    }
}
