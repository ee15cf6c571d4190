/* What the parts of the `expand-bits` pass share. */
#ifndef PTOC_PASSES_GRAPH_EXPAND_BITS_BITS_H
#define PTOC_PASSES_GRAPH_EXPAND_BITS_BITS_H

#include "passes/analysis/integer_ranges.h"
#include "passes/graph/axes.h"

/* fields.c: the op's result as a bit view, if it takes every nibble or byte of some integers in order. Else NULL. */
ptoc_value *ptoc_fields_as_view(ptoc_builder *b, const ptoc_op *op);

/* operators.c */
/* NULL unless the op is a shift, or a bit operation other than `bit_and` of i32. */
ptoc_value *ptoc_expand_bit_operation(ptoc_builder *b, const ptoc_ranges *ranges, const ptoc_op *op);
/* The `width` bits of an i32 from bit `first` on, with the sign of the highest. They must lie within it. */
ptoc_value *ptoc_signed_field(ptoc_builder *b, ptoc_value *word, ptoc_value *first, int width);
ptoc_value *ptoc_high_word(ptoc_builder *b, ptoc_value *x);
ptoc_value *ptoc_joined_words(ptoc_builder *b, ptoc_value *low, ptoc_value *high);

/* codes.c. A value's code is an i32 whose low bits are the value's own. The others may hold anything. */
ptoc_value *ptoc_code_of(ptoc_builder *b, ptoc_value *x, ptoc_dtype dtype);          /* once it is cast to `dtype` */
ptoc_value *ptoc_value_of_code(ptoc_builder *b, ptoc_value *code, ptoc_dtype dtype); /* in the unpacked type */
ptoc_value *ptoc_every_nth(ptoc_builder *b, ptoc_value *x, int first, int step);     /* along the last axis */
/* Cuts each code into narrower ones along the last axis, or joins neighbours into wider ones. */
ptoc_value *ptoc_regrouped_codes(ptoc_builder *b, ptoc_value *code, int from_bits, int to_bits);

/* views.c */
/* Whether an op that only moves elements keeps each run of `count` along the last axis together and aligned. */
bool ptoc_keeps_runs(const ptoc_op *op, int count);
/* Has a slice or an update start at the same bit of its last axis, once its elements have another width. */
void ptoc_scale_last_start(ptoc_context *context, ptoc_op *op, int from_bits, int to_bits);
/* The value's bits in another type, if it shows an input that can be loaded in that type. Else NULL. */
ptoc_value *ptoc_input_seen_as(ptoc_builder *b, ptoc_value *x, ptoc_dtype dtype);
/* The same for any value. It leaves only `reinterpret`s between a packed type and u8. */
ptoc_value *ptoc_bit_view(ptoc_builder *b, ptoc_value *x, ptoc_dtype dtype);

/* packed.c */
void ptoc_expand_packed_values(ptoc_module *module);

#endif
