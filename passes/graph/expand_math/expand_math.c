/* Rewrites the ops that the chips lack into those that they have.
 *
 * tanh and erf have cheaper forms whose error is absolute rather than relative, and a division one that differs in the
 * last bit. So the pass first works out, from the outputs backwards, what each value's users could notice. */
#include "passes/analysis/integer_ranges.h"
#include "passes/graph/expand_math/formulas.h"
#include "passes/graph/shorthand.h"
#include "passes/passes.h"

#include <float.h>
#include <math.h>

enum { MAX_GAIN = 64, MAX_ROUGH_GAIN = 16 };

/* A zeroed one is that of a value that nothing uses. */
typedef struct {
    bool is_relative; /* small values must be right to their own last digits */
    bool is_wide;     /* some user sees more than 16 bits of it */
    bool is_offset;   /* some user takes only its absolute error */
    bool is_exact;    /* a rounding to whole numbers, a comparison or a strict tolerance depends on its last bit */
    double gain;      /* by how much an absolute error may grow before that */
} demand;

typedef struct {
    ptoc_module *module;
    demand *demands; /* by value id */
    int value_count; /* before the pass */
    ptoc_ranges *ranges;
} expander;

static double constant_operand(const ptoc_op *op)
{
    for (int i = 0; i < op->operand_count; i++)
        if (ptoc_defined_by(ptoc_operand(op, i), PTOC_OP_CONSTANT))
            return ptoc_operand(op, i)->op->constant;
    return NAN;
}

static bool rounds_operand(const ptoc_op *op)
{
    bool rounds =
        op->kind == PTOC_OP_CAST || op->kind == PTOC_OP_SEAM || op->kind == PTOC_OP_OUTPUT || ptoc_is_product(op);
    return rounds && ptoc_is_narrow_float(ptoc_result(op)->type->dtype);
}

/* What an op asks of its operands, given what is asked of it. */
static demand demand_through(const ptoc_op *op, demand after)
{
    if (rounds_operand(op))
        return (demand){.is_relative = true};
    double rate = 1;
    if (ptoc_exponent_of(op, &rate))
        return (demand){.is_wide = true, .is_offset = true, .gain = rate};
    switch (op->kind) {
    case PTOC_OP_ADD:
    case PTOC_OP_SUB:
        if (isnormal(constant_operand(op)))
            return (demand){.is_wide = after.is_wide, .is_offset = true, .gain = 1 / fabs(constant_operand(op))};
        return after;
    case PTOC_OP_MUL:
        after.is_relative |= isnan(constant_operand(op));
        after.gain *= fabs(constant_operand(op));
        return after;
    case PTOC_OP_AMAX: /* one of the values, which the other users judge */
        return (demand){.is_wide = true};
    case PTOC_OP_CAST:
    case PTOC_OP_PROMOTE:
    case PTOC_OP_NEG:
    case PTOC_OP_SELECT:
        if (ptoc_is_float(ptoc_result(op)->type->dtype))
            return after;
        break;
    default:
        if (ptoc_class_of(op) == PTOC_CLASS_VIEW)
            return after;
    }
    return (demand){.is_relative = true, .is_wide = true};
}

static bool sees_last_bit(const expander *e, const ptoc_op *op)
{
    const double strictest_tolerance = 1e-6;
    if (op->kind == PTOC_OP_OUTPUT && op->tensor->rtol < strictest_tolerance && op->tensor->atol < strictest_tolerance)
        return true;
    if (op->kind == PTOC_OP_FLOOR || op->kind == PTOC_OP_ROUND || op->kind == PTOC_OP_SORT || op->kind == PTOC_OP_MOD ||
        op->kind == PTOC_OP_FLOOR_DIV)
        return true;
    /* Sums of many products have no exact value to keep. */
    if (ptoc_is_product(op))
        return false;
    /* A loop hands its results to its yield. What only its later turns see of a carried value is taken as inexact. */
    const ptoc_op *giver = op->kind == PTOC_OP_YIELD ? op->block->owner : op;
    for (int i = 0; i < giver->result_count; i++)
        if (!ptoc_is_float(giver->results[i].type->dtype) || e->demands[giver->results[i].id].is_exact)
            return true;
    return false;
}

static void find_demands(const expander *e, const ptoc_block *block)
{
    ptoc_foreach_op_reverse (op, block) {
        if (op->body)
            find_demands(e, op->body);
        demand asked = demand_through(op, op->result_count ? e->demands[ptoc_result(op)->id] : (demand){0});
        asked.is_exact = sees_last_bit(e, op);
        for (int i = 0; i < op->operand_count; i++) {
            demand *total = &e->demands[ptoc_operand(op, i)->id];
            total->is_relative |= asked.is_relative;
            total->is_wide |= asked.is_wide;
            total->is_offset |= asked.is_offset;
            total->is_exact |= asked.is_exact;
            total->gain = fmax(total->gain, asked.gain);
        }
    }
}

