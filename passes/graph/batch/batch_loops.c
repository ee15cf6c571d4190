/* Turns a loop whose iterations do not depend on each other into the computation on whole tensors, so that fusion and
 * tiling choose their own loops. Each carried value must be one of these:
 *
 * - collected: each iteration writes, and perhaps reads, only its own block along one axis;
 * - accumulated: each iteration adds terms to it, or to a fixed part of it, or takes a maximum or a minimum.
 *
 * A loop is kept if it spares a large intermediate value that fusion could not spare too. */
#include "passes/analysis/default_chip.h"
#include "passes/analysis/largest_point.h"
#include "passes/graph/axes.h"
#include "passes/graph/batch/join.h"
#include "passes/graph/shorthand.h"
#include "passes/passes.h"

typedef PTOC_ARRAY(const ptoc_use *) use_list;

typedef struct {
    ptoc_module *module;
    const ptoc_options *options;
    ptoc_chip chip;
} batcher;

/* How a carried value gets to the end of the body. */
typedef struct {
    use_list path;
    int axis;                  /* along which it is collected; -1 if it is accumulated */
    ptoc_op_kind reduction;    /* that accumulates it */
    const ptoc_op *write_back; /* the update, if only a part is accumulated */
    bool is_scanned;           /* others use its sum so far */
} state;

static int position_of(const ptoc_use *use)
{
    return (int)(use - use->user->operands);
}

static bool combines(const ptoc_use *use)
{
    ptoc_op_kind kind = use->user->kind;
    return kind == PTOC_OP_ADD || kind == PTOC_OP_MAXIMUM || kind == PTOC_OP_MINIMUM ||
           (kind == PTOC_OP_SUB && !position_of(use));
}

/* The one axis whose start depends on the loop's variable; else -1. */
static int moving_axis(const ptoc_op *loop, const ptoc_op *op)
{
    int found = -1, count = 0;
    for (int axis = 0; axis < ptoc_result(op)->type->rank; axis++)
        if (ptoc_mentions(op->starts[axis], loop->symbol)) {
            found = axis;
            count++;
        }
    return count == 1 ? found : -1;
}

static const ptoc_type *window_of(const ptoc_op *op)
{
    return op->kind == PTOC_OP_UPDATE ? ptoc_operand(op, 1)->type : ptoc_result(op)->type;
}

static bool have_same_block(const ptoc_op *a, const ptoc_op *b, int axis)
{
    return a->starts[axis] == b->starts[axis] && window_of(a)->shape[axis] == window_of(b)->shape[axis] &&
           (!a->steps || (a->kind == PTOC_OP_SLICE && a->steps[axis] == 1)) && !b->steps;
}

/* Follows a value back to `carried`, through updates of the same block as `model`, and inner loops that make only such.
 */
static bool follow_updates(ptoc_context *scratch, const ptoc_op *loop, const ptoc_value *value,
                           const ptoc_value *carried, const ptoc_op *model, state *found)
{
    while (value != carried) {
        const ptoc_op *op = ptoc_defining_op(value);
        if (!op || !ptoc_has_one_use(value) || op->block != carried->op->body)
            return false;
        bool passes = op->body ? ptoc_has_one_use(&op->carried[value->index]) &&
                                     ptoc_operand(op->body->last, value->index) != &op->carried[value->index] &&
                                     follow_updates(scratch, loop, ptoc_operand(op->body->last, value->index),
                                                    &op->carried[value->index], model, found)
                               : op->kind == PTOC_OP_UPDATE && moving_axis(loop, op) == found->axis &&
                                     have_same_block(op, model, found->axis);
        if (!passes)
            return false;
        ptoc_push(scratch, &found->path, &op->operands[value->index]);
        value = ptoc_operand(op, value->index);
    }
    return true;
}

static bool find_collection(ptoc_context *scratch, const ptoc_op *loop, int index, state *found)
{
    const ptoc_value *carried = &loop->carried[index], *next = ptoc_operand(loop->body->last, index), *value = next;
    while (ptoc_defined_by(value, PTOC_OP_LOOP) && ptoc_is_inside(value->op, loop))
        value = ptoc_operand(value->op->body->last, value->index);
    const ptoc_op *last = ptoc_defined_by(value, PTOC_OP_UPDATE);
    *found = (state){.axis = last ? moving_axis(loop, last) : -1};
    if (!last || found->axis < 0 || !follow_updates(scratch, loop, next, carried, last, found))
        return false;
    ptoc_foreach_use (use, carried)
        if (use != found->path.items[found->path.count - 1] &&
            !(use->user->kind == PTOC_OP_SLICE && have_same_block(use->user, last, found->axis)))
            return false;
    return true;
}

