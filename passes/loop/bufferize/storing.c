/* Gives a value a buffer, in the narrowest type that loses nothing the language promises. */
#include "passes/loop/bufferize/bufferize.h"

#include "ir/expr/sizes.h"
#include "passes/analysis/graph_query.h"

value_plan *plan_of(const bufferizer *t, const ptoc_value *value)
{
    return &t->values[value->id];
}

const char *name_of(const ptoc_value *value)
{
    return value->name ? value->name : ptoc_op_info_of(value->op->kind)->name;
}

static bool is_view(const ptoc_op *op)
{
    return ptoc_op_info_of(op->kind)->op_class == PTOC_CLASS_VIEW;
}

/* NULL if a nest could have computed the op's result where it is used. */
static const char *reason_of_producer(const ptoc_op *op)
{
    switch (op->kind) {
    case PTOC_OP_MATMUL:
    case PTOC_OP_GROUPED_MATMUL:
    case PTOC_OP_CONVOLUTION:
        return "it is the result of a matmul";
    case PTOC_OP_UPDATE:
    case PTOC_OP_SCATTER:
        return "a part of it is overwritten";
    case PTOC_OP_SORT:
        return "it is the result of a sort";
    case PTOC_OP_LOOP:
        return "it is the result of a loop";
    default:
        return NULL;
    }
}

bool needs_own_task(const ptoc_op *op)
{
    return reason_of_producer(op) != NULL;
}

bool is_exact(const ptoc_value *value)
{
    const ptoc_op *op = ptoc_defining_op(value);
    if (ptoc_is_small_float(value->type->dtype))
        return true;
    switch (op ? op->kind : PTOC_OP_LOOP) {
    case PTOC_OP_INPUT:
    case PTOC_OP_SEAM:
    case PTOC_OP_OUTPUT:
    case PTOC_OP_CAST:
    case PTOC_OP_COPY:
    case PTOC_OP_EMPTY:
        return true;
    case PTOC_OP_CONCAT:
    case PTOC_OP_UPDATE:
        for (int i = 0; i < op->operand_count; i++)
            if (!is_exact(ptoc_operand(op, i)))
                return false;
        return true;
    case PTOC_OP_TAKE:
    case PTOC_OP_GATHER:
    case PTOC_OP_SORT:
    case PTOC_OP_AMAX:
    case PTOC_OP_AMIN:
        return is_exact(ptoc_operand(op, 0));
    case PTOC_OP_LOOP:
        return op && ptoc_is_branch(op) && is_exact(ptoc_operand(op, value->index)) &&
               is_exact(ptoc_operand(op->body->last, value->index));
    default:
        return is_view(op) && is_exact(ptoc_operand(op, 0));
    }
}

bool is_unspecified(const ptoc_value *value)
{
    const ptoc_op *op = ptoc_defining_op(value);
    return op && (is_view(op) ? is_unspecified(ptoc_operand(op, 0)) : op->kind == PTOC_OP_EMPTY && op->is_unspecified);
}

bool is_only_multiplied(const ptoc_value *value)
{
    ptoc_foreach_use (use, value) {
        const ptoc_op *user = use->user;
        if (user->kind != PTOC_OP_MATMUL && !(is_view(user) && is_only_multiplied(ptoc_result(user))))
            return false;
    }
    return true;
}

/* Whether its elements are only moved or compared for the largest, and are rounded in the end. Rounding keeps their
 * order, so it may as well come first. */
