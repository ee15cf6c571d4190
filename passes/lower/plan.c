/* Decides what is stored, and gives a task for each stored value.
 *
 * Ops are visited from last to first: planning a task marks the earlier values that it needs in memory, and those
 * get their own tasks in turn. */
#include "passes/analysis/graph_query.h"
#include "passes/lower/product.h"
#include "passes/lower/routine.h"

/* A root is cut at a concatenation, and its parts again, this many times. */
enum { DEEPEST_CUT = 3 };

typedef struct {
    tiler *t;
    ptoc_map read_later; /* tensors that the tasks planned so far read */
    task_list last;      /* copies into inouts that cannot be written in place */
} planner;

static void plan_block(planner *p, const ptoc_block *block, task_list *tasks);

static void mark_read(const task *by, address at, bool writes, void *user)
{
    (void)by;
    planner *p = user;
    if (!writes)
        *ptoc_map_slot(p->t->context, &p->read_later, (const void *)&at.storage->tensor, sizeof(void *)) = p;
}

static task *add_task(planner *p, task_list *tasks, task_kind kind, ptoc_op *op, const char *name)
{
    task *fresh = ptoc_new(p->t->context, task);
    *fresh = (task){.kind = kind, .op = op, .name = name};
    ptoc_push(p->t->context, tasks, fresh);
    return fresh;
}

static void append(planner *p, task_list *tasks, const task_list *more)
{
    ptoc_foreach (next, more)
        ptoc_push(p->t->context, tasks, *next);
}

static root whole_root(const tiler *t, ptoc_value *value, const place *to)
{
    root whole = {.value = value, .place = *to};
    for (int dim = 0; dim < value->type->rank; dim++) {
        whole.starts[dim] = tiler_int(t, 0);
        whole.shape[dim] = value->type->shape[dim];
    }
    return whole;
}

static void add_root(planner *p, task_list *tasks, ptoc_op *op, root one, int cuts_left)
{
    if (ptoc_is_always_empty(one.value->type))
        return;
    cut wanted = {0};
    nest *n = build_nest(p->t, &one, cuts_left ? &wanted : NULL);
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
    task *fresh = add_task(p, tasks, TASK_VECTOR, op, one.place.storage->tensor->name);
    fresh->nest = n;
    ptoc_push(p->t->context, &fresh->roots, one);
}

static bool can_write_to(const tiler *t, const ptoc_value *value, const place *to)
{
    switch (value->op->kind) {
    case PTOC_OP_MATMUL:
    case PTOC_OP_GROUPED_MATMUL:
        return cube_can_store(value, to);
    case PTOC_OP_SORT:
        return sort_can_store(t, value, to);
    case PTOC_OP_SCATTER:
        return scatter_can_store(t, value, to);
    default:
        return value->op->kind == PTOC_OP_CONCAT || value->op->kind == PTOC_OP_UPDATE ||
               value->op->kind == PTOC_OP_LOOP;
    }
}

/* Whether storing the op's operand in `dtype` gives what storing its result would. */
static bool is_done_by_storing(const ptoc_op *op, ptoc_dtype dtype)
{
    if (op->kind != PTOC_OP_PROMOTE && op->kind != PTOC_OP_CAST)
        return false;
    ptoc_dtype to = ptoc_result(op)->type->dtype;
    return ptoc_is_float(ptoc_operand(op, 0)->type->dtype) && ptoc_is_float(to) &&
           (op->kind == PTOC_OP_PROMOTE || to == dtype || to == PTOC_F32);
}

static bool forward(tiler *t, const ptoc_block *block, ptoc_value *value, place to);

static bool forward_through(tiler *t, const ptoc_op *op, place to)
{
    place before = to;
    bool is_view = ptoc_op_info_of(op->kind)->op_class == PTOC_CLASS_VIEW;
    bool passes = is_view ? unview_place(op, &to, &before) : is_done_by_storing(op, to.storage->dtype);
    return passes ? forward(t, op->block, ptoc_operand(op, 0), before) : forward_as_epilogue(t, op, &to);
}

