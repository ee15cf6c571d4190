/* What the parts of the `bufferize` pass share.
 *
 * The pass decides which values are stored, and gives a task that fills each. Every other value is computed again
 * inside the nests that use it, and views become index maps. Any value can be stored, so no program is refused. */
#ifndef PTOC_PASSES_LOOP_BUFFERIZE_BUFFERIZE_H
#define PTOC_PASSES_LOOP_BUFFERIZE_BUFFERIZE_H

#include "ir/loop/matmul.h"
#include "passes/loop/nest/nest.h"
#include "ptoc/pass.h"

/* A box of a value, to be written to a view. */
typedef struct {
    ptoc_value *value;
    ptoc_view to;
    extent starts[PTOC_MAX_RANK], shape[PTOC_MAX_RANK];
    bool defines;                 /* compute the value, rather than read it from where it is stored */
    bool is_ordered;              /* it overwrites what an earlier task reads or writes, so it must not move */
    const ptoc_value *stands_for; /* the stored value that this root fills, if it fills one whole */
    const ptoc_op *scatter;       /* whose source the value is, and whose base lies at `to`; or NULL */
    const ptoc_view *from;        /* where to copy the value from, in place of where it is stored; or NULL */
} root;

/* Every task is one of these while the pass runs. */
typedef struct {
    ptoc_task task;
    const ptoc_op *op;
    PTOC_ARRAY(root) roots;                                                   /* of a vector nest */
    enum { AHEAD_OF_STATE, FOLLOWS_STATE, FOLLOWS_STATE_THROUGH_CUBE } waits; /* in a loop */
    double cycles; /* of that nest; 0 until they are needed */
} planned_task;

static inline planned_task *planned(const ptoc_task *task)
{
    return (planned_task *)task;
}

/* What the cube does to a matmul's result on its way out. */
typedef struct {
    ptoc_view bias; /* without a buffer if there is none */
    bool relu;
} epilogue;

/* A value that a loop on the host carries, and does not only collect. */
typedef struct {
    const ptoc_type *type; /* as it is stored */
    ptoc_loop_buffer *slots;
    ptoc_view *next;       /* where the body writes it */
    ptoc_view first, last; /* where the first iteration reads it, and where the last writes it */
} host_state;

/* How much is copied for a write in place, so that no task reads what it has replaced. Each adds to the one before. */
typedef enum {
    WRITES_DIRECTLY,
    WRITES_IN_ORDER, /* what produces the new part does not store it there */
    SAVES_PARTS,     /* the parts of the old value that are needed later are copied first */
    SAVES_ALL,
} caution;

/* A value that lies where it was written over the one before. Each has a buffer of its own until the tasks are final,
 * so that it shows which of them a load wants. */
typedef struct version {
    ptoc_view at;
    const ptoc_value *value;
    int position;           /* in the graph's order */
    ptoc_loop_buffer *home; /* that all these values share in the end */
    ptoc_op *next;          /* the op that writes over it first, or NULL */
    ptoc_view *filled;      /* where the op's base is copied first, if it does not lie there already */
    bool is_written;        /* by other ops, so that its own has nothing to do */
} version;

typedef struct {
    version *tied;       /* if it lies in place */
    ptoc_op *saved_for;  /* the op before which this part of an old value is copied, or NULL */
    ptoc_view *stored;   /* at full precision */
    epilogue *then;      /* of a matmul: what is stored is the result of this */
    ptoc_view *rounded;  /* in its own type, for a matmul */
    ptoc_task *loop;     /* of a loop, on the first result */
    host_state *on_host; /* of a carried value */
    int reductions;      /* on the longest path to it from what is always stored */
    bool ends_chain;     /* so that it is stored for what follows */
} value_plan;

typedef struct {
    ptoc_context *context; /* the pass's scratch memory, which also holds the nests until they are final */
    ptoc_module *module;
    loop_facts facts;
    value_plan *values; /* by id */
    ptoc_map positions; /* of the ops, and of the symbols that they define, in the graph's order */
    ptoc_map cautions;  /* by op; they last from one plan to the next */
    ptoc_map versions;  /* by buffer */
    PTOC_ARRAY(ptoc_value *) saved;
} bufferizer;

/* bufferize.c. With NULL for `tasks`, the task is in no list yet. */
ptoc_task *add_task(bufferizer *t, ptoc_tasks *tasks, ptoc_task_kind kind, const ptoc_op *op, const char *name);

