/* Variants by size: each gets a copy of the ops in a branch, and is fused there or stays a chain. */
#include "passes/schedule/fuse/choose.h"

typedef PTOC_ARRAY(ptoc_value *) value_list;

static void fill_branch(ptoc_module *module, const excerpt *x, const fusion *variant, ptoc_op *branch, op_list *seeds)
{
    ptoc_builder b = ptoc_builder_at_end(module, branch->body);
    ptoc_mapping copies = {0};
    value_list results = {0};
    ptoc_foreach (each, &x->values) {
        if (!each->value->index)
            ptoc_clone_op(&b, each->value->op, &copies);
        ptoc_op *copy = ptoc_mapped_value(&copies, each->value)->op;
        if (copy->kind == PTOC_OP_OUTPUT) {
            copy->kind = PTOC_OP_SEAM;
            copy->tensor = NULL;
        }
        if (each->is_result)
            ptoc_push(module->scratch, &results, &copy->results[each->value->index]);
    }
    ptoc_build_yield(&b, results.count, results.items);
    region *r = ptoc_copy_region(variant->r, module, &copies);
    if (!variant->is_chosen) {
        ptoc_foreach (m, &r->members)
            if ((*m)->op == r->seed || !has_matmuls(r))
                ptoc_push(module->scratch, seeds, (*m)->op);
        return;
    }
    ptoc_plan_reductions(r);
    ptoc_build_region(r, ptoc_tile_region(r, variant->c->sizes));
}

/* The values are the branch's fallback, and become its results. */
static ptoc_op *build_branch(ptoc_builder *b, size_range range, value_list *values)
{
    ptoc_context *context = b->module->context;
    const ptoc_extent *trips = ptoc_min_int(ptoc_add_int(ptoc_margin_of(range), 1), 1);
    ptoc_op *branch = ptoc_build_loop(b, ptoc_new_symbol(context, "once", 0, 1, 1), ptoc_int(context, 0), trips,
                                      values->count, values->items);
    branch->is_on_host = true;
    for (int i = 0; i < values->count; i++) {
        branch->results[i].name = values->items[i]->name;
        values->items[i] = &branch->results[i];
    }
    return branch;
}

op_list ptoc_build_variants(ptoc_module *module, const fusion_plan *plan)
{
    const excerpt *x = &plan->x;
    ptoc_op *last = x->values.items[x->values.count - 1].value->op;
    ptoc_builder b = ptoc_builder_before(module, last);
    b.before = last->next;
    b.location = plan->variants.items[0].r->seed->location;
    value_list values = {0}, originals = {0};
    ptoc_foreach (each, &x->values) {
        if (!each->is_result)
            continue;
        ptoc_value *nothing = ptoc_build_empty(&b, each->value->type);
        nothing->name = each->value->name;
        ptoc_push(module->scratch, &values, nothing);
        ptoc_push(module->scratch, &originals, each->value);
    }
    op_list seeds = {0};
    /* The last branch is the first to be asked. */
    for (int i = plan->variants.count - 1; i >= 0; i--)
        fill_branch(module, x, &plan->variants.items[i], build_branch(&b, plan->variants.items[i].range, &values),
                    &seeds);

    ptoc_map results = {0};
    for (int i = 0; i < originals.count; i++) {
        ptoc_value *original = originals.items[i], *result = values.items[i];
        if (original->op->kind == PTOC_OP_SEAM || original->op->kind == PTOC_OP_OUTPUT)
            ptoc_set_operand(original->op, 0, result);
        else
            ptoc_replace_uses(original, result);
        *ptoc_map_slot(module->context, &results, &result->id, sizeof(int)) = last;
    }
    ptoc_clear_up(&b, x->values.items[0].value->op, last, &results);
    return seeds;
}
