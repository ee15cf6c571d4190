/* How long a loop takes on one group: its tasks are laid out on the two engines' pipes, in the order of the lowering
 * and with its signals. A long loop is sampled, and the samples stand for the iterations around them. */
#include "passes/analysis/cost/work.h"

#include "passes/analysis/dependences.h"
#include "passes/analysis/placement.h"
#include "passes/analysis/typical_values.h"

#include <math.h>
#include <string.h>

enum {
    HISTORY = 16,      /* iterations; more than any lag and distance together */
    SAMPLED_INNER = 7, /* iterations of a loop whose iterations are alike */
    SAMPLED_OUTER = 4,
    SAMPLED_UNEVEN = 24, /* of one whose inner loops differ in length */
};

/* Its multiples, modulo 1, are spread evenly however many are taken. */
static const double GOLDEN_RATIO = 0.6180339887;

/* A task's work at some sizes, and how often it is done so. */
typedef struct {
    double key, count;
    task_work work;
} priced_task;

typedef struct task_profile task_profile;

struct task_profile {
    const ptoc_task *task;
    engine runs_on;
    sizer sizes;
    variant_list variants;
    matmul p;
    nest_profile *nest;
    PTOC_ARRAY(priced_task *) prices;
    bool is_side_by_side;
    bool follows_own_stores; /* it loads from global memory what its own core stored there */

    /* Of a loop. */
    task_profile *body;
    const dependence_list *signals;
    int longest_lag;
    double (*ends)[ENGINE_COUNT][HISTORY]; /* by task: when each engine had finished it, in the last iterations */
    int64_t begun;                         /* iterations so far */
};

/* When each pipe of an engine is free. */
typedef struct {
    double scalar, load, compute, store;
} pipes;

struct loop_profile {
    const loop_facts *facts;
    task_profile root;
    signal_plan signals;
    bool is_uneven;

    /* Of the estimate in hand. */
    ptoc_sweep_point point;
    valuation *at;
    pipes engines[ENGINE_COUNT];
    double groups;     /* that have work */
    double cold_share; /* of what is loaded from outside the loop, what no group has loaded before */
    double hbm_free;   /* when HBM has written what the groups have stored so far */
    double skipped;    /* the time of the iterations that were not laid out */
    double variation;  /* the largest standard deviation of a length that was read, over its mean */
    double reads;      /* how many lengths were read, to spread them over their range */
};

typedef struct {
    const loop_facts *facts;
    const ptoc_task *loop;
    task_profile *body;
} nest_finder;

static sizer make_sizer(const ptoc_task *task, const team *cores, void *user)
{
    const nest_finder *finder = user;
    task_profile *each = finder->body;
    while (each->task != task)
        each++;
    each->nest = each->nest ? each->nest : profile_nest(finder->facts, task->nest);
    return estimating_sizer(finder->facts, task, cores, each->nest);
}

static void find_own_stores(const loop_facts *facts, task_profile *loop)
{
    touch_list touches = touches_of(facts, loop->task);
    ptoc_foreach (store, &touches)
        ptoc_foreach (load, &touches)
            if (store->writes && !load->writes && store->in == load->in && store->by == load->by &&
                store->in->placement == PTOC_IN_GLOBAL &&
                loop->body[store->task].task->lag == loop->body[load->task].task->lag)
                loop->body[load->task].follows_own_stores = true;
}

static void profile_body(loop_profile *profile, task_profile *loop, team group)
{
    const loop_facts *facts = profile->facts;
    const ptoc_tasks *tasks = &loop->task->body;
    loop->body = ptoc_new_array(facts->context, task_profile, tasks->count);
    loop->ends = ptoc_allocate(facts->context, (size_t)tasks->count, sizeof *loop->ends);
    loop->signals = signals_of(&profile->signals, loop->task);
    loop->longest_lag = longest_lag_of(loop->task);
    for (int i = 0; i < tasks->count; i++)
        loop->body[i] = (task_profile){tasks->items[i], runs_on(tasks->items[i], CUBE) ? CUBE : VECTORS};
    nest_finder finder = {facts, loop->task, loop->body};
    const team *teams = divide_ub(facts, loop->task, group, make_sizer, &finder);
    find_own_stores(facts, loop);
    for (int i = 0; i < tasks->count; i++) {
        task_profile *each = &loop->body[i];
        const ptoc_task *task = each->task;
        each->is_side_by_side = each->runs_on == CUBE ? !inner_loop_of(loop->task) : teams[i].is_side_by_side;
        if (task->kind == PTOC_TASK_CUBE) {
            each->p = matmul_of(task);
        } else if (task->kind == PTOC_TASK_VECTOR) {
            each->sizes = make_sizer(task, &teams[i], &finder);
            each->variants = variants_of(&each->sizes);
        } else if (task->kind == PTOC_TASK_LOOP) {
            profile->is_uneven |= !is_invariant(facts, ptoc_sub(task->limit, task->value));
            profile_body(profile, each, group);
        }
    }
}

