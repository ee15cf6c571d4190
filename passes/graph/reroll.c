/* Makes a loop of small layers that were written out one after another, where one kernel is faster than their launches.
 * `unroll` decides by the same estimate, so both spellings end in one form.
 *
 * Layers are a run of ops that repeats with some period. They may differ only in where they slice their weights. */
#include "passes/analysis/default_chip.h"
#include "passes/analysis/graph_query.h"
#include "passes/analysis/loop_work.h"
#include "passes/passes.h"

enum { MAX_MATMULS = 8 }; /* in a layer; it keeps the search linear */

typedef struct {
    ptoc_module *module;
    ptoc_chip chip;
    /* The ops that are not leaves. A leaf is a source, or a view or a widening of a leaf, which layers may share. */
    PTOC_ARRAY(ptoc_op *) ops;
    ptoc_map positions; /* by value id: its op's entry in `ops` */
    bool is_single_launch;
} roller;

typedef struct {
    int first, period, count;
} layers;

enum { IS_LEAF = -1 };

static int position_of(const roller *r, const ptoc_value *value)
{
    const int *position = ptoc_map_get(&r->positions, &value->id, sizeof value->id);
    return position ? *position : IS_LEAF;
}

/* But for their operands and their starts. */
static bool are_alike(const ptoc_op *a, const ptoc_op *b)
{
    if (a->kind != b->kind || a->result_count != 1 || ptoc_class_of(a) == PTOC_CLASS_STRUCTURE)
        return false;
    const ptoc_type *type = ptoc_result(a)->type;
    return type == ptoc_result(b)->type && a->stage == b->stage && ptoc_are_alike(a, b) &&
           ptoc_same_items(a->steps, b->steps, type->rank, sizeof *a->steps);
}

static const ptoc_extent *start_in_layer(const ptoc_op *first, const ptoc_op *second, int axis,
                                         const ptoc_extent *layer)
{
    return ptoc_add(first->starts[axis], ptoc_mul(ptoc_sub(second->starts[axis], first->starts[axis]), layer));
}

/* Whether an op of this layer goes on as those of the first two began. */
static bool continues(const ptoc_op *first, const ptoc_op *second, const ptoc_op *op, int layer)
{
    if (!are_alike(first, second) || !are_alike(first, op))
        return false;
    for (int axis = 0; op->starts && axis < ptoc_result(op)->type->rank; axis++)
        if (op->starts[axis] != start_in_layer(first, second, axis, ptoc_int(op->starts[axis]->context, layer)))
            return false;
    return true;
}

static bool leaf_continues(const roller *r, const ptoc_value *first, const ptoc_value *second, const ptoc_value *value,
                           int layer)
{
    if (first == second)
        return value == first;
    bool are_leaves =
        position_of(r, first) == IS_LEAF && position_of(r, second) == IS_LEAF && position_of(r, value) == IS_LEAF;
    return are_leaves && continues(first->op, second->op, value->op, layer) && value->op->operand_count == 1 &&
           leaf_continues(r, ptoc_operand(first->op, 0), ptoc_operand(second->op, 0), ptoc_operand(value->op, 0),
                          layer);
}

static ptoc_op *op_at(const roller *r, layers l, int layer, int index)
{
    return r->ops.items[l.first + layer * l.period + index];
}

/* Finds the first layer's operands that stand for the results of a layer before it. False if the layers differ. */
static bool match_layers(const roller *r, layers l, ptoc_value **initial)
{
    for (int index = 0; index < l.period; index++) {
        const ptoc_op *first = op_at(r, l, 0, index), *second = op_at(r, l, 1, index);
        for (int layer = 1; layer < l.count; layer++)
            if (!continues(first, second, op_at(r, l, layer, index), layer))
                return false;
        for (int i = 0; i < first->operand_count; i++) {
            ptoc_value *of_first = ptoc_operand(first, i), *of_second = ptoc_operand(second, i);
            int source = position_of(r, of_second) - l.first;
            for (int layer = 0; layer < l.count; layer++) {
                const ptoc_value *operand = ptoc_operand(op_at(r, l, layer, index), i);
                int expected = source + (layer - 1) * l.period;
                if (source < 0     ? !leaf_continues(r, of_first, of_second, operand, layer)
                    : expected < 0 ? position_of(r, operand) >= l.first || operand->type != of_second->type
                                   : position_of(r, operand) != l.first + expected)
                    return false;
            }
            if (source >= 0 && source < l.period) {
                if (initial[source] && initial[source] != of_first)
                    return false;
                initial[source] = of_first;
            }
        }
    }
    return true;
}

