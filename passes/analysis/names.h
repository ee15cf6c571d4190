/* Unique names for what a pass makes. */
#ifndef PTOC_PASSES_ANALYSIS_NAMES_H
#define PTOC_PASSES_ANALYSIS_NAMES_H

#include "ptoc/context.h"

/* `wanted`, or that with a number, which it adds to `taken`. */
const char *ptoc_unused_name(ptoc_context *context, ptoc_map *taken, const char *wanted);

#endif
