/* The script of a shared task, which every core follows. */
#ifndef PTOC_PASSES_LOWER_SHARED_SCRIPT_H
#define PTOC_PASSES_LOWER_SHARED_SCRIPT_H

#include "passes/lower/lower.h"

/* A task, and the branches that lead to it. */
typedef struct path {
    const ptoc_task *task;
    const struct path *outer; /* whose task is an `if`; or NULL */
    bool is_otherwise;
} path;

typedef PTOC_ARRAY(ptoc_loop_buffer *) buffer_list;

typedef struct {
    tiler *t;
    ptoc_emitter e;
    extent lanes_dealt;  /* a variable: the lane that takes the next item */
    extent groups_dealt; /* the same for a task of independent matmuls; else NULL */
} script_writer;

/* The iterations of a parallel task whose parts of its buffers fit together. */
typedef struct {
    const ptoc_task *loop;
    buffer_list buffers;
    extent first, end, promised_run;
} batch;

/* shared.c */
void write_shared(script_writer *w, const ptoc_task *task);
void begin_iterations(script_writer *w, const ptoc_task *loop, extent first, extent end);
void start_parts(script_writer *w, const batch *b);
void advance_parts(script_writer *w, const batch *b);

/* dealing.c. With a batch, the task runs in each of its iterations. */
void write_path(script_writer *w, const path *to, const batch *b);

#endif