loop_profile *profile_loop(const loop_facts *facts, const ptoc_task *outermost)
{
    loop_profile *profile = ptoc_new(facts->context, loop_profile);
    *profile = (loop_profile){facts, {outermost}};
    team group = {.is_group = true, .memory_bytes[PTOC_UB] = ptoc_usable_bytes(facts->chip, PTOC_UB)};
    if (!outermost->is_lockstep && plan_signals(facts, outermost, &profile->signals)) {
        residence_list residences = possible_residences(facts, outermost);
        ptoc_foreach (each, &residences)
            group.memory_bytes[PTOC_UB] -= each->in->placement == PTOC_IN_UB ? each->bytes : 0;
        direct_path_list paths = possible_direct_paths(facts, outermost);
        ptoc_foreach (path, &paths)
            if (path->m.first.buffer->placement == PTOC_IN_UB_FROM_CUBE)
                group.memory_bytes[PTOC_UB] -= direct_bytes(path, &path->cube_task->blocking);
    }
    profile_body(profile, &profile->root, group);
    return profile;
}

static priced_task *price_of(loop_profile *profile, task_profile *each)
{
    const loop_facts *facts = profile->facts;
    const ptoc_task *task = each->task;
    double key = each->nest ? masks_in_effect(each->nest, profile->at) : 0;
    for (int axis = 0; task->nest && axis < task->nest->space.count; axis++)
        key = key * M_PI + value_at(profile->at, task->nest->space.lengths[axis]);
    ptoc_foreach (known, &each->prices)
        if ((*known)->key == key)
            return *known;
    priced_task *fresh = ptoc_new(facts->context, priced_task);
    fresh->key = key;
    fresh->work = task->kind == PTOC_TASK_VECTOR ? nest_work(&each->sizes, &each->variants, profile->at)
                  : task->kind == PTOC_TASK_CUBE
                      ? matmul_work(facts, &each->p, task, true, profile->at)
                      : routine_work(facts, task, facts->chip->vectors_per_group, profile->at);
    ptoc_push(facts->context, &each->prices, fresh);
    return fresh;
}

static double all_free(const pipes *of)
{
    return fmax(fmax(of->scalar, of->load), fmax(of->compute, of->store));
}

static double clock_of(const loop_profile *profile)
{
    return fmax(all_free(&profile->engines[CUBE]), all_free(&profile->engines[VECTORS]));
}

static void lay_out(const ptoc_chip *chip, pipes *on, const task_profile *each, const task_work *w)
{
    if (w->tiles == 0)
        return;
    double latency = cycles_of_ns(chip, chip->gm.hit_latency_ns), start = on->scalar;
    double loads_from = fmax(start, !each->is_side_by_side     ? all_free(on)
                                    : each->follows_own_stores ? fmax(on->load, on->store)
                                                               : on->load);
    double first_data = w->load > 0 ? loads_from + w->first_load + latency : start + chip->vector_start_cycles;
    double last_data = w->load > 0 ? loads_from + w->load + latency : start;
    double computes_from = fmax(first_data, on->compute);
    on->compute = fmax(computes_from + fmax(w->compute, w->issue), last_data + w->last_compute);
    /* A load needs a free slot, so the last can start only when the tile before the last is all but done. */
    if (w->load > 0)
        on->load = fmax(loads_from + w->load, w->tiles > 1 ? on->compute - 2 * w->last_compute + w->first_load : 0);
    if (w->store > 0)
        on->store =
            fmax(fmax(on->store - latency, computes_from + w->last_compute) + w->store, on->compute + w->last_store) +
            latency;
    /* The scalar unit can be only a queue's length ahead of a pipe. */
    double queued = fmin(chip->scalar.queue_depth * chip->scalar.issue_cycles / fmax(w->issue, 1), 1);
    on->scalar = fmax(start + w->issue, queued < 1 ? on->compute - w->compute * queued : start);
}

