/* Finds the writes that can be made in place.
 *
 * From each output, and each loop that must not copy what it carries, a walk goes back through writes, loops and views
 * that lose nothing. All the values on its way lie in one tensor. If it ends at the inout that it started from, nothing
 * is copied at all. That is safe only if no task reads a value after it was written over, which hazards.c checks. */
#include "ir/expr/sizes.h"
#include "passes/analysis/graph_query.h"
#include "passes/loop/bufferize/bufferize.h"

static void set_position(bufferizer *t, const void *key, int position)
{
    int *kept = *ptoc_map_slot(t->context, &t->positions, (const void *)&key, sizeof key) = ptoc_new(t->context, int);
    *kept = position;
}

/* Each op has three positions: for the copy of its base, for what a loop carries, and for its own result. */
void number_ops(bufferizer *t)
{
    int position = 0;
    ptoc_walk_ops (op, &t->module->graph->body) {
        set_position(t, op, position += 3);
        /* In a kernel's loop, all symbols are defined first. */
        if (ptoc_defines_size(op) && !ptoc_is_in_kernel_loop(op))
            set_position(t, op->symbol, position);
    }
}

int position_of(const bufferizer *t, const void *op_or_symbol)
{
    const int *found = ptoc_map_get(&t->positions, (const void *)&op_or_symbol, sizeof op_or_symbol);
    return found ? *found : 0;
}

typedef struct {
    const bufferizer *t;
    int latest;
} symbol_search;

static void note_symbol(const ptoc_symbol *symbol, void *user)
{
    symbol_search *search = user;
    search->latest = (int)max64(search->latest, position_of(search->t, symbol));
}

static void note_symbols(extent e, void *user)
{
    ptoc_visit_symbols(e, note_symbol, user);
}

bool is_known_at(const bufferizer *t, const ptoc_view *view, int rank, const ptoc_op *op)
{
    symbol_search search = {t};
    note_symbols(view->offset, &search);
    for (int axis = 0; axis < rank; axis++)
        note_symbols(view->strides[axis], &search);
    return search.latest < position_of(t, op);
}

caution caution_of(const bufferizer *t, const ptoc_op *write)
{
    const caution *found = ptoc_map_get(&t->cautions, (const void *)&write, sizeof(void *));
    return found ? *found : WRITES_DIRECTLY;
}

const version *version_of(const bufferizer *t, const ptoc_loop_buffer *buffer)
{
    return ptoc_map_get(&t->versions, (const void *)&buffer, sizeof(void *));
}

/* A value on a walk, and where it would lie. */
typedef struct {
    ptoc_value *value;
    ptoc_view at;
    bool is_written;
    bool is_in_piece; /* of an update, whose link comes before it */
} link;

typedef struct {
    PTOC_ARRAY(link) links; /* the writes and what loops carry, from the last to the first */
    link end;               /* the value at which the walk stopped */
    bool is_needed;         /* a copy on the way would be wrong, or would cost far more than the write */
} chain;

static bool is_same_window(const ptoc_op *slice, const ptoc_op *update)
{
    const ptoc_type *type = ptoc_result(slice)->type;
    bool is_same = ptoc_operand(slice, 0) == ptoc_operand(update, 0) && type == ptoc_operand(update, 1)->type;
    for (int axis = 0; is_same && axis < type->rank; axis++)
        is_same = slice->starts[axis] == update->starts[axis] &&
                  slice->steps[axis] == (update->steps ? update->steps[axis] : 1);
    return is_same;
}

static void walk_back(bufferizer *t, chain *c, ptoc_value *value, ptoc_view at);

/* Whether the update only puts back a part of its base that has been written to. That part then stays where it is. */
static bool walk_through_piece(bufferizer *t, chain *c, const ptoc_op *update, const ptoc_view *at)
{
    chain inner = *c;
    walk_back(t, &inner, ptoc_operand(update, 1), window_of(at, update));
    const ptoc_op *slice = ptoc_defined_by(inner.end.value, PTOC_OP_SLICE);
    ptoc_view part = window_of(at, update);
    bool is_put_back = slice && is_same_window(slice, update) && inner.links.count > c->links.count;
    for (int axis = 0; is_put_back && axis < inner.end.value->type->rank; axis++)
        is_put_back =
            inner.end.at.strides[axis] == part.strides[axis] || ptoc_equals_int(inner.end.value->type->shape[axis], 1);
    for (int i = c->links.count; is_put_back && i < inner.links.count; i++)
        inner.links.items[i].is_in_piece = true;
    if (is_put_back)
        *c = (chain){inner.links, .is_needed = true};
    return is_put_back;
}

