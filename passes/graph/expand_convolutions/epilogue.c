/* Moves the elementwise work on a convolution before the views that give its matmul the shape of an image. There it has
 * the matmul's axes, so `fuse` can make one loop of both, which stores its tiles through those views. */
#include "passes/analysis/operand_axis.h"
#include "passes/graph/expand_convolutions/convolutions.h"

enum { MAX_OPERANDS = 3, LONGEST_WAY = 32 };

static bool is_noted(const ptoc_map *views, const ptoc_value *value)
{
    return ptoc_map_get(views, &value->id, sizeof value->id) != NULL;
}

static void note(ptoc_module *module, ptoc_map *views, const ptoc_value *value)
{
    *ptoc_map_slot(module->scratch, views, &value->id, sizeof value->id) = views;
}

void ptoc_note_views(ptoc_module *module, const ptoc_value *last, ptoc_map *views)
{
    for (; ptoc_class_of(last->op) == PTOC_CLASS_VIEW; last = ptoc_operand(last->op, 0))
        note(module, views, last);
}

/* Such a slice only trims the border that a transposed convolution has computed. */
static bool keeps_most(const ptoc_op *slice)
{
    const ptoc_type *whole = ptoc_operand(slice, 0)->type, *part = ptoc_result(slice)->type;
    bool keeps = true;
    for (int axis = 0; axis < whole->rank; axis++)
        keeps &= slice->steps[axis] == 1 && part->shape[axis]->max >= whole->shape[axis]->max / 4 * 3;
    return keeps;
}

static bool is_same_view(const ptoc_op *a, const ptoc_op *b)
{
    int rank = ptoc_result(a)->type->rank;
    const ptoc_type *of_a = ptoc_operand(a, 0)->type, *of_b = ptoc_operand(b, 0)->type;
    return ptoc_are_alike(a, b) && of_a->rank == of_b->rank &&
           ptoc_same_items((const void *)of_a->shape, (const void *)of_b->shape, of_a->rank, sizeof *of_a->shape) &&
           ptoc_same_items((const void *)a->starts, (const void *)b->starts, rank, sizeof *a->starts) &&
           ptoc_same_items(a->steps, b->steps, rank, sizeof *a->steps);
}

/* A broadcast stays one, if the view leaves whole the axes along which it varies. Else NULL. */
static ptoc_value *broadcast_before(ptoc_builder *b, const ptoc_op *expand, const ptoc_op *view)
{
    ptoc_value *small = ptoc_operand(expand, 0);
    const ptoc_type *from = ptoc_operand(view, 0)->type;
    const ptoc_extent *shape[PTOC_MAX_RANK];
    for (int axis = 0; axis < from->rank; axis++)
        shape[axis] = ptoc_int(b->module->context, 1);
    for (int axis = 0; axis < small->type->rank; axis++) {
        if (ptoc_equals_int(small->type->shape[axis], 1))
            continue;
        int before = ptoc_operand_axis(view, 0, axis);
        if (before < 0)
            return NULL;
        shape[before] = from->shape[before];
    }
    return ptoc_build_expand(b, ptoc_build_reshape(b, small, from->rank, shape), from->shape);
}

static bool follows_reduction(const ptoc_value *value, int *ops_left)
{
    const ptoc_op *op = ptoc_defining_op(value);
    bool follows = op && ptoc_is_reduction(op);
    for (int i = 0;
         op && !follows && ptoc_class_of(op) <= PTOC_CLASS_VIEW && i < op->operand_count && (*ops_left)-- > 0; i++)
        follows = follows_reduction(ptoc_operand(op, i), ops_left);
    return follows;
}

