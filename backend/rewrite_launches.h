/* Turns what only bisheng understands into plain C++ over runtime/pto. */
#ifndef PTOC_BACKEND_REWRITE_LAUNCHES_H
#define PTOC_BACKEND_REWRITE_LAUNCHES_H

#include "ptoc/context.h"

/* Rewrites the __global__ functions, the <<<>>> launches and the [aicore] marks of a preprocessed file, keeping every
 * line where it is. The host's pass loses the kernels' bodies. What is malformed is left for the compiler to report. */
void ptoc_rewrite_launches(ptoc_text *output, const char *preprocessed, bool is_host_pass);

#endif
