/* Finds the constant padding under a window. A load can fill that in itself, which spares a padded copy. */
#include "passes/analysis/access.h"
#include "passes/analysis/graph_query.h"
#include "passes/loop/bufferize/bufferize.h"

static bool is_read_in_short_steps(const ptoc_value *value)
{
    bool has_window = false;
    ptoc_foreach_use (use, value) {
        const ptoc_op *user = use->user;
        if (user->kind == PTOC_OP_WINDOW && user->steps[user->axis] > LONGEST_PICKED_STEP)
            return false;
        for (int axis = 0; user->kind == PTOC_OP_SLICE && axis < value->type->rank; axis++)
            if (user->steps[axis] > LONGEST_PICKED_STEP)
                return false;
        has_window |= user->kind == PTOC_OP_WINDOW || user->kind == PTOC_OP_COPY ||
                      ((ptoc_class_of(user) == PTOC_CLASS_VIEW || ptoc_only_widens(user)) &&
                       is_read_in_short_steps(ptoc_result(user)));
    }
    return has_window;
}

/* Adds the bound of the one piece that is no filler, and moves on to that. */
static bool enter_piece(const ptoc_op *concat, padded_element *found, int count)
{
    extent start = ptoc_int(found->index[0]->context, 0), first = NULL;
    ptoc_value *core = NULL;
    double fill = count ? found->fill : NAN;
    for (int i = 0; i < concat->operand_count; i++) {
        ptoc_value *piece = ptoc_operand(concat, i);
        const ptoc_op *filler = ptoc_defined_by(piece, PTOC_OP_CONSTANT);
        if (filler ? !can_fill_with(piece->type->dtype, filler->constant) || (!isnan(fill) && fill != filler->constant)
                   : core != NULL)
            return false;
        fill = filler ? filler->constant : fill;
        core = filler ? core : piece;
        first = filler ? first : start;
        start = ptoc_add(start, piece->type->shape[concat->axis]);
    }
    if (!core || isnan(fill))
        return false;
    found->index[concat->axis] = ptoc_sub(found->index[concat->axis], first);
    found->bounds[count] = (ptoc_bound){found->index[concat->axis], core->type->shape[concat->axis]};
    found->value = core;
    found->fill = fill;
    return true;
}

bool find_padded_element(const ptoc_op *concat, const extent *index, padded_element *found)
{
    *found = (padded_element){ptoc_result(concat)};
    memcpy((void *)found->index, (const void *)index, (size_t)found->value->type->rank * sizeof *index);
    int count = 0;
    unsigned padded = 0;
    while (count < PTOC_LOAD_BOUNDS && concat && !(padded >> concat->axis & 1) && enter_piece(concat, found, count)) {
        count++;
        padded |= 1U << concat->axis;
        concat = ptoc_defined_by(found->value, PTOC_OP_CONCAT);
    }
    return count && !concat;
}

bool is_padding_of_windows(const ptoc_op *concat)
{
    return is_read_in_short_steps(ptoc_result(concat));
}

bool is_copy_with_margins(const bufferizer *t, const ptoc_op *concat)
{
    const ptoc_type *type = ptoc_result(concat)->type;
    extent origin[PTOC_MAX_RANK];
    for (int axis = 0; axis < PTOC_MAX_RANK; axis++)
        origin[axis] = ptoc_int(t->context, 0);
    padded_element element;
    ptoc_view from;
    if (type->rank < 2 || !find_padded_element(concat, origin, &element))
        return false;
    const ptoc_value *core = ptoc_without_widening(element.value);
    extent margins = ptoc_sub(type->shape[type->rank - 1], core->type->shape[type->rank - 1]);
    return margins->min > 0 && margins->max * ptoc_dtype_bytes(type->dtype) < PTOC_BLOCK_BYTES &&
           !ptoc_may_be_zero(ptoc_element_count(t->context, core->type)) && stored_view_of(t, core, false, &from) &&
           can_load_with_bounds(t, core, &from) && ptoc_equals_int(from.strides[type->rank - 1], 1);
}

/* A load with bounds may read a few elements before a row, so those must be the tensor's own, and at rest. */
bool can_load_with_bounds(const bufferizer *t, const ptoc_value *value, const ptoc_view *at)
{
    const ptoc_tensor *tensor = at->buffer->tensor;
    bool is_plain = !ptoc_is_small_float(at->buffer->dtype) && !ptoc_is_packed(at->buffer->dtype), has_lines = false;
    for (int axis = 0; axis < value->type->rank; axis++) {
        is_plain &= !ptoc_equals_int(at->strides[axis], 0) || ptoc_equals_int(value->type->shape[axis], 1);
        has_lines |= ptoc_equals_int(at->strides[axis], 1);
    }
    if (!is_plain || !has_lines || version_of(t, at->buffer) || at->buffer->function)
        return false;
    return !tensor->strides && tensor->role != PTOC_INOUT;
}

/* A load with bounds takes several rows only if they lie further apart than a padded row is long. The channels of an
 * image with one axis do not, and with dynamic sizes it cannot be shown. */
static bool may_load_single_rows(const ptoc_op *concat)
{
    const ptoc_type *type = ptoc_result(concat)->type;
    return type->rank <= 3 || !ptoc_is_constant(type->shape[concat->axis]);
}

bool is_best_padded_by_loads(const ptoc_op *copy)
{
    const ptoc_value *value = ptoc_operand(copy, 0);
    const ptoc_op *op = NULL;
    bool is_padded = false, can_forward = true, is_slow = false;
    while ((op = ptoc_defining_op(value)) && (op->kind == PTOC_OP_CONCAT || ptoc_class_of(op) == PTOC_CLASS_VIEW ||
                                              op->kind == PTOC_OP_CAST || op->kind == PTOC_OP_PROMOTE)) {
        bool pads = op->kind == PTOC_OP_CONCAT;
        is_slow |= pads && can_forward && may_load_single_rows(op);
        is_padded |= pads;
        can_forward &= op->kind != PTOC_OP_RESHAPE && op->kind != PTOC_OP_SLICE && ptoc_has_one_use(value);
        value = ptoc_operand(op, pads && op->operand_count > 1 && ptoc_is_uniform(ptoc_operand(op, 0)));
    }
    /* A task that can store the inside itself does so. */
    bool is_in_memory = !op || ptoc_class_of(op) == PTOC_CLASS_SOURCE ||
                        (needs_own_task(op) ? !can_forward : ptoc_class_of(op) == PTOC_CLASS_STRUCTURE);
    return is_padded && !is_slow && is_in_memory;
}
