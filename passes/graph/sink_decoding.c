/* Moves the decoding of quantised values after the slices and lookups that select from them, and after the reshapes on
 * their way to a matmul. Only what is used is then decoded, and in the shape in which `fuse` cuts it into tiles.
 *
 * Transposes stay above it, since the cube makes those as it loads. */
#include "passes/analysis/decoding.h"
#include "passes/analysis/operand_axis.h"
#include "passes/graph/axes.h"
#include "passes/graph/roles.h"
#include "passes/passes.h"

enum { DEEPEST = 32 };

/* A slice, or with `ids` a lookup along the axis of role 1. */
typedef struct {
    ptoc_builder *b;
    ptoc_box box;
    ptoc_value *ids;
    ptoc_map done;
} selection;

static bool has_roles(ptoc_roles roles)
{
    return !ptoc_same_roles(roles, (ptoc_roles){0});
}

static ptoc_value *selected_as_it_is(selection *s, ptoc_value *x, ptoc_roles roles)
{
    if (!s->ids)
        return ptoc_slice_tile(s->b, x, roles, &s->box);
    int axis = ptoc_axis_with_role(roles, 1);
    ptoc_value *operands[] = {ptoc_build_move_axis(s->b, x, axis, 0), s->ids};
    const ptoc_type *type = ptoc_with_length(operands[0]->type, 0, s->box.lengths[1]);
    return ptoc_build_move_axis(s->b, ptoc_result(ptoc_build_op(s->b, PTOC_OP_TAKE, 2, operands, 1, &type)), 0, axis);
}

static bool is_broadcast(const ptoc_value *x)
{
    while (ptoc_defined_by(x, PTOC_OP_RESHAPE))
        x = ptoc_operand(x->op, 0);
    return ptoc_defined_by(x, PTOC_OP_EXPAND);
}

/* `is_scale` says that the value is broadcast over the decoded one, and so is selected from in the same way. */
static ptoc_value *selected(selection *s, ptoc_value *x, ptoc_roles roles, bool is_scale, int depth)
{
    const ptoc_op *op = ptoc_defining_op(x);
    if (!has_roles(roles))
        return x;
    bool passes = op && depth < DEEPEST && op->kind != PTOC_OP_SLICE &&
                  (ptoc_is_uniform(x) || is_broadcast(x) ||
                   ((is_scale || ptoc_shows_decoded(x)) && op->operand_count &&
                    (ptoc_class_of(op) == PTOC_CLASS_VIEW || ptoc_maps_elements(op, op->operand_count - 1))));
    ptoc_roles of_operands[3];
    for (int i = 0; passes && i < op->operand_count; i++)
        passes = ptoc_operand_roles(op, i, roles, &of_operands[i]);
    if (!passes)
        return selected_as_it_is(s, x, roles);

    struct {
        int id;
        ptoc_roles roles;
    } key = {x->id, roles};
    ptoc_value *part = ptoc_map_get(&s->done, &key, sizeof key), *operands[3];
    if (part)
        return part;
    for (int i = 0; i < op->operand_count; i++)
        operands[i] =
            selected(s, ptoc_operand(op, i), of_operands[i], is_scale || op->kind == PTOC_OP_EXPAND, depth + 1);
    part = ptoc_compute_tile(s->b, op, operands, roles, &s->box);
    return *ptoc_map_slot(s->b->module->scratch, &s->done, &key, sizeof key) = part;
}

static ptoc_value *sink_slice(ptoc_builder *b, const ptoc_op *slice)
{
    selection s = {b};
    ptoc_roles roles = {0};
    const ptoc_type *type = ptoc_result(slice)->type;
    ptoc_value *x = ptoc_operand(slice, 0);
    for (int axis = 0; axis < type->rank; axis++) {
        if (slice->steps[axis] != 1)
            return NULL;
        roles.of[axis] = type->shape[axis] == x->type->shape[axis] ? 0 : (uint8_t)(axis + 1);
        s.box.starts[axis + 1] = slice->starts[axis];
        s.box.lengths[axis + 1] = type->shape[axis];
    }
    return selected(&s, x, roles, false, 0);
}

static ptoc_value *sink_take(ptoc_builder *b, const ptoc_op *take)
{
    ptoc_value *ids = ptoc_operand(take, 1);
    const ptoc_extent *count = ptoc_element_count(b->module->context, ids->type);
    selection s = {b, .box.lengths[1] = count, .ids = ptoc_build_reshape(b, ids, 1, &count)};
    ptoc_value *rows = selected(&s, ptoc_operand(take, 0), (ptoc_roles){{1}}, false, 0);
    return ptoc_build_reshape_as(b, rows, ptoc_result(take)->type);
}

static ptoc_value *select_first(ptoc_builder *b, ptoc_op *op, void *user)
{
    bool selects = op->kind == PTOC_OP_SLICE || (op->kind == PTOC_OP_TAKE && !ptoc_maps_elements(op, 1));
    if (!selects || !ptoc_shows_decoded(ptoc_operand(op, 0)))
        return NULL;
    *(bool *)user = true;
    return op->kind == PTOC_OP_SLICE ? sink_slice(b, op) : sink_take(b, op);
}

