/* How the cores of a group hand values to each other within a loop.
 *
 * The tasks of a loop run on one group: products on its cube core, nests on its vector cores. What one passes to
 * another goes through a ring in global memory, small enough to stay in L2, or through one on chip (direct.h,
 * resident.h). */
#ifndef PTOC_PASSES_LOWER_HANDOVER_H
#define PTOC_PASSES_LOWER_HANDOVER_H

#include "passes/lower/tiler.h"

typedef enum { CUBE, VECTORS, ENGINE_COUNT } engine;

/* Task `to` waits for task `from` of `distance` turns earlier. Tasks are numbered within the loop's body. */
typedef struct {
    int from, to;
    engine from_engine, to_engine;
    int distance;
    int id; /* of the cross-core flag */
} handover;

struct loop_order {
    int *lags; /* how many turns each task runs behind the first, so that both engines always have work */
    int longest_lag;
    PTOC_ARRAY(handover) handovers;
};

/* Sets the `order` of a loop and of those within it, and the sizes of their rings. Returns false if there are too few
 * flags for that; the engines must then take strict turns, and no task runs behind. */
bool order_loops(tiler *t, task *outermost);

bool runs_on(const task *job, engine which);
bool is_flat(const task *loop); /* it holds no other loop */
ptoc_route route_of(const handover *h);
/* Whether the loop's turns are dealt to all groups. */
bool is_spread(const task *loop);
/* Where the second vector core's part of the storage starts, if each keeps to its own; else NULL. */
extent half_of(const tiler *t, const nest *n, address at);
/* Whether the nest reads each element of the last turn just before it writes that of this turn. */
bool is_replaced(const nest *n, address at);

/* join.c: sets `joined`, where it can. */
void join_loops(tiler *t, task *outer);

/* teams.c: for each task of the loop that runs on the engine, its cores and its share of their memory. */
team *teams_of(tiler *t, const task *loop, engine which);

#endif
