/* Turns `a @ b + c @ d` into one matmul of concatenations along K. The cube reads those piece by piece, and the sum
 * stays in L0C. */
#include "ir/loop/matmul.h"
#include "passes/analysis/graph_query.h"
#include "passes/analysis/operand_axis.h"
#include "passes/passes.h"

/* The matmul that nothing but this operand needs, past widenings; or NULL. */
static const ptoc_op *private_matmul(const ptoc_op *user, int operand)
{
    const ptoc_value *value = ptoc_operand(user, operand);
    const ptoc_op *op = ptoc_has_one_use(value) ? ptoc_defining_op(value) : NULL;
    if (!op || op->block != user->block || op->stage != user->stage)
        return NULL;
    return ptoc_only_widens(op) ? private_matmul(op, 0) : op->kind == PTOC_OP_MATMUL ? op : NULL;
}

static int piece_count(const ptoc_value *operand, int axis)
{
    const ptoc_op *concat = ptoc_defined_by(operand, PTOC_OP_CONCAT);
    return !concat ? 1 : concat->axis == axis ? concat->operand_count : MAX_PIECES;
}

/* Whether the cube can read both operands of each as pieces of one, so that no concatenation is stored. */
static bool can_join(const ptoc_op *first, const ptoc_op *second)
{
    int last = ptoc_result(first)->type->rank - 1;
    const ptoc_type *a = ptoc_operand(first, 0)->type, *b = ptoc_operand(second, 0)->type;
    bool can = a->dtype == b->dtype && ptoc_is_constant(a->shape[last]) && ptoc_is_constant(b->shape[last]) &&
               ptoc_always_multiple(a->shape[last], cube_alignment(a->dtype)) && b->shape[last]->max >= FRACTAL &&
               (a->shape[last]->max + b->shape[last]->max) * ptoc_dtype_bytes(a->dtype) < SHORTEST_SPLIT_BYTES;
    for (int side = 0; side < 2; side++) {
        const ptoc_value *x = ptoc_operand(first, side), *y = ptoc_operand(second, side);
        can = can && piece_count(x, last - side) + piece_count(y, last - side) <= MAX_PIECES &&
              ptoc_is_innermost(x, last - side) == ptoc_is_innermost(y, last - side);
    }
    return can;
}

static ptoc_value *joined_operand(ptoc_builder *b, const ptoc_op *first, const ptoc_op *second, int side)
{
    ptoc_value *pieces[MAX_PIECES];
    int count = 0;
    for (int i = 0; i < 2; i++) {
        ptoc_value *operand = ptoc_operand(i ? second : first, side);
        const ptoc_op *concat = ptoc_defined_by(operand, PTOC_OP_CONCAT);
        for (int piece = 0; piece < (concat ? concat->operand_count : 1); piece++)
            pieces[count++] = concat ? ptoc_operand(concat, piece) : operand;
    }
    return ptoc_build_concat(b, count, pieces, ptoc_operand(first, side)->type->rank - 1 - side);
}

static ptoc_value *join(ptoc_builder *b, ptoc_op *add, void *user)
{
    (void)user;
    if (add->kind != PTOC_OP_ADD)
        return NULL;
    const ptoc_op *first = private_matmul(add, 0), *second = private_matmul(add, 1);
    if (!first || !second || !can_join(first, second))
        return NULL;
    ptoc_value *left = joined_operand(b, first, second, 0);
    return ptoc_build_promote(b, ptoc_build_matmul(b, left, joined_operand(b, first, second, 1)),
                              ptoc_result(add)->type->dtype);
}

static bool run(ptoc_module *module, const ptoc_options *options)
{
    (void)options;
    ptoc_rewrite_ops(module, join, NULL);
    return true;
}

const ptoc_pass ptoc_pass_join_matmuls = {
    .name = "join-matmuls",
    .summary = "Turn a sum of matmuls into one with a longer K",
    .level = PTOC_LEVEL_GRAPH,
    .run = run,
};
