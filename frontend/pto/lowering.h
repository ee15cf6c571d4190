/* Lowering from the syntax tree to graph IR.
 *
 * It is an interpreter. Expressions evaluate to items: numbers, lists and types are worked out at once, and a tensor
 * is a value in the graph, so evaluating an operation on tensors builds its ops. Functions are inlined by calling them.
 *
 * An error leaves the statement that it is in (see `pto_fail`), so no function here returns one. */
#ifndef PTOC_FRONTEND_PTO_LOWERING_H
#define PTOC_FRONTEND_PTO_LOWERING_H

#include "frontend/pto/limits.h"
#include "frontend/pto/syntax.h"
#include "ptoc/frontend.h"

#include <setjmp.h>

/* An integer, and how the user wrote it: extents hold only dynamic dims, but messages should name the fixed ones. */
typedef struct {
    const ptoc_extent *extent;
    const char *spelling; /* NULL where the extent says it all */
} pto_size;

typedef struct {
    int rank;
    pto_size sizes[PTOC_MAX_RANK];
} pto_shape;

typedef enum {
    PTO_ITEM_NONE,
    PTO_ITEM_ELLIPSIS,
    PTO_ITEM_BOOL,
    PTO_ITEM_INTEGER,
    PTO_ITEM_LARGE_INTEGER, /* a constant too large for a size, such as the largest i64 */
    PTO_ITEM_REAL,
    PTO_ITEM_STRING,
    PTO_ITEM_DTYPE,
    PTO_ITEM_TENSOR,
    PTO_ITEM_LIST,
} pto_item_kind;

typedef const struct pto_item pto_item;
struct pto_item {
    pto_item_kind kind;
    union {
        pto_size integer; /* of a bool too */
        __int128 large;
        const ptoc_number *real;
        const char *string;
        ptoc_dtype dtype;
        struct {
            ptoc_value *value;
            const pto_size *sizes;
        };
        struct {
            pto_item *const *elements;
            int count;
            int weight; /* counts the elements of nested lists too */
        };
    };
};
typedef PTOC_ARRAY(pto_item *) pto_items;

typedef enum {
    PTO_NAME_VALUE,
    PTO_NAME_DIM,
    PTO_NAME_CONST,
    PTO_NAME_INPUT,
    PTO_NAME_INOUT,
    PTO_NAME_OUTPUT,
    PTO_NAME_COUNTER,
    PTO_NAME_EXPIRED, /* belonged to a loop that has ended */
} pto_name_kind;

typedef struct pto_binding {
    const char *name;
    pto_name_kind kind;
    ptoc_location location;
    pto_item *item;      /* NULL for an output not yet assigned */
    bool is_spoiled;     /* by an error already reported */
    ptoc_stage *stage;   /* that assigned it */
    pto_item *carried;   /* its value on entry to the innermost loop that carries it, or NULL */
    ptoc_tensor *tensor; /* of an argument of the kernel */
    pto_shape *declared; /* that argument's shape */
    ptoc_op *store;      /* the `output` op, once it is assigned */
    int assigned_line;   /* where that argument was assigned as a whole, or 0 */
    struct pto_binding *earlier;
} pto_binding;

typedef struct pto_lowering pto_lowering;

/* A function written in C. The prelude declares its parameters, and `arguments` has an item for each. */
typedef struct {
    const char *name;
    pto_item *(*call)(pto_lowering *l, pto_item *const *arguments);
} pto_native;

typedef struct {
    const char *name;
    const pto_node *definition; /* of a built-in one, NULL until it is called */
    const char *text;           /* where a built-in one starts in the prelude */
    const pto_native *native;   /* or NULL */
    bool is_builtin;
    bool is_spoiled; /* by an error already reported */
    int order;       /* of definition: a function sees only earlier ones */
} pto_function;

/* The names of the file, or those of one call. */
typedef struct pto_scope {
    const pto_function *function; /* NULL for the file */
    const struct pto_scope *caller;
    ptoc_location call;
    pto_binding *latest;
    int id;
} pto_scope;

typedef struct pto_loop {
    const ptoc_symbol *counter;
    const ptoc_extent *first, *last;
    const struct pto_loop *outer;
    int depth;
} pto_loop;

/* Where lowering stands. It is put back after an error. */
typedef struct {
    pto_scope *scope;
    const pto_loop *loop;
    const char *builtin; /* the one that the user called, while inside it */
    const pto_binding *declaring;
    int depth;
    jmp_buf *recovery;
} pto_position;

typedef struct {
    const pto_binding *output;
    bool is_relative;
    double value;
} pto_tolerance;

