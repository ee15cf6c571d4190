/* Places UB's buffers so that the two sources of an instruction lie in different banks, which can double its speed. */
#ifndef PTOC_PASSES_TILE_ALLOCATE_BANKS_H
#define PTOC_PASSES_TILE_ALLOCATE_BANKS_H

#include "passes/tile/allocate/packing.h"
#include "ptoc/tile.h"

/* An instruction that reads two tiles, and a guess at how many repeats it runs in all. */
typedef struct {
    const ptoc_step *step;
    ptoc_vector_operation operation;
    double repeats;
    const ptoc_parcel *parcels[3]; /* of its result and its sources */
} bank_use;

typedef PTOC_ARRAY(bank_use) bank_uses;

/* Adds the step without its parcels, if its banks matter. `depth` counts the loops around it. */
void ptoc_note_bank_use(ptoc_context *context, bank_uses *uses, const ptoc_step *step, int depth);
/* The parcels are packed already, and stay within `room`. */
void ptoc_avoid_bank_conflicts(ptoc_context *context, const ptoc_chip *chip, ptoc_parcel *parcels, int count,
                               int64_t room, const bank_uses *uses);

#endif
