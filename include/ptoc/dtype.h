/* The element types, as one table that the compiler, the simulator and the tools share. */
#ifndef PTOC_DTYPE_H
#define PTOC_DTYPE_H

#include <stdbool.h>
#include <stdint.h>

/* Kind, name, bits, class, bits of a float's exponent, whether the stage language has it, and its long name, which is
 * PyTorch's or ml_dtypes'. New types go at the end, so that built plugins keep their numbers. */
#define PTOC_DTYPES(X)                                                                                                 \
    X(F16, "f16", 16, IEEE_FLOAT, 5, true, "float16")                                                                  \
    X(BF16, "bf16", 16, IEEE_FLOAT, 8, true, "bfloat16")                                                               \
    X(F32, "f32", 32, IEEE_FLOAT, 8, true, "float32")                                                                  \
    X(I8, "i8", 8, SIGNED, 0, true, "int8")                                                                            \
    X(I32, "i32", 32, SIGNED, 0, true, "int32")                                                                        \
    X(I64, "i64", 64, SIGNED, 0, true, "int64")                                                                        \
    X(BOOL, "bool", 8, UNSIGNED, 0, true, "bool")                                                                      \
    X(I16, "i16", 16, SIGNED, 0, false, "int16")                                                                       \
    X(U8, "u8", 8, UNSIGNED, 0, true, "uint8")                                                                         \
    X(U16, "u16", 16, UNSIGNED, 0, false, "uint16")                                                                    \
    X(U32, "u32", 32, UNSIGNED, 0, false, "uint32")                                                                    \
    X(U64, "u64", 64, UNSIGNED, 0, false, "uint64")                                                                    \
    X(F8E4M3, "f8e4m3", 8, FLOAT_WITH_NAN, 4, true, "float8_e4m3fn")                                                   \
    X(F8E5M2, "f8e5m2", 8, IEEE_FLOAT, 5, true, "float8_e5m2")                                                         \
    X(E8M0, "e8m0", 8, EXPONENT, 8, true, "float8_e8m0fnu")                                                            \
    X(I4, "i4", 4, SIGNED, 0, true, "int4")                                                                            \
    X(F4E2M1, "f4e2m1", 4, FINITE_FLOAT, 2, true, "float4_e2m1fn")

typedef enum {
#define PTOC_DTYPE(kind, ...) PTOC_##kind,
    PTOC_DTYPES(PTOC_DTYPE) PTOC_DTYPE_COUNT,
#undef PTOC_DTYPE
} ptoc_dtype;

typedef enum {
    PTOC_DTYPE_IS_SIGNED,
    PTOC_DTYPE_IS_UNSIGNED,
    PTOC_DTYPE_IS_IEEE_FLOAT,     /* the highest exponent is for the infinities and NaN */
    PTOC_DTYPE_IS_FLOAT_WITH_NAN, /* no infinities; all ones after the sign is NaN */
    PTOC_DTYPE_IS_FINITE_FLOAT,   /* every pattern is a number */
    PTOC_DTYPE_IS_EXPONENT,       /* a power of two, with no sign and no zero; all ones is NaN */
} ptoc_dtype_class;

typedef struct {
    const char *name;
    int bits;
    ptoc_dtype_class dtype_class;
    int exponent_bits;
    bool is_in_language;
    const char *long_name;
} ptoc_dtype_info;

