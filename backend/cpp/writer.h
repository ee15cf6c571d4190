/* What the files of the PTO C++ emitter share. */
#ifndef PTOC_BACKEND_CPP_WRITER_H
#define PTOC_BACKEND_CPP_WRITER_H

#include "backend/lowering.h"

enum { PTOC_LAYOUT_COUNT = PTOC_NN + 1 };

typedef PTOC_ARRAY(const char *) ptoc_words;

/* What some code reads: symbols, registers and tensors, and the steps whose results are among them. */
typedef struct {
    ptoc_map objects;
    PTOC_ARRAY(const ptoc_tensor *) tensors; /* in no particular order */
    bool has_workspace;
    bool has_uncached; /* the functions that it calls included */
} ptoc_uses;

typedef struct {
    const ptoc_module *module;
    ptoc_context *context;
    ptoc_arch arch;
    ptoc_cores cores;
    ptoc_text *text;
    int depth; /* of indentation */

    ptoc_map spellings, bindings; /* of names.c */
    PTOC_ARRAY(struct ptoc_binding *) scope;
    ptoc_map views, assignments; /* of operands.c */

    ptoc_map function_uses; /* of functions.c */
    ptoc_map program_uses;  /* of uses.c */
    ptoc_uses run_by_cores; /* the kernels that a core's program runs */

    const ptoc_host_function *function; /* whose parameters are in scope instead of the module's tensors, or NULL */
    const ptoc_kernel *kernel;          /* NULL on the host */
    bool is_cube;
    const ptoc_uses *uses; /* of the function being written */

    /* What the top of the file has to declare. */
    struct {
        bool tiles[PTOC_ALL_MEMORY_COUNT][PTOC_LAYOUT_COUNT];
        bool windows[PTOC_LAYOUT_COUNT][2]; /* without planes, and with */
        bool atoms[PTOC_ATOM_MAX + 1];
        bool check, promise, signal, ramp;
    } needs;
} ptoc_cpp_writer;

/* text.c */
void ptoc_cpp_line(ptoc_cpp_writer *w, const char *format, ...) PTOC_PRINTF(2, 3);
void ptoc_cpp_pair(ptoc_cpp_writer *w, const char *first, const char *second); /* on one line if they fit */
void ptoc_cpp_verbatim(ptoc_cpp_writer *w, const char *lines);
void ptoc_cpp_comment(ptoc_cpp_writer *w, const char *comment);
/* The items parted by commas, over as many lines as they need. */
void ptoc_cpp_list(ptoc_cpp_writer *w, const char *head, const ptoc_words *items, const char *tail);
void ptoc_cpp_add(const ptoc_cpp_writer *w, ptoc_words *words, const char *format, ...) PTOC_PRINTF(3, 4);
const char *ptoc_cpp_string(const ptoc_cpp_writer *w, const char *string);
const char *ptoc_cpp_type(ptoc_dtype dtype);
/* What a pointer to the tensor points to: bytes, for a type that some chips lack. */
const char *ptoc_cpp_pointee(const ptoc_tensor *tensor);

/* names.c. A name is like its hint, is safe in C++, and differs from every other in scope. */
void ptoc_cpp_reserve_names(ptoc_cpp_writer *w);
const char *ptoc_cpp_bind(ptoc_cpp_writer *w, const void *object, const char *hint, const char *suffix);
/* Binds one of the module's tensors for good. No function sees those, so their parameters may have the same names. */
void ptoc_cpp_bind_argument(ptoc_cpp_writer *w, const void *object, const char *hint, const char *suffix);
void ptoc_cpp_bind_verbatim(ptoc_cpp_writer *w, const void *object, const char *expression);
const char *ptoc_cpp_name(const ptoc_cpp_writer *w, const void *object); /* NULL out of scope */
void ptoc_cpp_leave_scope(ptoc_cpp_writer *w, int scope_count);

/* A tensor's uncached alias is named and used apart from the tensor. */
static inline const void *ptoc_uncached_alias(const ptoc_tensor *tensor)
{
    return &tensor->role;
}

/* expression.c */
const char *ptoc_cpp_extent(ptoc_cpp_writer *w, const ptoc_extent *extent);
const char *ptoc_cpp_sum(ptoc_cpp_writer *w, const char *base, const ptoc_extent *offset);
const char *ptoc_cpp_condition(ptoc_cpp_writer *w, ptoc_condition condition);
const char *ptoc_cpp_scalar(ptoc_cpp_writer *w, const ptoc_argument *scalar, ptoc_dtype dtype);

