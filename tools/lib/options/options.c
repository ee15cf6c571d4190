#include "tools/lib/options/options.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* getopt_long returns a letter, or this plus the place of a long option. */
enum { FIRST_LONG = 256 };

static void start(option_reader *r)
{
    /* '-' gives the operands in their place, and ':' leaves the messages to us. */
    ptoc_text letters = {.context = r->context};
    ptoc_print(&letters, "-:h");
    struct option *next = r->long_options = ptoc_new_array(r->context, struct option, r->option_count + 1);
    for (int i = 0; i < r->option_count; i++) {
        const option_info *info = &r->options[i];
        bool has_value = info->kind != KIND_FLAG;
        if (info->spelling[1] == '-')
            *next++ =
                (struct option){info->spelling + 2, has_value ? required_argument : no_argument, NULL, FIRST_LONG + i};
        else
            ptoc_print(&letters, "%c%s", info->spelling[1], has_value ? ":" : "");
    }
    r->letters = letters.data;
    r->argv = ptoc_new_array(r->context, char *, r->word_count + 2);
    for (int i = 0; i <= r->word_count; i++)
        r->argv[i] = ptoc_format(r->context, "%s", i ? r->words[i - 1] : "");
    optind = 0;
}

static int option_of(const option_reader *r, int code, const char *word)
{
    if (code >= FIRST_LONG) {
        bool is_whole = strcspn(word, "=") == strlen(r->options[code - FIRST_LONG].spelling);
        return is_whole || r->is_lenient ? code - FIRST_LONG : UNKNOWN_OPTION;
    }
    const char letter[] = {'-', (char)code, '\0'};
    for (int i = 0; i < r->option_count; i++)
        if (strcmp(r->options[i].spelling, code == 'h' ? "--help" : letter) == 0)
            return i;
    return UNKNOWN_OPTION;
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

const char *parse_number(const char *text, int64_t *value)
{
    char *end;
    errno = 0;
    *value = strtoll(text, &end, 10);
    return isdigit((unsigned char)*text) && errno == 0 ? end : NULL;
}

static const char *check_value(option_reader *r, const option_info *info)
{
    if (!r->text || (!*r->text && !r->is_lenient))
        return ptoc_format(r->context, "%s needs a value: %s", info->spelling, info->value);
    if (info->kind == KIND_CHOICE && !is_among(info->value, r->text))
        return ptoc_format(r->context, "%s takes %s, not '%s'", info->spelling, info->value, r->text);
    const char *end = info->kind == KIND_NUMBER ? parse_number(r->text, &r->number) : "";
    if (!end || *end || r->number > INT32_MAX)
        return ptoc_format(r->context, "%s takes a whole number from 0 to %d, not '%s'", info->spelling, INT32_MAX,
                           r->text);
    return NULL;
}

bool next_option(option_reader *r)
{
    if (!r->argv)
        start(r);
    r->option = OPERAND;
    r->number = 0;
    r->problem = NULL;
    const char *word = r->argv[optind ? optind : 1];
    int code = r->has_only_operands ? -1 : getopt_long(r->word_count + 1, r->argv, r->letters, r->long_options, NULL);
    if (code == -1) { /* at the end, or after `--` */
        r->has_only_operands = true;
        r->text = optind <= r->word_count ? r->argv[optind++] : NULL;
        return r->text != NULL;
    }
    r->text = code == ':' ? NULL : optarg;
    if (code == 1)
        return true;

    r->option = option_of(r, code == '?' || code == ':' ? optopt : code, word);
    if (r->option == UNKNOWN_OPTION)
        r->problem = ptoc_format(r->context, "unknown option '%s'", word);
    else if (r->options[r->option].kind != KIND_FLAG)
        r->problem = check_value(r, &r->options[r->option]);
    else if (code == '?')
        r->problem = ptoc_format(r->context, "%s takes no value", r->options[r->option].spelling);
    else
        r->text = r->argv[0];
    return true;
}

void print_option(const option_info *info)
{
    int width = printf("  %s %s", info->spelling, info->value) - 2;
    if (width < HELP_COLUMN)
        printf("%*s%s\n", HELP_COLUMN - width, "", info->help);
    else
        printf("\n  %*s%s\n", HELP_COLUMN, "", info->help);
}
