/* The dynamic loader trusts its input, so a damaged library crashes it or runs as something else. ptoc therefore ends
 * each kernel.so with a checksum, which loaders and linkers pass over, and checks a library before it loads it. */
#ifndef PTOC_BACKEND_TOOLCHAIN_CHECKSUM_H
#define PTOC_BACKEND_TOOLCHAIN_CHECKSUM_H

#include "ptoc/context.h"

/* A longer copy of the library. Anything else that a user's flags had the compiler write stays as it is. */
const char *ptoc_append_checksum(ptoc_context *context, const char *library, size_t *size);

typedef enum {
    PTOC_LIBRARY_BAD,        /* and reported */
    PTOC_LIBRARY_UNVERIFIED, /* all its parts are there, but it has no checksum: it is older, stripped or not ours */
    PTOC_LIBRARY_INTACT,
} ptoc_library_state;
ptoc_library_state ptoc_check_library(ptoc_context *context, const char *path);

#endif
