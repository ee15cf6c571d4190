/* Decides in which inner loop each reduction over the inner axis is made.
 *
 * One that depends on an earlier reduction would need an inner loop of its own, unless it depends on it only through
 * factors that are the same along the axis. A sum is linear, so those can wait until the end:
 *
 *     sum(f * c)           = sum(f) * c
 *     sum(f * exp(x - c))  = sum(f * exp(x - m)) * exp(m - c)
 *
 * The second holds for any m. With the maximum of x nothing overflows, and each tile can use its own. */
#include "passes/schedule/fuse/region.h"

#include <math.h>

enum { MAX_FACTORS = 8 };

typedef struct {
    region *r;
    online_reduction *s;
    ptoc_value *exponent; /* the x of the rule */
    int early_level;      /* the highest among what stays in the inner loop */
} factoring;

int ptoc_level_of(const region *r, const ptoc_value *value)
{
    const member *m = ptoc_member_under(r, value);
    return m ? m->level : 0;
}

ptoc_value *ptoc_without_seams(ptoc_value *value)
{
    while (ptoc_defined_by(value, PTOC_OP_SEAM) || ptoc_defined_by(value, PTOC_OP_OUTPUT))
        value = ptoc_operand(value->op, 0);
    return value;
}

static bool keep_in_inner_loop(factoring *f, const ptoc_value *value)
{
    int level = ptoc_level_of(f->r, value);
    if (level >= f->s->late_level)
        return false;
    f->early_level = level > f->early_level ? level : f->early_level;
    return true;
}

static bool take_factor(factoring *f, factor_kind kind, ptoc_value *value)
{
    const ptoc_op *expand = ptoc_defined_by(ptoc_without_seams(value), PTOC_OP_EXPAND);
    if (!expand || ptoc_level_of(f->r, value) < f->s->late_level || f->s->factors.count == MAX_FACTORS)
        return false;
    late_factor factor = {.kind = kind, .value = ptoc_operand(expand, 0)};
    for (int axis = 0; axis < value->type->rank; axis++)
        if (f->s->axes >> axis & 1 && !ptoc_equals_int(factor.value->type->shape[axis], 1))
            return false;
    ptoc_operand_roles(expand, 0, f->s->operand_roles, &factor.roles);
    ptoc_push(f->r->module->context, &f->s->factors, factor);
    return true;
}

static bool is_float_conversion(const ptoc_op *op)
{
    return (op->kind == PTOC_OP_CAST || op->kind == PTOC_OP_PROMOTE) && ptoc_is_float(ptoc_operand(op, 0)->type->dtype);
}

/* Takes apart `rate * (x - offsets)`. */
static bool factor_exponent(factoring *f, ptoc_value *value, bool has_offset)
{
    const ptoc_op *op = ptoc_without_seams(value)->op;
    if (keep_in_inner_loop(f, value)) {
        f->exponent = ptoc_without_seams(value);
        return true;
    }
    if (op->kind == PTOC_OP_SUB)
        return take_factor(f, OFFSET, ptoc_operand(op, 1)) && factor_exponent(f, ptoc_operand(op, 0), true);
    if (op->kind == PTOC_OP_PROMOTE && is_float_conversion(op))
        return factor_exponent(f, ptoc_operand(op, 0), has_offset);
    bool scales = op->kind == PTOC_OP_MUL || op->kind == PTOC_OP_DIV;
    const ptoc_op *scale = scales && !has_offset ? ptoc_defined_by(ptoc_operand(op, 1), PTOC_OP_CONSTANT) : NULL;
    if (!scale || !(scale->constant > 0 && isfinite(scale->constant)))
        return false;
    f->s->rate *= op->kind == PTOC_OP_MUL ? scale->constant : 1 / scale->constant;
    return factor_exponent(f, ptoc_operand(op, 0), false);
}

static bool factor_value(factoring *f, ptoc_value *value)
{
    if (keep_in_inner_loop(f, value) || take_factor(f, TIMES, value))
        return true;
    const ptoc_op *op = ptoc_without_seams(value)->op;
    ptoc_value *first = ptoc_operand(op, 0);
    switch (op->kind) {
    case PTOC_OP_CAST:
    case PTOC_OP_PROMOTE:
        return is_float_conversion(op) && factor_value(f, first);
    case PTOC_OP_NEG:
        return factor_value(f, first);
    case PTOC_OP_MUL:
        return factor_value(f, first) && factor_value(f, ptoc_operand(op, 1));
    case PTOC_OP_DIV:
        return (keep_in_inner_loop(f, ptoc_operand(op, 1)) || take_factor(f, OVER, ptoc_operand(op, 1))) &&
               factor_value(f, first);
    case PTOC_OP_EXP:
    case PTOC_OP_POW:
        first = f->exponent ? NULL : ptoc_exponent_of(op, &f->s->rate);
        return first && factor_exponent(f, first, false);
    case PTOC_OP_SELECT:
        for (int side = 1; side <= 2; side++)
            if (ptoc_is_constant_value(ptoc_operand(op, side), 0))
                return keep_in_inner_loop(f, first) && factor_value(f, ptoc_operand(op, 3 - side));
        return false;
    default:
        return false;
    }
}

