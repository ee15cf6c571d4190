/* The instructions that a vector nest spends on one tile, priced by the cycle model. */
#ifndef PTOC_PASSES_ANALYSIS_COST_TILE_COST_H
#define PTOC_PASSES_ANALYSIS_COST_TILE_COST_H

#include "passes/analysis/access.h"
#include "passes/analysis/cost/tiles.h"

/* A tile, and what has been spent so far. Each instruction counts `times` times. */
typedef struct {
    const ptoc_chip *chip;
    geometry g;
    int64_t rows, columns; /* that are valid */
    bool is_full;          /* the columns are known to be all that it declares */
    double times;
    ptoc_dtype dtype;  /* of the node or the store in hand */
    double band_share; /* of a band's rows that are no padding */
    double vector, issue, load, store;
} tile_pricer;

/* A load or a store, in a given layout. */
typedef struct {
    access_kind kind;
    access_span span;   /* of a picked one */
    double table_bytes; /* that a gather on chip reads for each tile, and in how many pieces */
    double table_pieces;
    bool has_adjacent_rows;
    access_halo halo; /* of a load */
} access_plan;

/* What one tile moves to or from global memory. */
typedef struct {
    double bytes, bursts;
} moved_tile;

/* Whether the node is a number that instructions take directly, rather than a tile. */
bool is_number(geometry g, const ptoc_node *each);
/* Of all but loads. A reduction is priced as if the tile held all of its axes. `shape` is that of the reduction axes.
 */
void price_node(tile_pricer *p, const ptoc_node *each, tile_shape reduced, bool is_masked);
/* A reduction's running value: its start, and one addition to it. */
void price_fill(tile_pricer *p, tile_shape shape);
void price_accumulation(tile_pricer *p, const ptoc_node *reduction);
moved_tile price_load(tile_pricer *p, const ptoc_node *load, const access_plan *plan, bool is_only_copied);
moved_tile price_store(tile_pricer *p, const ptoc_store *store, tile_shape shape, const access_plan *plan,
                       bool is_copy);

#endif
