/* Which resource bounds a stage, and what might relieve it. */
#include "tools/lib/bench/bench.h"

#include <math.h>

/* A pipe that moves data counts as busy while it waits for memory, and keeps ahead of the unit that it feeds. So a
 * resource earlier in `bound_kind` is the bound if it is nearly as busy as the busiest. */
static const double nearly = 0.85;
/* Below this share of the time, no one resource is the bound. */
static const double saturated = 0.6;

const char *bound_name(bound_kind bound)
{
    static const char *const names[BOUND_COUNT] = {"cube",  "vector", "memory", "l2",     "load",
                                                   "store", "l1",     "scalar", "launch", "latency"};
    return names[bound];
}

static double time_in(const ptoc_stage_time *stage, const double busy[][PTOC_PIPE_COUNT], bound_kind resource)
{
    const double *cube = busy[PTOC_CUBE_CORE], *vector = busy[PTOC_VECTOR_CORE];
    const double times[BOUND_COUNT] = {
        [BOUND_CUBE] = cube[PTOC_PIPE_M],
        [BOUND_VECTOR] = vector[PTOC_PIPE_V],
        [BOUND_MEMORY] = stage->hbm_us,
        [BOUND_L2] = fmax(stage->l2_read_us, stage->l2_write_us),
        [BOUND_LOAD] = fmax(cube[PTOC_PIPE_MTE2], vector[PTOC_PIPE_MTE2]),
        [BOUND_STORE] = fmax(cube[PTOC_PIPE_FIX], vector[PTOC_PIPE_MTE3]),
        [BOUND_L1] = cube[PTOC_PIPE_MTE1],
        [BOUND_SCALAR] = fmax(cube[PTOC_PIPE_S], vector[PTOC_PIPE_S]),
    };
    return times[resource];
}

static bound_kind busiest_resource(const ptoc_stage_time *stage)
{
    double most = 0;
    for (bound_kind resource = 0; resource < BOUND_LAUNCH; resource++)
        most = fmax(most, time_in(stage, stage->busiest_us, resource));
    bound_kind first = 0;
    while (time_in(stage, stage->busiest_us, first) < nearly * most)
        first++;
    return first;
}

bound_kind bound_of_stage(const ptoc_stage_time *stage)
{
    const double running_us = stage->time_us - stage->launch_us - stage->start_us;
    if (2 * running_us <= stage->time_us)
        return BOUND_LAUNCH;
    const bound_kind resource = busiest_resource(stage);
    return time_in(stage, stage->busiest_us, resource) >= saturated * running_us ? resource : BOUND_LATENCY;
}

/* A device shows only a time, so this is the roofline's larger part. */
static bound_kind bound_of_roofline(const point_time *time)
{
    const double launch_us = roofline_us(time->chip, 0, 0);
    if (time->roofline_us <= 2 * launch_us)
        return BOUND_LAUNCH;
    return roofline_us(time->chip, time->needed_bytes, 0) < time->roofline_us ? BOUND_CUBE : BOUND_MEMORY;
}

bound_kind bound_of_point(const point_time *time)
{
    if (time->is_measured)
        return bound_of_roofline(time);
    double spent[BOUND_COUNT] = {0};
    ptoc_foreach (stage, &time->stages)
        spent[bound_of_stage(stage)] += stage->time_us;
    bound_kind most = 0;
    for (bound_kind bound = 0; bound < BOUND_COUNT; bound++)
        most = spent[bound] > spent[most] ? bound : most;
    return most;
}

static const char *memory_advice(ptoc_context *context, const ptoc_stage_time *stage)
{
    const double fetched = (double)(stage->missed_bytes + stage->uncached_bytes);
    if (fetched > 1.25 * (double)stage->boundary_bytes)
        return ptoc_format(context,
                           "HBM delivers %.1f times the stage's own data: visit tiles in an order that keeps operands "
                           "in L2, or fuse away a large temporary",
                           fetched / fmax(1, (double)stage->boundary_bytes));
    if (stage->missed_bytes > stage->uncached_bytes)
        return "reads that fill L2 are slower than reads past it, which suit a large input that is read once; else "
               "move fewer bytes, by narrower types or fusion";
    return "move fewer bytes, by narrower types or fusion, and move them in long rows";
}

static const char *cube_advice(ptoc_context *context, const ptoc_stage_time *stage)
{
    const double useful = stage->cube_peak_us / stage->busy_us[PTOC_CUBE_CORE][PTOC_PIPE_M];
    if (useful < nearly)
        return ptoc_format(context,
                           "only %.0f%% of the cube's busy time is products: use larger tiles, in multiples of 16",
                           100 * useful);
    return "the cube's own rate is the limit: only fewer products or narrower operands will help";
}

static const char *advice_on(ptoc_context *context, const ptoc_stage_time *stage, bound_kind bound)
{
    static const char *const fixed[BOUND_COUNT] = {
        [BOUND_VECTOR] = "make fewer passes over UB, starting with the dearest lines; wider tiles spread each barrier "
                         "over more work",
        [BOUND_L2] = "the same data is moved many times: larger tiles reuse more of it on the chip",
        [BOUND_LOAD] =
            "each core waits for its own loads: load each operand fewer times, in fewer and larger transfers",
        [BOUND_STORE] = "each core waits for its own stores: store a narrower type, in fewer and larger transfers",
        [BOUND_L1] = "L0 is refilled too often: use larger and squarer L0 tiles",
        [BOUND_SCALAR] = "the scalar unit cannot issue fast enough: use larger tiles, and no instruction that loops "
                         "over rows or elements",
        [BOUND_LAUNCH] = "there is too little work for a launch: fuse stages (--fuse), make one launch (--compose "
                         "single), or batch calls",
        [BOUND_LATENCY] = "no unit is busy for most of the time, so they wait for each other: use more buffers, or "
                          "more and smaller tiles",
    };
    if (bound == BOUND_CUBE)
        return cube_advice(context, stage);
    return bound == BOUND_MEMORY ? memory_advice(context, stage) : fixed[bound];
}

advice_list advise(ptoc_context *context, const ptoc_stage_time *stage)
{
    const bound_kind bound = bound_of_stage(stage), resource = busiest_resource(stage);
    advice_list advice = {0};
    ptoc_push(context, &advice, advice_on(context, stage, bound));
    const double average = time_in(stage, stage->busy_us, resource), most = time_in(stage, stage->busiest_us, resource);
    if (bound != BOUND_LAUNCH && average < nearly * most)
        ptoc_push(context, &advice,
                  ptoc_format(
                      context,
                      "the busiest core has %.1f times the average work: use smaller tiles, or split the reduced axis",
                      most / average));
    return advice;
}
