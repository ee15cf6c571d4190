/* Views of views and of constants. An `expand` moves as late as it can, so that work is done on its small side. */
#include "passes/graph/axes.h"
#include "passes/graph/simplify/rules.h"

static ptoc_value *fold_reshape(ptoc_builder *b, const ptoc_op *op, const ptoc_op *inner)
{
    const ptoc_type *type = ptoc_result(op)->type;
    if (inner->kind == PTOC_OP_RESHAPE)
        return ptoc_build_reshape(b, ptoc_operand(inner, 0), type->rank, type->shape);
    if (inner->kind != PTOC_OP_IOTA)
        return NULL;
    int axis = ptoc_axis_after_reshape(b->module->context, ptoc_result(inner)->type, type, inner->axis);
    return axis < 0 ? NULL : ptoc_build_iota(b, type, axis);
}

/* Lists the axes that are not 1, and gives their number. */
static int long_axes(const ptoc_type *type, int *axes)
{
    int count = 0;
    for (int axis = 0; axis < type->rank; axis++)
        if (!ptoc_equals_int(type->shape[axis], 1))
            axes[count++] = axis;
    return count;
}

/* A reshape that only adds and drops axes of 1 moves after a permute, so that permutes and reshapes meet their like. */
static ptoc_value *permute_before_reshape(ptoc_builder *b, const ptoc_op *op, const ptoc_op *reshape)
{
    ptoc_value *x = ptoc_operand(reshape, 0);
    const ptoc_type *between = ptoc_result(reshape)->type, *type = ptoc_result(op)->type;
    int of_x[PTOC_MAX_RANK], of_between[PTOC_MAX_RANK], of_result[PTOC_MAX_RANK], source[PTOC_MAX_RANK],
        order[PTOC_MAX_RANK];
    int count = long_axes(x->type, of_x);
    if (long_axes(between, of_between) != count || long_axes(type, of_result) != count)
        return NULL;
    for (int i = 0; i < count; i++) {
        if (x->type->shape[of_x[i]] != between->shape[of_between[i]])
            return NULL;
        source[of_between[i]] = of_x[i];
    }
    for (int axis = 0; axis < x->type->rank; axis++)
        order[axis] = axis;
    for (int i = 0; i < count; i++)
        order[of_x[i]] = source[op->order[of_result[i]]];
    return ptoc_build_reshape(b, ptoc_build_permute(b, x, order), type->rank, type->shape);
}

static ptoc_value *fold_permute(ptoc_builder *b, const ptoc_op *op, const ptoc_op *inner)
{
    const ptoc_type *type = ptoc_result(op)->type;
    if (inner->kind == PTOC_OP_EXPAND)
        return ptoc_build_expand(b, ptoc_build_permute(b, ptoc_operand(inner, 0), op->order), type->shape);
    if (inner->kind == PTOC_OP_RESHAPE)
        return permute_before_reshape(b, op, inner);
    int order[PTOC_MAX_RANK];
    for (int axis = 0; axis < type->rank; axis++) {
        if (inner->kind == PTOC_OP_IOTA && op->order[axis] == inner->axis)
            return ptoc_build_iota(b, type, axis);
        order[axis] = inner->order ? inner->order[op->order[axis]] : axis;
    }
    return inner->kind == PTOC_OP_PERMUTE ? ptoc_build_permute(b, ptoc_operand(inner, 0), order) : NULL;
}

/* A slice that lies within one piece. */
static ptoc_value *fold_slice_of_concat(ptoc_builder *b, const ptoc_op *op, const ptoc_op *concat)
{
    const ptoc_type *type = ptoc_result(op)->type;
    const ptoc_extent *starts[PTOC_MAX_RANK];
    memcpy((void *)starts, (const void *)op->starts, (size_t)type->rank * sizeof *starts);
    int axis = concat->axis;
    const ptoc_extent *span = ptoc_add_int(ptoc_mul_int(ptoc_add_int(type->shape[axis], -1), op->steps[axis]), 1);
    for (int i = 0; i < concat->operand_count && starts[axis]->min >= 0; i++) {
        ptoc_value *piece = ptoc_operand(concat, i);
        if (ptoc_always_le(ptoc_add(starts[axis], span), piece->type->shape[axis]))
            return ptoc_build_slice(b, piece, starts, type->shape, op->steps);
        starts[axis] = ptoc_sub(starts[axis], piece->type->shape[axis]);
    }
    return NULL;
}

