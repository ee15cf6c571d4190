/* The graph IR: whole tensors and a few primitives, in SSA form.
 *
 * A float value's type is a floor. Arithmetic is carried in f32 or better, and only `cast` must round; seams, outputs
 * and the operands of `matmul` round too, but the reference does not.
 *
 * Nothing is implicit: the operands of an elementwise op have one shape and one type, by way of `expand` and
 * `promote`. Integers wrap at their type's width. */
#ifndef PTOC_GRAPH_H
#define PTOC_GRAPH_H

#include "ptoc/module.h"

typedef struct ptoc_op ptoc_op;
typedef struct ptoc_value ptoc_value;
typedef struct ptoc_block ptoc_block;

typedef enum {
    PTOC_CLASS_SOURCE,
    PTOC_CLASS_ELEMENTWISE,
    PTOC_CLASS_VIEW,
    PTOC_CLASS_COMPUTE,
    PTOC_CLASS_STRUCTURE,
} ptoc_op_class;

typedef enum {
#define PTOC_OP(kind, ...) PTOC_OP_##kind,
#include "ptoc/ops.def"
#undef PTOC_OP
} ptoc_op_kind;

enum {
#define PTOC_OP(kind, ...) +1 /* NOLINT(bugprone-macro-parentheses) */
    PTOC_OP_COUNT = 0
#include "ptoc/ops.def"
#undef PTOC_OP
};

typedef struct {
    const char *name;
    ptoc_op_class op_class;
    int operands, results; /* -1: any number */
} ptoc_op_info;
const ptoc_op_info *ptoc_op_info_of(ptoc_op_kind kind);

typedef struct ptoc_use {
    ptoc_value *value;
    ptoc_op *user;
    struct ptoc_use *next, **back;
} ptoc_use;

struct ptoc_value {
    const ptoc_type *type;
    const char *name; /* the user's, or NULL; need not be unique */
    ptoc_op *op;      /* the op that gives it; for a carried value, the loop */
    int index;        /* among the op's results, or among the loop's carried values */
    bool is_carried;
    int id; /* unique in the graph and below its `value_count`, for side tables */
    ptoc_use *uses;
};

struct ptoc_block {
    ptoc_op *first, *last;
    ptoc_op *owner; /* the loop, or NULL at the top */
};

/* The ops of a stage are adjacent. From other stages they use only the results of `input`, `seam` and `output`. */
typedef struct {
    const char *name;
    ptoc_location location;
    bool fuse_with_next; /* the user opted in */
} ptoc_stage;

struct ptoc_op {
    ptoc_op_kind kind;
    ptoc_location location;
    ptoc_stage *stage; /* NULL for `input`, and for loose statements until `decompose` has run */
    ptoc_block *block;
    ptoc_op *previous, *next;
    int operand_count, result_count;
    ptoc_use *operands;
    ptoc_value *results;

    /* Attributes. ops.def says which op has which. */
    ptoc_tensor *tensor;
    double constant;
    const ptoc_symbol *symbol;
    const ptoc_extent *extent, *limit;
    int axis;
    unsigned axes; /* a bit for each */
    union {
        bool flag;           /* any of the following */
        bool is_descending;  /* sort */
        bool adds;           /* scatter */
        bool is_independent; /* loop */
        bool is_in_words;    /* input, output */
        bool is_unspecified; /* empty */
    };
    const int *order;
    const ptoc_extent *const *starts;
    const int64_t *steps;
    ptoc_block *body;
    ptoc_value *carried; /* as many as there are operands */
    bool is_on_host;     /* a loop whose body's ops are launches, like those outside loops */
    bool is_parallel;    /* loop */
    bool is_shared;      /* a loop that is one launch, in which all cores share the work of each of the body's ops */
    bool is_unique;      /* scatter */
    const int64_t *dilations;
};

typedef struct ptoc_graph {
    ptoc_block body;
    PTOC_ARRAY(ptoc_stage *) stages; /* in order; empty while the statements are loose */
    int value_count;
} ptoc_graph;

