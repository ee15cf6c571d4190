/* The context's memory, its guards and its diagnostics. */
#include "ir/support/context_internal.h"

#include <assert.h>
#include <setjmp.h>
#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_CHUNK_BYTES = 8 * 1024, CHUNK_BYTES = 256 * 1024, LONGEST_MESSAGE = 1 << 16 };

typedef struct chunk {
    struct chunk *previous;
    size_t used, size;
    max_align_t bytes[];
} chunk;

struct ptoc_context {
    chunk *chunks;
    ptoc_context *root, *parent, *first_child, *next_sibling;

    /* Only the root's are used. */
    ptoc_sink *sink;
    void *user;
    int errors;
    int symbols;
    jmp_buf *guard;
    ptoc_map interned;
    struct ptoc_extent_table *extents;
};

ptoc_context *ptoc_context_create(ptoc_sink *sink, void *user)
{
    ptoc_context *context = malloc(sizeof *context);
    if (context)
        *context = (ptoc_context){.root = context, .sink = sink, .user = user};
    return context;
}

ptoc_context *ptoc_context_create_scratch(ptoc_context *parent)
{
    ptoc_context *scratch = malloc(sizeof *scratch);
    if (!scratch)
        ptoc_abandon(parent, (ptoc_location){0}, "out of memory");
    *scratch = (ptoc_context){.root = parent->root, .parent = parent, .next_sibling = parent->first_child};
    parent->first_child = scratch;
    return scratch;
}

static void free_with_children(ptoc_context *context)
{
    while (context->first_child) {
        ptoc_context *child = context->first_child;
        context->first_child = child->next_sibling;
        free_with_children(child);
    }
    while (context->chunks) {
        chunk *last = context->chunks;
        context->chunks = last->previous;
        free(last);
    }
    free(context);
}

void ptoc_context_destroy(ptoc_context *context)
{
    if (!context)
        return;
    if (context->parent) {
        ptoc_context **link = &context->parent->first_child;
        while (*link != context)
            link = &(*link)->next_sibling;
        *link = context->next_sibling;
    }
    free_with_children(context);
}

ptoc_context *ptoc_root_of(ptoc_context *context)
{
    return context->root;
}

/* Allocates nothing, since it also reports that memory has run out. */
PTOC_PRINTF(4, 0)
static void report(ptoc_context *context, ptoc_severity severity, ptoc_location where, const char *format,
                   va_list arguments)
{
    char message[LONGEST_MESSAGE];
    if (vsnprintf(message, sizeof message, format, arguments) >= (int)sizeof message)
        memcpy(message + sizeof message - sizeof "...", "...", sizeof "...");
    ptoc_context *root = context->root;
    root->errors += severity == PTOC_ERROR;
    if (root->sink)
        root->sink(root->user, &(ptoc_diagnostic){severity, where, message});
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
    assert(context->root->guard && "the library was called outside ptoc_guard");
    longjmp(*context->root->guard, 1);
}

int ptoc_error_count(const ptoc_context *context)
{
    return context->root->errors;
}

bool ptoc_try(ptoc_context *context, bool (*work)(ptoc_context *context, void *user), void *user)
{
    ptoc_context *root = context->root;
    ptoc_sink *sink = root->sink;
    int errors = root->errors;
    root->sink = NULL;
    bool succeeded = ptoc_guard(context, work, user) && root->errors == errors;
    root->sink = sink;
    root->errors = errors;
    return succeeded;
}

bool ptoc_guard(ptoc_context *context, bool (*work)(ptoc_context *context, void *user), void *user)
{
    jmp_buf here;
    jmp_buf *const outer = context->root->guard;
    context->root->guard = &here;
    if (setjmp(here)) {
        context->root->guard = outer;
        return false;
    }
    bool succeeded = work(context, user);
    context->root->guard = outer;
    return succeeded;
}

static chunk *add_chunk(ptoc_context *context, size_t bytes)
{
    /* A large request gets a chunk of its own, behind the one being filled. */
    bool is_large = bytes > CHUNK_BYTES / 4 && context->chunks;
    size_t size = context->chunks ? 2 * context->chunks->size : FIRST_CHUNK_BYTES;
    size = size < CHUNK_BYTES ? size : CHUNK_BYTES;
    size = is_large || bytes > size ? bytes : size;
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
    return ptoc_map_key(context->root, &context->root->interned, bytes, size);
}

const char *ptoc_intern_string(ptoc_context *context, const char *text)
{
    return text ? ptoc_intern(context, text, strlen(text) + 1) : NULL;
}

struct ptoc_extent_table **ptoc_extent_table_of(ptoc_context *context)
{
    return &context->root->extents;
}

int ptoc_fresh_id(ptoc_context *context)
{
    return context->root->symbols++;
}
