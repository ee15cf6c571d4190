/* Decides how the loops run that only the device can plan: parallel ones, and those with sizes read from tensors.
 *
 * In a shared loop all cores go through every iteration, and share the work of each op. That balances ragged work
 * however it is distributed over the iterations. Otherwise one group of cores runs a whole iteration. */
#include "ir/expr/sizes.h"
#include "passes/analysis/default_chip.h"
#include "passes/analysis/graph_query.h"
#include "passes/analysis/largest_point.h"
#include "passes/analysis/loop_work.h"
#include "passes/graph/scalar_masks.h"
#include "passes/passes.h"

typedef struct {
    ptoc_module *module;
    ptoc_chip chip;
    bool has_shared;
} sharer;

static ptoc_use *use_of_source(ptoc_op *read)
{
    ptoc_use *use = read->operands;
    while (!use->value->is_carried && ptoc_class_of(use->value->op) == PTOC_CLASS_VIEW &&
           use->value->op->block == read->block)
        use = use->value->op->operands;
    return use;
}

static bool is_made_in(const ptoc_value *value, const ptoc_op *loop)
{
    while (!value->is_carried && ptoc_class_of(value->op) == PTOC_CLASS_VIEW)
        value = ptoc_operand(value->op, 0);
    return value->is_carried ? value->op == loop || ptoc_is_inside(value->op, loop) : ptoc_is_inside(value->op, loop);
}

/* No other iteration of a parallel loop writes what this one reads, so that is still as it was before the loop. */
static void read_before_parallel_loops(ptoc_op *read)
{
    ptoc_use *use = use_of_source(read);
    while (use->value->is_carried && use->value->op->is_parallel &&
           (use->user == read || ptoc_has_one_use(ptoc_result(use->user))))
        ptoc_set_operand(use->user, 0, ptoc_operand(use->value->op, use->value->index));
}

typedef struct {
    const ptoc_op *op;
    bool is_mentioned;
} mention;

static void note_mention(const ptoc_extent *extent, void *user)
{
    mention *m = user;
    m->is_mentioned |= ptoc_mentions(extent, m->op->symbol);
}

static bool must_follow(const ptoc_op *op, const ptoc_op *earlier)
{
    mention m = {earlier, earlier->stage != op->stage};
    if (ptoc_defines_size(earlier))
        ptoc_visit_extents(op, note_mention, &m);
    for (int i = 0; i < op->operand_count; i++)
        m.is_mentioned |= !ptoc_operand(op, i)->is_carried && ptoc_operand(op, i)->op == earlier;
    return m.is_mentioned;
}

/* Sizes are defined as early as they can be, so that they do not stand between ops that could be fused. */
static void hoist(ptoc_module *module, ptoc_op *op)
{
    const ptoc_op *source = op->operand_count ? ptoc_defining_op(ptoc_operand(op, 0)) : NULL;
    if (source && source->block == op->block && ptoc_class_of(source) == PTOC_CLASS_VIEW)
        hoist(module, ptoc_operand(op, 0)->op);
    ptoc_op *first = op;
    while (first->previous && !must_follow(op, first->previous) &&
           !(ptoc_defines_size(op) && ptoc_defines_size(first->previous)))
        first = first->previous;
    if (first == op)
        return;
    ptoc_builder b = ptoc_builder_before(module, first);
    ptoc_move_op(&b, op);
}

static bool reads_what_it_computes(const ptoc_op *loop)
{
    ptoc_walk_ops (op, loop->body)
        if (op->kind == PTOC_OP_READ && is_made_in(ptoc_operand(op, 0), loop))
            return true;
    return false;
}

