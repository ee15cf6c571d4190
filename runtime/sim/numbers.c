#include "runtime/sim/numbers.h"

#include "runtime/sim/support.h"

#include <math.h>
#include <string.h>

static inline float from_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint32_t to_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* The conversions compute every case and then choose, so that loops over them vectorise. */
static inline float widen_f16(uint16_t half)
{
    uint32_t magnitude = (half & 0x7fffU) << 13, exponent = magnitude >> 23;
    uint32_t normal = magnitude + (exponent == 31 ? 224U << 23 : 112U << 23);
    uint32_t subnormal = to_bits(from_bits(magnitude + (113U << 23)) - 0x1p-14F);
    return from_bits((exponent ? normal : subnormal) | (half & 0x8000U) << 16);
}

static inline uint16_t narrow_f16(float value)
{
    uint32_t bits = to_bits(value);
    int32_t magnitude = (int32_t)(bits & 0x7fffffff);
    /* Adding a half leaves the subnormal's bits, rounded, at the bottom of the mantissa. */
    uint32_t subnormal = to_bits(fabsf(value) + 0.5F) - to_bits(0.5F);
    uint32_t normal = ((uint32_t)magnitude - (112U << 23) + 0xfff + (bits >> 13 & 1)) >> 13;
    uint32_t finite = magnitude < 113 << 23 ? subnormal : normal;
    uint32_t special = magnitude > 255 << 23 ? 0x7e00 : 0x7c00;
    return (uint16_t)((magnitude >= 143 << 23 ? special : finite) | (bits >> 16 & 0x8000));
}

static inline float widen_bf16(uint16_t half)
{
    return from_bits((uint32_t)half << 16);
}

