/* The sizes of a vector nest's tiles: the largest that fit its share of UB.
 *
 * The lowering and the cost function make the same choices. They differ only in how they learn what a tile needs: the
 * one writes the nest and measures it, and the other counts its live values. */
#ifndef PTOC_PASSES_ANALYSIS_COST_TILES_H
#define PTOC_PASSES_ANALYSIS_COST_TILES_H

#include "passes/analysis/access.h"
#include "passes/analysis/footprint.h"
#include "passes/analysis/loop_facts.h"
#include "passes/analysis/vector_limits.h"

/* The cores that share a task: all of a launch, or those of one group. */
typedef struct {
    extent index, count;
    bool is_group;
    bool is_side_by_side; /* with other tasks of a loop, so that its buffers are held for all of that loop */
    int64_t memory_bytes[PTOC_MEMORY_COUNT]; /* what the task may take of each core's memories */
    /* Tasks that lie side by side have their temporaries in the same bytes of UB. */
    int64_t lent_bytes;     /* of its share, that it must leave to temporaries, its own or the others' */
    int64_t borrowed_bytes; /* beyond its share, that its temporaries may take */
} team;

/* Which of the tile's axes a value varies along. All but a full tile are held as one row. */
typedef enum { UNIFORM, BY_ROW, BY_COLUMN, FULL } tile_shape;

typedef struct {
    int row, column; /* axes, or NO_AXIS */
    int rows, columns;
    bool holds_all_columns;
    int slots;           /* of a buffer that is loaded or stored */
    int band, band_rows; /* where `band_rows` is not 0, each index of the row axis takes that many of the rows */
} geometry;

static inline tile_shape shape_in(geometry g, ptoc_axes axes)
{
    bool by_row = has_axis(axes, g.row) || (g.band_rows && has_axis(axes, g.band));
    return (by_row ? BY_ROW : UNIFORM) | (has_axis(axes, g.column) ? BY_COLUMN : UNIFORM);
}

/* An element of an input that is the same for a whole tile, such as a filter's weight, is read by the scalar unit. */
static inline bool is_loaded_as_number(geometry g, const ptoc_node *each)
{
    return each->axes && g.column != PTOC_NO_AXIS && shape_in(g, each->axes) == UNIFORM && can_load_as_number(each);
}

/* How far a tile reaches along an axis. */
static inline int step_along(geometry g, int axis)
{
    if (g.band_rows && (axis == g.row || axis == g.band))
        return axis == g.row ? g.rows / g.band_rows : g.band_rows;
    return axis == g.row ? g.rows : axis == g.column ? g.columns : 1;
}

/* A tile with bands as the transfers of a value see it: with a band in each row. */
static inline geometry transfer_geometry(geometry g, ptoc_axes axes)
{
    bool is_full = has_axis(axes, g.column);
    return (geometry){
        g.row,  is_full ? g.column : g.band, step_along(g, g.row), g.band_rows * (is_full ? g.columns : 1), true,
        g.slots};
}

static inline ptoc_footprint larger_footprint(ptoc_footprint a, ptoc_footprint b)
{
    return (ptoc_footprint){max64(a.bytes, b.bytes), max64(a.held, b.held)};
}

typedef struct sizer {
    const loop_facts *facts;
    const ptoc_task *task;
    const ptoc_nest *n;
    const team *cores;
    extent columns;         /* the length of the column axis, as well as it is known; NULL without one */
    bool is_split;          /* the cores share the reduction axes */
    bool has_resident_rows; /* a value that stays in UB runs along the rows, so tiles should cut those at blocks */
    ptoc_footprint (*measure)(const struct sizer *s, geometry g);
    void *user;
} sizer;

/* A geometry, for rows up to a length. */
typedef struct {
    geometry g;
    int64_t longest;
} variant;

typedef PTOC_ARRAY(variant) variant_list;

/* tiles.c */
int64_t budget_of(const sizer *s);
/* To hold against the budget, and in proportion to the tile. */
int64_t bytes_needed(const sizer *s, geometry g);
/* In order of their lengths. There is one at least, and the last takes any length that the others do not. */
variant_list variants_of(const sizer *s);

typedef struct {
    ptoc_footprint footprint;
    double tiles;    /* that a core takes, along the tile's two axes */
    bool is_cramped; /* they have too few rows for the library's fast reductions, or to fill a block */
} nest_fit;

nest_fit try_fit(const sizer *s);

/* teams.c: for each task of the loop, the group's vector cores with its share of their UB. */
typedef sizer sizer_maker(const ptoc_task *task, const team *cores, void *user);
team *divide_ub(const loop_facts *facts, const ptoc_task *loop, team group, sizer_maker *make_sizer, void *user);

#endif
