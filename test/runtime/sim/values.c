// The values of the vector instructions, with the quirks of A2/A3.
// RUN: sim-values
#include "runtime/sim/numbers.h"
#include "test/runtime/sim/Inputs/harness.h"

#include <math.h>
#include <string.h>

#define FLOATS(...) ((float[]){__VA_ARGS__})
#define INTS(...) ((int32_t[]){__VA_ARGS__})
#define HOLDS(operand, values) EXPECT(holds(operand, values, sizeof(values)))

static bool holds(ptoc_isa_operand operand, const void *values, size_t bytes)
{
    static uint8_t found[1024];
    get(found, operand);
    return bytes == (size_t)(operand.valid_rows * operand.valid_columns * ptoc_dtype_bytes(operand.dtype)) &&
           memcmp(found, values, bytes) == 0;
}

/* Tiles of 8 x 32, each in a place of its own. */
static ptoc_isa_operand small(ptoc_dtype dtype, int place, int rows, int columns)
{
    return valid(ub(dtype, 8, 32, place * 2048), rows, columns);
}

static ptoc_isa_operand column(ptoc_dtype dtype, int place, int rows)
{
    return valid(tile(PTOC_UB, PTOC_DN, dtype, 8, 1, place * 2048), rows, 1);
}

static ptoc_isa_operand scratch(void)
{
    return ub(PTOC_F32, 8, 256, 65536);
}

static void elementwise(void)
{
    ptoc_isa_operand a = small(PTOC_F32, 0, 2, 2), b = small(PTOC_F32, 1, 2, 2), d = small(PTOC_F32, 2, 2, 2);
    put(a, FLOATS(1, -4, 9, 16));
    put(b, FLOATS(2, 8, -3, 4));
#define GIVES(instruction, ...) (instruction, HOLDS(d, FLOATS(__VA_ARGS__)))
    GIVES(DO(TADD, d, a, b), 3, 4, 6, 20);
    GIVES(DO(TSUB, d, a, b), -1, -12, 12, 12);
    GIVES(DO(TMUL, d, a, b), 2, -32, -27, 64);
    GIVES(DO(TDIV, d, a, b), 0.5F, -0.5F, -3, 4);
    GIVES(DO(TMAX, d, a, b), 2, 8, 9, 16);
    GIVES(DO(TMIN, d, a, b), 1, -4, -3, 4);
    GIVES(DO(TADDS, d, a, integer(1)), 2, -3, 10, 17);
    GIVES(DO(TSUBS, d, a, real(0.5)), 0.5F, -4.5F, 8.5F, 15.5F);
    GIVES(DO(TMULS, d, a, real(2)), 2, -8, 18, 32);
    GIVES(DO(TDIVS, d, real(36), a), 36, -9, 4, 2.25F);
    GIVES(DO(TMAXS, d, a, real(2)), 2, 2, 9, 16);
    GIVES(DO(TMINS, d, a, real(2)), 1, -4, 2, 2);
    GIVES(DO(TNEG, d, a), -1, 4, -9, -16);
    GIVES(DO(TRECIP, d, a), 1, -0.25F, 1.0F / 9, 0.0625F);
    GIVES(DO(TRELU, d, a), 1, 0, 9, 16);
    GIVES(DO(TLRELU, d, a, real(0.25)), 1, -1, 9, 16);
    GIVES(DO(TABS, d, a), 1, 4, 9, 16);
    GIVES(DO(TSQRT, d, d), 1, 2, 3, 4);
    GIVES(DO(TAXPY, d, a, real(2)), 3, -6, 21, 36);
    GIVES(DO(TMULADDDST, d, a, b), 5, -38, -6, 100);
    GIVES(DO(TFUSEDMULADD, d, a, b), 7, 160, -57, 1604);
    put(a, FLOATS(1, 4, 9, 0));
    GIVES(DO(TLOG, d, a), 0, logf(4), logf(9), -INFINITY);
    GIVES(DO(TRSQRT, d, a, scratch()), 1, 0.5F, 1.0F / 3, INFINITY);
    GIVES(DO(TRSQRT, d, a), 1, 0.5F, 0x1.55p-2F, INFINITY);
    put(d, FLOATS(5, 5, 5, 5));
    GIVES(DO(TDIVS, b, d, real(3)), 5, 5, 5, 5);
    HOLDS(b, FLOATS(5.0F / 3, 5.0F / 3, 5.0F / 3, 5.0F / 3));
    const float by_reciprocal = 5 * (1.0F / 3);
    GIVES(DO(TDIVS, d, d, real(3)), by_reciprocal, by_reciprocal, by_reciprocal, by_reciprocal);
    put(a, FLOATS(NAN, 1, NAN, 1));
    put(b, FLOATS(1, NAN, NAN, 2));
    GIVES(DO(TMAX, d, a, b), NAN, NAN, NAN, 2);
}

