/* The subscripts of slices and updates. Where the language would clamp a range and so lose its length, the positions
 * are written as a tensor. */
#include "frontend/writer/phrases.h"
#include "ir/expr/sizes.h"

#include <limits.h>

static const pto_bounds *bounds_of(const pto_phrasebook *book, const ptoc_op *op, const ptoc_type *part, int axis)
{
    for (int i = book->bounds.count - 1; i >= 0; i--) {
        const pto_bounds *bounds = &book->bounds.items[i];
        if (bounds->start == op->starts[axis] && bounds->all == ptoc_operand(op, 0)->type->shape[axis] &&
            ptoc_ceil_div_int(bounds->length, op->steps ? op->steps[axis] : 1) == part->shape[axis])
            return bounds;
    }
    return NULL;
}

static const ptoc_extent *stop_of(const ptoc_op *op, const ptoc_type *part, int axis)
{
    int64_t step = op->steps ? op->steps[axis] : 1;
    return ptoc_add(op->starts[axis], ptoc_add_int(ptoc_mul_int(part->shape[axis], step), 1 - step));
}

static bool runs_to_end(const ptoc_op *op, const ptoc_type *part, int axis)
{
    const ptoc_extent *rest = ptoc_sub(ptoc_operand(op, 0)->type->shape[axis], op->starts[axis]);
    return ptoc_ceil_div_int(rest, op->steps ? op->steps[axis] : 1) == part->shape[axis];
}

/* Whether `start:stop` would be clamped, and so have another length than the op's. */
static bool would_be_clamped(const pto_phrasebook *book, const ptoc_op *op, const ptoc_type *part, int axis)
{
    const ptoc_extent *start = op->starts[axis], *all = ptoc_operand(op, 0)->type->shape[axis];
    const ptoc_extent *stop = runs_to_end(op, part, axis) ? all : stop_of(op, part, axis);
    if ((!ptoc_is_ragged(start) && !ptoc_is_ragged(stop) && !ptoc_is_ragged(all)) || bounds_of(book, op, part, axis))
        return false;
    return !ptoc_always_le(ptoc_int(book->context, 0), start) || !ptoc_always_le(start, stop) ||
           !ptoc_always_le(stop, all);
}

unsigned pto_axes_that_need_indices(const pto_phrasebook *book, const ptoc_op *op, const ptoc_type *part)
{
    unsigned axes = 0;
    for (int axis = 0; axis < part->rank; axis++)
        if (!ptoc_equals_int(part->shape[axis], 1) && would_be_clamped(book, op, part, axis))
            axes |= 1U << axis;
    return axes;
}

/* The positions as a tensor, with `later_axes` of length 1 after them. */
static const char *positions_text(pto_phrasebook *book, const ptoc_op *op, const ptoc_type *part, int axis,
                                  int later_axes)
{
    ptoc_text text = {.context = book->context};
    ptoc_print(&text, "%s + arange(%s)", pto_extent_text(book, op->starts[axis]),
               pto_extent_text(book, part->shape[axis]));
    for (int i = 0; i < later_axes; i++)
        ptoc_print(&text, "%sNone%s", i ? ", " : "[:, ", i + 1 == later_axes ? "]" : "");
    if (op->steps && op->steps[axis] > 1)
        ptoc_print(&text, " * %lld", (long long)op->steps[axis]);
    return text.data;
}

static const char *range_text(pto_phrasebook *book, const ptoc_op *op, const ptoc_type *part, int axis)
{
    const pto_bounds *bounds = bounds_of(book, op, part, axis);
    const ptoc_extent *start = bounds ? bounds->low : op->starts[axis];
    const ptoc_extent *stop = bounds ? bounds->high : stop_of(op, part, axis);
    bool to_end = bounds ? stop == bounds->all : runs_to_end(op, part, axis);
    int64_t step = op->steps ? op->steps[axis] : 1;
    return ptoc_format(book->context, "%s:%s%s", ptoc_equals_int(start, 0) ? "" : pto_extent_text(book, start),
                       to_end ? "" : pto_extent_text(book, stop),
                       step > 1 ? ptoc_format(book->context, ":%lld", (long long)step) : "");
}

const char *pto_slice_text(pto_phrasebook *book, const ptoc_op *op, const ptoc_type *part, unsigned dropped)
{
    const ptoc_type *whole = ptoc_operand(op, 0)->type;
    ptoc_text text = {.context = book->context};
    size_t needed = 0; /* whole axes at the end go without saying */
    /* Index tensors keep their axes in order only if they stand together. */
    unsigned indexed = pto_axes_that_need_indices(book, op, part);
    int last_indexed = indexed ? (int)sizeof indexed * CHAR_BIT - 1 - __builtin_clz(indexed) : -1;
    for (int axis = 0; indexed && axis < whole->rank; axis++)
        last_indexed = axis > last_indexed && would_be_clamped(book, op, part, axis) ? axis : last_indexed;
    for (int axis = 0; axis < whole->rank; axis++) {
        const char *separator = axis ? ", " : "";
        bool is_index = dropped >> axis & 1;
        if (axis <= last_indexed)
            ptoc_print(&text, "%s%s", separator, positions_text(book, op, part, axis, last_indexed - axis));
        else if (is_index || would_be_clamped(book, op, part, axis))
            ptoc_print(&text, "%s%s%s", separator, pto_extent_text(book, op->starts[axis]), is_index ? "" : ", None");
        else
            ptoc_print(&text, "%s%s", separator, range_text(book, op, part, axis));
        if (axis == 0 || axis <= last_indexed || is_index || part->shape[axis] != whole->shape[axis])
            needed = text.length;
    }
    return whole->rank ? ptoc_copy_string(book->context, text.data, needed) : "...";
}
