/* What must not outlive ptoc: its child processes, its temporary folders and its unfinished files. */
#ifndef PTOC_BACKEND_TOOLCHAIN_CLEANUP_H
#define PTOC_BACKEND_TOOLCHAIN_CLEANUP_H

#include "ptoc/context.h"

#include <signal.h>

/* How long a child gets between SIGTERM and SIGKILL. */
enum { PTOC_GRACE_MILLISECONDS = 2000 };

/* From now on, a signal that ends this process cleans up first. A signal that is ignored, as under nohup, stays so.
 * The functions below must then be called only from this thread. */
void ptoc_clean_up_on_signals(void);

/* Ends the tracked children and their descendants, and removes the tracked paths. Safe in a signal handler. */
void ptoc_clean_up(void);

/* Keeps those signals pending, so that making something and tracking it is one step. Returns the mask to restore. */
sigset_t ptoc_hold_signals(void);
void ptoc_release_signals(const sigset_t *mask);

void ptoc_track_child(pid_t child);
void ptoc_untrack_child(pid_t child);
/* A file, or a folder with all that it holds. It need not exist yet. */
void ptoc_track_path(const char *path);
void ptoc_untrack_path(const char *path);
/* For a fork, which must leave its parent's children and paths alone. */
void ptoc_untrack_all(void);

/* A new private folder under TMPDIR, which is tracked. Reports an error and returns NULL on failure. */
const char *ptoc_make_temporary_folder(ptoc_context *context);
/* Removes a file or a folder, and stops tracking it. */
void ptoc_remove_path(const char *path);

#endif
