/* Test data for a stage alone. A seam has no declared distribution, and may hold indices or sums that only the stages
 * before it make rightly, so it comes from their reference. */
#ifndef PTOC_TOOLS_SEAMS_H
#define PTOC_TOOLS_SEAMS_H

#include "tools/lib/driver/driver.h"
#include "tools/lib/tensors/tensor_data.h"

/* The whole program, cut into stages; or NULL, with an error. */
const ptoc_module *parse_in_stages(const build_settings *settings, const source_file *file);

/* The graph that gives the right results; or NULL, with an error. */
const ptoc_module *parse_reference(const build_settings *settings, const source_file *file);

/* `known` holds tensors by name. It takes those that have bytes, and must hold all that `module` reads. */
void remember_tensors(ptoc_context *context, ptoc_map *known, const ptoc_module *module, const tensor_data *arguments);
tensor_data *recall_arguments(ptoc_context *context, const ptoc_map *known, const ptoc_module *module,
                              const int64_t *dims);

/* As draw_arguments, for `part`, which is a stage of `whole`; with no `whole` it is a program of its own. There must be
 * no obstacle to drawing the whole. Returns NULL, with an error, if memory runs out. */
const tensor_data *draw_with_seams(ptoc_context *context, const ptoc_module *whole, const ptoc_module *part,
                                   const int64_t *dims, uint64_t seed);

#endif
