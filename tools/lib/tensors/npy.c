/* A .npy file is a magic string, a version, a header that is a Python dictionary, and the elements. */
#include "tools/lib/tensors/tensor_files.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "tensors are little-endian, like the device");

static const char magic[] = "\x93NUMPY";
enum {
    MAGIC_BYTES = sizeof magic - 1,
    LENGTH_AT = MAGIC_BYTES + 2,
    HEADER_ALIGNMENT = 64,
    WIDEST_ELEMENT = 32,
    LAST_VERSION = 3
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

/* From a code such as `f8`: a kind, and the bytes of an element. */
static bool set_numpy_format(ptoc_context *context, stored_tensor *tensor, const char *code)
{
    static const struct {
        char letter;
        int kind;
        const char *name;
    } kinds[] = {{'f', ELEMENT_FLOAT, "float"}, {'i', ELEMENT_SIGNED, "int"}, {'u', ELEMENT_UNSIGNED, "uint"},
                 {'b', ELEMENT_BOOL, "bool"},   {'V', ELEMENT_RAW, "void"},   {'c', ELEMENT_OTHER, "complex"}};
    /* ml_dtypes gives this code to float8_e5m2 alone. */
    if (strcmp(code, "f1") == 0) {
        tensor->format.bytes = 1;
        tensor->data.dtype = PTOC_F8E5M2;
        return true;
    }
    for (int i = 0; i < PTOC_COUNT(kinds); i++) {
        char *end;
        long bytes = *code == kinds[i].letter ? strtol(code + 1, &end, 10) : 0;
        if (bytes > 0 && bytes <= WIDEST_ELEMENT && !*end)
            return set_format(tensor, (element_format){kinds[i].kind, (int)bytes},
                              ptoc_format(context, "%s%ld", kinds[i].name, 8 * bytes));
    }
    const char *name = *code == 'O'                   ? "Python objects"
                       : *code == 'U' || *code == 'S' ? "strings"
                                                      : ptoc_format(context, "NumPy's '%.20s'", code);
    return set_format(tensor, (element_format){ELEMENT_OTHER}, name);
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

static void copy_elements(const npy_header *header, const char *from, int64_t width, const tensor_data *into)
{
    int64_t count = element_count(&into->shape);
    if (!header->big_endian && !header->fortran_order) {
        memcpy(into->bytes, from, (size_t)(count * width));
        return;
    }
    char *to = into->bytes;
    for (int64_t i = 0; i < count; i++) {
        const char *stored = from + width * (header->fortran_order ? fortran_position(&into->shape, i) : i);
        for (int64_t byte = 0; byte < width; byte++)
            *to++ = stored[header->big_endian ? width - 1 - byte : byte];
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
    if ((unsigned char)file->bytes[MAGIC_BYTES] > LAST_VERSION)
        return reject(context, file, "it is of a version after 3");
    npy_header header = {0};
    if (!parse_header(context, ptoc_copy_string(context, file->bytes + header_at, data_at - header_at), &header))
        return reject(
            context, file,
            ptoc_format(context, "its header lacks a type, an order or a shape of up to %d axes", PTOC_MAX_RANK));

    stored_tensor tensor = {.data.shape = header.shape};
    if (set_numpy_format(context, &tensor, header.type_code)) {
        size_t width = (size_t)tensor.format.bytes, held = file->size - data_at;
        if (held % width != 0 || held / width != (size_t)element_count(&header.shape))
            return reject(context, file,
                          ptoc_format(context, "%zu bytes of data do not make %s%s", held, stored_type_name(&tensor),
                                      shape_string(context, &header.shape)));
        tensor.data.bytes = ptoc_allocate(context, held, 1);
        copy_elements(&header, file->bytes + data_at, (int64_t)width, &tensor.data);
    }
    ptoc_push(context, tensors, tensor);
    return true;
}

const void *format_npy(ptoc_context *context, const tensor_data *tensor, size_t *size)
{
    const ptoc_dtype dtype = tensor->dtype;
    tensor_data stored = {dtype == PTOC_BF16 || ptoc_is_small_float(dtype) ? PTOC_F32
                          : dtype == PTOC_I4                               ? PTOC_I8
                                                                           : dtype,
                          tensor->shape};
    ptoc_text header = {.context = context};
    /* NumPy's letter for each of these types is the first of its name. */
    ptoc_print(&header, "{'descr': '%c%c%d', 'fortran_order': False, 'shape': (",
               ptoc_dtype_bytes(stored.dtype) == 1 ? '|' : '<', ptoc_dtype_name(stored.dtype)[0],
               ptoc_dtype_bytes(stored.dtype));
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