static inline uint16_t narrow_bf16(float value)
{
    uint32_t bits = to_bits(value);
    return (uint16_t)(isnan(value) ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

/* Each pattern of a byte, or of its low half for a packed type, as a float. */
static float small_floats[PTOC_DTYPE_COUNT][UINT8_MAX + 1];

__attribute__((constructor)) static void decode_small_floats(void)
{
    for (ptoc_dtype dtype = 0; dtype < PTOC_DTYPE_COUNT; dtype++)
        for (uint32_t code = 0; ptoc_is_small_float(dtype) && code <= UINT8_MAX; code++)
            small_floats[dtype][code] = (float)ptoc_decode_float(dtype, code % (1U << ptoc_dtype_bits(dtype)));
}

/* The chip does not saturate f8e4m3: from half a step past its largest number on, it gives NaN. */
static uint8_t narrow_small(float value, ptoc_dtype dtype)
{
    enum { F8E4M3_LIMIT = 464 };
    return (uint8_t)ptoc_encode_float(dtype, dtype == PTOC_F8E4M3 && fabsf(value) > F8E4M3_LIMIT ? NAN : value);
}

#define EACH(statement)                                                                                                \
    for (int64_t i = 0; i < count; i++)                                                                                \
    statement

SIM_VECTORISED static void widen_reals(float *restrict to, const void *restrict from, ptoc_dtype dtype, int64_t count)
{
    if (dtype == PTOC_F16)
        EACH(to[i] = widen_f16(((const uint16_t *)from)[i]));
    else if (dtype == PTOC_BF16)
        EACH(to[i] = widen_bf16(((const uint16_t *)from)[i]));
    else if (dtype == PTOC_I8)
        EACH(to[i] = ((const int8_t *)from)[i]);
    else
        memcpy(to, from, (size_t)count * sizeof *to);
}

void sim_widen_reals(float *to, const void *from, ptoc_dtype dtype, int64_t count)
{
    if (ptoc_is_small_float(dtype))
        EACH(to[i] = small_floats[dtype][((const uint8_t *)from)[i]]);
    else
        widen_reals(to, from, dtype, count);
}

SIM_VECTORISED static void narrow_reals(void *restrict to, const float *restrict from, ptoc_dtype dtype, int64_t count)
{
    if (dtype == PTOC_F16)
        EACH(((uint16_t *)to)[i] = narrow_f16(from[i]));
    else if (dtype == PTOC_BF16)
        EACH(((uint16_t *)to)[i] = narrow_bf16(from[i]));
    else
        memcpy(to, from, (size_t)count * sizeof *from);
}

void sim_narrow_reals(void *to, const float *from, ptoc_dtype dtype, int64_t count)
{
    if (ptoc_is_small_float(dtype))
        EACH(((uint8_t *)to)[i] = narrow_small(from[i], dtype));
    else
        narrow_reals(to, from, dtype, count);
}

SIM_VECTORISED static void widen_integers(int64_t *restrict to, const void *restrict from, ptoc_dtype dtype,
                                          int64_t count)
{
    if (dtype == PTOC_I8)
        EACH(to[i] = (int64_t)((const int8_t *)from)[i]);
    else if (dtype == PTOC_I4)
        EACH(to[i] = ((((const uint8_t *)from)[i] & 0xf) ^ 8) - 8);
    else if (dtype == PTOC_U8 || dtype == PTOC_BOOL)
        EACH(to[i] = ((const uint8_t *)from)[i]);
    else if (dtype == PTOC_I16)
        EACH(to[i] = ((const int16_t *)from)[i]);
    else if (dtype == PTOC_U16)
        EACH(to[i] = ((const uint16_t *)from)[i]);
    else if (dtype == PTOC_I32)
        EACH(to[i] = ((const int32_t *)from)[i]);
    else if (dtype == PTOC_U32)
        EACH(to[i] = ((const uint32_t *)from)[i]);
    else
        memcpy(to, from, (size_t)count * sizeof *to);
}

void sim_widen_integers(int64_t *to, const void *from, ptoc_dtype dtype, int64_t count)
{
    widen_integers(to, from, dtype, count);
}

SIM_VECTORISED static void narrow_integers(void *restrict to, const int64_t *restrict from, int size, int64_t count)
{
    if (size == 1)
        EACH(((uint8_t *)to)[i] = (uint8_t)from[i]);
    else if (size == 2)
        EACH(((uint16_t *)to)[i] = (uint16_t)from[i]);
    else if (size == 4)
        EACH(((uint32_t *)to)[i] = (uint32_t)from[i]);
    else
        memcpy(to, from, (size_t)count * sizeof *from);
}

void sim_narrow_integers(void *to, const int64_t *from, ptoc_dtype dtype, int64_t count)
{
    narrow_integers(to, from, ptoc_dtype_bytes(dtype), count);
}

float sim_read_real(const void *element, ptoc_dtype dtype)
{
    if (dtype == PTOC_F32) {
        float value;
        memcpy(&value, element, sizeof value);
        return value;
    }
    if (ptoc_is_small_float(dtype))
        return small_floats[dtype][*(const uint8_t *)element];
    uint16_t half;
    memcpy(&half, element, sizeof half);
    return dtype == PTOC_F16 ? widen_f16(half) : widen_bf16(half);
}

int64_t sim_read_integer(const void *element, ptoc_dtype dtype)
{
    uint64_t bits = 0;
    int size = ptoc_dtype_bytes(dtype), spare = 64 - 8 * size;
    memcpy(&bits, element, (size_t)size);
    return sim_is_unsigned(dtype) ? (int64_t)bits : (int64_t)(bits << spare) >> spare;
}

uint64_t sim_real_bits(float value, ptoc_dtype dtype)
{
    if (ptoc_is_small_float(dtype))
        return narrow_small(value, dtype);
    return dtype == PTOC_F16 ? narrow_f16(value) : dtype == PTOC_BF16 ? narrow_bf16(value) : to_bits(value);
}

bool sim_is_unsigned(ptoc_dtype dtype)
{
    return dtype == PTOC_BOOL || dtype == PTOC_U8 || dtype == PTOC_U16 || dtype == PTOC_U32 || dtype == PTOC_U64;
}

int64_t sim_saturate(int64_t value, ptoc_dtype dtype)
{
    int bits = ptoc_dtype_bits(dtype);
    if (sim_is_unsigned(dtype))
        return sim_max(0, bits == 64 ? value : sim_min(value, (INT64_C(1) << bits) - 1));
    int64_t most = INT64_MAX >> (64 - bits);
    return sim_max(-most - 1, sim_min(value, most));
}

int64_t sim_truncate(double value)
{
    if (isnan(value))
        return 0;
    return value >= 0x1p63 ? INT64_MAX : value <= -0x1p63 ? INT64_MIN : (int64_t)value;
}