static bool walk_through_loop(bufferizer *t, chain *c, ptoc_value *result, const ptoc_view *at)
{
    ptoc_op *loop = result->op;
    ptoc_value *carried = &loop->carried[result->index];
    chain inner = *c;
    ptoc_push(t->context, &inner.links, (link){result, *at, true});
    walk_back(t, &inner, ptoc_operand(loop->body->last, result->index), *at);
    bool returns = !ptoc_is_branch(loop) && inner.end.value == carried;
    for (int axis = 0; returns && axis < carried->type->rank; axis++)
        returns = inner.end.at.strides[axis] == at->strides[axis] || ptoc_equals_int(carried->type->shape[axis], 1);
    /* What a fused loop collects from nothing is no old value, and is written wherever it is wanted. */
    if (!returns || loop->is_independent)
        return false;
    ptoc_push(t->context, &inner.links, (link){carried, *at, true});
    *c = (chain){inner.links, .is_needed = inner.is_needed || loop->is_parallel || loop->is_shared};
    return true;
}

static bool keeps_elements(const ptoc_op *op)
{
    return op->kind == PTOC_OP_SEAM || op->kind == PTOC_OP_OUTPUT ||
           ((op->kind == PTOC_OP_CAST || op->kind == PTOC_OP_PROMOTE) &&
            ptoc_result(op)->type == ptoc_operand(op, 0)->type);
}

static void walk_back(bufferizer *t, chain *c, ptoc_value *value, ptoc_view at)
{
    for (const ptoc_block *block = value->op->block;;) {
        c->end = (link){value, at};
        const ptoc_op *op = ptoc_defining_op(value);
        ptoc_view before = at;
        if (!op || op->block != block || plan_of(t, value)->stored || !is_known_at(t, &at, value->type->rank, op))
            return;
        if (op->kind == PTOC_OP_UPDATE ||
            (op->kind == PTOC_OP_SCATTER && (is_stored_at_ids(op) || scatter_can_store(t, value, &at)))) {
            int own = c->links.count;
            ptoc_push(t->context, &c->links, (link){value, at});
            bool is_written = op->kind == PTOC_OP_UPDATE && walk_through_piece(t, c, op, &at);
            c->links.items[own].is_written = is_written;
            c->is_needed |= op->kind == PTOC_OP_SCATTER || is_unspecified(ptoc_operand(op, 0));
        } else if (keeps_elements(op) && value->type->dtype == at.buffer->dtype) {
            ptoc_push(t->context, &c->links, (link){value, at, true});
        } else if (op->kind == PTOC_OP_LOOP
                       ? !walk_through_loop(t, c, value, &at)
                       : ptoc_class_of(op) != PTOC_CLASS_VIEW || !view_of_operand(op, &at, &before)) {
            c->end = (link){value, at};
            return;
        }
        value = ptoc_operand(op, op->kind == PTOC_OP_LOOP ? value->index : 0);
        at = before;
    }
}

/* A loop's result comes after all that its body writes. */
static int position_of_value(const bufferizer *t, const ptoc_value *value)
{
    const ptoc_op *op = value->op;
    if (op->kind == PTOC_OP_INPUT)
        return 0;
    return op->body && !value->is_carried ? position_of(t, op->body->last) : position_of(t, op) - value->is_carried;
}

static version *new_version(bufferizer *t, const ptoc_value *value, ptoc_view at, int position)
{
    version *fresh = ptoc_new(t->context, version);
    *fresh = (version){at, value, position, at.buffer};
    fresh->at.buffer = ptoc_new(t->module->context, ptoc_loop_buffer);
    *fresh->at.buffer = *at.buffer;
    *ptoc_map_slot(t->context, &t->versions, (const void *)&fresh->at.buffer, sizeof(void *)) = fresh;
    return fresh;
}

static version *tie(bufferizer *t, link one)
{
    value_plan *plan = plan_of(t, one.value);
    plan->tied = new_version(t, one.value, one.at, position_of_value(t, one.value));
    plan->tied->is_written = one.is_written;
    plan->stored = &plan->tied->at;
    return plan->tied;
}

