#include "backend/toolchain/process.h"

#include "backend/toolchain/cleanup.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static const ptoc_location nowhere;

void ptoc_add_word_list(ptoc_context *context, ptoc_command *command, const char *const *words)
{
    for (; *words; words++)
        ptoc_push(context, command, *words);
}

ptoc_command ptoc_command_of(ptoc_context *context, const char *const *words)
{
    ptoc_command command = {0};
    ptoc_add_word_list(context, &command, words);
    return command;
}

static void quote_word(ptoc_text *text, const char *word)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+,-./:=@_";
    if (*word && !word[strspn(word, plain)]) {
        ptoc_print(text, "%s", word);
        return;
    }
    ptoc_print(text, "'");
    for (; *word; word++) {
        if (*word == '\'')
            ptoc_print(text, "'\\''");
        else
            ptoc_print(text, "%c", *word);
    }
    ptoc_print(text, "'");
}

const char *ptoc_quote_command(ptoc_context *context, const ptoc_command *command)
{
    ptoc_text text = {.context = context};
    for (int i = 0; i < command->count; i++) {
        ptoc_print(&text, "%s", i ? " " : "");
        quote_word(&text, command->items[i]);
    }
    return ptoc_text_string(&text);
}

typedef struct {
    pid_t id; /* 0 once it has been waited for, or if it never started */
    int64_t deadline;
    ptoc_text output;
    int results; /* a file in memory, or -1 */
} child;

/* Returns an errno value. */
static int spawn(ptoc_context *context, const ptoc_command *command, const char *folder, int output, child *started)
{
    const char **words = ptoc_new_array(context, const char *, command->count + 1);
    for (int i = 0; i < command->count; i++)
        words[i] = command->items[i];
    posix_spawn_file_actions_t actions;
    int error = posix_spawn_file_actions_init(&actions);
    if (error)
        return error;
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, started->results < 0 ? output : started->results, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
    sigset_t mask = ptoc_hold_signals();
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &mask);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    /* glibc 2.28 has no action that changes the child's folder, so the parent goes there and back. */
    int home = folder ? open(".", O_PATH | O_CLOEXEC) : -1;
    error = folder && (home < 0 || chdir(folder) != 0)
                ? errno
                : posix_spawnp(&started->id, words[0], &actions, &attributes, (char *const *)words, environ);
    if (!error)
        ptoc_track_child(started->id);
    if (home >= 0) {
        error = fchdir(home) != 0 ? errno : error;
        close(home);
    }
    ptoc_release_signals(&mask);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

