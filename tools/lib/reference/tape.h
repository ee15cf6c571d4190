/* Gradients, by a tape of the ops as they ran. Loops are unrolled on it, and nothing is shared with `differentiate`. */
#ifndef PTOC_TOOLS_REFERENCE_TAPE_H
#define PTOC_TOOLS_REFERENCE_TAPE_H

#include "tools/lib/reference/operations.h"

/* One definition of a float that depends on an input of some `grad`. */
typedef struct tape_entry {
    const ptoc_op *op; /* NULL if it only passes on its one source */
    int source_count;
    struct tape_entry **sources; /* by operand, or NULL */
    array *operands, result;     /* only their shapes, unless the adjoint needs more */
    int64_t starts[PTOC_MAX_RANK], extent;
    int position;
    bool is_active; /* in the `grad` in hand */
    array adjoint;  /* dense, and without storage until it is reached */
} tape_entry;

/* tape.c */
typedef struct tape tape;
tape *new_tape(array_heap *heap, const ptoc_graph *graph); /* NULL if the graph has no `grad` */
/* `values` is by id. Returns the entry, whose `starts` and `extent` the caller fills in, or NULL. */
tape_entry *record_op(tape *t, const ptoc_op *op, const array *values, const array *results);
void record_passing(tape *t, const ptoc_value *from, const ptoc_value *to, tensor_shape shape);
void evaluate_grad(tape *t, const ptoc_op *grad, const array *values, array *results);

/* adjoints.c */
bool adjoint_needs_values(const ptoc_op *op);
/* Takes over the array, which must be dense and have no other holder. */
void add_to_adjoint(array_heap *heap, tape_entry *entry, array added);
/* Adds the entry's shares to the adjoints of its sources, and releases its own. */
void pass_adjoint_back(array_heap *heap, tape_entry *entry);

#endif
