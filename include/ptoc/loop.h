/* The loop IR: loop nests over buffers, between the graph's whole tensors and the tile IR's instructions.
 *
 * `bufferize` writes it with nothing decided but what is stored. Each pass after that fills in one part of the
 * schedule, where the IR leaves that open, and `tile` lowers the result. docs/loop-ir.md describes the text. */
#ifndef PTOC_LOOP_H
#define PTOC_LOOP_H

#include "ptoc/module.h"

typedef struct ptoc_task ptoc_task;
typedef struct ptoc_node ptoc_node;

typedef enum {
    PTOC_IN_GLOBAL,       /* an argument, or a part of the workspace */
    PTOC_IN_UB,           /* only vector nests touch it, and each vector core keeps its own half */
    PTOC_IN_UB_FROM_CUBE, /* a matmul's result goes from L0C straight to the vector cores */
    PTOC_IN_L1,           /* a matmul's operand goes from the vector cores straight to L1 */
} ptoc_placement;

/* A flat array of elements. One that belongs to a loop exists once for each group of cores, and has `slots` copies,
 * which the loop's iterations use in rotation. */
typedef struct {
    ptoc_tensor *tensor;     /* an argument, a parameter, or workspace that joins the module when it is lowered */
    ptoc_dtype dtype;        /* the tensor's, unless its bits are seen in another type */
    const ptoc_extent *size; /* elements of one slot */
    ptoc_task *loop;
    int slots;
    ptoc_placement placement;
    const ptoc_extent *elements_read; /* of an input, by all tasks together; NULL if they were not counted */
    const char *reason;               /* why it is stored, for --explain */
    const ptoc_task *function;        /* of which it is a parameter, or NULL */
    bool is_written;                  /* a parameter that its function writes */
    const ptoc_task *shared;          /* a parallel one, each of whose iterations has a part of its own; or NULL */
    const ptoc_extent *used;          /* the elements of that part, over the iteration's symbols */
} ptoc_loop_buffer;

/* An index map: the element of a buffer that belongs to each point of a nest. */
typedef struct {
    ptoc_loop_buffer *buffer;
    int64_t age; /* 1 for the slot that the loop's previous iteration wrote; else 0 */
    const ptoc_extent *offset;
} ptoc_address;

/* An index map through a page table. Element `e` lies at `first + id * stride + e % size`, where `id` is the integer
 * that lies `e // size` elements after `ids`. Ids are checked against `count`. */
typedef struct {
    ptoc_address ids;
    const ptoc_extent *size, *count, *first, *stride;
} ptoc_pages;

/* A tensor in a buffer. */
typedef struct {
    ptoc_loop_buffer *buffer;
    int age;
    const ptoc_extent *offset;
    const ptoc_extent *strides[PTOC_MAX_RANK];
} ptoc_view;

enum { PTOC_MAX_AXES = 32, PTOC_NO_AXIS = -1, PTOC_NODE_OPERANDS = 4, PTOC_LOAD_BOUNDS = 3 };

typedef unsigned ptoc_axes; /* a bit for each */

/* An iteration space. Each axis has a symbol, which runs from 0 up to the axis's length. */
typedef struct {
    int count;
    const ptoc_symbol *symbols[PTOC_MAX_AXES];
    const ptoc_extent *lengths[PTOC_MAX_AXES];
} ptoc_space;

typedef enum {
    PTOC_NODE_CONSTANT,     /* `constant` */
    PTOC_NODE_INDEX,        /* `index` */
    PTOC_NODE_LOAD,         /* `from`, `pages`. With an operand, the symbol `lookup` is its value, below `index`. */
    PTOC_NODE_UNARY,        /* `opcode` */
    PTOC_NODE_BINARY,       /* `opcode` */
    PTOC_NODE_ADD_MULTIPLE, /* a + `constant` * b; or a + c * b */
    PTOC_NODE_CONVERT,      /* to `dtype`, with `rounding` */
    PTOC_NODE_NARROW,       /* rounds to `narrow`, and stays f32 */
    PTOC_NODE_SHIFT,        /* to the right by `constant`, keeping the sign */
    PTOC_NODE_BITCAST,      /* to `dtype`; with `narrow`, between an f32 and its bits as that small float */
    PTOC_NODE_SELECT,       /* a, b, x, y: x where a and b stand in `comparison`, else y */
    PTOC_NODE_REDUCE,       /* over the reduction axes, by `opcode` */
    PTOC_NODE_SCAN,         /* the running sum over the reduction axes */
    PTOC_NODE_FOLD,         /* over the one parallel axis, by `opcode`. A tile then holds all of that axis. */
} ptoc_node_kind;

/* Holds where `index` lies from 0 up to `limit`. */
typedef struct {
    const ptoc_extent *index, *limit;
} ptoc_bound;

/* What a node computes. Its type is f32 or i32: a bool is 0 or 1 and an i8 a whole number, both in f32.
 * After `narrow-nests`, elementwise nodes may have types of 16 bits too.
 * It is hashed as bytes, so it has no padding. */
