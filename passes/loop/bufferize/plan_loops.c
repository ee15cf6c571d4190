/* Plans loops and branches: where their carried values lie, and the tasks of their bodies. */
#include "passes/analysis/graph_query.h"
#include "passes/loop/bufferize/planner.h"

/* Gives every value from a collected one to the yield the same view. */
static void share_view(bufferizer *t, const ptoc_value *value, ptoc_view *shared)
{
    if (plan_of(t, value)->tied)
        return;
    plan_of(t, value)->stored = shared;
    const ptoc_op *user = value->uses->user;
    int position = (int)(value->uses - user->operands);
    if (user->kind == PTOC_OP_LOOP)
        share_view(t, &user->carried[position], shared);
    if (user->kind != PTOC_OP_YIELD)
        share_view(t, &user->results[position], shared);
}

/* Whether the loop's updates of a collected value leave none of it unwritten. */
static bool is_covered(const ptoc_value *carried)
{
    const ptoc_op *loop = carried->op, *user = carried->uses->user;
    if (loop->is_independent || user->kind != PTOC_OP_UPDATE || user->steps)
        return loop->is_independent;
    const ptoc_op *outer = loop->block->owner;
    bool has_loop_axis = false;
    for (int dim = 0; dim < carried->type->rank; dim++) {
        extent length = carried->type->shape[dim];
        bool is_loop_axis = !has_loop_axis && ptoc_as_symbol(user->starts[dim]) == loop->symbol &&
                            ptoc_equals_int(loop->extent, 0) && loop->limit == length;
        bool is_outer_axis = outer && outer->is_independent && !ptoc_is_constant(user->starts[dim]) &&
                             !ptoc_mentions(user->starts[dim], loop->symbol);
        if (!is_loop_axis && !is_outer_axis && ptoc_operand(user, 1)->type->shape[dim] != length)
            return false;
        has_loop_axis |= is_loop_axis;
    }
    return has_loop_axis;
}

/* A reduction that is merged into carried state gets a task of its own, which can then share a nest with whatever
 * else is made of its operand. The merging is left to a nest that takes all rows at once. */
static void store_reductions(bufferizer *t, ptoc_value *value, const ptoc_block *block, int depth)
{
    enum { DEEPEST = 4 };
    const ptoc_op *op = ptoc_defining_op(value);
    if (!op || op->block != block || depth > DEEPEST)
        return;
    if (ptoc_is_reduction(op) && depth)
        store_value(t, value, "it is a reduction that updates a loop's state");
    for (int i = 0; ptoc_class_of(op) == PTOC_CLASS_ELEMENTWISE && i < op->operand_count; i++)
        store_reductions(t, ptoc_operand(op, i), block, depth + 1);
}

/* Whether the value can lie where the next iteration of a host's loop reads it, which may be in a narrow type. */
static bool can_lie_in_next_slot(const bufferizer *t, const ptoc_value *next, const ptoc_view *slot)
{
    bool is_precise =
        slot->buffer->dtype == widest_dtype(next->type->dtype) || ptoc_has_one_use(next) || is_exact(next);
    return is_precise && (!needs_own_task(next->op) || can_write_to(t, next, slot));
}

/* A branch's carried values hold the views that its results go to. */
void plan_results_of_branch(planner *p, ptoc_tasks *tasks, ptoc_op *yield)
{
    for (int i = 0; i < yield->operand_count; i++) {
        const ptoc_view *to = plan_of(p->t, &yield->block->owner->carried[i])->stored;
        if (to && plan_of(p->t, ptoc_operand(yield, i))->stored != to)
            plan_fill(p, tasks, yield, ptoc_operand(yield, i), to, NULL);
    }
}

void plan_yield(planner *p, ptoc_tasks *tasks, ptoc_op *yield)
{
    bufferizer *t = p->t;
    ptoc_op *loop = yield->block->owner;
    for (int i = 0; i < yield->operand_count; i++) {
        if (is_collected(t, &loop->carried[i]))
            continue;
        ptoc_value *next = ptoc_operand(yield, i);
        if (!ptoc_is_chip_wide(loop))
            store_reductions(t, next, yield->block, 0);
        ptoc_view *slot = ptoc_new(t->context, ptoc_view);
        *slot = ptoc_is_chip_wide(loop) ? *plan_of(t, &loop->carried[i])->on_host->next : *carried_view(t, loop, i);
        slot->age = 0;
        if (!next->is_carried && next->op->block == yield->block && !plan_of(t, next)->stored &&
            (!ptoc_is_chip_wide(loop) || can_lie_in_next_slot(t, next, slot)))
            plan_of(t, next)->stored = slot;
        else
            add_root(p, tasks, yield, whole_root(t, next, slot), DEEPEST_CUT);
    }
}

