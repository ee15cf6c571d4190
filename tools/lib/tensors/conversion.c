/* From the types that files hold to those of the language. Floats are rounded, and nothing else may change a value. */
#include "tools/lib/tensors/tensor_files.h"

#include <float.h>
#include <math.h>
#include <string.h>

_Static_assert(LDBL_MANT_DIG >= 64, "a long double must hold every 64-bit integer");

static const element_format native_formats[] = {
    [PTOC_F16] = {ELEMENT_FLOAT, 2}, [PTOC_BF16] = {ELEMENT_BFLOAT, 2}, [PTOC_F32] = {ELEMENT_FLOAT, 4},
    [PTOC_I8] = {ELEMENT_SIGNED, 1}, [PTOC_I32] = {ELEMENT_SIGNED, 4},  [PTOC_I64] = {ELEMENT_SIGNED, 8},
    [PTOC_BOOL] = {ELEMENT_BOOL, 1},
};

static bool is_native(element_format format, ptoc_dtype dtype)
{
    return format.kind == native_formats[dtype].kind && format.bytes == native_formats[dtype].bytes;
}

bool set_format(stored_tensor *tensor, element_format format, const char *name)
{
    int width = format.bytes;
    bool is_integer = format.kind == ELEMENT_SIGNED || format.kind == ELEMENT_UNSIGNED;
    bool is_known = is_integer ? width == 1 || width == 2 || width == 4 || width == 8
                    : format.kind == ELEMENT_FLOAT
                        ? width == 2 || width == 4 || width == 8 || width == sizeof(long double)
                    : format.kind == ELEMENT_BOOL ? width == 1
                                                  : format.kind != ELEMENT_OTHER && width == 2;
    tensor->format = is_known ? format : (element_format){ELEMENT_OTHER};
    tensor->foreign_type = name;
    for (ptoc_dtype dtype = 0; dtype <= PTOC_BOOL; dtype++) {
        if (is_native(format, dtype)) {
            tensor->foreign_type = NULL;
            tensor->data.dtype = dtype;
        }
    }
    return is_known;
}

static long double element_at(element_format format, void *bytes, int64_t index)
{
    const char *at = (const char *)bytes + index * format.bytes;
    if (format.kind == ELEMENT_FLOAT && format.bytes > 4) {
        double narrow;
        long double wide;
        memcpy(format.bytes == sizeof narrow ? (void *)&narrow : &wide, at, (size_t)format.bytes);
        return format.bytes == sizeof narrow ? narrow : wide;
    }
    if (format.kind == ELEMENT_FLOAT || format.kind == ELEMENT_BFLOAT || format.kind == ELEMENT_RAW) {
        ptoc_dtype dtype = format.kind != ELEMENT_FLOAT ? PTOC_BF16 : format.bytes == 2 ? PTOC_F16 : PTOC_F32;
        return load_element(&(tensor_data){.dtype = dtype, .bytes = bytes}, index);
    }
    long double value = (long double)read_little_endian(at, (size_t)format.bytes);
    bool is_negative = format.kind == ELEMENT_SIGNED && at[format.bytes - 1] & 0x80;
    return is_negative ? value - ldexpl(1, 8 * format.bytes) : value;
}

/* Rounds to odd, after which a second rounding to 16 bits gives what a single one would. */
static float narrow_for_rounding(long double value)
{
    float nearest = (float)value;
    uint32_t bits;
    memcpy(&bits, &nearest, sizeof bits);
    return nearest == value || !isfinite(nearest) || bits & 1
               ? nearest
               : nextafterf(nearest, value > nearest ? INFINITY : -INFINITY);
}

/* Returns whether the value survives. */
static bool store_value(const tensor_data *to, int64_t index, long double value, bool may_round)
{
    if (ptoc_is_float(to->dtype)) {
        store_element(to, index, to->dtype == PTOC_F32 ? (float)value : narrow_for_rounding(value));
        double stored = load_element(to, index);
        return may_round ? isfinite(stored) || !isfinite(value) : stored == value;
    }
    int width = ptoc_dtype_bytes(to->dtype);
    long double end = to->dtype == PTOC_BOOL ? 2 : ldexpl(1, 8 * width - 1), first = to->dtype == PTOC_BOOL ? 0 : -end;
    if (!(first <= value && value < end) || truncl(value) != value)
        return false;
    int64_t whole = (int64_t)value;
    memcpy((char *)to->bytes + index * width, &whole, (size_t)width);
    return true;
}

const char *stored_type_name(const stored_tensor *tensor)
{
    return tensor->foreign_type ? tensor->foreign_type : ptoc_dtype_name(tensor->data.dtype);
}

const char *convert_tensor(ptoc_context *context, const stored_tensor *from, ptoc_dtype dtype, tensor_data *to)
{
    element_format format = from->foreign_type ? from->format : native_formats[from->data.dtype];
    bool is_integer = format.kind == ELEMENT_SIGNED || format.kind == ELEMENT_UNSIGNED;
    if (format.kind == ELEMENT_OTHER || (format.kind == ELEMENT_RAW && dtype != PTOC_BF16))
        return ptoc_format(context, "holds %s", stored_type_name(from));
    if (is_integer && format.bytes == 2 && dtype == PTOC_BF16)
        return ptoc_format(context, "holds %s, which could be values or the bits of bf16; save it as float32",
                           stored_type_name(from));
    if (is_native(format, dtype) && dtype != PTOC_BOOL) {
        *to = from->data;
        return NULL;
    }
    *to = new_tensor(context, dtype, from->data.shape);
    for (int64_t i = 0, count = element_count(&to->shape); i < count; i++) {
        long double value = element_at(format, from->data.bytes, i);
        if (!store_value(to, i, value, !is_integer))
            return ptoc_format(context, "holds %s, and element %lld is %.*Lg, which %s cannot hold",
                               stored_type_name(from), (long long)i, is_integer ? 20 : 15, value,
                               ptoc_dtype_name(dtype));
    }
    return NULL;
}
