/* Signals belong to the process, so this file has global state. All that the handler reaches uses only system calls
 * and the stack. */
#include "backend/toolchain/cleanup.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PAUSE_MILLISECONDS = 10, MOST_PROCESSES = 4096 };

static const int ending_signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGTERM, SIGXCPU, SIGXFSZ};

typedef struct tracked {
    struct tracked *next;
    pid_t child; /* 0 for a path */
    char path[];
} tracked;

static tracked *first_tracked;

static sigset_t ending_set(void)
{
    sigset_t set;
    sigemptyset(&set);
    for (int i = 0; i < PTOC_COUNT(ending_signals); i++)
        sigaddset(&set, ending_signals[i]);
    return set;
}

sigset_t ptoc_hold_signals(void)
{
    sigset_t held = ending_set(), before;
    pthread_sigmask(SIG_BLOCK, &held, &before);
    return before;
}

void ptoc_release_signals(const sigset_t *mask)
{
    pthread_sigmask(SIG_SETMASK, mask, NULL);
}

static void track(pid_t child, const char *path)
{
    tracked *entry = malloc(sizeof *entry + strlen(path) + 1);
    if (!entry)
        return;
    *entry = (tracked){first_tracked, child};
    memcpy(entry->path, path, strlen(path) + 1);
    sigset_t mask = ptoc_hold_signals();
    first_tracked = entry;
    ptoc_release_signals(&mask);
}

static tracked **find_tracked(pid_t child, const char *path)
{
    tracked **link = &first_tracked;
    while (*link && ((*link)->child != child || strcmp((*link)->path, path) != 0))
        link = &(*link)->next;
    return link;
}

static void untrack(pid_t child, const char *path)
{
    tracked **link = find_tracked(child, path), *entry = *link;
    if (!entry)
        return;
    sigset_t mask = ptoc_hold_signals();
    *link = entry->next;
    ptoc_release_signals(&mask);
    free(entry);
}

void ptoc_track_child(pid_t child)
{
    track(child, "");
}

void ptoc_untrack_child(pid_t child)
{
    untrack(child, "");
}

void ptoc_track_path(const char *path)
{
    track(0, path);
}

void ptoc_untrack_path(const char *path)
{
    untrack(0, path);
}

void ptoc_untrack_all(void)
{
    while (first_tracked)
        untrack(first_tracked->child, first_tracked->path);
}

/* readdir would allocate. */
static void visit_entries(int parent, const char *path, void (*visit)(int folder, const char *name, void *user),
                          void *user)
{
    int folder = openat(parent, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder < 0)
        return;
    _Alignas(struct dirent64) char entries[2048];
    for (ssize_t length; (length = syscall(SYS_getdents64, folder, entries, sizeof entries)) > 0;) {
        for (ssize_t at = 0; at < length;) {
            const struct dirent64 *entry = (const struct dirent64 *)(entries + at);
            if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
                visit(folder, entry->d_name, user);
            at += entry->d_reclen;
        }
    }
    close(folder);
}

static void remove_entry(int folder, const char *name, void *user)
{
    if (unlinkat(folder, name, 0) == 0)
        return;
    visit_entries(folder, name, remove_entry, user);
    unlinkat(folder, name, AT_REMOVEDIR);
}

void ptoc_remove_path(const char *path)
{
    remove_entry(AT_FDCWD, path, NULL);
    ptoc_untrack_path(path);
}

const char *ptoc_make_temporary_folder(ptoc_context *context)
{
    const char *parent = getenv("TMPDIR");
    if (!parent || !*parent)
        parent = "/tmp";
    char *folder = ptoc_format(context, "%s/ptoc-XXXXXX", parent);
    sigset_t mask = ptoc_hold_signals();
    int error = mkdtemp(folder) ? 0 : errno;
    if (!error)
        ptoc_track_path(folder);
    ptoc_release_signals(&mask);
    if (error)
        ptoc_error(context, (ptoc_location){0}, "cannot make a temporary folder in %s: %s", parent, strerror(error));
    return error ? NULL : folder;
}

