/* Chooses the order of the last two axes for the vector work around matmuls, so that work that was written on
 * transposed operands becomes the plain work.
 *
 * A matmul takes its operands in either order, and gives its result in either, as (a @ b).mT is b.mT @ a.mT. So values
 * that are connected by elementwise ops, reductions and transposes form a component that can be transposed as a whole.
 * The transposes inside it vanish, and it gets the order in which its costs are lowest. */
#include "passes/analysis/graph_query.h"
#include "passes/graph/axes.h"
#include "passes/passes.h"

/* In elements. Each counts only where the earlier ones are equal. */
enum {
    TRANSPOSED_IN_MEMORY, /* a tensor is read or written across its rows */
    REDUCED_DOWN_COLUMNS,
    AWKWARD_FOR_CUBE, /* a result is one column, or has a bias down its columns */
    TRANSPOSED_LEFT_OPERAND,
    COST_COUNT,
};

typedef struct node {
    struct node *parent; /* NULL at a component's root */
    bool is_opposite;    /* of the parent: one of the two is transposed, and the other is not */
    int size;            /* the number of nodes below it */

    /* Of a root. */
    bool is_decided, is_transposed;
    double costs[2][COST_COUNT]; /* if it stays as it is, and if it is transposed */
    PTOC_ARRAY(ptoc_value *) members;

} node;

typedef struct {
    ptoc_module *module;
    node *nodes; /* by value id */
    int node_count;
} folder;

static bool is_transpose(const ptoc_op *op)
{
    int last = op->kind == PTOC_OP_PERMUTE ? ptoc_result(op)->type->rank - 1 : 0;
    for (int axis = 0; axis < last - 1; axis++)
        if (op->order[axis] != axis)
            return false;
    return last > 0 && op->order[last] == last - 1;
}

static bool reshapes_batch(const ptoc_op *op)
{
    const ptoc_type *from = op->kind == PTOC_OP_RESHAPE ? ptoc_operand(op, 0)->type : NULL;
    const ptoc_type *to = from ? ptoc_result(op)->type : NULL;
    return from && from->rank >= 2 && to->rank >= 2 && from->shape[from->rank - 1] == to->shape[to->rank - 1] &&
           from->shape[from->rank - 2] == to->shape[to->rank - 2];
}

/* Whether the op treats its operands' last two axes as it does its result's. */
static bool follows_operands(const ptoc_op *op)
{
    bool follows = ptoc_class_of(op) == PTOC_CLASS_ELEMENTWISE || ptoc_is_reduction(op) || op->kind == PTOC_OP_EXPAND ||
                   is_transpose(op) || reshapes_batch(op);
    return follows && ptoc_result(op)->type->rank >= 2;
}

/* A view of a tensor in memory is only a way to read it. */
static bool is_member(const ptoc_value *value)
{
    while (!value->is_carried && (is_transpose(value->op) || reshapes_batch(value->op)))
        value = ptoc_operand(value->op, 0);
    return !value->is_carried && (value->op->kind == PTOC_OP_MATMUL || follows_operands(value->op));
}

static bool is_inner_use(const ptoc_use *use)
{
    return is_member(use->value) && follows_operands(use->user) && use->user->block == use->value->op->block;
}

static node *root_of(const folder *f, const ptoc_value *value, bool *is_opposite)
{
    node *at = &f->nodes[value->id];
    for (*is_opposite = false; at->parent; at = at->parent)
        *is_opposite ^= at->is_opposite;
    return at;
}

/* Where two are in one component already, a transpose may stay between them, as in `x + x.mT`. */
static void connect(const folder *f, const ptoc_value *a, const ptoc_value *b, bool is_opposite)
{
    bool of_a = false, of_b = false;
    node *larger = root_of(f, a, &of_a), *smaller = root_of(f, b, &of_b);
    if (larger == smaller)
        return;
    if (larger->size < smaller->size) {
        node *swapped = larger;
        larger = smaller;
        smaller = swapped;
    }
    smaller->parent = larger;
    smaller->is_opposite = of_a ^ of_b ^ is_opposite;
    larger->size += smaller->size + 1;
}

static bool is_transposed(const folder *f, const ptoc_value *value)
{
    bool is_opposite = false;
    const node *root = value->id < f->node_count ? root_of(f, value, &is_opposite) : NULL;
    return root && root->is_decided && root->is_transposed != is_opposite;
}

static bool is_matrix(const ptoc_type *type)
{
    return type->shape[type->rank - 1]->max > 1 && type->shape[type->rank - 2]->max > 1;
}

/* Adds a cost to one order of a member. */
static void charge(const folder *f, const ptoc_value *value, bool if_transposed, int cost, const ptoc_type *of)
{
    bool is_opposite = false;
    double elements = 1;
    for (int axis = 0; axis < of->rank; axis++)
        elements *= (double)of->shape[axis]->max;
    root_of(f, value, &is_opposite)->costs[if_transposed != is_opposite][cost] += elements;
}

