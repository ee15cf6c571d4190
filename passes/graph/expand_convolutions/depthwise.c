/* A depthwise convolution has no sum over channels, so the cube would multiply little but zeros. */
#include "passes/graph/expand_convolutions/convolutions.h"

ptoc_value *ptoc_expand_depthwise(ptoc_builder *b, const ptoc_op *op)
{
    const ptoc_type *result = ptoc_result(op)->type;
    ptoc_value *x = ptoc_build_promote(b, ptoc_operand(op, 0), result->dtype);
    ptoc_value *w = ptoc_build_promote(b, ptoc_operand(op, 1), result->dtype);
    const ptoc_extent *one = ptoc_int(b->module->context, 1),
                      *multiplier = ptoc_exact_div(result->shape[1], op->extent);

    /* Both become [B, C, multiplier, *positions, *kernel]. */
    const ptoc_extent *of_w[PTOC_MAX_RANK] = {one, op->extent, multiplier};
    unsigned taps = 0;
    x = ptoc_build_reshape_as(b, x, ptoc_with_new_axis(x->type, 2, one));
    for (int axis = 2; axis < result->rank; axis++) {
        of_w[axis + 1] = one;
        of_w[x->type->rank] = w->type->shape[axis];
        taps |= 1U << x->type->rank;
        x = ptoc_build_window(b, x, axis + 1, w->type->shape[axis], op->steps[axis], op->dilations[axis]);
    }
    x = ptoc_build_expand(b, x, ptoc_with_length(x->type, 2, multiplier)->shape);
    w = ptoc_build_expand(b, ptoc_build_reshape(b, w, x->type->rank, of_w), x->type->shape);
    return ptoc_build_reshape_as(b, ptoc_build_reduce(b, PTOC_OP_SUM, ptoc_build_binary(b, PTOC_OP_MUL, x, w), taps),
                                 result);
}
