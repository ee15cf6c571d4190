/* Divides UB or L1 among the tasks of a loop.
 *
 * Those of an innermost loop lie side by side, so that one can load while another computes. Those further out run
 * seldom, and take turns with them. So do nests that wait for the cube in between, and gain more from large tiles. */
#include "passes/tile/handover.h"
#include "passes/tile/nest.h"

#include <math.h>

/* More nests than this take turns in a memory, since their shares of it would be too small. */
enum { MOST_SIDE_BY_SIDE = 6, EVEN_PERCENT = 15, TIGHTEST_SQUEEZE = 4 };
enum { LEAST_SHARE_BYTES = 9 << 10, TEMPORARY_BYTES = 16 << 10 };

/* A nest's overhead falls with its tile, so its share of a memory grows with its work, if more slowly. */
static double weight_of(const task *job)
{
    const double turns_of_sweep = 16;
    return job->nest ? pow(job->nest->cost / (job->runs == WITHIN_SWEEP ? 1 : turns_of_sweep), 0.75) : 1;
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

/* The other nests get their shares over `squeeze`. The heaviest gets all that they do not hold, since their temporaries
 * can lie where its own do. */
static team *favouring(tiler *t, const task *loop, int heaviest, int squeeze)
{
    team *teams = shares_by_weight(t, loop, VECTORS), *favoured = &teams[heaviest];
    for (int i = 0; i < loop->body.count && favoured->is_side_by_side; i++) {
        if (i == heaviest || !loop->body.items[i]->nest)
            continue;
        int64_t share = teams[i].memory_bytes[PTOC_UB];
        int64_t *bytes = &teams[i].memory_bytes[PTOC_UB];
        *bytes = most(share / squeeze, LEAST_SHARE_BYTES);
        teams[i].borrowed_bytes = TEMPORARY_BYTES;
        if (*bytes < 2 * LEAST_SHARE_BYTES && is_cramped(t, loop->body.items[i], &teams[i]))
            *bytes = 2 * LEAST_SHARE_BYTES;
        ptoc_footprint taken = nest_footprint(t, loop->body.items[i], &teams[i]);
        favoured->memory_bytes[PTOC_UB] += share - least(taken.held, *bytes);
        favoured->lent_bytes = most(favoured->lent_bytes, taken.bytes - taken.held);
    }
    return teams;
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
    if (nests < 2)
        return shares_by_weight(t, loop, which);
    team *usual = favouring(t, loop, heaviest, 1);
    if (!usual[heaviest].is_side_by_side || !is_cramped(t, tasks[heaviest], &usual[heaviest]))
        return usual;
    for (int squeeze = 2; squeeze <= TIGHTEST_SQUEEZE; squeeze *= 2) {
        team *teams = favouring(t, loop, heaviest, squeeze);
        if (!is_cramped(t, tasks[heaviest], &teams[heaviest]))
            return teams;
    }
    return usual;
}
