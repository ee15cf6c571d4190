/* The rewrites of `simplify`. Each builds before the op and gives its replacement, or builds nothing and gives NULL. */
#ifndef PTOC_PASSES_GRAPH_SIMPLIFY_RULES_H
#define PTOC_PASSES_GRAPH_SIMPLIFY_RULES_H

#include "passes/analysis/graph_query.h"

ptoc_value *ptoc_fold_constants(ptoc_builder *b, const ptoc_op *op);
ptoc_value *ptoc_fold_empties(ptoc_builder *b, const ptoc_op *op);
ptoc_value *ptoc_fold_identity(ptoc_builder *b, const ptoc_op *op);
ptoc_value *ptoc_canonicalize(ptoc_builder *b, const ptoc_op *op);
ptoc_value *ptoc_fold_masks(ptoc_builder *b, const ptoc_op *op);
ptoc_value *ptoc_fold_view(ptoc_builder *b, const ptoc_op *op);
ptoc_value *ptoc_fold_slice_of_update(ptoc_builder *b, const ptoc_op *slice);
ptoc_value *ptoc_fold_updates(ptoc_builder *b, const ptoc_op *last);
ptoc_value *ptoc_compute_before_expanding(ptoc_builder *b, const ptoc_op *op);

#endif
