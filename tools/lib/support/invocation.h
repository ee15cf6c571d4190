/* The options of the command line, and what a command is given when it runs. */
#ifndef PTOC_TOOLS_INVOCATION_H
#define PTOC_TOOLS_INVOCATION_H

#include "backend/toolchain/process.h"
#include "tools/lib/options/options.h"

typedef enum {
    STATUS_OK,
    STATUS_FAILED,  /* a rejected input or a failed check */
    STATUS_USAGE,   /* a wrong command line */
    STATUS_MISSING, /* a missing toolchain or device */
} exit_status;

typedef enum {
#define OPTION(name, ...) OPTION_##name,
#include "tools/lib/support/options.def"
#undef OPTION
    OPTION_COUNT,
} option_id;

_Static_assert(OPTION_COUNT <= 64, "a set of options is one word");
#define TAKES(name) (UINT64_C(1) << OPTION_##name)
#define TOOLCHAIN_OPTIONS                                                                                              \
    (TAKES(CANN) | TAKES(PTO_LIB) | TAKES(PTO_INCLUDE) | TAKES(PTO_REPO) | TAKES(PYTHON) | TAKES(CXX))
/* The options that say what the program is. */
#define SOURCE_OPTIONS (TAKES(DEFINE) | TAKES(RANGE) | TAKES(MODULE) | TAKES(INPUT) | TAKES(WEIGHTS))
#define PART_OPTIONS (TAKES(STAGE) | TAKES(THROUGH))
/* The options that shape a kernel, and those of every command that builds one. */
#define PROGRAM_OPTIONS                                                                                                \
    (TAKES(TARGET) | TAKES(CHIP) | SOURCE_OPTIONS | TAKES(FUSE) | TAKES(COMPOSE) | TAKES(SCHEDULE) | PART_OPTIONS |    \
     TAKES(NO_FUSE) | TAKES(EXPLAIN) | TAKES(CAUTIOUS) | TAKES(NO_L2_BYPASS) | TAKES(BATCH_INVARIANT))
#define BUILD_OPTIONS                                                                                                  \
    (PROGRAM_OPTIONS | TOOLCHAIN_OPTIONS | TAKES(LOAD_PASS) | TAKES(BISHENG_FLAGS) | TAKES(PRINT_DEBUG) |              \
     TAKES(VERBOSE))

typedef struct {
    const char *name;
    int64_t value;
} named_size;
typedef PTOC_ARRAY(named_size) named_sizes;

typedef struct {
    ptoc_context *context;
    const struct command *command;
    PTOC_ARRAY(const char *) operands;
    struct {
        const char *text;             /* NULL if not given, "" for a flag */
        int64_t number;               /* a NUMBER; 0 if not given */
        PTOC_ARRAY(const char *) all; /* the text of each time it was given */
    } options[OPTION_COUNT];
} invocation;

typedef struct command {
    const char *name;
    const char *synopsis; /* what follows the name in the usage line */
    const char *summary;
    uint64_t options;
    int least_operands, most_operands;
    bool is_default; /* it runs when no command is named */
    /* Runs under a guard, and reports what goes wrong through the context. */
    exit_status (*run)(const invocation *call);
} command;

static inline bool has_option(const invocation *call, option_id option)
{
    return call->options[option].text != NULL;
}

bool has_choice(const invocation *call, option_id option, const char *word);

/* A usage error if any of the options was given: it "does not apply to" the situation. */
exit_status refuse_options(const invocation *call, uint64_t options, const char *situation);

/* A usage error if the option names, as a file to write, the first operand or a file that another option reads. The
 * options in `except` may be replaced. */
exit_status protect_inputs(const invocation *call, option_id output, uint64_t except);

/* Adds those of the options that were given, as they were given. */
void pass_on_options(const invocation *call, uint64_t options, ptoc_command *line);

/* Reads an option of the form M=256,N=128, which may be given several times. */
exit_status read_sizes(const invocation *call, option_id option, named_sizes *sizes);

/* Fills in the operands and options from the words that follow the command's name. */
exit_status parse_arguments(invocation *call, int count, const char *const *arguments);

/* What the user types to run the command: "ptoc", or "ptoc bench". */
const char *command_prefix(ptoc_context *context, const command *of);

void print_option_help(const invocation *call);

/* Both report an error that has no place in a file. They return STATUS_FAILED and STATUS_USAGE. */
exit_status fail(ptoc_context *context, const char *format, ...) PTOC_PRINTF(2, 3);
exit_status usage_error(const invocation *call, const char *format, ...) PTOC_PRINTF(2, 3);

#endif
