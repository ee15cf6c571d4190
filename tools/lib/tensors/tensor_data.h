/* Dense, row-major tensors in the host's memory, and the shapes that a contract's types have at one point.
 *
 * A point is a `const int64_t *dims`: the sizes of the module's dynamic dims, in order of declaration. */
#ifndef PTOC_TOOLS_TENSOR_DATA_H
#define PTOC_TOOLS_TENSOR_DATA_H

#include "ptoc/module.h"

typedef struct {
    int rank;
    int64_t sizes[PTOC_MAX_RANK];
} tensor_shape;

typedef struct {
    ptoc_dtype dtype;
    tensor_shape shape;
    void *bytes; /* a packed type has two elements in each, the first in the low bits */
} tensor_data;

/* A value of any type: `real` for the floats, and `whole` for the integers and bool, since no double holds every i64.
 */
typedef union {
    double real;
    int64_t whole;
} element;

/* A symbol that is no dim of the module counts as its usual value if it has one, and else as its maximum. */
int64_t symbol_at(const ptoc_module *module, const int64_t *dims, const ptoc_symbol *symbol);
int64_t extent_at(const ptoc_module *module, const int64_t *dims, const ptoc_extent *extent);
tensor_shape shape_at(const ptoc_module *module, const int64_t *dims, const ptoc_type *type);

int64_t element_count(const tensor_shape *shape); /* saturates */
size_t byte_count(const tensor_data *tensor);
const char *shape_string(ptoc_context *context, const tensor_shape *shape); /* `[3, 512]` */

/* Zeros, in the context's memory. */
tensor_data new_tensor(ptoc_context *context, ptoc_dtype dtype, tensor_shape shape);

double load_element(const tensor_data *tensor, int64_t index);
/* Converts as a cast does. */
void store_element(const tensor_data *tensor, int64_t index, double value);

/* The same without loss. An integer that is stored wraps. */
element load_exactly(const tensor_data *tensor, int64_t index);
void store_exactly(const tensor_data *tensor, int64_t index, element value);

uint64_t load_bits(const tensor_data *tensor, int64_t index);
void store_bits(const tensor_data *tensor, int64_t index, uint64_t bits); /* the low ones */

/* What a cast gives: floats round to the nearest even, and integers truncate and saturate. */
double cast_to(ptoc_dtype dtype, double value);
int64_t cast_to_integer(ptoc_dtype dtype, double value);
int64_t wrapped_to(ptoc_dtype dtype, int64_t value); /* a cast from one integer to another */

#endif
