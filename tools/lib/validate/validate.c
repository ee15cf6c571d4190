#include "tools/lib/validate/validate.h"

#include "passes/graph/extract.h"
#include "tools/lib/driver/children.h"
#include "tools/lib/driver/kernel.h"
#include "tools/lib/support/files.h"
#include "tools/lib/tensors/draw.h"
#include "tools/lib/tensors/strides.h"
#include "tools/lib/validate/compare.h"
#include "tools/lib/validate/seams.h"

#include <string.h>

/* A stage alone, or the chain. */
typedef struct {
    const ptoc_stage *stage;       /* NULL for the chain */
    const ptoc_module *reference;  /* what it should compute */
    const ptoc_module *with_seams; /* the same, with every place where it may round */
    loaded_kernel kernel;
} subject;

typedef struct {
    const build_settings *settings;
    const source_file *file;
    const validation_request *request;
    validation_report *report;
    ptoc_device *device;
    PTOC_ARRAY(subject) stages;
    subject chain;
    const ptoc_module *whole; /* in stages, if the chain is one stage of it alone */
} validation;

/* One point's tensors live in a context of their own, which ends with the point. */
typedef struct {
    validation *v;
    ptoc_context *scratch;
    point_result *result;
    ptoc_map tensors; /* by name: the inputs, and what the references of earlier stages gave */
} point_run;

point_list usual_points(const ptoc_module *module)
{
    point_list points = {0};
    add_sweep(module, &points);
    add_awkward_sizes(module, &points);
    add_edges(module, &points);
    return points;
}

const check_result *first_failure(const point_result *result)
{
    ptoc_foreach (check, &result->checks)
        if (check->verdict == CHECK_FAILED)
            return check;
    return NULL;
}

static void announce(const validation *v, const char *verb, const ptoc_stage *stage, const char *detail)
{
    if (v->request->on_progress)
        v->request->on_progress(ptoc_format(v->settings->context, "%s %s%s%s", verb, stage ? "stage " : "the chain",
                                            stage ? stage->name : "", detail),
                                v->request->user);
}

static bool prepare_stage(validation *v, const ptoc_stage *stage)
{
    announce(v, "building", stage, "");
    build_settings settings = *v->settings;
    settings.options.schedule = ptoc_new(settings.context, ptoc_schedule);
    subject alone = {.stage = stage};
    alone.reference = alone.with_seams = ptoc_extract_stage(v->chain.with_seams, stage);
    ptoc_module *module = ptoc_extract_stage(v->chain.with_seams, stage);
    if (!ptoc_run_pipeline(module, &settings.options, "decompose", NULL) ||
        !build_and_load_kernel(&settings, v->device, module, &alone.kernel))
        return false;
    ptoc_push(settings.context, &v->stages, alone);
    return true;
}

static bool prepare_chain(validation *v)
{
    const char *path = v->request->kernel_path;
    if (!path) {
        announce(v, "building", NULL, "");
        ptoc_module *module = parse_source(v->settings, v->file);
        return module && build_and_load_kernel(v->settings, v->device, module, &v->chain.kernel);
    }
    return load_kernel_of(v->device, path, v->chain.reference, v->file->source.path, &v->chain.kernel);
}

static bool prepare_subjects(validation *v)
{
    ptoc_module *staged = parse_source(v->settings, v->file);
    if (!staged || !ptoc_run_pipeline(staged, &v->settings->options, NULL, "decompose"))
        return false;
    v->chain.with_seams = staged;
    if (v->settings->is_stage_alone && !(v->whole = parse_in_stages(v->settings, v->file)))
        return false;
    /* A stage that is the whole chain needs no second check. */
    if (!v->request->chain_only && !v->request->kernel_path && staged->graph->stages.count > 1)
        ptoc_foreach (stage, &staged->graph->stages)
            if (!prepare_stage(v, *stage))
                return false;
    return prepare_chain(v);
}

