/* Comparisons and selections, and the 128-bit mask register that may lie between them. */
#include "runtime/sim/instructions/arithmetic.h"
#include "runtime/sim/instructions/cce/actions.h"

#include <limits.h>

static sim_view mask_register(const sim_execution *x, ptoc_dtype dtype)
{
    return (sim_view){x->core->mask_register.data, x->core->mask_register.undefined, 0, dtype};
}

/* A comparison into UB takes whole repeats, whatever the mask. A library rounds its tile up to them, so of its last
 * repeat only the first lane is known to be wanted, and what else lies there is read unchecked. */
static sim_stream *open_compared(sim_execution *x, int operand)
{
    const ptoc_cce_call *call = x->call;
    if (sim_cce_operand(x, operand)->memory == PTOC_CCE_ABSENT)
        return NULL;
    sim_require_aligned(x, operand, PTOC_BLOCK_BYTES);
    if (call->dst.memory == PTOC_CCE_ABSENT)
        return sim_open_stream(x, operand, SIM_READ, sim_masked_lanes(call));
    sim_lanes lanes = sim_first_lanes(call, call->lanes), wanted = lanes;
    if (call->origin == PTOC_CCE_FROM_KERNEL)
        return sim_open_stream(x, operand, SIM_READ, lanes);
    wanted.last_mask = ptoc_cce_first_lanes(1);
    sim_open_stream(x, operand, SIM_READ, wanted);
    return sim_open_stream(x, operand, SIM_PEEK, lanes);
}

void sim_cce_compare(sim_execution *x, int comparison)
{
    const ptoc_cce_call *call = x->call;
    sim_stream *a = open_compared(x, SIM_SRC0), *b = open_compared(x, SIM_SRC1), *result = NULL;
    sim_view scalar = sim_uniform(x, call->src0.dtype, call->scalar, call->lanes), bits = mask_register(x, PTOC_U8);
    if (b)
        sim_require_same_type(x, SIM_SRC1, SIM_SRC0);
    if (call->dst.memory != PTOC_CCE_ABSENT) {
        sim_require_aligned(x, SIM_DST, call->lanes / CHAR_BIT);
        result = sim_open_stream(x, SIM_DST, SIM_WRITE, sim_first_lanes(call, call->lanes));
        bits = sim_temporary_repeat(x, PTOC_U8);
    }
    for (int64_t repeat = 0; repeat < call->repeats; repeat++) {
        sim_compare_row(x, bits, sim_read_repeat(a, repeat), b ? sim_read_repeat(b, repeat) : scalar, call->lanes,
                        (ptoc_comparison)comparison);
        if (result)
            sim_write_repeat(result, repeat, bits);
    }
}

/* The bits of all repeats, in order. They are the second source, or lie at the address in the mask register. */
static sim_view read_bits(sim_execution *x, bool at_register)
{
    const ptoc_cce_call *call = x->call;
    int last_lanes = call->lanes;
    while (last_lanes > 1 && !ptoc_cce_is_active(call->last_mask, last_lanes - 1))
        last_lanes--;
    sim_footprint bits = {0, sim_divide_up((call->repeats - 1) * call->lanes + last_lanes, CHAR_BIT), 1, 0};
    if (at_register) {
        uint32_t address = 0;
        sim_require(x, !sim_any_undefined(x->core->mask_register.undefined, sizeof address),
                    "needs set_cmpmask to give it the address of its mask");
        memcpy(&address, x->core->mask_register.data, sizeof address);
        bits.start = (int64_t)address - (int64_t)call->src1.address;
    }
    sim_view view = sim_access_runs(x, SIM_SRC1, SIM_READ, bits);
    view.pitch = call->lanes / CHAR_BIT;
    return view;
}

/* A set bit chooses the first source. */
void sim_cce_select(sim_execution *x, int variant)
{
    enum { BITS_IN_REGISTER, SCALAR_IN_REGISTER, ADDRESS_IN_REGISTER };
    (void)variant;
    const ptoc_cce_call *call = x->call;
    sim_require(x, call->mode <= ADDRESS_IN_REGISTER, "has no mode %" PRId64, call->mode);
    sim_require_same_type(x, SIM_SRC0, SIM_DST);
    for (int operand = SIM_DST; operand <= SIM_SRC1; operand++)
        sim_require_aligned(x, operand, PTOC_BLOCK_BYTES);

    sim_lanes lanes = sim_masked_lanes(call);
    sim_view in_register = mask_register(x, call->dst.dtype), scalar = sim_temporary_repeat(x, call->dst.dtype);
    sim_view bits = call->mode == BITS_IN_REGISTER ? in_register : read_bits(x, call->mode == ADDRESS_IN_REGISTER);
    sim_stream *a = sim_open_stream(x, SIM_SRC0, SIM_READ, lanes);
    sim_stream *b = call->mode == SCALAR_IN_REGISTER ? NULL : sim_open_stream(x, SIM_SRC1, SIM_READ, lanes);
    sim_stream *result = sim_open_stream(x, SIM_DST, SIM_WRITE, lanes);
    for (int lane = 0; !b && lane < call->lanes; lane++)
        sim_copy_element(sim_at(scalar, 0, lane), in_register, sim_size(x->operands));
    for (int64_t repeat = 0; repeat < call->repeats; repeat++) {
        sim_view chosen = sim_read_repeat(a, repeat);
        sim_select_row(x, chosen, sim_at(bits, repeat, 0), chosen, b ? sim_read_repeat(b, repeat) : scalar,
                       call->lanes);
        sim_write_repeat(result, repeat, chosen);
    }
}

void sim_cce_move_mask_register(sim_execution *x, int variant)
{
    (void)variant;
    bool loads = x->call->dst.memory == PTOC_CCE_ABSENT;
    int64_t bytes = sizeof x->core->mask_register.data;
    sim_view in_register = mask_register(x, PTOC_U8);
    sim_view in_ub =
        sim_access_runs(x, loads ? SIM_SRC0 : SIM_DST, loads ? SIM_READ : SIM_WRITE, (sim_footprint){0, bytes, 1, 0});
    sim_copy(loads ? in_register : in_ub, loads ? in_ub : in_register, bytes);
}
