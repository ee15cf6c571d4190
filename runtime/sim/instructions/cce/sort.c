/* vbitsort and vmrgsort4. */
#include "runtime/sim/instructions/sort.h"
#include "runtime/sim/instructions/cce/actions.h"

void sim_cce_sort(sim_execution *x, int variant)
{
    (void)variant;
    int64_t count = x->call->repeats * SIM_SORTED_RUN;
    for (int operand = SIM_DST; operand <= SIM_SRC1; operand++)
        sim_require_aligned(x, operand, PTOC_BLOCK_BYTES);
    sim_require(x, x->call->src1.element_bits == 32, "needs indices of 32 bits");
    sim_view values =
        sim_access_runs(x, SIM_SRC0, SIM_READ, (sim_footprint){0, count * sim_size(&x->operands[SIM_SRC0]), 1, 0});
    sim_view indices =
        sim_access_runs(x, SIM_SRC1, SIM_READ, (sim_footprint){0, count * (int64_t)sizeof(uint32_t), 1, 0});
    sim_view records = sim_access_runs(x, SIM_DST, SIM_WRITE, (sim_footprint){0, count * SIM_RECORD_BYTES, 1, 0});
    for (int64_t i = 0; i < count; i += SIM_SORTED_RUN)
        sim_sort_run(sim_at_byte(records, i * SIM_RECORD_BYTES), sim_at(values, 0, i), sim_at(indices, 0, i),
                     SIM_SORTED_RUN);
}

/* Each further repeat finds its lists, and puts its result, as far on as all the lists are long. */
void sim_cce_merge(sim_execution *x, int variant)
{
    (void)variant;
    const ptoc_cce_call *call = x->call;
    int64_t total = 0;
    for (int i = 0; i < PTOC_CCE_LISTS; i++)
        total += call->merge.lengths[i] * SIM_RECORD_BYTES;
    sim_require_aligned(x, SIM_DST, PTOC_BLOCK_BYTES);
    sim_view merged = sim_temporary_matrix(x, PTOC_U8, 1, total);
    for (int64_t repeat = 0; total && repeat < call->repeats; repeat++) {
        sim_sorted_list lists[PTOC_CCE_LISTS] = {0};
        for (int i = 0; i < PTOC_CCE_LISTS; i++) {
            sim_footprint list = {(uint32_t)call->merge.addresses[i] + repeat * total,
                                  call->merge.lengths[i] * SIM_RECORD_BYTES, 1, 0};
            if (!list.bytes)
                continue;
            sim_require(x, list.start % SIM_RECORD_BYTES == 0, "is misaligned: list %d lies within a record", i);
            lists[i] = (sim_sorted_list){sim_access_runs(x, SIM_SRC0, SIM_READ, list), call->merge.lengths[i], 0};
            lists[i].records.dtype = call->dst.dtype;
        }
        int64_t bytes = sim_merge_lists(merged, lists, PTOC_CCE_LISTS, call->mode);
        sim_copy(sim_access_runs(x, SIM_DST, SIM_WRITE, (sim_footprint){repeat * total, bytes, 1, 0}), merged, bytes);
        x->core->registers[PTOC_CCE_MERGED_COUNTS] = call->mode ? sim_taken_counts(lists, PTOC_CCE_LISTS) : 0;
    }
}
