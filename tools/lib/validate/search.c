/* The trials of a bisection, each a `ptoc validate` of one kernel at one point. */
#include "tools/lib/validate/bisect.h"

#include "tools/lib/reference/reference.h"
#include "tools/lib/report/folder.h"
#include "tools/lib/support/console.h"
#include "tools/lib/validate/validate.h"

#include <string.h>

enum {
    BUILD_SECONDS = 1800,
    TRIAL_SECONDS = 300,
    RUNS_ON_DEVICE = 3, /* a race need not show every time */
};

static const char control_program[] = "input x: f32[64]\noutput y: f32[64]\ny = -x\n";

typedef struct {
    bisection *b;
    ptoc_context *context;
    bool is_on_device;
    exit_status status; /* once it is not STATUS_OK, no trial runs */
    int built;
    const char *control;
} search;

static bool has_stopped(const search *s)
{
    return s->status != STATUS_OK || s->b->found == DIAGNOSIS_DEVICE;
}

ptoc_command emitting_line(const bisection *b, ptoc_command part, bool cautious, const char *output)
{
    ptoc_context *context = b->call->context;
    ptoc_command line = ptoc_line(context, ptoc_format(context, "./%s", b->program.name), "-o", output, "--chip",
                                  chip_option(b->call, b->settings));
    append_words(context, &line, b->program.definitions);
    append_words(context, &line, part);
    pass_on_options(
        b->call, TAKES(FUSE) | TAKES(NO_FUSE) | TAKES(COMPOSE) | TAKES(NO_L2_BYPASS) | TAKES(BATCH_INVARIANT), &line);
    if (has_option(b->call, OPTION_SCHEDULE))
        ptoc_add_words(context, &line, "--schedule", BISECT_SCHEDULE);
    if (cautious)
        ptoc_add_words(context, &line, "--cautious");
    return line;
}

ptoc_command checking_line(const bisection *b, ptoc_command part, const char *kernel, int blocks)
{
    ptoc_context *context = b->call->context;
    ptoc_command line =
        ptoc_line(context, "validate", ptoc_format(context, "./%s", b->program.name), "--kernel", kernel);
    append_words(context, &line, b->program.definitions);
    append_words(context, &line, part);
    if (*point_string(b->module, b->dims))
        ptoc_add_words(context, &line, "--at", point_string(b->module, b->dims));
    if (blocks)
        ptoc_add_words(context, &line, "--blocks", ptoc_format(context, "%d", blocks));
    pass_on_options(b->call, TAKES(SEED), &line);
    append_words(context, &line, toolchain_options(b->settings));
    return line;
}

static void stop_at(search *s, ptoc_command line, ptoc_outcome outcome)
{
    fail(s->context, "cannot go on, as `%s` %s:\n%s", ptoc_quote_command(s->context, &line), outcome.failure,
         outcome.output);
    s->status = outcome.exit_status == STATUS_MISSING ? STATUS_MISSING : STATUS_FAILED;
}

static void run_build(search *s, ptoc_command line, bool for_device)
{
    if (has_stopped(s))
        return;
    ptoc_add_words(s->context, &line, "--target", for_device ? "npu" : "sim");
    append_words(s->context, &line, toolchain_options(s->b->settings));
    show_progress("building");
    ptoc_outcome outcome = run_child(s->context, line, s->b->folder, BUILD_SECONDS);
    if (outcome.failure)
        stop_at(s, line, outcome);
}

static const char *build(search *s, ptoc_command part, bool cautious, bool for_device)
{
    const char *kernel = ptoc_format(s->context, "trial_%d.so", ++s->built);
    run_build(s, emitting_line(s->b, part, cautious, kernel), for_device);
    return kernel;
}

static void read_verdict(search *s, const json_t *report, trial *tried)
{
    const json_t *at = json_array_get(json_object_get(report, "points"), 0);
    const json_t *check = json_array_get(json_object_get(at, "checks"), 0);
    if (!check) {
        s->status = fail(s->context, "cannot run %s: %s", tried->title, text_at(at, "reason"));
        return;
    }
    tried->message = ptoc_format(s->context, "%s", text_at(check, "message"));
    tried->result = json_is_true(json_object_get(check, "hung"))              ? TRIAL_HANGS
                    : json_is_true(json_object_get(check, "fault"))           ? TRIAL_FAULTS
                    : json_is_true(json_object_get(check, "ill_conditioned")) ? TRIAL_SET_ASIDE
                                                                              : TRIAL_DIFFERS;
}

