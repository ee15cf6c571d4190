/* A convolution as a matmul of its weights and the windows of its image. */
#include "passes/graph/expand_convolutions/convolutions.h"

ptoc_value *ptoc_expand_to_matmul(ptoc_builder *b, const ptoc_op *op)
{
    const ptoc_type *result = ptoc_result(op)->type;
    ptoc_value *x = ptoc_operand(op, 0), *w = ptoc_operand(op, 1);
    const ptoc_extent *one = ptoc_int(b->module->context, 1), *pixels = one, *depth = ptoc_convolution_depth(op);
    const ptoc_extent *batch = result->shape[0], *filters = ptoc_exact_div(result->shape[1], op->extent);
    int spatial = result->rank - 2, order[PTOC_MAX_RANK] = {0, 1};
    for (int axis = 2; axis < result->rank; axis++) {
        x = ptoc_build_window(b, x, axis, w->type->shape[axis], op->steps[axis], op->dilations[axis]);
        pixels = ptoc_mul(pixels, result->shape[axis]);
        order[axis] = axis + spatial;
        order[axis + spatial] = axis;
    }
    x = ptoc_build_reshape(b, ptoc_build_permute(b, x, order), 4,
                           (const ptoc_extent *[]){batch, op->extent, depth, pixels});
    w = ptoc_build_reshape(b, w, 4, (const ptoc_extent *[]){one, op->extent, filters, depth});
    w = ptoc_build_expand(b, w, ptoc_with_length(w->type, 0, batch)->shape);
    return ptoc_build_reshape_as(b, ptoc_build_matmul(b, w, x), result);
}
