/* What the parts of the `differentiate` pass share.
 *
 * A sweep goes through ops from last to first, and gives each value its *adjoint*: the gradient with respect to it.
 * Only values that depend on a `grad`'s inputs are *active*, and get one. The rules use forward values as they are, so
 * whether those are stored or computed again is left to `fuse` and `bufferize`. */
#ifndef PTOC_PASSES_GRAPH_DIFFERENTIATE_SWEEP_H
#define PTOC_PASSES_GRAPH_DIFFERENTIATE_SWEEP_H

#include "ir/expr/sizes.h"
#include "passes/graph/axes.h"
#include "passes/graph/shorthand.h"
#include "ptoc/pass.h"

typedef const ptoc_extent *extent;
typedef PTOC_ARRAY(ptoc_value *) value_list;
typedef PTOC_ARRAY(ptoc_op *) op_list;

/* One use's share of an adjoint. It is kept as small as it came, until all are known. */
typedef struct {
    ptoc_value *value;
    const extent *starts; /* where it lies, if it is only a part; with `steps` unless those are NULL */
    const int64_t *steps;
    ptoc_value *ids; /* the rows that it is added to, if it is only some */
    /* If it came through the left operand of a product: that, and its adjoint. */
    ptoc_value *product, *of_product;
} term;
typedef PTOC_ARRAY(term) term_list;

typedef struct {
    ptoc_value *old_value, *new_value;
} replacement;

/* What lasts for one `grad`. */
typedef struct {
    ptoc_context *context;
    const ptoc_op *grad;
    value_list inputs;
    ptoc_map active;                      /* by value id */
    PTOC_ARRAY(replacement) replacements; /* the results of loops that now also save their states */
} derivation;

typedef struct {
    derivation *d;
    ptoc_builder *b;
    ptoc_map adjoints; /* by value id: a term_list, for each value that has been reached */
    op_list ops;
    value_list seeds; /* where it starts */
} sweep;

/* Whether it is a surrogate that leads from an earlier stage's seam or output to the copy of what that holds. */
static inline bool is_link(const ptoc_op *op)
{
    return op->kind == PTOC_OP_SURROGATE && op->flag;
}

/* activity.c */
bool is_active(const derivation *d, const ptoc_value *value);
/* Whether it is one of the inputs, whose adjoint no rule may pass over. */
bool is_wanted(const derivation *d, const ptoc_value *value);
bool has_active_operand(const derivation *d, const ptoc_op *op);
void mark_active(derivation *d, const ptoc_value *value);
void spread_activity(derivation *d, const ptoc_op *op);
/* By carried value: whether a gradient can reach it. Even zeros must not pass through the others, which may be
 * infinite. */
bool *find_reached_states(const sweep *s, const ptoc_op *loop);

/* adjoints.c */
ptoc_dtype adjoint_dtype(ptoc_dtype dtype);
ptoc_value *zero_adjoint(ptoc_builder *b, const ptoc_type *type);
/* Does nothing unless the value is active. A term without a value only marks it as reached. */
void add_term(sweep *s, const ptoc_value *to, term added);
static inline void add_adjoint(sweep *s, const ptoc_value *to, ptoc_value *added)
{
    add_term(s, to, (term){added});
}
term_list *terms_of(const sweep *s, const ptoc_value *value); /* NULL if it has not been reached */
/* The terms added to `base`, which may be NULL. */
ptoc_value *sum_of_terms(ptoc_builder *b, const ptoc_type *type, const term_list *terms, ptoc_value *base);
ptoc_value *adjoint_of(sweep *s, const ptoc_value *value);

/* Where all of an op's axes start. */
extent *new_origin(ptoc_builder *b, int rank);
ptoc_value *part_along(ptoc_builder *b, ptoc_value *x, int axis, extent start, extent length);
ptoc_value *padded_along(ptoc_builder *b, ptoc_value *x, int axis, extent before, extent after);

/* rules.c */
void run_sweep(sweep *s);
/* A rule adds the op's shares to its operands' adjoints. `g` is that of its first result. */
typedef void gradient_rule(sweep *s, ptoc_op *op, ptoc_value *g);
gradient_rule through_take, through_gather, through_scatter, through_sort; /* indexing.c */
gradient_rule through_matmul, through_grouped_matmul, through_inverse;     /* products.c */
gradient_rule through_window, through_convolution;                         /* windows.c */

/* loops.c */
void through_loop(sweep *s, ptoc_op *loop);
/* Moves views of outer values out of loops. Each iteration would pass a whole adjoint through them, to change a slice.
 */
void hoist_views(ptoc_module *module, const ptoc_block *block);

/* indexing.c */
ptoc_value *build_take(ptoc_builder *b, ptoc_value *table, ptoc_value *ids);
ptoc_value *build_scatter(ptoc_builder *b, ptoc_value *base, ptoc_value *ids, ptoc_value *rows, bool adds);

/* prune.c */
void prune_loops(ptoc_module *module);

/* invariance.c: whether the seeds would stay the same if the maximum were any other number, as in a softmax. */
bool is_only_an_offset(const sweep *s, const ptoc_op *maximum);

#endif