static trial run_once(search *s, const char *title, ptoc_command line, bool is_on_device)
{
    int64_t seconds = s->b->call->options[OPTION_TIMEOUT].number;
    trial tried = {.title = title, .is_on_device = is_on_device};
    ptoc_command asking = {0};
    append_words(s->context, &asking, line);
    ptoc_add_words(s->context, &asking, "--json");
    show_progress(title);
    ptoc_outcome outcome = run_child(s->context, asking, s->b->folder, seconds ? (int)seconds : TRIAL_SECONDS);
    if (!outcome.failure)
        return tried;
    json_t *report = json_loads(outcome.results, 0, NULL);
    if (outcome.exit_status < 0) {
        tried.result = outcome.timed_out ? TRIAL_HANGS : TRIAL_CRASHES;
        tried.message = ptoc_format(s->context, "its process %s\n%s", outcome.failure, outcome.output);
    } else if (report) {
        read_verdict(s, report, &tried);
    } else {
        stop_at(s, line, outcome);
    }
    json_decref(report);
    return tried;
}

static void record(search *s, trial tried)
{
    if (s->status != STATUS_OK)
        return;
    ptoc_push(s->context, &s->b->trials, tried);
    if (s->b->on_trial)
        s->b->on_trial(s->b);
}

/* A fault can outlive its process, and would then be blamed on whatever runs next. */
static void check_device(search *s)
{
    if (!s->is_on_device || has_stopped(s))
        return;
    ptoc_command line = ptoc_line(s->context, "validate", s->control, "--kernel", "control.so");
    append_words(s->context, &line, toolchain_options(s->b->settings));
    trial tried = run_once(s, "a trivial kernel, as a control", line, true);
    if (tried.result != TRIAL_PASSED) {
        record(s, tried);
        s->b->found = DIAGNOSIS_DEVICE;
    }
}

static void prepare_control(search *s)
{
    ptoc_text text = {.context = s->context};
    ptoc_print(&text, "%s", control_program);
    s->control = strcmp(s->b->program.name, "control.pto") == 0 ? "trivial.pto" : "control.pto";
    if (!write_in(s->b->folder, s->control, text))
        s->status = STATUS_FAILED;
    run_build(s,
              ptoc_line(s->context, s->control, "-o", "control.so", "--chip", chip_option(s->b->call, s->b->settings)),
              true);
    check_device(s);
}

static trial_result try_kernel(search *s, const char *title, ptoc_command part, const char *kernel, int blocks,
                               bool is_on_device)
{
    trial tried = {0};
    for (int run = 0; run < (is_on_device ? RUNS_ON_DEVICE : 1) && !tried.result && !has_stopped(s); run++)
        tried = run_once(s, title, checking_line(s->b, part, kernel, blocks), is_on_device);
    if (!has_stopped(s))
        record(s, tried);
    if (is_on_device && tried.result > TRIAL_DIFFERS)
        check_device(s);
    return tried.result;
}

static trial_result try_as_asked(search *s, const char *title, ptoc_command part, const char *kernel)
{
    return try_kernel(s, title, part, kernel, (int)s->b->call->options[OPTION_BLOCKS].number, s->is_on_device);
}

static bool is_failure(trial_result result)
{
    return result >= TRIAL_DIFFERS;
}

/* The cheapest point that is left, which it takes off the list. */
static point take_cheapest(const ptoc_module *module, point_list *points)
{
    point *cheapest = points->items;
    ptoc_foreach (at, points)
        if (estimate_cost(module, at->dims).operations < estimate_cost(module, cheapest->dims).operations)
            cheapest = at;
    point taken = *cheapest;
    *cheapest = points->items[--points->count];
    return taken;
}

