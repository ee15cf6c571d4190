#include "passes/analysis/typical_values.h"
#include "ptoc/graph_query.h"

#include <math.h>

/* One normal value in two million lies further from the mean than this many deviations. */
static const double tail = 5;

static const ptoc_typical unknown = {0};

static ptoc_typical bounded(double mean, double deviation, double low, double high)
{
    if (isnan(mean) || isnan(deviation))
        return unknown;
    mean = fmax(low, fmin(mean, high));
    return (ptoc_typical){true, mean, deviation, fmax(low, mean - tail * deviation),
                          fmin(high, mean + tail * deviation)};
}

static ptoc_typical normal(double mean, double deviation)
{
    return bounded(mean, deviation, -INFINITY, INFINITY);
}

static ptoc_typical uniform(double low, double high)
{
    return bounded((low + high) / 2, (high - low) / sqrt(12), low, high);
}

static double number_at(ptoc_sweep_point point, const ptoc_number *number)
{
    switch (number->kind) {
    case PTOC_NUMBER_CONSTANT:
        break;
    case PTOC_NUMBER_EXTENT:
        return (double)ptoc_extent_at(point, number->extent);
    case PTOC_NUMBER_ADD:
        return number_at(point, number->left) + number_at(point, number->right);
    case PTOC_NUMBER_SUB:
        return number_at(point, number->left) - number_at(point, number->right);
    case PTOC_NUMBER_MUL:
        return number_at(point, number->left) * number_at(point, number->right);
    case PTOC_NUMBER_DIV:
        return number_at(point, number->left) / number_at(point, number->right);
    case PTOC_NUMBER_POW:
        return pow(number_at(point, number->left), number_at(point, number->right));
    }
    return number->constant;
}

ptoc_typical ptoc_drawn_values(const ptoc_tensor *tensor, ptoc_sweep_point point)
{
    ptoc_dtype dtype = tensor->type->dtype;
    if (tensor->draw == PTOC_DRAW_DEFAULT)
        return ptoc_is_float(dtype) ? normal(0, 1) : dtype == PTOC_BOOL ? uniform(0, 1) : uniform(-128, 127);
    double first = number_at(point, tensor->draw_arguments[0]);
    if (tensor->draw == PTOC_DRAW_OFFSETS || tensor->draw == PTOC_DRAW_BOUNDARIES)
        return uniform(0, first);
    double second = number_at(point, tensor->draw_arguments[1]);
    if (tensor->draw == PTOC_DRAW_NORMAL)
        return normal(first, second);
    return uniform(first, tensor->draw == PTOC_DRAW_UNIFORM ? second : second - 1);
}

static ptoc_typical negated(ptoc_typical x)
{
    return (ptoc_typical){true, -x.mean, x.deviation, -x.high, -x.low};
}

static ptoc_typical sum(ptoc_typical a, ptoc_typical b)
{
    return bounded(a.mean + b.mean, hypot(a.deviation, b.deviation), a.low + b.low, a.high + b.high);
}

static ptoc_typical product(ptoc_typical a, ptoc_typical b)
{
    double corners[] = {a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high};
    double deviation = hypot(a.deviation * b.deviation, hypot(a.deviation * b.mean, a.mean * b.deviation));
    return bounded(a.mean * b.mean, deviation, fmin(fmin(corners[0], corners[1]), fmin(corners[2], corners[3])),
                   fmax(fmax(corners[0], corners[1]), fmax(corners[2], corners[3])));
}

static ptoc_typical absolute(ptoc_typical x)
{
    if (x.low >= 0 || x.high <= 0)
        return x.low >= 0 ? x : negated(x);
    return (ptoc_typical){true, hypot(x.mean, 0.8 * x.deviation), 0.6 * x.deviation, 0, fmax(-x.low, x.high)};
}

static ptoc_typical square(ptoc_typical x)
{
    ptoc_typical size = absolute(x);
    return (ptoc_typical){true, pow(hypot(x.mean, x.deviation), 2),
                          x.deviation * hypot(M_SQRT2 * x.deviation, 2 * x.mean), size.low * size.low,
                          size.high * size.high};
}

