#include "tools/lib/tensors/strides.h"

#include "ir/expr/arguments.h"
#include "ir/expr/sizes.h"

#include <string.h>

memory_layout layout_at(const ptoc_module *module, const int64_t *dims, const ptoc_tensor *tensor)
{
    memory_layout layout = {.is_dense = !tensor->strides && !tensor->is_nz, .is_nz = tensor->is_nz};
    layout.bytes = byte_count(&(tensor_data){tensor->type->dtype, shape_at(module, dims, tensor->type), NULL});
    if (layout.is_dense)
        return layout;
    const ptoc_tensor *whole = ptoc_in_whole_bytes(module->context, tensor);
    layout.shape = shape_at(module, dims, whole->type);
    layout.element_bytes = (size_t)ptoc_dtype_bytes(whole->type->dtype);
    for (int axis = 0; whole->strides && axis < layout.shape.rank; axis++)
        layout.strides[axis] = extent_at(module, dims, whole->strides[axis]) * (int64_t)layout.element_bytes;
    layout.bytes = (size_t)extent_at(module, dims, ptoc_span_bytes(module->context, whole));
    layout.may_overlap = extent_at(module, dims, ptoc_overlap_margin(module->context, whole)) < 0;
    return layout;
}

/* Goes through the tensor in row-major order, a contiguous run at a time. */
typedef struct {
    const memory_layout *layout;
    int outer_axes;
    size_t run_bytes;
    int64_t position[PTOC_MAX_RANK];
    size_t in_memory, in_dense;
    bool has_ended;
} run_cursor;

/* In the NZ layout a run is one block of a row. */
static void find_block(run_cursor *at)
{
    const int64_t *matrix = &at->layout->shape.sizes[at->layout->shape.rank - 2];
    const size_t rows = (size_t)matrix[0], row_bytes = (size_t)matrix[1] * at->layout->element_bytes;
    const size_t padded_rows = (rows + PTOC_FRACTAL_ROWS - 1) / PTOC_FRACTAL_ROWS * PTOC_FRACTAL_ROWS;
    const size_t blocks = (row_bytes + PTOC_BLOCK_BYTES - 1) / PTOC_BLOCK_BYTES;
    const size_t row = at->in_dense / row_bytes, column = at->in_dense % row_bytes;
    at->in_memory = ((row / rows * blocks + column / PTOC_BLOCK_BYTES) * padded_rows + row % rows) * PTOC_BLOCK_BYTES;
    at->run_bytes = row_bytes - column < PTOC_BLOCK_BYTES ? row_bytes - column : PTOC_BLOCK_BYTES;
    at->has_ended = at->in_memory >= at->layout->bytes;
}

static run_cursor first_run(const memory_layout *layout)
{
    run_cursor at = {layout, layout->shape.rank, layout->is_dense ? layout->bytes : layout->element_bytes,
                     .has_ended = layout->bytes == 0};
    if (layout->is_nz && !at.has_ended)
        find_block(&at);
    while (!layout->is_nz && at.outer_axes && layout->strides[at.outer_axes - 1] == (int64_t)at.run_bytes)
        at.run_bytes *= (size_t)layout->shape.sizes[--at.outer_axes];
    return at;
}

static void next_run(run_cursor *at)
{
    const memory_layout *layout = at->layout;
    at->in_dense += at->run_bytes;
    if (layout->is_nz) {
        find_block(at);
        return;
    }
    for (int axis = at->outer_axes - 1; axis >= 0; axis--) {
        at->in_memory += (size_t)layout->strides[axis];
        if (++at->position[axis] < layout->shape.sizes[axis])
            return;
        at->in_memory -= (size_t)(layout->strides[axis] * layout->shape.sizes[axis]);
        at->position[axis] = 0;
    }
    at->has_ended = true;
}

void lay_out(const memory_layout *layout, void *memory, const void *dense)
{
    if (layout->is_nz)
        memset(memory, 0, layout->bytes);
    for (run_cursor at = first_run(layout); !at.has_ended; next_run(&at))
        memcpy((char *)memory + at.in_memory, (const char *)dense + at.in_dense, at.run_bytes);
}

void collect(const memory_layout *layout, void *dense, const void *memory)
{
    for (run_cursor at = first_run(layout); !at.has_ended; next_run(&at))
        memcpy((char *)dense + at.in_dense, (const char *)memory + at.in_memory, at.run_bytes);
}

void fill_elements(const memory_layout *layout, void *memory, unsigned char byte)
{
    for (run_cursor at = first_run(layout); !at.has_ended; next_run(&at))
        memset((char *)memory + at.in_memory, byte, at.run_bytes);
}

const char *obstacle_to_writing(ptoc_context *context, const ptoc_module *module, const int64_t *dims)
{
    ptoc_foreach (tensor, &module->tensors)
        if ((*tensor)->role != PTOC_INPUT && layout_at(module, dims, *tensor).may_overlap)
            return ptoc_format(context,
                               "at these sizes the strides of %s make it overlap itself, so it cannot be written",
                               (*tensor)->name);
    return NULL;
}
