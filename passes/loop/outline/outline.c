/* The `outline` pass: runs of tasks that are equal but for where their operands lie become calls of one function, which
 * is scheduled, lowered and emitted once. The first run becomes the function's body.
 *
 * It comes after fusion, so that nothing is lost at the boundaries of a model's layers. */
#include "passes/loop/outline/outline.h"

#include "passes/analysis/names.h"
#include "passes/passes.h"

#include <string.h>

typedef PTOC_ARRAY(task_operand) operand_list;

typedef struct {
    outliner o;
    ptoc_schedule *schedule;
    ptoc_map accesses; /* by tensor: how many the whole program has */
    ptoc_map names;    /* of the functions */
} function_maker;

static int *access_count_of(function_maker *m, const ptoc_tensor *tensor)
{
    void **slot = ptoc_map_slot(m->o.context, &m->accesses, (const void *)&tensor, sizeof(void *));
    *slot = *slot ? *slot : ptoc_new(m->o.context, int);
    return *slot;
}

static void count_access(const ptoc_task *by, ptoc_address at, bool writes, void *user)
{
    (void)by;
    (void)writes;
    if (!at.buffer->loop)
        ++*access_count_of(user, at.buffer->tensor);
}

static task_operand *find_operand(const operand_list *operands, const ptoc_loop_buffer *buffer)
{
    ptoc_foreach (known, operands)
        if (is_same_operand(known->buffer, buffer))
            return known;
    return NULL;
}

/* In order of first use, which is the same for equal runs. */
static operand_list operands_of_run(const function_maker *m, const task_signature *run, int length)
{
    operand_list operands = {0};
    for (int i = 0; i < length; i++) {
        ptoc_foreach (each, &run[i].operands) {
            task_operand *known = find_operand(&operands, each->buffer);
            if (known)
                known->accesses += each->accesses;
            else
                ptoc_push(m->o.context, &operands, *each);
        }
    }
    return operands;
}

/* The accesses of the first run to one of its operands. */
typedef struct {
    const ptoc_loop_buffer *buffer;
    ptoc_loop_buffer *parameter;
    extent start;        /* of the parameter, within the buffer */
    bool may_lie_before; /* that start */
} rebinding;

static void check_offset(ptoc_address *at, void *user)
{
    rebinding *r = user;
    r->may_lie_before |= is_same_operand(at->buffer, r->buffer) && ptoc_sub(at->offset, r->start)->min < 0;
}

static void rebind(ptoc_address *at, void *user)
{
    const rebinding *r = user;
    if (is_same_operand(at->buffer, r->buffer))
        *at = (ptoc_address){r->parameter, at->age, ptoc_sub(at->offset, r->start)};
}

/* Makes the operand at `index` a parameter, unless it is a temporary of each run. */
static void pass_operand(function_maker *m, ptoc_task *function, const ptoc_tasks *calls, const operand_list *operands,
                         int index)
{
    ptoc_context *context = m->o.module->context;
    const task_operand *first = &operands[0].items[index];
    bool is_temporary = true, has_one_role = true, has_one_base = true;
    for (int run = 0; run < calls->count; run++) {
        const task_operand *each = &operands[run].items[index];
        const ptoc_tensor *tensor = each->buffer->tensor;
        is_temporary &= tensor->role == PTOC_WORKSPACE && each->accesses == *access_count_of(m, tensor);
        has_one_role &= tensor->role == first->buffer->tensor->role;
        has_one_base &= each->base == first->base;
    }
    if (is_temporary)
        return;

    rebinding r = {first->buffer, add_parameter(m->o.module, function, first->buffer, has_one_role), first->base};
    if (!has_one_base)
        ptoc_foreach (task, &function->body)
            edit_addresses(context, *task, check_offset, &r);
    if (has_one_base || r.may_lie_before)
        r.start = ptoc_int(context, 0);
    ptoc_foreach (task, &function->body)
        edit_addresses(context, *task, rebind, &r);
    for (int run = 0; run < calls->count; run++) {
        const task_operand *each = &operands[run].items[index];
        extent offset = ptoc_add(r.start, ptoc_sub(each->base, first->base));
        ptoc_push(context, &calls->items[run]->arguments, (ptoc_address){each->buffer, 0, offset});
    }
}

