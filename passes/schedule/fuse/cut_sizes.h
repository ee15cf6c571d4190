/* The sizes in which a region may be cut, and how a schedule sets them. */
#ifndef PTOC_PASSES_SCHEDULE_FUSE_CUT_SIZES_H
#define PTOC_PASSES_SCHEDULE_FUSE_CUT_SIZES_H

#include "passes/schedule/fuse/choose.h"

enum {
    FIRST_TILE = 512,
    SHORTEST_TILE = 128,
    LONGEST_TILE = 2048,
    LONGEST_BATCH_STEP = 8,
    LONGEST_SIDE = 512,
    MOST_ROUNDS = 8,
    STACKED_ROWS = 16,
    MOST_STACKS = 2 /* with more, a ragged batch has too few items to deal evenly */
};

/* The powers of two that one size can take. */
typedef struct {
    int64_t min, max;
} size_limits;

bool can_step_batch(const region *r);
/* Whether the items of an iteration are rows of an image, which the cube takes side by side. */
bool joins_items(const region *r);
int64_t longest_batch_step(const region *r);
bool can_stack(const region *r);
bool has_stacks(const region *r, int64_t stacks);
size_limits heights_of(const region *r, int64_t batch_step);
size_limits tiles_of(const region *r);
int64_t longest_tile(const region *r);
int64_t first_vector_rows(const region *r);
void report_sizes(const fusion *f, ptoc_schedule *schedule, const char *name);
tile_sizes choose_sizes(const region *r, ptoc_schedule *schedule, const char *name, tile_sizes sizes);

#endif
