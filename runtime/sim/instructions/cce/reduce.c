/* Reductions within a repeat. A group of lanes of which none is active writes nothing. */
#include "runtime/sim/instructions/arithmetic.h"
#include "runtime/sim/instructions/cce/actions.h"
#include "runtime/sim/numbers.h"

#include <math.h>

static ptoc_cce_mask active_groups(ptoc_cce_mask mask, int lanes, int group)
{
    ptoc_cce_mask groups = {0};
    for (int lane = 0; lane < lanes; lane++)
        groups.words[0] |= (uint64_t)ptoc_cce_is_active(mask, lane) << lane / group;
    return groups;
}

/* One repeat, with the operation's identity in the lanes that are masked off. */
static sim_view read_padded(const sim_execution *x, sim_stream *source, int64_t repeat, sim_operation operation)
{
    sim_view values = sim_read_repeat(source, repeat);
    ptoc_cce_mask mask = sim_mask_of_repeat(sim_masked_lanes(x->call), repeat);
    float identity = operation == SIM_ADD ? -0.0F : operation == SIM_MAXIMUM ? -INFINITY : INFINITY;
    for (int lane = 0; lane < x->call->lanes; lane++)
        if (!ptoc_cce_is_active(mask, lane))
            sim_fill(sim_at(values, 0, lane), sim_real_bits(identity, values.dtype), 1);
    return values;
}

static sim_stream *open_source(sim_execution *x)
{
    sim_require_aligned(x, SIM_SRC0, PTOC_BLOCK_BYTES);
    sim_require_aligned(x, SIM_DST, sim_size(&x->operands[SIM_SRC0]));
    return sim_open_stream(x, SIM_SRC0, SIM_READ, sim_masked_lanes(x->call));
}

/* Neighbours are combined, and rounded, until each group is one value. */
static void reduce_groups(sim_execution *x, sim_operation operation, int group)
{
    const ptoc_cce_call *call = x->call;
    sim_require_same_type(x, SIM_SRC0, SIM_DST);
    sim_require(x, !call->mode, "is not modelled with a sum over all its repeats");
    sim_stream *source = open_source(x);
    sim_stream *result = sim_open_stream(x, SIM_DST, SIM_WRITE,
                                         (sim_lanes){call->repeats, active_groups(call->mask, call->lanes, group),
                                                     active_groups(call->last_mask, call->lanes, group)});
    int64_t size = sim_size(x->operands);
    sim_view odd = sim_temporary_repeat(x, call->dst.dtype);
    for (int64_t repeat = 0; repeat < call->repeats; repeat++) {
        sim_view values = read_padded(x, source, repeat, operation);
        for (int64_t pairs = call->lanes / 2; pairs >= call->lanes / group; pairs /= 2) {
            for (int64_t i = 0; i < pairs; i++) {
                sim_copy_element(sim_at(odd, 0, i), sim_at(values, 0, 2 * i + 1), size);
                sim_copy_element(sim_at(values, 0, i), sim_at(values, 0, 2 * i), size);
            }
            sim_apply(operation, values, values, odd, 1, pairs);
        }
        sim_write_repeat(result, repeat, values);
    }
}

void sim_cce_reduce_repeats(sim_execution *x, int operation)
{
    reduce_groups(x, (sim_operation)operation, x->call->lanes);
}

void sim_cce_reduce_blocks(sim_execution *x, int operation)
{
    reduce_groups(x, (sim_operation)operation, x->call->lanes / PTOC_CCE_BLOCKS_PER_REPEAT);
}

void sim_cce_reduce_pairs(sim_execution *x, int operation)
{
    reduce_groups(x, (sim_operation)operation, 2);
}

/* An index is as wide as the value beside it, and has 32 bits alone. */
void sim_cce_find_extremes(sim_execution *x, int operation)
{
    enum { VALUE_INDEX, INDEX_VALUE, ONLY_VALUE, ONLY_INDEX };
    const ptoc_cce_call *call = x->call;
    int64_t size = sim_size(&x->operands[SIM_SRC0]);
    int64_t bytes = call->mode == ONLY_VALUE ? size : call->mode == ONLY_INDEX ? (int64_t)sizeof(uint32_t) : 2 * size;
    sim_stream *source = open_source(x);
    sim_view result =
        sim_access_runs(x, SIM_DST, SIM_WRITE, (sim_footprint){0, bytes, call->repeats, call->dst.repeat_stride});
    sim_view found = sim_temporary_repeat(x, call->src0.dtype);
    for (int64_t repeat = 0; repeat < call->repeats; repeat++) {
        sim_view values = read_padded(x, source, repeat, (sim_operation)operation);
        int64_t best = sim_find_extreme_in_row(values, call->lanes, operation == SIM_MAXIMUM ? 1 : -1);
        sim_fill(found, 0, 2);
        if (call->mode != ONLY_VALUE)
            sim_fill(sim_at(found, 0, call->mode == VALUE_INDEX), (uint64_t)best, 1);
        if (call->mode != ONLY_INDEX)
            sim_copy_element(sim_at(found, 0, call->mode == INDEX_VALUE), sim_at(values, 0, best), size);
        sim_mark(found, bytes, sim_any_undefined(values.undefined, PTOC_REPEAT_BYTES));
        sim_copy(sim_at(result, repeat, 0), found, bytes);
    }
}
