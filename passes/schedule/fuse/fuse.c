/* The `fuse` pass: runs matmuls and the vector work around them as loops, and dissolves seams between vector work.
 *
 * It works within each stage, and across those that are opted in together. Stages become one only where something
 * was gained; region.h has the outline. */
#include "ir/graph/stages.h"
#include "passes/passes.h"
#include "passes/schedule/fuse/choose.h"

#include <string.h>

typedef struct {
    ptoc_module *module;
    const ptoc_options *options;
    ptoc_map reasons;      /* by the id of a seam: what stood in its way */
    ptoc_map names;        /* of the loops, with how often each was taken */
    search_cache searches; /* by what they were made for, so that equal layers share one */
    ptoc_map seeds;        /* the ids of the matmuls that were tried */
} fuser;

typedef struct {
    ptoc_op *op;
    const char *name, *stage;
    bool is_opted_in;
} seam_record;

static void explain(const fuser *f, const char *subject, const char *text)
{
    if (f->options->explanation)
        ptoc_print(f->options->explanation, "%s: %s\n", subject, text);
}

static bool continues(const fuser *f, const ptoc_stage *stage)
{
    return !f->options->no_fusion && (f->options->fuse_all || stage->fuse_with_next);
}

/* The op of the top level that is, or holds, this one. */
static ptoc_op *outermost(ptoc_op *op)
{
    while (op->block->owner)
        op = op->block->owner;
    return op;
}

/* The last op of the stages that are opted in together with that of `op`. */
static ptoc_op *end_of_group(const fuser *f, ptoc_op *op)
{
    while (op->next && (op->next->stage == op->stage || continues(f, op->stage)))
        op = op->next;
    return op;
}

static void inputs_first(ptoc_module *module)
{
    ptoc_builder b = ptoc_builder_at_end(module, &module->graph->body);
    b.stage = NULL;
    ptoc_foreach_op_safe (op, b.block) {
        if (op->kind == PTOC_OP_INPUT && b.before)
            ptoc_move_op(&b, op);
        else if (op->kind != PTOC_OP_INPUT && !b.before)
            b.before = op;
    }
}

static const char *name_loop(fuser *f, const ptoc_op *seed)
{
    const ptoc_value *value = ptoc_result(seed);
    while (!value->name && ptoc_has_one_use(value) && value->uses->user->result_count)
        value = ptoc_result(value->uses->user);
    const char *name = ptoc_format(f->module->context, "around_%s",
                                   value->name             ? value->name
                                   : ptoc_is_product(seed) ? "product"
                                                           : "rows");
    void **slot = ptoc_map_slot(f->module->context, &f->names, name, strlen(name));
    int *uses = *slot = *slot ? *slot : ptoc_new(f->module->context, int);
    return ++*uses == 1 ? name : ptoc_format(f->module->context, "%s_%d", name, *uses);
}

static const char *describe_loop(const fusion *best)
{
    const region *r = best->r;
    const tiling *c = best->c;
    ptoc_text text = {.context = r->module->context};
    ptoc_print(&text, "%d operations run as one loop", r->members.count);
    if (r->lengths[ROWS])
        ptoc_print(&text, " over blocks of up to %d rows", (int)c->sizes.max_rows);
    if (r->lengths[INNER])
        ptoc_print(&text, ", with the axis of %s in tiles of %d", ptoc_extent_string(r->lengths[INNER]),
                   (int)c->sizes.tile);
    if (r->reductions.count)
        ptoc_print(&text, "; its %d reductions take %d inner loop%s", r->reductions.count, r->inner_loops,
                   r->inner_loops > 1 ? "s" : "");
    if (r->form.recomputes)
        ptoc_print(&text, "; the other matmuls compute their operands again");
    ptoc_print(&text, "%s%s", c->first || c->end ? "; masked tiles are skipped" : "",
               c->sizes.splits ? "; the cores share that axis too" : "");
    return text.data;
}

static void note_reason(fuser *f, const ptoc_value *value, const char *reason)
{
    ptoc_foreach_use (use, value) {
        if (!ptoc_is_transparent(use->user))
            continue;
        const ptoc_value *shown = ptoc_result(use->user);
        *ptoc_map_slot(f->module->context, &f->reasons, &shown->id, sizeof shown->id) = (void *)reason;
        note_reason(f, shown, reason);
    }
}

static const char *describe_times(const fusion *each)
{
    return ptoc_format(each->r->module->context, "estimated%s: %.1f us as a loop, %.1f us as a chain",
                       ptoc_point_suffix(each->priced_at), each->fused_us, each->chain_us);
}

