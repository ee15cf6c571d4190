/* What holds for the arguments of a kernel, whichever text declares them. */
#ifndef PTOC_IR_EXPR_ARGUMENTS_H
#define PTOC_IR_EXPR_ARGUMENTS_H

#include "ptoc/module.h"

/* Why the tensor cannot lie in memory as declared, in words that can follow its name; else NULL. */
const char *ptoc_obstacle_to_layout(ptoc_context *context, const ptoc_tensor *tensor);

/* The same memory, with each pair of packed elements as one u8. Any other tensor is given back. */
const ptoc_tensor *ptoc_in_whole_bytes(ptoc_context *context, const ptoc_tensor *tensor);

/* `uses_half` says whether the program has f16 or bf16. A small float may also be off by one step of its type. */
void ptoc_set_default_tolerance(ptoc_tensor *tensor, bool uses_half);

#endif
