/* Makes code for a core run on the host. runtime/pto/include/pto/sim/rewritten.hpp shows what the results mean. */
#ifndef PTOC_BACKEND_TOOLCHAIN_REWRITE_DEVICE_CODE_H
#define PTOC_BACKEND_TOOLCHAIN_REWRITE_DEVICE_CODE_H

#include "backend/toolchain/cpp_tokens.h"

/* Removes the [aicore] marks and the address spaces. The host's pass loses the bodies of the functions that are for
 * cores alone, as it does with bisheng. In a core's pass, casts to pointers into UB give ones that can be followed. */
void ptoc_rewrite_device_code(ptoc_cpp_tokens *file, bool is_host_pass);

/* Marks where a kernel calls the instructions of a user's own PTO library. */
void ptoc_mark_library_calls(ptoc_cpp_tokens *file);

#endif
