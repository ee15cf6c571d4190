/* Copying ops. */
#include "ptoc/graph.h"

#include "ir/expr/sizes.h"

#include <assert.h>

void ptoc_map_value(ptoc_context *context, ptoc_mapping *mapping, const ptoc_value *from, ptoc_value *to)
{
    *ptoc_map_slot(context, &mapping->values, &from->id, sizeof from->id) = to;
}

void ptoc_map_symbol(ptoc_mapping *mapping, const ptoc_symbol *from, const ptoc_extent *to)
{
    *ptoc_map_slot(to->context, &mapping->symbols, &from->id, sizeof from->id) = (void *)to;
}

ptoc_value *ptoc_mapped_value(const ptoc_mapping *mapping, ptoc_value *value)
{
    ptoc_value *mapped = ptoc_map_get(&mapping->values, &value->id, sizeof value->id);
    return mapped ? mapped : value;
}

static const ptoc_extent *look_up_symbol(const ptoc_symbol *symbol, void *user)
{
    return ptoc_map_get(user, &symbol->id, sizeof symbol->id);
}

const ptoc_extent *ptoc_mapped_extent(const ptoc_mapping *mapping, const ptoc_extent *extent)
{
    if (!extent || !mapping->symbols.count)
        return extent;
    return ptoc_substitute_all(extent, look_up_symbol, (void *)&mapping->symbols);
}

static const ptoc_extent **mapped_extents(ptoc_context *context, const ptoc_mapping *mapping, int count,
                                          const ptoc_extent *const *extents)
{
    const ptoc_extent **mapped = ptoc_new_array(context, const ptoc_extent *, count + 1);
    for (int i = 0; i < count; i++)
        mapped[i] = ptoc_mapped_extent(mapping, extents[i]);
    return mapped;
}

static const ptoc_symbol *renew_symbol(ptoc_context *context, ptoc_mapping *mapping, const ptoc_symbol *old)
{
    const ptoc_symbol *symbol = ptoc_symbol_like(context, old);
    ptoc_map_symbol(mapping, old, ptoc_of(context, symbol));
    return symbol;
}

ptoc_op *ptoc_build_like(ptoc_builder *b, const ptoc_op *model, ptoc_value *const *operands,
                         const ptoc_type *const *result_types)
{
    assert(model->kind != PTOC_OP_LOOP);
    ptoc_op *op = ptoc_build_op(b, model->kind, model->operand_count, operands, model->result_count, result_types);
    op->location = model->location;
    op->tensor = model->tensor;
    op->constant = model->constant;
    op->symbol = model->symbol;
    op->extent = model->extent;
    op->axis = model->axis;
    op->axes = model->axes;
    op->flag = model->flag;
    op->is_unique = model->is_unique;
    op->order = model->order;
    op->starts = model->starts;
    op->steps = model->steps;
    op->dilations = model->dilations;
    for (int i = 0; i < op->result_count; i++)
        op->results[i].name = model->results[i].name;
    return op;
}

static ptoc_op *clone_loop(ptoc_builder *b, const ptoc_op *loop, ptoc_value *const *initial, ptoc_mapping *mapping)
{
    ptoc_context *context = b->module->context;
    ptoc_op *copy =
        ptoc_build_loop(b, renew_symbol(context, mapping, loop->symbol), ptoc_mapped_extent(mapping, loop->extent),
                        ptoc_mapped_extent(mapping, loop->limit), loop->operand_count, initial);
    copy->location = loop->location;
    copy->is_independent = loop->is_independent;
    copy->is_on_host = loop->is_on_host;
    copy->is_parallel = loop->is_parallel;
    copy->is_shared = loop->is_shared;
    for (int i = 0; i < loop->operand_count; i++) {
        copy->carried[i].name = loop->carried[i].name;
        copy->results[i].name = loop->results[i].name;
        ptoc_map_value(context, mapping, &loop->carried[i], &copy->carried[i]);
    }
    ptoc_builder inside = ptoc_builder_at_end(b->module, copy->body);
    ptoc_foreach_op (op, loop->body)
        ptoc_clone_op(&inside, op, mapping);
    return copy;
}

static ptoc_op *clone_plain(ptoc_builder *b, const ptoc_op *op, ptoc_value *const *operands, ptoc_mapping *mapping)
{
    ptoc_context *context = b->module->context;
    const ptoc_type **types = ptoc_new_array(context, const ptoc_type *, op->result_count);
    for (int i = 0; i < op->result_count; i++) {
        const ptoc_type *type = op->results[i].type;
        types[i] = ptoc_tensor_type(context, type->dtype, type->rank,
                                    mapped_extents(context, mapping, type->rank, type->shape));
    }
    ptoc_op *copy = ptoc_build_like(b, op, operands, types);
    copy->extent = ptoc_mapped_extent(mapping, op->extent);
    if (op->starts)
        copy->starts = mapped_extents(context, mapping, ptoc_result(op)->type->rank, op->starts);
    if (op->symbol)
        copy->symbol = renew_symbol(context, mapping, op->symbol);
    return copy;
}

ptoc_op *ptoc_clone_op(ptoc_builder *b, const ptoc_op *op, ptoc_mapping *mapping)
{
    ptoc_context *context = b->module->context;
    ptoc_value **operands = ptoc_new_array(context, ptoc_value *, op->operand_count);
    for (int i = 0; i < op->operand_count; i++)
        operands[i] = ptoc_mapped_value(mapping, ptoc_operand(op, i));

    ptoc_op *copy = op->body ? clone_loop(b, op, operands, mapping) : clone_plain(b, op, operands, mapping);
    for (int i = 0; i < op->result_count; i++)
        ptoc_map_value(context, mapping, &op->results[i], &copy->results[i]);
    return copy;
}
