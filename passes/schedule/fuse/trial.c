#include "passes/schedule/fuse/trial.h"

#include "ir/support/context_internal.h"
#include "passes/analysis/cost/cost.h"
#include "passes/passes.h"

#include <math.h>

typedef struct {
    const excerpt *x;
    ptoc_options options;
    const region *r;
    tile_sizes sizes;
    trial_result result;
} trial;

static ptoc_module *copy_part(ptoc_context *context, const ptoc_module *part, ptoc_mapping *copies)
{
    ptoc_module *copy = ptoc_new_module(context, part->name);
    copy->dims = part->dims;
    ptoc_builder b = ptoc_builder_at_end(copy, &copy->graph->body);
    ptoc_foreach_op (op, &part->graph->body)
        ptoc_clone_op(&b, op, copies);
    return copy;
}

static ptoc_op *copy_of(const trial *t, const ptoc_mapping *copies, const ptoc_op *op)
{
    return ptoc_mapped_value(copies, ptoc_mapped_value(&t->x->copies, ptoc_result(op)))->op;
}

static const region *region_in(const trial *t, ptoc_module *module, const ptoc_mapping *copies)
{
    region *r = ptoc_new(module->context, region);
    *r = (region){module, t->r->chip, t->r->form, copy_of(t, copies, t->r->seed)};
    for (int role = 0; role < PTOC_MAX_ROLES; role++)
        r->lengths[role] = t->r->lengths[role];
    ptoc_foreach (each, &t->r->members) {
        member *m = ptoc_new(module->context, member);
        *m = (member){copy_of(t, copies, (*each)->op), (*each)->roles, (*each)->reduced_axis,
                      .is_output = (*each)->is_output};
        *ptoc_map_slot(module->context, &r->member_of, &ptoc_result(m->op)->id, sizeof(int)) = m;
        ptoc_push(module->context, &r->members, m);
    }
    ptoc_plan_reductions(r);
    return r;
}

static void fuse(const trial *t, ptoc_module *module, const ptoc_mapping *copies)
{
    if (t->r) {
        const region *r = region_in(t, module, copies);
        ptoc_build_region(r, ptoc_tile_region(r, t->sizes));
    }
    ptoc_remove_dead_ops(module);
    ptoc_foreach_op_safe (op, &module->graph->body)
        if (op->kind == PTOC_OP_SEAM && ptoc_can_dissolve(op))
            ptoc_replace_op(op, ptoc_operand(op, 0));
}

/* The passes from `fuse` to `tile`, without either. They are the project's own, so the verifier need not follow them.
 */
static bool schedule(ptoc_module *module, const ptoc_options *options)
{
    ptoc_passes passes = ptoc_default_pipeline(module->context, options);
    const ptoc_pass *const *next = passes.items;
    while (*next++ != &ptoc_pass_fuse)
        ;
    for (; next[-1] != &ptoc_pass_tile_nests; next++)
        if (*next != &ptoc_pass_outline && !(*next)->run(module, options))
            return false;
    return true;
}

static bool run_trial(ptoc_context *context, void *user)
{
    trial *t = user;
    ptoc_mapping copies = {0};
    ptoc_module *module = copy_part(context, t->x->part, &copies);
    fuse(t, module, &copies);
    if (!schedule(module, &t->options))
        return false;
    estimator *e = new_estimator(module, &t->options);
    ptoc_foreach (tensor, &t->x->part->tensors)
        if ((*tensor)->role == PTOC_INOUT)
            assume_warm(e, *tensor);
    const ptoc_module *whole = t->x->whole;
    foreach_weighted_point (point, whole) {
        double us = estimate_us(e, point);
        t->result.slowness += weight_at(point) * log(fmax(us, 1));
        if (point.position == PTOC_TOP_OF_RANGES || point.position == t->x->largest_position)
            t->result.largest_us = us;
    }
    t->result.slot_bytes = estimated_slot_bytes(e);
    return true;
}

trial_result ptoc_try_fusion(const excerpt *x, const ptoc_options *options, const region *r, tile_sizes sizes)
{
    trial t = {x, {.chip = options->chip, .no_l2_bypass = options->no_l2_bypass}, r, sizes};
    ptoc_context *scratch = ptoc_context_create_scratch(x->part->context);
    bool is_built = ptoc_try(scratch, run_trial, &t);
    ptoc_context_destroy(scratch);
    return is_built ? t.result : (trial_result){INFINITY, INFINITY};
}
