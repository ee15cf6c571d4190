/* What the parts of the ONNX importer share.
 *
 * Each node becomes a value with a type, a shape and an expression in the stage language. Small values also carry their
 * elements where those are known, as numbers or as extents over the dims: that is how shape arithmetic is folded. Only
 * the values that an output needs are written out. A function that meets bad input reports it and does not return. */
#ifndef PTOC_FRONTEND_ONNX_IMPORTER_H
#define PTOC_FRONTEND_ONNX_IMPORTER_H

#include "frontend/onnx/onnx.h"
#include "model.pb-c.h"
#include "ptoc/graph.h"

#include <setjmp.h>

enum { ONNX_MAX_RANK = 8, ONNX_MAX_KNOWN = 1024, ONNX_MAX_SIZE_BITS = 48 };

/* ONNX's own codes. The language has no uint4, so a program computes with one as a u8. */
typedef enum {
    ONNX_F32 = 1,
    ONNX_U8 = 2,
    ONNX_I8 = 3,
    ONNX_I32 = 6,
    ONNX_I64 = 7,
    ONNX_BOOL = 9,
    ONNX_F16 = 10,
    ONNX_F64 = 11,
    ONNX_BF16 = 16,
    ONNX_F8E4M3 = 17,
    ONNX_F8E5M2 = 19,
    ONNX_U4 = 21,
    ONNX_I4 = 22,
    ONNX_F4E2M1 = 23,
    ONNX_E8M0 = 24,
} onnx_type;
enum { ONNX_U8_OFFSET = 128 };

/* Sets of types. */
enum {
    ONNX_FLOATS = 1 << ONNX_F32 | 1 << ONNX_F16 | 1 << ONNX_BF16 | 1 << ONNX_F64,
    ONNX_BYTES = 1 << ONNX_I8 | 1 << ONNX_U8,
    ONNX_INTEGERS = ONNX_BYTES | 1 << ONNX_I32 | 1 << ONNX_I64,
    ONNX_BOOLS = 1 << ONNX_BOOL,
    ONNX_NUMBERS = ONNX_FLOATS | ONNX_INTEGERS,
    ONNX_NIBBLES = 1 << ONNX_I4 | 1 << ONNX_U4,
    ONNX_PACKED = ONNX_NIBBLES | 1 << ONNX_F4E2M1,
    ONNX_FP8 = 1 << ONNX_F8E4M3 | 1 << ONNX_F8E5M2,
    ONNX_SMALL_FLOATS = ONNX_FP8 | 1 << ONNX_F4E2M1 | 1 << ONNX_E8M0,
    ONNX_QUANTIZED = ONNX_BYTES | ONNX_PACKED | ONNX_FP8,
    ONNX_ANY = ONNX_NUMBERS | ONNX_BOOLS | ONNX_NIBBLES | ONNX_SMALL_FLOATS,
};

typedef struct {
    int rank;
    const ptoc_extent *sizes[ONNX_MAX_RANK];
} onnx_shape;

typedef struct {
    const ptoc_extent *integer; /* NULL in a float */
    double real;
    int excess; /* An extent holds neither INT64_MAX nor INT64_MIN. For those, `integer` is one nearer to 0, and this is
                   1 or -1. */
} onnx_element;

typedef struct onnx_value onnx_value;

/* A tensor, and the parameters that map its elements to real numbers or back. Either parameter may be NULL. */
typedef struct {
    onnx_value *tensor, *scale, *zero_point;
} onnx_quantized;

struct onnx_value {
    const char *name; /* in the model; NULL for a step on the way to a node's result */
    const Onnx__Node *node;
    onnx_type type;
    onnx_shape shape;
    const char *text;           /* `$id`, which stands for it in expressions */
    const char *expression;     /* NULL for an input or a weight */
    const Onnx__Tensor *stored; /* where the file holds it */
    const onnx_element *elements;

    onnx_value *drawn_from;            /* the input whose elements it has */
    const ptoc_extent *index_limit;    /* of an input: the shortest axis that it indexes */
    const onnx_quantized *dequantized; /* what it is made from */
    onnx_value *centered;              /* of a u8: the i8 that is ONNX_U8_OFFSET less, where that is as cheap */
    bool holds_bits;                   /* of a u8 weight: an operator unpacks it */
};
typedef PTOC_ARRAY(onnx_value *) onnx_values;

typedef struct {
    const char *name; /* an identifier */
    int64_t min, max, step;
    const ptoc_extent *derived; /* what the model forces it to be, over the symbols of an earlier attempt */
    const ptoc_extent *value;
    bool is_assumed; /* its upper bound is ours */
    bool is_batch;   /* it comes before another named dim in an input */
} onnx_dim;

