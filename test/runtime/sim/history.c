// The overlap of two strided footprints is exact: it agrees with a comparison byte by byte. So does the search
// of a page that has had many accesses.
// RUN: sim-history
#include "runtime/sim/check/history.h"

#include "internal/hash_table.h"

#include <stdio.h>

static bool holds(sim_footprint footprint, int64_t byte)
{
    int64_t offset = byte - footprint.start;
    return offset >= 0 && offset / footprint.stride < footprint.rows && offset % footprint.stride < footprint.bytes;
}

static int64_t below(uint64_t *state, int64_t limit)
{
    *state = hash_mix(0, *state + 1);
    return (int64_t)(*state % (uint64_t)limit);
}

static sim_footprint draw(uint64_t *state)
{
    sim_footprint footprint = {.start = below(state, 40), .stride = 1 + below(state, 12)};
    footprint.bytes = 1 + below(state, footprint.stride);
    footprint.rows = 1 + below(state, 6);
    return footprint;
}

/* Pages of four bytes make the index work hard. */
static bool races(sim_footprint a, sim_footprint b)
{
    sim_history history = {.page_shift = 2};
    sim_remember(&history, &(sim_access){a, .core = 0, .epoch = 1, .mode = SIM_WRITE});
    static const sim_clock beginning;
    sim_knowledge nothing = {.clock = &beginning};
    bool found = sim_find_race(&history, &(sim_access){b, .core = 1, .epoch = 1, .mode = SIM_READ}, nothing);
    sim_forget(&history);
    return found;
}

/* Each write comes from a core of its own, so it races exactly when one of its bytes has been written. */
static bool is_right_when_crowded(uint64_t *state, int page_shift)
{
    enum { BYTES = 4096, WRITES = 300 };
    bool is_written[BYTES] = {0}, is_right = true;
    sim_history history = {.page_shift = page_shift};
    static const sim_clock beginning;
    for (int core = 0; core < WRITES; core++) {
        sim_footprint at = {below(state, BYTES - 512), 1 + below(state, core % 50 ? 3 : 150), 1 + below(state, 3)};
        at.stride = at.bytes + below(state, 20);
        bool overlaps = false;
        for (int64_t byte = at.start; byte < sim_footprint_end(at); byte++) {
            overlaps |= holds(at, byte) && is_written[byte];
            is_written[byte] |= holds(at, byte);
        }
        const sim_access write = {at, .core = core, .epoch = 1, .mode = SIM_WRITE};
        is_right &= (sim_find_race(&history, &write, (sim_knowledge){.clock = &beginning}) != NULL) == overlaps;
        sim_remember(&history, &write);
    }
    sim_forget(&history);
    return is_right;
}

int main(void)
{
    uint64_t state = 0;
    for (int trial = 0; trial < 400; trial++) {
        if (!is_right_when_crowded(&state, 9 + trial % 4)) {
            fprintf(stderr, "crowded trial %d is wrong\n", trial);
            return 1;
        }
    }
    for (int trial = 0; trial < 100000; trial++) {
        sim_footprint a = draw(&state), b = draw(&state);
        int64_t first = -1;
        for (int64_t byte = sim_footprint_end(a); byte >= 0; byte--)
            first = holds(a, byte) && holds(b, byte) ? byte : first;
        if (sim_first_overlap(a, b) != first || races(a, b) != (first >= 0)) {
            fprintf(stderr, "trial %d is wrong\n", trial);
            return 1;
        }
    }
    return 0;
}
