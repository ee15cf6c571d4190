/* Tensors in NumPy's .npy and in .safetensors files. The readers report what is wrong and return false. */
#ifndef PTOC_TOOLS_TENSOR_FILES_H
#define PTOC_TOOLS_TENSOR_FILES_H

#include "tools/tensors/tensor_data.h"

typedef struct {
    const char *path;
    const char *bytes;
    size_t size;
} file_contents;

typedef struct {
    const char *name;         /* NULL in a .npy file */
    const char *foreign_type; /* if the stage language lacks the type, its name; there are then no bytes */
    tensor_data data;
} stored_tensor;
typedef PTOC_ARRAY(stored_tensor) stored_tensors;

bool is_npy(const file_contents *file);
bool parse_npy(ptoc_context *context, const file_contents *file, stored_tensors *tensors);
bool parse_safetensors(ptoc_context *context, const file_contents *file, stored_tensors *tensors);

/* The contents of a .npy file. The format has no bf16, so that is written as f32. */
const void *format_npy(ptoc_context *context, const tensor_data *tensor, size_t *size);
const void *format_safetensors(ptoc_context *context, const stored_tensors *tensors, size_t *size);
bool is_own_safetensors(const file_contents *start); /* whether that function wrote it */

/* For both formats. */
static inline uint64_t read_little_endian(const char *bytes, size_t count)
{
    uint64_t value = 0;
    while (count--)
        value = value << 8 | (unsigned char)bytes[count];
    return value;
}

#endif
