/* One trial, in its forked worker: lower the program, and time it unless that tile IR has been timed already. */
#include "ir/schedule/schedule_file.h"
#include "tools/lib/bench/bench.h"
#include "tools/lib/report/folder.h"
#include "tools/lib/support/console.h"
#include "tools/lib/tune/trial.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { DEVICE_TIMEOUT_SECONDS = 3600 };

typedef struct {
    const trial_runner *runner;
    const tuning *t;
    const candidate *c;
    int index;
    build_settings settings;
    ptoc_module *module;
    json_t *results;
    exit_status status;
} trial;

static int count_given(const ptoc_schedule *schedule)
{
    int count = 0;
    ptoc_foreach (choice, &schedule->choices)
        count += (*choice)->is_given;
    return count;
}

/* After one choice has changed, the value of a later one may no longer be offered. The pass then fails and withdraws
 * that value, so the next attempt takes its default. */
static bool lower(trial *x)
{
    for (;;) {
        const int given = count_given(x->settings.options.schedule);
        if (lower_module(&x->settings, x->module))
            return true;
        if (count_given(x->settings.options.schedule) == given || !(x->module = parse_source(&x->settings, x->t->file)))
            return false;
        ptoc_foreach (choice, &x->settings.options.schedule->choices)
            (*choice)->was_asked = false;
    }
}

static json_t *bits_json(uint64_t bits)
{
    return json_integer((json_int_t)bits);
}

static void add_offers(const trial *x)
{
    json_t *offers = json_array(), *ops = json_object();
    uint64_t structure = 0;
    ptoc_foreach (entry, &x->settings.options.schedule->choices) {
        const ptoc_choice *choice = *entry;
        if (!choice->was_asked)
            continue;
        if (!json_object_get(ops, choice->nest))
            structure += hash_bytes(0, choice->nest, strlen(choice->nest));
        json_object_set_new_nocheck(ops, choice->nest, json_true());
        json_t *options = json_array();
        ptoc_foreach (option, &choice->options)
            json_array_append_new(options, json_integer(*option));
        json_array_append_new(offers, json_pack("{so so sI sb so}", "op", json_text(choice->nest), "knob",
                                                json_text(choice->knob), "value", (json_int_t)choice->value, "given",
                                                choice->is_given, "options", options));
    }
    json_decref(ops);
    json_object_set_new(x->results, "structure", bits_json(structure));
    json_object_set_new(x->results, "offers", x->c->wants_details ? offers : json_null());
}

static void add_time(const trial *x, double time_us)
{
    json_array_append_new(json_object_get(x->results, "times"), json_real(time_us));
}

static json_t *entry_of_kernel(const trial *x, json_t *by_name, const char *name)
{
    json_t *entry = json_object_get(by_name, name);
    if (entry)
        return entry;
    json_t *times = json_array();
    for (int i = 0; i < x->t->points.count; i++)
        json_array_append_new(times, json_real(0));
    entry = json_pack("{so si so}", "name", json_text(name), "work", 0, "times", times);
    json_object_set_new_nocheck(by_name, name, entry);
    json_array_append(json_object_get(x->results, "kernels"), entry);
    return entry;
}

static void add_kernel_time(json_t *entry, size_t at_point, const ptoc_stage_time *launches)
{
    json_t *work = json_object_get(entry, "work"), *time = json_array_get(json_object_get(entry, "times"), at_point);
    int64_t counts[] = {launches->read_bytes, launches->written_bytes, 0};
    for (int i = 0; i < launches->line_count; i++)
        counts[2] += launches->lines[i].count;
    json_integer_set(work, (json_int_t)hash_bytes((uint64_t)json_integer_value(work), counts, sizeof counts));
    json_real_set(time, json_real_value(time) + launches->time_us);
}

static void print_results(const json_t *results)
{
    json_dumpf(results, stdout, JSON_COMPACT);
    fflush(stdout);
}

/* A poor schedule can keep the simulator busy a hundred times as long as a good one, so this worker ends at once. */
static void give_up(void *results)
{
    print_results(results);
    _exit(STATUS_FAILED);
}

