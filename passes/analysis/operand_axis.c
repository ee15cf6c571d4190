#include "passes/analysis/operand_axis.h"

#include "passes/analysis/graph_query.h"

int ptoc_operand_axis(const ptoc_op *op, int operand, int axis)
{
    const ptoc_type *from = ptoc_operand(op, operand)->type, *to = ptoc_result(op)->type;
    int last = to->rank - 1;
    switch (op->kind) {
    case PTOC_OP_RESHAPE: {
        int found = ptoc_axis_after_reshape(to->shape[axis]->context, to, from, axis);
        return found < 0 ? PTOC_AXIS_IS_MIXED : found;
    }
    case PTOC_OP_PERMUTE:
        return op->order[axis];
    case PTOC_OP_EXPAND:
        return from->shape[axis] == to->shape[axis] ? axis : PTOC_AXIS_IS_ABSENT;
    case PTOC_OP_CONCAT:
    case PTOC_OP_CUMSUM:
        return axis == op->axis ? PTOC_AXIS_IS_MIXED : axis;
    case PTOC_OP_WINDOW:
        return axis == op->axis || axis == last ? PTOC_AXIS_IS_MIXED : axis;
    case PTOC_OP_MATMUL:
        return axis == last - operand ? PTOC_AXIS_IS_ABSENT : axis;
    case PTOC_OP_INVERSE_UNIT_LOWER:
        return axis >= last - 1 ? PTOC_AXIS_IS_MIXED : axis;
    case PTOC_OP_GATHER:
        if (axis == op->axis && operand == 0)
            return PTOC_AXIS_IS_ABSENT;
        return from->shape[axis] == to->shape[axis] ? axis : PTOC_AXIS_IS_MIXED;
    case PTOC_OP_TAKE: {
        int of_ids = ptoc_operand(op, 1)->type->rank;
        return (axis < of_ids) != (operand == 1) ? PTOC_AXIS_IS_ABSENT : operand ? axis : axis - of_ids + 1;
    }
    case PTOC_OP_SCATTER:
        if (axis == op->axis || op->axes >> axis & 1 || !op->is_unique || op->adds)
            return PTOC_AXIS_IS_MIXED;
        return operand == 1 ? PTOC_AXIS_IS_ABSENT : axis;
    case PTOC_OP_SORT:
        return axis == last ? PTOC_AXIS_IS_MIXED : axis;
    case PTOC_OP_UPDATE:
        return ptoc_operand(op, 1)->type->shape[axis] == to->shape[axis] ? axis : PTOC_AXIS_IS_MIXED;
    case PTOC_OP_SLICE:
    case PTOC_OP_SEAM:
    case PTOC_OP_OUTPUT:
        return from->shape[axis] == to->shape[axis] ? axis : PTOC_AXIS_IS_MIXED;
    default:
        if (ptoc_is_reduction(op))
            return op->axes >> axis & 1 ? PTOC_AXIS_IS_MIXED : axis;
        return ptoc_class_of(op) == PTOC_CLASS_ELEMENTWISE ? axis : PTOC_AXIS_IS_MIXED;
    }
}

bool ptoc_is_innermost(const ptoc_value *value, int axis)
{
    const ptoc_op *op = ptoc_defining_op(value);
    if (op && op->kind == PTOC_OP_CONCAT)
        return ptoc_is_innermost(ptoc_operand(op, 0), axis);
    int before =
        op && ptoc_class_of(op) == PTOC_CLASS_VIEW && op->kind != PTOC_OP_SLICE ? ptoc_operand_axis(op, 0, axis) : -1;
    if (op && op->kind == PTOC_OP_WINDOW && before < 0)
        return op->steps[axis] == 1 && ptoc_is_innermost(ptoc_operand(op, 0), op->axis);
    if (op && op->kind == PTOC_OP_SLICE)
        return op->steps[axis] == 1 && ptoc_is_innermost(ptoc_operand(op, 0), axis);
    return before >= 0 ? ptoc_is_innermost(ptoc_operand(op, 0), before) : axis == value->type->rank - 1;
}
