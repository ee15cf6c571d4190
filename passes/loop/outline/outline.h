/* What the parts of the `outline` pass share. */
#ifndef PTOC_PASSES_LOOP_OUTLINE_OUTLINE_H
#define PTOC_PASSES_LOOP_OUTLINE_OUTLINE_H

#include "ir/loop/query.h"
#include "ptoc/pass.h"

/* A buffer in global memory that a task uses. The task's accesses are compared relative to `base`. */
typedef struct {
    ptoc_loop_buffer *buffer;
    extent base;
    int accesses;
} task_operand;

/* Tasks have the same `id` if they are equal but for their operands. */
typedef struct {
    int id;
    int nests;                         /* or sorts and scatters: a measure of its code */
    PTOC_ARRAY(task_operand) operands; /* in order of first use */
} task_signature;

typedef struct {
    ptoc_context *context; /* the pass's scratch memory */
    ptoc_module *module;
    bool is_single_launch;
    ptoc_map ids;           /* by the words of a signature */
    ptoc_map local_symbols; /* those that stand for a task's own, by their position and range */
    int id_count;
} outliner;

/* signature.c. A task that cannot be part of a function gets an id of its own. */
task_signature signature_of(outliner *o, const ptoc_task *task);
/* Two buffers over one argument count as one operand. */
bool is_same_operand(const ptoc_loop_buffer *a, const ptoc_loop_buffer *b);

/* choices.c. Gives other ids to the tasks for which the schedule has other entries than for the first of their id. */
void separate_by_schedule(outliner *o, const ptoc_schedule *schedule, const ptoc_tasks *tasks,
                          task_signature *signatures);
/* The entries for `copy` are obeyed through those for `kept`, so they go. */
void drop_repeated_entries(const outliner *o, ptoc_schedule *schedule, const ptoc_task *copy, const ptoc_task *kept);

/* Equal runs of tasks, which do not overlap. */
typedef struct {
    int length;
    PTOC_ARRAY(int) starts;
} repetition;
typedef PTOC_ARRAY(repetition) repetitions;

/* runs.c: the runs that are worth a function. */
repetitions find_repetitions(const outliner *o, const ptoc_tasks *tasks, const task_signature *signatures);

#endif