/* A broadcast in another shape. NULL if that merges an axis that is stretched with one that is not. */
static ptoc_value *reshaped_broadcast(ptoc_builder *b, const ptoc_op *expand, const ptoc_type *to)
{
    const ptoc_type *from = ptoc_result(expand)->type, *small = ptoc_operand(expand, 0)->type;
    const ptoc_extent *shape[PTOC_MAX_RANK], *one = ptoc_int(b->module->context, 1);
    for (int axis = 0, next = 0; axis < to->rank; axis++) {
        const ptoc_extent *length = one;
        for (shape[axis] = one; length != to->shape[axis] && next < from->rank; next++) {
            length = ptoc_mul(length, from->shape[next]);
            shape[axis] = ptoc_mul(shape[axis], small->shape[next]);
        }
        if (length != to->shape[axis] || (shape[axis] != one && shape[axis] != length))
            return NULL;
    }
    return ptoc_build_expand(b, ptoc_build_reshape(b, ptoc_operand(expand, 0), to->rank, shape), to->shape);
}

static ptoc_value *reshaped(ptoc_builder *b, ptoc_value *x, const ptoc_type *to, ptoc_map *done)
{
    while (ptoc_defined_by(x, PTOC_OP_RESHAPE))
        x = ptoc_operand(x->op, 0);
    ptoc_value *result = ptoc_map_get(done, &x->id, sizeof x->id), *operands[3];
    if (!result && ptoc_defined_by(x, PTOC_OP_EXPAND))
        result = reshaped_broadcast(b, x->op, to);
    if (!result && ptoc_is_decoded(x)) {
        for (int i = 0; i < x->op->operand_count; i++)
            operands[i] =
                ptoc_maps_elements(x->op, i) ? reshaped(b, ptoc_operand(x->op, i), to, done) : ptoc_operand(x->op, i);
        result = ptoc_build_in_shape(b, x->op, operands, to->rank, to->shape);
    }
    result = result ? result : ptoc_build_reshape_as(b, x, to);
    return *ptoc_map_slot(b->module->scratch, done, &x->id, sizeof x->id) = result;
}

static ptoc_value *reshape_first(ptoc_builder *b, ptoc_op *op, void *user)
{
    if (op->kind != PTOC_OP_RESHAPE || !ptoc_is_decoded(ptoc_operand(op, 0)) ||
        !ptoc_reaches_product(ptoc_result(op)) || ptoc_operand(op, 0)->op->block != op->block)
        return NULL;
    *(bool *)user = true;
    return reshaped(b, ptoc_operand(op, 0), ptoc_result(op)->type, &(ptoc_map){0});
}

static ptoc_value *promoted_below_views(ptoc_builder *b, ptoc_value *x, ptoc_dtype dtype)
{
    const ptoc_op *op = ptoc_defining_op(x);
    if (!op || ptoc_class_of(op) != PTOC_CLASS_VIEW || op->kind == PTOC_OP_SLICE)
        return ptoc_build_promote(b, x, dtype);
    ptoc_value *operand = promoted_below_views(b, ptoc_operand(op, 0), dtype);
    const ptoc_type *type = ptoc_with_dtype(b->module->context, x->type, dtype);
    return ptoc_result(ptoc_build_like(b, op, &operand, &type));
}

/* f16 holds every fp8 number. */
static ptoc_value *multiply_in_f16(ptoc_builder *b, ptoc_op *op, void *user)
{
    if (op->kind != PTOC_OP_MATMUL || !ptoc_is_fp8(ptoc_operand(op, 0)->type->dtype))
        return NULL;
    *(bool *)user = true;
    ptoc_value *left = promoted_below_views(b, ptoc_operand(op, 0), PTOC_F16);
    ptoc_value *right = promoted_below_views(b, ptoc_operand(op, 1), PTOC_F16);
    return ptoc_build_promote(b, ptoc_build_matmul(b, left, right), PTOC_F32);
}

static ptoc_value *transpose_last(ptoc_builder *b, ptoc_op *op, void *user)
{
    ptoc_value *result = ptoc_result(op);
    if (op->kind != PTOC_OP_PROMOTE || !ptoc_defined_by(ptoc_operand(op, 0), PTOC_OP_PERMUTE) ||
        !ptoc_is_decoded(result) || !ptoc_reaches_product(result))
        return NULL;
    *(bool *)user = true;
    return promoted_below_views(b, ptoc_operand(op, 0), result->type->dtype);
}

static bool run(ptoc_module *module, const ptoc_options *options)
{
    bool has_changed = false;
    if (!ptoc_supports_type(options->chip->arch, PTOC_TMATMUL, PTOC_F8E4M3))
        ptoc_rewrite_ops(module, multiply_in_f16, &has_changed);
    ptoc_rewrite_ops(module, transpose_last, &has_changed);
    ptoc_rewrite_ops(module, select_first, &has_changed);
    ptoc_rewrite_ops(module, reshape_first, &has_changed);
    return !has_changed || ptoc_pass_simplify.run(module, options);
}

const ptoc_pass ptoc_pass_sink_decoding = {
    .name = "sink-decoding",
    .summary = "Decode only the parts of quantised values that are used, in the shape in which they are multiplied",
    .level = PTOC_LEVEL_GRAPH,
    .run = run,
};
