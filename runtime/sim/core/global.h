/* Access to global memory: the call's tensors, and which of their bytes hold a value. */
#ifndef PTOC_SIM_GLOBAL_H
#define PTOC_SIM_GLOBAL_H

#include "runtime/sim/core/execution.h"

/* `rows` runs of global memory that have passed the checks for range and races. */
typedef struct {
    sim_footprint footprint;
    const sim_region *region; /* NULL outside a call */
    ptoc_cce_atomic atomic;   /* how a write combines with what is there */
} sim_window;

/* The footprint starts at the global's pointer. */
sim_window sim_access_global(sim_execution *x, int operand, sim_mode mode, sim_footprint footprint);
/* What lies past the end of the tensor is undefined. */
void sim_read_global(const sim_window *window, int64_t row, sim_view to);
void sim_write_global(sim_execution *x, const sim_window *window, int64_t row, sim_view from);

/* A scalar store writes back whole cache lines, so two cores must not share one. */
void sim_check_scalar_store(sim_execution *x, sim_footprint footprint);

/* The offset from `start` of the first byte that holds no value, or -1. */
int64_t sim_first_unwritten(const sim_region *region, int64_t start, int64_t bytes);
sim_phrase sim_name_global_byte(int64_t address);

/* strides.c. The offset from `start` of the first byte that lies between the tensor's elements, or -1. */
int64_t sim_first_gap(const sim_region *region, int64_t start, int64_t bytes);
/* The offset in the region of the first byte of an element that holds no value, or -1. */
int64_t sim_first_unwritten_element(const sim_region *region);

#endif
