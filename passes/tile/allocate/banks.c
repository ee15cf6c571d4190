#include "passes/tile/allocate/banks.h"

#include "runtime/timing/banks.h"

#include <math.h>

typedef struct {
    const ptoc_chip *chip;
    const ptoc_parcel *parcels;
    bank_uses *by_parcel;
} judge;

void ptoc_note_bank_use(ptoc_context *context, bank_uses *uses, const ptoc_step *step, int depth)
{
    enum { USUAL_TRIPS = 8, FEWEST_REPEATS = 8 };
    bank_use use = {step, PTOC_VECTOR_ADD};
    switch (step->opcode) {
    case PTOC_TMUL:
    case PTOC_TCOLEXPANDMUL:
        use.operation = PTOC_VECTOR_MULTIPLY;
        break;
    case PTOC_TDIV:
    case PTOC_TCOLEXPANDDIV:
        use.operation = PTOC_VECTOR_DIVIDE;
        break;
    case PTOC_TADD:
    case PTOC_TSUB:
    case PTOC_TMAX:
    case PTOC_TMIN:
    case PTOC_TAND:
    case PTOC_TCOLEXPANDADD:
    case PTOC_TCOLEXPANDSUB:
        break;
    default:
        return;
    }
    const ptoc_tile *result = &step->arguments[0].tile;
    double repeats = (double)result->rows * result->columns * ptoc_dtype_bytes(result->dtype) / PTOC_REPEAT_BYTES;
    use.repeats = repeats * pow(USUAL_TRIPS, depth);
    if (repeats >= FEWEST_REPEATS && step->arguments[1].tile.buffer != step->arguments[2].tile.buffer)
        ptoc_push(context, uses, use);
}

/* The cycles lost to conflicts, if `moved` lies at `address`. Nothing is lost until all three have a place. */
static double cycles_lost(const ptoc_chip *chip, const bank_use *use, const ptoc_parcel *moved, int64_t address)
{
    ub_walk walks[3];
    for (int i = 0; i < 3; i++) {
        const ptoc_tile *tile = &use->step->arguments[i].tile;
        int64_t start = use->parcels[i] == moved ? address : use->parcels[i]->address;
        if (start < 0 && i)
            return 0;
        /* A result that has no place yet is hoped to be elsewhere. */
        start = start < 0 ? chip->memory_bytes[PTOC_UB] : start;
        walks[i] = (ub_walk){(uint64_t)(start + (ptoc_is_constant(tile->offset) ? tile->offset->min : 0))};
    }
    return use->repeats * (ptoc_cycles_per_repeat(chip, use->operation, walks[0], walks[1], walks[2]) -
                           chip->banks.cycles_per_repeat[use->operation]);
}

/* What placing the parcel adds. */
static double cost_at(const ptoc_parcel *parcel, int64_t address, void *user)
{
    const judge *j = user;
    double cycles = 0;
    ptoc_foreach (use, &j->by_parcel[parcel - j->parcels])
        cycles += cycles_lost(j->chip, use, parcel, address) - cycles_lost(j->chip, use, parcel, -1);
    return cycles;
}

void ptoc_avoid_bank_conflicts(ptoc_context *context, const ptoc_chip *chip, ptoc_parcel *parcels, int count,
                               int64_t room, const bank_uses *uses)
{
    judge j = {chip, parcels, ptoc_new_array(context, bank_uses, count)};
    double cycles = 0;
    ptoc_foreach (use, uses) {
        if (chip->banks.cycles_per_repeat[use->operation] == 0)
            continue;
        cycles += cycles_lost(chip, use, NULL, 0);
        for (int i = 0; i < 3; i++)
            if (i || (use->parcels[0] != use->parcels[1] && use->parcels[0] != use->parcels[2]))
                ptoc_push(context, &j.by_parcel[use->parcels[i] - parcels], *use);
    }
    ptoc_preferences wishes = {cost_at, &j, PTOC_REPEAT_BYTES, (int64_t)chip->banks.groups * chip->banks.bank_bytes};
    if (cycles > 0)
        ptoc_repack(context, parcels, count, room, &wishes, cycles);
}