static const char *kept(const point_run *run, const char *text)
{
    return ptoc_format(run->v->settings->context, "%s", text);
}

/* The seams lie in the derived graph, and a wrong rule there must not pass for an effect of rounding. */
static bool rounding_matters(const point_run *run, const subject *of, const tensor_data *arguments,
                             element *const *wanted)
{
    const int64_t *dims = run->result->at.dims;
    if (takes_gradients(of->reference->graph))
        wanted = evaluate_reference(run->scratch, of->with_seams, dims, arguments, NULL);
    return wanted && is_ill_conditioned(run->scratch, of->with_seams, dims, arguments, wanted);
}

static void judge(const point_run *run, const subject *of, const tensor_data *arguments, element *const *wanted,
                  check_result *check)
{
    const validation_request *request = run->v->request;
    const int64_t *dims = run->result->at.dims;
    size_t bytes = (size_t)of->reference->tensors.count * sizeof *arguments;
    tensor_data *got = memcpy(ptoc_allocate(run->scratch, bytes, 1), arguments, bytes);
    if (request->set_aside_first)
        check->is_ill_conditioned = rounding_matters(run, of, arguments, wanted);

    const char *fault = launch_kernel(run->scratch, &of->kernel, dims, request->blocks, got);
    if (fault) {
        check->verdict = CHECK_FAILED;
        check->is_fault = true;
        check->has_hung = run->v->device->hung;
        check->message = kept(run, fault);
        return;
    }
    comparison compared = compare_results(run->scratch, of->reference, got, wanted);
    check->worst_error = compared.worst;
    if (compared.mismatch) {
        check->verdict = CHECK_FAILED;
        check->message = kept(run, compared.mismatch);
        if (!request->set_aside_first)
            check->is_ill_conditioned = rounding_matters(run, of, arguments, wanted);
    }
    if (check->is_ill_conditioned && request->set_aside_first)
        check->verdict = CHECK_SET_ASIDE;
}

/* Returns the reference's results. */
static element **check_subject(const point_run *run, const subject *of, const tensor_data *arguments)
{
    const validation *v = run->v;
    const char *sizes = point_string(v->chain.reference, run->result->at.dims);
    announce(v, "checking", of->stage,
             ptoc_format(run->scratch, "%s%s (%d of %d)", *sizes ? " at " : "", sizes, v->report->points.count + 1,
                         v->request->points.count));
    element **wanted = evaluate_reference(run->scratch, of->reference, run->result->at.dims, arguments, NULL);
    if (!wanted)
        return NULL;
    const ptoc_graph *staged = v->chain.with_seams->graph;
    const ptoc_stage *shown = !of->stage && staged->stages.count == 1 ? staged->stages.items[0] : of->stage;
    check_result check = {.stage = shown && (of->stage || v->whole) ? shown->name : NULL,
                          .location = shown ? shown->location : (ptoc_location){.source = &v->file->source}};
    judge(run, of, arguments, wanted, &check);
    ptoc_push(v->settings->context, &run->result->checks, check);
    return wanted;
}

/* A stage is fed by the references of those before it, so a fault shows only in the stage that has it. */
static bool check_stage(point_run *run, const subject *stage)
{
    const ptoc_module *module = stage->reference;
    const tensor_data *arguments = recall_arguments(run->scratch, &run->tensors, module, run->result->at.dims);
    element **wanted = check_subject(run, stage, arguments);
    if (wanted)
        remember_tensors(run->scratch, &run->tensors, module, store_results(run->scratch, module, arguments, wanted));
    return wanted != NULL;
}

/* The contract gives a seam no tolerance, so where the chain passes, rounding in a stage alone is no failure. */
static void excuse_stages(point_result *result)
{
    if (result->checks.items[result->checks.count - 1].verdict != CHECK_PASSED)
        return;
    ptoc_foreach (check, &result->checks)
        if (check->is_ill_conditioned)
            check->verdict = CHECK_SET_ASIDE;
}

