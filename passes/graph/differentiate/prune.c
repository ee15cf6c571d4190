/* Drops the carried values on which no output depends: states that no rule has read, and adjoints that nothing wanted.
 */
#include "passes/graph/differentiate/sweep.h"

typedef struct {
    ptoc_module *module;
    bool *is_live; /* by value id */
    value_list waiting;
} liveness;

static void mark_live(liveness *l, ptoc_value *value)
{
    if (!l->is_live[value->id])
        ptoc_push(l->module->scratch, &l->waiting, value);
    l->is_live[value->id] = true;
}

static void find_live_values(liveness *l)
{
    ptoc_walk_ops (op, &l->module->graph->body)
        if (op->kind == PTOC_OP_OUTPUT || op->kind == PTOC_OP_READ)
            mark_live(l, ptoc_operand(op, 0));
    while (l->waiting.count) {
        const ptoc_value *value = l->waiting.items[--l->waiting.count];
        ptoc_op *op = value->op;
        for (int i = 0; i < op->operand_count; i++)
            if (!op->body || i == value->index)
                mark_live(l, ptoc_operand(op, i));
        if (op->body) {
            mark_live(l, &op->carried[value->index]);
            mark_live(l, ptoc_operand(op->body->last, value->index));
        }
    }
}

static void prune_loop(const liveness *l, ptoc_op *loop)
{
    ptoc_op *yield = loop->body->last;
    value_list initial = {0}, next = {0};
    for (int i = 0; i < loop->operand_count; i++)
        if (l->is_live[loop->carried[i].id])
            ptoc_push(l->module->scratch, &initial, ptoc_operand(loop, i));
    if (!initial.count || initial.count == loop->operand_count)
        return;
    ptoc_builder before = ptoc_builder_before(l->module, loop);
    ptoc_op *pruned = ptoc_build_loop(&before, loop->symbol, loop->extent, loop->limit, initial.count, initial.items);
    pruned->is_parallel = loop->is_parallel;
    for (int i = 0, kept = 0; i < loop->operand_count; i++) {
        if (!l->is_live[loop->carried[i].id]) {
            ptoc_replace_uses(&loop->carried[i], ptoc_operand(loop, i));
            ptoc_replace_uses(&loop->results[i], ptoc_operand(loop, i));
            continue;
        }
        pruned->carried[kept].name = loop->carried[i].name;
        pruned->results[kept].name = loop->results[i].name;
        ptoc_replace_uses(&loop->carried[i], &pruned->carried[kept]);
        ptoc_replace_uses(&loop->results[i], &pruned->results[kept++]);
    }
    for (int i = 0; i < loop->operand_count; i++)
        if (l->is_live[loop->carried[i].id])
            ptoc_push(l->module->scratch, &next, ptoc_operand(yield, i));
    ptoc_builder inside = ptoc_builder_at_end(l->module, pruned->body);
    while (loop->body->first != yield)
        ptoc_move_op(&inside, loop->body->first);
    ptoc_build_yield(&inside, next.count, next.items);
    ptoc_erase_op(loop);
}

void prune_loops(ptoc_module *module)
{
    liveness l = {module, ptoc_new_array(module->scratch, bool, module->graph->value_count)};
    op_list loops = {0};
    find_live_values(&l);
    ptoc_walk_ops (op, &module->graph->body)
        if (op->body)
            ptoc_push(module->scratch, &loops, op);
    ptoc_foreach (loop, &loops)
        prune_loop(&l, *loop);
    ptoc_remove_dead_ops(module);
}
