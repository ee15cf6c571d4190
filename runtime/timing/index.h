/* A hash index over the records of an array, which begin with their key. */
#ifndef PTOC_TIMING_INDEX_H
#define PTOC_TIMING_INDEX_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Set the two sizes and zero the rest. Free `places` at the end. */
typedef struct {
    size_t key_bytes, record_bytes;
    struct hash_entry *places; /* each has a record's number plus one */
    size_t capacity;
} record_index;

/* The record's number, or -1. */
int64_t ptoc_find_record(const record_index *index, const void *records, const void *key);

/* Adds the last of `count` records. False when out of memory. */
bool ptoc_index_last_record(record_index *index, const void *records, size_t count);

#endif
