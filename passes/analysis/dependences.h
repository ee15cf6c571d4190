/* What the tasks of a loop need of each other, and the fewest signals that order them.
 *
 * The tasks of a loop run on one group: matmuls on its cube core, the rest on its vector cores. What one passes to
 * another goes through a buffer of a few slots. */
#ifndef PTOC_PASSES_ANALYSIS_DEPENDENCES_H
#define PTOC_PASSES_ANALYSIS_DEPENDENCES_H

#include "passes/analysis/loop_facts.h"
#include "ptoc/tile.h"

enum {
    MAX_ORDERED_TASKS = 64,      /* in one loop; with more, the engines run in lockstep */
    FLAG_IDS = 11,               /* the rest belong to the all-core barrier */
    BARRIER_FLAGS = 2,           /* the first ones, in a kernel whose group meets after each step */
    ROUTINE_FLAG = FLAG_IDS - 1, /* in a kernel with a sort or a scatter, for the barriers between its steps */
};

/* A load or a store by a task, which is numbered within the loop's body. */
typedef struct {
    ptoc_loop_buffer *in;
    int task, age;
    engine by;
    bool writes;
    bool is_replaced;
    extent half;
    bool keeps_columns; /* a store to some row, of which each core always writes the same part */
} touch;

typedef PTOC_ARRAY(touch) touch_list;

touch_list touches_of(const loop_facts *facts, const ptoc_task *loop);
/* Whether `later` must follow `first` however many slots their buffer has. */
bool depends_on(const ptoc_task *loop, const touch *later, const touch *first);
/* Gives the buffers of a loop, and of those within it, as many slots as its lags need, unless they have more. */
void add_needed_slots(const loop_facts *facts, const ptoc_task *loop);

/* Task `to` waits for task `from` of `distance` iterations earlier. */
typedef struct {
    int from, to;
    engine from_engine, to_engine;
    int distance;
    int id; /* of the cross-core flag */
} dependence;

typedef PTOC_ARRAY(dependence) dependence_list;

ptoc_route route_of(const dependence *d);

/* The dependences that need a signal, by loop. A zeroed one has none. */
typedef struct {
    ptoc_map by_loop;
} signal_plan;

/* Also adds the needed slots. Returns false, and leaves the plan empty, if the chip has too few flags. */
bool plan_signals(const loop_facts *facts, const ptoc_task *outermost, signal_plan *plan);
const dependence_list *signals_of(const signal_plan *plan, const ptoc_task *loop);

#endif
