// Each check trips on a faulty program. A program that has a repair runs clean with it, so the check invents nothing.
// RUN: sim-faults
#include "test/runtime/sim/Inputs/harness.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

static _Alignas(64) float input[1024], inout[1024], workspace[1024];
static bool repaired;

#define PROGRAM(name) static void name(__attribute__((unused)) void *argument)
#define REPAIR(...) (repaired ? (void)(__VA_ARGS__) : (void)0)

static ptoc_isa_operand row(int place)
{
    return ub(PTOC_F32, 1, 64, place * 256);
}

static ptoc_isa_operand span(const float *start)
{
    return window(start, PTOC_F32, 1, 64, 64);
}

static void fill(ptoc_isa_operand operand)
{
    DO(TEXPANDS, operand, real(1));
    BARRIER(ALL);
}

static ptoc_isa_operand left(int64_t rows)
{
    return valid(tile(PTOC_L0A, PTOC_ZZ, PTOC_F16, 64, 16, 0), rows, 16);
}

static ptoc_isa_operand right(void)
{
    return tile(PTOC_L0B, PTOC_ZN, PTOC_F16, 16, 64, 0);
}

static ptoc_isa_operand sums(void)
{
    return tile(PTOC_L0C, PTOC_NZ, PTOC_F32, 64, 64, 0);
}

PROGRAM(read_before_load)
{
    DO(TLOAD, row(0), span(input));
    REPAIR(ORDER(MTE2, V));
    DO(TABS, row(1), row(0));
}

PROGRAM(reload_while_read)
{
    for (int turn = 0; turn < 2; turn++) {
        DO(TLOAD, row(0), span(input));
        ORDER(MTE2, V);
        DO(TABS, row(1 + turn), row(0));
        REPAIR(ORDER(V, MTE2));
    }
}

PROGRAM(flag_set_too_early)
{
    SET(MTE2, V, 2);
    DO(TLOAD, row(0), span(input));
    WAIT(MTE2, V, 2);
    REPAIR(ORDER(MTE2, V));
    DO(TABS, row(1), row(0));
}

PROGRAM(dependent_vectors)
{
    DO(TEXPANDS, row(0), real(1));
    REPAIR(BARRIER(V));
    DO(TABS, row(1), row(0));
}

PROGRAM(shared_library_scratch)
{
    for (int i = 0; i < 2; i++) {
        DO(TROWEXPANDADD, row(i), row(i), valid(tile(PTOC_UB, PTOC_DN, PTOC_F32, 8, 1, 4096), 1, 1));
        REPAIR(BARRIER(V));
    }
}

/* The top of UB is the kernel's until an instruction without a scratch tile runs. */
PROGRAM(kept_in_top_of_ub)
{
    ptoc_isa_operand column = valid(tile(PTOC_UB, PTOC_DN, PTOC_F32, 8, 1, 4096), 1, 1);
    fill(row(736));
    if (!repaired)
        DO(TROWEXPANDADD, row(0), row(0), column);
    get(inout, row(736));
}

PROGRAM(operand_in_top_of_ub)
{
    DO(TROWEXPANDADD, row(736 - repaired), row(0), valid(tile(PTOC_UB, PTOC_DN, PTOC_F32, 8, 1, 4096), 1, 1));
}

PROGRAM(stale_get_value)
{
    DO(TEXPANDS, row(0), real(1));
    BARRIER(V);
    REPAIR(ORDER(V, S));
    DO(GET_VALUE, row(0), integer(3));
}

/* Only the padding is written, so the load of the valid part may still be under way. */
PROGRAM(padded_during_load)
{
    ptoc_isa_operand whole = row(0), loaded = valid(row(0), 1, 32);
    whole.pad = PTOC_PAD_ZERO;
    DO(TLOAD, valid(row(0), 1, repaired ? 32 : 40), window(input, PTOC_F32, 1, repaired ? 32 : 40, 64));
    DO(TFILLPAD_INPLACE, whole, loaded);
}

