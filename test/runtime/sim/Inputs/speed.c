/* The simulator's speed: a benchmark to run by hand, not a test. */
#include "test/runtime/sim/Inputs/harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>

typedef struct {
    int64_t side;
    uint16_t *a, *b;
    float *c;
} problem;

enum { M = 128, N = 256, K = 64, K_IN_L1 = 256 };

static void multiply_panel(ptoc_isa_operand sums, ptoc_isa_operand a, ptoc_isa_operand b, bool is_first)
{
    for (int64_t k = 0; k < K_IN_L1; k += K) {
        int64_t slot = k / K % 2;
        ptoc_isa_operand left = tile(PTOC_L0A, PTOC_ZZ, PTOC_F16, M, K, slot << 15);
        ptoc_isa_operand right = tile(PTOC_L0B, PTOC_ZN, PTOC_F16, K, N, slot << 15);
        DO(TEXTRACT, left, a, integer(0), integer(k));
        DO(TEXTRACT, right, b, integer(k), integer(0));
        ORDER(MTE1, M);
        if (is_first && k == 0)
            DO(TMATMUL, sums, left, right);
        else
            DO(TMATMUL_ACC, sums, left, right);
        ORDER(M, MTE1);
    }
}

static void gemm(void *argument)
{
    const problem *p = argument;
    ptoc_isa_operand a = tile(PTOC_L1, PTOC_NZ, PTOC_F16, M, K_IN_L1, 0),
                     sums = tile(PTOC_L0C, PTOC_NZ, PTOC_F32, M, N, 0);
    ptoc_isa_operand b = tile(PTOC_L1, PTOC_NZ, PTOC_F16, K_IN_L1, N, 1 << 17);
    int64_t side = p->side, across = side / N;
    for (int64_t i = ptoc_sim_block_index(); i < side / M * across; i += ptoc_sim_block_count()) {
        int64_t row = i / across * M, column = i % across * N;
        for (int64_t k = 0; k < side; k += K_IN_L1) {
            DO(TLOAD, a, window(p->a + row * side + k, PTOC_F16, M, K_IN_L1, side));
            DO(TLOAD, b, window(p->b + k * side + column, PTOC_F16, K_IN_L1, N, side));
            ORDER(MTE2, MTE1);
            multiply_panel(sums, a, b, k == 0);
            ORDER(MTE1, MTE2);
        }
        ORDER(M, FIX);
        DO(TSTORE, window(p->c + row * side + column, PTOC_F32, M, N, side), sums);
        ORDER(FIX, M);
    }
}

static void softmax(void *argument)
{
    enum { ROWS = 8 };
    const problem *p = argument;
    ptoc_isa_operand half = ub(PTOC_F16, ROWS, p->side, 0), x = ub(PTOC_F32, ROWS, p->side, 32 << 10);
    ptoc_isa_operand scratch = ub(PTOC_F32, ROWS, p->side, 96 << 10),
                     per_row = tile(PTOC_UB, PTOC_DN, PTOC_F32, ROWS, 1, 160 << 10);
    for (int64_t row = ROWS * ptoc_sim_block_index(); row < p->side; row += ROWS * ptoc_sim_block_count()) {
        put(half, p->a + row * p->side);
        DO(TCVT, x, half);
        BARRIER(V);
        DO(TROWMAX, per_row, x, scratch);
        BARRIER(V);
        DO(TROWEXPANDEXPDIF, x, x, per_row);
        BARRIER(V);
        DO(TROWSUM, per_row, x, scratch);
        BARRIER(V);
        DO(TROWEXPANDDIV, x, x, per_row);
        get(p->c + row * p->side, x);
    }
}

static void tiny(void *argument)
{
    const problem *p = argument;
    put(ub(PTOC_F16, 1, 64, 0), p->a);
    ptoc_sim_sync_all(HERE, PTOC_SIM_SYNC_VECTORS);
}

static double seconds_for(const problem *p, ptoc_sim_program cube, ptoc_sim_program vector, int blocks)
{
    clock_t start = clock();
    int64_t count = p->side * p->side;
    ptoc_sim_begin_call();
    ptoc_sim_add_region("a", p->a, 2 * count, PTOC_SIM_INPUT);
    ptoc_sim_add_region("b", p->b, 2 * count, PTOC_SIM_INPUT);
    ptoc_sim_add_region("c", p->c, 4 * count, vector == tiny ? PTOC_SIM_INOUT : PTOC_SIM_OUTPUT);
    ptoc_sim_launch(&a2, NULL, NULL, cube, vector, (void *)p, blocks);
    EXPECT(ptoc_sim_end_call() == 0);
    return (double)(clock() - start) / CLOCKS_PER_SEC;
}

int main(void)
{
    enum { SIDE = 2048, ELEMENTS = SIDE * SIDE };
    static uint16_t a[ELEMENTS], b[ELEMENTS];
    static float c[ELEMENTS];
    for (int i = 0; i < ELEMENTS; i++)
        a[i] = b[i] = (uint16_t)(0x3000 + i % 3001);
    problem p = {SIDE, a, b, c};
    printf("checked f16 GEMM, %d cubed: %.1f GFLOP/s\n", SIDE,
           2e-9 * ELEMENTS * SIDE / seconds_for(&p, gemm, NULL, 24));
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("peak memory: %ld MB, for %zu MB of tensors\n", usage.ru_maxrss >> 10,
           (sizeof a + sizeof b + sizeof c) >> 20);
    printf("checked softmax: %.0f million elements a second\n", 1e-6 * ELEMENTS / seconds_for(&p, NULL, softmax, 48));
    printf("a tiny launch with a barrier: %.0f us a core\n", 1e6 * seconds_for(&p, NULL, tiny, 48) / 48);
    ptoc_sim_control_v1(&(ptoc_sim_options){.without_values = true});
    p.side = 6144;
    printf("GEMM without values, 6144 cubed: %.3f s\n", seconds_for(&p, gemm, NULL, 24));
    return 0;
}
