/* Strings in the context's memory. */
#include "ptoc/context.h"

#include <stdio.h>
#include <string.h>

enum { SHORT_TEXT = 32 };

char *ptoc_copy_string(ptoc_context *context, const char *text, size_t length)
{
    char *copy = ptoc_allocate(context, length + 1, 1);
    if (length)
        memcpy(copy, text, length);
    return copy;
}

static void reserve(ptoc_text *text, size_t more)
{
    size_t needed = text->length + more + 1;
    if (needed <= text->capacity)
        return;
    text->capacity = needed > 2 * text->capacity ? needed : 2 * text->capacity;
    text->capacity = text->capacity < SHORT_TEXT ? SHORT_TEXT : text->capacity;
    char *larger = ptoc_allocate(text->context, text->capacity, 1);
    if (text->length)
        memcpy(larger, text->data, text->length);
    text->data = larger;
}

static void append(ptoc_text *text, const char *bytes, size_t length)
{
    reserve(text, length);
    memmove(text->data + text->length, bytes, length);
    text->length += length;
    text->data[text->length] = '\0';
}

static void append_integer(ptoc_text *text, long long value)
{
    char digits[24], *end = digits + sizeof digits, *first = end;
    unsigned long long rest = value < 0 ? 0 - (unsigned long long)value : (unsigned long long)value;
    do {
        *--first = (char)('0' + rest % 10);
        rest /= 10;
    } while (rest);
    if (value < 0)
        *--first = '-';
    append(text, first, (size_t)(end - first));
}

/* Prints the start of `format`, as far as it has only `%s`, `%c`, `%d`, `%ld` and `%lld`, and returns the rest. These
 * are nearly all that the printers use, and vsnprintf takes ten times as long over them. */
static const char *print_plain_start(ptoc_text *text, const char *format, va_list *arguments)
{
    for (;;) {
        size_t literal = strcspn(format, "%");
        append(text, format, literal);
        format += literal;
        if (!*format)
            return format;
        int longs = format[1] != 'l' ? 0 : format[2] != 'l' ? 1 : 2;
        if (format[1] == 's') {
            const char *string = va_arg(*arguments, const char *);
            string = string ? string : "(null)";
            append(text, string, strlen(string));
        } else if (format[1] == 'c') {
            append(text, &(char){(char)va_arg(*arguments, int)}, 1);
        } else if (format[1 + longs] == 'd') {
            append_integer(text, longs == 2 ? va_arg(*arguments, long long)
                                 : longs    ? va_arg(*arguments, long)
                                            : va_arg(*arguments, int));
        } else {
            return format;
        }
        format += 2 + longs;
    }
}

void ptoc_vprint(ptoc_text *text, const char *format, va_list arguments)
{
    va_list rest, again;
    va_copy(rest, arguments);
    format = print_plain_start(text, format, &rest);
    if (!*format) {
        va_end(rest);
        return;
    }
    va_copy(again, rest);
    size_t room = text->capacity - text->length;
    int printed = vsnprintf(text->data + text->length, room, format, again);
    va_end(again);
    if (printed >= 0 && (size_t)printed >= room) {
        reserve(text, (size_t)printed);
        (void)vsnprintf(text->data + text->length, text->capacity - text->length, format, rest);
    }
    va_end(rest);
    if (printed < 0)
        ptoc_abandon(text->context, (ptoc_location){0}, "text too long to print");
    text->length += (size_t)printed;
}

void ptoc_print(ptoc_text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    ptoc_vprint(text, format, arguments);
    va_end(arguments);
}

char *ptoc_format(ptoc_context *context, const char *format, ...)
{
    ptoc_text text = {.context = context};
    va_list arguments;
    va_start(arguments, format);
    ptoc_vprint(&text, format, arguments);
    va_end(arguments);
    return text.data;
}

const char *ptoc_text_string(const ptoc_text *text)
{
    return text->data ? text->data : "";
}
