/* Makes one matrix of single rows that share their right operand, as the query heads of one key head do in decoding.
 * That operand is then read once, and not once for each row.
 *
 * So `[H, 1, K] @ [H, K, N]`, with G heads to each right matrix, becomes `[H / G, G, K] @ [H / G, K, N]`. The row-wise
 * work that follows takes the new shape too, since fusion cannot follow a reshape that regroups rows. */
#include "passes/analysis/operand_axis.h"
#include "passes/graph/axes.h"
#include "passes/passes.h"

typedef struct {
    ptoc_context *context;
    ptoc_map stacks; /* from a value in the old shape to the stack that it shows */
} stacker;

/* Whether a reshape merges an axis of copies into this axis of its result. */
static const ptoc_op *expansion_under(const ptoc_op *reshape, int axis)
{
    const ptoc_op *expand =
        reshape->kind == PTOC_OP_RESHAPE ? ptoc_defined_by(ptoc_operand(reshape, 0), PTOC_OP_EXPAND) : NULL;
    const ptoc_type *to = ptoc_result(reshape)->type, *from = expand ? ptoc_result(expand)->type : NULL;
    bool merges = expand && from->rank == to->rank + 1 && ptoc_operand_axis(expand, 0, axis + 1) == PTOC_AXIS_IS_ABSENT;
    for (int i = 0; merges && i < to->rank; i++)
        merges = i == axis || to->shape[i] == from->shape[i + (i > axis)];
    return merges ? expand : NULL;
}

/* How many neighbouring indices of the axis show the same elements; NULL if only one. */
static const ptoc_extent *copies_along(const ptoc_value *value, int axis)
{
    const ptoc_op *op = ptoc_defining_op(value), *expand = op ? expansion_under(op, axis) : NULL;
    if (op && op->kind == PTOC_OP_PERMUTE)
        return copies_along(ptoc_operand(op, 0), op->order[axis]);
    if (op && op->kind == PTOC_OP_EXPAND && ptoc_operand_axis(op, 0, axis) == PTOC_AXIS_IS_ABSENT)
        return value->type->shape[axis];
    return expand ? ptoc_result(expand)->type->shape[axis + 1] : NULL;
}

static ptoc_value *without_copies(ptoc_builder *b, ptoc_value *value, int axis)
{
    const ptoc_op *op = value->op;
    const ptoc_extent *one = ptoc_int(b->module->context, 1);
    if (op->kind == PTOC_OP_PERMUTE)
        return ptoc_build_permute(b, without_copies(b, ptoc_operand(op, 0), op->order[axis]), op->order);
    if (op->kind == PTOC_OP_EXPAND)
        return ptoc_build_expand(b, ptoc_operand(op, 0), ptoc_with_length(value->type, axis, one)->shape);
    ptoc_value *single = without_copies(b, ptoc_operand(op, 0), axis + 1);
    return ptoc_build_reshape_as(b, single, ptoc_with_length(value->type, axis, single->type->shape[axis]));
}

static ptoc_value *stack_under(const stacker *s, const ptoc_value *value)
{
    return ptoc_map_get(&s->stacks, &value->id, sizeof value->id);
}

/* `[H, 1, X]` as `[H / height, height, X]`. An H of 1, which is to be broadcast, stays. */
static ptoc_value *stacked(const stacker *s, ptoc_builder *b, ptoc_value *value, const ptoc_extent *height)
{
    int axis = value->type->rank - 3;
    ptoc_value *known = stack_under(s, value);
    if (known && known->type->shape[axis + 1] == height)
        return known;
    if (ptoc_equals_int(value->type->shape[axis], 1))
        return value;
    const ptoc_type *type = ptoc_with_length(value->type, axis, ptoc_exact_div(value->type->shape[axis], height));
    type = ptoc_with_length(type, axis + 1, height);
    return ptoc_defined_by(value, PTOC_OP_EXPAND)
               ? ptoc_build_expand(b, stacked(s, b, ptoc_operand(value->op, 0), height), type->shape)
               : ptoc_build_reshape_as(b, value, type);
}

static ptoc_value *stack_matmul(const stacker *s, ptoc_builder *b, const ptoc_op *matmul)
{
    ptoc_value *left = ptoc_operand(matmul, 0), *right = ptoc_operand(matmul, 1);
    int axis = left->type->rank - 3;
    const ptoc_extent *height = ptoc_equals_int(left->type->shape[axis + 1], 1) ? copies_along(right, axis) : NULL;
    if (!height || !ptoc_is_constant(height) || height->min < 2 || !ptoc_exact_div(left->type->shape[axis], height))
        return NULL;
    left = stacked(s, b, left, height);
    return ptoc_build_matmul(b, left, without_copies(b, right, axis));
}

static ptoc_value *stack_row_wise_work(const stacker *s, ptoc_builder *b, const ptoc_op *op)
{
    const ptoc_type *type = ptoc_result(op)->type;
    const ptoc_value *known = NULL;
    int last = type->rank - 1;
    bool is_row_wise = ptoc_class_of(op) == PTOC_CLASS_ELEMENTWISE ||
                       (ptoc_is_reduction(op) && op->axes == 1U << last) || op->kind == PTOC_OP_EXPAND;
    for (int i = 0; is_row_wise && i < op->operand_count; i++)
        known = known ? known : stack_under(s, ptoc_operand(op, i));
    if (!known || !ptoc_equals_int(type->shape[last - 1], 1))
        return NULL;
    ptoc_value *operands[3] = {0};
    for (int i = 0; i < op->operand_count; i++)
        operands[i] = stacked(s, b, ptoc_operand(op, i), known->type->shape[last - 1]);
    type = ptoc_with_length(ptoc_with_length(type, last - 2, known->type->shape[last - 2]), last - 1,
                            known->type->shape[last - 1]);
    return ptoc_result(ptoc_build_like(b, op, operands, &type));
}

static ptoc_value *rewrite(ptoc_builder *b, ptoc_op *op, void *user)
{
    stacker *s = user;
    if (op->result_count != 1 || ptoc_result(op)->type->rank < 3)
        return NULL;
    ptoc_value *stack = op->kind == PTOC_OP_MATMUL ? stack_matmul(s, b, op) : stack_row_wise_work(s, b, op);
    if (!stack)
        return NULL;
    stack->name = ptoc_result(op)->name;
    ptoc_value *shown = ptoc_build_reshape_as(b, stack, ptoc_result(op)->type);
    *ptoc_map_slot(s->context, &s->stacks, &shown->id, sizeof shown->id) = stack;
    return shown;
}

static bool run(ptoc_module *module, const ptoc_options *options)
{
    stacker s = {module->scratch};
    ptoc_rewrite_ops(module, rewrite, &s);
    return !s.stacks.count || ptoc_pass_simplify.run(module, options);
}

const ptoc_pass ptoc_pass_stack_rows = {
    .name = "stack-rows",
    .summary = "Make one matrix of single rows that share their right operand",
    .level = PTOC_LEVEL_GRAPH,
    .run = run,
};
