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
    SHORTEST_PIECE = 256,                  /* of the columns that a core gets, for the sake of the transfers */
    SCANNED_ALIGNMENT = FRACTAL * FRACTAL, /* of the columns, where a scan runs along them */
    SORTED_AT_ONCE = 32,                   /* keys, by TSORT32 */
    MERGED_AT_ONCE = 4,                    /* lists, by TMRGSORT */
    FEWEST_SHARES = 4,                     /* of a reduction that is split among cores */
};

/* Whether the node is a select whose condition is the sign of an index, so that a tile's corners tell if it matters. */
static inline bool compares_corners(const ptoc_node *each)
{
    ptoc_node *const *operands = each->is.operands;
    return each->is.kind == PTOC_NODE_SELECT && each->is.comparison != PTOC_CMP_EQ &&
           operands[0]->is.kind == PTOC_NODE_INDEX && operands[1]->is.kind == PTOC_NODE_CONSTANT &&
           operands[1]->is.constant == 0;
}

/* The most keys that are sorted in UB at once. */
static inline int longest_sorted_run(const ptoc_chip *chip)
{
    enum { BYTES_PER_KEY = 44 }; /* of UB, for the widest types */
    int run = SORTED_AT_ONCE * MERGED_AT_ONCE;
    while (2 * run * BYTES_PER_KEY <= ptoc_usable_bytes(chip, PTOC_UB))
        run *= 2;
    return run;
}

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
