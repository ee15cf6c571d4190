/* The reference of the language's functions and of the PTO instructions, made from the compiler's own tables. */
#ifndef PTOC_TOOLS_MCP_REFERENCE_H
#define PTOC_TOOLS_MCP_REFERENCE_H

#include "ptoc/context.h"

/* A line for each entry that has the most of the query's words, those that are named by one first. */
const char *search_reference(ptoc_context *context, const char *query);

#endif
