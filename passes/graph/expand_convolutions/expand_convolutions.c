/* Writes each convolution with windows, so that no later pass knows it. */
#include "passes/analysis/default_chip.h"
#include "passes/graph/expand_convolutions/convolutions.h"
#include "passes/passes.h"

typedef struct {
    ptoc_chip chip;
    ptoc_map results; /* the ids of the views that show a convolution's matmul, or elementwise work on it */
    bool has_changed;
} expander;

static ptoc_value *expand(ptoc_builder *b, ptoc_op *op, void *user)
{
    expander *e = user;
    if (op->kind != PTOC_OP_CONVOLUTION)
        return ptoc_follow_matmul(b, op, &e->results);
    e->has_changed = true;
    if (ptoc_equals_int(ptoc_operand(op, 1)->type->shape[1], 1) && !ptoc_equals_int(op->extent, 1))
        return ptoc_expand_depthwise(b, op);
    ptoc_value *result = ptoc_expand_to_matmul(b, op, ptoc_default_chip(b->module->context, &e->chip));
    ptoc_note_views(b->module, result, &e->results);
    return result;
}

static bool run(ptoc_module *module, const ptoc_options *options)
{
    expander e = {0};
    ptoc_rewrite_ops(module, expand, &e);
    return !e.has_changed || ptoc_pass_simplify.run(module, options);
}

const ptoc_pass ptoc_pass_expand_convolutions = {
    .name = "expand-convolutions",
    .summary = "Write convolutions as matmuls of windows, or as products and sums if they are depthwise",
    .level = PTOC_LEVEL_GRAPH,
    .run = run,
};
