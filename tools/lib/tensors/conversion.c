/* From the types that files hold to those of the language. Floats are rounded, and nothing else may change a value. */
#include "tools/lib/tensors/tensor_files.h"

#include <float.h>
#include <math.h>
#include <string.h>

_Static_assert(LDBL_MANT_DIG >= 64, "a long double must hold every 64-bit integer");

/* The floats of a byte or less, and i4, have none. */
static element_format native_format(ptoc_dtype dtype)
{
    element_format format = {ELEMENT_OTHER, ptoc_dtype_bytes(dtype)};
    if (!ptoc_is_language_type(dtype) || ptoc_is_small_float(dtype) || ptoc_is_packed(dtype))
        return format;
    format.kind = dtype == PTOC_BF16     ? ELEMENT_BFLOAT
                  : ptoc_is_float(dtype) ? ELEMENT_FLOAT
                  : dtype == PTOC_BOOL   ? ELEMENT_BOOL
                  : dtype == PTOC_U8     ? ELEMENT_UNSIGNED
                                         : ELEMENT_SIGNED;
    return format;
}

bool set_format(stored_tensor *tensor, element_format format, const char *name)
{
    int width = format.bytes;
    bool is_integer = format.kind == ELEMENT_SIGNED || format.kind == ELEMENT_UNSIGNED;
    bool is_known = is_integer ? width == 1 || width == 2 || width == 4 || width == 8
                    : format.kind == ELEMENT_FLOAT
                        ? width == 2 || width == 4 || width == 8 || width == sizeof(long double)
                    : format.kind == ELEMENT_RAW  ? width <= 2
                    : format.kind == ELEMENT_BOOL ? width == 1
                                                  : format.kind != ELEMENT_OTHER && width == 2;
    tensor->format = is_known ? format : (element_format){ELEMENT_OTHER};
    tensor->foreign_type = name;
    for (ptoc_dtype dtype = 0; is_known && dtype < PTOC_DTYPE_COUNT; dtype++) {
        if (format.kind == native_format(dtype).kind && width == native_format(dtype).bytes) {
            tensor->foreign_type = NULL;
            tensor->data.dtype = dtype;
        }
    }
    return is_known;
}

static long double element_at(const stored_tensor *from, int64_t index)
{
    if (!from->foreign_type) {
        const element own = load_exactly(&from->data, index);
        return ptoc_is_float(from->data.dtype) ? own.real : (long double)own.whole;
    }
    const element_format format = from->format;
    const char *at = (const char *)from->data.bytes + index * format.bytes;
    if (format.kind == ELEMENT_FLOAT) {
        double narrow;
        long double wide;
        memcpy(format.bytes == sizeof narrow ? (void *)&narrow : &wide, at, (size_t)format.bytes);
        return format.bytes == sizeof narrow ? narrow : wide;
    }
    long double value = (long double)read_little_endian(at, (size_t)format.bytes);
    bool is_negative = format.kind == ELEMENT_SIGNED && at[format.bytes - 1] & 0x80;
    return is_negative ? value - ldexpl(1, 8 * format.bytes) : value;
}

/* Rounds to odd, after which a second rounding to 16 bits or fewer gives what a single one would. */
static float narrow_for_rounding(long double value)
{
    float nearest = (float)value;
    uint32_t bits;
    memcpy(&bits, &nearest, sizeof bits);
    return nearest == value || !isfinite(nearest) || bits & 1
               ? nearest
               : nextafterf(nearest, value > nearest ? INFINITY : -INFINITY);
}

/* A cast to a small float would hide a value far outside its range. */
static bool is_in_range(ptoc_dtype dtype, long double value, double stored)
{
    if (isnan(value) || !ptoc_is_small_float(dtype))
        return isnan(value) ? isnan(stored) : isfinite(stored);
    const double largest = ptoc_decode_float(dtype, ptoc_largest_float_code(dtype));
    const double half_step = ldexp(1, ilogb(largest) - ptoc_fraction_bits(dtype) - 1);
    return isfinite(stored) && fabsl(value) <= largest + half_step && (dtype != PTOC_E8M0 || value > 0);
}

/* Returns whether the value survives. */
static bool store_value(const tensor_data *to, int64_t index, long double value, bool may_round)
{
    if (ptoc_is_float(to->dtype)) {
        store_element(to, index, to->dtype == PTOC_F32 ? (float)value : narrow_for_rounding(value));
        double stored = load_element(to, index);
        return stored == value || (may_round && is_in_range(to->dtype, value, stored));
    }
    if (!(-0x1p63L <= value && value < 0x1p63L) || truncl(value) != value)
        return false;
    store_exactly(to, index, (element){.whole = (int64_t)value});
    return wrapped_to(to->dtype, (int64_t)value) == (int64_t)value;
}

const char *stored_type_name(const stored_tensor *tensor)
{
    return tensor->foreign_type ? tensor->foreign_type : ptoc_dtype_name(tensor->data.dtype);
}

