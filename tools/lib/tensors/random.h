/* Random numbers that are the same on every machine: SplitMix64. */
#ifndef PTOC_TOOLS_RANDOM_H
#define PTOC_TOOLS_RANDOM_H

#include <stdint.h>

typedef struct {
    uint64_t state;
} random_stream;

static inline uint64_t scramble(uint64_t bits)
{
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

static inline uint64_t random_bits(random_stream *stream)
{
    return scramble(stream->state += 0x9e3779b97f4a7c15);
}

/* From 0 up to the limit, which is positive and excluded. */
static inline int64_t random_below(random_stream *stream, int64_t limit)
{
    return (int64_t)(random_bits(stream) % (uint64_t)limit);
}

/* From 0 up to 1, which is excluded. */
static inline double random_fraction(random_stream *stream)
{
    return (double)(random_bits(stream) >> 11) * 0x1p-53;
}

#endif
