/* The sizes of a vector nest's tiles, as its schedule, its cost and its lowering all know them. */
#ifndef PTOC_PASSES_ANALYSIS_VECTOR_LIMITS_H
#define PTOC_PASSES_ANALYSIS_VECTOR_LIMITS_H

#include "ir/loop/query.h"

enum {
    PER_BLOCK = PTOC_BLOCK_BYTES / 4, /* elements of a compute type */
    PER_REPEAT = PTOC_REPEAT_BYTES / 4,
    WIDEST_STRIDED = 255 * PER_BLOCK, /* an instruction's step from row to row has 8 bits */
    TALLEST_TILE = 240,               /* a column broadcast counts its rows in 8 bits */
    WIDEST_TILE = 16384,              /* beyond this, nothing is gained */
    WIDEST_WITH_ROWS = 1024,          /* for columns that are cut anyway */
    WIDEST_TRANSPOSED = 128,
    SHORTEST_PIECE = 256, /* of the columns that a core gets, for the sake of the transfers */
    FEWEST_SHARES = 4,    /* of a reduction that is split among cores */
};

/* The fewest columns that are worth the start of another core. */
static inline int64_t columns_worth_a_core(const ptoc_nest *n)
{
    /* Starting a core takes longer than simple work on this many elements. CANN gives a core as many. */
    enum { LIGHT_WORK = 1024 };
    bool is_light = !n->reduction;
    ptoc_foreach (each, &n->nodes)
        is_light = is_light && !(*each)->is.lookup;
    return n->has_scan ? PER_BLOCK : is_light ? LIGHT_WORK : PER_REPEAT;
}

#endif
