/* `ptoc validate`. */
#include "tools/lib/validate/validate.h"

#include "tools/lib/driver/import.h"
#include "tools/lib/driver/kernel.h"
#include "tools/lib/support/console.h"
#include "tools/lib/support/files.h"
#include "tools/lib/validate/bisect.h"
#include "tools/ptoc/commands.h"

#include <limits.h>

static void show_activity(const char *activity, void *user)
{
    (void)user;
    show_progress(activity);
}

static void show_point(const point_result *result, void *module)
{
    print_point_result(module, result);
}

static void show_point_unless_passed(const point_result *result, void *module)
{
    if (result->left_out || first_failure(result))
        print_point_result(module, result);
}

static exit_status choose_points(const invocation *call, const ptoc_module *module, validation_request *request)
{
    point_list *points = &request->points;
    if (!has_option(call, OPTION_EVERY)) {
        exit_status status = read_given_inputs(call, module, &request->given, points);
        if (status == STATUS_OK && points->count == 0)
            *points = usual_points(module);
        return status;
    }
    int64_t *held;
    exit_status status = read_at(call, module, &held);
    if (status != STATUS_OK)
        return status;
    add_every_size(module, points, call->options[OPTION_EVERY].number, held);
    if (points->count == 0)
        return fail(call->context, "no dynamic dim of %s has a size of %s or less", module->name,
                    call->options[OPTION_EVERY].text);
    return STATUS_OK;
}

static exit_status validate_with(const invocation *call, const build_settings *settings)
{
    const source_file *file = read_program(settings, call->operands.items[0]);
    ptoc_module *module = file ? parse_source(settings, file) : NULL;
    if (!module)
        return STATUS_FAILED;
    bool wants_json = has_option(call, OPTION_JSON);
    validation_request request = {
        .blocks = (int)call->options[OPTION_BLOCKS].number,
        .seed = (uint64_t)call->options[OPTION_SEED].number,
        .operation_limit = call->options[OPTION_LIMIT].number,
        .chain_only = has_option(call, OPTION_CHAIN_ONLY),
        .set_aside_first = has_option(call, OPTION_SET_ASIDE),
        .kernel_path = call->options[OPTION_KERNEL].text,
        .on_progress = show_activity,
        .on_point = wants_json                       ? NULL
                    : has_option(call, OPTION_EVERY) ? show_point_unless_passed
                                                     : show_point,
        .user = module,
    };
    validation_report report;
    exit_status status;
    if ((status = choose_points(call, module, &request)))
        return status;
    if (has_option(call, OPTION_BISECT))
        return bisect_program(call, settings, file, request.points);
    if ((status = validate_program(settings, file, &request, &report)))
        return status;
    if (report.passed && has_suffix(file->source.path, ".py") && !settings->last_stage) {
        show_progress("comparing with the original module");
        if (!compare_with_original(settings, file, &report.original))
            return STATUS_FAILED;
        report.passed = report.original.passed;
    }
    show_progress("");
    if (wants_json)
        print_json(validation_json(&report));
    else
        print_validation_summary(&report);
    if (!report.passed)
        report_validation_failure(&report);
    return report.passed ? STATUS_OK : STATUS_FAILED;
}

static exit_status validate(const invocation *call)
{
    if (call->operands.count > 1 && (has_option(call, OPTION_EVERY) || has_option(call, OPTION_BISECT)))
        return usage_error(call, "--every and --bisect draw every input, so they cannot take '%s'",
                           call->operands.items[1]);
    build_settings settings;
    exit_status status =
        has_option(call, OPTION_BISECT)
            ? refuse_options(call,
                             PART_OPTIONS | TAKES(CAUTIOUS) | TAKES(KERNEL) | TAKES(CHAIN_ONLY) | TAKES(SET_ASIDE),
                             "--bisect")
            : refuse_options(call, TAKES(OUTPUT) | TAKES(TIMEOUT), "a validation without --bisect");
    if (status != STATUS_OK || (status = read_settings(call, &settings)))
        return status;
    if (has_option(call, OPTION_KERNEL)) {
        status =
            refuse_options(call, PROGRAM_OPTIONS & ~(SOURCE_OPTIONS | PART_OPTIONS), "a kernel that is already built");
        status = status ? status : accept_kernel_file(&settings, call->options[OPTION_KERNEL].text);
    } else {
        status = choose_target(&settings);
    }
    return status == STATUS_OK ? validate_with(call, &settings) : status;
}

const command validate_command = {
    .name = "validate",
    .synopsis = "FILE.pto [NAME=FILE | NAME=NUMBER | FILE]... [OPTION...]",
    .summary = "Check every stage and the chain against float64",
    .options = BUILD_OPTIONS | TAKES(AT) | TAKES(BLOCKS) | TAKES(EVERY) | TAKES(LIMIT) | TAKES(SEED) |
               TAKES(CHAIN_ONLY) | TAKES(SET_ASIDE) | TAKES(KERNEL) | TAKES(BISECT) | TAKES(TIMEOUT) | TAKES(OUTPUT) |
               TAKES(JSON),
    .least_operands = 1,
    .most_operands = INT_MAX,
    .run = validate,
};