static bool is_picked_and_rounded(const ptoc_value *value, bool is_picked, int *steps_left)
{
    ptoc_foreach_use (use, value) {
        const ptoc_op *user = use->user, *loop = user->block->owner;
        const int operand = (int)(use - user->operands);
        bool picks = user->kind == PTOC_OP_AMAX || user->kind == PTOC_OP_AMIN;
        if (user->kind == PTOC_OP_OUTPUT || user->kind == PTOC_OP_SEAM || user->kind == PTOC_OP_COPY ||
            (user->kind == PTOC_OP_CAST && ptoc_result(user)->type == value->type)) {
            if (!is_picked)
                return false;
            continue;
        }
        const ptoc_value *next =
            picks || is_view(user) || user->kind == PTOC_OP_CONCAT || user->kind == PTOC_OP_UPDATE ? ptoc_result(user)
            : user->kind == PTOC_OP_YIELD && (loop->is_independent || ptoc_is_branch(loop)) ? &loop->results[operand]
                                                                                            : NULL;
        if (!next || (*steps_left)-- <= 0 || !is_picked_and_rounded(next, is_picked || picks, steps_left))
            return false;
    }
    return true;
}

ptoc_dtype widest_dtype(ptoc_dtype dtype)
{
    return ptoc_is_float(dtype) && !ptoc_is_small_float(dtype) ? PTOC_F32 : dtype == PTOC_I64 ? PTOC_I32 : dtype;
}

ptoc_dtype stored_dtype(const ptoc_value *value)
{
    enum { LONGEST_WAY = 64 };
    ptoc_dtype dtype = value->type->dtype;
    const ptoc_op *user = value->uses && !value->uses->next ? value->uses->user : NULL;
    if (ptoc_is_float(dtype) && user && user->kind == PTOC_OP_CAST && ptoc_is_float(ptoc_result(user)->type->dtype) &&
        !ptoc_is_small_float(ptoc_result(user)->type->dtype))
        return is_exact(value) ? dtype : ptoc_result(user)->type->dtype;
    bool loses_nothing = ptoc_is_float(dtype) && (is_exact(value) || is_only_multiplied(value) ||
                                                  (!value->is_carried && !ptoc_is_in_kernel_loop(value->op) &&
                                                   is_picked_and_rounded(value, false, &(int){LONGEST_WAY})));
    return loses_nothing ? dtype : widest_dtype(dtype);
}

ptoc_task *loop_task(bufferizer *t, const ptoc_op *loop)
{
    value_plan *plan = plan_of(t, ptoc_result(loop));
    if (!plan->loop) {
        plan->loop =
            add_task(t, NULL, loop->is_shared ? PTOC_TASK_SHARED : PTOC_TASK_LOOP, loop, name_of(ptoc_result(loop)));
        plan->loop->symbol = loop->symbol;
        plan->loop->value = loop->extent;
        plan->loop->limit = loop->limit;
    }
    return plan->loop;
}

static bool flows_to_yield(const bufferizer *t, const ptoc_value *value, const ptoc_value *carried)
{
    const ptoc_use *use = value->uses;
    if (!use || use->next || use->user->block != carried->op->body)
        return false;
    const ptoc_op *user = use->user;
    int position = (int)(use - user->operands);
    if (user->kind == PTOC_OP_UPDATE)
        return position == 0 && flows_to_yield(t, ptoc_result(user), carried);
    if (user->kind == PTOC_OP_LOOP)
        return !plan_of(t, &user->carried[position])->tied && is_collected(t, &user->carried[position]) &&
               flows_to_yield(t, &user->results[position], carried);
    return user->kind == PTOC_OP_YIELD && position == carried->index;
}

/* A carried value that the body only updates needs no copy from iteration to iteration. */
bool is_collected(const bufferizer *t, const ptoc_value *carried)
{
    return plan_of(t, carried)->tied || flows_to_yield(t, carried, carried);
}

bool has_independent_iterations(const bufferizer *t, const ptoc_op *loop)
{
    for (int i = 0; i < loop->operand_count; i++)
        if (!is_collected(t, &loop->carried[i]))
            return false;
    return loop->is_independent || loop->is_parallel;
}

typedef struct {
    ptoc_context *context;
    extent runs; /* 1 where the branches around a buffer are taken, else 0 */
} narrowing;

