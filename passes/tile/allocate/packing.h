/* Packing of rectangles in time and address. */
#ifndef PTOC_PASSES_TILE_ALLOCATE_PACKING_H
#define PTOC_PASSES_TILE_ALLOCATE_PACKING_H

#include "ptoc/context.h"

/* One arm of a condition. NULL is outside all conditions. */
typedef struct ptoc_branch {
    const void *condition;
    const struct ptoc_branch *outer;
    int depth;
} ptoc_branch;

typedef struct {
    int start, end; /* inclusive */
    int64_t bytes;
    const ptoc_branch *branch; /* parcels in the two arms of a condition are never live together */
    int64_t address;
} ptoc_parcel;

/* Sets the addresses so that parcels which are live together are apart, and returns the bytes that takes. Each address
 * is a sum of sizes, and so as aligned as they are. */
int64_t ptoc_pack(ptoc_context *context, ptoc_parcel *parcels, int count);

/* The same, but parcels that live for so long are stacked at the bottom, and each run of the others that follow one
 * another is packed by itself. A nest then lies as it did when it was measured alone. */
int64_t ptoc_pack_in_layers(ptoc_context *context, ptoc_parcel *parcels, int count, int shortest_lasting);

typedef struct {
    /* Of the parcel at this address, among those whose addresses are not negative. */
    double (*cost_at)(const ptoc_parcel *parcel, int64_t address, void *user);
    void *user;
    int64_t step_bytes, region_bytes; /* the cost changes only from one step or region to the next */
} ptoc_preferences;

/* Moves packed parcels within `room`, if it finds a packing that costs less than `cost`. */
void ptoc_repack(ptoc_context *context, ptoc_parcel *parcels, int count, int64_t room, const ptoc_preferences *wishes,
                 double cost);

#endif
