#include "ir/arithmetic.h"

#include <math.h>

double ptoc_compute(ptoc_op_kind kind, double x, double y)
{
    static double (*const functions[])(double) = {
        [PTOC_OP_ABS] = fabs,    [PTOC_OP_EXP] = exp,         [PTOC_OP_LOG] = log,     [PTOC_OP_SQRT] = sqrt,
        [PTOC_OP_FLOOR] = floor, [PTOC_OP_ROUND] = nearbyint, [PTOC_OP_LOG1P] = log1p, [PTOC_OP_TANH] = tanh,
        [PTOC_OP_ERF] = erf,     [PTOC_OP_SIN] = sin,         [PTOC_OP_COS] = cos};
    switch (kind) {
    case PTOC_OP_CAST:
    case PTOC_OP_PROMOTE:
        return x;
    case PTOC_OP_NEG:
        return -x;
    case PTOC_OP_ADD:
        return x + y;
    case PTOC_OP_SUB:
        return x - y;
    case PTOC_OP_MUL:
        return x * y;
    case PTOC_OP_DIV:
        return x / y;
    case PTOC_OP_MAXIMUM:
        return isnan(x) || x > y ? x : y;
    case PTOC_OP_MINIMUM:
        return isnan(x) || x < y ? x : y;
    case PTOC_OP_POW:
        return pow(x, y);
    case PTOC_OP_EQ:
        return x == y;
    case PTOC_OP_NE:
        return x != y;
    case PTOC_OP_LT:
        return x < y;
    case PTOC_OP_LE:
        return x <= y;
    case PTOC_OP_AND:
        return x != 0 && y != 0;
    case PTOC_OP_OR:
        return x != 0 || y != 0;
    case PTOC_OP_NOT:
        return x == 0;
    default:
        return (int)kind < PTOC_COUNT(functions) && functions[kind] ? functions[kind](x) : NAN;
    }
}
