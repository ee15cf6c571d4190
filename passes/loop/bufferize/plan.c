/* Decides what is stored, and gives a task for each stored value.
 *
 * Ops are visited from last to first: planning a task marks the earlier values that it needs in memory, and those
 * get their own tasks in turn. */
#include "passes/analysis/graph_query.h"
#include "passes/loop/bufferize/planner.h"

static void mark_read(const ptoc_task *by, ptoc_address at, bool writes, void *user)
{
    (void)by;
    planner *p = user;
    if (!writes)
        *ptoc_map_slot(p->t->context, &p->read_later, (const void *)&at.buffer->tensor, sizeof(void *)) = p;
}

void append_tasks(planner *p, ptoc_tasks *tasks, const ptoc_tasks *more)
{
    ptoc_foreach (next, more)
        ptoc_push(p->t->context, tasks, *next);
}

root whole_root(const bufferizer *t, ptoc_value *value, const ptoc_view *to)
{
    root whole = {.value = value, .to = *to};
    for (int dim = 0; dim < value->type->rank; dim++) {
        whole.starts[dim] = ptoc_int(t->context, 0);
        whole.shape[dim] = value->type->shape[dim];
    }
    return whole;
}

void add_root(planner *p, ptoc_tasks *tasks, ptoc_op *op, root one, int cuts_left)
{
    if (ptoc_is_always_empty(one.value->type))
        return;
    cut wanted = {0};
    ptoc_nest *n = build_nest(p->t, &one, cuts_left ? &wanted : NULL);
    if (!n) {
        root rest = one;
        one.stands_for = rest.stands_for = NULL;
        one.shape[wanted.dim] = wanted.position;
        rest.starts[wanted.dim] = ptoc_add(rest.starts[wanted.dim], wanted.position);
        rest.shape[wanted.dim] = ptoc_sub(rest.shape[wanted.dim], wanted.position);
        add_root(p, tasks, op, one, cuts_left - 1);
        add_root(p, tasks, op, rest, cuts_left - 1);
        return;
    }
    ptoc_task *fresh = add_task(p->t, tasks, PTOC_TASK_VECTOR, op, one.to.buffer->tensor->name);
    fresh->nest = n;
    ptoc_push(p->t->context, &planned(fresh)->roots, one);
}

bool can_write_to(const bufferizer *t, const ptoc_value *value, const ptoc_view *to)
{
    switch (value->op->kind) {
    case PTOC_OP_MATMUL:
    case PTOC_OP_GROUPED_MATMUL:
        return cube_can_store(value, to);
    case PTOC_OP_SORT:
        return sort_can_store(t, value, to);
    case PTOC_OP_SCATTER:
        return scatter_can_store(t, value, to);
    case PTOC_OP_LOOP: {
        const ptoc_value *carried = &value->op->carried[value->index];
        return !value->op->is_on_host || ptoc_is_branch(value->op) || is_collected(carried) ||
               (can_pass_directly(t, value, to) && can_carry_in(carried, to->buffer->dtype));
    }
    default:
        return value->op->kind == PTOC_OP_CONCAT || value->op->kind == PTOC_OP_UPDATE;
    }
}

/* Whether storing the op's operand in `dtype` gives what storing its result would. */
static bool is_done_by_storing(const ptoc_op *op, ptoc_dtype dtype)
{
    if (op->kind != PTOC_OP_PROMOTE && op->kind != PTOC_OP_CAST)
        return false;
    ptoc_dtype to = ptoc_result(op)->type->dtype;
    const ptoc_value *from = ptoc_operand(op, 0);
    if (ptoc_defined_by(from, PTOC_OP_SORT) && from->index)
        return compute_type_of(to) == PTOC_I32 && compute_type_of(dtype) == PTOC_I32;
    return ptoc_is_float(from->type->dtype) && ptoc_is_float(to) &&
           (op->kind == PTOC_OP_PROMOTE || to == dtype || to == PTOC_F32);
}

