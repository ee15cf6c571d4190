/* Decides in which sweep each reduction over the swept axis is made.
 *
 * One that depends on an earlier reduction would need a sweep of its own, unless it depends on it only through
 * factors that are the same along the axis. A sum is linear, so those can wait until the end:
 *
 *     sum(f * c)           = sum(f) * c
 *     sum(f * exp(x - c))  = sum(f * exp(x - m)) * exp(m - c)
 *
 * The second holds for any m. With the maximum of x nothing overflows, and each tile can use its own. */
#include "passes/schedule/fuse/region.h"

#include <math.h>

enum { MOST_FACTORS = 8 };

typedef struct {
    region *r;
    stream *s;
    ptoc_value *exponent; /* the x of the rule */
    int early_level;      /* the highest among what stays in the sweep */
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

static bool keep_in_sweep(factoring *f, const ptoc_value *value)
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
    if (!expand || ptoc_level_of(f->r, value) < f->s->late_level || f->s->factors.count == MOST_FACTORS)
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
    if (keep_in_sweep(f, value)) {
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
    if (keep_in_sweep(f, value) || take_factor(f, TIMES, value))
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
        return (keep_in_sweep(f, ptoc_operand(op, 1)) || take_factor(f, OVER, ptoc_operand(op, 1))) &&
               factor_value(f, first);
    case PTOC_OP_EXP:
    case PTOC_OP_POW:
        first = f->exponent ? NULL : ptoc_exponent_of(op, &f->s->rate);
        return first && factor_exponent(f, first, false);
    case PTOC_OP_SELECT:
        for (int side = 1; side <= 2; side++)
            if (ptoc_is_constant_value(ptoc_operand(op, side), 0))
                return keep_in_sweep(f, first) && factor_value(f, ptoc_operand(op, 3 - side));
        return false;
    default:
        return false;
    }
}

static stream *add_stream(region *r, stream s)
{
    stream *kept = ptoc_new(r->module->context, stream);
    *kept = s;
    kept->index = r->streams.count;
    ptoc_push(r->module->context, &r->streams, kept);
    return kept;
}

static const stream *maximum_of(region *r, ptoc_value *x, const stream *user)
{
    ptoc_foreach (each, &r->streams) {
        const stream *s = *each;
        if (s->kind == PTOC_OP_AMAX && ptoc_without_seams(s->operand) == x && s->axes == user->axes &&
            s->sweep == user->sweep && ptoc_same_roles(s->operand_roles, user->operand_roles))
            return s;
    }
    stream maximum = {.kind = PTOC_OP_AMAX,
                      .operand = x,
                      .operand_roles = user->operand_roles,
                      .roles = user->operand_roles,
                      .axes = user->axes,
                      .sweep = user->sweep};
    maximum.roles.of[ptoc_axis_with_role(maximum.roles, SWEPT)] = PTOC_NO_ROLE;
    return add_stream(r, maximum);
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

static stream *plan_stream(region *r, const member *m)
{
    ptoc_op *op = m->op;
    bool is_product = op->kind == PTOC_OP_MATMUL;
    int side = is_product && ptoc_level_of(r, ptoc_operand(op, 1)) > ptoc_level_of(r, ptoc_operand(op, 0));
    stream plain = {.kind = op->kind,
                    .op = op,
                    .operand = ptoc_operand(op, side),
                    .operand_roles = ptoc_roles_in_operand(m, side),
                    .roles = m->roles,
                    .axes = is_product ? 1U << (m->reduced_axis - side) : op->axes,
                    .sweep = ptoc_level_of(r, ptoc_operand(op, side))};
    stream factored = plain;
    factored.late_level = plain.sweep;
    factored.rate = 1;
    factoring f = {.r = r, .s = &factored};
    ptoc_dtype dtype = plain.operand->type->dtype;
    bool is_linear = ptoc_is_float(dtype) && plain.sweep &&
                     (is_product ? keep_in_sweep(&f, ptoc_operand(op, 1 - side)) : op->kind == PTOC_OP_SUM);
    if (!is_linear || !factor_value(&f, plain.operand))
        return add_stream(r, plain);
    /* Without its factors a value may leave the narrow range of f16, unless an exponential keeps it near 1. */
    if (!f.exponent && ((is_product && dtype == PTOC_F16) || rounds_to_f16(r, plain.operand, plain.sweep)))
        return add_stream(r, plain);
    factored.sweep = f.early_level;
    factored.reference = f.exponent ? maximum_of(r, f.exponent, &factored) : NULL;
    return add_stream(r, factored);
}

void ptoc_plan_streams(region *r)
{
    ptoc_foreach (each, &r->members) {
        member *m = *each;
        for (int i = 0; i < m->op->operand_count; i++) {
            int level = ptoc_level_of(r, ptoc_operand(m->op, i));
            m->level = level > m->level ? level : m->level;
        }
        int sweep = m->is_output && is_swept(m->roles) ? m->level : -1;
        if (m->reduced_axis != PTOC_NO_AXIS) {
            m->stream = plan_stream(r, m);
            sweep = m->stream->sweep;
            m->level = sweep + 1 > m->level ? sweep + 1 : m->level;
        }
        r->sweep_count = sweep + 1 > r->sweep_count ? sweep + 1 : r->sweep_count;
    }
}
