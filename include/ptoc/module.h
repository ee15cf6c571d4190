/* A module: one kernel's contract, and its body at graph, loop or tile level. */
#ifndef PTOC_MODULE_H
#define PTOC_MODULE_H

#include "ptoc/chip.h"
#include "ptoc/extent.h"

/* Users may write rank 8. Passes add axes of their own. */
enum { PTOC_MAX_RANK = 12 };

/* Interned: equal types compare by pointer. */
typedef struct {
    ptoc_dtype dtype;
    int rank;
    const ptoc_extent *shape[PTOC_MAX_RANK];
} ptoc_type;

const ptoc_type *ptoc_tensor_type(ptoc_context *context, ptoc_dtype dtype, int rank, const ptoc_extent *const *shape);
const ptoc_type *ptoc_with_dtype(ptoc_context *context, const ptoc_type *type, ptoc_dtype dtype);
const char *ptoc_type_string(ptoc_context *context, const ptoc_type *type); /* `f16[M, 512]` */
const ptoc_extent *ptoc_element_count(ptoc_context *context, const ptoc_type *type);
const ptoc_extent *ptoc_byte_count(ptoc_context *context, const ptoc_type *type);

/* A dim as the user declared it. Types in the IR mention only dynamic dims; the rest are folded away. */
typedef struct {
    const char *name;
    ptoc_location location;
    const ptoc_symbol *symbol; /* NULL unless dynamic */
    const ptoc_extent *value;  /* the symbol, a constant, or a polynomial over dynamic dims */
    PTOC_ARRAY(int64_t) sweep;
    const char *assumed; /* why it is a guess, or NULL */
    bool overridden;     /* set on the command line */
} ptoc_dim;

typedef enum {
    PTOC_DRAW_DEFAULT,
    PTOC_DRAW_NORMAL,
    PTOC_DRAW_UNIFORM,
    PTOC_DRAW_RANDINT,
    PTOC_DRAW_DISTINCT,
    PTOC_DRAW_OFFSETS,
    PTOC_DRAW_BOUNDARIES,
} ptoc_draw;

/* A number that may depend on dynamic dims, such as `K ** -0.5`. */
typedef struct ptoc_number {
    enum {
        PTOC_NUMBER_CONSTANT,
        PTOC_NUMBER_EXTENT,
        PTOC_NUMBER_ADD,
        PTOC_NUMBER_SUB,
        PTOC_NUMBER_MUL,
        PTOC_NUMBER_DIV,
        PTOC_NUMBER_POW,
    } kind;
    double constant;
    const ptoc_extent *extent;
    const struct ptoc_number *left, *right;
} ptoc_number;

typedef enum {
    PTOC_INPUT,
    PTOC_INOUT,
    PTOC_OUTPUT,
    PTOC_WORKSPACE,
    PTOC_ANY_ROLE, /* of a function's parameter that may stand for a tensor of any role */
} ptoc_role;

/* Global memory: an argument of the kernel, a part of its workspace, or a function's parameter. */
typedef struct {
    const char *name;
    ptoc_location location;
    ptoc_role role;
    const ptoc_type *type;
    ptoc_draw draw; /* an input's typical values */
    const ptoc_number *draw_arguments[2];
    double rtol, atol;                 /* of an output or inout */
    const ptoc_extent *offset;         /* bytes into the workspace; NULL until it is allocated */
    const char *label;                 /* what callers know it by, where that is no identifier; else NULL */
    const void *contents;              /* of an input that is a weight; else NULL */
    const ptoc_extent *const *strides; /* of an argument, in elements; NULL where it is dense and row-major */
    bool is_unique;                    /* as an index, it names no position twice */
    bool is_partial;                   /* an output that may keep unspecified elements */
    bool is_nz;                        /* an argument that lies as `ptoc_type_of_fractals` says */
} ptoc_tensor;

/* The elements from the tensor's first through its last, with what lies between them and with the padding of
 * fractals. 0 if it has none. */
const ptoc_extent *ptoc_tensor_span(ptoc_context *context, const ptoc_tensor *tensor);

static inline const char *ptoc_public_name(const ptoc_tensor *tensor)
{
    return tensor->label ? tensor->label : tensor->name;
}

/* Numbers that were known on import, or else the name of the tensor that has them. */
typedef struct {
    PTOC_ARRAY(double) values;
    const char *name;
} ptoc_parameter;

/* How an imported model's integers stand for real numbers. */
typedef struct {
    const char *tensor, *dtype;
    ptoc_parameter scale, zero_point;
    int axis; /* -1 where they hold for the whole tensor */
    int64_t block_size;
} ptoc_quantization;
typedef PTOC_ARRAY(ptoc_quantization) ptoc_quantizations;

/* A module passes through loop level between the other two. */
/* Equal layers are different stages of the program, so a call says under which names its launches are reported. */
typedef struct {
    const char *in_function, *at_call;
} ptoc_stage_renaming;
typedef PTOC_ARRAY(ptoc_stage_renaming) ptoc_stage_renamings;

typedef enum { PTOC_LEVEL_GRAPH, PTOC_LEVEL_TILE, PTOC_LEVEL_LOOP } ptoc_level;

static inline const char *ptoc_level_name(ptoc_level level)
{
    return level == PTOC_LEVEL_GRAPH ? "graph" : level == PTOC_LEVEL_LOOP ? "loop" : "tile";
}

typedef struct {
    ptoc_context *context;
    const char *name;
    ptoc_level level;
    PTOC_ARRAY(ptoc_dim *) dims;       /* in declaration order */
    PTOC_ARRAY(ptoc_tensor *) tensors; /* in argument order, then the workspace's */
    ptoc_quantizations quantizations;
    struct ptoc_graph *graph;     /* kept at later levels, but no longer printed */
    struct ptoc_program *program; /* NULL before tile level */
    const ptoc_source *text;      /* the IR text that it was parsed from, or NULL */
    ptoc_context *scratch;        /* for a pass's own tables: what is allocated here is freed when the pass ends */
    struct ptoc_loops *loops;     /* NULL except at loop level */
    /* A row's bits depend on no run-time size, but for the elements that its reductions take. The option sets it. */
    bool is_batch_invariant;
} ptoc_module;

/* At graph level, with an empty graph. */
ptoc_module *ptoc_new_module(ptoc_context *context, const char *name);

/* The text form of any level. Parsing reports what is wrong and returns NULL; it does not verify. */
void ptoc_print_module(ptoc_text *text, const ptoc_module *module);
ptoc_module *ptoc_parse_module(ptoc_context *context, const ptoc_source *source);

/* Reports every broken rule of the module's level. */
bool ptoc_verify(const ptoc_module *module);

#endif