typedef struct onnx_operator onnx_operator;

typedef struct {
    ptoc_context *context;
    const ptoc_onnx_request *request;
    const ptoc_source *source;
    const Onnx__Graph *graph;
    int64_t opset;
    jmp_buf exit;
    PTOC_ARRAY(onnx_dim *) dims;
    ptoc_map dims_by_name, dims_by_identifier;
    ptoc_map identifiers;
    ptoc_map contents; /* by stored tensor */
    bool may_clamp;    /* slices clamp their bounds, and dynamic axes may be empty; else the dims are narrowed */
    bool has_clamped;

    /* These start afresh when a dim is narrowed. */
    struct {
        onnx_values all, inputs;
        ptoc_map by_name;
        ptoc_quantizations quantizations;
        ptoc_map quantized_names;
        ptoc_text functions; /* those that are written for one node */
    } values;

    const Onnx__Node *node; /* being imported, or NULL */
    const onnx_operator *op;
    bool *is_attribute_read;
} onnx_importer;

enum { ONNX_FAILED = 1, ONNX_NARROWED };

struct onnx_operator {
    const char *name;
    onnx_value *(*import)(onnx_importer *im); /* gives the first output, and binds the others */
    unsigned types;                           /* of the first input */
    int most_inputs;
    const char *spelling; /* for the functions that serve several operators */
    ptoc_op_kind kind;    /* how it is folded; PTOC_OP_INPUT if it is not */
};
extern const onnx_operator onnx_elementwise_operators[], onnx_constant_operators[], onnx_view_operators[],
    onnx_indexing_operators[], onnx_reduction_operators[], onnx_layer_operators[], onnx_cast_operators[],
    onnx_quantization_operators[], onnx_integer_product_operators[], onnx_activation_operators[], onnx_norm_operators[],
    onnx_attention_operators[], onnx_scatter_operators[], onnx_recurrent_operators[], onnx_resize_operators[],
    onnx_layout_operators[], onnx_einsum_operators[], onnx_convolution_operators[], onnx_pool_operators[];
/* Those of the domain com.microsoft. */
extern const onnx_operator onnx_microsoft_quantization_operators[], onnx_microsoft_product_operators[],
    onnx_qlinear_operators[], onnx_block_operators[];

/* nodes.c: the node that is being imported. */
_Noreturn void onnx_fail(onnx_importer *im, const char *format, ...) PTOC_PRINTF(2, 3);
void onnx_check_operators(onnx_importer *im);
void onnx_import_node(onnx_importer *im, const Onnx__Node *node);
onnx_value *onnx_find(const onnx_importer *im, const char *name);
void onnx_name(onnx_importer *im, const char *name, onnx_value *value);
void onnx_bind_output(onnx_importer *im, int index, onnx_value *value);
onnx_value *onnx_input(onnx_importer *im, int index);
onnx_value *onnx_optional_input(onnx_importer *im, int index);
onnx_value *onnx_expect(onnx_importer *im, onnx_value *value, unsigned types); /* passes NULL on */
const Onnx__Attribute *onnx_attribute(onnx_importer *im, const char *name);
int64_t onnx_integer(onnx_importer *im, const char *name, int64_t otherwise);
double onnx_real(onnx_importer *im, const char *name, double otherwise);
const char *onnx_string(onnx_importer *im, const char *name, const char *otherwise);
const char *onnx_real_attribute_text(onnx_importer *im, const char *name, float otherwise);
/* Where the attribute stands among the choices, which end with NULL. The first is the default. */
int onnx_choice(onnx_importer *im, const char *name, const char *const *choices);
/* An attribute that lies in a range. It is required if `otherwise` does not. */
int64_t onnx_bounded(onnx_importer *im, const char *name, int64_t otherwise, int64_t min, int64_t max);
bool onnx_has_output(const onnx_importer *im, int index);
onnx_value *onnx_expect_rank(onnx_importer *im, onnx_value *value, int min, int max);
onnx_value *onnx_expect_shape(onnx_importer *im, onnx_value *value, const onnx_shape *shape); /* passes NULL on */