/* The library has a barrier after the first row's padding, and none after the other rows'. */
PROGRAM(padding_without_barrier)
{
    ptoc_isa_operand whole = ub(PTOC_F32, repaired ? 1 : 2, 64, 0), loaded = valid(whole, whole.rows, 20);
    whole.pad = PTOC_PAD_ZERO;
    DO(TFILLPAD_INPLACE, whole, loaded);
    DO(TABS, row(4), row(0));
    DO(TABS, row(5), row(1));
}

PROGRAM(too_many_padded_rows)
{
    ptoc_isa_operand whole = ub(PTOC_F32, repaired ? 510 : 511, 8, 0), loaded = valid(whole, whole.rows, 3);
    whole.pad = PTOC_PAD_ZERO;
    DO(TFILLPAD_INPLACE, whole, loaded);
}

/* A barrier between two steps frees the source, but not the result. */
PROGRAM(second_step_without_barrier)
{
    DO(TRSQRT, row(0), row(1), row(2));
    DO(TEXPANDS, row(repaired), real(1));
}

/* The library waits for the vector pipe before the scalar unit reads each row's value, unless one vbrcb does it all. */
PROGRAM(expanded_without_barrier)
{
    ptoc_isa_operand values = repaired ? ub(PTOC_F32, 8, 8, 4096) : tile(PTOC_UB, PTOC_DN, PTOC_F32, 8, 1, 4096);
    DO(TEXPANDS, ub(PTOC_F32, 8, 8, 4096), real(1));
    DO(TROWEXPAND, ub(PTOC_F32, 8, 8, 0), values);
}

PROGRAM(lost_set_value)
{
    DO(SET_VALUE, row(0), integer(3), real(1));
    REPAIR(ORDER(S, V));
    DO(TABS, row(1), row(0));
}

PROGRAM(reused_select_scratch)
{
    for (int i = 0; i < 2; i++) {
        DO(TSELS, row(i), ub(PTOC_U8, 1, 32, 4096), row(i), row(5), real(0));
        REPAIR(ORDER(V, S));
    }
}

PROGRAM(indices_not_awaited)
{
    ptoc_isa_operand indices = valid(ub(PTOC_I32, 1, 8, 4096), 1, 1);
    DO(TLOAD, indices, window(input, PTOC_I32, 1, 1, 1));
    BARRIER(MTE2);
    REPAIR(ORDER(MTE2, S));
    DO(MGATHER, row(0), span(input), indices);
}

/* The library itself takes the scalar pipe after V, and lets V and MTE3 wait for the gather. */
PROGRAM(indices_awaited_by_vectors)
{
    ptoc_isa_operand indices = valid(ub(PTOC_I32, 1, 8, 4096), 1, 1);
    DO(TLOAD, indices, window(input, PTOC_I32, 1, 1, 1));
    REPAIR(ORDER(MTE2, V));
    DO(MGATHER, row(0), span(input), indices);
    DO(TSTORE, span(workspace), row(0));
}

PROGRAM(small_products)
{
    DO(TMATMUL, sums(), left(repaired ? 64 : 16), right());
    DO(TMATMUL_ACC, sums(), left(repaired ? 64 : 16), right());
}

PROGRAM(reload_of_own_store)
{
    fill(row(0));
    DO(TSTORE, span(workspace), row(0));
    REPAIR(ORDER(MTE3, MTE2));
    DO(TLOAD, row(1), span(workspace));
}

PROGRAM(interleaved_columns)
{
    ptoc_isa_operand part = valid(ub(PTOC_F32, 8, 8, 0), 8, repaired ? 3 : 4);
    fill(part);
    DO(TSTORE, window(inout + 3 * ptoc_sim_block_index(), PTOC_F32, 8, part.valid_columns, 9), part);
}

PROGRAM(one_sum_from_all)
{
    fill(row(0));
    DO_WITH(MODE(.atomic_add = repaired), TSTORE, span(inout), row(0));
}

PROGRAM(produce)
{
    DO(TMATMUL, sums(), left(64), right());
    ORDER(M, FIX);
    DO(TSTORE, span(workspace), valid(sums(), 1, 64));
    ptoc_sim_signal(HERE, repaired ? PTOC_PIPE_FIX : PTOC_PIPE_MTE3, PTOC_SIM_CUBE_AND_VECTORS, 0);
}

