/* The chip by which the passes before `decompose` decide, since a program's stages do not depend on the chip option. */
#ifndef PTOC_PASSES_ANALYSIS_DEFAULT_CHIP_H
#define PTOC_PASSES_ANALYSIS_DEFAULT_CHIP_H

#include "ir/target/chip_reader.h"

/* Reads it into `kept`, which starts zeroed, when it is first needed. */
static inline const ptoc_chip *ptoc_default_chip(ptoc_context *context, ptoc_chip *kept)
{
    if (!kept->groups && !ptoc_load_chip(context, PTOC_DEFAULT_CHIP, kept))
        ptoc_abandon(context, (ptoc_location){0}, "the built-in description of %s cannot be read", PTOC_DEFAULT_CHIP);
    return kept;
}

#endif
