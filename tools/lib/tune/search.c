#include "tools/lib/tune/search.h"

#include "ir/schedule/schedule.h"
#include "ir/schedule/schedule_file.h"
#include "tools/lib/report/folder.h"
#include "tools/lib/support/console.h"
#include "tools/lib/support/files.h"

#include <math.h>
#include <string.h>

enum { FIRST_TIMEOUT_SECONDS = 3600, LEAST_TIMEOUT_SECONDS = 5 };

typedef struct {
    tuning *t;
    ptoc_context *context;
    const char *folder;
    program_copy program;
    ptoc_map tried; /* by the text of a schedule */
    double deadline;
    exit_status status;
} searcher;

ptoc_schedule *schedule_of(ptoc_context *context, const setting_list *settings)
{
    ptoc_schedule *schedule = ptoc_new(context, ptoc_schedule);
    ptoc_foreach (each, settings) {
        ptoc_choice *choice = ptoc_choice_of(context, schedule, each->nest, each->knob);
        choice->value = each->value;
        choice->is_given = true;
    }
    return schedule;
}

ptoc_schedule *full_schedule(const tuning *t, const setting_list *settings)
{
    build_settings build = *t->settings;
    build.options.schedule = schedule_of(build.context, settings);
    ptoc_module *module = parse_source(&build, t->file);
    return module && ptoc_run_pipeline(module, &build.options, NULL, "tile") ? build.options.schedule : NULL;
}

static ptoc_text text_of(const searcher *s, const setting_list *settings)
{
    ptoc_text text = {.context = s->context};
    ptoc_schedule *schedule = schedule_of(s->context, settings);
    ptoc_foreach (choice, &schedule->choices)
        (*choice)->was_asked = true;
    ptoc_print_schedule(&text, schedule, s->t->module->name);
    return text;
}

static bool is_on_device(const searcher *s)
{
    return s->t->settings->target == PTOC_TARGET_NPU;
}

static ptoc_command timing_line(const searcher *s, const char *schedule)
{
    const invocation *call = s->t->call;
    ptoc_command line = ptoc_line(s->context, "bench", s->program.name, "--json", "--schedule", schedule, "--chip",
                                  chip_option(call, s->t->settings), "--target", is_on_device(s) ? "npu" : "sim");
    append_words(s->context, &line, s->program.definitions);
    append_words(s->context, &line, toolchain_options(s->t->settings));
    pass_on_options(call, TAKES(AT) | TAKES(FUSE) | TAKES(NO_FUSE) | TAKES(COMPOSE) | TAKES(NO_L2_BYPASS), &line);
    return line;
}

static void read_times(const searcher *s, const char *results, candidate *c)
{
    json_t *report = json_loads(results, 0, NULL);
    const json_t *points = json_object_get(report, "points");
    double longest = 0;
    if (json_array_size(points) == (size_t)s->t->points.count)
        c->times_us = ptoc_new_array(s->context, double, s->t->points.count);
    for (int i = 0; c->times_us && i < s->t->points.count; i++) {
        const json_t *at = json_array_get(points, (size_t)i);
        c->times_us[i] = json_number_value(json_object_get(at, "time_us"));
        foreach_json (stage, json_object_get(at, "stages")) {
            double time = json_number_value(json_object_get(stage, "time_us"));
            if (time <= longest)
                continue;
            longest = time;
            c->slowest_stage = ptoc_format(s->context, "%s", text_at(stage, "name"));
            c->bound = ptoc_format(s->context, "%s", text_at(at, "bound"));
        }
    }
    json_decref(report);
}

/* A schedule that cannot be built is only not a candidate. Returns the first one's outcome. */
static ptoc_outcome time_candidates(searcher *s, int count, candidate *candidates, int timeout_seconds)
{
    ptoc_command *lines = ptoc_new_array(s->context, ptoc_command, count);
    ptoc_outcome *outcomes = ptoc_new_array(s->context, ptoc_outcome, count);
    for (int i = 0; i < count; i++) {
        const char *name = ptoc_format(s->context, "schedule_%d.txt", i);
        if (!write_in(s->folder, name, text_of(s, &candidates[i].settings)))
            s->status = STATUS_FAILED;
        lines[i] = timing_line(s, name);
    }
    run_children(s->context, (ptoc_batch){.timeout_seconds = timeout_seconds, .folder = s->folder}, count, lines,
                 outcomes);
    for (int i = 0; i < count; i++) {
        s->t->tried += !outcomes[i].timed_out;
        if (!outcomes[i].failure)
            read_times(s, outcomes[i].results, &candidates[i]);
    }
    return outcomes[0];
}

/* The geometric mean over the points, against the start. Infinite if it is slower at any of them. */
static double relative_time(const searcher *s, const candidate *c)
{
    double logarithm = 0;
    for (int i = 0; i < s->t->points.count; i++) {
        if (!c->times_us || c->times_us[i] > s->t->start.times_us[i])
            return INFINITY;
        logarithm += log(c->times_us[i] / s->t->start.times_us[i]) / s->t->points.count;
    }
    return exp(logarithm);
}

static bool is_better(const searcher *s, const candidate *c)
{
    const double least_gain = is_on_device(s) ? 0.02 : 0.002; /* a device's times vary from run to run */
    return relative_time(s, c) < relative_time(s, &s->t->best) * (1 - least_gain);
}

