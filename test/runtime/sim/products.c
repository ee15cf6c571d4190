// Matrix products at ragged sizes, in every type and orientation, on both architectures. Small integers keep the sums
// exact, and the tails stay poisoned.
// RUN: sim-products
#include "runtime/sim/numbers.h"
#include "test/runtime/sim/Inputs/harness.h"

#include <math.h>
#include <string.h>

enum { SIDE = 96 };

typedef struct {
    const ptoc_chip *chip;
    ptoc_dtype dtype;
    bool transposed_a, transposed_b;
    int m, n, k;
    int32_t a[SIDE * SIDE], b[SIDE * SIDE], c[SIDE * SIDE]; /* room for any element type */
} problem;

static int left(int row, int k)
{
    return (row * 7 + k * 3) % 11 - 5;
}

static int right(int k, int column)
{
    return (k * 5 + column * 2) % 13 - 6;
}

static int exact(const problem *p, int row, int column)
{
    int sum = 0;
    for (int k = 0; k < p->k; k++)
        sum += left(row, k) * right(k, column);
    return sum;
}

static void write_matrix(void *matrix, ptoc_dtype dtype, bool transposed, int (*value)(int, int))
{
    size_t size = (size_t)ptoc_dtype_bytes(dtype);
    for (int i = 0; i < SIDE * SIDE; i++) {
        int element = transposed ? value(i % SIDE, i / SIDE) : value(i / SIDE, i % SIDE);
        uint64_t bits = dtype == PTOC_I8 ? (uint64_t)element : sim_real_bits((float)element, dtype);
        memcpy((char *)matrix + (size_t)i * size, &bits, size);
    }
}

static ptoc_isa_operand load_matrix(const problem *p, const void *matrix, bool transposed, int rows, int columns)
{
    ptoc_isa_operand l1 =
        tile(PTOC_L1, transposed ? PTOC_ZN : PTOC_NZ, p->dtype, SIDE, SIDE, matrix == p->a ? 0 : 65536);
    DO(TLOAD, valid(l1, rows, columns),
       (transposed ? transposed_window : window)(matrix, p->dtype, rows, columns, SIDE));
    return l1;
}

/* In steps of 32 along k. */
static ptoc_isa_operand multiply(const problem *p, const ptoc_isa_operand *bias)
{
    ptoc_isa_operand a = load_matrix(p, p->a, p->transposed_a, p->m, p->k);
    ptoc_isa_operand b = load_matrix(p, p->b, p->transposed_b, p->k, p->n);
    ptoc_dtype sum_type = p->dtype == PTOC_I8 ? PTOC_I32 : PTOC_F32;
    ptoc_isa_operand sums = compact(tile(PTOC_L0C, PTOC_NZ, sum_type, SIDE, SIDE, 0), p->m, p->n);
    ORDER(MTE2, MTE1);
    for (int k = 0; k < p->k; k += 32) {
        int depth = p->k - k < 32 ? p->k - k : 32;
        ptoc_isa_operand l0a =
            compact(tile(PTOC_L0A, p->chip == &a5 ? PTOC_NZ : PTOC_ZZ, p->dtype, SIDE, 32, 0), p->m, depth);
        ptoc_isa_operand l0b = compact(tile(PTOC_L0B, PTOC_ZN, p->dtype, 32, SIDE, 0), depth, p->n);
        l0a.k_aligned = p->dtype == PTOC_F32 && p->transposed_a;
        DO(TEXTRACT, l0a, a, integer(0), integer(k));
        DO(TEXTRACT, l0b, b, integer(k), integer(0));
        ORDER(MTE1, M);
        if (k)
            DO(TMATMUL_ACC, sums, sums, l0a, l0b);
        else if (bias)
            DO(TMATMUL_BIAS, sums, l0a, l0b, *bias);
        else
            DO(TMATMUL, sums, l0a, l0b);
        ORDER(M, MTE1);
    }
    ORDER(M, FIX);
    return sums;
}

static void plain_product(void *argument)
{
    problem *p = argument;
    ptoc_isa_operand sums = multiply(p, NULL);
    DO(TSTORE, window(p->c, sums.dtype, p->m, p->n, SIDE), sums);
}

