/* The memory system that all cores share: HBM, and L2's read and write ports, each a queue served in order. */
#ifndef PTOC_TIMING_MEMORY_H
#define PTOC_TIMING_MEMORY_H

#include "runtime/timing/l2.h"
#include "runtime/timing/timing.h"

/* Times are in nanoseconds since the call. */
typedef struct {
    const ptoc_memory_system *rates;
    l2_cache *cache;
    double hbm_free, l2_read_free, l2_write_free;
    double last_hbm_read, last_hbm_write;
    double write_debt; /* HBM's time that dirty lines are still owed; it is paid while HBM has no reads */
} shared_memory;

typedef struct {
    double served;  /* when the memory system has taken or given the last byte */
    double latency; /* from then until the core knows */
} service;

/* False when out of memory. The caller destroys `cache`. */
bool ptoc_memory_init(shared_memory *memory, const ptoc_chip *chip);

/* Transfers must come in order of `start`. False when out of memory. */
bool ptoc_memory_serve(shared_memory *memory, double start, access_kind kind, uint64_t address, access_shape shape,
                       ptoc_stage_time *totals, service *result);

#endif
