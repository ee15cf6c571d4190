/* Warn where the inputs' typical values and the program's types do not go together: a stored f16 that is likely to
 * overflow, an exp with no maximum subtracted, a tolerance finer than the roundings on the way.
 *
 * Shapes were checked when the graph was built. This pass changes nothing, and runs first so that it sees the program
 * as it was written. */
#include "passes/analysis/graph_query.h"
#include "passes/analysis/typical_values.h"
#include "passes/passes.h"

#include <float.h>
#include <math.h>

static const double largest_f16 = 65504;

/* The coarsest rounding that a value has been through and the reference has not. */
typedef struct {
    double error; /* relative; 0 for a value that is exact */
    ptoc_dtype dtype;
    ptoc_location location;
} rounding;

typedef struct {
    ptoc_context *context;
    ptoc_sweep_point point;
    ptoc_typical *values; /* these two by value id */
    rounding *roundings;
} checker;

static double magnitude(ptoc_typical x)
{
    return fmax(fabs(x.low), fabs(x.high));
}

static void check_fits_f16(checker *c, const ptoc_op *op, const ptoc_value *value, const char *what)
{
    ptoc_typical *typical = &c->values[value->id];
    if (value->type->dtype != PTOC_F16 || !typical->is_known || isinf(typical->mean) ||
        magnitude(*typical) <= largest_f16)
        return;
    ptoc_warning(c->context, op->location,
                 "%s%s is likely to overflow f16: typical inputs take it to about %.2g%s, and f16 ends at 65504; scale "
                 "it, use f32 or bf16, or declare the inputs' values with '~'",
                 what, value->name ? ptoc_format(c->context, " '%s'", value->name) : "", magnitude(*typical),
                 ptoc_point_suffix(c->point));
    *typical = (ptoc_typical){0};
}

/* An infinity is harmless in the divisor of a sigmoid, and in the branch that `where` leaves. */
static bool absorbs_infinity(const ptoc_value *value, int steps_left)
{
    ptoc_foreach_use (use, value) {
        const ptoc_op *user = use->user;
        bool passes_on = user->kind == PTOC_OP_ADD || user->kind == PTOC_OP_SUB || user->kind == PTOC_OP_MUL;
        bool absorbs = user->kind == PTOC_OP_SELECT || user->kind == PTOC_OP_MINIMUM ||
                       (user->kind == PTOC_OP_DIV && ptoc_operand(user, 0) != value);
        if (!absorbs && !(passes_on && steps_left && absorbs_infinity(ptoc_result(user), steps_left - 1)))
            return false;
    }
    return true;
}

static bool is_summed(const ptoc_value *value)
{
    ptoc_foreach_use (use, value)
        if (use->user->kind == PTOC_OP_SUM)
            return true;
    return false;
}

static void check_exp(checker *c, const ptoc_op *op)
{
    enum { MOST_STEPS = 3 };
    double rate = 1;
    ptoc_typical argument = c->values[ptoc_exponent_of(op, &rate)->id];
    const ptoc_value *result = ptoc_result(op);
    double overflow = log((double)FLT_MAX) / rate;
    /* A sum of exponentials can always be shifted, so there it is worth a warning well before the overflow. */
    if (!argument.is_known || argument.high <= (is_summed(result) ? overflow / 2 : overflow))
        return;
    if (!absorbs_infinity(result, MOST_STEPS))
        ptoc_warning(
            c->context, op->location,
            "no maximum is subtracted before this exp: typical inputs take its argument to about %.3g%s, and it "
            "overflows at %.3g; write exp(x - x.amax(dim, keepdim=True)), softmax or logsumexp",
            argument.high, ptoc_point_suffix(c->point), overflow);
    c->values[result->id] = (ptoc_typical){0};
}

static rounding coarser(rounding a, rounding b)
{
    return b.error > a.error ? b : a;
}

static rounding rounding_to(ptoc_dtype dtype, const ptoc_op *op)
{
    int bits = dtype == PTOC_BF16 ? 8 : dtype == PTOC_F16 ? 11 : FLT_MANT_DIG;
    return (rounding){ldexp(1, -bits), dtype, op->location};
}

