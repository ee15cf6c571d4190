/* The tile IR: structured control flow around PTO instructions. Every index is an extent.
 *
 * `tile` writes it as if instructions ran one at a time and memory were plentiful. `compose` may join its launches,
 * `pipeline` gives buffers their slots, `allocate` their addresses, and `sync` orders the pipes. */
#ifndef PTOC_TILE_H
#define PTOC_TILE_H

#include "ptoc/instruction.h"
#include "ptoc/module.h"

typedef struct ptoc_step ptoc_step;

typedef struct {
    ptoc_step *first, *last;
    ptoc_step *owner; /* NULL at the top */
} ptoc_steps;

/* On-chip memory. A buffer's `claim` step starts its life: what it held before is lost, and it lives until its last
 * use in that block. A buffer of several slots moves on to the next at each claim, so that one pipe can fill it while
 * another still reads the last. */
typedef struct {
    const char *name; /* need not be unique */
    ptoc_memory memory;
    int64_t bytes; /* of one slot */
    int slots;
    const ptoc_extent *slot; /* the current one; NULL until `pipeline` has run */
    int64_t address;         /* of slot 0, the rest following; -1 until `allocate` has run */
} ptoc_buffer;

typedef struct {
    ptoc_buffer *buffer;
    const ptoc_extent *offset; /* bytes into the slot */
    ptoc_dtype dtype;
    ptoc_layout layout;
    int rows, columns;
    const ptoc_extent *valid_rows, *valid_columns;
    ptoc_pad pad;
    bool compact; /* L0 only: fractals are packed to the valid extents */
} ptoc_tile;

/* `planes` windows of `rows` by `columns`. For ND `stride` parts the rows, for DN the columns. All count elements. */
typedef struct {
    ptoc_tensor *tensor;
    const ptoc_extent *offset;
    ptoc_dtype dtype; /* usually the tensor's; bool is read as u8 */
    ptoc_layout layout;
    const ptoc_extent *rows, *columns, *stride;
    const ptoc_extent *planes, *plane_stride; /* NULL for one window; planes fold into the tile's rows */
    bool uncached;                            /* read through the alias that bypasses L2, where there is one */
    bool is_in_place; /* no other such window, in another iteration of any loop around both, has any of its elements */
    bool is_part;     /* the loads of such windows fill different bytes of their buffer, until it is claimed again */
} ptoc_window;

/* A float that `GET_VALUE` read. */
typedef struct {
    const char *name;
    ptoc_dtype dtype;
} ptoc_register;

typedef enum {
    PTOC_ARGUMENT_TILE,
    PTOC_ARGUMENT_WINDOW,
    PTOC_ARGUMENT_CONSTANT,
    PTOC_ARGUMENT_EXTENT,
    PTOC_ARGUMENT_REGISTER,
} ptoc_argument_kind;

/* A scalar is converted to the type that the instruction takes there. */
typedef struct {
    ptoc_argument_kind kind;
    union {
        ptoc_tile tile;
        ptoc_window window;
        double constant;
        const ptoc_extent *extent;
        const ptoc_register *reg;
    };
} ptoc_argument;

/* Who is released by a signal. The first three stay within a group, and the last joins all the launch's cores of one
 * kind. Both vector cores must make every signal and wait. */
typedef enum { PTOC_CUBE_TO_VECTORS, PTOC_VECTORS_TO_CUBE, PTOC_AMONG_VECTORS, PTOC_AMONG_ALL } ptoc_route;

typedef enum {
    PTOC_STEP_COMMENT,     /* `text` */
    PTOC_STEP_FOR,         /* `symbol` from `value` up to `limit` (exclusive) by `stride`: `body`. May run no turn. */
    PTOC_STEP_IF,          /* `condition`: `body`, else `otherwise` */
    PTOC_STEP_LET,         /* `symbol` is `value` for the rest of the block */
    PTOC_STEP_VARIABLE,    /* the same, but `assign` may change it */
    PTOC_STEP_ASSIGN,      /* `symbol` becomes `value` */
    PTOC_STEP_CLAIM,       /* `buffer` */
    PTOC_STEP_INSTRUCTION, /* `opcode`, `modifiers`, `arguments`; GET_VALUE defines `symbol` (an integer) or `reg` */
    PTOC_STEP_CHECK,       /* `condition` is a fault on the simulator if false, with `text`; nothing on a device */
    PTOC_STEP_SET_FLAG,    /* from `pipe` to `to_pipe`, with the id `value` */
    PTOC_STEP_WAIT_FLAG,
    PTOC_STEP_BARRIER,  /* `pipe` */
    PTOC_STEP_SIGNAL,   /* along `route`, with the id `value`, once `pipe` has done its earlier work */
    PTOC_STEP_AWAIT,    /* that signal, before `pipe` goes on */
    PTOC_STEP_SYNC_ALL, /* every core of the launch */
    PTOC_STEP_LAUNCH,   /* `kernel`. A core runs its own program of it, and waits for no other. */
    /* `function`, with `bindings` for its tensors and `arguments` for its integers. A core can call one that is a
     * single launch. */
    PTOC_STEP_CALL,
    /* This core's accesses to the tensor of the window `arguments[0]` now belong to part `value` of run `limit`, or to
     * none if that is negative. The simulator faults with `text` if one part writes what another of its run touches.
     * With no argument it ends all promises, as the end of a launch does. */
    PTOC_STEP_PROMISE,
} ptoc_step_kind;

