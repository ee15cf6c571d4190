/* ptoc-opt: reads IR or a program, runs the named passes and prints the IR. It is how passes are tested. */
#include "ir/target/chip_reader.h"
#include "ptoc/frontend.h"
#include "ptoc/pass.h"
#include "tools/lib/options/options.h"
#include "tools/ptoc-opt/expectations.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { EXIT_USAGE = 2, MAX_INPUT_BYTES = 256 << 20 };

static const char usage[] = "usage: ptoc-opt [options] [FILE]\n"
                            "\n"
                            "Runs passes on IR text, or on a program if FILE ends in .pto, and prints the IR.\n"
                            "With no FILE, or with -, it reads IR from standard input.\n"
                            "\n"
                            "Options:\n";

typedef enum {
#define OPTION(name, ...) OPTION_##name,
#include "tools/ptoc-opt/options.def"
#undef OPTION
    OPTION_COUNT,
} option_id;

static const option_info option_table[] = {
#define OPTION(name, spelling, kind, value, help) {spelling, KIND_##kind, value, help},
#include "tools/ptoc-opt/options.def"
#undef OPTION
};

typedef struct {
    int argc;
    char **argv;
    int status;

    const char *path, *chip_name;
    ptoc_passes passes, printed_passes;
    PTOC_ARRAY(ptoc_override) overrides;
    ptoc_options options;
    bool given[OPTION_COUNT];

    ptoc_source source; /* the part in hand */
    size_t source_length;
    expectation_list expectations;
    bool had_unexpected;
} tool;

static void take_diagnostic(void *user, const ptoc_diagnostic *diagnostic)
{
    tool *t = user;
    if (meet_expectation(&t->expectations, diagnostic))
        return;
    t->had_unexpected |= diagnostic->severity != PTOC_NOTE;
    char *text = ptoc_render_diagnostic(diagnostic, false);
    fputs(text ? text : diagnostic->message, stderr);
    free(text);
}

static bool refuse(ptoc_context *context, tool *t, const char *problem, const char *culprit)
{
    if (culprit)
        problem = ptoc_format(context, "%s '%s'", problem, culprit);
    ptoc_error(context, (ptoc_location){0}, "%s; see ptoc-opt --help", problem);
    t->status = EXIT_USAGE;
    return false;
}

static void add_default_pipeline(ptoc_context *context, const tool *t, ptoc_passes *passes, const ptoc_pass *last)
{
    ptoc_passes pipeline = ptoc_default_pipeline(context, &t->options);
    ptoc_foreach (pass, &pipeline) {
        ptoc_push(context, passes, *pass);
        if (*pass == last)
            break;
    }
}

static bool add_passes(ptoc_context *context, tool *t, ptoc_passes *passes, char *names)
{
    for (char *name = strsep(&names, ","); name; name = strsep(&names, ",")) {
        const ptoc_pass *pass = ptoc_find_pass_or_plugin(&t->options, name);
        if (pass)
            ptoc_push(context, passes, pass);
        else if (strcmp(name, "default") == 0)
            add_default_pipeline(context, t, passes, NULL);
        else if (*name)
            return refuse(context, t, "no pass is named", name);
    }
    return true;
}

/* Cuts `NAME=N` down to its name. */
static bool split_setting(ptoc_context *context, tool *t, char *setting, int64_t *value)
{
    char *equals = strrchr(setting, '=');
    char *end = NULL;
    errno = 0;
    *value = equals ? strtoll(equals + 1, &end, 10) : 0;
    if (!equals || errno || end == equals + 1 || *end)
        return refuse(context, t, "expected a name, '=' and an integer, found", setting);
    *equals = '\0';
    return true;
}

static bool add_choice(ptoc_context *context, tool *t, char *setting)
{
    int64_t value = 0;
    if (!split_setting(context, t, setting, &value))
        return false;
    char *dot = strrchr(setting, '.');
    if (!dot)
        return refuse(context, t, "expected NEST.KNOB, found", setting);
    *dot = '\0';
    ptoc_choice *choice = ptoc_choice_of(context, t->options.schedule, setting, dot + 1);
    choice->value = value;
    choice->is_given = true;
    return true;
}

