/* Vector clocks. A pipe's work is cut into epochs, from 1, by the flags and barriers that it executes. A clock holds
 * the last epoch of each pipe that is known to be complete. */
#ifndef PTOC_SIM_CLOCK_H
#define PTOC_SIM_CLOCK_H

#include "ptoc/isa.h"

typedef struct {
    uint32_t of[PTOC_PIPE_COUNT + 1]; /* one spare, to fill a vector register */
} sim_epochs;

/* Most clocks never hear of another core, and so stay small. */
typedef struct {
    sim_epochs own;
    sim_epochs *others; /* NULL, or one for each core in the scope */
} sim_clock;

/* The cores that can signal each other. */
typedef struct {
    int first_core, cores;
} sim_scope;

void sim_join(sim_clock *clock, const sim_clock *other, sim_scope scope);
/* A clock on its way between cores keeps everything in `others`. */
void sim_export_clock(sim_clock *clock, int from_core, sim_scope scope);
void sim_import_clock(sim_clock *clock, const sim_clock *exported, int to_core, sim_scope scope);

#endif
