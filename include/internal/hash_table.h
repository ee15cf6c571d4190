/* The hash table of the compiler, the simulator and the cycle model: open addressing with linear probing.
 *
 * Its owner allocates the entries, since each has memory of another kind. Their number is a power of two, and at
 * least one stays free. */
#ifndef PTOC_INTERNAL_HASH_TABLE_H
#define PTOC_INTERNAL_HASH_TABLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* An entry is this, or a struct that begins with this. */
typedef struct hash_entry {
    uint64_t hash;
    union { /* zero in a free entry */
        const void *pointer;
        uint64_t number;
    };
} hash_entry;

/* Mixing one word loses nothing, so keys of one word are equal if their hashes are. */
static inline uint64_t hash_mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 32;
}

static inline uint64_t hash_of_bytes(const void *key, size_t size)
{
    const unsigned char *bytes = key;
    uint64_t hash = size, word = 0;
    size_t at = 0;
    for (; at + sizeof word <= size; at += sizeof word) {
        memcpy(&word, bytes + at, sizeof word);
        hash = hash_mix(hash, word);
    }
    for (word = 0; at < size; at++)
        word = word << 8 | bytes[at];
    return hash_mix(hash, word);
}

/* The key's entry, or the free one where it belongs. Without `matches`, equal hashes mean equal keys. */
static inline void *hash_probe(void *entries, size_t entry_bytes, size_t capacity, uint64_t hash,
                               bool (*matches)(const hash_entry *entry, const void *key), const void *key)
{
    for (uint64_t at = hash;; at++) {
        hash_entry *entry = (hash_entry *)((char *)entries + (at & (capacity - 1)) * entry_bytes);
        if (!entry->number || (entry->hash == hash && (!matches || matches(entry, key))))
            return entry;
    }
}

static inline bool hash_matches_nothing(const hash_entry *entry, const void *key)
{
    (void)entry, (void)key;
    return false;
}

/* Copies the entries into a larger table, which it returns. */
static inline void *hash_move(const void *entries, size_t entry_bytes, size_t capacity, void *larger,
                              size_t larger_capacity)
{
    /* A fresh page that is read before it is written faults twice. */
    memset(larger, 0, larger_capacity * entry_bytes);
    for (size_t i = 0; i < capacity; i++) {
        const hash_entry *entry = (const hash_entry *)((const char *)entries + i * entry_bytes);
        if (entry->number)
            memcpy(hash_probe(larger, entry_bytes, larger_capacity, entry->hash, hash_matches_nothing, NULL), entry,
                   entry_bytes);
    }
    return larger;
}

#endif