/* False where the tool should stop, with its status set. */
static bool take_option(ptoc_context *context, tool *t, option_id option, char *text)
{
    int64_t value = 0;
    t->given[option] = true;
    switch (option) {
    case OPTION_PASSES:
        return add_passes(context, t, &t->passes, text);
    case OPTION_PRINT_AFTER:
        return add_passes(context, t, &t->printed_passes, text);
    case OPTION_THROUGH:
        add_default_pipeline(context, t, &t->passes, ptoc_find_pass_or_plugin(&t->options, text));
        return ptoc_find_pass_or_plugin(&t->options, text) || refuse(context, t, "no pass is named", text);
    case OPTION_LOAD_PASS:
        return ptoc_load_plugin(context, &t->options, text);
    case OPTION_CHIP:
        t->chip_name = text;
        return true;
    case OPTION_FUSE:
        t->options.fuse_all = true;
        return true;
    case OPTION_BATCH_INVARIANT:
        t->options.is_batch_invariant = true;
        return true;
    case OPTION_CAUTIOUS:
        t->options.cautious = true;
        return true;
    case OPTION_COMPOSE:
        t->options.single_launch = strcmp(text, "single") == 0;
        return true;
    case OPTION_CHOOSE:
        return add_choice(context, t, text);
    case OPTION_DEFINE:
        if (!split_setting(context, t, text, &value))
            return false;
        ptoc_push(context, &t->overrides, (ptoc_override){text, value});
        return true;
    case OPTION_HELP:
    case OPTION_VERSION:
        fputs(option == OPTION_HELP ? usage : "ptoc-opt " PTOC_VERSION "\n", stdout);
        for (int i = 0; option == OPTION_HELP && i < OPTION_COUNT; i++)
            print_option(&option_table[i]);
        t->status = EXIT_SUCCESS;
        return false;
    default:
        return true;
    }
}

static bool read_command_line(ptoc_context *context, tool *t)
{
    option_reader read = {context,     option_table,      OPTION_COUNT, (const char *const *)t->argv + 1,
                          t->argc - 1, .is_lenient = true};
    while (next_option(&read)) {
        if (read.problem)
            return refuse(context, t, read.problem, NULL);
        if (read.option == OPERAND && t->path)
            return refuse(context, t, "one file at a time, but also found", read.text);
        if (read.option == OPERAND)
            t->path = read.text;
        else if (!take_option(context, t, (option_id)read.option, read.text))
            return false;
    }
    t->path = t->path ? t->path : "-";
    return true;
}

static void describe_pass(const ptoc_pass *pass)
{
    printf("%-18s %-6s %s\n", pass->name, ptoc_level_name(pass->level), pass->summary);
}

static void list_passes(ptoc_context *context, const tool *t)
{
    for (const ptoc_pass *const *pass = ptoc_all_passes(); *pass; pass++)
        describe_pass(*pass);
    ptoc_foreach (plugin, &t->options.plugins)
        describe_pass((*plugin)->pass);
    printf("\ndefault:");
    ptoc_passes pipeline = ptoc_default_pipeline(context, &t->options);
    ptoc_foreach (pass, &pipeline)
        printf(" %s", (*pass)->name);
    printf("\n");
}

static void print_module(FILE *stream, const ptoc_module *module)
{
    ptoc_text text = {.context = module->context};
    ptoc_print_module(&text, module);
    fputs(ptoc_text_string(&text), stream);
}

static double milliseconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec * 1e-6;
}

static bool run_pass(const tool *t, const ptoc_pass *pass, ptoc_module *module, ptoc_options options)
{
    double start = milliseconds_now();
    bool succeeded = ptoc_run_pass(pass, module, &options);
    if (t->given[OPTION_TIME_PASSES])
        fprintf(stderr, "%10.3f ms  %s\n", milliseconds_now() - start, pass->name);

    bool prints = t->given[OPTION_PRINT_AFTER_ALL];
    ptoc_foreach (printed, &t->printed_passes)
        prints |= *printed == pass;
    if (prints && succeeded) {
        fprintf(stderr, "# after %s\n", pass->name);
        print_module(stderr, module);
    }
    return succeeded;
}

static ptoc_module *parse(ptoc_context *context, const tool *t)
{
    const char *suffix = strrchr(t->path, '.');
    if (suffix && strcmp(suffix, ".pto") == 0)
        return ptoc_parse_program(context, &t->source, t->source_length, t->overrides.count, t->overrides.items);
    ptoc_module *module = ptoc_parse_module(context, &t->source);
    return module && ptoc_verify(module) ? module : NULL;
}

