/* Lowers a scatter, which is a sort of its indices and then a walk over them. */
#ifndef PTOC_PASSES_LOWER_SCATTER_SCATTER_H
#define PTOC_PASSES_LOWER_SCATTER_SCATTER_H

#include "passes/lower/sort/sort.h"

/* The steps of a sort or a scatter, planned when they are first asked for. `loop` holds the task, or is NULL. */
const routine *routine_of(tiler *t, const ptoc_task *task, ptoc_task *loop);

#endif
