/* A diagnostic as a person reads it. */
#include "ptoc/context.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Of a long line, this much is shown on each side of the caret. */
enum { CONTEXT_BYTES = 160 };

static const char *find_line(const char *text, int line)
{
    for (; text && line > 1; line--) {
        text = strchr(text, '\n');
        text += text != NULL;
    }
    return text;
}

static bool continues_character(char byte)
{
    return ((unsigned char)byte & 0xC0) == 0x80;
}

/* By the first byte of its UTF-8 form: Chinese, Japanese and Korean characters take two cells. */
static int cells_of(char byte)
{
    return continues_character(byte) ? 0 : (unsigned char)byte >= 0xE3 ? 2 : 1;
}

static void show_line(FILE *out, const char *line, int column, bool colour)
{
    size_t length = strcspn(line, "\r\n");
    size_t caret = column < 1 ? 0 : (size_t)column - 1;
    caret = caret < length ? caret : length;
    size_t first = caret > CONTEXT_BYTES ? caret - CONTEXT_BYTES : 0;
    size_t end = length - caret > CONTEXT_BYTES ? caret + CONTEXT_BYTES : length;
    while (first < caret && continues_character(line[first]))
        first++;
    while (end > caret && continues_character(line[end]))
        end--;

    for (size_t at = first; at < end; at++) {
        bool is_control = (unsigned char)line[at] < ' ' && line[at] != '\t';
        (void)fputc(is_control ? '?' : line[at], out);
    }
    (void)fputc('\n', out);
    for (size_t at = first; at < caret; at++)
        (void)fprintf(out, "%.*s", cells_of(line[at]), line[at] == '\t' ? "\t" : "  ");
    (void)fputs(colour ? "\033[1;32m^\033[0m\n" : "^\n", out);
}

char *ptoc_render_diagnostic(const ptoc_diagnostic *diagnostic, bool colour)
{
    static const char *const names[] = {[PTOC_ERROR] = "error", [PTOC_WARNING] = "warning", [PTOC_NOTE] = "note"};
    static const char *const colours[] = {
        [PTOC_ERROR] = "\033[1;31m", [PTOC_WARNING] = "\033[1;35m", [PTOC_NOTE] = "\033[1;36m"};

    char *rendered = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&rendered, &size);
    if (!out)
        return NULL;

    ptoc_location where = diagnostic->location;
    if (where.source && where.line)
        (void)fprintf(out, "%s:%d:%d: ", where.source->path, where.line, where.column);
    else if (where.source)
        (void)fprintf(out, "%s: ", where.source->path);
    (void)fprintf(out, "%s%s:%s %s\n", colour ? colours[diagnostic->severity] : "", names[diagnostic->severity],
                  colour ? "\033[0m" : "", diagnostic->message);

    const char *line = where.source && where.line ? find_line(where.source->text, where.line) : NULL;
    if (line)
        show_line(out, line, where.column, colour);
    if (fclose(out)) {
        free(rendered);
        return NULL;
    }
    return rendered;
}
