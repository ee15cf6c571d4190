/* Tensors that are written in parts. An update copies its base, so a chain of them costs far more than one `concat`. */
#include "passes/analysis/graph_query.h"
#include "passes/graph/simplify/rules.h"

enum { MAX_LOOKBACK = 256 }; /* it keeps the search linear */

static const ptoc_extent *end_of(const ptoc_op *op, const ptoc_type *window, int axis)
{
    int64_t step = op->steps ? op->steps[axis] : 1;
    return ptoc_add(op->starts[axis], ptoc_add_int(ptoc_mul_int(window->shape[axis], step), 1 - step));
}

typedef enum { OVERLAPS, IS_INSIDE, IS_APART } relation;

static relation relation_to(const ptoc_op *slice, const ptoc_op *update)
{
    const ptoc_type *read = ptoc_result(slice)->type, *written = ptoc_operand(update, 1)->type;
    relation found = update->steps ? OVERLAPS : IS_INSIDE;
    for (int axis = 0; axis < read->rank; axis++) {
        const ptoc_extent *read_end = end_of(slice, read, axis), *written_end = end_of(update, written, axis);
        if (ptoc_always_le(read_end, update->starts[axis]) || ptoc_always_le(written_end, slice->starts[axis]))
            return IS_APART;
        if (!ptoc_always_le(update->starts[axis], slice->starts[axis]) || !ptoc_always_le(read_end, written_end))
            found = OVERLAPS;
    }
    return found;
}

static bool is_written_to(const ptoc_value *value)
{
    ptoc_foreach_use (use, value)
        if (use->user->kind == PTOC_OP_RESHAPE ? is_written_to(ptoc_result(use->user))
                                               : ptoc_is_write(use->user) && use == use->user->operands)
            return true;
    return false;
}

static bool is_made_in_place(const ptoc_op *update)
{
    const ptoc_op *op = update;
    for (int i = 0; i < MAX_LOOKBACK && (ptoc_is_write(op) || op->kind == PTOC_OP_SEAM); i++)
        op = ptoc_operand(op, 0)->op;
    return update->block->owner || (op->kind == PTOC_OP_INPUT && op->tensor->role == PTOC_INOUT);
}

/* Whether the update puts back a part of its base, of which only some rows were written. */
static bool puts_back(const ptoc_op *update)
{
    const ptoc_value *piece = ptoc_operand(update, 1);
    while (ptoc_defined_by(piece, PTOC_OP_RESHAPE))
        piece = ptoc_operand(piece->op, 0);
    return ptoc_defined_by(piece, PTOC_OP_SCATTER) != NULL;
}

/* In a loop or an inout an update is made in place, and reading its base afterwards would keep the old contents alive.
 */
ptoc_value *ptoc_fold_slice_of_update(ptoc_builder *b, const ptoc_op *slice)
{
    const ptoc_type *type = ptoc_result(slice)->type;
    ptoc_value *source = ptoc_operand(slice, 0);
    for (int i = 0; i < MAX_LOOKBACK && ptoc_defined_by(source, PTOC_OP_UPDATE); i++) {
        const ptoc_op *update = source->op;
        relation found = relation_to(slice, update);
        if (found == IS_INSIDE && !is_written_to(ptoc_result(slice))) {
            const ptoc_extent *starts[PTOC_MAX_RANK];
            for (int axis = 0; axis < type->rank; axis++)
                starts[axis] = ptoc_sub(slice->starts[axis], update->starts[axis]);
            return ptoc_build_slice(b, ptoc_operand(update, 1), starts, type->shape, slice->steps);
        }
        if (found != IS_APART || is_made_in_place(update) || is_written_to(ptoc_result(slice)))
            break;
        source = ptoc_operand(update, 0);
    }
    return source == ptoc_operand(slice, 0) ? NULL
                                            : ptoc_build_slice(b, source, slice->starts, type->shape, slice->steps);
}

/* The one axis along which the update writes less than all; else -1. */
static int partial_axis(const ptoc_op *update)
{
    const ptoc_type *whole = ptoc_result(update)->type, *piece = ptoc_operand(update, 1)->type;
    int found = -1;
    for (int axis = 0; !update->steps && axis < whole->rank; axis++) {
        if (piece->shape[axis] == whole->shape[axis])
            continue;
        if (found >= 0)
            return -1;
        found = axis;
    }
    return found;
}

static bool is_collected(const ptoc_value *value)
{
    for (int i = 0; i < MAX_LOOKBACK && ptoc_defined_by(value, PTOC_OP_UPDATE); i++)
        value = ptoc_operand(value->op, 0);
    return value->is_carried || ptoc_defined_by(value, PTOC_OP_LOOP);
}

/* Updates that fill a tensor from its start to its end are a `concat`. Those of what a loop carries stay, since they
 * are made in place, and without them it would be a state that each iteration copies. */
ptoc_value *ptoc_fold_updates(ptoc_builder *b, const ptoc_op *last)
{
    const ptoc_type *type = ptoc_result(last)->type;
    if (last->block->owner && is_collected(ptoc_result(last)))
        return NULL;
    if (ptoc_operand(last, 1)->type == type)
        return ptoc_operand(last, 1);
    int axis = partial_axis(last), count = 0;
    const ptoc_extent *unwritten = axis < 0 ? NULL : type->shape[axis], *written = ptoc_int(b->module->context, 0);
    for (const ptoc_op *op = last; !unwritten || !ptoc_equals_int(unwritten, 0); count++) {
        if (!unwritten || !op || op->block != last->block || partial_axis(op) != axis || puts_back(op) ||
            end_of(op, ptoc_operand(op, 1)->type, axis) != unwritten || count == MAX_LOOKBACK)
            return NULL;
        /* An inout that is read between its updates, such as the states of all layers, would be copied for each. */
        if (!last->block->owner && op != last && !ptoc_has_one_use(ptoc_result(op)) && is_made_in_place(op))
            return NULL;
        unwritten = op->starts[axis];
        written = ptoc_add(written, ptoc_operand(op, 1)->type->shape[axis]);
        op = ptoc_defined_by(ptoc_operand(op, 0), PTOC_OP_UPDATE);
    }
    if (written != type->shape[axis])
        return NULL;
    ptoc_value **pieces = ptoc_new_array(b->module->scratch, ptoc_value *, count);
    const ptoc_op *op = last;
    for (int i = count - 1; i >= 0; i--, op = ptoc_operand(op, 0)->op)
        pieces[i] = ptoc_operand(op, 1);
    return ptoc_build_concat(b, count, pieces, axis);
}
