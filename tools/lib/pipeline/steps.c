/* Running steps, and keeping their records. */
#include "tools/lib/pipeline/run.h"

#include "tools/lib/driver/weights.h"
#include "tools/lib/support/console.h"
#include "tools/lib/support/files.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

enum { USUAL_TIMEOUT_SECONDS = 3600 };

const folder_format run_format = {"a run directory", "pipeline_results.json", "ptoc-run", 1};

const char *path_in(const pipeline_run *run, const char *name)
{
    return ptoc_format(run->context, "%s/%s", run->folder, name);
}

bool save_index(const pipeline_run *run)
{
    return write_json_in(run->context, run->folder, run_format.index, run->index);
}

bool has_passed(const json_t *record)
{
    return has_text(record, "status", "passed");
}

const json_t *find_step(const json_t *index, const char *action, const char *subject, bool is_stage)
{
    const json_t *found = NULL;
    foreach_json (record, json_object_get(index, "steps"))
        if (has_text(record, "action", action) && has_text(record, is_stage ? "stage" : "kernel", subject))
            found = record;
    return found;
}

const json_t *points_of(const json_t *record)
{
    return json_object_get(json_object_get(record, "result"), "points");
}

const char *title_of(ptoc_context *context, const json_t *record)
{
    const char *subject = *text_at(record, "stage") ? ptoc_format(context, " stage %s", text_at(record, "stage"))
                          : has_text(record, "kernel", "chain")  ? " the chain"
                          : has_text(record, "kernel", "fused")  ? " the fused chain"
                          : has_text(record, "kernel", "stream") ? " the chain as launches on a stream"
                          : has_text(record, "kernel", "single") ? " the chain as one launch"
                                                                 : "";
    const char *source = text_at(record, "source");
    return ptoc_format(context, "%s%s%s%s", text_at(record, "action"), subject, *source ? " on the " : "", source);
}

static void add_record(pipeline_run *run, json_t *record, bool is_reused)
{
    json_array_append_new(json_object_get(run->index, "steps"), record);
    bool is_failure = has_text(record, "status", "failed");
    if (is_failure && !json_is_true(json_object_get(record, "advice")) && run->status == STATUS_OK)
        run->status = STATUS_FAILED;
    if (!has_option(run->call, OPTION_JSON)) {
        const char *verdict = has_passed(record) ? "ok" : text_at(record, "status");
        show_progress("");
        print_coloured(stdout, has_passed(record) ? COLOUR_GREEN : is_failure ? COLOUR_RED : COLOUR_YELLOW, verdict);
        printf("%*s%s%s\n", (int)(sizeof "incomplete " - strlen(verdict)), "", title_of(run->context, record),
               is_reused ? " (from the earlier run)" : "");
        fflush(stdout);
    }
}

void record_own_step(pipeline_run *run, const char *action, const char *problem)
{
    add_record(run,
               json_pack("{ss ss so*}", "action", action, "status", problem ? "failed" : "passed", "message",
                         problem ? json_text(problem) : NULL),
               false);
}

/* A validation in which nothing failed, but that had to leave out a point that it needs. */
static const char *point_left_out(const json_t *result)
{
    const char *reason = NULL;
    foreach_json (at, json_object_get(result, "points")) {
        if (has_text(at, "verdict", "failed"))
            return NULL;
        if (has_text(at, "verdict", "left_out") && (has_text(at, "kind", "sweep") || has_text(at, "kind", "asked")))
            reason = text_at(at, "reason");
    }
    return reason;
}

uint64_t hashed(uint64_t hash, const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * UINT64_C(0x100000001b3);
    return hash;
}

uint64_t hashed_file(uint64_t hash, const char *path)
{
    FILE *file = fopen(path, "rb");
    char chunk[1 << 16];
    while (file && !feof(file) && !ferror(file))
        hash = hashed(hash, chunk, fread(chunk, 1, sizeof chunk, file));
    if (file)
        (void)fclose(file);
    return file ? hashed(hash, "", 1) : hash;
}

/* A kernel's weights count with it. */
static const char *fingerprint_of(const pipeline_run *run, const char *name)
{
    const char *path = path_in(run, name);
    uint64_t hash = hashed_file(EMPTY_HASH, path);
    if (has_suffix(path, ".so"))
        hash = hashed_file(hash, weights_beside(run->context, path));
    return ptoc_format(run->context, "%016" PRIx64, hash);
}

/* The fingerprints, by name, of the files that a step makes or takes from an earlier step. */
static json_t *files_of(const pipeline_run *run, const step *s)
{
    json_t *files = json_object();
    for (int i = 1; i < s->line.count; i++) {
        const char *option = s->line.items[i - 1], *name = s->line.items[i];
        if (name == s->makes || strcmp(option, "--kernel") == 0 || strcmp(option, "--schedule") == 0)
            json_object_set_new(files, name, json_string(fingerprint_of(run, name)));
    }
    return files;
}

