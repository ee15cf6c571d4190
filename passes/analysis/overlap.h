/* Whether two tasks may touch the same memory. */
#ifndef PTOC_PASSES_ANALYSIS_OVERLAP_H
#define PTOC_PASSES_ANALYSIS_OVERLAP_H

#include "ir/loop/query.h"

/* A load or a store, with the first and last element that it can reach. Those are NULL if they are not known. */
typedef struct {
    const ptoc_task *by;
    ptoc_address at;
    bool writes;
    extent first, last;
    bool is_affine; /* in the axes of a vector nest */
} task_access;

typedef PTOC_ARRAY(task_access) access_list;

/* Those of the tasks within it too, whose reach is not known. */
access_list accesses_of(ptoc_context *context, const ptoc_task *task);
bool may_overlap(const task_access *a, const task_access *b);
/* Whether one task may write what the other reads or writes. */
bool must_keep_order(ptoc_context *context, const ptoc_task *a, const ptoc_task *b);

#endif
