/* Keeps the buffers of loops on chip, where they can be and while they leave room for the tasks' tiles. */
#include "passes/analysis/placement.h"
#include "passes/loop/blocking.h"
#include "passes/loop/reads.h"
#include "passes/passes.h"

enum { MAX_DIRECT_PERCENT = 55 }; /* of UB, and of L1 */

static const int64_t switches[] = {0, 1};

static void place_on_direct_paths(const loop_facts *facts, ptoc_schedule *schedule, const ptoc_task *loop)
{
    int64_t taken[PTOC_MEMORY_COUNT] = {0};
    direct_path_list paths = possible_direct_paths(facts, loop);
    ptoc_foreach (path, &paths) {
        const char *name = path->cube_task->name;
        matmul p = matmul_of(path->cube_task);
        ptoc_blocking b =
            choose_blocking(&(blocking_request){facts, schedule, name, &p, facts->chip->memory_bytes[PTOC_L1], true});
        ptoc_memory memory = path->is_result ? PTOC_UB : PTOC_L1;
        int64_t bytes = direct_bytes(path, &b),
                room = ptoc_usable_bytes(facts->chip, memory) * MAX_DIRECT_PERCENT / 100;
        const char *knob = path->is_result ? "direct_result" : path->is_left ? "direct_left" : "direct_right";
        if (taken[memory] + bytes > room || (path->is_result && 2 * path->share->max > b.rows) ||
            !ptoc_choose(facts->context, schedule, name, knob, 1, PTOC_COUNT(switches), switches))
            continue;
        taken[memory] += bytes;
        path->m.first.buffer->placement = path->is_result ? PTOC_IN_UB_FROM_CUBE : PTOC_IN_L1;
    }
}

/* Small buffers go first: a transfer's latency is saved whatever its size. */
static void place_in_ub(const loop_facts *facts, ptoc_schedule *schedule, const ptoc_task *loop)
{
    int64_t room = resident_bytes(facts->chip);
    residence_list residences = possible_residences(facts, loop);
    if (!residences.count || residences.items[0].bytes > room ||
        !ptoc_choose(facts->context, schedule, loop->name, "resident", 1, PTOC_COUNT(switches), switches))
        return;
    ptoc_foreach (each, &residences) {
        room -= each->bytes;
        if (room >= 0)
            each->in->placement = PTOC_IN_UB;
    }
}

typedef struct {
    loop_facts facts;
    ptoc_schedule *schedule;
} placer;

static void place_buffers(ptoc_task *loop, void *user)
{
    const placer *p = user;
    if (loop->kind != PTOC_TASK_LOOP || loop->is_placed)
        return;
    loop->is_placed = true;
    if (loop->is_lockstep)
        return;
    place_on_direct_paths(&p->facts, p->schedule, loop);
    place_in_ub(&p->facts, p->schedule, loop);
}

static bool run(ptoc_module *module, const ptoc_options *options)
{
    placer p = {facts_of_loops(module, options->chip), options->schedule};
    ptoc_walk_launches(&module->loops->tasks, place_buffers, &p);
    count_reads(module, options->single_launch);
    return true;
}

const ptoc_pass ptoc_pass_place = {
    .name = "place",
    .summary = "Keep the buffers of loops in UB or L1, and find the inputs that need not pass through L2",
    .level = PTOC_LEVEL_LOOP,
    .run = run,
};