static element_format format_of(const stored_tensor *tensor)
{
    return tensor->foreign_type ? tensor->format : native_format(tensor->data.dtype);
}

static bool holds_integers(element_format format)
{
    return format.kind == ELEMENT_SIGNED || format.kind == ELEMENT_UNSIGNED;
}

/* NumPy has no type of a byte or less but its integers, so such elements come as u8 or as untyped bytes. */
static bool holds_bits_of(element_format format, ptoc_dtype dtype)
{
    if (format.bytes != ptoc_dtype_bytes(dtype))
        return false;
    if (dtype == PTOC_BF16)
        return format.kind == ELEMENT_RAW;
    return (ptoc_is_small_float(dtype) || ptoc_is_packed(dtype)) &&
           (format.kind == ELEMENT_RAW || format.kind == ELEMENT_UNSIGNED);
}

static const char *pack_bytes(ptoc_context *context, const stored_tensor *from, ptoc_dtype dtype, tensor_data *to)
{
    const uint8_t *bytes = from->data.bytes;
    *to = new_tensor(context, dtype, from->data.shape);
    for (int64_t i = 0, count = element_count(&to->shape); i < count; i++) {
        if (bytes[i] >> ptoc_dtype_bits(dtype))
            return ptoc_format(context,
                               "holds %s with one element to a byte, and element %lld is %d, which is more than 4 bits",
                               stored_type_name(from), (long long)i, bytes[i]);
        store_bits(to, i, bytes[i]);
    }
    return NULL;
}

const char *convert_tensor(ptoc_context *context, const stored_tensor *from, ptoc_dtype dtype, tensor_data *to)
{
    const element_format format = format_of(from);
    const bool is_integer = holds_integers(format), has_bits = holds_bits_of(format, dtype);
    if (has_bits && ptoc_is_packed(dtype))
        return pack_bytes(context, from, dtype, to);
    if (has_bits || (!from->foreign_type && from->data.dtype == dtype && dtype != PTOC_BOOL)) {
        *to = (tensor_data){dtype, from->data.shape, from->data.bytes};
        return NULL;
    }
    if (from->foreign_type && (format.kind == ELEMENT_OTHER || format.kind == ELEMENT_RAW))
        return ptoc_format(context, "holds %s", stored_type_name(from));
    if (is_integer && format.bytes == ptoc_dtype_bytes(dtype) && (dtype == PTOC_BF16 || ptoc_is_small_float(dtype)))
        return ptoc_format(context, "holds %s, which could be values or the bits of %s; save it as float32%s",
                           stored_type_name(from), ptoc_dtype_name(dtype),
                           dtype == PTOC_BF16 ? "" : ", or its bits as uint8");
    *to = new_tensor(context, dtype, from->data.shape);
    for (int64_t i = 0, count = element_count(&to->shape); i < count; i++) {
        long double value = element_at(from, i);
        if (!store_value(to, i, value, !is_integer))
            return ptoc_format(context, "holds %s, and element %lld is %.*Lg, which %s cannot hold",
                               stored_type_name(from), (long long)i, is_integer ? 20 : 15, value,
                               ptoc_dtype_name(dtype));
    }
    return NULL;
}

/* A fixed last axis tells whether a file's integers are packed. Otherwise those that checkpoints pack into are. */
static bool is_packed_into(const stored_tensor *from, const ptoc_type *type)
{
    const element_format format = format_of(from);
    const tensor_shape *shape = &from->data.shape;
    if (!ptoc_is_packed(type->dtype) || !holds_integers(format) || !shape->rank || shape->rank != type->rank ||
        shape->sizes[shape->rank - 1] > INT64_MAX / 16)
        return false;
    const ptoc_extent *length = type->shape[type->rank - 1];
    if (ptoc_is_constant(length))
        return length->min == shape->sizes[shape->rank - 1] * 2 * format.bytes;
    return format.bytes == 4 || holds_bits_of(format, type->dtype);
}

const char *convert_argument(ptoc_context *context, const stored_tensor *from, const ptoc_type *type, tensor_data *to)
{
    const tensor_shape *shape = &from->data.shape;
    const int last = shape->rank - 1;
    if (is_packed_into(from, type)) {
        *to = (tensor_data){type->dtype, *shape, from->data.bytes};
        to->shape.sizes[last] *= 2 * (int64_t)format_of(from).bytes;
        return NULL;
    }
    const char *problem = convert_tensor(context, from, type->dtype, to);
    const bool may_fit =
        shape->rank == type->rank &&
        (last < 0 || (type->shape[last]->min <= shape->sizes[last] && shape->sizes[last] <= type->shape[last]->max));
    if (!problem || may_fit || !ptoc_is_packed(type->dtype) || !holds_integers(format_of(from)))
        return problem;
    return ptoc_format(context, "holds %s%s, which has the shape of %s neither packed nor unpacked",
                       stored_type_name(from), shape_string(context, shape), ptoc_type_string(context, type));
}