struct pto_lowering {
    ptoc_context *context;
    ptoc_module *module;
    ptoc_builder builder; /* its location is always in the user's file */
    pto_position at;

    pto_scope file;
    int scope_count;
    ptoc_map bindings;            /* by scope and name */
    ptoc_map builtins, functions; /* by name */
    PTOC_ARRAY(pto_function *) all_functions;
    ptoc_map stages;      /* by name */
    ptoc_map seams;       /* by value */
    ptoc_map named_sizes; /* the `read` and `let` ops, by what they define */

    int override_count;
    const ptoc_override *overrides;
    PTOC_ARRAY(pto_binding *) outputs;    /* and inouts */
    PTOC_ARRAY(pto_tolerance) tolerances; /* of single outputs */
    double rtol, atol;                    /* of the other float outputs; NaN until set */
    ptoc_op *last_input;
    bool uses_half; /* f16 or bf16 */
    bool calls_grad;

    int steps;
    int failures;
};

/* errors.c */

/* Runs `work`. If that fails, puts the position back and returns false. */
bool pto_attempt(pto_lowering *l, void (*work)(pto_lowering *l, const pto_node *node), const pto_node *node);
/* Reports an error at the current location, and leaves the innermost attempt. */
_Noreturn void pto_fail(pto_lowering *l, const char *format, ...) PTOC_PRINTF(2, 3);
_Noreturn void pto_fail_quietly(pto_lowering *l);
/* Makes the node the current location, unless it is in the prelude. */
void pto_locate(pto_lowering *l, const pto_node *node);

const char *pto_describe(pto_lowering *l, pto_item *item);
const char *pto_size_string(pto_lowering *l, pto_size size);
const char *pto_shape_string(pto_lowering *l, const pto_shape *shape);

/* Finds the known name nearest to a wrong one. Start from `{.wrong = name}`. */
typedef struct {
    const char *wrong, *nearest;
    int distance;
} pto_guess;
void pto_consider(pto_guess *guess, const char *known);
const char *pto_did_you_mean(pto_lowering *l, const pto_guess *guess); /* "" with nothing near */

/* items.c */

pto_item *pto_new_item(pto_lowering *l, struct pto_item item);
pto_item *pto_none(void);
pto_item *pto_bool(pto_lowering *l, bool truth);
pto_item *pto_integer(pto_lowering *l, pto_size size);
pto_item *pto_whole(pto_lowering *l, __int128 value); /* an integer, or a large one */
pto_item *pto_real(pto_lowering *l, double constant);
pto_item *pto_dtype(pto_lowering *l, ptoc_dtype dtype);
pto_item *pto_list(pto_lowering *l, int count, pto_item *const *elements);
pto_item *pto_tensor(pto_lowering *l, ptoc_value *value, const pto_shape *shape);
pto_size pto_fixed(pto_lowering *l, int64_t value);

bool pto_is_none(pto_item *item);
bool pto_is_number(pto_item *item);
bool pto_is_constant(pto_item *item, double *value);
bool pto_is_whole(pto_item *item, __int128 *value); /* a constant integer or bool, exactly */
bool pto_find_dtype(const char *name, ptoc_dtype *dtype);
const char *pto_list_dtypes(pto_lowering *l); /* for messages */

/* These fail unless the item is of the kind; `what` names it in the message. */
pto_item *pto_expect_tensor(pto_lowering *l, pto_item *item, const char *what);
pto_size pto_expect_size(pto_lowering *l, pto_item *item, const char *what);
int64_t pto_expect_fixed(pto_lowering *l, pto_item *item, const char *what);
bool pto_expect_truth(pto_lowering *l, pto_item *item, const char *what);
ptoc_dtype pto_expect_dtype(pto_lowering *l, pto_item *item, const char *what);
int pto_expect_axis(pto_lowering *l, pto_item *item, int rank);
/* As in PyTorch, where a scalar has an axis 0 to name. */
int pto_expect_axis_of_any(pto_lowering *l, pto_item *item, int rank);
/* A bit for each axis that `dim` names. As in PyTorch, None and [] mean all, and a scalar has an axis 0 to name. */
unsigned pto_expect_axes(pto_lowering *l, pto_item *dim, int rank);
/* The elements of `f([a, b])` or of `f(a, b)`, given the list of arguments. */
pto_item *pto_unwrap_list(pto_item *list);
pto_shape pto_expect_shape(pto_lowering *l, pto_item *sizes);

/* numbers.c */

