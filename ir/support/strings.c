/* Strings in the context's memory. */
#include "ptoc/context.h"

#include <stdio.h>
#include <string.h>

char *ptoc_copy_string(ptoc_context *context, const char *text, size_t length)
{
    char *copy = ptoc_allocate(context, length + 1, 1);
    if (length)
        memcpy(copy, text, length);
    return copy;
}

void ptoc_vprint(ptoc_text *text, const char *format, va_list arguments)
{
    va_list again;
    va_copy(again, arguments);
    size_t room = text->capacity - text->length;
    int printed = vsnprintf(room ? text->data + text->length : NULL, room, format, again);
    va_end(again);
    if (printed < 0)
        ptoc_abandon(text->context, (ptoc_location){0}, "text too long to print");

    size_t needed = text->length + (size_t)printed + 1;
    if (needed > text->capacity) {
        text->capacity = needed > 2 * text->capacity ? needed : 2 * text->capacity;
        char *larger = ptoc_allocate(text->context, text->capacity, 1);
        if (text->length)
            memcpy(larger, text->data, text->length);
        text->data = larger;
        (void)vsnprintf(text->data + text->length, text->capacity - text->length, format, arguments);
    }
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
