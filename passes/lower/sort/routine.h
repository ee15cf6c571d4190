/* A routine: work for the vector cores that is no nest, because the data decide what goes where. Sorts and scatters
 * are routines. Each step of one is a launch or, in a loop, ends with a barrier. */
#ifndef PTOC_PASSES_LOWER_SORT_ROUTINE_H
#define PTOC_PASSES_LOWER_SORT_ROUTINE_H

#include "passes/lower/vector/writer.h"

typedef struct routine_step routine_step;

struct routine_step {
    const char *suffix; /* of its kernel's name */
    void (*write)(writer *w, const routine_step *step, const team *cores);
    const void *plan;
    int pass;
    ptoc_condition is_needed; /* over the sizes */
    extent units;             /* how many cores it can keep busy */
};

typedef struct {
    const ptoc_task *task;
    ptoc_task *loop;          /* that holds it, or NULL */
    PTOC_ARRAY(extent) sizes; /* there is nothing to do if one is 0 */
    PTOC_ARRAY(routine_step) steps;
} routine;

/* routine.c */
void launch_routine(tiler *t, ptoc_emitter *host, const routine *r);
void write_routine(tiler *t, ptoc_emitter *e, const routine *r, const team *cores);
/* Dense memory for the routine's own use. */
ptoc_view scratch_view(tiler *t, const routine *r, const char *name, ptoc_dtype dtype, extent rows, extent columns,
                       const char *reason);

/* `rows` by `columns` from `offset` on, with the rows along the view's first axis. */
ptoc_window window_in(writer *w, const ptoc_view *in, extent offset, extent rows, extent columns);

ptoc_tile claim_row(writer *w, purpose use, int columns, extent valid_columns);
ptoc_tile retyped(ptoc_tile tile, ptoc_dtype dtype);
/* The tile itself, if it has the type already. */
ptoc_tile in_type(writer *w, purpose use, ptoc_tile from);
ptoc_tile load_window(writer *w, ptoc_window window, int rows, int columns, int slots);
void store_window(writer *w, ptoc_window window, ptoc_tile tile);
extent read_word(writer *w, const char *name, ptoc_tile from, extent position, int64_t min, int64_t max);

/* A binary search for the first position from `low` up to `high` that is not passed over; `high` if there is none.
 * Between the two calls, read whatever decides about `middle`. */
typedef struct {
    extent low, high, middle;
} bisection;
bisection begin_search(writer *w, extent low, extent high);
extent end_search(writer *w, bisection s, ptoc_condition passes_over);

#endif
