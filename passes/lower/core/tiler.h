/* What the parts of the `tile` pass share. Each task becomes a kernel or, within a loop, a part of one. */
#ifndef PTOC_PASSES_LOWER_CORE_TILER_H
#define PTOC_PASSES_LOWER_CORE_TILER_H

#include "passes/analysis/cost/tiles.h"
#include "passes/analysis/placement.h"
#include "ptoc/pass.h"

/* What the lowering knows of a buffer. One that is neither resident nor direct is in global memory. */
typedef struct {
    const residence *resident;
    const direct_path *direct;
    ptoc_buffer *claimed; /* of a resident one */
    ptoc_tile first_slot; /* of a direct one */
    bool is_misfit;       /* a tile of a resident one does not start at a whole block */
    bool is_declared;     /* as a tensor of the module */
    extent base;          /* of one that an iteration of a shared task has a part of: where that starts */
} buffer_state;

typedef struct {
    ptoc_context *context; /* the pass's scratch memory; what the tile IR points to goes in the module's */
    ptoc_module *module;
    const ptoc_options *options;
    const ptoc_chip *chip;
    loop_facts facts;
    int64_t shortest_bypass; /* in bytes */
    ptoc_map bound;          /* from symbols of the loop IR to what stands for them in the tile IR */
    ptoc_map buffer_states, iterations, routines, functions, preloaded;
    ptoc_host_function *function; /* the one being written, or NULL */
    PTOC_ARRAY(const ptoc_symbol *)
    host_symbols; /* of the functions, the host's loops and the shared tasks that are open */
    ptoc_map tensor_names, kernel_names;
    PTOC_ARRAY(const ptoc_loop_buffer *) workspace;
    int64_t placed_bytes[PTOC_MEMORY_COUNT]; /* that the kernel being written keeps for its buffers on chip */
    bool is_measuring;                       /* a nest is being written only to see what it needs */
    extent rotated[ENGINE_COUNT]; /* in a shared task: this group's and this lane's place in the order of dealing */
    extent lanes_dealt;           /* in a shared task: the variable that a nest moves on by its items */
    extent peers;                 /* and how many iterations of it run that nest, if it is parallel */
    bool shares_groups;           /* with the other matmuls of a shared task */
    bool has_two_places;          /* each group, one for the rounds that are dealt forwards and one for the others */
    extent reach;                 /* over the dims: 0 where no ragged size can lead to this task, else 1; or NULL */
    ptoc_map dealt;               /* by kernel: how many items its groups take in turn, where that is known */
    bool is_in_recurrence;        /* the nest being written may read what it wrote in an earlier iteration */
    int promises;                 /* so far */
} tiler;

/* steps.c */
extent tiler_int(const tiler *t, int64_t value);
void bind_symbol(tiler *t, const ptoc_symbol *symbol, extent value);
extent resolve(tiler *t, extent e);
/* Names a value that is at least 1, whatever its formula can show. */
extent let_positive(ptoc_emitter *e, const char *name, extent value);
extent new_variable(ptoc_emitter *e, const char *name, extent value, int64_t max);
void assign(ptoc_emitter *e, extent variable, extent value);
/* A kernel, launched from where `host` stands. */
ptoc_kernel *add_launch(tiler *t, ptoc_emitter *host, const ptoc_task *task, const char *suffix);
void note_dealt(tiler *t, const ptoc_kernel *kernel, extent items);
/* A run that is this task's own in each iteration of the loops around it, or NULL if there are too many. */
extent new_promised_run(tiler *t);
/* Says that what follows is this iteration of a parallel loop, or no iteration if that is NULL. */
void promise_iteration(tiler *t, ptoc_emitter *e, const ptoc_task *loop, extent run, extent iteration);
team whole_launch(const tiler *t, bool of_cubes);
/* These open an `if`, unless the condition always holds or none of the lengths can be 0. They return whether they did,
 * for `end_if`. */
bool begin_if(ptoc_emitter *e, extent left, ptoc_relation relation, extent right);
bool begin_unless_empty(tiler *t, ptoc_emitter *e, int count, const extent *lengths);
void end_if(ptoc_emitter *e, bool opened);
void emit_signal(ptoc_emitter *e, engine by, ptoc_step_kind kind, ptoc_route route, int id);
void emit_group_barrier(ptoc_emitter *e, engine by); /* that engine's half of it */

/* memory.c */
buffer_state *state_of(tiler *t, const ptoc_loop_buffer *buffer);
/* While a loop is written: how many of its iterations this group has begun before the current one. */
extent iteration_of(const tiler *t, const ptoc_task *loop);
void set_iteration(tiler *t, const ptoc_task *loop, extent iteration);
/* The current iteration's slot of a direct buffer. */
ptoc_tile direct_slot(tiler *t, const ptoc_loop_buffer *in);
/* A one-element window at the address, with its symbols resolved. In a resident buffer it counts from this core's part.
 */
ptoc_window window_at(tiler *t, ptoc_address at);
/* Emits a scalar read of an i32 or i64 in global memory, on either kind of core. */
extent read_integer_at(tiler *t, ptoc_emitter *e, const char *name, ptoc_address at);
extent value_of_symbol(tiler *t, ptoc_emitter *e, const ptoc_task *let_or_read);
void check_index(ptoc_emitter *e, const ptoc_loop_buffer *table, ptoc_condition is_in_range);
/* The row that `id` picks from a table of `limit`. Negative ones count from the end; others out of range are a fault on
 * the simulator, and clamped on a chip. */
extent checked_index(ptoc_emitter *e, extent id, extent limit, const ptoc_loop_buffer *table);
typedef struct {
    extent first, count;
} page_part;
/* Opens a loop over the pages that the window's `lines` lie in, and gives those of one page. It moves the window to
 * where they would lie if the page held them all. */
page_part begin_pages(tiler *t, ptoc_emitter *e, ptoc_address table, const ptoc_pages *pages, ptoc_window *window,
                      extent lines);
/* Emits a load, past L2 when the tensor is a large input that is read once. `passes` is how often the task reads it,
 * or NULL for more than once. */
void emit_load(tiler *t, ptoc_emitter *e, ptoc_tile tile, ptoc_window window, const ptoc_loop_buffer *from,
               extent passes);

#endif
