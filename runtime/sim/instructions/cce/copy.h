/* The two ends of an intrinsic that moves rows of bytes, each of them on chip or in global memory. */
#ifndef PTOC_SIM_CCE_COPY_H
#define PTOC_SIM_CCE_COPY_H

#include "runtime/sim/instructions/cce/actions.h"

/* The `repeats` rows of `length` bytes of one of the call's matrices. A store to global memory heeds the atomic mode.
 */
sim_view sim_read_rows(sim_execution *x, int64_t matrix);
void sim_write_rows(sim_execution *x, int64_t matrix, sim_view from);

#endif
