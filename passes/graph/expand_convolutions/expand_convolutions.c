/* Writes each convolution with windows, so that no later pass knows it. */
#include "passes/graph/expand_convolutions/convolutions.h"
#include "passes/passes.h"

static ptoc_value *expand(ptoc_builder *b, ptoc_op *op, void *has_changed)
{
    if (op->kind != PTOC_OP_CONVOLUTION)
        return NULL;
    *(bool *)has_changed = true;
    bool is_depthwise = ptoc_equals_int(ptoc_operand(op, 1)->type->shape[1], 1) && !ptoc_equals_int(op->extent, 1);
    return is_depthwise ? ptoc_expand_depthwise(b, op) : ptoc_expand_to_matmul(b, op);
}

static bool run(ptoc_module *module, const ptoc_options *options)
{
    bool has_changed = false;
    ptoc_rewrite_ops(module, expand, &has_changed);
    return !has_changed || ptoc_pass_simplify.run(module, options);
}

const ptoc_pass ptoc_pass_expand_convolutions = {
    .name = "expand-convolutions",
    .summary = "Write convolutions as matmuls of windows, or as products and sums if they are depthwise",
    .level = PTOC_LEVEL_GRAPH,
    .run = run,
};
