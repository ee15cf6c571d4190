/* ptoc-check-pass: checks passes from graph to graph by value. */
#include "ir/target/chip_reader.h"
#include "tools/lib/support/console.h"
#include "tools/lib/support/files.h"
#include "tools/lib/tensors/draw.h"
#include "tools/lib/validate/compare.h"
#include "tools/lib/validate/validate.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_OPERATIONS = 5000000 };

static const char usage[] = "usage: ptoc-check-pass --passes=A,B [options] FILE\n"
                            "\n"
                            "Evaluates a program or graph IR in float64 before and after the passes, over the sweep\n"
                            "and at small sizes, and fails if the results differ.\n"
                            "\n"
                            "Options:\n";

enum { PASSES, LOAD_PASS, FUSE, RTOL, ATOL, HELP };
static const option_info option_table[] = {
    [PASSES] = {"--passes", KIND_TEXT, "A,B", "The passes to check, in order"},
    [LOAD_PASS] = {"--load-pass", KIND_TEXT, "FILE", "Add a plugin's pass"},
    [FUSE] = {"--fuse", KIND_FLAG, "", "Opt all stages into fusion"},
    [RTOL] = {"--rtol", KIND_TEXT, "R", "The relative tolerance (1e-9)"},
    [ATOL] = {"--atol", KIND_TEXT, "A", "The absolute tolerance (1e-9)"},
    [HELP] = {"--help", KIND_FLAG, "", "Show this text"},
};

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

static bool check_passes(ptoc_context *context, pass_check *check)
{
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
    printf("the same values at %d point%s\n", checked, checked == 1 ? "" : "s");
    return checked > 0;
}

/* Returns what is wrong with it, or NULL. */
static const char *take_option(pass_check *check, const option_reader *read)
{
    if (read->option == PASSES) {
        check->passes = read->text;
    } else if (read->option == FUSE) {
        check->fuse_all = true;
    } else if (read->option == RTOL || read->option == ATOL) {
        char *end = NULL;
        double *tolerance = read->option == RTOL ? &check->rtol : &check->atol;
        *tolerance = strtod(read->text, &end);
        if (end == read->text || *end || !(*tolerance >= 0))
            return ptoc_format(read->context, "%s takes a number, 0 or more, not '%s'",
                               option_table[read->option].spelling, read->text);
    } else {
        const char **file = read->option == OPERAND ? &check->path : &check->plugin;
        if (*file)
            return ptoc_format(read->context, "one file at a time, but also found '%s'", read->text);
        *file = read->text;
    }
    return NULL;
}

typedef struct {
    int count;
    const char *const *words;
    exit_status status;
} command_line;

static bool run(ptoc_context *context, void *user)
{
    command_line *line = user;
    pass_check check = {.rtol = 1e-9, .atol = 1e-9};
    option_reader read = {context,     option_table, PTOC_COUNT(option_table),
                          line->words, line->count,  .is_lenient = true};
    const char *problem = NULL;
    while (!problem && next_option(&read)) {
        if (read.option == HELP && !read.problem) {
            fputs(usage, stdout);
            for (int i = 0; i < PTOC_COUNT(option_table); i++)
                print_option(&option_table[i]);
            return true;
        }
        problem = read.problem ? read.problem : take_option(&check, &read);
    }
    if (!problem && check.passes && check.path)
        return check_passes(context, &check);
    fail(context, "%s; see ptoc-check-pass --help", problem ? problem : check.path ? "no --passes" : "no input file");
    line->status = STATUS_USAGE;
    return false;
}

int main(int count, char **arguments)
{
    command_line line = {count - 1, (const char *const *)arguments + 1, STATUS_FAILED};
    return run_with_console(run, &line) ? STATUS_OK : (int)line.status;
}
