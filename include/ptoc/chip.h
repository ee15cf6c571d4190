/* A chip description. Plain data with no pointers, so that a kernel built for the simulator can carry a copy. */
#ifndef PTOC_CHIP_H
#define PTOC_CHIP_H

#include "ptoc/isa.h"

typedef struct {
    char name[32];
    ptoc_arch arch;
    int groups;            /* cube cores */
    int vectors_per_group; /* vector cores beside each */
    int megahertz;
    int64_t l2_bytes;
    int64_t memory_bytes[PTOC_MEMORY_COUNT]; /* what one core has */
    int64_t ub_reserved_bytes;               /* the end of UB belongs to the PTO library */
} ptoc_chip;

static inline int64_t ptoc_usable_bytes(const ptoc_chip *chip, ptoc_memory memory)
{
    return chip->memory_bytes[memory] - (memory == PTOC_UB ? chip->ub_reserved_bytes : 0);
}

#endif