/* Of a function that only rises or only falls over the range of x. */
static ptoc_typical mapped(ptoc_typical x, double (*function)(double))
{
    double from = function(x.low);
    double to = function(x.high);
    double below = function(fmax(x.low, x.mean - x.deviation));
    double above = function(fmin(x.high, x.mean + x.deviation));
    if (isnan(from) || isnan(to))
        return unknown;
    return (ptoc_typical){true, function(x.mean), fabs(above - below) / 2, fmin(from, to), fmax(from, to)};
}

static double reciprocal(double x)
{
    return 1 / x;
}

static ptoc_typical quotient(ptoc_typical a, ptoc_typical b)
{
    /* A divisor that varies widely is usually there to cancel the same variation in the dividend. */
    bool is_steady = b.deviation <= fabs(b.mean) / (2 * tail) && (b.low > 0 || b.high < 0);
    if (is_steady)
        return product(a, mapped(b, reciprocal));
    return b.low >= 1 && b.low < 2 ? product(a, uniform(0, 1)) : unknown;
}

static ptoc_typical larger(ptoc_typical a, ptoc_typical b)
{
    if (a.low >= b.high || b.low >= a.high)
        return a.low >= b.high ? a : b;
    return (ptoc_typical){true, fmax(a.mean, b.mean), fmax(a.deviation, b.deviation), fmax(a.low, b.low),
                          fmax(a.high, b.high)};
}

/* An infinity is put there on purpose, as a mask. */
static ptoc_typical either(ptoc_typical a, ptoc_typical b)
{
    if (isinf(a.mean) || isinf(b.mean))
        return isinf(a.mean) ? b : a;
    return (ptoc_typical){true, (a.mean + b.mean) / 2, fmax(a.deviation, b.deviation), fmin(a.low, b.low),
                          fmax(a.high, b.high)};
}

static ptoc_typical total(ptoc_typical x, double count)
{
    return bounded(x.mean * count, x.deviation * sqrt(count), x.low * count, x.high * count);
}

/* The value that this one rearranges or retypes. The search is short, to keep the pass linear. */
static const ptoc_value *source_of(const ptoc_value *value)
{
    enum { MOST_STEPS = 16 };
    for (int step = 0; step < MOST_STEPS; step++) {
        const ptoc_op *op = ptoc_defining_op(value);
        if (!op || (ptoc_op_info_of(op->kind)->op_class != PTOC_CLASS_VIEW && op->kind != PTOC_OP_PROMOTE &&
                    op->kind != PTOC_OP_CAST && op->kind != PTOC_OP_SEAM))
            break;
        value = ptoc_operand(op, 0);
    }
    return value;
}

/* Differences of a tensor's own elements, or from their maximum, are not those of independent values. */
static ptoc_typical difference(const ptoc_op *op, ptoc_typical a, ptoc_typical b)
{
    const ptoc_value *right = source_of(ptoc_operand(op, 1));
    if (source_of(ptoc_operand(op, 0)) == right)
        return unknown;
    if (right->op->kind == PTOC_OP_AMAX)
        return bounded(a.mean - a.high, a.deviation, a.low - a.high, 0);
    return sum(a, negated(b));
}

static double length_at(ptoc_sweep_point point, const ptoc_op *op, unsigned axes)
{
    const ptoc_type *type = ptoc_operand(op, 0)->type;
    double length = 1;
    for (int axis = 0; axis < type->rank; axis++)
        length *= axes >> axis & 1 ? (double)ptoc_extent_at(point, type->shape[axis]) : 1;
    return length;
}

