/* Writing a file so that it ends up complete, or as it was. These functions report their failures.
 *
 * A symbolic link is written through, and a file that is replaced keeps its mode. A device, a FIFO and /dev/stdout are
 * written in place. */
#ifndef PTOC_BACKEND_TOOLCHAIN_OUTPUT_H
#define PTOC_BACKEND_TOOLCHAIN_OUTPUT_H

#include "ptoc/context.h"

bool ptoc_replace_file(ptoc_context *context, const char *path, const void *bytes, size_t size, bool executable);

/* The same with the contents of a library that was built elsewhere. It gets a checksum. */
bool ptoc_publish_library(ptoc_context *context, const char *built, const char *path);

/* The same in two steps, so that none of several files is replaced until all can be. */
typedef struct {
    const char *path;      /* as the user gave it */
    const char *target;    /* where its links lead */
    const char *temporary; /* NULL for what is written in place, which then needs the bytes until the commit */
    const void *bytes;
    size_t size;
} ptoc_draft;
bool ptoc_write_draft(ptoc_context *context, const char *path, const void *bytes, size_t size, bool executable,
                      ptoc_draft *draft);
bool ptoc_commit_draft(ptoc_context *context, const ptoc_draft *draft);
void ptoc_discard_draft(const ptoc_draft *draft); /* takes a zeroed one too */

/* Where a path's last component leads, whether or not anything is there. */
const char *ptoc_follow_links(ptoc_context *context, const char *path);
bool ptoc_is_written_in_place(ptoc_context *context, const char *path);

#endif