/* Hands the place to the op that has to store the value anyway, when nothing else uses what lies between. */
static bool forward(tiler *t, const ptoc_block *block, ptoc_value *value, place to)
{
    value_plan *plan = plan_of(t, value);
    if (value->is_carried || value->op->block != block || value->uses->next || plan->stored || plan->rounded)
        return false;
    if (!can_write_to(t, value, &to))
        return forward_through(t, value->op, to);
    plan->stored = ptoc_new(t->context, place);
    *plan->stored = to;
    return true;
}

static void fill(planner *p, task_list *tasks, ptoc_op *op, ptoc_value *value, const place *to,
                 const ptoc_value *stands_for)
{
    if (forward(p->t, op->block, value, *to))
        return;
    root copy = whole_root(p->t, value, to);
    copy.stands_for = stands_for;
    add_root(p, tasks, op, copy, DEEPEST_CUT);
}

static void overwrite(planner *p, task_list *tasks, ptoc_op *op, ptoc_value *value, const place *to)
{
    root copy = whole_root(p->t, value, to);
    copy.is_ordered = true;
    add_root(p, tasks, op, copy, 0);
}

static void plan_rounded_copy(planner *p, task_list *tasks, ptoc_op *op, ptoc_value *value)
{
    const value_plan *plan = plan_of(p->t, value);
    if (plan->rounded && plan->rounded != plan->stored)
        add_root(p, tasks, op, whole_root(p->t, value, plan->rounded), DEEPEST_CUT);
}

static bool reads_only_what_it_writes(const nest *n, const ptoc_tensor *tensor)
{
    ptoc_foreach (each, &n->nodes) {
        address from = (*each)->is.from;
        if (from.storage && from.storage->tensor == tensor && from.offset != n->stores.items[0].to.offset)
            return false;
    }
    return true;
}

/* A scatter into what the inout held, of which nothing else is needed afterwards, touches only the rows named. */
static bool scatter_in_place(planner *p, task_list *tasks, const ptoc_op *output, const place *to)
{
    ptoc_value *value = ptoc_operand(output, 0);
    while (!value->uses->next && !value->is_carried && is_done_by_storing(value->op, output->tensor->type->dtype))
        value = ptoc_operand(value->op, 0);
    ptoc_op *scatter = value->uses->next ? NULL : ptoc_defined_by(value, PTOC_OP_SCATTER);
    const ptoc_op *base = scatter ? ptoc_defined_by(ptoc_operand(scatter, 0), PTOC_OP_INPUT) : NULL;
    if (!base || base->tensor != output->tensor)
        return false;
    task_list planned = {0};
    planner trial = {.t = p->t};
    plan_scatter(p->t, &planned, scatter, to, true);
    ptoc_foreach (each, &planned)
        visit_accesses(*each, mark_read, &trial);
    bool reads_other_rows =
        ptoc_result(base)->uses->next && ptoc_map_get(&trial.read_later, (const void *)&output->tensor, sizeof(void *));
    if (!reads_other_rows)
        append(p, tasks, &planned);
    return !reads_other_rows;
}

/* An inout is written in place only if nothing still needs what it held. */
static void plan_inout(planner *p, task_list *tasks, ptoc_op *op)
{
    tiler *t = p->t;
    place *to = plan_of(t, ptoc_result(op))->stored;
    if (ptoc_is_always_empty(op->tensor->type))
        return;
    bool is_needed = ptoc_map_get(&p->read_later, (const void *)&op->tensor, sizeof(void *));
    if (!is_needed && scatter_in_place(p, tasks, op, to))
        return;
    overwrite(p, tasks, op, ptoc_operand(op, 0), to);
    if (!is_needed && reads_only_what_it_writes(tasks->items[tasks->count - 1]->nest, op->tensor))
        return;

    place argument = *to;
    argument.storage = ptoc_new(t->context, storage);
    *argument.storage = *to->storage;
    *to->storage =
        *new_storage(t, op->tensor->name, ptoc_result(op)->type, NULL, "the inout's old values are still needed");
    to->storage->tensor->location = op->location;
    overwrite(p, &p->last, op, ptoc_result(op), &argument);
}

static void plan_concat(planner *p, task_list *tasks, ptoc_op *op, place to)
{
    for (int i = 0; i < op->operand_count; i++) {
        ptoc_value *piece = ptoc_operand(op, i);
        fill(p, tasks, op, piece, &to, NULL);
        to.offset = ptoc_add(to.offset, ptoc_mul(piece->type->shape[op->axis], to.strides[op->axis]));
    }
}