/* What a tensor parameter stands for: `tensor`, from the element `offset` on. */
typedef struct {
    ptoc_tensor *tensor;
    const ptoc_extent *offset;
} ptoc_tensor_binding;

struct ptoc_step {
    ptoc_step_kind kind;
    ptoc_location location;
    ptoc_steps *block;
    ptoc_step *previous, *next;

    const char *text;
    const ptoc_symbol *symbol;
    const ptoc_register *reg;
    const ptoc_extent *value, *limit, *stride;
    ptoc_condition condition;
    ptoc_steps body, otherwise;
    ptoc_buffer *buffer;
    ptoc_opcode opcode;
    ptoc_modifiers modifiers;
    int argument_count;
    ptoc_argument *arguments;
    ptoc_pipe pipe, to_pipe;
    ptoc_route route;
    struct ptoc_kernel *kernel;
    struct ptoc_host_function *function;
    ptoc_tensor_binding *bindings;
    ptoc_stage_renamings stages;
};

/* Launches that the host makes more than once, on different tensors.
 *
 * The function and its kernels see the dims, its parameters, and workspace tensors that nothing else uses and that hold
 * nothing from one call to the next. Memory that it writes through one parameter must not be reachable through another.
 */
typedef struct ptoc_host_function {
    const char *name;
    PTOC_ARRAY(ptoc_tensor *) tensors; /* an input stands for an input and an inout for an inout; else PTOC_ANY_ROLE */
    PTOC_ARRAY(const ptoc_symbol *) integers;
    ptoc_steps host; /* it may call the functions before this one */
} ptoc_host_function;

/* One launch. It must be right on any number of groups, and either program may be empty.
 *
 * Within a core, `sync` orders accesses to a tensor that the kernel both writes and reads. Two writes are taken to
 * be disjoint unless one is atomic or `writes_overlap` is set. Between cores the kernel's own signals do it. */
typedef struct ptoc_kernel {
    const char *name;
    const char *stage;
    const ptoc_extent *groups; /* the most that have work, over the dims and its function's integers */
    bool writes_overlap;
    ptoc_steps cube, vector;
    const ptoc_host_function *function; /* the one that launches it; NULL for the program's own `host` */
    /* Or NULL. Over the dims: 1 where one group could run all of it in the time that waiting for the others takes. */
    const ptoc_extent *is_short;
} ptoc_kernel;

typedef struct ptoc_program {
    char chip_for_built_plugins[PTOC_FIRST_CHIP_BYTES]; /* they read the start of `chip` here */
    /* What a core knows of itself. `lane` counts the vector cores of the whole launch, `sibling` those of a group.
     * A program that has no cube work uses only `lane` and `lanes`. */
    const ptoc_symbol *group, *groups, *lane, *lanes, *sibling;
    PTOC_ARRAY(ptoc_kernel *) kernels;
    ptoc_steps host;                    /* comments, ifs, loops, launches and calls, in stream order */
    const ptoc_extent *workspace_bytes; /* NULL until `allocate` has run */
    PTOC_ARRAY(ptoc_host_function *) functions;
    ptoc_chip chip; /* last, so that it can grow */
} ptoc_program;

