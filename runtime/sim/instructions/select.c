/* Comparisons, which write masks of packed bits, and the selections that read them. */
#include "runtime/sim/instructions/arithmetic.h"
#include "runtime/sim/numbers.h"

#include <limits.h>

enum { LESS = 1, EQUAL = 2, GREATER = 4, UNORDERED = 8 };

static uint8_t accepted_outcomes(ptoc_comparison comparison)
{
    static const uint8_t outcomes[] = {
        [PTOC_CMP_EQ] = EQUAL,   [PTOC_CMP_NE] = LESS | GREATER | UNORDERED,
        [PTOC_CMP_LT] = LESS,    [PTOC_CMP_LE] = LESS | EQUAL,
        [PTOC_CMP_GT] = GREATER, [PTOC_CMP_GE] = GREATER | EQUAL,
    };
    return outcomes[comparison];
}

SIM_VECTORISED static void order_reals(uint8_t *restrict outcomes, const float *a, const float *b, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        outcomes[i] = a[i] < b[i] ? LESS : a[i] == b[i] ? EQUAL : a[i] > b[i] ? GREATER : UNORDERED;
}

static void order_row(uint8_t *outcomes, sim_view a, sim_view b, int64_t count, int64_t *room)
{
    if (ptoc_is_float(a.dtype)) {
        float *reals = (float *)room;
        sim_widen_reals(reals, a.data, a.dtype, count);
        sim_widen_reals(reals + count, b.data, b.dtype, count);
        order_reals(outcomes, reals, reals + count, count);
        return;
    }
    sim_widen_integers(room, a.data, a.dtype, count);
    sim_widen_integers(room + count, b.data, b.dtype, count);
    for (int64_t i = 0; i < count; i++)
        outcomes[i] = room[i] < room[count + i] ? LESS : room[i] == room[count + i] ? EQUAL : GREATER;
}

static void pack_bits(sim_view mask, const uint8_t *outcomes, uint8_t accepted, int64_t count)
{
    for (int64_t byte = 0; byte * CHAR_BIT < count; byte++) {
        int lanes = (int)sim_min(CHAR_BIT, count - byte * CHAR_BIT);
        unsigned bits = 0;
        for (int lane = 0; lane < lanes; lane++)
            bits |= (unsigned)((outcomes[byte * CHAR_BIT + lane] & accepted) != 0) << lane;
        mask.data[byte] = (uint8_t)bits;
        mask.undefined[byte] = (uint8_t)(SIM_UNDEFINED << lanes);
    }
}

static void mark_undefined_bits(sim_view mask, sim_view source, int64_t count)
{
    int64_t size = ptoc_dtype_bytes(source.dtype);
    if (!sim_any_undefined(source.undefined, count * size))
        return;
    for (int64_t i = 0; i < count; i++)
        if (sim_any_undefined(source.undefined + i * size, size))
            mask.undefined[i / CHAR_BIT] |= (uint8_t)(1U << i % CHAR_BIT);
}

void sim_compare_row(sim_execution *x, sim_view mask, sim_view a, sim_view b, int64_t count, ptoc_comparison comparison)
{
    size_t temporaries = x->temporaries_used;
    uint8_t *outcomes = sim_temporary(x, count);
    order_row(outcomes, a, b, count, sim_temporary(x, 2 * count * (int64_t)sizeof(int64_t)));
    pack_bits(mask, outcomes, accepted_outcomes(comparison), count);
    mark_undefined_bits(mask, a, count);
    mark_undefined_bits(mask, b, count);
    x->temporaries_used = temporaries;
}

static sim_view source(sim_execution *x, int operand, int like)
{
    const ptoc_isa_operand *model = &x->operands[like];
    if (ptoc_is_scalar_operand(&x->operands[operand]))
        return sim_uniform(x, model->dtype, sim_scalar_bits(&x->operands[operand], model->dtype), model->valid_columns);
    sim_require_layout(x, operand, PTOC_ND);
    sim_require_same_type(x, operand, like);
    sim_require_covers(x, operand, model->valid_rows, model->valid_columns);
    return sim_access_rows(x, operand, SIM_READ, model->valid_rows, model->valid_columns * sim_size(model));
}

static sim_view access_mask(sim_execution *x, int operand, sim_mode mode, int64_t rows, int64_t bytes)
{
    const ptoc_isa_operand *mask = &x->operands[operand];
    sim_require_layout(x, operand, PTOC_ND);
    sim_require(x, rows <= mask->rows && bytes <= sim_pitch(mask),
                "is out of range: its mask needs %" PRId64 " rows of %" PRId64 " bytes", rows, bytes);
    return sim_access_rows(x, operand, mode, rows, bytes);
}

