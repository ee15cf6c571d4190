/* Small questions and builders that most graph passes need. */
#ifndef PTOC_GRAPH_QUERY_H
#define PTOC_GRAPH_QUERY_H

#include "ptoc/graph.h"

static inline bool ptoc_is_constant_value(const ptoc_value *value, double constant)
{
    const ptoc_op *op = ptoc_defined_by(value, PTOC_OP_CONSTANT);
    return op && op->constant == constant;
}

/* True if all elements are equal, so that the op can give any shape. */
static inline bool ptoc_is_uniform(const ptoc_value *value)
{
    return ptoc_defined_by(value, PTOC_OP_CONSTANT) || ptoc_defined_by(value, PTOC_OP_EXTENT);
}

static inline bool ptoc_has_one_use(const ptoc_value *value)
{
    return value->uses && !value->uses->next;
}

static inline bool ptoc_is_product(const ptoc_op *op)
{
    return op->kind == PTOC_OP_MATMUL || op->kind == PTOC_OP_GROUPED_MATMUL;
}

/* Where the element of a `window` at this index lies along an axis of its operand. */
static inline const ptoc_extent *ptoc_index_under_window(const ptoc_op *op, const ptoc_extent *const *index, int axis)
{
    int last = ptoc_operand(op, 0)->type->rank;
    const ptoc_extent *start = ptoc_mul_int(index[axis], op->steps[axis]);
    return axis == op->axis ? ptoc_add(start, ptoc_mul_int(index[last], op->steps[last])) : start;
}

/* How many products each element of a convolution sums. */
static inline const ptoc_extent *ptoc_convolution_depth(const ptoc_op *op)
{
    const ptoc_type *w = ptoc_operand(op, 1)->type;
    const ptoc_extent *depth = w->shape[1];
    for (int axis = 2; axis < w->rank; axis++)
        depth = ptoc_mul(depth, w->shape[axis]);
    return depth;
}

static inline bool ptoc_is_reduction(const ptoc_op *op)
{
    return op->kind == PTOC_OP_SUM || op->kind == PTOC_OP_AMAX || op->kind == PTOC_OP_AMIN ||
           op->kind == PTOC_OP_ARGMAX;
}

/* `x op constant`. */
static inline ptoc_value *ptoc_build_with_constant(ptoc_builder *b, ptoc_op_kind kind, ptoc_value *x, double constant)
{
    return ptoc_build_binary(b, kind, x, ptoc_build_constant(b, x->type, constant));
}

/* An op like `model`, which has one result, but of this shape. */
static inline ptoc_value *ptoc_build_in_shape(ptoc_builder *b, const ptoc_op *model, ptoc_value *const *operands,
                                              int rank, const ptoc_extent *const *shape)
{
    const ptoc_type *type = ptoc_tensor_type(b->module->context, ptoc_result(model)->type->dtype, rank, shape);
    return ptoc_result(ptoc_build_like(b, model, operands, &type));
}

/* True if the value is known to lie on its type's grid, so that storing it loses nothing. */
static inline bool ptoc_is_rounded(const ptoc_value *value)
{
    const ptoc_op *op = ptoc_defining_op(value);
    while (op && (ptoc_class_of(op) == PTOC_CLASS_VIEW || op->kind == PTOC_OP_TAKE || op->kind == PTOC_OP_GATHER))
        op = ptoc_defining_op(ptoc_operand(op, 0));
    return !ptoc_is_float(value->type->dtype) || ptoc_is_small_float(value->type->dtype) ||
           (op && (op->kind == PTOC_OP_INPUT || op->kind == PTOC_OP_CAST || op->kind == PTOC_OP_COPY));
}

#endif