/* For a carried value of which a fixed part is read, changed and written back: that part. Else the value itself. */
static const ptoc_value *accumulated_part(const ptoc_op *loop, int index, state *found)
{
    const ptoc_value *carried = &loop->carried[index], *next = ptoc_operand(loop->body->last, index);
    const ptoc_op *update = ptoc_defined_by(next, PTOC_OP_UPDATE), *slice = NULL;
    int uses = 0;
    ptoc_foreach_use (use, carried) {
        slice = use->user->kind == PTOC_OP_SLICE ? use->user : slice;
        uses++;
    }
    if (!update || !slice || uses != 2 || ptoc_operand(update, 0) != carried || !ptoc_has_one_use(next))
        return carried;
    for (int axis = 0; axis < carried->type->rank; axis++)
        if (!have_same_block(slice, update, axis) || ptoc_mentions(slice->starts[axis], loop->symbol))
            return carried;
    found->write_back = update;
    return ptoc_result(slice);
}

static bool find_accumulation(ptoc_context *scratch, const ptoc_op *loop, int index, state *found)
{
    *found = (state){.axis = -1};
    const ptoc_value *value = accumulated_part(loop, index, found);
    const ptoc_value *end =
        found->write_back ? ptoc_operand(found->write_back, 1) : ptoc_operand(loop->body->last, index);
    int terms = 0;
    for (; value != end; value = ptoc_result(value->uses->user)) {
        const ptoc_use *use = value->uses;
        if (!ptoc_has_one_use(value) || use->user->block != loop->body)
            return false;
        if (combines(use)) {
            if (terms++ && found->reduction != ptoc_reduction_of(use->user->kind))
                return false;
            found->reduction = ptoc_reduction_of(use->user->kind);
        } else if (!ptoc_only_widens(use->user) && use->user->kind != PTOC_OP_RESHAPE) {
            return false;
        }
        ptoc_push(scratch, &found->path, use);
    }
    found->is_scanned = !ptoc_has_one_use(end);
    return terms && (!found->is_scanned || (found->reduction == PTOC_OP_SUM && !found->write_back));
}

/* Applies the ops of the path to `value`: to the sum of all terms, or for a scan to the stack of their running sums. */
static ptoc_value *accumulate(ptoc_joiner *j, const state *s, ptoc_value *value, bool scans)
{
    ptoc_builder *b = &j->b;
    ptoc_foreach (use, &s->path) {
        const ptoc_op *op = (*use)->user;
        const ptoc_type *type = scans ? ptoc_with_new_axis(ptoc_result(op)->type, 0, j->count) : ptoc_result(op)->type;
        ptoc_value *operands[] = {value, NULL};
        if (combines(*use)) {
            ptoc_family terms = &op->operands[1 - position_of(*use)].value;
            operands[1] = scans ? ptoc_join_stacked(j, terms) : ptoc_join_reduced(j, terms, s->reduction);
            if (!operands[1])
                return NULL;
            operands[1] = scans ? ptoc_build_cumsum(b, operands[1], 0) : operands[1];
        }
        bool adds_to_nothing =
            op->kind == PTOC_OP_ADD && (ptoc_is_constant_value(value, 0) || ptoc_defined_by(value, PTOC_OP_EMPTY));
        value = adds_to_nothing ? operands[1]
                : !combines(*use) && ptoc_is_constant_value(value, 0)
                    ? ptoc_build_constant(b, type, 0)
                    : ptoc_result(ptoc_build_like(b, op, operands, &type));
    }
    return value;
}

static ptoc_value *build_accumulated(ptoc_joiner *j, const state *s, ptoc_value *initial)
{
    ptoc_value *part = initial;
    if (s->write_back)
        part = ptoc_build_slice(&j->b, initial, s->write_back->starts, window_of(s->write_back)->shape, NULL);
    if (ptoc_is_constant_value(initial, 0))
        part = ptoc_build_constant(&j->b, part->type, 0);
    ptoc_value *total = accumulate(j, s, part, false);
    return total && s->write_back ? ptoc_build_update(&j->b, initial, total, s->write_back->starts) : total;
}

/* The shapes and the inner loops' bounds must be the same in all iterations. */
static bool is_regular(const ptoc_op *loop)
{
    ptoc_walk_ops (op, loop->body) {
        if (op->kind == PTOC_OP_LET || op->kind == PTOC_OP_READ || (op->body && op->is_independent) ||
            (op->body && (ptoc_mentions(op->extent, loop->symbol) || ptoc_mentions(op->limit, loop->symbol))))
            return false;
        for (int i = 0; i < op->result_count; i++)
            for (int axis = 0; axis < op->results[i].type->rank; axis++)
                if (ptoc_mentions(op->results[i].type->shape[axis], loop->symbol))
                    return false;
    }
    return !loop->is_independent && ptoc_sub(loop->limit, loop->extent)->max > 1;
}

