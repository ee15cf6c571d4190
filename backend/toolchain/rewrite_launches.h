/* Turns what only bisheng understands into plain C++ over runtime/pto. */
#ifndef PTOC_BACKEND_TOOLCHAIN_REWRITE_LAUNCHES_H
#define PTOC_BACKEND_TOOLCHAIN_REWRITE_LAUNCHES_H

#include "backend/toolchain/cpp_tokens.h"

/* Rewrites the __global__ functions and the <<<>>> launches. The host's pass loses the kernels' bodies. What is
 * malformed is left for the compiler to report. */
void ptoc_rewrite_launches(ptoc_cpp_tokens *file, bool is_host_pass);

#endif
