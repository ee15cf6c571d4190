/* The barriers between the kernels of a single launch. */
#ifndef PTOC_PASSES_TILE_BARRIERS_H
#define PTOC_PASSES_TILE_BARRIERS_H

#include "ptoc/tile.h"

/* Sets of the kinds of core. */
typedef enum { NO_CORES, CUBE_CORES, VECTOR_CORES, ALL_CORES } core_kinds;

/* No core of `to` passes it until every core of `from` has finished the kernel before. */
typedef struct {
    core_kinds from, to;
    /* Or NULL. Where it is 1, vector cores have computed what their cube needs, and it waits for them alone. */
    const ptoc_extent *is_local;
    bool is_only_local; /* elsewhere the kernel before had a launch of its own */
} barrier;

static inline core_kinds cores_of_kernel(const ptoc_kernel *kernel)
{
    return (kernel->cube.first ? CUBE_CORES : NO_CORES) | (kernel->vector.first ? VECTOR_CORES : NO_CORES);
}

/* Emits what one kind of core does for the barrier before it runs the kernel, or in its place if it has no part in it.
 */
void emit_arrival(ptoc_emitter *e, core_kinds own, barrier b, const ptoc_kernel *kernel);

/* Puts the rest into the kernel: its cores wait as late as they can, so that weights are loaded in the meantime. */
void wait_within_kernel(ptoc_module *module, barrier b, ptoc_kernel *kernel);

/* SYNCALL must have its ids to itself. So in a kernel that a core runs, each `sync_all` is written as its signals. */
void spell_out_sync_all(ptoc_module *module);

#endif
