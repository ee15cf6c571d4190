/* Names for the programs that ptoc writes. */
#ifndef PTOC_FRONTEND_WRITER_IDENTIFIERS_H
#define PTOC_FRONTEND_WRITER_IDENTIFIERS_H

#include "ptoc/context.h"

/* An identifier as near to `wish` as it can be, that is no keyword and was not yet taken. */
const char *pto_claim_identifier(ptoc_context *context, ptoc_map *taken, const char *wish);

/* Takes the names of the language's types and constants, which a value would hide. */
void pto_reserve_built_in_names(ptoc_context *context, ptoc_map *taken);

#endif