/* A list of integers that older opsets give as an attribute, and newer ones as an input. */
typedef struct {
    bool is_given;
    int count;
    const ptoc_extent **items;
} onnx_list;
onnx_list onnx_optional_list(onnx_importer *im, const char *name, int input);
onnx_list onnx_required_list(onnx_importer *im, const char *name, int input);
enum { ONNX_ABSENT = -1 }; /* for the position of an input that the operator does not have */
/* `size / parts`, which must be whole. `what` names the attribute. */
const ptoc_extent *onnx_divide(onnx_importer *im, const ptoc_extent *size, int64_t parts, const char *what);
int64_t onnx_fixed(onnx_importer *im, const ptoc_extent *extent, const char *what);
int onnx_axis(onnx_importer *im, int64_t axis, int rank);
unsigned onnx_axis_set(onnx_importer *im, onnx_list axes, int rank);

/* types.c */
bool onnx_is_among(onnx_type type, unsigned types);
const char *onnx_type_name(ptoc_context *context, onnx_type type); /* for messages */
ptoc_dtype onnx_language_type(onnx_type type);                     /* of one in ONNX_ANY, but not float64 */
const char *onnx_dtype(onnx_type type);                            /* in the program */
onnx_type onnx_type_attribute(onnx_importer *im, const char *name, onnx_type otherwise, unsigned allowed);

/* values.c */
onnx_value *onnx_new_value(onnx_importer *im, onnx_type type, const onnx_shape *shape);
onnx_value *onnx_define(onnx_importer *im, onnx_type type, const onnx_shape *shape, const char *format, ...)
    PTOC_PRINTF(4, 5);
onnx_value *onnx_number(onnx_importer *im, onnx_type type, int64_t integer);
void onnx_append_axis(onnx_importer *im, onnx_shape *shape, const ptoc_extent *size);
onnx_shape onnx_axes_between(const onnx_shape *shape, int first, int end);
const ptoc_extent *onnx_count(const onnx_importer *im, const onnx_shape *shape);
bool onnx_is_empty(const onnx_shape *shape);
const char *onnx_empty_text(const onnx_importer *im, const onnx_value *value); /* NULL if it can have elements */
onnx_shape onnx_broadcast(onnx_importer *im, const onnx_shape *a, const onnx_shape *b);
void onnx_check_broadcasts_to(onnx_importer *im, const onnx_value *value, const onnx_shape *shape);
const char *onnx_shape_text(const onnx_importer *im, const onnx_shape *shape); /* `[N, 3]` */
const char *onnx_axes_text(const onnx_importer *im, unsigned axes);
const char *onnx_describe(const onnx_importer *im, const onnx_value *value);
const char *onnx_real_text(const onnx_importer *im, double real);
const char *onnx_extreme_text(const onnx_importer *im, onnx_type type, bool is_largest);
onnx_element onnx_integer_element(ptoc_context *context, int64_t value);
int64_t onnx_constant_of(onnx_element element); /* of an integer that depends on no dim */
const char *onnx_element_text(const onnx_importer *im, onnx_type type, onnx_element element);
bool onnx_is_one_number(const onnx_importer *im, const onnx_value *value);
/* A bare number where the value is one, and `beside` gives the result its type and rank; else the value's text. */
const char *onnx_operand(const onnx_importer *im, const onnx_value *value, const onnx_value *beside);

/* folding.c: each of these gives `result` its elements if it can, and returns it. */
int onnx_known_count(const onnx_importer *im, const onnx_shape *shape); /* -1 if it is dynamic or too large */
onnx_value *onnx_set_elements(onnx_importer *im, onnx_value *result, const onnx_element *elements);
/* Element (i, j, ...) is the source's at offset + i * strides[0] + j * strides[1] + ... */
onnx_value *onnx_fold_view(onnx_importer *im, onnx_value *result, const onnx_value *source, int64_t offset,
                           const int64_t *strides);
void onnx_strides(const onnx_value *source, int rank, int64_t *strides); /* as broadcast to the rank */
onnx_value *onnx_fold(onnx_importer *im, onnx_value *result, ptoc_op_kind kind, int count, onnx_value *const *operands);

/* dims.c */
void onnx_collect_dims(onnx_importer *im, const Onnx__Port *input);
void onnx_apply_ranges(onnx_importer *im);
void onnx_start_dims(onnx_importer *im);
void onnx_check_ranges(onnx_importer *im);
const ptoc_extent *onnx_input_size(onnx_importer *im, const Onnx__Port *input, int axis);
/* Each returns if its claim holds for all sizes. Else, if narrower dims would make it hold, the import starts again
 * with those. Else it returns false. */
bool onnx_require_equal(onnx_importer *im, const ptoc_extent *a, const ptoc_extent *b);
bool onnx_require_le(onnx_importer *im, const ptoc_extent *a, const ptoc_extent *b);
bool onnx_require_at_most(onnx_importer *im, const ptoc_extent *a, int64_t limit); /* lowers only assumed bounds */

