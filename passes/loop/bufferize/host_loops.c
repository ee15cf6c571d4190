/* A loop on the host. Its body is a function with two parameters for each carried value, one to read and one to write.
 *
 * Between iterations the value alternates between two slots. The first call reads it where it already lies, if it can,
 * and the last writes it where it is wanted, so that the loop launches what its unrolled spelling would. */
#include "passes/loop/bufferize/bufferize.h"

#include "ir/expr/sizes.h"

enum { SLOT_ALIGNMENT = 512 };

static extent trips_of(const ptoc_op *loop)
{
    return ptoc_max_int(ptoc_sub(loop->limit, loop->extent), 0);
}

bool can_carry_in(const ptoc_value *carried, ptoc_dtype dtype)
{
    const ptoc_op *loop = carried->op;
    bool stays_exact =
        is_exact(ptoc_operand(loop, carried->index)) && is_exact(ptoc_operand(loop->body->last, carried->index));
    return dtype == widest_dtype(carried->type->dtype) ||
           (dtype == carried->type->dtype && ptoc_is_float(dtype) && (stays_exact || is_only_multiplied(carried)));
}

bool can_pass_directly(const ptoc_value *value, const ptoc_view *at)
{
    return at->buffer->dtype == at->buffer->tensor->type->dtype && is_dense_view(at, value->type);
}

host_state *host_state_of(bufferizer *t, ptoc_value *carried, ptoc_dtype wanted)
{
    value_plan *plan = plan_of(t, carried);
    if (plan->on_host)
        return plan->on_host;
    ptoc_dtype dtype = can_carry_in(carried, wanted) ? wanted : widest_dtype(carried->type->dtype);
    extent size = ptoc_element_count(t->context, carried->type);
    size = ptoc_bound_over_dims(t->module, size);
    extent shape[] = {ptoc_int(t->context, 2), ptoc_round_up(size, SLOT_ALIGNMENT / ptoc_dtype_bytes(dtype))};
    host_state *state = plan->on_host = ptoc_new(t->context, host_state);
    state->type = ptoc_with_dtype(t->context, carried->type, dtype);
    state->slots = ptoc_new_loop_buffer(t->module, name_of(carried), ptoc_tensor_type(t->context, dtype, 2, shape),
                                        NULL, "it is carried from one iteration of the host's loop to the next");
    state->slots->tensor->location = carried->op->location;
    return state;
}

ptoc_view slot_after(const host_state *state, extent iterations)
{
    ptoc_view slot = row_major_view(iterations->context, state->slots, state->type);
    slot.offset = ptoc_mul(ptoc_mod_int(iterations, 2), state->slots->tensor->type->shape[1]);
    return slot;
}

ptoc_view final_slot(const host_state *state, const ptoc_op *loop)
{
    return slot_after(state, trips_of(loop));
}

static ptoc_view *add_state_parameter(bufferizer *t, ptoc_task *function, const host_state *state, const char *suffix)
{
    ptoc_loop_buffer *model = ptoc_new_loop_buffer(
        t->module, ptoc_format(t->context, "%s%s", state->slots->tensor->name, suffix), state->type, NULL, NULL);
    ptoc_view *view = ptoc_new(t->context, ptoc_view);
    *view = row_major_view(t->context, add_parameter(t->module, function, model, false), state->type);
    return view;
}

ptoc_task *begin_host_function(bufferizer *t, ptoc_op *loop)
{
    ptoc_task *function = add_task(t, NULL, PTOC_TASK_FUNCTION, loop, "iteration");
    function->symbol = loop->symbol;
    for (int i = 0; i < loop->operand_count; i++) {
        ptoc_value *carried = &loop->carried[i];
        if (is_collected(t, carried))
            continue;
        const ptoc_view *result = plan_of(t, &loop->results[i])->stored;
        host_state *state = host_state_of(t, carried, result ? result->buffer->dtype : carried->type->dtype);
        plan_of(t, carried)->stored = add_state_parameter(t, function, state, "");
        state->next = add_state_parameter(t, function, state, "_next");
        state->first = slot_after(state, ptoc_int(t->context, 0));
        state->last = result ? *result : final_slot(state, loop);
    }
    return function;
}

/* The call for one value of the loop's variable. */
static void add_call(bufferizer *t, ptoc_tasks *tasks, const ptoc_task *function, extent index, bool is_first,
                     bool is_last)
{
    const ptoc_op *loop = planned(function)->op;
    ptoc_task *call = add_task(t, tasks, PTOC_TASK_CALL, loop, NULL);
    call->callee = function;
    call->value = index;
    extent done = ptoc_sub(index, loop->extent);
    for (int i = 0; i < loop->operand_count; i++) {
        const host_state *state = plan_of(t, &loop->carried[i])->on_host;
        if (!state)
            continue;
        ptoc_view from = is_first ? state->first : slot_after(state, done);
        ptoc_view to = is_last ? state->last : slot_after(state, ptoc_add_int(done, 1));
        ptoc_push(t->module->context, &call->arguments, address_in(&from, 0, NULL));
        ptoc_push(t->module->context, &call->arguments, address_in(&to, 0, NULL));
    }
}

static void add_repeated_call(bufferizer *t, ptoc_tasks *tasks, const ptoc_task *function, extent start, extent limit)
{
    if (ptoc_always_le(limit, start))
        return;
    ptoc_task *repeat = add_task(t, tasks, PTOC_TASK_REPEAT, planned(function)->op, NULL);
    repeat->symbol = ptoc_new_symbol(t->context, function->symbol->name, start->min, limit->max - 1, 1);
    repeat->value = start;
    repeat->limit = limit;
    add_call(t, &repeat->body, function, ptoc_of(t->context, repeat->symbol), false, false);
}

/* Where the tasks go for `count` iterations or more, or NULL. `*tasks` becomes the same for fewer. */
static ptoc_tasks *if_at_least(bufferizer *t, ptoc_tasks **tasks, const ptoc_op *loop, int count)
{
    ptoc_condition holds = {ptoc_int(t->context, count), PTOC_IS_LESS_EQUAL, ptoc_sub(loop->limit, loop->extent)};
    ptoc_tasks *here = *tasks;
    ptoc_verdict verdict = here ? ptoc_decide(holds) : PTOC_NEVER;
    if (verdict != PTOC_SOMETIMES) {
        *tasks = verdict == PTOC_ALWAYS ? NULL : here;
        return verdict == PTOC_ALWAYS ? here : NULL;
    }
    ptoc_task *choice = add_task(t, here, PTOC_TASK_IF, loop, NULL);
    choice->condition = holds;
    *tasks = &choice->otherwise;
    return &choice->body;
}

ptoc_tasks *call_host_function(bufferizer *t, ptoc_tasks *tasks, ptoc_task *function)
{
    const ptoc_op *loop = planned(function)->op;
    find_written_parameters(function);
    ptoc_push(t->context, tasks, function);
    if (!function->parameters.count) {
        add_repeated_call(t, tasks, function, loop->extent, loop->limit);
        return NULL;
    }
    extent last = ptoc_add_int(loop->limit, -1);
    ptoc_tasks *several = if_at_least(t, &tasks, loop, 2), *one = if_at_least(t, &tasks, loop, 1);
    if (several) {
        add_call(t, several, function, loop->extent, true, false);
        add_repeated_call(t, several, function, ptoc_add_int(loop->extent, 1), last);
        add_call(t, several, function, last, false, true);
    }
    if (one)
        add_call(t, one, function, loop->extent, true, true);
    return tasks;
}
