/* Arithmetic on 64-bit integers that are held as two tensors of i32. The vector unit has no carry flag, and its selects
 * are slow, so carries come from shifts. */
#ifndef PTOC_PASSES_GRAPH_EXPAND_I64_WORDS_H
#define PTOC_PASSES_GRAPH_EXPAND_I64_WORDS_H

#include "passes/analysis/graph_query.h"
#include "passes/analysis/integer_ranges.h"

/* The value is `high * 2^32` plus `low` without a sign. It is also `excess * 2^32` plus `low` with its sign, which
 * suits arithmetic: `excess` is 0 wherever the value fits in 32 bits, and much then folds away. */
typedef struct {
    ptoc_value *low, *high, *excess;
} ptoc_words;

ptoc_words ptoc_words_from_memory(ptoc_builder *b, ptoc_value *low, ptoc_value *high);
ptoc_words ptoc_words_from_excess(ptoc_builder *b, ptoc_value *low, ptoc_value *excess);
ptoc_words ptoc_words_from_i32(ptoc_builder *b, ptoc_value *x);
ptoc_words ptoc_words_from_float(ptoc_builder *b, ptoc_value *x); /* truncates and saturates */
ptoc_value *ptoc_words_to_f32(ptoc_builder *b, ptoc_words x);     /* rounds once */
ptoc_value *ptoc_words_to_saturated_i32(ptoc_builder *b, ptoc_words x);

/* The low word with its top bit flipped, which orders as the unsigned word does. Flipping again undoes it. */
ptoc_value *ptoc_flip_top_bit(ptoc_builder *b, ptoc_value *word);

/* `kind` is ADD, SUB or MUL. */
ptoc_words ptoc_words_arithmetic(ptoc_builder *b, ptoc_op_kind kind, ptoc_words x, ptoc_words y);
/* `kind` is FLOOR_DIV or MOD. Tighter ranges take fewer steps. */
ptoc_words ptoc_words_division(ptoc_builder *b, ptoc_op_kind kind, ptoc_words x, ptoc_interval x_range, ptoc_words y,
                               ptoc_interval y_range);
ptoc_value *ptoc_words_compare(ptoc_builder *b, ptoc_op_kind kind, ptoc_words x, ptoc_words y);
ptoc_words ptoc_words_select(ptoc_builder *b, ptoc_value *condition, ptoc_words x, ptoc_words y);

/* What `op`, a sum, a running sum or an adding scatter, makes of these terms; a scatter starts from zeros. */
ptoc_words ptoc_words_total(ptoc_builder *b, const ptoc_op *op, ptoc_value *scatter_index, ptoc_words terms,
                            ptoc_interval range);

#endif
