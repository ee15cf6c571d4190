/* The README and the report of a run, from its index. */
#include "tools/lib/pipeline/run.h"

#include "tools/lib/report/document.h"
#include "tools/lib/support/console.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

enum { GRAPH_SECONDS = 300 };

static const char style[] =
    "body{font:15px/1.5 system-ui,sans-serif;color:#1c2430;background:#fff;max-width:60rem;margin:2rem auto;padding:0 "
    "1rem}"
    "h2{margin-top:2rem;border-bottom:1px solid "
    "#d8dde4}.table{overflow-x:auto}table{border-collapse:collapse;margin:1rem 0}"
    "th,td{padding:.3rem .8rem;border-bottom:1px solid #e4e8ee;text-align:left}th{background:#f3f5f8}"
    ".figure{text-align:right;font-variant-numeric:tabular-nums}pre{background:#f3f5f8;padding:.8rem;overflow-x:auto}"
    "img{max-width:100%;display:block;margin:1rem 0}";

static const struct {
    const char *file, *description;
} graphs[] = {
    {"latency.png", "Latency over the sweep"}, {"stages.png", "The share of each stage"},
    {"fusion.png", "Fused against chained"},   {"accuracy.png", "Accuracy against the tolerance"},
    {"roofline.png", "The roofline"},
};

typedef struct {
    document page;
    const json_t *index;
} writer;

