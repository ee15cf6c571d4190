/* The steps of a run after its plan, in order, and the gates between them. */
#include "tools/lib/pipeline/run.h"

#include "frontend/writer/identifiers.h"
#include "tools/lib/reference/reference.h"
#include "tools/lib/support/console.h"
#include "tools/lib/support/files.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { USUAL_BUDGET_SECONDS = 15 };

/* A stage or a form of the chain. */
typedef struct {
    const char *subject;
    bool is_stage;
    const char *stem;     /* src/kernel_STEM.so */
    ptoc_command program; /* the words that name what it computes */
    ptoc_command form;    /* and those that say how it is built */
} kernel;
typedef PTOC_ARRAY(kernel) kernel_list;

static bool has_device(const pipeline_run *run)
{
    return run->settings.target == PTOC_TARGET_NPU;
}

static const char *file_of(const pipeline_run *run, const kernel *k, const char *suffix)
{
    return ptoc_format(run->context, "src/kernel_%s.%s", k->stem, suffix);
}

static step new_step(const pipeline_run *run, const kernel *k, const char *action, const char *source)
{
    step s = {action, k->subject, k->is_stage, .source = source};
    ptoc_add_words(run->context, &s.line, "ptoc",
                   strcmp(action, "emit") == 0 || strcmp(action, "build") == 0 ? NULL : action);
    append_words(run->context, &s.line, k->program);
    append_words(run->context, &s.line, toolchain_options(&run->settings));
    return s;
}

static void add_form(const pipeline_run *run, const kernel *k, step *s, bool is_for_device)
{
    ptoc_add_words(run->context, &s->line, "--chip", chip_option(run->call, &run->settings), "--target",
                   is_for_device ? "npu" : "sim");
    append_words(run->context, &s->line, k->form);
    pass_on_options(run->call, TAKES(NO_L2_BYPASS) | TAKES(BATCH_INVARIANT), &s->line);
}

static void add_points(const pipeline_run *run, step *s)
{
    pass_on_options(run->call, TAKES(AT) | TAKES(SEED), &s->line);
    ptoc_add_words(run->context, &s->line, "--json");
}

static bool build(pipeline_run *run, const kernel_list *kernels)
{
    step_list steps = {0};
    ptoc_foreach (k, kernels) {
        for (int is_source = 1; is_source >= 0; is_source--) {
            step s = new_step(run, k, is_source ? "emit" : "build", NULL);
            s.makes = file_of(run, k, is_source ? "cpp" : "so");
            add_form(run, k, &s, has_device(run));
            ptoc_add_words(run->context, &s.line, "-o", s.makes, is_source ? "--emit=cpp" : NULL);
            ptoc_push(run->context, &steps, s);
        }
    }
    return run_steps(run, &steps, true);
}

/* The simulator goes first, so that a race never reaches the device. */
static bool validate(pipeline_run *run, const kernel_list *kernels)
{
    for (int on_device = 0; on_device <= has_device(run); on_device++) {
        step_list steps = {0};
        ptoc_foreach (k, kernels) {
            step s = new_step(run, k, "validate", on_device ? "device" : "simulator");
            if (on_device == has_device(run)) {
                ptoc_add_words(run->context, &s.line, "--kernel", file_of(run, k, "so"));
            } else {
                add_form(run, k, &s, false);
                ptoc_add_words(run->context, &s.line, "--chain-only");
            }
            pass_on_options(run->call, TAKES(LIMIT), &s.line);
            add_points(run, &s);
            ptoc_push(run->context, &steps, s);
        }
        if (!run_steps(run, &steps, !on_device))
            return false;
    }
    return true;
}

static const char *timer_of(const pipeline_run *run)
{
    return has_device(run) ? "device" : "model";
}

static bool run_one(pipeline_run *run, step *s)
{
    return run_steps(run, &(step_list){s, 1, 1}, false);
}

static bool bench(pipeline_run *run, const kernel_list *kernels)
{
    step_list steps = {0};
    ptoc_foreach (k, kernels) {
        step s = new_step(run, k, "bench", timer_of(run));
        ptoc_add_words(run->context, &s.line, "--kernel", file_of(run, k, "so"));
        add_points(run, &s);
        ptoc_push(run->context, &steps, s);
    }
    return run_steps(run, &steps, false);
}

static bool make(pipeline_run *run, const kernel_list *kernels)
{
    return build(run, kernels) && validate(run, kernels) && bench(run, kernels);
}

