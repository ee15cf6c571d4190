/* Numbers that are known while compiling: the elementwise ops on them, and the two words of an i64. */
#ifndef PTOC_IR_GRAPH_ARITHMETIC_H
#define PTOC_IR_GRAPH_ARITHMETIC_H

#include "ptoc/graph.h"

/* In double, as the reference works, and not rounded to any type. An op of one operand ignores `y`. */
double ptoc_compute(ptoc_op_kind kind, double x, double y);
/* The same for integers and bools, wrapping at 64 bits. */
int64_t ptoc_compute_integer(ptoc_op_kind kind, int64_t x, int64_t y);

/* Of an integer type or bool. */
int64_t ptoc_integer_min(ptoc_dtype dtype);
int64_t ptoc_integer_max(ptoc_dtype dtype);
int64_t ptoc_wrap_integer(int64_t value, ptoc_dtype dtype);
int64_t ptoc_saturate_to_integer(double value, ptoc_dtype dtype); /* truncates; NaN gives 0 */

bool ptoc_fits_double(int64_t value);
/* A constant, or the sum of two where no double holds the value. */
ptoc_value *ptoc_build_integer(ptoc_builder *b, const ptoc_type *type, int64_t value);
/* What a reduction of this kind gives for no elements. */
ptoc_value *ptoc_build_identity(ptoc_builder *b, const ptoc_type *type, ptoc_op_kind reduction);

/* An i64 tensor as memory holds it: i32, with a last axis for the low and the high word. */
const ptoc_type *ptoc_type_of_words(ptoc_context *context, const ptoc_type *type);

#endif