static void plan_body(planner *p, ptoc_tasks *tasks, ptoc_op *loop)
{
    ptoc_tasks body = {0};
    plan_block(p, loop->body, &body);
    int sizes = 0;
    for (; loop->is_shared && sizes < body.count && defines_symbol(body.items[sizes]); sizes++)
        ptoc_push(p->t->context, tasks, body.items[sizes]);
    for (int i = 0; i < loop->operand_count; i++)
        plan_rounded_copy(p, tasks, loop, &loop->carried[i]);
    append_tasks(p, tasks, &(ptoc_tasks){body.items + sizes, body.count - sizes});
}

static void start_collected(planner *p, ptoc_tasks *tasks, ptoc_op *loop, int index)
{
    ptoc_value *initial = ptoc_operand(loop, index), *carried = &loop->carried[index];
    const ptoc_view *to = plan_of(p->t, carried)->stored;
    if (plan_of(p->t, carried)->tied)
        plan_first_version(p, tasks, loop, index);
    else if (plan_of(p->t, initial)->stored != to && !is_unspecified(initial) &&
             !(initial->op->kind == PTOC_OP_EMPTY && is_covered(carried)))
        plan_overwrite(p, tasks, loop, initial, to);
}

void plan_host_loop(planner *p, ptoc_tasks *tasks, ptoc_op *op)
{
    bufferizer *t = p->t;
    for (int i = 0; i < op->operand_count; i++)
        if (is_collected(t, &op->carried[i]))
            share_view(t, &op->carried[i], store_value(t, &op->results[i], NULL));
    ptoc_task *function = begin_host_function(t, op);
    plan_body(p, &function->body, op);

    for (int i = 0; i < op->operand_count; i++) {
        ptoc_value *initial = ptoc_operand(op, i);
        host_state *state = plan_of(t, &op->carried[i])->on_host;
        ptoc_view stored;
        if (!state)
            start_collected(p, tasks, op, i);
        else if (stored_view_of(t, initial, false, &stored) && stored.buffer->dtype == state->type->dtype &&
                 can_pass_directly(initial, &stored))
            state->first = stored;
        else
            plan_fill(p, tasks, op, initial, &state->first, NULL);
    }
    ptoc_tasks *if_never_run = call_host_function(t, tasks, function);
    for (int i = 0; if_never_run && i < op->operand_count; i++) {
        const ptoc_view *result = plan_of(t, &op->results[i])->stored;
        if (result && !is_collected(t, &op->carried[i]))
            add_root(p, if_never_run, op, whole_root(t, ptoc_operand(op, i), result), DEEPEST_CUT);
    }
}

/* A state alternates between two slots, as on the host. */
void plan_shared_loop(planner *p, ptoc_tasks *tasks, ptoc_op *op)
{
    bufferizer *t = p->t;
    ptoc_task *shared = loop_task(t, op);
    extent done = ptoc_sub(ptoc_of(t->context, op->symbol), op->extent);
    for (int i = 0; i < op->operand_count; i++) {
        ptoc_value *carried = &op->carried[i];
        if (is_collected(t, carried)) {
            share_view(t, carried, store_value(t, &op->results[i], NULL));
            continue;
        }
        host_state *state = host_state_of(t, carried, carried->type->dtype);
        state->next = ptoc_new(t->context, ptoc_view);
        plan_of(t, carried)->stored = ptoc_new(t->context, ptoc_view);
        *state->next = slot_after(state, ptoc_add_int(done, 1));
        *plan_of(t, carried)->stored = slot_after(state, done);
        state->first = slot_after(state, ptoc_int(t->context, 0));
    }
    shared->is_parallel = has_independent_iterations(t, op);
    plan_body(p, &shared->body, op);
    for (int i = 0; i < op->operand_count; i++) {
        const host_state *state = plan_of(t, &op->carried[i])->on_host;
        if (state)
            plan_fill(p, tasks, op, ptoc_operand(op, i), &state->first, NULL);
        else
            start_collected(p, tasks, op, i);
    }
    ptoc_push(t->context, tasks, shared);
}

/* Whether a result of a branch that is stored anyway can lie where it is wanted, though the branch reads it too. */
static bool can_lie_at(const bufferizer *t, const ptoc_value *value, const ptoc_op *branch, const ptoc_view *to)
{
    const ptoc_op *op = value->op;
    return op->block == branch->body && !plan_of(t, value)->stored && is_dense_view(to, value->type) &&
           (op->kind == PTOC_OP_SEAM
                ? to->buffer->dtype == value->type->dtype
                : needs_own_task(op) && to->buffer->dtype == stored_dtype(value) && can_write_to(t, value, to));
}

