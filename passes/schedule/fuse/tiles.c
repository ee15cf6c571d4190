/* Builds the ops that give a tile of a value, and the algebra of online reductions that online.c describes. */
#include "passes/schedule/fuse/region.h"

#include "ir/graph/arithmetic.h"

#include <assert.h>
#include <float.h>
#include <math.h>

static ptoc_value *widened(ptoc_builder *b, ptoc_value *x)
{
    return ptoc_is_float(x->type->dtype) ? ptoc_build_promote(b, x, PTOC_F32) : x;
}

static ptoc_value *with_broadcast(ptoc_builder *b, ptoc_op_kind kind, ptoc_value *x, ptoc_value *small)
{
    return ptoc_build_binary(b, kind, x, ptoc_build_expand(b, small, x->type->shape));
}

/* What exponents are taken relative to. It is finite where all is masked, so that no -inf is taken from -inf. */
static ptoc_value *reference_point(ptoc_builder *b, ptoc_value *maximum)
{
    return ptoc_build_with_constant(b, PTOC_OP_MAXIMUM, maximum, -FLT_MAX);
}

static ptoc_value *exponential(ptoc_builder *b, const online_reduction *each, ptoc_value *difference)
{
    return ptoc_build_unary(b, PTOC_OP_EXP, ptoc_build_with_constant(b, PTOC_OP_MUL, difference, each->rate));
}

/* Makes a state that is relative to the maximum `from` relative to `to`. */
static ptoc_value *rebased(ptoc_builder *b, const online_reduction *each, ptoc_value *state, ptoc_value *from,
                           ptoc_value *to)
{
    ptoc_value *difference = with_broadcast(b, PTOC_OP_SUB, reference_point(b, from), reference_point(b, to));
    return with_broadcast(b, PTOC_OP_MUL, state, exponential(b, each, difference));
}

ptoc_value *ptoc_merged_state(ptoc_builder *b, const online_reduction *each, ptoc_value *const *states,
                              ptoc_value *const *partials, ptoc_value *const *merged)
{
    ptoc_value *state = states[each->index], *partial = partials[each->index];
    if (each->reference) {
        int maximum = each->reference->index;
        state = rebased(b, each, state, states[maximum], merged[maximum]);
        partial = rebased(b, each, partial, partials[maximum], merged[maximum]);
    }
    return ptoc_build_binary(b, ptoc_merging_op(each->kind), state, partial);
}

ptoc_value *ptoc_merged_shares(ptoc_builder *b, const online_reduction *each, ptoc_value *const *shares,
                               ptoc_value *const *merged)
{
    ptoc_value *all = shares[each->index];
    if (each->reference)
        all = rebased(b, each, all, shares[each->reference->index], merged[each->reference->index]);
    return ptoc_build_reduce(b, each->kind == PTOC_OP_MATMUL ? PTOC_OP_SUM : each->kind, all, 1);
}

ptoc_value *ptoc_first_state(scope *s, const online_reduction *each)
{
    ptoc_context *context = s->r->module->context;
    ptoc_type whole = *(each->op ? ptoc_result(each->op) : each->operand)->type;
    for (int axis = 0; !each->op && axis < whole.rank; axis++)
        whole.shape[axis] = each->axes >> axis & 1 ? ptoc_int(context, 1) : whole.shape[axis];
    whole.dtype = ptoc_is_float(whole.dtype) ? PTOC_F32 : whole.dtype;
    return ptoc_build_identity(&s->b, ptoc_tile_type(context, &whole, each->roles, &s->box), each->kind);
}

static ptoc_value *ones_like(scope *s, const online_reduction *each, const ptoc_value *whole)
{
    return ptoc_build_constant(&s->b, ptoc_tile_type(s->r->module->context, whole->type, each->operand_roles, &s->box),
                               1);
}

/* The online reduction's operand without its late factors, and with its exponent relative to `maximum`. */
static ptoc_value *early_part(scope *s, const online_reduction *each, ptoc_value *value, ptoc_value *maximum)
{
    ptoc_builder *b = &s->b;
    if (ptoc_level_of(s->r, value) < each->late_level || !each->late_level)
        return ptoc_tile_of(s, value, each->operand_roles);
    const ptoc_op *op = ptoc_without_seams(value)->op;
    if (op->kind == PTOC_OP_EXPAND)
        return ones_like(s, each, value);
    if (ptoc_exponent_of(op, NULL)) {
        ptoc_value *x = widened(b, ptoc_tile_of(s, each->reference->operand, each->operand_roles));
        b->location = op->location;
        ptoc_value *e = exponential(b, each, with_broadcast(b, PTOC_OP_SUB, x, reference_point(b, maximum)));
        return ptoc_build_promote(b, e, value->type->dtype);
    }
    ptoc_value *operands[3];
    for (int i = 0; i < op->operand_count; i++)
        operands[i] = early_part(s, each, ptoc_operand(op, i), maximum);
    return ptoc_compute_tile(b, op, operands, each->operand_roles, &s->box);
}

