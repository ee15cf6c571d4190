/* Files as people save them: encodings, line ends, and files that only share our extension. */
#include "frontend/parser.h"
#include "ptoc/frontend.h"

#include <string.h>

int pto_decode_utf8(const char *text, uint32_t *code)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    *code = bytes[0];
    if (bytes[0] < 0x80)
        return 1;
    if (bytes[0] < 0xC0 || bytes[0] > 0xF4)
        return 0;

    int length = bytes[0] >= 0xF0 ? 4 : bytes[0] >= 0xE0 ? 3 : 2;
    *code &= 0x7FU >> length;
    for (int i = 1; i < length; i++) {
        if ((bytes[i] & 0xC0) != 0x80)
            return 0;
        *code = *code << 6 | (bytes[i] & 0x3F);
    }
    bool is_surrogate = *code >= 0xD800 && *code <= 0xDFFF;
    return *code < smallest[length] || *code > 0x10FFFF || is_surrogate ? 0 : length;
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static bool is_mlir(const char *text)
{
    for (text += strspn(text, " \t\n"); starts_with(text, "//"); text += strspn(text, " \t\n"))
        text += strcspn(text, "\n");
    if (starts_with(text, "func.func") || starts_with(text, "\"builtin.module\""))
        return true;
    if (!starts_with(text, "module"))
        return false;
    text += strlen("module");
    text += strspn(text, " \t\n");
    return *text == '{' || *text == '@' || starts_with(text, "attributes");
}

static const char *encoding_problem(const char *text, size_t length)
{
    if (starts_with(text, "PTOBC"))
        return "this is PTOAS bytecode, which shares the extension .pto; ptoc reads the stage language, so give this "
               "file to ptoas";
    bool has_mark = starts_with(text, "\xFF\xFE") || starts_with(text, "\xFE\xFF");
    bool has_wide_ascii = length >= 4 && !text[0] != !text[1] && !text[0] == !text[2] && !text[1] == !text[3];
    if (length >= 4 && (memcmp(text, "\xFF\xFE\0\0", 4) == 0 || memcmp(text, "\0\0\xFE\xFF", 4) == 0))
        return "the file is UTF-32; save it as UTF-8";
    if (has_mark || has_wide_ascii)
        return "the file is UTF-16; save it as UTF-8";
    if (memchr(text, 0, length))
        return "the file holds a NUL byte, so it is not a stage program in UTF-8";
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

const ptoc_source *pto_clean_source(ptoc_context *context, const ptoc_source *source, size_t length)
{
    ptoc_source *clean = ptoc_new(context, ptoc_source);
    clean->path = source->path;
    ptoc_location start = {clean, 1, 1};
    if (length > PTOC_MAX_SOURCE_BYTES) {
        ptoc_error(context, start, "the file is larger than the limit of %d MiB", PTOC_MAX_SOURCE_BYTES >> 20);
        return NULL;
    }
    const char *problem = encoding_problem(source->text, length);
    if (problem) {
        ptoc_error(context, start, "%s", problem);
        return NULL;
    }
    clean->text = with_plain_line_ends(context, source->text, length);
    if (is_mlir(clean->text)) {
        ptoc_error(context, start,
                   "this is MLIR for PTOAS, which shares the extension .pto; ptoc reads the stage language, so give "
                   "this file to ptoas");
        return NULL;
    }
    return clean;
}
