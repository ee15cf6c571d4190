/* Lowers a vector nest. */
#ifndef PTOC_PASSES_LOWER_VECTOR_VECTOR_H
#define PTOC_PASSES_LOWER_VECTOR_VECTOR_H

#include "passes/lower/core/tiler.h"

/* sizing.c */
void launch_nest(tiler *t, ptoc_emitter *host, const ptoc_task *task);
void write_nest(tiler *t, ptoc_emitter *e, const ptoc_task *task, const team *cores);
sizer nest_sizer(const ptoc_task *task, const team *cores, void *tiler_in_use);

/* empty.c */
typedef void nest_writer(tiler *t, ptoc_emitter *e, const ptoc_task *task, const team *cores);
/* Writes the nest for where all its axes have elements, and what is left of it for where only the parallel ones have.
 */
void write_unless_empty(tiler *t, ptoc_emitter *e, const ptoc_task *task, const team *cores, nest_writer *write);
/* No index into an empty table is in range, and none can be clamped. */
bool begin_unless_table_is_empty(tiler *t, ptoc_emitter *e, const ptoc_nest *n);

#endif
