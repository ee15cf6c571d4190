/* Divides UB or L1 among the tasks of a loop.
 *
 * Those of an innermost loop lie side by side, so that one can load while another computes. Those further out run
 * seldom, and take turns with them. So do nests that wait for the cube in between, and gain more from large tiles. */
#include "passes/lower/handover.h"
#include "passes/lower/nest.h"

#include <math.h>

/* More nests than this take turns in a memory, since their shares of it would be too small. */
enum { MOST_SIDE_BY_SIDE = 6, EVEN_PERCENT = 15, TIGHTEST_SQUEEZE = 4 };
enum { LEAST_SHARE_BYTES = 9 << 10, TEMPORARY_BYTES = 16 << 10 };

static double frequency_in_loop(const task *job)
{
    const double turns_of_sweep = 16;
    return job->runs == WITHIN_SWEEP ? 1 : 1 / turns_of_sweep;
}

/* A nest's overhead falls with its tile, so its share of a memory grows with its work, if more slowly. */
static double weight_of(const task *job)
{
    return job->nest ? pow(job->nest->cost * frequency_in_loop(job), 0.75) : 1;
}

static team *shares_by_weight(tiler *t, const task *loop, engine which)
{
    int count = 0, regular = 0;
    double total_weight = 0;
    ptoc_foreach (each, &loop->body) {
        count += runs_on(*each, which);
        regular += runs_on(*each, which) && (*each)->runs == WITHIN_SWEEP;
        total_weight += runs_on(*each, which) ? weight_of(*each) : 0;
    }
    team group = whole_launch(t, which == CUBE);
    group.is_group = true;
    group.index = which == CUBE ? tiler_int(t, 0) : ptoc_of(t->context, t->module->program->sibling);
    group.count = tiler_int(t, which == CUBE ? 1 : t->chip->vectors_per_group);
    group.is_side_by_side = count && is_flat(loop) &&
                            (which == CUBE ? regular <= MOST_SIDE_BY_SIDE / 2
                                           : regular <= MOST_SIDE_BY_SIDE && !recurs_through_cube(t, loop->op));

    team *teams = ptoc_new_array(t->context, team, loop->body.count);
    for (int i = 0; i < loop->body.count; i++) {
        teams[i] = group;
        if (!group.is_side_by_side)
            continue;
        double percent =
            EVEN_PERCENT / (double)count + (100 - EVEN_PERCENT) * weight_of(loop->body.items[i]) / total_weight;
        int64_t *bytes = &teams[i].memory_bytes[which == CUBE ? PTOC_L1 : PTOC_UB];
        *bytes = (int64_t)((double)*bytes * percent / 100);
    }
    return teams;
}

typedef struct {
    team *teams;
    double overhead;    /* about the instructions of a turn */
    bool has_room_left; /* the heaviest nest is a single tile */
} division;

static double overhead_of(const task *job, nest_fit fit)
{
    return frequency_in_loop(job) * fit.tiles * job->nest->nodes.count * (fit.is_cramped ? 2 : 1);
}

/* The other nests get their shares over `squeeze`. The heaviest gets all that they do not hold, since their temporaries
 * can lie where its own do. */
static division favouring(tiler *t, const task *loop, int heaviest, int squeeze)
{
    division d = {shares_by_weight(t, loop, VECTORS)};
    team *favoured = &d.teams[heaviest];
    for (int i = 0; i < loop->body.count; i++) {
        const task *job = loop->body.items[i];
        if (i == heaviest || !job->nest)
            continue;
        int64_t *bytes = &d.teams[i].memory_bytes[PTOC_UB], share = *bytes;
        *bytes = most(share / squeeze, LEAST_SHARE_BYTES);
        d.teams[i].borrowed_bytes = TEMPORARY_BYTES;
        nest_fit fit = try_fit(t, job, &d.teams[i]);
        if (fit.is_cramped && *bytes / 2 < LEAST_SHARE_BYTES) {
            *bytes = (int64_t)2 * LEAST_SHARE_BYTES;
            fit = try_fit(t, job, &d.teams[i]);
        }
        favoured->memory_bytes[PTOC_UB] += share - least(fit.footprint.held, *bytes);
        favoured->lent_bytes = most(favoured->lent_bytes, fit.footprint.bytes - fit.footprint.held);
        d.overhead += overhead_of(job, fit);
    }
    nest_fit fit = try_fit(t, loop->body.items[heaviest], favoured);
    d.overhead += overhead_of(loop->body.items[heaviest], fit);
    d.has_room_left = fit.tiles <= 1;
    return d;
}

team *teams_of(tiler *t, const task *loop, engine which)
{
    task *const *tasks = loop->body.items;
    int heaviest = -1, nests = 0;
    for (int i = 0; i < loop->body.count && which == VECTORS; i++) {
        nests += tasks[i]->nest != NULL;
        if (tasks[i]->nest && (heaviest < 0 || weight_of(tasks[i]) > weight_of(tasks[heaviest])))
            heaviest = i;
    }
    team *by_weight = shares_by_weight(t, loop, which);
    if (nests < 2 || !by_weight[heaviest].is_side_by_side)
        return by_weight;
    division best = favouring(t, loop, heaviest, 1);
    for (int squeeze = 2; squeeze <= TIGHTEST_SQUEEZE && !best.has_room_left; squeeze *= 2) {
        division tighter = favouring(t, loop, heaviest, squeeze);
        best = tighter.overhead < best.overhead ? tighter : best;
    }
    return best.teams;
}
