/* The table of rules, with those of elementwise work, views and reductions. Where a function has a kink, they give what
 * PyTorch gives. */
#include "passes/graph/differentiate/sweep.h"

#define X ptoc_operand(op, 0)
#define Y ptoc_operand(op, 1)
#define RESULT ptoc_result(op)
#define WHERE(condition, if_true, if_false) ptoc_build_select(b, condition, if_true, if_false)

static void through_identity(sweep *s, ptoc_op *op, ptoc_value *g)
{
    const term_list *terms = terms_of(s, RESULT);
    add_term(s, ptoc_operand(op, op->operand_count - 1), terms->count == 1 ? terms->items[0] : (term){g});
}

static void through_steps(sweep *s, ptoc_op *op, ptoc_value *g)
{
    (void)s, (void)op, (void)g;
}

static ptoc_value *share_of_unary(ptoc_builder *b, const ptoc_op *op, ptoc_value *g)
{
    switch (op->kind) {
    case PTOC_OP_NEG:
        return UNARY(NEG, g);
    case PTOC_OP_ABS:
        return WHERE(SCALAR(LT, X, 0), UNARY(NEG, g), WHERE(SCALAR(EQ, X, 0), FILLED(g, 0), g));
    case PTOC_OP_EXP:
        return BINARY(MUL, g, RESULT);
    case PTOC_OP_LOG:
        return BINARY(DIV, g, X);
    case PTOC_OP_LOG2:
    case PTOC_OP_LOG10:
        return BINARY(DIV, g, SCALAR(MUL, X, op->kind == PTOC_OP_LOG2 ? M_LN2 : M_LN10));
    case PTOC_OP_LOG1P:
        return BINARY(DIV, g, SCALAR(ADD, X, 1));
    case PTOC_OP_SQRT:
        return BINARY(DIV, g, SCALAR(MUL, RESULT, 2));
    case PTOC_OP_TANH:
        return BINARY(MUL, g, BINARY(SUB, FILLED(g, 1), BINARY(MUL, RESULT, RESULT)));
    case PTOC_OP_ERF:
        return BINARY(MUL, g, SCALAR(MUL, UNARY(EXP, UNARY(NEG, BINARY(MUL, X, X))), M_2_SQRTPI));
    case PTOC_OP_SIN:
        return BINARY(MUL, g, UNARY(COS, X));
    case PTOC_OP_COS:
        return BINARY(MUL, g, UNARY(NEG, UNARY(SIN, X)));
    default:
        return BINARY(DIV, g, SCALAR(ADD, BINARY(MUL, X, X), 1)); /* atan */
    }
}

static void through_unary(sweep *s, ptoc_op *op, ptoc_value *g)
{
    add_adjoint(s, X, share_of_unary(s->b, op, g));
}

static void through_sum_of_two(sweep *s, ptoc_op *op, ptoc_value *g)
{
    ptoc_builder *b = s->b;
    add_adjoint(s, X, g);
    add_adjoint(s, Y, op->kind == PTOC_OP_SUB ? UNARY(NEG, g) : g);
}

static void through_product(sweep *s, ptoc_op *op, ptoc_value *g)
{
    ptoc_builder *b = s->b;
    add_adjoint(s, X, X == Y ? SCALAR(MUL, BINARY(MUL, g, X), 2) : BINARY(MUL, g, Y));
    add_adjoint(s, Y, X == Y ? NULL : BINARY(MUL, g, X));
}

static unsigned stretched_axes(const ptoc_op *expand)
{
    const ptoc_type *from = ptoc_operand(expand, 0)->type;
    unsigned axes = 0;
    for (int axis = 0; axis < from->rank; axis++)
        axes |= (unsigned)(from->shape[axis] != ptoc_result(expand)->type->shape[axis]) << axis;
    return axes;
}

static ptoc_value *summed(ptoc_builder *b, ptoc_value *x, unsigned axes)
{
    return axes ? ptoc_build_reduce(b, PTOC_OP_SUM, x, axes) : x;
}

/* The sum of a value times its adjoint. If all that uses p is `p @ v`, each row's sum is also that of the product times
 * its own adjoint, which needs no pass over p. */
