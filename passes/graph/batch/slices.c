/* The slices at which the members of a family differ, as one view of their source. */
#include "passes/graph/axes.h"
#include "passes/graph/batch/join.h"

typedef const ptoc_extent *extent;

/* Member k starts at `first + k // repeats * stride`. */
typedef struct {
    int axis;
    extent first, stride;
    int64_t repeats;
} progression;

/* The one axis along which the slices start at different places; else -1. */
static int moving_axis(const ptoc_joiner *j, ptoc_family slices)
{
    const ptoc_op *first = slices[0]->op;
    int found = -1;
    for (int axis = 0; axis < slices[0]->type->rank; axis++) {
        bool moves = j->loop && ptoc_mentions(first->starts[axis], j->loop->symbol);
        for (int k = 1; k < j->width; k++) {
            moves |= slices[k]->op->starts[axis] != first->starts[axis];
            if (slices[k]->op->steps[axis] != first->steps[axis])
                return -1;
        }
        if (moves && (found >= 0 || first->steps[axis] != 1))
            return -1;
        found = moves ? axis : found;
    }
    return found;
}

/* The divisor of a quotient of the loop's variable in the extent, as in `h // 4`; else 1. */
static int64_t divisor_in(const ptoc_joiner *j, extent start)
{
    for (const ptoc_term *term = start->terms; term < start->terms + start->term_count; term++)
        for (int i = 0; i < term->factor_count; i++) {
            const ptoc_atom *atom = term->factors[i];
            if (atom->kind == PTOC_ATOM_DIV && ptoc_as_symbol(atom->left) == j->loop->symbol &&
                ptoc_is_constant(atom->right))
                return atom->right->min;
        }
    return 1;
}

static bool progress_in_loop(const ptoc_joiner *j, extent start, progression *p)
{
    ptoc_context *context = start->context;
    const ptoc_symbol *variable = j->loop->symbol;
    p->first = ptoc_first_of(j, start);
    p->repeats = divisor_in(j, start);
    if (p->repeats == 1) {
        p->stride = ptoc_stride_of(j, start);
        return p->stride != NULL;
    }
    p->stride = ptoc_sub(ptoc_substitute(start, variable, ptoc_int(context, p->repeats)), p->first);
    return ptoc_equals_int(j->loop->extent, 0) &&
           start == ptoc_add(p->first, ptoc_mul(ptoc_div_int(ptoc_of(context, variable), p->repeats), p->stride));
}

static bool progress_in_list(const ptoc_joiner *j, ptoc_family slices, progression *p)
{
    p->first = slices[0]->op->starts[p->axis];
    p->repeats = 1;
    while (slices[p->repeats]->op->starts[p->axis] == p->first)
        p->repeats++;
    p->stride = ptoc_sub(slices[p->repeats]->op->starts[p->axis], p->first);
    for (int k = 0; k < j->width; k++)
        if (slices[k]->op->starts[p->axis] != ptoc_add(p->first, ptoc_mul_int(p->stride, k / p->repeats)))
            return false;
    return true;
}

/* The first slice, but for this part of one axis. */
static ptoc_value *widened(ptoc_builder *b, const ptoc_op *slice, ptoc_value *source, int axis, extent start,
                           extent length)
{
    const ptoc_type *type = ptoc_with_length(ptoc_result(slice)->type, axis, length);
    extent starts[PTOC_MAX_RANK];
    for (int i = 0; i < type->rank; i++)
        starts[i] = i == axis ? start : slice->starts[i];
    return ptoc_build_slice(b, source, starts, type->shape, slice->steps);
}

static ptoc_value *join_adjacent(const ptoc_joiner *j, ptoc_builder *b, ptoc_family slices, ptoc_value *source,
                                 int axis)
{
    const ptoc_op *slice = slices[0]->op;
    extent start = slice->starts[axis], length = slices[0]->type->shape[axis];
    if (j->loop)
        return ptoc_stride_of(j, start) == length
                   ? widened(b, slice, source, axis, ptoc_first_of(j, start), ptoc_mul(length, j->count))
                   : NULL;
    for (int k = 1; k < j->width; k++) {
        if (slices[k]->op->starts[axis] != ptoc_add(start, length))
            return NULL;
        length = ptoc_add(length, slices[k]->type->shape[axis]);
    }
    return widened(b, slice, source, axis, start, length);
}

/* The axis is cut into periods, and each slice is the same part of one. */
static ptoc_value *stack_periods(ptoc_builder *b, const ptoc_op *slice, ptoc_value *source, progression p, extent count)
{
    const ptoc_type *type = ptoc_result(slice)->type;
    extent length = type->shape[p.axis], zero = ptoc_int(b->module->context, 0);
    if (p.stride == length)
        return ptoc_build_split_axis(b, widened(b, slice, source, p.axis, p.first, ptoc_mul(count, length)), p.axis,
                                     count, length);
    if (p.stride->min < 1)
        return NULL;
    extent offset = ptoc_mod(p.first, p.stride), start = ptoc_sub(p.first, offset), span = ptoc_mul(count, p.stride);
    if (!ptoc_always_le(ptoc_add(offset, length), p.stride) ||
        !ptoc_always_le(ptoc_add(start, span), source->type->shape[p.axis]))
        return NULL;
    ptoc_value *periods =
        ptoc_build_split_axis(b, widened(b, slice, source, p.axis, start, span), p.axis, count, p.stride);
    extent starts[PTOC_MAX_RANK];
    for (int axis = 0; axis <= type->rank; axis++)
        starts[axis] = axis == p.axis + 1 ? offset : zero;
    return ptoc_build_slice(b, periods, starts, ptoc_with_new_axis(type, 0, count)->shape, NULL);
}

ptoc_value *ptoc_join_slices(const ptoc_joiner *j, ptoc_builder *b, ptoc_family slices, ptoc_value *source, int axis)
{
    const ptoc_op *slice = slices[0]->op;
    progression p = {.axis = moving_axis(j, slices)};
    if (p.axis < 0 || axis != PTOC_STACKED)
        return p.axis >= 0 && p.axis == axis ? join_adjacent(j, b, slices, source, axis) : NULL;
    if (!(j->loop ? progress_in_loop(j, slice->starts[p.axis], &p) : progress_in_list(j, slices, &p)) ||
        !ptoc_always_multiple(j->count, p.repeats))
        return NULL;
    ptoc_context *context = b->module->context;
    ptoc_value *distinct = stack_periods(b, slice, source, p, ptoc_div_int(j->count, p.repeats));
    if (!distinct || p.repeats == 1)
        return distinct;
    ptoc_value *single =
        ptoc_build_reshape_as(b, distinct, ptoc_with_new_axis(distinct->type, 1, ptoc_int(context, 1)));
    ptoc_value *repeated =
        ptoc_build_expand(b, single, ptoc_with_length(single->type, 1, ptoc_int(context, p.repeats))->shape);
    return ptoc_build_merge_axes(b, repeated, 0, 1);
}
