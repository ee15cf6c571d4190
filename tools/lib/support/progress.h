/* A line of progress on standard error. Nothing is shown unless that is a terminal. */
#ifndef PTOC_TOOLS_PROGRESS_H
#define PTOC_TOOLS_PROGRESS_H

#include "ptoc/context.h"

/* Replaces the line. "" removes it. */
void show_progress(const char *text);

/* Runs `work` under a guard. Once that has taken a second, the line shows the activity and a clock, and afterwards
 * what it showed before. Calls may be nested. The Python package, which reads standard error itself, names its
 * terminal in PTOC_PROGRESS_FD. */
bool with_progress(ptoc_context *context, bool (*work)(ptoc_context *context, void *user), void *user);
void set_activity(const char *format, ...) PTOC_PRINTF(1, 2);

#endif
