/* Writing a vector nest as instructions: what the files of this folder share. */
#ifndef PTOC_PASSES_LOWER_WRITER_H
#define PTOC_PASSES_LOWER_WRITER_H

#include "passes/analysis/access.h"
#include "passes/analysis/vector_limits.h"
#include "passes/loop/nest/nest.h"
#include "passes/lower/vector/vector.h"

/* A value on chip: a tile, or a number that an instruction takes directly. */
typedef struct {
    ptoc_tile tile;
    tile_shape shape;
    bool is_number;
    ptoc_argument number;
    bool is_spent; /* nothing will read it again, so a result may take its place */
} held;

/* How often a node is computed. */
typedef enum { ONCE, PER_ITEM, PER_INNER_TILE } frequency;

typedef struct {
    held value;
    bool is_held, is_kept;
    frequency computed;
    int uses;         /* that are still to come in the current batch */
    bool is_stored;   /* as it is, so it gets a buffer that can be stored from */
    bool is_borrowed; /* it is read where it lies, in a resident buffer */
    held running;     /* a reduction's or a scan's state during a reduction loop */
    ptoc_tile banked; /* of a long sum: what has been moved out of `running` */
    ptoc_tile span;   /* what a span's leader read, while `has_span` */
    bool has_span;
    frequency span_read;
    ptoc_tile halo; /* the taller tile of a halo's top, while `has_halo` */
    bool has_halo;
    frequency halo_read;
    ptoc_loop_buffer
        *partials; /* a reduction's results, share by share, when the reduction axes are split among cores */
} node_state;

typedef struct {
    tiler *t;
    const ptoc_nest *n;
    ptoc_emitter *e;
    geometry g;
    ptoc_axes looped; /* the axes that one tile does not cover */
    extent valid_rows, valid_columns;
    extent valid_bands, band_length; /* of a tile with bands; `valid_rows` then counts their padding too */
    frequency frequency;
    node_state *states;
    held ramps[2];            /* 0, 1, 2, ... in i32 and in f32 */
    ptoc_tile *interleavings; /* by store, for a span's leader: where each of the span's elements comes from */
    bool reads_once;
    bool is_in_place;             /* what it loads, no other iteration of a loop around it stores */
    extent first_partial, shares; /* the item's, in a split nest */
    extent promised_run;          /* in which the simulator checks that the indices of stores are unique; or NULL */
} writer;

/* What a new tile is for. */
typedef struct {
    const char *name;
    ptoc_dtype dtype;
    int slots; /* above 1, the result must have a buffer of its own */
} purpose;

/* tiles.c */
tile_shape shape_of(const writer *w, ptoc_axes axes);
ptoc_tile claim_tile(writer *w, purpose use, int rows, int columns, extent valid_rows, extent valid_columns);
held claim_shape(writer *w, purpose use, tile_shape shape);
held number(ptoc_argument value);
ptoc_tile whole_tile(ptoc_tile tile);
ptoc_tile flat_tile(ptoc_tile tile);
ptoc_tile tile_part(ptoc_tile tile, extent row, int column, int rows, extent valid_rows, extent valid_columns);
ptoc_tile columns_of(ptoc_tile tile, extent first, extent count);
ptoc_tile as_column(ptoc_tile vector);
void fill_tile(writer *w, ptoc_tile tile, ptoc_argument value);
void copy_tile(writer *w, ptoc_tile to, ptoc_tile from);
void convert_tile(writer *w, ptoc_tile to, ptoc_tile from, ptoc_rounding rounding);
void emit_binary(writer *w, ptoc_opcode opcode, ptoc_tile to, ptoc_tile a, ptoc_tile b);
/* `to[i] = from[positions[i]]`, all taken as flat. */
void gather_tile(writer *w, ptoc_tile to, ptoc_tile from, ptoc_tile positions);
void write_iota(writer *w, ptoc_tile row); /* 0, 1, 2 and so on */
/* 0, 1, 2, ... through all the rows of a tile like this one. */
ptoc_tile ramp_like(const writer *w, ptoc_tile like, ptoc_dtype dtype);
ptoc_tile transposed_tile(writer *w, purpose use, ptoc_tile from);

/* ops.c */
held broadcast(writer *w, purpose use, held a, tile_shape shape);
held combine(writer *w, purpose use, ptoc_opcode opcode, held a, held b);
held with_integer(writer *w, purpose use, ptoc_opcode opcode, held a, extent value);
held scaled_ramp(writer *w, purpose use, tile_shape shape, extent stride);
held index_tile(writer *w, purpose use, extent index);
/* `operands` are as for NODE_SELECT, and `dtype` is that of the first two. */
void emit_select(writer *w, ptoc_comparison comparison, ptoc_dtype dtype, held result, const held *operands);
held compute_node(writer *w, const ptoc_node *each, purpose use);

/* masks.c */
held select_by_corners(writer *w, const ptoc_node *select, purpose use, held x, held y);

/* values.c */
frequency frequency_of(const writer *w, const ptoc_node *each);
/* Computes the node if it is not held, and counts one of its uses. */
held take(writer *w, const ptoc_node *each);
void hold(writer *w, const ptoc_node *each, held value);
void forget(writer *w, frequency from);
typedef PTOC_ARRAY(const ptoc_node *) node_list;
/* Makes the loads of this tensor that the batch still needs, before a store writes over it. */
void load_before_writing(writer *w, const ptoc_store *store);
/* Starts a batch in which each of the nodes will be taken once. */
void count_uses(writer *w, const node_list *targets);
/* An instruction on a small tile takes less time than its result does to arrive. So such a batch is computed level by
 * level, and independent instructions share a barrier. */
