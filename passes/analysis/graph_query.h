/* Questions and builders that the built-in graph passes share, beyond the public ones. */
#ifndef PTOC_PASSES_ANALYSIS_GRAPH_QUERY_H
#define PTOC_PASSES_ANALYSIS_GRAPH_QUERY_H

#include "ptoc/graph_query.h"

#include <math.h>
#include <string.h>

static inline bool ptoc_is_relu(const ptoc_op *op)
{
    return op->kind == PTOC_OP_MAXIMUM && ptoc_is_constant_value(ptoc_operand(op, 1), 0);
}

/* Whether the op gives a float under another type, with the same value. */
static inline bool ptoc_only_widens(const ptoc_op *op)
{
    bool keeps_value =
        op->kind == PTOC_OP_PROMOTE || (op->kind == PTOC_OP_CAST && ptoc_result(op)->type->dtype == PTOC_F32);
    return keeps_value && ptoc_is_float(ptoc_operand(op, 0)->type->dtype);
}

static inline ptoc_value *ptoc_without_widening(ptoc_value *value)
{
    while (!value->is_carried && ptoc_only_widens(value->op))
        value = ptoc_operand(value->op, 0);
    return value;
}

static inline bool ptoc_are_beside(const ptoc_op *a, const ptoc_op *b)
{
    return a->block == b->block && a->stage == b->stage;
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

/* The elementwise op that merges two results of a sum, a matmul, a maximum or a minimum. */
static inline ptoc_op_kind ptoc_merging_op(ptoc_op_kind reduction)
{
    return reduction == PTOC_OP_AMAX ? PTOC_OP_MAXIMUM : reduction == PTOC_OP_AMIN ? PTOC_OP_MINIMUM : PTOC_OP_ADD;
}

static inline bool ptoc_is_narrow_float(ptoc_dtype dtype)
{
    return dtype == PTOC_F16 || dtype == PTOC_BF16;
}

static inline bool ptoc_same_items(const void *a, const void *b, int count, size_t size)
{
    return a == b || (a && b && memcmp(a, b, (size_t)count * size) == 0);
}

/* Whether two ops with results differ at most in their operands, their shapes, and their starts and steps. */
static inline bool ptoc_are_alike(const ptoc_op *a, const ptoc_op *b)
{
    int rank = ptoc_result(a)->type->rank;
    return a->kind == b->kind && a->operand_count == b->operand_count && rank == ptoc_result(b)->type->rank &&
           a->tensor == b->tensor && a->extent == b->extent && a->axis == b->axis && a->axes == b->axes &&
           a->flag == b->flag && a->is_unique == b->is_unique &&
           ptoc_same_items(&a->constant, &b->constant, 1, sizeof a->constant) &&
           ptoc_same_items(a->order, b->order, rank, sizeof *a->order) &&
           ptoc_same_items(a->dilations, b->dilations, rank, sizeof *a->dilations);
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
    sort->is_descending = descending;
    return sort;
}

/* Whether the loop is a branch: the host runs it at most once, and it ignores what it carries. */
static inline bool ptoc_is_branch(const ptoc_op *op)
{
    bool is_branch = op->is_on_host && ptoc_equals_int(op->extent, 0) && op->limit->max <= 1 && op->limit->min < 1;
    for (int i = 0; is_branch && i < op->operand_count; i++)
        is_branch = !op->carried[i].uses;
    return is_branch;
}

/* Whether the op is a loop whose body's ops each run on the whole chip, like those outside loops. */
static inline bool ptoc_is_chip_wide(const ptoc_op *op)
{
    return op->is_on_host || op->is_shared;
}

static inline bool ptoc_defines_size(const ptoc_op *op)
{
    return op->kind == PTOC_OP_LET || op->kind == PTOC_OP_READ;
}

/* The parallel shared loop in each of whose iterations the op runs on the whole chip, or NULL. */
static inline const ptoc_op *ptoc_parallel_loop_around(const ptoc_op *op)
{
    const ptoc_op *loop = op->block->owner;
    return loop && ptoc_is_branch(loop)                   ? ptoc_parallel_loop_around(loop)
           : loop && loop->is_shared && loop->is_parallel ? loop
                                                          : NULL;
}

/* Whether the op runs within the kernel of a loop, and not as a launch of its own. */
static inline bool ptoc_is_in_kernel_loop(const ptoc_op *op)
{
    return op->block->owner && !ptoc_is_chip_wide(op->block->owner);
}

static inline bool ptoc_is_bit_operation(ptoc_op_kind kind)
{
    return kind >= PTOC_OP_BIT_AND && kind <= PTOC_OP_SHIFT_RIGHT;
}

/* A type of whole bytes that holds every value of this one. */
static inline ptoc_dtype ptoc_unpacked_dtype(ptoc_dtype dtype)
{
    return !ptoc_is_packed(dtype) ? dtype : ptoc_is_float(dtype) ? PTOC_F16 : PTOC_I8;
}

/* Whether a product takes the value, or views or a `take` of it. */
static inline bool ptoc_reaches_product(const ptoc_value *value)
{
    ptoc_foreach_use (use, value) {
        const ptoc_op *user = use->user;
        bool shows = ptoc_class_of(user) == PTOC_CLASS_VIEW || (user->kind == PTOC_OP_TAKE && use == user->operands);
        if (ptoc_is_product(user) || (shows && ptoc_reaches_product(ptoc_result(user))))
            return true;
    }
    return false;
}

static inline bool ptoc_shows_windows(const ptoc_value *value)
{
    const ptoc_op *op = ptoc_defining_op(value);
    return op && ptoc_class_of(op) == PTOC_CLASS_VIEW &&
           (op->kind == PTOC_OP_WINDOW || ptoc_shows_windows(ptoc_operand(op, 0)));
}

static inline bool ptoc_multiplies_windows(const ptoc_op *op)
{
    return op->kind == PTOC_OP_MATMUL &&
           (ptoc_shows_windows(ptoc_operand(op, 0)) || ptoc_shows_windows(ptoc_operand(op, 1)));
}

static inline bool ptoc_is_write(const ptoc_op *op)
{
    return op->kind == PTOC_OP_UPDATE || op->kind == PTOC_OP_SCATTER;
}

static inline bool ptoc_is_written(const ptoc_value *value)
{
    return !value->is_carried && ptoc_is_write(value->op);
}

/* Whether the value is an inout, or a part of one, with some of its elements written over. */
static inline bool ptoc_is_written_inout(const ptoc_value *value)
{
    bool is_written = false;
    for (const ptoc_op *op = ptoc_defining_op(value); op; op = ptoc_defining_op(ptoc_operand(op, 0))) {
        if (op->kind == PTOC_OP_INPUT)
            return is_written && op->tensor->role == PTOC_INOUT;
        bool shows = ptoc_class_of(op) == PTOC_CLASS_VIEW && op->kind != PTOC_OP_EXPAND && op->kind != PTOC_OP_WINDOW;
        if (!ptoc_is_write(op) && op->kind != PTOC_OP_SEAM && !shows)
            return false;
        is_written |= ptoc_is_write(op);
    }
    return false;
}

#endif
