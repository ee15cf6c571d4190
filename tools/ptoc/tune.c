/* `ptoc tune`. */
#include "ir/schedule/actions.h"
#include "ir/schedule/schedule_file.h"
#include "tools/lib/bench/bench.h"
#include "tools/lib/driver/import.h"
#include "tools/lib/reference/reference.h"
#include "tools/lib/support/console.h"
#include "tools/lib/support/files.h"
#include "tools/lib/tune/tuning.h"
#include "tools/lib/validate/validate.h"
#include "tools/ptoc/commands.h"

enum { USUAL_BUDGET_SECONDS = 60 };

static const char *source_of(const tuning *t)
{
    return t->settings->target == PTOC_TARGET_NPU ? "device" : "model";
}

/* The points that were tuned for can be far too large to simulate, so only the cheapest point has to run. */
static exit_status validate_winner(const tuning *t, int *points_run)
{
    validation_request request = {.points = usual_points(t->module),
                                  .chain_only = true,
                                  .operation_limit = t->call->options[OPTION_LIMIT].number};
    ptoc_foreach (at, &t->points)
        add_point(t->module, &request.points, *at);
    point *cheapest = request.points.items;
    ptoc_foreach (at, &request.points) {
        at->kind = POINT_EDGE;
        if (estimate_cost(t->module, at->dims).operations < estimate_cost(t->module, cheapest->dims).operations)
            cheapest = at;
    }
    cheapest->kind = POINT_ASKED;

    build_settings settings = *t->settings;
    settings.options.schedule = schedule_of(settings.context, &t->best);
    validation_report report;
    show_progress("validating the winner");
    exit_status status = validate_program(&settings, t->file, &request, &report);
    show_progress("");
    if (status != STATUS_OK)
        return status;
    ptoc_foreach (result, &report.points)
        *points_run += !result->left_out;
    if (!report.passed) {
        report_validation_failure(&report);
        ptoc_foreach (result, &report.points)
            if (result->left_out && result->at.kind == POINT_ASKED)
                ptoc_note(settings.context, (ptoc_location){0},
                          "even the cheapest point is %s; -D can shrink it, and --no-validate skips it",
                          result->left_out);
        ptoc_note(settings.context, (ptoc_location){0},
                  "the fastest schedule does not pass validation, so none was kept");
    }
    return report.passed ? STATUS_OK : STATUS_FAILED;
}

static void describe(ptoc_text *text, const tuning *t, int points_run)
{
    ptoc_print(text, "# Tuned on the %s of a %s: %d schedules tried%s; ", source_of(t), t->settings->options.chip->name,
               t->tried, t->is_complete ? "" : " before the budget ran out");
    if (points_run)
        ptoc_print(text, "validated at %d point%s.\n", points_run, points_run == 1 ? "" : "s");
    else
        ptoc_print(text, "not validated.\n");
    for (int i = 0; i < t->points.count; i++) {
        const char *sizes = point_string(t->module, t->points.items[i].dims);
        ptoc_print(text, "#   %s%s%.2f us, from %.2f us\n", sizes, *sizes ? ": " : "", t->best_us[i], t->start_us[i]);
    }
}

static json_t *tuning_json(const tuning *t, int points_run, const char *schedule)
{
    json_t *points = json_array(), *changes = json_array();
    for (int i = 0; i < t->points.count; i++)
        json_array_append_new(points, json_pack("{so so so}", "dims", point_json(t->module, t->points.items[i].dims),
                                                "default_us", rounded_json(t->start_us[i]), "tuned_us",
                                                rounded_json(t->best_us[i])));
    ptoc_foreach (each, &t->best) {
        const char *action = ptoc_action_text(t->call->context, ptoc_action_of(each->knob), each->op, each->value);
        json_array_append_new(changes,
                              json_pack("{so so sI so}", "nest", json_text(each->op), "choice", json_text(each->knob),
                                        "value", (json_int_t)each->value, "action", json_text(action)));
    }
    return json_pack("{si so ss ss si sb si so so so}", "version", 1, "kernel", json_text(t->module->name), "chip",
                     t->settings->options.chip->name, "source", source_of(t), "tried", t->tried, "complete",
                     t->is_complete, "validated_points", points_run, "points", points, "changes", changes, "schedule",
                     json_text(schedule));
}

static exit_status keep_winner(const tuning *t)
{
    const char *path = t->call->options[OPTION_OUTPUT].text;
    int points_run = 0;
    exit_status status = has_option(t->call, OPTION_NO_VALIDATE) ? STATUS_OK : validate_winner(t, &points_run);
    ptoc_schedule *schedule = status == STATUS_OK ? full_schedule(t, &t->best) : NULL;
    if (!schedule)
        return status == STATUS_OK ? STATUS_FAILED : status;
    ptoc_text text = {.context = t->call->context};
    describe(&text, t, points_run);
    size_t summary_length = text.length;
    ptoc_print_schedule(&text, schedule, t->module->name);
    bool wants_json = has_option(t->call, OPTION_JSON);
    if ((path || !wants_json) && !write_text(path, &text))
        return STATUS_FAILED;
    if (wants_json)
        print_json(tuning_json(t, points_run, text.data));
    else if (path)
        printf("%.*s", (int)summary_length, text.data);
    return STATUS_OK;
}

static exit_status tune(const invocation *call)
{
    const char *path = call->operands.items[0];
    if (is_cpp_path(path) || is_library(path))
        return usage_error(call, "tuning needs a program, and %s has no schedule", path);
    if (protect_inputs(call, OPTION_OUTPUT, TAKES(SCHEDULE))) /* which may be tuned further in place */
        return STATUS_USAGE;
    build_settings settings;
    exit_status status;
    if ((status = read_settings(call, &settings)) || (status = choose_target(&settings)))
        return status;
    tuning t = {call, &settings, read_program(&settings, path),
                .budget_seconds = has_option(call, OPTION_BUDGET) ? (double)call->options[OPTION_BUDGET].number
                                                                  : USUAL_BUDGET_SECONDS};
    ptoc_module *module = t.file ? parse_source(&settings, t.file) : NULL;
    t.module = module;
    if (!module || !differentiate_module(&settings, module))
        return STATUS_FAILED;
    if (t.module->level != PTOC_LEVEL_GRAPH)
        return fail(call->context, "tuning needs a program, and %s is loop or tile IR", path);
    if (has_option(call, OPTION_SCHEDULE) && !lower_module(&settings, parse_source(&settings, t.file)))
        return STATUS_FAILED;
    if ((status = read_points(call, t.module, &t.points)) || (status = search_schedules(&t)))
        return status;
    return keep_winner(&t);
}

const command tune_command = {
    .name = "tune",
    .synopsis = "FILE.pto [-o SCHEDULE] [OPTION...]",
    .summary = "Search for a faster schedule, for --schedule",
    .options = (BUILD_OPTIONS & ~(PART_OPTIONS | TAKES(CAUTIOUS) | TAKES(EXPLAIN))) | TAKES(OUTPUT) | TAKES(AT) |
               TAKES(BUDGET) | TAKES(JOBS) | TAKES(LIMIT) | TAKES(NO_VALIDATE) | TAKES(JSON),
    .least_operands = 1,
    .most_operands = 1,
    .run = tune,
};
