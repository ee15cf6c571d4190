/* The stage language: from the text of a .pto file to graph IR. */
#ifndef PTOC_FRONTEND_H
#define PTOC_FRONTEND_H

#include "ptoc/graph.h"

/* `-D name=value`: sets a dim at compile time. */
typedef struct {
    const char *name;
    int64_t value;
} ptoc_override;

enum { PTOC_MAX_SOURCE_BYTES = 4 << 20 };

/* Returns a verified graph module, or reports what is wrong and returns NULL. `length` counts the bytes of the text,
 * which must also end in a NUL; the source must live as long as the context. A reader may stop one byte past
 * PTOC_MAX_SOURCE_BYTES. */
ptoc_module *ptoc_parse_program(ptoc_context *context, const ptoc_source *source, size_t length, int override_count,
                                const ptoc_override *overrides);

/* A function of the stage language, for a generated reference. */
typedef struct {
    const char *group; /* "Reductions" */
    const char *name;
    const char *signature; /* "sum(input, dim=None, keepdim=False, dtype=None)" */
    const char *summary;
} ptoc_function_info;

/* Every built-in function, a group at a time. */
const ptoc_function_info *ptoc_language_functions(ptoc_context *context, int *count);

#endif