/* A store to a line that is not in L2 costs a write to HBM, which stores can run only so far ahead of. All groups first
 * fill their slots at about the same time. */
static void fill_slots(loop_profile *profile, pipes *on, const task_work *w, double start, int64_t iteration)
{
    const ptoc_chip *chip = profile->facts->chip;
    double per_byte = cycles_of_ns(chip, 1 / chip->gm.write_gbps), bytes = 0, cold = 0;
    ptoc_foreach (t, &w->moved) {
        bytes += t->writes && t->at.buffer->loop && iteration < t->at.buffer->slots ? t->distinct : 0;
        cold += t->writes || t->at.buffer->loop ? 0 : t->bytes * profile->cold_share;
    }
    profile->hbm_free += cycles_of_ns(chip, cold * profile->groups * chip->gm.mixing_factor / chip->gm.fill_gbps);
    if (bytes == 0)
        return;
    profile->hbm_free = fmax(profile->hbm_free, start) + bytes * profile->groups * per_byte * chip->gm.mixing_factor;
    double stored = profile->hbm_free - chip->gm.write_behind_bytes * per_byte;
    on->store = fmax(on->store, stored);
    on->compute = fmax(on->compute, stored - w->last_store); /* it waits for free slots */
}

static void lay_out_task(loop_profile *profile, const task_profile *each, const task_work *w, int64_t iteration)
{
    pipes *on = &profile->engines[each->runs_on];
    double first_store = fmax(on->scalar, on->load) + w->first_load + w->last_compute;
    lay_out(profile->facts->chip, on, each, w);
    fill_slots(profile, on, w, first_store, iteration);
}

/* An iteration that is laid out, with the work of each task in it. */
typedef struct {
    priced_task **prices; /* NULL for a task that does not run */
    double weight;        /* how many iterations it stands for in its own loop */
    double outer_weight;  /* and how many runs of that loop */
    bool ends_run;
} sample;

typedef PTOC_ARRAY(sample) sample_list;

static void await_signals(loop_profile *profile, const task_profile *loop, int index, int64_t iteration)
{
    ptoc_foreach (d, loop->signals) {
        pipes *waiting = &profile->engines[d->to_engine];
        if (d->to == index && iteration >= d->distance)
            waiting->scalar =
                fmax(waiting->scalar, loop->ends[d->from][d->from_engine][(iteration - d->distance) % HISTORY] +
                                          profile->facts->chip->sync.cross_core_cycles);
    }
}

static void note_end(loop_profile *profile, task_profile *loop, int index, int64_t iteration)
{
    double barrier = clock_of(profile) + 2 * profile->facts->chip->sync.cross_core_cycles;
    for (int which = 0; which < ENGINE_COUNT; which++) {
        loop->ends[index][which][iteration % HISTORY] = all_free(&profile->engines[which]);
        if (profile->root.task->is_lockstep && loop->body[index].task->kind != PTOC_TASK_LOOP)
            profile->engines[which].scalar = barrier;
    }
}

/* A length that is read from an input takes values all over the input's range. */
static int64_t value_read(loop_profile *profile, const ptoc_task *read)
{
    if (read->symbol->usual)
        return (int64_t)value_at(profile->at, read->symbol->usual);
    const ptoc_tensor *from = read->from.buffer->tensor;
    ptoc_typical drawn = ptoc_drawn_values(from, profile->point);
    double pair = floor(profile->reads / 2), share = fmod(0.25 + pair * GOLDEN_RATIO, 1);
    share = profile->reads++ == 2 * pair ? share : 1 - share;
    if (from->draw != PTOC_DRAW_DEFAULT && drawn.low >= 0 && drawn.mean > 0)
        profile->variation = fmax(profile->variation, drawn.deviation / drawn.mean);
    double value =
        from->draw == PTOC_DRAW_DEFAULT ? (double)read->symbol->max - 1 : drawn.low + share * (drawn.high - drawn.low);
    return (int64_t)fmin(fmax(value, (double)read->symbol->min), (double)read->symbol->max);
}

