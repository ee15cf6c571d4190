#include "tools/ptoc/commands.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const command *const commands[] = {
#define COMMAND(name) &name##_command,
#include "tools/ptoc/commands.def"
#undef COMMAND
};

static void print_help(const invocation *call)
{
    const command *of = call->command;
    printf("Usage: %s %s\n\n%s.\n", command_prefix(call->context, of), of->synopsis, of->summary);
    if (of->is_default) {
        printf("\nOther commands (each takes --help):\n");
        for (int i = 0; i < PTOC_COUNT(commands); i++)
            if (commands[i] != of)
                printf("  %-*s%s\n", HELP_COLUMN, command_prefix(call->context, commands[i]), commands[i]->summary);
    }
    print_option_help(call);
    printf("\nExit status: 0 success, 1 a rejected input or a failed check, 2 a wrong command line,\n"
           "3 a missing toolchain or device.\n");
}

static const command *find_command(const char *name)
{
    for (int i = 0; i < PTOC_COUNT(commands); i++)
        if (strcmp(commands[i]->name, name) == 0)
            return commands[i];
    return NULL;
}

exit_status run_command_line(ptoc_context *context, int count, const char *const *arguments)
{
    invocation call = {.context = context};
    const command *named = count > 0 ? find_command(arguments[0]) : NULL;
    call.command = named ? named : &compile_command;
    if (!named && count > 0 && !strpbrk(arguments[0], "-./") && access(arguments[0], F_OK) != 0)
        return usage_error(&call, "'%s' is neither a command nor a file", arguments[0]);
    int skipped = named ? 1 : 0;
    if (parse_arguments(&call, count - skipped, arguments + skipped) != STATUS_OK)
        return STATUS_USAGE;
    if (has_option(&call, OPTION_HELP)) {
        print_help(&call);
        return STATUS_OK;
    }
    if (has_option(&call, OPTION_VERSION)) {
        printf("ptoc %s\n", PTOC_VERSION);
        return STATUS_OK;
    }
    if (call.operands.count < call.command->least_operands)
        return usage_error(&call, "no input file");
    if (call.operands.count > call.command->most_operands)
        return usage_error(&call, "unexpected argument '%s'", call.operands.items[call.command->most_operands]);
    return call.command->run(&call);
}
