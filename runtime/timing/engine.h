/* Plays one recorded launch on the chip's cores. */
#ifndef PTOC_TIMING_ENGINE_H
#define PTOC_TIMING_ENGINE_H

#include "runtime/timing/memory.h"
#include "runtime/timing/recording.h"

typedef struct {
    int64_t count;
    double busy_cycles;
} step_use;

typedef struct {
    const recording *streams;
    shared_memory *memory;
    const ptoc_tracer *tracer;
    double start_ns, limit_ns; /* since the call; the run is given up at the limit */

    /* The launch adds to these. */
    ptoc_stage_time *totals;
    step_use *uses; /* by step */
    double end_ns;
    bool is_over_limit;
} launch_run;

/* Returns NULL, or why the launch has no time. */
const char *ptoc_play_launch(launch_run *run);

#endif