static void rename_stage(ptoc_context *context, ptoc_task *call, const ptoc_task *kept, const ptoc_task *copy)
{
    if (kept->kind == PTOC_TASK_IF) {
        if (kept->body.count)
            rename_stage(context, call, kept->body.items[0], copy->body.items[0]);
        return;
    }
    bool is_new = strcmp(kept->stage, copy->stage) != 0;
    ptoc_foreach (known, &call->stages)
        is_new &= strcmp(known->in_function, kept->stage) != 0;
    if (is_new)
        ptoc_push(context, &call->stages, (ptoc_stage_renaming){kept->stage, copy->stage});
}

static void note_result(const ptoc_task *by, ptoc_address at, bool writes, void *user)
{
    (void)by;
    if (writes && !at.buffer->loop && !at.buffer->shared)
        *(const char **)user = at.buffer->tensor->name;
}

/* Puts the function and its calls in `replacements`, by the position of the first task of each run. */
static void make_function(function_maker *m, const ptoc_tasks *tasks, const task_signature *signatures,
                          const repetition *runs, ptoc_tasks *replacements)
{
    ptoc_context *context = m->o.module->context;
    ptoc_task *const *kept = &tasks->items[runs->starts.items[0]];
    const char *result = "function";
    ptoc_task *function = new_task(context, PTOC_TASK_FUNCTION, kept[0]->location);
    for (int i = 0; i < runs->length; i++) {
        ptoc_push(context, &function->body, kept[i]);
        ptoc_visit_accesses(kept[i], note_result, (void *)&result);
    }
    function->name = ptoc_intern_string(context, ptoc_unused_name(m->o.context, &m->names, result));
    ptoc_push(m->o.context, &replacements[runs->starts.items[0]], function);

    ptoc_tasks calls = {0};
    operand_list *operands = ptoc_new_array(m->o.context, operand_list, runs->starts.count);
    ptoc_foreach (start, &runs->starts) {
        ptoc_task *const *run = &tasks->items[*start];
        ptoc_task *call = new_task(context, PTOC_TASK_CALL, run[0]->location);
        call->callee = function;
        for (int i = 0; i < runs->length && run != kept; i++) {
            rename_stage(context, call, kept[i], run[i]);
            drop_repeated_entries(&m->o, m->schedule, run[i], kept[i]);
        }
        operands[calls.count] = operands_of_run(m, &signatures[*start], runs->length);
        ptoc_push(m->o.context, &calls, call);
        ptoc_push(m->o.context, &replacements[*start], call);
    }
    for (int index = 0; index < operands[0].count; index++)
        pass_operand(m, function, &calls, operands, index);
    find_written_parameters(function);
}

static void outline_block(function_maker *m, ptoc_tasks *tasks)
{
    ptoc_foreach (each, tasks)
        if ((*each)->kind == PTOC_TASK_FUNCTION)
            outline_block(m, &(*each)->body);
    if (tasks->count < 2)
        return;
    task_signature *signatures = ptoc_new_array(m->o.context, task_signature, tasks->count);
    for (int i = 0; i < tasks->count; i++)
        signatures[i] = signature_of(&m->o, tasks->items[i]);
    separate_by_schedule(&m->o, m->schedule, tasks, signatures);
    repetitions found = find_repetitions(&m->o, tasks, signatures);

    ptoc_tasks *replacements = ptoc_new_array(m->o.context, ptoc_tasks, tasks->count), outlined = {0};
    ptoc_foreach (runs, &found)
        make_function(m, tasks, signatures, runs, replacements);
    for (int i = 0; i < tasks->count;) {
        const ptoc_tasks *own = replacements[i].count ? &replacements[i] : &(ptoc_tasks){&tasks->items[i], 1};
        ptoc_foreach (each, own)
            ptoc_push(m->o.module->context, &outlined, *each);
        i += replacements[i].count ? own->items[own->count - 1]->callee->body.count : 1;
    }
    *tasks = outlined;
}

static bool run(ptoc_module *module, const ptoc_options *options)
{
    function_maker m = {{module->scratch, module, options->single_launch}, options->schedule};
    ptoc_foreach (each, &module->loops->tasks)
        ptoc_visit_accesses(*each, count_access, &m);
    outline_block(&m, &module->loops->tasks);
    return true;
}

const ptoc_pass ptoc_pass_outline = {
    .name = "outline",
    .summary = "Make one function of equal runs of tasks, such as a model's layers",
    .level = PTOC_LEVEL_LOOP,
    .run = run,
};