static ptoc_value *weighted_sum(sweep *s, ptoc_value *value, ptoc_value *g, unsigned axes)
{
    ptoc_builder *b = s->b;
    const term_list *terms = terms_of(s, value);
    const term *only = terms->count == 1 && axes == 1U << (value->type->rank - 1) ? terms->items : NULL;
    if (!only || !only->product)
        return summed(b, BINARY(MUL, g, value), axes);
    ptoc_value *weights = ptoc_build_promote(b, only->of_product, g->type->dtype);
    return summed(b, BINARY(MUL, weights, ptoc_build_promote(b, only->product, g->type->dtype)), axes);
}

/* The z of `c + exp(z)` with a positive constant, or NULL. */
static ptoc_value *exponent_within(const derivation *d, const ptoc_value *x, double *constant)
{
    const ptoc_op *sum = ptoc_defined_by(x, PTOC_OP_ADD);
    for (int i = 0; sum && i < 2; i++) {
        const ptoc_op *power = ptoc_defined_by(ptoc_operand(sum, i), PTOC_OP_EXP);
        const ptoc_op *added = ptoc_defined_by(ptoc_operand(sum, 1 - i), PTOC_OP_CONSTANT);
        if (power && added && added->constant > 0 && !is_wanted(d, x) && !is_wanted(d, ptoc_result(power)) &&
            !is_active(d, ptoc_result(added))) {
            *constant = added->constant;
            return ptoc_operand(power, 0);
        }
    }
    return NULL;
}

static void through_quotient(sweep *s, ptoc_op *op, ptoc_value *g)
{
    ptoc_builder *b = s->b;
    const ptoc_op *expand = is_wanted(s->d, Y) ? NULL : ptoc_defined_by(Y, PTOC_OP_EXPAND);
    double constant = 0;
    ptoc_value *exponent = exponent_within(s->d, Y, &constant), *scaled = BINARY(DIV, g, Y);
    if (exponent) {
        /* By way of the exponential, which may overflow, this would be 0 times infinity. */
        ptoc_value *share = SCALAR(ADD, BINARY(DIV, FILLED(g, constant), Y), -1);
        add_adjoint(s, exponent, BINARY(MUL, BINARY(MUL, g, RESULT), share));
    } else if (expand) {
        ptoc_value *divisor = ptoc_operand(expand, 0), *sum = weighted_sum(s, RESULT, g, stretched_axes(expand));
        add_adjoint(s, divisor, UNARY(NEG, BINARY(DIV, sum, divisor)));
    } else {
        add_adjoint(s, Y, UNARY(NEG, BINARY(MUL, scaled, RESULT)));
    }
    add_adjoint(s, X, scaled);
}

static void through_choice_of_two(sweep *s, ptoc_op *op, ptoc_value *g)
{
    ptoc_builder *b = s->b;
    ptoc_value *shared = WHERE(BINARY(EQ, X, Y), SCALAR(MUL, g, 0.5), g);
    for (int i = 0; i < 2; i++) {
        int lesser = op->kind == PTOC_OP_MAXIMUM ? i : 1 - i;
        ptoc_value *loses = BINARY(LT, ptoc_operand(op, lesser), ptoc_operand(op, 1 - lesser));
        add_adjoint(s, ptoc_operand(op, i), WHERE(loses, FILLED(g, 0), shared));
    }
}

static void through_power(sweep *s, ptoc_op *op, ptoc_value *g)
{
    ptoc_builder *b = s->b;
    const ptoc_op *fixed = ptoc_defined_by(Y, PTOC_OP_CONSTANT);
    ptoc_value *zero = FILLED(g, 0);
    ptoc_value *slope = BINARY(MUL, BINARY(POW, X, fixed ? FILLED(g, fixed->constant - 1) : SCALAR(ADD, Y, -1)), Y);
    if (fixed)
        add_adjoint(s, X, fixed->constant == 0 ? NULL : BINARY(MUL, g, slope));
    else
        add_adjoint(s, X, WHERE(SCALAR(EQ, Y, 0), zero, BINARY(MUL, g, slope)));
    ptoc_value *is_flat = BINARY(AND, SCALAR(EQ, X, 0), BINARY(LE, zero, Y));
    add_adjoint(s, Y, BINARY(MUL, g, WHERE(is_flat, zero, BINARY(MUL, RESULT, UNARY(LOG, X)))));
}

