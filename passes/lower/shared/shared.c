/* Writes a shared task as one kernel. Its tasks are lowered as launches would be, in a script that every core then
 * follows, with a barrier where a launch depends on an earlier one.
 *
 * In a parallel task each task goes through all iterations before the next begins. Every core reads each iteration's
 * sizes, and the items of one iteration are dealt on from where those of the last ended. So the cores get equal shares
 * of ragged work without talking to each other. */
#include "ir/expr/sizes.h"
#include "passes/analysis/overlap.h"
#include "passes/lower/lower.h"
#include "passes/lower/shared/programs.h"

/* A task, and the branches that lead to it. */
typedef struct path {
    const ptoc_task *task;
    const struct path *outer; /* whose task is an `if`; or NULL */
    bool is_otherwise;
} path;

typedef PTOC_ARRAY(const path *) path_list;
typedef PTOC_ARRAY(ptoc_loop_buffer *) buffer_list;

typedef struct {
    tiler *t;
    ptoc_emitter e;
    extent lanes_dealt; /* a variable: the lane that takes the next item */
} script_writer;

/* The iterations of a parallel task whose parts of its buffers fit together. */
typedef struct {
    const ptoc_task *loop;
    buffer_list buffers;
    extent first, end, promised_run;
} batch;

static void write_shared(script_writer *w, const ptoc_task *task);

static void find_paths(ptoc_context *context, const ptoc_tasks *tasks, path model, path_list *found)
{
    ptoc_foreach (each, tasks) {
        path *one = ptoc_new(context, path);
        *one = (path){*each, model.outer, model.is_otherwise};
        if ((*each)->kind == PTOC_TASK_IF) {
            find_paths(context, &(*each)->body, (path){.outer = one}, found);
            find_paths(context, &(*each)->otherwise, (path){.outer = one, .is_otherwise = true}, found);
        } else if (!defines_symbol(*each)) {
            ptoc_push(context, found, one);
        }
    }
}

static bool exclude_each_other(const path *a, const path *b)
{
    for (; a->outer; a = a->outer)
        for (const path *other = b; other->outer; other = other->outer)
            if (a->outer == other->outer && a->is_otherwise != other->is_otherwise)
                return true;
    return false;
}

static void emit_barrier(script_writer *w)
{
    ptoc_emit_step(&w->e, PTOC_STEP_SYNC_ALL);
}

/* No core may start on other work with the same flags, or on the same slots, while another is still at this loop. */
static void emit_group_barrier(script_writer *w, const ptoc_task *loop)
{
    if (!loop->is_lockstep && !runs_on(loop, VECTORS))
        return;
    if (!loop->is_lockstep && !runs_on(loop, CUBE)) {
        emit_signal(&w->e, VECTORS, PTOC_STEP_SIGNAL, PTOC_AMONG_VECTORS, 0);
        emit_signal(&w->e, VECTORS, PTOC_STEP_AWAIT, PTOC_AMONG_VECTORS, 0);
        return;
    }
    emit_signal(&w->e, VECTORS, PTOC_STEP_SIGNAL, PTOC_VECTORS_TO_CUBE, 0);
    emit_signal(&w->e, CUBE, PTOC_STEP_AWAIT, PTOC_VECTORS_TO_CUBE, 0);
    emit_signal(&w->e, CUBE, PTOC_STEP_SIGNAL, PTOC_CUBE_TO_VECTORS, 1);
    emit_signal(&w->e, VECTORS, PTOC_STEP_AWAIT, PTOC_CUBE_TO_VECTORS, 1);
}

static void define_symbols(script_writer *w, const ptoc_task *task)
{
    ptoc_foreach (each, &task->body) {
        const ptoc_symbol *symbol = (*each)->symbol;
        if (defines_symbol(*each))
            bind_symbol(w->t, symbol,
                        ptoc_emit_let_within(&w->e, symbol->name, value_of_symbol(w->t, &w->e, *each), symbol->min,
                                             symbol->max));
    }
}

static void begin_iterations(script_writer *w, const ptoc_task *loop, extent first, extent end)
{
    const ptoc_symbol *symbol = loop->symbol;
    extent position = ptoc_emit_for(&w->e, symbol->name, first, end, tiler_int(w->t, 1));
    bind_symbol(w->t, symbol, ptoc_emit_let_within(&w->e, symbol->name, position, symbol->min, symbol->max));
    define_symbols(w, loop);
}

static int begin_branches(script_writer *w, const path *to)
{
    if (!to->outer)
        return 0;
    int opened = begin_branches(w, to->outer);
    ptoc_condition holds = to->outer->task->condition;
    ptoc_emit_if(&w->e, resolve(w->t, holds.left), holds.relation, resolve(w->t, holds.right));
    if (to->is_otherwise)
        ptoc_emit_else(&w->e);
    return opened + 1;
}

