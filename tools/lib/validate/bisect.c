/* `ptoc validate --bisect`: what a search found, for people, as JSON and as a reproducer. */
#include "tools/lib/validate/bisect.h"

#include "backend/toolchain/output.h"
#include "tools/lib/report/document.h"
#include "tools/lib/report/folder.h"
#include "tools/lib/support/console.h"
#include "tools/lib/support/files.h"
#include "tools/lib/validate/seams.h"

#include <string.h>

enum { EMIT_SECONDS = 600 };

static const folder_format reproducer_format = {"a reproducer", "bisect.json", "ptoc-reproducer", 1};

static const char *const result_names[] = {
    [TRIAL_PASSED] = "passed", [TRIAL_SET_ASIDE] = "set_aside", [TRIAL_DIFFERS] = "differs",
    [TRIAL_FAULTS] = "faults", [TRIAL_HANGS] = "hangs",         [TRIAL_CRASHES] = "crashes",
};

static const struct {
    const char *name, *meaning;
} diagnoses[] = {
    [DIAGNOSIS_NONE] = {"none", "the chain passes at every point, so there is nothing to bisect"},
    [DIAGNOSIS_DEVICE] = {"device", "even a trivial kernel fails, so no stage can be blamed. A fault can outlive "
                                    "its process by half an hour: reset the device or wait, and try again"},
    [DIAGNOSIS_ROUNDING] = {"rounding", "the chain differs only where the roundings that the language allows can break "
                                        "the tolerance; widen a type, or the tolerance"},
    [DIAGNOSIS_RACE] = {"race", "a race: it passes on one core with full barriers, and these trials do not tell "
                                "whether it is between cores or between the pipes of one"},
    [DIAGNOSIS_RACE_IN_CORE] = {"race_in_core",
                                "a race between the pipes of a core: it fails on one core too, and passes "
                                "single-buffered with full barriers. --cautious builds it that way"},
    [DIAGNOSIS_RACE_BETWEEN_CORES] = {"race_between_cores",
                                      "a race between cores, or work that is wrongly shared among them: barriers in "
                                      "each core do not help, and it passes on one core"},
    [DIAGNOSIS_ARITHMETIC] = {"arithmetic", "wrong arithmetic or addressing, and no race: its values are wrong even on "
                                            "one core, single-buffered and with full barriers"},
    [DIAGNOSIS_FAULT] = {"fault", "a fault that is no race: it does not finish even on one core, single-buffered and "
                                  "with full barriers"},
};

static bool is_news(const bisection *b, const trial *ended)
{
    for (const trial *earlier = b->trials.items; earlier < ended; earlier++)
        if (earlier->message && strcmp(earlier->message, ended->message) == 0)
            return false;
    return true;
}

static void print_last_trial(const bisection *b)
{
    const trial *ended = &b->trials.items[b->trials.count - 1];
    const char *name = ended->result == TRIAL_PASSED ? "ok" : result_names[ended->result];
    show_progress("");
    print_coloured(stdout,
                   ended->result == TRIAL_PASSED      ? COLOUR_GREEN
                   : ended->result == TRIAL_SET_ASIDE ? COLOUR_YELLOW
                                                      : COLOUR_RED,
                   name);
    printf("%*s%s", (int)(sizeof "set_aside" - strlen(name)), "", ended->title);
    if (ended->message && is_news(b, ended))
        printf(": %.*s", (int)strcspn(ended->message, "\n"), ended->message);
    putchar('\n');
    fflush(stdout);
}

static const char *source_name(bool is_on_device)
{
    return is_on_device ? "device" : "simulator";
}

static const char *conclusion(const bisection *b)
{
    ptoc_text text = {.context = b->call->context};
    bool is_on_device = b->settings->target == PTOC_TARGET_NPU;
    const char *sizes = b->guilty ? point_string(b->module, b->dims) : "";
    if (b->guilty)
        ptoc_print(&text, "stage %s fails%s%s ", b->guilty->name, *sizes ? " at " : "", sizes);
    ptoc_print(&text, "on the %s%s%s.", source_name(is_on_device), b->guilty ? ". It is " : ", ",
               diagnoses[b->found].meaning);
    if (b->guilty && b->needs_earlier_stages)
        ptoc_print(&text, " It passes alone and fails only after the stages before it, so look at what joins them: "
                          "their fusion, their order on the stream and the workspace that they share.");
    if (b->guilty && is_on_device)
        ptoc_print(&text, b->passes_on_simulator
                              ? " The simulator passes it, so the chip or its compiler differs from what ptoc expects."
                              : " The simulator fails it too, and can be used to debug it.");
    return text.data;
}

static json_t *bisection_json(const bisection *b)
{
    json_t *trials = json_array();
    ptoc_foreach (tried, &b->trials)
        json_array_append_new(trials, json_pack("{so ss ss so*}", "title", json_text(tried->title), "source",
                                                source_name(tried->is_on_device), "result", result_names[tried->result],
                                                "message", tried->message ? json_text(tried->message) : NULL));
    json_t *report = new_index(&reproducer_format);
    json_object_update_new(report,
                           json_pack("{so ss ss sb ss so so? so? sb so}", "kernel", json_text(b->module->name), "chip",
                                     b->settings->options.chip->name, "source",
                                     source_name(b->settings->target == PTOC_TARGET_NPU), "passed",
                                     b->found == DIAGNOSIS_NONE, "diagnosis", diagnoses[b->found].name, "conclusion",
                                     json_text(conclusion(b)), "stage", b->guilty ? json_text(b->guilty->name) : NULL,
                                     "dims", b->dims ? point_json(b->module, b->dims) : NULL, "needs_earlier_stages",
                                     b->guilty && b->needs_earlier_stages, "trials", trials));
    return report;
}