static void integers(void)
{
    ptoc_isa_operand a = small(PTOC_I32, 0, 1, 3), b = small(PTOC_I32, 1, 1, 3), d = small(PTOC_I32, 2, 1, 3);
    put(a, INTS(INT32_MAX, -7, 12));
    put(b, INTS(1, 2, 6));
#define GIVES_INTS(instruction, ...) (instruction, HOLDS(d, INTS(__VA_ARGS__)))
    GIVES_INTS(DO(TADD, d, a, b), INT32_MIN, -5, 18);
    GIVES_INTS(DO(TDIVS, d, a, integer(2)), INT32_MAX / 2, -3, 6);
    GIVES_INTS(DO(TAND, d, a, b), 1, 0, 4);
    GIVES_INTS(DO(TOR, d, a, b), INT32_MAX, -5, 14);
    GIVES_INTS(DO(TNOT, d, a), INT32_MIN, 6, -13);
    GIVES_INTS(DO(TSHRS, d, a, integer(1)), INT32_MAX / 2, -4, 6);
    GIVES_INTS(DO(TSHL, d, a, b), -2, -28, 768);
    GIVES_INTS(DO(TSUBS, d, b, integer((1 << 24) + 1)), 1 - (1 << 24), 2 - (1 << 24), 6 - (1 << 24));
    d.rows = 1;
    GIVES_INTS(DO_WITH(MODE(.descending = true), TCI, d, integer(5)), 5, 4, 3);
    GIVES_INTS(DO(TCI, d, integer(5), scratch()), 5, 6, 7);
    GIVES_INTS(DO(SET_VALUE, d, integer(1), integer(-9)), 5, -9, 7);
    EXPECT(DO(GET_VALUE, d, integer(1)) == -9);
}

static void exponentials(void)
{
    static float x[4096], y[4096];
    for (int i = 0; i < 4096; i++)
        x[i] = (float)(i - 2300) / 19.3F;
    x[0] = -INFINITY;
    x[1] = NAN;
    ptoc_isa_operand row = ub(PTOC_F32, 1, 4096, 0);
    put(row, x);
    DO(TEXP, row, row);
    get(y, row);
    EXPECT(y[0] == 0 && isnan(y[1]));
    for (int i = 2; i < 4096; i++)
        EXPECT(y[i] == expf(x[i]) || fabs(y[i] - exp((double)x[i])) <= 0x1p-23 * exp((double)x[i]) + 0x1p-149);
}

/* Every f16 survives the round trip, and the midpoint above it goes to the even neighbour. */
static void halves(void)
{
    for (uint32_t bits = 0; bits < 0x7c00; bits++) {
        uint32_t exponent = bits >> 10, mantissa = (bits & 0x3ff) | (exponent ? 0x400 : 0);
        float unit = ldexpf(1, (int)(exponent ? exponent : 1) - 25), value = (float)mantissa * unit;
        EXPECT(sim_read_real(&bits, PTOC_F16) == value && sim_real_bits(-value, PTOC_F16) == (bits | 0x8000));
        EXPECT(sim_real_bits(value + unit / 2, PTOC_F16) == bits + bits % 2);
    }
    EXPECT(sim_real_bits(NAN, PTOC_F16) == 0x7e00 && sim_real_bits(1e9F, PTOC_F16) == 0x7c00);
    EXPECT(sim_real_bits(1 + 0x1p-8F, PTOC_BF16) == 0x3f80 && sim_real_bits(1 + 0x3p-8F, PTOC_BF16) == 0x3f82);
}

