/* A routine: work for the vector cores that is no nest, because the data decide what goes where. Sorts and scatters
 * are made of routines, each a task and a launch of its own. */
#ifndef PTOC_PASSES_LOWER_ROUTINE_H
#define PTOC_PASSES_LOWER_ROUTINE_H

#include "passes/lower/writer.h"

typedef struct {
    address at;
    bool writes;
} routine_access;

struct routine {
    void (*write)(writer *w, const routine *r, const team *cores);
    const void *plan;
    int pass;
    ptoc_condition is_needed; /* over the sizes; it always holds if `left` is NULL */
    extent units;             /* how many cores it can keep busy */
    PTOC_ARRAY(routine_access) accesses;
};

/* routine.c */
routine *add_routine(tiler *t, task_list *tasks, ptoc_op *op, const char *name);
/* Does nothing for a place that has no storage. */
void note_access(tiler *t, routine *r, const place *where, bool writes);
void launch_routine(tiler *t, ptoc_emitter *host, const task *job);
void write_routine(tiler *t, ptoc_emitter *e, const task *job, const team *cores);

/* The value's axes from `first` up to `limit`, as one. */
extent length_of_axes(const tiler *t, const ptoc_value *value, int first, int limit);
/* The place of a value reshaped to `shape`. False unless its rows are contiguous and lie apart. */
bool as_rows(const tiler *t, const place *of_value, const ptoc_value *value, int rank, const extent *shape,
             place *rows);
/* The same for an operand, which is stored if it is no such view. `rounded` asks for it in its own type. */
place rows_of_operand(tiler *t, ptoc_value *value, bool rounded, int rank, const extent *shape);
/* `rows` by `columns` from `offset` on, with the rows along the place's first axis. */
ptoc_window window_in(writer *w, const place *in, extent offset, extent rows, extent columns);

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

/* sort.c and scatter.c: these plan an op of which a result has a place. */
void plan_sort(tiler *t, task_list *tasks, ptoc_op *op);
bool sort_can_store(const tiler *t, const ptoc_value *result, const place *to);
/* `to` already holds the base. */
void plan_scatter(tiler *t, task_list *tasks, ptoc_op *op, const place *to, bool is_in_place);
bool scatter_can_store(const tiler *t, const ptoc_value *result, const place *to);

#endif
