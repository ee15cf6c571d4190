/* What Debian's LLVM takes from glibc 2.36, and 2.28 lacks. */
#include <stdint.h>
#include <stdlib.h>
#include <sys/random.h>

/* NOLINTNEXTLINE(bugprone-reserved-identifier): zero is always safe, as reference counts are then atomic */
char __libc_single_threaded;

uint32_t arc4random(void)
{
    uint32_t number = 0;
    if (getrandom(&number, sizeof number, 0) != sizeof number)
        abort();
    return number;
}

struct heap_statistics {
    size_t fields[10];
};

/* Only LLVM's timers ask, for a column of their report. */
struct heap_statistics mallinfo2(void)
{
    return (struct heap_statistics){0};
}
