/* Maps from keys of any bytes, in the context's memory. */
#include "internal/hash_table.h"
#include "ir/support/context_internal.h"

#include <string.h>

struct ptoc_map_entry {
    hash_entry key; /* a key of one word is copied only if it is interned */
    size_t size;
    void *value;
};

typedef struct {
    const void *bytes;
    size_t size;
} map_key;

/* Most keys are an id or a pointer, which its hash alone identifies. */
static bool is_one_word(size_t size)
{
    return size == sizeof(uint32_t) || size == sizeof(uint64_t);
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
        return hash_of_bytes(key, size);
    return hash_mix(size, narrow | wide);
}

static inline bool has_key(const hash_entry *entry, const void *sought)
{
    const map_key *key = sought;
    return ((const struct ptoc_map_entry *)entry)->size == key->size &&
           (!key->size || is_one_word(key->size) || !memcmp(entry->pointer, key->bytes, key->size));
}

static inline struct ptoc_map_entry *probe(const ptoc_map *map, const void *key, size_t size, uint64_t hash)
{
    return hash_probe(map->entries, sizeof *map->entries, (size_t)map->capacity, hash, has_key, &(map_key){key, size});
}

static void enlarge(ptoc_context *context, ptoc_map *map)
{
    if (map->capacity > INT32_MAX / 2)
        ptoc_abandon(context, (ptoc_location){0}, "out of memory");
    int capacity = map->capacity ? 2 * map->capacity : 16;
    map->entries = hash_move(map->entries, sizeof *map->entries, (size_t)map->capacity,
                             ptoc_new_array(context, struct ptoc_map_entry, capacity), (size_t)capacity);
    map->capacity = capacity;
}

static inline struct ptoc_map_entry *find_or_add(ptoc_context *context, ptoc_map *map, const void *key, size_t size,
                                                 bool needs_copy)
{
    if (map->count >= map->capacity / 2)
        enlarge(context, map);
    uint64_t hash = hash_of(key, size);
    struct ptoc_map_entry *entry = probe(map, key, size, hash);
    if (!entry->key.pointer) {
        *entry = (struct ptoc_map_entry){{hash, {needs_copy ? ptoc_copy_string(context, key, size) : ""}}, size, NULL};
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
    return find_or_add(context, map, key, size, true)->key.pointer;
}
