#include "tools/ptoc/command.h"
#include "tools/ptoc/console.h"

typedef struct {
    int count;
    const char *const *arguments;
    exit_status status;
} command_line;

static bool run(ptoc_context *context, void *user)
{
    command_line *line = user;
    line->status = run_command_line(context, line->count, line->arguments);
    return true;
}

int main(int count, char **arguments)
{
    ptoc_context *context = ptoc_context_create(print_diagnostic, NULL);
    if (!context) {
        fputs("ptoc: error: out of memory\n", stderr);
        return STATUS_FAILED;
    }
    command_line line = {count - 1, (const char *const *)arguments + 1, STATUS_FAILED};
    ptoc_guard(context, run, &line);
    ptoc_context_destroy(context);
    if (fflush(stdout) != 0 && line.status == STATUS_OK) {
        perror("ptoc: error: cannot write to standard output");
        return STATUS_FAILED;
    }
    return (int)line.status;
}