ptoc_value *ptoc_partial_of(scope *s, const online_reduction *each, ptoc_value *const *partials)
{
    ptoc_value *tile = early_part(s, each, each->operand, each->reference ? partials[each->reference->index] : NULL);
    s->b.location = (each->op ? each->op : each->operand->op)->location;
    if (!each->op || each->kind != PTOC_OP_MATMUL)
        return ptoc_build_reduce(&s->b, each->kind, widened(&s->b, tile), each->axes);
    const member *m = ptoc_member_under(s->r, ptoc_result(each->op));
    int other = each->axes == 1U << m->reduced_axis;
    ptoc_value *operands[] = {tile, tile};
    operands[other] = ptoc_tile_of(s, ptoc_operand(each->op, other), ptoc_roles_in_operand(m, other));
    ptoc_value *matmul = ptoc_build_matmul(&s->b, operands[0], operands[1]);
    matmul->name = "partial";
    return widened(&s->b, matmul);
}

/* A state, and a product of factors that has yet to be applied to it. */
typedef struct {
    ptoc_value *state, *factor;
} scaled;

static ptoc_value *applied(ptoc_builder *b, scaled x)
{
    return x.factor ? with_broadcast(b, PTOC_OP_MUL, x.state, x.factor) : x.state;
}

/* Factors of one shape are multiplied first, which spares passes over a state that is larger. */
static scaled scaled_by(ptoc_builder *b, scaled x, ptoc_op_kind kind, ptoc_value *factor)
{
    if (x.factor && x.factor->type == factor->type)
        return (scaled){x.state, ptoc_build_binary(b, kind, x.factor, factor)};
    if (kind == PTOC_OP_MUL)
        return (scaled){applied(b, x), factor};
    return (scaled){with_broadcast(b, kind, applied(b, x), factor), NULL};
}

static ptoc_value *finished(scope *s, const online_reduction *each)
{
    ptoc_builder *b = &s->b;
    scaled value = {s->states[each->index]};
    ptoc_value *offset = each->reference ? reference_point(b, s->states[each->reference->index]) : NULL;
    ptoc_foreach (factor, &each->factors) {
        assert(offset || factor->kind != OFFSET);
        if (factor->kind == OFFSET)
            offset = with_broadcast(b, PTOC_OP_SUB, offset, widened(b, ptoc_tile_of(s, factor->value, factor->roles)));
    }
    value.factor = offset ? exponential(b, each, offset) : NULL;
    ptoc_foreach (factor, &each->factors)
        if (factor->kind != OFFSET)
            value = scaled_by(b, value, factor->kind == TIMES ? PTOC_OP_MUL : PTOC_OP_DIV,
                              widened(b, ptoc_tile_of(s, factor->value, factor->roles)));
    ptoc_value *result = applied(b, value);
    const ptoc_extent *length = s->r->lengths[INNER];
    if (each->factors.count && ptoc_may_be_zero(length)) {
        /* A sum of nothing is 0, whatever the factors are. */
        ptoc_value *count = ptoc_build_extent(b, result->type, ptoc_min_int(length, 1));
        ptoc_value *zero = ptoc_build_constant(b, result->type, 0);
        result = ptoc_build_select(b, ptoc_build_binary(b, PTOC_OP_LT, zero, count), result, zero);
    }
    return ptoc_build_promote(b, result, ptoc_result(each->op)->type->dtype);
}

static ptoc_value *build_tile(scope *s, ptoc_value *value, ptoc_roles roles)
{
    const member *m = ptoc_member_under(s->r, value);
    const ptoc_op *op = value->op;
    if (!m)
        return ptoc_slice_tile(&s->b, value, roles, &s->box);
    if (value->index)
        return &ptoc_tile_of(s, ptoc_result(op), roles)->op->results[value->index];
    s->b.location = op->location;
    if (m->op == op && m->online)
        return finished(s, m->online);
    ptoc_value **tiles = ptoc_new_array(s->r->module->context, ptoc_value *, op->operand_count);
    for (int i = 0; i < op->operand_count; i++) {
        ptoc_roles of_operand = m->op == op ? ptoc_roles_in_operand(m, i) : (ptoc_roles){0};
        if (m->op != op)
            ptoc_operand_roles(op, i, roles, &of_operand);
        tiles[i] = ptoc_tile_of(s, ptoc_operand(op, i), of_operand);
    }
    return ptoc_compute_tile(&s->b, op, tiles, roles, &s->box);
}

ptoc_value *ptoc_tile_of(scope *s, ptoc_value *value, ptoc_roles roles)
{
    if (s->outer && !has_inner_axis(roles))
        return ptoc_tile_of(s->outer, value, roles);
    struct {
        int id;
        ptoc_roles roles;
    } key = {value->id, roles};
    ptoc_value *tile = ptoc_map_get(&s->tiles, &key, sizeof key);
    if (!tile) {
        tile = build_tile(s, value, roles);
        *ptoc_map_slot(s->r->module->context, &s->tiles, &key, sizeof key) = tile;
    }
    return tile;
}
