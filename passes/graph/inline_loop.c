#include "passes/graph/inline_loop.h"

int64_t ptoc_inlinable_iterations(const ptoc_op *loop)
{
    ptoc_foreach_op (op, loop->body)
        if (op->kind == PTOC_OP_LET || op->kind == PTOC_OP_READ)
            return 0;
    const ptoc_extent *count = ptoc_sub(loop->limit, loop->extent);
    return ptoc_is_constant(count) && count->min > 0 ? count->min : 0;
}

/* Builds one iteration, and replaces `states` by what it yields. */
static void copy_iteration(ptoc_builder *b, const ptoc_op *loop, const ptoc_extent *index, ptoc_value **states)
{
    ptoc_mapping copies = {0};
    ptoc_map_symbol(&copies, loop->symbol, index);
    for (int i = 0; i < loop->operand_count; i++)
        ptoc_map_value(b->module->context, &copies, &loop->carried[i], states[i]);
    for (const ptoc_op *op = loop->body->first; op->next; op = op->next)
        ptoc_clone_op(b, op, &copies);
    for (int i = 0; i < loop->operand_count; i++)
        states[i] = ptoc_mapped_value(&copies, ptoc_operand(loop->body->last, i));
}

static void replace_loop(ptoc_op *loop, ptoc_value **states)
{
    for (int i = 0; i < loop->operand_count; i++) {
        states[i]->name = states[i]->name ? states[i]->name : loop->results[i].name;
        ptoc_replace_uses(&loop->results[i], states[i]);
    }
    ptoc_erase_op(loop);
}

void ptoc_inline_loop(ptoc_module *module, ptoc_op *loop)
{
    ptoc_builder b = ptoc_builder_before(module, loop);
    ptoc_value **states = ptoc_new_array(module->scratch, ptoc_value *, loop->operand_count);
    for (int i = 0; i < loop->operand_count; i++)
        states[i] = ptoc_operand(loop, i);
    for (int64_t iteration = 0, count = ptoc_inlinable_iterations(loop); iteration < count; iteration++)
        copy_iteration(&b, loop, ptoc_add_int(loop->extent, iteration), states);
    replace_loop(loop, states);
}

void ptoc_peel_last_iteration(ptoc_module *module, ptoc_op *loop)
{
    ptoc_builder b = ptoc_builder_before(module, loop);
    ptoc_value **states = ptoc_new_array(module->scratch, ptoc_value *, loop->operand_count);
    loop->limit = ptoc_add_int(loop->limit, -1);
    ptoc_op *shorter = ptoc_clone_op(&b, loop, &(ptoc_mapping){0});
    for (int i = 0; i < loop->operand_count; i++)
        states[i] = &shorter->results[i];
    copy_iteration(&b, loop, loop->limit, states);
    replace_loop(loop, states);
}
