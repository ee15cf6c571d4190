/* Keeps the channels last in the pools and other work after a convolution that gives them so. A step along the image is
 * then one from row to row of a tile, where it would else take a gather. */
#include "ir/loop/query.h"
#include "passes/analysis/access.h"
#include "passes/analysis/operand_axis.h"
#include "passes/graph/expand_convolutions/convolutions.h"

/* The axis of the result that an axis of the operand becomes, or a negative number. */
static int axis_after(const ptoc_op *op, int operand, int axis)
{
    if (op->kind == PTOC_OP_SLICE || op->kind == PTOC_OP_CONCAT || ptoc_is_reduction(op))
        return axis;
    for (int after = 0; after < ptoc_result(op)->type->rank; after++)
        if (ptoc_operand_axis(op, operand, after) == axis)
            return after;
    return PTOC_NO_AXIS;
}

static bool takes_steps(const ptoc_op *op, int axis)
{
    const ptoc_type *from = ptoc_operand(op, 0)->type, *to = ptoc_result(op)->type;
    if (op->kind == PTOC_OP_WINDOW)
        return op->axis == axis && op->steps[axis] > 1;
    /* Windows that adjoin have become a reshape. */
    const ptoc_extent *inner = op->kind == PTOC_OP_RESHAPE && to->rank > 1 ? to->shape[to->rank - 1] : NULL;
    return inner && inner->min > 1 && inner->max <= LONGEST_PICKED_STEP &&
           ptoc_mul(to->shape[to->rank - 2], inner) == from->shape[axis];
}

bool ptoc_is_read_in_steps(const ptoc_value *value, int axis, int *ops_left)
{
    ptoc_foreach_use (use, value) {
        const ptoc_op *user = use->user;
        bool is_followed = user->operand_count && (ptoc_class_of(user) <= PTOC_CLASS_VIEW || ptoc_is_reduction(user) ||
                                                   user->kind == PTOC_OP_CONCAT);
        if (!is_followed || (*ops_left)-- <= 0)
            continue;
        int after = axis_after(user, (int)(use - user->operands), axis);
        if (takes_steps(user, axis) || (after >= 0 && ptoc_is_read_in_steps(ptoc_result(user), after, ops_left)))
            return true;
    }
    return false;
}

/* Where the permute puts its operand's last axis, if that is all it does. Else PTOC_NO_AXIS. */
static int place_of_channels(const ptoc_op *permute)
{
    int last = ptoc_result(permute)->type->rank - 1, place = 0;
    while (permute->order[place] != last)
        place++;
    for (int axis = 0; axis <= last; axis++)
        if (axis != place && permute->order[axis] != axis - (axis > place))
            return PTOC_NO_AXIS;
    return place < last ? place : PTOC_NO_AXIS;
}

static int with_channels_last(int axis, int channels, int rank)
{
    return axis == channels ? rank - 1 : axis - (axis > channels);
}

static ptoc_value *build_on(ptoc_builder *b, const ptoc_op *op, int operand, ptoc_value *x, int before, int after)
{
    const ptoc_type *type = ptoc_result(op)->type;
    int rank = x->type->rank, order[PTOC_MAX_RANK];
    extent shape[PTOC_MAX_RANK], starts[PTOC_MAX_RANK];
    int64_t steps[PTOC_MAX_RANK];
    unsigned axes = 0;
    for (int axis = 0; axis < type->rank; axis++) {
        int moved = with_channels_last(axis, after, type->rank);
        shape[moved] = type->shape[axis];
        axes |= (op->axes >> axis & 1) << moved;
        order[moved] = op->order ? with_channels_last(op->order[axis], before, rank) : 0;
        starts[moved] = op->starts ? op->starts[axis] : NULL;
        steps[moved] = op->steps ? op->steps[axis] : 1;
    }
    int axis = with_channels_last(op->axis, before, rank);
    switch (op->kind) {
    case PTOC_OP_RESHAPE:
        return ptoc_build_reshape(b, x, type->rank, shape);
    case PTOC_OP_PERMUTE:
        return ptoc_build_permute(b, x, order);
    case PTOC_OP_SLICE:
        return ptoc_build_slice(b, x, starts, shape, steps);
    case PTOC_OP_WINDOW:
        x = ptoc_build_window(b, x, axis, type->shape[rank], steps[axis], steps[rank - 1]);
        x->type = ptoc_with_length(x->type, axis, shape[axis]);
        return ptoc_build_move_axis(b, x, rank - 1, rank);
    case PTOC_OP_CONCAT: {
        ptoc_value **pieces = ptoc_new_array(b->module->scratch, ptoc_value *, op->operand_count);
        for (int i = 0; i < op->operand_count; i++) {
            ptoc_value *piece = ptoc_operand(op, i);
            pieces[i] = i == operand ? x : ptoc_build_move_axis(b, piece, before, rank - 1);
            if (ptoc_is_uniform(piece))
                pieces[i] = ptoc_build_in_shape(b, piece->op, NULL, rank, pieces[i]->type->shape);
        }
        return ptoc_build_concat(b, op->operand_count, pieces, axis);
    }
    default:
        return ptoc_reduce_windows(b, op->kind, x, axes);
    }
}

/* Padding that a convolution takes is left as it is, so that the convolution finds it. */
static bool pads_convolution(const ptoc_value *value)
{
    ptoc_foreach_use (use, value)
        if (use->user->kind == PTOC_OP_CONVOLUTION ||
            (use->user->kind == PTOC_OP_CONCAT && pads_convolution(ptoc_result(use->user))))
            return true;
    return false;
}

ptoc_value *ptoc_keep_channels_last(ptoc_builder *b, const ptoc_op *op, int operand)
{
    const ptoc_op *permute = ptoc_defined_by(ptoc_operand(op, operand), PTOC_OP_PERMUTE);
    bool can_move = (ptoc_class_of(op) == PTOC_CLASS_VIEW && op->kind != PTOC_OP_EXPAND) || ptoc_is_reduction(op) ||
                    (op->kind == PTOC_OP_CONCAT && !pads_convolution(ptoc_result(op)));
    int before = permute && can_move ? place_of_channels(permute) : PTOC_NO_AXIS;
    int after = before < 0 ? before : axis_after(op, operand, before);
    if (after < 0)
        return NULL;
    ptoc_value *x = build_on(b, op, operand, ptoc_operand(permute, 0), before, after);
    return ptoc_build_move_axis(b, x, x->type->rank - 1, after);
}