/* storing.c */
value_plan *plan_of(const bufferizer *t, const ptoc_value *value);
const char *name_of(const ptoc_value *value);
/* Whether only a task of its own can produce the op's results, so that no nest can compute them again. */
bool needs_own_task(const ptoc_op *op);
bool is_exact(const ptoc_value *value); /* already rounded to its type */
bool is_unspecified(const ptoc_value *value);
bool is_only_multiplied(const ptoc_value *value);
ptoc_dtype widest_dtype(ptoc_dtype dtype);
ptoc_dtype stored_dtype(const ptoc_value *value);
ptoc_task *loop_task(bufferizer *t, const ptoc_op *loop);
bool is_collected(const bufferizer *t, const ptoc_value *carried);
bool has_independent_iterations(const bufferizer *t, const ptoc_op *loop);
ptoc_view *new_view(bufferizer *t, const ptoc_value *value, ptoc_dtype dtype, const ptoc_op *within,
                    const char *reason);
ptoc_view *carried_view(bufferizer *t, ptoc_op *loop, int index);
/* `reason` is what the user of the value needs. */
ptoc_view *store_value(bufferizer *t, ptoc_value *value, const char *reason);
ptoc_view *store_rounded(bufferizer *t, ptoc_value *value);
/* Each reduction loop of a nest computes its operands afresh, so work and code grow with the square of their number. */
enum { LONGEST_REDUCTION_CHAIN = 8 };
void cut_reduction_chains(bufferizer *t, const ptoc_block *block);

/* in_place.c */
void number_ops(bufferizer *t);
int position_of(const bufferizer *t, const void *op_or_symbol); /* 0 for a dim */
/* Whether the ragged sizes in the view are known where the op stands. */
bool is_known_at(const bufferizer *t, const ptoc_view *view, int rank, const ptoc_op *op);
caution caution_of(const bufferizer *t, const ptoc_op *write);
/* Gives every argument its buffer, and has the values that can be written in place lie there. */
void tie_values(bufferizer *t);
const version *version_of(const bufferizer *t, const ptoc_loop_buffer *buffer); /* or NULL */
void share_homes(bufferizer *t, ptoc_tasks *tasks);

/* hazards.c */
/* Whether the access wants a value that the other writes over. */
bool is_overwritten_by(const bufferizer *t, ptoc_address wanted, ptoc_address written);
bool is_safe_in_place(const bufferizer *t, const ptoc_nest *n);
/* Makes each write more cautious that replaces what a task still needs. Returns whether there was any. */
bool find_hazards(bufferizer *t, const ptoc_tasks *tasks);

/* views.c. These are false where strides cannot express the result. */
bool reshaped_view(const ptoc_view *old, const ptoc_type *from, const ptoc_type *to, ptoc_view *result);
/* Where a view op's result lies if its operand lies here, and the reverse. */
bool view_of_result(const ptoc_op *view, const ptoc_view *operand, ptoc_view *result);
bool view_of_operand(const ptoc_op *view, const ptoc_view *result, ptoc_view *operand);
bool is_dense_view(const ptoc_view *where, const ptoc_type *type);
ptoc_view view_of_argument(const bufferizer *t, ptoc_tensor *tensor, const ptoc_type *type);
ptoc_view window_of(const ptoc_view *whole, const ptoc_op *slice_or_update);
/* Where a value lies that is stored, or is a view of one that is. */
bool stored_view_of(const bufferizer *t, const ptoc_value *value, bool rounded, ptoc_view *result);
/* The value's axes from `first` up to `limit`, as one. */
extent length_of_axes(const bufferizer *t, const ptoc_value *value, int first, int limit);
/* A value reshaped to `shape`. False unless its rows are contiguous and lie apart. */
bool as_rows(const bufferizer *t, const ptoc_view *of_value, const ptoc_value *value, int rank, const extent *shape,
             ptoc_view *rows);
/* The same for an operand, which is stored if it is no such view. `rounded` asks for it in its own type. */
ptoc_view rows_of_operand(bufferizer *t, ptoc_value *value, bool rounded, int rank, const extent *shape);

extent page_size_of(const bufferizer *t, const ptoc_op *take);
/* Has an address in the dense result of a `take` point into its table. NULL if the table cannot be read so. */
const ptoc_pages *pages_of(bufferizer *t, const ptoc_op *take, ptoc_address *at);

/* indices.c. An index is affine in the axes of a space, though not in other symbols. */
typedef struct {
    const ptoc_space *space;
    /* Set when a view would be affine if this axis were two, the inner of `inner_length`. */
    int split_axis;
    extent inner_length;
} index_mapper;
/* These are false where the result would not be affine. */
bool unflatten(index_mapper *mapper, extent flat, int rank, const extent *shape, extent *index);
bool index_through_view(index_mapper *mapper, const ptoc_op *view, const extent *index, extent *operand_index);

