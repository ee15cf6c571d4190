/* Moves slices and gathers before the work that they select from, so that no more is computed or stored than is used.
 * So `(x @ w)[-1]` is `x[-1] @ w`, and a gather from a `log_softmax` reads only the logits that it names. */
#include "passes/analysis/default_chip.h"
#include "passes/analysis/graph_query.h"
#include "passes/analysis/largest_point.h"
#include "passes/analysis/operand_axis.h"
#include "passes/graph/axes.h"
#include "passes/passes.h"

enum { MAX_CHAIN = 8 }; /* elementwise ops that one move passes */

typedef struct {
    ptoc_module *module;
    ptoc_chip chip;
    ptoc_map movable; /* the ids of the values whose slices are moved */
    bool has_changed;
} pusher;

static bool is_beside(const ptoc_value *value, const ptoc_op *op)
{
    return !value->is_carried && ptoc_are_beside(value->op, op);
}

static bool is_movable(const pusher *p, const ptoc_value *value)
{
    return ptoc_map_get(&p->movable, &value->id, sizeof value->id) != NULL;
}

/* A fused loop reads one of a matmul's operands again for each block of the other, which is cheap only from L2. */
static bool has_operand_that_stays_in_l2(pusher *p, const ptoc_op *matmul)
{
    double l2_bytes = (double)ptoc_default_chip(p->module->context, &p->chip)->l2_bytes;
    ptoc_sweep_point usual = ptoc_largest_point(p->module);
    bool has = false;
    for (int i = 0; i < 2; i++) {
        const ptoc_type *type = ptoc_operand(matmul, i)->type;
        has |= 2 * (double)ptoc_extent_at(usual, type->shape[type->rank - 2]) *
                   (double)ptoc_extent_at(usual, type->shape[type->rank - 1]) * ptoc_dtype_bytes(type->dtype) <=
               l2_bytes;
    }
    return has;
}

/* Marks the way to the matmuls that nothing but this value needs. Vector work alone is computed only where it is used.
 */
static bool mark_way_to_matmuls(pusher *p, ptoc_value *value, bool is_for_fusion, int steps)
{
    const ptoc_op *op = value->op;
    bool leads = op->kind == PTOC_OP_MATMUL && (!is_for_fusion || has_operand_that_stays_in_l2(p, op));
    for (int i = 0; steps && ptoc_class_of(op) == PTOC_CLASS_ELEMENTWISE && i < op->operand_count; i++)
        if (ptoc_has_one_use(ptoc_operand(op, i)) && is_beside(ptoc_operand(op, i), op))
            leads |= mark_way_to_matmuls(p, ptoc_operand(op, i), is_for_fusion, steps - 1);
    if (leads)
        *ptoc_map_slot(p->module->scratch, &p->movable, &value->id, sizeof value->id) = value;
    return leads;
}

static bool feeds(const ptoc_value *source, const ptoc_value *value, int steps)
{
    const ptoc_op *op = ptoc_defining_op(value);
    for (int i = 0; op && steps && ptoc_class_of(op) == PTOC_CLASS_ELEMENTWISE && i < op->operand_count; i++)
        if (feeds(source, ptoc_operand(op, i), steps - 1))
            return true;
    return value == source;
}

/* Whether elementwise work combines the two, as a gate does. Fusion can then take a tile of each at once. */
static bool meet(const ptoc_value *a, const ptoc_value *b)
{
    for (int steps = 0; steps < MAX_CHAIN && ptoc_has_one_use(a); steps++) {
        if (ptoc_class_of(a->uses->user) != PTOC_CLASS_ELEMENTWISE)
            break;
        a = ptoc_result(a->uses->user);
    }
    return feeds(b, a, MAX_CHAIN);
}

static bool are_apart(const ptoc_op *a, const ptoc_op *b)
{
    int last = ptoc_result(a)->type->rank - 1;
    const ptoc_extent *length = ptoc_result(a)->type->shape[last];
    return a->steps[last] == 1 && ptoc_always_le(ptoc_add(a->starts[last], length), b->starts[last]);
}

