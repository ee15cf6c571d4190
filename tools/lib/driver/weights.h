/* Weights: inputs whose values come with the program, and go into a .safetensors file beside the kernel. */
#ifndef PTOC_TOOLS_WEIGHTS_H
#define PTOC_TOOLS_WEIGHTS_H

#include "tools/lib/tensors/tensor_files.h"

/* `kernel.safetensors` for `kernel.so`. */
const char *weights_beside(ptoc_context *context, const char *path);

/* These report what is wrong. */
bool read_weights(ptoc_context *context, const char *path, stored_tensors *weights);
/* Gives their contents to the inputs of the same names. */
bool attach_weights(ptoc_module *module, const stored_tensors *weights);
bool write_weights(ptoc_context *context, const stored_tensors *weights, const char *path);
/* A checkpoint may well have the name that a kernel's weights would get. Only a file that ptoc wrote is replaced. */
bool may_replace_weights(ptoc_context *context, const char *path);

/* By the names that callers know. */
stored_tensors weights_of(const ptoc_module *module);

#endif
