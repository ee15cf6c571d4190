/* A phase is the part of a kernel between two all-core barriers. `compose` makes one of each launch. */
#ifndef PTOC_PASSES_TILE_PHASES_H
#define PTOC_PASSES_TILE_PHASES_H

#include "ptoc/tile.h"

static inline bool ptoc_is_loop_over_phases(const ptoc_step *step);
static inline bool ptoc_is_choice_of_phases(const ptoc_step *step);

/* Whether the block is made of whole phases: it is a core's program, or a part of a loop or a choice of phases. */
static inline bool ptoc_holds_phases(const ptoc_steps *block)
{
    return !block->owner || ptoc_is_loop_over_phases(block->owner) || ptoc_is_choice_of_phases(block->owner);
}

static inline bool ptoc_starts_phase(const ptoc_step *step)
{
    const ptoc_step *before = step->previous;
    while (before && (before->kind == PTOC_STEP_COMMENT || before->kind == PTOC_STEP_LET))
        before = before->previous;
    if (before && before->kind != PTOC_STEP_SYNC_ALL)
        return ptoc_is_loop_over_phases(before);
    return ptoc_holds_phases(step->block);
}

/* What a condition of the host becomes. */
static inline bool ptoc_is_choice_of_phases(const ptoc_step *step)
{
    return step->kind == PTOC_STEP_IF && (!step->next || step->next->kind == PTOC_STEP_SYNC_ALL) &&
           ptoc_starts_phase(step);
}

/* What a loop of the host becomes: no phase reaches into it or out of it. Nothing is in flight from one iteration to
 * the next, so the passes treat its body as they do the top of a program, for which the tiler has sized it. */
static inline bool ptoc_is_loop_over_phases(const ptoc_step *step)
{
    return step->kind == PTOC_STEP_FOR && step->body.last && step->body.last->kind == PTOC_STEP_SYNC_ALL &&
           ptoc_starts_phase(step);
}

#endif
