/* Where a loop skips masked tiles, a hidden element counts as -inf whatever its value was. So a mask that is added can
 * be selected instead, which costs nothing in a tile that is wholly visible. */
#include "passes/schedule/fuse/region.h"

static bool is_view(const ptoc_value *value)
{
    return !value->is_carried && ptoc_class_of(value->op) == PTOC_CLASS_VIEW;
}

/* The condition of the `select` under a value's views, with the same views. */
static ptoc_value *condition_under(ptoc_builder *b, const ptoc_value *value)
{
    if (!is_view(value))
        return ptoc_operand(value->op, 0);
    ptoc_value *condition = condition_under(b, ptoc_operand(value->op, 0));
    const ptoc_type *type = ptoc_with_dtype(b->module->context, value->type, PTOC_BOOL);
    return ptoc_result(ptoc_build_like(b, value->op, &condition, &type));
}

static ptoc_value *as_select(ptoc_builder *b, ptoc_value *x, const ptoc_value *mask)
{
    const ptoc_value *source = mask;
    while (is_view(source))
        source = ptoc_operand(source->op, 0);
    const ptoc_op *select = ptoc_defined_by(source, PTOC_OP_SELECT);
    for (int side = 1; select && side <= 2; side++) {
        if (!ptoc_is_constant_value(ptoc_operand(select, side), -INFINITY) ||
            !ptoc_is_constant_value(ptoc_operand(select, 3 - side), 0))
            continue;
        ptoc_value *condition = condition_under(b, mask), *hidden = ptoc_build_constant(b, x->type, -INFINITY);
        return side == 1 ? ptoc_build_select(b, condition, hidden, x) : ptoc_build_select(b, condition, x, hidden);
    }
    return NULL;
}

void ptoc_select_additive_masks(ptoc_module *module, ptoc_block *block)
{
    ptoc_foreach_op_safe (op, block) {
        if (op->body)
            ptoc_select_additive_masks(module, op->body);
        ptoc_builder b = ptoc_builder_before(module, op);
        ptoc_value *selected = NULL;
        for (int side = 0; op->kind == PTOC_OP_ADD && side < 2 && !selected; side++)
            selected = as_select(&b, ptoc_operand(op, side), ptoc_operand(op, 1 - side));
        if (selected)
            ptoc_replace_op(op, selected);
    }
}