static bool build_results(ptoc_joiner *j, const state *states, ptoc_value **results)
{
    const ptoc_op *loop = j->loop;
    for (int i = 0; i < loop->operand_count; i++)
        for (int k = 0; states[i].axis >= 0 && k < states[i].path.count; k++) {
            const ptoc_use *use = states[i].path.items[k];
            ptoc_set_collected(j, use->value, states[i].axis);
            ptoc_set_collected(j, &use->user->results[position_of(use)], states[i].axis);
        }

    for (int i = 0; i < loop->operand_count; i++) {
        if (!states[i].is_scanned)
            continue;
        ptoc_value *initial = ptoc_join_stacked(j, &loop->operands[i].value);
        ptoc_value *sums = initial ? accumulate(j, &states[i], initial, true) : NULL;
        if (!sums)
            return false;
        ptoc_set_running(j, ptoc_operand(loop->body->last, i), sums);
    }
    for (int i = 0; i < loop->operand_count; i++) {
        results[i] = states[i].axis < 0 ? build_accumulated(j, &states[i], ptoc_operand(loop, i))
                                        : ptoc_join_collected(j, ptoc_operand(loop->body->last, i));
        if (!results[i])
            return false;
    }
    return true;
}

typedef enum { IS_SMALL, NEEDS_FUSION, IS_TOO_LARGE } footprint;

/* In 32 bits, as intermediate values are. */
static double bytes_at(ptoc_sweep_point point, const ptoc_type *type)
{
    double bytes = sizeof(float);
    for (int axis = 0; axis < type->rank; axis++)
        bytes *= (double)ptoc_extent_at(point, type->shape[axis]);
    return bytes;
}

static const ptoc_value *under_views(const ptoc_value *value)
{
    while (!value->is_carried && ptoc_class_of(value->op) == PTOC_CLASS_VIEW)
        value = ptoc_operand(value->op, 0);
    return value;
}

/* Vector work stores nothing. A matmul's operands and result are stored unless they are fused, and others' always. */
static footprint footprint_of(const ptoc_op *op, ptoc_sweep_point point, double limit, bool *is_obstructed)
{
    footprint found = IS_SMALL;
    if (op->body)
        ptoc_foreach_op (inner, op->body)
            found = footprint_of(inner, point, limit, is_obstructed) != IS_SMALL ? IS_TOO_LARGE : found;
    bool is_large = op->result_count && bytes_at(point, ptoc_result(op)->type) > limit;
    for (int i = 0; i < op->operand_count; i++)
        is_large |= bytes_at(point, under_views(ptoc_operand(op, i))->type) > limit;
    if (!is_large || ptoc_class_of(op) <= PTOC_CLASS_VIEW || (ptoc_is_reduction(op) && op->kind != PTOC_OP_ARGMAX))
        return found;
    *is_obstructed |= op->kind != PTOC_OP_MATMUL;
    if (op->kind == PTOC_OP_ARGMAX || op->kind == PTOC_OP_CUMSUM || op->kind == PTOC_OP_TAKE)
        return found;
    return op->kind == PTOC_OP_MATMUL ? NEEDS_FUSION : IS_TOO_LARGE;
}

/* A value is large if it has more elements than L2 and the kernel's arguments hold together. */
static footprint footprint_of_join(batcher *context, const ptoc_joiner *j)
{
    ptoc_module *module = context->module;

    const ptoc_sweep_point points[] = {ptoc_largest_point(module), {module, PTOC_TOP_OF_RANGES}};
    footprint worst = IS_SMALL;
    bool is_obstructed = context->options->no_fusion;
    for (int i = 0; i < PTOC_COUNT(points); i++) {
        double limit = (double)ptoc_default_chip(module->context, &context->chip)->l2_bytes;
        ptoc_foreach (tensor, &module->tensors)
            limit += bytes_at(points[i], (*tensor)->type);
        ptoc_foreach_joined_op(op, j)
        {
            footprint found = footprint_of(op, points[i], limit, &is_obstructed);
            worst = found > worst ? found : worst;
        }
    }
    return worst == NEEDS_FUSION && is_obstructed ? IS_TOO_LARGE : worst;
}

/* Whether a value only passes through updates, sums and inner loops that do the same, on its way to the body's end. */
static bool only_passes(const ptoc_value *value)
{
    while (ptoc_has_one_use(value) && value->uses->user->kind != PTOC_OP_YIELD) {
        const ptoc_use *use = value->uses;
        const ptoc_op *user = use->user;
        if (user->body
                ? !only_passes(&user->carried[position_of(use)])
                : !combines(use) && !ptoc_only_widens(user) && (user->kind != PTOC_OP_UPDATE || position_of(use)))
            return false;
        value = &user->results[user->body ? position_of(use) : 0];
    }
    return ptoc_has_one_use(value);
}

