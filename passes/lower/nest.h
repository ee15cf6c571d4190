/* A vector nest: what is computed at each point of an iteration space, as a graph of scalar operations.
 *
 * The space has outer axes, whose points are independent, and inner ones, over which every reduction and scan of the
 * nest runs. On chip a value is f32 or i32: bool is 0 or 1 and i8 a whole number, both in f32. */
#ifndef PTOC_PASSES_LOWER_NEST_H
#define PTOC_PASSES_LOWER_NEST_H

#include "passes/lower/space.h"
#include "passes/tile/footprint.h"

typedef enum {
    NODE_CONSTANT,     /* `constant` */
    NODE_INDEX,        /* `index` */
    NODE_LOAD,         /* `from`. With an operand, `lookup` in the address is its value, an index below `index`. */
    NODE_UNARY,        /* `opcode` */
    NODE_BINARY,       /* `opcode` */
    NODE_ADD_MULTIPLE, /* a + `constant` * b */
    NODE_CONVERT,      /* to `dtype`, with `rounding` */
    NODE_NARROW,       /* rounds to `narrow`, and stays f32 */
    NODE_SHIFT,        /* to the right by `constant`, keeping the sign */
    NODE_BITCAST,      /* to `dtype` */
    NODE_SELECT,       /* a, b, x, y: x where a and b stand in `comparison`, else y */
    NODE_REDUCE,       /* over the inner axes, by `opcode` */
    NODE_SCAN,         /* the running sum over the inner axes */
} node_kind;

enum { MOST_OPERANDS = 4 };

typedef struct node node;

/* What makes two nodes the same. It is hashed as bytes, so it has no padding. */
typedef struct {
    node_kind kind;
    ptoc_dtype dtype, narrow;
    ptoc_opcode opcode;
    ptoc_rounding rounding;
    ptoc_comparison comparison;
    double constant;
    extent index;
    address from;
    const ptoc_symbol *lookup;
    node *operands[MOST_OPERANDS];
} operation;

struct node {
    operation is;
    int id; /* operands have lower ones */
    int depth;
    axis_set axes;
    int sweep; /* how many passes over the inner axes must end before it can be computed */
    const char *name;
    ptoc_location location;
};

typedef struct {
    node *value;
    address to;
    const char *name;
    ptoc_location location;
} nest_store;

struct nest {
    tiler *tiler;
    space space;
    axis_set outer, inner;
    PTOC_ARRAY(node *) nodes;
    PTOC_ARRAY(nest_store) stores;
    ptoc_map known;
    ptoc_location location; /* for new nodes */
    bool has_scan;
    int row, column; /* the axes of a tile, or NO_AXIS */
    double cost;     /* a rough count of cycles, to compare nests by */
};

/* node.c: constructors, which fold what they can. */
ptoc_dtype carrier_of(ptoc_dtype dtype);
node *make_node(nest *n, operation is);
node *constant_node(nest *n, ptoc_dtype dtype, double constant);
node *index_node(nest *n, ptoc_dtype dtype, extent index);
node *load_node(nest *n, address from);
node *lookup_node(nest *n, address from, const ptoc_symbol *lookup, node *index, extent limit);
node *binary_node(nest *n, ptoc_opcode opcode, node *a, node *b);
node *reduce_node(nest *n, ptoc_opcode opcode, node *a);
double identity_of(const node *reduction); /* or of a scan */
node *scan_node(nest *n, node *a);
node *argmax_node(nest *n, node *a);
node *rounded_node(nest *n, node *a, ptoc_dtype dtype);
node *elementwise_node(nest *n, const ptoc_op *op, node *const *operands);
axis_set axes_of_node(const nest *n, const operation *is);

/* nest.c */
typedef struct {
    int dim;
    extent position;
} cut;

/* The nest of one root. Values that cannot be computed within it are stored. Returns NULL, and sets `wanted`, where
 * cutting the root in two would spare storing a concatenation; pass NULL to forbid that. */
nest *build_nest(tiler *t, const root *one, cut *wanted);
/* The nest of several, over the space of the first, or NULL if anything more would have to be stored. */
nest *try_nest(tiler *t, const root *roots, int count);

/* rewrite.c */
/* Drops dead nodes, and merges axes that are contiguous everywhere. */
void tidy_nest(nest *n);
/* A copy without the axis, whose length is constant: what varies along it is there once for each position. */
nest *unrolled(const nest *n, int axis);
/* A copy, in the same layout, in which each scan has the sum of its operand as a second operand. */
nest *with_scan_totals(const nest *n);
/* What is left where the inner axes have no elements: each reduction is its identity, and nothing is stored along them.
 */
nest *without_inner_axes(const nest *n);

/* empty.c */
typedef void nest_writer(tiler *t, ptoc_emitter *e, const task *job, const team *cores);
/* Writes the nest for where all its axes have elements, and what is left of it for where only the outer ones have. */
void write_unless_empty(tiler *t, ptoc_emitter *e, const task *job, const team *cores, nest_writer *write);
bool may_reduce_nothing(const nest *n);
/* No index into an empty table is in range, and none can be clamped. */
bool begin_unless_table_is_empty(tiler *t, ptoc_emitter *e, const nest *n);

/* access.c */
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

/* `load` is NULL for a store. */
access_kind access_of(const nest *n, address at, const node *load, int row, int column);
access_span span_of(const nest *n, address at, const node *load, int column);
/* False unless it is a constant. */
bool constant_distance(address from, address to, int64_t *distance);
extent lookup_stride(const node *load);
/* How many of the indices that a lookup can take are read at once, or 0 if its table cannot be read so. */
int table_piece(const nest *n, const node *load, int row, int column);

/* layout.c */
/* Tidies the nest, and picks the tile's axes. */
void choose_layout(nest *n);
nest *with_short_axes_unrolled(nest *n);
int sweeps_of(const nest *n);

/* vector.c */
void launch_nest(tiler *t, ptoc_emitter *host, const task *job);
void write_nest(tiler *t, ptoc_emitter *e, const task *job, const team *cores);
/* What `write_nest` would make of the team's UB. */
typedef struct {
    ptoc_footprint footprint;
    double tiles;    /* that a core takes, along the tile's two axes */
    bool is_cramped; /* they have too few rows for the library's fast reductions, or to fill a block */
} nest_fit;
nest_fit try_fit(tiler *t, const task *job, const team *cores);
/* The axis that the vector cores of a group divide, and how much of it each takes. */
int shared_axis(const nest *n, extent *share);

#endif
