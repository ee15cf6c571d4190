/* What happens to an accumulator on its way out of L0C. */
#include "runtime/sim/instructions/layout.h"
#include "runtime/sim/numbers.h"

#include <math.h>

static bool can_deliver(const sim_execution *x, ptoc_dtype from, ptoc_dtype to, bool scaled)
{
    bool is_a5 = x->arch == PTOC_ARCH_A5, to_global = x->operands[0].kind == PTOC_ISA_GLOBAL;
    if (!scaled)
        return from == to ? to_global || is_a5 : from == PTOC_F32 && (to == PTOC_F16 || to == PTOC_BF16);
    if (to == PTOC_I8 || to == PTOC_U8 || (is_a5 && (to == PTOC_BF16 || to == PTOC_F16)))
        return true;
    return from == PTOC_F32 ? is_a5 && to == PTOC_F32 : to == PTOC_F16 || (to == PTOC_I16 && !to_global);
}

/* A scale word holds a float cut to 10 mantissa bits, a shift for i16, and a signed offset for 8-bit results. */
static uint64_t apply_scale(const uint8_t *element, ptoc_dtype from, ptoc_dtype to, uint64_t word)
{
    if (to == PTOC_I16)
        return (uint64_t)sim_saturate(sim_read_integer(element, from) >> ((word >> 32 & 0xf) + 1), to);
    uint32_t scale_bits = (uint32_t)word & 0xffffe000;
    float value = from == PTOC_F32 ? sim_read_real(element, from) : (float)sim_read_integer(element, from);
    value *= sim_read_real(&scale_bits, PTOC_F32);
    if (ptoc_is_float(to))
        return sim_real_bits(value, to);
    int64_t offset = (int64_t)(word << 18) >> 55, rounded = sim_max(-256, sim_min(sim_truncate(rintf(value)), 255));
    return (uint64_t)sim_saturate(rounded + offset, to);
}

static const uint64_t *scale_words(sim_execution *x, int scale, sim_rectangle part)
{
    int64_t bytes = part.columns * (int64_t)sizeof(uint64_t);
    uint64_t *words = sim_temporary(x, bytes);
    if (ptoc_is_scalar_operand(&x->operands[scale])) {
        for (int64_t column = 0; column < part.columns; column++)
            words[column] = (uint64_t)sim_integer_operand(x, scale);
        return words;
    }
    sim_require(x, ptoc_is_tile_in(&x->operands[scale], PTOC_SCALING), "needs its scales in the fixpipe buffer");
    sim_view tile = sim_access_tile(x, scale, SIM_READ, (sim_footprint){part.column * 8, bytes, 1, 0});
    sim_require(x, !sim_any_undefined(tile.undefined, bytes), "scales by uninitialised data");
    return memcpy(words, tile.data, (size_t)bytes);
}

static void apply_relu(sim_view matrix, int64_t count)
{
    int32_t *bits = (int32_t *)matrix.data;
    for (int64_t i = 0; i < count; i++)
        if (bits[i] < 0 && (matrix.dtype == PTOC_I32 || !isnan(sim_read_real(&bits[i], PTOC_F32))))
            bits[i] = 0;
}

sim_view sim_collect_accumulator(sim_execution *x, int operand, sim_rectangle part, int scale, ptoc_dtype dtype)
{
    ptoc_dtype from = x->operands[operand].dtype;
    sim_require_layout(x, operand, PTOC_NZ);
    sim_require(x, (from == PTOC_F32 || from == PTOC_I32) && can_deliver(x, from, dtype, scale >= 0),
                "cannot turn an accumulator of %s into %s %s a scale", ptoc_dtype_name(from), ptoc_dtype_name(dtype),
                scale >= 0 ? "with" : "without");
    sim_view sums = sim_collect(x, operand, part);
    int64_t count = part.rows * part.columns, size = ptoc_dtype_bytes(dtype);
    if (x->modifiers->relu)
        apply_relu(sums, count);
    if (scale < 0 && dtype == from)
        return sums;

    sim_view result = sim_temporary_matrix(x, dtype, part.rows, part.columns);
    sim_convert_undefined(result, sums, count);
    if (scale < 0) {
        sim_narrow_reals(result.data, (const float *)sums.data, dtype, count);
        return result;
    }
    const uint64_t *words = scale_words(x, scale, part);
    for (int64_t i = 0; i < count; i++) {
        uint64_t bits = apply_scale(sim_at(sums, 0, i).data, from, dtype, words[i % part.columns]);
        memcpy(result.data + i * size, &bits, (size_t)size);
    }
    return result;
}