static extent narrowed_size(const ptoc_symbol *symbol, void *user)
{
    const narrowing *n = user;
    if (!symbol->at_most || !ptoc_mentions(n->runs, symbol))
        return NULL;
    int64_t longest = symbol->min;
    for (int64_t too_long = symbol->max + 1; too_long - longest > 1;) {
        int64_t middle = longest + (too_long - longest) / 2;
        extent from_middle = middle == symbol->max
                                 ? ptoc_int(n->context, middle)
                                 : ptoc_of(n->context, ptoc_new_symbol(n->context, "size", middle, symbol->max, 1));
        *(ptoc_substitute(n->runs, symbol, from_middle)->max < 1 ? &too_long : &longest) = middle;
    }
    return ptoc_min_int(symbol->at_most, longest);
}

/* In a variant for short iterations, a buffer needs no room for long ones. One that all cores share still takes many.
 */
static const ptoc_type *room_for(const bufferizer *t, const ptoc_type *type, extent runs, const ptoc_op *shared)
{
    enum { MANY_ITERATIONS = 1024 };
    const int64_t many_bytes = 32 << 20;
    extent count = ptoc_element_count(t->context, type);
    extent narrowed = ptoc_substitute_all(count, narrowed_size, &(narrowing){t->context, runs});
    if (!ptoc_is_ragged(runs) || (narrowed == count && (!shared || ptoc_is_ragged(count))))
        return type;
    extent size = ptoc_bound_over_dims(t->module, narrowed), all = ptoc_bound_over_dims(t->module, count);
    if (shared && !ptoc_is_ragged(count))
        all = ptoc_mul(
            all, ptoc_min_int(ptoc_bound_over_dims(t->module, ptoc_max_int(ptoc_sub(shared->limit, shared->extent), 1)),
                              MANY_ITERATIONS));
    size = ptoc_min(ptoc_max_int(size, shared ? many_bytes / ptoc_dtype_bytes(type->dtype) : 0), all);
    return ptoc_tensor_type(t->context, type->dtype, 1, &size);
}

/* Where a `copy` wants its strides rounded up, this gives them, and the type of a dense tensor that is as large. */
static const ptoc_type *lay_out(const bufferizer *t, const ptoc_value *value, const ptoc_type *type, ptoc_view *view)
{
    const ptoc_op *copy =
        ptoc_defined_by(ptoc_defined_by(value, PTOC_OP_SEAM) ? ptoc_operand(value->op, 0) : value, PTOC_OP_COPY);
    *view = row_major_view(t->context, NULL, type);
    if (!copy)
        return type;
    extent size = ptoc_int(t->context, 1);
    for (int axis = type->rank - 1; axis >= 0; axis--) {
        view->strides[axis] = ptoc_round_up(size, copy->steps[axis]);
        size = ptoc_mul(view->strides[axis], type->shape[axis]);
    }
    return size == ptoc_element_count(t->context, type) ? type : ptoc_tensor_type(t->context, type->dtype, 1, &size);
}

/* `within` is the loop in whose body the value lives, or NULL. */
ptoc_view *new_view(bufferizer *t, const ptoc_value *value, ptoc_dtype dtype, const ptoc_op *within, const char *reason)
{
    const ptoc_type *type = ptoc_with_dtype(t->context, value->type, ptoc_unpacked_dtype(dtype));
    ptoc_task *loop = within && !ptoc_is_chip_wide(within) ? loop_task(t, within) : NULL;
    extent runs = ptoc_int(t->context, 1);
    const ptoc_op *outer = within;
    for (; outer && !outer->is_shared; outer = outer->block->owner)
        runs = ptoc_is_branch(outer) ? ptoc_min(runs, ptoc_max_int(outer->limit, 0)) : runs;
    ptoc_view *fresh = ptoc_new(t->context, ptoc_view);
    if (plan_of(t, value)->stored)
        *fresh = row_major_view(t->context, NULL, type);
    else
        type = lay_out(t, value, type, fresh);
    const ptoc_type *room = room_for(t, type, runs, loop ? NULL : outer);
    fresh->buffer = ptoc_new_loop_buffer(t->module, name_of(value), room, loop, reason);
    fresh->buffer->tensor->location = value->op->location;
    while (within && ptoc_is_branch(within))
        within = within->block->owner;
    if (within && within->is_shared && has_independent_iterations(t, within)) {
        fresh->buffer->shared = loop_task(t, within);
        fresh->buffer->used = ptoc_mul(ptoc_element_count(t->context, type), runs);
    }
    return fresh;
}

