/* Which axes of an op's operands and result correspond, and the ops that work on tiles. */
#include "passes/graph/roles.h"

#include "passes/analysis/operand_axis.h"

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

bool ptoc_operand_roles(const ptoc_op *op, int operand, ptoc_roles result, ptoc_roles *roles)
{
    *roles = (ptoc_roles){0};
    for (int axis = 0; axis < ptoc_result(op)->type->rank; axis++) {
        int match = result.of[axis] ? ptoc_operand_axis(op, operand, axis) : PTOC_AXIS_IS_ABSENT;
        if (match == PTOC_AXIS_IS_MIXED)
            return false;
        if (match != PTOC_AXIS_IS_ABSENT)
            roles->of[match] = result.of[axis];
    }
    return true;
}

ptoc_roles ptoc_result_roles(const ptoc_op *op, int operand, ptoc_roles roles)
{
    const ptoc_type *type = ptoc_result(op)->type;
    ptoc_roles result = {0};
    for (int axis = 0; axis < type->rank; axis++) {
        int match = ptoc_equals_int(type->shape[axis], 1) ? PTOC_AXIS_IS_ABSENT : ptoc_operand_axis(op, operand, axis);
        if (match >= 0)
            result.of[axis] = roles.of[match];
    }
    return result;
}

const ptoc_type *ptoc_tile_type(ptoc_context *context, const ptoc_type *whole, ptoc_roles roles, const ptoc_box *box)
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

ptoc_value *ptoc_slice_tile(ptoc_builder *b, ptoc_value *whole, ptoc_roles roles, const ptoc_box *box)
{
    const ptoc_extent *starts[PTOC_MAX_RANK];
    find_starts(b->module->context, roles, box, starts);
    return ptoc_build_slice(b, whole, starts, ptoc_tile_type(b->module->context, whole->type, roles, box)->shape, NULL);
}

ptoc_value *ptoc_compute_tile(ptoc_builder *b, const ptoc_op *op, ptoc_value *const *tiles, ptoc_roles roles,
                              const ptoc_box *box)
{
    if (op->kind == PTOC_OP_SEAM || op->kind == PTOC_OP_OUTPUT) {
        tiles[0]->name = tiles[0]->name ? tiles[0]->name : ptoc_result(op)->name;
        return tiles[0];
    }
    const ptoc_type *types[2]; /* a sort has two results */
    for (int i = 0; i < op->result_count; i++)
        types[i] = ptoc_tile_type(b->module->context, op->results[i].type, roles, box);
    return ptoc_result(ptoc_build_like(b, op, tiles, types));
}

ptoc_value *ptoc_update_tile(ptoc_builder *b, ptoc_value *whole, ptoc_value *tile, ptoc_roles roles,
                             const ptoc_box *box)
{
    const ptoc_extent *starts[PTOC_MAX_RANK];
    find_starts(b->module->context, roles, box, starts);
    return ptoc_build_update(b, whole, tile, starts);
}
