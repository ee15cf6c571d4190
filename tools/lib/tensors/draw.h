/* Test data, from the distributions that a contract declares. */
#ifndef PTOC_TOOLS_DRAW_H
#define PTOC_TOOLS_DRAW_H

#include "tools/lib/tensors/tensor_data.h"

/* As declared, but the integers of a `unique` tensor do not repeat. */
static inline ptoc_draw distribution_kind(const ptoc_tensor *tensor)
{
    return tensor->is_unique && tensor->draw == PTOC_DRAW_RANDINT ? PTOC_DRAW_DISTINCT : tensor->draw;
}

typedef struct {
    int64_t first, end;
} integer_range;

/* What integers and bools are drawn from where nothing is declared. */
integer_range default_range(ptoc_dtype dtype);

/* Why the inputs cannot be drawn at this point, such as more `distinct` values than their range holds; else NULL. */
const char *obstacle_to_drawing(ptoc_context *context, const ptoc_module *module, const int64_t *dims);

/* One entry per argument of the kernel; an output has a shape but no bytes. There must be no obstacle. A weight
 * has its contents, and any other tensor's values depend only on the seed, its name and its shape. */
tensor_data *draw_arguments(ptoc_context *context, const ptoc_module *module, const int64_t *dims, uint64_t seed);

#endif