static void enter_iteration(loop_profile *profile, const ptoc_task *loop, double position)
{
    if (loop->symbol)
        bind_value(profile->at, loop->symbol, (int64_t)position);
    ptoc_foreach (each, &loop->body)
        if (defines_symbol(*each))
            bind_value(profile->at, (*each)->symbol,
                       (*each)->value ? (int64_t)value_at(profile->at, (*each)->value) : value_read(profile, *each));
}

static sample price_iteration(loop_profile *profile, task_profile *loop, unsigned sections, double weight,
                              double outer_weight)
{
    sample s = {ptoc_new_array(profile->facts->context, priced_task *, loop->task->body.count), weight, outer_weight};
    for (int i = 0; i < loop->task->body.count; i++) {
        const ptoc_task *task = loop->body[i].task;
        if (defines_symbol(task) || task->kind == PTOC_TASK_LOOP || !(sections >> task->section & 1))
            continue;
        s.prices[i] = price_of(profile, &loop->body[i]);
        s.prices[i]->count += weight * outer_weight;
    }
    return s;
}

/* The iterations of one run of a loop on a group. */
typedef struct {
    double first, stride, trips;
} run;

static run run_of(const loop_profile *profile, const ptoc_task *loop)
{
    if (!loop->symbol)
        return (run){0, 1, 1};
    double first = value_at(profile->at, loop->value);
    return (run){first, 1, fmax(value_at(profile->at, loop->limit) - first, 0)};
}

/* The first and last iterations are laid out as they are, and the one in the middle stands for all the rest. */
static double position_of_sample(run r, int index, int count, double *weight)
{
    *weight = index == count / 2 ? r.trips - count + 1 : 1;
    return r.first + r.stride * (index < count / 2    ? index
                                 : index == count / 2 ? floor(r.trips / 2)
                                                      : r.trips - count + index);
}

static void sample_run(loop_profile *profile, task_profile *loop, run r, bool is_joined, double outer_weight,
                       sample_list *samples)
{
    ptoc_context *context = profile->facts->context;
    const unsigned epilogue = is_joined << PTOC_EPILOGUE;
    int count = (int)fmin(r.trips, SAMPLED_INNER);
    if (is_joined)
        ptoc_push(context, samples,
                  price_iteration(profile, loop, 1 << PTOC_PROLOGUE | (count ? 0 : epilogue), 1, outer_weight));
    for (int i = 0; i < count; i++) {
        double weight = 1;
        enter_iteration(profile, loop->task, position_of_sample(r, i, count, &weight));
        ptoc_push(
            context, samples,
            price_iteration(profile, loop, 1 << PTOC_BODY | (i == count - 1 ? epilogue : 0), weight, outer_weight));
    }
}

static void lay_out_step(loop_profile *profile, task_profile *loop, const sample_list *samples, int step)
{
    for (int i = 0; i < loop->task->body.count; i++) {
        const task_profile *each = &loop->body[i];
        int own = step - each->task->lag;
        if (own < 0 || own >= samples->count || defines_symbol(each->task))
            continue;
        await_signals(profile, loop, i, loop->begun + own);
        if (samples->items[own].prices[i])
            lay_out_task(profile, each, &samples->items[own].prices[i]->work, loop->begun + own);
        note_end(profile, loop, i, loop->begun + own);
    }
    double barrier = clock_of(profile) + 2 * profile->facts->chip->sync.cross_core_cycles;
    for (int which = 0; loop->task->meets_each_step && which < ENGINE_COUNT; which++)
        profile->engines[which].scalar = barrier;
}

/* What one more iteration like this one adds to the clock, once the pipeline is full. */
static double period_of(loop_profile *profile, task_profile *loop, const sample *typical_one)
{
    enum { MEASURED_STEPS = 4, STEPS = 2 * HISTORY };
    sample same[STEPS];
    for (int i = 0; i < STEPS; i++)
        same[i] = *typical_one;
    loop_profile apart = *profile;
    task_profile copy = *loop;
    copy.ends = ptoc_allocate(profile->facts->context, (size_t)loop->task->body.count, sizeof *loop->ends);
    copy.begun = 0;
    apart.groups = apart.hbm_free = 0; /* the slots are in L2 by then */
    memset(apart.engines, 0, sizeof apart.engines);
    double before = 0;
    int warming = loop->longest_lag + 2;
    for (int step = 0; step < warming + MEASURED_STEPS; step++) {
        before = step == warming ? clock_of(&apart) : before;
        lay_out_step(&apart, &copy, &(sample_list){same, STEPS}, step);
    }
    return (clock_of(&apart) - before) / MEASURED_STEPS;
}

