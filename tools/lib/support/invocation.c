#include "tools/lib/support/invocation.h"

#include "tools/lib/support/files.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *spelling;
    enum { KIND_FLAG, KIND_TEXT, KIND_NUMBER, KIND_CHOICE } kind;
    const char *value, *help;
} option_info;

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
    for (option_id option = 0; option < OPTION_COUNT; option++) {
        if (!takes(call->command, option))
            continue;
        const option_info *info = &option_table[option];
        const char *form = ptoc_format(call->context, "%s %s", info->spelling, info->value);
        if (strlen(form) < HELP_COLUMN)
            printf("  %-*s%s\n", HELP_COLUMN, form, info->help);
        else
            printf("  %s\n  %*s%s\n", form, HELP_COLUMN, "", info->help);
    }
}

/* Returns where the digits end, or NULL. */
static const char *parse_number(const char *text, int64_t *value)
{
    char *end;
    errno = 0;
    *value = strtoll(text, &end, 10);
    return isdigit((unsigned char)*text) && errno == 0 ? end : NULL;
}

bool has_choice(const invocation *call, option_id option, const char *word)
{
    return has_option(call, option) && strcmp(call->options[option].text, word) == 0;
}

static bool is_among(const char *choices, const char *word)
{
    while (*choices) {
        size_t length = strcspn(choices, "|");
        if (length == strlen(word) && strncmp(choices, word, length) == 0)
            return true;
        choices += length + (choices[length] == '|');
    }
    return false;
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

static exit_status set_option(invocation *call, option_id option, const char *text)
{
    const option_info *info = &option_table[option];
    int64_t *number = &call->options[option].number;
    call->options[option].text = text;
    ptoc_push(call->context, &call->options[option].all, text);
    switch (info->kind) {
    case KIND_FLAG:
    case KIND_TEXT:
        break;
    case KIND_NUMBER: {
        const char *end = parse_number(text, number);
        if (!end || *end || *number > INT32_MAX)
            return usage_error(call, "%s takes a whole number from 0 to %d, not '%s'", info->spelling, INT32_MAX, text);
        break;
    }
    case KIND_CHOICE:
        if (!is_among(info->value, text))
            return usage_error(call, "%s takes %s, not '%s'", info->spelling, info->value, text);
        break;
    }
    return STATUS_OK;
}

/* Returns OPTION_COUNT for an unknown one. `attached` is the value in `--name=value` and `-Dvalue`, else NULL. */
static option_id find_option(const char *word, const char **attached)
{
    *attached = NULL;
    if (strcmp(word, "-h") == 0)
        return OPTION_HELP;
    for (option_id option = 0; option < OPTION_COUNT; option++) {
        const char *spelling = option_table[option].spelling;
        size_t length = strlen(spelling);
        bool is_short = spelling[1] != '-';
        if (strncmp(word, spelling, length) != 0 || (!is_short && word[length] && word[length] != '='))
            continue;
        if (word[length])
            *attached = word + length + !is_short;
        return option;
    }
    return OPTION_COUNT;
}

/* Takes the option at `*position`, and moves past its value. */
static exit_status parse_option(invocation *call, int count, const char *const *arguments, int *position)
{
    const char *value;
    option_id option = find_option(arguments[*position], &value);
    if (option == OPTION_COUNT)
        return usage_error(call, "unknown option '%s'", arguments[*position]);
    const option_info *info = &option_table[option];
    if (!takes(call->command, option))
        return usage_error(call, "'%s' does not take %s", command_prefix(call->context, call->command), info->spelling);
    if (info->kind == KIND_FLAG)
        return value ? usage_error(call, "%s takes no value", info->spelling) : set_option(call, option, "");
    if (!value && *position + 1 < count)
        value = arguments[++*position];
    if (!value || !*value)
        return usage_error(call, "%s needs a value: %s", info->spelling, info->value);
    return set_option(call, option, value);
}

exit_status parse_arguments(invocation *call, int count, const char *const *arguments)
{
    bool only_operands = false;
    for (int position = 0; position < count; position++) {
        const char *word = arguments[position];
        if (only_operands || word[0] != '-' || !word[1])
            ptoc_push(call->context, &call->operands, word);
        else if (strcmp(word, "--") == 0)
            only_operands = true;
        else if (parse_option(call, count, arguments, &position) != STATUS_OK)
            return STATUS_USAGE;
    }
    return STATUS_OK;
}
