/* A .safetensors file is the length of a JSON header, the header, and the bytes that it describes. */
#include "tools/lib/tensors/tensor_files.h"

#include "tools/lib/support/console.h"

#include <ctype.h>
#include <string.h>

enum { LENGTH_BYTES = 8, LARGEST_HEADER = 100 << 20 };

/* The other types have their own names, in capitals. */
static const char *const small_float_names[PTOC_DTYPE_COUNT] = {
    [PTOC_F8E4M3] = "F8_E4M3", [PTOC_F8E5M2] = "F8_E5M2", [PTOC_E8M0] = "F8_E8M0", [PTOC_F4E2M1] = "F4"};

typedef struct {
    const file_contents *file;
    size_t data_at;
    json_t *header;
    stored_tensors *tensors;
} reading;

static bool reject(ptoc_context *context, const file_contents *file, const char *problem)
{
    ptoc_error(context, (ptoc_location){0}, "%s is not a valid .safetensors file: %s", file->path, problem);
    return false;
}

static bool parse_shape(const json_t *list, tensor_shape *shape)
{
    if (!json_is_array(list) || json_array_size(list) > PTOC_MAX_RANK)
        return false;
    for (shape->rank = 0; (size_t)shape->rank < json_array_size(list); shape->rank++) {
        const json_t *size = json_array_get(list, (size_t)shape->rank);
        if (!json_is_integer(size) || json_integer_value(size) < 0)
            return false;
        shape->sizes[shape->rank] = json_integer_value(size);
    }
    return true;
}

/* From a name such as `F64`. */
static element_format format_of(const char *type)
{
    static const struct {
        const char *prefix;
        int kind;
    } kinds[] = {{"F", ELEMENT_FLOAT}, {"BF", ELEMENT_BFLOAT}, {"I", ELEMENT_SIGNED}, {"U", ELEMENT_UNSIGNED}};
    static const char *const bits[] = {"8", "16", "32", "64"};
    for (int i = 0; i < PTOC_COUNT(kinds); i++)
        for (int power = 0; power < PTOC_COUNT(bits); power++)
            if (strncasecmp(type, kinds[i].prefix, strlen(kinds[i].prefix)) == 0 &&
                strcmp(type + strlen(kinds[i].prefix), bits[power]) == 0)
                return (element_format){kinds[i].kind, 1 << power};
    return (element_format){strcasecmp(type, "BOOL") == 0 ? ELEMENT_BOOL : ELEMENT_OTHER, 1};
}

static bool set_named_format(ptoc_context *context, stored_tensor *tensor, const char *type)
{
    for (ptoc_dtype dtype = 0; dtype < PTOC_DTYPE_COUNT; dtype++) {
        if (small_float_names[dtype] && strcasecmp(type, small_float_names[dtype]) == 0) {
            tensor->format.bytes = 1;
            tensor->data.dtype = dtype;
            return true;
        }
    }
    return set_format(tensor, format_of(type), ptoc_format(context, "%.20s", type));
}

static bool parse_entry(ptoc_context *context, const reading *r, const char *name, json_t *entry)
{
    stored_tensor tensor = {.name = ptoc_format(context, "%s", name)};
    const char *type;
    json_t *shape;
    json_int_t begin, end;
    if (json_unpack(entry, "{s:s, s:o, s:[II!]}", "dtype", &type, "shape", &shape, "data_offsets", &begin, &end) != 0 ||
        !parse_shape(shape, &tensor.data.shape))
        return reject(context, r->file, ptoc_format(context, "%s lacks a type, a shape or offsets", name));
    if (begin < 0 || end < begin || (size_t)end > r->file->size - r->data_at)
        return reject(context, r->file, ptoc_format(context, "%s lies outside the file", name));

    if (set_named_format(context, &tensor, type)) {
        int64_t width = tensor.format.bytes, per_byte = ptoc_is_packed(tensor.data.dtype) ? 2 : 1;
        if ((end - begin) % width != 0 || (end - begin) / width * per_byte != element_count(&tensor.data.shape))
            return reject(context, r->file, ptoc_format(context, "the bytes of %s do not fit its shape", name));
        /* The format does not promise alignment. */
        const char *bytes = r->file->bytes + r->data_at + begin;
        tensor.data.bytes = (uintptr_t)bytes % (uintptr_t)width
                                ? ptoc_copy_string(context, bytes, (size_t)(end - begin))
                                : (void *)bytes;
    }
    ptoc_push(context, r->tensors, tensor);
    return true;
}

