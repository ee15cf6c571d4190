/* Writes a shared task as one kernel. Its tasks are lowered as launches would be, in a script that every core then
 * follows, with a barrier where a launch depends on an earlier one.
 *
 * In a parallel task each task goes through all iterations before the next begins. */
#include "ir/expr/sizes.h"
#include "passes/analysis/overlap.h"
#include "passes/lower/shared/programs.h"
#include "passes/lower/shared/script.h"

typedef PTOC_ARRAY(const path *) path_list;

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

void begin_iterations(script_writer *w, const ptoc_task *loop, extent first, extent end)
{
    const ptoc_symbol *symbol = loop->symbol;
    extent position = ptoc_emit_for(&w->e, symbol->name, first, end, tiler_int(w->t, 1));
    bind_symbol(w->t, symbol, ptoc_emit_let_within(&w->e, symbol->name, position, symbol->min, symbol->max));
    define_symbols(w, loop);
}

/* Gives each buffer's part a variable that starts at 0. */
void start_parts(script_writer *w, const batch *b)
{
    ptoc_foreach (in, &b->buffers)
        state_of(w->t, *in)->base =
            new_variable(&w->e, "part", tiler_int(w->t, 0), capacity_of(w->t->module, *in)->max);
}

void advance_parts(script_writer *w, const batch *b)
{
    ptoc_foreach (in, &b->buffers)
        assign(&w->e, state_of(w->t, *in)->base, ptoc_add(state_of(w->t, *in)->base, resolve(w->t, part_size_of(*in))));
}

static bool are_variants(const path_list *paths)
{
    bool are = paths->count > 1;
    for (int i = 0; i < paths->count; i++) {
        are = are && paths->items[i]->task->kind == PTOC_TASK_LOOP;
        for (int earlier = 0; earlier < i; earlier++)
            are = are && exclude_each_other(paths->items[earlier], paths->items[i]);
    }
    return are;
}

/* Short iterations wait for memory and long ones for their cores. So every other group takes the variants backwards. */
static void write_variants(script_writer *w, const path_list *paths, const batch *b)
{
    tiler *t = w->t;
    extent turn = ptoc_emit_for(&w->e, "turn", tiler_int(t, 0), tiler_int(t, paths->count), tiler_int(t, 1));
    extent mirrored = ptoc_add_int(ptoc_mul_int(turn, -2), paths->count - 1);
    extent taken = ptoc_add(turn, ptoc_mul(ptoc_mod_int(whole_launch(t, true).index, 2), mirrored));
    taken = ptoc_emit_let(&w->e, "variant", taken);
    for (int i = 0; i < paths->count; i++) {
        ptoc_emit_if(&w->e, taken, PTOC_IS_EQUAL, tiler_int(t, i));
        write_path(w, paths->items[i], b);
        ptoc_emit_end(&w->e);
    }
    ptoc_emit_end(&w->e);
}

static void write_body(script_writer *w, const ptoc_task *task, const batch *b)
{
    ptoc_context *context = w->t->context;
    path_list paths = {0};
    find_paths(context, &task->body, (path){0}, &paths);
    if (b && are_variants(&paths)) {
        write_variants(w, &paths, b);
        return;
    }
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

void write_shared(script_writer *w, const ptoc_task *task)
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
    t->shares_groups = holds_only_matmuls(&task->body) && !task->symbol;
    if (t->shares_groups)
        w.groups_dealt = new_variable(&w.e, "dealt", tiler_int(t, 0), t->chip->groups - 1);
    write_shared(&w, task);
    t->shares_groups = false;
    program->kernels.count = kernels;
    kernel->groups = groups_for(t, &script, kernel->groups);
    write_programs(t, kernel, &script);
}