#define ptoc_foreach_step(step, block) for (ptoc_step *step = (block)->first; step; step = step->next)
#define ptoc_foreach_step_safe(step, block)                                                                            \
    for (ptoc_step *step = (block)->first, *step##_next = step ? step->next : NULL; step;                              \
         step = step##_next, step##_next = step ? step->next : NULL)
/* Every step of a block and of the blocks in it, in the order of the text. The step in hand must not be unlinked. */
#define ptoc_walk_steps(step, block)                                                                                   \
    for (ptoc_step *step = (block)->first; step; step = ptoc_next_step_within(block, step))
ptoc_step *ptoc_next_step_within(const ptoc_steps *root, const ptoc_step *step);

/* Gives the module an empty program; the caller sets the level once it is filled. */
ptoc_program *ptoc_new_program(ptoc_module *module, const ptoc_chip *chip);
ptoc_kernel *ptoc_new_kernel(ptoc_module *module, const char *name, const char *stage);
ptoc_host_function *ptoc_new_host_function(ptoc_module *module, const char *name);
ptoc_tensor *ptoc_new_workspace(ptoc_module *module, const char *name, const ptoc_type *type);

/* A cursor, and the location that new steps get. */
typedef struct {
    ptoc_module *module;
    ptoc_steps *block;
    ptoc_step *before; /* NULL: at the end of the block */
    ptoc_location location;
} ptoc_emitter;

ptoc_emitter ptoc_emitter_before(ptoc_module *module, ptoc_step *step);
ptoc_emitter ptoc_emitter_after(ptoc_module *module, ptoc_step *step);
ptoc_step *ptoc_emit_step(ptoc_emitter *e, ptoc_step_kind kind); /* the caller sets its fields */
void ptoc_insert_step(ptoc_emitter *e, ptoc_step *step);
void ptoc_unlink_step(ptoc_step *step);

void ptoc_emit_comment(ptoc_emitter *e, const char *format, ...) PTOC_PRINTF(2, 3);
/* These two move the cursor inside the new step, until `ptoc_emit_end`. The first returns the loop's variable. */
const ptoc_extent *ptoc_emit_for(ptoc_emitter *e, const char *name, const ptoc_extent *start, const ptoc_extent *limit,
                                 const ptoc_extent *stride);
void ptoc_emit_if(ptoc_emitter *e, const ptoc_extent *left, ptoc_relation relation, const ptoc_extent *right);
void ptoc_emit_else(ptoc_emitter *e);
void ptoc_emit_end(ptoc_emitter *e);
/* Names a value, unless it is a constant or a symbol with that range already. The caller vouches for the range. */
const ptoc_extent *ptoc_emit_let(ptoc_emitter *e, const char *name, const ptoc_extent *value);
const ptoc_extent *ptoc_emit_let_within(ptoc_emitter *e, const char *name, const ptoc_extent *value, int64_t min,
                                        int64_t max);
ptoc_buffer *ptoc_emit_claim(ptoc_emitter *e, const char *name, ptoc_memory memory, int64_t bytes, int slots);
ptoc_step *ptoc_emit_instruction(ptoc_emitter *e, ptoc_opcode opcode, int count, const ptoc_argument *arguments);
#define ptoc_emit(e, opcode, ...)                                                                                      \
    ptoc_emit_instruction(e, opcode, PTOC_COUNT(((ptoc_argument[]){__VA_ARGS__})), (ptoc_argument[]){__VA_ARGS__})

/* An instruction step as instruction.h wants it, with each extent at its upper bound and no addresses. */
ptoc_instruction ptoc_describe_step(const ptoc_step *step, ptoc_isa_operand operands[PTOC_MAX_OPERANDS]);
/* The type that a scalar argument is converted to; i64 for an index or a count. */
ptoc_dtype ptoc_scalar_type(const ptoc_step *step, int argument);
int64_t ptoc_tile_bytes(const ptoc_tile *tile);
/* Its buffer's, except that an e8m0 tile of a buffer in L0A or L0B is that buffer's scales, which lie beside it. */
ptoc_memory ptoc_tile_memory(const ptoc_tile *tile);
/* Whether K is laid out in whole groups of 16, as a transposing load of f32 needs. PTO calls it SetKAligned. */
bool ptoc_is_k_aligned(const ptoc_tile *tile);
/* Each extent that the step itself reads, the slots of its tiles included. */
void ptoc_visit_step_extents(const ptoc_step *step, void (*visit)(const ptoc_extent *extent, void *user), void *user);

static inline ptoc_argument ptoc_tile_argument(ptoc_tile tile)
{
    return (ptoc_argument){.kind = PTOC_ARGUMENT_TILE, .tile = tile};
}

static inline ptoc_argument ptoc_window_argument(ptoc_window window)
{
    return (ptoc_argument){.kind = PTOC_ARGUMENT_WINDOW, .window = window};
}

static inline ptoc_argument ptoc_constant_argument(double constant)
{
    return (ptoc_argument){.kind = PTOC_ARGUMENT_CONSTANT, .constant = constant};
}

static inline ptoc_argument ptoc_extent_argument(const ptoc_extent *extent)
{
    return (ptoc_argument){.kind = PTOC_ARGUMENT_EXTENT, .extent = extent};
}

#endif
