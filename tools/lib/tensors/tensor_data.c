#include "tools/lib/tensors/tensor_data.h"

#include <math.h>
#include <string.h>

int64_t symbol_at(const ptoc_module *module, const int64_t *dims, const ptoc_symbol *symbol)
{
    int index = 0;
    ptoc_foreach (dim, &module->dims) {
        if ((*dim)->symbol == symbol)
            return dims[index];
        index += (*dim)->symbol != NULL;
    }
    return symbol->usual ? extent_at(module, dims, symbol->usual) : symbol->max;
}

typedef struct {
    const ptoc_module *module;
    const int64_t *dims;
} module_point;

static int64_t look_up(const ptoc_symbol *symbol, void *user)
{
    const module_point *point = user;
    return symbol_at(point->module, point->dims, symbol);
}

int64_t extent_at(const ptoc_module *module, const int64_t *dims, const ptoc_extent *extent)
{
    return ptoc_evaluate(extent, look_up, &(module_point){module, dims});
}

tensor_shape shape_at(const ptoc_module *module, const int64_t *dims, const ptoc_type *type)
{
    tensor_shape shape = {.rank = type->rank};
    for (int axis = 0; axis < type->rank; axis++)
        shape.sizes[axis] = extent_at(module, dims, type->shape[axis]);
    return shape;
}

int64_t element_count(const tensor_shape *shape)
{
    int64_t count = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        if (__builtin_mul_overflow(count, shape->sizes[axis], &count))
            count = INT64_MAX;
    return count;
}

size_t byte_count(const tensor_data *tensor)
{
    size_t count = (size_t)element_count(&tensor->shape);
    return ptoc_is_packed(tensor->dtype) ? (count + 1) / 2 : count * (size_t)ptoc_dtype_bytes(tensor->dtype);
}

const char *shape_string(ptoc_context *context, const tensor_shape *shape)
{
    ptoc_text text = {.context = context};
    for (int axis = 0; axis < shape->rank; axis++)
        ptoc_print(&text, "%s%lld", axis ? ", " : "", (long long)shape->sizes[axis]);
    return ptoc_format(context, "[%s]", ptoc_text_string(&text));
}

tensor_data new_tensor(ptoc_context *context, ptoc_dtype dtype, tensor_shape shape)
{
    tensor_data tensor = {dtype, shape};
    tensor.bytes = ptoc_is_packed(dtype)
                       ? ptoc_allocate(context, byte_count(&tensor), 1)
                       : ptoc_allocate(context, (size_t)element_count(&shape), (size_t)ptoc_dtype_bytes(dtype));
    return tensor;
}

