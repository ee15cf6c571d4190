/* Small things that every part of the simulator uses. */
#ifndef PTOC_SIM_SUPPORT_H
#define PTOC_SIM_SUPPORT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SIM_PRINTF(format_index, first) __attribute__((format(printf, format_index, first)))

/* For a static function whose loops vectorise. Every version computes the same bits. */
#ifdef __x86_64__
#define SIM_VECTORISED __attribute__((target_clones("avx2", "default")))
#else
#define SIM_VECTORISED
#endif

static inline int64_t sim_min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t sim_max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t sim_divide_up(int64_t value, int64_t unit)
{
    return (value + unit - 1) / unit;
}

static inline int64_t sim_round_up(int64_t value, int64_t unit)
{
    return sim_divide_up(value, unit) * unit;
}

/* Only during a launch, which they abandon if memory runs out. */
void *sim_allocate(size_t bytes); /* zeroed */
void *sim_resize(void *memory, size_t bytes);
_Noreturn void sim_out_of_memory(void); /* defined with the other reports, in core/report.c */

#define SIM_ARRAY(type)                                                                                                \
    struct {                                                                                                           \
        type *items;                                                                                                   \
        uint32_t count, capacity;                                                                                      \
    }

void *sim_grow(void *items, uint32_t *capacity, size_t item_bytes);
#define sim_push(array, item)                                                                                          \
    do {                                                                                                               \
        if ((array)->count == (array)->capacity)                                                                       \
            (array)->items = sim_grow((array)->items, &(array)->capacity, sizeof *(array)->items);                     \
        (array)->items[(array)->count++] = (item);                                                                     \
    } while (0)

/* A hash table of numbers, in which a missing key has the value 0. */
typedef struct {
    struct sim_table_entry *entries;
    size_t count, capacity;
} sim_table;

uint64_t sim_table_get(const sim_table *table, uint64_t key);
uint64_t *sim_table_slot(sim_table *table, uint64_t key); /* valid until the next call */
void sim_table_clear(sim_table *table);

#endif
