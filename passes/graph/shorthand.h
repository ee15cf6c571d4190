/* Short names for writing formulas as graph ops, at the builder `b`. */
#ifndef PTOC_PASSES_GRAPH_SHORTHAND_H
#define PTOC_PASSES_GRAPH_SHORTHAND_H

#include "passes/analysis/graph_query.h"

#define UNARY(kind, x) ptoc_build_unary(b, PTOC_OP_##kind, x)
#define BINARY(kind, x, y) ptoc_build_binary(b, PTOC_OP_##kind, x, y)
#define SCALAR(kind, x, constant) ptoc_build_with_constant(b, PTOC_OP_##kind, x, constant)
#define CAST(dtype, x) ptoc_build_cast(b, x, PTOC_##dtype)
#define FILLED(like, constant) ptoc_build_constant(b, (like)->type, constant)
#define CLAMP(x, low, high) SCALAR(MINIMUM, SCALAR(MAXIMUM, x, low), high)
#define TAKE_AWAY(x, count, unit) BINARY(ADD, x, SCALAR(MUL, count, -(unit)))

/* Keeps the sign. `tile` makes one instruction of a division by a power of two, and of two in a row. */
static inline ptoc_value *ptoc_build_shift_right(ptoc_builder *b, ptoc_value *word, int bits)
{
    enum { LONGEST = 30 }; /* 2^31 is no i32 */
    if (bits > LONGEST)
        return ptoc_build_shift_right(b, ptoc_build_shift_right(b, word, LONGEST), bits - LONGEST);
    return bits ? SCALAR(FLOOR_DIV, word, 1 << bits) : word;
}

/* Without a mask, since older revisions of pto-isa take none of 32 bits. */
static inline ptoc_value *ptoc_build_low_bits(ptoc_builder *b, ptoc_value *word, int bits)
{
    return BINARY(SUB, word, SCALAR(MUL, ptoc_build_shift_right(b, word, bits), 1 << bits));
}

static inline ptoc_value *ptoc_build_bitcast(ptoc_builder *b, ptoc_value *x)
{
    ptoc_dtype other = x->type->dtype == PTOC_F32 ? PTOC_I32 : PTOC_F32;
    const ptoc_type *type = ptoc_with_dtype(b->module->context, x->type, other);
    return ptoc_result(ptoc_build_op(b, PTOC_OP_BITCAST, 1, &x, 1, &type));
}

#endif