/* tensors.c */
onnx_value *onnx_stored_value(onnx_importer *im, const Onnx__Tensor *tensor);
const void *onnx_contents(onnx_importer *im, const onnx_value *value);
bool onnx_is_skipped(onnx_importer *im, const onnx_value *stored); /* see `skips_weights` */
onnx_element onnx_stored_element(ptoc_context *context, onnx_type type, const void *bytes, int64_t index);

/* arguments.c: how an argument of the kernel holds a value. */
typedef struct {
    onnx_type type;
    onnx_shape shape;
    bool is_flat, is_centered;
} onnx_argument;
onnx_argument onnx_argument_for(onnx_importer *im, const onnx_value *value, bool is_weight);
const void *onnx_weight_contents(onnx_importer *im, const onnx_value *stored);
/* The value as an expression over the argument, and the reverse. Each is NULL where the two are the same. */
const char *onnx_load_text(onnx_importer *im, const onnx_value *value, const onnx_argument *argument, const char *name);
const char *onnx_store_text(onnx_importer *im, const onnx_value *value, const onnx_argument *argument);

/* external.c */
const void *onnx_read_external(onnx_importer *im, const Onnx__Tensor *tensor, size_t size);

/* Operators that others are made of. */
onnx_value *onnx_reshape(onnx_importer *im, onnx_value *x, const onnx_shape *shape);
onnx_value *onnx_permute(onnx_importer *im, onnx_value *x, const int *order);
onnx_value *onnx_swap_last_axes(onnx_importer *im, onnx_value *x);
onnx_value *onnx_truncated_quotient(onnx_importer *im, const onnx_shape *shape, const onnx_value *a, const char *b);
onnx_value *onnx_slice_axis(onnx_importer *im, onnx_value *x, int axis, const ptoc_extent *start,
                            const ptoc_extent *length, int64_t step);
onnx_value *onnx_concat(onnx_importer *im, const onnx_values *all, int64_t given_axis);
/* The node's input, which holds indices into an axis of this size. */
onnx_value *onnx_indices(onnx_importer *im, int input, const ptoc_extent *size);
void onnx_require_indexable(onnx_importer *im, const ptoc_extent *size);
onnx_value *onnx_along_channels(onnx_importer *im, onnx_value *vector, int rank);   /* as [C, 1, 1] for a rank of 4 */
onnx_value *onnx_element_indices(onnx_importer *im, const onnx_value *x, int axis); /* input 1, as in GatherElements */
onnx_value *onnx_gather(onnx_importer *im, onnx_value *x, int axis);                /* by the node's input 1 */
onnx_value *onnx_where(onnx_importer *im, onnx_value *condition, onnx_value *a, onnx_value *b);
onnx_value *onnx_softmax(onnx_importer *im, onnx_value *whole, int64_t opset);
onnx_value *onnx_cast(onnx_importer *im, onnx_value *x, onnx_type type);
onnx_value *onnx_center(onnx_importer *im, const onnx_value *x); /* a u8 as the i8 that is ONNX_U8_OFFSET less */
onnx_value *onnx_cast_to_small_float(onnx_importer *im, onnx_value *x, onnx_type type, bool saturates);
onnx_value *onnx_add_bias(onnx_importer *im, onnx_value *x, onnx_value *bias); /* which may be NULL */
onnx_shape onnx_product_shape(onnx_importer *im, const onnx_value *a, const onnx_value *b);

/* layouts.c: what is added at each end of each axis. A negative amount cuts. */
typedef struct {
    const ptoc_extent *before[ONNX_MAX_RANK], *after[ONNX_MAX_RANK];
} onnx_margins;
onnx_margins onnx_no_margins(const onnx_importer *im);
onnx_value *onnx_pad(onnx_importer *im, onnx_value *x, const onnx_margins *margins, const char *filler);
onnx_value *onnx_pad_with(onnx_importer *im, onnx_value *x, const onnx_margins *margins, onnx_value *filler); /* or 0 */

/* activations.c: the formula of an activation, over the text `x`. `read` gives its first and second parameter. */
typedef double onnx_parameter_reader(void *user, int index, const char *name, double otherwise);
const char *onnx_activation_text(onnx_importer *im, const char *name, const char *x, onnx_parameter_reader *read,
                                 void *user);

/* functions.c: writes those of functions.pto that the expressions call. */
void onnx_write_functions(ptoc_text *program, const char *expressions);

/* origins.c */
const char *onnx_origin(ptoc_context *context, const Onnx__Node *node);

/* program.c */
const ptoc_onnx_model *onnx_write_program(onnx_importer *im);

#endif