/* Only what the last layer would hand to a next one may be used afterwards. */
static bool is_closed(const roller *r, layers l, ptoc_value *const *initial)
{
    int end = l.first + l.count * l.period;
    for (int at = l.first; at < end; at++) {
        if (at >= end - l.period && initial[at - (end - l.period)])
            continue;
        ptoc_foreach_use (use, ptoc_result(r->ops.items[at]))
            if (use->user->block->owner || !use->user->result_count || position_of(r, ptoc_result(use->user)) >= end ||
                position_of(r, ptoc_result(use->user)) == IS_LEAF)
                return false;
    }
    return true;
}

static ptoc_value *build_moving(ptoc_builder *b, const ptoc_op *first, const ptoc_op *second,
                                ptoc_value *const *operands)
{
    ptoc_context *context = b->module->context;
    ptoc_op *copy = ptoc_build_like(b, first, operands, &ptoc_result(first)->type);
    int rank = ptoc_result(first)->type->rank;
    const ptoc_extent **starts = first->starts ? ptoc_new_array(context, const ptoc_extent *, rank + 1) : NULL;
    for (int axis = 0; starts && axis < rank; axis++)
        starts[axis] = start_in_layer(first, second, axis, ptoc_of(context, b->block->owner->symbol));
    copy->starts = starts;
    return ptoc_result(copy);
}

/* Shared leaves are built again too, as they would be in a loop that the user wrote. */
static ptoc_value *build_leaf(const roller *r, ptoc_builder *b, ptoc_value *first, const ptoc_value *second)
{
    if (position_of(r, first) != IS_LEAF || first->op->kind == PTOC_OP_INPUT ||
        (first == second && first->op->operand_count > 1))
        return first;
    ptoc_value *operand =
        first->op->operand_count ? build_leaf(r, b, ptoc_operand(first->op, 0), ptoc_operand(second->op, 0)) : NULL;
    return build_moving(b, first->op, second->op, &operand);
}

static ptoc_op *build_loop(const roller *r, layers l, ptoc_value *const *initial)
{
    ptoc_context *context = r->module->context, *scratch = r->module->scratch;
    ptoc_value **values = ptoc_new_array(scratch, ptoc_value *, l.period),
               **copies = ptoc_new_array(scratch, ptoc_value *, l.period);
    int *carried_as = ptoc_new_array(scratch, int, l.period), count = 0;
    for (int index = 0; index < l.period; index++)
        if (initial[index])
            values[carried_as[index] = count++] = initial[index];
    ptoc_builder b = ptoc_builder_before(r->module, op_at(r, l, l.count - 1, l.period - 1));
    b.location = op_at(r, l, 0, 0)->location;
    const ptoc_symbol *layer = ptoc_new_symbol(context, "layer", 0, l.count - 1, 1);
    ptoc_op *loop = ptoc_build_loop(&b, layer, ptoc_int(context, 0), ptoc_int(context, l.count), count, values);
    b = ptoc_builder_at_end(r->module, loop->body);
    for (int index = 0; index < l.period; index++) {
        const ptoc_op *first = op_at(r, l, 0, index), *second = op_at(r, l, 1, index);
        ptoc_value **operands = ptoc_new_array(scratch, ptoc_value *, first->operand_count);
        for (int i = 0; i < first->operand_count; i++) {
            int source = position_of(r, ptoc_operand(second, i)) - l.first;
            operands[i] = source < 0          ? build_leaf(r, &b, ptoc_operand(first, i), ptoc_operand(second, i))
                          : source < l.period ? &loop->carried[carried_as[source]]
                                              : copies[source - l.period];
        }
        copies[index] = build_moving(&b, first, second, operands);
        if (initial[index]) {
            values[carried_as[index]] = copies[index];
            loop->carried[carried_as[index]].name = loop->results[carried_as[index]].name = copies[index]->name;
        }
    }
    ptoc_build_yield(&b, count, values);
    return loop;
}

