/* The tensors that a file holds: initializers and the values of Constant nodes. */
#include "frontend/onnx/importer.h"

#include <string.h>

enum { STORED_EXTERNALLY = 1, LEAST_SKIPPED = 1 << 16 };

static size_t width_of(onnx_type type)
{
    return type == ONNX_F64 ? sizeof(double) : (size_t)ptoc_dtype_bytes(onnx_language_type(type));
}

static void check_count(onnx_importer *im, const Onnx__Tensor *tensor, size_t found, size_t wanted, const char *unit)
{
    if (found != wanted)
        onnx_fail(im, "the tensor '%s' has %zu %s, but its shape needs %zu", tensor->name, found, unit, wanted);
}

/* A file holds the types that are narrower than 32 bits as raw bytes, or in an int32 for each element or pair. */
static const void *read_typed(onnx_importer *im, const Onnx__Tensor *tensor, size_t count)
{
    onnx_type type = (onnx_type)tensor->type;
    check_count(im, tensor,
                type == ONNX_F32   ? tensor->n_floats
                : type == ONNX_F64 ? tensor->n_doubles
                : type == ONNX_I64 ? tensor->n_int64s
                                   : tensor->n_int32s,
                count, onnx_is_among(type, ONNX_PACKED) ? "pairs of elements" : "elements");
    if (type == ONNX_F32)
        return tensor->floats;
    if (type == ONNX_F64 || type == ONNX_I64)
        return type == ONNX_F64 ? (const void *)tensor->doubles : tensor->int64s;
    size_t width = width_of(type);
    char *bytes = ptoc_allocate(im->context, count, width);
    for (size_t i = 0; i < count; i++)
        memcpy(bytes + i * width, &tensor->int32s[i], width);
    return bytes;
}

const void *onnx_contents(onnx_importer *im, const onnx_value *value)
{
    const Onnx__Tensor *tensor = value->stored;
    size_t count = (size_t)onnx_count(im, &value->shape)->min;
    count = onnx_is_among(value->type, ONNX_PACKED) ? (count + 1) / 2 : count;
    size_t size = count * width_of(value->type);
    const void *bytes = ptoc_map_get(&im->contents, (const void *)&tensor, sizeof tensor);
    if (bytes || !count)
        return bytes;
    if (tensor->location == STORED_EXTERNALLY) {
        bytes = onnx_read_external(im, tensor, size);
    } else if (tensor->has_raw) {
        check_count(im, tensor, tensor->raw.len, size, "bytes");
        bytes = tensor->raw.data;
    } else {
        bytes = read_typed(im, tensor, count);
    }
    *ptoc_map_slot(im->context, &im->contents, (const void *)&tensor, sizeof tensor) = (void *)bytes;
    return bytes;
}

/* Wide integers and masks may steer the kernel. */
bool onnx_is_skipped(onnx_importer *im, const onnx_value *stored)
{
    return im->request->skips_weights && stored->stored->location == STORED_EXTERNALLY &&
           onnx_is_among(stored->type, ONNX_FLOATS | ONNX_SMALL_FLOATS | ONNX_QUANTIZED) &&
           onnx_count(im, &stored->shape)->min >= LEAST_SKIPPED;
}

static onnx_element narrow_element(ptoc_context *context, onnx_type type, const uint8_t *bytes, int64_t index)
{
    int code = onnx_is_among(type, ONNX_PACKED) ? bytes[index / 2] >> index % 2 * 4 & 15 : bytes[index];
    if (onnx_is_among(type, ONNX_SMALL_FLOATS))
        return (onnx_element){.real = ptoc_decode_float(onnx_language_type(type), (uint32_t)code)};
    return (onnx_element){.integer = ptoc_int(context, type == ONNX_BOOL ? code != 0
                                                       : type == ONNX_I4 ? (code ^ 8) - 8
                                                                         : code)};
}

onnx_element onnx_stored_element(ptoc_context *context, onnx_type type, const void *bytes, int64_t index)
{
    switch (type) {
    case ONNX_F32:
        return (onnx_element){.real = ((const float *)bytes)[index]};
    case ONNX_F64:
        return (onnx_element){.real = ((const double *)bytes)[index]};
    case ONNX_F16:
    case ONNX_BF16:
        return (onnx_element){.real = ptoc_decode_float(onnx_language_type(type), ((const uint16_t *)bytes)[index])};
    case ONNX_I64:
        return onnx_integer_element(context, ((const int64_t *)bytes)[index]);
    case ONNX_I32:
        return (onnx_element){.integer = ptoc_int(context, ((const int32_t *)bytes)[index])};
    case ONNX_I8:
        return (onnx_element){.integer = ptoc_int(context, ((const int8_t *)bytes)[index])};
    default:
        return narrow_element(context, type, bytes, index);
    }
}

onnx_value *onnx_stored_value(onnx_importer *im, const Onnx__Tensor *tensor)
{
    onnx_shape shape = {0};
    for (size_t axis = 0; axis < tensor->n_sizes; axis++)
        onnx_append_axis(im, &shape, ptoc_int(im->context, tensor->sizes[axis]));
    onnx_value *value = onnx_new_value(im, (onnx_type)tensor->type, &shape);
    value->expression = onnx_empty_text(im, value);
    value->stored = tensor;
    if (value->type == ONNX_U8)
        value->centered = onnx_center(im, value);
    int count = onnx_known_count(im, &shape);
    if (count < 0 || !onnx_is_among(value->type, ONNX_ANY))
        return value;
    const void *bytes = onnx_contents(im, value);
    onnx_element *elements = ptoc_new_array(im->context, onnx_element, count + 1);
    for (int i = 0; i < count; i++)
        elements[i] = onnx_stored_element(im->context, value->type, bytes, i);
    return onnx_set_elements(im, value, elements);
}
