#include "passes/schedule/fuse/trial.h"

#include "ir/support/context_internal.h"
#include "passes/analysis/cost/cost.h"
#include "passes/passes.h"

#include <math.h>

typedef struct {
    experiment what;
    ptoc_options options;
    const probe_set *probes;
    price *prices;
} trial;

typedef struct {
    const excerpt *x;
    const region *r;
    tile_sizes sizes;
} fusion_trial;

static ptoc_module *copy_part(ptoc_context *context, const ptoc_module *part, ptoc_mapping *copies)
{
    ptoc_module *copy = ptoc_new_module(context, part->name);
    copy->dims = part->dims;
    copy->is_batch_invariant = part->is_batch_invariant;
    ptoc_builder b = ptoc_builder_at_end(copy, &copy->graph->body);
    ptoc_foreach_op (op, &part->graph->body)
        ptoc_clone_op(&b, op, copies);
    return copy;
}

static void build_alike(const fusion_trial *t, const region *first, region *r)
{
    tile_sizes sizes = t->sizes;
    r->peers = first->peers;
    sizes.splits &= ptoc_can_split(r);
    ptoc_build_region(r, ptoc_tile_region(r, sizes));
}

/* What a region leaves to the other matmuls is priced as a loop like it, if some of them fit that, and one across it.
 */
static void fuse_the_rest(const fusion_trial *t, const region *first)
{
    enum { MAX_MATMULS = 4 };
    const ptoc_block *body = first->seed->block;
    region_form form = {first->form.is_transposed, true, .max_matmuls = MAX_MATMULS, .recomputes = true};
    region *along = ptoc_grow_region(first->module, first->chip, first->seed, form, body->first, body->last);
    if (along)
        build_alike(t, first, along);
    form = (region_form){!first->form.is_transposed, true, .max_matmuls = MAX_MATMULS};
    region *across = ptoc_grow_region(first->module, first->chip, first->seed, form, body->first, body->last);
    if (across)
        build_alike(t, first, across);
}

static void fuse(ptoc_module *module, const ptoc_mapping *copies, const void *user)
{
    const fusion_trial *t = user;
    if (t->r) {
        region *r = ptoc_copy_region(ptoc_copy_region(t->r, module, &t->x->copies), module, copies);
        ptoc_plan_reductions(r);
        ptoc_build_region(r, ptoc_tile_region(r, t->sizes));
        if (r->form.recomputes)
            fuse_the_rest(t, r);
    }
    ptoc_remove_dead_ops(module);
    ptoc_dissolve_seams(&module->graph->body);
}

/* Ops in a parallel loop are priced with all its iterations, which keep the cores busy too. */
static void repeat_in_parallel(ptoc_module *module, const ptoc_extent *iterations)
{
    ptoc_task *shared = new_task(module->context, PTOC_TASK_SHARED, (ptoc_location){0});
    shared->symbol = ptoc_new_symbol(module->context, "peer", 0, iterations->max, 1);
    shared->value = ptoc_int(module->context, 0);
    shared->limit = iterations;
    shared->is_parallel = true;
    shared->body = module->loops->tasks;
    module->loops->tasks = (ptoc_tasks){0};
    ptoc_push(module->context, &module->loops->tasks, shared);
    link_shared_tasks(&module->loops->tasks, NULL);
}

/* The passes from `done` to `tile`, without either. They are the project's own, so the verifier need not follow them.
 */
static bool schedule(ptoc_module *module, const ptoc_options *options, const ptoc_pass *done, const ptoc_extent *peers)
{
    ptoc_passes passes = ptoc_default_pipeline(module->context, options);
    const ptoc_pass *const *next = passes.items;
    while (*next++ != done)
        ;
    for (; *next != &ptoc_pass_tile; next++) {
        if (*next != &ptoc_pass_outline && !(*next)->run(module, options))
            return false;
        if (*next == &ptoc_pass_bufferize && peers)
            repeat_in_parallel(module, peers);
    }
    return true;
}

static bool run_trial(ptoc_context *context, void *user)
{
    trial *t = user;
    ptoc_mapping copies = {0};
    ptoc_module *module = copy_part(context, t->what.x->part, &copies);
    t->what.change(module, &copies, t->what.user);
    if (!schedule(module, &t->options, t->what.pass, t->what.x->peers))
        return false;
    estimator *e = new_estimator(module, &t->options);
    ptoc_foreach (tensor, &t->what.x->part->tensors)
        if ((*tensor)->role == PTOC_INOUT)
            assume_warm(e, *tensor);
    if (t->what.x->follows_write)
        assume_nest_before(e);
    for (int i = 0; i < t->probes->all.count; i++) {
        t->prices[i].us = estimate_us(e, t->probes->all.items[i].point);
        t->prices[i].workspace_bytes = estimated_workspace_bytes(e);
        t->prices[i].is_ragged = t->what.x->peers && !t->probes->all.items[i].point.sizes;
    }
    return true;
}

void ptoc_try_change(experiment what, const ptoc_options *options, const probe_set *probes, price *prices)
{
    trial t = {what,
               {.chip = options->chip,
                .single_launch = options->single_launch,
                .no_l2_bypass = options->no_l2_bypass,
                .is_batch_invariant = options->is_batch_invariant},
               probes,
               prices};
    ptoc_context *scratch = ptoc_context_create_scratch(what.x->part->context);
    bool is_built = ptoc_try(scratch, run_trial, &t);
    ptoc_context_destroy(scratch);
    for (int i = 0; !is_built && i < probes->all.count; i++)
        prices[i] = (price){INFINITY};
}

void ptoc_try_fusion(const excerpt *x, const ptoc_options *options, const region *r, tile_sizes sizes,
                     const probe_set *probes, price *prices)
{
    ptoc_try_change((experiment){x, &ptoc_pass_fuse, fuse, &(fusion_trial){x, r, sizes}}, options, probes, prices);
}
