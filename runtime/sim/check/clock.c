#include "runtime/sim/check/clock.h"

#include "runtime/sim/support.h"

static inline void join_epochs(sim_epochs *restrict epochs, const sim_epochs *restrict other)
{
    for (size_t i = 0; i < sizeof epochs->of / sizeof *epochs->of; i++)
        epochs->of[i] = epochs->of[i] > other->of[i] ? epochs->of[i] : other->of[i];
}

SIM_VECTORISED static void join_cores(sim_epochs *restrict epochs, const sim_epochs *restrict other, int cores)
{
    for (int core = 0; core < cores; core++)
        join_epochs(&epochs[core], &other[core]);
}

static sim_epochs *others(sim_clock *clock, sim_scope scope)
{
    if (!clock->others)
        clock->others = sim_allocate((size_t)scope.cores * sizeof *clock->others);
    return clock->others;
}

void sim_join(sim_clock *clock, const sim_clock *other, sim_scope scope)
{
    join_epochs(&clock->own, &other->own);
    if (other->others)
        join_cores(others(clock, scope), other->others, scope.cores);
}

void sim_export_clock(sim_clock *clock, int from_core, sim_scope scope)
{
    join_epochs(&others(clock, scope)[from_core - scope.first_core], &clock->own);
    clock->own = (sim_epochs){0};
}

void sim_import_clock(sim_clock *clock, const sim_clock *exported, int to_core, sim_scope scope)
{
    sim_join(clock, exported, scope);
    join_epochs(&clock->own, &exported->others[to_core - scope.first_core]);
}