/* Each iteration reads what the last one wrote, and writes the next slot of the buffer. */
ptoc_view *carried_view(bufferizer *t, ptoc_op *loop, int index)
{
    ptoc_value *carried = &loop->carried[index];
    value_plan *plan = plan_of(t, carried);
    if (!plan->stored) {
        plan->stored = new_view(t, carried, widest_dtype(carried->type->dtype), loop,
                                "it is carried from one iteration to the next");
        plan->stored->age = 1;
    }
    return plan->stored;
}

static ptoc_view *store_result_of_host_loop(bufferizer *t, const ptoc_value *result)
{
    const host_state *state = host_state_of(t, &result->op->carried[result->index], stored_dtype(result));
    if (!result->op->is_shared)
        return new_view(t, result, state->type->dtype, NULL, reason_of_producer(result->op));
    ptoc_view *slot = ptoc_new(t->context, ptoc_view);
    *slot = final_slot(state, result->op);
    return slot;
}

ptoc_view *store_value(bufferizer *t, ptoc_value *value, const char *reason)
{
    value_plan *plan = plan_of(t, value);
    if (plan->stored)
        return plan->stored;
    ptoc_op *op = value->op;
    bool is_state = op->kind == PTOC_OP_LOOP && !ptoc_is_branch(op) && !is_collected(t, &op->carried[value->index]);
    if (is_state && ptoc_is_in_kernel_loop(op))
        plan->stored = carried_view(t, op, value->index);
    else if (is_state && ptoc_is_chip_wide(op))
        plan->stored = store_result_of_host_loop(t, value);
    else
        plan->stored = new_view(t, value, stored_dtype(value), op->block->owner,
                                needs_own_task(op) ? reason_of_producer(op) : reason);
    return plan->stored;
}

ptoc_view *store_rounded(bufferizer *t, ptoc_value *value)
{
    value_plan *plan = plan_of(t, value);
    ptoc_dtype dtype = value->type->dtype;
    if (plan->rounded)
        return plan->rounded;
    const char *reason = "it is read from memory in its own type, as a matmul's operands are";
    bool may_share = plan->stored || stored_dtype(value) == dtype;
    if (may_share && store_value(t, value, reason)->buffer->dtype == dtype && is_dense_view(plan->stored, value->type))
        plan->rounded = plan->stored;
    else
        plan->rounded = new_view(t, value, dtype, value->is_carried ? value->op : value->op->block->owner, reason);
    return plan->rounded;
}

static int reductions_before(const bufferizer *t, const ptoc_value *value)
{
    return value->op->kind == PTOC_OP_SEAM ? 0 : plan_of(t, value)->reductions;
}

void cut_reduction_chains(bufferizer *t, const ptoc_block *block)
{
    ptoc_foreach_op (op, block) {
        if (op->body)
            cut_reduction_chains(t, op->body);
        if (needs_own_task(op) || op->result_count != 1)
            continue;
        int count = 0;
        for (int i = 0; i < op->operand_count; i++)
            count = (int)max64(count, reductions_before(t, ptoc_operand(op, i)));
        count += op->kind == PTOC_OP_SUM || op->kind == PTOC_OP_AMAX || op->kind == PTOC_OP_AMIN ||
                 op->kind == PTOC_OP_ARGMAX;
        plan_of(t, ptoc_result(op))->reductions = count;
        for (int i = 0; i < op->operand_count; i++) {
            const ptoc_value *operand = ptoc_operand(op, i);
            int before = reductions_before(t, operand);
            if (!before || before / LONGEST_REDUCTION_CHAIN == count / LONGEST_REDUCTION_CHAIN)
                continue;
            while (is_view(operand->op))
                operand = ptoc_operand(operand->op, 0);
            plan_of(t, operand)->ends_chain = true;
        }
    }
}