static uint32_t bits_of(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static float float_of(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Drops low bits, rounding to the nearest even. A carry moves into the exponent, as it should. */
static uint32_t shift_and_round(uint32_t bits, int dropped)
{
    return (bits + (1U << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
}

enum { F16_SIGN = 0x8000, F16_INFINITY = 0x7c00, F16_NAN = 0x7e00, F16_LEAST_NORMAL = 0x400, BF16_NAN = 0x7fc0 };
enum { F16_DROPPED_BITS = 13, BF16_DROPPED_BITS = 16, F16_REBIAS = (127 - 15) << 23 };

static uint16_t encode_f16(float value)
{
    uint32_t sign = signbit(value) ? F16_SIGN : 0;
    float size = fabsf(value);
    if (isnan(size))
        return F16_NAN;
    if (size >= 0x1p16F)
        return (uint16_t)(sign | F16_INFINITY);
    if (size < 0x1p-14F)
        return (uint16_t)(sign | (uint32_t)nearbyintf(size * 0x1p24F));
    return (uint16_t)(sign | shift_and_round(bits_of(size) - F16_REBIAS, F16_DROPPED_BITS));
}

static float decode_f16(uint16_t bits)
{
    uint32_t magnitude = bits & (F16_SIGN - 1U);
    float size = magnitude > F16_INFINITY       ? NAN
                 : magnitude == F16_INFINITY    ? INFINITY
                 : magnitude < F16_LEAST_NORMAL ? (float)magnitude * 0x1p-24F
                                                : float_of((magnitude << F16_DROPPED_BITS) + F16_REBIAS);
    return float_of(bits_of(size) | (uint32_t)(bits & F16_SIGN) << 16);
}

static uint16_t encode_bf16(float value)
{
    return isnan(value) ? BF16_NAN : (uint16_t)shift_and_round(bits_of(value), BF16_DROPPED_BITS);
}

static float decode_bf16(uint16_t bits)
{
    return float_of((uint32_t)bits << BF16_DROPPED_BITS);
}

/* The usual floats have their own conversions, which are several times faster. */
static uint32_t encode(ptoc_dtype dtype, float value)
{
    return dtype == PTOC_F32    ? bits_of(value)
           : dtype == PTOC_F16  ? encode_f16(value)
           : dtype == PTOC_BF16 ? encode_bf16(value)
                                : ptoc_encode_float(dtype, value);
}

static double decode(ptoc_dtype dtype, uint32_t bits)
{
    return dtype == PTOC_F32    ? float_of(bits)
           : dtype == PTOC_F16  ? decode_f16((uint16_t)bits)
           : dtype == PTOC_BF16 ? decode_bf16((uint16_t)bits)
                                : ptoc_decode_float(dtype, bits);
}

static bool is_signed(ptoc_dtype dtype)
{
    return ptoc_describe_dtype(dtype)->dtype_class == PTOC_DTYPE_IS_SIGNED;
}

int64_t wrapped_to(ptoc_dtype dtype, int64_t value)
{
    const int spare = 64 - ptoc_dtype_bits(dtype);
    const uint64_t at_top = (uint64_t)value << spare;
    return dtype == PTOC_BOOL ? value != 0 : is_signed(dtype) ? (int64_t)at_top >> spare : (int64_t)(at_top >> spare);
}

int64_t cast_to_integer(ptoc_dtype dtype, double value)
{
    if (dtype == PTOC_BOOL)
        return value != 0;
    int64_t max = (int64_t)(UINT64_MAX >> (64 - ptoc_dtype_bits(dtype) + is_signed(dtype)));
    int64_t min = is_signed(dtype) ? -max - 1 : 0;
    return isnan(value) ? 0 : value >= (double)max ? max : value <= (double)min ? min : (int64_t)value;
}

double cast_to(ptoc_dtype dtype, double value)
{
    return ptoc_is_float(dtype) ? decode(dtype, encode(dtype, (float)value)) : (double)cast_to_integer(dtype, value);
}

uint64_t load_bits(const tensor_data *tensor, int64_t index)
{
    switch (ptoc_dtype_bits(tensor->dtype)) {
    case 4:
        return ((const uint8_t *)tensor->bytes)[index / 2] >> index % 2 * 4 & 15;
    case 8:
        return ((const uint8_t *)tensor->bytes)[index];
    case 16:
        return ((const uint16_t *)tensor->bytes)[index];
    case 32:
        return ((const uint32_t *)tensor->bytes)[index];
    default:
        return ((const uint64_t *)tensor->bytes)[index];
    }
}

void store_bits(const tensor_data *tensor, int64_t index, uint64_t bits)
{
    uint8_t *bytes = tensor->bytes;
    switch (ptoc_dtype_bits(tensor->dtype)) {
    case 4:
        bytes[index / 2] = (uint8_t)((bytes[index / 2] & 0xf0 >> index % 2 * 4) | (bits & 15) << index % 2 * 4);
        break;
    case 8:
        bytes[index] = (uint8_t)bits;
        break;
    case 16:
        ((uint16_t *)tensor->bytes)[index] = (uint16_t)bits;
        break;
    case 32:
        ((uint32_t *)tensor->bytes)[index] = (uint32_t)bits;
        break;
    default:
        ((uint64_t *)tensor->bytes)[index] = bits;
    }
}

/* A NaN that is loaded has this above its own bits, so that it keeps them for as long as it is only moved. */
static int64_t mark_of_nan(ptoc_dtype dtype)
{
    return 0x7ff80001 + dtype;
}

element load_exactly(const tensor_data *tensor, int64_t index)
{
    const int64_t bits = (int64_t)load_bits(tensor, index);
    if (!ptoc_is_float(tensor->dtype))
        return (element){.whole = is_signed(tensor->dtype) ? wrapped_to(tensor->dtype, bits) : bits};
    const double value = decode(tensor->dtype, (uint32_t)bits);
    return isnan(value) ? (element){.whole = mark_of_nan(tensor->dtype) << 32 | bits} : (element){.real = value};
}

void store_exactly(const tensor_data *tensor, int64_t index, element value)
{
    const ptoc_dtype dtype = tensor->dtype;
    const bool has_bits = !ptoc_is_float(dtype) || value.whole >> 32 == mark_of_nan(dtype);
    store_bits(tensor, index,
               dtype == PTOC_BOOL ? value.whole != 0
               : has_bits         ? (uint64_t)value.whole
                                  : encode(dtype, (float)value.real));
}

double load_element(const tensor_data *tensor, int64_t index)
{
    element value = load_exactly(tensor, index);
    return ptoc_is_float(tensor->dtype) ? value.real : (double)value.whole;
}

void store_element(const tensor_data *tensor, int64_t index, double value)
{
    store_exactly(tensor, index,
                  ptoc_is_float(tensor->dtype) ? (element){.real = value}
                                               : (element){.whole = cast_to_integer(tensor->dtype, value)});
}