static void plan_update(planner *p, task_list *tasks, ptoc_op *op, const place *to)
{
    ptoc_value *base = ptoc_operand(op, 0), *piece = ptoc_operand(op, 1);
    place part = shifted_place(to, base->type->rank, op->starts);
    bool is_in_place = plan_of(p->t, base)->stored == to;
    if (is_in_place && base->is_carried) {
        fill(p, tasks, op, piece, &part, NULL);
        return;
    }
    if (!is_in_place)
        fill(p, tasks, op, base, to, NULL);
    overwrite(p, tasks, op, piece, &part);
}

/* Gives every value from a collected one to the yield the same place. */
static void share_place(tiler *t, const ptoc_value *value, place *shared)
{
    plan_of(t, value)->stored = shared;
    const ptoc_op *user = value->uses->user;
    int position = (int)(value->uses - user->operands);
    if (user->kind == PTOC_OP_LOOP)
        share_place(t, &user->carried[position], shared);
    if (user->kind != PTOC_OP_YIELD)
        share_place(t, &user->results[position], shared);
}

/* Whether the loop's updates of a collected value leave none of it unwritten. */
static bool is_covered(const ptoc_value *carried)
{
    const ptoc_op *loop = carried->op, *user = carried->uses->user;
    if (user->kind == PTOC_OP_LOOP)
        return loop->is_independent && is_covered(&user->carried[carried->uses - user->operands]);
    if (loop->is_independent || user->kind != PTOC_OP_UPDATE)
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
static void store_reductions(tiler *t, ptoc_value *value, const ptoc_block *block, int depth)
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

static void plan_yield(planner *p, task_list *tasks, ptoc_op *yield)
{
    tiler *t = p->t;
    ptoc_op *loop = yield->block->owner;
    for (int i = 0; i < yield->operand_count; i++) {
        if (is_collected(&loop->carried[i]))
            continue;
        ptoc_value *next = ptoc_operand(yield, i);
        store_reductions(t, next, yield->block, 0);
        place *slot = ptoc_new(t->context, place);
        *slot = *carried_place(t, loop, i);
        slot->age = 0;
        if (!next->is_carried && next->op->block == yield->block && !plan_of(t, next)->stored)
            plan_of(t, next)->stored = slot;
        else
            add_root(p, tasks, yield, whole_root(t, next, slot), DEEPEST_CUT);
    }
}

static void plan_loop(planner *p, task_list *tasks, ptoc_op *op)
{
    tiler *t = p->t;
    task *loop = loop_task(t, op);
    task_list before = {0}, after = {0};
    for (int i = 0; i < op->operand_count; i++) {
        ptoc_value *carried = &op->carried[i];
        const place *result = plan_of(t, &op->results[i])->stored;
        if (is_collected(carried))
            share_place(t, carried, store_value(t, &op->results[i], NULL));
        else if (carried_place(t, op, i) != result && result)
            add_root(p, &after, op, whole_root(t, carried, result), 0);
    }

    task_list body = {0};
    plan_block(p, op->body, &body);
    for (int i = 0; i < op->operand_count; i++)
        plan_rounded_copy(p, &loop->body, op, &op->carried[i]);
    append(p, &loop->body, &body);

    /* What a top-level loop collects is shared by all groups, so it is filled by a launch of its own. */
    for (int i = 0; i < op->operand_count; i++) {
        ptoc_value *initial = ptoc_operand(op, i), *carried = &op->carried[i];
        const place *to = plan_of(t, carried)->stored;
        if (!is_collected(carried))
            add_root(p, &before, op, whole_root(t, initial, to), DEEPEST_CUT);
        else if (plan_of(t, initial)->stored != to && !(initial->op->kind == PTOC_OP_EMPTY && is_covered(carried)))
            overwrite(p, tasks, op, initial, to);
    }

    if (!op->block->owner && !has_independent_turns(op)) {
        task *wrapper = add_task(p, tasks, TASK_LOOP, op, loop->name);
        wrapper->is_wrapper = true;
        tasks = &wrapper->body;
    }
    append(p, tasks, &before);
    ptoc_push(t->context, tasks, loop);
    append(p, tasks, &after);
}

static void plan_stored(planner *p, task_list *tasks, ptoc_op *op)
{
    tiler *t = p->t;
    ptoc_value *value = ptoc_result(op);
    const place *to = plan_of(t, value)->stored;
    switch (op->kind) {
    case PTOC_OP_INPUT:
        break;
    case PTOC_OP_SEAM:
    case PTOC_OP_OUTPUT:
        if (op->kind == PTOC_OP_OUTPUT && op->tensor->role == PTOC_INOUT)
            plan_inout(p, tasks, op);
        else
            fill(p, tasks, op, ptoc_operand(op, 0), to, value);
        break;
    case PTOC_OP_CONCAT:
        plan_concat(p, tasks, op, *to);
        break;
    case PTOC_OP_UPDATE:
        plan_update(p, tasks, op, to);
        break;
    case PTOC_OP_MATMUL:
    case PTOC_OP_GROUPED_MATMUL:
        add_task(p, tasks, TASK_CUBE, op, to->storage->tensor->name)->product = plan_product(t, op);
        break;
    case PTOC_OP_SORT:
        plan_sort(t, tasks, op);
        break;
    case PTOC_OP_SCATTER:
        overwrite(p, tasks, op, ptoc_operand(op, 0), to);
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

static void plan_op(planner *p, task_list *tasks, ptoc_op *op)
{
    /* A copy runs after the op's own task, but is planned first, since it may be what has the value stored. */
    task_list copies = {0};
    bool is_stored = false;
    for (int i = 0; i < op->result_count; i++) {
        plan_rounded_copy(p, &copies, op, &op->results[i]);
        is_stored |= plan_of(p->t, &op->results[i])->stored != NULL;
    }
    if (op->kind == PTOC_OP_YIELD)
        plan_yield(p, tasks, op);
    else if (op->kind == PTOC_OP_LOOP && is_stored)
        plan_loop(p, tasks, op);
    else if (is_stored)
        plan_stored(p, tasks, op);
    append(p, tasks, &copies);
    ptoc_foreach (each, tasks)
        visit_accesses(*each, mark_read, p);
}

static void plan_let(planner *p, task_list *tasks, ptoc_op *op)
{
    task *let = add_task(p, tasks, TASK_LET, op, op->symbol->name);
    place from;
    if (op->kind != PTOC_OP_READ) {
        note_definition(p->t, op->symbol, op->extent);
        return;
    }
    if (!place_through_views(p->t, ptoc_operand(op, 0), false, &from) || from.storage->tensor->role != PTOC_INPUT)
        ptoc_abandon(p->t->context, op->location, "the operand of `read` must be a view of an input");
    let->read_from = address_in(&from, 0, NULL);
}

static void plan_block(planner *p, const ptoc_block *block, task_list *tasks)
{
    PTOC_ARRAY(task_list) by_op = {0};
    ptoc_foreach_op_reverse (op, block) {
        task_list own = {0};
        plan_op(p, &own, op);
        ptoc_push(p->t->context, &by_op, own);
    }
    /* Symbols come first: a forwarded place may use one that is defined after the op that writes to it. */
    ptoc_foreach_op (op, block)
        if (op->kind == PTOC_OP_LET || op->kind == PTOC_OP_READ)
            plan_let(p, tasks, op);
    for (int i = by_op.count - 1; i >= 0; i--)
        append(p, tasks, &by_op.items[i]);
}

static void place_arguments_and_seams(tiler *t)
{
    ptoc_foreach_op (op, &t->module->graph->body) {
        if (op->kind != PTOC_OP_INPUT && op->kind != PTOC_OP_OUTPUT && op->kind != PTOC_OP_SEAM)
            continue;
        ptoc_value *value = ptoc_result(op);
        storage *in = new_storage(t, name_of(value), value->type, NULL, "it passes between stages that are not fused");
        in->tensor->location = op->location;
        if (op->kind != PTOC_OP_SEAM)
            in->tensor = op->tensor;
        value_plan *plan = plan_of(t, value);
        plan->stored = ptoc_new(t->context, place);
        *plan->stored = dense_place(t, in, value->type);
    }
}

task_list plan_tasks(tiler *t)
{
    planner p = {.t = t};
    task_list tasks = {0};
    place_arguments_and_seams(t);
    plan_block(&p, &t->module->graph->body, &tasks);
    append(&p, &tasks, &p.last);
    return tasks;
}
