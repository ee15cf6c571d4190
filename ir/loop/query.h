/* Small questions about the loop IR that the built-in passes share, beyond the public ones. */
#ifndef PTOC_IR_LOOP_QUERY_H
#define PTOC_IR_LOOP_QUERY_H

#include "ptoc/graph.h"
#include "ptoc/loop.h"

#include "ptoc/tile.h"
#include <math.h>

typedef const ptoc_extent *extent;

/* The side of a matrix fractal, and of what TTRANS moves at once, on every chip. */
enum { FRACTAL = 16 };

typedef enum { CUBE, VECTORS, ENGINE_COUNT } engine;

static inline int64_t min64(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t max64(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t align_up(int64_t value, int64_t multiple)
{
    return (value + multiple - 1) / multiple * multiple;
}

static inline bool has_axis(ptoc_axes axes, int axis)
{
    return (axes & ptoc_axis_bit(axis)) != 0;
}

/* The type in which a nest computes with values of this one. */
static inline ptoc_dtype compute_type_of(ptoc_dtype dtype)
{
    return dtype == PTOC_I32 || dtype == PTOC_I64 ? PTOC_I32 : PTOC_F32;
}

/* A count of elements, as one of elements of another type. */
static inline extent in_other_width(extent count, ptoc_dtype from, ptoc_dtype to)
{
    int own = ptoc_dtype_bits(from), other = ptoc_dtype_bits(to);
    return own >= other ? ptoc_mul_int(count, own / other) : ptoc_div_int(count, other / own);
}

/* For estimates, in which a packed element counts as half a byte. */
static inline double element_bytes(ptoc_dtype dtype)
{
    return ptoc_dtype_bits(dtype) / 8.0;
}

/* NULL unless the task is a nest on the vector cores. */
static inline ptoc_nest *vector_nest_of(const ptoc_task *task)
{
    return task->kind == PTOC_TASK_VECTOR ? task->nest : NULL;
}

static inline bool defines_symbol(const ptoc_task *task)
{
    return task->kind == PTOC_TASK_LET || task->kind == PTOC_TASK_READ;
}

static inline ptoc_axes axes_of_store(const ptoc_nest *n, const ptoc_store *store)
{
    return ptoc_axes_of(&n->space, store->to.offset) | (store->index ? store->index->axes : 0);
}

/* Whether the node loads from the tensor that the store writes, and not from another slot of it. */
static inline bool has_constant(const ptoc_scalar_op *is)
{
    return is->kind == PTOC_NODE_CONSTANT || is->kind == PTOC_NODE_SHIFT ||
           (is->kind == PTOC_NODE_ADD_MULTIPLE && !is->operands[2]);
}

static inline bool has_bounds(const ptoc_node *load)
{
    return load && load->is.bounds[0].index;
}

static inline bool is_read_with_bounds(const ptoc_nest *n, const ptoc_loop_buffer *in)
{
    ptoc_foreach (each, &n->nodes)
        if (has_bounds(*each) && (*each)->is.from.buffer == in)
            return true;
    return false;
}

/* The values that the chips pad with. */
static inline bool can_fill_with(ptoc_dtype dtype, double value)
{
    return (value == 0 && !signbit(value)) || (isinf(value) && ptoc_is_float(dtype));
}

static inline bool reads_target_of(const ptoc_node *each, const ptoc_store *store)
{
    ptoc_address from = each->is.from;
    return from.buffer && from.buffer->tensor == store->to.buffer->tensor && from.age == store->to.age;
}

/* The store over the copies of its nodes, which are by id. */
static inline ptoc_store store_over(const ptoc_store *store, ptoc_node *const *copies)
{
    ptoc_store copy = *store;
    copy.value = copies[store->value->id];
    copy.index = store->index ? copies[store->index->id] : NULL;
    return copy;
}

/* task.c */
void link_shared_tasks(const ptoc_tasks *tasks, const ptoc_task *within); /* sets `within` */
/* Of a buffer with a part for each iteration: the elements of one part, padded, and of the whole. */
extent part_size_of(const ptoc_loop_buffer *buffer);
extent capacity_of(const ptoc_module *module, const ptoc_loop_buffer *buffer);
extent iterations_of(const ptoc_task *loop); /* which has a symbol; never negative */
bool runs_on(const ptoc_task *task, engine which);
bool holds_only_matmuls(const ptoc_tasks *tasks); /* and choices among them */
ptoc_task *inner_loop_of(const ptoc_task *loop);  /* the first, or NULL */
int longest_lag_of(const ptoc_task *loop);
/* A buffer over an argument. `dtype` is the type in which its bits are seen. */
ptoc_loop_buffer *new_argument_buffer(const ptoc_module *module, ptoc_tensor *tensor, ptoc_dtype dtype);
/* How many of its elements make one of its tensor's, or a byte if that is more. At least 1. */
int addressed_together(const ptoc_loop_buffer *buffer);
ptoc_view row_major_view(ptoc_context *context, ptoc_loop_buffer *in, const ptoc_type *type);
ptoc_address address_in(const ptoc_view *view, int rank, const extent *index);

/* function.c */
ptoc_task *new_task(ptoc_context *context, ptoc_task_kind kind, ptoc_location location);
/* With `keeps_role`, a parameter like an input or an inout takes only those. */
ptoc_tensor *new_parameter_like(ptoc_context *context, const ptoc_tensor *model, bool keeps_role);
ptoc_loop_buffer *add_parameter(const ptoc_module *module, ptoc_task *function, const ptoc_loop_buffer *model,
                                bool keeps_role);
void find_written_parameters(const ptoc_task *function); /* once its body is complete */
/* Offers every address in a task to `edit`, which must not change how it depends on the axes. */
typedef void address_editor(ptoc_address *at, void *user);
void edit_addresses(ptoc_context *context, ptoc_task *task, address_editor *edit, void *user);

/* nest.c */
extent without_axes(const ptoc_space *in, extent index, ptoc_axes axes);
extent highest_index(const ptoc_space *in, extent index);
extent size_of(ptoc_context *context, const ptoc_space *in, ptoc_axes axes);
/* The row-major position within `axes`. */
extent flat_index(ptoc_context *context, const ptoc_space *in, ptoc_axes axes);
ptoc_axes axes_of_node(const ptoc_nest *n, const ptoc_scalar_op *is);
/* Adds a node even if the nest has an equal one. */
ptoc_node *append_node(ptoc_nest *n, ptoc_scalar_op is);
/* The same space and layout, with no nodes or stores. */
ptoc_nest *empty_copy(ptoc_context *context, const ptoc_nest *n);
/* By id: how often each node is used by the stores and by the nodes that they need. */
int *count_users(ptoc_context *context, const ptoc_nest *n);
/* How many loops over the reduction axes it takes to make all stores; at least 1. */
int reduction_loops_of(const ptoc_nest *n);
/* How many cores the parallel axes could keep busy, if each takes this many of the columns. */
extent parallel_units(const ptoc_nest *n, int64_t columns);
bool has_folds(const ptoc_nest *n);
/* Whether it adds up floats, whose sum depends on the order. */
bool has_ordered_sums(const ptoc_nest *n);
/* The highest level of any node. */
int levels_of(const ptoc_nest *n);

#endif
