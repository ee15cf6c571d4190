/* The structure of the graph: op lists and use lists, and the edits that keep them true. */
#include "ptoc/graph.h"

#include <assert.h>

const ptoc_op_info *ptoc_op_info_of(ptoc_op_kind kind)
{
    static const ptoc_op_info table[] = {
#define PTOC_OP(kind, name, op_class, operands, results) {name, PTOC_CLASS_##op_class, operands, results},
#include "ptoc/ops.def"
#undef PTOC_OP
    };
    return &table[kind];
}

static void drop_use(ptoc_use *use)
{
    if (!use->value)
        return;
    *use->back = use->next;
    if (use->next)
        use->next->back = use->back;
    use->value = NULL;
}

void ptoc_set_operand(ptoc_op *op, int index, ptoc_value *value)
{
    ptoc_use *use = &op->operands[index];
    drop_use(use);
    *use = (ptoc_use){.value = value, .user = op, .next = value->uses, .back = &value->uses};
    if (use->next)
        use->next->back = &use->next;
    value->uses = use;
}

void ptoc_replace_uses(ptoc_value *old_value, ptoc_value *new_value)
{
    while (old_value != new_value && old_value->uses) {
        ptoc_op *user = old_value->uses->user;
        ptoc_set_operand(user, (int)(old_value->uses - user->operands), new_value);
    }
}

static void unlink_op(ptoc_op *op)
{
    *(op->previous ? &op->previous->next : &op->block->first) = op->next;
    *(op->next ? &op->next->previous : &op->block->last) = op->previous;
    op->block = NULL;
}

static void link_op(ptoc_builder *b, ptoc_op *op)
{
    op->block = b->block;
    op->next = b->before;
    op->previous = b->before ? b->before->previous : b->block->last;
    *(op->previous ? &op->previous->next : &b->block->first) = op;
    *(op->next ? &op->next->previous : &b->block->last) = op;
}

void ptoc_erase_op(ptoc_op *op)
{
    for (int i = 0; i < op->result_count; i++)
        assert(!op->results[i].uses);
    while (op->body && op->body->last)
        ptoc_erase_op(op->body->last);
    for (int i = 0; i < op->operand_count; i++)
        drop_use(&op->operands[i]);
    unlink_op(op);
}

void ptoc_replace_op(ptoc_op *op, ptoc_value *value)
{
    if (!value->name)
        value->name = ptoc_result(op)->name;
    ptoc_replace_uses(ptoc_result(op), value);
    ptoc_erase_op(op);
}

static void set_stage(ptoc_op *op, ptoc_stage *stage)
{
    op->stage = stage;
    if (op->body)
        ptoc_foreach_op (inner, op->body)
            set_stage(inner, stage);
}

void ptoc_move_op(ptoc_builder *b, ptoc_op *op)
{
    assert(b->before != op);
    unlink_op(op);
    link_op(b, op);
    set_stage(op, b->stage);
}

bool ptoc_is_inside(const ptoc_op *op, const ptoc_op *loop)
{
    for (const ptoc_op *owner = op->block->owner; owner; owner = owner->block->owner)
        if (owner == loop)
            return true;
    return false;
}

void ptoc_visit_extents(const ptoc_op *op, void (*visit)(const ptoc_extent *extent, void *user), void *user)
{
    if (op->extent)
        visit(op->extent, user);
    if (op->limit)
        visit(op->limit, user);
    for (int axis = 0; op->starts && axis < ptoc_result(op)->type->rank; axis++)
        visit(op->starts[axis], user);
    for (int i = 0; i < op->result_count; i++)
        for (int axis = 0; axis < op->results[i].type->rank; axis++)
            visit(op->results[i].type->shape[axis], user);
}

typedef struct {
    ptoc_context *context;
    ptoc_map symbols;
} mentions;

static void note_symbol(const ptoc_symbol *symbol, void *user)
{
    mentions *seen = user;
    *ptoc_map_slot(seen->context, &seen->symbols, &symbol->id, sizeof symbol->id) = seen;
}

