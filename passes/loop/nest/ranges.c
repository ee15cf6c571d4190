/* Bounds on the nodes that hold whole numbers. */
#include "ir/graph/arithmetic.h"
#include "passes/loop/nest/nest.h"

#include <math.h>

enum { DEEPEST = 6 };

static bool range_within(const ptoc_node *x, int depth, ptoc_interval *range);

static ptoc_interval range_of_type(ptoc_dtype dtype)
{
    return (ptoc_interval){ptoc_integer_min(dtype), ptoc_integer_max(dtype)};
}

static bool range_of_binary(ptoc_opcode opcode, ptoc_interval a, ptoc_interval b, ptoc_interval *range)
{
    int64_t corners[] = {a.min * b.min, a.min * b.max, a.max * b.min, a.max * b.max};
    switch (opcode) {
    case PTOC_TADD:
        *range = (ptoc_interval){a.min + b.min, a.max + b.max};
        return true;
    case PTOC_TSUB:
        *range = (ptoc_interval){a.min - b.max, a.max - b.min};
        return true;
    case PTOC_TMAX:
    case PTOC_TMIN:
        *range = (ptoc_interval){(opcode == PTOC_TMAX ? max64 : min64)(a.min, b.min),
                                 (opcode == PTOC_TMAX ? max64 : min64)(a.max, b.max)};
        return true;
    case PTOC_TAND:
        *range = (ptoc_interval){0, min64(a.min < 0 ? b.max : a.max, b.min < 0 ? a.max : b.max)};
        return a.min >= 0 || b.min >= 0;
    case PTOC_TMUL:
        *range = (ptoc_interval){corners[0], corners[0]};
        for (int i = 1; i < PTOC_COUNT(corners); i++)
            *range = (ptoc_interval){min64(range->min, corners[i]), max64(range->max, corners[i])};
        /* In a float, 0 times a negative number is -0. */
        return a.min > 0 || b.min > 0 || (a.min >= 0 && b.min >= 0);
    default:
        return false;
    }
}

static bool range_by_kind(const ptoc_scalar_op *is, int depth, ptoc_interval *range)
{
    ptoc_interval a, b;
    switch (is->kind) {
    case PTOC_NODE_CONSTANT:
        *range = (ptoc_interval){ptoc_saturate_to_integer(is->constant, PTOC_I32),
                                 ptoc_saturate_to_integer(is->constant, PTOC_I32)};
        return (double)range->min == is->constant && (range->min || !signbit(is->constant));
    case PTOC_NODE_LOAD:
        *range = range_of_type(ptoc_is_float(is->from.buffer->dtype) ? PTOC_I32 : is->from.buffer->dtype);
        return ptoc_is_small_integer(is->from.buffer->dtype);
    case PTOC_NODE_CONVERT:
        return range_within(is->operands[0], depth, range);
    case PTOC_NODE_SHIFT:
        if (!range_within(is->operands[0], depth + 1, &a))
            return false;
        *range = (ptoc_interval){a.min >> (int)is->constant, a.max >> (int)is->constant};
        return true;
    case PTOC_NODE_BINARY:
        return range_within(is->operands[0], depth + 1, &a) && range_within(is->operands[1], depth + 1, &b) &&
               range_of_binary(is->opcode, a, b, range);
    default:
        return false;
    }
}

static bool range_within(const ptoc_node *x, int depth, ptoc_interval *range)
{
    ptoc_dtype dtype = x->is.dtype;
    bool is_known = depth < DEEPEST && range_by_kind(&x->is, depth, range);
    if (ptoc_is_float(dtype)) {
        int64_t exact = (int64_t)2 << ptoc_fraction_bits(dtype);
        return is_known && range->min >= -exact && range->max <= exact;
    }
    if (!is_known || range->min < ptoc_integer_min(dtype) || range->max > ptoc_integer_max(dtype))
        *range = range_of_type(dtype);
    return true;
}

bool whole_range(const ptoc_node *x, ptoc_interval *range)
{
    return range_within(x, 0, range);
}
