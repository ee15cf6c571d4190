/* Interval arithmetic over the graph. A result that might wrap gets the whole range of its type. */
#include "passes/analysis/integer_ranges.h"

#include "ir/graph/arithmetic.h"

#include <math.h>

/* Wide enough for the sum or the product of two ranges. */
typedef struct {
    __int128 min, max;
} interval;

static const interval UNBOUNDED = {INT64_MIN, INT64_MAX};

static __int128 smaller(__int128 a, __int128 b)
{
    return a < b ? a : b;
}

static __int128 larger(__int128 a, __int128 b)
{
    return a > b ? a : b;
}

static interval hull(interval a, interval b)
{
    return (interval){smaller(a.min, b.min), larger(a.max, b.max)};
}

static interval negated(interval a)
{
    return (interval){-a.max, -a.min};
}

static interval sum(interval a, interval b)
{
    return (interval){a.min + b.min, a.max + b.max};
}

static interval product(interval a, interval b)
{
    interval all = {a.min * b.min, a.min * b.min};
    __int128 corners[] = {a.min * b.max, a.max * b.min, a.max * b.max};
    for (int i = 0; i < PTOC_COUNT(corners); i++)
        all = hull(all, (interval){corners[i], corners[i]});
    return all;
}

static __int128 floor_quotient(__int128 a, __int128 positive)
{
    return a / positive - (a % positive < 0);
}

static interval quotient(interval a, interval b)
{
    if (b.min <= 0)
        return hull(a, negated(a));
    return (interval){floor_quotient(a.min, a.min < 0 ? b.min : b.max),
                      floor_quotient(a.max, a.max < 0 ? b.max : b.min)};
}

static interval indices_below(const ptoc_extent *length)
{
    return (interval){0, larger(length->max - 1, 0)};
}

ptoc_interval ptoc_range_of(const ptoc_ranges *ranges, const ptoc_value *value)
{
    const ptoc_interval *known = ptoc_map_get(&ranges->by_id, &value->id, sizeof value->id);
    return known ? *known : (ptoc_interval){ptoc_integer_min(value->type->dtype), ptoc_integer_max(value->type->dtype)};
}

static interval interval_of(const ptoc_ranges *ranges, const ptoc_value *value)
{
    if (ptoc_is_float(value->type->dtype))
        return UNBOUNDED;
    ptoc_interval range = ptoc_range_of(ranges, value);
    return (interval){range.min, range.max};
}

static void set_range(ptoc_ranges *ranges, const ptoc_value *value, interval bounds)
{
    ptoc_dtype dtype = value->type->dtype;
    if (ptoc_is_float(dtype) || dtype == PTOC_BOOL)
        return;
    ptoc_interval *range = ptoc_new(ranges->context, ptoc_interval);
    *range = (ptoc_interval){ptoc_integer_min(dtype), ptoc_integer_max(dtype)};
    if (bounds.min >= range->min && bounds.max <= range->max)
        *range = (ptoc_interval){(int64_t)bounds.min, (int64_t)bounds.max};
    *ptoc_map_slot(ranges->context, &ranges->by_id, &value->id, sizeof value->id) = range;
}

void ptoc_replace_with_range(ptoc_ranges *ranges, ptoc_value *old_value, ptoc_value *new_value)
{
    set_range(ranges, new_value, interval_of(ranges, old_value));
    new_value->name = new_value->name ? new_value->name : old_value->name;
    ptoc_replace_uses(old_value, new_value);
}

double ptoc_largest_size(ptoc_interval range)
{
    return fmax(-(double)range.min, (double)range.max);
}

ptoc_interval ptoc_term_count(const ptoc_op *op)
{
    const ptoc_type *terms = ptoc_operand(op, op->kind == PTOC_OP_SCATTER ? 2 : 0)->type;
    if (op->kind == PTOC_OP_SCATTER || op->kind == PTOC_OP_CUMSUM)
        return (ptoc_interval){op->kind == PTOC_OP_CUMSUM, terms->shape[op->axis]->max};
    __int128 min = 1, max = 1;
    for (int axis = 0; axis < terms->rank; axis++) {
        if (op->axes >> axis & 1) {
            min = smaller(min * larger(terms->shape[axis]->min, 0), INT64_MAX);
            max = smaller(max * terms->shape[axis]->max, INT64_MAX);
        }
    }
    return (ptoc_interval){(int64_t)min, (int64_t)max};
}

static interval total(const ptoc_op *op, interval term)
{
    ptoc_interval count = ptoc_term_count(op);
    return product(term, (interval){count.min, count.max});
}

static interval hull_of_operands(const ptoc_ranges *ranges, const ptoc_op *op, int first)
{
    interval all = interval_of(ranges, ptoc_operand(op, first));
    for (int i = first + 1; i < op->operand_count; i++)
        all = hull(all, interval_of(ranges, ptoc_operand(op, i)));
    return all;
}

static interval of_source(const ptoc_op *op)
{
    switch (op->kind) {
    case PTOC_OP_CONSTANT:
    case PTOC_OP_EMPTY: {
        int64_t value = ptoc_saturate_to_integer(op->constant, PTOC_I64);
        return (interval){value, value};
    }
    case PTOC_OP_EXTENT:
        return (interval){op->extent->min, op->extent->max};
    case PTOC_OP_IOTA:
        return indices_below(ptoc_result(op)->type->shape[op->axis]);
    default:
        return UNBOUNDED;
    }
}