static ptoc_command own_program(const pipeline_run *run)
{
    ptoc_command words = {0};
    ptoc_add_words(run->context, &words, run->program.name);
    append_words(run->context, &words, run->program.definitions);
    return words;
}

/* Only the model itself has an ONNX file's names and quantisation, or the module to compare with. */
static ptoc_command original_program(const pipeline_run *run)
{
    const char *path = run->call->operands.items[0];
    if (!has_suffix(path, ".onnx") && !has_suffix(path, ".py"))
        return own_program(run);
    ptoc_command words = {0};
    ptoc_add_words(run->context, &words, absolute_path(run->context, path));
    pass_on_options(run->call, SOURCE_OPTIONS, &words);
    if (has_suffix(path, ".py"))
        ptoc_add_words(run->context, &words, "--python",
                       absolute_path(run->context, run->settings.toolchain.python.value));
    return words;
}

static kernel_list stage_kernels(const pipeline_run *run)
{
    kernel_list kernels = {0};
    ptoc_foreach (each, &run->plan->stages) {
        kernel k = {each->stage->name, true, run->stage_stems[kernels.count], own_program(run)};
        ptoc_add_words(run->context, &k.program, "--stage", each->stage->name);
        ptoc_push(run->context, &kernels, k);
    }
    return kernels;
}

static kernel chain_kernel(pipeline_run *run, const char *subject, const char *fusion)
{
    const char *wish = ptoc_format(run->context, "%s_%s", subject, run->plan->module->name);
    kernel k = {subject, false, pto_claim_identifier(run->context, &run->file_stems, wish), own_program(run)};
    ptoc_add_words(run->context, &k.form, fusion);
    pass_on_options(run->call, TAKES(COMPOSE), &k.form);
    return k;
}

/* A kernel that cannot be tuned still has its default schedule. */
static void tune(pipeline_run *run, kernel *k)
{
    int64_t budget =
        has_option(run->call, OPTION_BUDGET) ? run->call->options[OPTION_BUDGET].number : USUAL_BUDGET_SECONDS;
    if (!budget)
        return;
    step s = new_step(run, k, "tune", timer_of(run));
    s.is_advice = true;
    s.makes = ptoc_format(run->context, "ref/schedule_%s.txt", k->subject);
    add_form(run, k, &s, has_device(run));
    ptoc_add_words(run->context, &s.line, "-o", s.makes, "--budget",
                   ptoc_format(run->context, "%lld", (long long)budget), "--json");
    pass_on_options(run->call, TAKES(AT) | TAKES(JOBS) | TAKES(LIMIT), &s.line);
    if (run_one(run, &s))
        ptoc_add_words(run->context, &k->form, "--schedule", s.makes);
}

/* The form that was not asked for is only timed: one launch can deadlock beside another stream's. */
static void time_other_composition(pipeline_run *run, kernel chain)
{
    chain.subject = has_choice(run->call, OPTION_COMPOSE, "single") ? "stream" : "single";
    step s = new_step(run, &chain, "bench", timer_of(run));
    s.is_advice = true;
    add_form(run, &chain, &s, has_device(run));
    ptoc_add_words(run->context, &s.line, "--compose", chain.subject);
    add_points(run, &s);
    run_one(run, &s);
}

static bool make_chain(pipeline_run *run, kernel *k)
{
    tune(run, k);
    kernel_list one = {k, 1, 1};
    kernel of_model = *k;
    of_model.program = original_program(run);
    const kernel_list *named =
        has_suffix(run->call->operands.items[0], ".onnx") ? &(kernel_list){&of_model, 1, 1} : &one;
    return build(run, named) && validate(run, &(kernel_list){&of_model, 1, 1}) && bench(run, named);
}

static double total_time(const pipeline_run *run, const kernel *k)
{
    double total = 0;
    foreach_json (at, points_of(find_step(run->index, "bench", k->subject, false)))
        total += json_number_value(json_object_get(at, "time_us"));
    return total;
}

static void discard(const pipeline_run *run, const kernel *k)
{
    static const char *const suffixes[] = {"so", "cpp", "safetensors"};
    for (int i = 0; i < PTOC_COUNT(suffixes); i++)
        unlink(path_in(run, file_of(run, k, suffixes[i])));
}

