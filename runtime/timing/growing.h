/* Arrays that grow on the heap. A zeroed one is empty. */
#ifndef PTOC_TIMING_GROWING_H
#define PTOC_TIMING_GROWING_H

#include <stdbool.h>
#include <stdlib.h>

#define GROWING(type)                                                                                                  \
    struct {                                                                                                           \
        type *items;                                                                                                   \
        size_t count, capacity;                                                                                        \
    }

/* The items with room for one more, or as they were when out of memory. */
static inline void *with_more_room(void *items, size_t *capacity, size_t size)
{
    const size_t wanted = *capacity ? 2 * *capacity : 16;
    void *grown = realloc(items, wanted * size);
    if (!grown)
        return items;
    *capacity = wanted;
    return grown;
}

/* False when out of memory. */
#define APPEND(array, ...)                                                                                             \
    (((array)->count == (array)->capacity                                                                              \
          ? (array)->items = with_more_room((array)->items, &(array)->capacity, sizeof *(array)->items)                \
          : NULL),                                                                                                     \
     (array)->count < (array)->capacity &&                                                                             \
         ((array)->items[(array)->count] = (__VA_ARGS__), (array)->count += 1, true))

#endif
