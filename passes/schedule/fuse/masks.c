/* Finds the part of the inner axis that matters to a block of rows.
 *
 * Outside it, every reduction's operand is known to be that reduction's identity, because a condition made of indices
 * chose a constant there. Only what can be shown is used, so the part may be too long but never too short. */
#include "passes/schedule/fuse/region.h"

#include <math.h>
#include <stdlib.h>

enum {
    MAX_STEPS = 2000, /* values are visited once for each path to them */
    LARGEST_COEFFICIENT = 1 << 12,
    LARGEST_INDEX = 1 << 24, /* whole numbers up to here are exact in every type that holds them */
    LARGEST_READ = 1 << 30,
};

typedef struct {
    const region *r;
    tiling *c;
    int steps_left;
} mask_search;

/* Positions from `first` up to `end`, exclusive. NULL is no bound. */
typedef struct {
    const ptoc_extent *first, *end;
    bool is_empty;
} span;

static const span EVERYWHERE = {0}, NOWHERE = {.is_empty = true};

/* At position j, `scale * value - slope * j` lies between `low` and `high`. Nothing is known if `scale` is 0. */
typedef struct {
    int64_t scale, slope;
    const ptoc_extent *low, *high;
} line;

static const line UNKNOWN = {0};

static span both(span a, span b)
{
    return (span){a.first && b.first ? ptoc_max(a.first, b.first)
                  : a.first          ? a.first
                                     : b.first,
                  a.end && b.end ? ptoc_min(a.end, b.end)
                  : a.end        ? a.end
                                 : b.end,
                  a.is_empty || b.is_empty};
}

static span either(span a, span b)
{
    if (a.is_empty || b.is_empty)
        return a.is_empty ? b : a;
    return (span){a.first && b.first ? ptoc_min(a.first, b.first) : NULL,
                  a.end && b.end ? ptoc_max(a.end, b.end) : NULL, false};
}

/* An operand with its roles. The value is NULL where they do not pass. */
typedef struct {
    ptoc_value *value;
    ptoc_roles roles;
} subject;

static subject operand_of(subject of, int index)
{
    subject operand = {ptoc_operand(of.value->op, index)};
    if (!ptoc_operand_roles(of.value->op, index, of.roles, &operand.roles))
        operand.value = NULL;
    return operand;
}

static line level_line(const ptoc_extent *low, const ptoc_extent *high)
{
    return (line){1, 0, low, high};
}

static line scaled(line a, int64_t factor)
{
    if (!a.scale || llabs(factor) > LARGEST_COEFFICIENT || llabs(a.slope * factor) > LARGEST_COEFFICIENT)
        return UNKNOWN;
    return (line){a.scale, a.slope * factor, ptoc_mul_int(factor < 0 ? a.high : a.low, factor),
                  ptoc_mul_int(factor < 0 ? a.low : a.high, factor)};
}

static line added(line a, line b)
{
    int64_t common = a.scale && b.scale ? a.scale / ptoc_gcd(a.scale, b.scale) * b.scale : 0;
    line left = common ? scaled(a, common / a.scale) : UNKNOWN, right = common ? scaled(b, common / b.scale) : UNKNOWN;
    if (!left.scale || !right.scale || common > LARGEST_COEFFICIENT)
        return UNKNOWN;
    return (line){common, left.slope + right.slope, ptoc_add(left.low, right.low), ptoc_add(left.high, right.high)};
}

static line divided(line a, int64_t divisor)
{
    if (!a.scale || divisor < 1 || a.scale * divisor > LARGEST_COEFFICIENT)
        return UNKNOWN;
    if (!a.slope && a.scale == 1)
        return level_line(ptoc_div_int(a.low, divisor), ptoc_div_int(a.high, divisor));
    return (line){a.scale * divisor, a.slope, ptoc_add_int(a.low, -a.scale * (divisor - 1)), a.high};
}

static line line_of_iota(const mask_search *s, subject x)
{
    ptoc_context *context = s->r->module->context;
    int axis = x.value->op->axis, role = x.roles.of[axis];
    if (role == INNER)
        return (line){1, 1, ptoc_int(context, 0), ptoc_int(context, 0)};
    const ptoc_extent *start = role ? s->c->box.starts[role] : ptoc_int(context, 0);
    return level_line(start,
                      ptoc_add_int(ptoc_add(start, role ? s->c->box.lengths[role] : x.value->type->shape[axis]), -1));
}

/* An integer in memory that is the same for the whole iteration. */
static line line_of_read(mask_search *s, subject x)
{
    ptoc_context *context = s->r->module->context;
    const ptoc_type *type = x.value->type;
    for (int axis = 0; axis < type->rank; axis++)
        if (!ptoc_equals_int(type->shape[axis], 1) &&
            (x.roles.of[axis] < FIRST_BATCH || !ptoc_equals_int(s->c->box.lengths[x.roles.of[axis]], 1)))
            return UNKNOWN;
    if ((type->dtype != PTOC_I32 && type->dtype != PTOC_I64) || x.value->op->tensor->role != PTOC_INPUT)
        return UNKNOWN;
    const ptoc_symbol *symbol = NULL;
    ptoc_foreach (read, &s->c->reads)
        if (read->value == x.value && ptoc_same_roles(read->roles, x.roles))
            symbol = read->symbol;
    if (!symbol) {
        symbol = ptoc_new_symbol(context, x.value->name ? x.value->name : "bound", -LARGEST_READ, LARGEST_READ, 1);
        ptoc_push(context, &s->c->reads, (scalar_read){x.value, x.roles, symbol});
    }
    return level_line(ptoc_of(context, symbol), ptoc_of(context, symbol));
}