static interval of_logic(ptoc_op_kind kind, interval a, interval b)
{
    if (kind == PTOC_OP_BIT_AND && (a.min >= 0 || b.min >= 0))
        return (interval){0, smaller(a.min >= 0 ? a.max : b.max, b.min >= 0 ? b.max : a.max)};
    interval both = hull(a, b);
    __int128 limit = 1;
    while (both.max >= limit || both.min < -limit)
        limit *= 2;
    return (interval){both.min < 0 ? -limit : 0, limit - 1};
}

static interval of_result(const ptoc_ranges *ranges, const ptoc_op *op)
{
    if (!op->operand_count)
        return of_source(op);
    interval a = interval_of(ranges, ptoc_operand(op, 0));
    interval b = interval_of(ranges, ptoc_operand(op, op->operand_count - 1));
    switch (op->kind) {
    case PTOC_OP_NEG:
        return negated(a);
    case PTOC_OP_ABS:
        return (interval){0, larger(a.max, -a.min)};
    case PTOC_OP_ADD:
        return sum(a, b);
    case PTOC_OP_SUB:
        return sum(a, negated(b));
    case PTOC_OP_MUL:
        return product(a, b);
    case PTOC_OP_MAXIMUM:
        return (interval){larger(a.min, b.min), larger(a.max, b.max)};
    case PTOC_OP_MINIMUM:
        return (interval){smaller(a.min, b.min), smaller(a.max, b.max)};
    case PTOC_OP_FLOOR_DIV:
        return quotient(a, b);
    case PTOC_OP_MOD:
        return (interval){smaller(b.min + 1, 0), larger(b.max - 1, 0)};
    case PTOC_OP_BIT_AND:
    case PTOC_OP_BIT_OR:
    case PTOC_OP_BIT_XOR:
        return of_logic(op->kind, a, b);
    case PTOC_OP_SHIFT_LEFT:
        return b.min >= 0 && b.max < 63 ? product(a, (interval){1, (int64_t)1 << b.max}) : UNBOUNDED;
    case PTOC_OP_SHIFT_RIGHT:
        return hull(a, (interval){0, 0});
    case PTOC_OP_SELECT:
        return hull_of_operands(ranges, op, 1);
    case PTOC_OP_CONCAT:
    case PTOC_OP_UPDATE:
        return hull_of_operands(ranges, op, 0);
    case PTOC_OP_SUM:
    case PTOC_OP_CUMSUM:
        return total(op, a);
    case PTOC_OP_SCATTER:
        return op->adds ? sum(a, total(op, b)) : hull(a, b);
    case PTOC_OP_AMAX:
    case PTOC_OP_AMIN:
        return ptoc_term_count(op).min ? a : UNBOUNDED;
    case PTOC_OP_ARGMAX:
        return indices_below(ptoc_operand(op, 0)->type->shape[__builtin_ctz(op->axes)]);
    case PTOC_OP_CAST:
    case PTOC_OP_PROMOTE:
    case PTOC_OP_TAKE:
    case PTOC_OP_GATHER:
    case PTOC_OP_SORT:
    case PTOC_OP_SEAM:
    case PTOC_OP_OUTPUT:
        return a;
    default:
        return ptoc_class_of(op) == PTOC_CLASS_VIEW ? a : UNBOUNDED;
    }
}

static void visit_block(ptoc_ranges *ranges, const ptoc_block *block);

/* Carried values grow until the body stays within them: once to what it gave, and after that to their whole type. */
static void visit_loop(ptoc_ranges *ranges, const ptoc_op *loop)
{
    for (int i = 0; i < loop->operand_count; i++)
        set_range(ranges, &loop->carried[i], interval_of(ranges, ptoc_operand(loop, i)));
    for (bool is_first = true, has_grown = true; has_grown; is_first = false) {
        visit_block(ranges, loop->body);
        has_grown = false;
        for (int i = 0; i < loop->operand_count; i++) {
            interval assumed = interval_of(ranges, &loop->carried[i]);
            interval found = hull(assumed, interval_of(ranges, ptoc_operand(loop->body->last, i)));
            if (ptoc_is_integer(loop->carried[i].type->dtype) && (found.min < assumed.min || found.max > assumed.max)) {
                set_range(ranges, &loop->carried[i], is_first ? found : UNBOUNDED);
                has_grown = true;
            }
        }
    }
    for (int i = 0; i < loop->operand_count; i++)
        set_range(ranges, &loop->results[i], interval_of(ranges, &loop->carried[i]));
}

static void visit_block(ptoc_ranges *ranges, const ptoc_block *block)
{
    ptoc_foreach_op (op, block) {
        if (op->body) {
            visit_loop(ranges, op);
            continue;
        }
        if (op->result_count && ptoc_is_integer(ptoc_result(op)->type->dtype))
            set_range(ranges, ptoc_result(op), of_result(ranges, op));
        if (op->kind == PTOC_OP_SORT) {
            const ptoc_type *rows = ptoc_operand(op, 0)->type;
            set_range(ranges, &op->results[1], indices_below(rows->shape[rows->rank - 1]));
        }
    }
}

ptoc_ranges ptoc_find_ranges(const ptoc_module *module)
{
    ptoc_ranges ranges = {module->context};
    visit_block(&ranges, &module->graph->body);
    return ranges;
}