static bool writes(const ptoc_op *op)
{
    return op->kind == PTOC_OP_UPDATE || op->kind == PTOC_OP_SCATTER || op->kind == PTOC_OP_LOOP;
}

/* The value that lies in place under the operand's views, or NULL. */
static version *version_under(const bufferizer *t, const ptoc_value *value)
{
    while (!plan_of(t, value)->tied && !value->is_carried && ptoc_class_of(value->op) == PTOC_CLASS_VIEW)
        value = ptoc_operand(value->op, 0);
    return plan_of(t, value)->tied;
}

/* Unless the chain starts in place, the base of its first write is copied there. */
static void tie_chain(bufferizer *t, const chain *c, bool starts_in_place)
{
    int count = c->links.count;
    while (!starts_in_place && (c->links.items[count - 1].is_in_piece || !writes(c->links.items[count - 1].value->op)))
        count--;
    if (!starts_in_place && c->links.items[count - 1].value->op->kind == PTOC_OP_UPDATE)
        c->links.items[count - 1].is_written = false;
    for (int i = count - 1; i >= 0; i--) {
        link one = c->links.items[i];
        tie(t, one);
        int operand = one.value->op->body ? one.value->index : 0;
        version *before = one.value->op->body && !one.value->is_carried
                              ? NULL
                              : version_under(t, ptoc_operand(one.value->op, operand));
        if (before && !before->next && before->home->tensor == one.at.buffer->tensor)
            before->next = one.value->op;
    }
    link first = c->links.items[count - 1];
    ptoc_op *op = first.value->op;
    if (!starts_in_place && !is_unspecified(ptoc_operand(op, first.value->index))) {
        ptoc_value *result = &op->results[first.value->index];
        plan_of(t, result)->tied->filled = &new_version(t, result, first.at, position_of(t, op) - 2)->at;
    }
}

static bool has_writes(const chain *c)
{
    ptoc_foreach (each, &c->links)
        if (writes(each->value->op))
            return true;
    return false;
}

static bool lies_at(const ptoc_value *value, const ptoc_view *own, const ptoc_view *wanted)
{
    for (int axis = 0; axis < value->type->rank; axis++)
        if (own->strides[axis] != wanted->strides[axis] && !ptoc_equals_int(value->type->shape[axis], 1))
            return false;
    return own->buffer->tensor == wanted->buffer->tensor && own->buffer->dtype == wanted->buffer->dtype;
}

static void tie_output(bufferizer *t, ptoc_op *output, version *on_entry)
{
    ptoc_value *result = ptoc_result(output);
    ptoc_view whole = view_of_argument(t, output->tensor, result->type);
    whole.buffer = on_entry && on_entry->home->dtype == whole.buffer->dtype ? on_entry->home : whole.buffer;
    chain c = {0};
    ptoc_push(t->context, &c.links, (link){result, whole, true});
    walk_back(t, &c, ptoc_operand(output, 0), whole);
    bool starts_in_place = on_entry && c.end.value == on_entry->value && lies_at(c.end.value, &on_entry->at, &c.end.at);
    if (starts_in_place || (c.is_needed && has_writes(&c))) {
        tie_chain(t, &c, starts_in_place);
    } else if (on_entry) {
        tie(t, (link){result, whole});
    } else {
        plan_of(t, result)->stored = ptoc_new(t->context, ptoc_view);
        *plan_of(t, result)->stored = whole;
    }
    /* What is copied in replaces the inout, wherever the chain came from. */
    for (int i = c.links.count - 1; on_entry && !on_entry->next && i >= 0; i--) {
        ptoc_op *op = c.links.items[i].value->op;
        for (; plan_of(t, c.links.items[i].value)->tied && op->block->owner; op = op->block->owner)
            ;
        on_entry->next = plan_of(t, c.links.items[i].value)->tied ? op : NULL;
    }
}

