/* What the simulator does for each CCE intrinsic. An action finds the decoded call in `x->call`, and has its three
 * operands at SIM_DST, SIM_SRC0 and SIM_SRC1. */
#ifndef PTOC_SIM_CCE_ACTIONS_H
#define PTOC_SIM_CCE_ACTIONS_H

#include "runtime/sim/core/execution.h"

enum { SIM_DST, SIM_SRC0, SIM_SRC1 };

/* X(action, function), by file */
#define SIM_ACTIONS(X)                                                                                                 \
    /* elementwise.c */                                                                                                \
    X(COMPUTE, sim_cce_compute)                                                                                        \
    X(RECTIFY, sim_cce_rectify)                                                                                        \
    X(CONVERT, sim_cce_convert)                                                                                        \
    X(DEQUANTISE, sim_cce_dequantise)                                                                                  \
    X(FILL, sim_cce_fill)                                                                                              \
    /* select.c */                                                                                                     \
    X(COMPARE, sim_cce_compare)                                                                                        \
    X(SELECT, sim_cce_select)                                                                                          \
    X(MOVE_MASK_REGISTER, sim_cce_move_mask_register)                                                                  \
    /* reduce.c */                                                                                                     \
    X(REDUCE_REPEATS, sim_cce_reduce_repeats)                                                                          \
    X(REDUCE_BLOCKS, sim_cce_reduce_blocks)                                                                            \
    X(REDUCE_PAIRS, sim_cce_reduce_pairs)                                                                              \
    X(FIND_EXTREMES, sim_cce_find_extremes)                                                                            \
    /* rearrange.c */                                                                                                  \
    X(MOVE, sim_cce_move)                                                                                              \
    X(SPREAD, sim_cce_spread)                                                                                          \
    X(GATHER, sim_cce_gather)                                                                                          \
    X(GATHER_BLOCKS, sim_cce_gather_blocks)                                                                            \
    X(COMPRESS, sim_cce_compress)                                                                                      \
    X(TRANSPOSE, sim_cce_transpose)                                                                                    \
    /* sort.c */                                                                                                       \
    X(SORT, sim_cce_sort)                                                                                              \
    X(MERGE, sim_cce_merge)                                                                                            \
    /* copy.c */                                                                                                       \
    X(COPY, sim_cce_copy)                                                                                              \
    X(ND_TO_NZ, sim_cce_nd_to_nz)                                                                                      \
    X(FILL_L1, sim_cce_fill_l1)                                                                                        \
    /* fractals.c */                                                                                                   \
    X(LOAD_FRACTALS, sim_cce_load_fractals)                                                                            \
    X(LOAD_SQUARES, sim_cce_load_squares)                                                                              \
    X(LOAD_IMAGE, sim_cce_load_image)                                                                                  \
    /* cube.c */                                                                                                       \
    X(MULTIPLY, sim_cce_multiply)                                                                                      \
    X(FIXPIPE, sim_cce_fixpipe)

#define SIM_DECLARE_ACTION(action, function) void function(sim_execution *x, int variant);
SIM_ACTIONS(SIM_DECLARE_ACTION)
#undef SIM_DECLARE_ACTION

typedef enum {
#define SIM_NAME_ACTION(action, function) SIM_ACTION_##action,
    SIM_ACTIONS(SIM_NAME_ACTION)
#undef SIM_NAME_ACTION
} sim_action;

static inline const ptoc_cce_operand *sim_cce_operand(const sim_execution *x, int operand)
{
    return operand == SIM_DST ? &x->call->dst : operand == SIM_SRC0 ? &x->call->src0 : &x->call->src1;
}

/* --- streams.c --- */

/* `rows` runs of on-chip memory from an operand's address, which may overlap or coincide. The view's pitch is `stride`.
 */
sim_view sim_access_runs(sim_execution *x, int operand, sim_mode mode, sim_footprint runs);
void sim_require_aligned(const sim_execution *x, int operand, int64_t alignment);

/* The lanes of each repeat that an operand takes part with. */
typedef struct {
    int64_t repeats;
    ptoc_cce_mask mask, last_mask;
} sim_lanes;

sim_lanes sim_masked_lanes(const ptoc_cce_call *call);
/* The first `count` lanes of every repeat, whatever the mask. */
sim_lanes sim_first_lanes(const ptoc_cce_call *call, int64_t count);

static inline ptoc_cce_mask sim_mask_of_repeat(sim_lanes lanes, int64_t repeat)
{
    return repeat + 1 < lanes.repeats ? lanes.mask : lanes.last_mask;
}

/* An operand of the vector unit, checked as a whole and then moved a repeat at a time. */
typedef struct sim_stream sim_stream;

sim_stream *sim_open_stream(sim_execution *x, int operand, sim_mode mode, sim_lanes lanes);
/* The stream's own copy of one repeat, with its lanes adjacent. Those that take no part hold old values. */
sim_view sim_read_repeat(sim_stream *stream, int64_t repeat);
void sim_write_repeat(const sim_stream *stream, int64_t repeat, sim_view values);

/* From now on the stream reads the values that memory holds now. */
void sim_read_ahead(sim_execution *x, sim_stream *stream);
/* Whether memory has changed under that repeat since. The stream may be NULL. */
bool sim_is_overwritten(const sim_stream *stream, int64_t repeat);

/* Room for one repeat, zeroed. */
sim_view sim_temporary_repeat(sim_execution *x, ptoc_dtype dtype);

#endif
