/* The language's rule for when an output passes, and whether a program can be held to it. */
#ifndef PTOC_TOOLS_COMPARE_H
#define PTOC_TOOLS_COMPARE_H

#include "tools/lib/reference/reference.h"

typedef struct {
    const char *mismatch; /* NULL if all pass; else the first element that does not, in words */
    double worst;         /* the largest error, as a fraction of what is allowed */
} comparison;

/* NaN and the infinities differ by 0 from themselves, and infinitely from all else. Their magnitude counts as 0. */
double difference_of(ptoc_dtype dtype, element got, element wanted);
double magnitude_of(ptoc_dtype dtype, element value);
const char *element_string(ptoc_context *context, ptoc_dtype dtype, element value, int digits); /* integers in full */

/* Compares what is specified of the outputs and inouts. Both arrays have an entry per tensor of the module. */
comparison compare_results(ptoc_context *context, const ptoc_module *module, const tensor_data *got,
                           element *const *wanted);

/* Whether the roundings that the language allows can break the tolerance on these inputs, whatever the kernel.
 * A few evaluations sample those roundings; since a kernel's are another sample, half the tolerance counts. */
bool is_ill_conditioned(ptoc_context *context, const ptoc_module *module, const int64_t *dims,
                        const tensor_data *arguments, element *const *wanted);

/* The arguments, with the outputs and inouts replaced by the evaluator's results in their types. */
tensor_data *store_results(ptoc_context *context, const ptoc_module *module, const tensor_data *arguments,
                           element *const *results);

#endif
