/* The launches of a module, one after another. */
#include "passes/analysis/cost/work.h"

#include <math.h>

struct estimator {
    loop_facts facts;
    const ptoc_options *options;
    team all_vectors;
    ptoc_map profiles; /* by task */
    PTOC_ARRAY(const ptoc_tensor *) warm;

    /* Of the estimate in hand. */
    ptoc_sweep_point point;
    valuation at;
    memory_state memory;
    double now_ns, launches;
    const ptoc_task *call; /* whose function is being estimated, or NULL */
    enum { AT_TOP, STARTS_SHARED, WITHIN_SHARED } position;
    bool was_on_vectors, was_on_one_group; /* the last launch */
    bool follows_nest;
    bool must_wait; /* at a barrier before each task of the shared one */
};

/* A nest that all cores share, whole or with its reduction axes split. */
typedef struct {
    sizer sizes[2];
    variant_list variants[2];
} launched_nest;

estimator *new_estimator(const ptoc_module *module, const ptoc_options *options)
{
    estimator *e = ptoc_new(module->scratch, estimator);
    *e = (estimator){facts_of_loops(module, options->chip), options};
    e->all_vectors.memory_bytes[PTOC_UB] = ptoc_usable_bytes(options->chip, PTOC_UB);
    e->at.context = module->scratch;
    e->memory = (memory_state){options->chip, module->scratch, !options->no_l2_bypass};
    return e;
}

void assume_warm(estimator *e, const ptoc_tensor *tensor)
{
    ptoc_push(e->facts.context, &e->warm, tensor);
}

void assume_nest_before(estimator *e)
{
    e->follows_nest = true;
}

static void **profile_of(estimator *e, const ptoc_task *task)
{
    return ptoc_map_slot(e->facts.context, &e->profiles, (const void *)&task, sizeof(void *));
}

static task_work launched_nest_work(estimator *e, const ptoc_task *task)
{
    bool is_split = task->condition.left && holds_at(&e->at, task->condition);
    void **slot = profile_of(e, task);
    launched_nest *known = *slot = *slot ? *slot : ptoc_new(e->facts.context, launched_nest);
    if (!known->variants[is_split].count) {
        known->sizes[is_split] =
            estimating_sizer(&e->facts, task, &e->all_vectors, profile_nest(&e->facts, task->nest));
        known->sizes[is_split].is_split = is_split;
        known->variants[is_split] = variants_of(&known->sizes[is_split]);
    }
    return nest_work(&known->sizes[is_split], &known->variants[is_split], &e->at);
}

/* The cores of a block start together. In a single launch they are all running already. */
static double start_ns(const estimator *e, double blocks)
{
    const ptoc_chip *chip = e->facts.chip;
    if (e->options->single_launch)
        return 0;
    return chip->start.first_block_ns + (ceil(blocks) - 1) * chip->start.next_block_ns;
}

/* In a single launch, one kind of core meets, and a signal takes that to the other kind. */
static double barrier_cycles(const estimator *e, const ptoc_task *task)
{
    const ptoc_sync_costs *sync = &e->facts.chip->sync;
    if (e->was_on_vectors && !runs_on(task, CUBE))
        return sync->all_core_cycles - 2 * sync->cross_core_cycles;
    return e->was_on_vectors && e->was_on_one_group ? sync->cross_core_cycles
                                                    : sync->all_core_cycles - sync->cross_core_cycles;
}

/* The host queues launches while earlier ones run, but no faster than it can make them. */
static void launch(estimator *e, const ptoc_task *task, double ns)
{
    const ptoc_chip *chip = e->facts.chip;
    const ptoc_sync_costs *sync = &chip->sync;
    if (e->position == WITHIN_SHARED) {
        e->now_ns += fmax(ns - start_ns(e, chip->groups), 0) +
                     (e->must_wait ? sync->all_core_cycles / ptoc_cycles_per_ns(chip) : 0);
        return;
    }
    e->position = e->position == AT_TOP ? AT_TOP : WITHIN_SHARED;
    if (e->options->single_launch) {
        bool waits = e->launches > 0 || (e->follows_nest && runs_on(task, CUBE));
        e->now_ns += (e->launches++ > 0 ? 0 : sync->launch_ns) +
                     (waits ? barrier_cycles(e, task) / ptoc_cycles_per_ns(chip) : 0) + ns;
        e->was_on_vectors = !runs_on(task, CUBE);
        e->was_on_one_group = false;
        return;
    }
    double queued = e->launches > 0 ? e->now_ns + sync->queued_launch_ns : 0;
    e->now_ns = fmax(queued, ++e->launches * sync->launch_ns) + ns;
}