#define ptoc_foreach_op(op, block) for (ptoc_op *op = (block)->first; op; op = op->next)
#define ptoc_foreach_op_reverse(op, block) for (ptoc_op *op = (block)->last; op; op = op->previous)
#define ptoc_foreach_op_safe(op, block)                                                                                \
    for (ptoc_op *op = (block)->first, *op##_next = op ? op->next : NULL; op;                                          \
         op = op##_next, op##_next = op ? op->next : NULL)
/* Every op of a block and of the loops in it, each loop before its body. The op in hand must not be erased. */
#define ptoc_walk_ops(op, block) for (ptoc_op *op = (block)->first; op; op = ptoc_next_op_within(block, op))
ptoc_op *ptoc_next_op_within(const ptoc_block *root, const ptoc_op *op);
#define ptoc_foreach_use(use, of) for (ptoc_use *use = (of)->uses; use; use = use->next)

static inline ptoc_value *ptoc_operand(const ptoc_op *op, int index)
{
    return op->operands[index].value;
}

static inline ptoc_value *ptoc_result(const ptoc_op *op)
{
    return &op->results[0];
}

/* NULL for a carried value. */
static inline ptoc_op *ptoc_defining_op(const ptoc_value *value)
{
    return value->is_carried ? NULL : value->op;
}

void ptoc_set_operand(ptoc_op *op, int index, ptoc_value *value);
void ptoc_replace_uses(ptoc_value *old_value, ptoc_value *new_value);
void ptoc_erase_op(ptoc_op *op);                      /* its results must be unused */
void ptoc_replace_op(ptoc_op *op, ptoc_value *value); /* the value inherits the result's name if it has none */
bool ptoc_is_inside(const ptoc_op *op, const ptoc_op *loop);
/* Erases the ops, other than inputs, on which no output depends. Seams that nothing reads go too. */
void ptoc_remove_dead_ops(ptoc_module *module);

/* Calls `visit` on each extent in the op's attributes and result types. */
void ptoc_visit_extents(const ptoc_op *op, void (*visit)(const ptoc_extent *extent, void *user), void *user);

static inline ptoc_op_class ptoc_class_of(const ptoc_op *op)
{
    return ptoc_op_info_of(op->kind)->op_class;
}

static inline bool ptoc_is_comparison(ptoc_op_kind kind)
{
    return kind == PTOC_OP_EQ || kind == PTOC_OP_NE || kind == PTOC_OP_LT || kind == PTOC_OP_LE;
}

/* Of a matmul's result, from that of an operand. */
static inline ptoc_dtype ptoc_product_dtype(ptoc_dtype operand)
{
    return operand == PTOC_I8 ? PTOC_I32 : ptoc_is_fp8(operand) ? PTOC_F32 : operand;
}

/* The op that gives the value, if it is of this kind; else NULL. */
static inline ptoc_op *ptoc_defined_by(const ptoc_value *value, ptoc_op_kind kind)
{
    return !value->is_carried && value->op->kind == kind ? value->op : NULL;
}

/* A cursor, and the location and stage that new ops get. */
typedef struct {
    ptoc_module *module;
    ptoc_block *block;
    ptoc_op *before; /* NULL: at the end of the block */
    ptoc_location location;
    ptoc_stage *stage;
} ptoc_builder;

ptoc_builder ptoc_builder_at_end(ptoc_module *module, ptoc_block *block);
ptoc_builder ptoc_builder_before(ptoc_module *module, ptoc_op *op); /* takes its location and stage */

/* Builds the replacement of an op's result at the cursor, without using that result, or gives NULL to keep the op. */
typedef ptoc_value *ptoc_rewrite(ptoc_builder *b, ptoc_op *op, void *user);
/* Offers each op that has one result, definitions before uses, and then removes dead ops. New ops are not offered. */
void ptoc_rewrite_ops(ptoc_module *module, ptoc_rewrite *rewrite, void *user);

/* Any op; the caller sets its attributes. */
ptoc_op *ptoc_build_op(ptoc_builder *b, ptoc_op_kind kind, int operand_count, ptoc_value *const *operands,
                       int result_count, const ptoc_type *const *result_types);

/* These work out the result's type. Operands must already obey the op's rules. */
ptoc_value *ptoc_build_input(ptoc_builder *b, ptoc_tensor *tensor);
ptoc_value *ptoc_build_output(ptoc_builder *b, ptoc_tensor *tensor, ptoc_value *value);
ptoc_value *ptoc_build_seam(ptoc_builder *b, ptoc_value *value);
ptoc_value *ptoc_build_constant(ptoc_builder *b, const ptoc_type *type, double constant);
ptoc_value *ptoc_build_empty(ptoc_builder *b, const ptoc_type *type);
ptoc_value *ptoc_build_extent(ptoc_builder *b, const ptoc_type *type, const ptoc_extent *extent);
ptoc_value *ptoc_build_iota(ptoc_builder *b, const ptoc_type *type, int axis);
ptoc_value *ptoc_build_unary(ptoc_builder *b, ptoc_op_kind kind, ptoc_value *x);
ptoc_value *ptoc_build_binary(ptoc_builder *b, ptoc_op_kind kind, ptoc_value *x, ptoc_value *y);
ptoc_value *ptoc_build_select(ptoc_builder *b, ptoc_value *condition, ptoc_value *if_true, ptoc_value *if_false);
ptoc_value *ptoc_build_cast(ptoc_builder *b, ptoc_value *x, ptoc_dtype dtype);
ptoc_value *ptoc_build_promote(ptoc_builder *b, ptoc_value *x, ptoc_dtype dtype);
ptoc_value *ptoc_build_reshape(ptoc_builder *b, ptoc_value *x, int rank, const ptoc_extent *const *shape);
ptoc_value *ptoc_build_expand(ptoc_builder *b, ptoc_value *x, const ptoc_extent *const *shape);
ptoc_value *ptoc_build_permute(ptoc_builder *b, ptoc_value *x, const int *order);
ptoc_value *ptoc_build_slice(ptoc_builder *b, ptoc_value *x, const ptoc_extent *const *starts,
                             const ptoc_extent *const *shape, const int64_t *steps); /* NULL steps: all 1 */
/* As many windows as fit. */
ptoc_value *ptoc_build_window(ptoc_builder *b, ptoc_value *x, int axis, const ptoc_extent *size, int64_t step,
                              int64_t dilation);
ptoc_value *ptoc_build_concat(ptoc_builder *b, int count, ptoc_value *const *pieces, int axis);
ptoc_value *ptoc_build_update(ptoc_builder *b, ptoc_value *base, ptoc_value *piece, const ptoc_extent *const *starts);
ptoc_value *ptoc_build_reduce(ptoc_builder *b, ptoc_op_kind kind, ptoc_value *x, unsigned axes);
ptoc_value *ptoc_build_cumsum(ptoc_builder *b, ptoc_value *x, int axis);
ptoc_value *ptoc_build_reinterpret(ptoc_builder *b, ptoc_value *x, ptoc_dtype dtype);
ptoc_value *ptoc_build_matmul(ptoc_builder *b, ptoc_value *x, ptoc_value *y);
/* With a stride and a dilation for each spatial axis. */
ptoc_value *ptoc_build_convolution(ptoc_builder *b, ptoc_value *x, ptoc_value *w, const int64_t *strides,
                                   const int64_t *dilations, const ptoc_extent *groups);
/* The body is empty; end it with a `yield`. */
ptoc_op *ptoc_build_loop(ptoc_builder *b, const ptoc_symbol *variable, const ptoc_extent *start,
                         const ptoc_extent *limit, int carried_count, ptoc_value *const *initial);
void ptoc_build_yield(ptoc_builder *b, int count, ptoc_value *const *values);
void ptoc_build_let(ptoc_builder *b, const ptoc_symbol *symbol, const ptoc_extent *value);

/* Moves an op to the cursor and into its stage, with its body. */
void ptoc_move_op(ptoc_builder *b, ptoc_op *op);
/* An op with the kind, attributes, location and names of `model`, which is not a loop, and these operands and types. */
ptoc_op *ptoc_build_like(ptoc_builder *b, const ptoc_op *model, ptoc_value *const *operands,
                         const ptoc_type *const *result_types);

/* What stands for each value and symbol in a copy. Whatever it does not hold stands for itself. Start from zero. */
typedef struct {
    ptoc_map values, symbols;
} ptoc_mapping;
void ptoc_map_value(ptoc_context *context, ptoc_mapping *mapping, const ptoc_value *from, ptoc_value *to);
void ptoc_map_symbol(ptoc_mapping *mapping, const ptoc_symbol *from, const ptoc_extent *to);
ptoc_value *ptoc_mapped_value(const ptoc_mapping *mapping, ptoc_value *value);
const ptoc_extent *ptoc_mapped_extent(const ptoc_mapping *mapping, const ptoc_extent *extent);
/* Copies an op and its body to the cursor, with new symbols for those that it defines, and maps its results. */
ptoc_op *ptoc_clone_op(ptoc_builder *b, const ptoc_op *op, ptoc_mapping *mapping);

#endif