PROGRAM(consume)
{
    AWAIT(0);
    DO(TLOAD, row(0), span(workspace));
}

PROGRAM(exchange)
{
    int64_t lane = ptoc_sim_block_index() * ptoc_sim_subblock_count() + ptoc_sim_subblock_index();
    fill(row(0));
    DO(TSTORE, span(workspace + 64 * lane), row(0));
    REPAIR(ptoc_sim_sync_all(HERE, ptoc_sim_subblock_count() == 2 ? PTOC_SIM_SYNC_MIX : PTOC_SIM_SYNC_VECTORS));
    DO(TLOAD, row(1), span(workspace + 64 * ((lane + 2) % 4)));
}

PROGRAM(join_barrier)
{
    REPAIR(ptoc_sim_sync_all(HERE, PTOC_SIM_SYNC_MIX));
}

/* The wait comes first even when repaired: the scalar unit runs ahead to the set. */
PROGRAM(wait_without_set)
{
    WAIT(MTE2, V, 3);
    DO(TABS, row(1), row(0));
    DO(TLOAD, row(0), span(input));
    REPAIR(SET(MTE2, V, 3));
}

PROGRAM(set_without_wait)
{
    SET(V, MTE3, 2);
    REPAIR(WAIT(V, MTE3, 2));
}

PROGRAM(many_sets)
{
    for (int i = 0; i < 16 - repaired; i++)
        SET(V, MTE3, 2);
    for (int i = 0; i < 16 - repaired; i++)
        WAIT(V, MTE3, 2);
}

PROGRAM(library_event_held)
{
    SET(V, S, repaired);
    DO(TROWEXPAND, row(1), row(0));
    WAIT(V, S, repaired);
}

PROGRAM(await_once)
{
    AWAIT(1);
}

PROGRAM(one_vector_signals)
{
    if (repaired || ptoc_sim_subblock_index() == 0)
        SIGNAL(MTE3, CUBE_AND_VECTORS, 1);
}

PROGRAM(signal_twice)
{
    for (int i = 0; i < 2 - repaired; i++)
        SIGNAL(FIX, CUBE_AND_VECTORS, 1);
}

PROGRAM(run_ahead)
{
    for (int i = 0; i < 16 - repaired; i++)
        SIGNAL(FIX, CUBE_AND_VECTORS, 1);
}

PROGRAM(catch_up)
{
    for (int i = 0; i < 16 - repaired; i++)
        AWAIT(1);
}

PROGRAM(barrier_for_all)
{
    ptoc_sim_sync_all(HERE, PTOC_SIM_SYNC_VECTORS);
}

PROGRAM(barrier_skipped)
{
    if (repaired || ptoc_sim_block_index() != 1)
        ptoc_sim_sync_all(HERE, PTOC_SIM_SYNC_VECTORS);
}

PROGRAM(barrier_id_reused)
{
    ptoc_sim_sync_all(HERE, PTOC_SIM_SYNC_VECTORS);
    SIGNAL(MTE3, ALL_OF_A_KIND, repaired ? 10 : 14);
    AWAIT(repaired ? 10 : 14);
}

PROGRAM(send_to_ub)
{
    DO(TMOV, ub(PTOC_F32, 64, 64, 0), sums());
    ptoc_sim_set_intra_block(HERE, PTOC_PIPE_FIX, 0);
}

PROGRAM(receive_in_ub)
{
    if (ptoc_sim_subblock_index() == 1)
        return;
    ptoc_sim_wait_intra_block(HERE, repaired ? PTOC_PIPE_V : PTOC_PIPE_MTE3, 0);
    DO(TABS, row(0), row(0));
}

PROGRAM(scalar_neighbours)
{
    ptoc_sim_scalar_access(HERE, inout + ptoc_sim_block_index() * (repaired ? 16 : 1), sizeof(float), true);
}

PROGRAM(stale_scalar_load)
{
    ptoc_sim_scalar_access(HERE, inout, sizeof(float), false);
    fill(row(0));
    DO(TSTORE, span(inout), row(0));
    BARRIER(ALL);
    REPAIR(ptoc_sim_flush_scalar_cache(HERE, inout));
    ptoc_sim_scalar_access(HERE, inout, sizeof(float), false);
}

