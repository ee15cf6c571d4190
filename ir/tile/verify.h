/* What the two halves of the tile IR's verifier share. */
#ifndef PTOC_IR_TILE_VERIFY_H
#define PTOC_IR_TILE_VERIFY_H

#include "ptoc/tile.h"

typedef enum { PTOC_ON_HOST, PTOC_ON_CUBE, PTOC_ON_VECTOR } ptoc_processor;

/* Reports a broken rule at a step, and returns false. */
bool ptoc_reject_step(const ptoc_module *module, const ptoc_step *step, const char *format, ...) PTOC_PRINTF(3, 4);

/* The rules that need no knowledge of what is in scope. Every field of the step must be present. */
bool ptoc_verify_instruction(const ptoc_module *module, const ptoc_step *step, ptoc_processor core);

#endif