pto_size pto_size_operation(pto_lowering *l, pto_size a, pto_operator op, pto_size b);
/* The length of `range(start, stop, step)`, or less than 0 where that is empty. */
pto_size pto_range_length(pto_lowering *l, pto_size start, pto_size stop, int64_t step);
const ptoc_number *pto_as_real(pto_lowering *l, pto_item *number);
/* NULL where the result is known only at run time and is not a formula over dims. */
pto_item *pto_number_operation(pto_lowering *l, pto_item *a, pto_operator op, pto_item *b);

/* proofs.c */

bool pto_shown_le(pto_lowering *l, const ptoc_extent *a, const ptoc_extent *b);
bool pto_same_size(pto_size a, pto_size b);
/* "; it would with ..." and the declaration of a dim under which the claim holds, or "". */
const char *pto_advice_for_le(pto_lowering *l, const ptoc_extent *a, const ptoc_extent *b);
const char *pto_advice_for_equal(pto_lowering *l, const ptoc_extent *a, const ptoc_extent *b);
const char *pto_advice_for_multiple(pto_lowering *l, const ptoc_extent *a, const ptoc_extent *of);
bool pto_varies_by_turn(const pto_lowering *l, const ptoc_extent *extent);
/* These fail unless the size can be the length of an axis, which may be empty. */
void pto_check_length(pto_lowering *l, pto_size size, const char *what);
void pto_check_at_least(pto_lowering *l, pto_size size, int least, const char *what);
pto_size pto_not_negative(pto_lowering *l, pto_size size); /* the size, or 0 where that is negative */

/* ragged.c: sizes that only the cores know. */

/* Of a tensor of integers with no axes. */
pto_size pto_read_size(pto_lowering *l, pto_item *scalar);
/* The start or the length of a slice as a symbol from 0 through `max`, which the caller vouches for, as for the bound
 * `at_most`. */
const ptoc_extent *pto_name_size(pto_lowering *l, bool is_length, const ptoc_extent *value, int64_t max,
                                 const ptoc_extent *at_most);
/* What estimates take a size to be, over the dims. */
const ptoc_extent *pto_usual_size(const pto_lowering *l, const ptoc_extent *size);

/* shapes.c */

static inline int pto_rank(pto_item *tensor)
{
    return tensor->value->type->rank;
}

static inline ptoc_dtype pto_dtype_of(pto_item *tensor)
{
    return tensor->value->type->dtype;
}

pto_shape pto_shape_of(pto_item *item); /* a number's is empty */
void pto_insert_axis(pto_lowering *l, pto_shape *shape, int axis, pto_size size);
void pto_remove_axis(pto_shape *shape, int axis);
bool pto_same_shape(const pto_shape *a, const pto_shape *b);
pto_size pto_product(pto_lowering *l, const pto_shape *shape, int from, int to);
pto_shape pto_broadcast_shapes(pto_lowering *l, const pto_shape *a, const pto_shape *b);
const ptoc_type *pto_type(pto_lowering *l, ptoc_dtype dtype, const pto_shape *shape);

/* Views. They trust their arguments, except that `pto_expand` checks that the tensor broadcasts. */
pto_item *pto_reshape(pto_lowering *l, pto_item *x, const pto_shape *shape);
pto_item *pto_expand(pto_lowering *l, pto_item *x, const pto_shape *shape);
pto_item *pto_permute(pto_lowering *l, pto_item *x, const int *order);
pto_item *pto_move_axis(pto_lowering *l, pto_item *x, int from, int to);
pto_item *pto_slice(pto_lowering *l, pto_item *x, const ptoc_extent *const *starts, const pto_shape *shape,
                    const int64_t *steps);
pto_item *pto_merge_axes(pto_lowering *l, pto_item *x, int first, int last);
pto_item *pto_unsqueeze(pto_lowering *l, pto_item *x, int axis);
pto_item *pto_with_an_axis(pto_lowering *l, pto_item *x); /* a scalar as a vector of one */
pto_item *pto_squeeze(pto_lowering *l, pto_item *x, int axis);

/* elementwise.c */

/* Changes the type, and rounds only if the value cannot be kept: what assigning to a tensor of that type does. */
pto_item *pto_convert(pto_lowering *l, pto_item *x, ptoc_dtype dtype);
pto_item *pto_cast(pto_lowering *l, pto_item *x, ptoc_dtype dtype);
/* A tensor or a number as a tensor of this type and shape. */
pto_item *pto_materialize(pto_lowering *l, pto_item *x, ptoc_dtype dtype, const pto_shape *shape);
/* The type that the operands promote to. Fails unless they are tensors and numbers. */
ptoc_dtype pto_common_dtype(pto_lowering *l, int count, pto_item *const *operands);
/* An i4 as an i8, and anything else as it is. Fails for a small float, which takes no `work`, such as "sorting". */
pto_item *pto_computable(pto_lowering *l, pto_item *x, const char *work);
pto_item *pto_as_tensor(pto_lowering *l, pto_item *x);
pto_item *pto_unary(pto_lowering *l, pto_operator op, pto_item *x);
pto_item *pto_binary(pto_lowering *l, pto_item *a, pto_operator op, pto_item *b);
pto_item *pto_where(pto_lowering *l, pto_item *condition, pto_item *if_true, pto_item *if_false);

