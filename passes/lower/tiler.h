/* What the parts of the `tile` pass share.
 *
 * The pass has two halves. Planning decides which values are stored in global memory, and gives a task that fills
 * each; every other value is recomputed inside the nests that use it, and views become addresses. Writing then turns
 * each task into a kernel, or, within a loop, into a part of one. */
#ifndef PTOC_PASSES_LOWER_TILER_H
#define PTOC_PASSES_LOWER_TILER_H

#include "ptoc/pass.h"

typedef const ptoc_extent *extent;
typedef struct task task;
typedef struct nest nest;
typedef struct product product;
typedef struct routine routine;
typedef struct loop_order loop_order;
typedef struct direct_ring direct_ring;

/* The side of a matrix fractal, and of what TTRANS moves at once, on every chip. */
enum { FRACTAL = 16 };

/* A ring that stays in the vector cores' UB. */
typedef struct {
    extent half;   /* of a slot: the elements that each core has */
    int64_t pitch; /* from slot to slot */
    ptoc_buffer *buffer;
    bool is_misfit;
} resident_ring;

/* A tensor in global memory. One that belongs to a loop has a ring of slots for each group, a slot to a turn. */
typedef struct {
    ptoc_tensor *tensor;
    ptoc_dtype dtype; /* the tensor's, unless an i64 is seen as its words */
    task *loop;
    extent size;             /* elements of one slot */
    int slots;               /* in the ring */
    direct_ring *direct;     /* if the ring lies on chip instead, between the cube and the vector cores */
    resident_ring *resident; /* or with the vector cores alone */
    const char *reason;      /* why it is stored, for --explain */
    bool is_declared;
    extent elements_read; /* by all tasks together; NULL if none reads it */
} storage;

/* Where a value lies. `age` counts turns back, in a loop's storage. */
typedef struct {
    storage *storage;
    int age;
    extent offset;
    extent strides[PTOC_MAX_RANK];
} place;

/* An element's position, over the symbols of a nest's axes. */
typedef struct {
    storage *storage;
    int64_t age;
    extent offset;
} address;

/* A box of a value, to be written to a place. */
typedef struct {
    ptoc_value *value;
    place place;
    extent starts[PTOC_MAX_RANK], shape[PTOC_MAX_RANK];
    bool defines;                 /* compute the value, rather than read it from where it is stored */
    bool is_ordered;              /* it overwrites what an earlier task reads or writes, so it stays in its turn */
    const ptoc_value *stands_for; /* the stored value that this root fills, if it fills one whole */
} root;

typedef PTOC_ARRAY(task *) task_list;

typedef enum { TASK_VECTOR, TASK_CUBE, TASK_ROUTINE, TASK_LET, TASK_LOOP } task_kind;

/* In which turns of a joined loop a task runs. */
typedef enum { WITHIN_SWEEP, BEFORE_SWEEP, AFTER_SWEEP } occasion;

struct task {
    task_kind kind;
    ptoc_op *op;
    const char *name;
    PTOC_ARRAY(root) roots; /* vector */
    nest *nest;             /* vector */
    product *product;       /* cube */
    routine *routine;
    occasion runs;
    address read_from; /* a `let` that stands for a `read` */

    /* A loop with no `op->symbol` of its own, `is_wrapper`, runs once: it lends one group to a sequential loop. */
    task_list body;
    bool is_wrapper;
    task *joined; /* the inner loop, if it has taken over all other work and its sweeps run as one */
    loop_order *order;
    extent turn; /* while it is written: how many turns this group has begun before the current one */
};

/* What the cube does to a product on its way out. */
typedef struct {
    place bias; /* without storage if there is none */
    bool relu;
} epilogue;

/* What planning knows of a value. */
typedef struct {
    place *stored;   /* at full precision */
    epilogue *then;  /* of a product: what is stored is the result of this */
    place *rounded;  /* in its own type, for a matrix product */
    task *loop;      /* of a loop, on the first result */
    int reductions;  /* on the longest path to it from what is always stored */
    bool ends_chain; /* so that it is stored for what follows */
} value_plan;

typedef struct {
    ptoc_context *context; /* the pass's scratch memory; what the tile IR points to goes in the module's */
    ptoc_module *module;
    const ptoc_options *options;
    const ptoc_chip *chip;
    value_plan *values;   /* by id */
    ptoc_map bound;       /* from symbols of the graph and of nests to what stands for them in the tile IR */
    ptoc_map definitions; /* from the symbols of the graph's `let`s to their values */
    ptoc_map tensor_names, kernel_names;
    PTOC_ARRAY(const storage *) workspace;
    int64_t ring_bytes[PTOC_MEMORY_COUNT]; /* that the kernel being written keeps for its rings on chip */
    bool is_measuring;                     /* a nest is being written only to see what it needs */
} tiler;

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