static void locate(const estimator *e, traffic *t)
{
    ptoc_address start = {t->at.buffer};
    for (int i = 0; e->call && i < e->call->arguments.count; i++)
        if (e->call->callee->parameters.items[i] == t->at.buffer)
            start = e->call->arguments.items[i];
    int64_t shift = start.offset ? (int64_t)value_at(&e->at, start.offset) : 0;
    t->tensor = start.buffer->tensor;
    t->first = max64(t->at.offset->min, 0) + shift;
    t->last = min64(t->at.offset->max, (int64_t)value_at(&e->at, t->at.buffer->size) - 1) + shift;
}

/* The work of all iterations of a parallel task, each like this one. Each deals its tiles on from where the last
 * stopped. */
static void repeat_work(const valuation *at, task_work *w, double iterations, double cores)
{
    double rounds = fmax(w->spared > 0 ? round(fmax(fmax(w->load, w->store), w->compute) / w->spared) : 1, 1);
    double items = ((rounds - 1) * w->busy_cores + w->full_cores) * iterations, all_rounds = ceil(items / cores);
    double *scaled[] = {&w->load, &w->compute, &w->store, &w->issue, &w->tiles};
    for (int i = 0; i < PTOC_COUNT(scaled); i++)
        *scaled[i] *= all_rounds / rounds;
    w->busy_cores = fmin(items, cores);
    w->full_cores = items - (all_rounds - 1) * cores;
    ptoc_foreach (t, &w->moved) {
        t->bytes *= iterations;
        t->bursts *= iterations;
        const ptoc_loop_buffer *in = t->at.buffer;
        double whole = value_at(at, in->size) * element_bytes(in->dtype);
        /* A loop's slots are used again, and no argument is read beyond its end. */
        if (!in->loop)
            t->distinct =
                in->tensor->role == PTOC_INPUT ? fmin(t->distinct * iterations, whole) : t->distinct * iterations;
    }
}

/* A launch ends when its last core does, or when the memory system has served it and the last tile is through. */
static void launch_work(estimator *e, const ptoc_task *task, task_work *w, double started_cores)
{
    bool is_loop = task->kind == PTOC_TASK_LOOP;
    double per_block = is_loop || task->kind == PTOC_TASK_CUBE ? 1 : e->facts.chip->vectors_per_group;
    const ptoc_chip *chip = e->facts.chip;
    const ptoc_memory_system *rates = &chip->gm;
    if (w->tiles == 0)
        return;
    if (task->within) {
        started_cores = chip->groups * per_block;
        repeat_work(&e->at, w, fmax(value_at(&e->at, iterations_of(task->within)), 1), started_cores);
    }
    ptoc_foreach (t, &w->moved)
        locate(e, t);
    /* Cores that store only once do so together, at the end. Otherwise they soon drift apart. */
    bool stores_throughout = is_loop || w->store > w->last_store;
    memory_time memory = serve_launch(&e->memory, &w->moved, stores_throughout, &e->at);
    double per_ns = ptoc_cycles_per_ns(chip);
    double latency_ns = rates->hit_latency_ns +
                        fmin(memory.cold_share * w->tiles, 1) * (rates->miss_latency_ns - rates->hit_latency_ns);
    double busiest =
        fmax(fmax(w->load - w->first_load, w->store - w->last_store), fmax(w->compute, w->issue) - w->last_compute);
    double tail_ns = (w->last_compute + w->last_store) / per_ns + (is_loop ? 0 : rates->hit_latency_ns);
    double core_ns = latency_ns + (w->first_load + busiest) / per_ns + tail_ns;

    /* All cores ask for their first tile at about the same time. */
    double first_tiles_ns =
        start_ns(e, 1) + memory.loaded_bytes * memory.cold_share / w->tiles / memory.cold_gbps - w->first_load / per_ns;
    double last_start =
        fmax(start_ns(e, w->full_cores / per_block), start_ns(e, w->busy_cores / per_block) - w->spared / per_ns);
    double by_cores = fmax(last_start, is_loop ? 0 : first_tiles_ns) + core_ns;
    double by_memory = start_ns(e, 1) + latency_ns + memory.busy_ns + tail_ns;
    /* A loop's tasks ask for memory in bursts, so the two bounds hinder each other where they come close. Hence a soft
     * maximum. */
    double both = is_loop ? pow(pow(by_cores, 4) + pow(by_memory, 4), 0.25) : fmax(by_cores, by_memory);
    launch(e, task, fmax(both, start_ns(e, started_cores / per_block)));
    e->was_on_one_group = started_cores <= chip->vectors_per_group && task->kind == PTOC_TASK_VECTOR;
    for (int i = 0; i < w->extra_launches; i++)
        launch(e, task, start_ns(e, started_cores / per_block) + w->extra_cycles / w->extra_launches / per_ns);
}

