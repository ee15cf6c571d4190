/* The prelude pools one axis after another, which spares gathers. With the channels last there are none to spare, and
 * one reduction over all taps stores nothing in between. */
#include "passes/graph/expand_convolutions/convolutions.h"

enum { MOST_TAPS = 27 };

/* The same windows, of a value that has the concatenation's constants around it. */
static ptoc_value *with_border(ptoc_builder *b, ptoc_value *x, int rank, const ptoc_op *concat,
                               const ptoc_value *inside)
{
    if (x->type->rank > rank) {
        ptoc_value *operand = with_border(b, ptoc_operand(x->op, 0), rank, concat, inside);
        const ptoc_type *type = ptoc_with_length(x->type, concat->axis, operand->type->shape[concat->axis]);
        return ptoc_result(ptoc_build_like(b, x->op, &operand, &type));
    }
    ptoc_value **pieces = ptoc_new_array(b->module->scratch, ptoc_value *, concat->operand_count);
    for (int i = 0; i < concat->operand_count; i++) {
        const ptoc_value *piece = ptoc_operand(concat, i);
        const ptoc_type *type = ptoc_with_length(x->type, concat->axis, piece->type->shape[concat->axis]);
        pieces[i] = piece == inside ? x : ptoc_build_constant(b, type, piece->op->constant);
    }
    return ptoc_build_concat(b, concat->operand_count, pieces, concat->axis);
}

/* The one piece that is no constant, or NULL. A sum over more taps would count any other constant than 0 more often. */
static ptoc_value *inside_of(const ptoc_op *concat, ptoc_op_kind kind)
{
    ptoc_value *inside = NULL;
    for (int i = 0; i < concat->operand_count; i++) {
        ptoc_value *piece = ptoc_operand(concat, i);
        if (ptoc_defined_by(piece, PTOC_OP_CONSTANT) && (kind != PTOC_OP_SUM || piece->op->constant == 0))
            continue;
        if (inside)
            return NULL;
        inside = piece;
    }
    return inside;
}

/* The windows whose taps the value reduces, if they leave this axis alone and have few taps. Else NULL. */
static ptoc_value *windows_reduced_in(const ptoc_value *value, ptoc_op_kind kind, int axis, int64_t taps)
{
    const ptoc_type *type = value->type;
    while (ptoc_defined_by(value, PTOC_OP_RESHAPE))
        value = ptoc_operand(value->op, 0);
    const ptoc_op *reduction = ptoc_defined_by(value, kind);
    int rank = value->type->rank;
    if (!reduction || rank >= PTOC_MAX_RANK || rank <= type->rank ||
        reduction->axes != (1U << rank) - (1U << type->rank) ||
        !ptoc_same_items((const void *)type->shape, (const void *)value->type->shape, type->rank, sizeof *type->shape))
        return NULL;
    for (const ptoc_value *x = ptoc_operand(reduction, 0); x->type->rank > type->rank; x = ptoc_operand(x->op, 0)) {
        const ptoc_op *window = ptoc_defined_by(x, PTOC_OP_WINDOW);
        int64_t size = x->type->shape[x->type->rank - 1]->max;
        if (!window || window->axis == axis || window->axis >= type->rank || size > MOST_TAPS / taps || size < 1)
            return NULL;
        taps *= size;
    }
    return ptoc_operand(reduction, 0);
}

ptoc_value *ptoc_reduce_windows(ptoc_builder *b, ptoc_op_kind kind, ptoc_value *x, unsigned axes)
{
    const ptoc_op *permute = ptoc_defined_by(x, PTOC_OP_PERMUTE);
    const ptoc_op *window = permute ? ptoc_defined_by(ptoc_operand(permute, 0), PTOC_OP_WINDOW) : NULL;
    int rank = x->type->rank - 1;
    bool reduces_taps =
        window && kind != PTOC_OP_ARGMAX && axes == 1U << (rank - 1) && permute->order[rank - 1] == rank;
    for (int axis = 0; reduces_taps && axis < rank - 1; axis++)
        reduces_taps = permute->order[axis] == axis;
    if (!reduces_taps)
        return ptoc_build_reduce(b, kind, x, axes);

    const ptoc_type *outer = ptoc_result(window)->type;
    const ptoc_op *concat = ptoc_defined_by(ptoc_operand(window, 0), PTOC_OP_CONCAT);
    ptoc_value *inside = !concat                        ? ptoc_operand(window, 0)
                         : concat->axis == window->axis ? inside_of(concat, kind)
                                                        : NULL;
    ptoc_value *windows = inside && outer->shape[rank]->max > 0
                              ? windows_reduced_in(inside, kind, window->axis, outer->shape[rank]->max)
                              : NULL;
    if (windows) {
        windows = concat ? with_border(b, windows, rank, concat, inside) : windows;
        windows = ptoc_build_window(b, windows, window->axis, outer->shape[rank], window->steps[window->axis],
                                    window->steps[rank]);
        windows->type = ptoc_with_length(windows->type, window->axis, outer->shape[window->axis]);
    }
    windows = windows ? windows : ptoc_result(window);
    ptoc_value *reduced = ptoc_build_reduce(b, kind, windows, (1U << windows->type->rank) - (1U << rank));
    return ptoc_build_reshape_as(b, reduced, ptoc_with_length(x->type, rank - 1, ptoc_int(b->module->context, 1)));
}
