/* Gives work that treats all rows alike one shape for its rows, since fusion cuts along axes and cannot follow a
 * reshape that regroups them.
 *
 * The rows of a value are all its axes but the last. Values that are connected by such work form a component. If a
 * neighbour needs some shape, as a batched matmul does, the component takes that one, and its reshapes vanish. Else its
 * rows become one axis, so `x[B, S, K] @ w` and what follows it are cut into blocks of any height. */
#include "passes/analysis/graph_query.h"
#include "passes/graph/axes.h"
#include "passes/passes.h"

typedef struct node {
    struct node *parent; /* NULL at a component's root */
    /* Of a root. */
    const ptoc_type *needed; /* the shape of the rows, as that of a column */
    bool has_conflict, has_matmul, has_several_row_axes;
} node;

typedef struct {
    ptoc_context *context;
    node *nodes; /* by value id */

    bool has_changed;
} grouper;

static const ptoc_type *rows_of(ptoc_context *context, const ptoc_type *type)
{
    return ptoc_with_length(ptoc_with_dtype(context, type, PTOC_F32), type->rank - 1, ptoc_int(context, 1));
}

static bool has_same_rows(const ptoc_type *a, const ptoc_type *b)
{
    for (int axis = 0; axis < a->rank - 1; axis++)
        if (a->shape[axis] != b->shape[axis])
            return false;
    return true;
}

/* What the value repeats along its first `count` axes, which may be itself; NULL if it varies along one of them. */
static ptoc_value *repeated_value(ptoc_value *value, int count)
{
    ptoc_value *small = ptoc_defined_by(value, PTOC_OP_EXPAND) ? ptoc_operand(value->op, 0) : value;
    for (int axis = 0; axis < count; axis++)
        if (!ptoc_equals_int(small->type->shape[axis], 1))
            return NULL;
    return small;
}

/* Whether each row of the result comes from the same row of this operand. */
static bool follows_rows(const ptoc_op *op, int operand)
{
    const ptoc_type *from = ptoc_operand(op, operand)->type, *to = op->result_count == 1 ? ptoc_result(op)->type : NULL;
    if (!to || from->rank < 2 || to->rank < 2)
        return false;
    int last = to->rank - 1;
    switch (op->kind) {
    case PTOC_OP_RESHAPE:
        return from->shape[from->rank - 1] == to->shape[last] && !ptoc_may_be_zero(to->shape[last]);
    case PTOC_OP_EXPAND:
    case PTOC_OP_SLICE:
        return has_same_rows(from, to);
    case PTOC_OP_MATMUL:
        return !operand && repeated_value(ptoc_operand(op, 1), last - 1);
    default:
        return ptoc_class_of(op) == PTOC_CLASS_ELEMENTWISE || (ptoc_is_reduction(op) && op->axes == 1U << last);
    }
}

static bool is_member(const ptoc_value *value)
{
    return !value->is_carried && value->op->operand_count && follows_rows(value->op, 0);
}

static node *root_of(const grouper *g, const ptoc_value *value)
{
    node *at = &g->nodes[value->id];
    for (; at->parent; at = at->parent)
        at->parent = at->parent->parent ? at->parent->parent : at->parent;
    return at;
}

static bool is_inner_use(const ptoc_use *use)
{
    return is_member(use->value) && use->user->block == use->value->op->block &&
           follows_rows(use->user, (int)(use - use->user->operands));
}

/* Whether it can be read in any shape at no cost: it is a dense part of an input, or a constant. */
static bool is_free_source(ptoc_value *value)
{
    const ptoc_op *op = value->op;
    if (ptoc_defined_by(value, PTOC_OP_RESHAPE))
        return is_free_source(ptoc_operand(op, 0));
    if (ptoc_defined_by(value, PTOC_OP_SLICE)) {
        const ptoc_type *whole = ptoc_operand(op, 0)->type;
        return op->steps[0] == 1 && ptoc_with_length(value->type, 0, whole->shape[0]) == whole &&
               is_free_source(ptoc_operand(op, 0));
    }
    return ptoc_is_uniform(value) || op->kind == PTOC_OP_INPUT;
}

/* Whether the user reads the value from memory, whatever its shape. A seam does not, as fusion may dissolve it. */
static bool is_free_user(const ptoc_op *user, bool is_viewed)
{
    if (ptoc_class_of(user) != PTOC_CLASS_VIEW)
        return (user->kind == PTOC_OP_OUTPUT && !ptoc_result(user)->uses) ||
               (is_viewed && user->kind == PTOC_OP_MATMUL);
    ptoc_foreach_use (use, ptoc_result(user))
        if (!is_free_user(use->user, true))
            return false;
    return true;
}

static void need(const grouper *g, const ptoc_value *member, const ptoc_type *type)
{
    node *root = root_of(g, member);
    root->has_conflict |= root->needed && root->needed != rows_of(g->context, type);
    root->needed = rows_of(g->context, type);
}

