/* What the two halves of planning share. */
#ifndef PTOC_PASSES_LOOP_BUFFERIZE_PLANNER_H
#define PTOC_PASSES_LOOP_BUFFERIZE_PLANNER_H

#include "passes/loop/bufferize/bufferize.h"

/* A root is cut at a concatenation, and its parts again, this many times. */
enum { DEEPEST_CUT = 3 };

typedef struct {
    bufferizer *t;
} planner;

/* plan.c */
void append_tasks(planner *p, ptoc_tasks *tasks, const ptoc_tasks *more);
root whole_root(const bufferizer *t, ptoc_value *value, const ptoc_view *to);
void add_root(planner *p, ptoc_tasks *tasks, ptoc_op *op, root one, int cuts_left);
bool can_write_to(const bufferizer *t, const ptoc_value *value, const ptoc_view *to);
void plan_overwrite(planner *p, ptoc_tasks *tasks, ptoc_op *op, ptoc_value *value, const ptoc_view *to);
void plan_rounded_copy(planner *p, ptoc_tasks *tasks, ptoc_op *op, ptoc_value *value);
void plan_fill(planner *p, ptoc_tasks *tasks, ptoc_op *op, ptoc_value *value, const ptoc_view *to,
               const ptoc_value *stands_for);
/* Copies the base of a write in place to where that is made, if it lies elsewhere. */
void plan_first_version(planner *p, ptoc_tasks *tasks, ptoc_op *op, int index);
void plan_block(planner *p, const ptoc_block *block, ptoc_tasks *tasks);

/* plan_loops.c */
void plan_loop(planner *p, ptoc_tasks *tasks, ptoc_op *op);
void plan_yield(planner *p, ptoc_tasks *tasks, ptoc_op *yield);
void plan_host_loop(planner *p, ptoc_tasks *tasks, ptoc_op *op);
void plan_shared_loop(planner *p, ptoc_tasks *tasks, ptoc_op *op);
void plan_results_of_branch(planner *p, ptoc_tasks *tasks, ptoc_op *yield);
void plan_branch(planner *p, ptoc_tasks *tasks, ptoc_op *op, const ptoc_value *wanted);

#endif
