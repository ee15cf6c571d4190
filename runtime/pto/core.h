/* What the PTO layer keeps for each simulated core. */
#ifndef PTOC_RUNTIME_PTO_CORE_H
#define PTOC_RUNTIME_PTO_CORE_H

#include "pto/sim/bridge.h"
#include "runtime/sim/sim.h"

/* Every on-chip address is below this. */
enum { PTOC_PTO_ON_CHIP_LIMIT = 1 << 20 };

typedef struct {
    uintptr_t stack_top;
    ptoc_pto_site last_site;
    uint64_t ffts_base;
    uintptr_t ub;           /* where the host keeps it; 0 until a pointer into it is made */
    ptoc_cce_origin origin; /* of the next intrinsic */
    int element_accesses;   /* that are about to be made by GetValue or SetValue */
    uint8_t next_event[PTOC_PIPE_COUNT][PTOC_PIPE_COUNT];
} ptoc_pto_core;

/* NULL on the host. */
extern _Thread_local ptoc_pto_core *ptoc_pto_current_core;

/* Other cores may run during any call to the simulator. */
#define PTOC_PTO_SIMULATE(call)                                                                                        \
    do {                                                                                                               \
        ptoc_pto_core *caller = ptoc_pto_current_core;                                                                 \
        call;                                                                                                          \
        ptoc_pto_current_core = caller;                                                                                \
    } while (0)

/* A site that lasts as long as the library. `prefix` goes before the name of the file. */
const ptoc_sim_site *ptoc_pto_keep_site(ptoc_pto_site site, const char *prefix);

#endif
