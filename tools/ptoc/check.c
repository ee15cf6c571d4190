/* `ptoc check`: the contract checks, the program's stages and seams, and what a call takes. */
#include "tools/lib/driver/driver.h"
#include "tools/lib/driver/kernel.h"
#include "tools/lib/driver/plan.h"
#include "tools/lib/driver/resources.h"
#include "tools/lib/support/console.h"
#include "tools/lib/support/files.h"
#include "tools/ptoc/commands.h"

#include <string.h>

static const char *type_text(ptoc_context *context, const ptoc_type *type)
{
    ptoc_text sizes = {.context = context};
    for (int axis = 0; axis < type->rank; axis++)
        ptoc_print(&sizes, "%s%s", axis ? ", " : "", ptoc_extent_string(type->shape[axis]));
    return ptoc_format(context, "%s[%s]", ptoc_dtype_name(type->dtype), ptoc_text_string(&sizes));
}

static const char *stage_name(const stage_plan *plan, int index)
{
    return plan->stages.items[index].stage->name;
}

/* One line for a run of such seams, as fusing only some of them would leave the others as large. */
static const char *fuse_line(const stage_plan *plan, int first, int last)
{
    ptoc_text line = {.context = plan->module->context};
    for (int i = first; i <= last; i++)
        ptoc_print(&line, "%s%s", i == first ? "'fuse " : ", ", stage_name(plan, i));
    ptoc_print(&line, "'");
    return plan->was_loose ? "--fuse" : line.data;
}

static bool is_costly(const planned_seam *seam)
{
    return seam->outgrows_inputs && !seam->is_opted_into_fusion;
}

static void warn_of_growth(const stage_plan *plan)
{
    ptoc_context *context = plan->module->context;
    const planned_seam *seams = plan->seams.items;
    for (int first = 0, end = 0; first < plan->seams.count; first = end) {
        int last_stage = seams[first].last_reader;
        for (end = first + 1; is_costly(&seams[first]) && end < plan->seams.count && seams[end].from <= last_stage;
             end++)
            if (is_costly(&seams[end]) && seams[end].last_reader > last_stage)
                last_stage = seams[end].last_reader;
        const char *remedy = is_costly(&seams[first]) ? fuse_line(plan, seams[first].from, last_stage) : NULL;
        for (const planned_seam *seam = &seams[first]; seam < &seams[end]; seam++)
            if (is_costly(seam))
                ptoc_warning(context, seam->location,
                             "seam '%s', %s, grows faster than the inputs, up to %s; %s lets the compiler remove it",
                             seam->tensor.name, type_text(context, seam->tensor.type),
                             ptoc_bytes_text(context, ptoc_byte_count(context, seam->tensor.type)->max), remedy);
    }
}

static void print_dims(const stage_plan *plan)
{
    ptoc_foreach (each, &plan->module->dims) {
        const ptoc_dim *dim = *each;
        if (dim->symbol)
            printf("dim %s in %lld..%lld", dim->name, (long long)dim->symbol->min, (long long)dim->symbol->max);
        else
            printf("dim %s = %s", dim->name, ptoc_extent_string(dim->value));
        if (dim->symbol && dim->symbol->step > 1)
            printf(" step %lld", (long long)dim->symbol->step);
        printf("%s\n", dim->assumed ? " (assumed)" : "");
    }
}

static void print_plan(const stage_plan *plan)
{
    ptoc_context *context = plan->module->context;
    printf("kernel %s: %d stage%s%s, %d seam%s, confidence %s\n", plan->module->name, plan->stages.count,
           plan->stages.count == 1 ? "" : "s", plan->was_loose ? " (cut by the compiler)" : "", plan->seams.count,
           plan->seams.count == 1 ? "" : "s", plan->has_assumed_dims ? "needs-confirmation" : "high");
    print_dims(plan);
    printf("\n");
    ptoc_foreach (stage, &plan->stages)
        printf("stage %s (%s): %s -> %s\n", stage->stage->name, engines_of(stage), names_of(context, &stage->inputs),
               names_of(context, &stage->outputs));

    printf("\nsizes%s:\ninputs: %s\n", ptoc_point_suffix(plan->point), ptoc_bytes_text(context, plan->input_bytes));
    ptoc_foreach (seam, &plan->seams)
        printf("seam %s: %s, %s, %s -> %s%s\n", seam->tensor.name, type_text(context, seam->tensor.type),
               ptoc_bytes_text(context, seam->bytes), stage_name(plan, seam->from), stage_name(plan, seam->last_reader),
               seam->is_opted_into_fusion ? ", opted into fusion" : "");
}

