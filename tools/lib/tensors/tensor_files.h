/* Tensors in NumPy's .npy and .npz files, and in .safetensors files. The readers report what is wrong and return false.
 */
#ifndef PTOC_TOOLS_TENSOR_FILES_H
#define PTOC_TOOLS_TENSOR_FILES_H

#include "tools/lib/tensors/tensor_data.h"

typedef struct {
    const char *path;
    const char *bytes;
    size_t size;
} file_contents;

typedef struct {
    enum {
        ELEMENT_OTHER, /* no real number; there are then no bytes */
        ELEMENT_FLOAT,
        ELEMENT_BFLOAT,
        ELEMENT_SIGNED,
        ELEMENT_UNSIGNED,
        ELEMENT_BOOL,
        ELEMENT_RAW, /* untyped bytes, which is how NumPy saves the types of its extensions */
    } kind;
    int bytes;
} element_format;

typedef struct {
    const char *name;         /* NULL in a .npy file */
    const char *foreign_type; /* if the language lacks the type, its name; `format` then stands for the data's dtype */
    element_format format;
    tensor_data data;
} stored_tensor;
typedef PTOC_ARRAY(stored_tensor) stored_tensors;

bool is_npy(const file_contents *file);
bool is_npz(const file_contents *file);
bool parse_npy(ptoc_context *context, const file_contents *file, stored_tensors *tensors);
bool parse_npz(ptoc_context *context, const file_contents *file, stored_tensors *tensors);
bool parse_safetensors(ptoc_context *context, const file_contents *file, stored_tensors *tensors);

/* For the readers: sets the dtype, or else the foreign type. Returns whether such elements can be converted. */
bool set_format(stored_tensor *tensor, element_format format, const char *name);
const char *stored_type_name(const stored_tensor *tensor);
/* Returns NULL, or why it cannot be done in words that can follow the file's name: "holds complex64". */
const char *convert_tensor(ptoc_context *context, const stored_tensor *from, ptoc_dtype dtype, tensor_data *to);
/* The same, but a packed type may also come in the bytes or the words into which checkpoints pack it. */
const char *convert_argument(ptoc_context *context, const stored_tensor *from, const ptoc_type *type, tensor_data *to);

/* The contents of a .npy file. A float that the format lacks is written as f32, and i4 as i8. */
const void *format_npy(ptoc_context *context, const tensor_data *tensor, size_t *size);
/* That format lacks only i4, whose pairs are written as u8. */
const void *format_safetensors(ptoc_context *context, const stored_tensors *tensors, size_t *size);
bool is_own_safetensors(const file_contents *start); /* whether that function wrote it */

/* For all formats. */
static inline uint64_t read_little_endian(const char *bytes, size_t count)
{
    uint64_t value = 0;
    while (count--)
        value = value << 8 | (unsigned char)bytes[count];
    return value;
}

#endif
