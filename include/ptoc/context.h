/* The context: memory, source files and diagnostics for one compilation. Nothing in the library is global. */
#ifndef PTOC_CONTEXT_H
#define PTOC_CONTEXT_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PTOC_PRINTF(format_at, arguments_at) __attribute__((format(printf, format_at, arguments_at)))
#define PTOC_COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

typedef struct ptoc_context ptoc_context;

typedef struct {
    const char *path;
    const char *text; /* NULL where only the name is known */
} ptoc_source;

/* Lines and columns count from 1, columns in bytes. A zeroed location means "nowhere". */
typedef struct {
    const ptoc_source *source;
    int line, column;
} ptoc_location;

typedef enum { PTOC_ERROR, PTOC_WARNING, PTOC_NOTE } ptoc_severity;

typedef struct {
    ptoc_severity severity;
    ptoc_location location;
    const char *message;
} ptoc_diagnostic;

typedef void ptoc_sink(void *user, const ptoc_diagnostic *diagnostic);

/* Returns NULL when out of memory. */
ptoc_context *ptoc_context_create(ptoc_sink *sink, void *user);
/* A context for memory that is needed only for a while. Diagnostics, guards, symbols and interned objects, extents and
 * types among them, go to `parent` and outlive it. It is destroyed with `parent` at the latest. */
ptoc_context *ptoc_context_create_scratch(ptoc_context *parent);
void ptoc_context_destroy(ptoc_context *context);

void ptoc_error(ptoc_context *context, ptoc_location where, const char *format, ...) PTOC_PRINTF(3, 4);
void ptoc_warning(ptoc_context *context, ptoc_location where, const char *format, ...) PTOC_PRINTF(3, 4);
void ptoc_note(ptoc_context *context, ptoc_location where, const char *format, ...) PTOC_PRINTF(3, 4);
int ptoc_error_count(const ptoc_context *context);

/* Runs `work`, and returns false if it did, or if it was abandoned. Call the library only under a guard: that is
 * what lets allocation never return NULL. Guards nest. */
bool ptoc_guard(ptoc_context *context, bool (*work)(ptoc_context *context, void *user), void *user);

/* Reports an error and leaves the innermost guard. For exhausted limits, not for ordinary bad input. */
_Noreturn void ptoc_abandon(ptoc_context *context, ptoc_location where, const char *format, ...) PTOC_PRINTF(3, 4);

/* Zeroed memory that lives as long as the context. */
void *ptoc_allocate(ptoc_context *context, size_t count, size_t size);
#define ptoc_new(context, type) ((type *)ptoc_allocate(context, 1, sizeof(type)))
#define ptoc_new_array(context, type, count) ((type *)ptoc_allocate(context, (size_t)(count), sizeof(type)))

char *ptoc_copy_string(ptoc_context *context, const char *text, size_t length);
char *ptoc_format(ptoc_context *context, const char *format, ...) PTOC_PRINTF(2, 3);

/* A growing array in the context's memory. A zeroed one is empty. */
#define PTOC_ARRAY(type)                                                                                               \
    struct {                                                                                                           \
        type *items;                                                                                                   \
        int count, capacity;                                                                                           \
    }
void *ptoc_grow(ptoc_context *context, void *items, int count, int *capacity, size_t size);
#define ptoc_push(context, array, ...)                                                                                 \
    ((array)->items = ptoc_grow(context, (array)->items, (array)->count, &(array)->capacity, sizeof *(array)->items),  \
     (array)->items[(array)->count++] = __VA_ARGS__)
/* Declares `item` as a pointer to each element. The array must not grow meanwhile. */
#define ptoc_foreach(item, array)                                                                                      \
    for (__typeof__(*(array)->items) *item = (array)->items; item && item < (array)->items + (array)->count; item++)

/* A hash table from keys of any bytes to pointers. A zeroed one is empty. It has no iteration order. */
typedef struct {
    struct ptoc_map_entry *entries;
    int count, capacity;
} ptoc_map;
void *ptoc_map_get(const ptoc_map *map, const void *key, size_t size);
/* The place of the key's value, NULL in it if new. Valid until the next insertion. The key is copied. */
void **ptoc_map_slot(ptoc_context *context, ptoc_map *map, const void *key, size_t size);

/* The one copy of these bytes in the context, so that equal objects compare by pointer. Zero any padding first. */
const void *ptoc_intern(ptoc_context *context, const void *bytes, size_t size);
const char *ptoc_intern_string(ptoc_context *context, const char *text); /* NULL for NULL */

/* Growing text. Start from `{.context = context}`. */
typedef struct {
    ptoc_context *context;
    char *data;
    size_t length, capacity;
} ptoc_text;
void ptoc_print(ptoc_text *text, const char *format, ...) PTOC_PRINTF(2, 3);
void ptoc_vprint(ptoc_text *text, const char *format, va_list arguments) PTOC_PRINTF(2, 0);
const char *ptoc_text_string(const ptoc_text *text); /* never NULL */

/* `file:line:col: error: ...`, the source line and a caret, as one allocated string that the caller frees. */
char *ptoc_render_diagnostic(const ptoc_diagnostic *diagnostic, bool colour);

#endif
