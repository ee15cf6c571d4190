#include "ir/loop/joining.h"

#include "ir/expr/sizes.h"

static bool is_plain(const matrix *m)
{
    return !m->pages && !m->later_count && !m->block_stride && !has_scales(m);
}

static ptoc_axes axes_that_move(const matmul *p, const matrix *shared)
{
    return ptoc_axes_of(&p->batch, shared->first.offset) | ptoc_axes_of(&p->batch, p->left.columns) |
           (p->bias.buffer ? ptoc_axes_of(&p->batch, p->bias.offset) : 0);
}

static bool is_evenly_along(const ptoc_space *in, int axis, extent offset, extent stride)
{
    extent position = ptoc_of(offset->context, in->symbols[axis]);
    return offset == ptoc_add(without_axes(in, offset, ptoc_axis_bit(axis)), ptoc_mul(stride, position));
}

extent run_length(const joining *j, const matrix *m, bool is_result)
{
    const ptoc_space *in = &j->items;
    const ptoc_tensor *tensor = m->first.buffer->tensor;
    extent one = ptoc_int(j->width->context, 1), run = one;
    /* A run takes what lies between its items too. Of an image that is only more of its rows, or their padding. */
    if (j->spacing != j->width && (is_result || !has_segments(m) || tensor->strides))
        return one;
    extent apart = ptoc_mul(j->spacing, j->along_rows ? m->row_stride : m->column_stride);
    for (int axis = in->count - 1; axis >= 0; axis--) {
        extent stride = ptoc_stride_along(in, m->first.offset, axis), wanted = ptoc_mul(apart, run);
        ptoc_verdict continues = ptoc_decide((ptoc_condition){stride, PTOC_IS_EQUAL, wanted});
        if (ptoc_axes_of(in, stride) || !is_evenly_along(in, axis, m->first.offset, stride) || continues == PTOC_NEVER)
            break;
        if (continues == PTOC_SOMETIMES) {
            extent distance = ptoc_max(ptoc_sub(stride, wanted), ptoc_sub(wanted, stride));
            extent is_equal = ptoc_one_if_positive(ptoc_sub(one, distance));
            return ptoc_mul(run, ptoc_max_int(ptoc_mul(in->lengths[axis], is_equal), 1));
        }
        run = ptoc_mul(run, in->lengths[axis]);
    }
    return run;
}

bool is_one_run(const joining *j, const matrix *m, bool is_result)
{
    return j->spacing == j->width && run_length(j, m, is_result) == size_of(j->width->context, &j->items, ~0U);
}

joining join_batch(const matmul *p)
{
    joining j = {*p};
    int first = p->batch.count;
    if (!first || !is_plain(&p->left) || !is_plain(&p->right))
        return j;
    j.along_rows = has_axis(axes_that_move(p, &p->left), first - 1);
    j.width = j.along_rows ? p->result.rows : p->result.columns;
    ptoc_axes moving = axes_that_move(p, j.along_rows ? &p->right : &p->left);
    if (j.width->max < 2 || (p->bias.buffer && !j.along_rows))
        return j;
    while (first && !has_axis(moving, first - 1))
        first--;
    for (int axis = first; axis < p->batch.count; axis++) {
        j.items.symbols[j.items.count] = p->batch.symbols[axis];
        j.items.lengths[j.items.count++] = p->batch.lengths[axis];
    }
    if (!j.items.count)
        return j;
    extent count = size_of(j.width->context, &j.items, ~0U);
    j.whole.batch.count = first;
    j.spacing = j.width;
    /* Rows can start anywhere in L1, but not in L0C. */
    if (!j.along_rows || !is_row_major(&p->left) || !is_one_run(&j, &p->result, true))
        j.spacing = ptoc_round_up(j.width, cube_alignment(p->dtype));
    extent *of_result = j.along_rows ? &j.whole.result.rows : &j.whole.result.columns;
    *of_result = *(j.along_rows ? &j.whole.left.rows : &j.whole.right.columns) = ptoc_mul(count, j.spacing);
    return j;
}

joining joining_of(const matmul *p, const ptoc_blocking *b)
{
    return b->joins ? join_batch(p) : (joining){*p};
}