/* Whether a view's rows are the columns of what it shows. */
static bool is_column_major(const ptoc_value *value)
{
    int rank = value->type->rank, axis = rank - 2;
    for (const ptoc_op *op = ptoc_defining_op(value); op && ptoc_class_of(op) == PTOC_CLASS_VIEW;
         op = ptoc_defining_op(ptoc_operand(op, 0))) {
        const ptoc_type *from = ptoc_operand(op, 0)->type;
        if (op->kind == PTOC_OP_RESHAPE) {
            axis = ptoc_axis_after_reshape(value->type->shape[0]->context, ptoc_result(op)->type, from, axis);
            if (axis < 0)
                return false;
        }
        axis = op->kind == PTOC_OP_PERMUTE ? op->order[axis] : axis == from->rank ? op->axis : axis;
        rank = from->rank;
    }
    return axis == rank - 1;
}

static void charge_operands(const folder *f, const ptoc_value *value)
{
    const ptoc_op *op = value->op;
    int last = value->type->rank - 1;
    for (int i = 0; i < op->operand_count && op->kind != PTOC_OP_MATMUL; i++) {
        const ptoc_value *operand = ptoc_operand(op, i);
        bool is_generated = ptoc_class_of(operand->op) == PTOC_CLASS_SOURCE && operand->op->kind != PTOC_OP_INPUT;
        if (!is_inner_use(&op->operands[i]) && !is_generated && is_matrix(operand->type))
            charge(f, value, is_column_major(operand) == is_transpose(op), TRANSPOSED_IN_MEMORY, operand->type);
        const ptoc_op *bias = op->kind == PTOC_OP_ADD ? ptoc_defined_by(operand, PTOC_OP_EXPAND) : NULL;
        if (bias && (ptoc_operand(bias, 0)->type->shape[last]->max > 1) !=
                        (ptoc_operand(bias, 0)->type->shape[last - 1]->max > 1))
            charge(f, value, ptoc_operand(bias, 0)->type->shape[last]->max > 1, AWKWARD_FOR_CUBE, value->type);
    }
    unsigned reduced = ptoc_is_reduction(op) ? op->axes >> (last - 1) : 0;
    if ((reduced == 1 || reduced == 2) && is_matrix(ptoc_operand(op, 0)->type))
        charge(f, value, reduced == 2, REDUCED_DOWN_COLUMNS, ptoc_operand(op, 0)->type);
    if (op->kind == PTOC_OP_MATMUL && !is_matrix(value->type))
        charge(f, value, value->type->shape[last]->max > 1, AWKWARD_FOR_CUBE, value->type);
}

static void charge_users(const folder *f, const ptoc_value *value)
{
    int last = value->type->rank - 1;
    ptoc_foreach_use (use, value) {
        const ptoc_op *user = use->user;
        if (is_inner_use(use) || !is_matrix(value->type))
            continue;
        if (user->kind != PTOC_OP_MATMUL) {
            bool moves_rows_last = user->kind == PTOC_OP_PERMUTE && user->order[last] == last - 1;
            charge(f, value, !moves_rows_last, TRANSPOSED_IN_MEMORY, value->type);
            continue;
        }
        bool is_swapped = is_transposed(f, ptoc_result(user));
        if ((use == user->operands) != is_swapped)
            charge(f, value, !is_swapped, TRANSPOSED_LEFT_OPERAND, value->type);
    }
}

/* Vector work alone is left as it is, since a nest follows the strides of its tensors whatever the order. */
static void decide(const folder *f, node *root)
{
    const ptoc_value *first = NULL;
    ptoc_foreach (member, &root->members) {

        first = !first && (*member)->op->kind == PTOC_OP_MATMUL ? *member : first;
        charge_operands(f, *member);
        charge_users(f, *member);
    }
    if (!first)
        return;
    int cost = 0;
    while (cost < COST_COUNT && root->costs[0][cost] == root->costs[1][cost])
        cost++;
    bool keeps_first = false;
    root_of(f, first, &keeps_first);
    root->is_transposed = cost < COST_COUNT ? root->costs[1][cost] < root->costs[0][cost] : keeps_first;
    root->is_decided = true;
}

/* Computes the transpose of the result from those of the operands. `simplify` cancels the pairs that this leaves. */
static ptoc_value *compute_transposed(ptoc_builder *b, ptoc_op *op, void *user)
{
    if (!is_transposed(user, ptoc_result(op)) || is_transpose(op))
        return NULL;
    ptoc_type swapped = *ptoc_result(op)->type;
    int last = swapped.rank - 1;
    swapped.shape[last] = swapped.shape[last - 1];
    swapped.shape[last - 1] = ptoc_result(op)->type->shape[last];
    ptoc_value *operands[3];
    for (int i = 0; i < op->operand_count; i++)
        operands[i] = ptoc_build_transpose(b, ptoc_operand(op, op->kind == PTOC_OP_MATMUL ? 1 - i : i));
    ptoc_value *result = ptoc_build_in_shape(b, op, operands, swapped.rank, swapped.shape);
    if ((op->axes >> last & 1) != (op->axes >> (last - 1) & 1))
        result->op->axes ^= 3U << (last - 1);
    return ptoc_build_transpose(b, result);
}

