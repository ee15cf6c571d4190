#include "backend/toolchain/cleanup.h"
#include "tools/lib/support/console.h"
#include "tools/ptoc/commands.h"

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
    command_line line = {count - 1, (const char *const *)arguments + 1, STATUS_FAILED};
    ptoc_clean_up_on_signals();
    run_with_console(run, &line);
    if (fflush(stdout) != 0 && line.status == STATUS_OK) {
        perror("ptoc: error: cannot write to standard output");
        return STATUS_FAILED;
    }
    return (int)line.status;
}
