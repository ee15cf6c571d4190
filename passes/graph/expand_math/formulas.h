/* What `expand-math` puts in place of each op. Operands and results are f32 or i32. */
#ifndef PTOC_PASSES_GRAPH_EXPAND_MATH_FORMULAS_H
#define PTOC_PASSES_GRAPH_EXPAND_MATH_FORMULAS_H

#include "passes/analysis/graph_query.h"

enum { F32_BIAS = 127, F32_FRACTION_BITS = 23 };

/* formulas.c */
ptoc_value *ptoc_expand_tanh(ptoc_builder *b, ptoc_value *x);
ptoc_value *ptoc_expand_erf(ptoc_builder *b, ptoc_value *x);
/* The d for which f(factor * x) is 2 / d - 1. That is cheaper, but near zero its error is small only beside 1.
 * `roughly` allows an error of 1.2e-5, and in 1 + erf a relative one of 1.7% down to -3.1. */
ptoc_value *ptoc_expand_tanh_divisor(ptoc_builder *b, ptoc_value *x, double factor);
ptoc_value *ptoc_expand_erf_divisor(ptoc_builder *b, ptoc_value *x, double factor, bool roughly);
ptoc_value *ptoc_expand_sine(ptoc_builder *b, ptoc_value *x, bool is_cosine);
ptoc_value *ptoc_expand_log1p(ptoc_builder *b, ptoc_value *x);
ptoc_value *ptoc_expand_atan(ptoc_builder *b, ptoc_value *x);

/* powers.c. `roughly` allows an error of 1e-5, at powers of the base too. */
ptoc_value *ptoc_expand_pow(ptoc_builder *b, ptoc_value *x, ptoc_value *y, bool roughly);
ptoc_value *ptoc_expand_log(ptoc_builder *b, ptoc_value *x, double base, bool roughly);
ptoc_value *ptoc_power_of_two(ptoc_builder *b, ptoc_value *exponent); /* of an i32, where the f32 is normal */

/* division.c. `kind` is FLOOR_DIV or MOD. No element of an integer x is larger in size than `bound`. */
ptoc_value *ptoc_expand_division(ptoc_builder *b, ptoc_op_kind kind, ptoc_value *x, ptoc_value *y, double bound);
ptoc_value *ptoc_expand_float_division(ptoc_builder *b, ptoc_op_kind kind, ptoc_value *x, ptoc_value *y);

/* inverse.c */
ptoc_value *ptoc_expand_inverse_unit_lower(ptoc_builder *b, ptoc_value *a);

#endif
