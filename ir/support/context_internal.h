/* What the context, its maps and its symbols share. */
#ifndef PTOC_IR_SUPPORT_CONTEXT_INTERNAL_H
#define PTOC_IR_SUPPORT_CONTEXT_INTERNAL_H

#include "ptoc/context.h"

/* The map's own copy of the key, which is added if new. */
const void *ptoc_map_key(ptoc_context *context, ptoc_map *map, const void *key, size_t size);

/* The context of the whole compilation: this one, unless it is a scratch context. */
ptoc_context *ptoc_root_of(ptoc_context *context);

/* Where the compilation keeps its table of extents, which is NULL until the first is made. */
struct ptoc_extent_table **ptoc_extent_table_of(ptoc_context *context);

int ptoc_fresh_id(ptoc_context *context);

/* As ptoc_guard, for work that may fail without harm: nothing is reported, and an error counts as failure. */
bool ptoc_try(ptoc_context *context, bool (*work)(ptoc_context *context, void *user), void *user);

#endif
