/* The plan in npu-skillyard's schema, stage_plan_v1. Everything in a .pto file is evidence of tier 1, except a dim that
 * is marked `assumed`. */
#include "tools/lib/driver/plan.h"
#include "tools/lib/support/console.h"

#include <stdlib.h>
#include <string.h>

enum { TIER_STATED = 1, TIER_GUESSED = 3 };

static const char *torch_dtype_name(ptoc_dtype dtype)
{
    return ptoc_describe_dtype(dtype)->long_name;
}

static void set(json_t *object, const char *key, json_t *value)
{
    json_t *clean_key = json_text(key);
    json_object_set_new(object, json_string_value(clean_key), value);
    json_decref(clean_key);
}

static json_t *extent_json(const ptoc_extent *extent)
{
    return ptoc_is_constant(extent) ? json_integer(extent->min) : json_text(ptoc_extent_string(extent));
}

static json_t *line_json(const stage_plan *plan, ptoc_location location)
{
    return json_string(ptoc_format(plan->module->context, "line %d", location.line));
}

static json_t *sweep_json(const ptoc_dim *dim)
{
    json_t *values = json_array();
    ptoc_foreach (size, &dim->sweep)
        json_array_append_new(values, json_integer(*size));
    return values;
}

static json_t *dim_json(const stage_plan *plan, const ptoc_dim *dim)
{
    bool is_fixed = ptoc_is_constant(dim->value);
    json_t *source = dim->assumed      ? json_text(dim->assumed)
                     : dim->overridden ? json_string("the command line")
                                       : line_json(plan, dim->location);
    json_t *entry =
        json_pack("{s:I, s:i, s:o, s:b}", "value", (json_int_t)ptoc_extent_at(plan->point, dim->value), "tier",
                  dim->assumed ? TIER_GUESSED : TIER_STATED, "source", source, "locked", !dim->symbol);
    if (!dim->symbol) {
        set(entry, "locked_reason", json_string(is_fixed ? "fixed at compile time" : "derived from dynamic dims"));
        if (!is_fixed)
            set(entry, "formula", extent_json(dim->value));
        return entry;
    }
    set(entry, "range",
        json_pack("{s:I, s:I, s:I}", "min", (json_int_t)dim->symbol->min, "max", (json_int_t)dim->symbol->max, "step",
                  (json_int_t)dim->symbol->step));
    set(entry, "sweep", sweep_json(dim));
    return entry;
}

/* The argument with the narrowest float type that is no mere scale, or else the first. */
static const ptoc_tensor *leading_tensor(const ptoc_module *module)
{
    const ptoc_tensor *leading = module->tensors.items[0];
    ptoc_foreach (tensor, &module->tensors) {
        ptoc_dtype dtype = (*tensor)->type->dtype;
        if (ptoc_is_float(dtype) && dtype != PTOC_E8M0 &&
            (!ptoc_is_float(leading->type->dtype) || ptoc_dtype_bits(dtype) < ptoc_dtype_bits(leading->type->dtype)))
            leading = *tensor;
    }
    return leading;
}

static json_t *tolerance_json(const ptoc_module *module)
{
    json_t *outputs = json_object();
    double rtol = 0;
    double atol = 0;
    ptoc_foreach (each, &module->tensors) {
        const ptoc_tensor *tensor = *each;
        if (tensor->role == PTOC_INPUT)
            continue;
        set(outputs, tensor->name, json_pack("{s:f, s:f}", "rtol", tensor->rtol, "atol", tensor->atol));
        rtol = tensor->rtol > rtol ? tensor->rtol : rtol;
        atol = tensor->atol > atol ? tensor->atol : atol;
    }
    return json_pack("{s:f, s:f, s:s, s:o}", "rtol", rtol, "atol", atol, "derived_from",
                     "the loosest of the outputs' tolerances", "outputs", outputs);
}

static json_t *contract_json(const stage_plan *plan)
{
    const ptoc_tensor *leading = leading_tensor(plan->module);
    json_t *dims = json_object();
    json_t *sweep_axis = NULL;
    ptoc_foreach (dim, &plan->module->dims) {
        set(dims, (*dim)->name, dim_json(plan, *dim));
        if (!sweep_axis && (*dim)->sweep.count)
            sweep_axis = json_pack("{s:o, s:o}", "dim", json_text((*dim)->name), "values", sweep_json(*dim));
    }
    return json_pack("{s:{s:s, s:i, s:o}, s:o, s:o?, s:o, s:s, s:s}", "dtype", "value",
                     torch_dtype_name(leading->type->dtype), "tier", TIER_STATED, "source",
                     line_json(plan, leading->location), "dims", dims, "sweep_axis", sweep_axis, "tolerance",
                     tolerance_json(plan->module), "confidence", plan->has_assumed_dims ? "needs-confirmation" : "high",
                     "notes", "A dynamic dim's value, and every count of bytes, is that at the sweep's largest point.");
}

