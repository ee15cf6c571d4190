#include "tools/lib/support/files.h"

#include "backend/toolchain/cleanup.h"
#include "backend/toolchain/output.h"
#include "backend/toolchain/process.h"
#include "tools/lib/support/invocation.h"

#include <elf.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool has_suffix(const char *path, const char *suffix)
{
    size_t length = strlen(path);
    return length >= strlen(suffix) && strcasecmp(path + length - strlen(suffix), suffix) == 0;
}

bool is_cpp_path(const char *path)
{
    return has_suffix(path, ".cpp") || has_suffix(path, ".cc") || has_suffix(path, ".cxx") || has_suffix(path, ".cce");
}

bool is_library(const char *path)
{
    char start[SELFMAG] = {0};
    struct stat status; /* opening a FIFO would wait for its writer */
    FILE *file = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "rb") : NULL;
    bool is_elf = file && fread(start, 1, SELFMAG, file) == SELFMAG && memcmp(start, ELFMAG, SELFMAG) == 0;
    if (file)
        fclose(file);
    return is_elf || has_suffix(path, ".so");
}

bool is_same_file(const char *a, const char *b)
{
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && S_ISREG(first.st_mode) && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

const char *base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *absolute_path(ptoc_context *context, const char *path)
{
    char here[PATH_MAX];
    return *path == '/' || !getcwd(here, sizeof here) ? path : ptoc_format(context, "%s/%s", here, path);
}

bool copy_file(ptoc_context *context, const char *from, const char *to)
{
    size_t size;
    const char *bytes = ptoc_read_whole_file(context, from, &size);
    return bytes && ptoc_replace_file(context, to, bytes, size, false);
}

bool write_text(const char *path, const ptoc_text *text)
{
    if (path && strcmp(path, "-") != 0)
        return ptoc_replace_file(text->context, path, ptoc_text_string(text), text->length, false);
    if (fwrite(ptoc_text_string(text), 1, text->length, stdout) == text->length)
        return true;
    fail(text->context, "cannot write to standard output: %s", strerror(errno));
    return false;
}

bool make_folders(ptoc_context *context, const char *path)
{
    char *prefix = ptoc_format(context, "%s/./", path);
    for (char *slash = strchr(prefix + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(ptoc_follow_links(context, prefix), 0777) != 0 && errno != EEXIST) {
            fail(context, "cannot create the folder %s: %s", path, strerror(errno));
            return false;
        }
        *slash = '/';
    }
    return true;
}

typedef struct {
    bool (*work)(const char *folder, void *user);
    const char *folder;
    void *user;
} scratch_job;

static bool run_scratch_job(ptoc_context *context, void *user)
{
    (void)context;
    const scratch_job *job = user;
    return job->work(job->folder, job->user);
}

bool with_scratch_folder(ptoc_context *context, bool (*work)(const char *folder, void *user), void *user)
{
    const char *folder = ptoc_make_temporary_folder(context);
    if (!folder)
        return false;
    bool succeeded = ptoc_guard(context, run_scratch_job, &(scratch_job){work, folder, user});
    ptoc_remove_path(folder);
    return succeeded;
}

static void forward_diagnostic(void *context, const ptoc_diagnostic *diagnostic)
{
    ptoc_severity severity = diagnostic->severity;
    (severity == PTOC_ERROR     ? ptoc_error
     : severity == PTOC_WARNING ? ptoc_warning
                                : ptoc_note)(context, diagnostic->location, "%s", diagnostic->message);
}

bool with_scratch_context(ptoc_context *context, bool (*work)(ptoc_context *scratch, void *user), void *user)
{
    ptoc_context *scratch = ptoc_context_create(forward_diagnostic, context);
    if (!scratch)
        ptoc_abandon(context, (ptoc_location){0}, "out of memory");
    bool succeeded = ptoc_guard(scratch, work, user);
    ptoc_context_destroy(scratch);
    return succeeded;
}
