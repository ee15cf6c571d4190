/* `ptoc check`: the contract checks alone, and what they show of the program's stages and seams. */
#include "tools/ptoc/console.h"
#include "tools/ptoc/driver.h"
#include "tools/ptoc/files.h"
#include "tools/ptoc/kernel.h"
#include "tools/ptoc/plan.h"

static const char *type_text(ptoc_context *context, const ptoc_type *type)
{
    ptoc_text sizes = {.context = context};
    for (int axis = 0; axis < type->rank; axis++)
        ptoc_print(&sizes, "%s%s", axis ? ", " : "", ptoc_extent_string(type->shape[axis]));
    return ptoc_format(context, "%s[%s]", ptoc_dtype_name(type->dtype), ptoc_text_string(&sizes));
}

static const char *bytes_text(ptoc_context *context, int64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB"};
    double amount = (double)bytes;
    int unit = 0;
    for (; amount >= 1024 && unit + 1 < PTOC_COUNT(units); unit++)
        amount /= 1024;
    return ptoc_format(context, "%.4g %s", amount, units[unit]);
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
                             bytes_text(context, ptoc_byte_count(context, seam->tensor.type)->max), remedy);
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

    printf("\nsizes%s:\ninputs: %s\n", ptoc_point_suffix(plan->point), bytes_text(context, plan->input_bytes));
    ptoc_foreach (seam, &plan->seams)
        printf("seam %s: %s, %s, %s -> %s%s\n", seam->tensor.name, type_text(context, seam->tensor.type),
               bytes_text(context, seam->bytes), stage_name(plan, seam->from), stage_name(plan, seam->last_reader),
               seam->is_opted_into_fusion ? ", opted into fusion" : "");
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
        return fail(call->context, "check needs a program, and %s is tile IR", path);
    const stage_plan *plan = module ? plan_stages(module, &settings.options) : NULL;
    if (!plan)
        return STATUS_FAILED;

    warn_of_growth(plan);
    if (has_option(call, OPTION_JSON))
        print_json(plan_json(plan));
    else
        print_plan(plan);
    return STATUS_OK;
}

const command check_command = {
    .name = "check",
    .synopsis = "FILE [OPTION...]",
    .summary = "Check a program's contract, and show its stages and seams; or that a kernel.so is whole",
    .options = TAKES(CHIP) | SOURCE_OPTIONS | TAKES(PYTHON) | TAKES(FUSE) | PART_OPTIONS | TAKES(TARGET) | TAKES(JSON),
    .least_operands = 1,
    .most_operands = 1,
    .run = check,
};