static ptoc_value *fold_slice(ptoc_builder *b, const ptoc_op *op, const ptoc_op *inner)
{
    if (inner->kind == PTOC_OP_CONCAT)
        return fold_slice_of_concat(b, op, inner);
    if (inner->kind == PTOC_OP_UPDATE)
        return ptoc_fold_slice_of_update(b, op);
    if (inner->kind == PTOC_OP_EMPTY)
        return ptoc_build_constant(b, ptoc_result(op)->type, 0);
    if (inner->kind != PTOC_OP_SLICE && inner->kind != PTOC_OP_EXPAND)
        return NULL;
    ptoc_value *source = ptoc_operand(inner, 0);
    /* If the inner loop writes over the source, only the outer slice has to be saved for it. */
    if (inner->kind == PTOC_OP_SLICE && inner->block != op->block && source->is_carried && source->op->is_parallel)
        return NULL;
    const ptoc_type *type = ptoc_result(op)->type;
    const ptoc_extent *starts[PTOC_MAX_RANK];
    const ptoc_extent *shape[PTOC_MAX_RANK];
    int64_t steps[PTOC_MAX_RANK];
    for (int axis = 0; axis < type->rank; axis++) {
        starts[axis] = op->starts[axis];
        shape[axis] = type->shape[axis];
        steps[axis] = op->steps[axis];
        if (inner->kind == PTOC_OP_SLICE) {
            starts[axis] = ptoc_add(inner->starts[axis], ptoc_mul_int(starts[axis], inner->steps[axis]));
            steps[axis] = ptoc_mul_int(ptoc_int(b->module->context, steps[axis]), inner->steps[axis])->min;
        } else if (ptoc_equals_int(source->type->shape[axis], 1)) {
            starts[axis] = ptoc_int(b->module->context, 0);
            shape[axis] = source->type->shape[axis];
        }
    }
    return ptoc_build_expand(b, ptoc_build_slice(b, source, starts, shape, steps), type->shape);
}

/* Windows that do not overlap and leave no gaps are a reshape, and those of one element a slice. */
static ptoc_value *fold_window(ptoc_builder *b, const ptoc_op *op)
{
    ptoc_value *x = ptoc_operand(op, 0);
    const ptoc_type *type = ptoc_result(op)->type;
    int last = type->rank - 1;
    const ptoc_extent *count = type->shape[op->axis], *size = type->shape[last];
    bool is_single = ptoc_equals_int(count, 1), is_point = ptoc_equals_int(size, 1);
    if (!is_single && !is_point && !(op->steps[last] == 1 && ptoc_equals_int(size, op->steps[op->axis])))
        return NULL;
    const ptoc_extent *starts[PTOC_MAX_RANK];
    int64_t steps[PTOC_MAX_RANK];
    for (int axis = 0; axis < last; axis++) {
        starts[axis] = ptoc_int(b->module->context, 0);
        steps[axis] = axis != op->axis ? 1 : op->steps[is_point ? axis : last];
    }
    x = ptoc_build_slice(b, x, starts, ptoc_with_length(x->type, op->axis, ptoc_mul(count, size))->shape, steps);
    x = ptoc_build_reshape_as(b, x, ptoc_with_new_axis(ptoc_with_length(x->type, op->axis, count), op->axis + 1, size));
    return ptoc_build_move_axis(b, x, op->axis + 1, last);
}