static bool try_rolling(roller *r, layers l)
{
    ptoc_value **initial = ptoc_new_array(r->module->scratch, ptoc_value *, l.period);
    if (!match_layers(r, l, initial) || !is_closed(r, l, initial))
        return false;
    ptoc_op *loop = build_loop(r, l, initial);
    if (!loop->operand_count || ptoc_iteration_fills_chip(r->module, ptoc_default_chip(r->module->context, &r->chip),
                                                          loop, r->is_single_launch)) {
        ptoc_erase_op(loop);
        return false;
    }
    for (int index = 0, count = 0; index < l.period; index++) {
        if (!initial[index])
            continue;
        const ptoc_value *last = ptoc_result(op_at(r, l, l.count - 1, index));
        ptoc_value *result = &loop->results[count++];
        *ptoc_map_slot(r->module->scratch, &r->positions, &result->id, sizeof result->id) =
            ptoc_map_get(&r->positions, &last->id, sizeof last->id);
        for (ptoc_use *use = last->uses, *next = NULL; use; use = next) {
            next = use->next;
            int at =
                use->user->result_count && !use->user->block->owner ? position_of(r, ptoc_result(use->user)) : IS_LEAF;
            if (at == IS_LEAF || at >= l.first + l.count * l.period)
                ptoc_set_operand(use->user, (int)(use - use->user->operands), result);
        }
    }
    return true;
}

static bool repeats(const roller *r, int at, int period)
{
    return at + period < r->ops.count && are_alike(r->ops.items[at], r->ops.items[at + period]);
}

/* Tries the runs through a matmul that reach no further back than `free_from`. Gives where to go on. */
static int roll_around(roller *r, int matmul, int free_from, bool *has_changed)
{
    int reached = matmul + 1;
    for (int next = matmul + 1, tried = 0; next < r->ops.count && tried < MAX_MATMULS; next++) {
        if (r->ops.items[next]->kind != PTOC_OP_MATMUL)
            continue;
        tried++;
        int period = next - matmul, first = matmul, end = matmul;
        while (repeats(r, end, period))
            end++;
        while (end > matmul && first > free_from && repeats(r, first - 1, period))
            first--;
        int count = (end - first) / period + 1, spare = (end - first) % period;
        if (count < 2)
            continue;
        /* What comes before or after the layers may happen to look like a part of one. */
        if (try_rolling(r, (layers){first, period, count})) {
            *has_changed = true;
            return first + period * count;
        }
        if (spare && try_rolling(r, (layers){first + spare, period, count})) {
            *has_changed = true;
            return end + period;
        }
        reached = end > reached ? end : reached;
    }
    return reached;
}

static void list_ops(roller *r)
{
    ptoc_context *scratch = r->module->scratch;
    ptoc_map generated = {0}; /* from constants and indices alone, as a mask is */
    ptoc_foreach_op (op, &r->module->graph->body) {
        bool is_generated = ptoc_class_of(op) <= PTOC_CLASS_VIEW && op->kind != PTOC_OP_INPUT;
        for (int i = 0; i < op->operand_count; i++)
            is_generated &= ptoc_map_get(&generated, &ptoc_operand(op, i)->id, sizeof(int)) != NULL;
        if (is_generated)
            *ptoc_map_slot(scratch, &generated, &ptoc_result(op)->id, sizeof(int)) = op;
        bool only_shows = ptoc_class_of(op) == PTOC_CLASS_VIEW || ptoc_only_widens(op);
        if (is_generated || op->kind == PTOC_OP_INPUT || (only_shows && position_of(r, ptoc_operand(op, 0)) == IS_LEAF))
            continue;
        int *position = ptoc_new(scratch, int);
        *position = r->ops.count;
        ptoc_push(scratch, &r->ops, op);
        for (int i = 0; i < op->result_count; i++)
            *ptoc_map_slot(scratch, &r->positions, &op->results[i].id, sizeof(int)) = position;
    }
}

static bool run(ptoc_module *module, const ptoc_options *options)
{
    roller r = {module, .is_single_launch = options->single_launch};
    list_ops(&r);
    bool has_changed = false;
    for (int at = 0, free_from = 0; at < r.ops.count;) {
        if (r.ops.items[at]->kind == PTOC_OP_MATMUL)
            free_from = at = roll_around(&r, at, free_from, &has_changed);
        else
            at++;
    }
    return !has_changed || ptoc_pass_simplify.run(module, options);
}

const ptoc_pass ptoc_pass_reroll = {
    .name = "reroll",
    .summary = "Make a loop of small, equal layers that were written out",
    .level = PTOC_LEVEL_GRAPH,
    .run = run,
};