static bool is_whole_constant(const ptoc_value *value)
{
    const ptoc_op *op = ptoc_defined_by(value, PTOC_OP_CONSTANT);
    return op && op->constant == floor(op->constant) && fabs(op->constant) <= LARGEST_INDEX;
}

static line line_of(mask_search *s, subject x)
{
    if (!x.value || s->steps_left-- <= 0 || ptoc_dtype_bytes(x.value->type->dtype) == 1)
        return UNKNOWN;
    const ptoc_op *op = x.value->op;
    switch (op->kind) {
    case PTOC_OP_CONSTANT: {
        const ptoc_extent *constant =
            is_whole_constant(x.value) ? ptoc_int(s->r->module->context, (int64_t)op->constant) : NULL;
        return constant ? level_line(constant, constant) : UNKNOWN;
    }
    case PTOC_OP_EXTENT:
        return llabs(op->extent->min / 2) + llabs(op->extent->max / 2) <= LARGEST_INDEX
                   ? level_line(op->extent, op->extent)
                   : UNKNOWN;
    case PTOC_OP_IOTA:
        return line_of_iota(s, x);
    case PTOC_OP_INPUT:
        return line_of_read(s, x);
    case PTOC_OP_NEG:
        return scaled(line_of(s, operand_of(x, 0)), -1);
    case PTOC_OP_ADD:
    case PTOC_OP_SUB:
        return added(line_of(s, operand_of(x, 0)),
                     scaled(line_of(s, operand_of(x, 1)), op->kind == PTOC_OP_ADD ? 1 : -1));
    case PTOC_OP_MUL:
    case PTOC_OP_FLOOR_DIV:
        if (!is_whole_constant(ptoc_operand(op, 1)))
            return UNKNOWN;
        return (op->kind == PTOC_OP_MUL ? scaled : divided)(line_of(s, operand_of(x, 0)),
                                                            (int64_t)ptoc_operand(op, 1)->op->constant);
    case PTOC_OP_PROMOTE:
        return line_of(s, operand_of(x, 0));
    case PTOC_OP_CAST:
        return ptoc_is_narrow_float(x.value->type->dtype) ? UNKNOWN : line_of(s, operand_of(x, 0));
    default:
        return ptoc_is_transparent(op) && !ptoc_is_narrow_float(x.value->type->dtype) ? line_of(s, operand_of(x, 0))
                                                                                      : UNKNOWN;
    }
}

/* Where a whole number can be at most `-margin`. */
static span where_negative(line excess, int margin)
{
    if (!excess.scale || !excess.slope)
        return EVERYWHERE;
    const ptoc_extent *low = ptoc_add_int(excess.low, margin * excess.scale);
    if (excess.slope > 0)
        return (span){.end = ptoc_add_int(ptoc_div_int(ptoc_mul_int(low, -1), excess.slope), 1)};
    return (span){.first = ptoc_ceil_div_int(low, -excess.slope)};
}

/* Where one operand of a comparison can be `margin` or more below the other. */
static span where_ordered(mask_search *s, subject comparison, int lesser, int margin)
{
    subject small = operand_of(comparison, lesser);
    line less_large = scaled(line_of(s, operand_of(comparison, 1 - lesser)), -1);
    while (small.value->type->dtype == PTOC_F32 &&
           (small.value->op->kind == PTOC_OP_CAST || small.value->op->kind == PTOC_OP_PROMOTE))
        small = operand_of(small, 0);
    if (small.value->op->kind != PTOC_OP_ABS)
        return where_negative(added(line_of(s, small), less_large), margin);
    line inside = line_of(s, operand_of(small, 0));
    return both(where_negative(added(inside, less_large), margin),
                where_negative(added(scaled(inside, -1), less_large), margin));
}

/* Where a condition can have this truth value. */
static span where_is(mask_search *s, subject x, bool truth)
{
    if (!x.value || s->steps_left-- <= 0)
        return EVERYWHERE;
    const ptoc_op *op = x.value->op;
    switch (op->kind) {
    case PTOC_OP_CONSTANT:
        return (op->constant != 0) == truth ? EVERYWHERE : NOWHERE;
    case PTOC_OP_NOT:
        return where_is(s, operand_of(x, 0), !truth);
    case PTOC_OP_AND:
    case PTOC_OP_OR:
        return ((op->kind == PTOC_OP_AND) == truth ? both : either)(where_is(s, operand_of(x, 0), truth),
                                                                    where_is(s, operand_of(x, 1), truth));
    case PTOC_OP_LT:
    case PTOC_OP_LE:
        return where_ordered(s, x, !truth, (op->kind == PTOC_OP_LT) == truth);
    case PTOC_OP_EQ:
    case PTOC_OP_NE:
        if ((op->kind == PTOC_OP_EQ) != truth)
            return EVERYWHERE;
        return both(where_ordered(s, x, 0, 0), where_ordered(s, x, 1, 0));
    default:
        return ptoc_is_transparent(op) ? where_is(s, operand_of(x, 0), truth) : EVERYWHERE;
    }
}

