/* TCVT. */
#include "runtime/sim/core/execution.h"
#include "runtime/sim/numbers.h"

#include <math.h>

enum { F4E2M1_MAX = 6 };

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

    for (int64_t i = 0; how.to == PTOC_F4E2M1 && i < count; i++)
        reals[i] = isnan(reals[i]) ? 0 : fmaxf(-F4E2M1_MAX, fminf(reals[i], F4E2M1_MAX));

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

/* A byte for each element of a packed row. */
static sim_view unpack(sim_execution *x, sim_view from, int64_t count)
{
    sim_view to = sim_temporary_matrix(x, from.dtype, 1, count);
    for (int64_t i = 0; i < count; i++) {
        to.data[i] = from.data[i / 2] >> i % 2 * 4 & 0xf;
        to.undefined[i] = from.undefined[i / 2] >> i % 2 * 4 & 0xf ? SIM_UNDEFINED : 0;
    }
    return to;
}

static void pack(sim_view to, sim_view from, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        int shift = i % 2 ? 4 : 0, kept = 0xf0 >> shift;
        to.data[i / 2] = (uint8_t)((to.data[i / 2] & kept) | (from.data[i] & 0xf) << shift);
        to.undefined[i / 2] = (uint8_t)((to.undefined[i / 2] & kept) | (from.undefined[i] & 0xf) << shift);
    }
}

void sim_convert_row(sim_execution *x, sim_view result, sim_view from, int64_t count, ptoc_rounding rounding,
                     bool saturates)
{
    size_t temporaries = x->temporaries_used;
    int64_t bytes = count * ptoc_dtype_bytes(from.dtype);
    bool packs = ptoc_is_packed(result.dtype);
    sim_view to = packs ? sim_temporary_matrix(x, result.dtype, 1, count) : result;
    /* The result may be the source, and its marks are rewritten first. */
    if (ptoc_is_packed(from.dtype))
        from = unpack(x, from, count);
    else
        from.undefined = memcpy(sim_temporary(x, bytes), from.undefined, (size_t)bytes);
    sim_convert_undefined(to, from, count);
    float *reals = sim_temporary(x, count * (int64_t)sizeof *reals);
    int64_t *integers = sim_temporary(x, count * (int64_t)sizeof *integers);
    convert_values(to, from, count, (conversion){from.dtype, to.dtype, rounding, saturates || packs}, reals, integers);
    if (packs)
        pack(result, to, count);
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
    if (ptoc_is_fp8(how.to))
        how.rounding = PTOC_CAST_RINT;
    if (how.rounding == PTOC_CAST_NONE && !ptoc_is_float(how.to) && how.to != PTOC_I4 && x->arch == PTOC_ARCH_A2A3)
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

/* The library steps through a row of i4 as if each element took a byte, and has 8 bits for the pitch of a short row. */
static void check_i4_rows(const sim_execution *x, int64_t rows, int64_t columns)
{
    enum { LANES = PTOC_REPEAT_BYTES / 2 };
    sim_require(x, columns < LANES || (columns % LANES == 0 && columns <= PTOC_MAX_I4_ROW),
                "converts rows of %" PRId64 " i4, but pto-isa is right only up to %d, and for its multiples up to %d",
                columns, LANES, PTOC_MAX_I4_ROW);
    int64_t pitch = sim_max(sim_pitch(&x->operands[0]), sim_pitch(&x->operands[1]));
    sim_require(x, rows == 1 || columns >= LANES || pitch <= (int64_t)UINT8_MAX * PTOC_BLOCK_BYTES,
                "takes rows of under %d i4 only from tiles whose rows are at most 8160 bytes apart", LANES);
}

static int64_t row_bytes(const ptoc_isa_operand *tile, int64_t elements)
{
    return sim_divide_up(elements * ptoc_dtype_bits(tile->dtype), 8);
}

/* The library clears the whole rows of an f4e2m1 result before it reads the source. */
static sim_view open_result(sim_execution *x, int64_t rows, int64_t columns)
{
    const ptoc_isa_operand *result = &x->operands[0];
    if (result->dtype != PTOC_F4E2M1)
        return sim_access_rows(x, 0, SIM_WRITE, rows, row_bytes(result, columns));
    sim_view to = sim_access_rows(x, 0, SIM_WRITE, rows, result->columns);
    sim_fill(to, 0, rows * result->columns);
    return to;
}

void sim_convert(sim_execution *x)
{
    const ptoc_isa_operand *source = &x->operands[1];
    int64_t rows = x->operands[0].valid_rows, columns = ptoc_converted_columns(&x->operands[0]);
    conversion how = plan_conversion(x);
    sim_require_layout(x, 0, PTOC_ND);
    sim_require_layout(x, 1, PTOC_ND);
    sim_require_covers(x, 1, rows, row_bytes(source, columns) / sim_size(source));
    if (how.from == PTOC_I4 || how.to == PTOC_I4)
        check_i4_rows(x, rows, columns);
    sim_view from = sim_access_rows(x, 1, SIM_READ, rows, row_bytes(source, columns));
    sim_view to = open_result(x, rows, columns);
    bool takes_detour = !how.saturates && ptoc_is_float(how.from) && (how.to == PTOC_I16 || how.to == PTOC_I8);
    if (x->count == 3 && x->arch == PTOC_ARCH_A2A3 && takes_detour)
        use_detour_scratch(x, rows, columns);
    for (int64_t row = 0; row < rows; row++)
        sim_convert_row(x, sim_at(to, row, 0), sim_at(from, row, 0), columns, how.rounding, how.saturates);
}
