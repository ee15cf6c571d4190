#ifndef PTOC_RUNTIME_PTO_TIMED_LAUNCH_H
#define PTOC_RUNTIME_PTO_TIMED_LAUNCH_H

#include "runtime/pto/task.h"

/* Runs `launch` under the cycle model, and returns its status. NULL unless the kernel.so was built with --time.
 * Only the definition is hidden: gold gives an absent hidden symbol the library's own address. */
__attribute__((weak)) int ptoc_pto_time_launch(const ptoc_pto_task *task, int (*launch)(const ptoc_pto_task *task));

#endif