static bool parse_entries(ptoc_context *context, void *user)
{
    const reading *r = user;
    if (!json_is_object(r->header))
        return reject(context, r->file, "its header is not a JSON object");
    for (void *at = json_object_iter(r->header); at; at = json_object_iter_next(r->header, at)) {
        const char *name = json_object_iter_key(at);
        if (strcmp(name, "__metadata__") != 0 && !parse_entry(context, r, name, json_object_iter_value(at)))
            return false;
    }
    return true;
}

bool parse_safetensors(ptoc_context *context, const file_contents *file, stored_tensors *tensors)
{
    uint64_t length = file->size < LENGTH_BYTES ? UINT64_MAX : read_little_endian(file->bytes, LENGTH_BYTES);
    if (length > LARGEST_HEADER || length > file->size - LENGTH_BYTES)
        return reject(context, file, "it does not start with the length of its header");
    json_error_t error;
    json_t *header = json_loadb(file->bytes + LENGTH_BYTES, length, JSON_REJECT_DUPLICATES, &error);
    if (!header)
        return reject(context, file, ptoc_format(context, "its header is not JSON: %s", error.text));
    bool parsed = ptoc_guard(context, parse_entries, &(reading){file, LENGTH_BYTES + length, header, tensors});
    json_decref(header);
    return parsed;
}

static json_t *entry_json(ptoc_context *context, tensor_data data, size_t offset)
{
    if (data.dtype == PTOC_I4) {
        data.dtype = PTOC_U8;
        data.shape.sizes[data.shape.rank - 1] /= 2;
    }
    const char *name = small_float_names[data.dtype];
    char *type = ptoc_format(context, "%s", name ? name : ptoc_dtype_name(data.dtype));
    for (char *at = type; *at; at++)
        *at = (char)toupper((unsigned char)*at);
    json_t *shape = json_array();
    for (int axis = 0; axis < data.shape.rank; axis++)
        json_array_append_new(shape, json_integer(data.shape.sizes[axis]));
    return json_pack("{ss so s[II]}", "dtype", type, "shape", shape, "data_offsets", (json_int_t)offset,
                     (json_int_t)offset + (json_int_t)byte_count(&data));
}

const void *format_safetensors(ptoc_context *context, const stored_tensors *tensors, size_t *size)
{
    json_t *header = json_pack("{s{ssss}}", "__metadata__", "writer", "ptoc", "format", "pt");
    size_t data_bytes = 0;
    ptoc_foreach (tensor, tensors) {
        json_t *name = json_text(tensor->name);
        json_object_set_new(header, json_string_value(name), entry_json(context, tensor->data, data_bytes));
        json_decref(name);
        data_bytes += byte_count(&tensor->data);
    }
    size_t length = (json_dumpb(header, NULL, 0, JSON_COMPACT) + LENGTH_BYTES - 1) / LENGTH_BYTES * LENGTH_BYTES;
    *size = LENGTH_BYTES + length + data_bytes;
    char *bytes = ptoc_allocate(context, *size, 1), *next = bytes + LENGTH_BYTES + length;
    for (int i = 0; i < LENGTH_BYTES; i++)
        bytes[i] = (char)((uint64_t)length >> 8 * i);
    json_dumpb(header, memset(bytes + LENGTH_BYTES, ' ', length), length, JSON_COMPACT);
    json_decref(header);
    ptoc_foreach (tensor, tensors)
        next = mempcpy(next, tensor->data.bytes, byte_count(&tensor->data));
    return bytes;
}

bool is_own_safetensors(const file_contents *start)
{
    static const char opening[] = "{\"__metadata__\":{\"writer\":\"ptoc\"";
    return start->size >= LENGTH_BYTES + strlen(opening) &&
           memcmp(start->bytes + LENGTH_BYTES, opening, strlen(opening)) == 0;
}