typedef struct {
    pipeline_run *run;
    step **pending;
    int count, ended;
} running_steps;

static void end_step(int index, const ptoc_outcome *outcome, void *user)
{
    running_steps *r = user;
    ptoc_context *context = r->run->context;
    step *s = r->pending[index];
    json_t *result = json_loads(outcome->results, 0, NULL);
    const char *left_out = outcome->failure ? point_left_out(result) : NULL;
    const char *message =
        left_out            ? ptoc_format(context,
                                          "A point of the sweep was left out, as it is %s. --at or -D picks sizes that can run.",
                                          left_out)
        : !outcome->failure ? NULL
        : outcome->exit_status > 0 && *outcome->output
            ? outcome->output
            : ptoc_format(context, "The command %s.\n%s", outcome->failure, outcome->output);
    json_t *record =
        json_pack("{ss so ss* ss so so* so* so*}", "action", s->action, s->is_stage ? "stage" : "kernel",
                  json_text(s->subject), "source", s->source, "status",
                  left_out           ? "incomplete"
                  : outcome->failure ? "failed"
                                     : "passed",
                  "command", json_text(ptoc_quote_command(context, &s->line)), "advice",
                  s->is_advice ? json_true() : NULL, "message", message ? json_text(message) : NULL, "result", result);
    json_object_set_new(record, "files", files_of(r->run, s));
    s->record = record;
    if (outcome->exit_status == STATUS_MISSING && !s->is_advice)
        r->run->status = STATUS_MISSING;
    add_record(r->run, record, false);
    save_index(r->run);
    if (++r->ended < r->count)
        show_progress(ptoc_format(context, "%s: %d of %d done", r->pending[r->ended]->action, r->ended, r->count));
}

/* A record holds only for the very files that its step left, so a damaged, edited or missing one is made again. */
static json_t *earlier_pass(const pipeline_run *run, const step *s)
{
    const char *line = ptoc_quote_command(run->context, &s->line);
    json_t *files = files_of(run, s), *found = NULL;
    foreach_json (record, run->earlier)
        if (has_passed(record) && has_text(record, "command", line) &&
            json_equal(json_object_get(record, "files"), files))
            found = record;
    json_decref(files);
    return found;
}

static bool was_changed(const pipeline_run *run, const char *name)
{
    const char *recorded = NULL;
    foreach_json (record, run->earlier)
        if (*text_at(json_object_get(record, "files"), name))
            recorded = text_at(json_object_get(record, "files"), name);
    return recorded && strcmp(recorded, fingerprint_of(run, name)) != 0;
}

/* Text may have been edited by hand, so it is kept. Weights are removed, as ptoc will not replace what it cannot tell
 * for its own. */
static void make_room_for(const pipeline_run *run, const char *name)
{
    const char *path = path_in(run, name);
    if (has_suffix(name, ".so"))
        unlink(weights_beside(run->context, path));
    else if (was_changed(run, name) && rename(path, ptoc_format(run->context, "%s.old", path)) == 0)
        ptoc_warning(run->context, (ptoc_location){0},
                     "%s has changed since the earlier run, so it is made again; the changed one is now %s.old", path,
                     path);
}

bool run_steps(pipeline_run *run, step_list *steps, bool side_by_side)
{
    ptoc_context *context = run->context;
    running_steps r = {run, ptoc_new_array(context, step *, steps->count)};
    ptoc_command *lines = ptoc_new_array(context, ptoc_command, steps->count);
    ptoc_foreach (s, steps) {
        json_t *record = earlier_pass(run, s);
        s->record = record;
        if (record) {
            add_record(run, json_incref(record), true);
            continue;
        }
        if (s->makes)
            make_room_for(run, s->makes);
        lines[r.count] = s->line;
        r.pending[r.count++] = s;
    }
    int64_t seconds = run->call->options[OPTION_TIMEOUT].number;
    ptoc_batch batch = {seconds ? (int)seconds : USUAL_TIMEOUT_SECONDS, side_by_side ? job_count(run->call) : 1,
                        .folder = run->folder, .on_end = end_step, .user = &r};
    if (r.count) {
        /* The earlier run's verdict must not stand if this one is interrupted. */
        if (run->earlier && save_index(run))
            write_readme(run);
        show_progress(ptoc_format(context, "%s: 0 of %d done", r.pending[0]->action, r.count));
        run_children(context, batch, r.count, lines, ptoc_new_array(context, ptoc_outcome, r.count));
    }
    ptoc_foreach (s, steps)
        if (has_text(s->record, "status", "failed"))
            return false;
    return true;
}
