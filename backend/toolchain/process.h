/* Other programs, and the files that are installed beside ptoc. */
#ifndef PTOC_BACKEND_TOOLCHAIN_PROCESS_H
#define PTOC_BACKEND_TOOLCHAIN_PROCESS_H

#include "ptoc/context.h"

/* A program and its arguments. No shell ever reads them. A zeroed one is empty. */
typedef PTOC_ARRAY(const char *) ptoc_command;

void ptoc_add_word_list(ptoc_context *context, ptoc_command *command, const char *const *words); /* up to a NULL */
ptoc_command ptoc_command_of(ptoc_context *context, const char *const *words);                   /* up to a NULL */
#define ptoc_add_words(context, command, ...)                                                                          \
    ptoc_add_word_list(context, command, (const char *const[]){__VA_ARGS__, NULL})

/* The command as a person would type it into a shell. */
const char *ptoc_quote_command(ptoc_context *context, const ptoc_command *command);

typedef struct {
    const char *failure; /* NULL on success, or words that can follow the program's name: "exited with status 1" */
    const char *output;  /* standard error, interleaved with standard output unless that is kept apart */
    const char *results; /* standard output, if it is kept apart */
    int exit_status;     /* -1 unless it exited by itself */
    bool timed_out;
} ptoc_outcome;

/* Zero is the default, but the timeout must be set. */
typedef struct {
    int timeout_seconds; /* of each command */
    int most_at_once;
    bool keep_results_apart;
    const char *folder; /* to run in */
    /* If set, there are no commands: each child is a fork that calls this, and exits with what it returns. */
    int (*work)(int index, void *user);
    void (*on_end)(int index, const ptoc_outcome *outcome, void *user);
    void *user;
} ptoc_batch;

/* Runs the commands side by side, with no input, and reports nothing. What outlasts the timeout is killed. */
void ptoc_run_batch(ptoc_context *context, const ptoc_batch *batch, int count, const ptoc_command *commands,
                    ptoc_outcome *outcomes);
void ptoc_run_commands(ptoc_context *context, int count, const ptoc_command *commands, int timeout_seconds,
                       ptoc_outcome *outcomes);
ptoc_outcome ptoc_run_command(ptoc_context *context, const ptoc_command *command, int timeout_seconds);
ptoc_outcome ptoc_run_word_list(ptoc_context *context, int timeout_seconds, const char *const *words);
#define ptoc_run_words(context, timeout_seconds, ...)                                                                  \
    ptoc_run_word_list(context, timeout_seconds, (const char *const[]){__VA_ARGS__, NULL})

/* Searches PATH, unless the name has a slash. NULL if there is no such executable file. */
const char *ptoc_find_program(ptoc_context *context, const char *name);

/* A path under the install prefix, which is the parent of the running program's folder: "lib/ptoc/..." or
 * "share/ptoc/...". The build directory has the same layout. Reports an error and returns NULL if it is not there. */
const char *ptoc_installed_path(ptoc_context *context, const char *relative);

/* Reports a failure. The text ends in a NUL, which `size` (optional) does not count. */
const char *ptoc_read_whole_file(ptoc_context *context, const char *path, size_t *size);

#endif
