/* An estimate of the values in each tensor, carried forward from the inputs' declared distributions.
 *
 * It treats different tensors as independent, so it is a guess, good for warnings only. Where that would plainly
 * mislead, it gives up. */
#ifndef PTOC_PASSES_ANALYSIS_TYPICAL_VALUES_H
#define PTOC_PASSES_ANALYSIS_TYPICAL_VALUES_H

#include "passes/analysis/largest_point.h"
#include "ptoc/graph.h"

/* A zeroed one says that nothing is known. */
typedef struct {
    bool is_known;
    double mean, deviation;
    double low, high; /* hardly any element lies outside */
} ptoc_typical;

ptoc_typical ptoc_drawn_values(const ptoc_tensor *tensor, ptoc_sweep_point point);

/* For the op's first result. `values` is indexed by value id, and holds the operands' estimates. */
ptoc_typical ptoc_estimate_result(const ptoc_op *op, const ptoc_typical *values, ptoc_sweep_point point);

#endif
