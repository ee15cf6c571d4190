#include "ir/support/plain_text.h"

#include <string.h>

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static const char *encoding_problem(const char *text, size_t length)
{
    bool has_mark = starts_with(text, "\xFF\xFE") || starts_with(text, "\xFE\xFF");
    bool has_wide_ascii = length >= 4 && !text[0] != !text[1] && !text[0] == !text[2] && !text[1] == !text[3];
    if (length >= 4 && (memcmp(text, "\xFF\xFE\0\0", 4) == 0 || memcmp(text, "\0\0\xFE\xFF", 4) == 0))
        return "the file is UTF-32; save it as UTF-8";
    if (has_mark || has_wide_ascii)
        return "the file is UTF-16; save it as UTF-8";
    if (memchr(text, 0, length))
        return "the file holds a NUL byte, so it is not text in UTF-8";
    return NULL;
}

static const char *with_plain_line_ends(ptoc_context *context, const char *text, size_t length)
{
    char *clean = ptoc_new_array(context, char, length + 1);
    char *to = clean;
    for (const char *from = starts_with(text, "\xEF\xBB\xBF") ? text + 3 : text; *from; from++) {
        if (*from != '\r')
            *to++ = *from;
        else if (from[1] != '\n')
            *to++ = '\n';
    }
    return clean;
}

const ptoc_source *ptoc_plain_text(ptoc_context *context, const ptoc_source *source, size_t length)
{
    ptoc_source *plain = ptoc_new(context, ptoc_source);
    plain->path = source->path;
    const char *problem = encoding_problem(source->text, length);
    if (problem) {
        ptoc_error(context, (ptoc_location){plain, 1, 1}, "%s", problem);
        return NULL;
    }
    plain->text = with_plain_line_ends(context, source->text, length);
    return plain;
}
