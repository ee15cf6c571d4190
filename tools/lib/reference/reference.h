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

/* What an output holds where it was never written. As a float it is a NaN, and no narrower integer can equal it. */
#define UNSPECIFIED_ELEMENT ((element){.whole = INT64_C(0x7ffc5eed0ddba115)})

static inline bool is_unspecified(element value)
{
    return value.whole == UNSPECIFIED_ELEMENT.whole;
}

/* Takes an entry per tensor of the module, and gives one: the elements of each output and inout, else NULL.
 * `errors` is NULL for the reference proper. Returns NULL, with an error, if memory runs out. */
element **evaluate_reference(ptoc_context *context, const ptoc_module *module, const int64_t *dims,
                             const tensor_data *arguments, const reference_errors *errors);

/* tape.c. The reference evaluates a `grad` itself, unless that takes the gradient of a gradient. */
bool takes_gradients(const ptoc_graph *graph);
const ptoc_op *find_second_derivative(ptoc_context *context, const ptoc_graph *graph);

/* steering.c. By value id: whether a size that is read from a tensor depends on it. NULL if the graph reads none. */
const bool *find_steering_values(ptoc_context *context, const ptoc_graph *graph);

/* Sums over all the times that a value is defined. A carried value is, once in each iteration. */
typedef struct {
    double times, elements;
    double terms; /* each element counts as the last extent of the op's first operand */
} size_totals;

/* Computes only the values that steer, so only their inputs need bytes. By value id; NULL as above. */
const size_totals *total_sizes(ptoc_context *context, const ptoc_module *module, const int64_t *dims,
                               const tensor_data *arguments, const bool *steers);

/* Roughly what it takes to evaluate the graph and to simulate its kernel. */
typedef struct {
    double operations; /* elements computed, with matrix products discounted to about the same time each */
    double bytes;
} evaluation_cost;
evaluation_cost estimate_cost(const ptoc_module *module, const int64_t *dims);

#endif