static ptoc_typical of_one(const ptoc_op *op, ptoc_typical x, ptoc_sweep_point point)
{
    switch (op->kind) {
    case PTOC_OP_NEG:
        return negated(x);
    case PTOC_OP_ABS:
        return absolute(x);
    case PTOC_OP_EXP:
        return mapped(x, exp);
    case PTOC_OP_SQRT:
        return mapped(x, sqrt);
    case PTOC_OP_LOG:
        return x.low > 0 ? mapped(x, log) : unknown;
    case PTOC_OP_LOG2:
    case PTOC_OP_LOG10:
        return x.low > 0 ? mapped(x, op->kind == PTOC_OP_LOG2 ? log2 : log10) : unknown;
    case PTOC_OP_ATAN:
        return mapped(x, atan);
    case PTOC_OP_LOG1P:
        return x.low > -1 ? mapped(x, log1p) : unknown;
    case PTOC_OP_SUM:
        return total(x, length_at(point, op, op->axes));
    case PTOC_OP_CUMSUM:
        return either(x, total(x, length_at(point, op, 1U << op->axis)));
    case PTOC_OP_ARGMAX:
    case PTOC_OP_INVERSE_UNIT_LOWER:
        return unknown;
    default:
        return x;
    }
}

static ptoc_typical of_two(const ptoc_op *op, ptoc_typical a, ptoc_typical b, ptoc_sweep_point point)
{
    switch (op->kind) {
    case PTOC_OP_ADD:
        return sum(a, b);
    case PTOC_OP_SUB:
        return difference(op, a, b);
    case PTOC_OP_MUL:
        return ptoc_operand(op, 0) == ptoc_operand(op, 1) ? square(a) : product(a, b);
    case PTOC_OP_DIV:
        return quotient(a, b);
    case PTOC_OP_POW:
        if (a.deviation == 0 && b.deviation == 0)
            return normal(pow(a.mean, b.mean), 0);
        return a.deviation == 0 && a.mean > 0 ? mapped(product(b, normal(log(a.mean), 0)), exp) : unknown;
    case PTOC_OP_MAXIMUM:
        return larger(a, b);
    case PTOC_OP_MINIMUM:
        return negated(larger(negated(a), negated(b)));
    case PTOC_OP_MATMUL:
    case PTOC_OP_GROUPED_MATMUL:
        return total(product(a, b), length_at(point, op, 1U << (ptoc_operand(op, 0)->type->rank - 1)));
    case PTOC_OP_CONVOLUTION:
        return total(product(a, b), (double)ptoc_extent_at(point, ptoc_convolution_depth(op)));
    case PTOC_OP_CONCAT:
    case PTOC_OP_UPDATE:
        return either(a, b);
    default:
        return unknown;
    }
}

ptoc_typical ptoc_estimate_result(const ptoc_op *op, const ptoc_typical *values, ptoc_sweep_point point)
{
    ptoc_typical operands[3] = {0};
    for (int i = 0; i < op->operand_count && i < PTOC_COUNT(operands); i++)
        operands[i] = values[ptoc_operand(op, i)->id];
    if (ptoc_result(op)->type->dtype == PTOC_BOOL)
        return uniform(0, 1);

    switch (op->kind) {
    case PTOC_OP_INPUT:
        return ptoc_drawn_values(op->tensor, point);
    case PTOC_OP_CONSTANT:
        return normal(op->constant, 0);
    case PTOC_OP_EXTENT:
        return normal((double)ptoc_extent_at(point, op->extent), 0);
    case PTOC_OP_IOTA:
        return uniform(0, (double)ptoc_extent_at(point, ptoc_result(op)->type->shape[op->axis]) - 1);
    case PTOC_OP_TANH:
    case PTOC_OP_ERF:
    case PTOC_OP_SIN:
    case PTOC_OP_COS:
        return uniform(-1, 1);
    case PTOC_OP_TAKE:
    case PTOC_OP_GATHER:
        return operands[0];
    case PTOC_OP_SELECT:
        return operands[1].is_known && operands[2].is_known ? either(operands[1], operands[2]) : unknown;
    default:
        if (!operands[0].is_known || (op->operand_count > 1 && !operands[1].is_known))
            return unknown;
        return op->operand_count == 1 ? of_one(op, operands[0], point) : of_two(op, operands[0], operands[1], point);
    }
}
