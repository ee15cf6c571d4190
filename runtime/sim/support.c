#include "runtime/sim/support.h"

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
    uint64_t key, value;
    bool used;
};

static struct sim_table_entry *probe(const sim_table *table, uint64_t key)
{
    for (size_t i = sim_hash(key);; i++) {
        struct sim_table_entry *entry = &table->entries[i & (table->capacity - 1)];
        if (!entry->used || entry->key == key)
            return entry;
    }
}

static void rehash(sim_table *table)
{
    sim_table larger = {.count = table->count, .capacity = table->capacity ? 2 * table->capacity : 32};
    larger.entries = sim_allocate(larger.capacity * sizeof *larger.entries);
    for (size_t i = 0; i < table->capacity; i++)
        if (table->entries[i].used)
            *probe(&larger, table->entries[i].key) = table->entries[i];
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
        rehash(table);
    struct sim_table_entry *entry = probe(table, key);
    table->count += !entry->used;
    entry->used = true;
    entry->key = key;
    return &entry->value;
}

void sim_table_clear(sim_table *table)
{
    free(table->entries);
    *table = (sim_table){0};
}