/* The operand as f32 or i32. A constant stays one, for the formulas to see. */
static ptoc_value *wide_operand(ptoc_builder *b, const ptoc_op *op, int index)
{
    ptoc_value *value = ptoc_operand(op, index);
    ptoc_dtype dtype = ptoc_is_float(value->type->dtype) ? PTOC_F32 : PTOC_I32;
    if (ptoc_defined_by(value, PTOC_OP_CONSTANT))
        return ptoc_build_constant(b, ptoc_with_dtype(b->module->context, value->type, dtype), value->op->constant);
    return ptoc_build_promote(b, value, dtype);
}

static ptoc_value *narrow_again(ptoc_builder *b, ptoc_value *value, ptoc_dtype dtype)
{
    return ptoc_is_small_integer(dtype) ? ptoc_build_cast(b, value, dtype) : ptoc_build_promote(b, value, dtype);
}

/* `value` is `scale * x + offset`, for some x. */
typedef struct {
    ptoc_value *value;
    double scale, offset;
} affine;

/* Follows the value through the constant factors and terms that alone use it. `simplify` has put them second. */
static affine through_constants(affine a)
{
    while (ptoc_has_one_use(a.value)) {
        const ptoc_op *user = a.value->uses->user;
        double constant = constant_operand(user);
        if (user->kind == PTOC_OP_MUL && isnormal(constant))
            a = (affine){ptoc_result(user), a.scale * constant, a.offset * constant};
        else if (user->kind == PTOC_OP_ADD && isfinite(constant))
            a = (affine){ptoc_result(user), a.scale, a.offset + constant};
        else
            break;
    }
    return a;
}

static ptoc_value *scaled(ptoc_builder *b, ptoc_value *x, double factor)
{
    return factor == 1 ? x : ptoc_build_with_constant(b, PTOC_OP_MUL, x, factor);
}

/* The cheap forms are 2 / d - 1. Users mostly add the 1 back and multiply by something, which leaves one division. */
static void expand_offset(const expander *e, ptoc_builder *b, const ptoc_op *op, bool roughly)
{
    ptoc_value *x = ptoc_operand(op, 0);
    const ptoc_op *scaling = ptoc_defined_by(x, PTOC_OP_MUL);
    double factor = scaling ? constant_operand(scaling) : NAN;
    bool folds = fabs(factor) >= 1.0 / MAX_GAIN && fabs(factor) <= MAX_GAIN;
    x = ptoc_build_promote(b, folds ? ptoc_operand(scaling, 0) : x, PTOC_F32);
    factor = folds ? factor : 1;
    ptoc_value *divisor = op->kind == PTOC_OP_TANH ? ptoc_expand_tanh_divisor(b, x, factor)
                                                   : ptoc_expand_erf_divisor(b, x, factor, roughly);

    affine last = through_constants((affine){ptoc_result(op), 2, -1});
    ptoc_dtype dtype = last.value->type->dtype;
    ptoc_op *product = last.offset == 0 && ptoc_has_one_use(last.value) ? last.value->uses->user : NULL;
    if (product && product->kind == PTOC_OP_MUL) {
        *b = ptoc_builder_before(e->module, product);
        ptoc_value *other = wide_operand(b, product, ptoc_operand(product, 0) == last.value);
        ptoc_value *quotient = ptoc_build_binary(b, PTOC_OP_DIV, scaled(b, other, last.scale), divisor);
        ptoc_replace_uses(ptoc_result(product), narrow_again(b, quotient, dtype));
        return;
    }
    ptoc_value *result = ptoc_build_binary(b, PTOC_OP_DIV, ptoc_build_constant(b, x->type, last.scale), divisor);
    if (last.offset != 0)
        result = ptoc_build_with_constant(b, PTOC_OP_ADD, result, last.offset);
    ptoc_replace_uses(last.value, narrow_again(b, result, dtype));
}

static ptoc_value *expand_sigmoid_shape(const expander *e, ptoc_builder *b, const ptoc_op *op)
{
    demand asked = e->demands[ptoc_result(op)->id];
    if (asked.is_offset && !asked.is_relative && asked.gain <= MAX_GAIN) {
        expand_offset(e, b, op, !asked.is_wide && asked.gain <= MAX_ROUGH_GAIN);
        return NULL;
    }
    ptoc_value *x = wide_operand(b, op, 0);
    return op->kind == PTOC_OP_TANH ? ptoc_expand_tanh(b, x) : ptoc_expand_erf(b, x);
}

/* Rounding to 16 bits hides what the cheaper forms lose, even at powers of two. */
static bool may_be_rough(const expander *e, const ptoc_op *op)
{
    demand asked = e->demands[ptoc_result(op)->id];
    return !asked.is_wide && !asked.is_exact;
}

