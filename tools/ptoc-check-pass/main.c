/* ptoc-check-pass: checks passes from graph to graph by value. */
#include "ir/target/chip_reader.h"
#include "tools/lib/support/console.h"
#include "tools/lib/support/files.h"
#include "tools/lib/tensors/draw.h"
#include "tools/lib/validate/compare.h"
#include "tools/lib/validate/validate.h"

#include <getopt.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_OPERATIONS = 5000000 };

static const char usage[] = "usage: ptoc-check-pass --passes=A,B [options] FILE\n"
                            "\n"
                            "Evaluates a program or graph IR in float64 before and after the passes, over the sweep\n"
                            "and at small sizes, and fails if the results differ.\n"
                            "\n"
                            "  --load-pass=FILE     add a plugin's pass\n"
                            "  --fuse               opt all stages into fusion\n"
                            "  --rtol=R, --atol=A   the tolerances; both are 1e-9 unless given\n";

typedef struct {
    const char *path, *plugin;
    char *passes;
    bool fuse_all;
    double rtol, atol;
    const ptoc_module *before, *after;
    const int64_t *dims;
} pass_check;

static bool agree(const pass_check *check, ptoc_dtype dtype, element after, element before)
{
    double allowed = ptoc_is_float(dtype) ? check->atol + check->rtol * magnitude_of(dtype, before) : 0;
    return is_unspecified(before) || difference_of(dtype, after, before) <= allowed;
}

static bool check_point(ptoc_context *scratch, void *user)
{
    const pass_check *check = user;
    const tensor_data *arguments = draw_arguments(scratch, check->before, check->dims, 0);
    element **before = evaluate_reference(scratch, check->before, check->dims, arguments, NULL);
    element **after = evaluate_reference(scratch, check->after, check->dims, arguments, NULL);
    for (int i = 0; before && after && i < check->before->tensors.count; i++) {
        for (int64_t at = 0, count = before[i] ? element_count(&arguments[i].shape) : 0; at < count; at++) {
            if (!agree(check, arguments[i].dtype, after[i][at], before[i][at])) {
                fail(scratch, "at [%s], element %lld of %s was %s and is now %s",
                     point_string(check->before, check->dims), (long long)at, check->before->tensors.items[i]->name,
                     element_string(scratch, arguments[i].dtype, before[i][at], 12),
                     element_string(scratch, arguments[i].dtype, after[i][at], 12));
                return false;
            }
        }
    }
    return before && after;
}

static bool run_passes(const build_settings *settings, ptoc_module *module, char *names)
{
    for (const char *name; (name = strsep(&names, ","));) {
        const ptoc_pass *pass = ptoc_find_pass_or_plugin(&settings->options, name);
        if (!pass)
            fail(settings->context, "no pass is named '%s'", name);
        else if (pass->level != PTOC_LEVEL_GRAPH || pass == ptoc_find_pass("bufferize"))
            return !fail(settings->context, "'%s' gives loop or tile IR, which ptoc validate checks", name);
        if (!pass || !ptoc_run_pass(pass, module, &settings->options))
            return false;
    }
    return true;
}

static bool check_passes(ptoc_context *context, void *user)
{
    pass_check *check = user;
    ptoc_chip chip;
    build_settings settings = {
        .context = context,
        .options = {.chip = &chip, .schedule = ptoc_new(context, ptoc_schedule), .fuse_all = check->fuse_all}};
    if (!ptoc_load_chip(context, PTOC_DEFAULT_CHIP, &chip) || !(check->before = load_module(&settings, check->path)))
        return false;
    if (check->before->level != PTOC_LEVEL_GRAPH)
        return !fail(context, "%s is loop or tile IR, which ptoc validate checks", check->path);
    if (check->plugin && !ptoc_load_plugin(context, &settings.options, check->plugin))
        return false;
    ptoc_module *after = load_module(&settings, check->path);
    check->after = after;
    if (!run_passes(&settings, after, check->passes))
        return false;

    int checked = 0;
    point_list points = usual_points(check->before);
    ptoc_foreach (at, &points) {
        check->dims = at->dims;
        if ((at->kind != POINT_SWEEP && estimate_cost(check->before, at->dims).operations > MOST_OPERATIONS) ||
            obstacle_to_drawing(context, check->before, at->dims))
            continue;
        if (!with_scratch_context(context, check_point, check))
            return false;
        checked++;
    }
    printf("the same values at %d points\n", checked);
    return checked > 0;
}

static bool read_tolerance(const char *text, double *tolerance)
{
    char *end = NULL;
    *tolerance = strtod(text, &end);
    return end != text && !*end && *tolerance >= 0;
}

int main(int count, char **arguments)
{
    static const struct option options[] = {
        {"passes", required_argument, NULL, 'p'},
        {"load-pass", required_argument, NULL, 'l'},
        {"rtol", required_argument, NULL, 'r'},
        {"atol", required_argument, NULL, 'a'},
        {"fuse", no_argument, NULL, 'f'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    pass_check check = {.rtol = 1e-9, .atol = 1e-9};
    bool is_valid = true;
    for (int letter; (letter = getopt_long(count, arguments, "", options, NULL)) != -1;) {
        if (letter == 'h')
            return fputs(usage, stdout) < 0;
        if (letter == 'p')
            check.passes = optarg;
        else if (letter == 'l' && !check.plugin)
            check.plugin = optarg;
        else if (letter == 'f')
            check.fuse_all = true;
        else
            is_valid &=
                (letter == 'r' || letter == 'a') && read_tolerance(optarg, letter == 'r' ? &check.rtol : &check.atol);
    }
    if (!is_valid || !check.passes || optind != count - 1) {
        fputs(usage, stderr);
        return STATUS_USAGE;
    }
    check.path = arguments[optind];
    return run_with_console(check_passes, &check) ? STATUS_OK : STATUS_FAILED;
}
