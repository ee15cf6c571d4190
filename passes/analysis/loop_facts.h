/* What the loop passes, the cost function and the lowering all ask about the loop IR. */
#ifndef PTOC_PASSES_ANALYSIS_LOOP_FACTS_H
#define PTOC_PASSES_ANALYSIS_LOOP_FACTS_H

#include "ir/loop/query.h"

typedef struct {
    ptoc_context *context; /* the pass's scratch memory */
    const ptoc_module *module;
    const ptoc_chip *chip;
    ptoc_map definitions; /* from the symbols of `let`s to their values */
    ptoc_map invariants;  /* those of the symbols that depend only on the dims, or on a shared task's iteration */
    ptoc_map varying;     /* the ragged symbols that loops define */
} loop_facts;

/* loop_facts.c */
loop_facts facts_of_loops(const ptoc_module *module, const ptoc_chip *chip);
extent definition_of(const loop_facts *facts, const ptoc_symbol *symbol); /* NULL unless a `let` defines it */
/* The value with each dim at the largest size of its sweep, or at a middling size, ragged sizes at their usual values,
 * and other symbols at their maxima.
 */
int64_t typical(const loop_facts *facts, extent e);
/* Whether it has one value throughout a launch, in every iteration of its loops. */
bool is_invariant(const loop_facts *facts, extent e);
extent invariant_bound(const loop_facts *facts, extent e); /* from above */

/* recurrence.c: whether some state passes through a matmul on its way to the next iteration, so that the engines wait
 * for each other. */
bool recurs_through_cube(ptoc_context *context, const ptoc_task *loop);

/* sharing.c: how the two vector cores of a group share a nest. */
bool may_reduce_nothing(const ptoc_nest *n);
/* The axis that they divide, and how much of it each takes. */
int shared_axis(const loop_facts *facts, const ptoc_nest *n, extent *share);
/* Where the second core's part of the buffer starts, if each keeps to its own; else NULL. */
extent half_of(const loop_facts *facts, const ptoc_nest *n, ptoc_address at);
int regular_nests_of(const ptoc_task *loop); /* the vector cores' tasks that run in every iteration */
/* Whether each nest of the loop has a part of UB to itself, so that one can load while another computes. */
bool are_nests_side_by_side(ptoc_context *context, const ptoc_task *loop);
/* Whether the nest reads each element of the previous iteration just before it writes that of this one. */
bool is_replaced(const ptoc_nest *n, ptoc_address at);

#endif