static void survey(const grouper *g, ptoc_value *member)
{
    const ptoc_op *op = member->op;
    bool touches_matmul = op->kind == PTOC_OP_MATMUL;
    for (int i = 0; i < op->operand_count; i++) {
        ptoc_value *operand = ptoc_operand(op, i);
        if (!follows_rows(op, i) || is_inner_use(&op->operands[i]))
            continue;
        touches_matmul |= ptoc_defined_by(operand, PTOC_OP_MATMUL) != NULL;
        if (!is_free_source(operand) &&
            !(ptoc_defined_by(operand, PTOC_OP_EXPAND) && repeated_value(operand, operand->type->rank - 1)))
            need(g, member, operand->type);
    }
    ptoc_foreach_use (use, member)
        if (!is_inner_use(use) && !is_free_user(use->user, false)) {
            touches_matmul |= use->user->kind == PTOC_OP_MATMUL;
            need(g, member, member->type);
        }
    int row_axes = 0;
    for (int axis = 0; axis < member->type->rank - 1; axis++)
        row_axes += !ptoc_equals_int(member->type->shape[axis], 1);
    root_of(g, member)->has_several_row_axes |= row_axes > 1 && op->kind != PTOC_OP_RESHAPE;
    root_of(g, member)->has_matmul |= touches_matmul;
}

static const ptoc_type *in_rows(ptoc_context *context, const ptoc_type *rows, const ptoc_type *type)
{
    return ptoc_with_dtype(context, ptoc_with_length(rows, rows->rank - 1, type->shape[type->rank - 1]), type->dtype);
}

/* A value that is the same along all but the last `kept` axes, in the shape `to`. */
static ptoc_value *repeat_as(ptoc_builder *b, ptoc_value *small, int kept, const ptoc_type *to)
{
    const ptoc_extent *shape[PTOC_MAX_RANK];
    for (int axis = 0; axis < to->rank; axis++)
        shape[axis] = axis < to->rank - kept ? ptoc_int(b->module->context, 1)
                                             : small->type->shape[axis + small->type->rank - to->rank];
    return ptoc_build_expand(b, ptoc_build_reshape(b, small, to->rank, shape), to->shape);
}

static ptoc_value *regrouped_operand(ptoc_builder *b, const ptoc_op *op, int index, const ptoc_type *rows)
{
    ptoc_value *operand = ptoc_operand(op, index);
    const ptoc_type *type = in_rows(b->module->context, rows, operand->type);
    int last = operand->type->rank - 1;
    if (!follows_rows(op, index))
        return repeat_as(b, repeated_value(operand, last - 1), 2,
                         ptoc_with_length(type, type->rank - 2, operand->type->shape[last - 1]));
    ptoc_value *row = ptoc_defined_by(operand, PTOC_OP_EXPAND) ? repeated_value(operand, last) : NULL;
    return row ? repeat_as(b, row, 1, type) : ptoc_build_reshape_as(b, operand, type);
}

/* Computes the result in the component's shape, between reshapes. `simplify` cancels the pairs that this leaves. */
static ptoc_value *regroup(ptoc_builder *b, ptoc_op *op, void *user)
{
    grouper *g = user;
    const ptoc_type *type = ptoc_result(op)->type;
    const node *root = root_of(g, ptoc_result(op));
    if (!root->has_matmul || root->has_conflict || !(root->needed || root->has_several_row_axes) ||
        op->kind == PTOC_OP_RESHAPE)
        return NULL;
    const ptoc_extent *flat[] = {ptoc_element_count(g->context, rows_of(g->context, type)), ptoc_int(g->context, 1)};
    const ptoc_type *rows = root->needed ? root->needed : ptoc_tensor_type(g->context, PTOC_F32, 2, flat);
    if (rows == rows_of(g->context, type) || ptoc_element_count(g->context, rows) != flat[0])
        return NULL;
    ptoc_value *operands[3] = {0};
    for (int i = 0; i < op->operand_count; i++)
        operands[i] = regrouped_operand(b, op, i, rows);
    const ptoc_type *regrouped = in_rows(g->context, rows, type);
    ptoc_value *result = NULL;
    if (op->kind == PTOC_OP_SLICE) {
        const ptoc_extent *starts[PTOC_MAX_RANK];
        int64_t steps[PTOC_MAX_RANK];
        for (int axis = 0; axis < rows->rank; axis++) {
            starts[axis] = axis == rows->rank - 1 ? op->starts[type->rank - 1] : ptoc_int(g->context, 0);
            steps[axis] = axis == rows->rank - 1 ? op->steps[type->rank - 1] : 1;
        }
        result = ptoc_build_slice(b, operands[0], starts, regrouped->shape, steps);
    } else {
        result = ptoc_build_in_shape(b, op, operands, regrouped->rank, regrouped->shape);
        result->op->axes = op->axes ? 1U << (rows->rank - 1) : 0;
    }
    g->has_changed = true;
    return ptoc_build_reshape_as(b, result, type);
}

static bool run(ptoc_module *module, const ptoc_options *options)
{
    ptoc_block *body = &module->graph->body;
    grouper g = {module->context, ptoc_new_array(module->scratch, node, module->graph->value_count)};
    /* Fusion works only outside loops. */
    ptoc_foreach_op (op, body)
        for (int i = 0; i < op->operand_count; i++)
            if (is_inner_use(&op->operands[i]) && root_of(&g, ptoc_result(op)) != root_of(&g, ptoc_operand(op, i)))
                root_of(&g, ptoc_result(op))->parent = root_of(&g, ptoc_operand(op, i));
    ptoc_foreach_op (op, body)
        if (op->result_count == 1 && is_member(ptoc_result(op)))
            survey(&g, ptoc_result(op));
    ptoc_rewrite_ops(module, regroup, &g);
    return !g.has_changed || ptoc_pass_simplify.run(module, options);
}

const ptoc_pass ptoc_pass_regroup_rows = {
    .name = "regroup-rows",
    .summary = "Give the row-wise work around matmuls one shape for its rows",
    .level = PTOC_LEVEL_GRAPH,
    .run = run,
};