static bool check_point(ptoc_context *scratch, void *user)
{
    point_run *run = user;
    const validation *v = run->v;
    run->scratch = scratch;
    const tensor_data *arguments =
        draw_with_seams(scratch, v->whole, v->chain.reference, run->result->at.dims, v->request->seed);
    if (!arguments)
        return false;
    remember_tensors(run->scratch, &run->tensors, v->chain.reference, arguments);
    ptoc_foreach (stage, &v->stages)
        if (!check_stage(run, stage) || v->device->hung)
            return v->device->hung;
    if (!check_subject(run, &v->chain, arguments))
        return false;
    if (!v->request->set_aside_first)
        excuse_stages(run->result);
    return true;
}

bool is_required(point at)
{
    return at.kind == POINT_SWEEP || at.kind == POINT_ASKED;
}

const char *reason_to_leave_out(const ptoc_module *module, point at, int64_t operation_limit, double more_bytes)
{
    ptoc_context *context = module->context;
    const char *overlap = obstacle_to_writing(context, module, at.dims);
    if (overlap)
        return overlap;
    evaluation_cost cost = estimate_cost(module, at.dims);
    double bytes = cost.bytes + more_bytes;
    if (bytes > machine_memory_bytes() / 2)
        return ptoc_format(context, "too large: about %.3g GB of memory, over half of this machine's", bytes / 1e9);
    int64_t limit = operation_limit ? operation_limit : DEFAULT_OPERATION_LIMIT;
    if (!is_required(at) && cost.operations / 1e6 > (double)limit)
        return ptoc_format(context, "too large: about %.0f million operations, over --limit %lld",
                           cost.operations / 1e6, (long long)limit);
    return obstacle_to_drawing(context, module, at.dims);
}

static const char *obstacle_at(const validation *v, point at)
{
    double stage_bytes = 0;
    ptoc_foreach (stage, &v->stages)
        stage_bytes += estimate_cost(stage->reference, at.dims).bytes;
    return reason_to_leave_out(v->whole ? v->whole : v->chain.reference, at, v->request->operation_limit, stage_bytes);
}

static exit_status validate_on(ptoc_device *device, void *user)
{
    validation *v = user;
    validation_report *report = v->report;
    v->device = device;
    if (!prepare_subjects(v))
        return STATUS_FAILED;
    use_given_inputs(v->chain.reference, &v->request->given);
    if (v->whole)
        use_given_inputs(v->whole, &v->request->given);
    report->target = v->chain.kernel.target;
    report->chip = v->chain.kernel.chip;

    bool ran = false, failed = false;
    for (int i = 0; i < v->request->points.count && !device->hung; i++) {
        point at = v->request->points.items[i];
        point_result result = {.at = at, .left_out = obstacle_at(v, at)};
        if (!result.left_out &&
            !with_scratch_context(v->settings->context, check_point, &(point_run){.v = v, .result = &result}))
            return STATUS_FAILED;
        ran |= !result.left_out;
        failed |= result.left_out ? is_required(at) : first_failure(&result) != NULL;
        ptoc_push(v->settings->context, &report->points, result);
        if (v->request->on_point)
            v->request->on_point(&result, v->request->user);
    }
    report->passed = ran && !failed;
    return STATUS_OK;
}

exit_status validate_program(const build_settings *settings, const source_file *file, const validation_request *request,
                             validation_report *report)
{
    *report = (validation_report){.module = parse_reference(settings, file)};
    if (!report->module)
        return STATUS_FAILED;
    if (report->module->level != PTOC_LEVEL_GRAPH)
        return fail(settings->context,
                    "%s is loop or tile IR, which has no reference; build it, and give its program with --kernel",
                    file->source.path);
    validation v = {
        .settings = settings, .file = file, .request = request, .report = report, .chain.reference = report->module};
    return with_device(settings, validate_on, &v);
}
