/* The context's memory, its guards and its diagnostics. */
#include "ir/context_internal.h"

#include <assert.h>
#include <setjmp.h>
#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CHUNK_BYTES = 256 * 1024, LONGEST_MESSAGE = 1 << 16 };

typedef struct chunk {
    struct chunk *previous;
    size_t used, size;
    max_align_t bytes[];
} chunk;

struct ptoc_context {
    ptoc_sink *sink;
    void *user;
    int errors;
    int symbols;
    chunk *chunks;
    jmp_buf *guard;
    ptoc_map interned;
};

ptoc_context *ptoc_context_create(ptoc_sink *sink, void *user)
{
    ptoc_context *context = calloc(1, sizeof *context);
    if (context) {
        context->sink = sink;
        context->user = user;
    }
    return context;
}

void ptoc_context_destroy(ptoc_context *context)
{
    if (!context)
        return;
    while (context->chunks) {
        chunk *last = context->chunks;
        context->chunks = last->previous;
        free(last);
    }
    free(context);
}

/* Allocates nothing, since it also reports that memory has run out. */
PTOC_PRINTF(4, 0)
static void report(ptoc_context *context, ptoc_severity severity, ptoc_location where, const char *format,
                   va_list arguments)
{
    char message[LONGEST_MESSAGE];
    if (vsnprintf(message, sizeof message, format, arguments) >= (int)sizeof message)
        memcpy(message + sizeof message - sizeof "...", "...", sizeof "...");
    context->errors += severity == PTOC_ERROR;
    if (context->sink)
        context->sink(context->user, &(ptoc_diagnostic){severity, where, message});
}

#define REPORT(severity)                                                                                               \
    va_list arguments;                                                                                                 \
    va_start(arguments, format);                                                                                       \
    report(context, severity, where, format, arguments);                                                               \
    va_end(arguments)

void ptoc_error(ptoc_context *context, ptoc_location where, const char *format, ...)
{
    REPORT(PTOC_ERROR);
}

void ptoc_warning(ptoc_context *context, ptoc_location where, const char *format, ...)
{
    REPORT(PTOC_WARNING);
}

void ptoc_note(ptoc_context *context, ptoc_location where, const char *format, ...)
{
    REPORT(PTOC_NOTE);
}

void ptoc_abandon(ptoc_context *context, ptoc_location where, const char *format, ...)
{
    REPORT(PTOC_ERROR);
    assert(context->guard && "the library was called outside ptoc_guard");
    longjmp(*context->guard, 1);
}

int ptoc_error_count(const ptoc_context *context)
{
    return context->errors;
}

bool ptoc_guard(ptoc_context *context, bool (*work)(ptoc_context *context, void *user), void *user)
{
    jmp_buf here;
    jmp_buf *const outer = context->guard;
    context->guard = &here;
    if (setjmp(here)) {
        context->guard = outer;
        return false;
    }
    bool succeeded = work(context, user);
    context->guard = outer;
    return succeeded;
}

static chunk *add_chunk(ptoc_context *context, size_t bytes)
{
    /* A large request gets a chunk of its own, behind the one being filled. */
    bool is_large = bytes > CHUNK_BYTES / 4 && context->chunks;
    size_t size = is_large || bytes > CHUNK_BYTES ? bytes : CHUNK_BYTES;
    chunk *fresh = calloc(1, sizeof *fresh + size);
    if (!fresh)
        ptoc_abandon(context, (ptoc_location){0}, "out of memory");
    chunk **place = is_large ? &context->chunks->previous : &context->chunks;
    fresh->size = size;
    fresh->previous = *place;
    *place = fresh;
    return fresh;
}

void *ptoc_allocate(ptoc_context *context, size_t count, size_t size)
{
    size_t bytes = 0;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 2)
        ptoc_abandon(context, (ptoc_location){0}, "out of memory");
    bytes = (bytes + alignof(max_align_t) - 1) / alignof(max_align_t) * alignof(max_align_t);

    chunk *from = context->chunks;
    if (!from || from->size - from->used < bytes)
        from = add_chunk(context, bytes);
    void *memory = (char *)from->bytes + from->used;
    from->used += bytes;
    return memory;
}

void *ptoc_grow(ptoc_context *context, void *items, int count, int *capacity, size_t size)
{
    if (count < *capacity)
        return items;
    if (count > INT32_MAX / 2)
        ptoc_abandon(context, (ptoc_location){0}, "out of memory");
    *capacity = count ? 2 * count : 4;
    void *larger = ptoc_allocate(context, (size_t)*capacity, size);
    if (count)
        memcpy(larger, items, (size_t)count * size);
    return larger;
}

const void *ptoc_intern(ptoc_context *context, const void *bytes, size_t size)
{
    return ptoc_map_key(context, &context->interned, bytes, size);
}

int ptoc_fresh_id(ptoc_context *context)
{
    return context->symbols++;
}
