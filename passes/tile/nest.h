/* A vector nest: what is computed at each point of an iteration space, as a graph of scalar operations.
 *
 * The space has outer axes, whose points are independent, and inner ones, over which every reduction and scan of the
 * nest runs. On chip a value is f32 or i32: bool is 0 or 1 and i8 a whole number, both in f32. */
#ifndef PTOC_PASSES_TILE_NEST_H
#define PTOC_PASSES_TILE_NEST_H

#include "passes/tile/space.h"

typedef enum {
    NODE_CONSTANT, /* `constant` */
    NODE_INDEX,    /* `index` */
    NODE_LOAD,     /* `from`. With an operand, `lookup` in the address is its value, an index below `index`. */
    NODE_UNARY,    /* `opcode` */
    NODE_BINARY,   /* `opcode` */
    NODE_CONVERT,  /* to `dtype`, with `rounding` */
    NODE_NARROW,   /* rounds to `narrow`, and stays f32 */
    NODE_SELECT,   /* a, b, x, y: x where a and b stand in `comparison`, else y */
    NODE_REDUCE,   /* over the inner axes, by `opcode` */
    NODE_SCAN,     /* the running sum over the inner axes */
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
    int sweep;       /* how many passes over the inner axes must end before it can be computed */
    bool feeds_step; /* a rounding or a comparison depends on it, so its last bit can matter */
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
node *constant_node(nest *n, ptoc_dtype dtype, double constant);
node *index_node(nest *n, ptoc_dtype dtype, extent index);
node *load_node(nest *n, address from);
node *lookup_node(nest *n, address from, const ptoc_symbol *lookup, node *index, extent limit);
node *binary_node(nest *n, ptoc_opcode opcode, node *a, node *b);
node *reduce_node(nest *n, ptoc_opcode opcode, node *a);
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

/* layout.c */
typedef enum {
    ACCESS_DIRECT,
    ACCESS_TRANSPOSED,  /* read with the tile's axes exchanged; a strided vector is a case of this */
    ACCESS_PICKED,      /* every second or fourth element of a contiguous read */
    ACCESS_ROW_LOOKUP,  /* a transfer for each row, whose address depends on a tensor */
    ACCESS_TILE_LOOKUP, /* the table's rows are read whole, and gathered on chip */
    ACCESS_IMPOSSIBLE,
} access_kind;

/* `load` is NULL for a store. */
access_kind access_of(const nest *n, address at, const node *load, int row, int column);
/* Drops dead nodes, merges axes that are contiguous everywhere, and picks the tile's axes. */
void choose_layout(nest *n);
int sweeps_of(const nest *n);

/* vector.c */
void launch_nest(tiler *t, ptoc_emitter *host, const task *job);
void write_nest(tiler *t, ptoc_emitter *e, const task *job, const team *cores);
/* The axis that the vector cores of a group divide, and how much of it each takes. */
int shared_axis(const nest *n, extent *share);

#endif
