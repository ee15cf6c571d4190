/* A .npy file is a magic string, a version, a header that is a Python dictionary, and the elements. */
#include "tools/tensors/tensor_files.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "tensors are little-endian, like the device");

static const char magic[] = "\x93NUMPY";
enum { MAGIC_BYTES = sizeof magic - 1, LENGTH_AT = MAGIC_BYTES + 2, HEADER_ALIGNMENT = 64 };

static const char *const type_codes[] = {
    [PTOC_F16] = "f2", [PTOC_F32] = "f4", [PTOC_I8] = "i1", [PTOC_I32] = "i4", [PTOC_I64] = "i8", [PTOC_BOOL] = "b1",
};

typedef struct {
    const char *type_code;
    bool big_endian, fortran_order;
    tensor_shape shape;
} npy_header;

bool is_npy(const file_contents *file)
{
    return file->size >= MAGIC_BYTES && memcmp(file->bytes, magic, MAGIC_BYTES) == 0;
}

/* What follows `'key':`, or "". */
static const char *find_entry(const char *header, const char *key)
{
    const char *found = strstr(header, key);
    return found ? found + strlen(key) + strspn(found + strlen(key), "'\": ") : "";
}

static bool parse_shape(const char *text, tensor_shape *shape)
{
    if (*text++ != '(')
        return false;
    for (text += strspn(text, " "); isdigit((unsigned char)*text) && shape->rank < PTOC_MAX_RANK;) {
        char *end;
        shape->sizes[shape->rank++] = strtoll(text, &end, 10);
        text = end + strspn(end, "L, ");
    }
    return *text == ')';
}

static bool parse_header(ptoc_context *context, const char *text, npy_header *header)
{
    const char *type = find_entry(text, "descr"), *order = find_entry(text, "fortran_order");
    header->big_endian = *type == '>';
    type += strspn(type, "<>|=");
    header->type_code = *type == '[' ? "records" : ptoc_copy_string(context, type, strcspn(type, "'\""));
    header->fortran_order = strncmp(order, "True", strlen("True")) == 0;
    return *type && (header->fortran_order || strncmp(order, "False", strlen("False")) == 0) &&
           parse_shape(find_entry(text, "shape"), &header->shape);
}

static const char *foreign_type_name(ptoc_context *context, const char *code)
{
    static const char *const names[][2] = {{"f8", "float64"}, {"i2", "int16"},  {"u1", "uint8"},     {"u2", "uint16"},
                                           {"u4", "uint32"},  {"u8", "uint64"}, {"c8", "complex64"}, {"O", "object"}};
    for (int i = 0; i < PTOC_COUNT(names); i++)
        if (strcmp(names[i][0], code) == 0)
            return names[i][1];
    return ptoc_format(context, "NumPy's '%.20s'", code);
}

/* Where a row-major element lies in column-major order. */
static int64_t fortran_position(const tensor_shape *shape, int64_t index)
{
    int64_t position = 0;
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        position = position * shape->sizes[axis] + index % shape->sizes[axis];
        index /= shape->sizes[axis];
    }
    return position;
}

static void copy_elements(const npy_header *header, const char *from, const tensor_data *into)
{
    if (!header->big_endian && !header->fortran_order) {
        memcpy(into->bytes, from, byte_count(into));
        return;
    }
    int64_t width = ptoc_dtype_bytes(into->dtype), count = element_count(&into->shape);
    char *to = into->bytes;
    for (int64_t i = 0; i < count; i++) {
        const char *element = from + width * (header->fortran_order ? fortran_position(&into->shape, i) : i);
        for (int64_t byte = 0; byte < width; byte++)
            *to++ = element[header->big_endian ? width - 1 - byte : byte];
    }
}

static bool reject(ptoc_context *context, const file_contents *file, const char *problem)
{
    ptoc_error(context, (ptoc_location){0}, "%s is not a valid .npy file: %s", file->path, problem);
    return false;
}

bool parse_npy(ptoc_context *context, const file_contents *file, stored_tensors *tensors)
{
    if (!is_npy(file))
        return reject(context, file, "it does not start like one");
    size_t length_bytes = file->size > MAGIC_BYTES && file->bytes[MAGIC_BYTES] == 1 ? 2 : 4;
    size_t header_at = LENGTH_AT + length_bytes;
    size_t data_at =
        header_at + (file->size < header_at ? 0 : read_little_endian(file->bytes + LENGTH_AT, length_bytes));
    if (file->size < data_at)
        return reject(context, file, "it ends inside its header");
    npy_header header = {0};
    if (!parse_header(context, ptoc_copy_string(context, file->bytes + header_at, data_at - header_at), &header))
        return reject(context, file, "its header lacks a type, an order or a shape");

    stored_tensor tensor = {.data.shape = header.shape};
    int dtype = 0;
    while (dtype < PTOC_COUNT(type_codes) && !(type_codes[dtype] && strcmp(type_codes[dtype], header.type_code) == 0))
        dtype++;
    if (dtype == PTOC_COUNT(type_codes)) {
        tensor.foreign_type = foreign_type_name(context, header.type_code);
    } else {
        size_t width = (size_t)ptoc_dtype_bytes(dtype), held = file->size - data_at;
        if (held % width != 0 || held / width != (size_t)element_count(&header.shape))
            return reject(context, file,
                          ptoc_format(context, "%zu bytes of data do not make %s%s", held, ptoc_dtype_name(dtype),
                                      shape_string(context, &header.shape)));
        tensor.data = new_tensor(context, dtype, header.shape);
        copy_elements(&header, file->bytes + data_at, &tensor.data);
    }
    ptoc_push(context, tensors, tensor);
    return true;
}

const void *format_npy(ptoc_context *context, const tensor_data *tensor, size_t *size)
{
    tensor_data stored = {.dtype = tensor->dtype == PTOC_BF16 ? PTOC_F32 : tensor->dtype, .shape = tensor->shape};
    ptoc_text header = {.context = context};
    ptoc_print(&header, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
               ptoc_dtype_bytes(stored.dtype) == 1 ? '|' : '<', type_codes[stored.dtype]);
    for (int axis = 0; axis < stored.shape.rank; axis++)
        ptoc_print(&header, "%lld, ", (long long)stored.shape.sizes[axis]);
    ptoc_print(&header, ")}");
    size_t header_at = LENGTH_AT + 2;
    ptoc_print(&header, "%*s", (int)(HEADER_ALIGNMENT - (header_at + header.length) % HEADER_ALIGNMENT), "\n");

    *size = header_at + header.length + byte_count(&stored);
    unsigned char *bytes = ptoc_allocate(context, *size, 1);
    memcpy(bytes, magic, MAGIC_BYTES);
    bytes[MAGIC_BYTES] = 1;
    bytes[LENGTH_AT] = header.length & 0xff;
    bytes[LENGTH_AT + 1] = header.length >> 8 & 0xff;
    memcpy(bytes + header_at, header.data, header.length);
    stored.bytes = bytes + header_at + header.length;
    if (stored.dtype == tensor->dtype)
        memcpy(stored.bytes, tensor->bytes, byte_count(tensor));
    else
        for (int64_t i = 0, count = element_count(&stored.shape); i < count; i++)
            store_element(&stored, i, load_element(tensor, i));
    return bytes;
}