static exit_status time_on_model(ptoc_device *host, void *user)
{
    const trial *x = user;
    /* The model adds up its times by stage, so each kernel becomes one. */
    ptoc_foreach (kernel, &x->module->program->kernels)
        (*kernel)->stage = (*kernel)->name;
    loaded_kernel kernel;
    bench_report report;
    ptoc_time_limit *limits = ptoc_new_array(x->settings.context, ptoc_time_limit, x->t->points.count);
    for (int i = 0; x->c->limits_us && i < x->t->points.count; i++)
        limits[i] = (ptoc_time_limit){x->c->limits_us[i], give_up, x->results};
    const bench_request request = {.points = x->t->points, .limits = limits};
    if (!build_and_load_kernel(&x->settings, host, x->module, &kernel) ||
        !bench_kernel(&x->settings, &kernel, x->t->module, &request, &report))
        return STATUS_FAILED;
    json_t *by_name = json_object();
    ptoc_foreach (at, &report.points) {
        add_time(x, at->time_us);
        ptoc_foreach (launches, &at->stages)
            add_kernel_time(entry_of_kernel(x, by_name, launches->name), (size_t)(at - report.points.items), launches);
    }
    json_decref(by_name);
    return STATUS_OK;
}

/* A device's runtime does not survive a fork, so there a new `ptoc bench` does the timing. */
static exit_status time_on_device(const trial *x)
{
    ptoc_context *context = x->settings.context;
    const program_copy *program = &x->runner->program;
    const char *name = ptoc_format(context, "schedule_%d.txt", x->index);
    ptoc_text schedule = {.context = context};
    ptoc_print_schedule(&schedule, x->settings.options.schedule, x->module->name);
    if (!write_in(x->runner->folder, name, schedule))
        return STATUS_FAILED;
    ptoc_command line = ptoc_line(context, "bench", program->name, "--json", "--schedule", name, "--chip",
                                  chip_option(x->t->call, &x->settings), "--target", "npu");
    append_words(context, &line, program->definitions);
    append_words(context, &line, toolchain_options(&x->settings));
    pass_on_options(x->t->call,
                    TAKES(AT) | TAKES(FUSE) | TAKES(NO_FUSE) | TAKES(COMPOSE) | TAKES(NO_L2_BYPASS) |
                        TAKES(BATCH_INVARIANT),
                    &line);
    const ptoc_outcome outcome = run_child(context, line, x->runner->folder, DEVICE_TIMEOUT_SECONDS);
    if (outcome.failure) {
        fputs(*outcome.output ? outcome.output : outcome.failure, stderr);
        return outcome.exit_status == STATUS_MISSING ? STATUS_MISSING : STATUS_FAILED;
    }
    json_t *report = json_loads(outcome.results, 0, NULL);
    foreach_json (at, json_object_get(report, "points"))
        add_time(x, json_number_value(json_object_get(at, "time_us")));
    json_decref(report);
    return STATUS_OK;
}

static bool lower_and_time(ptoc_context *context, void *user)
{
    trial *x = user;
    x->settings.options.schedule = schedule_of(context, &x->c->settings);
    if (!lower(x))
        return false;
    add_offers(x);
    ptoc_text ir = {.context = context};
    ptoc_print_module(&ir, x->module);
    const ptoc_chip *chip = &x->module->program->chip; /* the text only names it, and a plugin may change it */
    const uint64_t key = hash_bytes(hash_bytes(0, chip, sizeof *chip), ir.data, ir.length);
    json_object_set_new(x->results, "ir", bits_json(key));

    const double *known = x->c->wants_details || x->c->is_group ? NULL : cached_times(x->runner, key);
    if (known && isnan(*known))
        return false;
    for (int i = 0; known && i < x->t->points.count; i++)
        add_time(x, known[i]);
    if (known)
        x->status = STATUS_OK;
    else if (x->settings.target == PTOC_TARGET_NPU)
        x->status = time_on_device(x);
    else
        x->status = with_device(&x->settings, time_on_model, x);
    return true;
}

exit_status run_trial(const trial_runner *runner, const candidate *c, int index)
{
    trial x = {runner, runner->t, c, index, *runner->t->settings, runner->module, .status = STATUS_FAILED};
    x.results = json_pack("{s[] s[]}", "times", "kernels");
    setenv("TMPDIR", runner->folder, true); /* so that even a crash leaves no file behind */
    ptoc_guard(x.settings.context, lower_and_time, &x);
    print_results(x.results);
    return x.status;
}
