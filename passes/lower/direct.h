/* Rings that lie on chip, where it has paths between a cube core and its vector cores.
 *
 * A product's result can go from L0C to the vector cores' UB, half of its rows to each, and an operand from their UB to
 * L1. The signals are those of a ring in global memory. */
#ifndef PTOC_PASSES_LOWER_DIRECT_H
#define PTOC_PASSES_LOWER_DIRECT_H

#include "passes/lower/writer.h"

struct direct_ring {
    ptoc_tile slot; /* the first; in UB, one core's half */
    int64_t slot_bytes;
    extent share; /* the rows of a result that each vector core gets */
};

/* Moves on chip the rings of a kernel's loops that can be, while they leave room for the tasks, and claims them in both
 * programs. The loops must be ordered. */
void choose_direct_rings(tiler *t, task *outermost, ptoc_emitter *cube, ptoc_emitter *vector);
/* The current turn's slot. */
ptoc_tile direct_slot(const storage *in);
void receive_directly(writer *w, ptoc_tile to, address from);
void send_directly(writer *w, ptoc_tile from, address to);

#endif
