/* The rules of windows and convolutions. */
#include "passes/graph/differentiate/sweep.h"

enum { MOST_TAPS = 64, LONGEST_STEP = 64 };

static ptoc_value *with_length(ptoc_builder *b, ptoc_value *x, int axis, extent length)
{
    extent zero = ptoc_int(b->module->context, 0), missing = ptoc_max_int(ptoc_sub(length, x->type->shape[axis]), 0);
    return part_along(b, padded_along(b, x, axis, zero, missing), axis, zero, length);
}

/* The elements that lie a step apart form a phase, and each tap is added to one of those, a few places further on. */
static ptoc_value *overlapped(ptoc_builder *b, ptoc_value *g, int axis, int64_t step, int64_t dilation)
{
    ptoc_context *context = b->module->context;
    int last = g->type->rank - 1;
    int64_t taps = g->type->shape[last]->max, reach = (taps - 1) * dilation / step;
    ptoc_value *phases[LONGEST_STEP] = {0};
    for (int64_t tap = 0; tap < taps; tap++) {
        int64_t phase = tap * dilation % step, shift = tap * dilation / step;
        ptoc_value *shifted = padded_along(b, part_along(b, g, last, ptoc_int(context, tap), ptoc_int(context, 1)),
                                           axis, ptoc_int(context, shift), ptoc_int(context, reach - shift));
        phases[phase] = phases[phase] ? BINARY(ADD, phases[phase], shifted) : shifted;
    }
    const ptoc_type *of_phase = ptoc_with_length(ptoc_with_length(g->type, last, ptoc_int(context, 1)), axis,
                                                 ptoc_add_int(g->type->shape[axis], reach));
    for (int phase = 0; phase < step; phase++)
        phases[phase] = phases[phase] ? phases[phase] : zero_adjoint(b, of_phase);
    return step > 1 ? ptoc_build_concat(b, (int)step, phases, last) : phases[0];
}

static ptoc_value *scattered(ptoc_builder *b, ptoc_value *g, int axis, int64_t step, int64_t dilation, extent length)
{
    ptoc_context *context = b->module->context;
    int last = g->type->rank - 1;
    const ptoc_type *of_ids =
        ptoc_tensor_type(context, PTOC_I32, 2, (extent[]){g->type->shape[axis], g->type->shape[last]});
    ptoc_value *ids = BINARY(ADD, SCALAR(MUL, ptoc_build_iota(b, of_ids, 0), (double)step),
                             SCALAR(MUL, ptoc_build_iota(b, of_ids, 1), (double)dilation));
    ptoc_value *rows = ptoc_build_move_axis(b, ptoc_build_merge_axes(b, g, axis, last), last - 1, 0);
    ptoc_value *zeros = zero_adjoint(b, ptoc_with_length(rows->type, 0, length));
    return ptoc_build_move_axis(
        b, build_scatter(b, zeros, ptoc_build_reshape(b, ids, 1, rows->type->shape), rows, true), 0, axis);
}

/* Adds up the windows along `axis`, whose taps are the last axis, to an axis of this length. */
static ptoc_value *folded(ptoc_builder *b, ptoc_value *g, int axis, int64_t step, int64_t dilation, extent length)
{
    int last = g->type->rank - 1;
    extent taps = g->type->shape[last];
    if (!ptoc_equals_int(taps, step) || dilation != 1) {
        if (!ptoc_is_constant(taps) || taps->min < 1 || taps->min > MOST_TAPS || step > LONGEST_STEP)
            return scattered(b, g, axis, step, dilation, length);
        g = overlapped(b, g, axis, step, dilation);
    }
    return with_length(b, ptoc_build_merge_axes(b, ptoc_build_move_axis(b, g, last, axis + 1), axis, axis + 1), axis,
                       length);
}

void through_window(sweep *s, ptoc_op *op, ptoc_value *g)
{
    const ptoc_value *x = ptoc_operand(op, 0);
    add_adjoint(s, x,
                folded(s->b, g, op->axis, op->steps[op->axis], op->steps[x->type->rank], x->type->shape[op->axis]));
}

/* The sizes of a convolution. Channels and filters are those of one group. */
typedef struct {
    int rank;
    extent batch, groups, channels, filters, taps, positions;
} convolution;

static convolution sizes_of(ptoc_context *context, const ptoc_op *op)
{
    const ptoc_type *w = ptoc_operand(op, 1)->type, *y = ptoc_result(op)->type;
    return (convolution){y->rank,
                         y->shape[0],
                         op->extent,
                         w->shape[1],
                         ptoc_exact_div(w->shape[0], op->extent),
                         ptoc_element_count(context, ptoc_tensor_type(context, w->dtype, w->rank - 2, w->shape + 2)),
                         ptoc_element_count(context, ptoc_tensor_type(context, y->dtype, y->rank - 2, y->shape + 2))};
}