static bool launches_anything(const ptoc_step *step)
{
    bool launches = step->kind == PTOC_STEP_LAUNCH;
    ptoc_foreach_step (inner, &step->body)
        launches |= launches_anything(inner);
    ptoc_foreach_step (inner, &step->otherwise)
        launches |= launches_anything(inner);
    return launches;
}

/* The launches of one task follow from each other, and the next iteration uses the same partial results. */
static void order_launches(script_writer *w, ptoc_step *first, extent dealt, extent cores, int per_group)
{
    int count = 0;
    for (const ptoc_step *step = first; step; step = step->next)
        count += launches_anything(step);
    for (ptoc_step *step = first, *next = NULL; step; step = next) {
        next = step->next;
        ptoc_emitter after = ptoc_emitter_after(w->t->module, step);
        order_launches(w, step->body.first, dealt, cores, per_group);
        order_launches(w, step->otherwise.first, dealt, cores, per_group);
        if (step->kind == PTOC_STEP_LAUNCH) {
            extent items = ptoc_map_get(&w->t->dealt, (const void *)&step->kernel, sizeof(void *));
            items = items ? items : ptoc_mul_int(step->kernel->groups, per_group);
            assign(&after, dealt, ptoc_mod(ptoc_add(dealt, items), cores));
        }
        if (count > 1 && launches_anything(step))
            ptoc_emit_step(&after, PTOC_STEP_SYNC_ALL);
    }
}

static bool runs_on_groups(const ptoc_task *task)
{
    return task->kind == PTOC_TASK_CUBE || task->kind == PTOC_TASK_LOOP;
}

/* `dealt` is a variable that says which core is first. */
static void write_task(script_writer *w, const path *to, extent dealt)
{
    tiler *t = w->t;
    const ptoc_task *task = to->task;
    int opened = begin_branches(w, to);
    if (task->kind == PTOC_TASK_SHARED) {
        write_shared(w, task);
    } else {
        bool by_groups = runs_on_groups(task);
        team cores = whole_launch(t, by_groups);
        extent place = ptoc_mod(ptoc_add(cores.index, ptoc_sub(cores.count, dealt)), cores.count);
        place = t->rotated[by_groups ? CUBE : VECTORS] =
            ptoc_emit_let_within(&w->e, "place", place, 0, cores.index->max);
        ptoc_step *before = w->e.block->last;
        lower_tasks(t, &w->e, &(ptoc_tasks){(ptoc_task **)&task, 1});
        t->rotated[CUBE] = t->rotated[VECTORS] = NULL;
        if (task->kind == PTOC_TASK_LOOP) {
            ptoc_emit_if(&w->e, place, PTOC_IS_LESS, groups_at_work(t, task));
            emit_group_barrier(w, task);
            ptoc_emit_end(&w->e);
        }
        order_launches(w, before ? before->next : w->e.block->first, dealt, cores.count,
                       by_groups ? 1 : t->chip->vectors_per_group);
    }
    while (opened--)
        ptoc_emit_end(&w->e);
}

/* Gives each buffer's part a variable that starts at 0. */
static void start_parts(script_writer *w, const batch *b)
{
    ptoc_foreach (in, &b->buffers)
        state_of(w->t, *in)->base =
            new_variable(&w->e, "part", tiler_int(w->t, 0), capacity_of(w->t->module, *in)->max);
}

static void advance_parts(script_writer *w, const batch *b)
{
    ptoc_foreach (in, &b->buffers)
        assign(&w->e, state_of(w->t, *in)->base, ptoc_add(state_of(w->t, *in)->base, resolve(w->t, part_size_of(*in))));
}

/* With a batch, the task runs in each of its iterations. */
static void write_path(script_writer *w, const path *to, const batch *b)
{
    tiler *t = w->t;
    extent dealt =
        runs_on_groups(to->task) ? new_variable(&w->e, "dealt", tiler_int(t, 0), t->chip->groups - 1) : w->lanes_dealt;
    if (!b) {
        write_task(w, to, dealt);
        return;
    }
    start_parts(w, b);
    begin_iterations(w, b->loop, b->first, b->end);
    promise_iteration(t, &w->e, b->loop, b->promised_run, resolve(t, ptoc_of(t->context, b->loop->symbol)));
    write_task(w, to, dealt);
    advance_parts(w, b);
    ptoc_emit_end(&w->e);
    promise_iteration(t, &w->e, b->loop, b->promised_run, NULL);
}

static void write_body(script_writer *w, const ptoc_task *task, const batch *b)
{
    ptoc_context *context = w->t->context;
    path_list paths = {0};
    find_paths(context, &task->body, (path){0}, &paths);
    for (int i = 0, since_barrier = 0; i < paths.count; i++) {
        const path *next = paths.items[i];
        bool waits = false;
        for (int earlier = since_barrier; earlier < i; earlier++)
            waits = waits || (!exclude_each_other(paths.items[earlier], next) &&
                              must_keep_order(context, paths.items[earlier]->task, next->task));
        w->e.location = next->task->location;
        if (waits) {
            emit_barrier(w);
            since_barrier = i;
        }
        write_path(w, next, b);
    }
}

