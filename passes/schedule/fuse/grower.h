/* What the two ways of growing a region share. */
#ifndef PTOC_PASSES_SCHEDULE_FUSE_GROWER_H
#define PTOC_PASSES_SCHEDULE_FUSE_GROWER_H

#include "passes/schedule/fuse/region.h"

enum {
    MAX_MEMBERS = 200,
    LONGEST_GAP = 400,      /* ops between two members; it keeps the search linear */
    WIDEST_UNCUT = 1 << 16, /* elements of a value, leaving out its axes with roles */
};

typedef struct {
    region *r;
    ptoc_context *scratch; /* for the next two */
    ptoc_map downstream;   /* values outside the region that depend on it */
    ptoc_map demands;
    int matmuls, member_count;
    int demands_behind; /* on ops that the backward walk has yet to reach */
} grower;

bool ptoc_can_be_member(const grower *g, const member *m);
void ptoc_add_member(grower *g, member m);
/* For an op that does not join: notes whether it depends on the region. */
void ptoc_pass_over(grower *g, const ptoc_op *op);
/* Lists the members from `first` up to `end`, and finds those that something outside uses. */
void ptoc_list_members(region *r, const ptoc_op *first, const ptoc_op *end);

#endif
