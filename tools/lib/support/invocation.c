#include "tools/lib/support/invocation.h"

#include "tools/lib/support/files.h"

#include <stdio.h>
#include <string.h>

static const option_info option_table[] = {
#define OPTION(name, spelling, kind, value, help) {spelling, KIND_##kind, value, help},
#include "tools/lib/support/options.def"
#undef OPTION
};

exit_status fail(ptoc_context *context, const char *format, ...)
{
    ptoc_text message = {.context = context};
    va_list arguments;
    va_start(arguments, format);
    ptoc_vprint(&message, format, arguments);
    va_end(arguments);
    ptoc_error(context, (ptoc_location){0}, "%s", ptoc_text_string(&message));
    return STATUS_FAILED;
}

const char *command_prefix(ptoc_context *context, const command *of)
{
    return of->is_default ? "ptoc" : ptoc_format(context, "ptoc %s", of->name);
}

exit_status usage_error(const invocation *call, const char *format, ...)
{
    ptoc_text message = {.context = call->context};
    va_list arguments;
    va_start(arguments, format);
    ptoc_vprint(&message, format, arguments);
    va_end(arguments);
    fail(call->context, "%s; see '%s --help'", ptoc_text_string(&message),
         command_prefix(call->context, call->command));
    return STATUS_USAGE;
}

exit_status refuse_options(const invocation *call, uint64_t options, const char *situation)
{
    for (option_id option = 0; option < OPTION_COUNT; option++)
        if (options >> option & 1 && has_option(call, option))
            return usage_error(call, "%s does not apply to %s", option_table[option].spelling, situation);
    return STATUS_OK;
}

exit_status protect_inputs(const invocation *call, option_id output, uint64_t except)
{
    const uint64_t readers =
        TAKES(SCHEDULE) | TAKES(CHIP) | TAKES(WEIGHTS) | TAKES(LOAD_PASS) | TAKES(KERNEL) | TAKES(BISHENG_FLAGS);
    const char *path = call->options[output].text, *spelling = option_table[output].spelling;
    if (!path)
        return STATUS_OK;
    ptoc_foreach (operand, &call->operands) {
        /* In NAME=FILE, either part may itself hold an equals sign. */
        for (const char *file = *operand; file; file = strchr(file, '=') ? strchr(file, '=') + 1 : NULL)
            if (is_same_file(file, path))
                return usage_error(call, "%s would overwrite the input, %s", spelling, file);
    }
    for (option_id option = 0; option < OPTION_COUNT; option++)
        ptoc_foreach (input, &call->options[option].all)
            if ((readers & ~except) >> option & 1 && is_same_file(*input, path))
                return usage_error(call, "%s would overwrite the input of %s, %s", spelling,
                                   option_table[option].spelling, *input);
    return STATUS_OK;
}

void pass_on_options(const invocation *call, uint64_t options, ptoc_command *line)
{
    for (option_id option = 0; option < OPTION_COUNT; option++)
        if (options >> option & 1)
            ptoc_foreach (text, &call->options[option].all)
                ptoc_add_words(call->context, line, option_table[option].spelling, **text ? *text : NULL);
}

static bool takes(const command *of, option_id option)
{
    return (of->options | TAKES(HELP) | TAKES(VERSION)) >> option & 1;
}

void print_option_help(const invocation *call)
{
    printf("\nOptions:\n");
    for (option_id option = 0; option < OPTION_COUNT; option++)
        if (takes(call->command, option))
            print_option(&option_table[option]);
}

bool has_choice(const invocation *call, option_id option, const char *word)
{
    return has_option(call, option) && strcmp(call->options[option].text, word) == 0;
}

static exit_status parse_sizes(const invocation *call, option_id option, const char *text, named_sizes *sizes)
{
    const char *spelling = option_table[option].spelling;
    for (const char *rest = text;; rest++) {
        rest += strspn(rest, " ");
        size_t length = strcspn(rest, "=,");
        named_size size = {.name = ptoc_copy_string(call->context, rest, length)};
        rest = length > 0 && rest[length] == '=' ? parse_number(rest + length + 1, &size.value) : NULL;
        if (!rest || (*rest && *rest != ','))
            return usage_error(call, "%s takes a dim and a whole number, such as M=256, not '%s'", spelling, text);
        ptoc_foreach (earlier, sizes)
            if (strcmp(earlier->name, size.name) == 0)
                return usage_error(call, "%s sets %s twice", spelling, size.name);
        ptoc_push(call->context, sizes, size);
        if (!*rest)
            return STATUS_OK;
    }
}

exit_status read_sizes(const invocation *call, option_id option, named_sizes *sizes)
{
    ptoc_foreach (text, &call->options[option].all)
        if (parse_sizes(call, option, *text, sizes) != STATUS_OK)
            return STATUS_USAGE;
    return STATUS_OK;
}

exit_status parse_arguments(invocation *call, int count, const char *const *arguments)
{
    option_reader read = {call->context, option_table, OPTION_COUNT, arguments, count};
    while (next_option(&read)) {
        if (read.option >= 0 && !takes(call->command, (option_id)read.option))
            return usage_error(call, "'%s' does not take %s", command_prefix(call->context, call->command),
                               option_table[read.option].spelling);
        if (read.problem)
            return usage_error(call, "%s", read.problem);
        if (read.option == OPERAND) {
            ptoc_push(call->context, &call->operands, read.text);
            continue;
        }
        call->options[read.option].text = read.text;
        call->options[read.option].number = read.number;
        ptoc_push(call->context, &call->options[read.option].all, read.text);
    }
    return STATUS_OK;
}