/* nests.c */
typedef struct {
    int dim;
    extent position; /* which may lie outside a ragged root */
} cut;
/* The nest of one root. Values that cannot be computed within it are stored. Returns NULL, and sets `wanted`, where
 * tiling the root in two would spare storing a concatenation; pass NULL to forbid that. */
ptoc_nest *build_nest(bufferizer *t, const root *one, cut *wanted);
/* The nest of several, over the space of the first, or NULL if anything more would have to be stored. */
ptoc_nest *try_nest(bufferizer *t, const root *roots, int count);
/* The same for roots that reduce along the first one's last axis, and others that reduce along all its other axes. */
ptoc_nest *try_nest_with_folds(bufferizer *t, const root *roots, int count);

/* padding.c */
typedef struct {
    ptoc_value *value; /* that is padded */
    extent index[PTOC_MAX_RANK];
    ptoc_bound bounds[PTOC_LOAD_BOUNDS];
    double fill;
} padded_element;
bool is_padding_of_windows(const ptoc_op *concat);
/* False unless the concatenation, with those inside it, only puts one constant around a value. */
bool find_padded_element(const ptoc_op *concat, const extent *index, padded_element *found);
/* Whether it only adds a few constants to each row of what is stored. Stored apart, they would each take a burst. */
bool is_copy_with_margins(const bufferizer *t, const ptoc_op *concat);
/* Whether a `copy` pads a value that lies in memory anyway. One nest then writes whole rows, where the pieces of the
 * concatenation would each touch every row. */
bool is_best_padded_by_loads(const ptoc_op *copy);
bool can_load_with_bounds(const bufferizer *t, const ptoc_value *value, const ptoc_view *at);

/* block_scales.c */
typedef struct {
    ptoc_value *value;
    extent index[PTOC_MAX_RANK];
} indexed_value;
/* Whether the element is one of fp8 or fp4 times one of e8m0, and which those are. */
bool is_scaled_code(index_mapper *in, indexed_value element, indexed_value *code, indexed_value *scale);

/* matmuls.c */
bool cube_can_store(const ptoc_value *result, const ptoc_view *to);
/* The nest of a matmul whose result is stored. Its operands are stored too, where they are not yet. */
ptoc_nest *plan_matmul(bufferizer *t, const ptoc_op *op);

/* epilogue.c: has a matmul store to the view, if the cube can do all that lies between it and the op's result. */
bool forward_as_epilogue(bufferizer *t, const ptoc_op *op, const ptoc_view *to);

/* routines.c: these plan an op of which a result is stored. */
/* Whether the scatter is the store of a nest, and no routine. */
static inline bool is_stored_at_ids(const ptoc_op *scatter)
{
    return scatter->is_unique && !scatter->adds;
}
void plan_sort(bufferizer *t, ptoc_tasks *tasks, ptoc_op *op);
bool sort_can_store(const bufferizer *t, const ptoc_value *result, const ptoc_view *to);
/* `to` already holds the base. */
void plan_scatter(bufferizer *t, ptoc_tasks *tasks, ptoc_op *op, const ptoc_view *to, bool is_in_place);
bool scatter_can_store(const bufferizer *t, const ptoc_value *result, const ptoc_view *to);

/* host_loops.c */
bool can_carry_in(const ptoc_value *carried, ptoc_dtype dtype); /* without a rounding that the program would notice */
/* Whether a call of the loop's body can take the value at this view. */
bool can_pass_directly(const ptoc_value *value, const ptoc_view *at);
/* The first call makes the slots, of the type `wanted` if the value can be carried in that. */
host_state *host_state_of(bufferizer *t, ptoc_value *carried, ptoc_dtype wanted);
ptoc_view slot_after(const host_state *state, extent iterations);
ptoc_view final_slot(const host_state *state, const ptoc_op *loop);
/* Gives the function with no tasks yet, and has the carried values read from its parameters. */
ptoc_task *begin_host_function(bufferizer *t, ptoc_op *loop);
/* Adds the function and its calls. Gives the place for what must be done if there is no iteration, or NULL. */
ptoc_tasks *call_host_function(bufferizer *t, ptoc_tasks *tasks, ptoc_task *function);

/* old_schedules.c */
void migrate_schedule(ptoc_context *context, ptoc_schedule *schedule, const ptoc_tasks *tasks);

/* plan.c */
bool is_done_by_storing(const ptoc_op *op, ptoc_dtype dtype);
ptoc_tasks plan_tasks(bufferizer *t);

/* merge.c: builds the final nests, with those that can share one merged. */
void merge_tasks(bufferizer *t, ptoc_tasks *tasks);

#endif