static void explain_variant(const fuser *f, const fusion *each)
{
    ptoc_context *context = f->module->context;
    size_range range = each->range;
    const char *where = range.measure
                            ? ptoc_format(context, "for %s from %lld to %lld, ", ptoc_extent_string(range.measure),
                                          (long long)range.min, (long long)range.max)
                            : "";
    explain(f, ptoc_format(context, "loop %s", each->name),
            ptoc_format(context, "%s%s (%s)", where, each->is_chosen ? describe_loop(each) : "it stays a chain",
                        describe_times(each)));
}

static void note_reasons(fuser *f, const fusion *best)
{
    ptoc_context *context = f->module->context;
    const region *r = best->r;
    const char *reason = ptoc_format(context, "the loop %s was not made (%s)", best->name, describe_times(best));
    if (best->is_chosen && r->obstacle)
        reason = ptoc_format(context, "the '%s' on line %d does not fit the loop %s",
                             ptoc_op_info_of(r->obstacle->kind)->name, r->obstacle->location.line, best->name);
    else if (best->is_chosen)
        reason = ptoc_format(context, "it is a result of the loop %s", best->name);
    ptoc_foreach (m, &r->members)
        note_reason(f, value_of(*m), reason);
}

static bool is_untried(fuser *f, ptoc_op *op)
{
    void **slot = ptoc_map_slot(f->module->context, &f->seeds, &ptoc_result(op)->id, sizeof(int));
    bool is_new = !*slot;
    *slot = op;
    return is_new;
}

/* Returns the op to go on from. */
static ptoc_op *try_seed(fuser *f, ptoc_op *seed, const ptoc_op *first, const ptoc_op *last)
{
    region_list regions = ptoc_regions_around(f->module, f->options->chip, seed, first, last);
    /* A matmul keeps its number among equal names whether it has regions or not. */
    const char *name = regions.count || seed->kind == PTOC_OP_MATMUL ? name_loop(f, seed) : NULL;
    if (!regions.count)
        return seed->next;
    fusion_plan plan = ptoc_choose_fusion(f->module, f->options, &f->searches, name, regions, last);
    bool makes_a_loop = false;
    ptoc_foreach (each, &plan.variants)
        makes_a_loop |= each->is_chosen;
    const fusion *main = plan.variants.items;
    if (main && (has_matmuls(main->r) || makes_a_loop))
        note_reasons(f, main);
    for (int i = 0; main && !has_matmuls(main->r) && i < main->r->members.count; i++)
        is_untried(f, main->r->members.items[i]->op);
    if (!main || !makes_a_loop)
        return seed->next;

    ptoc_foreach (each, &plan.variants)
        explain_variant(f, each);
    bool branches = plan.variants.count > 1;
    const region *r = main->r;
    ptoc_op *earliest = branches ? plan.x.values.items[0].value->op : r->members.items[0]->op,
            *resume = earliest->previous;
    ptoc_merge_stages(f->module->context, earliest,
                      branches ? plan.x.values.items[plan.x.values.count - 1].value->op
                               : r->members.items[r->members.count - 1]->op);
    const ptoc_block *block = seed->block;
    if (branches) {
        op_list seeds = ptoc_build_variants(f->module, &plan);
        ptoc_foreach (each, &seeds)
            is_untried(f, *each);
    } else {
        if (r->form.recomputes)
            *ptoc_map_slot(f->module->context, &f->seeds, &ptoc_result(seed)->id, sizeof(int)) = NULL;
        ptoc_build_region(r, main->c);
    }
    return resume ? resume->next : block->first;
}

/* A model has hundreds of seeds, and the regions of each are garbage afterwards. */
static ptoc_op *fuse_around(fuser *f, ptoc_op *seed, const ptoc_op *first, const ptoc_op *last)
{
    f->searches.context = f->module->scratch;
    f->module->scratch = ptoc_context_create_scratch(f->searches.context);
    ptoc_op *next = try_seed(f, seed, first, last);
    ptoc_context_destroy(f->module->scratch);
    f->module->scratch = f->searches.context;
    return next;
}

static bool may_end_a_nest(const ptoc_op *op)
{
    return ptoc_is_reduction(op) || op->kind == PTOC_OP_SORT || op->kind == PTOC_OP_GATHER;
}

