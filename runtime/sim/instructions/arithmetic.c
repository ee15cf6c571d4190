#include "runtime/sim/instructions/arithmetic.h"

#include "runtime/sim/numbers.h"

#include <assert.h>
#include <math.h>

enum { CHUNK = 512 };

static inline float power_of_two(int32_t exponent)
{
    uint32_t bits = (uint32_t)(exponent + 127) << 23;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Within about an ulp. Unlike libm's it vectorises, and gives the same bits on every machine. */
static inline float exponential(float x)
{
    const float rounder = 0x1.8p23F, ln2_high = 0x1.62e4p-1F, ln2_low = 0x1.7f7d1cp-20F;
    float clamped = x > -110.0F ? x : -110.0F;
    clamped = clamped < 90.0F ? clamped : 90.0F;
    float twos = clamped * 1.44269504F + rounder - rounder;
    float rest = clamped - twos * ln2_high - twos * ln2_low;
    float series = 1.0F / 120 + rest * (1.0F / 720 + rest * (1.0F / 5040));
    series = 1.0F + (rest + rest * rest * (1.0F / 2 + rest * (1.0F / 6 + rest * (1.0F / 24 + rest * series))));
    /* In two steps, so that overflow and gradual underflow come out right. */
    int32_t exponent = (int32_t)twos, half = exponent >> 1;
    float result = series * power_of_two(half) * power_of_two(exponent - half);
    return isnan(x) ? x : result;
}

/* The chip's estimates are off by up to 3.2e-3. Eight mantissa bits give an error of the same size, not the same bits.
 */
static inline float roughly(float exact)
{
    uint32_t bits;
    memcpy(&bits, &exact, sizeof bits);
    bits = (bits + 0x4000) & ~0x7fffU;
    float rough;
    memcpy(&rough, &bits, sizeof rough);
    return isnan(exact) ? exact : rough;
}

#define EACH(operation, value)                                                                                         \
    case operation:                                                                                                    \
        _Pragma("omp simd") for (int64_t i = 0; i < count; i++) result[i] = (value);                                   \
        break

SIM_VECTORISED static void apply_to_reals(sim_operation operation, float *result, const float *a, const float *b,
                                          int64_t count)
{
    switch (operation) {
        EACH(SIM_ADD, a[i] + b[i]);
        EACH(SIM_SUBTRACT, a[i] - b[i]);
        EACH(SIM_MULTIPLY, a[i] * b[i]);
        EACH(SIM_DIVIDE, a[i] / b[i]);
        EACH(SIM_MAXIMUM, ((a[i] > b[i]) | (isnan(a[i]) != 0)) ? a[i] : b[i]);
        EACH(SIM_MINIMUM, ((a[i] < b[i]) | (isnan(a[i]) != 0)) ? a[i] : b[i]);
        EACH(SIM_LEAKY_RELU, a[i] * (a[i] > 0 ? 1.0F : b[i]));
        EACH(SIM_ADD_PRODUCT, result[i] + a[i] * b[i]);
        EACH(SIM_SCALE_AND_ADD, a[i] * result[i] + b[i]);
        EACH(SIM_EXP, exponential(a[i]));
        EACH(SIM_SQRT, sqrtf(a[i]));
        EACH(SIM_ROUGH_RSQRT, roughly(1.0F / sqrtf(a[i])));
        EACH(SIM_ROUGH_RECIPROCAL, roughly(1.0F / a[i]));
        EACH(SIM_ABS, fabsf(a[i]));
    default:
        assert(operation == SIM_LOG);
        for (int64_t i = 0; i < count; i++)
            result[i] = logf(a[i]);
    }
}

static inline int64_t wrapped(uint64_t value)
{
    return (int64_t)value;
}

static inline int64_t quotient(int64_t a, int64_t b)
{
    return b == 0 ? 0 : b == -1 ? wrapped(-(uint64_t)a) : a / b;
}

static inline int shift(int64_t distance)
{
    return (int)sim_max(0, sim_min(distance, 63));
}

SIM_VECTORISED static void apply_to_integers(sim_operation operation, int64_t *restrict result, const int64_t *a,
                                             const int64_t *b, int64_t count)
{
    switch (operation) {
        EACH(SIM_ADD, wrapped((uint64_t)a[i] + (uint64_t)b[i]));
        EACH(SIM_SUBTRACT, wrapped((uint64_t)a[i] - (uint64_t)b[i]));
        EACH(SIM_MULTIPLY, wrapped((uint64_t)a[i] * (uint64_t)b[i]));
        EACH(SIM_MAXIMUM, sim_max(a[i], b[i]));
        EACH(SIM_MINIMUM, sim_min(a[i], b[i]));
        EACH(SIM_NOT, ~a[i]);
        EACH(SIM_SHIFT_LEFT, wrapped((uint64_t)a[i] << shift(b[i])));
        EACH(SIM_SHIFT_RIGHT, a[i] >> shift(b[i]));
        EACH(SIM_ABS, a[i] < 0 ? wrapped(-(uint64_t)a[i]) : a[i]);
    default:
        assert(operation == SIM_DIVIDE);
        for (int64_t i = 0; i < count; i++)
            result[i] = quotient(a[i], b[i]);
    }
}

static bool reads_result(sim_operation operation)
{
    return operation == SIM_ADD_PRODUCT || operation == SIM_SCALE_AND_ADD;
}

static float *as_reals(sim_view view, float *room, int64_t count)
{
    if (view.dtype == PTOC_F32)
        return (float *)view.data;
    sim_widen_reals(room, view.data, view.dtype, count);
    return room;
}

/* The product is rounded to f16 before it is added. */
static void multiply_and_add_halves(sim_operation operation, float *result, const float *a, const float *b,
                                    int64_t count)
{
    float products[CHUNK];
    uint16_t rounded[CHUNK];
    bool scales_result = operation == SIM_SCALE_AND_ADD;
    apply_to_reals(SIM_MULTIPLY, products, a, scales_result ? result : b, count);
    sim_narrow_reals(rounded, products, PTOC_F16, count);
    sim_widen_reals(products, rounded, PTOC_F16, count);
    apply_to_reals(SIM_ADD, result, products, scales_result ? b : result, count);
}

static void apply_to_chunk(sim_operation operation, sim_view result, sim_view a, sim_view b, int64_t count)
{
    if (operation == SIM_AND || operation == SIM_OR) {
        count *= ptoc_dtype_bytes(result.dtype);
        for (int64_t i = 0; i < count; i++)
            result.data[i] = operation == SIM_AND ? a.data[i] & b.data[i] : a.data[i] | b.data[i];
        return;
    }
    if (!ptoc_is_float(result.dtype)) {
        int64_t room[3][CHUNK];
        sim_widen_integers(room[1], a.data, a.dtype, count);
        sim_widen_integers(room[2], b.data, b.dtype, count);
        apply_to_integers(operation, room[0], room[1], room[2], count);
        sim_narrow_integers(result.data, room[0], result.dtype, count);
        return;
    }
    float room[3][CHUNK];
    float *values = result.dtype == PTOC_F32 || reads_result(operation) ? as_reals(result, room[0], count) : room[0];
    const float *first = as_reals(a, room[1], count);
    const float *second = operation < SIM_EXP ? as_reals(b, room[2], count) : first;
    if (result.dtype == PTOC_F16 && reads_result(operation))
        multiply_and_add_halves(operation, values, first, second, count);
    else
        apply_to_reals(operation, values, first, second, count);
    if (result.dtype != PTOC_F32)
        sim_narrow_reals(result.data, values, result.dtype, count);
}

void sim_apply(sim_operation operation, sim_view result, sim_view a, sim_view b, int64_t rows, int64_t columns)
{
    int64_t size = ptoc_dtype_bytes(result.dtype);
    /* Kernels clear a tile by subtracting it from itself. That is sound for integers, which have no NaN. */
    bool cancels = operation == SIM_SUBTRACT && !ptoc_is_float(result.dtype) && a.data == b.data && a.pitch == b.pitch;
    if (result.pitch == columns * size && a.pitch == result.pitch && b.pitch == result.pitch) {
        columns *= rows;
        rows = 1;
    }
    for (int64_t row = 0; row < rows; row++) {
        for (int64_t column = 0; column < columns; column += CHUNK)
            apply_to_chunk(operation, sim_at(result, row, column), sim_at(a, row, column), sim_at(b, row, column),
                           sim_min(CHUNK, columns - column));
        uint8_t *undefined = sim_at(result, row, 0).undefined;
        const uint8_t *of_a = sim_at(a, row, 0).undefined;
        if (reads_result(operation))
            sim_merge_undefined(undefined, undefined, of_a, columns * size);
        sim_merge_undefined(undefined, reads_result(operation) ? undefined : of_a, sim_at(b, row, 0).undefined,
                            columns * size);
        if (cancels)
            sim_mark(sim_at(result, row, 0), columns * size, false);
    }
}

sim_view sim_uniform(sim_execution *x, ptoc_dtype dtype, uint64_t bits, int64_t columns)
{
    sim_view row = sim_temporary_matrix(x, dtype, 1, columns);
    sim_fill(row, bits, columns);
    row.pitch = 0;
    return row;
}