static void through_remainder(sweep *s, ptoc_op *op, ptoc_value *g)
{
    ptoc_builder *b = s->b;
    add_adjoint(s, X, g);
    add_adjoint(s, Y, UNARY(NEG, BINARY(MUL, g, BINARY(FLOOR_DIV, X, Y))));
}

static void through_select(sweep *s, ptoc_op *op, ptoc_value *g)
{
    ptoc_builder *b = s->b;
    add_adjoint(s, ptoc_operand(op, 1), WHERE(X, g, FILLED(g, 0)));
    add_adjoint(s, ptoc_operand(op, 2), WHERE(X, FILLED(g, 0), g));
}

static void through_reshape(sweep *s, ptoc_op *op, ptoc_value *g)
{
    add_adjoint(s, X, ptoc_build_reshape_as(s->b, g, X->type));
}

static void through_expand(sweep *s, ptoc_op *op, ptoc_value *g)
{
    add_adjoint(s, X, summed(s->b, g, stretched_axes(op)));
}

static void through_permute(sweep *s, ptoc_op *op, ptoc_value *g)
{
    int back[PTOC_MAX_RANK];
    for (int axis = 0; axis < g->type->rank; axis++)
        back[op->order[axis]] = axis;
    add_adjoint(s, X, ptoc_build_permute(s->b, g, back));
}

static void through_slice(sweep *s, ptoc_op *op, ptoc_value *g)
{
    bool has_steps = false;
    for (int axis = 0; op->steps && axis < g->type->rank; axis++)
        has_steps |= op->steps[axis] != 1;
    add_term(s, X, (term){g, op->starts, has_steps ? op->steps : NULL});
}

static void through_concat(sweep *s, ptoc_op *op, ptoc_value *g)
{
    extent start = ptoc_int(s->b->module->context, 0);
    for (int i = 0; i < op->operand_count; i++) {
        extent length = ptoc_operand(op, i)->type->shape[op->axis];
        add_adjoint(s, ptoc_operand(op, i), part_along(s->b, g, op->axis, start, length));
        start = ptoc_add(start, length);
    }
}

static void through_update(sweep *s, ptoc_op *op, ptoc_value *g)
{
    ptoc_value *rest = ptoc_build_update(s->b, g, zero_adjoint(s->b, Y->type), op->starts);
    rest->op->steps = op->steps;
    add_adjoint(s, X, rest);
    add_adjoint(s, Y, ptoc_build_slice(s->b, g, op->starts, Y->type->shape, op->steps));
}

static void through_sum(sweep *s, ptoc_op *op, ptoc_value *g)
{
    add_adjoint(s, X, ptoc_build_expand(s->b, g, X->type->shape));
}

/* Equal extremes share the gradient. */
static void through_extreme(sweep *s, ptoc_op *op, ptoc_value *g)
{
    ptoc_builder *b = s->b;
    if (is_only_an_offset(s, op))
        return;
    ptoc_value *is_extreme = BINARY(EQ, X, ptoc_build_expand(b, RESULT, X->type->shape));
    ptoc_value *count = summed(b, ptoc_build_promote(b, is_extreme, g->type->dtype), op->axes);
    ptoc_value *share = ptoc_build_expand(b, BINARY(DIV, g, count), X->type->shape);
    add_adjoint(s, X, WHERE(is_extreme, share, FILLED(share, 0)));
}

/* The sum from each element on, as the total less what comes before. A scan from the end would need two gathers. */
static void through_cumsum(sweep *s, ptoc_op *op, ptoc_value *g)
{
    ptoc_builder *b = s->b;
    ptoc_value *total = ptoc_build_expand(b, summed(b, g, 1U << op->axis), g->type->shape);
    add_adjoint(s, X, BINARY(ADD, BINARY(SUB, total, ptoc_build_cumsum(b, g, op->axis)), g));
}

