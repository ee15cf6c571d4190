/* Divides UB among the tasks of a loop.
 *
 * Those of an innermost loop lie side by side, so that one can load while another computes. Those further out run
 * seldom, and use it one after another. So do nests that wait for the cube in between, and gain more from large tiles.
 */
#include "passes/analysis/cost/cost.h"
#include "passes/analysis/cost/tiles.h"

#include <math.h>
#include <string.h>

enum { EVEN_PERCENT = 15, TIGHTEST_SQUEEZE = 4 };
enum { MIN_SHARE_BYTES = 9 << 10, TEMPORARY_BYTES = 16 << 10 };

static double frequency_in_loop(const ptoc_task *task)
{
    const double inner_iterations = 16;
    return task->section == PTOC_BODY ? 1 : 1 / inner_iterations;
}

/* A nest's overhead falls with its tile, so its share of UB grows with its work, if more slowly. */
static double weight_of(const loop_facts *facts, const ptoc_task *task)
{
    const ptoc_nest *n = vector_nest_of(task);
    if (!runs_on(task, VECTORS))
        return 0;
    return n ? pow(cycles_as_laid_out(facts, n) * frequency_in_loop(task), 0.75) : 1;
}

typedef struct {
    ptoc_context *context;
    sizer_maker *make_sizer;
    void *user;
} divider;

static nest_fit fit_of(const divider *d, const ptoc_task *task, const team *cores)
{
    sizer s = d->make_sizer(task, cores, d->user);
    return try_fit(&s);
}

typedef struct {
    team *teams;
    double overhead;    /* about the instructions of an iteration */
    bool has_room_left; /* the heaviest nest is a single tile */
} division;

static double overhead_of(const ptoc_task *task, nest_fit fit)
{
    return frequency_in_loop(task) * fit.tiles * task->nest->nodes.count * (fit.is_cramped ? 2 : 1);
}

/* The other nests get their shares over `squeeze`. The heaviest gets all that they do not hold, since their temporaries
 * can lie where its own do. */
static division favouring(const divider *t, const ptoc_task *loop, const team *by_weight, int heaviest, int squeeze)
{
    division d = {ptoc_new_array(t->context, team, loop->body.count)};
    memcpy(d.teams, by_weight, (size_t)loop->body.count * sizeof *by_weight);
    team *favoured = &d.teams[heaviest];
    for (int i = 0; i < loop->body.count; i++) {
        const ptoc_task *task = loop->body.items[i];
        if (i == heaviest || !vector_nest_of(task))
            continue;
        int64_t *bytes = &d.teams[i].memory_bytes[PTOC_UB], share = *bytes;
        *bytes = max64(share / squeeze, MIN_SHARE_BYTES);
        d.teams[i].borrowed_bytes = TEMPORARY_BYTES;
        nest_fit fit = fit_of(t, task, &d.teams[i]);
        if (fit.is_cramped && *bytes / 2 < MIN_SHARE_BYTES) {
            *bytes = (int64_t)2 * MIN_SHARE_BYTES;
            fit = fit_of(t, task, &d.teams[i]);
        }
        favoured->memory_bytes[PTOC_UB] += share - min64(fit.footprint.held, *bytes);
        favoured->lent_bytes = max64(favoured->lent_bytes, fit.footprint.bytes - fit.footprint.held);
        d.overhead += overhead_of(task, fit);
    }
    nest_fit fit = fit_of(t, loop->body.items[heaviest], favoured);
    d.overhead += overhead_of(loop->body.items[heaviest], fit);
    d.has_room_left = fit.tiles <= 1;
    return d;
}

team *divide_ub(const loop_facts *facts, const ptoc_task *loop, team group, sizer_maker *make_sizer, void *user)
{
    const divider *t = &(divider){facts->context, make_sizer, user};
    ptoc_task *const *tasks = loop->body.items;
    team *teams = ptoc_new_array(t->context, team, loop->body.count);
    for (int i = 0; i < loop->body.count; i++)
        teams[i] = group;
    if (!are_nests_side_by_side(t->context, loop))
        return teams;

    double *weights = ptoc_new_array(t->context, double, loop->body.count), total_weight = 0;
    int count = 0, nests = 0, heaviest = -1;
    for (int i = 0; i < loop->body.count; i++) {
        total_weight += weights[i] = weight_of(facts, tasks[i]);
        count += runs_on(tasks[i], VECTORS);
        nests += tasks[i]->kind == PTOC_TASK_VECTOR;
        if (tasks[i]->kind == PTOC_TASK_VECTOR && (heaviest < 0 || weights[i] > weights[heaviest]))
            heaviest = i;
    }
    for (int i = 0; i < loop->body.count; i++) {
        double percent = EVEN_PERCENT / (double)count + (100 - EVEN_PERCENT) * weights[i] / total_weight;
        teams[i].is_side_by_side = true;
        teams[i].memory_bytes[PTOC_UB] = (int64_t)((double)teams[i].memory_bytes[PTOC_UB] * percent / 100);
    }
    if (nests < 2)
        return teams;
    division best = favouring(t, loop, teams, heaviest, 1);
    for (int squeeze = 2; squeeze <= TIGHTEST_SQUEEZE && !best.has_room_left; squeeze *= 2) {
        division tighter = favouring(t, loop, teams, heaviest, squeeze);
        best = tighter.overhead < best.overhead ? tighter : best;
    }
    return best.teams;
}
