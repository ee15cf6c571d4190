#ifndef PTOC_PASSES_LOWER_SHARED_PROGRAMS_H
#define PTOC_PASSES_LOWER_SHARED_PROGRAMS_H

#include "passes/lower/core/tiler.h"

/* Writes the kernel's two programs from steps that are laid out like the host's. Each launch among those gives way to
 * its own kernel's program, and an engine skips the loops and conditions in which it has nothing to do. */
void write_programs(tiler *t, ptoc_kernel *kernel, const ptoc_steps *script);

#endif