static online_reduction *add_reduction(region *r, online_reduction s)
{
    online_reduction *kept = ptoc_new(r->module->context, online_reduction);
    *kept = s;
    kept->index = r->reductions.count;
    ptoc_push(r->module->context, &r->reductions, kept);
    return kept;
}

static const online_reduction *maximum_of(region *r, ptoc_value *x, const online_reduction *user)
{
    ptoc_foreach (each, &r->reductions) {
        const online_reduction *s = *each;
        if (s->kind == PTOC_OP_AMAX && ptoc_without_seams(s->operand) == x && s->axes == user->axes &&
            s->inner_loop == user->inner_loop && ptoc_same_roles(s->operand_roles, user->operand_roles))
            return s;
    }
    online_reduction maximum = {.kind = PTOC_OP_AMAX,
                                .operand = x,
                                .operand_roles = user->operand_roles,
                                .roles = user->operand_roles,
                                .axes = user->axes,
                                .inner_loop = user->inner_loop};
    maximum.roles.of[ptoc_axis_with_role(maximum.roles, INNER)] = PTOC_NO_ROLE;
    return add_reduction(r, maximum);
}

static bool rounds_to_f16(const region *r, const ptoc_value *value, int late_level)
{
    const ptoc_op *op = value->op;
    if (ptoc_level_of(r, value) < late_level || op->kind == PTOC_OP_EXPAND)
        return false;
    bool rounds = op->kind == PTOC_OP_CAST && value->type->dtype == PTOC_F16;
    for (int i = 0; i < op->operand_count && !rounds; i++)
        rounds = rounds_to_f16(r, ptoc_operand(op, i), late_level);
    return rounds;
}

static online_reduction *plan_reduction(region *r, const member *m)
{
    ptoc_op *op = m->op;
    bool is_matmul = op->kind == PTOC_OP_MATMUL;
    int side = is_matmul && ptoc_level_of(r, ptoc_operand(op, 1)) > ptoc_level_of(r, ptoc_operand(op, 0));
    online_reduction plain = {.kind = op->kind,
                              .op = op,
                              .operand = ptoc_operand(op, side),
                              .operand_roles = ptoc_roles_in_operand(m, side),
                              .roles = m->roles,
                              .axes = is_matmul ? 1U << (m->reduced_axis - side) : op->axes,
                              .inner_loop = ptoc_level_of(r, ptoc_operand(op, side))};
    online_reduction factored = plain;
    factored.late_level = plain.inner_loop;
    factored.rate = 1;
    factoring f = {.r = r, .s = &factored};
    ptoc_dtype dtype = plain.operand->type->dtype;
    bool is_linear = ptoc_is_float(dtype) && plain.inner_loop &&
                     (is_matmul ? keep_in_inner_loop(&f, ptoc_operand(op, 1 - side)) : op->kind == PTOC_OP_SUM);
    if (!is_linear || !factor_value(&f, plain.operand))
        return add_reduction(r, plain);
    /* Without its factors a value may leave the narrow range of f16, unless an exponential keeps it near 1. */
    if (!f.exponent && ((is_matmul && dtype == PTOC_F16) || rounds_to_f16(r, plain.operand, plain.inner_loop)))
        return add_reduction(r, plain);
    factored.inner_loop = f.early_level;
    factored.reference = f.exponent ? maximum_of(r, f.exponent, &factored) : NULL;
    return add_reduction(r, factored);
}

void ptoc_plan_reductions(region *r)
{
    ptoc_foreach (each, &r->members) {
        member *m = *each;
        for (int i = 0; i < m->op->operand_count; i++) {
            int level = ptoc_level_of(r, ptoc_operand(m->op, i));
            m->level = level > m->level ? level : m->level;
        }
        int inner_loop = m->is_output && has_inner_axis(m->roles) ? m->level : -1;
        if (m->reduced_axis != PTOC_NO_AXIS) {
            m->online = plan_reduction(r, m);
            inner_loop = m->online->inner_loop;
            m->level = inner_loop + 1 > m->level ? inner_loop + 1 : m->level;
        }
        r->inner_loops = inner_loop + 1 > r->inner_loops ? inner_loop + 1 : r->inner_loops;
    }
}
