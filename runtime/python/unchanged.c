/* Tells the Python package whether any of the memory that describes a model has changed. See its _snapshot.py. */
#include <stdbool.h>
#include <stdint.h>

bool ptoc_is_unchanged(const uintptr_t *record);

/* A record is an address, a count, and that many words as they were there. A null address ends the records.
 * Nothing after the first difference is read, since it may be memory that the change has freed. */
bool ptoc_is_unchanged(const uintptr_t *record)
{
    for (; record[0]; record += 2 + record[1]) {
        const uintptr_t *now = (const uintptr_t *)record[0]; /* NOLINT(performance-no-int-to-ptr) */
        uintptr_t difference = 0;
        for (uintptr_t i = 0; i < record[1]; i++)
            difference |= now[i] ^ record[2 + i];
        if (difference)
            return false;
    }
    return true;
}
