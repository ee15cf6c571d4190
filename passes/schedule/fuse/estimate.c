/* Rough times, from the chip's description, to choose between a chain and the forms of a loop.
 *
 * The constants here and in work.c were fitted to the cycle model's times for every cut of some two dozen programs. */
#include "passes/schedule/fuse/work.h"

#include <math.h>

enum {
    RING_SLOTS = 3,
    MOST_OVERLAPPED = 5,   /* handovers; more than that run out of flags, and take turns */
    STALL_CYCLES = 200,    /* around a handover, and before a product's first load has come */
    SWEEP_CYCLES = 400,    /* to begin and end one */
    LOOP_START_NS = 450,   /* a loop's first loads wait for each other */
    LONG_STREAM = 64000000 /* bytes; most of so many are read past L2 */
};

/* Of a length that is read from a tensor, this much is taken to be in use. */
static const double USUAL_FILL = 0.6;

/* The time of two things that run side by side. The higher `closeness` is, the better the longer hides the shorter. */
static double overlapped(double a, double b, double closeness)
{
    return pow(pow(a, closeness) + pow(b, closeness), 1 / closeness);
}

/* A short launch waits for its first misses, and a long one hardly. */
static double beside_memory(double ns, double memory_ns)
{
    return overlapped(ns, memory_ns, fmin(1.6 + memory_ns / 100e3, 4));
}

static double launch_ns(const ptoc_chip *chip)
{
    const double start_ns = chip->start.first_block_ns + chip->groups * chip->start.next_block_ns;
    return chip->sync.queued_launch_ns + start_ns + 2 * chip->gm.miss_latency_ns;
}

static double streaming_ns(const ptoc_chip *chip, double bytes)
{
    return bytes / (bytes > LONG_STREAM ? chip->gm.uncached_read_gbps : chip->gm.fill_gbps);
}

double ptoc_estimate_chain_us(const region *r, ptoc_sweep_point point)
{
    const ptoc_chip *chip = r->chip;
    sizes s = ptoc_whole_sizes(r, point);
    work w = ptoc_work_of(&s, true);
    double missed = fmin(fmax(2 * w.passed_once / (double)chip->l2_bytes - 0.5, 0), 1);
    double passing_ns = w.passed_once / chip->gm.write_gbps +
                        w.passed / 2 * (missed / chip->gm.uncached_read_gbps + (1 - missed) / chip->gm.l2_read_gbps);
    double cycles_per_ns = ptoc_cycles_per_ns(chip) * chip->groups;
    double busy_ns =
        beside_memory(w.cube / cycles_per_ns, passing_ns / 2 + streaming_ns(chip, ptoc_outside_bytes(&s))) +
        beside_memory(w.vector / cycles_per_ns, passing_ns / 2);
    return (busy_ns + (w.handovers + 1) * launch_ns(chip)) / 1000;
}

typedef struct {
    const sizes *s;
    int64_t turn;
} turn_at;

static int64_t value_in_turn(const ptoc_symbol *symbol, void *user)
{
    const turn_at *at = user;
    if (symbol == at->s->c->turn)
        return at->turn;
    ptoc_foreach (each, &at->s->c->definitions)
        if (each->symbol == symbol)
            return ptoc_evaluate(each->value, value_in_turn, user);
    return ptoc_symbol_at(at->s->point, symbol);
}

static double span_of_turn(const sizes *s, int64_t turn)
{
    const cutting *c = s->c;
    turn_at at = {s, turn};
    double length = ptoc_size_at(s, s->r->lengths[SWEPT]);
    if (!c->first && !c->end)
        return c->sizes.splits ? fmin(length, ptoc_size_at(s, c->share_length)) : length;
    double first = 0, end = length * USUAL_FILL;
    if (!c->reads.count) {
        first = c->first ? fmax((double)ptoc_evaluate(c->first, value_in_turn, &at), 0) : 0;
        end = c->end ? fmin((double)ptoc_evaluate(c->end, value_in_turn, &at), length) : length;
    }
    return fmax((end - first) / ptoc_size_at(s, c->shares), 1);
}

static sizes piece_sizes(const region *r, const cutting *c, ptoc_sweep_point point)
{
    sizes s = ptoc_whole_sizes(r, point);
    double batch = 1;
    for (int role = FIRST_BATCH; role < PTOC_MOST_ROLES; role++) {
        batch *= s.lengths[role];
        s.lengths[role] = 1;
    }
    for (int role = FIRST_BATCH; role < PTOC_MOST_ROLES && batch > 0; role++) {
        s.lengths[role] = r->lengths[role] ? batch / ptoc_size_at(&s, c->batch) : 1;
        batch = r->lengths[role] ? 0 : batch;
    }
    s.lengths[ROWS] /= ptoc_size_at(&s, c->blocks);
    s.c = c;
    s.lengths[SWEPT] = s.width = r->lengths[SWEPT] ? fmax(fmin((double)c->sizes.tile, (double)c->longest_span), 1) : 1;
    return s;
}

static bool rings_fit(const region *r, const cutting *c)
{
    sizes s = piece_sizes(r, c, (ptoc_sweep_point){r->module, PTOC_TOP_OF_RANGES});
    s.lengths[ROWS] = (double)c->sizes.most_rows;
    double bytes = ptoc_work_of(&s, true).passed_once + ptoc_work_of(&s, false).passed_once;
    return bytes * RING_SLOTS * r->chip->groups <= (double)r->chip->l2_bytes * 2 / 3;
}

/* The cycles of a tile or a turn: from its start to its end, and from its end to that of the next. */
typedef struct {
    double latency, period;
} pace;