/* Returns an errno value. */
static int fork_worker(const ptoc_batch *batch, int index, int output, child *started)
{
    fflush(NULL); /* or the worker would write what is buffered too */
    sigset_t mask = ptoc_hold_signals();
    started->id = fork();
    int error = started->id < 0 ? errno : 0;
    if (started->id == 0)
        ptoc_untrack_all();
    else if (!error)
        ptoc_track_child(started->id);
    ptoc_release_signals(&mask);
    if (started->id != 0)
        return error;
    dup2(started->results < 0 ? output : started->results, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    int status = batch->work(index, batch->user);
    fflush(NULL);
    _exit(status);
}

static int64_t milliseconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* Returns the pipe on which the child's output arrives, or -1. */
static int start(ptoc_context *context, const ptoc_batch *batch, const ptoc_command *commands, int index,
                 child *started, ptoc_outcome *outcome)
{
    *outcome = (ptoc_outcome){.exit_status = -1};
    *started = (child){.deadline = milliseconds_now() + (int64_t)batch->timeout_seconds * 1000,
                       .output.context = context,
                       .results = batch->keep_results_apart ? memfd_create("results", MFD_CLOEXEC) : -1};
    int ends[2] = {-1, -1};
    int error = (batch->keep_results_apart && started->results < 0) || pipe2(ends, O_CLOEXEC) ? errno : 0;
    if (!error) {
        error = batch->work ? fork_worker(batch, index, ends[1], started)
                            : spawn(context, &commands[index], batch->folder, ends[1], started);
        close(ends[1]);
        if (error)
            close(ends[0]);
    }
    if (!error)
        return ends[0];
    started->id = 0;
    outcome->failure = ptoc_format(context, "could not be started: %s", strerror(error));
    return -1;
}

static void hang_up(struct pollfd *pipe_end)
{
    if (pipe_end->fd >= 0)
        close(pipe_end->fd);
    pipe_end->fd = -1;
}

static bool collect_output(struct pollfd *pipe_end, child *running)
{
    char chunk[16384];
    if (pipe_end->fd < 0 || poll(pipe_end, 1, 0) <= 0)
        return false;
    ssize_t length = read(pipe_end->fd, chunk, sizeof chunk);
    if (length > 0)
        ptoc_print(&running->output, "%.*s", (int)length, chunk);
    else if (length == 0 || errno != EINTR)
        hang_up(pipe_end);
    return length > 0;
}

/* Returns whether the child has ended. */
static bool reap(ptoc_context *context, child *running, int options, ptoc_outcome *outcome)
{
    int status = 0;
    pid_t ended = waitpid(running->id, &status, options);
    if (ended == 0 || (ended < 0 && errno == EINTR))
        return false;
    int error = errno;
    ptoc_untrack_child(running->id);
    running->id = 0;
    if (ended < 0) {
        outcome->failure = ptoc_format(context, "could not be waited for: %s", strerror(error));
    } else if (WIFSIGNALED(status)) {
        outcome->failure = ptoc_format(context, "was ended by signal %d", WTERMSIG(status));
    } else {
        outcome->exit_status = WEXITSTATUS(status);
        if (outcome->exit_status)
            outcome->failure = ptoc_format(context, "exited with status %d", outcome->exit_status);
    }
    return true;
}

/* SIGTERM lets it end its own children and remove its temporary files. */
static void kill_child(ptoc_context *context, child *running, int timeout_seconds, ptoc_outcome *outcome)
{
    kill(running->id, SIGTERM);
    for (int64_t limit = milliseconds_now() + PTOC_GRACE_MILLISECONDS; !reap(context, running, WNOHANG, outcome);) {
        if (milliseconds_now() >= limit)
            kill(running->id, SIGKILL);
        poll(NULL, 0, 1);
    }
    outcome->exit_status = -1;
    outcome->timed_out = true;
    outcome->failure = ptoc_format(context, "did not finish in %d s", timeout_seconds);
}

/* A child may close its output early, or leave it open in a child of its own: so its pipe does not tell. */
static bool has_ended(ptoc_context *context, const ptoc_batch *batch, child *running, struct pollfd *pipe_end,
                      ptoc_outcome *outcome)
{
    if (!running->id)
        return true;
    collect_output(pipe_end, running);
    if (reap(context, running, WNOHANG, outcome)) {
        while (milliseconds_now() < running->deadline && collect_output(pipe_end, running)) {
        }
    } else if (milliseconds_now() >= running->deadline) {
        kill_child(context, running, batch->timeout_seconds, outcome);
    }
    return !running->id;
}

static const char *take_results(ptoc_context *context, int file)
{
    if (file < 0)
        return "";
    off_t size = lseek(file, 0, SEEK_END);
    char *text = ptoc_allocate(context, size > 0 ? (size_t)size + 1 : 1, 1);
    bool is_whole = size > 0 && pread(file, text, (size_t)size, 0) == size;
    close(file);
    return is_whole ? text : "";
}

void ptoc_run_batch(ptoc_context *context, const ptoc_batch *batch, int count, const ptoc_command *commands,
                    ptoc_outcome *outcomes)
{
    child *children = ptoc_new_array(context, child, count);
    struct pollfd *pipes = ptoc_new_array(context, struct pollfd, count);
    for (int started = 0, ended = 0; ended < count;) {
        for (; started < count && (!batch->most_at_once || started - ended < batch->most_at_once); started++) {
            int output = start(context, batch, commands, started, &children[started], &outcomes[started]);
            pipes[started] = (struct pollfd){.fd = output, .events = POLLIN};
        }
        int pause = 100;
        for (int i = 0; i < started; i++) {
            if (outcomes[i].output)
                continue;
            if (!has_ended(context, batch, &children[i], &pipes[i], &outcomes[i])) {
                pause = pause && pipes[i].fd < 0 ? 1 : pause;
                continue;
            }
            hang_up(&pipes[i]);
            outcomes[i].output = ptoc_text_string(&children[i].output);
            outcomes[i].results = take_results(context, children[i].results);
            ended++;
            pause = 0;
            if (batch->on_end)
                batch->on_end(i, &outcomes[i], batch->user);
        }
        poll(pipes, (nfds_t)started, pause);
    }
}

void ptoc_run_commands(ptoc_context *context, int count, const ptoc_command *commands, int timeout_seconds,
                       ptoc_outcome *outcomes)
{
    ptoc_run_batch(context, &(ptoc_batch){.timeout_seconds = timeout_seconds}, count, commands, outcomes);
}

ptoc_outcome ptoc_run_command(ptoc_context *context, const ptoc_command *command, int timeout_seconds)
{
    ptoc_outcome outcome;
    ptoc_run_commands(context, 1, command, timeout_seconds, &outcome);
    return outcome;
}

ptoc_outcome ptoc_run_word_list(ptoc_context *context, int timeout_seconds, const char *const *words)
{
    const ptoc_command command = ptoc_command_of(context, words);
    return ptoc_run_command(context, &command, timeout_seconds);
}

static bool is_program(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

const char *ptoc_find_program(ptoc_context *context, const char *name)
{
    if (strchr(name, '/'))
        return is_program(name) ? name : NULL;
    for (const char *folders = getenv("PATH"); folders && *folders;) {
        int length = (int)strcspn(folders, ":");
        const char *path = ptoc_format(context, "%.*s/%s", length, folders, name);
        if (length && is_program(path))
            return path;
        folders += length + (folders[length] == ':');
    }
    return NULL;
}

const char *ptoc_installed_path(ptoc_context *context, const char *relative)
{
    char prefix[PATH_MAX];
    if (!realpath("/proc/self/exe", prefix)) {
        ptoc_error(context, nowhere, "cannot tell where ptoc is installed: %s", strerror(errno));
        return NULL;
    }
    for (int level = 0; level < 2; level++) {
        char *slash = strrchr(prefix, '/');
        if (slash)
            *slash = '\0';
    }
    const char *path = ptoc_format(context, "%s/%s", prefix, relative);
    if (access(path, R_OK) == 0)
        return path;
    ptoc_error(context, nowhere, "this installation of ptoc is incomplete: %s: %s", path, strerror(errno));
    return NULL;
}

const char *ptoc_read_whole_file(ptoc_context *context, const char *path, size_t *size)
{
    struct stat status;
    if (stat(path, &status) != 0) {
        ptoc_error(context, nowhere, "cannot read %s: %s", path, strerror(errno));
        return NULL;
    }
    if (!S_ISREG(status.st_mode)) {
        ptoc_error(context, nowhere, "cannot read %s: it is not a file", path);
        return NULL;
    }
    size_t length = (size_t)status.st_size;
    char *bytes = ptoc_allocate(context, length + 1, 1);
    FILE *file = fopen(path, "rb");
    bool whole = file && fread(bytes, 1, length, file) == length;
    if (!whole)
        ptoc_error(context, nowhere, "cannot read %s: %s", path, strerror(errno));
    if (file)
        (void)fclose(file);
    if (size)
        *size = length;
    return whole ? bytes : NULL;
}
