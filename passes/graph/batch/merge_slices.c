/* Puts together work that was split by hand over adjacent slices: a `concat` of like values, and a sum, maximum or
 * minimum of partial results. So `a[:, :k] @ b[:k] + a[:, k:] @ b[k:]` becomes `a @ b`. */
#include "passes/graph/axes.h"
#include "passes/graph/batch/join.h"
#include "passes/graph/shorthand.h"
#include "passes/passes.h"

typedef PTOC_ARRAY(ptoc_value *) value_list;

typedef struct {
    ptoc_module *module;
    ptoc_map visits;
    bool has_changed;
} merger;

static bool is_marked(const ptoc_map *marks, const ptoc_op *op)
{
    return ptoc_map_get(marks, (const void *)&op, sizeof(ptoc_op *)) != NULL;
}

/* Whether the members are needed only by the ops in `replaced`, so that their work would not be done twice. */
static bool replaces_members(const ptoc_joiner *j, ptoc_map *replaced)
{
    ptoc_context *scratch = j->b.module->scratch;
    ptoc_foreach (op, &j->members)
        *ptoc_map_slot(scratch, replaced, (const void *)op, sizeof(ptoc_op *)) = (void *)*op;
    ptoc_foreach_joined_op(op, j) * ptoc_map_slot(scratch, replaced, (const void *)&op, sizeof(ptoc_op *)) = op;
    ptoc_foreach (op, &j->members) {
        if (ptoc_class_of(*op) == PTOC_CLASS_SOURCE ||
            (ptoc_class_of(*op) == PTOC_CLASS_VIEW && !is_marked(replaced, ptoc_operand(*op, 0)->op)))
            continue;
        for (int i = 0; i < (*op)->result_count; i++)
            ptoc_foreach_use (use, &(*op)->results[i])
                if (!is_marked(replaced, use->user))
                    return false;
    }
    return true;
}

static bool has_matmul(const ptoc_joiner *j)
{
    ptoc_foreach_joined_op(op, j) if (op->kind == PTOC_OP_MATMUL) return true;
    return false;
}

/* Keeps the new ops if they are worth it, and else erases them and gives NULL. */
static ptoc_value *settle(merger *m, ptoc_joiner *j, ptoc_value *joined, ptoc_map *replaced)
{
    ptoc_end_join(j, joined != NULL, &joined);
    if (joined && ptoc_join_is_sound(j) && replaces_members(j, replaced)) {
        m->has_changed = true;
        return joined;
    }
    ptoc_end_join(j, 0, NULL);
    return NULL;
}

static ptoc_value *merge_concat(merger *m, ptoc_op *concat)
{
    ptoc_context *scratch = m->module->scratch;
    ptoc_value **pieces = ptoc_new_array(scratch, ptoc_value *, concat->operand_count);
    bool differ = false;
    for (int i = 0; i < concat->operand_count; i++) {
        pieces[i] = ptoc_operand(concat, i);
        differ |= pieces[i] != pieces[0];
    }
    if (!differ)
        return NULL;
    ptoc_joiner j = ptoc_joiner_of_lists(m->module, concat, concat->operand_count, &m->visits);
    ptoc_value *joined = ptoc_join_along(&j, pieces, concat->axis, false);
    if (!joined) {
        /* Vector work gains nothing from a stack that has to be rearranged afterwards. */
        joined = ptoc_join_along(&j, pieces, concat->axis, true);
        joined = has_matmul(&j) ? joined : NULL;
    }
    ptoc_map replaced = {0};
    *ptoc_map_slot(scratch, &replaced, (const void *)&concat, sizeof(ptoc_op *)) = concat;
    return settle(m, &j, joined && joined->type == ptoc_result(concat)->type ? joined : NULL, &replaced);
}

/* Whether the value is an inner node of a tree of such ops. */
static bool continues_tree(const ptoc_value *value, ptoc_op_kind kind)
{
    const ptoc_op *user = ptoc_has_one_use(value) ? value->uses->user : NULL;
    return user && ptoc_defined_by(value, kind) && user->kind == kind && user->block == value->op->block;
}

/* From left to right. */
static value_list terms_of(ptoc_context *scratch, const ptoc_op *root, ptoc_map *tree)
{
    value_list pending = {0}, terms = {0};
    ptoc_push(scratch, &pending, ptoc_result(root));
    while (pending.count) {
        ptoc_value *value = pending.items[--pending.count];
        if (value->op != root && !continues_tree(value, root->kind)) {
            ptoc_push(scratch, &terms, value);
            continue;
        }
        *ptoc_map_slot(scratch, tree, (const void *)&value->op, sizeof(ptoc_op *)) = value;
        ptoc_push(scratch, &pending, ptoc_operand(value->op, 1));
        ptoc_push(scratch, &pending, ptoc_operand(value->op, 0));
    }
    return terms;
}

/* The matmul or reduction that a term is, but for views, widenings and constant factors; else NULL. */
static const ptoc_op *partial_result_in(const ptoc_value *term, ptoc_op_kind reduction)
{
    for (const ptoc_op *op = ptoc_defining_op(term); op; op = ptoc_defining_op(ptoc_operand(op, 0))) {
        if (op->kind == reduction || (op->kind == PTOC_OP_MATMUL && reduction == PTOC_OP_SUM))
            return op;
        bool scales = (op->kind == PTOC_OP_MUL || op->kind == PTOC_OP_DIV) && ptoc_is_uniform(ptoc_operand(op, 1));
        if (!ptoc_has_one_use(ptoc_result(op)) ||
            !(scales || ptoc_only_widens(op) || op->kind == PTOC_OP_RESHAPE || op->kind == PTOC_OP_PERMUTE))
            break;
    }
    return NULL;
}