static json_t *tensors_json(const planned_tensors *tensors)
{
    json_t *list = json_array();
    ptoc_foreach (tensor, tensors) {
        json_t *shape = json_array();
        for (int axis = 0; axis < tensor->type->rank; axis++)
            json_array_append_new(shape, extent_json(tensor->type->shape[axis]));
        json_array_append_new(list, json_pack("{s:o, s:o, s:s, s:s}", "name", json_text(tensor->name), "shape", shape,
                                              "dtype", torch_dtype_name(tensor->type->dtype), "role", tensor->role));
    }
    return list;
}

static bool uses_dim(const planned_tensors *tensors, const ptoc_dim *dim)
{
    ptoc_foreach (tensor, tensors)
        for (int axis = 0; axis < tensor->type->rank; axis++)
            if (tensor->type->shape[axis] == dim->value ||
                (dim->symbol && ptoc_mentions(tensor->type->shape[axis], dim->symbol)))
                return true;
    return false;
}

static json_t *problem_json(const stage_plan *plan, const planned_stage *stage)
{
    json_t *problem = json_object();
    ptoc_foreach (dim, &plan->module->dims)
        if (uses_dim(&stage->inputs, *dim) || uses_dim(&stage->outputs, *dim))
            set(problem, (*dim)->name, extent_json((*dim)->value));
    return problem;
}

/* The instructions at the heart of each op. The tiler picks the variant, and adds what moves and converts data. */
static json_t *families_json(const planned_stage *stage)
{
    const op_set series = OP_BIT(TANH) | OP_BIT(ERF) | OP_BIT(SIN) | OP_BIT(COS) | OP_BIT(LOG1P) | OP_BIT(POW);
    const op_set products = OP_BIT(MATMUL) | OP_BIT(GROUPED_MATMUL) | OP_BIT(INVERSE_UNIT_LOWER);
    const struct {
        const char *name;
        op_set kinds;
    } families[] = {
        {"TLOAD", UINT64_MAX},
        {"TEXTRACT", products},
        {"TMATMUL", products},
        {"TCVT", OP_BIT(CAST) | OP_BIT(PROMOTE) | OP_BIT(FLOOR) | OP_BIT(ROUND)},
        {"TCI", OP_BIT(IOTA)},
        {"TADD", OP_BIT(ADD) | OP_BIT(CUMSUM) | series},
        {"TSUB", OP_BIT(SUB) | OP_BIT(MOD)},
        {"TMUL", OP_BIT(MUL) | OP_BIT(NEG) | series},
        {"TDIV", OP_BIT(DIV) | OP_BIT(FLOOR_DIV) | OP_BIT(MOD)},
        {"TABS", OP_BIT(ABS)},
        {"TMAX", OP_BIT(MAXIMUM)},
        {"TMIN", OP_BIT(MINIMUM)},
        {"TEXP", OP_BIT(EXP) | OP_BIT(POW)},
        {"TLOG", OP_BIT(LOG) | OP_BIT(LOG1P) | OP_BIT(POW)},
        {"TSQRT", OP_BIT(SQRT)},
        {"TCMP", OP_BIT(EQ) | OP_BIT(NE) | OP_BIT(LT) | OP_BIT(LE)},
        {"TSEL", OP_BIT(SELECT)},
        {"TROWSUM", OP_BIT(SUM)},
        {"TROWMAX", OP_BIT(AMAX) | OP_BIT(ARGMAX)},
        {"TROWMIN", OP_BIT(AMIN)},
        {"TGATHER", OP_BIT(GATHER)},
        {"TSORT32", OP_BIT(SORT)},
        {"TMRGSORT", OP_BIT(SORT)},
        {"TSTORE", UINT64_MAX},
    };
    json_t *names = json_array();
    for (int i = 0; i < PTOC_COUNT(families); i++)
        if (stage->op_kinds & families[i].kinds)
            json_array_append_new(names, json_string(families[i].name));
    return names;
}

