/* Finds the values that a graph's sizes depend on. */
#include "tools/lib/reference/reference.h"

typedef struct {
    ptoc_context *context;
    bool *steers;
    PTOC_ARRAY(const ptoc_value *) pending;
} search;

static void mark(search *s, const ptoc_value *value)
{
    if (!s->steers[value->id])
        ptoc_push(s->context, &s->pending, value);
    s->steers[value->id] = true;
}

static void mark_sources(search *s, const ptoc_value *value)
{
    const ptoc_op *op = value->op;
    if (op->kind == PTOC_OP_LOOP) {
        int index = (int)(value - (value->is_carried ? op->carried : op->results));
        mark(s, ptoc_operand(op, index));
        mark(s, ptoc_operand(op->body->last, index));
        mark(s, &op->carried[index]);
        mark(s, &op->results[index]);
        return;
    }
    mark(s, ptoc_result(op));
    for (int i = 0; i < op->operand_count; i++)
        mark(s, ptoc_operand(op, i));
}

const bool *find_steering_values(ptoc_context *context, const ptoc_graph *graph)
{
    search s = {context, ptoc_new_array(context, bool, graph->value_count)};
    ptoc_walk_ops (op, &graph->body)
        if (op->kind == PTOC_OP_READ)
            mark(&s, ptoc_operand(op, 0));
    if (!s.pending.count)
        return NULL;
    while (s.pending.count)
        mark_sources(&s, s.pending.items[--s.pending.count]);
    return s.steers;
}
