/* The inputs that `bench` and `validate` take from their operands, instead of drawing them. */
#ifndef PTOC_TOOLS_GIVEN_INPUTS_H
#define PTOC_TOOLS_GIVEN_INPUTS_H

#include "tools/lib/driver/points.h"
#include "tools/lib/tensors/tensor_files.h"

/* Reads the operands after the first. If --at or their shapes settle any dim, adds that one point to `points`, with the
 * first size of its sweep for every other dim. */
exit_status read_given_inputs(const invocation *call, const ptoc_module *module, stored_tensors *given,
                              point_list *points);

/* Makes them the contents of the module's tensors. Do this after a build, or its manifest would call them weights. */
void use_given_inputs(const ptoc_module *module, const stored_tensors *given);

#endif
