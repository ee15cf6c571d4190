/* A hash table with open addressing, in the context's memory. */
#include "ir/support/context_internal.h"

#include <string.h>

struct ptoc_map_entry {
    const void *key; /* NULL in a free entry; a key of one word is copied only if it is interned */
    size_t size;
    uint64_t hash;
    void *value;
};

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9E3779B97F4A7C15U;
    return hash ^ hash >> 29;
}

/* Most keys are an id or a pointer. Mixing one word loses nothing, so such keys are equal if their hashes are. */
static bool is_one_word(size_t size)
{
    return size == sizeof(uint32_t) || size == sizeof(uint64_t);
}

static uint64_t hash_bytes(const unsigned char *bytes, size_t size)
{
    uint64_t hash = size, word = 0;
    size_t at = 0;
    for (; at + sizeof word <= size; at += sizeof word) {
        memcpy(&word, bytes + at, sizeof word);
        hash = mix(hash, word);
    }
    for (word = 0; at < size; at++)
        word = word << 8 | bytes[at];
    return mix(hash, word);
}

static inline uint64_t hash_of(const void *key, size_t size)
{
    uint32_t narrow = 0;
    uint64_t wide = 0;
    if (size == sizeof narrow)
        memcpy(&narrow, key, sizeof narrow);
    else if (size == sizeof wide)
        memcpy(&wide, key, sizeof wide);
    else
        return hash_bytes(key, size);
    return mix(size, narrow | wide);
}

static inline struct ptoc_map_entry *probe(const ptoc_map *map, const void *key, size_t size, uint64_t hash)
{
    for (uint64_t at = hash;; at++) {
        struct ptoc_map_entry *entry = &map->entries[at & (uint64_t)(map->capacity - 1)];
        if (!entry->key || (entry->hash == hash && entry->size == size &&
                            (!size || is_one_word(size) || !memcmp(entry->key, key, size))))
            return entry;
    }
}

static void enlarge(ptoc_context *context, ptoc_map *map)
{
    if (map->capacity > INT32_MAX / 2)
        ptoc_abandon(context, (ptoc_location){0}, "out of memory");
    ptoc_map larger = {.count = map->count, .capacity = map->capacity ? 2 * map->capacity : 16};
    larger.entries = ptoc_new_array(context, struct ptoc_map_entry, larger.capacity);
    /* A fresh page that is read before it is written faults twice. */
    memset(larger.entries, 0, (size_t)larger.capacity * sizeof *larger.entries);
    for (int i = 0; i < map->capacity; i++) {
        const struct ptoc_map_entry *entry = &map->entries[i];
        if (entry->key)
            *probe(&larger, entry->key, entry->size, entry->hash) = *entry;
    }
    *map = larger;
}

static inline struct ptoc_map_entry *find_or_add(ptoc_context *context, ptoc_map *map, const void *key, size_t size,
                                                 bool needs_copy)
{
    if (map->count >= map->capacity / 2)
        enlarge(context, map);
    uint64_t hash = hash_of(key, size);
    struct ptoc_map_entry *entry = probe(map, key, size, hash);
    if (!entry->key) {
        *entry = (struct ptoc_map_entry){needs_copy ? ptoc_copy_string(context, key, size) : "", size, hash, NULL};
        map->count++;
    }
    return entry;
}

void *ptoc_map_get(const ptoc_map *map, const void *key, size_t size)
{
    return map->count ? probe(map, key, size, hash_of(key, size))->value : NULL;
}

void **ptoc_map_slot(ptoc_context *context, ptoc_map *map, const void *key, size_t size)
{
    return &find_or_add(context, map, key, size, !is_one_word(size))->value;
}

const void *ptoc_map_key(ptoc_context *context, ptoc_map *map, const void *key, size_t size)
{
    return find_or_add(context, map, key, size, true)->key;
}
