/* The reference: a graph evaluated in float64 and int64, op by op. It shares no code with any pass. */
#ifndef PTOC_TOOLS_REFERENCE_H
#define PTOC_TOOLS_REFERENCE_H

#include "ptoc/graph.h"
#include "tools/lib/tensors/tensor_data.h"

/* Makes an evaluation as inexact as the language lets a kernel be: the operands of products and the outputs are
 * rounded to their types, and each result that float32 cannot hold is a few of its last places off. */
typedef struct {
    bool round_seams;
    uint64_t seed; /* picks the direction of each error */
    bool mirrored; /* reverses them all */
} reference_errors;

/* Takes an entry per tensor of the module, and gives one: the elements of each output and inout, else NULL.
 * `errors` is NULL for the reference proper. Returns NULL, with an error, if memory runs out. */
element **evaluate_reference(ptoc_context *context, const ptoc_module *module, const int64_t *dims,
                             const tensor_data *arguments, const reference_errors *errors);

/* Roughly what it takes to evaluate the graph and to simulate its kernel. */
typedef struct {
    double operations; /* elements computed, with matrix products discounted to about the same time each */
    double bytes;
} evaluation_cost;
evaluation_cost estimate_cost(const ptoc_module *module, const int64_t *dims);

#endif