/* tile.c */
extent tiler_int(const tiler *t, int64_t value);
int64_t round_up(int64_t value, int64_t multiple);
int64_t least(int64_t a, int64_t b);
int64_t most(int64_t a, int64_t b);
void bind_symbol(tiler *t, const ptoc_symbol *symbol, extent value);
extent resolve(tiler *t, extent e);
/* The value with each dim at the largest size of its sweep, or at a middling size. */
int64_t typical(const tiler *t, extent e);
bool depends_only_on_dims(const tiler *t, extent e);
/* Names a value that is at least 1, whatever its formula can show. */
extent let_positive(ptoc_emitter *e, const char *name, extent value);
extent new_variable(ptoc_emitter *e, const char *name, extent value, int64_t max);
void assign(ptoc_emitter *e, extent variable, extent value);
const char *unique_name(tiler *t, ptoc_map *taken, const char *wanted);
/* A kernel, launched from where `host` stands. */
ptoc_kernel *add_launch(tiler *t, ptoc_emitter *host, const task *job, const char *suffix);
team whole_launch(const tiler *t, bool of_cubes);
/* Opens an `if`, unless the condition always holds. Returns whether it did, for `end_if`. */
bool begin_if(ptoc_emitter *e, extent left, ptoc_relation relation, extent right);
void end_if(ptoc_emitter *e, bool opened);

/* empty.c: opens an `if`, unless none of the lengths can be 0. Returns whether it did. */
bool begin_unless_empty(tiler *t, ptoc_emitter *e, int count, const extent *lengths);

/* steady.c */
void note_definition(tiler *t, const ptoc_symbol *symbol, extent value); /* of a `let` */
bool is_steady(const tiler *t, extent e);
extent steady_bound(const tiler *t, extent e); /* from above */

/* place.c */
place dense_place(const tiler *t, storage *in, const ptoc_type *type);
storage *new_storage(tiler *t, const char *name, const ptoc_type *type, task *loop, const char *reason);
bool reshape_place(const place *old, const ptoc_type *from, const ptoc_type *to, place *result);
/* The place of a view's result from that of its operand, and the reverse. False where strides cannot express it. */
bool view_place(const ptoc_op *view, const place *operand, place *result);
bool unview_place(const ptoc_op *view, const place *result, place *operand);
place shifted_place(const place *whole, int rank, const extent *starts);
address address_in(const place *where, int rank, const extent *index);
/* A one-element window at the address, with its symbols resolved. In a resident ring it counts from this core's part.
 */
ptoc_window window_at(tiler *t, address at);
/* Emits a scalar read of an i32 or i64 in global memory, on either kind of core. */
extent read_integer_at(tiler *t, ptoc_emitter *e, const char *name, address at);
void check_index(ptoc_emitter *e, const storage *table, ptoc_condition is_in_range);
/* The row that `id` picks from a table of `limit`. Negative ones count from the end; others out of range are a fault on
 * the simulator, and clamped on a chip. */
extent checked_index(ptoc_emitter *e, extent id, extent limit, const storage *table);
/* Emits a load, past L2 when the tensor is a large input that is read once. `passes` is how often the task reads it,
 * or NULL for more than once. */
void emit_load(tiler *t, ptoc_emitter *e, ptoc_tile tile, ptoc_window window, const storage *from, extent passes);

/* storing.c */
value_plan *plan_of(const tiler *t, const ptoc_value *value);
const char *name_of(const ptoc_value *value);
/* Whether only a task of its own can produce the op's results, so that no nest can recompute them. */
bool needs_own_task(const ptoc_op *op);
task *loop_task(tiler *t, ptoc_op *loop);
task *enclosing_loop(tiler *t, const ptoc_op *op);
bool is_collected(const ptoc_value *carried);
bool has_independent_turns(const ptoc_op *loop);
/* Whether some state passes through a product on its way to the next turn, so that the engines wait for each other. */
bool recurs_through_cube(const tiler *t, const ptoc_op *loop);
place *carried_place(tiler *t, ptoc_op *loop, int index);
/* `reason` is what the user of the value needs. */
place *store_value(tiler *t, ptoc_value *value, const char *reason);
place *store_rounded(tiler *t, ptoc_value *value);
/* Each sweep of a nest computes its operands afresh, so work and code grow with the square of their number. */
enum { LONGEST_REDUCTION_CHAIN = 8 };
void cut_reduction_chains(tiler *t, const ptoc_block *block);

/* explain.c */
void explain_workspace(const tiler *t);

/* plan.c */
task_list plan_tasks(tiler *t);

/* accesses.c */
typedef void access_visitor(const task *by, address at, bool writes, void *user);
/* Visits every load and store of a task, and of the tasks within it. */
void visit_accesses(const task *job, access_visitor *visit, void *user);
/* Sets `elements_read` of every storage. */
void count_reads(tiler *t, const task_list *tasks);

/* merge.c */
/* Builds the final nests, with those that can share one merged. */
void merge_tasks(tiler *t, task_list *tasks);

/* loop.c */
void launch_loop(tiler *t, ptoc_emitter *host, task *loop);

#endif