static bool forward(bufferizer *t, const ptoc_block *block, ptoc_value *value, ptoc_view to);

static bool forward_through(bufferizer *t, const ptoc_op *op, ptoc_view to)
{
    ptoc_view before = to;
    bool is_view = ptoc_op_info_of(op->kind)->op_class == PTOC_CLASS_VIEW;
    bool passes = is_view ? view_of_operand(op, &to, &before) : is_done_by_storing(op, to.buffer->dtype);
    return passes ? forward(t, op->block, ptoc_operand(op, 0), before) : forward_as_epilogue(t, op, &to);
}

/* Hands the view to the op that has to store the value anyway, when nothing else uses what lies between. */
static bool forward(bufferizer *t, const ptoc_block *block, ptoc_value *value, ptoc_view to)
{
    value_plan *plan = plan_of(t, value);
    if (value->is_carried || value->op->block != block || value->uses->next || plan->stored || plan->rounded)
        return false;
    if (!can_write_to(t, value, &to))
        return forward_through(t, value->op, to);
    plan->stored = ptoc_new(t->context, ptoc_view);
    *plan->stored = to;
    return true;
}

void plan_fill(planner *p, ptoc_tasks *tasks, ptoc_op *op, ptoc_value *value, const ptoc_view *to,
               const ptoc_value *stands_for)
{
    if (forward(p->t, op->block, value, *to))
        return;
    root copy = whole_root(p->t, value, to);
    copy.stands_for = stands_for;
    add_root(p, tasks, op, copy, DEEPEST_CUT);
}

void plan_overwrite(planner *p, ptoc_tasks *tasks, ptoc_op *op, ptoc_value *value, const ptoc_view *to)
{
    root copy = whole_root(p->t, value, to);
    copy.is_ordered = true;
    add_root(p, tasks, op, copy, 0);
}

void plan_rounded_copy(planner *p, ptoc_tasks *tasks, ptoc_op *op, ptoc_value *value)
{
    const value_plan *plan = plan_of(p->t, value);
    if (plan->rounded && plan->rounded != plan->stored)
        add_root(p, tasks, op, whole_root(p->t, value, plan->rounded), DEEPEST_CUT);
}

static bool reads_only_what_it_writes(const ptoc_nest *n, const ptoc_tensor *tensor)
{
    ptoc_foreach (each, &n->nodes) {
        ptoc_address from = (*each)->is.from;
        if (from.buffer && from.buffer->tensor == tensor && from.offset != n->stores.items[0].to.offset)
            return false;
    }
    return true;
}

/* A scatter into what the inout held, of which nothing else is needed afterwards, touches only the rows named. */
static bool scatter_in_place(planner *p, ptoc_tasks *tasks, const ptoc_op *output, const ptoc_view *to)
{
    ptoc_value *value = ptoc_operand(output, 0);
    while (!value->uses->next && !value->is_carried && is_done_by_storing(value->op, output->tensor->type->dtype))
        value = ptoc_operand(value->op, 0);
    ptoc_op *scatter = value->uses->next ? NULL : ptoc_defined_by(value, PTOC_OP_SCATTER);
    const ptoc_op *base = scatter ? ptoc_defined_by(ptoc_operand(scatter, 0), PTOC_OP_INPUT) : NULL;
    if (!base || base->tensor != output->tensor)
        return false;
    ptoc_tasks scatter_tasks = {0};
    planner trial = {.t = p->t};
    plan_scatter(p->t, &scatter_tasks, scatter, to, true);
    ptoc_foreach (each, &scatter_tasks)
        ptoc_visit_accesses(*each, mark_read, &trial);
    bool reads_other_rows =
        ptoc_result(base)->uses->next && ptoc_map_get(&trial.read_later, (const void *)&output->tensor, sizeof(void *));
    if (!reads_other_rows)
        append_tasks(p, tasks, &scatter_tasks);
    return !reads_other_rows;
}