static bool is_positive_constant(const ptoc_value *value)
{
    const ptoc_op *op = ptoc_defined_by(value, PTOC_OP_CONSTANT);
    return op && op->constant > 0 && isfinite(op->constant);
}

/* Where a value can differ from `constant`, which is 0 or an infinity. */
static span where_differs(mask_search *s, subject x, double constant)
{
    if (!x.value || s->steps_left-- <= 0)
        return EVERYWHERE;
    const ptoc_op *op = x.value->op;
    if (x.value->type->dtype == PTOC_BOOL)
        return constant == 0 ? where_is(s, x, true) : EVERYWHERE;
    switch (op->kind) {
    case PTOC_OP_CONSTANT:
        return op->constant == constant ? NOWHERE : EVERYWHERE;
    case PTOC_OP_SELECT:
        return either(both(where_is(s, operand_of(x, 0), true), where_differs(s, operand_of(x, 1), constant)),
                      both(where_is(s, operand_of(x, 0), false), where_differs(s, operand_of(x, 2), constant)));
    case PTOC_OP_EXP:
    case PTOC_OP_POW:
        return constant == 0 && ptoc_exponent_of(op, NULL)
                   ? where_differs(s, operand_of(x, op->operand_count - 1), -INFINITY)
                   : EVERYWHERE;
    case PTOC_OP_ADD:
        return (constant == 0 ? either : both)(where_differs(s, operand_of(x, 0), constant),
                                               where_differs(s, operand_of(x, 1), constant));
    case PTOC_OP_SUB:
        return constant == 0 ? EVERYWHERE : where_differs(s, operand_of(x, 0), constant);
    case PTOC_OP_MUL:
    case PTOC_OP_DIV:
        if (constant == 0 && op->kind == PTOC_OP_MUL)
            return both(where_differs(s, operand_of(x, 0), 0), where_differs(s, operand_of(x, 1), 0));
        return constant == 0 || is_positive_constant(ptoc_operand(op, 1)) ? where_differs(s, operand_of(x, 0), constant)
                                                                          : EVERYWHERE;
    case PTOC_OP_CAST:
    case PTOC_OP_PROMOTE:
        return constant == 0 || ptoc_is_float(x.value->type->dtype) ? where_differs(s, operand_of(x, 0), constant)
                                                                    : EVERYWHERE;
    default:
        return ptoc_is_transparent(op) ? where_differs(s, operand_of(x, 0), constant) : EVERYWHERE;
    }
}

static span where_counts(mask_search *s, const online_reduction *each)
{
    double identity = each->kind == PTOC_OP_AMAX ? -INFINITY : each->kind == PTOC_OP_AMIN ? INFINITY : 0;
    span found = where_differs(s, (subject){each->operand, each->operand_roles}, identity);
    if (each->kind != PTOC_OP_MATMUL)
        return found;
    int other = ptoc_operand(each->op, 0) == each->operand;
    ptoc_roles roles = ptoc_roles_in_operand(ptoc_member_under(s->r, ptoc_result(each->op)), other);
    return both(found, where_differs(s, (subject){ptoc_operand(each->op, other), roles}, 0));
}

void ptoc_bound_inner_loop(const region *r, tiling *c)
{
    mask_search s = {r, c, MAX_STEPS};
    span needed = NOWHERE;
    ptoc_foreach (each, &r->reductions)
        needed = either(needed, where_counts(&s, *each));
    ptoc_foreach (m, &r->members)
        if ((*m)->is_output && has_inner_axis((*m)->roles))
            needed = EVERYWHERE;
    c->first = needed.is_empty ? NULL : needed.first;
    c->end = needed.is_empty ? NULL : needed.end;
    /* A read is clamped. One that is at its limit may stand for any larger number, so then nothing is left out. */
    ptoc_foreach (read, &c->reads) {
        const ptoc_extent *value = ptoc_of(r->module->context, read->symbol);
        const ptoc_extent *size = ptoc_max(value, ptoc_mul_int(value, -1));
        const ptoc_extent *is_clamped = ptoc_max_int(ptoc_add_int(size, 1 - LARGEST_READ), 0);
        const ptoc_extent *all = ptoc_mul(is_clamped, r->lengths[INNER]);
        c->first = c->first ? ptoc_min(c->first, ptoc_sub(r->lengths[INNER], all)) : NULL;
        c->end = c->end ? ptoc_max(c->end, all) : NULL;
    }
    /* The tiles that a row's sums are cut into must not move with the other rows of its block. */
    if (c->first && r->module->is_batch_invariant)
        c->first = ptoc_mul_int(ptoc_div_int(ptoc_max_int(c->first, 0), c->sizes.tile), c->sizes.tile);
}
