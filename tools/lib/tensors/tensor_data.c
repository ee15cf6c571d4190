#include "tools/lib/tensors/tensor_data.h"

#include <assert.h>
#include <math.h>
#include <string.h>

int64_t symbol_at(const ptoc_module *module, const int64_t *dims, const ptoc_symbol *symbol)
{
    ptoc_foreach (dim, &module->dims) {
        if ((*dim)->symbol == symbol)
            return *dims;
        dims += (*dim)->symbol != NULL;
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
    return (size_t)element_count(&tensor->shape) * (size_t)ptoc_dtype_bytes(tensor->dtype);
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
    return (tensor_data){dtype, shape,
                         ptoc_allocate(context, (size_t)element_count(&shape), (size_t)ptoc_dtype_bytes(dtype))};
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

int64_t cast_to_integer(ptoc_dtype dtype, double value)
{
    if (dtype == PTOC_BOOL)
        return value != 0;
    int64_t max = dtype == PTOC_I8 ? INT8_MAX : dtype == PTOC_I32 ? INT32_MAX : INT64_MAX;
    return isnan(value) ? 0 : value >= (double)max ? max : value <= (double)(-max - 1) ? -max - 1 : (int64_t)value;
}

double cast_to(ptoc_dtype dtype, double value)
{
    switch (dtype) {
    case PTOC_F16:
        return decode_f16(encode_f16((float)value));
    case PTOC_BF16:
        return decode_bf16(encode_bf16((float)value));
    case PTOC_F32:
        return (float)value;
    default:
        return (double)cast_to_integer(dtype, value);
    }
}

element load_exactly(const tensor_data *tensor, int64_t index)
{
    switch (tensor->dtype) {
    case PTOC_F16:
        return (element){.real = decode_f16(((const uint16_t *)tensor->bytes)[index])};
    case PTOC_BF16:
        return (element){.real = decode_bf16(((const uint16_t *)tensor->bytes)[index])};
    case PTOC_F32:
        return (element){.real = ((const float *)tensor->bytes)[index]};
    case PTOC_I8:
        return (element){.whole = ((const int8_t *)tensor->bytes)[index]};
    case PTOC_I32:
        return (element){.whole = ((const int32_t *)tensor->bytes)[index]};
    case PTOC_I64:
        return (element){.whole = ((const int64_t *)tensor->bytes)[index]};
    default:
        assert(tensor->dtype == PTOC_BOOL);
        return (element){.whole = ((const uint8_t *)tensor->bytes)[index]};
    }
}

void store_exactly(const tensor_data *tensor, int64_t index, element value)
{
    switch (tensor->dtype) {
    case PTOC_F16:
        ((uint16_t *)tensor->bytes)[index] = encode_f16((float)value.real);
        break;
    case PTOC_BF16:
        ((uint16_t *)tensor->bytes)[index] = encode_bf16((float)value.real);
        break;
    case PTOC_F32:
        ((float *)tensor->bytes)[index] = (float)value.real;
        break;
    case PTOC_I8:
        ((int8_t *)tensor->bytes)[index] = (int8_t)value.whole;
        break;
    case PTOC_I32:
        ((int32_t *)tensor->bytes)[index] = (int32_t)value.whole;
        break;
    case PTOC_I64:
        ((int64_t *)tensor->bytes)[index] = value.whole;
        break;
    default:
        assert(tensor->dtype == PTOC_BOOL);
        ((uint8_t *)tensor->bytes)[index] = value.whole != 0;
    }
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
