/* Shows that a maximum only keeps exponentials in range, so that the terms of its gradient would cancel.
 *
 * Suppose that each element of the maximum were greater by some d of its own. Each value that follows is then greater
 * by a multiple of d, or is multiplied by a power of exp(d), or changes in a way that this does not follow. */
#include "passes/graph/differentiate/sweep.h"
#include "passes/graph/roles.h"

typedef struct {
    enum { UNCHANGED, SHIFTED, SCALED, UNKNOWN } kind;
    double rate;
    ptoc_roles roles; /* which of its axes are those along which d varies */
} response;

static const response unknown = {UNKNOWN};

static response response_of(const ptoc_map *known, const ptoc_value *value)
{
    const response *found = ptoc_map_get(known, &value->id, sizeof value->id);
    return found ? *found : (response){UNCHANGED};
}

static int count_roles(ptoc_roles roles)
{
    int count = 0;
    for (int axis = 0; axis < PTOC_MAX_RANK; axis++)
        count += roles.of[axis] != 0;
    return count;
}

/* The operand's response, along the result's axes. */
static response passed_on(const ptoc_map *known, const ptoc_op *op, int operand)
{
    response r = response_of(known, ptoc_operand(op, operand));
    if (r.kind == UNCHANGED || r.kind == UNKNOWN)
        return r;
    int before = count_roles(r.roles);
    r.roles = ptoc_result_roles(op, operand, r.roles);
    return count_roles(r.roles) == before ? r : unknown;
}

/* Of a sum of shifted values, or of a product of scaled ones. */
static response combined(int kind, response a, response b, double sign)
{
    if ((a.kind && (int)a.kind != kind) || (b.kind && (int)b.kind != kind) ||
        (a.kind && b.kind && !ptoc_same_roles(a.roles, b.roles)))
        return unknown;
    double rate = a.rate + sign * b.rate;
    return rate == 0 ? (response){UNCHANGED} : (response){kind, rate, a.kind ? a.roles : b.roles};
}

static bool are_equal(response a, response b)
{
    return a.kind == b.kind && a.rate == b.rate && ptoc_same_roles(a.roles, b.roles);
}

/* Scaling leaves 0 as it is, and shifting an infinity. */
static response of_select(const ptoc_op *op, response a, response b)
{
    for (int i = 1; i <= 2; i++) {
        const ptoc_op *fixed = ptoc_defined_by(ptoc_operand(op, i), PTOC_OP_CONSTANT);
        response other = i == 1 ? b : a;
        if (fixed && (other.kind == SCALED ? fixed->constant == 0 : isinf(fixed->constant)))
            return other;
    }
    return are_equal(a, b) ? a : unknown;
}

static response of_product(const ptoc_op *op, response a, response b)
{
    const ptoc_op *factor = ptoc_defined_by(ptoc_operand(op, a.kind == SHIFTED), PTOC_OP_CONSTANT);
    if (op->kind != PTOC_OP_MUL || !factor || (a.kind != SHIFTED && b.kind != SHIFTED))
        return combined(SCALED, a, b, op->kind == PTOC_OP_DIV ? -1 : 1);
    return combined(SHIFTED, (response){UNCHANGED}, a.kind ? a : b, factor->constant);
}

static response response_to(const ptoc_map *known, const ptoc_op *op)
{
    int last = op->operand_count - 1;
    response a = passed_on(known, op, op->kind == PTOC_OP_SELECT), b = passed_on(known, op, last);
    switch (op->kind) {
    case PTOC_OP_CAST:
    case PTOC_OP_PROMOTE:
    case PTOC_OP_SEAM:
    case PTOC_OP_OUTPUT:
    case PTOC_OP_RESHAPE:
    case PTOC_OP_EXPAND:
    case PTOC_OP_PERMUTE:
        return a;
    case PTOC_OP_NEG:
        return a.kind == SCALED ? a : combined(SHIFTED, (response){UNCHANGED}, a, -1);
    case PTOC_OP_EXP:
        return a.kind == SHIFTED ? (response){SCALED, a.rate, a.roles} : unknown;
    case PTOC_OP_LOG:
        return a.kind == SCALED ? (response){SHIFTED, a.rate, a.roles} : unknown;
    case PTOC_OP_SUM:
        return a.kind == SCALED ? a : unknown;
    case PTOC_OP_ADD:
    case PTOC_OP_SUB:
        return a.kind == SCALED && are_equal(a, b) ? a : combined(SHIFTED, a, b, op->kind == PTOC_OP_SUB ? -1 : 1);
    case PTOC_OP_MUL:
    case PTOC_OP_DIV:
    case PTOC_OP_MATMUL:
        return of_product(op, a, b);
    case PTOC_OP_SELECT:
        return of_select(op, a, b);
    default:
        return unknown;
    }
}

static bool uses_changed(const ptoc_map *known, const ptoc_op *op)
{
    bool uses = false;
    for (int i = 0; i < op->operand_count; i++)
        uses |= response_of(known, ptoc_operand(op, i)).kind != UNCHANGED;
    for (const ptoc_op *inner = op->body ? op->body->first : NULL; inner && !uses; inner = inner->next)
        uses = uses_changed(known, inner);
    return uses;
}

bool is_only_an_offset(const sweep *s, const ptoc_op *maximum)
{
    ptoc_context *context = s->d->context;
    const ptoc_value *value = ptoc_result(maximum);
    response *first = ptoc_new(context, response);
    *first = (response){SHIFTED, 1};
    for (int axis = 0; axis < value->type->rank; axis++)
        first->roles.of[axis] = ptoc_equals_int(value->type->shape[axis], 1) ? 0 : (uint8_t)(axis + 1);
    ptoc_map known = {0};
    *ptoc_map_slot(context, &known, &value->id, sizeof value->id) = first;
    ptoc_foreach (each, &s->ops) {
        const ptoc_op *op = *each;
        if (op == maximum || !op->result_count || !uses_changed(&known, op))
            continue;
        response *r = ptoc_new(context, response);
        *r = is_link(op) ? response_of(&known, ptoc_operand(op, 1)) : op->body ? unknown : response_to(&known, op);
        for (int i = 0; i < op->result_count; i++)
            if (ptoc_is_float(op->results[i].type->dtype))
                *ptoc_map_slot(context, &known, &op->results[i].id, sizeof(int)) = r;
    }
    ptoc_foreach (seed, &s->seeds)
        if (response_of(&known, *seed).kind != UNCHANGED)
            return false;
    return true;
}