typedef struct {
    pid_t ids[MOST_PROCESSES];
    int count;
} process_list;

static bool is_listed(const process_list *list, pid_t id)
{
    for (int i = 0; i < list->count; i++)
        if (list->ids[i] == id)
            return true;
    return false;
}

static void add_process(process_list *list, pid_t id)
{
    if (list->count < MOST_PROCESSES)
        list->ids[list->count++] = id;
}

/* Only a process's parent can wait for it. WNOWAIT leaves it as it is. */
static void add_if_child(int folder, const char *name, void *children)
{
    (void)folder;
    pid_t id = 0;
    for (; *name >= '0' && *name <= '9'; name++)
        id = id * 10 + (*name - '0');
    siginfo_t state;
    if (id && !*name && waitid(P_PID, (id_t)id, &state, WEXITED | WNOHANG | WNOWAIT) == 0)
        add_process(children, id);
}

static void list_children(process_list *children)
{
    children->count = 0;
    visit_entries(AT_FDCWD, "/proc", add_if_child, children);
}

/* Children stay in our process group, so that the terminal and a SIGKILL to the group reach them. A compiler's own
 * children are found as they are orphaned, since a subreaper adopts them. */
static void end_descendants(void)
{
    static process_list children, spared, warned;
    list_children(&children);
    /* A shell can leave children behind when it executes ptoc, such as the tee of `> >(tee log)`. */
    for (int i = 0; i < children.count; i++)
        if (!*find_tracked(children.ids[i], ""))
            add_process(&spared, children.ids[i]);
    prctl(PR_SET_CHILD_SUBREAPER, 1);

    /* A process that is stuck in a driver survives even SIGKILL, so the wait has a limit. */
    for (int waited = 0; waited < 2 * PTOC_GRACE_MILLISECONDS; waited += PAUSE_MILLISECONDS) {
        bool has_found_any = false;
        for (int i = 0; i < children.count; i++) {
            pid_t id = children.ids[i];
            if (is_listed(&spared, id))
                continue;
            has_found_any = true;
            if (waited >= PTOC_GRACE_MILLISECONDS) {
                kill(id, SIGKILL);
            } else if (!is_listed(&warned, id)) {
                kill(id, SIGTERM);
                add_process(&warned, id);
            }
            waitpid(id, NULL, WNOHANG);
        }
        if (!has_found_any)
            return;
        poll(NULL, 0, PAUSE_MILLISECONDS);
        list_children(&children);
    }
}

static void remove_tracked_paths(void)
{
    for (const tracked *entry = first_tracked; entry; entry = entry->next)
        if (!entry->child)
            remove_entry(AT_FDCWD, entry->path, NULL);
}

/* Paths go first in case our own parent loses patience, and again for what the children wrote meanwhile. */
void ptoc_clean_up(void)
{
    remove_tracked_paths();
    end_descendants();
    remove_tracked_paths();
}

static void on_ending_signal(int number)
{
    /* A library's thread can receive it. The main thread must stop, or it would go on making files. */
    if (syscall(SYS_gettid) != getpid()) {
        syscall(SYS_tgkill, getpid(), getpid(), number);
        return;
    }
    ptoc_clean_up();
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    pthread_sigmask(SIG_UNBLOCK, &only, NULL);
    (void)raise(number);
    _exit(128 + number); /* the first process of a container cannot be ended that way */
}

void ptoc_clean_up_on_signals(void)
{
    struct sigaction action = {.sa_handler = on_ending_signal, .sa_mask = ending_set(), .sa_flags = SA_RESTART}, before;
    for (int i = 0; i < PTOC_COUNT(ending_signals); i++)
        if (sigaction(ending_signals[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
            sigaction(ending_signals[i], &action, NULL);
}