static ptoc_value *expand_binary(const expander *e, ptoc_builder *b, const ptoc_op *op)
{
    ptoc_value *x = wide_operand(b, op, 0);
    ptoc_value *y = wide_operand(b, op, 1);
    if (op->kind == PTOC_OP_POW)
        return ptoc_expand_pow(b, x, y, may_be_rough(e, op));
    if (x->type->dtype == PTOC_F32)
        return ptoc_expand_float_division(b, op->kind, x, y);
    int shift = ptoc_shift_of(op);
    if (shift)
        return (op->kind == PTOC_OP_MOD ? ptoc_build_low_bits : ptoc_build_shift_right)(b, x, shift);
    return ptoc_expand_division(b, op->kind, x, y, ptoc_largest_size(ptoc_range_of(e->ranges, ptoc_operand(op, 0))));
}

static bool is_reduced(const ptoc_value *value)
{
    const ptoc_op *op = ptoc_defining_op(value);
    return op && (ptoc_is_reduction(op) || (ptoc_class_of(op) == PTOC_CLASS_VIEW && is_reduced(ptoc_operand(op, 0))));
}

/* A product takes half the time of a quotient, and `simplify` takes a broadcast's reciprocal on its small side. A mean
 * has too few elements for that to pay, and is exact more often with a true division. */
static ptoc_value *expand_quotient(const expander *e, ptoc_builder *b, const ptoc_op *op)
{
    ptoc_value *x = ptoc_operand(op, 0), *divisor = ptoc_operand(op, 1);
    int id = ptoc_result(op)->id;
    double size = ptoc_defined_by(divisor, PTOC_OP_CONSTANT) ? fabs(divisor->op->constant) : NAN;
    bool is_cheap = (size >= FLT_MIN && 1 / size >= FLT_MIN) || ptoc_defined_by(divisor, PTOC_OP_EXPAND);
    if (!is_cheap || is_reduced(x) || id >= e->value_count || e->demands[id].is_exact)
        return NULL;
    ptoc_value *one = ptoc_build_constant(b, divisor->type, 1);
    return ptoc_build_binary(b, PTOC_OP_MUL, x, ptoc_build_binary(b, PTOC_OP_DIV, one, divisor));
}

static ptoc_value *expand(const expander *e, ptoc_builder *b, const ptoc_op *op)
{
    switch (op->kind) {
    case PTOC_OP_TANH:
    case PTOC_OP_ERF:
        return expand_sigmoid_shape(e, b, op);
    case PTOC_OP_DIV:
        return expand_quotient(e, b, op);
    case PTOC_OP_SIN:
    case PTOC_OP_COS:
        return ptoc_expand_sine(b, wide_operand(b, op, 0), op->kind == PTOC_OP_COS);
    case PTOC_OP_ATAN:
        return ptoc_expand_atan(b, wide_operand(b, op, 0));
    case PTOC_OP_LOG1P:
        return ptoc_expand_log1p(b, wide_operand(b, op, 0));
    case PTOC_OP_LOG2:
    case PTOC_OP_LOG10:
        return ptoc_expand_log(b, wide_operand(b, op, 0), op->kind == PTOC_OP_LOG2 ? 2 : 10, may_be_rough(e, op));
    case PTOC_OP_POW:
    case PTOC_OP_FLOOR_DIV:
    case PTOC_OP_MOD:
        return expand_binary(e, b, op);
    case PTOC_OP_INVERSE_UNIT_LOWER:
        return ptoc_expand_inverse_unit_lower(b, wide_operand(b, op, 0));
    default:
        return NULL;
    }
}

static void expand_block(const expander *e, ptoc_block *block)
{
    ptoc_foreach_op_safe (op, block) {
        if (op->body)
            expand_block(e, op->body);
        ptoc_builder b = ptoc_builder_before(e->module, op);
        ptoc_value *value = expand(e, &b, op);
        if (!value)
            continue;
        ptoc_replace_with_range(e->ranges, ptoc_result(op), narrow_again(&b, value, ptoc_result(op)->type->dtype));
        ptoc_erase_op(op);
    }
}

static bool run(ptoc_module *module, const ptoc_options *options)
{
    (void)options;
    int count = module->graph->value_count;
    ptoc_ranges ranges = ptoc_find_ranges(module);
    expander e = {module, ptoc_new_array(module->context, demand, count), count, &ranges};
    find_demands(&e, &module->graph->body);
    expand_block(&e, &module->graph->body);
    ptoc_remove_dead_ops(module);
    return true;
}

const ptoc_pass ptoc_pass_expand_math = {
    .name = "expand-math",
    .summary = "Rewrite the functions that the chips lack into those that they have",
    .level = PTOC_LEVEL_GRAPH,
    .run = run,
};
