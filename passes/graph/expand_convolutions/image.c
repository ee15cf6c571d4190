/* Lays a convolution's image out for the cube, in one copy that also pads it. */
#include "ir/expr/sizes.h"
#include "ir/loop/matmul.h"
#include "passes/graph/expand_convolutions/forms.h"

ptoc_value *ptoc_build_aligned_copy(ptoc_builder *b, ptoc_value *x, int axis, int line_bytes, int pitch)
{
    int64_t *steps = ptoc_new_array(b->module->context, int64_t, x->type->rank);
    for (int i = 0; i < x->type->rank; i++)
        steps[i] = i == axis ? line_bytes / ptoc_dtype_bytes(x->type->dtype) : i == x->type->rank - 2 ? pitch : 1;
    ptoc_op *copy = ptoc_build_op(b, PTOC_OP_COPY, 1, &x, 1, &x->type);
    copy->steps = steps;
    return ptoc_result(copy);
}

/* As the matmul would round it. Under a permute, so that one which undoes that still meets it. */
static ptoc_value *rounded(ptoc_builder *b, ptoc_value *x)
{
    const ptoc_op *permute = ptoc_defined_by(x, PTOC_OP_PERMUTE);
    if (ptoc_is_rounded(x))
        return x;
    return permute ? ptoc_build_permute(b, rounded(b, ptoc_operand(permute, 0)), permute->order)
                   : ptoc_build_cast(b, x, x->type->dtype);
}

static ptoc_value *with_zeros(ptoc_builder *b, ptoc_value *x, int axis, int64_t before, int64_t after)
{
    ptoc_value *pieces[3];
    int count = 0;
    if (before)
        pieces[count++] =
            ptoc_build_constant(b, ptoc_with_length(x->type, axis, ptoc_int(b->module->context, before)), 0);
    pieces[count++] = x;
    if (after)
        pieces[count++] =
            ptoc_build_constant(b, ptoc_with_length(x->type, axis, ptoc_int(b->module->context, after)), 0);
    return count == 1 ? x : ptoc_build_concat(b, count, pieces, axis);
}

/* The image with its channels at this axis, padded, and without the elements that no tap reads. The last spatial axis
 * gets more zeros, up to a multiple of `multiple`. */
static ptoc_value *padded(ptoc_builder *b, const convolution *c, int channels, int multiple)
{
    ptoc_value *x = ptoc_build_move_axis(b, rounded(b, c->x), CHANNELS, channels);
    ptoc_type kept = *x->type;
    extent starts[PTOC_MAX_RANK];
    int64_t steps[PTOC_MAX_RANK];
    for (int axis = 0; axis <= c->last; axis++) {
        starts[axis] = ptoc_int(b->module->context, 0);
        steps[axis] = 1;
    }
    for (int axis = c->last; axis >= FIRST_SPATIAL; axis--) {
        int at = axis - (axis <= channels), unit = axis == c->last ? multiple : 1;
        extent whole = ptoc_add_int(kept.shape[at], c->before[axis] + c->after[axis]);
        steps[at] = thinning_of(c, axis);
        kept.shape[at] = ptoc_round_up(ptoc_ceil_div_int(whole, steps[at]), unit);
        int64_t missing =
            min64(ptoc_sub(ptoc_window_span(kept.shape[at], steps[at]), whole)->max, (unit - 1) * steps[at]);
        x = with_zeros(b, x, at, c->before[axis], c->after[axis] + max64(missing, 0));
    }
    return ptoc_build_slice(b, x, starts, kept.shape, steps);
}

/* Whether it only undoes a permute, so that the value under that has the layout already. */
static bool is_turned_back(const ptoc_value *x)
{
    const ptoc_op *outer = ptoc_defined_by(x, PTOC_OP_PERMUTE);
    const ptoc_op *inner = outer ? ptoc_defined_by(ptoc_operand(outer, 0), PTOC_OP_PERMUTE) : NULL;
    bool cancels = inner != NULL;
    for (int axis = 0; cancels && axis < x->type->rank; axis++)
        cancels = inner->order[outer->order[axis]] == axis;
    return cancels;
}

/* Gives it with the axes of the image again. The cube reads only dense lines, so for a stride of n the last axis is
 * stored as its n phases, [n, W / n]. */
static ptoc_value *copied(ptoc_builder *b, const convolution *c, form f, int line_bytes)
{
    const image_layout layout = f.layout;
    int channels = layout == CHANNELS_LAST ? c->last : layout == ROWS ? c->last - 1 : CHANNELS;
    int phases = layout == CHANNELS_LAST ? 1 : (int)(c->strides[c->last] / thinning_of(c, c->last));
    /* Short rows that have no gaps between them are written in long bursts. */
    bool fills_pitch = layout != CHANNELS_LAST && ptoc_is_constant(c->x->type->shape[c->last]) && c->after[c->last] &&
                       f.pitch * ptoc_dtype_bytes(c->x->type->dtype) < line_bytes;
    ptoc_value *x = padded(b, c, channels, phases * (fills_pitch ? f.pitch : 1));
    const ptoc_type *type = x->type;
    if (phases > 1) {
        const ptoc_type *split = ptoc_with_length(type, c->last, ptoc_div_int(type->shape[c->last], phases));
        x = ptoc_build_reshape_as(b, x, ptoc_with_new_axis(split, c->last + 1, ptoc_int(b->module->context, phases)));
        x = ptoc_build_move_axis(b, x, c->last + 1, c->last);
    }

    if (layout != CHANNELS_LAST)
        x = ptoc_build_aligned_copy(b, x, channels, line_bytes, f.pitch);
    else if (!is_turned_back(x))
        x = ptoc_build_aligned_copy(b, x, PTOC_NO_AXIS, line_bytes, 1);
    if (phases > 1)
        x = ptoc_build_reshape_as(b, ptoc_build_move_axis(b, x, c->last, c->last + 1), type);
    return ptoc_build_move_axis(b, x, channels, CHANNELS);
}

ptoc_value *ptoc_thinned_image(ptoc_builder *b, const convolution *c)
{
    return padded(b, c, CHANNELS, 1);
}

ptoc_value *ptoc_windows_in_layout(ptoc_builder *b, const convolution *c, form f, int line_bytes)
{
    const image_layout layout = f.layout;
    ptoc_value *x = layout == IN_PLACE  ? c->x
                    : layout == PATCHES ? ptoc_thinned_image(b, c)
                                        : copied(b, c, f, line_bytes);
    for (int axis = FIRST_SPATIAL; axis <= c->last; axis++) {
        int64_t thinning = layout == IN_PLACE ? 1 : thinning_of(c, axis);
        x = ptoc_build_window(b, x, axis, c->w->type->shape[axis], c->strides[axis] / thinning,
                              max64(c->dilations[axis] / thinning, 1));
        /* The count is the result's, though its formula may differ. */
        ptoc_result(x->op)->type = ptoc_with_length(x->type, axis, c->result->shape[axis]);
    }
    return x;
}
