/* Building and changing vector nests: what `bufferize`, the loop passes and the lowering share. */
#ifndef PTOC_PASSES_LOOP_NEST_NEST_H
#define PTOC_PASSES_LOOP_NEST_NEST_H

#include "passes/analysis/cost/cost.h"
#include "passes/analysis/integer_ranges.h"

/* node.c: constructors, which fold what they can. */
ptoc_node *constant_node(ptoc_nest *n, ptoc_dtype dtype, double constant);
ptoc_node *index_node(ptoc_nest *n, ptoc_dtype dtype, extent index);
ptoc_node *load_node(ptoc_nest *n, ptoc_address from);
ptoc_node *lookup_node(ptoc_nest *n, ptoc_address from, const ptoc_symbol *lookup, ptoc_node *index, extent limit);
ptoc_node *binary_node(ptoc_nest *n, ptoc_opcode opcode, ptoc_node *a, ptoc_node *b);
ptoc_node *with_constant(ptoc_nest *n, ptoc_opcode opcode, ptoc_node *a, double constant);
ptoc_node *convert_node(ptoc_nest *n, ptoc_node *a, ptoc_dtype dtype, ptoc_rounding rounding);
ptoc_node *shift_node(ptoc_nest *n, ptoc_node *a, double bits); /* to the right */
ptoc_node *bitcast_node(ptoc_nest *n, ptoc_node *a, ptoc_dtype dtype);
ptoc_node *reduce_node(ptoc_nest *n, ptoc_opcode opcode, ptoc_node *a);
double identity_of(const ptoc_node *reduction); /* or of a scan */
ptoc_node *scan_node(ptoc_nest *n, ptoc_node *a);
ptoc_node *argmax_node(ptoc_nest *n, ptoc_node *a);
ptoc_node *rounded_node(ptoc_nest *n, ptoc_node *a, ptoc_dtype dtype);
ptoc_node *elementwise_node(ptoc_nest *n, const ptoc_op *op, ptoc_node *const *operands);

/* ranges.c: false unless the node holds only whole numbers, and never -0. */
bool whole_range(const ptoc_node *x, ptoc_interval *range);

/* rewrite.c. The copies are made in `context`. */
/* Drops dead nodes, and merges axes that are contiguous everywhere. Axes get new numbers. */
void tidy_nest(ptoc_nest *n);
/* Makes one node of a sum and a product by a number that is the same for a whole tile. The nest must then be copied. */
void absorb_products(ptoc_nest *n);
/* A copy without the axis, whose length is constant: what varies along it is there once for each position. */
ptoc_nest *unrolled(ptoc_context *context, const ptoc_nest *n, int axis);
/* A copy, in the same layout, in which each scan has the sum of its operand as a second operand. */
ptoc_nest *with_scan_totals(ptoc_context *context, const ptoc_nest *n);
/* What is left where the reduction axes have no elements: each reduction is its identity, and nothing is stored along
 * them. */
ptoc_nest *without_reduction_axes(ptoc_context *context, const ptoc_nest *n);

/* layout.c */
/* Tidies the nest, picks the tile's axes, and gives the cycles that it then takes. */
double choose_layout(const loop_facts *facts, ptoc_nest *n);
/* Gives its tiles a third axis, where two would leave them small or their bursts short. */
void choose_bands(const loop_facts *facts, ptoc_nest *n);
/* Gives the nest of a launch another layout, if the cost function finds one clearly faster. `choose_layout` does not
 * see what a reduction's layout means for sharing it among the cores. */
void refine_layout(const loop_facts *facts, const ptoc_options *options, const ptoc_task *task, ptoc_nest *n);
/* Whether the cost function finds a launch slower with `other` in place of its own nest. */
bool is_slower_nest(const loop_facts *facts, const ptoc_options *options, const ptoc_task *task,
                    const ptoc_nest *other);
/* When the cores share the reduction axes of a launched nest. Its `left` is NULL if they never do. */
ptoc_condition split_condition(const ptoc_module *module, const ptoc_chip *chip, const ptoc_task *task);

#endif