/* A write to a value that no argument holds. */
static void tie_local(bufferizer *t, ptoc_value *value)
{
    const ptoc_op *op = value->op;
    if (plan_of(t, value)->stored || (op->body ? !op->is_parallel && !op->is_shared : op->kind != PTOC_OP_SCATTER))
        return;
    chain c = {0};
    ptoc_dtype dtype = op->body ? widest_dtype(value->type->dtype) : stored_dtype(value);
    walk_back(t, &c, value, *new_view(t, value, dtype, op->block->owner, "parts of it are written"));
    bool is_lone_scatter = !op->body && c.links.count < 2;
    if (c.links.count && !is_lone_scatter)
        tie_chain(t, &c, false);
}

/* What is written in parts and then passed to another stage is written where that reads it. */
static void tie_seam(bufferizer *t, ptoc_op *seam)
{
    ptoc_value *result = ptoc_result(seam);
    if (plan_of(t, result)->stored)
        return;
    ptoc_view at =
        *new_view(t, result, result->type->dtype, seam->block->owner, "it passes between stages that are not fused");
    chain c = {0};
    ptoc_push(t->context, &c.links, (link){result, at, true});
    walk_back(t, &c, ptoc_operand(seam, 0), at);
    bool has_parallel_loop = false;
    ptoc_foreach (each, &c.links)
        has_parallel_loop |= each->value->op->is_parallel || each->value->op->is_shared;
    if (has_parallel_loop)
        tie_chain(t, &c, false);
}

static void tie_locals(bufferizer *t, const ptoc_block *block)
{
    ptoc_foreach_op_reverse (op, block) {
        if (op->kind == PTOC_OP_SEAM)
            tie_seam(t, op);
        for (int i = 0; i < op->result_count && (op->body || op->kind == PTOC_OP_SCATTER); i++)
            tie_local(t, &op->results[i]);
    }
    ptoc_foreach_op (op, block)
        if (op->body)
            tie_locals(t, op->body);
}

/* Whether a task that runs at or after the write may compute the op's result. */
static bool is_needed_late(const bufferizer *t, const ptoc_op *op, const ptoc_op *write, int *steps_left)
{
    while (op->block != write->block && op->block->owner)
        op = op->block->owner;
    if (position_of(t, op) >= position_of(t, write) || ptoc_defines_size(op) || --*steps_left < 0)
        return true;
    if (needs_own_task(op) || op->kind == PTOC_OP_SEAM || op->kind == PTOC_OP_OUTPUT)
        return false;
    for (int i = 0; i < op->result_count; i++)
        ptoc_foreach_use (use, &op->results[i])
            if (is_needed_late(t, use->user, write, steps_left))
                return true;
    return false;
}

static bool is_base_of_write(const bufferizer *t, const ptoc_use *use, const ptoc_tensor *home)
{
    const ptoc_op *user = use->user;
    int position = (int)(use - user->operands);
    if (user->kind == PTOC_OP_YIELD)
        user = user->block->owner;
    const version *after = user->result_count ? plan_of(t, &user->results[user->body ? position : 0])->tied : NULL;
    if (!after || after->home->tensor != home || after->filled)
        return false;
    return user->body || after->is_written || (!position && writes(user));
}

/* Whether the op picks a part of its operand, which could be copied before the write. */
static bool picks_in_time(const bufferizer *t, const ptoc_use *use, const ptoc_op *write)
{
    const ptoc_op *user = use->user;
    symbol_search search = {t};
    ptoc_visit_extents(user, note_symbols, &search);
    if (user->block != write->block || use != user->operands || search.latest >= position_of(t, write))
        return false;
    if (user->kind != PTOC_OP_TAKE)
        return ptoc_class_of(user) == PTOC_CLASS_VIEW && user->kind != PTOC_OP_EXPAND && user->kind != PTOC_OP_WINDOW;
    const ptoc_value *ids = ptoc_operand(user, 1);
    if (position_of(t, user) < position_of(t, write) || position_of_value(t, ids) < position_of(t, write))
        return true;
    for (; !ids->is_carried && ptoc_class_of(ids->op) <= PTOC_CLASS_VIEW && ids->op->operand_count == 1;
         ids = ptoc_operand(ids->op, 0))
        ptoc_visit_extents(ids->op, note_symbols, &search);
    return search.latest < position_of(t, write) && ptoc_defined_by(ids, PTOC_OP_INPUT) &&
           ids->op->tensor->role == PTOC_INPUT;
}

