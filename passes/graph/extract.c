#include "passes/graph/extract.h"

#include "ir/expr/arguments.h"
#include "passes/analysis/graph_query.h"

#include <string.h>

typedef struct {
    const ptoc_module *whole;
    ptoc_module *part;
    const char **seam_names; /* by value id */
    bool *is_inside;         /* by value id */
    bool uses_half;
    ptoc_mapping copies;
    ptoc_map arguments; /* by name */
    PTOC_ARRAY(ptoc_tensor *) outputs;
} extractor;

static bool claim_name(ptoc_context *context, ptoc_map *taken, const char *name)
{
    void **slot = ptoc_map_slot(context, taken, name, strlen(name));
    bool is_new = !*slot;
    *slot = taken;
    return is_new;
}

static const char **name_seams(const ptoc_module *module)
{
    ptoc_context *context = module->context;
    const char **names = ptoc_new_array(context, const char *, module->graph->value_count);
    ptoc_map taken = {0};
    ptoc_foreach (dim, &module->dims)
        claim_name(context, &taken, (*dim)->name);
    ptoc_foreach (tensor, &module->tensors)
        claim_name(context, &taken, (*tensor)->name);
    int suffix = 0;
    ptoc_foreach_op (op, &module->graph->body) {
        if (op->kind != PTOC_OP_SEAM)
            continue;
        const char *base = ptoc_result(op)->name ? ptoc_result(op)->name : op->stage->name;
        const char *name = base;
        while (!claim_name(context, &taken, name))
            name = ptoc_format(context, "%s_%d", base, ++suffix);
        names[ptoc_result(op)->id] = name;
    }
    return names;
}

static bool has_narrow_float(const ptoc_block *block)
{
    ptoc_walk_ops (op, block)
        if (op->result_count && ptoc_is_narrow_float(ptoc_result(op)->type->dtype))
            return true;
    return false;
}

/* The part's own copy of a tensor. An argument that is written as well as read is one inout. */
static ptoc_tensor *argument_like(extractor *e, const ptoc_tensor *model, ptoc_role role)
{
    ptoc_context *context = e->part->context;
    void **slot = ptoc_map_slot(context, &e->arguments, model->name, strlen(model->name));
    ptoc_tensor *tensor = *slot;
    if (!tensor) {
        tensor = *slot = ptoc_new(context, ptoc_tensor);
        *tensor = *model;
        tensor->role = role;
        tensor->contents = role == PTOC_OUTPUT ? NULL : model->contents;
        tensor->is_partial &= role == PTOC_OUTPUT;
        if (role == PTOC_OUTPUT)
            ptoc_push(context, &e->outputs, tensor);
        else
            ptoc_push(context, &e->part->tensors, tensor);
    }
    if (role == PTOC_INOUT)
        tensor->role = role;
    return tensor;
}

/* Whether it is an output that the stages so far have written in parts. */
static bool starts_unspecified(const ptoc_value *value)
{
    for (;;) {
        const ptoc_op *op = value->op;
        if (op->kind != PTOC_OP_LOOP && op->kind != PTOC_OP_UPDATE && op->kind != PTOC_OP_SCATTER &&
            op->kind != PTOC_OP_SEAM && op->kind != PTOC_OP_RESHAPE)
            return op->kind == PTOC_OP_EMPTY && op->is_unspecified;
        value = ptoc_operand(op, (int)(value - op->results));
    }
}

static ptoc_tensor *argument_for(extractor *e, const ptoc_op *op, ptoc_role role)
{
    if (op->tensor)
        return argument_like(e, op->tensor, role);
    const ptoc_value *seam = ptoc_result(op);
    ptoc_tensor tensor = {.name = e->seam_names[seam->id], .location = op->location, .type = seam->type};
    tensor.is_partial = starts_unspecified(seam);
    if (role == PTOC_OUTPUT)
        ptoc_set_default_tolerance(&tensor, e->uses_half);
    return argument_like(e, &tensor, role);
}