/* products.c */

pto_item *pto_matmul(pto_lowering *l, pto_item *a, pto_item *b);

/* subscripts.c, indexing.c and writes.c */

/* What a subscript picks out of a tensor. */
typedef struct {
    pto_shape window; /* has the tensor's rank */
    const ptoc_extent *starts[PTOC_MAX_RANK];
    int64_t steps[PTOC_MAX_RANK];
    pto_shape result;             /* the window, less the axes of integers, plus those of None */
    pto_item *ids[PTOC_MAX_RANK]; /* the tensors that index axes of the result */
} pto_selection;

const pto_selection *pto_select(pto_lowering *l, pto_item *base, const pto_node *subscript);
pto_item *pto_subscript(pto_lowering *l, pto_item *base, const pto_node *subscript);
/* `base` with `piece` in place of `base[subscript]`. */
pto_item *pto_update(pto_lowering *l, pto_item *base, const pto_node *subscript, pto_item *piece);
/* Indexes by tensors: `ids` has one or NULL for each axis. */
pto_item *pto_take(pto_lowering *l, pto_item *table, pto_item *const *ids);
/* How many of the axes that no tensor indexes come before those of the indices. */
int pto_axes_before_indices(int rank, pto_item *const *ids);
/* Whether it is known, or promised, that no index in range occurs twice. */
bool pto_is_unique(const ptoc_value *ids);
pto_item *pto_expect_indices(pto_lowering *l, pto_item *item, const char *what);
void pto_check_indexable(pto_lowering *l, pto_size length);

/* names.c */

pto_binding *pto_find(const pto_lowering *l, const pto_scope *scope, const char *name);
/* Binds the name in the current scope. Fails if it is bound already. */
pto_binding *pto_declare(pto_lowering *l, const char *name, pto_name_kind kind);
const char *pto_name_kind_string(pto_name_kind kind);
pto_item *pto_builtin_constant(pto_lowering *l, const char *name); /* or NULL */
pto_item *pto_read(pto_lowering *l, const char *name);

/* expressions.c, calls.c and prelude.c */

pto_item *pto_evaluate(pto_lowering *l, const pto_node *node);
/* Appends the node's value, or the elements of a starred one. */
void pto_evaluate_into(pto_lowering *l, const pto_node *node, pto_items *items);
bool pto_is_module(const pto_lowering *l, const pto_node *node); /* `torch`, `F` and the like */
pto_item *pto_call(pto_lowering *l, const pto_node *call);
void pto_define_function(pto_lowering *l, const pto_node *definition);
void pto_load_prelude(pto_lowering *l);
void pto_parse_builtin(pto_lowering *l, pto_function *function);

/* gradients.c */

bool pto_calls_grad(const pto_nodes *statements);
/* The prelude's `_surrogate(value, stand_in)`. The stand-in is evaluated only if a gradient may go through it. */
pto_item *pto_call_surrogate(pto_lowering *l, const pto_node *call);

/* Each ends with a zeroed entry. */
extern const pto_native pto_elementwise_natives[], pto_reduction_natives[], pto_product_natives[], pto_view_natives[],
    pto_constant_natives[], pto_indexing_natives[], pto_size_natives[], pto_einsum_natives[], pto_gradient_natives[];

/* statements.c and declarations.c */

/* Lowers one statement of a stage, loop or function. */
void pto_lower_statement(pto_lowering *l, const pto_node *statement);
/* The same, but an error ends only this statement, and silences later uses of the names that it sets. */
void pto_try_statement(pto_lowering *l, const pto_node *statement);
/* Reads `f16` or `f16[M, K]`. Returns whether there is a shape. */
bool pto_read_type(pto_lowering *l, const pto_node *type, ptoc_dtype *dtype, pto_shape *shape);
void pto_lower_declaration(pto_lowering *l, const pto_node *declaration);
/* Once the whole file is lowered: checks that the outputs are assigned, and settles their place and tolerances. */
void pto_finish_outputs(pto_lowering *l);

#endif