static pace pace_of(const ptoc_chip *chip, work w)
{
    double l2 = (w.passed / 2 + w.loaded) * chip->groups / chip->gm.l2_read_gbps * ptoc_cycles_per_ns(chip);
    double cube = w.cube + w.products * STALL_CYCLES;
    double latency = cube + w.vector + w.handovers * (chip->sync.cross_core_cycles + STALL_CYCLES);
    /* Each handover lets about two tiles be under way. */
    double period = fmax(overlapped(fmax(cube, l2), w.vector, 8), latency / (2 * fmax(w.handovers, 1)));
    return (pace){latency, w.handovers > MOST_OVERLAPPED ? latency : fmin(period, latency)};
}

/* A tile that is not full lies between the shortest and the longest such. */
typedef struct {
    double tile;
    work full, shortest, longest, rest;
} turn_work;

static turn_work work_of_turn(sizes s)
{
    turn_work w = {.tile = s.width, .full = ptoc_work_of(&s, true), .rest = ptoc_work_of(&s, false)};
    s.is_ragged = true;
    w.longest = ptoc_work_of(&s, true);
    /* Short tiles get a narrower variant of the nest. */
    s.lengths[SWEPT] = 1;
    s.width = fmax(s.width / 2, 1);
    w.shortest = ptoc_work_of(&s, true);
    return w;
}

/* The counts are those of `a`. */
static work weighted_sum(work a, double of_a, work b, double of_b)
{
    a.cube = a.cube * of_a + b.cube * of_b;
    a.vector = a.vector * of_a + b.vector * of_b;
    a.passed = a.passed * of_a + b.passed * of_b;
    a.passed_once = a.passed_once * of_a + b.passed_once * of_b;
    a.loaded = a.loaded * of_a + b.loaded * of_b;
    return a;
}

static work work_of_tile(const turn_work *w, double length)
{
    return length >= w->tile ? w->full : weighted_sum(w->longest, length / w->tile, w->shortest, 1 - length / w->tile);
}

static pace pace_of_turn(const sizes *s, const turn_work *w, double span)
{
    const region *r = s->r;
    if (!r->lengths[SWEPT] || !has_inner_loop(r, s->c)) {
        work all = weighted_sum(work_of_tile(w, span), 1, w->rest, 1);
        all.handovers += w->rest.handovers;
        all.products += w->rest.products;
        return pace_of(r->chip, all);
    }
    double earlier = ceil(span / w->tile) - 1;
    pace first = pace_of(r->chip, work_of_tile(w, span));
    pace last = pace_of(r->chip, work_of_tile(w, span - earlier * w->tile));
    double filling = (first.latency - first.period + last.latency - last.period) / 2;
    double steady = r->sweep_count * (earlier * first.period + last.period) + pace_of(r->chip, w->rest).latency +
                    w->shortest.vector / 2;
    double latency = steady + r->sweep_count * filling + SWEEP_CYCLES;
    /* The tiler joins such sweeps. Between others the cube at least begins while the vector cores end. */
    bool are_joined = r->sweep_count == 1 && !r->form.takes_prologue && !w->rest.products && !w->full.spills;
    return (pace){latency, are_joined ? steady : latency - filling / 3};
}

/* Over a few of the turns, where masks make them differ. */
typedef struct {
    pace mean;
    double longest_period, mean_span;
} turn_survey;

static turn_survey survey_turns(const sizes *s, const turn_work *w)
{
    enum { MOST_SAMPLES = 13 };
    const cutting *c = s->c;
    double kinds = ptoc_size_at(s, c->blocks) * ptoc_size_at(s, c->shares);
    int samples = c->first || c->end ? (int)fmin(MOST_SAMPLES, kinds) : 1;
    turn_survey found = {0};
    for (int i = 0; i < samples; i++) {
        double span = s->r->lengths[SWEPT] ? span_of_turn(s, (int64_t)(kinds * (i + 0.5) / samples)) : 1;
        pace turn = pace_of_turn(s, w, span);
        found.mean.latency += turn.latency / samples;
        found.mean.period += turn.period / samples;
        found.longest_period = fmax(found.longest_period, turn.period);
        found.mean_span += span / samples;
    }
    return found;
}

double ptoc_estimate_fused_us(const region *r, const cutting *c, ptoc_sweep_point point)
{
    const ptoc_chip *chip = r->chip;
    if (!rings_fit(r, c))
        return INFINITY;
    sizes s = piece_sizes(r, c, point), whole = ptoc_whole_sizes(r, point);
    turn_work w = work_of_turn(s);
    turn_survey each = survey_turns(&s, &w);
    double turns = ptoc_size_at(&s, c->turns), rounds = ceil(turns / chip->groups);
    double cycles = rounds * each.mean.period + 0.6 * (each.longest_period - each.mean.period);

    /* Each line of a ring is written back once. */
    double tiles = rounds * ceil(each.mean_span / w.tile);
    double ring_bytes = work_of_tile(&w, each.mean_span).passed_once * fmin(tiles, RING_SLOTS) +
                        w.rest.passed_once * fmin(rounds, RING_SLOTS);
    double memory_ns = streaming_ns(chip, ptoc_outside_bytes(&whole)) * (c->reads.count ? USUAL_FILL : 1) +
                       ring_bytes * fmin(turns, chip->groups) / chip->gm.write_gbps;

    double ns = launch_ns(chip) + LOOP_START_NS + beside_memory(cycles / ptoc_cycles_per_ns(chip), memory_ns) +
                (each.mean.latency - each.mean.period) / ptoc_cycles_per_ns(chip) +
                2 * ptoc_needless_bytes(&whole) / chip->gm.fill_gbps;
    if (c->sizes.splits && r->streams.count)
        ns += launch_ns(chip) + ptoc_state_bytes(&whole) * ptoc_size_at(&s, c->shares) / chip->gm.fill_gbps;
    return ns / 1000;
}
