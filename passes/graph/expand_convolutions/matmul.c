/* A convolution as a matmul of its weights and the windows of its image. */
#include "ir/expr/sizes.h"
#include "ir/loop/query.h"
#include "passes/graph/expand_convolutions/convolutions.h"
#include "passes/graph/expand_convolutions/forms.h"

enum { LONGEST_WAY = 64 }; /* ops between a convolution and a user that bears on its form */

static bool is_padding(const ptoc_value *piece, int axis)
{
    return ptoc_is_constant_value(piece, 0) && ptoc_is_constant(piece->type->shape[axis]);
}

/* Takes zeros off the image's ends, so that the copy which lays it out can put them back. */
static bool take_padding(convolution *c)
{
    const ptoc_op *concat = ptoc_defined_by(c->x, PTOC_OP_CONCAT);
    if (!concat || concat->axis < FIRST_SPATIAL)
        return false;
    int axis = concat->axis, inner = is_padding(ptoc_operand(concat, 0), axis),
        after = concat->operand_count - inner - 1;
    if (after < 0 || after > 1 || (after && !is_padding(ptoc_operand(concat, inner + 1), axis)))
        return false;
    c->before[axis] += inner ? ptoc_operand(concat, 0)->type->shape[axis]->max : 0;
    c->after[axis] += after ? ptoc_operand(concat, inner + 1)->type->shape[axis]->max : 0;
    c->x = ptoc_operand(concat, inner);
    return true;
}

/* A user of this kind that the value reaches through elementwise work and padding, or NULL. */
static const ptoc_op *later_user(const ptoc_value *value, ptoc_op_kind kind, int *ops_left)
{
    ptoc_foreach_use (use, value) {
        const ptoc_op *user = use->user;
        if (user->kind == kind && use == user->operands)
            return user;
        bool passes_on = ptoc_class_of(user) == PTOC_CLASS_ELEMENTWISE || user->kind == PTOC_OP_CONCAT;
        const ptoc_op *found = passes_on && (*ops_left)-- > 0 ? later_user(ptoc_result(user), kind, ops_left) : NULL;
        if (found)
            return found;
    }
    return NULL;
}

static convolution convolution_of(const ptoc_op *op)
{
    convolution c = {ptoc_operand(op, 0), ptoc_operand(op, 1), ptoc_result(op)->type, op->extent,
                     ptoc_result(op)->type->rank - 1};
    for (int axis = 0; axis <= c.last; axis++) {
        c.strides[axis] = op->steps[axis];
        c.dilations[axis] = op->dilations[axis];
    }
    c.is_output = later_user(ptoc_result(op), PTOC_OP_OUTPUT, &(int){LONGEST_WAY});
    while (take_padding(&c)) {
    }
    return c;
}

static const ptoc_type *with_last_two_merged(const ptoc_type *type)
{
    ptoc_type merged = *type;
    merged.shape[type->rank - 2] = ptoc_mul(type->shape[type->rank - 2], type->shape[type->rank - 1]);
    return ptoc_tensor_type(type->shape[0]->context, type->dtype, type->rank - 1, merged.shape);
}

/* Where the kernel has one tap along the last axis, the image's rows can be taken as one line. False if they cannot. */
static bool merge_last_axes(ptoc_builder *b, convolution *c)
{
    const int outer = c->last - 1;
    const extent *taps = c->w->type->shape, width = c->result->shape[c->last];
    if (outer < FIRST_SPATIAL || !ptoc_equals_int(taps[c->last], 1) || c->strides[outer] != thinning_of(c, outer) ||
        (!ptoc_equals_int(taps[outer], 1) && (!ptoc_is_constant(width) || !width->max)))
        return false;
    convolution merged = {ptoc_thinned_image(b, c), c->w, with_last_two_merged(c->result), c->groups, outer,
                          .is_output = c->is_output};
    const ptoc_op *permute = ptoc_defined_by(c->x, PTOC_OP_PERMUTE);
    bool has_channels_last = permute && permute->order[CHANNELS] == c->last;
    if (has_channels_last)
        merged.x = ptoc_build_move_axis(
            b, ptoc_build_merge_axes(b, ptoc_build_move_axis(b, merged.x, CHANNELS, c->last), outer - 1, outer), outer,
            CHANNELS);
    else
        merged.x = ptoc_build_reshape_as(b, merged.x, with_last_two_merged(merged.x->type));
    merged.w = ptoc_build_reshape_as(b, c->w, with_last_two_merged(c->w->type));
    for (int axis = 0; axis <= outer; axis++) {
        int64_t thinning = axis < FIRST_SPATIAL ? 1 : thinning_of(c, axis);
        merged.strides[axis] = c->strides[axis] / thinning;
        merged.dilations[axis] = max64(c->dilations[axis] / thinning, 1);
    }
    merged.dilations[outer] *= ptoc_equals_int(taps[outer], 1) ? 1 : width->max;
    *c = merged;
    return true;
}