/* Of each row. Whole repeats are written, on A5 in pairs for 32-bit elements. For `!=`, A2/A3 tests equality and then
 * inverts the mask's rows from end to end. */
static int64_t written_mask_bytes(const sim_execution *x)
{
    const ptoc_isa_operand *first = &x->operands[1];
    int64_t lanes = PTOC_REPEAT_BYTES / sim_size(first) * (x->arch == PTOC_ARCH_A5 && sim_size(first) == 4 ? 2 : 1);
    int64_t bytes = sim_round_up(first->valid_columns, lanes) / CHAR_BIT;
    bool inverts = x->arch == PTOC_ARCH_A2A3 && x->modifiers->comparison == PTOC_CMP_NE;
    return inverts ? sim_max(bytes, sim_pitch(x->operands)) : bytes;
}

void sim_compare(sim_execution *x)
{
    const ptoc_isa_operand *first = &x->operands[1];
    int64_t rows = first->valid_rows, columns = first->valid_columns;
    ptoc_comparison comparison = x->modifiers->comparison;
    sim_require(x, x->arch == PTOC_ARCH_A5 || first->dtype != PTOC_I32 || comparison <= PTOC_CMP_NE,
                "tests i32 for equality on A2/A3, whatever its mode; compare in f32");
    int64_t mask_bytes = written_mask_bytes(x);
    sim_view a = source(x, 1, 1), b = source(x, 2, 1), mask = access_mask(x, 0, SIM_WRITE, rows, mask_bytes);
    for (int64_t row = 0; row < rows; row++) {
        sim_poison(sim_at(mask, row, 0), mask_bytes);
        sim_compare_row(x, sim_at(mask, row, 0), sim_at(a, row, 0), sim_at(b, row, 0), columns, comparison);
    }
}

/* `chosen` has every bit set in the elements that come from a. */
SIM_VECTORISED static void blend(uint8_t *result, const uint8_t *chosen, const uint8_t *a, const uint8_t *b,
                                 int64_t bytes)
{
#pragma omp simd
    for (int64_t i = 0; i < bytes; i++)
        result[i] = (uint8_t)((a[i] & chosen[i]) | (b[i] & ~chosen[i]));
}

static void spread_bits(uint8_t *elements, const uint8_t *bits, ptoc_dtype dtype, int64_t count, int64_t *room)
{
    for (int64_t byte = 0; byte * CHAR_BIT < count; byte++)
        for (int lane = 0; lane < CHAR_BIT; lane++)
            room[byte * CHAR_BIT + lane] = -(int64_t)(bits[byte] >> lane & 1);
    sim_narrow_integers(elements, room, dtype, count);
}

void sim_select_row(sim_execution *x, sim_view result, sim_view mask, sim_view a, sim_view b, int64_t count)
{
    size_t temporaries = x->temporaries_used;
    int64_t bytes = count * ptoc_dtype_bytes(result.dtype), mask_bytes = sim_divide_up(count, CHAR_BIT);
    uint8_t *chosen = sim_temporary(x, bytes);
    int64_t *room = sim_temporary(x, mask_bytes * CHAR_BIT * (int64_t)sizeof *room);
    spread_bits(chosen, mask.data, result.dtype, count, room);
    blend(result.data, chosen, a.data, b.data, bytes);
    blend(result.undefined, chosen, a.undefined, b.undefined, bytes);
    if (sim_any_undefined(mask.undefined, mask_bytes)) {
        spread_bits(chosen, mask.undefined, result.dtype, count, room);
        sim_merge_undefined(result.undefined, result.undefined, chosen, bytes);
    }
    x->temporaries_used = temporaries;
}

void sim_select(sim_execution *x)
{
    const ptoc_isa_operand *tile = &x->operands[0];
    int64_t rows = tile->valid_rows, columns = tile->valid_columns;
    int64_t mask_bytes = sim_divide_up(columns, CHAR_BIT);
    bool has_scalar = x->opcode == PTOC_TSELS;
    sim_require_layout(x, 0, PTOC_ND);
    if (x->arch == PTOC_ARCH_A2A3)
        sim_use_scratch(x, has_scalar ? 3 : 4, PTOC_BLOCK_BYTES);
    sim_library_barrier(x);
    sim_view mask = access_mask(x, 1, SIM_READ, rows, mask_bytes), a = source(x, 2, 0);
    sim_view b = source(x, has_scalar ? 4 : 3, 0), result = sim_access_valid(x, 0, SIM_WRITE);
    for (int64_t row = 0; row < rows; row++)
        sim_select_row(x, sim_at(result, row, 0), sim_at(mask, row, 0), sim_at(a, row, 0), sim_at(b, row, 0), columns);
}