PROGRAM(uninitialised_through_workspace)
{
    fill(valid(row(0), 1, 63 + repaired));
    DO(TEXP, row(1), row(0));
    BARRIER(ALL);
    DO(TSTORE, span(workspace), row(1));
    put(row(2), workspace);
    get(inout, row(2));
}

PROGRAM(uninitialised_in_sum)
{
    fill(valid(row(0), 1, 63 + repaired));
    DO(TROWSUM, row(1), row(0), row(2));
    get(inout, valid(row(1), 1, 1));
}

PROGRAM(uninitialised_product)
{
    ptoc_isa_operand l1 = tile(PTOC_L1, PTOC_NZ, PTOC_F16, 64, 64, 0);
    REPAIR(fill(l1));
    DO(TEXTRACT, left(64), l1);
    DO(TEXTRACT, right(), l1);
    BARRIER(ALL);
    DO(TMATMUL, sums(), left(64), right());
    get(inout, valid(sums(), 1, 64));
}

PROGRAM(uninitialised_index)
{
    REPAIR(fill(ub(PTOC_I32, 1, 64, 4096)));
    DO(TGATHER, row(1), row(0), ub(PTOC_I32, 1, 64, 4096), row(2));
}

PROGRAM(index_too_large)
{
    DO(TCI, ub(PTOC_I32, 1, 64, 4096), integer(!repaired));
    ORDER(S, V);
    DO(TGATHER, row(1), row(0), ub(PTOC_I32, 1, 64, 4096), row(2));
}

PROGRAM(short_product)
{
    DO(TMATMUL, sums(), left(repaired ? 49 : 48), right());
    get(workspace, valid(sums(), 8, 64));
}

PROGRAM(transposed_f32)
{
    ptoc_isa_operand a = compact(tile(PTOC_L0A, PTOC_ZZ, PTOC_F32, 32, 16, 0), 32, 8);
    a.k_aligned = repaired;
    DO(TEXTRACT, a, tile(PTOC_L1, PTOC_ZN, PTOC_F32, 32, 16, 0));
    BARRIER(ALL);
    DO(TMATMUL, sums(), a, tile(PTOC_L0B, PTOC_ZN, PTOC_F32, 8, 16, 0));
}

PROGRAM(inner_stride)
{
    ptoc_isa_operand strided = span(input);
    strided.stride[4] = repaired ? 1 : 2;
    DO(TLOAD, row(0), strided);
}

PROGRAM(static_narrowing)
{
    ptoc_isa_operand narrowed = valid(ub(PTOC_F32, 2, 16, 0), 2, 8);
    narrowed.dynamic = repaired;
    DO(TEXPANDS, narrowed, real(0));
}

PROGRAM(dynamic_rows_beyond_repeats)
{
    ptoc_isa_operand tall = valid(ub(PTOC_F32, 300, 8, 0), 256, 8);
    tall.only_rows_dynamic = !repaired;
    DO(TCOLEXPANDADD, tall, tall, ub(PTOC_F32, 1, 8, 16384));
}

PROGRAM(uncached_read)
{
    fill(row(0));
    get(inout + (repaired ? 64 : 63), row(0));
    ptoc_isa_operand alias = span(inout);
    alias.address += PTOC_SIM_UNCACHED_OFFSET;
    DO(TLOAD, row(0), alias);
}

PROGRAM(uncached_workspace)
{
    ptoc_isa_operand alias = span(repaired ? input : workspace);
    alias.address += PTOC_SIM_UNCACHED_OFFSET;
    DO(TLOAD, row(0), alias);
}

PROGRAM(failed_check)
{
    if (!repaired)
        ptoc_sim_fault(HERE, "the index is negative");
}

#define ONE_INSTRUCTION(name, ...)                                                                                     \
    PROGRAM(name)                                                                                                      \
    {                                                                                                                  \
        __VA_ARGS__;                                                                                                   \
    }