/* An inout is written in place only if nothing still needs what it held. */
static void plan_inout(planner *p, ptoc_tasks *tasks, ptoc_op *op)
{
    bufferizer *t = p->t;
    ptoc_view *to = plan_of(t, ptoc_result(op))->stored;
    if (ptoc_is_always_empty(op->tensor->type))
        return;
    bool is_needed = ptoc_map_get(&p->read_later, (const void *)&op->tensor, sizeof(void *));
    if (!is_needed && scatter_in_place(p, tasks, op, to))
        return;
    plan_overwrite(p, tasks, op, ptoc_operand(op, 0), to);
    if (!is_needed && reads_only_what_it_writes(tasks->items[tasks->count - 1]->nest, op->tensor))
        return;

    ptoc_view argument = *to;
    argument.buffer = ptoc_new(t->module->context, ptoc_loop_buffer);
    *argument.buffer = *to->buffer;
    *to->buffer = *ptoc_new_loop_buffer(t->module, op->tensor->name, ptoc_result(op)->type, NULL,
                                        "the inout's old values are still needed");
    to->buffer->tensor->location = op->location;
    plan_overwrite(p, &p->last, op, ptoc_result(op), &argument);
}

static void plan_concat(planner *p, ptoc_tasks *tasks, ptoc_op *op, ptoc_view to)
{
    for (int i = 0; i < op->operand_count; i++) {
        ptoc_value *piece = ptoc_operand(op, i);
        plan_fill(p, tasks, op, piece, &to, NULL);
        to.offset = ptoc_add(to.offset, ptoc_mul(piece->type->shape[op->axis], to.strides[op->axis]));
    }
}

static void plan_update(planner *p, ptoc_tasks *tasks, ptoc_op *op, const ptoc_view *to)
{
    ptoc_value *base = ptoc_operand(op, 0), *piece = ptoc_operand(op, 1);
    ptoc_view part = shifted_view(to, base->type->rank, op->starts);
    bool is_in_place = plan_of(p->t, base)->stored == to;
    if (is_in_place && base->is_carried) {
        plan_fill(p, tasks, op, piece, &part, NULL);
        return;
    }
    if (!is_in_place)
        plan_fill(p, tasks, op, base, to, NULL);
    plan_overwrite(p, tasks, op, piece, &part);
}

static void plan_stored(planner *p, ptoc_tasks *tasks, ptoc_op *op)
{
    bufferizer *t = p->t;
    ptoc_value *value = ptoc_result(op);
    const ptoc_view *to = plan_of(t, value)->stored;
    switch (op->kind) {
    case PTOC_OP_INPUT:
        break;
    case PTOC_OP_SEAM:
    case PTOC_OP_OUTPUT:
        if (op->kind == PTOC_OP_OUTPUT && op->tensor->role == PTOC_INOUT)
            plan_inout(p, tasks, op);
        else
            plan_fill(p, tasks, op, ptoc_operand(op, 0), to, value);
        break;
    case PTOC_OP_CONCAT:
        plan_concat(p, tasks, op, *to);
        break;
    case PTOC_OP_UPDATE:
        plan_update(p, tasks, op, to);
        break;
    case PTOC_OP_MATMUL:
    case PTOC_OP_GROUPED_MATMUL:
        add_task(p->t, tasks, PTOC_TASK_CUBE, op, to->buffer->tensor->name)->nest = plan_matmul(t, op);
        break;
    case PTOC_OP_SORT:
        plan_sort(t, tasks, op);
        break;
    case PTOC_OP_SCATTER:
        plan_overwrite(p, tasks, op, ptoc_operand(op, 0), to);
        plan_scatter(t, tasks, op, to, false);
        break;
    default:
        if (!forward_through(t, op, *to)) {
            root definition = whole_root(t, value, to);
            definition.defines = true;
            definition.stands_for = value;
            add_root(p, tasks, op, definition, DEEPEST_CUT);
        }
    }
}