typedef struct {
    ptoc_node_kind kind;
    ptoc_dtype dtype, narrow;
    ptoc_opcode opcode;
    ptoc_rounding rounding;
    ptoc_comparison comparison;
    double constant;
    const ptoc_extent *index;
    ptoc_address from;
    const ptoc_pages *pages;
    const ptoc_symbol *lookup;
    ptoc_node *operands[PTOC_NODE_OPERANDS];
    ptoc_bound bounds[PTOC_LOAD_BOUNDS]; /* of a load, which gives `constant` unless all hold */
} ptoc_scalar_op;

#define ptoc_foreach_bound(bound, is)                                                                                  \
    for (const ptoc_bound *bound = (is)->bounds; bound < (is)->bounds + PTOC_LOAD_BOUNDS && bound->index; bound++)

struct ptoc_node {
    ptoc_scalar_op is;
    int id;         /* its position in the nest, after its operands */
    int depth;      /* the longest path to it */
    ptoc_axes axes; /* along which it varies */
    int level;      /* how many loops over the reduction axes must end before it can be computed */
    const char *name;
    ptoc_location location;
};

typedef struct {
    ptoc_node *value;
    ptoc_address to;
    ptoc_location location;
    /* With an `index`, the symbol `lookup` is its value. Nothing is stored unless that lies from 0 up to `limit`, and
     * no such value occurs twice. */
    ptoc_node *index;
    const ptoc_symbol *lookup;
    const ptoc_extent *limit;
} ptoc_store;

/* The one structured op: a body of scalar nodes and stores, at each point of a space. Points along the parallel axes
 * are independent, and every reduction and scan of the body runs over all the reduction axes. */
typedef struct {
    ptoc_space space;
    ptoc_axes parallel, reduction;
    PTOC_ARRAY(ptoc_node *) nodes;
    PTOC_ARRAY(ptoc_store) stores;
    bool has_scan;

    bool has_layout;
    int row, column; /* the axes along a tile's rows and columns, or PTOC_NO_AXIS */

    /* For new nodes. */
    ptoc_context *context;
    ptoc_location location;
    ptoc_map known;

    int band; /* an axis of which a tile holds all, in a band of its rows for each index of `row`; or PTOC_NO_AXIS */
} ptoc_nest;

/* How the cube tiles a matmul. A block of the result is `rows` by `columns`; K moves by `depth` into L1 and by `slice`
 * into L0. */
typedef struct {
    int rows, columns, depth, slice;
    int accumulators, left_slots, right_slots;
    int band; /* blocks are visited down bands of this many rows, so that those in flight share their operands */
    int shares_right; /* in a loop: one panel takes the batch's right operands, which are one or adjoin */
    int keeps_left;   /* the whole left operand stays in L1, until a block needs another */
    int joins;        /* matrices of the batch that share an operand lie side by side in the blocks */
} ptoc_blocking;

/* A stable sort of each of `rows` rows, of which the first `kept` elements are stored. */
typedef struct {
    bool is_descending;
    const ptoc_extent *rows, *length, *kept;
    ptoc_view keys, values, indices; /* of rank 2, with dense rows; a result that is not wanted has no buffer */
} ptoc_sort;

/* `to[:, ids[i], :]` becomes `source[:, i, :]`, or with `adds` the base plus all such slices. Others are not touched.
 */
typedef struct {
    bool adds;
    const ptoc_extent *outer, *slices, *inner, *count;
    ptoc_view ids;              /* of rank 2, with one dense row */
    ptoc_view to, source, base; /* of rank 3, with dense rows; a base that is `constant` has no buffer */
    double constant;
    ptoc_view weights; /* like `ids`, in f32: the factor of each slice that is added; without a buffer, 1 */
} ptoc_scatter;

typedef enum {
    PTOC_TASK_VECTOR,   /* `nest`, on the vector cores */
    PTOC_TASK_CUBE,     /* `nest`, which is a matmul, on the cube */
    PTOC_TASK_SORT,     /* `sort` */
    PTOC_TASK_SCATTER,  /* `scatter` */
    PTOC_TASK_LET,      /* `symbol` is `value` for the rest of the block */
    PTOC_TASK_READ,     /* `symbol` is the integer at `from`, clamped to its range, or as an index below `limit` */
    PTOC_TASK_LOOP,     /* `body`, with `symbol` from `value` up to `limit`; once, if there is no symbol */
    PTOC_TASK_IF,       /* on the host: `body` where `condition` holds, else `otherwise` */
    PTOC_TASK_FUNCTION, /* defines `body`, over `parameters` and perhaps `symbol`, for the calls later in the block */
    PTOC_TASK_CALL,     /* on the host: `callee`, with `arguments`, and with `value` for its symbol */
    PTOC_TASK_REPEAT,   /* on the host: `body`, with `symbol` from `value` up to `limit` */
    PTOC_TASK_SHARED,   /* one launch, in which all cores share each task of `body`; otherwise like a loop */
} ptoc_task_kind;

/* A joined loop runs its prologue in an extra iteration before each run of it, and its epilogue in the last. */
typedef enum { PTOC_BODY, PTOC_PROLOGUE, PTOC_EPILOGUE } ptoc_section;