/* The axes of the kernel in the order of K. Before the channels come the taps that can continue them in memory. */
static int order_depth(const convolution *c, form f, int *order)
{
    int count = 0, next = f.layout == ROWS ? c->last - 1 : c->last;
    bool has_channels_inside = f.segment_axis == CHANNELS && f.layout != PATCHES;
    int innermost = f.layout == PATCHES ? c->last : f.segment_axis;
    for (int axis = CHANNELS; axis <= c->last; axis++)
        if (axis != innermost && !(has_channels_inside && axis == next))
            order[count++] = axis;
    if (has_channels_inside && next >= FIRST_SPATIAL)
        order[count++] = next;
    order[count++] = innermost;
    return count;
}

static ptoc_value *split_groups(ptoc_builder *b, const convolution *c, ptoc_value *x, int axis)
{
    if (ptoc_equals_int(c->groups, 1))
        return x;
    return ptoc_build_split_axis(b, x, axis, c->groups,
                                 axis ? c->w->type->shape[CHANNELS] : ptoc_exact_div(x->type->shape[0], c->groups));
}

/* Merges the axes from `first` on. */
static ptoc_value *merge_from(ptoc_builder *b, ptoc_value *x, int first)
{
    ptoc_type merged = *x->type;
    for (int axis = first + 1; axis < x->type->rank; axis++)
        merged.shape[first] = ptoc_mul(merged.shape[first], x->type->shape[axis]);
    return ptoc_build_reshape(b, x, first + 1, merged.shape);
}

/* As [groups, B, *positions, K], without the groups if there is one. */
static ptoc_value *build_image(ptoc_builder *b, const convolution *c, form f, int line_bytes)
{
    ptoc_value *x = split_groups(b, c, ptoc_windows_in_layout(b, c, f, line_bytes), CHANNELS);
    int spatial = c->last - 1, shift = !ptoc_equals_int(c->groups, 1), order[PTOC_MAX_RANK] = {0, 1},
        of_depth[MAX_IMAGE_RANK];
    int count = shift + 1;
    for (int axis = FIRST_SPATIAL; axis <= c->last; axis++)
        order[count++] = shift + axis;
    for (int i = 0, axes = order_depth(c, f, of_depth); i < axes; i++)
        order[count + i] = shift + of_depth[i] + (of_depth[i] == CHANNELS ? 0 : spatial);
    x = ptoc_build_permute(b, x, order);
    if (f.layout != PATCHES)
        return merge_from(b, x, count);
    x = merge_from(b, ptoc_build_aligned_copy(b, x, count - 1, line_bytes, 1), count);
    while (x->type->rank > shift + 3)
        x = ptoc_build_merge_axes(b, x, shift + 1, shift + 2);
    return x;
}

static bool lies_densely(const ptoc_value *value, ptoc_sweep_point point)
{
    int64_t strides[PTOC_MAX_RANK], expected = 1;
    bool is_dense = ptoc_strides_in_memory(value, point, strides);
    for (int axis = value->type->rank - 1; is_dense && axis > 0; axis--) {
        is_dense = strides[axis] == expected || ptoc_equals_int(value->type->shape[axis], 1);
        expected *= ptoc_extent_at(point, value->type->shape[axis]);
    }
    return is_dense;
}