static void save(bufferizer *t, ptoc_value *value, ptoc_op *write)
{
    value_plan *plan = plan_of(t, value);
    ptoc_dtype dtype = version_under(t, value) ? version_under(t, value)->home->dtype : stored_dtype(value);
    plan->stored = new_view(t, value, dtype, write->block->owner, "it is still needed after it is written over");
    plan->saved_for = write;
    /* All its users read the copy, the earlier ones too. */
    ptoc_foreach_use (use, value) {
        ptoc_op *user = use->user;
        while (user->block != write->block)
            user = user->block->owner;
        plan->saved_for = position_of(t, user) < position_of(t, plan->saved_for) ? user : plan->saved_for;
    }
    ptoc_push(t->context, &t->saved, value);
}

static void save_parts(bufferizer *t, ptoc_value *value, const version *old)
{
    enum { MAX_STEPS = 2000 };
    bool is_needed = false;
    ptoc_foreach_use (use, value) {
        bool passes_on = value->op->kind != PTOC_OP_TAKE && picks_in_time(t, use, old->next);
        is_needed = is_needed || (!passes_on && !is_base_of_write(t, use, old->home->tensor) &&
                                  is_needed_late(t, use->user, old->next, &(int){MAX_STEPS}));
    }
    if (is_needed) {
        save(t, value, old->next);
        return;
    }
    ptoc_foreach_use (use, value)
        if (value->op->kind != PTOC_OP_TAKE && picks_in_time(t, use, old->next))
            save_parts(t, ptoc_result(use->user), old);
}

static void save_old_values(bufferizer *t, ptoc_value *values, int count)
{
    for (ptoc_value *value = values; value < values + count; value++) {
        const version *old = plan_of(t, value)->tied;
        caution wanted = old && old->next ? caution_of(t, old->next) : WRITES_DIRECTLY;
        if (wanted == SAVES_ALL)
            save(t, value, old->next);
        else if (wanted == SAVES_PARTS)
            save_parts(t, value, old);
    }
}

/* An i64 may be seen both whole and as words. */
typedef PTOC_ARRAY(version *) version_list;

static void tie_output_over(bufferizer *t, ptoc_op *output, const version_list *on_entry)
{
    if (!on_entry->count) {
        tie_output(t, output, NULL);
        return;
    }
    version *alike = on_entry->items[0];
    ptoc_foreach (each, on_entry)
        if ((*each)->value->type->dtype == ptoc_result(output)->type->dtype)
            alike = *each;
    tie_output(t, output, alike);
    ptoc_foreach (each, on_entry)
        (*each)->next = alike->next;
}

static version_list *versions_on_entry(const bufferizer *t, ptoc_map *all, const ptoc_op *op)
{
    void **slot = ptoc_map_slot(t->context, all, (const void *)&op->tensor, sizeof(void *));
    return *slot = *slot ? *slot : ptoc_new(t->context, version_list);
}

void tie_values(bufferizer *t)
{
    const ptoc_block *body = &t->module->graph->body;
    ptoc_map on_entry = {0};
    ptoc_foreach_op (op, body) {
        if (op->kind != PTOC_OP_INPUT)
            continue;
        link whole = {ptoc_result(op), view_of_argument(t, op->tensor, ptoc_result(op)->type)};
        if (op->tensor->role == PTOC_INOUT) {
            version_list *known = versions_on_entry(t, &on_entry, op);
            ptoc_push(t->context, known, tie(t, whole));
        } else {
            plan_of(t, whole.value)->stored = ptoc_new(t->context, ptoc_view);
            *plan_of(t, whole.value)->stored = whole.at;
        }
    }
    ptoc_foreach_op (op, body)
        if (op->kind == PTOC_OP_OUTPUT)
            tie_output_over(t, op, versions_on_entry(t, &on_entry, op));
    tie_locals(t, body);
    ptoc_walk_ops (op, body) {
        save_old_values(t, op->results, op->result_count);
        save_old_values(t, op->carried, op->body ? op->operand_count : 0);
    }
}

static void move_home(ptoc_address *at, void *user)
{
    const version *tied = version_of(user, at->buffer);
    at->buffer = tied ? tied->home : at->buffer;
}

void share_homes(bufferizer *t, ptoc_tasks *tasks)
{
    for (int i = 0; t->versions.count && i < tasks->count; i++)
        edit_addresses(t->module->context, tasks->items[i], move_home, t);
}
