/* What the parts of the `fuse` pass share.
 *
 * A region is a set of ops around a matrix product that can be computed a block of rows at a time. It becomes one loop
 * over those blocks, whose turns are independent. One more axis may be swept a tile at a time by an inner loop. The
 * tiler then runs the products and the vector work of each turn side by side, and nothing between them is stored
 * whole. */
#ifndef PTOC_PASSES_SCHEDULE_FUSE_REGION_H
#define PTOC_PASSES_SCHEDULE_FUSE_REGION_H

#include "passes/analysis/graph_query.h"
#include "passes/analysis/largest_point.h"
#include "passes/schedule/fuse/roles.h"
#include "ptoc/pass.h"

/* Each batch axis has a role of its own, and a turn takes one index of it. */
enum { SWEPT = 1, ROWS, FIRST_BATCH };

typedef enum { TIMES, OVER, OFFSET } factor_kind;

/* A value that is the same along the swept axis, and is applied only after the sweep. */
typedef struct {
    factor_kind kind;
    ptoc_value *value;
    ptoc_roles roles;
} late_factor;

/* A reduction or a product over the swept axis. Each tile gives a partial result, and those are merged. */
typedef struct stream {
    ptoc_op_kind kind;
    ptoc_op *op;         /* NULL for a maximum that only serves as a reference */
    ptoc_value *operand; /* the one that has the factors */
    ptoc_roles operand_roles, roles;
    unsigned axes; /* of the operand, that are reduced */
    int sweep;
    /* Where the operand has a factor exp(rate * (x - offsets)), partial results are relative to a maximum of x. */
    const struct stream *reference;
    double rate;
    PTOC_ARRAY(late_factor) factors;
    int late_level; /* values of this level are factors, or have some; 0 if the operand is taken as it is */
    int index;
} stream;

/* Views and seams are not members: they go with whatever they show. */
typedef struct {
    ptoc_op *op;
    ptoc_roles roles;
    int reduced_axis; /* the swept axis of the first operand, where the op reduces it; else PTOC_NO_AXIS */
    int level;        /* how many sweeps must end before it is known */
    stream *stream;
    bool is_output; /* something outside uses it */
} member;

/* How far a region grows from its seed. */
typedef struct {
    bool is_transposed; /* the seed's columns are cut into blocks, and its rows swept */
    bool sweeps;
    bool takes_prologue; /* what is computed once for each block, before the sweep */
    int most_products;   /* after the seed */
} region_form;

typedef struct {
    ptoc_module *module;
    const ptoc_chip *chip;
    region_form form;
    ptoc_op *seed;
    const ptoc_extent *lengths[PTOC_MOST_ROLES]; /* NULL for a role that is not used */
    PTOC_ARRAY(member *) members;                /* in the graph's order */
    ptoc_map member_of;
    const ptoc_op *obstacle; /* the first user of a member that could not join */
    bool was_cut_short;      /* by `most_products` */
    PTOC_ARRAY(stream *) streams;
    int sweep_count;
} region;

/* An integer that masks read from a tensor, once for each turn. */
typedef struct {
    ptoc_value *value;
    ptoc_roles roles;
    const ptoc_symbol *symbol;
} scalar_read;

/* How a region is cut. */
typedef struct {
    int64_t most_rows, tile;
    int64_t batch_step; /* how many indices of the innermost batch axis a turn takes */
    bool splits;        /* the swept axis is shared among the groups too */
} cut_sizes;

typedef struct {
    const ptoc_symbol *symbol;
    const ptoc_extent *value;
} definition;

typedef struct {
    cut_sizes sizes;
    const ptoc_extent *batch, *block_rows, *blocks, *shares, *share_length, *turns; /* over the dims */
    const ptoc_symbol *turn;
    PTOC_ARRAY(definition) definitions; /* of a turn's symbols, in order */
    ptoc_box box;                       /* of a turn, over those symbols */
    const ptoc_extent *share;
    const ptoc_extent *first, *end; /* of what the masks leave of the swept axis; NULL for no bound */
    PTOC_ARRAY(scalar_read) reads;
    int64_t longest_span; /* that a turn sweeps */
} cutting;

/* region.c */
enum { USUAL_BLOCK_ROWS = 128 };
/* The region around `seed`, within the stages from `first` through `last`. NULL where the form does not apply. */
region *ptoc_grow_region(ptoc_module *module, const ptoc_chip *chip, ptoc_op *seed, region_form form,
                         const ptoc_op *first, const ptoc_op *last);
bool ptoc_is_transparent(const ptoc_op *op);
/* The member that the value is, or shows through views and seams; else NULL. */
member *ptoc_member_under(const region *r, const ptoc_value *value);
ptoc_roles ptoc_roles_in_operand(const member *m, int operand);

static inline bool is_swept(ptoc_roles roles)
{
    return ptoc_axis_with_role(roles, SWEPT) != PTOC_NO_AXIS;
}

/* stream.c */
void ptoc_plan_streams(region *r);
int ptoc_level_of(const region *r, const ptoc_value *value);
ptoc_value *ptoc_without_seams(ptoc_value *value);

/* masks.c: sets `first`, `end` and `reads`. */
void ptoc_bound_sweep(const region *r, cutting *c);

/* additive_masks.c */
void ptoc_select_additive_masks(ptoc_module *module, ptoc_block *block);

/* cutting.c */
bool ptoc_can_split(const region *r);
cutting *ptoc_cut_region(const region *r, cut_sizes sizes);

static inline bool has_inner_loop(const region *r, const cutting *c)
{
    return c->longest_span > c->sizes.tile || (c->sizes.splits && r->streams.count) ||
           (r->lengths[SWEPT] && ptoc_may_be_zero(r->lengths[SWEPT]));
}

/* estimate.c */
/* What the region's work takes as a chain of launches, and as a loop. A loop whose rings would not fit takes forever.
 */
double ptoc_estimate_chain_us(const region *r, ptoc_sweep_point point);
double ptoc_estimate_fused_us(const region *r, const cutting *c, ptoc_sweep_point point);

/* pieces.c: the ops that compute a piece of a member. */
typedef struct scope {
    const region *r;
    ptoc_builder b;
    ptoc_box box;
    struct scope *outer; /* of a sweep: it holds what is the same along the swept axis */
    ptoc_value **states; /* by stream: what its sweep gave, once that has ended */
    ptoc_map pieces;
} scope;
ptoc_value *ptoc_piece_of(scope *s, ptoc_value *value, ptoc_roles roles);
ptoc_value *ptoc_first_state(scope *s, const stream *each);
/* These two need `partials` and `merged` set for the earlier streams of the sweep. */
ptoc_value *ptoc_partial_of(scope *s, const stream *each, ptoc_value *const *partials);
ptoc_value *ptoc_merged_state(ptoc_builder *b, const stream *each, ptoc_value *const *states,
                              ptoc_value *const *partials, ptoc_value *const *merged);
/* The same for states that lie along a new first axis, which stays with length 1. */
ptoc_value *ptoc_merged_shares(ptoc_builder *b, const stream *each, ptoc_value *const *shares,
                               ptoc_value *const *merged);

/* build.c: replaces the members by a loop, which it returns. They must all be in one stage. */
ptoc_op *ptoc_build_region(const region *r, const cutting *c);

#endif
