/* What the parts of the `fuse` pass share.
 *
 * A region is a set of ops around a matmul that can be computed a block of rows at a time. It becomes one loop
 * over those blocks, whose iterations are independent. One more axis, the inner axis, may be taken a tile at a time by
 * an inner loop. The lowering then runs the matmuls and the vector work of each iteration side by side, and nothing
 * between them is stored whole. Vector work alone makes a region too, where it would otherwise take several launches.
 */
#ifndef PTOC_PASSES_SCHEDULE_FUSE_REGION_H
#define PTOC_PASSES_SCHEDULE_FUSE_REGION_H

#include "passes/analysis/graph_query.h"
#include "passes/analysis/largest_point.h"
#include "passes/analysis/loop_work.h"
#include "passes/graph/roles.h"
#include "ptoc/pass.h"

/* Each batch axis has a role of its own, and an iteration takes one index of it. */
enum { INNER = 1, ROWS, FIRST_BATCH };

typedef enum { TIMES, OVER, OFFSET } factor_kind;

/* A value that is the same along the inner axis, and is applied only after the inner loop. */
typedef struct {
    factor_kind kind;
    ptoc_value *value;
    ptoc_roles roles;
} late_factor;

/* A reduction or a matmul over the inner axis. Each tile gives a partial result, and those are merged. */
typedef struct online_reduction {
    ptoc_op_kind kind;
    ptoc_op *op;         /* NULL for a maximum that only serves as a reference */
    ptoc_value *operand; /* the one that has the factors */
    ptoc_roles operand_roles, roles;
    unsigned axes; /* of the operand, that are reduced */
    int inner_loop;
    /* Where the operand has a factor exp(rate * (x - offsets)), partial results are relative to a maximum of x. */
    const struct online_reduction *reference;
    double rate;
    PTOC_ARRAY(late_factor) factors;
    int late_level; /* values of this level are factors, or have some; 0 if the operand is taken as it is */
    int index;
} online_reduction;

/* Views and seams are not members: they go with whatever they show. */
typedef struct {
    ptoc_op *op;
    ptoc_roles roles;
    int reduced_axis; /* the inner axis of the first operand, where the op reduces it; else PTOC_NO_AXIS */
    int level;        /* how many inner loops must end before it is known */
    online_reduction *online;
    bool is_output; /* something outside uses it */
    int result;     /* of the op; each is a member of its own */
} member;

static inline ptoc_value *value_of(const member *m)
{
    return &m->op->results[m->result];
}

/* How far a region grows from its seed. */
typedef struct {
    bool is_transposed; /* the seed's columns are cut into blocks, and its rows are the inner axis */
    bool tiles_inner_axis;
    bool takes_prologue; /* what is computed once for each block, before the inner loop */
    int max_matmuls;     /* after the seed */
    bool recomputes;     /* what other ops need along the inner axis is not stored: they keep their own copy of it */
    int batch_axes;      /* of a region with no matmul: how many axes come before its rows */
    /* The inner axis is the seed's K, so that an operand is decoded in small tiles. The rows are that operand's, and
     * the other side of the result is a batch axis. */
    bool tiles_depth;
} region_form;

/* As a schedule names it. */
static inline int ptoc_form_number(region_form form)
{
    return form.tiles_inner_axis | form.takes_prologue << 1 | form.is_transposed << 2 |
           (form.max_matmuls + form.batch_axes) << 3 | form.recomputes << 6 | form.tiles_depth << 7;
}

typedef struct {
    ptoc_module *module;
    const ptoc_chip *chip;
    region_form form;
    ptoc_op *seed;
    const ptoc_extent *lengths[PTOC_MAX_ROLES]; /* NULL for a role that is not used */
    PTOC_ARRAY(member *) members;               /* in the graph's order */
    ptoc_map member_of;
    const ptoc_op *obstacle; /* the first user of a member that could not join */
    bool was_cut_short;      /* by `max_matmuls` */
    PTOC_ARRAY(online_reduction *) reductions;
    int inner_loops;
    const ptoc_extent *peers; /* the iterations of the parallel loop that it is in, over the dims; or NULL */
} region;

/* An integer that masks read from a tensor, once for each iteration. */
typedef struct {
    ptoc_value *value;
    ptoc_roles roles;
    const ptoc_symbol *symbol;
} scalar_read;

/* How a region is cut. */
typedef struct {
    int64_t max_rows, tile;
    int64_t batch_step; /* how many indices of the innermost batch axis an iteration takes */
    bool splits;        /* the inner axis is shared among the groups too, */
    int64_t rounds;     /* in about as many shares as give each group this many; or shares of K, of this many tiles */
} tile_sizes;

typedef struct {
    const ptoc_symbol *symbol;
    const ptoc_extent *value;
} definition;

typedef struct {
    tile_sizes sizes;
    const ptoc_extent *batch, *block_rows, *blocks, *shares, *share_length, *iterations; /* over the dims */
    const ptoc_symbol *iteration;
    PTOC_ARRAY(definition) definitions; /* of an iteration's symbols, in order */
    ptoc_box box;                       /* of an iteration, over those symbols */
    const ptoc_extent *share;
    const ptoc_extent *first, *end; /* of what the masks leave of the inner axis; NULL for no bound */
    PTOC_ARRAY(scalar_read) reads;
    int64_t row_unit, inner_unit; /* blocks and tiles start at multiples of these */
    int64_t longest_span;         /* of the inner axis, that an iteration covers */
} tiling;