static json_t *gaps_json(const stage_plan *plan, const planned_stage *stage)
{
    json_t *gaps = json_array();
    ptoc_foreach (dim, &plan->module->dims)
        if ((*dim)->assumed && (uses_dim(&stage->inputs, *dim) || uses_dim(&stage->outputs, *dim)))
            json_array_append_new(gaps, json_text(ptoc_format(plan->module->context, "%s is assumed: %s", (*dim)->name,
                                                              (*dim)->assumed)));
    return gaps;
}

static json_t *stage_json(const stage_plan *plan, int index)
{
    ptoc_context *context = plan->module->context;
    const planned_stage *stage = &plan->stages.items[index];
    const char *reads = names_of(context, &stage->inputs);
    json_t *entry = json_object();
    set(entry, "name", json_text(stage->stage->name));
    set(entry, "description",
        json_text(ptoc_format(context, "Computes %s from %s.", names_of(context, &stage->outputs), reads)));
    set(entry, "stage_index", json_integer(index));
    set(entry, "inputs", tensors_json(&stage->inputs));
    set(entry, "outputs", tensors_json(&stage->outputs));
    set(entry, "problem", problem_json(plan, stage));
    set(entry, "code_region", json_string(ptoc_format(context, "lines %d-%d", stage->first_line, stage->last_line)));
    set(entry, "engines", json_string(engines_of(stage)));
    set(entry, "instruction_families", families_json(stage));
    set(entry, "lowering_hint", json_string(ptoc_format(context, "tiled by ptoc as %s nests", engines_of(stage))));
    set(entry, "reference_language", json_string("pto"));
    set(entry, "reference_source", json_text(stage->source));
    set(entry, "evidence_gaps", gaps_json(plan, stage));
    return entry;
}

static json_t *seam_json(const stage_plan *plan, const planned_seam *seam)
{
    ptoc_context *context = plan->module->context;
    const planned_stage *from = &plan->stages.items[seam->from];
    const planned_stage *to = &plan->stages.items[seam->first_reader];
    const char *bytes = ptoc_extent_string(ptoc_byte_count(context, seam->tensor.type));
    json_t *entry = json_object();
    set(entry, "name", json_text(seam->tensor.name));
    set(entry, "from", json_text(from->stage->name));
    set(entry, "to", json_text(to->stage->name));
    set(entry, "last_read_by", json_text(plan->stages.items[seam->last_reader].stage->name));
    set(entry, "engines", json_string(ptoc_format(context, "%s->%s", engines_of(from), engines_of(to))));
    set(entry, "intermediate_bytes", json_integer(seam->bytes));
    set(entry, "input_bytes", json_integer(plan->input_bytes));
    set(entry, "amplification",
        plan->input_bytes ? json_real((double)seam->bytes / (double)plan->input_bytes) : json_null());
    set(entry, "l2_bytes", json_integer(plan->chip->l2_bytes));
    set(entry, "l2_resident", json_boolean(seam->bytes <= plan->chip->l2_bytes));
    set(entry, "growth",
        json_text(ptoc_format(context, "O(%s) vs inputs O(%s)", bytes, ptoc_extent_string(plan->input_growth))));
    set(entry, "outgrows_inputs", json_boolean(seam->outgrows_inputs));
    set(entry, "fusion_requested", json_boolean(seam->is_opted_into_fusion));
    return entry;
}

json_t *plan_json(const stage_plan *plan)
{
    json_t *stages = json_array();
    json_t *seams = json_array();
    for (int i = 0; i < plan->stages.count; i++)
        json_array_append_new(stages, stage_json(plan, i));
    ptoc_foreach (seam, &plan->seams)
        json_array_append_new(seams, seam_json(plan, seam));
    const ptoc_source *source = plan->module->tensors.items[0]->location.source;
    const char *source_path = source ? source->path : "";
    const char *slash = strrchr(source_path, '/');
    return json_pack("{s:s, s:o, s:o, s:o, s:o, s:o}", "schema_version", "stage_plan_v1", "algorithm",
                     json_text(plan->module->name), "source", json_text(slash ? slash + 1 : source_path),
                     "shape_contract", contract_json(plan), "stages", stages, "seams", seams);
}

void write_plan_json(ptoc_text *text, const stage_plan *plan)
{
    json_t *json = plan_json(plan);
    append_json(text, json);
    json_decref(json);
}
