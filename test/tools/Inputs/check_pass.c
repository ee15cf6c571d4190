/* ptoc-check-pass --passes=a,b [--fuse] [--rtol=R] [--atol=A] FILE
 *
 * Checks passes from graph to graph by value: evaluates a program or IR in float64 before and after them, over the
 * sweep and at small sizes. The results must agree to 1e-9, unless the options allow more. */
#include "ir/chip_reader.h"
#include "tools/ptoc/console.h"
#include "tools/ptoc/files.h"
#include "tools/tensors/draw.h"
#include "tools/validation/compare.h"
#include "tools/validation/validate.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_OPERATIONS = 5000000 };

typedef struct {
    const char *path;
    char *passes;
    bool fuse_all;
    double rtol, atol;
    const ptoc_module *before, *after;
    const int64_t *dims;
} pass_check;

static bool agree(const pass_check *check, ptoc_dtype dtype, element after, element before)
{
    double allowed = ptoc_is_float(dtype) ? check->atol + check->rtol * magnitude_of(dtype, before) : 0;
    return difference_of(dtype, after, before) <= allowed;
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
        const ptoc_pass *pass = ptoc_find_pass(name);
        if (!pass)
            fail(settings->context, "no pass is named '%s'", name);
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

static char *value_after(char *argument, const char *prefix)
{
    return strncmp(argument, prefix, strlen(prefix)) == 0 ? argument + strlen(prefix) : NULL;
}

int main(int count, char **arguments)
{
    pass_check check = {.rtol = 1e-9, .atol = 1e-9};
    for (int i = 1; i < count; i++) {
        char *value;
        if ((value = value_after(arguments[i], "--passes=")))
            check.passes = value;
        else if ((value = value_after(arguments[i], "--rtol=")))
            check.rtol = strtod(value, NULL);
        else if ((value = value_after(arguments[i], "--atol=")))
            check.atol = strtod(value, NULL);
        else if (strcmp(arguments[i], "--fuse") == 0)
            check.fuse_all = true;
        else
            check.path = arguments[i];
    }
    if (!check.path || !check.passes) {
        fputs("usage: ptoc-check-pass --passes=a,b [--fuse] [--rtol=R] [--atol=A] FILE\n", stderr);
        return STATUS_USAGE;
    }
    return run_with_console(check_passes, &check) ? STATUS_OK : STATUS_FAILED;
}
