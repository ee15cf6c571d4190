/* The commands of `ptoc`, and the choice among them. */
#ifndef PTOC_TOOLS_COMMANDS_H
#define PTOC_TOOLS_COMMANDS_H

#include "tools/lib/support/invocation.h"

#define COMMAND(name) extern const command name##_command;
#include "tools/ptoc/commands.def"
#undef COMMAND

/* Parses a command line, without the program's name, and runs it. Call it under a guard. */
exit_status run_command_line(ptoc_context *context, int count, const char *const *arguments);

#endif