static void run(problem *p, ptoc_sim_program cube, ptoc_sim_program vector)
{
    write_matrix(p->a, p->dtype, p->transposed_a, left);
    write_matrix(p->b, p->dtype, p->transposed_b, right);
    memset(p->c, 0, sizeof p->c);
    EXPECT(ptoc_sim_launch(p->chip, NULL, NULL, cube, vector, p, 1) == 0);
}

static void expect_product(const problem *p)
{
    for (int i = 0; i < SIDE * SIDE; i++) {
        int wanted = i / SIDE < p->m && i % SIDE < p->n ? exact(p, i / SIDE, i % SIDE) : 0;
        EXPECT(p->dtype == PTOC_I8 ? p->c[i] == wanted : sim_read_real(&p->c[i], PTOC_F32) == (float)wanted);
    }
}

static void biased_and_rectified(void *argument)
{
    problem *p = argument;
    static float values[48];
    for (int i = 0; i < 48; i++)
        values[i] = (float)i;
    ptoc_isa_operand row = tile(PTOC_L1, PTOC_ND, PTOC_F32, 1, 48, 131072),
                     bias = tile(PTOC_BIAS, PTOC_ND, PTOC_F32, 1, 48, 0);
    DO(TLOAD, valid(row, 1, p->n), window(values, PTOC_F32, 1, p->n, p->n));
    ORDER(MTE2, MTE1);
    DO(TMOV, bias, row);
    DO_WITH(MODE(.relu = true), TSTORE, window(p->c, PTOC_F16, p->m, p->n, p->n), multiply(p, &bias));
}

/* 1/3 loses all but 10 bits of its mantissa. */
static void dequantised(void *argument)
{
    problem *p = argument;
    DO(TSTORE, window(p->c, PTOC_F16, p->m, p->n, p->n), multiply(p, NULL), integer(INT64_C(1) << 46 | 0x3eaaaaab));
}

static void added_twice(void *argument)
{
    problem *p = argument;
    ptoc_isa_operand sums = multiply(p, NULL);
    for (int i = 0; i < 2; i++)
        DO_WITH(MODE(.atomic_add = true), TSTORE, window(p->c, PTOC_F32, p->m, p->n, p->n), sums);
}

static void vector_times_matrix(void *argument)
{
    problem *p = argument;
    ptoc_isa_operand row = valid(tile(PTOC_L1, PTOC_ND, PTOC_F16, 1, 256, 0), 1, p->k);
    ptoc_isa_operand l0a = valid(tile(PTOC_L0A, PTOC_ZZ, PTOC_F16, 1, 256, 0), 1, p->k);
    ptoc_isa_operand l0b = compact(tile(PTOC_L0B, PTOC_ZN, PTOC_F16, SIDE, SIDE, 0), p->k, p->n);
    ptoc_isa_operand sums = valid(tile(PTOC_L0C, PTOC_NZ, PTOC_F32, 16, SIDE, 0), 1, p->n);
    DO(TLOAD, row, window(p->a, PTOC_F16, 1, p->k, p->k));
    ptoc_isa_operand b = load_matrix(p, p->b, false, p->k, p->n);
    ORDER(MTE2, MTE1);
    DO(TEXTRACT, l0a, row);
    DO(TMOV, l0b, b);
    ORDER(MTE1, M);
    DO(TGEMV, sums, l0a, l0b);
    ORDER(M, FIX);
    DO(TSTORE, window(p->c, PTOC_F32, 1, p->n, SIDE), sums);
}

static void send_halves(void *argument)
{
    DO_WITH(MODE(.delivery = PTOC_SPLIT_ROWS), TMOV, ub(PTOC_F32, 32, 48, 0), multiply(argument, NULL));
    ptoc_sim_set_intra_block(HERE, PTOC_PIPE_FIX, 3);
    ptoc_sim_set_intra_block(HERE, PTOC_PIPE_FIX, 3 + 16);
}

static void store_half(void *argument)
{
    problem *p = argument;
    ptoc_sim_wait_intra_block(HERE, PTOC_PIPE_MTE3, 3);
    DO(TSTORE, window(&p->c[ptoc_sim_subblock_index() * p->m / 2 * SIDE], PTOC_F32, p->m / 2, p->n, SIDE),
       valid(ub(PTOC_F32, 32, 48, 0), p->m / 2, p->n));
}

