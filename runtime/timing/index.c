#include "runtime/timing/index.h"

#include "internal/hash_table.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    const record_index *index;
    const char *records;
    const void *key;
} search;

static inline bool has_key(const hash_entry *entry, const void *sought)
{
    const search *s = sought;
    return memcmp(s->records + (entry->number - 1) * s->index->record_bytes, s->key, s->index->key_bytes) == 0;
}

static hash_entry *probe(const record_index *index, const void *records, const void *key, uint64_t hash)
{
    return hash_probe(index->places, sizeof(hash_entry), index->capacity, hash, has_key,
                      &(search){index, records, key});
}

int64_t ptoc_find_record(const record_index *index, const void *records, const void *key)
{
    return index->capacity ? (int64_t)probe(index, records, key, hash_of_bytes(key, index->key_bytes))->number - 1 : -1;
}

bool ptoc_index_last_record(record_index *index, const void *records, size_t count)
{
    if (2 * count > index->capacity) {
        const size_t capacity = index->capacity ? 2 * index->capacity : 256;
        hash_entry *places = malloc(capacity * sizeof *places);
        if (!places)
            return false;
        hash_move(index->places, sizeof *places, index->capacity, places, capacity);
        free(index->places);
        index->places = places;
        index->capacity = capacity;
    }
    const void *key = (const char *)records + (count - 1) * index->record_bytes;
    const uint64_t hash = hash_of_bytes(key, index->key_bytes);
    *probe(index, records, key, hash) = (hash_entry){hash, .number = count};
    return true;
}