ONE_INSTRUCTION(past_ub, DO(TEXPANDS, row(repaired ? 0 : 768), real(0)))
ONE_INSTRUCTION(past_bias_table, DO(TMOV, tile(PTOC_BIAS, PTOC_ND, PTOC_F32, 1, 256, repaired ? 0 : 64),
                                    tile(PTOC_L1, PTOC_ND, PTOC_F32, 1, 256, 0)))
ONE_INSTRUCTION(past_tensor, DO(TLOAD, row(0), span(input + 961 - repaired)))
ONE_INSTRUCTION(input_written, fill(row(0)), get(repaired ? inout : input, row(0)))
ONE_INSTRUCTION(misaligned, DO(TEXPANDS, ub(PTOC_F32, 1, 8, repaired ? 32 : 16), real(0)))
ONE_INSTRUCTION(empty_tile, DO(TEXPANDS, valid(row(0), 1, repaired), real(0)))
ONE_INSTRUCTION(tile_unlike_view, DO(TLOAD, valid(row(0), 1, 63 + repaired), span(input)))
ONE_INSTRUCTION(unequal_shapes, DO(TADDS, row(0), valid(row(1), 1, 63 + repaired), real(1)))
ONE_INSTRUCTION(broadcast_view, DO(TLOAD, ub(PTOC_F32, 2, 8, 0), window(input, PTOC_F32, 2, 8, repaired ? 8 : 0)))
ONE_INSTRUCTION(wide_fractal_stride, DO(TLOAD, tile(PTOC_L1, PTOC_NZ, PTOC_F32, 16, 8, 0),
                                        window(input, PTOC_F32, 2, 8, repaired ? 8 : 65536)))
ONE_INSTRUCTION(operand_in_ub, DO(TMATMUL, sums(), repaired ? left(64) : ub(PTOC_F16, 64, 16, 0), right()))
ONE_INSTRUCTION(wrong_fractals,
                DO(TMATMUL, sums(), left(64), tile(PTOC_L0B, repaired ? PTOC_ZN : PTOC_NZ, PTOC_F16, 16, 64, 0)))
ONE_INSTRUCTION(narrow_scratch,
                DO(TROWSUM, row(0), ub(PTOC_F32, 1, 96, 1024), ub(PTOC_F32, 1, repaired ? 64 : 48, 4096)))
ONE_INSTRUCTION(short_iota_scratch,
                DO(TCI, ub(PTOC_I32, 1, 64, 0), integer(0), ub(PTOC_F32, 1, repaired ? 640 : 192, 4096)))
ONE_INSTRUCTION(rows_beyond_repeats, DO(TCOLEXPANDADD, ub(PTOC_F32, 256 - repaired, 8, 0),
                                        ub(PTOC_F32, 256 - repaired, 8, 0), ub(PTOC_F32, 1, 8, 16384)))
ONE_INSTRUCTION(wide_row_vector, DO(TROWEXPANDADD, ub(PTOC_F32, 2, 64, 0), ub(PTOC_F32, 2, 64, 0),
                                    valid(ub(PTOC_F32, 2, repaired ? 8 : 16, 4096), 2, 8)))
ONE_INSTRUCTION(reciprocal_in_place, DO(TRECIP, row(repaired), row(0)))
ONE_INSTRUCTION(partial_overlap, DO(TABS, row(0), ub(PTOC_F32, 1, 64, repaired ? 0 : 32)))
ONE_INSTRUCTION(integers_ordered, DO_WITH(MODE(.comparison = repaired ? PTOC_CMP_NE : PTOC_CMP_LT), TCMPS,
                                          ub(PTOC_U8, 1, 32, 4096), ub(PTOC_I32, 1, 64, 0), integer(0)))
ONE_INSTRUCTION(short_transpose, DO(TTRANS, ub(PTOC_F32, 16, 16, 0),
                                    valid(ub(PTOC_F32, 16, 16, 1024), 15 + repaired, 16), ub(PTOC_F32, 16, 16, 2048)))