/* Lays the samples of an innermost loop out as one pipeline. In a joined loop, a run counts as often as its outer
 * weight says. */
static void lay_out_pipeline(loop_profile *profile, task_profile *loop, const sample_list *samples)
{
    const sample *measured = NULL;
    double period = 0, run_start = 0, run_skipped = 0;
    for (int step = 0; step < samples->count + loop->longest_lag; step++) {
        lay_out_step(profile, loop, samples, step);
        const sample *s = step >= loop->longest_lag ? &samples->items[step - loop->longest_lag] : NULL;
        if (s && s->weight > 1) {
            if (!measured ||
                memcmp(measured->prices, s->prices, (size_t)loop->task->body.count * sizeof *s->prices) != 0)
                period = period_of(profile, loop, measured = s);
            run_skipped += (s->weight - 1) * period;
        }
        if (s && s->ends_run) {
            profile->skipped += run_skipped + (s->outer_weight - 1) * (clock_of(profile) - run_start + run_skipped);
            run_start = clock_of(profile);
            run_skipped = 0;
        }
    }
    profile->skipped += run_skipped;
    loop->begun += samples->count;
}

static void lay_out_loop(loop_profile *profile, task_profile *loop, run r, double outer_weight);

static void lay_out_iteration(loop_profile *profile, task_profile *loop, double weight, double outer_weight)
{
    double before = clock_of(profile) + profile->skipped;
    sample s = price_iteration(profile, loop, ~0U, weight, outer_weight);
    for (int i = 0; i < loop->task->body.count; i++) {
        task_profile *each = &loop->body[i];
        if (defines_symbol(each->task))
            continue;
        await_signals(profile, loop, i, loop->begun);
        if (each->task->kind == PTOC_TASK_LOOP)
            lay_out_loop(profile, each, run_of(profile, each->task), weight * outer_weight);
        else
            lay_out_task(profile, each, &s.prices[i]->work, loop->begun);
        note_end(profile, loop, i, loop->begun);
    }
    loop->begun++;
    profile->skipped += (weight - 1) * (clock_of(profile) + profile->skipped - before);
}

/* Samples of a loop with loops inside. The first fills the pipes. If they differ, the others come in pairs that lie as
 * far from either end, so that a trend cancels out, and from the iterations of all groups. */
static double position_of_outer_sample(const loop_profile *profile, run r, int index, int count, double *weight)
{
    *weight = index ? (r.trips - 1) / (count - 1) : 1;
    if (count == r.trips || !index)
        return r.first + r.stride * index;
    double share = profile->is_uneven ? fmod(((index + 1) >> 1) * GOLDEN_RATIO, 1) : 0.5;
    return floor(r.first - fmod(r.first, r.stride) + (index % 2 ? share : 1 - share) * (r.trips - 1) * r.stride);
}

static void lay_out_loop(loop_profile *profile, task_profile *loop, run r, double outer_weight)
{
    sample_list samples = {0};
    if (!inner_loop_of(loop->task)) {
        sample_run(profile, loop, r, false, outer_weight, &samples);
        lay_out_pipeline(profile, loop, &samples);
        return;
    }
    task_profile *inner = loop->body;
    while (inner->task->kind != PTOC_TASK_LOOP)
        inner++;
    bool is_outermost = loop == &profile->root;
    int count = (int)fmin(r.trips, !is_outermost ? 2 : profile->is_uneven ? SAMPLED_UNEVEN + 1 : SAMPLED_OUTER);
    for (int i = 0; i < count; i++) {
        double weight = 1;
        enter_iteration(profile, loop->task, position_of_outer_sample(profile, r, i, count, &weight));
        if (!loop->task->is_joined) {
            lay_out_iteration(profile, loop, weight, outer_weight);
            continue;
        }
        sample_run(profile, inner, run_of(profile, inner->task), true, weight, &samples);
        samples.items[samples.count - 1].ends_run = true;
    }
    if (loop->task->is_joined)
        lay_out_pipeline(profile, inner, &samples);
}

