/* The cycle model: it watches the simulator's instruction stream during one call, and says how long a chip would take.
 * L2 starts cold and stays warm from one launch of the call to the next. docs/performance.md describes the model. */
#ifndef PTOC_TIMING_H
#define PTOC_TIMING_H

#include "runtime/sim/control.h"

typedef enum { PTOC_CUBE_CORE, PTOC_VECTOR_CORE, PTOC_CORE_KIND_COUNT } ptoc_core_kind;

/* An `opcode` here is a ptoc_opcode, or PTOC_OPCODE_COUNT plus a ptoc_cce_intrinsic. */
static inline const char *ptoc_operation_name(int opcode)
{
    return opcode < PTOC_OPCODE_COUNT ? ptoc_opcode_name((ptoc_opcode)opcode)
                                      : ptoc_cce_name((ptoc_cce_intrinsic)(opcode - PTOC_OPCODE_COUNT));
}

/* What one opcode on one source line cost. */
typedef struct {
    const char *file; /* or NULL */
    int line;
    int opcode;
    ptoc_core_kind core_kind;
    ptoc_pipe pipe;
    int64_t count;
    double busy_us; /* summed over the cores */
} ptoc_line_time;

/* Consecutive launches of one stage. A launch that names no stage stands for itself. */
typedef struct {
    const char *name;
    int launches;
    double time_us;
    double launch_us; /* the part of it in which the chip had no launch to run */
    double start_us;  /* the part in which it started an average core */
    /* The time of an average core of the chip, and of the busiest. */
    double busy_us[PTOC_CORE_KIND_COUNT][PTOC_PIPE_COUNT], busiest_us[PTOC_CORE_KIND_COUNT][PTOC_PIPE_COUNT];
    double hbm_us, l2_read_us, l2_write_us;
    int64_t read_bytes, written_bytes;    /* of global memory, by the cores */
    int64_t missed_bytes, uncached_bytes; /* the reads that reached HBM through L2, and past it */
    int64_t boundary_bytes;               /* distinct bytes that were only read or only written */
    double cube_peak_us;                  /* its matrix operations, with every cube at its peak */
    ptoc_line_time *lines;                /* the dearest first */
    int line_count;
} ptoc_stage_time;

typedef struct {
    int block;
    int core; /* within the block */
    ptoc_core_kind core_kind;
    ptoc_pipe pipe;
    int opcode;
    const char *file; /* or NULL */
    int line;
    double start_us, end_us; /* since the call */
} ptoc_span;

/* Gets the instructions of each launch's first blocks: of as many as `limit` allows, and always of one.
 * `every_span` gets those of all blocks. Either function may be NULL. */
typedef struct {
    void (*span)(void *user, const ptoc_span *span);
    void *user;
    int64_t limit;
    void (*every_span)(void *user, const ptoc_span *span);
    void *every_user;
} ptoc_tracer;

typedef struct ptoc_timing ptoc_timing;

/* `tracer` may be NULL. Returns NULL when out of memory. */
ptoc_timing *ptoc_timing_create(const ptoc_tracer *tracer);
void ptoc_timing_destroy(ptoc_timing *timing);

/* The model gives up, with an error, as soon as the call is sure to take longer than `time_us`. It cannot stop the
 * simulator, so it also calls `on_reached`, from which a process that has no other work can exit. */
typedef struct {
    double time_us; /* 0 for no limit */
    void (*on_reached)(void *user);
    void *user;
} ptoc_time_limit;
void ptoc_timing_set_limit(ptoc_timing *timing, ptoc_time_limit limit);

/* Hand this to the simulator for one call, then finish. */
const ptoc_sim_observer *ptoc_timing_observer(ptoc_timing *timing);

typedef struct {
    const char *error;     /* NULL, or why there is no time */
    const ptoc_chip *chip; /* NULL if nothing was launched */
    int64_t read_integers; /* how many the cores read from memory; their paths may depend on those */
    const ptoc_stage_time *stages;
    int stage_count;
} ptoc_call_time;

/* What it points to lasts as long as `timing`. */
ptoc_call_time ptoc_timing_finish(ptoc_timing *timing);

/* After finishing: how much of a tensor the call read, or wrote, to the nearest 32-byte blocks. */
int64_t ptoc_timing_touched_bytes(const ptoc_timing *timing, const void *tensor, int64_t bytes, bool written);

#endif