static void note_symbols(const ptoc_extent *extent, void *user)
{
    ptoc_visit_symbols(extent, note_symbol, user);
}

static bool is_needed(const ptoc_op *op, const mentions *seen)
{
    if (op->kind == PTOC_OP_INPUT || op->kind == PTOC_OP_OUTPUT || op->kind == PTOC_OP_YIELD)
        return true;
    if (op->kind == PTOC_OP_LET || op->kind == PTOC_OP_READ)
        return ptoc_map_get(&seen->symbols, &op->symbol->id, sizeof op->symbol->id) != NULL;
    for (int i = 0; i < op->result_count; i++)
        if (op->results[i].uses)
            return true;
    return false;
}

/* Users come after what they use, so one walk from the end is enough. */
static void sweep(ptoc_block *block, mentions *seen)
{
    for (ptoc_op *op = block->last, *previous = NULL; op; op = previous) {
        previous = op->previous;
        if (!is_needed(op, seen)) {
            ptoc_erase_op(op);
            continue;
        }
        if (op->body)
            sweep(op->body, seen);
        ptoc_visit_extents(op, note_symbols, seen);
    }
}

void ptoc_remove_dead_ops(ptoc_module *module)
{
    mentions seen = {.context = module->context};
    sweep(&module->graph->body, &seen);
}

ptoc_builder ptoc_builder_at_end(ptoc_module *module, ptoc_block *block)
{
    ptoc_builder b = {.module = module, .block = block};
    if (block->owner) {
        b.location = block->owner->location;
        b.stage = block->owner->stage;
    }
    return b;
}

ptoc_builder ptoc_builder_before(ptoc_module *module, ptoc_op *op)
{
    return (ptoc_builder){
        .module = module, .block = op->block, .before = op, .location = op->location, .stage = op->stage};
}

static ptoc_value *new_values(ptoc_module *module, ptoc_op *op, int count, const ptoc_type *const *types)
{
    ptoc_value *values = ptoc_new_array(module->context, ptoc_value, count);
    for (int i = 0; i < count; i++)
        values[i] = (ptoc_value){.type = types[i], .op = op, .index = i, .id = module->graph->value_count++};
    return values;
}

ptoc_op *ptoc_build_op(ptoc_builder *b, ptoc_op_kind kind, int operand_count, ptoc_value *const *operands,
                       int result_count, const ptoc_type *const *result_types)
{
    ptoc_context *context = b->module->context;
    ptoc_op *op = ptoc_new(context, ptoc_op);
    op->kind = kind;
    op->location = b->location;
    op->stage = kind == PTOC_OP_INPUT ? NULL : b->stage;
    op->operand_count = operand_count;
    op->operands = ptoc_new_array(context, ptoc_use, operand_count);
    for (int i = 0; i < operand_count; i++)
        ptoc_set_operand(op, i, operands[i]);
    op->result_count = result_count;
    op->results = new_values(b->module, op, result_count, result_types);
    link_op(b, op);
    return op;
}

ptoc_op *ptoc_build_loop(ptoc_builder *b, const ptoc_symbol *variable, const ptoc_extent *start,
                         const ptoc_extent *limit, int carried_count, ptoc_value *const *initial)
{
    ptoc_context *context = b->module->context;
    const ptoc_type **types = ptoc_new_array(context, const ptoc_type *, carried_count);
    for (int i = 0; i < carried_count; i++)
        types[i] = initial[i]->type;

    ptoc_op *loop = ptoc_build_op(b, PTOC_OP_LOOP, carried_count, initial, carried_count, types);
    loop->symbol = variable;
    loop->extent = start;
    loop->limit = limit;
    loop->body = ptoc_new(context, ptoc_block);
    loop->body->owner = loop;
    loop->carried = new_values(b->module, loop, carried_count, types);
    for (int i = 0; i < carried_count; i++)
        loop->carried[i].is_carried = true;
    return loop;
}