typedef PTOC_ARRAY(ptoc_task *) ptoc_tasks;

/* Outside loops, a task is a launch that all cores share. A loop is one launch, and one group runs each iteration. */
struct ptoc_task {
    ptoc_task_kind kind;
    const char *name; /* by which a schedule knows it */
    const char *stage;
    ptoc_location location;

    ptoc_nest *nest;
    ptoc_sort *sort;
    ptoc_scatter *scatter;
    bool overwrites; /* the nest writes over what an earlier task reads or writes */
    const ptoc_symbol *symbol;
    const ptoc_extent *value, *limit;
    ptoc_address from;
    ptoc_condition condition; /* of a vector nest: where the cores share its reduction axes; never if `left` is NULL */
    ptoc_tasks body, otherwise;
    PTOC_ARRAY(ptoc_loop_buffer *) parameters;
    const ptoc_task *callee;
    PTOC_ARRAY(ptoc_address) arguments; /* where each parameter starts */
    ptoc_stage_renamings stages;

    /* The schedule. Zero leaves a choice open. */
    ptoc_blocking blocking;  /* cube */
    int ub_percent, buffers; /* vector: its share of UB, and the slots of a tile that is loaded or stored */
    ptoc_section section;    /* in a joined loop */
    int lag;                 /* in a loop: by how many iterations it runs behind the first task */
    bool is_distributed;     /* loop: the iterations are independent, and go to all groups */
    bool is_joined;          /* loop: it holds only an inner loop, all of whose runs on a group form one pipeline */
    bool is_pipelined;       /* outermost loop: the lags and slots within it are chosen */
    bool is_lockstep;        /* outermost loop: the engines wait for each other after every task */
    bool meets_each_step; /* innermost loop: its cores wait for each other after each step, which spares most flags */
    bool takes_turns;     /* innermost loop: each nest has all of UB, so one cannot load while another computes */
    bool is_placed;       /* outermost loop: the placements of its buffers are chosen */
    bool is_parallel;     /* shared, or a distributed loop: no iteration writes what another reads or writes */
    bool shares_launch;   /* it lies in a shared task */
    const ptoc_task *within; /* the parallel shared task whose iterations each run this one on all cores, or NULL */
};

typedef struct ptoc_loops {
    const char *chip; /* the name of the one that it is scheduled for */
    ptoc_tasks tasks;
} ptoc_loops;

/* Calls `visit` on every task, in the order of the text. It may change the body of the task that it is given. */
void ptoc_walk_tasks(const ptoc_tasks *tasks, void (*visit)(ptoc_task *task, void *user), void *user);

/* The same for the tasks that are launches: the nests, sorts, scatters and loops that lie in no loop. */
void ptoc_walk_launches(const ptoc_tasks *tasks, void (*visit)(ptoc_task *task, void *user), void *user);

typedef void ptoc_access_visitor(const ptoc_task *by, ptoc_address at, bool writes, void *user);
/* Visits every load and store of a task, and of the tasks within it. Scalars that are read count as loads. A call
 * has one for each of its arguments. */
void ptoc_visit_accesses(const ptoc_task *task, ptoc_access_visitor *visit, void *user);

/* A dense buffer in the workspace. `loop` and `reason` may be NULL. */
ptoc_loop_buffer *ptoc_new_loop_buffer(const ptoc_module *module, const char *name, const ptoc_type *type,
                                       ptoc_task *loop, const char *reason);

ptoc_nest *ptoc_new_nest(ptoc_context *context);
/* The nest's node that computes this, added at its end if it is new. */
ptoc_node *ptoc_make_node(ptoc_nest *nest, ptoc_scalar_op is);

/* Builds the replacement of a node in `nest`, or gives NULL to keep it. `is` already has the replaced operands. */
typedef ptoc_node *ptoc_node_rewrite(ptoc_nest *nest, ptoc_scalar_op is, void *user);
/* A copy in which `rewrite`, unless it is NULL, was offered each node. Nodes that no store needs are left out. */
ptoc_nest *ptoc_rewrite_nest(ptoc_context *context, const ptoc_nest *nest, ptoc_node_rewrite *rewrite, void *user);

static inline ptoc_axes ptoc_axis_bit(int axis)
{
    return axis == PTOC_NO_AXIS ? 0 : 1U << (unsigned)axis;
}

#define ptoc_foreach_axis(axis, space, set)                                                                            \
    for (int axis = 0; axis < (space)->count; axis++)                                                                  \
        if ((set) & ptoc_axis_bit(axis))

/* Gives the new axis's symbol as an index. */
const ptoc_extent *ptoc_add_axis(ptoc_space *space, const ptoc_extent *length);
ptoc_axes ptoc_axes_of(const ptoc_space *space, const ptoc_extent *index);
/* The index must be affine in the axis. Gives 0 for PTOC_NO_AXIS. */
const ptoc_extent *ptoc_stride_along(const ptoc_space *space, const ptoc_extent *index, int axis);

#endif
