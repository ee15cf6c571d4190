/* Writes each convolution with windows, so that no later pass knows it. */
#include "passes/analysis/default_chip.h"
#include "passes/graph/expand_convolutions/convolutions.h"
#include "passes/passes.h"

typedef struct {
    ptoc_chip chip;
    ptoc_map reshaped; /* the ids of the reshapes that give a matmul's result the shape of an image */
    bool has_changed;
} expander;

static ptoc_value *note_reshaped(expander *e, ptoc_builder *b, ptoc_value *value)
{
    if (ptoc_defined_by(value, PTOC_OP_RESHAPE))
        *ptoc_map_slot(b->module->scratch, &e->reshaped, &value->id, sizeof value->id) = value;
    return value;
}

/* A broadcast stays one, if the reshape leaves whole the axes along which it varies. */
static ptoc_value *in_shape_of(ptoc_builder *b, ptoc_value *x, const ptoc_type *type)
{
    ptoc_value *small = ptoc_defined_by(x, PTOC_OP_EXPAND) ? ptoc_operand(x->op, 0) : NULL;
    const ptoc_extent *shape[PTOC_MAX_RANK];
    for (int axis = 0; axis < type->rank; axis++)
        shape[axis] = ptoc_int(b->module->context, 1);
    for (int axis = 0; small && axis < x->type->rank; axis++) {
        if (ptoc_equals_int(small->type->shape[axis], 1))
            continue;
        int after = ptoc_axis_after_reshape(b->module->context, x->type, type, axis);
        if (after < 0)
            return ptoc_build_reshape_as(b, x, type);
        shape[after] = type->shape[after];
    }
    return small ? ptoc_build_expand(b, ptoc_build_reshape(b, small, type->rank, shape), type->shape)
                 : ptoc_build_reshape_as(b, x, type);
}

/* Elementwise work on a convolution is done in the shape of its matmul, where it can be fused with that. */
static ptoc_value *follow_matmul(expander *e, ptoc_builder *b, const ptoc_op *op)
{
    const ptoc_type *type = NULL;
    for (int i = 0; i < op->operand_count && !type; i++) {
        const ptoc_value *operand = ptoc_operand(op, i);
        if (ptoc_map_get(&e->reshaped, &operand->id, sizeof operand->id) && operand->op->block == op->block &&
            operand->op->stage == op->stage)
            type = ptoc_operand(operand->op, 0)->type;
    }
    if (!type)
        return NULL;
    ptoc_value *operands[3];
    for (int i = 0; i < op->operand_count; i++)
        operands[i] = in_shape_of(b, ptoc_operand(op, i), type);
    ptoc_value *result = ptoc_build_in_shape(b, op, operands, type->rank, type->shape);
    return note_reshaped(e, b, ptoc_build_reshape_as(b, result, ptoc_result(op)->type));
}

static ptoc_value *expand(ptoc_builder *b, ptoc_op *op, void *user)
{
    expander *e = user;
    if (op->kind != PTOC_OP_CONVOLUTION)
        return ptoc_class_of(op) == PTOC_CLASS_ELEMENTWISE ? follow_matmul(e, b, op) : NULL;
    e->has_changed = true;
    if (ptoc_equals_int(ptoc_operand(op, 1)->type->shape[1], 1) && !ptoc_equals_int(op->extent, 1))
        return ptoc_expand_depthwise(b, op);
    return note_reshaped(e, b, ptoc_expand_to_matmul(b, op, ptoc_default_chip(b->module->context, &e->chip)));
}

static bool run(ptoc_module *module, const ptoc_options *options)
{
    expander e = {0};
    ptoc_rewrite_ops(module, expand, &e);
    return !e.has_changed || ptoc_pass_simplify.run(module, options);
}

const ptoc_pass ptoc_pass_expand_convolutions = {
    .name = "expand-convolutions",
    .summary = "Write convolutions as matmuls of windows, or as products and sums if they are depthwise",
    .level = PTOC_LEVEL_GRAPH,
    .run = run,
};