/* uses.c */
void ptoc_use_extent(ptoc_uses *uses, const ptoc_extent *extent);
const ptoc_uses *ptoc_uses_of_program(ptoc_cpp_writer *w, const ptoc_kernel *kernel, bool on_cube);
void ptoc_use_kernel(ptoc_cpp_writer *w, ptoc_uses *uses, const ptoc_kernel *kernel); /* its parameters */
void ptoc_use_host(ptoc_cpp_writer *w, ptoc_uses *uses, const ptoc_steps *host);
bool ptoc_is_used(const ptoc_uses *uses, const void *object);

/* operands.c. PTO takes its operands by reference, so each needs a name; these declare one if none is in scope. */
typedef struct {
    bool rows, columns;
} ptoc_dynamic_extents;
ptoc_dynamic_extents ptoc_dynamic_extents_of(const ptoc_tile *tile);
const char *ptoc_cpp_tile(ptoc_cpp_writer *w, const ptoc_tile *tile, ptoc_dynamic_extents dynamic);
const char *ptoc_cpp_window_pointer(ptoc_cpp_writer *w, const ptoc_window *window);
const char *ptoc_cpp_window(ptoc_cpp_writer *w, const ptoc_window *given);
void ptoc_cpp_note_assignment(ptoc_cpp_writer *w, const ptoc_symbol *variable);
void ptoc_cpp_operand_aliases(ptoc_cpp_writer *w);

/* instruction.c */
void ptoc_cpp_instruction(ptoc_cpp_writer *w, const ptoc_step *step);
/* Where both branches begin by writing one tile, declares it once, before the `if`. */
void ptoc_cpp_declare_common_result(ptoc_cpp_writer *w, const ptoc_step *branch);
void ptoc_cpp_reset_mask(ptoc_cpp_writer *w);

/* steps.c */
void ptoc_cpp_steps(ptoc_cpp_writer *w, const ptoc_steps *block);

/* kernels.c */
void ptoc_cpp_core_programs(ptoc_cpp_writer *w, const ptoc_kernel *kernel);
void ptoc_cpp_entry(ptoc_cpp_writer *w, const ptoc_kernel *kernel);
void ptoc_cpp_launch(ptoc_cpp_writer *w, const ptoc_kernel *kernel);
void ptoc_cpp_launch_on_core(ptoc_cpp_writer *w, const ptoc_kernel *kernel);
bool ptoc_needs_signal_address(const ptoc_cpp_writer *w, const ptoc_kernel *kernel);

/* functions.c */
void ptoc_find_uses_of_functions(ptoc_cpp_writer *w);
const ptoc_uses *ptoc_uses_of_function(const ptoc_cpp_writer *w, const ptoc_host_function *function);
/* Names the parameters of `function`, which may be NULL, and gives the scope to go back to. */
int ptoc_cpp_enter_function(ptoc_cpp_writer *w, const ptoc_host_function *function);
void ptoc_cpp_leave_function(ptoc_cpp_writer *w, int scope);
/* A pointer for each workspace tensor that `host` passes to a function. */
void ptoc_cpp_declare_passed_workspace(ptoc_cpp_writer *w, const ptoc_steps *host);
void ptoc_cpp_function(ptoc_cpp_writer *w, const ptoc_host_function *function);
void ptoc_cpp_call(ptoc_cpp_writer *w, const ptoc_step *call);
/* The calls of the same function that follow it make a loop. Gives the last one written. */
const ptoc_step *ptoc_cpp_calls_on_core(ptoc_cpp_writer *w, const ptoc_step *first);

/* runtime.c: the host's dealings with CANN, or with the simulator. */
void ptoc_cpp_runtime_prototypes(ptoc_cpp_writer *w);
void ptoc_cpp_runtime(ptoc_cpp_writer *w, bool needs_uncached_offset);

/* host.c */
/* floor_div, min_of and the like. A function is for the host or for the cores, so each side has its own. */
void ptoc_cpp_arithmetic(ptoc_cpp_writer *w, const char *qualifiers, bool writes_all);
void ptoc_cpp_host(ptoc_cpp_writer *w, const ptoc_uses *uses);

#endif