static void estimate_task(estimator *e, const ptoc_task *task);

static void estimate_block(estimator *e, const ptoc_tasks *tasks)
{
    ptoc_foreach (each, tasks)
        estimate_task(e, *each);
}

/* The second iteration stands for all the later ones. */
static void estimate_host_loop(estimator *e, const ptoc_task *loop)
{
    double first = value_at(&e->at, loop->value), trips = value_at(&e->at, loop->limit) - first;
    for (int i = 0; i < 2 && i < trips; i++) {
        double before_ns = e->now_ns, before = e->launches;
        bind_value(&e->at, loop->symbol, (int64_t)first + i);
        estimate_block(e, &loop->body);
        e->now_ns += i * (trips - 2) * (e->now_ns - before_ns);
        e->launches += i * (trips - 2) * (e->launches - before);
    }
}

/* Ragged sizes keep their usual values, so one iteration stands for all. */
static void estimate_shared(estimator *e, const ptoc_task *task)
{
    bool is_outermost = e->position == AT_TOP;
    e->position = is_outermost ? STARTS_SHARED : e->position;
    e->must_wait = task->symbol || (task->body.count && defines_symbol(task->body.items[0]));
    if (task->symbol && !task->is_parallel) {
        estimate_host_loop(e, task);
    } else {
        if (task->symbol)
            bind_value(&e->at, task->symbol, (int64_t)value_at(&e->at, ptoc_add(task->value, task->limit)) / 2);
        estimate_block(e, &task->body);
    }
    e->position = is_outermost ? AT_TOP : e->position;
}

static void estimate_task(estimator *e, const ptoc_task *task)
{
    const ptoc_chip *chip = e->facts.chip;
    double vector_cores = chip->groups * chip->vectors_per_group;
    task_work w;
    switch (task->kind) {
    case PTOC_TASK_VECTOR:
        w = launched_nest_work(e, task);
        launch_work(
            e, task, &w,
            w.extra_launches
                ? vector_cores
                : fmin(value_at(&e->at, parallel_units(task->nest, columns_worth_a_core(task->nest))), vector_cores));
        break;
    case PTOC_TASK_CUBE: {
        matmul p = matmul_of(task);
        w = matmul_work(&e->facts, &p, task, false, &e->at);
        launch_work(e, task, &w, chip->groups);
        break;
    }
    case PTOC_TASK_SORT:
    case PTOC_TASK_SCATTER:
        w = routine_work(&e->facts, task, vector_cores, &e->at);
        launch_work(e, task, &w, vector_cores);
        break;
    case PTOC_TASK_LET:
    case PTOC_TASK_READ:
        if (task->value && !task->symbol->usual)
            bind_value(&e->at, task->symbol, (int64_t)value_at(&e->at, task->value));
        break;
    case PTOC_TASK_SHARED:
        estimate_shared(e, task);
        break;
    case PTOC_TASK_LOOP:
        if (!*profile_of(e, task)) {
            loop_profile *profile = profile_loop(&e->facts, task);
            *profile_of(e, task) = profile;
        }
        w = loop_work(*profile_of(e, task), e->point, &e->at);
        launch_work(e, task, &w, w.busy_cores);
        break;
    case PTOC_TASK_FUNCTION:
        break;
    case PTOC_TASK_CALL:
        if (task->callee->symbol)
            bind_value(&e->at, task->callee->symbol, (int64_t)value_at(&e->at, task->value));
        e->call = task;
        estimate_block(e, &task->callee->body);
        e->call = NULL;
        break;
    case PTOC_TASK_REPEAT:
        estimate_host_loop(e, task);
        break;
    case PTOC_TASK_IF:
        estimate_block(e, holds_at(&e->at, task->condition) ? &task->body : &task->otherwise);
        break;
    }
}

