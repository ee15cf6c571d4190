/* A convolution as a matmul of its weights and the windows of its image. */
#include "ir/expr/sizes.h"
#include "passes/graph/expand_convolutions/convolutions.h"
#include "passes/graph/expand_convolutions/forms.h"

typedef const ptoc_extent *extent;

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

static convolution convolution_of(const ptoc_op *op)
{
    convolution c = {ptoc_operand(op, 0), ptoc_operand(op, 1), ptoc_result(op)->type, op->extent,
                     ptoc_result(op)->type->rank - 1};
    for (int axis = 0; axis <= c.last; axis++) {
        c.strides[axis] = op->steps[axis];
        c.dilations[axis] = op->dilations[axis];
    }
    while (take_padding(&c)) {
    }
    return c;
}

static const ptoc_type *with_one_spatial_axis(const ptoc_type *type)
{
    extent shape[] = {type->shape[BATCH], type->shape[CHANNELS], type->shape[FIRST_SPATIAL]};
    for (int axis = FIRST_SPATIAL + 1; axis < type->rank; axis++)
        shape[FIRST_SPATIAL] = ptoc_mul(shape[FIRST_SPATIAL], type->shape[axis]);
    return ptoc_tensor_type(shape[0]->context, type->dtype, PTOC_COUNT(shape), shape);
}

/* With one tap, pixels are all alike, and the image is one line of them. */
static convolution flattened(ptoc_builder *b, const convolution *c)
{
    const ptoc_type *image = with_one_spatial_axis(ptoc_with_length(c->result, CHANNELS, c->x->type->shape[CHANNELS]));
    return (convolution){ptoc_build_reshape_as(b, ptoc_windows_in_layout(b, c, PATCHES, 0), image),
                         ptoc_build_reshape_as(b, c->w, with_one_spatial_axis(c->w->type)),
                         with_one_spatial_axis(c->result),
                         c->groups,
                         FIRST_SPATIAL,
                         {1, 1, 1},
                         {1, 1, 1}};
}

/* The axes of the kernel in the order of K. Before the channels come the taps that can continue them in memory. */
static int order_depth(const convolution *c, form f, int *order)
{
    int count = 0, next = f.has_pixel_rows ? c->last : c->last - 1;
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
    ptoc_value *x = split_groups(b, c, ptoc_windows_in_layout(b, c, f.layout, line_bytes), CHANNELS);
    int spatial = c->last - 1, shift = !ptoc_equals_int(c->groups, 1), order[PTOC_MAX_RANK] = {0, 1},
        of_depth[MAX_IMAGE_RANK];
    int count = shift + 1;
    for (int axis = FIRST_SPATIAL; axis <= c->last; axis++)
        order[count++] = shift + axis;
    for (int i = 0, axes = order_depth(c, f, of_depth); i < axes; i++)
        order[count + i] = shift + of_depth[i] + (of_depth[i] == CHANNELS ? 0 : spatial);
    x = ptoc_build_permute(b, x, order);
    if (f.layout == PATCHES)
        x = ptoc_build_aligned_copy(b, x, count - 1, line_bytes, 1);
    return merge_from(b, x, count);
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

static ptoc_value *build_transpose(ptoc_builder *b, ptoc_value *x)
{
    return ptoc_build_move_axis(b, x, x->type->rank - 1, x->type->rank - 2);
}

ptoc_value *ptoc_expand_to_matmul(ptoc_builder *b, const ptoc_op *op, const ptoc_chip *chip)
{
    ptoc_sweep_point point = ptoc_largest_point(b->module);
    convolution c = convolution_of(op);
    form f = ptoc_fastest_form(&c, chip, point);
    if (ptoc_convolution_depth(op) == c.w->type->shape[CHANNELS] && !f.has_pixel_rows && c.last > FIRST_SPATIAL) {
        c = flattened(b, &c);
        f = ptoc_fastest_form(&c, chip, point);
    }
    ptoc_value *image = build_image(b, &c, f, chip->gm.l2_line_bytes),
               *w = build_weights(b, &c, f, image->type, chip, point);
    ptoc_value *y = f.has_pixel_rows ? ptoc_build_matmul(b, image, build_transpose(b, w))
                                     : ptoc_build_matmul(b, w, build_transpose(b, image));
    int has_groups = !ptoc_equals_int(c.groups, 1);
    y = ptoc_build_move_axis(b, y, y->type->rank - 2 + f.has_pixel_rows, CHANNELS + has_groups);
    return ptoc_build_reshape_as(b, has_groups ? ptoc_build_move_axis(b, y, 0, 1) : y, ptoc_result(op)->type);
}
