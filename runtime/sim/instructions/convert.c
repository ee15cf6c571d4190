/* TCVT. */
#include "runtime/sim/core/execution.h"
#include "runtime/sim/numbers.h"

#include <math.h>

typedef struct {
    ptoc_dtype from, to;
    ptoc_rounding rounding;
    bool saturates;
} conversion;

#define EACH(rounding, function)                                                                                       \
    case rounding:                                                                                                     \
        for (int64_t i = 0; i < count; i++)                                                                            \
            values[i] = function(values[i]);                                                                           \
        break

SIM_VECTORISED static void round_to_integral(float *values, ptoc_rounding rounding, int64_t count)
{
    switch (rounding) {
        EACH(PTOC_CAST_ROUND, roundf);
        EACH(PTOC_CAST_FLOOR, floorf);
        EACH(PTOC_CAST_CEIL, ceilf);
        EACH(PTOC_CAST_TRUNC, truncf);
    default:
        for (int64_t i = 0; i < count; i++)
            values[i] = rintf(values[i]);
    }
}

static long double value_of(uint64_t bits, ptoc_dtype dtype)
{
    return sim_read_real(&bits, dtype);
}

/* From the nearest value's bits to those that a directed mode asks for. Adding one moves away from zero. */
static uint64_t round_directed(long double exact, uint64_t nearest, conversion how)
{
    if (isnan(exact) || value_of(nearest, how.to) == exact)
        return nearest;
    uint64_t inner = nearest - (fabsl(value_of(nearest, how.to)) > fabsl(exact)), outer = inner + 1;
    switch (how.rounding) {
    case PTOC_CAST_ROUND:
        return value_of(inner, how.to) + value_of(outer, how.to) == 2 * exact ? outer : nearest;
    case PTOC_CAST_FLOOR:
        return exact < 0 ? outer : inner;
    case PTOC_CAST_CEIL:
        return exact > 0 ? outer : inner;
    case PTOC_CAST_ODD:
        return inner | 1;
    default:
        return inner;
    }
}

static void store_reals(sim_view to, const float *values, const int64_t *integers, int64_t count, conversion how)
{
    sim_narrow_reals(to.data, values, how.to, count);
    if (how.rounding == PTOC_CAST_NONE || how.rounding == PTOC_CAST_RINT)
        return;
    for (int64_t i = 0; i < count; i++) {
        long double exact = integers ? (long double)integers[i] : values[i];
        uint64_t bits = round_directed(exact, sim_real_bits(values[i], how.to), how);
        memcpy(sim_at(to, 0, i).data, &bits, (size_t)ptoc_dtype_bytes(how.to));
    }
}

static void convert_values(sim_view to, sim_view from, int64_t count, conversion how, float *reals, int64_t *integers)
{
    bool from_float = ptoc_is_float(how.from), to_float = ptoc_is_float(how.to);
    if (from_float)
        sim_widen_reals(reals, from.data, how.from, count);
    else
        sim_widen_integers(integers, from.data, how.from, count);
    if (from_float && (!to_float || how.to == how.from))
        round_to_integral(reals, how.rounding, count);

    if (to_float) {
        for (int64_t i = 0; !from_float && i < count; i++)
            reals[i] = (float)integers[i];
        store_reals(to, reals, from_float ? NULL : integers, count, how);
        return;
    }
    for (int64_t i = 0; from_float && i < count; i++)
        integers[i] = sim_truncate(reals[i]);
    int64_t least = sim_saturate(INT64_MIN, how.to), most = sim_saturate(INT64_MAX, how.to);
    for (int64_t i = 0; how.saturates && i < count; i++)
        integers[i] = sim_max(least, sim_min(integers[i], most));
    sim_narrow_integers(to.data, integers, how.to, count);
}