/* An op that gives floats and is missing here has no derivative. */
static gradient_rule *const rules[PTOC_OP_COUNT] = {
    [PTOC_OP_CAST] = through_identity,
    [PTOC_OP_PROMOTE] = through_identity,
    [PTOC_OP_COPY] = through_identity,
    [PTOC_OP_SEAM] = through_identity,
    [PTOC_OP_OUTPUT] = through_identity,
    [PTOC_OP_SURROGATE] = through_identity,
    [PTOC_OP_FLOOR] = through_steps,
    [PTOC_OP_ROUND] = through_steps,
    [PTOC_OP_FLOOR_DIV] = through_steps,
    [PTOC_OP_NEG] = through_unary,
    [PTOC_OP_ABS] = through_unary,
    [PTOC_OP_EXP] = through_unary,
    [PTOC_OP_LOG] = through_unary,
    [PTOC_OP_LOG2] = through_unary,
    [PTOC_OP_LOG10] = through_unary,
    [PTOC_OP_LOG1P] = through_unary,
    [PTOC_OP_SQRT] = through_unary,
    [PTOC_OP_TANH] = through_unary,
    [PTOC_OP_ERF] = through_unary,
    [PTOC_OP_SIN] = through_unary,
    [PTOC_OP_COS] = through_unary,
    [PTOC_OP_ATAN] = through_unary,
    [PTOC_OP_ADD] = through_sum_of_two,
    [PTOC_OP_SUB] = through_sum_of_two,
    [PTOC_OP_MUL] = through_product,
    [PTOC_OP_DIV] = through_quotient,
    [PTOC_OP_MAXIMUM] = through_choice_of_two,
    [PTOC_OP_MINIMUM] = through_choice_of_two,
    [PTOC_OP_POW] = through_power,
    [PTOC_OP_MOD] = through_remainder,
    [PTOC_OP_SELECT] = through_select,
    [PTOC_OP_RESHAPE] = through_reshape,
    [PTOC_OP_EXPAND] = through_expand,
    [PTOC_OP_PERMUTE] = through_permute,
    [PTOC_OP_SLICE] = through_slice,
    [PTOC_OP_WINDOW] = through_window,
    [PTOC_OP_CONCAT] = through_concat,
    [PTOC_OP_UPDATE] = through_update,
    [PTOC_OP_SUM] = through_sum,
    [PTOC_OP_AMAX] = through_extreme,
    [PTOC_OP_AMIN] = through_extreme,
    [PTOC_OP_CUMSUM] = through_cumsum,
    [PTOC_OP_MATMUL] = through_matmul,
    [PTOC_OP_GROUPED_MATMUL] = through_grouped_matmul,
    [PTOC_OP_CONVOLUTION] = through_convolution,
    [PTOC_OP_INVERSE_UNIT_LOWER] = through_inverse,
    [PTOC_OP_TAKE] = through_take,
    [PTOC_OP_GATHER] = through_gather,
    [PTOC_OP_SCATTER] = through_scatter,
    [PTOC_OP_SORT] = through_sort,
};

static void through_op(sweep *s, ptoc_op *op)
{
    if (op->body) {
        through_loop(s, op);
        return;
    }
    const term_list *terms = op->result_count ? terms_of(s, RESULT) : NULL;
    if (!terms || !has_active_operand(s->d, op))
        return;
    if (!rules[op->kind])
        ptoc_abandon(s->b->module->context, op->location,
                     "a view of bits has no derivative, which 'grad' on line %d needs", s->d->grad->location.line);
    for (int i = op->kind == PTOC_OP_SURROGATE; i < op->operand_count; i++)
        add_adjoint(s, ptoc_operand(op, i), NULL);
    if (terms->count)
        rules[op->kind](s, op, adjoint_of(s, RESULT));
}

void run_sweep(sweep *s)
{
    for (int i = s->ops.count - 1; i >= 0; i--) {
        s->b->location = s->ops.items[i]->location;
        through_op(s, s->ops.items[i]);
    }
}