static bool only_picks_values(const ptoc_op *op)
{
    static const ptoc_op_kind kinds[] = {
        PTOC_OP_NEG,    PTOC_OP_ABS,  PTOC_OP_MAXIMUM, PTOC_OP_MINIMUM, PTOC_OP_SELECT, PTOC_OP_CONCAT,
        PTOC_OP_UPDATE, PTOC_OP_AMAX, PTOC_OP_AMIN,    PTOC_OP_TAKE,    PTOC_OP_GATHER, PTOC_OP_SORT,
    };
    for (int i = 0; i < PTOC_COUNT(kinds); i++)
        if (op->kind == kinds[i])
            return true;
    if (op->kind == PTOC_OP_PROMOTE)
        return !ptoc_is_float(ptoc_operand(op, 0)->type->dtype) || ptoc_result(op)->type->dtype == PTOC_F32;
    return op->operand_count == 0 || ptoc_op_info_of(op->kind)->op_class == PTOC_CLASS_VIEW ||
           (op->kind == PTOC_OP_SCATTER && !op->adds);
}

static rounding rounding_of(const checker *c, const ptoc_op *op)
{
    rounding worst = {0};
    bool reference_rounds = op->kind == PTOC_OP_CAST || op->kind == PTOC_OP_FLOOR || op->kind == PTOC_OP_ROUND;
    if (reference_rounds || !ptoc_is_float(ptoc_result(op)->type->dtype))
        return worst;
    bool stores = op->kind == PTOC_OP_SEAM || op->kind == PTOC_OP_OUTPUT;
    bool multiplies = ptoc_is_product(op) || op->kind == PTOC_OP_CONVOLUTION;
    for (int i = 0; i < op->operand_count; i++) {
        const ptoc_value *operand = ptoc_operand(op, i);
        worst = coarser(worst, c->roundings[operand->id]);
        if ((stores || multiplies) && c->roundings[operand->id].error > 0)
            worst = coarser(worst, rounding_to(operand->type->dtype, op));
    }
    return stores || only_picks_values(op) ? worst : coarser(worst, rounding_to(PTOC_F32, op));
}

static void check_tolerance(const checker *c, const ptoc_op *op)
{
    const ptoc_tensor *tensor = op->tensor;
    rounding worst = c->roundings[ptoc_result(op)->id];
    ptoc_typical typical = c->values[ptoc_result(op)->id];
    double size = typical.is_known && typical.deviation > 0 ? hypot(typical.mean, typical.deviation) : 1;
    double usual_error = worst.error / 4;
    bool elements_fail = tensor->rtol + tensor->atol / size < usual_error;
    bool norm_fails = tensor->rtol > 0 && tensor->rtol < usual_error;
    /* Arithmetic in f32 can be exact, on small whole numbers for one, and a tolerance of 0 says that it is. */
    if ((!elements_fail && !norm_fails) || (worst.dtype == PTOC_F32 && tensor->rtol == 0 && tensor->atol == 0))
        return;
    ptoc_warning(
        c->context, tensor->location,
        "the tolerance of '%s' (rtol=%g, atol=%g) cannot be met: rounding to %s on line %d alone gives relative "
        "errors of up to %.1e",
        tensor->name, tensor->rtol, tensor->atol, ptoc_dtype_name(worst.dtype), worst.location.line, worst.error);
}

static void check_op(checker *c, const ptoc_op *op)
{
    const ptoc_value *result = ptoc_result(op);
    if (ptoc_is_product(op) || op->kind == PTOC_OP_CONVOLUTION)
        for (int i = 0; i < 2; i++)
            check_fits_f16(c, op, ptoc_operand(op, i), "this product's operand");
    c->values[result->id] = ptoc_estimate_result(op, c->values, c->point);
    c->roundings[result->id] = rounding_of(c, op);

    if (ptoc_exponent_of(op, NULL))
        check_exp(c, op);
    else if (op->kind == PTOC_OP_CAST || op->kind == PTOC_OP_SEAM)
        check_fits_f16(c, op, result, op->kind == PTOC_OP_CAST ? "the converted value" : "seam");
    else if (op->kind == PTOC_OP_OUTPUT) {
        check_tolerance(c, op);
        check_fits_f16(c, op, result, "output");
    }
}

static bool run(ptoc_module *module, const ptoc_options *options)
{
    (void)options;
    checker c = {
        .context = module->context,
        .point = ptoc_largest_point(module),
        .values = ptoc_new_array(module->context, ptoc_typical, module->graph->value_count),
        .roundings = ptoc_new_array(module->context, rounding, module->graph->value_count),
    };
    ptoc_walk_ops (op, &module->graph->body)
        if (op->kind != PTOC_OP_LOOP && op->result_count)
            check_op(&c, op);
    return true;
}

const ptoc_pass ptoc_pass_contract = {
    .name = "contract",
    .summary = "Warn of likely overflows, and of tolerances that the types cannot meet",
    .level = PTOC_LEVEL_GRAPH,
    .run = run,
};