/* Leaves `dims` at the cheapest point where the chain fails, if there is one. */
static bool find_point(search *s, const char *chain, point_list points)
{
    bisection *b = s->b;
    bool ran = false;
    while (points.count > 0 && !has_stopped(s)) {
        point at = take_cheapest(b->module, &points);
        const char *sizes = point_string(b->module, at.dims);
        if (!is_required(at) && reason_to_leave_out(b->module, at, b->call->options[OPTION_LIMIT].number, 0))
            continue;
        ran = true;
        b->dims = at.dims;
        const char *title = ptoc_format(s->context, "the chain%s%s", *sizes ? " at " : "", sizes);
        trial_result result = try_as_asked(s, title, (ptoc_command){0}, chain);
        if (is_failure(result))
            return true;
        if (result == TRIAL_SET_ASIDE)
            b->found = DIAGNOSIS_ROUNDING;
    }
    if (!ran && !has_stopped(s))
        s->status = fail(s->context, "every point of %s is too large to run", b->module->name);
    b->dims = NULL;
    return false;
}

static ptoc_command part_options(const search *s, const char *option, const ptoc_stage *stage)
{
    return ptoc_command_of(s->context, (const char *const[]){option, stage->name, NULL});
}

/* Sets the guilty stage and the least part that fails, and returns that part's kernel. */
static const char *find_stage(search *s, const char *chain)
{
    bisection *b = s->b;
    ptoc_stage *const *stages = b->module->graph->stages.items;
    int last = b->module->graph->stages.count - 1, index = 0;
    const char *kernel = chain;
    for (; index < last && !has_stopped(s); index++) {
        ptoc_command prefix = part_options(s, "--through", stages[index]);
        const char *built = build(s, prefix, false, s->is_on_device);
        if (is_failure(
                try_as_asked(s, ptoc_format(s->context, "the chain through %s", stages[index]->name), prefix, built))) {
            b->part = prefix;
            kernel = built;
            break;
        }
    }
    b->guilty = stages[index];
    if (index == 0)
        return kernel;
    ptoc_command alone = part_options(s, "--stage", b->guilty);
    const char *built = build(s, alone, false, s->is_on_device);
    b->needs_earlier_stages =
        !is_failure(try_as_asked(s, ptoc_format(s->context, "stage %s alone", b->guilty->name), alone, built));
    if (!b->needs_earlier_stages)
        b->part = alone;
    return b->needs_earlier_stages ? kernel : built;
}

static diagnosis find_cause(search *s, const char *kernel)
{
    bisection *b = s->b;
    const char *name =
        ptoc_format(s->context, b->needs_earlier_stages ? "the chain through %s" : "stage %s", b->guilty->name);
    const char *cautious = build(s, b->part, true, s->is_on_device);
    bool fails_on_one_core =
        is_failure(try_kernel(s, ptoc_format(s->context, "%s on one core", name), b->part, kernel, 1, s->is_on_device));
    bool fails_with_barriers = is_failure(
        try_as_asked(s, ptoc_format(s->context, "%s single-buffered, with full barriers", name), b->part, cautious));
    trial_result safest =
        try_kernel(s, ptoc_format(s->context, "%s on one core, single-buffered, with full barriers", name), b->part,
                   cautious, 1, s->is_on_device);
    if (s->is_on_device)
        b->passes_on_simulator = !is_failure(try_kernel(s, ptoc_format(s->context, "%s on the simulator", name),
                                                        b->part, build(s, b->part, false, false), 0, false));
    if (is_failure(safest))
        return safest == TRIAL_DIFFERS ? DIAGNOSIS_ARITHMETIC : DIAGNOSIS_FAULT;
    if (fails_on_one_core == fails_with_barriers)
        return DIAGNOSIS_RACE;
    return fails_on_one_core ? DIAGNOSIS_RACE_IN_CORE : DIAGNOSIS_RACE_BETWEEN_CORES;
}

exit_status search_for_fault(bisection *b, point_list points)
{
    search s = {.b = b, .context = b->call->context, .is_on_device = b->settings->target == PTOC_TARGET_NPU};
    if (s.is_on_device)
        prepare_control(&s);
    const char *chain = build(&s, (ptoc_command){0}, false, s.is_on_device);
    if (!find_point(&s, chain, points))
        return s.status;
    diagnosis cause = find_cause(&s, find_stage(&s, chain));
    if (b->found == DIAGNOSIS_DEVICE)
        b->guilty = NULL;
    else
        b->found = cause;
    return s.status;
}
