/* How a load or a store of a vector nest is made, given the tile's axes. */
#ifndef PTOC_PASSES_ANALYSIS_ACCESS_H
#define PTOC_PASSES_ANALYSIS_ACCESS_H

#include "ir/loop/query.h"

/* Past this step, moving elements one to a burst is no slower than moving what lies between them too. */
enum { LONGEST_PICKED_STEP = 16 };

typedef enum {
    ACCESS_DIRECT,
    ACCESS_TRANSPOSED,  /* moved with the tile's axes exchanged; a strided vector is a case of this */
    ACCESS_PICKED,      /* columns a short step apart: their span is moved whole, and sorted out on chip */
    ACCESS_ROW_LOOKUP,  /* a transfer for each row, whose address depends on a tensor */
    ACCESS_TILE_LOOKUP, /* the table is read in pieces, and gathered from on chip */
    ACCESS_IMPOSSIBLE,
} access_kind;

/* The picked loads, or the picked stores, that interleave and so share one transfer. Stores leave no gap. */
typedef struct {
    int step, members;
    int position, width; /* within a step: of the one asked about, and from the first to the last */
    int leader;          /* the first, among the nodes or the stores */
} access_span;

/* The loads that lie a few rows below each other, as those of a window do, and so share one taller tile. */
typedef struct {
    const ptoc_node *top;
    int members;
    int row, extra_rows; /* below the top: of the one asked about, and of the lowest */
} access_halo;

/* `load` is NULL for a store. */
access_kind access_of(const ptoc_nest *n, ptoc_address at, const ptoc_node *load, int row, int column);
access_kind access_of_store(const ptoc_nest *n, const ptoc_store *store, int row, int column);
/* Whether the scalar unit takes the indices of a load, or with NULL those of a store, straight from an input. That
 * spares it the wait for a tile of them. */
bool are_read_one_by_one(const ptoc_nest *n, const ptoc_node *ids, const ptoc_node *load, int row, int column);
access_span span_of(const ptoc_nest *n, ptoc_address at, const ptoc_node *load, int column);
access_halo halo_of(const ptoc_nest *n, const ptoc_node *load, int row, int column);
bool can_load_as_number(const ptoc_node *each); /* by the scalar unit */
/* False unless it is a constant. */
bool constant_distance(ptoc_address from, ptoc_address to, int64_t *distance);
/* Whether a paged load stays within one page while only these axes change. */
bool stays_in_page(const ptoc_nest *n, const ptoc_node *load, ptoc_axes axes);
extent lookup_stride(const ptoc_node *load);
/* How many of the indices that a lookup can take are read at once, or 0 if its table cannot be read so. */
int table_piece(const ptoc_nest *n, const ptoc_node *load, int row, int column);

/* The rows of a tile that each band takes, with its padding; 0 in a nest without bands. */
int band_rows_of(const ptoc_nest *n);
bool can_have_bands(const ptoc_nest *n); /* along the axes that it names */

#endif