static bool attacks(const char *knob, const char *bound)
{
    static const char *const knobs_by_bound[][2] = {
        {"cube", " block_rows block_columns rows "},       {"vector", " tile rows buffers "},
        {"memory", " band buffers split ub_percent "},     {"l2", " band block_rows block_columns rows "},
        {"load", " block_rows block_columns buffers "},    {"store", " block_columns buffers "},
        {"latency", " lead tile split items ub_percent "}, {"launch", " fuse split "},
    };
    for (int i = 0; bound && i < PTOC_COUNT(knobs_by_bound); i++) {
        const char *found = strcasecmp(knobs_by_bound[i][0], bound) == 0 ? strstr(knobs_by_bound[i][1], knob) : NULL;
        if (found && found[-1] == ' ' && found[strlen(knob)] == ' ')
            return true;
    }
    return false;
}

/* 0 comes first. The form of a loop decides which nests there are, so it comes before their choices. */
static int urgency_of(const candidate *best, const ptoc_choice *choice)
{
    if (strncmp(choice->nest, "around_", strlen("around_")) == 0)
        return 0;
    bool is_in_slowest =
        best->slowest_stage && strncmp(choice->nest, best->slowest_stage, strlen(best->slowest_stage)) == 0;
    return 1 + 2 * !is_in_slowest + !attacks(choice->knob, best->bound);
}

static candidate with_setting(const searcher *s, const candidate *base, setting changed)
{
    candidate c = {0};
    ptoc_foreach (each, &base->settings)
        if (strcmp(each->nest, changed.nest) != 0 || strcmp(each->knob, changed.knob) != 0)
            ptoc_push(s->context, &c.settings, *each);
    ptoc_push(s->context, &c.settings, changed);
    return c;
}

static bool is_another_kernel(const ptoc_choice *choice, int64_t option)
{
    const bool is_capped = choice->cap.reason && choice->cap.value < choice->value;
    return is_capped ? option < ptoc_effective_value(choice) : option != choice->value;
}

static setting_list moves_from_best(const searcher *s)
{
    enum { URGENCIES = 5 };
    setting_list moves = {0};
    const ptoc_schedule *schedule = full_schedule(s->t, &s->t->best.settings);
    for (int urgency = 0; schedule && urgency < URGENCIES; urgency++)
        ptoc_foreach (choice, &schedule->choices)
            ptoc_foreach (option, &(*choice)->options)
                if (is_another_kernel(*choice, *option) && urgency_of(&s->t->best, *choice) == urgency)
                    ptoc_push(s->context, &moves, (setting){(*choice)->nest, (*choice)->knob, *option});
    return moves;
}

static bool is_new(searcher *s, const candidate *c)
{
    ptoc_text text = text_of(s, &c->settings);
    void **slot = ptoc_map_slot(s->context, &s->tried, text.data, text.length);
    bool was_tried = *slot != NULL;
    *slot = s;
    return !was_tried;
}

/* Each gain is kept at once, and the later moves start from it. Returns whether there was any. */
static bool try_moves(searcher *s, setting_list moves)
{
    tuning *t = s->t;
    int jobs = is_on_device(s) ? 1 : job_count(t->call);
    candidate *batch = ptoc_new_array(s->context, candidate, jobs);
    bool has_gained = false;
    for (int next = 0; next < moves.count && s->status == STATUS_OK;) {
        double left = s->deadline - seconds_now();
        if (left <= 0) {
            t->is_complete = false;
            return false;
        }
        int count = 0;
        for (; count < jobs && next < moves.count; next++) {
            batch[count] = with_setting(s, &t->best, moves.items[next]);
            count += is_new(s, &batch[count]);
        }
        show_progress(ptoc_format(s->context, "tuning: %d schedules tried, %.1f%% gained, %.0f s left", t->tried,
                                  100 * (1 - relative_time(s, &t->best)), left));
        /* A kernel is not cut off on a device, where its fault could outlive it. */
        if (count)
            time_candidates(s, count, batch,
                            is_on_device(s) ? FIRST_TIMEOUT_SECONDS
                                            : (int)fmin(fmax(left, LEAST_TIMEOUT_SECONDS), FIRST_TIMEOUT_SECONDS));
        for (int i = 0; i < count; i++) {
            if (is_better(s, &batch[i])) {
                t->best = batch[i];
                has_gained = true;
            }
        }
    }
    return has_gained;
}

static bool search_in(const char *folder, void *user)
{
    searcher *s = user;
    tuning *t = s->t;
    s->folder = folder;
    if (!write_program_copy(&s->program, folder))
        return false;
    show_progress("tuning: timing the first schedule");
    ptoc_outcome first = time_candidates(s, 1, &t->start, FIRST_TIMEOUT_SECONDS);
    if (!t->start.times_us) {
        fail(s->context, "cannot time %s:\n%s", t->module->name, *first.output ? first.output : first.failure);
        s->status = first.exit_status == STATUS_MISSING ? STATUS_MISSING : STATUS_FAILED;
        return true;
    }
    t->best = t->start;
    t->is_complete = true;
    while (try_moves(s, moves_from_best(s)))
        ;
    return true;
}

exit_status search_schedules(tuning *t)
{
    ptoc_context *context = t->call->context;
    searcher s = {t, context, .program = copy_program(t->call, t->file, t->module, "./"),
                  .deadline = seconds_now() + t->budget_seconds};
    ptoc_foreach (choice, &t->settings->options.schedule->choices)
        if ((*choice)->is_given)
            ptoc_push(context, &t->start.settings, (setting){(*choice)->nest, (*choice)->knob, (*choice)->value});
    bool has_run = with_scratch_folder(context, search_in, &s);
    show_progress("");
    return has_run ? s.status : STATUS_FAILED;
}
