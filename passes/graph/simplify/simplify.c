/* Local clean-up: folds constants, identities and views, merges equal ops, and drops what is unused.
 *
 * Definitions are visited before uses, and the walk resumes at whatever a rewrite built, so one walk is enough. */
#include "passes/graph/simplify/rules.h"
#include "passes/passes.h"

enum { MAX_KEYED_OPERANDS = 3 };

/* All that an op's result depends on. Types and extents are interned. */
typedef struct {
    const ptoc_block *block;
    const ptoc_stage *stage;
    const ptoc_type *type;
    const ptoc_value *operands[MAX_KEYED_OPERANDS];
    const ptoc_tensor *tensor;
    const ptoc_extent *extent;
    const void *order, *starts, *steps, *dilations;
    double constant;
    int kind, axis;
    unsigned axes, flag;
} op_key;

static const void *intern_per_axis(ptoc_context *context, const ptoc_op *op, const void *items, size_t size)
{
    return items ? ptoc_intern(context, items, size * (size_t)ptoc_result(op)->type->rank) : NULL;
}

/* Each `empty` stays its own, so that each can be updated in place. */
static bool can_merge(const ptoc_op *op)
{
    return op->result_count == 1 && op->operand_count <= MAX_KEYED_OPERANDS && op->kind != PTOC_OP_EMPTY &&
           ptoc_class_of(op) != PTOC_CLASS_STRUCTURE;
}

/* An earlier op of the same block and stage that gives the same value; or NULL, and this op is remembered. */
static ptoc_value *find_equal(ptoc_context *context, ptoc_map *seen, ptoc_op *op)
{
    if (!can_merge(op))
        return NULL;
    op_key key = {.block = op->block,
                  .stage = op->stage,
                  .type = ptoc_result(op)->type,
                  .tensor = op->tensor,
                  .extent = op->extent,
                  .order = intern_per_axis(context, op, op->order, sizeof(int)),
                  .starts = intern_per_axis(context, op, op->starts, sizeof(const ptoc_extent *)),
                  .steps = intern_per_axis(context, op, op->steps, sizeof(int64_t)),
                  .dilations = intern_per_axis(context, op, op->dilations, sizeof(int64_t)),
                  .constant = op->constant,
                  .kind = (int)op->kind,
                  .axis = op->axis,
                  .axes = op->axes,
                  .flag = op->flag + 2U * op->is_unique};
    for (int i = 0; i < op->operand_count; i++)
        key.operands[i] = ptoc_operand(op, i);
    void **slot = ptoc_map_slot(context, seen, &key, sizeof key);
    ptoc_value *earlier = *slot;
    if (!earlier)
        *slot = ptoc_result(op);
    return earlier;
}

static ptoc_value *rewrite(ptoc_builder *b, const ptoc_op *op)
{
    ptoc_value *value = ptoc_fold_empties(b, op);
    if (value)
        return value;
    if (ptoc_class_of(op) == PTOC_CLASS_VIEW)
        return ptoc_fold_view(b, op);
    if (op->kind == PTOC_OP_IOTA && ptoc_equals_int(ptoc_result(op)->type->shape[op->axis], 1))
        return ptoc_build_constant(b, ptoc_result(op)->type, 0);
    if (op->kind == PTOC_OP_UPDATE)
        return ptoc_fold_updates(b, op);
    value = ptoc_fold_constants(b, op);
    if (!value)
        value = ptoc_fold_identity(b, op);
    if (!value)
        value = ptoc_canonicalize(b, op);
    if (!value)
        value = ptoc_compute_before_expanding(b, op);
    return value ? value : ptoc_fold_masks(b, op);
}

static void simplify_block(ptoc_module *module, ptoc_block *block, ptoc_map *seen)
{
    for (ptoc_op *op = block->first; op;) {
        if (op->body)
            simplify_block(module, op->body, seen);
        ptoc_op *previous = op->previous;
        ptoc_builder b = ptoc_builder_before(module, op);
        ptoc_value *value = rewrite(&b, op);
        if (!value)
            value = find_equal(module->scratch, seen, op);
        if (value) {
            ptoc_replace_op(op, value);
            op = previous ? previous->next : block->first;
        } else {
            op = op->next;
        }
    }
}

/* Stages on either side of one that goes stay opted in together only if both were with it. */
static void remove_empty_stages(ptoc_graph *graph)
{
    const ptoc_op *op = graph->body.first;
    int kept = 0;
    ptoc_foreach (stage, &graph->stages) {
        while (op && !op->stage)
            op = op->next;
        if (op && op->stage == *stage)
            graph->stages.items[kept++] = *stage;
        else if (kept)
            graph->stages.items[kept - 1]->fuse_with_next &= (*stage)->fuse_with_next;
        while (op && op->stage == *stage)
            op = op->next;
    }
    graph->stages.count = kept;
}

static bool run(ptoc_module *module, const ptoc_options *options)
{
    (void)options;
    ptoc_map seen = {0};
    ptoc_remove_dead_ops(module);
    simplify_block(module, &module->graph->body, &seen);
    ptoc_remove_dead_ops(module);
    remove_empty_stages(module->graph);
    return true;
}

const ptoc_pass ptoc_pass_simplify = {
    .name = "simplify",
    .summary = "Fold constants, identities and views; merge equal ops; drop unused ones",
    .level = PTOC_LEVEL_GRAPH,
    .run = run,
};
