/* Symbols, conditions and launches. */
#include "ir/tile/promise.h"
#include "passes/analysis/graph_query.h"
#include "passes/analysis/names.h"
#include "passes/analysis/overlap.h"
#include "passes/lower/core/tiler.h"

extent tiler_int(const tiler *t, int64_t value)
{
    return ptoc_int(t->context, value);
}

void bind_symbol(tiler *t, const ptoc_symbol *symbol, extent value)
{
    *ptoc_map_slot(t->context, &t->bound, (const void *)&symbol, sizeof(void *)) = (void *)value;
}

static extent look_up_bound(const ptoc_symbol *symbol, void *user)
{
    const tiler *t = user;
    return ptoc_map_get(&t->bound, (const void *)&symbol, sizeof(void *));
}

extent resolve(tiler *t, extent e)
{
    return ptoc_substitute_all(e, look_up_bound, t);
}

extent let_positive(ptoc_emitter *e, const char *name, extent value)
{
    return ptoc_emit_let_within(e, name, value, 1, INT64_MAX);
}

extent new_variable(ptoc_emitter *e, const char *name, extent value, int64_t max)
{
    ptoc_step *step = ptoc_emit_step(e, PTOC_STEP_VARIABLE);
    step->symbol = ptoc_new_symbol(value->context, name, 0, max64(max, 1), 1);
    step->value = value;
    return ptoc_of(value->context, step->symbol);
}

void assign(ptoc_emitter *e, extent variable, extent value)
{
    ptoc_step *step = ptoc_emit_step(e, PTOC_STEP_ASSIGN);
    step->symbol = ptoc_as_symbol(variable);
    step->value = value;
}

ptoc_kernel *add_launch(tiler *t, ptoc_emitter *host, const ptoc_task *task, const char *suffix)
{
    const char *name =
        ptoc_unused_name(t->context, &t->kernel_names, ptoc_format(t->context, "%s%s", task->name, suffix));
    ptoc_kernel *kernel = ptoc_new_kernel(t->module, name, task->stage);
    kernel->function = t->function;
    host->location = task->location;
    ptoc_emit_step(host, PTOC_STEP_LAUNCH)->kernel = kernel;
    return kernel;
}

void note_dealt(tiler *t, const ptoc_kernel *kernel, extent items)
{
    *ptoc_map_slot(t->context, &t->dealt, (const void *)&kernel, sizeof(void *)) = (void *)items;
}

extent new_promised_run(tiler *t)
{
    const int64_t serials = 1 << 16;
    extent run = tiler_int(t, 0);
    ptoc_foreach (symbol, &t->host_symbols) {
        double count = (double)(*symbol)->max - (double)(*symbol)->min + 1;
        if (((double)run->max + 1) * count * (double)serials > 0x1p61)
            return NULL;
        run = ptoc_add(ptoc_mul_int(run, (int64_t)count), ptoc_add_int(ptoc_of(t->context, *symbol), -(*symbol)->min));
    }
    t->promises += !t->is_measuring;
    return ptoc_add_int(ptoc_mul_int(resolve(t, run), serials), t->promises % serials);
}

void promise_iteration(tiler *t, ptoc_emitter *e, const ptoc_task *loop, extent run, extent iteration)
{
    access_list accesses = accesses_of(t->context, loop);
    ptoc_location outer = e->location;
    ptoc_map promised = {0};
    e->location = loop->location;
    ptoc_foreach (each, &accesses) {
        ptoc_loop_buffer *in = each->at.buffer;
        void **is_promised = ptoc_map_slot(t->context, &promised, (const void *)&in->tensor, sizeof(void *));
        if (!run || !each->writes || in->loop || in->shared == loop || *is_promised)
            continue;
        *is_promised = in;
        ptoc_tensor *tensor = window_at(t, (ptoc_address){in, 0, tiler_int(t, 0)}).tensor;
        ptoc_emit_promise(
            e, tensor, run, iteration ? ptoc_add_int(iteration, -loop->symbol->min) : tiler_int(t, -1),
            ptoc_format(e->module->context,
                        "one iteration of this parallel loop writes a part of %s that another reads or writes",
                        tensor->name));
    }
    e->location = outer;
}

team whole_launch(const tiler *t, bool of_cubes)
{
    const ptoc_program *program = t->module->program;
    team all = {.index = ptoc_of(t->context, of_cubes ? program->group : program->lane),
                .count = ptoc_of(t->context, of_cubes ? program->groups : program->lanes)};
    all.index = t->rotated[of_cubes ? CUBE : VECTORS] ? t->rotated[of_cubes ? CUBE : VECTORS] : all.index;
    all.count = ptoc_mul_int(all.count, 1 + t->has_two_places);
    for (int memory = 0; memory < PTOC_MEMORY_COUNT; memory++)
        all.memory_bytes[memory] = ptoc_usable_bytes(t->chip, memory) - t->placed_bytes[memory];
    return all;
}

bool begin_if(ptoc_emitter *e, extent left, ptoc_relation relation, extent right)
{
    if (ptoc_decide((ptoc_condition){left, relation, right}) == PTOC_ALWAYS)
        return false;
    ptoc_emit_if(e, left, relation, right);
    return true;
}

void end_if(ptoc_emitter *e, bool opened)
{
    if (opened)
        ptoc_emit_end(e);
}

bool begin_unless_empty(tiler *t, ptoc_emitter *e, int count, const extent *lengths)
{
    extent shortest = tiler_int(t, 1);
    for (int i = 0; i < count; i++)
        if (ptoc_may_be_zero(lengths[i]))
            shortest = ptoc_min(shortest, resolve(t, lengths[i]));
    return begin_if(e, tiler_int(t, 0), PTOC_IS_LESS, shortest);
}

void emit_signal(ptoc_emitter *e, engine by, ptoc_step_kind kind, ptoc_route route, int id)
{
    ptoc_step *step = ptoc_emit_step(e, kind);
    step->route = route;
    step->value = ptoc_int(e->module->context, id);
    /* A task's stores come after its loads, and `sync` puts a vector core's signal after its arithmetic. */
    step->pipe = kind == PTOC_STEP_AWAIT ? PTOC_PIPE_S : by == CUBE ? PTOC_PIPE_FIX : PTOC_PIPE_MTE3;
}

void emit_group_barrier(ptoc_emitter *e, engine by)
{
    emit_signal(e, by, by == CUBE ? PTOC_STEP_AWAIT : PTOC_STEP_SIGNAL, PTOC_VECTORS_TO_CUBE, 0);
    emit_signal(e, by, by == CUBE ? PTOC_STEP_SIGNAL : PTOC_STEP_AWAIT, PTOC_CUBE_TO_VECTORS, 1);
}
