#include "tools/lib/tune/trial.h"

#include "backend/backend.h"
#include "tools/lib/report/folder.h"
#include "tools/lib/support/console.h"

#include <math.h>
#include <string.h>

enum { CACHE_ENTRIES = 1 << 16, MIN_TIMEOUT_SECONDS = 5, MAX_TIMEOUT_SECONDS = 3600 };

/* FNV-1a, with a last step that spreads its high bits over the low ones. */
uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t size)
{
    hash ^= UINT64_C(0xcbf29ce484222325);
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * UINT64_C(0x100000001b3);
    hash = (hash ^ hash >> 32) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 32;
}

/* The order of the settings does not matter. */
static uint64_t key_of(const setting_list *settings)
{
    uint64_t sum = 1;
    ptoc_foreach (each, settings) {
        const uint64_t op = hash_bytes((uint64_t)each->value, each->op, strlen(each->op));
        sum += hash_bytes(op, each->knob, strlen(each->knob));
    }
    return sum;
}

static double *cache_row(const trial_runner *runner, uint64_t key)
{
    return runner->cache.times_us + key % CACHE_ENTRIES * (size_t)runner->t->points.count;
}

const double *cached_times(const trial_runner *runner, uint64_t key)
{
    return runner->cache.keys[key % CACHE_ENTRIES] == key ? cache_row(runner, key) : NULL;
}

static void cache_times(trial_runner *runner, uint64_t key, const candidate *c)
{
    runner->cache.keys[key % CACHE_ENTRIES] = key;
    runner->cache.structures[key % CACHE_ENTRIES] = c->structure;
    for (int i = 0; i < runner->t->points.count; i++)
        cache_row(runner, key)[i] = c->times_us ? c->times_us[i] : NAN;
}

bool recall_candidate(const trial_runner *runner, ptoc_context *scratch, candidate *c)
{
    const uint64_t key = key_of(&c->settings);
    const double *times = cached_times(runner, key);
    const int count = runner->t->points.count;
    if (times && !isnan(*times)) {
        c->times_us = memcpy(ptoc_new_array(scratch, double, count), times, (size_t)count * sizeof *times);
        c->structure = runner->cache.structures[key % CACHE_ENTRIES];
    }
    return times != NULL;
}

void remember_candidate(trial_runner *runner, const candidate *c)
{
    const uint64_t key = key_of(&c->settings);
    runner->t->tried += !cached_times(runner, key);
    cache_times(runner, key, c);
}

bool has_time_left(const trial_runner *runner)
{
    return seconds_now() < runner->deadline;
}

bool may_go_on(trial_runner *runner)
{
    runner->t->is_complete &= has_time_left(runner);
    return has_time_left(runner);
}

typedef struct {
    trial_runner *runner;
    ptoc_context *scratch;
    candidate *candidates;
} trial_batch;

static double *read_times(const trial_batch *batch, const json_t *list)
{
    const int count = batch->runner->t->points.count;
    double *times = json_array_size(list) == (size_t)count ? ptoc_new_array(batch->scratch, double, count) : NULL;
    for (int i = 0; times && i < count; i++)
        times[i] = json_number_value(json_array_get(list, (size_t)i));
    return times;
}

static uint64_t bits_at(const json_t *object, const char *key)
{
    return (uint64_t)json_integer_value(json_object_get(object, key));
}

static void read_offers(ptoc_context *scratch, const json_t *offers, candidate *c)
{
    c->settings = (setting_list){0};
    foreach_json (entry, offers) {
        offer made = {{ptoc_intern_string(scratch, text_at(entry, "op")),
                       ptoc_intern_string(scratch, text_at(entry, "knob")), (int64_t)bits_at(entry, "value")}};
        foreach_json (option, json_object_get(entry, "options"))
            ptoc_push(scratch, &made.options, json_integer_value(option));
        ptoc_push(scratch, &c->offers, made);
        if (json_is_true(json_object_get(entry, "given")))
            ptoc_push(scratch, &c->settings, made.used);
    }
}