/* One slice is always moved. Two would make two matmuls of one, which pays only if they are then fused. */
static bool is_only_sliced(const ptoc_value *value)
{
    const ptoc_op *slices[2];
    int count = 0;
    ptoc_foreach_use (use, value) {
        if (count == PTOC_COUNT(slices) || use->user->kind != PTOC_OP_SLICE || !is_beside(value, use->user))
            return false;
        slices[count++] = use->user;
    }
    if (count < 2)
        return count == 1;
    const ptoc_value *a = ptoc_result(slices[0]), *b = ptoc_result(slices[1]);
    return (are_apart(slices[0], slices[1]) || are_apart(slices[1], slices[0])) && (meet(a, b) || meet(b, a));
}

static ptoc_value *sliced(ptoc_builder *b, const pusher *p, ptoc_value *value, const ptoc_op *slice)
{
    const ptoc_type *window = ptoc_result(slice)->type;
    const ptoc_op *op = value->op;
    if (!is_movable(p, value))
        return ptoc_build_slice(b, value, slice->starts, window->shape, slice->steps);
    ptoc_value *operands[3];
    for (int i = 0; i < op->operand_count; i++) {
        if (op->kind != PTOC_OP_MATMUL) {
            operands[i] = sliced(b, p, ptoc_operand(op, i), slice);
            continue;
        }
        const ptoc_extent *starts[PTOC_MAX_RANK], *shape[PTOC_MAX_RANK];
        int64_t steps[PTOC_MAX_RANK];
        for (int axis = 0; axis < window->rank; axis++) {
            bool is_cut = ptoc_operand_axis(op, i, axis) == axis;
            starts[axis] = is_cut ? slice->starts[axis] : ptoc_int(b->module->context, 0);
            shape[axis] = (is_cut ? window : ptoc_operand(op, i)->type)->shape[axis];
            steps[axis] = is_cut ? slice->steps[axis] : 1;
        }
        operands[i] = ptoc_build_slice(b, ptoc_operand(op, i), starts, shape, steps);
    }
    return ptoc_build_in_shape(b, op, operands, window->rank, window->shape);
}

/* Whether a few columns for each row cost far less as dot products, with rows of a table, than the result in memory. */
static bool is_cheaper_as_dots(const ptoc_op *matmul, const ptoc_op *gather)
{
    const ptoc_type *picked = ptoc_result(gather)->type;
    const ptoc_value *right = matmul->kind == PTOC_OP_MATMUL ? ptoc_operand(matmul, 1) : NULL;
    const ptoc_op *permute =
        right && picked->rank == 2 && gather->axis == 1 ? ptoc_defined_by(right, PTOC_OP_PERMUTE) : NULL;
    return permute && ptoc_is_float(right->type->dtype) && ptoc_is_rounded(right) &&
           right->type->shape[0]->max <= right->type->shape[1]->max / 2 / (picked->shape[1]->max + 1);
}

static ptoc_value *as_dots(ptoc_builder *b, const ptoc_op *matmul, ptoc_value *index)
{
    ptoc_value *left = ptoc_operand(matmul, 0), *table = ptoc_operand(ptoc_operand(matmul, 1)->op, 0);
    const ptoc_type *type = ptoc_with_new_axis(left->type, 1, index->type->shape[1]);
    ptoc_value *rows = ptoc_result(ptoc_build_op(b, PTOC_OP_TAKE, 2, (ptoc_value *[]){table, index}, 1, &type));
    left = ptoc_build_cast(b, left, left->type->dtype); /* as the matmul rounds it */
    left = ptoc_build_reshape_as(b, left, ptoc_with_length(type, 1, ptoc_int(b->module->context, 1)));
    ptoc_value *products = ptoc_build_binary(b, PTOC_OP_MUL, rows, ptoc_build_expand(b, left, type->shape));
    return ptoc_build_reshape_as(b, ptoc_build_reduce(b, PTOC_OP_SUM, products, 1U << 2), index->type);
}

static ptoc_value *gathered(ptoc_builder *b, ptoc_value *table, const ptoc_op *gather, int *ops_left)
{
    ptoc_value *index = ptoc_operand(gather, 1);
    const ptoc_op *op = table->op;
    if (ptoc_is_uniform(table))
        return ptoc_build_in_shape(b, op, NULL, index->type->rank, index->type->shape);
    if (ptoc_defined_by(table, PTOC_OP_EXPAND) && ptoc_operand_axis(op, 0, gather->axis) == PTOC_AXIS_IS_ABSENT)
        return ptoc_build_expand(b, ptoc_operand(op, 0), index->type->shape);
    if (is_beside(table, gather) && is_cheaper_as_dots(op, gather))
        return as_dots(b, op, index);
    if (!is_beside(table, gather) || ptoc_class_of(op) != PTOC_CLASS_ELEMENTWISE || (*ops_left)-- <= 0)
        return ptoc_build_gather(b, table, gather->axis, index);
    ptoc_value *operands[3];
    for (int i = 0; i < op->operand_count; i++)
        operands[i] = gathered(b, ptoc_operand(op, i), gather, ops_left);
    return ptoc_build_in_shape(b, op, operands, index->type->rank, index->type->shape);
}