/* Fusion works only outside loops. */
static bool will_be_at_top(const ptoc_op *loop)
{
    for (const ptoc_op *outer = loop->block->owner; outer; outer = outer->block->owner) {
        for (int i = 0; i < outer->operand_count; i++)
            if (!only_passes(&outer->carried[i]))
                return false;
        if (!is_regular(outer))
            return false;
    }
    return true;
}

/* Without --fuse, fusion works only within a stage. `decompose` does not cut a loop, and then inlines one that has a
 * single iteration. */
static void keep_in_one_stage(ptoc_joiner *j, ptoc_value **results)
{
    ptoc_context *context = j->b.module->context;
    int count = j->loop->operand_count;
    ptoc_op *first = j->mark ? j->mark->next : j->b.block->first, *end = j->b.before->previous;
    ptoc_value **initial = ptoc_new_array(j->b.module->scratch, ptoc_value *, count);
    for (int i = 0; i < count; i++)
        initial[i] = ptoc_build_empty(&j->b, results[i]->type);
    ptoc_op *once = ptoc_build_loop(&j->b, ptoc_new_symbol(context, "once", 0, 0, 1), ptoc_int(context, 0),
                                    ptoc_int(context, 1), count, initial);
    ptoc_builder inside = ptoc_builder_at_end(j->b.module, once->body);
    for (ptoc_op *op = first, *next = NULL; inside.block->last != end; op = next) {
        next = op->next;
        ptoc_move_op(&inside, op);
    }
    ptoc_build_yield(&inside, count, results);
    for (int i = 0; i < count; i++)
        results[i] = &once->results[i];
}

static bool batch_loop(batcher *context, ptoc_op *loop)
{
    ptoc_module *module = context->module;
    int count = loop->operand_count;
    state *states = ptoc_new_array(module->scratch, state, count);
    for (int i = 0; i < count; i++)
        if (!find_collection(module->scratch, loop, i, &states[i]) &&
            (loop->is_parallel || !find_accumulation(module->scratch, loop, i, &states[i])))
            return false;
    if (!is_regular(loop))
        return false;
    ptoc_value **results = ptoc_new_array(module->scratch, ptoc_value *, count),
               **ends = ptoc_new_array(module->scratch, ptoc_value *, count);
    int scans = 0;
    for (int i = 0; i < count; i++)
        if (states[i].is_scanned)
            ends[scans++] = ptoc_operand(loop->body->last, i);
    ptoc_joiner j = ptoc_joiner_of_loop(module, loop, scans, ends);
    bool is_built = build_results(&j, states, results);
    ptoc_end_join(&j, is_built ? count : 0, results);
    footprint size = is_built && ptoc_join_is_sound(&j) ? footprint_of_join(context, &j) : IS_TOO_LARGE;
    if (size == IS_TOO_LARGE || (size == NEEDS_FUSION && !will_be_at_top(loop))) {
        ptoc_end_join(&j, 0, NULL);
        return false;
    }
    if (size == NEEDS_FUSION && !loop->block->owner && !loop->stage)
        keep_in_one_stage(&j, results);
    for (int i = 0; i < count; i++) {
        results[i]->name = results[i]->name ? results[i]->name : loop->results[i].name;
        ptoc_replace_uses(&loop->results[i], results[i]);
    }
    ptoc_erase_op(loop);
    return true;
}

/* Tries the loops that lie `depth` loops deep in the block. */
static bool batch_at_depth(batcher *context, ptoc_block *block, int depth)
{
    bool has_changed = false;
    ptoc_foreach_op_safe (op, block)
        if (op->body)
            has_changed |= depth ? batch_at_depth(context, op->body, depth - 1) : batch_loop(context, op);
    return has_changed;
}

static int depth_of(const ptoc_block *block)
{
    int deepest = 0;
    ptoc_foreach_op (op, block) {
        int depth = op->body ? 1 + depth_of(op->body) : 0;
        deepest = depth > deepest ? depth : deepest;
    }
    return deepest;
}

static bool run(ptoc_module *module, const ptoc_options *options)
{
    batcher context = {module, options};
    for (int depth = depth_of(&module->graph->body) - 1; depth >= 0; depth--)
        if (batch_at_depth(&context, &module->graph->body, depth) && !ptoc_pass_simplify.run(module, options))
            return false;
    return true;
}

const ptoc_pass ptoc_pass_batch_loops = {
    .name = "batch-loops",
    .summary = "Turn loops of independent iterations into work on whole tensors",
    .level = PTOC_LEVEL_GRAPH,
    .run = run,
};
