/* The `differentiate` pass: replaces each `grad` by the ops that compute it. sweep.h has the outline. */
#include "passes/graph/differentiate/sweep.h"
#include "passes/passes.h"

static bool is_in_memory(const ptoc_op *op)
{
    return op->kind == PTOC_OP_SEAM || op->kind == PTOC_OP_OUTPUT;
}

static ptoc_value *before_storing(ptoc_value *value)
{
    while (!value->is_carried && (is_in_memory(value->op) || is_link(value->op)))
        value = ptoc_operand(value->op, value->op->operand_count - 1);
    return value;
}

static int output_count(const ptoc_op *grad)
{
    return (grad->operand_count - grad->result_count) / 2;
}

/* Of what an earlier stage computes, only its seams and outputs can be used. So the rest is computed again, and a
 * surrogate leads from each of those to its copy. */
static ptoc_op *copy_of(ptoc_builder *b, const ptoc_op *op, ptoc_mapping *copies)
{
    if (!is_in_memory(op))
        return ptoc_clone_op(b, op, copies);
    ptoc_value *operands[] = {ptoc_result(op), ptoc_mapped_value(copies, ptoc_operand(op, 0))};
    ptoc_op *surrogate = ptoc_build_op(b, PTOC_OP_SURROGATE, 2, operands, 1, &ptoc_result(op)->type);
    surrogate->flag = true;
    ptoc_map_value(b->module->context, copies, ptoc_result(op), ptoc_result(surrogate));
    return surrogate;
}

static void use_copies(ptoc_op *op, const ptoc_mapping *copies)
{
    for (int i = 0; i < op->operand_count; i++)
        ptoc_set_operand(op, i, ptoc_mapped_value(copies, ptoc_operand(op, i)));
    if (op->body)
        ptoc_foreach_op (inner, op->body)
            use_copies(inner, copies);
}

/* Lists the ops of its stage that come before `end`, in its block and in those around it. */
static void list_ops_before(sweep *s, const ptoc_op *end)
{
    if (end->block->owner)
        list_ops_before(s, end->block->owner);
    for (ptoc_op *op = end->block->first; op != end; op = op->next)
        if (op->stage == end->stage)
            ptoc_push(s->d->context, &s->ops, op);
}

static ptoc_op *first_of_stage(ptoc_op *op)
{
    while (op->block->owner)
        op = op->block->owner;
    ptoc_op *first = op->block->first;
    while (first->kind == PTOC_OP_INPUT || first->stage != op->stage)
        first = first->next;
    return first;
}

/* Brings the work of the earlier stages into that of the `grad`, along with its inputs. */
static void copy_earlier_stages(ptoc_module *module, ptoc_op *grad, derivation *d)
{
    ptoc_op *first = first_of_stage(grad);
    const ptoc_op *last = first->previous;
    ptoc_builder b = ptoc_builder_before(module, first);
    ptoc_mapping copies = {0};
    for (const ptoc_op *op = module->graph->body.first; last && op->previous != last; op = op->next)
        if (op->kind != PTOC_OP_INPUT)
            copy_of(&b, op, &copies);
    for (ptoc_op *op = first; op; op = op->next)
        if (op->stage == first->stage)
            use_copies(op, &copies);
    for (int i = 0; i < grad->result_count; i++)
        ptoc_push(d->context, &d->inputs, before_storing(ptoc_operand(grad, 2 * output_count(grad) + i)));
}

/* A state would need the gradient through the iterations that are past. */
static void check_enclosing_loops(const sweep *s, const ptoc_op *grad)
{
    for (const ptoc_op *loop = grad->block->owner; loop; loop = loop->block->owner)
        for (int i = 0; i < loop->operand_count; i++)
            if (terms_of(s, &loop->carried[i]) && !is_wanted(s->d, &loop->carried[i]))
                ptoc_abandon(s->b->module->context, grad->location,
                             "'grad' cannot follow '%s' back through earlier iterations of the loop on line %d; take "
                             "the gradient after the loop",
                             loop->carried[i].name ? loop->carried[i].name : "a state", loop->location.line);
}

static void find_active_values(sweep *s, const ptoc_op *grad)
{
    bool has_outer_input = false;
    ptoc_foreach (input, &s->d->inputs)
        mark_active(s->d, *input);
    ptoc_foreach (op, &s->ops)
        spread_activity(s->d, *op);
    for (const ptoc_op *loop = grad->block->owner; loop; loop = loop->block->owner) {
        ptoc_foreach (input, &s->d->inputs)
            has_outer_input |= (*input)->op != loop && !ptoc_is_inside((*input)->op, loop);
        if (has_outer_input)
            spread_activity(s->d, loop);
    }
}

static void derive(ptoc_module *module, ptoc_op *grad)
{
    ptoc_builder b = ptoc_builder_before(module, grad);
    derivation d = {module->scratch, grad};
    sweep s = {&d, &b};
    int outputs = output_count(grad);
    copy_earlier_stages(module, grad, &d);
    list_ops_before(&s, grad);
    find_active_values(&s, grad);
    for (int i = 0; i < outputs; i++) {
        ptoc_push(d.context, &s.seeds, ptoc_operand(grad, 2 * i));
        add_adjoint(&s, ptoc_operand(grad, 2 * i), ptoc_operand(grad, 2 * i + 1));
    }
    run_sweep(&s);
    b.location = grad->location;
    check_enclosing_loops(&s, grad);
    for (int i = 0; i < grad->result_count; i++) {
        const ptoc_value *input = d.inputs.items[i];
        if (!terms_of(&s, input))
            ptoc_abandon(module->context, grad->location,
                         "the outputs of 'grad' do not depend on %s through anything that has a derivative; with "
                         "allow_unused=True its gradient is 0",
                         input->name ? ptoc_format(module->context, "'%s'", input->name)
                                     : ptoc_format(module->context, "its input %d", i));
        ptoc_value *gradient = adjoint_of(&s, input);
        ptoc_replace_uses(&grad->results[i],
                          gradient->type == input->type ? gradient : ptoc_build_cast(&b, gradient, input->type->dtype));
    }
    ptoc_erase_op(grad);
    ptoc_foreach (each, &d.replacements)
        ptoc_replace_uses(each->old_value, each->new_value);
}

static ptoc_value *drop_surrogate(ptoc_builder *b, ptoc_op *op, void *user)
{
    (void)b, (void)user;
    return op->kind == PTOC_OP_SURROGATE ? ptoc_operand(op, 0) : NULL;
}

static bool run(ptoc_module *module, const ptoc_options *options)
{
    (void)options;
    op_list grads = {0};
    bool has_surrogates = false;
    ptoc_walk_ops (op, &module->graph->body) {
        has_surrogates |= op->kind == PTOC_OP_SURROGATE;
        if (op->kind == PTOC_OP_GRAD)
            ptoc_push(module->scratch, &grads, op);
    }
    if (!grads.count && !has_surrogates)
        return true;
    hoist_views(module, &module->graph->body);
    ptoc_foreach (grad, &grads)
        derive(module, *grad);
    ptoc_rewrite_ops(module, drop_surrogate, NULL);
    prune_loops(module);
    return true;
}

const ptoc_pass ptoc_pass_differentiate = {
    .name = "differentiate",
    .summary = "Replace each grad by the operations that compute it",
    .level = PTOC_LEVEL_GRAPH,
    .run = run,
};
