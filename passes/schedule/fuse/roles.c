/* Which axes of an op's operands and result correspond, and the ops that work on pieces. */
#include "passes/schedule/fuse/roles.h"

#include "passes/analysis/graph_query.h"

#include <string.h>

int ptoc_axis_with_role(ptoc_roles roles, int role)
{
    for (int axis = 0; axis < PTOC_MAX_RANK; axis++)
        if (roles.of[axis] == role)
            return axis;
    return PTOC_NO_AXIS;
}

bool ptoc_same_roles(ptoc_roles a, ptoc_roles b)
{
    return memcmp(a.of, b.of, sizeof a.of) == 0;
}

/* What an axis of the result is in an operand, if it is not one of its axes. */
enum { IS_ABSENT = -1, IS_MIXED = -2 };

static int matching_axis(const ptoc_op *op, int operand, int axis)
{
    const ptoc_type *from = ptoc_operand(op, operand)->type, *to = ptoc_result(op)->type;
    int last = to->rank - 1;
    switch (op->kind) {
    case PTOC_OP_RESHAPE: {
        int found = ptoc_axis_after_reshape(to->shape[axis]->context, to, from, axis);
        return found < 0 ? IS_MIXED : found;
    }
    case PTOC_OP_PERMUTE:
        return op->order[axis];
    case PTOC_OP_EXPAND:
        return from->shape[axis] == to->shape[axis] ? axis : IS_ABSENT;
    case PTOC_OP_CONCAT:
    case PTOC_OP_CUMSUM:
        return axis == op->axis ? IS_MIXED : axis;
    case PTOC_OP_MATMUL:
        return axis == last - operand ? IS_ABSENT : axis;
    case PTOC_OP_INVERSE_UNIT_LOWER:
        return axis >= last - 1 ? IS_MIXED : axis;
    case PTOC_OP_GATHER:
        if (axis == op->axis && operand == 0)
            return IS_ABSENT;
        return from->shape[axis] == to->shape[axis] ? axis : IS_MIXED;
    case PTOC_OP_UPDATE:
        return ptoc_operand(op, 1)->type->shape[axis] == to->shape[axis] ? axis : IS_MIXED;
    case PTOC_OP_SLICE:
    case PTOC_OP_SEAM:
    case PTOC_OP_OUTPUT:
        return from->shape[axis] == to->shape[axis] ? axis : IS_MIXED;
    default:
        if (ptoc_is_reduction(op))
            return op->axes >> axis & 1 ? IS_MIXED : axis;
        return ptoc_class_of(op) == PTOC_CLASS_ELEMENTWISE ? axis : IS_MIXED;
    }
}

bool ptoc_operand_roles(const ptoc_op *op, int operand, ptoc_roles result, ptoc_roles *roles)
{
    *roles = (ptoc_roles){0};
    for (int axis = 0; axis < ptoc_result(op)->type->rank; axis++) {
        int match = result.of[axis] ? matching_axis(op, operand, axis) : IS_ABSENT;
        if (match == IS_MIXED)
            return false;
        if (match != IS_ABSENT)
            roles->of[match] = result.of[axis];
    }
    return true;
}

ptoc_roles ptoc_result_roles(const ptoc_op *op, int operand, ptoc_roles roles)
{
    const ptoc_type *type = ptoc_result(op)->type;
    ptoc_roles result = {0};
    for (int axis = 0; axis < type->rank; axis++) {
        int match = ptoc_equals_int(type->shape[axis], 1) ? IS_ABSENT : matching_axis(op, operand, axis);
        if (match >= 0)
            result.of[axis] = roles.of[match];
    }
    return result;
}

const ptoc_type *ptoc_piece_type(ptoc_context *context, const ptoc_type *whole, ptoc_roles roles, const ptoc_box *box)
{
    const ptoc_extent *shape[PTOC_MAX_RANK];
    for (int axis = 0; axis < whole->rank; axis++)
        shape[axis] = roles.of[axis] ? box->lengths[roles.of[axis]] : whole->shape[axis];
    return ptoc_tensor_type(context, whole->dtype, whole->rank, shape);
}

static void find_starts(ptoc_context *context, ptoc_roles roles, const ptoc_box *box, const ptoc_extent **starts)
{
    for (int axis = 0; axis < PTOC_MAX_RANK; axis++)
        starts[axis] = roles.of[axis] ? box->starts[roles.of[axis]] : ptoc_int(context, 0);
}

ptoc_value *ptoc_slice_piece(ptoc_builder *b, ptoc_value *whole, ptoc_roles roles, const ptoc_box *box)
{
    const ptoc_extent *starts[PTOC_MAX_RANK];
    find_starts(b->module->context, roles, box, starts);
    return ptoc_build_slice(b, whole, starts, ptoc_piece_type(b->module->context, whole->type, roles, box)->shape,
                            NULL);
}

ptoc_value *ptoc_compute_piece(ptoc_builder *b, const ptoc_op *op, ptoc_value *const *pieces, ptoc_roles roles,
                               const ptoc_box *box)
{
    if (op->kind == PTOC_OP_SEAM || op->kind == PTOC_OP_OUTPUT) {
        pieces[0]->name = pieces[0]->name ? pieces[0]->name : ptoc_result(op)->name;
        return pieces[0];
    }
    const ptoc_type *type = ptoc_piece_type(b->module->context, ptoc_result(op)->type, roles, box);
    return ptoc_result(ptoc_build_like(b, op, pieces, &type));
}

ptoc_value *ptoc_update_piece(ptoc_builder *b, ptoc_value *whole, ptoc_value *piece, ptoc_roles roles,
                              const ptoc_box *box)
{
    const ptoc_extent *starts[PTOC_MAX_RANK];
    find_starts(b->module->context, roles, box, starts);
    return ptoc_build_update(b, whole, piece, starts);
}
