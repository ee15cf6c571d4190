/* The elementwise ops on numbers that are known while compiling. */
#ifndef PTOC_IR_ARITHMETIC_H
#define PTOC_IR_ARITHMETIC_H

#include "ptoc/graph.h"

/* In double, as the reference works, and not rounded to any type. An op of one operand ignores `y`. NaN for the ops of
 * integers alone. */
double ptoc_compute(ptoc_op_kind kind, double x, double y);

#endif
