#include "runtime/timing/index.h"

#include <stdlib.h>
#include <string.h>

static size_t first_place(const record_index *index, const void *key)
{
    uint64_t hash = 0;
    for (size_t at = 0; at < index->key_bytes; at += sizeof hash) {
        uint64_t word;
        memcpy(&word, (const char *)key + at, sizeof word);
        hash = (hash ^ hash >> 32 ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    }
    return (hash >> 32) & (index->capacity - 1);
}

static const void *record_at(const record_index *index, const void *records, size_t number)
{
    return (const char *)records + number * index->record_bytes;
}

int64_t ptoc_find_record(const record_index *index, const void *records, const void *key)
{
    if (index->capacity == 0)
        return -1;
    for (size_t place = first_place(index, key);; place = (place + 1) & (index->capacity - 1)) {
        const int64_t number = (int64_t)index->places[place] - 1;
        if (number < 0 || memcmp(record_at(index, records, (size_t)number), key, index->key_bytes) == 0)
            return number;
    }
}

static void insert(record_index *index, const void *records, size_t number)
{
    size_t place = first_place(index, record_at(index, records, number));
    while (index->places[place])
        place = (place + 1) & (index->capacity - 1);
    index->places[place] = (uint32_t)number + 1;
}

bool ptoc_index_last_record(record_index *index, const void *records, size_t count)
{
    if (2 * count > index->capacity) {
        const size_t capacity = index->capacity ? 2 * index->capacity : 256;
        uint32_t *places = calloc(capacity, sizeof *places);
        if (!places)
            return false;
        free(index->places);
        index->places = places;
        index->capacity = capacity;
        for (size_t number = 0; number + 1 < count; number++)
            insert(index, records, number);
    }
    insert(index, records, count - 1);
    return true;
}
