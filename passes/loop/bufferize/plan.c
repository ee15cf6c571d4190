/* Decides what is stored, and gives a task for each stored value.
 *
 * Ops are visited from last to first: planning a task marks the earlier values that it needs in memory, and those
 * get their own tasks in turn. */
#include "passes/analysis/graph_query.h"
#include "passes/loop/bufferize/planner.h"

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
    for (int dim = 0; dim < one.value->type->rank; dim++)
        if (ptoc_always_le(one.shape[dim], ptoc_int(p->t->context, 0)) || one.value->type->shape[dim]->max < 1)
            return;
    cut wanted = {0};
    ptoc_nest *n = build_nest(p->t, &one, cuts_left ? &wanted : NULL);
    if (!n) {
        root rest = one;
        one.stands_for = rest.stands_for = NULL;
        extent skipped = ptoc_max_int(wanted.position, 0);
        one.shape[wanted.dim] = ptoc_min(wanted.position, one.shape[wanted.dim]);
        rest.starts[wanted.dim] = ptoc_add(rest.starts[wanted.dim], skipped);
        rest.shape[wanted.dim] = ptoc_sub(rest.shape[wanted.dim], skipped);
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
        return cube_can_store(value, to);
    case PTOC_OP_COPY:
        return to->buffer->dtype == value->type->dtype;
    case PTOC_OP_SORT:
        return sort_can_store(t, value, to);
    case PTOC_OP_SCATTER:
        return is_stored_at_ids(value->op) || scatter_can_store(t, value, to);
    case PTOC_OP_LOOP: {
        const ptoc_value *carried = &value->op->carried[value->index];
        return !ptoc_is_chip_wide(value->op) || ptoc_is_branch(value->op) || is_collected(t, carried) ||
               (value->op->is_on_host && can_pass_directly(value, to) && can_carry_in(carried, to->buffer->dtype));
    }
    default:
        return value->op->kind == PTOC_OP_CONCAT || value->op->kind == PTOC_OP_UPDATE;
    }
}