/* Marks the values that are in the order in which a matmul gave them. */
typedef struct {
    ptoc_map in_matmul_order;
    bool has_changed;
} sinker;

static bool is_in_matmul_order(const sinker *s, const ptoc_value *value)
{
    return ptoc_defined_by(value, PTOC_OP_MATMUL) || ptoc_map_get(&s->in_matmul_order, &value->id, sizeof value->id);
}

/* A permute that mixes a matmul's batch with its rows and columns moves after the vector work that follows. */
static ptoc_value *sink_permute(ptoc_builder *b, ptoc_op *op, void *user)
{
    sinker *s = user;
    const ptoc_op *permute = NULL;
    if (!follows_operands(op) || op->kind == PTOC_OP_PERMUTE || op->kind == PTOC_OP_RESHAPE)
        return NULL;
    for (int i = 0; i < op->operand_count && !permute; i++) {
        const ptoc_op *source = ptoc_defined_by(ptoc_operand(op, i), PTOC_OP_PERMUTE);
        if (is_in_matmul_order(s, ptoc_operand(op, i)))
            *ptoc_map_slot(b->module->scratch, &s->in_matmul_order, &ptoc_result(op)->id, sizeof(int)) = op;
        if (source && !is_transpose(source) && source->block == op->block &&
            is_in_matmul_order(s, ptoc_operand(source, 0)))
            permute = source;
    }
    if (!permute)
        return NULL;
    const ptoc_type *type = ptoc_result(op)->type;
    const ptoc_extent *shape[PTOC_MAX_RANK];
    int inverse[PTOC_MAX_RANK];
    unsigned axes = 0;
    for (int axis = 0; axis < type->rank; axis++) {
        inverse[permute->order[axis]] = axis;
        shape[permute->order[axis]] = type->shape[axis];
        axes |= (op->axes >> axis & 1) << permute->order[axis];
    }
    ptoc_value *operands[3];
    for (int i = 0; i < op->operand_count; i++)
        operands[i] = ptoc_build_permute(b, ptoc_operand(op, i), inverse);
    ptoc_value *result = ptoc_build_in_shape(b, op, operands, type->rank, shape);
    result->op->axes = axes;
    *ptoc_map_slot(b->module->scratch, &s->in_matmul_order, &result->id, sizeof result->id) = result;
    s->has_changed = true;
    return ptoc_build_permute(b, result, permute->order);
}

static bool run(ptoc_module *module, const ptoc_options *options)
{
    sinker sunk = {0};
    ptoc_rewrite_ops(module, sink_permute, &sunk);
    if (sunk.has_changed && !ptoc_pass_simplify.run(module, options))
        return false;

    ptoc_block *body = &module->graph->body;
    folder f = {module, ptoc_new_array(module->scratch, node, module->graph->value_count), module->graph->value_count};
    ptoc_walk_ops (op, body)
        for (int i = 0; i < op->operand_count; i++)
            if (is_inner_use(&op->operands[i]))
                connect(&f, ptoc_operand(op, i), ptoc_result(op), is_transpose(op));
    PTOC_ARRAY(node *) roots = {0};
    ptoc_walk_ops (op, body) {
        bool is_opposite = false;
        node *root =
            op->result_count == 1 && is_member(ptoc_result(op)) ? root_of(&f, ptoc_result(op), &is_opposite) : NULL;
        if (!root)
            continue;
        ptoc_push(module->scratch, &root->members, ptoc_result(op));
        if (root->members.count == root->size + 1)
            ptoc_push(module->scratch, &roots, root);
    }
    /* From the last on, since which operand of a matmul is the left one depends on the order of its result. */
    bool has_changed = false;
    for (int i = roots.count - 1; i >= 0; i--) {
        decide(&f, roots.items[i]);
        ptoc_foreach (member, &roots.items[i]->members)
            has_changed |= is_transposed(&f, *member) && !is_transpose((*member)->op);
    }
    if (!has_changed)
        return true;
    ptoc_rewrite_ops(module, compute_transposed, &f);
    return ptoc_pass_simplify.run(module, options);
}

const ptoc_pass ptoc_pass_fold_transposes = {
    .name = "fold-transposes",
    .summary = "Move transposes to where they cancel, or into the operands of matmuls",
    .level = PTOC_LEVEL_GRAPH,
    .run = run,
};