static buffer_list own_buffers(ptoc_context *context, const ptoc_task *loop)
{
    access_list accesses = accesses_of(context, loop);
    buffer_list found = {0};
    ptoc_foreach (each, &accesses) {
        bool is_new = each->at.buffer->shared == loop;
        ptoc_foreach (known, &found)
            is_new &= *known != each->at.buffer;
        if (is_new)
            ptoc_push(context, &found, each->at.buffer);
    }
    return found;
}

/* Moves the batch's end on for as long as the parts fit. The first always does. */
static void fill_batch(script_writer *w, const batch *b, extent limit)
{
    tiler *t = w->t;
    start_parts(w, b);
    begin_iterations(w, b->loop, b->first, limit);
    extent position = resolve(t, ptoc_of(t->context, b->loop->symbol)), room = ptoc_sub(b->end, position);
    ptoc_foreach (in, &b->buffers)
        room = ptoc_min(room, ptoc_sub(capacity_of(t->module, *in),
                                       ptoc_add(state_of(t, *in)->base, resolve(t, part_size_of(*in)))));
    ptoc_emit_if(&w->e, tiler_int(t, 0), PTOC_IS_LESS_EQUAL, room);
    advance_parts(w, b);
    assign(&w->e, b->end, ptoc_add_int(position, 1));
    ptoc_emit_end(&w->e);
    ptoc_emit_end(&w->e);
}

static extent new_position(script_writer *w, const char *name, const ptoc_task *loop, extent value)
{
    ptoc_step *step = ptoc_emit_step(&w->e, PTOC_STEP_VARIABLE);
    step->symbol = ptoc_new_symbol(w->t->context, name, loop->symbol->min, max64(loop->symbol->max + 1, value->max), 1);
    step->value = value;
    return ptoc_of(w->t->context, step->symbol);
}

static void write_parallel(script_writer *w, const ptoc_task *loop)
{
    tiler *t = w->t;
    extent start = resolve(t, loop->value), limit = resolve(t, loop->limit);
    batch b = {loop, own_buffers(t->context, loop), start, limit, new_promised_run(t)};
    ptoc_push(t->context, &t->host_symbols, loop->symbol);
    if (b.buffers.count) {
        ptoc_emit_comment(&w->e,
                          "Each round takes as many iterations as the workspace has room for, which is usually all.");
        b.first = new_position(w, "first", loop, start);
        b.end = new_position(w, "end", loop, start);
        ptoc_emit_for(&w->e, "round", start, limit, tiler_int(t, 1));
        ptoc_emit_if(&w->e, b.first, PTOC_IS_LESS, limit);
        fill_batch(w, &b, limit);
    }
    write_body(w, loop, &b);
    if (b.buffers.count) {
        assign(&w->e, b.first, b.end);
        ptoc_emit_if(&w->e, b.first, PTOC_IS_LESS, limit);
        emit_barrier(w);
        for (int depth = 0; depth < 3; depth++)
            ptoc_emit_end(&w->e);
    }
    t->host_symbols.count--;
}

static void write_shared(script_writer *w, const ptoc_task *task)
{
    tiler *t = w->t;
    w->e.location = task->location;
    if (task->is_parallel) {
        write_parallel(w, task);
    } else if (task->symbol) {
        begin_iterations(w, task, resolve(t, task->value), resolve(t, task->limit));
        ptoc_push(t->context, &t->host_symbols, task->symbol);
        write_body(w, task, NULL);
        t->host_symbols.count--;
        emit_barrier(w);
        ptoc_emit_end(&w->e);
    } else {
        define_symbols(w, task);
        write_body(w, task, NULL);
    }
}

/* Tasks that run once, at sizes that the host knows, need no more groups than they have work for together. */
static extent groups_for(const tiler *t, const ptoc_steps *script, extent all)
{
    extent needed = tiler_int(t, 0);
    ptoc_walk_steps (step, script) {
        if (step->kind == PTOC_STEP_FOR || step->kind == PTOC_STEP_INSTRUCTION)
            return all;
        needed = step->kind == PTOC_STEP_LAUNCH ? ptoc_add(needed, step->kernel->groups) : needed;
    }
    return ptoc_is_over_dims(t->module, needed) ? ptoc_min(ptoc_max_int(needed, 1), all) : all;
}

void launch_shared(tiler *t, ptoc_emitter *host, const ptoc_task *task)
{
    ptoc_program *program = t->module->program;
    ptoc_kernel *kernel = add_launch(t, host, task, "");
    int kernels = program->kernels.count;
    ptoc_steps script = {0};
    script_writer w = {t, {t->module, &script, NULL, task->location}};
    w.lanes_dealt = new_variable(&w.e, "dealt", tiler_int(t, 0), program->lanes->max - 1);
    write_shared(&w, task);
    program->kernels.count = kernels;
    kernel->groups = groups_for(t, &script, kernel->groups);
    write_programs(t, kernel, &script);
}