/* With strides of 1 it is a convolution again, by the weights turned round. */
static ptoc_value *by_turned_weights(ptoc_builder *b, const ptoc_op *op, convolution c, ptoc_value *w, ptoc_value *g)
{
    ptoc_type turned = *w->type;
    turned.shape[0] = ptoc_mul(c.groups, c.channels);
    turned.shape[1] = c.filters;
    ptoc_value *tap = ptoc_build_iota(b, ptoc_tensor_type(b->module->context, PTOC_I32, 1, &c.taps), 0);
    w = ptoc_build_reshape(b, w, 4, (extent[]){c.groups, c.filters, c.channels, c.taps});
    w = ptoc_build_permute(b, w, (int[]){3, 0, 2, 1});
    w = build_take(b, w, BINARY(SUB, ptoc_build_extent(b, tap->type, ptoc_add_int(c.taps, -1)), tap));
    w = ptoc_build_reshape(b, ptoc_build_move_axis(b, w, 0, 3), c.rank, turned.shape);
    for (int axis = c.rank - 1; axis >= 2; axis--) {
        extent reach = ptoc_mul_int(ptoc_add_int(turned.shape[axis], -1), op->dilations[axis]);
        g = padded_along(b, g, axis, reach, reach);
    }
    g = ptoc_build_convolution(b, g, w, op->steps + 2, op->dilations + 2, c.groups);
    for (int axis = 2; axis < c.rank; axis++)
        g = with_length(b, g, axis, ptoc_operand(op, 0)->type->shape[axis]);
    return g;
}

/* With longer strides that would mostly multiply zeros. So each tap's share is made apart, and they are added up. */
static ptoc_value *by_taps(ptoc_builder *b, const ptoc_op *op, convolution c, ptoc_value *w, ptoc_value *g)
{
    const ptoc_type *x = ptoc_operand(op, 0)->type;
    extent depth = ptoc_mul(c.channels, c.taps), shape[PTOC_MAX_RANK] = {c.batch, x->shape[1]};
    int spatial = c.rank - 2, order[PTOC_MAX_RANK] = {0, 1};
    for (int i = 0; i < spatial; i++) {
        shape[2 + i] = w->type->shape[2 + i];
        shape[c.rank + i] = g->type->shape[2 + i];
        order[2 + i] = c.rank + i;
        order[c.rank + i] = c.rank - 1 - i;
    }
    w = ptoc_build_reshape(b, w, 4, (extent[]){ptoc_int(b->module->context, 1), c.groups, c.filters, depth});
    w = ptoc_build_expand(b, ptoc_build_move_axis(b, w, 3, 2), (extent[]){c.batch, c.groups, depth, c.filters});
    g = ptoc_build_matmul(b, w, ptoc_build_reshape(b, g, 4, (extent[]){c.batch, c.groups, c.filters, c.positions}));
    g = ptoc_build_permute(b, ptoc_build_reshape(b, g, c.rank + spatial, shape), order);
    for (int axis = 2; axis < c.rank; axis++)
        g = folded(b, g, axis, op->steps[axis], op->dilations[axis], x->shape[axis]);
    return g;
}

static ptoc_value *share_of_weights(ptoc_builder *b, const ptoc_op *op, convolution c, ptoc_value *x, ptoc_value *g)
{
    const ptoc_type *w = ptoc_operand(op, 1)->type;
    for (int axis = 2; axis < c.rank; axis++)
        x = ptoc_build_window(b, x, axis, w->shape[axis], op->steps[axis], op->dilations[axis]);
    x = ptoc_build_reshape(b, x, 5, (extent[]){c.batch, c.groups, c.channels, c.positions, c.taps});
    x = ptoc_build_merge_axes(b, ptoc_build_move_axis(b, x, 4, 3), 2, 3);
    g = ptoc_build_reshape(b, g, 4, (extent[]){c.batch, c.groups, c.filters, c.positions});
    ptoc_value *by_image = ptoc_build_matmul(b, g, ptoc_build_move_axis(b, x, 3, 2));
    return ptoc_build_reshape_as(b, ptoc_build_reduce(b, PTOC_OP_SUM, by_image, 1), w);
}

void through_convolution(sweep *s, ptoc_op *op, ptoc_value *g)
{
    ptoc_builder *b = s->b;
    convolution c = sizes_of(b->module->context, op);
    ptoc_value *x = ptoc_operand(op, 0), *w = ptoc_operand(op, 1);
    bool is_strided = false;
    for (int axis = 2; axis < c.rank; axis++)
        is_strided |= op->steps[axis] > 1;
    add_adjoint(s, x,
                (is_strided ? by_taps : by_turned_weights)(b, op, c, ptoc_build_promote(b, w, g->type->dtype), g));
    add_adjoint(s, w, share_of_weights(b, op, c, ptoc_build_promote(b, x, g->type->dtype), g));
}
