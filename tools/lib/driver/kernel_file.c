/* A kernel.so that the user names may be damaged, which must be an error and no crash. */
#include "backend/toolchain/cleanup.h"
#include "tools/lib/driver/kernel.h"
#include "tools/lib/support/files.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* Written ahead, since the handler cannot format it. */
static char crash_message[PATH_MAX + 128];

static void on_crash(int number)
{
    (void)number;
    ssize_t ignored = write(STDERR_FILENO, crash_message, strlen(crash_message));
    (void)ignored;
    ptoc_clean_up();
    _exit(STATUS_FAILED);
}

/* Damage inside a kernel that has no checksum shows only when it runs. */
static void blame_crashes_on(const char *path)
{
    static const int crashes[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGABRT};
    (void)snprintf(crash_message, sizeof crash_message,
                   "ptoc: error: crashed while using %s, which has no checksum and may be damaged; build it again\n",
                   path);
    for (int i = 0; i < PTOC_COUNT(crashes); i++)
        sigaction(crashes[i], &(struct sigaction){.sa_handler = on_crash}, NULL);
}

/* The loader ends its process at a bad relocation, so it is tried in another. Its ordinary errors are reported later.
 */
static bool survives_loading(const char *absolute)
{
    enum { LIMIT_SECONDS = 60 };
    pid_t child = fork();
    if (child == 0) {
        alarm(LIMIT_SECONDS);
        (void)dlopen(absolute, RTLD_NOW | RTLD_LOCAL);
        _exit(0);
    }
    int status = 0;
    return child < 0 || waitpid(child, &status, 0) < 0 || status == 0;
}

ptoc_library_state check_kernel_file(ptoc_context *context, const char *path)
{
    ptoc_library_state state = ptoc_check_library(context, path);
    if (state != PTOC_LIBRARY_UNVERIFIED || ptoc_needs_npu(path) || survives_loading(absolute_path(context, path)))
        return state;
    fail(context, "%s is damaged, as it crashes the loader; build or copy it again", path);
    return PTOC_LIBRARY_BAD;
}

exit_status accept_kernel_file(build_settings *settings, const char *path)
{
    ptoc_library_state state = check_kernel_file(settings->context, path);
    if (state == PTOC_LIBRARY_BAD)
        return STATUS_FAILED;
    if (state == PTOC_LIBRARY_UNVERIFIED)
        blame_crashes_on(path);
    settings->target = ptoc_needs_npu(path) ? PTOC_TARGET_NPU : PTOC_TARGET_SIM;
    return STATUS_OK;
}