static bool is_costly_seam(const stage_plan *plan, const ptoc_tensor *tensor)
{
    ptoc_foreach (seam, &plan->seams)
        if (is_costly(seam) && seam->location.line == tensor->location.line &&
            seam->location.column == tensor->location.column)
            return true;
    return false;
}

/* Prints a line, or with `calls` adds to that array. */
static void report_call(ptoc_sweep_point point, json_t *calls)
{
    const ptoc_module *module = point.module;
    int64_t launches = launches_at(point);
    int64_t bytes = ptoc_extent_at(point, module->program->workspace_bytes);
    if (!calls) {
        printf("a call%s: %lld launch%s, %s of workspace\n", ptoc_point_suffix(point), (long long)launches,
               launches == 1 ? "" : "es", ptoc_bytes_text(module->context, bytes));
        return;
    }
    json_t *dims = json_object();
    ptoc_foreach (dim, &module->dims)
        if ((*dim)->symbol)
            json_object_set_new(dims, (*dim)->name, json_integer(ptoc_symbol_at(point, (*dim)->symbol)));
    json_array_append_new(calls, json_pack("{so sI sI}", "dims", dims, "launches", (json_int_t)launches,
                                           "workspace_bytes", (json_int_t)bytes));
}

/* At each point of the sweep, and at the top of the ranges unless that is one of them. */
static void report_calls(const ptoc_module *module, json_t *calls)
{
    const ptoc_sweep_point top = {module, PTOC_TOP_OF_RANGES};
    bool has_top = false;
    for (ptoc_sweep_point point = {module, 0}; point.position < ptoc_sweep_positions(module); point.position++) {
        report_call(point, calls);
        has_top |= strcmp(ptoc_point_suffix(point), ptoc_point_suffix(top)) == 0;
    }
    if (!has_top)
        report_call(top, calls);
}

static exit_status check_built_kernel(const invocation *call, const char *path)
{
    if (refuse_options(call, call->command->options & ~TAKES(JSON), "a kernel that is already built"))
        return STATUS_USAGE;
    ptoc_library_state state = check_kernel_file(call->context, path);
    if (state == PTOC_LIBRARY_BAD)
        return STATUS_FAILED;
    bool is_verified = state == PTOC_LIBRARY_INTACT;
    if (has_option(call, OPTION_JSON))
        print_json(json_pack("{si sb}", "version", 1, "checksum", is_verified));
    else
        printf("%s: %s\n", path, is_verified ? "matches its checksum" : "is of full length, and has no checksum");
    return STATUS_OK;
}

static exit_status check(const invocation *call)
{
    const char *path = call->operands.items[0];
    if (is_library(path))
        return check_built_kernel(call, path);
    build_settings settings;
    exit_status status = read_settings(call, &settings);
    if (status)
        return status;
    ptoc_module *module = load_module(&settings, path);
    if (module && module->level != PTOC_LEVEL_GRAPH)
        return fail(call->context, "check needs a program, and %s is loop or tile IR", path);
    const stage_plan *plan = module ? plan_stages(module, &settings.options) : NULL;
    if (!plan)
        return STATUS_FAILED;

    warn_of_growth(plan);
    /* The plan points into the graph, which the later passes change. */
    json_t *json = has_option(call, OPTION_JSON) ? plan_json(plan) : NULL;
    if (!json)
        print_plan(plan);
    if (!ptoc_run_pipeline(module, &settings.options, "decompose", "allocate")) {
        json_decref(json);
        return STATUS_FAILED;
    }
    ptoc_foreach (tensor, &module->tensors)
        if (!is_costly_seam(plan, *tensor))
            warn_if_quadratic(module, *tensor);
    if (json) {
        json_t *calls = json_array();
        report_calls(module, calls);
        json_object_set_new(json, "calls", calls);
        print_json(json);
    } else {
        printf("\n");
        report_calls(module, NULL);
    }
    return STATUS_OK;
}

const command check_command = {
    .name = "check",
    .synopsis = "FILE [OPTION...]",
    .summary = "Check a program's contract, and show its stages, launches and workspace; or that a kernel.so is whole",
    .options = TAKES(CHIP) | SOURCE_OPTIONS | TAKES(PYTHON) | TAKES(FUSE) | TAKES(COMPOSE) | PART_OPTIONS |
               TAKES(BATCH_INVARIANT) | TAKES(TARGET) | TAKES(JSON),
    .least_operands = 1,
    .most_operands = 1,
    .run = check,
};