void sim_convert_row(sim_execution *x, sim_view to, sim_view from, int64_t count, ptoc_rounding rounding,
                     bool saturates)
{
    size_t temporaries = x->temporaries_used;
    int64_t bytes = count * ptoc_dtype_bytes(from.dtype);
    /* The result may be the source, and its marks are rewritten first. */
    from.undefined = memcpy(sim_temporary(x, bytes), from.undefined, (size_t)bytes);
    sim_convert_undefined(to, from, count);
    float *reals = sim_temporary(x, count * (int64_t)sizeof *reals);
    int64_t *integers = sim_temporary(x, count * (int64_t)sizeof *integers);
    convert_values(to, from, count, (conversion){from.dtype, to.dtype, rounding, saturates}, reals, integers);
    x->temporaries_used = temporaries;
}

static bool wraps_by_default(ptoc_dtype from, ptoc_dtype to)
{
    return (from == PTOC_F16 && ptoc_dtype_bytes(to) == 1) || to == PTOC_I16 || (from == PTOC_I64 && to == PTOC_I32);
}

static conversion plan_conversion(const sim_execution *x)
{
    conversion how = {.from = x->operands[1].dtype, .to = x->operands[0].dtype, .rounding = x->modifiers->rounding};
    sim_require(x, ptoc_can_convert(x->arch, how.from, how.to), "has no conversion from %s to %s on this chip",
                ptoc_dtype_name(how.from), ptoc_dtype_name(how.to));
    sim_require(x, how.rounding != PTOC_CAST_ODD || (how.from == PTOC_F32 && how.to == PTOC_F16),
                "rounds to odd only from f32 to f16");
    if (how.rounding == PTOC_CAST_NONE && !ptoc_is_float(how.to) && x->arch == PTOC_ARCH_A2A3)
        how.rounding = PTOC_CAST_TRUNC;
    how.saturates = x->modifiers->saturation == PTOC_SATURATE_DEFAULT ? !wraps_by_default(how.from, how.to)
                                                                      : x->modifiers->saturation == PTOC_SATURATE_ON;
    return how;
}

/* To wrap as PyTorch does, the library for A2/A3 goes through i32 in its scratch. It takes f16 a repeat at a time. It
 * lays f32 out as in the source: a row's whole repeats from the start of the scratch, and then each row's rest. */
static void use_detour_scratch(sim_execution *x, int64_t rows, int64_t columns)
{
    enum { LANES = PTOC_REPEAT_BYTES / 4 };
    int64_t bytes = sim_min(columns, LANES) * 4;
    if (x->operands[0].dtype == PTOC_I8)
        bytes = sim_max(bytes, PTOC_REPEAT_BYTES / 2 + bytes / 2);
    if (x->operands[1].dtype == PTOC_F32) {
        int64_t rest = columns % LANES, apart = (sim_min(rows, UINT8_MAX) - 1) * sim_pitch(&x->operands[1]);
        bytes = sim_max(sim_min(columns / LANES, UINT8_MAX) * PTOC_REPEAT_BYTES, rest ? apart + rest * 4 : 0);
    }
    sim_use_scratch(x, 2, bytes);
}

void sim_convert(sim_execution *x)
{
    int64_t rows = x->operands[0].valid_rows, columns = x->operands[0].valid_columns;
    conversion how = plan_conversion(x);
    sim_require_layout(x, 0, PTOC_ND);
    sim_require_layout(x, 1, PTOC_ND);
    sim_require_covers(x, 1, rows, columns);
    sim_view from = sim_access_rows(x, 1, SIM_READ, rows, columns * sim_size(&x->operands[1]));
    sim_view to = sim_access_valid(x, 0, SIM_WRITE);
    bool takes_detour = !how.saturates && ptoc_is_float(how.from) && (how.to == PTOC_I16 || how.to == PTOC_I8);
    if (x->count == 3 && x->arch == PTOC_ARCH_A2A3 && takes_detour)
        use_detour_scratch(x, rows, columns);
    for (int64_t row = 0; row < rows; row++)
        sim_convert_row(x, sim_at(to, row, 0), sim_at(from, row, 0), columns, how.rounding, how.saturates);
}