/* Whether every value of an iteration is small, whatever the data, and all inner loops are equally long. */
static bool is_small_and_even(const sharer *s, const ptoc_op *loop)
{
    double room = (double)ptoc_usable_bytes(&s->chip, PTOC_UB) * s->chip.vectors_per_group / sizeof(float);
    ptoc_sweep_point point = ptoc_largest_point(s->module);
    ptoc_walk_ops (op, loop->body) {
        const ptoc_value *made = op->kind == PTOC_OP_UPDATE    ? ptoc_operand(op, 1)
                                 : op->kind == PTOC_OP_SCATTER ? ptoc_operand(op, 2)
                                 : op->body || !op->result_count || ptoc_class_of(op) == PTOC_CLASS_VIEW
                                     ? NULL
                                     : ptoc_result(op);
        made = ptoc_is_reduction(op) ? ptoc_operand(op, 0) : made;
        double elements = 1;
        for (int axis = 0; made && axis < made->type->rank; axis++)
            elements *= (double)ptoc_extent_at(point, ptoc_bound_over_dims(s->module, made->type->shape[axis]));
        if (elements > room || (op->body && ptoc_is_ragged(op->limit)))
            return false;
    }
    return true;
}

/* Each group that ran iterations of its own would need room for the longest. */
static bool may_have_long_products(const ptoc_op *loop)
{
    const double most_elements = 1 << 22;
    ptoc_foreach_op (op, loop->body) {
        const ptoc_type *type = op->kind == PTOC_OP_MATMUL ? ptoc_result(op)->type : NULL;
        double elements = 1;
        bool is_ragged = false;
        for (int axis = 0; type && axis < type->rank; axis++) {
            elements *= (double)type->shape[axis]->max;
            is_ragged |= ptoc_is_ragged(type->shape[axis]) && type->shape[axis]->max > 1 << 10;
        }
        if (is_ragged && elements > most_elements)
            return true;
    }
    return false;
}

static bool needs_the_device(const ptoc_op *loop)
{
    bool does = ptoc_is_ragged(loop->extent) || ptoc_is_ragged(loop->limit);
    ptoc_walk_ops (op, loop->body)
        does |= ptoc_defines_size(op);
    ptoc_foreach_op (op, loop->block)
        does |= ptoc_defines_size(op);
    return does || (loop->block->owner && loop->block->owner->is_shared);
}

static bool holds_parallel_loop(const ptoc_op *loop)
{
    ptoc_foreach_op (op, loop->body)
        if (op->body && (op->is_parallel || holds_parallel_loop(op)))
            return true;
    return false;
}

static void share_block(sharer *s, ptoc_block *block)
{
    enum { FEWEST_ROUNDS = 2 };
    ptoc_foreach_op (op, block) {
        if (!op->body || op->is_independent || op->is_shared)
            continue;
        const ptoc_chip *chip = ptoc_default_chip(s->module->context, &s->chip);
        int64_t iterations = ptoc_extent_at(ptoc_largest_point(s->module), ptoc_sub(op->limit, op->extent));
        if (reads_what_it_computes(op)) {
            /* All cores wait for the size, so the iterations follow each other. */
            op->is_shared = true;
            op->is_parallel = false;
        } else if (op->is_parallel) {
            op->is_shared = iterations < (int64_t)FEWEST_ROUNDS * chip->groups || !is_small_and_even(s, op);
        } else if (!op->is_on_host) {
            op->is_shared = holds_parallel_loop(op) || may_have_long_products(op) ||
                            (needs_the_device(op) && ptoc_iteration_fills_chip(s->module, chip, op, false));
        }
        if (op->is_shared)
            ptoc_read_offsets_of_masks(s->module, op);
        s->has_shared |= op->is_shared;
        if (op->is_on_host || (op->is_shared && !op->is_parallel))
            share_block(s, op->body);
    }
}

static void hoist_sizes(ptoc_module *module, ptoc_block *block)
{
    ptoc_foreach_op_safe (op, block) {
        if (op->body)
            hoist_sizes(module, op->body);
        if (op->kind == PTOC_OP_READ)
            read_before_parallel_loops(op);
        if (ptoc_defines_size(op))
            hoist(module, op);
    }
}

static bool run(ptoc_module *module, const ptoc_options *options)
{
    sharer s = {module};
    hoist_sizes(module, &module->graph->body);
    share_block(&s, &module->graph->body);
    if (!s.has_shared)
        return true;
    bool is_done = ptoc_pass_simplify.run(module, options);
    hoist_sizes(module, &module->graph->body);
    return is_done;
}

const ptoc_pass ptoc_pass_share_loops = {
    .name = "share-loops",
    .summary = "Have all cores share the work of parallel loops, and of large iterations with ragged sizes",
    .level = PTOC_LEVEL_GRAPH,
    .run = run,
};
