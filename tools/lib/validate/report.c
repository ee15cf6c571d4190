/* A validation's results, for people and as JSON. */
#include "tools/lib/support/console.h"
#include "tools/lib/validate/validate.h"

#include <math.h>
#include <string.h>

static const char *const kind_names[] = {
    [POINT_SWEEP] = "sweep", [POINT_ASKED] = "asked", [POINT_EDGE] = "edge", [POINT_AWKWARD] = "awkward"};
static const char *const verdict_names[] = {
    [CHECK_PASSED] = "passed", [CHECK_SET_ASIDE] = "set_aside", [CHECK_FAILED] = "failed"};

static const char *subject_name(ptoc_context *context, const check_result *check)
{
    return check->stage ? ptoc_format(context, "stage %s", check->stage) : "the chain";
}

void print_point_result(const ptoc_module *module, const point_result *result)
{
    const char *sizes = point_string(module, result->at.dims);
    const check_result *failure = first_failure(result);
    show_progress("");
    print_coloured(stdout,
                   result->left_out ? COLOUR_YELLOW
                   : failure        ? COLOUR_RED
                                    : COLOUR_GREEN,
                   result->left_out ? "left out"
                   : failure        ? "FAILED  "
                                    : "ok      ");
    printf("  %-24s %-8s ", *sizes ? sizes : "fixed sizes", kind_names[result->at.kind]);
    if (result->left_out) {
        puts(result->left_out);
    } else if (failure) {
        printf("%s: %.*s\n", subject_name(module->context, failure), (int)strcspn(failure->message, "\n"),
               failure->message);
    } else {
        double worst = 0;
        ptoc_foreach (check, &result->checks)
            worst = check->verdict == CHECK_PASSED ? fmax(worst, check->worst_error) : worst;
        printf("worst error %.1f%% of the tolerance", 100 * worst);
        ptoc_foreach (check, &result->checks)
            if (check->verdict == CHECK_SET_ASIDE)
                printf("; %s is set aside as ill-conditioned", subject_name(module->context, check));
        putchar('\n');
    }
    fflush(stdout);
}

void print_validation_summary(const validation_report *report)
{
    int failed = 0, left_out = 0, checks = 0;
    ptoc_foreach (result, &report->points) {
        failed += first_failure(result) != NULL;
        left_out += result->left_out != NULL;
        checks = result->checks.count > checks ? result->checks.count : checks;
    }
    int ran = report->points.count - left_out;
    if (report->original.message) {
        bool passed = report->original.passed;
        print_coloured(stdout, passed ? COLOUR_GREEN : COLOUR_RED, passed ? "ok      " : "FAILED  ");
        printf("  %-33s worst error %.1f%% of the tolerance\n", "the original module in float64, on the simulator",
               100 * report->original.worst_error);
    }
    printf("%s: ", report->module->name);
    if (checks > 1)
        printf("%d stages and the chain ", checks - 1);
    print_coloured(stdout, report->passed ? COLOUR_GREEN : COLOUR_RED, failed ? "failed" : "passed");
    printf(" at %d of %d point%s %s %s", failed ? failed : ran, ran, ran == 1 ? "" : "s",
           strcmp(report->target, "sim") == 0 ? "on the simulator of chip" : "on a device with chip", report->chip);
    if (left_out)
        printf("; %d more left out", left_out);
    putchar('\n');
}

void report_validation_failure(const validation_report *report)
{
    ptoc_context *context = report->module->context;
    ptoc_foreach (result, &report->points) {
        const char *sizes = point_string(report->module, result->at.dims);
        const char *where = *sizes ? ptoc_format(context, " at %s", sizes) : "";
        const check_result *failure = first_failure(result);
        if (!failure)
            continue;
        ptoc_error(context, failure->location, "%s fails%s: %s", subject_name(context, failure), where,
                   failure->message);
        if (failure->is_ill_conditioned)
            ptoc_note(context, (ptoc_location){0},
                      "the roundings that the language allows cause errors of about the tolerance here; "
                      "widen a type, or the tolerance");
        return;
    }
    if (report->original.message && !report->original.passed)
        fail(context, "%s", report->original.message);
    else
        fail(context, "%s is not validated: points that it needs were left out", report->module->name);
}

static json_t *check_json(const check_result *check)
{
    json_t *object =
        json_pack("{s:s?, s:b, s:s, s:o}", "stage", check->stage, "fault", check->is_fault, "verdict",
                  verdict_names[check->verdict], "worst_error",
                  isfinite(check->worst_error) && !check->is_fault ? json_real(check->worst_error) : json_null());
    if (check->has_hung)
        json_object_set_new(object, "hung", json_true());
    if (check->is_ill_conditioned)
        json_object_set_new(object, "ill_conditioned", json_true());
    if (check->message)
        json_object_set_new(object, "message", json_text(check->message));
    return object;
}

json_t *validation_json(const validation_report *report)
{
    json_t *points = json_array();
    ptoc_foreach (result, &report->points) {
        json_t *checks = json_array();
        ptoc_foreach (check, &result->checks)
            json_array_append_new(checks, check_json(check));
        const char *verdict = result->left_out ? "left_out" : first_failure(result) ? "failed" : "passed";
        json_array_append_new(points, json_pack("{s:o, s:s, s:s, s:s*, s:o}", "dims",
                                                point_json(report->module, result->at.dims), "kind",
                                                kind_names[result->at.kind], "verdict", verdict, "reason",
                                                result->left_out, "checks", checks));
    }
    const original_check *check = &report->original;
    json_t *original = check->message ? json_pack("{sb so? so}", "passed", check->passed, "worst_error",
                                                  json_real(check->worst_error), "message", json_text(check->message))
                                      : NULL;
    return json_pack("{s:i, s:o, s:s, s:s, s:b, s:o, s:o*}", "version", 1, "kernel", json_text(report->module->name),
                     "target", report->target, "chip", report->chip, "passed", report->passed, "points", points,
                     "original", original);
}
