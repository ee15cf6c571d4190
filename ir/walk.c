/* Traversals of both levels of IR, into loops and branches. */
#include "ptoc/graph.h"
#include "ptoc/tile.h"

ptoc_op *ptoc_next_op_within(const ptoc_block *root, const ptoc_op *op)
{
    if (op->body && op->body->first)
        return op->body->first;
    while (!op->next && op->block != root)
        op = op->block->owner;
    return op->next;
}

ptoc_step *ptoc_next_step_within(const ptoc_steps *root, const ptoc_step *step)
{
    if (step->body.first || step->otherwise.first)
        return step->body.first ? step->body.first : step->otherwise.first;
    for (; !step->next && step->block != root; step = step->block->owner) {
        const ptoc_step *owner = step->block->owner;
        if (step->block == &owner->body && owner->otherwise.first)
            return owner->otherwise.first;
    }
    return step->next;
}

static void rewrite_block(ptoc_module *module, ptoc_block *block, ptoc_rewrite *rewrite, void *user)
{
    ptoc_foreach_op_safe (op, block) {
        if (op->body)
            rewrite_block(module, op->body, rewrite, user);
        ptoc_builder b = ptoc_builder_before(module, op);
        ptoc_value *replacement = op->result_count == 1 ? rewrite(&b, op, user) : NULL;
        if (replacement && replacement != ptoc_result(op))
            ptoc_replace_op(op, replacement);
    }
}

void ptoc_rewrite_ops(ptoc_module *module, ptoc_rewrite *rewrite, void *user)
{
    rewrite_block(module, &module->graph->body, rewrite, user);
    ptoc_remove_dead_ops(module);
}