/* As [groups, B, *outer, F, K]. */
static ptoc_value *build_weights(ptoc_builder *b, const convolution *c, form f, const ptoc_type *image,
                                 const ptoc_chip *chip, ptoc_sweep_point point)
{
    int order[MAX_IMAGE_RANK] = {0};
    order_depth(c, f, order + 1);
    ptoc_value *w = ptoc_build_permute(b, c->w, order);
    if (!lies_densely(w, point))
        w = ptoc_build_aligned_copy(b, w, 0, chip->gm.l2_line_bytes, 1);
    w = split_groups(b, c, merge_from(b, w, 1), 0);
    const ptoc_type *all = ptoc_with_length(image, image->rank - 2, w->type->shape[w->type->rank - 2]);
    while (w->type->rank < all->rank)
        w = ptoc_build_reshape_as(b, w,
                                  ptoc_with_new_axis(w->type, w->type->rank - 2, ptoc_int(b->module->context, 1)));
    return ptoc_build_expand(b, w, all->shape);
}

/* Whatever the image's layout, the cube can give the channels last. A pool wants that, if they fill a line of L2, and
 * so may the next convolution. */
static bool is_wanted_with_channels_last(const ptoc_op *op, const ptoc_chip *chip, ptoc_sweep_point point)
{
    const ptoc_value *result = ptoc_result(op);
    const ptoc_op *next = later_user(result, PTOC_OP_CONVOLUTION, &(int){LONGEST_WAY});
    int64_t filters = ptoc_extent_at(point, ptoc_exact_div(result->type->shape[CHANNELS], op->extent));
    if (filters * ptoc_dtype_bytes(result->type->dtype) < chip->gm.l2_line_bytes)
        return false;
    if (ptoc_is_read_in_steps(result, result->type->rank - 1, &(int){LONGEST_WAY}))
        return true;
    if (!next || ptoc_convolution_depth(next) == ptoc_operand(next, 1)->type->shape[CHANNELS])
        return false;
    convolution c = convolution_of(next);
    double from_planes = ptoc_fastest_form(&c, chip, point).cycles;
    c.gets_channels_last = true;
    return ptoc_fastest_form(&c, chip, point).cycles < from_planes;
}

ptoc_value *ptoc_expand_to_matmul(ptoc_builder *b, const ptoc_op *op, const ptoc_chip *chip)
{

    ptoc_sweep_point point = ptoc_largest_point(b->module);
    convolution c = convolution_of(op);
    form f = ptoc_fastest_form(&c, chip, point);
    for (convolution merged = c; merge_last_axes(b, &merged);) {
        form other = ptoc_fastest_form(&merged, chip, point);
        if (other.cycles <= f.cycles) {
            c = merged;
            f = other;
        }
    }
    ptoc_value *image = build_image(b, &c, f, chip->gm.l2_line_bytes),
               *w = build_weights(b, &c, f, image->type, chip, point);
    bool gives_pixel_rows = (f.has_pixel_rows && !c.is_output) || is_wanted_with_channels_last(op, chip, point);
    ptoc_value *y = gives_pixel_rows ? ptoc_build_matmul(b, image, ptoc_build_transpose(b, w))
                                     : ptoc_build_matmul(b, w, ptoc_build_transpose(b, image));
    int has_groups = !ptoc_equals_int(c.groups, 1);
    if (gives_pixel_rows && !has_groups) {
        const ptoc_type *result = ptoc_result(op)->type;
        ptoc_type last = *result;
        for (int axis = CHANNELS; axis < last.rank; axis++)
            last.shape[axis] = result->shape[axis + 1 < last.rank ? axis + 1 : CHANNELS];
        return ptoc_build_move_axis(b, ptoc_build_reshape_as(b, y, &last), last.rank - 1, CHANNELS);
    }
    y = ptoc_build_move_axis(b, y, y->type->rank - 2 + gives_pixel_rows, CHANNELS + has_groups);
    return ptoc_build_reshape_as(b, has_groups ? ptoc_build_move_axis(b, y, 0, 1) : y, ptoc_result(op)->type);
}
