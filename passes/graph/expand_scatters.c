/* Makes the indices of a scatter unique where the routine that sorts them could not write in place.
 *
 * That routine needs one axis of dense slices. Elsewhere it only finds the last row that names each position, and the
 * others are skipped. */
#include "passes/analysis/graph_query.h"
#include "passes/passes.h"

static bool cuts_only_first_axis(const ptoc_op *slice)
{
    const ptoc_type *from = ptoc_operand(slice, 0)->type, *to = ptoc_result(slice)->type;
    for (int axis = 1; axis < to->rank; axis++)
        if (from->shape[axis] != to->shape[axis])
            return false;
    return !to->rank || slice->steps[0] == 1;
}

static bool lies_densely(const ptoc_value *value)
{
    const ptoc_op *op = value->op;
    switch (op->kind) {
    case PTOC_OP_INPUT:
        return op->tensor->role == PTOC_INPUT || !op->tensor->strides;
    case PTOC_OP_PERMUTE:
        return false;
    case PTOC_OP_SLICE:
        return cuts_only_first_axis(op) && lies_densely(ptoc_operand(op, 0));
    case PTOC_OP_LOOP:
        return lies_densely(ptoc_operand(op, value->index));
    case PTOC_OP_RESHAPE:
    case PTOC_OP_UPDATE:
    case PTOC_OP_SCATTER:
    case PTOC_OP_SEAM:
        return lies_densely(ptoc_operand(op, 0));
    default:
        return true;
    }
}

static ptoc_value *with_unique_indices(ptoc_builder *b, ptoc_op *op, void *user)
{
    (void)user;
    if (op->kind != PTOC_OP_SCATTER || op->adds || op->is_unique || (!op->axes && lies_densely(ptoc_operand(op, 0))))
        return NULL;
    ptoc_context *context = b->module->context;
    const ptoc_type *base = ptoc_result(op)->type;
    const ptoc_extent *positions = base->shape[op->axis];
    for (int axis = 0; axis < base->rank; axis++)
        positions = op->axes >> axis & 1 ? ptoc_mul(positions, base->shape[axis]) : positions;
    ptoc_value *ids = ptoc_operand(op, 1);
    const ptoc_type *words = ptoc_with_dtype(context, ids->type, PTOC_I32);

    /* Indices that are out of range all go to one spare position, so that none reads what was not written. */
    const ptoc_extent *with_spare = ptoc_add_int(positions, 1);
    ptoc_value *spare = ptoc_build_extent(b, ids->type, positions), *skipped = ptoc_build_constant(b, words, -1);
    ptoc_value *is_negative = ptoc_build_binary(b, PTOC_OP_LT, ids, ptoc_build_constant(b, ids->type, 0));
    ids = ptoc_build_select(b, is_negative, spare, ptoc_build_binary(b, PTOC_OP_MINIMUM, ids, spare));
    ids = ptoc_build_promote(b, ids, PTOC_I32);

    ptoc_value *rows = ptoc_build_iota(b, words, 0);
    ptoc_value *nothing = ptoc_build_empty(b, ptoc_tensor_type(context, PTOC_I32, 1, &with_spare));
    nothing->op->is_unspecified = true;
    ptoc_value *last =
        ptoc_result(ptoc_build_op(b, PTOC_OP_SCATTER, 3, (ptoc_value *[]){nothing, ids, rows}, 1, &nothing->type));
    last->name = "last_writer";
    ptoc_value *writers = ptoc_result(ptoc_build_op(b, PTOC_OP_TAKE, 2, (ptoc_value *[]){last, ids}, 1, &words));
    ids = ptoc_build_select(b, ptoc_build_binary(b, PTOC_OP_EQ, writers, rows), ids, skipped);
    ptoc_op *unique = ptoc_build_like(b, op, (ptoc_value *[]){ptoc_operand(op, 0), ids, ptoc_operand(op, 2)}, &base);
    unique->is_unique = true;
    return ptoc_result(unique);
}

static bool run(ptoc_module *module, const ptoc_options *options)
{
    (void)options;
    ptoc_rewrite_ops(module, with_unique_indices, NULL);
    return true;
}

const ptoc_pass ptoc_pass_expand_scatters = {
    .name = "expand-scatters",
    .summary = "Make the indices unique of a scatter through several axes or into a strided tensor",
    .level = PTOC_LEVEL_GRAPH,
    .run = run,
};
