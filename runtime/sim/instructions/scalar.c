/* The scalar unit's loads and stores through pointers into UB. */
#include "runtime/sim/core/execution.h"

/* The cycle model takes an integer that is read for one that may steer the program. */
static void tell_observer(const sim_thread *thread, const ptoc_sim_site *site, bool is_store, bool may_steer)
{
    const ptoc_isa_operand operands[] = {{PTOC_ISA_TILE, .dtype = may_steer ? PTOC_I32 : PTOC_F32},
                                         {.kind = PTOC_ISA_INTEGER},
                                         {.kind = PTOC_ISA_INTEGER}};
    ptoc_instruction access = {is_store ? PTOC_SET_VALUE : PTOC_GET_VALUE, .count = 2 + is_store, .operands = operands};
    const ptoc_sim_observer *observer = thread->options.observer;
    observer->event(observer->context, &(ptoc_sim_event){PTOC_SIM_INSTRUCTION, thread->core->index, site, PTOC_PIPE_S,
                                                         .instruction = access});
}

void ptoc_sim_scalar_access_ub(const ptoc_sim_site *site, int64_t offset, int64_t bytes, bool is_store,
                               bool is_from_library)
{
    const sim_thread *thread = sim_this_thread();
    if (thread->options.observer)
        tell_observer(thread, site, is_store, !is_from_library);
    if (thread->options.without_values)
        return;
    const ptoc_isa_operand ub = {PTOC_ISA_TILE, PTOC_U8, .memory = PTOC_UB};
    sim_execution x = {thread->core, site, is_store ? "a scalar store" : "a scalar load", PTOC_PIPE_S, .operands = &ub};
    sim_view view = sim_access_tile(&x, 0, is_store ? SIM_WRITE : SIM_READ, (sim_footprint){offset, bytes, 1, 0});
    /* A library also moves elements that its caller never uses. */
    if (is_store)
        sim_mark(view, bytes, false);
    else if (!is_from_library && memchr(view.undefined, SIM_UNDEFINED, (size_t)bytes))
        sim_report_uninitialised(&x, "reads uninitialised data at byte %" PRId64 " of UB", offset);
    sim_commit_accesses(&x);
}