static bool transform_part(ptoc_context *context, void *user)
{
    const tool *t = user;
    ptoc_text explanation = {.context = context};
    ptoc_options options = t->options;
    options.explanation = t->given[OPTION_EXPLAIN] ? &explanation : NULL;

    ptoc_module *module = parse(context, t);
    if (!module)
        return false;
    ptoc_foreach (pass, &t->passes)
        if (!run_pass(t, *pass, module, options))
            return false;
    for (const char *line = ptoc_text_string(&explanation); *line; line += *line == '\n') {
        size_t length = strcspn(line, "\n");
        printf("# %.*s\n", (int)length, line);
        line += length;
    }
    print_module(stdout, module);
    return true;
}

/* The part keeps its line numbers: blank lines stand for what comes before it. */
static bool run_part(ptoc_context *context, tool *t, const char *text, size_t start, size_t end)
{
    char *part = ptoc_new_array(context, char, end + 1);
    size_t lines_before = 0;
    for (size_t i = 0; i < start; i++)
        if (text[i] == '\n')
            part[lines_before++] = '\n';
    memcpy(part + lines_before, text + start, end - start);
    t->source = (ptoc_source){strcmp(t->path, "-") == 0 ? "<stdin>" : t->path, part};
    t->source_length = lines_before + end - start;
    if (!t->given[OPTION_VERIFY_DIAGNOSTICS])
        return ptoc_guard(context, transform_part, t);

    t->expectations = find_expectations(context, part);
    ptoc_guard(context, transform_part, t);
    return report_unmet(&t->expectations, t->source.path) && !t->had_unexpected;
}

static bool read_input(ptoc_context *context, const char *path, char **text, size_t *length)
{
    FILE *stream = fopen(strcmp(path, "-") == 0 ? "/dev/stdin" : path, "rb");
    int error = stream ? 0 : errno;
    for (size_t capacity = 1 << 16; stream && !error && !feof(stream) && *length < MAX_INPUT_BYTES; capacity *= 4) {
        char *larger = ptoc_new_array(context, char, capacity + 1);
        *text = *length ? memcpy(larger, *text, *length) : larger;
        *length += fread(*text + *length, 1, capacity - *length, stream);
        error = ferror(stream) ? errno : 0;
    }
    if (stream)
        fclose(stream);
    if (!error && *length >= MAX_INPUT_BYTES)
        error = EFBIG;
    if (error)
        ptoc_error(context, (ptoc_location){0}, "cannot read %s: %s", path, strerror(error));
    return !error;
}

static bool run(ptoc_context *context, void *user)
{
    static const char separator[] = "\n# -----";
    tool *t = user;
    ptoc_chip *chip = ptoc_new(context, ptoc_chip);
    t->options = (ptoc_options){.chip = chip, .schedule = ptoc_new(context, ptoc_schedule)};
    if (!read_command_line(context, t))
        return false;
    if (t->given[OPTION_LIST_PASSES]) {
        list_passes(context, t);
        return true;
    }
    char *text = NULL;
    size_t length = 0;
    if (!ptoc_load_chip(context, t->chip_name, chip) || !read_input(context, t->path, &text, &length))
        return false;

    bool succeeded = true;
    size_t start = 0;
    do {
        const char *next = t->given[OPTION_SPLIT_INPUT_FILE] ? strstr(text + start, separator) : NULL;
        size_t end = next ? (size_t)(next - text) + 1 : length;
        if (start)
            printf("%s\n", separator + 1);
        succeeded &= run_part(context, t, text, start, end);
        start = end;
    } while (start < length);
    return succeeded;
}

int main(int argc, char **argv)
{
    tool t = {.argc = argc, .argv = argv, .status = EXIT_FAILURE, .chip_name = PTOC_DEFAULT_CHIP};
    ptoc_context *context = ptoc_context_create(take_diagnostic, &t);
    if (!context)
        return EXIT_FAILURE;
    int status = ptoc_guard(context, run, &t) ? EXIT_SUCCESS : t.status;
    ptoc_context_destroy(context);
    return fflush(stdout) == 0 ? status : EXIT_FAILURE;
}