/* What the view makes `x` of, or NULL if there is no such value. */
static ptoc_value *before_view(ptoc_builder *b, ptoc_value *x, const ptoc_op *view)
{
    const ptoc_type *from = ptoc_operand(view, 0)->type;
    if (ptoc_is_uniform(x))
        return ptoc_build_in_shape(b, x->op, NULL, from->rank, from->shape);
    if (ptoc_defined_by(x, view->kind) && is_same_view(x->op, view))
        return ptoc_operand(x->op, 0);
    const ptoc_op *expand = ptoc_defined_by(x, PTOC_OP_EXPAND);
    if (view->kind == PTOC_OP_PERMUTE) {
        int inverse[PTOC_MAX_RANK];
        for (int axis = 0; axis < from->rank; axis++)
            inverse[view->order[axis]] = axis;
        x = ptoc_build_permute(b, expand ? ptoc_operand(expand, 0) : x, inverse);
        return ptoc_build_expand(b, x, from->shape);
    }
    /* Work that waits for a reduction is a pass of its own, and can trim the border as it goes. */
    if (view->kind == PTOC_OP_SLICE && follows_reduction(x, &(int){LONGEST_WAY}))
        return NULL;
    ptoc_value *broadcast = expand ? broadcast_before(b, expand, view) : NULL;
    return broadcast || view->kind == PTOC_OP_SLICE ? broadcast : ptoc_build_reshape_as(b, x, from);
}

typedef struct {
    ptoc_builder *b;
    const ptoc_op *op;
    ptoc_map *views;
} mover;

static bool splits_only_pixels(const ptoc_op *reshape)
{
    const ptoc_value *x = ptoc_operand(reshape, 0);
    const ptoc_type *to = ptoc_result(reshape)->type;
    return !ptoc_defined_by(x, PTOC_OP_PERMUTE) && x->type->shape[x->type->rank - 1] == to->shape[to->rank - 1];
}

/* Axes that a reshape has split and a permute has then parted stay apart, or no strides could store them. */
static const ptoc_op *view_to_pass(const mover *m, ptoc_value *const *operands, bool is_permuted)
{
    for (int i = 0; i < m->op->operand_count; i++) {
        const ptoc_op *view = operands[i]->op;
        if (!is_noted(m->views, operands[i]) || !ptoc_are_beside(view, m->op))
            continue;
        bool splits = view->kind == PTOC_OP_RESHAPE && operands[i]->type->rank > ptoc_operand(view, 0)->type->rank;
        return splits && is_permuted && !splits_only_pixels(view) ? NULL : view;
    }
    return NULL;
}

static ptoc_value *build_early(const mover *m, ptoc_value *const *operands, bool is_permuted)
{
    const ptoc_op *view = view_to_pass(m, operands, is_permuted);
    const ptoc_type *type = operands[0]->type;
    ptoc_value *before[MAX_OPERANDS];
    for (int i = 0; view && i < m->op->operand_count; i++) {
        before[i] = before_view(m->b, operands[i], view);
        view = before[i] ? view : NULL;
    }
    if (!view)
        return ptoc_build_in_shape(m->b, m->op, operands, type->rank, type->shape);
    ptoc_value *early = build_early(m, before, is_permuted || view->kind == PTOC_OP_PERMUTE);
    type = ptoc_with_dtype(m->b->module->context, type, early->type->dtype);
    ptoc_value *result = ptoc_result(ptoc_build_like(m->b, view, &early, &type));
    result->name = NULL;
    note(m->b->module, m->views, result);
    return result;
}

ptoc_value *ptoc_follow_matmul(ptoc_builder *b, const ptoc_op *op, ptoc_map *views)
{
    for (int i = 0; i < op->operand_count; i++) {
        const ptoc_value *x = ptoc_operand(op, i);
        ptoc_value *moved = is_noted(views, x) && ptoc_are_beside(x->op, op) ? ptoc_keep_channels_last(b, op, i) : NULL;
        if (moved && ptoc_defined_by(moved, PTOC_OP_PERMUTE))
            note(b->module, views, moved);
        if (moved)
            return moved;
    }
    bool is_passed =
        op->kind == PTOC_OP_RESHAPE || op->kind == PTOC_OP_PERMUTE || (op->kind == PTOC_OP_SLICE && keeps_most(op));
    if (is_passed && is_noted(views, ptoc_operand(op, 0)))
        note(b->module, views, ptoc_result(op));
    if (ptoc_class_of(op) != PTOC_CLASS_ELEMENTWISE)
        return NULL;
    const mover m = {b, op, views};
    ptoc_value *operands[MAX_OPERANDS] = {ptoc_operand(op, 0)};
    for (int i = 1; i < op->operand_count; i++)
        operands[i] = ptoc_operand(op, i);
    return view_to_pass(&m, operands, false) ? build_early(&m, operands, false) : NULL;
}