/* Whether storing the op's operand in `dtype` gives what storing its result would. */
bool is_done_by_storing(const ptoc_op *op, ptoc_dtype dtype)
{
    if (op->kind == PTOC_OP_COPY)
        return ptoc_result(op)->type->dtype == dtype && !is_best_padded_by_loads(op);
    if (op->kind != PTOC_OP_PROMOTE && op->kind != PTOC_OP_CAST)
        return false;
    ptoc_dtype to = ptoc_result(op)->type->dtype;
    const ptoc_value *from = ptoc_operand(op, 0);
    if (ptoc_is_small_float(from->type->dtype) || ptoc_is_small_float(to) || ptoc_is_small_float(dtype))
        return false;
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
    if (value->is_carried || value->op->block != block || value->uses->next || plan->stored || plan->rounded ||
        !is_known_at(t, &to, value->type->rank, value->op))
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

/* Puts a new part into a value that lies in place. */
static void plan_write(planner *p, ptoc_tasks *tasks, ptoc_op *op, ptoc_value *value, const ptoc_view *to,
                       const ptoc_value *stands_for)
{
    if (caution_of(p->t, op) == WRITES_DIRECTLY) {
        plan_fill(p, tasks, op, value, to, stands_for);
        return;
    }
    root copy = whole_root(p->t, value, to);
    copy.stands_for = stands_for;
    add_root(p, tasks, op, copy, DEEPEST_CUT);
}

void plan_first_version(planner *p, ptoc_tasks *tasks, ptoc_op *op, int index)
{
    const version *tied = plan_of(p->t, &op->results[index])->tied;
    if (tied->filled)
        plan_write(p, tasks, op, ptoc_operand(op, index), tied->filled, NULL);
}

static void plan_scatter_into(planner *p, ptoc_tasks *tasks, ptoc_op *op, const ptoc_view *to, bool is_in_place)
{
    if (!is_stored_at_ids(op)) {
        plan_scatter(p->t, tasks, op, to, is_in_place);
        return;
    }
    root rows = whole_root(p->t, ptoc_operand(op, 2), to);
    rows.scatter = op;
    rows.is_ordered = !is_in_place;
    if (!ptoc_is_always_empty(ptoc_result(op)->type))
        add_root(p, tasks, op, rows, is_in_place ? DEEPEST_CUT : 0);
}

static void plan_tied(planner *p, ptoc_tasks *tasks, ptoc_op *op)
{
    const version *tied = plan_of(p->t, ptoc_result(op))->tied;
    plan_first_version(p, tasks, op, 0);
    if (tied->is_written)
        return;
    if (op->kind == PTOC_OP_SCATTER) {
        plan_scatter_into(p, tasks, op, &tied->at, true);
    } else if (op->kind == PTOC_OP_UPDATE) {
        ptoc_view part = window_of(&tied->at, op);
        plan_write(p, tasks, op, ptoc_operand(op, 1), &part, NULL);
    } else {
        plan_write(p, tasks, op, ptoc_operand(op, 0), &tied->at, ptoc_result(op));
    }
}

static void plan_concat(planner *p, ptoc_tasks *tasks, ptoc_op *op, ptoc_view to)
{
    for (int i = 0; i < op->operand_count; i++) {
        ptoc_value *piece = ptoc_operand(op, i);
        plan_fill(p, tasks, op, piece, &to, NULL);
        to.offset = ptoc_add(to.offset, ptoc_mul(piece->type->shape[op->axis], to.strides[op->axis]));
    }
}

/* Whether a part moves with the loop, and may then cover some of what an earlier iteration wrote. */
static bool may_cover_in(const ptoc_op *loop, int rank, const extent *starts, const extent *lengths)
{
    bool moves = false;
    for (int axis = 0; axis < rank; axis++) {
        extent start = starts[axis], length = lengths[axis];
        extent next = ptoc_substitute(start, loop->symbol, ptoc_add_int(ptoc_of(start->context, loop->symbol), 1));
        if (next != start &&
            (ptoc_always_le(ptoc_add(start, length), next) || ptoc_always_le(ptoc_add_int(next, length->max), start)))
            return false;
        moves |= next != start || ptoc_mentions(length, loop->symbol);
        ptoc_foreach_op (op, loop->body)
            moves |= ptoc_defines_size(op) && op->symbol->usual &&
                     (ptoc_mentions(start, op->symbol) || ptoc_mentions(length, op->symbol));
    }
    return moves;
}

/* The same for each sequential loop around an update. To an outer one, the part is all that the inner ones write. */
static bool may_cover_earlier_parts(const ptoc_op *update)
{
    const ptoc_type *piece = ptoc_operand(update, 1)->type;
    extent starts[PTOC_MAX_RANK], lengths[PTOC_MAX_RANK];
    for (int axis = 0; axis < piece->rank; axis++) {
        starts[axis] = update->starts[axis];
        lengths[axis] = ptoc_mul_int(piece->shape[axis], update->steps ? update->steps[axis] : 1);
    }
    for (const ptoc_op *loop = update->block->owner;
         loop && !loop->is_independent && !loop->is_parallel && !ptoc_is_chip_wide(loop); loop = loop->block->owner) {
        if (may_cover_in(loop, piece->rank, starts, lengths))
            return true;
        for (int axis = 0; axis < piece->rank; axis++) {
            extent first = ptoc_substitute(starts[axis], loop->symbol, loop->extent);
            extent last = ptoc_substitute(starts[axis], loop->symbol, ptoc_add_int(loop->limit, -1));
            starts[axis] = ptoc_min(first, last);
            lengths[axis] = ptoc_add(lengths[axis], ptoc_sub(ptoc_max(first, last), starts[axis]));
        }
    }
    return false;
}

static void plan_update(planner *p, ptoc_tasks *tasks, ptoc_op *op, const ptoc_view *to)
{
    ptoc_value *base = ptoc_operand(op, 0), *piece = ptoc_operand(op, 1);
    ptoc_view part = window_of(to, op);
    bool is_in_place = plan_of(p->t, base)->stored == to;
    if (is_in_place && base->is_carried && !may_cover_earlier_parts(op)) {
        plan_fill(p, tasks, op, piece, &part, NULL);
        return;
    }
    if (!is_in_place && !is_unspecified(base))
        plan_fill(p, tasks, op, base, to, NULL);
    plan_overwrite(p, tasks, op, piece, &part);
}

static root defining_root(const bufferizer *t, ptoc_value *value)
{
    root definition = whole_root(t, value, plan_of(t, value)->stored);
    definition.defines = true;
    definition.stands_for = value;
    return definition;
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
        plan_fill(p, tasks, op, ptoc_operand(op, 0), to, value);
        break;
    case PTOC_OP_CONCAT:
        if (is_copy_with_margins(t, op))
            add_root(p, tasks, op, defining_root(t, value), 0);
        else
            plan_concat(p, tasks, op, *to);
        break;
    case PTOC_OP_UPDATE:
        plan_update(p, tasks, op, to);
        break;
    case PTOC_OP_MATMUL:
        add_task(p->t, tasks, PTOC_TASK_CUBE, op, to->buffer->tensor->name)->nest = plan_matmul(t, op);
        break;
    case PTOC_OP_GROUPED_MATMUL:
        ptoc_abandon(t->context, op->location, "a grouped matmul needs the pass expand-groups before bufferize");
    case PTOC_OP_CONVOLUTION:
        ptoc_abandon(t->context, op->location, "a convolution needs the pass expand-convolutions before bufferize");
    case PTOC_OP_SORT:
        plan_sort(t, tasks, op);
        break;
    case PTOC_OP_SCATTER:
        if (!is_unspecified(ptoc_operand(op, 0)))
            plan_overwrite(p, tasks, op, ptoc_operand(op, 0), to);
        plan_scatter_into(p, tasks, op, to, false);
        break;
    default:
        if (!forward_through(t, op, *to))
            add_root(p, tasks, op, defining_root(t, value),
                     op->kind == PTOC_OP_COPY && is_best_padded_by_loads(op) ? 0 : DEEPEST_CUT);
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
        (op->is_on_host ? plan_host_loop : op->is_shared ? plan_shared_loop : plan_loop)(p, tasks, op);
    else if (is_stored && op->operand_count && plan_of(p->t, ptoc_result(op))->tied)
        plan_tied(p, tasks, op);
    else if (is_stored && !plan_of(p->t, ptoc_result(op))->saved_for)
        plan_stored(p, tasks, op);
    append_tasks(p, tasks, &copies);
}

/* Copies a part of an old value, before it is written over. */
static void plan_saved(planner *p, ptoc_tasks *tasks, ptoc_value *value)
{
    const value_plan *plan = plan_of(p->t, value);
    root copy = whole_root(p->t, value, plan->stored);
    copy.defines = true;
    copy.from = plan->tied ? &plan->tied->at : NULL;
    add_root(p, tasks, plan->saved_for, copy, 0);
}

static ptoc_task *plan_size(planner *p, ptoc_op *op)
{
    ptoc_task *size = add_task(p->t, NULL, op->kind == PTOC_OP_READ ? PTOC_TASK_READ : PTOC_TASK_LET, op, NULL);
    size->symbol = op->symbol;
    *(op->kind == PTOC_OP_READ ? &size->limit : &size->value) = op->extent;
    if (op->kind != PTOC_OP_READ)
        return size;
    ptoc_value *whole = ptoc_operand(op, 0);
    ptoc_view from;
    while (!stored_view_of(p->t, ptoc_operand(op, 0), false, &from)) {
        while (!whole->is_carried && ptoc_class_of(whole->op) == PTOC_CLASS_VIEW)
            whole = ptoc_operand(whole->op, 0);
        store_value(p->t, plan_of(p->t, whole)->stored ? ptoc_operand(op, 0) : whole, "a size is read from it");
    }
    size->from = address_in(&from, 0, NULL);
    return size;
}

static void store_seams(bufferizer *t, const ptoc_block *block)
{
    ptoc_foreach_op (op, block) {
        if (op->kind == PTOC_OP_COPY && ptoc_reaches_product(ptoc_result(op)))
            store_value(t, ptoc_result(op), "the cube reads it in this layout");
        if (op->kind == PTOC_OP_SEAM && !plan_of(t, ptoc_result(op))->stored)
            plan_of(t, ptoc_result(op))->stored = new_view(t, ptoc_result(op), ptoc_result(op)->type->dtype,
                                                           block->owner, "it passes between stages that are not fused");
    }
}

typedef struct {
    ptoc_op *op;
    ptoc_tasks tasks;
    bool is_size; /* the op's own task; what is saved for it to read comes before */
} op_tasks;

static bool holds_only_sizes(const ptoc_tasks *tasks)
{
    return !tasks->count || defines_symbol(tasks->items[tasks->count - 1]);
}

/* The host reads no tensor. So from a read on, the rest of its stage is one launch, in which it is the first task. */
static void put_in_order(planner *p, const op_tasks *by_op, int count, ptoc_tasks *tasks)
{
    const ptoc_op *loop = by_op->op->block->owner;
    ptoc_tasks *current = tasks;
    for (const op_tasks *each = by_op + count - 1; each >= by_op; each--) {
        ptoc_op *op = each->op;
        current = op->previous && op->previous->stage != op->stage ? tasks : current;
        bool is_at_start = holds_only_sizes(current) && (current != tasks || (loop && loop->is_shared));
        if (each->is_size && !is_at_start &&
            (op->kind == PTOC_OP_READ || current != tasks || (loop && loop->is_shared)))
            current = &add_task(p->t, current, PTOC_TASK_SHARED, op, op->symbol->name)->body;
        append_tasks(p, current, &each->tasks);
    }
}

void plan_block(planner *p, const ptoc_block *block, ptoc_tasks *tasks)
{
    bufferizer *t = p->t;
    store_seams(t, block);
    PTOC_ARRAY(op_tasks) by_op = {0};
    ptoc_foreach_op_reverse (op, block) {
        op_tasks own = {op};
        ptoc_foreach (saved, &t->saved)
            if (plan_of(t, *saved)->saved_for == op)
                plan_saved(p, &own.tasks, *saved);
        if (ptoc_defines_size(op)) {
            op_tasks size = {op, .is_size = true};
            ptoc_push(t->context, &size.tasks, plan_size(p, op));
            ptoc_push(t->context, &by_op, size);
        } else {
            plan_op(p, &own.tasks, op);
        }
        ptoc_push(t->context, &by_op, own);
    }
    if (!block->first)
        return;
    if (!ptoc_is_in_kernel_loop(block->first)) {
        put_in_order(p, by_op.items, by_op.count, tasks);
        return;
    }
    /* Symbols come first: a forwarded view may use one that is defined after the op that writes to it. */
    for (int sizes = 1; sizes >= 0; sizes--)
        for (int i = by_op.count - 1; i >= 0; i--)
            if (by_op.items[i].is_size == sizes)
                append_tasks(p, tasks, &by_op.items[i].tasks);
}

ptoc_tasks plan_tasks(bufferizer *t)
{
    ptoc_tasks tasks = {0};
    plan_block(&(planner){t}, &t->module->graph->body, &tasks);
    return tasks;
}
