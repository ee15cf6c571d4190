// What pto-isa's code writes besides an instruction's valid result: in scratch, past the valid region and at the top of
// UB. The last such byte races with a load that nothing orders, and the block after it does not.
// RUN: sim-footprints
#include "test/runtime/sim/Inputs/harness.h"

#include <stdio.h>
#include <string.h>

enum { WATCHED = 64 << 10, FIRST = 0, SECOND = 32 << 10, THIRD = 48 << 10 };

typedef struct {
    const ptoc_chip *chip;
    int64_t end; /* of what is written from WATCHED on, in bytes */
    ptoc_opcode opcode;
    ptoc_modifiers modifiers;
    int count;
    const ptoc_isa_operand *operands;
} footprint;

static ptoc_isa_operand scratch(void)
{
    return ub(PTOC_F32, 8, 1024, WATCHED);
}

static ptoc_isa_operand column(ptoc_dtype dtype, int64_t rows, int64_t address)
{
    return valid(tile(PTOC_UB, PTOC_DN, dtype, (rows + 15) / 16 * 16, 1, address), rows, 1);
}

static int64_t probed;

static void run_and_probe(void *argument)
{
    static _Alignas(64) float input[8];
    const footprint *f = argument;
    DO(TEXPANDS, ub(PTOC_I32, 1, WATCHED / 4, 0), integer(0));
    BARRIER(ALL);
    ptoc_sim_execute(HERE, f->opcode, &f->modifiers, f->count, f->operands);
    DO(TLOAD, ub(PTOC_F32, 1, 8, WATCHED + probed), window(input, PTOC_F32, 1, 8, 8));
}

static bool races_at(const footprint *f, int64_t offset)
{
    probed = offset;
    ptoc_sim_launch(f->chip, NULL, NULL, NULL, run_and_probe, (void *)f, 1);
    const char *error = ptoc_sim_last_error();
    if (error[0] && !strstr(error, "race: TLOAD"))
        printf("%s\n", error);
    EXPECT(!error[0] || strstr(error, "race: TLOAD"));
    return error[0];
}

#define WRITES(chip, end, opcode, ...) {&(chip), end, PTOC_##opcode, {0}, OPERANDS(__VA_ARGS__)}
#define WRITES_WITH(mode, chip, end, opcode, ...) {&(chip), end, PTOC_##opcode, {mode}, OPERANDS(__VA_ARGS__)}

static void test_ends(void)
{
    ptoc_isa_operand f32 = ub(PTOC_F32, 8, 128, FIRST), f16 = ub(PTOC_F16, 8, 128, FIRST);
    ptoc_isa_operand i16 = ub(PTOC_I16, 8, 128, SECOND), mask = ub(PTOC_U8, 2, 128, WATCHED);
    ptoc_isa_operand tall = ub(PTOC_F32, 480, 8, FIRST), indices = ub(PTOC_I32, 2, 16, THIRD);
    const footprint cases[] = {
        WRITES(a2, 768, TCI, valid(ub(PTOC_I32, 1, 64, FIRST), 1, 63), integer(0), scratch()),
        WRITES(a2, 2560, TCI, ub(PTOC_I32, 1, 64, FIRST), integer(0), scratch()),
        WRITES(a2, 1792, TCI, ub(PTOC_I16, 1, 256, FIRST), integer(0), scratch()),
        WRITES(a5, 0, TCI, ub(PTOC_I32, 1, 64, FIRST), integer(0), scratch()),
        WRITES(a2, 64, TROWARGMAX, column(PTOC_F32, 8, SECOND), column(PTOC_U32, 8, THIRD), valid(f32, 8, 64),
               scratch()),
        WRITES(a2, 0, TROWARGMAX, column(PTOC_U32, 8, THIRD), valid(f32, 8, 64), scratch()),
        WRITES(a2, 7 * 512 + 16, TCVT, valid(i16, 8, 68), valid(f32, 8, 68), scratch()),
        WRITES(a2, 512, TCVT, i16, f32, scratch()),
        WRITES(a2, 256, TCVT, i16, f16, scratch()),
        WRITES(a2, 160, TCVT, valid(ub(PTOC_I8, 8, 128, SECOND), 8, 16), valid(f16, 8, 16), scratch()),
        WRITES(a2, 512 + 64, TGATHER, valid(ub(PTOC_F16, 2, 128, SECOND), 2, 16), f16, indices, scratch()),
        WRITES(a2, 0, TGATHER, ub(PTOC_F32, 2, 16, SECOND), f32, indices, scratch()),
        WRITES(a2, 256, TSORT32, ub(PTOC_F32, 1, 64, WATCHED), valid(f32, 1, 3), valid(indices, 1, 3),
               ub(PTOC_F32, 1, 32, SECOND)),
        WRITES_WITH(.comparison = PTOC_CMP_NE, a2, 256, TCMPS, mask, valid(f32, 2, 8), real(0)),
        WRITES_WITH(.comparison = PTOC_CMP_NE, a5, 128 + 16, TCMPS, mask, valid(f32, 2, 8), real(0)),
        WRITES(a2, 128 + 8, TCMPS, mask, valid(f32, 2, 8), real(0)),
        WRITES(a2, 480 * 32, TROWEXPANDADD, valid(ub(PTOC_F32, 480, 8, WATCHED), 473, 8), valid(tall, 473, 8),
               column(PTOC_F32, 473, SECOND)),
        WRITES(a2, 7680, TROWEXPANDADD, tall, tall, column(PTOC_F32, 480, SECOND), scratch()),
        WRITES(a2, 8 * 512, TMOV, ub(PTOC_F32, 8, 128, WATCHED), valid(f32, 8, 8)),
        WRITES_WITH(.binary = true, a5, 3 * 4096 + 256, TCOLSUM, ub(PTOC_F32, 1, 128, SECOND), f32, scratch()),
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        int64_t after = (cases[i].end + PTOC_BLOCK_BYTES - 1) / PTOC_BLOCK_BYTES * PTOC_BLOCK_BYTES;
        printf("case %zu, %s\n", i, ptoc_opcode_name(cases[i].opcode));
        EXPECT(!after || races_at(&cases[i], after - PTOC_BLOCK_BYTES));
        EXPECT(!races_at(&cases[i], after));
    }
}

