/* What a region, or a piece of it, gives each engine and the memory to do. */
#ifndef PTOC_PASSES_SCHEDULE_FUSE_WORK_H
#define PTOC_PASSES_SCHEDULE_FUSE_WORK_H

#include "passes/schedule/fuse/region.h"

/* On one group. */
typedef struct {
    double cube, vector;        /* cycles */
    double passed, passed_once; /* bytes that go through memory between its parts, with each reading and without */
    double loaded;              /* bytes that the cube loads */
    int handovers, products;
    bool spills; /* a state is too large to stay in UB */
} work;

typedef struct {
    const region *r;
    ptoc_sweep_point point;
    double lengths[PTOC_MOST_ROLES]; /* of a piece */
    const cutting *c;                /* NULL for the whole, as a chain */
    double width;                    /* that the nests' tiles declare along the swept axis */
    bool is_ragged;                  /* the piece is shorter than that */
} sizes;

double ptoc_size_at(const sizes *s, const ptoc_extent *e);
sizes ptoc_whole_sizes(const region *r, ptoc_sweep_point point);

/* Of a loop: what is done for each tile, or the rest of a turn. Of a chain: all of it. */
work ptoc_work_of(const sizes *s, bool in_sweep);
/* What comes in and goes out, whichever way the region is run. */
double ptoc_outside_bytes(const sizes *whole);
/* What a loop stores for vector work after it, and a chain would compute again within that work instead. */
double ptoc_needless_bytes(const sizes *whole);
/* Of the results of all its reductions over the swept axis. */
double ptoc_state_bytes(const sizes *whole);

#endif