static void import_operands(extractor *e, ptoc_builder *b, const ptoc_op *op)
{
    for (int i = 0; i < op->operand_count; i++) {
        ptoc_value *value = ptoc_operand(op, i);
        if (value->is_carried || value->op->block->owner || e->is_inside[value->id])
            continue;
        b->location = value->op->location;
        ptoc_value *input = ptoc_build_input(b, argument_for(e, value->op, PTOC_INPUT));
        input->op->is_in_words = input->type != value->type;
        input->type = value->type;
        ptoc_map_value(b->module->context, &e->copies, value, input);
        e->is_inside[value->id] = true;
    }
    if (op->body)
        ptoc_foreach_op (inner, op->body)
            import_operands(e, b, inner);
}

static bool is_read_after(const ptoc_op *seam, const ptoc_map *stages)
{
    ptoc_foreach_use (use, ptoc_result(seam))
        if (!ptoc_map_get(stages, &use->user->stage, sizeof(ptoc_stage *)))
            return true;
    return false;
}

static void copy_op(extractor *e, ptoc_builder *b, const ptoc_op *op, const ptoc_map *stages)
{
    ptoc_op *copy = ptoc_clone_op(b, op, &e->copies);
    if (op->kind == PTOC_OP_OUTPUT) {
        copy->tensor = argument_for(e, op, op->tensor->role);
    } else if (op->kind == PTOC_OP_SEAM && is_read_after(op, stages)) {
        copy->kind = PTOC_OP_OUTPUT;
        copy->tensor = argument_for(e, op, PTOC_OUTPUT);
    }
}

/* Gives, for each stage from `first` through `last`, its copy. */
static ptoc_map copy_stages(const extractor *e, const ptoc_stage *first, const ptoc_stage *last)
{
    ptoc_context *context = e->part->context;
    ptoc_map copies = {0};
    ptoc_foreach (stage, &e->whole->graph->stages) {
        if (*stage != first && !copies.count)
            continue;
        ptoc_stage *copy = ptoc_new(context, ptoc_stage);
        *copy = **stage;
        copy->fuse_with_next &= *stage != last;
        ptoc_push(context, &e->part->graph->stages, copy);
        *ptoc_map_slot(context, &copies, stage, sizeof(ptoc_stage *)) = copy;
        if (*stage == last)
            break;
    }
    return copies;
}

static ptoc_module *extract(const ptoc_module *module, const ptoc_stage *first, const ptoc_stage *last)
{
    ptoc_context *context = module->context;
    extractor e = {.whole = module,
                   .part = ptoc_new_module(context, ptoc_format(context, "%s_%s", module->name, last->name)),
                   .seam_names = name_seams(module),
                   .is_inside = ptoc_new_array(context, bool, module->graph->value_count),
                   .uses_half = has_narrow_float(&module->graph->body)};
    e.part->text = module->text;
    ptoc_foreach (dim, &module->dims)
        ptoc_push(context, &e.part->dims, *dim);

    ptoc_map stages = copy_stages(&e, first, last);
    ptoc_builder b = ptoc_builder_at_end(e.part, &e.part->graph->body);
    ptoc_foreach_op (op, &module->graph->body) {
        if (!ptoc_map_get(&stages, &op->stage, sizeof(ptoc_stage *)))
            continue;
        import_operands(&e, &b, op);
        for (int i = 0; i < op->result_count; i++)
            e.is_inside[op->results[i].id] = true;
    }
    ptoc_foreach_op (op, &module->graph->body) {
        b.stage = ptoc_map_get(&stages, &op->stage, sizeof(ptoc_stage *));
        if (b.stage)
            copy_op(&e, &b, op, &stages);
    }
    ptoc_foreach (output, &e.outputs)
        ptoc_push(context, &e.part->tensors, *output);
    return e.part;
}

ptoc_module *ptoc_extract_stage(const ptoc_module *module, const ptoc_stage *stage)
{
    return extract(module, stage, stage);
}

ptoc_module *ptoc_extract_prefix(const ptoc_module *module, const ptoc_stage *last)
{
    return extract(module, module->graph->stages.items[0], last);
}