/* Within a block no load can tell, so the byte itself is read back. */
static void run_and_read(void *argument)
{
    const footprint *f = argument;
    DO(TEXPANDS, ub(PTOC_I32, 1, WATCHED / 2, 0), integer(0));
    BARRIER(ALL);
    ptoc_sim_execute(HERE, f->opcode, &f->modifiers, f->count, f->operands);
    BARRIER(ALL);
    if (DO(GET_VALUE, ub(PTOC_U8, 1, 1024, WATCHED), integer(probed)))
        ptoc_sim_fault(HERE, "changed");
}

static bool changes(const footprint *f, int64_t byte)
{
    probed = byte;
    ptoc_sim_launch(f->chip, NULL, NULL, NULL, run_and_read, (void *)f, 1);
    const char *error = ptoc_sim_last_error();
    EXPECT(!error[0] || strstr(error, "changed") || strstr(error, "uninitialised"));
    return error[0];
}

static void test_last_bytes(void)
{
    ptoc_isa_operand sums = valid(ub(PTOC_F32, 1, 16, WATCHED), 1, 3), rows = valid(ub(PTOC_F32, 4, 16, FIRST), 4, 3);
    ptoc_isa_operand bytes = valid(ub(PTOC_U8, 1, 32, WATCHED), 1, 5);
    const footprint cases[] = {
        WRITES(a2, 32, TCOLSUM, sums, rows),
        WRITES(a2, 32, TCOLMAX, sums, rows),
        WRITES(a2, 6, TEXPANDS, bytes, integer(1)),
        WRITES(a5, 5, TEXPANDS, bytes, integer(1)),
        WRITES(a2, 6, TNOT, bytes, valid(ub(PTOC_U8, 1, 32, FIRST), 1, 5)),
        WRITES(a2, 256, TTRANS, ub(PTOC_F16, 16, 16, WATCHED - 256), ub(PTOC_F16, 4, 16, FIRST),
               ub(PTOC_F16, 16, 16, SECOND)),
        WRITES_WITH(.comparison = PTOC_CMP_EQ, a5, 16, TCMPS, ub(PTOC_U8, 1, 32, WATCHED), valid(rows, 1, 3), real(0)),
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        printf("case %zu, %s\n", i, ptoc_opcode_name(cases[i].opcode));
        EXPECT(changes(&cases[i], cases[i].end - 1) && !changes(&cases[i], cases[i].end));
    }
}

int main(void)
{
    ptoc_sim_control_v1(&(ptoc_sim_options){.quiet = true});
    test_ends();
    test_last_bytes();
    return 0;
}
