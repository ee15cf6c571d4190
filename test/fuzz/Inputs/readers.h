#ifndef PTOC_TEST_FUZZ_READERS_H
#define PTOC_TEST_FUZZ_READERS_H

#include <stddef.h>
#include <stdint.h>

/* Gives the bytes to the reader that PTOC_READER names. It may refuse them, but not in silence. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#endif