static void plan_op(planner *p, ptoc_tasks *tasks, ptoc_op *op)
{
    /* A copy runs after the op's own task, but is planned first, since it may be what has the value stored. */
    ptoc_tasks copies = {0};
    bool is_stored = false;
    for (int i = 0; i < op->result_count; i++) {
        plan_rounded_copy(p, &copies, op, &op->results[i]);
        is_stored |= plan_of(p->t, &op->results[i])->stored != NULL;
    }
    if (op->kind == PTOC_OP_YIELD)
        (ptoc_is_branch(op->block->owner) ? plan_results_of_branch : plan_yield)(p, tasks, op);
    else if (ptoc_is_branch(op) && is_stored)
        plan_branch(p, tasks, op, op->results);
    else if (op->kind == PTOC_OP_LOOP && is_stored)
        (op->is_on_host ? plan_host_loop : plan_loop)(p, tasks, op);
    else if (is_stored)
        plan_stored(p, tasks, op);
    append_tasks(p, tasks, &copies);
    ptoc_foreach (each, tasks)
        ptoc_visit_accesses(*each, mark_read, p);
}

static void plan_let(planner *p, ptoc_tasks *tasks, ptoc_op *op)
{
    ptoc_task *let = add_task(p->t, tasks, op->kind == PTOC_OP_READ ? PTOC_TASK_READ : PTOC_TASK_LET, op, NULL);
    let->symbol = op->symbol;
    let->value = op->extent;
    ptoc_view from;
    if (op->kind != PTOC_OP_READ)
        return;
    if (!stored_view_of(p->t, ptoc_operand(op, 0), false, &from) || from.buffer->tensor->role != PTOC_INPUT)
        ptoc_abandon(p->t->context, op->location, "the operand of `read` must be a view of an input");
    let->from = address_in(&from, 0, NULL);
}

static void store_arguments_and_seams(bufferizer *t, const ptoc_block *block)
{
    ptoc_foreach_op (op, block) {
        if ((op->kind != PTOC_OP_INPUT && op->kind != PTOC_OP_OUTPUT && op->kind != PTOC_OP_SEAM) ||
            plan_of(t, ptoc_result(op))->stored)
            continue;
        ptoc_value *value = ptoc_result(op);
        ptoc_loop_buffer *in = op->tensor ? new_argument_buffer(t->module, op->tensor, value->type)
                                          : ptoc_new_loop_buffer(t->module, name_of(value), value->type, NULL,
                                                                 "it passes between stages that are not fused");
        if (!op->tensor)
            in->tensor->location = op->location;
        value_plan *plan = plan_of(t, value);
        plan->stored = ptoc_new(t->context, ptoc_view);
        *plan->stored = row_major_view(t->context, in, value->type);
    }
}

void plan_block(planner *p, const ptoc_block *block, ptoc_tasks *tasks)
{
    store_arguments_and_seams(p->t, block);
    PTOC_ARRAY(ptoc_tasks) by_op = {0};
    ptoc_foreach_op_reverse (op, block) {
        ptoc_tasks own = {0};
        plan_op(p, &own, op);
        ptoc_push(p->t->context, &by_op, own);
    }
    /* Symbols come first: a forwarded view may use one that is defined after the op that writes to it. */
    ptoc_foreach_op (op, block)
        if (op->kind == PTOC_OP_LET || op->kind == PTOC_OP_READ)
            plan_let(p, tasks, op);
    for (int i = by_op.count - 1; i >= 0; i--)
        append_tasks(p, tasks, &by_op.items[i]);
}

ptoc_tasks plan_tasks(bufferizer *t)
{
    planner p = {.t = t};
    ptoc_tasks tasks = {0};
    plan_block(&p, &t->module->graph->body, &tasks);
    append_tasks(&p, &tasks, &p.last);
    return tasks;
}
