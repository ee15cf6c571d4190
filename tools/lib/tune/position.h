/* A schedule that the search stands on, and the moves that lead away from it. */
#ifndef PTOC_TOOLS_TUNE_POSITION_H
#define PTOC_TOOLS_TUNE_POSITION_H

#include "tools/lib/tune/trial.h"

/* In the order in which they are tried. */
typedef enum {
    SINGLE_MOVES, /* one choice of an op */
    GRID_MOVES,   /* several choices of an op */
    DETOURS,      /* a move that loses at first, and a search from there */
    MOVE_KIND_COUNT,
} move_kind;

typedef struct {
    const char *name;
    offer_list offers;
    PTOC_ARRAY(const char *) kernels; /* those that its choices are known to change */
    bool changes_structure;           /* one of its moves has added or removed ops */
    bool has_tried[MOVE_KIND_COUNT];
    setting_list poor; /* values that have lost much on their own, since the op last changed */
    bool has_had_grid; /* ever, and so with the poor values too */
} tuned_op;

typedef struct {
    ptoc_context *memory; /* holds the position and nothing else */
    candidate here;       /* with details */
    PTOC_ARRAY(tuned_op) ops;
    setting pinned; /* the move that began a detour, which is not undone within it */
} position;

typedef struct {
    tuned_op *op;
    setting_list changes;
    double *times_us; /* NULL if it cannot be built or is far too slow, or the budget ran out first */
    uint64_t structure;
} move;
typedef PTOC_ARRAY(move) move_list;

/* position.c */

/* What is known of the ops of `before`, which may be NULL, carries over wherever the changes cannot have bearing. */
position *new_position(const tuning *t, const candidate *here, const position *before);
void free_position(position *p);
const kernel_time *find_kernel(const candidate *c, const char *name);
bool has_kernel(const tuned_op *op, const char *name);
/* True also if it is not known. */
bool share_a_kernel(const tuned_op *a, const tuned_op *b);

/* moves.c */

bool is_poor(const tuned_op *op, setting value);
void add_single_moves(ptoc_context *scratch, const position *p, tuned_op *op, bool with_poor, move_list *moves);
/* `singles` must have been timed. */
void add_grid_moves(ptoc_context *scratch, const position *p, tuned_op *op, const move_list *singles, move_list *moves);

/* screen.c */

/* Fills in the times of those moves that take at most `max_ratio` times as long as the position. Some are inferred, so
 * time a move itself before it is made. */
void time_moves(trial_runner *runner, ptoc_context *scratch, const position *p, const move_list *moves,
                double max_ratio);

#endif