static bool write_inputs(const bisection *b, const char *folder)
{
    ptoc_context *context = b->call->context;
    const char *path = b->call->options[OPTION_SCHEDULE].text;
    return write_program_copy(&b->program, folder) &&
           (!path || copy_file(context, path, ptoc_format(context, "%s/%s", folder, BISECT_SCHEDULE)));
}

static bool write_source(const bisection *b, const char *folder, bool cautious, const char *name)
{
    ptoc_command line = emitting_line(b, b->part, cautious, name);
    ptoc_add_words(b->call->context, &line, "--emit", "cpp");
    ptoc_outcome outcome = run_child(b->call->context, line, folder, EMIT_SECONDS);
    if (outcome.failure)
        fail(b->call->context, "cannot write %s/%s:\n%s", folder, name, outcome.output);
    return !outcome.failure;
}

static bool write_script(const bisection *b, const char *folder)
{
    ptoc_context *context = b->call->context;
    ptoc_command build =
        ptoc_line(context, "-o", "kernel.so", "--target", b->settings->target == PTOC_TARGET_NPU ? "npu" : "sim");
    append_words(context, &build, toolchain_options(b->settings));
    ptoc_command check = checking_line(b, b->part, "kernel.so", (int)b->call->options[OPTION_BLOCKS].number);
    const char *script =
        ptoc_format(context,
                    "#!/bin/sh\n# Builds kernel.cpp, or the file of this folder that is named, and checks it.\n"
                    "set -e\ncd \"$(dirname \"$0\")\"\n%s \"${1:-kernel.cpp}\"\n%s\n",
                    ptoc_quote_command(context, &build), ptoc_quote_command(context, &check));
    return ptoc_replace_file(context, ptoc_format(context, "%s/reproduce.sh", folder), script, strlen(script), true);
}

static bool write_readme(const bisection *b, const char *folder)
{
    document page = new_document(b->call->context, b->module->name, NULL);
    add_prose(&page, page.body, "h1", "A reproducer from `%s`", b->module->name);
    add_prose(&page, page.body, "p", "For chip %s, %s", b->settings->options.chip->name, conclusion(b));
    add_prose(
        &page, page.body, "p",
        "`./reproduce.sh` builds `kernel.cpp`, which is the least part of `%s` that fails, and checks it on drawn "
        "data. Edit the C++ and run it again. `./reproduce.sh cautious.cpp` tries the same part single-buffered "
        "and with full barriers.",
        b->program.name);
    xmlNode *table = add_table(&page, page.body, "Trial|On the|Result|Message");
    ptoc_foreach (tried, &b->trials) {
        xmlNode *row = add_row(&page, table);
        add_element(&page, row, "td", tried->title);
        add_element(&page, row, "td", source_name(tried->is_on_device));
        add_element(&page, row, "td", result_names[tried->result]);
        add_element(&page, row, "td", tried->message);
    }
    ptoc_text text = as_markdown(&page);
    xmlFreeDoc(page.tree);
    return write_in(folder, "README.md", text);
}

static bool write_reproducer(const bisection *b, const char *folder, const json_t *report)
{
    ptoc_context *context = b->call->context;
    return make_folders(context, folder) && write_json_in(context, folder, reproducer_format.index, report) &&
           write_inputs(b, folder) && write_source(b, folder, false, "kernel.cpp") &&
           write_source(b, folder, true, "cautious.cpp") && write_script(b, folder) && write_readme(b, folder);
}

typedef struct {
    bisection b;
    point_list points;
    exit_status status;
} bisect_job;

static bool search_in(const char *folder, void *user)
{
    bisect_job *job = user;
    job->b.folder = folder;
    if (write_inputs(&job->b, folder))
        job->status = search_for_fault(&job->b, job->points);
    return true;
}

exit_status bisect_program(const invocation *call, const build_settings *settings, const source_file *file,
                           point_list points)
{
    ptoc_context *context = call->context;
    bool wants_json = has_option(call, OPTION_JSON);
    bisect_job job = {
        .b = {call, settings, parse_in_stages(settings, file), .on_trial = wants_json ? NULL : print_last_trial},
        .points = points,
        .status = STATUS_FAILED,
    };
    const bisection *b = &job.b;
    const char *folder = has_option(call, OPTION_OUTPUT) ? call->options[OPTION_OUTPUT].text : "reproducer";
    if (!b->module || !may_fill_folder(context, folder, &reproducer_format))
        return STATUS_FAILED;
    job.b.program = copy_program(call, file, b->module, "");
    with_scratch_folder(context, search_in, &job);
    show_progress("");
    if (job.status != STATUS_OK)
        return job.status;

    json_t *report = bisection_json(b);
    bool has_reproducer = b->guilty && write_reproducer(b, folder, report);
    json_object_set_new(report, "reproducer", has_reproducer ? json_text(folder) : json_null());
    if (wants_json)
        print_json(report);
    else
        json_decref(report);
    if (b->found == DIAGNOSIS_NONE) {
        if (!wants_json)
            printf("%s: %s\n", b->module->name, conclusion(b));
        return STATUS_OK;
    }
    ptoc_error(context, b->guilty ? b->guilty->location : (ptoc_location){0}, "%s", conclusion(b));
    if (has_reproducer)
        ptoc_note(context, (ptoc_location){0}, "%s/reproduce.sh repeats it", folder);
    return b->found == DIAGNOSIS_DEVICE ? STATUS_MISSING : STATUS_FAILED;
}
