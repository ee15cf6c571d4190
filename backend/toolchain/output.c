#include "backend/toolchain/output.h"

#include "backend/toolchain/checksum.h"
#include "backend/toolchain/cleanup.h"
#include "backend/toolchain/process.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_LINKS = 40 };

/* The length of the folder's part, with its slash. */
static int folder_length(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash + 1 - path) : 0;
}

/* The number of the descriptor that a path such as /dev/fd/1 names, or -1. */
static int descriptor_at(ptoc_context *context, const char *path)
{
    char folder[PATH_MAX], own[PATH_MAX], *end;
    const char *name = path + folder_length(path);
    long number = strtol(name, &end, 10);
    return end != name && !*end && number <= INT_MAX && realpath("/proc/self/fd", own) &&
                   realpath(ptoc_format(context, "%.*s.", folder_length(path), path), folder) &&
                   strcmp(folder, own) == 0
               ? (int)number
               : -1;
}

const char *ptoc_follow_links(ptoc_context *context, const char *path)
{
    char next[PATH_MAX];
    for (int links = 0; links < MOST_LINKS && descriptor_at(context, path) < 0; links++) {
        ssize_t length = readlink(path, next, sizeof next);
        if (length <= 0)
            break;
        path = ptoc_format(context, "%.*s%.*s", *next == '/' ? 0 : folder_length(path), path, (int)length, next);
    }
    return path;
}

bool ptoc_is_written_in_place(ptoc_context *context, const char *path)
{
    struct stat status;
    return descriptor_at(context, ptoc_follow_links(context, path)) >= 0 ||
           (stat(path, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode));
}

static bool write_and_close(int file, const char *bytes, size_t size)
{
    while (size > 0) {
        ssize_t written = write(file, bytes, size);
        if (written < 0 && errno != EINTR)
            break;
        if (written > 0) {
            bytes += written;
            size -= (size_t)written;
        }
    }
    return close(file) == 0 && size == 0;
}

static bool give_up(ptoc_context *context, const ptoc_draft *draft, int error)
{
    ptoc_discard_draft(draft);
    ptoc_error(context, (ptoc_location){0}, "cannot write %s: %s", draft->path, strerror(error));
    return false;
}

/* A user may not give a file away, and some file systems have no modes. The contents matter more than either. */
static void copy_ownership_and_mode(int file, const struct stat *old)
{
    int ignored = fchown(file, old->st_uid, old->st_gid) == 0 ? 0 : fchown(file, (uid_t)-1, old->st_gid);
    (void)ignored;
    (void)fchmod(file, old->st_mode & (S_IRWXU | S_IRWXG | S_IRWXO));
}

bool ptoc_write_draft(ptoc_context *context, const char *path, const void *bytes, size_t size, bool executable,
                      ptoc_draft *draft)
{
    const char *target = ptoc_follow_links(context, path);
    *draft = (ptoc_draft){path, target, NULL, bytes, size};
    if (ptoc_is_written_in_place(context, path))
        return true;
    struct stat old;
    bool exists = stat(path, &old) == 0;
    if (exists ? S_ISDIR(old.st_mode) : errno != ENOENT)
        return give_up(context, draft, exists ? EISDIR : errno);

    uint64_t unique;
    if (getrandom(&unique, sizeof unique, 0) != sizeof unique)
        return give_up(context, draft, errno);
    draft->temporary = ptoc_format(context, "%.*s.ptoc-%016" PRIx64, folder_length(target), target, unique);
    ptoc_track_path(draft->temporary);
    int file = open(draft->temporary, O_WRONLY | O_CLOEXEC | O_CREAT | O_EXCL, executable ? 0777 : 0666);
    if (file >= 0 && exists)
        copy_ownership_and_mode(file, &old);
    return (file >= 0 && write_and_close(file, bytes, size)) || give_up(context, draft, errno);
}

/* Opening /dev/stdout anew would lose the position in a file that it is redirected to. */
static bool write_in_place(ptoc_context *context, const ptoc_draft *draft)
{
    (void)fflush(stdout);
    int descriptor = descriptor_at(context, draft->target);
    int file = descriptor >= 0 ? dup(descriptor) : open(draft->path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
    return file >= 0 && write_and_close(file, draft->bytes, draft->size);
}

bool ptoc_commit_draft(ptoc_context *context, const ptoc_draft *draft)
{
    if (draft->temporary ? rename(draft->temporary, draft->target) != 0 : !write_in_place(context, draft))
        return give_up(context, draft, errno);
    if (draft->temporary)
        ptoc_untrack_path(draft->temporary);
    return true;
}

void ptoc_discard_draft(const ptoc_draft *draft)
{
    if (draft->temporary)
        ptoc_remove_path(draft->temporary);
}

bool ptoc_replace_file(ptoc_context *context, const char *path, const void *bytes, size_t size, bool executable)
{
    ptoc_draft draft;
    return ptoc_write_draft(context, path, bytes, size, executable, &draft) && ptoc_commit_draft(context, &draft);
}

bool ptoc_publish_library(ptoc_context *context, const char *built, const char *path)
{
    size_t size = 0;
    const char *bytes = ptoc_read_whole_file(context, built, &size);
    if (!bytes)
        return false;
    bytes = ptoc_append_checksum(context, bytes, &size);
    return ptoc_replace_file(context, path, bytes, size, true);
}
