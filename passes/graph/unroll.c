/* Unrolls a sequential loop with a constant trip count where that is faster than running it as one kernel: if each
 * iteration can fill the chip, as a model's layer does, or if all of them together make one small vector nest.
 *
 * A loop of such large iterations that cannot be unrolled runs on the host instead. */
#include "passes/analysis/default_chip.h"
#include "passes/analysis/graph_query.h"
#include "passes/analysis/loop_work.h"
#include "passes/graph/inline_loop.h"
#include "passes/passes.h"

enum {
    MAX_ITERATIONS = 128,  /* these two bound the compile time */
    MAX_NEW_OPS = 1 << 15, /* for the whole program */
    MAX_NEST_OPS = 128,    /* a nest of this size is not yet cut in two, */
    MAX_NEST_SWEEPS = 8,   /* nor is one with so many reductions in a row */
};

typedef struct {
    ptoc_module *module;
    ptoc_chip chip;
    int64_t ops_left;
    bool is_single_launch;
} unroller;

static bool becomes_one_nest(const ptoc_op *loop, int64_t iterations)
{
    const ptoc_op *reduction = NULL;
    int64_t ops = 0, reductions = 0;
    for (const ptoc_op *op = loop->body->first; op->next; op = op->next) {
        if (ptoc_is_reduction(op)) {
            if (reduction &&
                (op->axes != reduction->axes || ptoc_operand(op, 0)->type != ptoc_operand(reduction, 0)->type))
                return false;
            reduction = op;
            reductions++;
        } else if (ptoc_class_of(op) > PTOC_CLASS_VIEW) {
            return false;
        }
        ops += ptoc_class_of(op) != PTOC_CLASS_SOURCE;
    }
    return ops * iterations <= MAX_NEST_OPS && reductions * iterations <= MAX_NEST_SWEEPS;
}

static bool fills_chip(unroller *u, const ptoc_op *loop)
{
    return ptoc_iteration_fills_chip(u->module, ptoc_default_chip(u->module->context, &u->chip), loop,
                                     u->is_single_launch);
}

static bool try_unrolling(unroller *u, ptoc_op *loop)
{
    int64_t iterations = ptoc_inlinable_iterations(loop), ops = 0;
    if (iterations < 2 || iterations > MAX_ITERATIONS || loop->is_independent || loop->is_parallel)
        return false;
    ptoc_walk_ops (op, loop->body)
        ops += iterations;
    if (ops > u->ops_left)
        return false;
    if (!becomes_one_nest(loop, iterations) && !fills_chip(u, loop))
        return false;
    u->ops_left -= ops;
    ptoc_inline_loop(u->module, loop);
    return true;
}

/* The host reads no tensor. */
static bool has_ragged_sizes(const ptoc_block *block, bool looks_into_loops)
{
    ptoc_walk_ops (op, block)
        if (ptoc_defines_size(op) && (looks_into_loops || op->block == block))
            return true;
    return false;
}

/* Whether each user rounds the value to its type. */
static bool is_only_rounded(const ptoc_value *value)
{
    ptoc_foreach_use (use, value) {
        const ptoc_op *user = use->user;
        if (!ptoc_is_product(user) && user->kind != PTOC_OP_OUTPUT &&
            !(ptoc_class_of(user) == PTOC_CLASS_VIEW && is_only_rounded(ptoc_result(user))))
            return false;
    }
    return true;
}

/* A 16-bit state that only matmuls read can go straight from one to the next. If what follows the loop needs it in f32,
 * only the last iteration should pay for that. */
static bool is_wider_at_the_end(const ptoc_op *loop)
{
    for (int i = 0; i < loop->operand_count; i++)
        if (ptoc_is_narrow_float(loop->carried[i].type->dtype) && loop->carried[i].uses &&
            is_only_rounded(&loop->carried[i]) && !is_only_rounded(&loop->results[i]))
            return true;
    return false;
}

static bool try_moving_to_host(unroller *u, ptoc_op *loop)
{
    if (loop->is_independent || loop->is_parallel || has_ragged_sizes(loop->block, false) ||
        has_ragged_sizes(loop->body, true))
        return false;
    if (!fills_chip(u, loop))
        return false;
    loop->is_on_host = true;
    if (ptoc_always_le(ptoc_add_int(loop->extent, 1), loop->limit) && is_wider_at_the_end(loop))
        ptoc_peel_last_iteration(u->module, loop);
    return true;
}

/* Offers `change` each loop that is not within a kernel. */
static bool change_loops(unroller *u, ptoc_block *block, bool (*change)(unroller *u, ptoc_op *loop))
{
    bool has_changed = false;
    ptoc_foreach_op_safe (op, block)
        if (op->body)
            has_changed |= op->is_on_host ? change_loops(u, op->body, change) : change(u, op);
    return has_changed;
}

static bool run(ptoc_module *module, const ptoc_options *options)
{
    unroller u = {.module = module, .ops_left = MAX_NEW_OPS, .is_single_launch = options->single_launch};
    /* Each round brings the next level of nested loops to the top, where one may now be batched. */
    for (;;) {
        ptoc_block *body = &module->graph->body;
        if (!change_loops(&u, body, try_unrolling) && !change_loops(&u, body, try_moving_to_host))
            return true;
        if (!ptoc_pass_simplify.run(module, options) || !ptoc_pass_batch_loops.run(module, options))
            return false;
    }
}

const ptoc_pass ptoc_pass_unroll = {
    .name = "unroll",
    .summary = "Unroll loops of large iterations or move them to the host, and unroll those that make one vector nest",
    .level = PTOC_LEVEL_GRAPH,
    .run = run,
};