static void restart(task_profile *each, bool forgets_prices)
{
    each->begun = 0;
    each->prices.count = forgets_prices ? 0 : each->prices.count;
    for (int i = 0; each->body && i < each->task->body.count; i++)
        restart(&each->body[i], forgets_prices);
}

/* The iterations of a loop read the same elements or others; only the index map's range tells. */
static void add_traffic(const loop_profile *profile, const task_profile *each, double scale, task_work *all)
{
    int first = all->moved.count;
    ptoc_foreach (price, &each->prices) {
        const task_work *w = &(*price)->work;
        for (int i = 0; i < w->moved.count; i++) {
            const traffic *one = &w->moved.items[i];
            if (first + i == all->moved.count)
                ptoc_push(profile->facts->context, &all->moved, (traffic){one->at, one->writes});
            traffic *sum = &all->moved.items[first + i];
            double reach = (double)one->at.offset->max - (double)one->at.offset->min;
            double count = (*price)->count * scale;
            sum->bytes += one->bytes * count;
            sum->bursts += one->bursts * count;
            sum->distinct += one->distinct * count;
            if (!one->at.buffer->loop)
                sum->distinct =
                    fmin(sum->distinct, reach * element_bytes(one->at.buffer->dtype) + fmax(one->distinct, one->span));
        }
    }
    for (int i = 0; each->body && i < each->task->body.count; i++)
        add_traffic(profile, &each->body[i], scale, all);
}

static double cold_share_of(const traffic_list *moved, const valuation *at)
{
    double cold = 0, all = 1;
    ptoc_foreach (t, moved) {
        const ptoc_loop_buffer *in = t->at.buffer;
        all += t->writes || in->loop ? 0 : t->bytes;
        cold += t->writes || in->loop ? 0 : fmin(t->distinct, value_at(at, in->size) * element_bytes(in->dtype));
    }
    return cold / all;
}

static double cycles_of_group(loop_profile *profile, run all, double group)
{
    run r = {all.first + group, profile->groups, ceil((all.trips - group) / profile->groups)};
    restart(&profile->root, false);
    memset(profile->engines, 0, sizeof profile->engines);
    profile->skipped = profile->hbm_free = 0;
    lay_out_loop(profile, &profile->root, r, 1);
    return clock_of(profile) + profile->skipped;
}

task_work loop_work(loop_profile *profile, ptoc_sweep_point point, valuation *at)
{
    enum { FEW_ROUNDS = 8 };
    const ptoc_chip *chip = profile->facts->chip;
    const ptoc_task *loop = profile->root.task;
    profile->point = point;
    profile->at = at;
    profile->reads = profile->variation = 0;
    restart(&profile->root, true);
    run all = run_of(profile, loop);
    double groups = profile->groups = loop->is_distributed ? fmin(chip->groups, all.trips) : 1;
    if (all.trips < 1)
        return (task_work){0};

    /* A group from the middle stands for the traffic of all, since the last one's work is often a remainder. */
    double rounds = ceil(all.trips / groups), full = all.trips - (rounds - 1) * groups;
    task_work w = {.tiles = rounds, .busy_cores = groups, .full_cores = full};
    double middle = floor(GOLDEN_RATIO * full), stagger = cycles_of_ns(chip, chip->start.next_block_ns);
    profile->cold_share = 0;
    w.compute = cycles_of_group(profile, all, middle) - (rounds > FEW_ROUNDS ? 0 : (full - 1 - middle) * stagger);
    add_traffic(profile, &profile->root, all.trips / rounds, &w);

    /* With few rounds, any group may end last, and the first reads from HBM hold up the first stores. */
    profile->cold_share = cold_share_of(&w.moved, at);
    /* In a parallel task the groups take turns at the iterations, so none keeps to the short ones. */
    if (rounds <= (profile->is_uneven ? SAMPLED_UNEVEN : FEW_ROUNDS) || loop->within) {
        w.compute = fmax(w.compute, cycles_of_group(profile, all, 0) - (full - 1) * stagger);
        w.compute = fmax(w.compute, cycles_of_group(profile, all, full - 1));
    }
    /* Lengths are dealt blindly, and the largest of n sums lies about sqrt(ln n) deviations above their mean. */
    w.compute *= 1 + profile->variation * sqrt(log(groups) / rounds);
    w.spared = w.compute / rounds;
    return w;
}
