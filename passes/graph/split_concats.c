/* Works on the pieces of a concatenation that is reduced along its axis and that adds only a few elements to one long
 * piece, as a softmax with a sink does. The long piece then needs no copy, and fusion sees it as it is. */
#include "passes/graph/axes.h"
#include "passes/graph/shorthand.h"
#include "passes/passes.h"

enum { LONGEST_EXTRA = 16, LOPSIDED_RATIO = 16, MAX_CHAIN = 8, MOST_PIECES = 3 };

typedef struct {
    ptoc_context *context;
    ptoc_map chosen; /* the ids of the concatenations to split */
} splitter;

static bool is_lopsided(const ptoc_op *concat)
{
    int64_t longest = 0, all = 0;
    for (int i = 0; i < concat->operand_count; i++) {
        const ptoc_extent *length = ptoc_operand(concat, i)->type->shape[concat->axis];
        if (ptoc_may_be_zero(length))
            return false;
        longest = length->max > longest ? length->max : longest;
        all += length->max;
    }
    return concat->operand_count <= MOST_PIECES && all - longest <= LONGEST_EXTRA &&
           (all - longest) * LOPSIDED_RATIO <= longest;
}

static bool reduces(const ptoc_op *op, int axis)
{
    return ptoc_is_reduction(op) && op->kind != PTOC_OP_ARGMAX && op->axes >> axis & 1;
}

static bool is_reduced(const ptoc_value *value, int axis, int steps)
{
    ptoc_foreach_use (use, value)
        if (reduces(use->user, axis) || (steps && ptoc_class_of(use->user) == PTOC_CLASS_ELEMENTWISE &&
                                         is_reduced(ptoc_result(use->user), axis, steps - 1)))
            return true;
    return false;
}

static void choose(splitter *s, const ptoc_value *concat)
{
    *ptoc_map_slot(s->context, &s->chosen, &concat->id, sizeof concat->id) = s;
}

static const ptoc_op *chosen_operand(const splitter *s, const ptoc_op *op)
{
    for (int i = 0; i < op->operand_count; i++) {
        const ptoc_value *value = ptoc_operand(op, i);
        if (ptoc_map_get(&s->chosen, &value->id, sizeof value->id) && value->op->block == op->block)
            return value->op;
    }
    return NULL;
}

static ptoc_value *split_elementwise(ptoc_builder *b, const ptoc_op *op, const ptoc_op *concat)
{
    ptoc_value *pieces[MOST_PIECES];
    const ptoc_extent *starts[PTOC_MAX_RANK];
    for (int axis = 0; axis < PTOC_MAX_RANK; axis++)
        starts[axis] = ptoc_int(b->module->context, 0);
    for (int piece = 0; piece < concat->operand_count; piece++) {
        const ptoc_type *type = ptoc_operand(concat, piece)->type;
        ptoc_value *operands[3];
        for (int i = 0; i < op->operand_count; i++)
            operands[i] = ptoc_operand(op, i)->op == concat
                              ? ptoc_operand(concat, piece)
                              : ptoc_build_slice(b, ptoc_operand(op, i), starts, type->shape, NULL);
        pieces[piece] = ptoc_build_in_shape(b, op, operands, type->rank, type->shape);
        starts[concat->axis] = ptoc_add(starts[concat->axis], type->shape[concat->axis]);
    }
    return ptoc_build_concat(b, concat->operand_count, pieces, concat->axis);
}

static ptoc_value *split_reduction(ptoc_builder *b, const ptoc_op *op, const ptoc_op *concat)
{
    ptoc_value *total = NULL;
    for (int piece = 0; piece < concat->operand_count; piece++) {
        ptoc_value *part = ptoc_build_reduce(b, op->kind, ptoc_operand(concat, piece), op->axes);
        total = total ? ptoc_build_binary(b, ptoc_merging_op(op->kind), total, part) : part;
    }
    return total;
}

static ptoc_value *split(ptoc_builder *b, ptoc_op *op, void *user)
{
    splitter *s = user;
    const ptoc_op *concat = chosen_operand(s, op);
    if (concat && ptoc_class_of(op) == PTOC_CLASS_ELEMENTWISE) {
        ptoc_value *joined = split_elementwise(b, op, concat);
        choose(s, joined);
        return joined;
    }
    if (op->kind == PTOC_OP_CONCAT && is_lopsided(op) && is_reduced(ptoc_result(op), op->axis, MAX_CHAIN))
        choose(s, ptoc_result(op));
    return concat && reduces(op, concat->axis) ? split_reduction(b, op, concat) : NULL;
}

static bool run(ptoc_module *module, const ptoc_options *options)
{
    splitter s = {module->scratch};
    ptoc_rewrite_ops(module, split, &s);
    return !s.chosen.count || ptoc_pass_simplify.run(module, options);
}

const ptoc_pass ptoc_pass_split_concats = {
    .name = "split-concats",
    .summary = "Reduce the pieces of a concatenation that adds a few elements to a long axis",
    .level = PTOC_LEVEL_GRAPH,
    .run = run,
};
