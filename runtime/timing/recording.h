/* A launch's instruction streams, priced and packed. The simulator runs cores in any order, so a launch is recorded
 * whole before it is timed; at four bytes an event even a long one fits. */
#ifndef PTOC_TIMING_RECORDING_H
#define PTOC_TIMING_RECORDING_H

#include "runtime/sim/control.h"
#include "runtime/timing/growing.h"
#include "runtime/timing/index.h"
#include "runtime/timing/l2.h"

/* An instruction, or one DMA of it, without its address. Equal ones are stored once, so it has no padding. */
typedef struct {
    const char *file; /* one of the recording's `files`, or NULL */
    access_shape shape;
    int32_t line;
    uint16_t opcode;      /* see ptoc_operation_name */
    uint8_t pipe, access; /* a ptoc_pipe and an access_kind */
    float issue, busy, latency, cube_peak;
    uint32_t holds_scalar, is_on_cube;
} priced_step;

/* A word of a stream. A step that reaches global memory is followed by two words of address. */
typedef union {
    struct {
        uint32_t kind : 4; /* a ptoc_sim_event_kind */
        uint32_t pipe : 4, to_pipe : 4;
        uint32_t mode : 4; /* of a signal, or of an all-core barrier */
        uint32_t id : 16;
    };
    struct {
        uint32_t : 4;
        uint32_t step : 28;
    };
    uint32_t half_address;
} stream_word;

/* Ids 0 to 7 are the kernel's. One more stands for the cube's hand-over of a result in hardware. */
enum { HAND_OVER_ID = 8, FLAG_IDS, CROSS_CORE_IDS = 32 };

/* The scalar unit's data cache. The number of lines is assumed. */
enum { SCALAR_LINE_BYTES = 64, SCALAR_LINES = 64 };

typedef struct {
    GROWING(stream_word) words;
    int64_t step_count;
    double issue_cycles, busy_cycles[PTOC_PIPE_COUNT]; /* the core takes at least as long as each */
    uint64_t scalar_lines[SCALAR_LINES];
} core_stream;

typedef struct {
    const ptoc_chip *chip;
    bool has_cube, has_vector;
    int blocks, cores_per_block;
    core_stream *streams;
    GROWING(priced_step) steps;
    record_index step_index;
    GROWING(char *) files;
    const char *recent_file, *recent_copy;
    uint64_t scatter_state;
    int64_t read_integers;
    double max_cycles; /* a stream that is sure to take longer sets `is_too_long` */
    bool is_out_of_memory, is_too_long;
} recording;

/* A recording starts zeroed. Steps and files last from one launch to the next. */
void ptoc_recording_begin(recording *r, const ptoc_chip *chip, const ptoc_sim_launch_info *launch);
void ptoc_recording_add(recording *r, const ptoc_sim_event *event);
void ptoc_recording_drop_streams(recording *r);
void ptoc_recording_release(recording *r);

#endif