static double number_at(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

static const char *sizes_of(const writer *w, const json_t *at)
{
    ptoc_text text = {.context = w->page.context};
    json_t *dims = json_object_get(at, "dims");
    for (void *each = json_object_iter(dims); each; each = json_object_iter_next(dims, each))
        ptoc_print(&text, "%s%s=%lld", text.length ? ", " : "", json_object_iter_key(each),
                   json_integer_value(json_object_iter_value(each)));
    return text.length ? text.data : "fixed";
}

static void add_cell(const writer *w, xmlNode *row, const char *text)
{
    add_element(&w->page, row, "td", text);
}

static void add_number(const writer *w, xmlNode *row, const char *format, double value)
{
    add_figure_cell(&w->page, row, ptoc_format(w->page.context, format, value));
}

static void add_heading(const writer *w, const char *text)
{
    add_element(&w->page, w->page.body, "h2", text);
}

static const char *subject_of(const json_t *record)
{
    return *text_at(record, "stage") ? text_at(record, "stage") : text_at(record, "kernel");
}

static void add_verdict(const writer *w)
{
    const document *page = &w->page;
    const json_t *best = json_object_get(w->index, "best");
    const char *status = text_at(w->index, "status");
    add_element(page, page->body, "h1", text_at(w->index, "kernel"));
    if (strcmp(status, "needs_confirmation") == 0)
        add_prose(page, page->body, "p",
                  "The run stopped after its plan, since the dims below that are of tier 3 are guesses. Set each with "
                  "`-D` or `--range`, or in the program, or run again with `--accept-assumed`.");
    else if (strcmp(status, "interrupted") == 0)
        add_prose(page, page->body, "p",
                  "The run has not ended. If it was interrupted, the same command goes on from where it stopped.");
    else if (strcmp(status, "passed") == 0)
        add_prose(page, page->body, "p",
                  "Every stage and the chain passed at every point of the sweep. The kernel to use is `%s`.",
                  text_at(best, "path"));
    else if (best)
        add_prose(page, page->body, "p", "The run did not pass. It built `%s`; see what blocked it below.",
                  text_at(best, "path"));
    else
        add_prose(page, page->body, "p", "The run failed, and has no kernel to use.");
    if (!json_object_get(w->index, "plan"))
        return;
    if (has_text(w->index, "target", "npu"))
        add_prose(page, page->body, "p",
                  "The target is a device with chip %s. The simulator runs first, and the device has the last word.",
                  text_at(w->index, "chip"));
    else
        add_prose(
            page, page->body, "p",
            "Nothing here ran on a device: verdicts come from the simulator of chip %s, and times from its model.",
            text_at(w->index, "chip"));
}

static void add_obstacles(const writer *w)
{
    bool has_heading = false;
    foreach_json (record, json_object_get(w->index, "steps")) {
        if (has_passed(record))
            continue;
        if (!has_heading)
            add_heading(w, "What blocked");
        has_heading = true;
        add_prose(&w->page, w->page.body, "p", "The step \"%s\" %s%s:", title_of(w->page.context, record),
                  has_text(record, "status", "failed") ? "failed" : "is incomplete",
                  json_is_true(json_object_get(record, "advice")) ? ", which fails no gate" : "");
        add_element(&w->page, w->page.body, "pre", text_at(record, "message"));
        if (*text_at(record, "command"))
            add_prose(&w->page, w->page.body, "p", "To repeat it, run `%s` in this folder.",
                      text_at(record, "command"));
        if (has_text(record, "action", "validate") && has_text(record, "source", "device"))
            add_prose(&w->page, w->page.body, "p", "`ptoc validate --bisect` tells a race from wrong arithmetic.");
    }
}

static void add_contract(const writer *w)
{
    json_t *dims = json_object_get(json_object_get(json_object_get(w->index, "plan"), "shape_contract"), "dims");
    if (!json_object_size(dims))
        return;
    add_heading(w, "Contract");
    xmlNode *table = add_table(&w->page, w->page.body, "Dim|>Value|Range|>Tier|Source");
    for (void *each = json_object_iter(dims); each; each = json_object_iter_next(dims, each)) {
        const json_t *dim = json_object_iter_value(each), *range = json_object_get(dim, "range");
        xmlNode *row = add_row(&w->page, table);
        add_cell(w, row, json_object_iter_key(each));
        add_number(w, row, "%.0f", number_at(dim, "value"));
        add_cell(w, row,
                 range ? ptoc_format(w->page.context, "%.0f..%.0f", number_at(range, "min"), number_at(range, "max"))
                       : "");
        add_number(w, row, "%.0f", number_at(dim, "tier"));
        add_cell(w, row, text_at(dim, "source"));
    }
}

static void add_times(const writer *w, const char *heading, bool of_stages)
{
    xmlNode *table = NULL;
    foreach_json (record, json_object_get(w->index, "steps")) {
        if (!has_text(record, "action", "bench") || !has_passed(record) ||
            (*text_at(record, "stage") != 0) != of_stages)
            continue;
        if (!table) {
            add_heading(w, heading);
            table = add_table(&w->page, w->page.body, "Kernel|Sizes|>Time, us|From the|>Of the roofline|Bound");
        }
        foreach_json (at, points_of(record)) {
            xmlNode *row = add_row(&w->page, table);
            add_cell(w, row,
                     of_stages                              ? subject_of(record)
                     : has_text(record, "kernel", "single") ? "chain as one launch"
                     : has_text(record, "kernel", "stream") ? "chain on a stream"
                                                            : subject_of(record));
            add_cell(w, row, sizes_of(w, at));
            add_number(w, row, "%.2f", number_at(at, "time_us"));
            add_cell(w, row, text_at(record, "source"));
            add_number(w, row, "%.0f%%", 100 * number_at(at, "roofline_us") / number_at(at, "time_us"));
            add_cell(w, row, text_at(at, "bound"));
        }
    }
}

static void add_attempts(const writer *w)
{
    const document *page = &w->page;
    if (!json_object_get(w->index, "best"))
        return;
    add_heading(w, "What was tried");
    xmlNode *list = add_element(page, page->body, "ul", NULL);
    foreach_json (record, json_object_get(w->index, "steps")) {
        if (!has_text(record, "action", "tune") || !has_passed(record))
            continue;
        double gain = 0;
        foreach_json (at, points_of(record))
            gain = fmax(gain, 1 - number_at(at, "tuned_us") / number_at(at, "default_us"));
        const char *tried = ptoc_format(page->context, "%.0f", number_at(json_object_get(record, "result"), "tried"));
        add_prose(page, list, "li",
                  "Tuning the %s kernel on the %s: %s schedules, the best up to %s faster than the default. It is "
                  "`ref/schedule_%s.txt`.",
                  subject_of(record), text_at(record, "source"), tried,
                  ptoc_format(page->context, "%.1f%%", 100 * gain), subject_of(record));
    }
    add_prose(page, list, "li",
              "Both compositions were timed. One launch is kept only with `--compose single`, since it can deadlock "
              "beside such a kernel on another stream.");
    const json_t *fused = find_step(w->index, "bench", "fused", false);
    if (!find_step(w->index, "build", "fused", false))
        add_prose(page, list, "li", "No seam was opted into fusion; `--fuse` opts in all.");
    else if (fused)
        add_prose(page, list, "li",
                  has_text(json_object_get(w->index, "best"), "kernel", "fused")
                      ? "Fusion is faster than the chain over the sweep, by the %s, and was kept."
                      : "Fusion is no faster than the chain over the sweep, by the %s, and was not kept.",
                  text_at(fused, "source"));
    if (has_passed(find_step(w->index, "msprof", text_at(json_object_get(w->index, "best"), "kernel"), false)))
        add_prose(page, list, "li",
                  "The smallest point ran on CANN's own simulator; its profile is in `reports/msprof`.");
}

static void add_accuracy(const writer *w)
{
    xmlNode *table = NULL;
    foreach_json (record, json_object_get(w->index, "steps")) {
        if (!has_text(record, "action", "validate"))
            continue;
        if (!table) {
            add_heading(w, "Validation against float64");
            table = add_table(&w->page, w->page.body,
                              "Kernel|On the|Verdict|>Points run|>Left out|>Worst error, of the tolerance");
        }
        double ran = 0, left_out = 0, worst = 0;
        foreach_json (at, points_of(record)) {
            ++*(has_text(at, "verdict", "left_out") ? &left_out : &ran);
            foreach_json (check, json_object_get(at, "checks"))
                worst =
                    fmax(worst, json_is_number(json_object_get(check, "worst_error")) ? number_at(check, "worst_error")
                                                                                      : INFINITY);
        }
        xmlNode *row = add_row(&w->page, table);
        add_cell(w, row, subject_of(record));
        add_cell(w, row, text_at(record, "source"));
        add_cell(w, row, text_at(record, "status"));
        add_number(w, row, "%.0f", ran);
        add_number(w, row, "%.0f", left_out);
        add_figure_cell(&w->page, row,
                        ran && isfinite(worst) ? ptoc_format(w->page.context, "%.1f%%", 100 * worst) : "");
    }
}

static void add_seams(const writer *w)
{
    const json_t *seams = json_object_get(json_object_get(w->index, "plan"), "seams");
    if (!json_array_size(seams))
        return;
    add_heading(w, "Seams");
    xmlNode *table = add_table(&w->page, w->page.body, "Seam|From|To|>MB|>Times the inputs|Stays in L2");
    foreach_json (seam, seams) {
        xmlNode *row = add_row(&w->page, table);
        add_cell(w, row, text_at(seam, "name"));
        add_cell(w, row, text_at(seam, "from"));
        add_cell(w, row, text_at(seam, "to"));
        add_number(w, row, "%.2f", number_at(seam, "intermediate_bytes") / 1e6);
        add_number(w, row, "%.2f", number_at(seam, "amplification"));
        add_cell(w, row, json_is_true(json_object_get(seam, "l2_resident")) ? "yes" : "no");
    }
}

static writer new_writer(const pipeline_run *run)
{
    writer w = {new_document(run->context, text_at(run->index, "kernel"), style), run->index};
    add_verdict(&w);
    add_obstacles(&w);
    add_contract(&w);
    add_times(&w, "Times", false);
    add_attempts(&w);
    return w;
}

bool write_readme(const pipeline_run *run)
{
    writer w = new_writer(run);
    add_heading(&w, "To reproduce");
    add_element(&w.page, w.page.body, "pre", text_at(run->index, "command"));
    add_prose(&w.page, w.page.body, "p",
              "`pipeline_results.json` has each step's own command and results. `ref/` has the program and its plan, "
              "`src/` the kernels with scripts that check and time them from PyTorch, and `reports/` the rest.");
    ptoc_text text = as_markdown(&w.page);
    xmlFreeDoc(w.page.tree);
    return write_in(run->folder, "README.md", text);
}

/* Returns why there are none, or NULL. */
static const char *draw_graphs(const pipeline_run *run)
{
    const ptoc_setting *python = &run->settings.toolchain.python;
    const char *script = ptoc_installed_path(run->context, "share/ptoc/graphs.py");
    if (!script || python->problem)
        return script ? python->problem : "the script that draws them is not installed";
    ptoc_command line = {0};
    ptoc_add_words(run->context, &line, python->value, "-B", script, run->folder);
    ptoc_outcome outcome = ptoc_run_command(run->context, &line, GRAPH_SECONDS);
    return !outcome.failure ? NULL : *outcome.output ? outcome.output : outcome.failure;
}

static const char *as_data_address(ptoc_context *context, const char *path)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    size_t size = 0;
    const unsigned char *bytes = (const unsigned char *)ptoc_read_whole_file(context, path, &size);
    char *text = ptoc_allocate(context, size / 3 * 4 + 5, 1), *next = text;
    for (size_t at = 0; bytes && at < size; at += 3) {
        unsigned group = (unsigned)bytes[at] << 16 | (at + 1 < size ? (unsigned)bytes[at + 1] << 8 : 0) |
                         (at + 2 < size ? bytes[at + 2] : 0);
        for (size_t i = 0; i < 4; i++)
            *next++ = (char)(at + i <= size ? digits[group >> (18 - 6 * i) & 63] : '=');
    }
    return ptoc_format(context, "data:image/png;base64,%s", text);
}

