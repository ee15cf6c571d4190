/* Who last touched which bytes of one address space, so that an access can be tested against all earlier ones. */
#ifndef PTOC_SIM_HISTORY_H
#define PTOC_SIM_HISTORY_H

#include "runtime/sim/check/clock.h"
#include "runtime/sim/sim.h"
#include "runtime/sim/support.h"

/* `rows` runs of `bytes`, `stride` apart. With several rows, the stride is no less than the run. */
typedef struct {
    int64_t start, bytes, rows, stride;
} sim_footprint;

static inline int64_t sim_footprint_end(sim_footprint footprint)
{
    return footprint.start + (footprint.rows - 1) * footprint.stride + footprint.bytes;
}

/* The footprint of runs whose stride may be shorter than they are, or negative. */
sim_footprint sim_merge_runs(sim_footprint runs);

/* The first byte that they share, or -1. */
int64_t sim_first_overlap(sim_footprint a, sim_footprint b);

/* A peek reads bytes that nothing is known to depend on, so it is checked for its range alone. */
typedef enum { SIM_READ, SIM_WRITE, SIM_ATOMIC, SIM_PEEK } sim_mode;

typedef struct {
    sim_footprint footprint;
    const ptoc_sim_site *site;
    const char *name;
    int64_t sequence; /* its place in this run of the launch */
    int core;
    uint32_t epoch;
    ptoc_pipe pipe;
    sim_mode mode;
} sim_access;

/* What is known to be complete when an access starts. */
typedef struct {
    const sim_clock *clock;
    sim_scope scope;
    bool pipe_keeps_order;
    int64_t trusted_from; /* the pipe's own accesses from this sequence on need no ordering; 0 if none */
    int64_t loaded_until; /* the core's scalar loads up to this sequence are complete */
} sim_knowledge;

typedef struct {
    int page_shift; /* the grain of the index; it does not affect what is found */
    SIM_ARRAY(sim_access) accesses;
    SIM_ARRAY(struct sim_page) pages;
    sim_table access_numbers, page_numbers; /* from 1 */
} sim_history;

/* An earlier access that conflicts with this one and is not ordered before it, or NULL. */
const sim_access *sim_find_race(const sim_history *history, const sim_access *access, sim_knowledge knowledge);
/* The last write to any of these bytes, or NULL. */
const sim_access *sim_find_last_write(const sim_history *history, sim_footprint footprint);
void sim_remember(sim_history *history, const sim_access *access);
void sim_forget(sim_history *history);

#endif
