#include "runtime/sim/support.h"

#include "internal/hash_table.h"

#include <stdlib.h>

static void *or_abandon(void *memory)
{
    if (!memory)
        sim_out_of_memory();
    return memory;
}

void *sim_allocate(size_t bytes)
{
    return or_abandon(calloc(1, bytes));
}

void *sim_resize(void *memory, size_t bytes)
{
    return or_abandon(realloc(memory, bytes));
}

void *sim_grow(void *items, uint32_t *capacity, size_t item_bytes)
{
    uint32_t larger = *capacity ? 2 * *capacity : 4;
    items = sim_resize(items, larger * item_bytes);
    *capacity = larger;
    return items;
}

struct sim_table_entry {
    hash_entry key;
    uint64_t value;
};

static struct sim_table_entry *probe(const sim_table *table, uint64_t key)
{
    return hash_probe(table->entries, sizeof *table->entries, table->capacity, hash_mix(0, key), NULL, NULL);
}

static void enlarge(sim_table *table)
{
    sim_table larger = {.count = table->count, .capacity = table->capacity ? 2 * table->capacity : 32};
    larger.entries = hash_move(table->entries, sizeof *table->entries, table->capacity,
                               sim_allocate(larger.capacity * sizeof *larger.entries), larger.capacity);
    free(table->entries);
    *table = larger;
}

uint64_t sim_table_get(const sim_table *table, uint64_t key)
{
    return table->capacity ? probe(table, key)->value : 0;
}

uint64_t *sim_table_slot(sim_table *table, uint64_t key)
{
    if (3 * table->count >= 2 * table->capacity)
        enlarge(table);
    struct sim_table_entry *entry = probe(table, key);
    table->count += !entry->key.number;
    entry->key = (hash_entry){hash_mix(0, key), .number = 1};
    return &entry->value;
}

void sim_table_clear(sim_table *table)
{
    free(table->entries);
    *table = (sim_table){0};
}