/* Tries each seed from `op` up to `after`, which may be NULL, and those in the host's loops among them. */
static void fuse_up_to(fuser *f, ptoc_op *op, const ptoc_op *after, bool (*is_seed)(const ptoc_op *op))
{
    const ptoc_block *block = op->block;
    const ptoc_op *before = op->previous;
    while (op != after) {
        if (ptoc_is_chip_wide(op) && op->result_count)
            fuse_up_to(f, op->body->first, op->body->last, is_seed);
        op = is_seed(op) && is_untried(f, op)
                 ? fuse_around(f, op, before ? before->next : block->first, after ? after->previous : block->last)
                 : op->next;
    }
}

static int stage_number(const fuser *f, const ptoc_stage *stage, ptoc_map *numbers)
{
    if (!numbers->count)
        ptoc_foreach (each, &f->module->graph->stages)
            *ptoc_map_slot(f->module->context, numbers, (const void *)each, sizeof *each) = (void *)each;
    return (int)((ptoc_stage **)ptoc_map_get(numbers, (const void *)&stage, sizeof stage) -
                 f->module->graph->stages.items);
}

static ptoc_op *last_user(const fuser *f, const ptoc_op *seam, ptoc_map *numbers)
{
    ptoc_op *last = NULL;
    ptoc_foreach_use (use, ptoc_result(seam))
        if (!last || stage_number(f, use->user->stage, numbers) > stage_number(f, last->stage, numbers))
            last = outermost(use->user);
    return last;
}

static bool is_opted_in(const fuser *f, const ptoc_op *seam, const ptoc_op *user, ptoc_map *numbers)
{
    int last = user ? stage_number(f, user->stage, numbers) : 0;
    for (int i = stage_number(f, seam->stage, numbers); i < last; i++)
        if (!continues(f, f->module->graph->stages.items[i]))
            return false;
    return true;
}

static void settle_seam(const fuser *f, const seam_record *seam, ptoc_map *numbers)
{
    ptoc_value *value = ptoc_result(seam->op), *operand = value->uses ? ptoc_operand(seam->op, 0) : NULL;
    const char *subject = ptoc_format(f->module->context, "seam %s of stage %s", seam->name, seam->stage);
    const char *reason = ptoc_map_get(&f->reasons, &value->id, sizeof value->id);
    if (!operand) {
        explain(f, subject, "gone: its tiles pass between the engines within a loop");
    } else if (!seam->is_opted_in) {
        explain(f, subject, "kept: its stages are not opted into fusion");
    } else if (ptoc_can_dissolve(seam->op)) {
        ptoc_merge_stages(f->module->context, seam->op, last_user(f, seam->op, numbers));
        ptoc_replace_op(seam->op, operand);
        explain(f, subject, "gone: the vector work on both sides shares a nest");
    } else {
        explain(f, subject,
                ptoc_format(f->module->context, "kept: %s",
                            reason ? reason : "what reads it needs it whole in memory, or reads it many times"));
    }
}

static bool run(ptoc_module *module, const ptoc_options *options)
{
    fuser f = {module, options};
    ptoc_block *body = &module->graph->body;
    PTOC_ARRAY(seam_record) seams = {0};
    ptoc_map numbers = {0};
    ptoc_foreach_op (op, body)
        if (op->kind == PTOC_OP_SEAM && op->stage)
            ptoc_push(module->context, &seams,
                      (seam_record){op, ptoc_result(op)->name ? ptoc_result(op)->name : "value", op->stage->name,
                                    is_opted_in(&f, op, last_user(&f, op, &numbers), &numbers)});

    inputs_first(module);
    /* The ops on either side of a group are never erased or moved, which its own may be. */
    for (ptoc_op *op = body->first; op && !options->no_fusion;) {
        if (!op->stage) {
            op = op->next;
            continue;
        }
        ptoc_op *after = end_of_group(&f, op)->next;
        const ptoc_op *before = op->previous;
        fuse_up_to(&f, op, after, ptoc_is_product);
        fuse_up_to(&f, before ? before->next : body->first, after, may_end_a_nest);
        op = after;
    }
    ptoc_remove_dead_ops(module);
    ptoc_foreach (seam, &seams)
        settle_seam(&f, seam, &numbers);
    ptoc_walk_ops (op, body)
        if (ptoc_is_chip_wide(op))
            ptoc_dissolve_seams(op->body);
    return true;
}

const ptoc_pass ptoc_pass_fuse = {
    .name = "fuse",
    .summary = "Run matmuls and the vector work around them as loops, and dissolve the seams that are opted in",
    .level = PTOC_LEVEL_GRAPH,
    .run = run,
};
