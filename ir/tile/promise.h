/* Promises, which the simulator checks: that the parts of some work do not write what another part touches.
 *
 * Steps of one launch are of the same promise if they have the same tensor, source line and text. A core stays in its
 * part until its next step of that promise. */
#ifndef PTOC_IR_TILE_PROMISE_H
#define PTOC_IR_TILE_PROMISE_H

#include "ptoc/tile.h"

/* A negative `part` is none. Parts of different runs are not compared. */
void ptoc_emit_promise(ptoc_emitter *e, ptoc_tensor *tensor, const ptoc_extent *run, const ptoc_extent *part,
                       const char *text);
/* Gives a promise step the argument that names its tensor. */
void ptoc_set_promised_tensor(ptoc_context *context, ptoc_step *promise, ptoc_tensor *tensor);
/* The bytes that it covers, from the start of its tensor. */
const ptoc_extent *ptoc_promised_bytes(const ptoc_step *promise);

/* NULL unless the step is of a promise. A promise step with no tensor ends them all: every core must take it, and then
 * a barrier, before any makes another promise. */
static inline ptoc_tensor *ptoc_promised_tensor(const ptoc_step *step)
{
    return step->kind == PTOC_STEP_PROMISE && step->argument_count ? step->arguments[0].window.tensor : NULL;
}

#endif
