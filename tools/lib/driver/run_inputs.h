/* The arguments of `ptoc run`: tensors from files, checked against a contract. Each function reports what is wrong. */
#ifndef PTOC_TOOLS_RUN_INPUTS_H
#define PTOC_TOOLS_RUN_INPUTS_H

#include "tools/lib/tensors/tensor_files.h"

/* Fills the entries of the inputs and inouts from words such as `x=x.npy`, `weights.safetensors` and `scale=0.5`.
 * `origins` gets the file or the number that gave each. */
bool read_inputs(const ptoc_module *contract, int count, const char *const *words, const stored_tensors *weights,
                 tensor_data *arguments, const char **origins);
/* The same, but an input may be left out. */
bool read_some_inputs(const ptoc_module *contract, int count, const char *const *words, tensor_data *arguments,
                      const char **origins);

/* Finds the dims that are still 0 from the inputs' shapes, and checks every shape. */
bool solve_dims(const ptoc_module *contract, const tensor_data *arguments, int64_t *dims);
/* The same for the inputs that have an origin. Dims that they do not settle stay 0. */
bool solve_some_dims(const ptoc_module *contract, const tensor_data *arguments, const char **origins, int64_t *dims);

#endif