static double estimate_tasks(estimator *e, const ptoc_tasks *tasks, ptoc_sweep_point point)
{
    const ptoc_module *module = e->facts.module;
    e->point = point;
    e->now_ns = e->launches = e->memory.allocated = e->memory.workspace_bytes = 0;
    e->was_on_vectors = e->was_on_one_group = false;
    e->memory.cached.count = e->at.bindings.count = 0;
    ptoc_foreach (dim, &module->dims)
        if ((*dim)->symbol)
            bind_value(&e->at, (*dim)->symbol, ptoc_symbol_at(point, (*dim)->symbol));
    if (point.ragged)
        bind_value(&e->at, point.ragged, point.ragged_size);
    ptoc_foreach (tensor, &e->warm) {
        double bytes = value_at(&e->at, ptoc_byte_count(module->context, (*tensor)->type));
        e->memory.allocated += bytes / 2;
        note_cached(&e->memory, *tensor, INT64_MIN, INT64_MAX, bytes);
        e->memory.allocated += bytes / 2;
    }
    estimate_block(e, tasks);
    return e->now_ns / 1000;
}

double estimate_us(estimator *e, ptoc_sweep_point point)
{
    return estimate_tasks(e, &e->facts.module->loops->tasks, point);
}

double weight_at(ptoc_sweep_point point)
{
    const double at_the_top = 0.15;
    int positions = ptoc_sweep_positions(point.module);
    double share = point.position == PTOC_TOP_OF_RANGES ? at_the_top : 1.0 / positions;
    return positions ? share / (1 + at_the_top) : 1;
}

static void warm_if_written_earlier(const ptoc_task *by, ptoc_address at, bool writes, void *user)
{
    (void)by;
    if (!writes && !at.buffer->loop && at.buffer->tensor->role != PTOC_INPUT)
        assume_warm(user, at.buffer->tensor);
}

launch_times estimate_launch(const ptoc_module *module, const ptoc_options *options, ptoc_task *task)
{
    estimator *e = new_estimator(module, options);
    ptoc_visit_accesses(task, warm_if_written_earlier, e);
    launch_times times = {module, ptoc_new_array(module->scratch, double, ptoc_sweep_positions(module) + 1)};
    foreach_weighted_point (point, module)
        times.us[point.position - PTOC_TOP_OF_RANGES] = estimate_tasks(e, &(ptoc_tasks){&task, 1}, point);
    return times;
}

double gain_over(launch_times usual, launch_times other)
{
    const double max_loss = log(1.015);
    double gain = 0;
    foreach_weighted_point (point, usual.module) {
        int index = point.position - PTOC_TOP_OF_RANGES;
        double here = log(fmax(usual.us[index], 1) / fmax(other.us[index], 1));
        if (here < -max_loss)
            return 0;
        gain += weight_at(point) * here;
    }
    return gain;
}

double estimated_workspace_bytes(const estimator *e)
{
    return e->memory.workspace_bytes;
}