/* region.c */
enum { USUAL_BLOCK_ROWS = 128, SHORTEST_SIDE = 16 };
/* The region around `seed`, within the stages from `first` through `last`. NULL where the form does not apply. */
region *ptoc_grow_region(ptoc_module *module, const ptoc_chip *chip, ptoc_op *seed, region_form form,
                         const ptoc_op *first, const ptoc_op *last);
/* vector_region.c: the same around a sort, a reduction or a gather. It has no matmul, and would be several launches. */
region *ptoc_grow_vector_region(ptoc_module *module, const ptoc_chip *chip, ptoc_op *seed, region_form form,
                                const ptoc_op *first, const ptoc_op *last);
static inline bool has_matmuls(const region *r)
{
    return ptoc_is_product(r->seed);
}
/* The role of the result's other side, in a form that tiles K. */
static inline int side_role(const region *r)
{
    return r->form.tiles_depth ? FIRST_BATCH + ptoc_result(r->seed)->type->rank - 2 : PTOC_NO_ROLE;
}

static inline bool has_side(const region *r)
{
    return r->form.tiles_depth && r->lengths[side_role(r)];
}

/* The same region among copies of its ops. Its reductions are not planned yet. */
region *ptoc_copy_region(const region *model, ptoc_module *module, const ptoc_mapping *copies);
bool ptoc_is_transparent(const ptoc_op *op);
/* The member that the value is, or shows through views and seams; else NULL. */
member *ptoc_member_under(const region *r, const ptoc_value *value);
ptoc_roles ptoc_roles_in_operand(const member *m, int operand);

static inline bool has_inner_axis(ptoc_roles roles)
{
    return ptoc_axis_with_role(roles, INNER) != PTOC_NO_AXIS;
}

/* online.c */
void ptoc_plan_reductions(region *r);
int ptoc_level_of(const region *r, const ptoc_value *value);
ptoc_value *ptoc_without_seams(ptoc_value *value);

/* masks.c: sets `first`, `end` and `reads`. */
void ptoc_bound_inner_loop(const region *r, tiling *c);

/* additive_masks.c */
void ptoc_select_additive_masks(ptoc_module *module, ptoc_block *block);

/* seams.c */
bool ptoc_is_vector_work(const ptoc_op *op);
bool ptoc_can_dissolve(const ptoc_op *seam);
void ptoc_dissolve_seams(ptoc_block *block);

/* units.c: cuts of the role's axis should lie at multiples of this. It divides `longest`, a power of two. */
int64_t ptoc_unit_of_cuts(const region *r, int role, int64_t longest);

/* tiling.c */
static inline int64_t share_alignment(const tiling *c)
{
    return c->sizes.tile < USUAL_BLOCK_ROWS ? c->sizes.tile : USUAL_BLOCK_ROWS;
}
int ptoc_innermost_batch_role(const region *r);
bool ptoc_can_split(const region *r);
/* How many neighbouring items of the batch share the seed's right operand, as grouped heads do. */
int64_t ptoc_stackable_items(const region *r);
tiling *ptoc_tile_region(const region *r, tile_sizes sizes);

static inline bool needs_inner_loop(const region *r, const tiling *c)
{
    return c->longest_span > c->sizes.tile || (c->sizes.splits && r->reductions.count && !r->form.tiles_depth) ||
           (r->lengths[INNER] && ptoc_may_be_zero(r->lengths[INNER]));
}

/* tiles.c: the ops that compute a tile of a member. */
typedef struct scope {
    const region *r;
    ptoc_builder b;
    ptoc_box box;
    struct scope *outer; /* of an inner loop: it holds what is the same along the inner axis */
    ptoc_value **states; /* by online reduction: what its inner loop gave, once that has ended */
    ptoc_map tiles;
} scope;
ptoc_value *ptoc_tile_of(scope *s, ptoc_value *value, ptoc_roles roles);
ptoc_value *ptoc_first_state(scope *s, const online_reduction *each);
/* These two need `partials` and `merged` set for the earlier online reductions of the inner loop. */
ptoc_value *ptoc_partial_of(scope *s, const online_reduction *each, ptoc_value *const *partials);
ptoc_value *ptoc_merged_state(ptoc_builder *b, const online_reduction *each, ptoc_value *const *states,
                              ptoc_value *const *partials, ptoc_value *const *merged);
/* The same for states that lie along a new first axis, which stays with length 1. */
ptoc_value *ptoc_merged_shares(ptoc_builder *b, const online_reduction *each, ptoc_value *const *shares,
                               ptoc_value *const *merged);

/* build.c: replaces the members by a loop, which it returns. They must all be in one stage. */
ptoc_op *ptoc_build_region(const region *r, const tiling *c);
/* Whether the op, or one in its body, uses a value whose id is in the set. */
bool ptoc_uses_any(const ptoc_op *op, const ptoc_map *values);
/* After the ops from `first` through `last` have been replaced: erases those that are unused, and moves those that use
 * the `results`, a set of ids, to the cursor. */
void ptoc_clear_up(ptoc_builder *b, const ptoc_op *first, const ptoc_op *last, ptoc_map *results);

#endif