static bool moves_only_unit_axes(const ptoc_op *permute)
{
    const ptoc_type *type = ptoc_result(permute)->type;
    for (int axis = 0, previous = -1; axis < type->rank; axis++) {
        if (ptoc_equals_int(type->shape[axis], 1))
            continue;
        if (permute->order[axis] < previous)
            return false;
        previous = permute->order[axis];
    }
    return true;
}

static bool changes_nothing(const ptoc_op *op)
{
    const ptoc_type *type = ptoc_result(op)->type;
    for (int axis = 0; axis < type->rank; axis++)
        if ((op->order && op->order[axis] != axis) || (op->starts && !ptoc_equals_int(op->starts[axis], 0)))
            return false;
    return type == ptoc_operand(op, 0)->type;
}

ptoc_value *ptoc_fold_view(ptoc_builder *b, const ptoc_op *op)
{
    ptoc_value *x = ptoc_operand(op, 0);
    const ptoc_type *type = ptoc_result(op)->type;
    const ptoc_op *inner = ptoc_defining_op(x);
    if (changes_nothing(op))
        return x;
    if (op->kind == PTOC_OP_WINDOW && !ptoc_is_uniform(x))
        return fold_window(b, op);
    if (op->kind == PTOC_OP_PERMUTE && moves_only_unit_axes(op) && !ptoc_defined_by(x, PTOC_OP_EXPAND))
        return ptoc_build_reshape(b, x, type->rank, type->shape);
    if (!inner)
        return NULL;
    if (ptoc_is_uniform(x))
        return ptoc_build_in_shape(b, inner, NULL, type->rank, type->shape);
    if (op->kind == PTOC_OP_EXPAND)
        return inner->kind == PTOC_OP_EXPAND ? ptoc_build_expand(b, ptoc_operand(inner, 0), type->shape) : NULL;
    if (op->kind == PTOC_OP_RESHAPE)
        return fold_reshape(b, op, inner);
    return op->kind == PTOC_OP_PERMUTE ? fold_permute(b, op, inner) : fold_slice(b, op, inner);
}

/* The least shape over which an elementwise op's operands vary. */
static const ptoc_type *varying_type(ptoc_context *context, const ptoc_op *op)
{
    const ptoc_type *full = ptoc_result(op)->type;
    const ptoc_extent *shape[PTOC_MAX_RANK];
    for (int axis = 0; axis < full->rank; axis++)
        shape[axis] = ptoc_int(context, 1);
    for (int i = 0; i < op->operand_count; i++) {
        const ptoc_value *operand = ptoc_operand(op, i);
        if (ptoc_is_uniform(operand))
            continue;
        if (!ptoc_defined_by(operand, PTOC_OP_EXPAND))
            return full;
        const ptoc_type *small = ptoc_operand(operand->op, 0)->type;
        for (int axis = 0; axis < full->rank; axis++)
            if (!ptoc_equals_int(small->shape[axis], 1))
                shape[axis] = small->shape[axis];
    }
    return ptoc_tensor_type(context, full->dtype, full->rank, shape);
}

ptoc_value *ptoc_compute_before_expanding(ptoc_builder *b, const ptoc_op *op)
{
    if (ptoc_class_of(op) != PTOC_CLASS_ELEMENTWISE)
        return NULL;
    const ptoc_type *full = ptoc_result(op)->type;
    const ptoc_type *small = varying_type(b->module->context, op);
    if (small == full)
        return NULL;
    ptoc_value *operands[3];
    for (int i = 0; i < op->operand_count; i++) {
        const ptoc_op *source = ptoc_operand(op, i)->op;
        operands[i] = source->kind == PTOC_OP_EXPAND ? ptoc_build_expand(b, ptoc_operand(source, 0), small->shape)
                                                     : ptoc_build_in_shape(b, source, NULL, small->rank, small->shape);
    }
    return ptoc_build_expand(b, ptoc_result(ptoc_build_like(b, op, operands, &small)), full->shape);
}
