/* Puts the tasks that need a size read from a tensor into the launch that reads it. */
#include "ir/expr/sizes.h"
#include "passes/analysis/graph_query.h"
#include "passes/loop/bufferize/planner.h"

static bool holds_only_sizes(const ptoc_tasks *tasks)
{
    return !tasks->count || defines_symbol(tasks->items[tasks->count - 1]);
}

static void note_ragged(extent e, void *user)
{
    *(bool *)user |= ptoc_is_ragged(e);
}

typedef struct {
    const ptoc_symbol *symbol;
    bool is_found;
} mention;

static void note_mention(extent e, void *user)
{
    mention *m = user;
    m->is_found |= ptoc_mentions(e, m->symbol);
}

static bool is_mentioned_after(const ptoc_symbol *symbol, const ptoc_op *loop)
{
    mention m = {symbol};
    for (const ptoc_op *op = loop->next; op && op->stage == loop->stage; op = ptoc_next_op_within(loop->block, op))
        ptoc_visit_extents(op, note_mention, &m);
    return m.is_found;
}

/* Whether all that follows from the op goes into the loop, or into a task before it. */
static bool ends_in(const bufferizer *t, const ptoc_op *op, const ptoc_op *loop, int *steps_left)
{
    bool ends = --*steps_left >= 0 && (position_of(t, op) <= position_of(t, loop) || ptoc_is_inside(op, loop));
    for (int i = 0; ends && !needs_own_task(op) && i < op->result_count; i++)
        ptoc_foreach_use (use, &op->results[i])
            ends = ends && ends_in(t, use->user, loop, steps_left);
    return ends;
}

/* Whether what follows a loop needs no size that was read before it, nor any value that has one. */
static bool ends_sizes(const bufferizer *t, const ptoc_op *loop)
{
    enum { MAX_STEPS = 500 };
    for (const ptoc_op *op = loop->previous; op && op->stage == loop->stage; op = op->previous) {
        bool is_ragged = false;
        ptoc_visit_extents(op, note_ragged, &is_ragged);
        if (ptoc_defines_size(op) ? is_mentioned_after(op->symbol, loop)
                                  : is_ragged && !ends_in(t, op, loop, &(int){MAX_STEPS}))
            return false;
    }
    return true;
}

/* The host reads no tensor. So from a read on, the rest of its stage is one launch, in which it is the first task. A
 * parallel loop that is the last to need those sizes ends the launch, so that its workspace can be used again. */
void put_in_order(planner *p, const op_tasks *by_op, int count, ptoc_tasks *tasks)
{
    const ptoc_op *loop = by_op->op->block->owner;
    ptoc_tasks *current = tasks;
    for (const op_tasks *each = by_op + count - 1; each >= by_op; each--) {
        ptoc_op *op = each->op;
        current = op->previous && op->previous->stage != op->stage ? tasks : current;
        bool is_at_start = holds_only_sizes(current) && (current != tasks || (loop && loop->is_shared));
        if (ptoc_defines_size(op) && !is_at_start &&
            (op->kind == PTOC_OP_READ || current != tasks || (loop && loop->is_shared)))
            current = &add_task(p->t, current, PTOC_TASK_SHARED, op, op->symbol->name)->body;
        append_tasks(p, current, &each->tasks);
        if (current != tasks && op->is_parallel && !loop && ends_sizes(p->t, op))
            current = tasks;
    }
}