ONE_INSTRUCTION(no_such_conversion, DO(TCVT, ub(PTOC_BF16, 1, 64, 1024), ub(repaired ? PTOC_F32 : PTOC_F16, 1, 64, 0)))
ONE_INSTRUCTION(no_such_form, repaired ? DO(TABS, row(0), row(1)) : DO(TABS, row(0)))
ONE_INSTRUCTION(bf16_arithmetic, DO(TADDS, ub(PTOC_BF16, 1, 64, 0), ub(PTOC_BF16, 1, 64, 0), real(1)))
ONE_INSTRUCTION(absolute_value, DO(TABS, row(0), row(0)))

typedef struct {
    ptoc_sim_program cube, vector;
    const char *report; /* a shell pattern */
    int extra_blocks;
    enum { HAS_REPAIR, NO_REPAIR, RIGHT_ON_A5, ONLY_ON_A5 } remark;
} scenario;

#define ON_VECTOR(program, pattern, ...) {.vector = program, .report = pattern, __VA_ARGS__}
#define ON_CUBE(program, pattern, ...) {.cube = program, .report = pattern, __VA_ARGS__}
#define MIXED(first, second, pattern, ...) {.cube = first, .vector = second, .report = pattern, __VA_ARGS__}

static const scenario scenarios[] = {
    ON_VECTOR(read_before_load,
              "*faults.c:[1-9]*: error: race: TABS on PIPE_V reads byte 0 of UB\n*faults.c:[1-9]*: note: "
              "TLOAD on PIPE_MTE2 writes it*set_flag(PIPE_MTE2, PIPE_V, id)*kernel 'k' of stage 's'*"),
    ON_VECTOR(reload_while_read, "*race: TLOAD*TABS*set_flag(PIPE_V, PIPE_MTE2, id)*"),
    ON_VECTOR(flag_set_too_early, "*race: TABS*TLOAD*"),
    ON_VECTOR(dependent_vectors, "*race*pipe_barrier(PIPE_V)*"),
    ON_VECTOR(dependent_vectors, "*race*", .remark = RIGHT_ON_A5),
    ON_VECTOR(shared_library_scratch, "*race*byte 188416 of UB*pipe_barrier(PIPE_V)*"),
    ON_VECTOR(stale_get_value, "*race: GET_VALUE*set_flag(PIPE_V, PIPE_S, id)*"),
    ON_VECTOR(padded_during_load, "*race: TFILLPAD_INPLACE on PIPE_V writes byte 128 of UB*TLOAD*"),
    ON_VECTOR(padding_without_barrier, "*race: TABS*byte 352 of UB*TFILLPAD_INPLACE*pipe_barrier(PIPE_V)*"),
    ON_VECTOR(second_step_without_barrier, "*race: TEXPANDS*TRSQRT*pipe_barrier(PIPE_V)*"),
    ON_VECTOR(expanded_without_barrier, "*race: TROWEXPAND*TEXPANDS*pipe_barrier(PIPE_V)*"),
    ON_VECTOR(lost_set_value, "*race: TABS on PIPE_V reads byte 12 *set_flag(PIPE_S, PIPE_V, id)*"),
    ON_VECTOR(reused_select_scratch, "*race: TSELS on PIPE_S*set_flag(PIPE_V, PIPE_S, id)*"),
    ON_VECTOR(indices_not_awaited, "*race: MGATHER on PIPE_S*set_flag(PIPE_MTE2, PIPE_S, id)*"),
    ON_VECTOR(indices_awaited_by_vectors, "*race: MGATHER on PIPE_S*"),
    ON_CUBE(small_products, "*race*pipe_barrier(PIPE_M)*"),
    ON_VECTOR(reload_of_own_store, "*race*byte 0 of 'workspace'*set_flag(PIPE_MTE3, PIPE_MTE2, id)*"),
    ON_VECTOR(interleaved_columns, "*race*byte 12 of 'inout'*block 0*on the vector core of block 1*",
              .extra_blocks = 2),
    ON_VECTOR(one_sum_from_all, "*race: TSTORE*TSTORE*", .extra_blocks = 99),
    MIXED(produce, consume, "*race: TLOAD*TSTORE on PIPE_FIX of the cube core*cross-core flag*"),
    ON_VECTOR(exchange, "*race*SYNCALL*", .extra_blocks = 3),
    MIXED(join_barrier, exchange, "*race*SYNCALL*", .extra_blocks = 1),
    MIXED(send_to_ub, receive_in_ub, "*race: TABS*TMOV on PIPE_FIX of the cube core*", .remark = ONLY_ON_A5),
    ON_VECTOR(scalar_neighbours, "*race: a scalar store*cache line*", .extra_blocks = 1),
    ON_VECTOR(stale_scalar_load, "*stale data*dcci*TSTORE*"),

    ON_VECTOR(wait_without_set, "*deadlock*faults.c:*PIPE_V of*waits for set_flag(PIPE_MTE2, PIPE_V, EVENT_ID3)*"),
    ON_VECTOR(set_without_wait, "*set_flag(PIPE_V, PIPE_MTE3, EVENT_ID2) is left set*"),
    ON_VECTOR(many_sets, "*counter overflow*"),
    ON_VECTOR(library_event_held, "*TROWEXPAND uses EVENT_ID0*"),
    MIXED(await_once, one_vector_signals,
          "*deadlock*cube core of block 0 waits for cross-core flag 1*other vector core has not*"),
    MIXED(signal_twice, await_once, "*cross-core flag 1 is left set*"),
    MIXED(run_ahead, catch_up, "*counter overflow*16 signals ahead*"),
    ON_VECTOR(barrier_for_all, "*deadlock*49 blocks, of which only 48*", .extra_blocks = 48, .remark = RIGHT_ON_A5),
    ON_CUBE(barrier_for_all, "*SYNCALL hangs in a cube-only kernel*", .remark = NO_REPAIR),
    ON_VECTOR(barrier_skipped, "*deadlock*waits for cross-core flag 14*", .extra_blocks = 2),
    ON_VECTOR(barrier_id_reused, "*ids 11 to 14 belong to SYNCALL*", .extra_blocks = 1),

    ON_VECTOR(uninitialised_through_workspace, "*uninitialised data, from row 0, column 63*byte 252 of 'inout'*"),
    ON_VECTOR(uninitialised_in_sum, "*stores uninitialised data*"),
    ON_CUBE(uninitialised_product, "*stores uninitialised data*"),
    ON_VECTOR(uninitialised_index, "*uninitialised data as an index*"),
    ON_VECTOR(index_too_large, "*the index 64 is outside 0 to 63*"),
    ON_VECTOR(failed_check, "*faults.c:*error: the index is negative*"),

    ON_VECTOR(past_ub, "*out of range*of UB, whose size is 196608*"),
    ON_VECTOR(kept_in_top_of_ub, "*stores uninitialised data*took the top of UB as scratch*"),
    ON_VECTOR(operand_in_top_of_ub, "*takes the top of UB as scratch, where operand 1 lies*"),
    ON_CUBE(past_bias_table, "*out of range*of the bias table*"),
    ON_VECTOR(past_tensor, "*out of range*bytes 3844 to 4099 of 'input'*"),
    ON_VECTOR(input_written, "*writes to the input 'input'*"),
    ON_VECTOR(uncached_read, "*'inout' through the uncached alias*"),
    ON_VECTOR(uncached_workspace, "*'workspace' through the uncached alias*"),
    ON_VECTOR(misaligned, "*misaligned*byte 16 of UB*"),
    ON_VECTOR(empty_tile, "*has 1 x 0 valid elements*"),
    ON_VECTOR(tile_unlike_view, "*tile of 1 x 63 valid elements, but a tensor of 1 x 64*"),
    ON_VECTOR(unequal_shapes, "*operand 2 to have 1 x 64 valid elements*"),
    ON_VECTOR(broadcast_view, "*stride of 0 below its row length*"),
    ON_VECTOR(inner_stride, "*stride 2 in dimension 4*"),
    ON_CUBE(wide_fractal_stride, "*stride 65536; the limits*"),
    ON_CUBE(short_product, "*TSTORE looks for the fractals*last fractal*"),
    ON_CUBE(transposed_f32, "*SetKAligned*"),
    ON_CUBE(operand_in_ub, "*not in L0C, UB and L0B*"),
    ON_CUBE(wrong_fractals, "*layout ZN, not NZ*"),
    ON_VECTOR(short_iota_scratch, "*needs 2560 bytes of scratch*"),
    ON_VECTOR(rows_beyond_repeats, "*at most 255 rows*"),
    ON_VECTOR(dynamic_rows_beyond_repeats, "*at most 255 rows*"),
    ON_VECTOR(too_many_padded_rows, "*at most 510 rows, and has 511*"),
    ON_VECTOR(wide_row_vector, "*declared one block wide*"),
    ON_VECTOR(narrow_scratch, "*needs scratch of 1 rows of 256 bytes*"),
    ON_VECTOR(reciprocal_in_place, "*TRECIP cannot work in place*"),
    ON_VECTOR(partial_overlap, "*operand 1, which overlaps operand 2*"),
    ON_VECTOR(integers_ordered, "*tests i32 for equality*"),
    ON_VECTOR(short_transpose, "*TTRANS is unreliable*"),
    ON_VECTOR(static_narrowing, "*TEXPANDS fills contiguous elements*"),
    ON_VECTOR(no_such_conversion, "*no conversion from f16 to bf16*"),
    ON_VECTOR(no_such_form, "*TABS is not modelled with*"),
    ON_VECTOR(bf16_arithmetic, "*does not take bf16 on A2/A3*", .remark = RIGHT_ON_A5),
    ON_CUBE(absolute_value, "*a cube core has no PIPE_V*", .remark = NO_REPAIR),
};

