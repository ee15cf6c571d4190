/* The parts of the `tile` pass that put tasks together. */
#ifndef PTOC_PASSES_LOWER_LOWER_H
#define PTOC_PASSES_LOWER_LOWER_H

#include "passes/lower/core/tiler.h"

/* loop.c. Reports what is wrong with the loop's schedule. */
extent groups_at_work(tiler *t, const ptoc_task *loop); /* at most */
void launch_loop(tiler *t, ptoc_emitter *host, ptoc_task *loop);

/* shared/shared.c */
void launch_shared(tiler *t, ptoc_emitter *host, const ptoc_task *task);

/* on_chip.c: the buffers of a kernel that are placed on chip. One that cannot be draws a warning, and stays in memory.
 */
void claim_direct_buffers(tiler *t, const ptoc_task *outermost, ptoc_emitter *cube, ptoc_emitter *vector);
residence_list resident_buffers(tiler *t, const ptoc_task *outermost);
void claim_resident_buffers(tiler *t, const residence_list *residents, ptoc_emitter *vector);
/* Returns whether there were any. The vector cores' program must then be written again. */
bool evict_misfits(tiler *t, const residence_list *residents);

/* explain.c */
void explain_time(const tiler *t);
void explain_workspace(const tiler *t);

/* tile.c */
void lower_tasks(tiler *t, ptoc_emitter *host, const ptoc_tasks *tasks);

/* functions.c */
void lower_function(tiler *t, const ptoc_task *task);
void lower_call(tiler *t, ptoc_emitter *host, const ptoc_task *task);
void lower_repeat(tiler *t, ptoc_emitter *host, const ptoc_task *task);
/* At the end: gives each function a parameter for every tensor that it uses and that is not its own. */
void close_functions(const tiler *t);

#endif
