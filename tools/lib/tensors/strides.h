/* How an argument lies in memory at one point. The tools hold dense tensors, and lay them out only for a launch. */
#ifndef PTOC_TOOLS_STRIDES_H
#define PTOC_TOOLS_STRIDES_H

#include "tools/lib/tensors/tensor_data.h"

typedef struct {
    tensor_shape shape;             /* in which a pair of packed elements is one; empty where `is_dense` */
    int64_t strides[PTOC_MAX_RANK]; /* in bytes, as are the rest */
    size_t element_bytes, bytes;
    bool is_dense, is_nz, may_overlap;
} memory_layout;

memory_layout layout_at(const ptoc_module *module, const int64_t *dims, const ptoc_tensor *tensor);

/* Where elements share memory, the last one wins. The padding of the NZ layout becomes zeros. */
void lay_out(const memory_layout *layout, void *memory, const void *dense);
void collect(const memory_layout *layout, void *dense, const void *memory);
void fill_elements(const memory_layout *layout, void *memory, unsigned char byte);

/* Why the kernel refuses these sizes although each dim is in its range; else NULL. */
const char *obstacle_to_writing(ptoc_context *context, const ptoc_module *module, const int64_t *dims);

#endif