static bool reports(const scenario *s, const ptoc_chip *chip, const char *pattern)
{
    ptoc_sim_begin_call();
    ptoc_sim_add_region("input", input, sizeof input, PTOC_SIM_INPUT);
    ptoc_sim_add_region("inout", inout, sizeof inout, PTOC_SIM_INOUT);
    ptoc_sim_add_region("workspace", workspace, sizeof workspace, PTOC_SIM_WORKSPACE);
    ptoc_sim_launch(chip, "k", "s", s->cube, s->vector, NULL, 1 + s->extra_blocks);
    if (ptoc_sim_end_call() == (pattern[0] != '\0') && fnmatch(pattern, ptoc_sim_last_error(), 0) == 0)
        return true;
    printf("wanted '%s'%s, found:\n%s\n\n", s->report, pattern[0] ? "" : " to be gone", ptoc_sim_last_error());
    return false;
}

static bool passes(const scenario *s)
{
    const ptoc_chip *chip = s->remark == ONLY_ON_A5 ? &a5 : &a2;
    repaired = false;
    if (!reports(s, chip, s->report))
        return false;
    repaired = s->remark != RIGHT_ON_A5;
    return s->remark == NO_REPAIR || reports(s, s->remark == RIGHT_ON_A5 ? &a5 : chip, "");
}

