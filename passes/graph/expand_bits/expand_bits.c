/* Rewrites bit operations, bit views and 4-bit values into what the vector unit has.
 *
 * Afterwards the only bit operation is `bit_and` of i32, and no `reinterpret` is left. A packed type remains only on
 * inputs and on views of them, which the vector cores decode as they load. */
#include "passes/graph/expand_bits/bits.h"
#include "passes/passes.h"

static ptoc_value *find_fields(ptoc_builder *b, ptoc_op *op, void *user)
{
    *(bool *)user |= op->kind == PTOC_OP_REINTERPRET || ptoc_is_bit_operation(op->kind) ||
                     ptoc_is_packed(ptoc_result(op)->type->dtype);
    ptoc_value *view = ptoc_fields_as_view(b, op);
    *(bool *)user |= view != NULL;
    return view;
}

static ptoc_value *expand(ptoc_builder *b, ptoc_op *op, void *user)
{
    ptoc_value *result = ptoc_result(op);
    ptoc_value *value = op->kind == PTOC_OP_REINTERPRET ? ptoc_bit_view(b, ptoc_operand(op, 0), result->type->dtype)
                                                        : ptoc_expand_bit_operation(b, user, op);
    if (value && op->kind != PTOC_OP_REINTERPRET)
        ptoc_replace_with_range(user, result, value);
    return value;
}

static bool run(ptoc_module *module, const ptoc_options *options)
{
    bool has_work = false;
    ptoc_rewrite_ops(module, find_fields, &has_work);
    if (!has_work)
        return true;
    ptoc_ranges ranges = ptoc_find_ranges(module);
    ptoc_rewrite_ops(module, expand, &ranges);
    ptoc_expand_packed_values(module);
    return ptoc_pass_simplify.run(module, options);
}

const ptoc_pass ptoc_pass_expand_bits = {
    .name = "expand-bits",
    .summary = "Rewrite bit operations, bit views and 4-bit values into what the vector unit has",
    .level = PTOC_LEVEL_GRAPH,
    .run = run,
};