static void conversions(void)
{
    ptoc_isa_operand a = small(PTOC_F32, 0, 1, 4), d = small(PTOC_I32, 1, 1, 4), h = small(PTOC_F16, 2, 1, 4);
    put(a, FLOATS(2.5F, -1.5F, 3e9F, NAN));
    GIVES_INTS(DO(TCVT, d, a), 2, -1, INT32_MAX, 0);
    GIVES_INTS(DO_WITH(MODE(.rounding = PTOC_CAST_RINT), TCVT, d, a), 2, -2, INT32_MAX, 0);
    GIVES_INTS(DO_WITH(MODE(.rounding = PTOC_CAST_ROUND), TCVT, d, a), 3, -2, INT32_MAX, 0);
    GIVES_INTS(DO_WITH(MODE(.rounding = PTOC_CAST_CEIL), TCVT, d, a), 3, -1, INT32_MAX, 0);
    put(a, FLOATS(1 + 0x1p-11F, -1 - 0x1p-12F, 70000, 300));
#define ROUNDS(mode, ...)                                                                                              \
    (DO_WITH(MODE(.rounding = PTOC_CAST_##mode), TCVT, h, a), HOLDS(h, ((uint16_t[]){__VA_ARGS__})))
    ROUNDS(RINT, 0x3c00, 0xbc00, 0x7c00, 0x5cb0);
    ROUNDS(ROUND, 0x3c01, 0xbc00, 0x7c00, 0x5cb0);
    ROUNDS(ODD, 0x3c01, 0xbc01, 0x7bff, 0x5cb0);
    ROUNDS(FLOOR, 0x3c00, 0xbc01, 0x7bff, 0x5cb0);
    ptoc_isa_operand bytes = small(PTOC_I8, 3, 1, 4);
    DO(TCVT, bytes, h);
    HOLDS(bytes, ((int8_t[]){1, -1, -32, 44}));
    DO_WITH(MODE(.saturation = PTOC_SATURATE_ON), TCVT, bytes, h);
    HOLDS(bytes, ((int8_t[]){1, -1, 127, 127}));
}

static void selections(void)
{
    ptoc_isa_operand a = small(PTOC_F32, 0, 2, 3), b = small(PTOC_F32, 1, 2, 3), d = small(PTOC_F32, 2, 2, 3);
    ptoc_isa_operand mask = small(PTOC_U8, 3, 2, 1);
    put(a, FLOATS(1, 5, NAN, 4, 2, 6));
    put(b, FLOATS(3, 3, 3, 3, 3, 3));
    DO_WITH(MODE(.comparison = PTOC_CMP_GT), TCMP, mask, a, b);
    HOLDS(mask, ((uint8_t[]){2, 5}));
    GIVES(DO(TSEL, d, mask, a, b, scratch()), 3, 5, 3, 4, 3, 6);
    GIVES(DO(TSELS, d, mask, a, scratch(), real(-1)), -1, 5, -1, 4, -1, 6);
    /* The side that is not chosen may be uninitialised. */
    DO_WITH(MODE(.comparison = PTOC_CMP_NE), TCMPS, mask, a, real(0));
    BARRIER(V);
    GIVES(DO(TSEL, d, mask, b, small(PTOC_F32, 9, 2, 3), scratch()), 3, 3, 3, 3, 3, 3);
}

static void reductions(void)
{
    ptoc_isa_operand a = small(PTOC_F32, 0, 3, 3), d = column(PTOC_F32, 1, 3), positions = column(PTOC_I32, 2, 3);
    put(a, FLOATS(1, 7, 7, -4, -2, -9, 5, 0, 3));
    GIVES(DO(TROWSUM, d, a, scratch()), 15, -15, 8);
    GIVES(DO(TROWMAX, d, a, scratch()), 7, -2, 5);
    GIVES(DO(TROWARGMIN, d, positions, a, scratch()), 1, -9, 0);
    HOLDS(positions, INTS(0, 2, 1));
    DO(TROWARGMAX, positions, a, scratch());
    HOLDS(positions, INTS(1, 1, 0));
    d = small(PTOC_F32, 1, 3, 1);
    GIVES(DO(TROWMIN, d, a, scratch()), 1, -9, 0);
    d = small(PTOC_F32, 1, 1, 3);
    GIVES(DO(TCOLSUM, d, a), 2, 5, 1);
    GIVES(DO(TCOLMAX, d, a), 5, 7, 7);
    GIVES(DO(TCOLMIN, d, a), -4, -2, -9);
    GIVES(DO_WITH(MODE(.binary = true), TCOLSUM, d, a, scratch()), 2, 5, 1);

    /* A serial sum in f16 sticks at 2048. */
    ptoc_isa_operand ones = ub(PTOC_F16, 3000, 16, 0), sum = ub(PTOC_F16, 1, 16, 131072);
    DO(TEXPANDS, ones, real(1));
    BARRIER(V);
    DO(TCOLSUM, sum, ones);
    HOLDS(valid(sum, 1, 1), ((uint16_t[]){0x6800}));
}

static void broadcasts(void)
{
    ptoc_isa_operand a = small(PTOC_F32, 0, 2, 2), d = small(PTOC_F32, 1, 2, 2), per_row = column(PTOC_F32, 2, 2);
    ptoc_isa_operand per_column = small(PTOC_F32, 3, 1, 2), blocks = ub(PTOC_F32, 2, 8, 8192);
    put(a, FLOATS(1, 2, 3, 4));
    put(per_row, FLOATS(10, 20));
    put(per_column, FLOATS(2, 4));
    GIVES(DO(TROWEXPAND, d, per_row), 10, 10, 20, 20);
    GIVES(DO(TROWEXPANDSUB, d, a, per_row), -9, -8, -17, -16);
    GIVES(DO(TROWEXPANDSUB, d, per_row, a, scratch()), 9, 8, 17, 16);
    GIVES(DO(TCOLEXPAND, d, per_column), 2, 4, 2, 4);
    GIVES(DO(TCOLEXPANDEXPDIF, d, d, per_column), 1, 1, 1, 1);
    GIVES(DO(TCOLEXPANDDIV, d, a, per_column), 0.5F, 0.5F, 1.5F, 1);
    put(blocks, FLOATS(5, 0, 0, 0, 0, 0, 0, 0, 6, 0, 0, 0, 0, 0, 0, 0));
    GIVES(DO(TROWEXPANDMUL, d, a, blocks), 5, 0, 18, 0);
    GIVES(DO(TTRI, d, integer(0)), 1, 0, 1, 1);
    GIVES(DO_WITH(MODE(.upper = true), TTRI, d, integer(1)), 0, 1, 0, 0);
    GIVES(DO(TEXPANDS, d, real(7)), 7, 7, 7, 7);
}

static void padding(void)
{
    ptoc_isa_operand d = ub(PTOC_F32, 1, 8, 0);
    GIVES(put(valid(d, 1, 3), FLOATS(4, 5, 6)), 4, 5, 6, 4, 4, 4, 4, 4);
    d.pad = PTOC_PAD_ZERO;
    GIVES(put(valid(d, 1, 3), FLOATS(4, 5, 6)), 4, 5, 6, 0, 0, 0, 0, 0);
    GIVES(DO(TFILLPAD_INPLACE, d, valid(d, 1, 1)), 4, 5, 6, 0, 0, 0, 0, 0);
    GIVES(DO(TFILLPAD, d, valid(ub(PTOC_F32, 1, 8, 0), 1, 2)), 4, 5, 0, 0, 0, 0, 0, 0);
    ptoc_isa_operand larger = ub(PTOC_F32, 2, 16, 1024);
    larger.pad = PTOC_PAD_MIN;
    DO(TFILLPAD_EXPAND, larger, valid(d, 1, 1));
    HOLDS(valid(larger, 2, 2), FLOATS(4, -INFINITY, -INFINITY, -INFINITY));
}

static void rearrangements(void)
{
    static int32_t counting[16 * 16];
    for (int i = 0; i < 16 * 16; i++)
        counting[i] = i;
    ptoc_isa_operand a = ub(PTOC_I32, 16, 16, 0), other = ub(PTOC_I32, 16, 16, 2048), d = valid(other, 2, 2);
    ptoc_isa_operand indices = small(PTOC_I32, 2, 2, 2), table = window(counting, PTOC_I32, 16, 16, 16);
    put(a, counting);
    GIVES_INTS(DO(TTRANS, other, a, scratch()), 0, 16, 1, 17);
    GIVES_INTS(DO(TEXTRACT, d, a, integer(3), integer(8)), 56, 57, 72, 73);
    GIVES_INTS(DO(TMOV, d, a), 0, 1, 16, 17);
    put(indices, INTS(9, 0, 255, 3));
    GIVES_INTS(DO(TGATHER, d, a, indices, scratch()), 9, 0, 255, 3);
    GIVES_INTS(DO_WITH(MODE(.by_element = true), MGATHER, d, table, indices), 9, 0, 255, 3);
    put(indices, INTS(2, 99, 0, 0));
    GIVES_INTS(DO_WITH(MODE(.bounds = PTOC_BOUNDS_CLAMP), MGATHER, d, table, valid(indices, 1, 2)), 32, 33, 240, 241);
    DO_WITH(MODE(.bounds = PTOC_BOUNDS_SKIP, .atomic_add = true), MSCATTER, table, d, valid(indices, 1, 2));
    EXPECT(counting[32] == 64 && counting[33] == 66 && counting[34] == 34 && counting[240] == 240);
    BARRIER(ALL);
    d = valid(other, 1, 4);
    GIVES_INTS(DO_WITH(MODE(.pattern = PTOC_P1010), TGATHER, d, valid(a, 2, 4)), 1, 3, 17, 19);
}

static void sorting(void)
{
    enum { LENGTH = 128 };
    static float keys[LENGTH];
    static struct {
        float key;
        uint32_t index;
    } records[LENGTH];
    for (int i = 0; i < LENGTH; i++)
        keys[i] = (float)(i * 37 % 50);
    ptoc_isa_operand values = ub(PTOC_F32, 1, LENGTH, 0), indices = ub(PTOC_U32, 1, LENGTH, 1024);
    ptoc_isa_operand runs = ub(PTOC_F32, 1, 2 * LENGTH, 2048), merged = ub(PTOC_F32, 1, 2 * LENGTH, 4096);
    put(values, keys);
    DO(TCI, indices, integer(0));
    ORDER(S, V);
    DO(TSORT32, runs, values, indices);
    BARRIER(V);
    DO(TMRGSORT, merged, runs, integer(64));
    get(records, merged);
    for (int i = 1; i < LENGTH; i++) {
        EXPECT(records[i].index < LENGTH && keys[records[i].index] == records[i].key);
        EXPECT(records[i - 1].key > records[i].key ||
               (records[i - 1].key == records[i].key && records[i - 1].index < records[i].index));
    }
    ptoc_isa_operand first = ub(PTOC_F32, 1, 8, 0), second = ub(PTOC_F32, 1, 8, 32), d = valid(merged, 1, 6);
    put(valid(first, 1, 4), FLOATS(9, 1, 5, 2));
    put(valid(second, 1, 4), FLOATS(7, 3, 1, 4));
    int64_t taken = DO_WITH(MODE(.until_exhausted = true), TMRGSORT, d, runs, valid(first, 1, 4), valid(second, 1, 4));
    HOLDS(d, FLOATS(9, 1, 7, 3, 5, 2));
    EXPECT(taken == (2 | 1 << 16));
}

static void run_test(void *test)
{
    (*(void (**)(void))test)();
}

int main(void)
{
    void (*tests[])(void) = {elementwise, integers,   exponentials, halves,         conversions, selections,
                             reductions,  broadcasts, padding,      rearrangements, sorting};
    for (size_t i = 0; i < COUNT(tests); i++)
        EXPECT(ptoc_sim_launch(&a2, NULL, NULL, NULL, run_test, (void *)&tests[i], 1) == 0);
    return 0;
}