/* The branch whose results are only the fallback of this one, or NULL. */
static ptoc_op *alternative_to(const ptoc_op *branch)
{
    ptoc_op *other = ptoc_defined_by(ptoc_operand(branch, 0), PTOC_OP_LOOP);
    bool is_alternative =
        other && ptoc_is_branch(other) && other->block == branch->block && other->result_count == branch->result_count;
    for (int i = 0; is_alternative && i < branch->operand_count; i++)
        is_alternative = ptoc_operand(branch, i) == &other->results[i] && ptoc_has_one_use(&other->results[i]);
    return is_alternative ? other : NULL;
}

/* The same without the `min(..., 1)` that makes it a count of iterations. */
static ptoc_condition condition_of(const ptoc_op *branch)
{
    extent trips = branch->limit, one = ptoc_int(trips->context, 1);
    const ptoc_term *term = trips->terms;
    const ptoc_atom *atom =
        trips->term_count == 1 && term->coefficient == 1 && term->factor_count == 1 ? term->factors[0] : NULL;
    if (atom && atom->kind == PTOC_ATOM_MIN && (atom->left == one || atom->right == one))
        trips = atom->left == one ? atom->right : atom->left;
    return (ptoc_condition){ptoc_int(trips->context, 0), PTOC_IS_LESS, trips};
}

/* Branches that fall back on each other become one chain of `if` and `else`. `wanted` are the results of the last. */
void plan_branch(planner *p, ptoc_tasks *tasks, ptoc_op *op, const ptoc_value *wanted)
{
    bufferizer *t = p->t;
    bool must_run = wanted != op->results;
    for (int i = 0; i < op->operand_count; i++) {
        ptoc_value *next = ptoc_operand(op->body->last, i);
        ptoc_view *to = plan_of(t, &op->carried[i])->stored = plan_of(t, &wanted[i])->stored;
        if (to && can_lie_at(t, next, op, to))
            plan_of(t, next)->stored = to;
        must_run &= ptoc_defined_by(ptoc_operand(op, i), PTOC_OP_EMPTY) != NULL;
    }
    if (must_run) {
        plan_block(p, op->body, tasks);
        return;
    }
    ptoc_task *choice = add_task(t, tasks, PTOC_TASK_IF, op, NULL);
    choice->condition = condition_of(op);
    plan_block(p, op->body, &choice->body);
    if (alternative_to(op)) {
        plan_branch(p, &choice->otherwise, alternative_to(op), wanted);
        return;
    }
    for (int i = 0; i < op->operand_count; i++) {
        const ptoc_view *to = plan_of(t, &wanted[i])->stored;
        if (to && !ptoc_defined_by(ptoc_operand(op, i), PTOC_OP_EMPTY))
            add_root(p, &choice->otherwise, op, whole_root(t, ptoc_operand(op, i), to), DEEPEST_CUT);
    }
}

void plan_loop(planner *p, ptoc_tasks *tasks, ptoc_op *op)
{
    bufferizer *t = p->t;
    ptoc_task *loop = loop_task(t, op);
    loop->is_distributed = !ptoc_is_in_kernel_loop(op) && has_independent_iterations(t, op);
    loop->is_parallel = loop->is_distributed && op->is_parallel;
    ptoc_tasks before = {0}, after = {0};
    for (int i = 0; i < op->operand_count; i++) {
        ptoc_value *carried = &op->carried[i];
        const ptoc_view *result = plan_of(t, &op->results[i])->stored;
        if (is_collected(t, carried))
            share_view(t, carried, store_value(t, &op->results[i], NULL));
        else if (carried_view(t, op, i) != result && result)
            add_root(p, &after, op, whole_root(t, carried, result), 0);
    }

    plan_body(p, &loop->body, op);

    /* What a top-level loop collects is shared by all groups, so it is filled by a launch of its own. */
    for (int i = 0; i < op->operand_count; i++) {
        ptoc_value *carried = &op->carried[i];
        if (is_collected(t, carried))
            start_collected(p, tasks, op, i);
        else
            add_root(p, &before, op, whole_root(t, ptoc_operand(op, i), plan_of(t, carried)->stored), DEEPEST_CUT);
    }

    /* A loop that runs once lends one group to a sequential loop, and to what starts and finishes its states. */
    if (!ptoc_is_in_kernel_loop(op) && !loop->is_distributed)
        tasks = &add_task(t, tasks, PTOC_TASK_LOOP, op, loop->name)->body;
    append_tasks(p, tasks, &before);
    ptoc_push(t->context, tasks, loop);
    append_tasks(p, tasks, &after);
}
