#include "tools/lib/support/console.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool is_terminal(int descriptor)
{
    const char *terminal = getenv("TERM");
    return isatty(descriptor) && !(terminal && strcmp(terminal, "dumb") == 0);
}

static bool wants_colour(FILE *stream)
{
    const char *refusal = getenv("NO_COLOR");
    return is_terminal(fileno(stream)) && !(refusal && *refusal);
}

void print_coloured(FILE *stream, text_colour colour, const char *text)
{
    if (wants_colour(stream))
        fprintf(stream, "\033[1;%dm%s\033[0m", colour, text);
    else
        fputs(text, stream);
}

typedef struct {
    json_t *texts;
    bool hiding; /* the last warning, and so its notes */
} shown_warnings;

static bool is_repeat(shown_warnings *shown, const char *text)
{
    bool was_shown = json_object_get(shown->texts, text) != NULL;
    json_object_set_new_nocheck(shown->texts, text, json_true());
    return was_shown;
}

static ptoc_text *copy_of_errors;

void copy_errors_to(ptoc_text *text)
{
    copy_of_errors = text;
}

static void copy_error(const ptoc_diagnostic *diagnostic)
{
    ptoc_text *copy = copy_of_errors;
    if (!copy || diagnostic->severity == PTOC_WARNING || (diagnostic->severity == PTOC_NOTE && !copy->length))
        return;
    char *text = ptoc_render_diagnostic(diagnostic, false);
    copy_of_errors = NULL; /* the text can run out of memory, which is an error too */
    ptoc_print(copy, "%s", text ? text : diagnostic->message);
    copy_of_errors = copy;
    free(text);
}

static void print_diagnostic(void *user, const ptoc_diagnostic *diagnostic)
{
    shown_warnings *shown = user;
    copy_error(diagnostic);
    char *text = ptoc_render_diagnostic(diagnostic, wants_colour(stderr));
    if (diagnostic->severity != PTOC_NOTE)
        shown->hiding = diagnostic->severity == PTOC_WARNING && text && is_repeat(shown, text);
    if (!shown->hiding || !diagnostic->location.source) {
        fflush(stdout);
        flockfile(stderr);
        show_progress("");
        fprintf(stderr, "%s%s", diagnostic->location.source ? "" : "ptoc: ", text ? text : diagnostic->message);
        funlockfile(stderr);
    }
    free(text);
}

bool run_with_console(bool (*work)(ptoc_context *context, void *user), void *user)
{
    shown_warnings shown = {.texts = json_object()};
    ptoc_context *context = ptoc_context_create(print_diagnostic, &shown);
    if (!context)
        fputs("ptoc: error: out of memory\n", stderr);
    bool succeeded = context && ptoc_guard(context, work, user);
    ptoc_context_destroy(context);
    json_decref(shown.texts);
    return succeeded;
}

static const size_t json_layout = JSON_INDENT(2) | JSON_REAL_PRECISION(9);

void append_json(ptoc_text *text, const json_t *value)
{
    char *written = json_dumps(value, json_layout);
    if (!written)
        ptoc_abandon(text->context, (ptoc_location){0}, "out of memory");
    ptoc_print(text, "%s\n", written);
    free(written);
}

void print_json(json_t *value)
{
    json_dumpf(value, stdout, json_layout);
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

json_t *json_text_or_null(const char *text)
{
    return text ? json_text(text) : json_null();
}