void compute_breadth_first(writer *w);
/* Computes and keeps the parts of the nodes that are no more frequent than the current position. */
void hoist(writer *w, const node_list *targets);

/* memory.c */
/* A tile as it lies in memory. */
typedef struct {
    ptoc_window window;
    int rows, columns; /* declared, for a compute type */
} transfer;

ptoc_window window_of_access(writer *w, ptoc_address at);
transfer direct_transfer(writer *w, ptoc_address at, tile_shape shape);
transfer transposed_transfer(writer *w, ptoc_address at, tile_shape shape);
ptoc_tile claim_staging(writer *w, const transfer *of);
/* From global memory. The window counts the elements of the buffer, and starts with a byte. */
void load_from_memory(writer *w, const ptoc_node *load, ptoc_tile tile, ptoc_window window);
ptoc_tile load_transfer(writer *w, const ptoc_node *load, const transfer *of);
/* `columns` is what the result declares, whatever the padding of the source. `load` is NULL for plain integers. */
ptoc_tile widened(writer *w, const ptoc_node *load, purpose use, ptoc_tile from, int columns);
held turned_back(writer *w, const ptoc_node *load, purpose use, ptoc_tile staging, const transfer *of,
                 tile_shape shape);
/* How long a ramp the access needs. */
int ramp_for(const writer *w, ptoc_address at, const ptoc_node *load);
void prepare_store(writer *w, const ptoc_store *store);
/* The reduction loop in which the store is made, if it runs along the reduction axes. */
int level_of_store(const writer *w, const ptoc_store *store);
held load_node_tile(writer *w, const ptoc_node *load, purpose use);
void store_tile(writer *w, ptoc_tile tile, ptoc_window window); /* to global memory */
void write_store(writer *w, const ptoc_store *store);

/* lookup.c */
/* `load` is NULL for the index of a store. Gives a number where the scalar unit reads them from memory itself. */
held take_ids(writer *w, const ptoc_node *node, const ptoc_node *load);
/* Stores each row where its index says. `window` is that of all rows, with the index at 0. */
void store_at_ids(writer *w, const ptoc_store *store, ptoc_tile tile, ptoc_window window, held ids);
/* The rows that the ids name, in the table's type. */
ptoc_tile stage_rows(writer *w, const ptoc_node *load, held ids);
held load_row_by_row(writer *w, const ptoc_node *load, purpose use, held ids);
held load_and_gather(writer *w, const ptoc_node *load, purpose use, held ids);
/* Makes the index at `position` a part of the load's address. */
void bind_lookup(writer *w, const ptoc_node *load, held ids, extent position);

/* reduce.c */
held reduce_tile(writer *w, purpose use, ptoc_opcode opcode, held a, tile_shape over);
tile_shape inner_shape(const writer *w);
/* `share` is NULL unless the nest is split. */
void begin_running(writer *w, const ptoc_node *each, extent share, int64_t max_tiles);
void accumulate(writer *w, const ptoc_node *reduction);
/* At the end of each tile of a reduction loop, which `piece` counts. */
void bank_running_sum(writer *w, const ptoc_node *each, extent piece);
held finish_reduction(writer *w, const ptoc_node *reduction);
/* The running value, cut to the current tile. */
held running_now(writer *w, const ptoc_node *each);
void store_partial(writer *w, const ptoc_node *reduction, held value, extent share);
/* Of the shares below `limit`. */
held merge_partials(writer *w, const ptoc_node *reduction, purpose use, extent limit);

/* online.c */
/* The nest with the same nodes, but with the sums marked that can share the reduction loop of a maximum. */
const ptoc_nest *with_online_sums(ptoc_context *context, const ptoc_nest *n);
/* NULL unless the node is such a sum. */
static inline const ptoc_node *maximum_of_sum(const ptoc_node *each)
{
    return each->is.kind == PTOC_NODE_REDUCE ? each->is.operands[1] : NULL;
}
/* Whether it is such a sum or its maximum. Those reduce each tile, and keep only a running value for each row. */
bool is_online(const writer *w, const ptoc_node *reduction);
/* Until its reduction loop ends, the maximum's node stands for the maximum so far. */
void begin_online_maximum(writer *w, const ptoc_node *maximum);
void rescale_online_sums(writer *w, const ptoc_node *maximum);
/* Makes a sum over a part of the row, with the maximum of that part, relative to the whole row's. */
void rebase_online_sum(writer *w, const ptoc_node *sum, ptoc_tile partial, held its_maximum, held maximum);

/* scan.c */
held scan_tile(writer *w, const ptoc_node *scan, purpose use);

/* loops.c */
enum { NOT_SPLIT = -1 };
int phases_of(const ptoc_nest *n);
/* `partials`, by node, and `phase` are for a nest whose reduction axes are split among cores: a launch for each
 * reduction loop. */
void write_loops(tiler *t, ptoc_emitter *e, const ptoc_nest *n, geometry g, const team *cores,
                 ptoc_loop_buffer *const *partials, int phase);

#endif
