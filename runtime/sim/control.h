/* How a tool steers the simulator inside a kernel.so, and watches its instruction stream. */
#ifndef PTOC_SIM_CONTROL_H
#define PTOC_SIM_CONTROL_H

#include "ptoc/instruction.h"
#include "runtime/sim/cce/intrinsic.h"
#include "runtime/sim/sim.h"

typedef struct {
    const ptoc_chip *chip;
    const char *name, *stage; /* may be NULL */
    bool has_cube, has_vector;
    int64_t blocks;
    /* Core `block * cores_per_block + i`: the cube comes first, then the vector cores. */
    int cores_per_block;
} ptoc_sim_launch_info;

typedef enum {
    PTOC_SIM_INSTRUCTION,      /* `instruction` on `pipe` */
    PTOC_SIM_SET_FLAG,         /* from `pipe` to `to_pipe`, `id` */
    PTOC_SIM_WAIT_FLAG,        /* the same */
    PTOC_SIM_BARRIER,          /* `pipe`, which may be PTOC_PIPE_ALL */
    PTOC_SIM_SIGNAL,           /* `pipe`, `mode`, `id` */
    PTOC_SIM_AWAIT,            /* `pipe`, `id` */
    PTOC_SIM_SET_INTRA_BLOCK,  /* `pipe`, `id` */
    PTOC_SIM_WAIT_INTRA_BLOCK, /* `pipe`, `id` */
    PTOC_SIM_SYNC_ALL,         /* `sync_kind` */
    PTOC_SIM_INTRINSIC,        /* `intrinsic` on `pipe` */
} ptoc_sim_event_kind;

typedef struct {
    ptoc_sim_event_kind kind;
    int core;
    const ptoc_sim_site *site;
    ptoc_pipe pipe, to_pipe;
    int id;
    ptoc_sim_signal_mode mode;
    ptoc_sim_sync_kind sync_kind;
    ptoc_instruction instruction;   /* its operands last only for the callback */
    const ptoc_cce_call *intrinsic; /* likewise; the events of a kernel.so from before it end here */
} ptoc_sim_event;

/* Each core's events come in the order in which it issues them. How cores interleave means nothing. */
typedef struct {
    void *context;
    void (*begin_launch)(void *context, const ptoc_sim_launch_info *launch);
    void (*event)(void *context, const ptoc_sim_event *event);
    void (*end_launch)(void *context);
} ptoc_sim_observer;

typedef struct {
    /* Only report events: no values, no checks, GET_VALUE gives 0, and no pointer is followed. */
    bool without_values;
    bool quiet;         /* keep faults off standard error */
    int granted_groups; /* 0 for all of the chip's */
    const ptoc_sim_observer *observer;
    /* Without values, this is asked for each integer that GET_VALUE reads from global memory. False means unknown.
     * With it, tensors need no memory, so a launch is cut short where C++ follows a pointer into one. */
    bool (*read_integer)(void *reader, uint64_t address, ptoc_dtype dtype, int64_t *value);
    void *reader;
} ptoc_sim_options;

/* The one symbol that the simulator exports from a kernel.so. The options are copied, and hold for the calling thread
 * until the next call; NULL restores the defaults. The number changes if a structure that it reaches does,
 * other than by growing at its end. */
#define PTOC_SIM_CONTROL_SYMBOL "ptoc_sim_control_v1"
typedef void (*ptoc_sim_control)(const ptoc_sim_options *options);
__attribute__((visibility("default"))) void ptoc_sim_control_v1(const ptoc_sim_options *options);

/* For code inside the kernel.so. */
ptoc_sim_options ptoc_sim_current_options(void);
const char *ptoc_sim_pipe_name(ptoc_pipe pipe);

#endif