/* A gather's table is stored whole. Each op that it passes may leave one more gather, so it must pick far fewer. */
static bool is_worth_moving(const ptoc_op *gather)
{
    const ptoc_value *table = ptoc_operand(gather, 0);
    const ptoc_type *picked = ptoc_result(gather)->type;
    for (int axis = 0; axis < picked->rank; axis++)
        if (axis != gather->axis && picked->shape[axis] != table->type->shape[axis])
            return false;
    return is_beside(table, gather) &&
           (ptoc_class_of(table->op) == PTOC_CLASS_ELEMENTWISE || is_cheaper_as_dots(table->op, gather)) &&
           picked->shape[gather->axis]->max <= table->type->shape[gather->axis]->max / MAX_CHAIN / MAX_CHAIN;
}

static bool is_stack(const ptoc_value *value, int axis, int steps)
{
    const ptoc_op *op = ptoc_has_one_use(value) ? ptoc_defining_op(value) : NULL;
    for (int i = 0; op && steps && ptoc_class_of(op) == PTOC_CLASS_ELEMENTWISE && i < op->operand_count; i++)
        if (is_stack(ptoc_operand(op, i), axis, steps - 1))
            return true;
    return op && op->kind == PTOC_OP_CONCAT && op->axis == axis &&
           ptoc_equals_int(value->type->shape[axis], op->operand_count);
}

/* A reduction across a short `stack` takes its slices one by one, so that the stack is not stored. */
static ptoc_value *reduce_slices(ptoc_builder *b, const ptoc_op *reduction)
{
    ptoc_value *x = ptoc_operand(reduction, 0), *total = NULL;
    int axis = __builtin_popcount(reduction->axes) == 1 ? __builtin_ctz(reduction->axes) : -1;
    if (axis < 0 || x->type->shape[axis]->max > MAX_CHAIN || !is_stack(x, axis, MAX_CHAIN))
        return NULL;
    for (int index = 0; index < x->type->shape[axis]->max; index++) {
        const ptoc_extent *starts[PTOC_MAX_RANK];
        for (int i = 0; i < x->type->rank; i++)
            starts[i] = ptoc_int(b->module->context, i == axis ? index : 0);
        ptoc_value *slice = ptoc_build_slice(b, x, starts, ptoc_result(reduction)->type->shape, NULL);
        total = total ? ptoc_build_binary(b, ptoc_merging_op(reduction->kind), total, slice) : slice;
    }
    return total;
}

static ptoc_value *push(ptoc_builder *b, ptoc_op *op, void *user)
{
    pusher *p = user;
    ptoc_value *moved = NULL;
    if (op->kind == PTOC_OP_SLICE && is_movable(p, ptoc_operand(op, 0)))
        moved = sliced(b, p, ptoc_operand(op, 0), op);
    if (op->kind == PTOC_OP_GATHER && is_worth_moving(op))
        moved = gathered(b, ptoc_operand(op, 0), op, &(int){MAX_CHAIN});
    if (ptoc_is_reduction(op) && op->kind != PTOC_OP_ARGMAX)
        moved = reduce_slices(b, op);
    p->has_changed |= moved != NULL;
    return moved;
}

static bool run(ptoc_module *module, const ptoc_options *options)
{
    pusher p = {module};
    ptoc_walk_ops (op, &module->graph->body)
        if (op->result_count == 1 && is_only_sliced(ptoc_result(op)))
            mark_way_to_matmuls(&p, ptoc_result(op), !ptoc_has_one_use(ptoc_result(op)), MAX_CHAIN);
    ptoc_rewrite_ops(module, push, &p);
    return !p.has_changed || ptoc_pass_simplify.run(module, options);
}

const ptoc_pass ptoc_pass_push_slices = {
    .name = "push-slices",
    .summary = "Move slices and gathers before the work that they select from",
    .level = PTOC_LEVEL_GRAPH,
    .run = run,
};