/* A schedule that cannot be built is only not a candidate. */
static void read_outcome(int index, const ptoc_outcome *outcome, void *user)
{
    const trial_batch *batch = user;
    candidate *c = &batch->candidates[index];
    if (outcome->timed_out || (!outcome->failure && !*outcome->results)) {
        batch->runner->t->is_complete = false;
        return;
    }
    json_t *results = json_loads(outcome->results, 0, NULL);
    c->times_us = read_times(batch, json_object_get(results, "times"));
    c->structure = bits_at(results, "structure");
    foreach_json (kernel, json_object_get(results, "kernels"))
        ptoc_push(batch->scratch, &c->kernels,
                  (kernel_time){ptoc_intern_string(batch->scratch, text_at(kernel, "name")), bits_at(kernel, "work"),
                                read_times(batch, json_object_get(kernel, "times"))});
    if (!c->is_group)
        remember_candidate(batch->runner, c);
    if (json_object_get(results, "ir"))
        cache_times(batch->runner, bits_at(results, "ir"), c);
    if (c->times_us && c->wants_details)
        read_offers(batch->scratch, json_object_get(results, "offers"), c);
    json_decref(results);
}

static int work(int index, void *user)
{
    const trial_batch *batch = user;
    const candidate *c = &batch->candidates[index];
    return c->wants_details || has_time_left(batch->runner) ? (int)run_trial(batch->runner, c, index) : STATUS_OK;
}

static bool is_on_device(const trial_runner *runner)
{
    return runner->t->settings->target == PTOC_TARGET_NPU;
}

/* Returns the first one's outcome. */
static ptoc_outcome run_workers(trial_runner *runner, ptoc_context *scratch, int count, candidate *candidates)
{
    /* A kernel is not cut off on a device, where its fault could outlive it. */
    const double seconds =
        is_on_device(runner) || candidates->wants_details ? MAX_TIMEOUT_SECONDS : runner->deadline - seconds_now();
    const ptoc_batch batch = {
        .timeout_seconds = (int)fmin(fmax(seconds, MIN_TIMEOUT_SECONDS), MAX_TIMEOUT_SECONDS),
        .most_at_once = is_on_device(runner) ? 1 : job_count(runner->t->call),
        .keep_results_apart = true,
        .work = work,
        .on_end = read_outcome,
        .user = &(trial_batch){runner, scratch, candidates},
    };
    ptoc_outcome *outcomes = ptoc_new_array(scratch, ptoc_outcome, count);
    ptoc_run_batch(scratch, &batch, count, NULL, outcomes);
    return outcomes[0];
}

void time_candidates(trial_runner *runner, ptoc_context *scratch, int count, candidate *candidates)
{
    show_progress(ptoc_format(scratch, "tuning: %d schedules tried, %.0f s left", runner->t->tried,
                              fmax(0, runner->deadline - seconds_now())));
    if (count > 0)
        run_workers(runner, scratch, count, candidates);
}

exit_status start_trials(trial_runner *runner, tuning *t, const char *folder, candidate *first)
{
    ptoc_context *context = t->call->context;
    *runner = (trial_runner){
        t,
        folder,
        .deadline = seconds_now() + t->budget_seconds,
        .module = parse_source(t->settings, t->file),
        .cache = {ptoc_new_array(context, uint64_t, CACHE_ENTRIES), ptoc_new_array(context, uint64_t, CACHE_ENTRIES),
                  ptoc_new_array(context, double, (size_t)CACHE_ENTRIES *(size_t)t->points.count)},
    };
    if (is_on_device(runner))
        runner->program = copy_program(t->call, t->file, t->module, "./");
    else if (!ptoc_simulated_pto_lib(&t->settings->toolchain, t->settings->target) && !ptoc_preload_llvm(context))
        return STATUS_FAILED;
    if (!runner->module || (is_on_device(runner) && !write_program_copy(&runner->program, folder)))
        return STATUS_FAILED;

    show_progress("tuning: timing the first schedule");
    first->wants_details = true;
    const ptoc_outcome outcome = run_workers(runner, context, 1, first);
    if (first->times_us)
        return STATUS_OK;
    fail(context, "cannot time %s:\n%s", t->module->name,
         *outcome.output   ? outcome.output
         : outcome.failure ? outcome.failure
                           : "it gave no times");
    return outcome.exit_status == STATUS_MISSING ? STATUS_MISSING : STATUS_FAILED;
}
