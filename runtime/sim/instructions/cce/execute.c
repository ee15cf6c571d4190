/* Runs a decoded intrinsic's action. */
#include "runtime/sim/instructions/arithmetic.h"
#include "runtime/sim/instructions/cce/actions.h"

static const struct {
    sim_action action;
    int variant;
} rows[] = {
#define PTOC_INTRINSIC(name, format, types, result, action, variant, cost) {SIM_ACTION_##action, variant},
#include "runtime/sim/cce/intrinsics.def"
#undef PTOC_INTRINSIC
};

static void (*const actions[])(sim_execution *x, int variant) = {
#define LIST_ACTION(action, function) function,
    SIM_ACTIONS(LIST_ACTION)};

/* As the checks of memory know operands. */
static ptoc_isa_operand plain_operand(const ptoc_cce_operand *operand)
{
    bool is_on_chip = operand->memory < PTOC_MEMORY_COUNT;
    return (ptoc_isa_operand){operand->memory == PTOC_CCE_GM ? PTOC_ISA_GLOBAL : PTOC_ISA_TILE, operand->dtype,
                              .memory = is_on_chip ? (ptoc_memory)operand->memory : PTOC_UB,
                              .address = operand->address};
}

void sim_execute_intrinsic(sim_core *core, const ptoc_sim_event *event)
{
    const ptoc_cce_call *call = event->intrinsic;
    const ptoc_isa_operand operands[] = {plain_operand(&call->dst), plain_operand(&call->src0),
                                         plain_operand(&call->src1)};
    const ptoc_modifiers modifiers = {0};
    sim_execution x = {core,
                       event->site,
                       ptoc_cce_name(call->intrinsic),
                       call->pipe,
                       PTOC_ARCH_A2A3,
                       .call = call,
                       .modifiers = &modifiers,
                       .count = 3,
                       .operands = operands};
    if (call->origin != PTOC_CCE_NEXT_FROM_LIBRARY)
        core->pipes[call->pipe].library_call_began = core->launch->sequence + 1;
    if (call->repeats && call->matrices)
        actions[rows[call->intrinsic].action](&x, rows[call->intrinsic].variant);
    sim_commit_accesses(&x);
    if (x.keeps_order)
        sim_complete_pipe(core, x.pipe);
}
