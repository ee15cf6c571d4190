#include "tools/lib/support/progress.h"

#include "tools/lib/support/console.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { LINE_BYTES = 79, ACTIVITY_BYTES = LINE_BYTES - 10 };

/* The lock of stderr guards these. */
static char line[LINE_BYTES], activity[ACTIVITY_BYTES];
static bool has_clock;

/* A forked worker leaves the line to its parent. */
static pid_t first_process;
__attribute__((constructor)) static void note_process(void)
{
    first_process = getpid();
}

void show_progress(const char *text)
{
    if (!is_terminal(STDERR_FILENO))
        return;
    flockfile(stderr);
    snprintf(line, sizeof line, "%s", text);
    fprintf(stderr, "\r\033[K%s", line);
    funlockfile(stderr);
}

void set_activity(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    flockfile(stderr);
    vsnprintf(activity, sizeof activity, format, arguments);
    funlockfile(stderr);
    va_end(arguments);
}

typedef struct {
    int terminal;
    sem_t has_ended;
} progress_clock;

/* The cursor goes back to the start, so that any other output takes the line's place. */
static void *run_clock(void *user)
{
    progress_clock *clock = user;
    struct timespec next;
    clock_gettime(CLOCK_REALTIME, &next);
    int seconds = 0;
    for (next.tv_sec++; sem_timedwait(&clock->has_ended, &next) != 0; next.tv_sec++) {
        flockfile(stderr);
        dprintf(clock->terminal, "\r\033[K%s (%d s)\r", activity, ++seconds);
        funlockfile(stderr);
    }
    if (seconds > 0)
        dprintf(clock->terminal, "\r\033[K%s", line);
    return NULL;
}

/* Signals stay with the main thread, whose handlers clean up. */
static bool start_clock(progress_clock *clock, pthread_t *thread)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const bool has_started = sem_init(&clock->has_ended, 0, 0) == 0 && !pthread_create(thread, NULL, run_clock, clock);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return has_started;
}

bool with_progress(ptoc_context *context, bool (*work)(ptoc_context *context, void *user), void *user)
{
    const char *named = getenv("PTOC_PROGRESS_FD");
    progress_clock clock = {named ? (int)strtol(named, NULL, 10) : STDERR_FILENO};
    pthread_t thread;
    if (has_clock || getpid() != first_process || !is_terminal(clock.terminal) || !start_clock(&clock, &thread))
        return ptoc_guard(context, work, user);
    has_clock = true;
    const bool succeeded = ptoc_guard(context, work, user);
    sem_post(&clock.has_ended);
    pthread_join(thread, NULL);
    sem_destroy(&clock.has_ended);
    has_clock = false;
    return succeeded;
}