/* The cheapest point of the sweep. */
static void add_smallest_point(const pipeline_run *run, step *s)
{
    const ptoc_module *module = run->plan->module;
    const point *smallest = run->points.items;
    ptoc_foreach (at, &run->points)
        if (estimate_cost(module, at->dims).operations < estimate_cost(module, smallest->dims).operations)
            smallest = at;
    if (*point_string(module, smallest->dims))
        ptoc_add_words(run->context, &s->line, "--at", point_string(module, smallest->dims));
}

static void trace(pipeline_run *run, const kernel *k)
{
    step s = new_step(run, k, "bench", "model");
    s.action = "trace";
    s.is_advice = true;
    s.makes = "reports/trace.json";
    add_form(run, k, &s, false);
    add_smallest_point(run, &s);
    ptoc_add_words(run->context, &s.line, "--trace", s.makes);
    run_one(run, &s);
}

/* The name of the folder in which CANN has a simulator for the chip, or NULL. */
static const char *simulated_soc(const pipeline_run *run, const char *simulators)
{
    const ptoc_chip *chip = run->settings.options.chip;
    const char *soc = NULL;
    for (int i = 0; !soc && i < PTOC_MAX_SOCS && *chip->socs[i]; i++) {
        glob_t found;
        if (glob(ptoc_format(run->context, "%s/%s*", simulators, chip->socs[i]), GLOB_ONLYDIR, NULL, &found) == 0)
            soc = ptoc_format(run->context, "%s", base_name(found.gl_pathv[0]));
        globfree(&found);
    }
    return soc;
}

static void run_msprof(pipeline_run *run, const kernel *k)
{
    ptoc_context *context = run->context;
    const char *cann = has_device(run) ? absolute_path(context, run->settings.toolchain.cann.value) : NULL;
    const char *simulators = ptoc_format(context, "%s/tools/simulator", cann ? cann : "");
    const char *soc = cann ? simulated_soc(run, simulators) : NULL;
    const char *msprof = soc ? ptoc_find_program(context, ptoc_format(context, "%s/bin/msprof", cann)) : NULL;
    msprof = soc && !msprof ? ptoc_find_program(context, "msprof") : msprof;
    const char *self = msprof ? ptoc_installed_path(context, "bin/ptoc") : NULL;
    if (!self) {
        ptoc_warning(context, (ptoc_location){0},
                     "--msprof needs --target npu, and a CANN that has msprof and a simulator of this chip");
        return;
    }
    kernel of_model = *k;
    of_model.program = has_suffix(run->call->operands.items[0], ".onnx") ? original_program(run) : k->program;
    step inner = new_step(run, &of_model, "validate", NULL),
         s = {"msprof", k->subject, .is_advice = true, .source = "simulator of CANN"};
    const char *libraries = getenv("LD_LIBRARY_PATH");
    ptoc_add_words(context, &s.line, "env",
                   ptoc_format(context, "LD_LIBRARY_PATH=%s/%s/lib%s%s", simulators, soc, libraries ? ":" : "",
                               libraries ? libraries : ""),
                   msprof, "op", "simulator", ptoc_format(context, "--soc-version=%s", soc), "--output=reports/msprof");
    inner.line.items[0] = self;
    append_words(context, &s.line, inner.line);
    ptoc_add_words(context, &s.line, "--kernel", file_of(run, k, "so"));
    add_smallest_point(run, &s);
    run_one(run, &s);
}

void make_kernels(pipeline_run *run)
{
    kernel_list stages = stage_kernels(run);
    if (!make(run, &stages))
        return;
    bool is_opted_in = false;
    ptoc_foreach (seam, &run->plan->seams)
        is_opted_in |= seam->is_opted_into_fusion;
    kernel chain = chain_kernel(run, "chain", is_opted_in ? "--no-fuse" : NULL);
    if (!make_chain(run, &chain))
        return;
    kernel best = chain;
    time_other_composition(run, chain);
    kernel fused = chain_kernel(run, "fused", has_option(run->call, OPTION_FUSE) ? "--fuse" : NULL);
    if (!is_opted_in) {
        discard(run, &fused); /* an earlier run's, which this one has not checked */
    } else {
        bool is_made = make_chain(run, &fused);
        if (is_made && total_time(run, &fused) < total_time(run, &chain))
            best = fused;
        else if (is_made)
            discard(run, &fused);
    }
    json_object_set_new(run->index, "best",
                        json_pack("{ss so}", "kernel", best.subject, "path", json_text(file_of(run, &best, "so"))));
    trace(run, &best);
    if (has_option(run->call, OPTION_MSPROF))
        run_msprof(run, &best);
}