static void send_left_half(void *argument)
{
    problem *p = argument;
    int64_t first = 16 * ptoc_sim_subblock_index();
    ptoc_isa_operand rows = ub(PTOC_F16, 16, 32, 0), fractals = tile(PTOC_UB, PTOC_NZ, PTOC_F16, 16, 32, 1024);
    DO(TLOAD, rows, window((uint16_t *)p->a + first * SIDE, PTOC_F16, 16, 32, SIDE));
    ORDER(MTE2, V);
    DO(TMOV, fractals, rows);
    ORDER(V, MTE3);
    DO(TINSERT, tile(PTOC_L1, PTOC_NZ, PTOC_F16, 32, 32, 0), fractals, integer(first), integer(0));
    ptoc_sim_set_intra_block(HERE, PTOC_PIPE_MTE3, 0);
}

static void multiply_received(void *argument)
{
    problem *p = argument;
    ptoc_isa_operand l0a = tile(PTOC_L0A, PTOC_NZ, PTOC_F16, 32, 32, 0),
                     l0b = tile(PTOC_L0B, PTOC_ZN, PTOC_F16, 32, 32, 0);
    ptoc_isa_operand sums = tile(PTOC_L0C, PTOC_NZ, PTOC_F32, 32, 32, 0), b = load_matrix(p, p->b, false, 32, 32);
    ptoc_sim_wait_intra_block(HERE, PTOC_PIPE_MTE1, 0);
    ptoc_sim_wait_intra_block(HERE, PTOC_PIPE_MTE1, 16);
    ORDER(MTE2, MTE1);
    DO(TMOV, l0a, tile(PTOC_L1, PTOC_NZ, PTOC_F16, 32, 32, 0));
    DO(TEXTRACT, l0b, b);
    ORDER(MTE1, M);
    DO_WITH(MODE(.unit_flag = true), TMATMUL, sums, l0a, l0b);
    DO_WITH(MODE(.unit_flag = true), TSTORE, window(p->c, PTOC_F32, 32, 32, SIDE), sums);
}

static void test_ways_out(problem *p)
{
    const uint16_t *halves = (const uint16_t *)p->c;
    *p = (problem){&a2, PTOC_F16, .m = 18, .n = 37, .k = 41};
    run(p, biased_and_rectified, NULL);
    for (int i = 0; i < p->m * p->n; i++)
        EXPECT(sim_read_real(&halves[i], PTOC_F16) == fmaxf(0, (float)(exact(p, i / p->n, i % p->n) + i % p->n)));
    run(p, added_twice, NULL);
    for (int i = 0; i < p->m * p->n; i++)
        EXPECT(sim_read_real(&p->c[i], PTOC_F32) == (float)(2 * exact(p, i / p->n, i % p->n)));
    p->dtype = PTOC_I8;
    run(p, dequantised, NULL);
    for (int i = 0; i < p->m * p->n; i++)
        EXPECT(halves[i] == sim_real_bits((float)exact(p, i / p->n, i % p->n) * 0x1.554p-2F, PTOC_F16));
}

int main(void)
{
    static problem p;
    static const int sizes[][3] = {{1, 1, 1}, {96, 96, 96}, {17, 33, 7}, {65, 5, 71}, {40, 47, 50}};
    static const ptoc_dtype types[] = {PTOC_F16, PTOC_BF16, PTOC_F32, PTOC_I8};
    for (size_t size = 0; size < COUNT(sizes); size++)
        for (int variant = 0; variant < 32; variant++) {
            p = (problem){variant & 16 ? &a5 : &a2, types[variant & 3],  variant & 4,        variant & 8,
                          .m = sizes[size][0],      .n = sizes[size][1], .k = sizes[size][2]};
            run(&p, plain_product, NULL);
            expect_product(&p);
        }
    test_ways_out(&p);

    p = (problem){&a2, PTOC_F16, .m = 1, .n = 50, .k = 70};
    run(&p, vector_times_matrix, NULL);
    expect_product(&p);
    p = (problem){&a5, PTOC_F16, .m = 36, .n = 40, .k = 50};
    run(&p, send_halves, store_half);
    expect_product(&p);
    p = (problem){&a5, PTOC_F16, .m = 32, .n = 32, .k = 32};
    run(&p, multiply_received, send_left_half);
    expect_product(&p);
    return 0;
}
