/* Writes out how each argument in the NZ layout lies, as views between its fractals and its rows and columns.
 * `bufferize` finds an input's again where the cube can load them as they are. */
#include "ir/expr/sizes.h"
#include "passes/graph/axes.h"
#include "passes/passes.h"

static ptoc_value *rows_of_fractals(ptoc_builder *b, ptoc_value *fractals, const ptoc_type *type)
{
    int last = type->rank - 1;
    const ptoc_extent *const *lying = fractals->type->shape, *starts[PTOC_MAX_RANK];
    const ptoc_type *padded = ptoc_with_length(ptoc_with_length(type, last - 1, lying[last]), last,
                                               ptoc_mul(lying[last - 1], lying[last + 1]));
    for (int axis = 0; axis <= last; axis++)
        starts[axis] = ptoc_int(b->module->context, 0);
    ptoc_value *rows = ptoc_build_reshape_as(b, ptoc_build_move_axis(b, fractals, last, last - 1), padded);
    return ptoc_build_slice(b, rows, starts, type->shape, NULL);
}

static ptoc_value *padded_with_zeros(ptoc_builder *b, ptoc_value *x, int axis, const ptoc_extent *length)
{
    const ptoc_extent *missing = ptoc_sub(length, x->type->shape[axis]);
    ptoc_value *pieces[] = {x, ptoc_build_constant(b, ptoc_with_length(x->type, axis, missing), 0)};
    return missing->max ? ptoc_build_concat(b, 2, pieces, axis) : x;
}

static ptoc_value *fractals_of_rows(ptoc_builder *b, ptoc_value *x, const ptoc_type *lying)
{
    int last = x->type->rank - 1;
    const ptoc_extent *blocks = lying->shape[last - 1], *rows = lying->shape[last];
    x = padded_with_zeros(b, x, last, ptoc_mul(blocks, lying->shape[last + 1]));
    x = padded_with_zeros(b, x, last - 1, rows);
    x = ptoc_build_reshape_as(b, x, ptoc_with_length(ptoc_with_length(lying, last - 1, rows), last, blocks));
    return ptoc_build_move_axis(b, x, last, last - 1);
}

/* An argument belongs to no stage, so each user gets views of its own. */
static void expand_argument(ptoc_module *module, ptoc_op *op)
{
    ptoc_value *old = ptoc_result(op);
    const ptoc_type *lying = ptoc_type_of_fractals(module->context, old->type);
    ptoc_builder b = ptoc_builder_before(module, op);
    ptoc_value *stored = op->operand_count ? fractals_of_rows(&b, ptoc_operand(op, 0), lying) : NULL;
    ptoc_op *argument = ptoc_build_like(&b, op, &stored, &lying);
    argument->is_in_words = true;
    while (old->uses) {
        ptoc_op *user = old->uses->user;
        b = ptoc_builder_before(module, user);
        ptoc_set_operand(user, (int)(old->uses - user->operands),
                         rows_of_fractals(&b, ptoc_result(argument), old->type));
    }
    ptoc_erase_op(op);
}

static bool run(ptoc_module *module, const ptoc_options *options)
{
    (void)options;
    ptoc_foreach_op_safe (op, &module->graph->body)
        if (op->tensor && op->tensor->is_nz && ptoc_result(op)->type->rank == op->tensor->type->rank)
            expand_argument(module, op);
    return true;
}

const ptoc_pass ptoc_pass_expand_layouts = {
    .name = "expand-layouts",
    .summary = "Write out how arguments in the NZ layout lie, as views of their fractals",
    .level = PTOC_LEVEL_GRAPH,
    .run = run,
};