/* Partial results belong together if they are of one kind, and matmuls only if they slice one right operand. */
static const void *group_of(const ptoc_op *partial)
{
    if (partial->kind != PTOC_OP_MATMUL)
        return ptoc_op_info_of(partial->kind);
    const ptoc_value *source = ptoc_operand(partial, 1);
    while (!source->is_carried && source->op->operand_count && ptoc_class_of(source->op) <= PTOC_CLASS_VIEW &&
           (source == ptoc_operand(partial, 1) || ptoc_class_of(source->op) == PTOC_CLASS_VIEW))
        source = ptoc_operand(source->op, 0);
    return ptoc_defined_by(source, PTOC_OP_INPUT) ? (const void *)source : (const void *)ptoc_op_info_of(partial->kind);
}

static ptoc_value *merge_terms(merger *m, ptoc_op *root)
{
    ptoc_context *scratch = m->module->scratch;
    ptoc_op_kind reduction = ptoc_reduction_of(root->kind);
    ptoc_map replaced = {0}, groups = {0};
    value_list terms = terms_of(scratch, root, &replaced);
    value_list **group_of_term = ptoc_new_array(scratch, value_list *, terms.count);
    for (int i = 0; i < terms.count; i++) {
        const ptoc_op *partial = partial_result_in(terms.items[i], reduction);
        const void *key = partial ? group_of(partial) : terms.items[i];
        void **slot = partial ? ptoc_map_slot(scratch, &groups, (const void *)&key, sizeof key) : &(void *){NULL};
        group_of_term[i] = *slot = *slot ? *slot : ptoc_new(scratch, value_list);
        ptoc_push(scratch, group_of_term[i], terms.items[i]);
    }
    value_list kept = {0};
    for (int i = 0; i < terms.count; i++) {
        value_list *group = group_of_term[i];
        ptoc_value *joined = NULL;
        if (group->count > 1) {
            ptoc_joiner j = ptoc_joiner_of_lists(m->module, root, group->count, &m->visits);
            joined = settle(m, &j, ptoc_join_reduced(&j, group->items, reduction), &replaced);
        }
        for (int k = 0; k < (joined ? 1 : group->count); k++)
            ptoc_push(scratch, &kept, joined ? joined : group->items[k]);
        group->count = 0;
    }
    if (kept.count == terms.count)
        return NULL;
    ptoc_builder b = ptoc_builder_before(m->module, root);
    ptoc_value *total = NULL;
    ptoc_foreach (term, &kept)
        total = total ? ptoc_build_binary(&b, root->kind, total, *term) : *term;
    return total;
}

/* A reduction of partial results of the same kind is one reduction. */
static ptoc_value *merge_reductions(merger *m, ptoc_builder *b, const ptoc_op *outer)
{
    const ptoc_value *terms = ptoc_operand(outer, 0);
    const ptoc_value *partial = ptoc_defined_by(terms, PTOC_OP_RESHAPE) ? ptoc_operand(terms->op, 0) : terms;
    const ptoc_op *inner = ptoc_defined_by(partial, outer->kind);
    if (!inner || !ptoc_has_one_use(terms) || !ptoc_has_one_use(partial) || inner->block != outer->block)
        return NULL;
    unsigned axes = inner->axes;
    for (int axis = 0; axis < terms->type->rank; axis++) {
        if (!(outer->axes >> axis & 1) || ptoc_equals_int(terms->type->shape[axis], 1))
            continue;
        int match = ptoc_axis_after_reshape(b->module->context, terms->type, partial->type, axis);
        if (match < 0)
            return NULL;
        axes |= 1U << match;
    }
    m->has_changed = true;
    return ptoc_build_reshape_as(b, ptoc_build_reduce(b, outer->kind, ptoc_operand(inner, 0), axes),
                                 ptoc_result(outer)->type);
}

static ptoc_value *merge(ptoc_builder *b, ptoc_op *op, void *user)
{
    if (ptoc_is_reduction(op) && op->kind != PTOC_OP_ARGMAX)
        return merge_reductions(user, b, op);
    if (op->kind == PTOC_OP_CONCAT)
        return merge_concat(user, op);
    bool combines = op->kind == PTOC_OP_ADD || op->kind == PTOC_OP_MAXIMUM || op->kind == PTOC_OP_MINIMUM;
    return combines && !continues_tree(ptoc_result(op), op->kind) ? merge_terms(user, op) : NULL;
}

static bool run(ptoc_module *module, const ptoc_options *options)
{
    enum { MAX_ROUNDS = 3 }; /* work may be split along several axes, and each round joins one */
    for (int round = 0; round < MAX_ROUNDS; round++) {
        merger m = {module};
        ptoc_rewrite_ops(module, merge, &m);
        if (!m.has_changed)
            break;
        if (!ptoc_pass_simplify.run(module, options))
            return false;
    }
    return true;
}

const ptoc_pass ptoc_pass_merge_slices = {
    .name = "merge-slices",
    .summary = "Put together work that was split over adjacent slices",
    .level = PTOC_LEVEL_GRAPH,
    .run = run,
};
