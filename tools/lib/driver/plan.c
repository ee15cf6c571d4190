#include "tools/lib/driver/plan.h"
#include "frontend/writer/writer.h"
#include "tools/lib/driver/resources.h"

typedef struct {
    stage_plan *plan;
    const char **variables;
    int *latest_reader; /* these two by value id, and 1 more than the index */
    int *seam_number;
} planner;

/* Of all the inputs together. */
static const ptoc_extent *input_bytes(const ptoc_module *module)
{
    const ptoc_extent *bytes = ptoc_int(module->context, 0);
    ptoc_foreach (tensor, &module->tensors)
        if ((*tensor)->role != PTOC_OUTPUT)
            bytes = ptoc_add(bytes, ptoc_byte_count(module->context, (*tensor)->type));
    return bytes;
}

static bool outgrows_inputs(const stage_plan *plan, const ptoc_extent *bytes)
{
    ptoc_foreach (dim, &plan->module->dims)
        if ((*dim)->symbol && growth_order(bytes, (*dim)->symbol) > growth_order(plan->input_growth, (*dim)->symbol))
            return true;
    return growth_order(bytes, NULL) > growth_order(plan->input_growth, NULL);
}

static planned_tensor stored_tensor(const planner *p, const ptoc_value *value)
{
    static const char *const roles[] = {[PTOC_INPUT] = "input", [PTOC_INOUT] = "inout", [PTOC_OUTPUT] = "output"};
    const ptoc_tensor *tensor = value->op->tensor;
    if (value->op->kind == PTOC_OP_SEAM)
        return (planned_tensor){p->variables[value->id], value->type, "seam"};
    return (planned_tensor){tensor->name, value->type, roles[tensor->role]};
}

static void record_read(planner *p, int index, const ptoc_value *value)
{
    planned_stage *stage = &p->plan->stages.items[index];
    if (value->op->stage == stage->stage || p->latest_reader[value->id] == index + 1)
        return;
    ptoc_push(p->plan->module->context, &stage->inputs, stored_tensor(p, value));
    if (p->seam_number[value->id]) {
        planned_seam *seam = &p->plan->seams.items[p->seam_number[value->id] - 1];
        seam->first_reader = p->latest_reader[value->id] ? seam->first_reader : index;
        seam->last_reader = index;
    }
    p->latest_reader[value->id] = index + 1;
}

static void record_seam(planner *p, int index, const ptoc_op *op)
{
    stage_plan *plan = p->plan;
    const ptoc_extent *bytes = ptoc_byte_count(plan->module->context, ptoc_result(op)->type);
    planned_seam seam = {
        .tensor = stored_tensor(p, ptoc_result(op)),
        .location = op->location,
        .from = index,
        .first_reader = index,
        .last_reader = index,
        .bytes = ptoc_extent_at(plan->point, bytes),
        .outgrows_inputs = outgrows_inputs(plan, bytes),
    };
    ptoc_push(plan->module->context, &plan->seams, seam);
    p->seam_number[ptoc_result(op)->id] = plan->seams.count;
}

static void record_op(planner *p, int index, const ptoc_op *op)
{
    planned_stage *stage = &p->plan->stages.items[index];
    int line = op->location.line;
    stage->op_kinds |= (op_set)1 << op->kind;
    stage->first_line = line && (!stage->first_line || line < stage->first_line) ? line : stage->first_line;
    stage->last_line = line > stage->last_line ? line : stage->last_line;
    for (int i = 0; i < op->operand_count; i++)
        record_read(p, index, ptoc_operand(op, i));
    if (op->kind == PTOC_OP_SEAM)
        record_seam(p, index, op);
    if (op->kind == PTOC_OP_SEAM || op->kind == PTOC_OP_OUTPUT)
        ptoc_push(p->plan->module->context, &stage->outputs, stored_tensor(p, ptoc_result(op)));
    if (op->kind == PTOC_OP_LOOP)
        ptoc_foreach_op (inner, op->body)
            record_op(p, index, inner);
}

static void record_stages(stage_plan *plan)
{
    ptoc_context *context = plan->module->context;
    const ptoc_graph *graph = plan->module->graph;
    pto_written_program written = pto_write_program(plan->module);
    plan->program = written.text;
    for (int i = 0; i < graph->stages.count; i++)
        ptoc_push(context, &plan->stages,
                  (planned_stage){.stage = graph->stages.items[i], .source = written.stage_texts[i]});

    planner p = {plan, written.variables, ptoc_new_array(context, int, graph->value_count),
                 ptoc_new_array(context, int, graph->value_count)};
    int index = 0;
    ptoc_foreach_op (op, &graph->body) {
        while (op->stage && op->stage != graph->stages.items[index])
            index++;
        if (op->stage)
            record_op(&p, index, op);
    }
}

static void mark_fusions(stage_plan *plan, bool fuse_all)
{
    int *group = ptoc_new_array(plan->module->context, int, plan->stages.count);
    for (int i = 1; i < plan->stages.count; i++)
        group[i] = group[i - 1] + !(fuse_all || plan->stages.items[i - 1].stage->fuse_with_next);
    ptoc_foreach (seam, &plan->seams)
        seam->is_opted_into_fusion = group[seam->from] == group[seam->last_reader];
}

const stage_plan *plan_stages(ptoc_module *module, const ptoc_options *options)
{
    stage_plan *plan = ptoc_new(module->context, stage_plan);
    *plan = (stage_plan){
        .module = module,
        .chip = options->chip,
        .was_loose = module->graph->stages.count == 0,
        .point = ptoc_largest_point(module),
        .input_growth = input_bytes(module),
    };
    if (!ptoc_run_pipeline(module, options, NULL, "decompose"))
        return NULL;
    plan->input_bytes = ptoc_extent_at(plan->point, plan->input_growth);
    ptoc_foreach (dim, &module->dims)
        plan->has_assumed_dims |= (*dim)->assumed != NULL;
    record_stages(plan);
    mark_fusions(plan, options->fuse_all);
    return plan;
}

const char *engines_of(const planned_stage *stage)
{
    const op_set products = OP_BIT(MATMUL) | OP_BIT(GROUPED_MATMUL);
    const op_set moves = OP_BIT(RESHAPE) | OP_BIT(EXPAND) | OP_BIT(PERMUTE) | OP_BIT(SLICE) | OP_BIT(CAST) |
                         OP_BIT(PROMOTE) | OP_BIT(SEAM) | OP_BIT(OUTPUT);
    if (!(stage->op_kinds & (products | OP_BIT(INVERSE_UNIT_LOWER))))
        return "vec";
    return stage->op_kinds & ~(products | moves) ? "cube+vec" : "cube";
}

const char *names_of(ptoc_context *context, const planned_tensors *tensors)
{
    ptoc_text text = {.context = context};
    ptoc_foreach (tensor, tensors)
        ptoc_print(&text, "%s%s", text.length ? ", " : "", tensor->name);
    return text.length ? text.data : "nothing";
}
