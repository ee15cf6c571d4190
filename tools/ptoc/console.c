#include "tools/ptoc/console.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool is_terminal(FILE *stream)
{
    const char *terminal = getenv("TERM");
    return isatty(fileno(stream)) && !(terminal && strcmp(terminal, "dumb") == 0);
}

static bool wants_colour(FILE *stream)
{
    const char *refusal = getenv("NO_COLOR");
    return is_terminal(stream) && !(refusal && *refusal);
}

void print_coloured(FILE *stream, text_colour colour, const char *text)
{
    if (wants_colour(stream))
        fprintf(stream, "\033[1;%dm%s\033[0m", colour, text);
    else
        fputs(text, stream);
}

void print_diagnostic(void *user, const ptoc_diagnostic *diagnostic)
{
    (void)user;
    fflush(stdout);
    show_progress("");
    if (!diagnostic->location.source)
        fputs("ptoc: ", stderr);
    char *text = ptoc_render_diagnostic(diagnostic, wants_colour(stderr));
    fputs(text ? text : diagnostic->message, stderr);
    free(text);
}

void show_progress(const char *text)
{
    if (is_terminal(stderr))
        fprintf(stderr, "\r\033[K%.78s", text);
}

void print_json(json_t *value)
{
    json_dumpf(value, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(9));
    putchar('\n');
    json_decref(value);
}

json_t *json_text(const char *text)
{
    json_t *value = json_string(text);
    char *ascii = value ? NULL : strdup(text);
    if (!ascii)
        return value;
    for (char *c = ascii; *c; c++)
        if (*c & 0x80)
            *c = '?';
    value = json_string(ascii);
    free(ascii);
    return value;
}
