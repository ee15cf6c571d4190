/* Small questions and builders that the graph passes share. */
#ifndef PTOC_PASSES_GRAPH_QUERY_H
#define PTOC_PASSES_GRAPH_QUERY_H

#include "ptoc/graph.h"

#include <math.h>

static inline bool ptoc_is_constant_value(const ptoc_value *value, double constant)
{
    const ptoc_op *op = ptoc_defined_by(value, PTOC_OP_CONSTANT);
    return op && op->constant == constant;
}

static inline bool ptoc_is_relu(const ptoc_op *op)
{
    return op->kind == PTOC_OP_MAXIMUM && ptoc_is_constant_value(ptoc_operand(op, 1), 0);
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

static inline bool ptoc_may_be_zero(const ptoc_extent *length)
{
    return length->min < 1 && !ptoc_always_le(ptoc_int(length->context, 1), length);
}

static inline bool ptoc_is_always_empty(const ptoc_type *type)
{
    for (int axis = 0; axis < type->rank; axis++)
        if (type->shape[axis]->max < 1)
            return true;
    return false;
}

static inline bool ptoc_is_narrow_float(ptoc_dtype dtype)
{
    return dtype == PTOC_F16 || dtype == PTOC_BF16;
}

static inline bool ptoc_is_product(const ptoc_op *op)
{
    return op->kind == PTOC_OP_MATMUL || op->kind == PTOC_OP_GROUPED_MATMUL;
}

static inline bool ptoc_is_reduction(const ptoc_op *op)
{
    return op->kind == PTOC_OP_SUM || op->kind == PTOC_OP_AMAX || op->kind == PTOC_OP_AMIN ||
           op->kind == PTOC_OP_ARGMAX;
}

/* The x of an op that is exp(rate * x) with a positive rate, as a power of a constant above 1 is; else NULL. */
static inline ptoc_value *ptoc_exponent_of(const ptoc_op *op, double *rate)
{
    const ptoc_op *base = op->kind == PTOC_OP_POW ? ptoc_defined_by(ptoc_operand(op, 0), PTOC_OP_CONSTANT) : NULL;
    if (op->kind != PTOC_OP_EXP && !(base && base->constant > 1 && isfinite(base->constant)))
        return NULL;
    if (rate)
        *rate = base ? log(base->constant) : 1;
    return ptoc_operand(op, op->operand_count - 1);
}

/* For a division of integers by a constant power of two, how far it shifts; else 0. */
static inline int ptoc_shift_of(const ptoc_op *op)
{
    const ptoc_op *divisor = ptoc_defined_by(ptoc_operand(op, 1), PTOC_OP_CONSTANT);
    int exponent = 0;
    bool shifts = divisor && !ptoc_is_float(ptoc_result(op)->type->dtype) && frexp(divisor->constant, &exponent) == 0.5;
    return shifts ? exponent - 1 : 0;
}

/* The axis that `axis` becomes, if the reshape leaves it whole; else -1. */
static inline int ptoc_axis_after_reshape(ptoc_context *context, const ptoc_type *from, const ptoc_type *to, int axis)
{
    const ptoc_extent *before = ptoc_element_count(context, ptoc_tensor_type(context, from->dtype, axis, from->shape));
    const ptoc_extent *passed = ptoc_int(context, 1);
    for (int candidate = 0; candidate < to->rank; candidate++) {
        if (passed == before && to->shape[candidate] == from->shape[axis])
            return candidate;
        passed = ptoc_mul(passed, to->shape[candidate]);
    }
    return -1;
}

/* `x op constant`. */
static inline ptoc_value *ptoc_build_with_constant(ptoc_builder *b, ptoc_op_kind kind, ptoc_value *x, double constant)
{
    return ptoc_build_binary(b, kind, x, ptoc_build_constant(b, x->type, constant));
}

static inline ptoc_value *ptoc_build_gather(ptoc_builder *b, ptoc_value *x, int axis, ptoc_value *index)
{
    const ptoc_type *type = ptoc_with_dtype(b->module->context, index->type, x->type->dtype);
    ptoc_op *op = ptoc_build_op(b, PTOC_OP_GATHER, 2, (ptoc_value *[]){x, index}, 1, &type);
    op->axis = axis;
    return ptoc_result(op);
}

static inline ptoc_op *ptoc_build_sort(ptoc_builder *b, ptoc_value *x, const ptoc_extent *kept, bool descending)
{
    ptoc_type prefix = *x->type;
    prefix.shape[prefix.rank - 1] = kept;
    const ptoc_type *types[] = {ptoc_tensor_type(b->module->context, prefix.dtype, prefix.rank, prefix.shape),
                                ptoc_tensor_type(b->module->context, PTOC_I64, prefix.rank, prefix.shape)};
    ptoc_op *sort = ptoc_build_op(b, PTOC_OP_SORT, 1, &x, 2, types);
    sort->flag = descending;
    return sort;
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
    return !ptoc_is_float(value->type->dtype) || (op && (op->kind == PTOC_OP_INPUT || op->kind == PTOC_OP_CAST));
}

#endif
