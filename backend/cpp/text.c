/* Lines, comments and literals. The file is ASCII, and no text of the user's can end a comment or a string. */
#include "backend/cpp/writer.h"

#include <string.h>

enum { INDENT = 4, LINE_WIDTH = 120 };

void ptoc_cpp_line(ptoc_cpp_writer *w, const char *format, ...)
{
    ptoc_print(w->text, "%*s", INDENT * w->depth, "");
    va_list arguments;
    va_start(arguments, format);
    ptoc_vprint(w->text, format, arguments);
    va_end(arguments);
    ptoc_print(w->text, "\n");
}

void ptoc_cpp_pair(ptoc_cpp_writer *w, const char *first, const char *second)
{
    if ((INDENT * w->depth) + (int)(strlen(first) + 1 + strlen(second)) <= LINE_WIDTH) {
        ptoc_cpp_line(w, "%s %s", first, second);
    } else {
        ptoc_cpp_line(w, "%s", first);
        ptoc_cpp_line(w, "%s", second);
    }
}

void ptoc_cpp_verbatim(ptoc_cpp_writer *w, const char *lines)
{
    ptoc_print(w->text, "%s", lines);
}

static bool is_printable(char c)
{
    return c >= ' ' && c <= '~';
}

/* A backslash could join the next line to the comment, and two question marks could spell one. */
static const char *comment_text(ptoc_context *context, const char *comment)
{
    char *plain = ptoc_new_array(context, char, strlen(comment) + 1);
    size_t length = 0;
    for (const char *at = comment; *at; at++) {
        char c = *at;
        if (c != '\n' && (c == '\\' || !is_printable(c)))
            c = '?';
        if (c != '?' || length == 0 || plain[length - 1] != '?')
            plain[length++] = c;
    }
    return plain;
}

/* Up to the last space that fits, or else the first one. */
static int first_line_length(const char *text, int width)
{
    int length = 0;
    for (int i = 0;; i++) {
        bool is_end = text[i] == '\n' || !text[i];
        if ((is_end || text[i] == ' ') && (i <= width || length == 0))
            length = i;
        if (is_end || (i >= width && length > 0))
            return length;
    }
}

void ptoc_cpp_comment(ptoc_cpp_writer *w, const char *comment)
{
    const char *rest = comment_text(w->context, comment);
    while (*rest) {
        int length = first_line_length(rest, LINE_WIDTH - (INDENT * w->depth) - (int)strlen("// "));
        ptoc_cpp_line(w, "//%s%.*s", length ? " " : "", length, rest);
        rest += length + (rest[length] != '\0');
    }
}

void ptoc_cpp_list(ptoc_cpp_writer *w, const char *head, const ptoc_words *items, const char *tail)
{
    size_t line_start = w->text->length;
    ptoc_print(w->text, "%*s%s", INDENT * w->depth, "", head);
    for (int i = 0; i < items->count; i++) {
        const char *after = i + 1 < items->count ? "," : tail;
        size_t end = w->text->length - line_start + 1 + strlen(items->items[i]) + strlen(after);
        if (end > LINE_WIDTH) {
            line_start = w->text->length + 1;
            ptoc_print(w->text, "\n%*s", INDENT * (w->depth + 2), "");
        } else if (i > 0) {
            ptoc_print(w->text, " ");
        }
        ptoc_print(w->text, "%s%s", items->items[i], after);
    }
    ptoc_print(w->text, "%s\n", items->count ? "" : tail);
}

void ptoc_cpp_add(const ptoc_cpp_writer *w, ptoc_words *words, const char *format, ...)
{
    ptoc_text text = {.context = w->context};
    va_list arguments;
    va_start(arguments, format);
    ptoc_vprint(&text, format, arguments);
    va_end(arguments);
    ptoc_push(w->context, words, ptoc_text_string(&text));
}

const char *ptoc_cpp_string(const ptoc_cpp_writer *w, const char *string)
{
    ptoc_text text = {.context = w->context};
    ptoc_print(&text, "\"");
    for (const char *at = string; *at; at++) {
        bool needs_backslash = *at == '"' || *at == '\\' || (*at == '?' && at > string && at[-1] == '?');
        if (is_printable(*at))
            ptoc_print(&text, "%s%c", needs_backslash ? "\\" : "", *at);
        else
            ptoc_print(&text, "\\%03o", (unsigned char)*at);
    }
    ptoc_print(&text, "\"");
    return ptoc_text_string(&text);
}

const char *ptoc_cpp_type(ptoc_dtype dtype)
{
    static const char *const types[PTOC_DTYPE_COUNT] = {
        [PTOC_F16] = "half",
        [PTOC_BF16] = "bfloat16_t",
        [PTOC_F32] = "float",
        [PTOC_I8] = "int8_t",
        [PTOC_I16] = "int16_t",
        [PTOC_I32] = "int32_t",
        [PTOC_I64] = "int64_t",
        [PTOC_BOOL] = "uint8_t",
        [PTOC_U8] = "uint8_t",
        [PTOC_U16] = "uint16_t",
        [PTOC_U32] = "uint32_t",
        [PTOC_U64] = "uint64_t",
        [PTOC_F8E4M3] = "float8_e4m3_t",
        [PTOC_F8E5M2] = "float8_e5m2_t",
        [PTOC_E8M0] = "float8_e8m0_t",
        [PTOC_I4] = "pto::int4b_t",
        [PTOC_F4E2M1] = "float4_e2m1x2_t",
    };
    return types[dtype];
}

const char *ptoc_cpp_pointee(const ptoc_tensor *tensor)
{
    ptoc_dtype dtype = tensor->type->dtype;
    return ptoc_cpp_type(ptoc_is_small_float(dtype) || ptoc_is_packed(dtype) ? PTOC_U8 : dtype);
}