static bool write_benchmarks(const pipeline_run *run)
{
    json_t *kernels = json_array();
    foreach_json (record, json_object_get(run->index, "steps"))
        if (has_text(record, "action", "bench") && has_passed(record))
            json_array_append_new(kernels, json_pack("{sO* sO* sO}", "stage", json_object_get(record, "stage"), "form",
                                                     json_object_get(record, "kernel"), "bench",
                                                     json_object_get(record, "result")));
    json_t *file = json_pack("{si so}", "version", 1, "kernels", kernels);
    bool is_written = write_json_in(run->context, run->folder, "reports/benchmarks.json", file);
    json_decref(file);
    return is_written;
}

bool write_reports(const pipeline_run *run)
{
    ptoc_context *context = run->context;
    if (!write_benchmarks(run))
        return false;
    if (has_option(run->call, OPTION_NO_REPORT))
        return true;
    writer w = new_writer(run);
    bool has_graphs = json_object_get(run->index, "best") && !has_option(run->call, OPTION_NO_GRAPHS);
    const char *obstacle = has_graphs ? draw_graphs(run) : NULL, *paths[PTOC_COUNT(graphs)];
    xmlNode *images[PTOC_COUNT(graphs)] = {0};
    if (has_graphs)
        add_heading(&w, "Graphs");
    if (obstacle)
        add_prose(&w.page, w.page.body, "p", "There are none, as matplotlib could not draw them: %s", obstacle);
    for (int i = 0; i < PTOC_COUNT(graphs); i++) {
        paths[i] = ptoc_format(context, "%s/reports/%s", run->folder, graphs[i].file);
        if (access(paths[i], F_OK) != 0)
            continue;
        images[i] =
            with_attribute(&w.page, add_element(&w.page, w.page.body, "img", NULL), "alt", graphs[i].description);
        with_attribute(&w.page, images[i], "src", graphs[i].file);
    }
    add_accuracy(&w);
    add_times(&w, "Each stage alone", true);
    add_seams(&w);

    ptoc_text markdown = as_markdown(&w.page);
    for (int i = 0; i < PTOC_COUNT(graphs); i++)
        if (images[i])
            with_attribute(&w.page, images[i], "src", as_data_address(context, paths[i]));
    ptoc_text html = as_html(&w.page);
    xmlFreeDoc(w.page.tree);
    return write_in(run->folder, "reports/report.md", markdown) && write_in(run->folder, "reports/report.html", html);
}