PROGRAM(store_one_row)
{
    fill(row(0));
    get(inout, row(0));
}

static void test_unwritten_output(void)
{
    ptoc_sim_begin_call();
    ptoc_sim_add_region("y", inout, 257, PTOC_SIM_OUTPUT);
    EXPECT(ptoc_sim_launch(&a2, NULL, NULL, NULL, store_one_row, NULL, 1) == 0);
    EXPECT(ptoc_sim_end_call() && strstr(ptoc_sim_last_error(), "'y' is not fully written: nothing stored byte 256"));
}

/* A hand-written host function may launch again before anyone looks. */
static void test_error_outlives_launch(void)
{
    EXPECT(ptoc_sim_launch(&a2, NULL, NULL, NULL, store_one_row, NULL, 0) != 0);
    EXPECT(ptoc_sim_launch(&a2, NULL, NULL, NULL, store_one_row, NULL, 1) != 0);
    EXPECT(strstr(ptoc_sim_last_error(), "blocks, not 0") != NULL);
    EXPECT(ptoc_sim_launch(&a2, NULL, NULL, NULL, store_one_row, NULL, 1) == 0 && !ptoc_sim_last_error()[0]);
}

int main(void)
{
    ptoc_sim_control_v1(&(ptoc_sim_options){.quiet = true});
    int failures = 0;
    for (size_t i = 0; i < COUNT(scenarios); i++)
        failures += !passes(&scenarios[i]);
    test_unwritten_output();
    test_error_outlives_launch();
    return failures != 0;
}