static inline const ptoc_dtype_info *ptoc_describe_dtype(ptoc_dtype dtype)
{
    static const ptoc_dtype_info table[PTOC_DTYPE_COUNT] = {
#define PTOC_DTYPE(kind, name, bits, class_tail, exponent_bits, is_in_language, long_name)                             \
    {name, bits, PTOC_DTYPE_IS_##class_tail, exponent_bits, is_in_language, long_name},
        PTOC_DTYPES(PTOC_DTYPE)
#undef PTOC_DTYPE
    };
    return &table[dtype];
}

static inline const char *ptoc_dtype_name(ptoc_dtype dtype)
{
    return ptoc_describe_dtype(dtype)->name;
}

static inline int ptoc_dtype_bits(ptoc_dtype dtype)
{
    return ptoc_describe_dtype(dtype)->bits;
}

/* Two elements of such a type share a byte, the first in the low bits. */
static inline bool ptoc_is_packed(ptoc_dtype dtype)
{
    return ptoc_dtype_bits(dtype) < 8;
}

/* 1 for a packed type too. A tile or a window of one counts pairs of elements. */
static inline int ptoc_dtype_bytes(ptoc_dtype dtype)
{
    return (ptoc_dtype_bits(dtype) + 7) / 8;
}

static inline bool ptoc_is_float(ptoc_dtype dtype)
{
    return ptoc_describe_dtype(dtype)->exponent_bits > 0;
}

/* A float of a byte or less. It takes no arithmetic, so a value of such a type is always rounded to it. */
static inline bool ptoc_is_small_float(ptoc_dtype dtype)
{
    return ptoc_is_float(dtype) && ptoc_dtype_bytes(dtype) == 1;
}

static inline bool ptoc_is_wide_float(ptoc_dtype dtype)
{
    return ptoc_is_float(dtype) && !ptoc_is_small_float(dtype);
}

static inline bool ptoc_is_integer(ptoc_dtype dtype)
{
    return !ptoc_is_float(dtype) && dtype != PTOC_BOOL;
}

/* Of a byte or less, and no bool. */
static inline bool ptoc_is_small_integer(ptoc_dtype dtype)
{
    return ptoc_is_integer(dtype) && ptoc_dtype_bytes(dtype) == 1;
}

static inline bool ptoc_is_fp8(ptoc_dtype dtype)
{
    return dtype == PTOC_F8E4M3 || dtype == PTOC_F8E5M2;
}

static inline bool ptoc_is_language_type(ptoc_dtype dtype)
{
    return ptoc_describe_dtype(dtype)->is_in_language;
}

static inline int ptoc_fraction_bits(ptoc_dtype dtype)
{
    const ptoc_dtype_info *info = ptoc_describe_dtype(dtype);
    return info->bits - info->exponent_bits - (info->dtype_class != PTOC_DTYPE_IS_EXPONENT);
}

static inline int ptoc_exponent_bias(ptoc_dtype dtype)
{
    return (1 << ptoc_describe_dtype(dtype)->exponent_bits) / 2 - 1;
}

/* The bits of a float's largest finite number. */
static inline uint32_t ptoc_largest_float_code(ptoc_dtype dtype)
{
    const ptoc_dtype_info *info = ptoc_describe_dtype(dtype);
    const uint32_t all_ones = (1U << (info->exponent_bits + ptoc_fraction_bits(dtype))) - 1;
    if (info->dtype_class == PTOC_DTYPE_IS_IEEE_FLOAT)
        return all_ones - (1U << ptoc_fraction_bits(dtype));
    return all_ones - (info->dtype_class != PTOC_DTYPE_IS_FINITE_FLOAT);
}

/* The number that the bits of a float stand for. */
static inline double ptoc_decode_float(ptoc_dtype dtype, uint32_t code)
{
    const ptoc_dtype_info *info = ptoc_describe_dtype(dtype);
    const int fraction_bits = ptoc_fraction_bits(dtype);
    const uint32_t sign = 1U << (info->exponent_bits + fraction_bits), size = code & (sign - 1);
    const uint32_t leading_one = 1U << fraction_bits, largest = ptoc_largest_float_code(dtype);
    const int exponent = (int)(size >> fraction_bits);
    const bool is_subnormal = exponent == 0 && info->dtype_class != PTOC_DTYPE_IS_EXPONENT;
    double value = __builtin_ldexp(size % leading_one + (is_subnormal ? 0 : leading_one),
                                   exponent + is_subnormal - ptoc_exponent_bias(dtype) - fraction_bits);
    if (size > largest)
        value =
            info->dtype_class == PTOC_DTYPE_IS_IEEE_FLOAT && size == largest + 1 ? __builtin_inf() : __builtin_nan("");
    return code & sign ? -value : value;
}

/* The bits of the nearest float, and of the even one in a tie. A type with no infinity saturates, and one with no NaN
 * gives 0 for it. e8m0 is as in PyTorch: it ignores the sign, and rounds up in a tie and from just above 2^-127. */
static inline uint32_t ptoc_encode_float(ptoc_dtype dtype, double value)
{
    const ptoc_dtype_info *info = ptoc_describe_dtype(dtype);
    const int fraction_bits = ptoc_fraction_bits(dtype), bias = ptoc_exponent_bias(dtype);
    const uint32_t sign = 1U << (info->exponent_bits + fraction_bits), largest = ptoc_largest_float_code(dtype);
    const uint32_t limit = largest + (info->dtype_class == PTOC_DTYPE_IS_IEEE_FLOAT);
    if (__builtin_isnan(value))
        return info->dtype_class == PTOC_DTYPE_IS_FINITE_FLOAT ? 0 : sign - 1;

    const double size = __builtin_fmin(__builtin_fabs(value), __builtin_ldexp(1, bias + 2));
    const int exponent = __builtin_ilogb(__builtin_fmax(size, __builtin_ldexp(1, 1 - bias)));
    const uint32_t units = (uint32_t)__builtin_nearbyint(__builtin_ldexp(size, fraction_bits - exponent));
    const uint32_t code = ((uint32_t)(exponent + bias - 1) << fraction_bits) + units;
    const bool is_negative = __builtin_signbit(value) && info->dtype_class != PTOC_DTYPE_IS_EXPONENT;
    return (code < limit ? code : limit) | (is_negative ? sign : 0);
}

#endif
