/* `x[index] = value`. Slices and integers become an `update`, and tensors a `scatter` into the part that those select.
 */
#include "frontend/pto/lowering.h"
#include "ir/graph/arithmetic.h"

static bool is_uniform(const ptoc_value *value)
{
    const ptoc_op *expand = ptoc_defined_by(value, PTOC_OP_EXPAND);
    if (!expand)
        return ptoc_defined_by(value, PTOC_OP_CONSTANT) || ptoc_defined_by(value, PTOC_OP_EXTENT);
    const ptoc_type *from = ptoc_operand(expand, 0)->type;
    return ptoc_element_count(value->type->shape[0]->context, from)->max <= 1;
}

static bool holds_all_of(ptoc_dtype wide, ptoc_dtype narrow)
{
    return !ptoc_is_float(wide) && !ptoc_is_float(narrow) && ptoc_integer_min(wide) <= ptoc_integer_min(narrow) &&
           ptoc_integer_max(wide) >= ptoc_integer_max(narrow);
}

/* A promise speaks only of indices that are in range, so it does not last through arithmetic. */
static bool never_repeats(const ptoc_value *ids, bool trusts_promise)
{
    const ptoc_op *op = ptoc_defining_op(ids);
    if (!ids->type->rank || ptoc_element_count(ids->type->shape[0]->context, ids->type)->max <= 1)
        return true;
    switch (op ? op->kind : PTOC_OP_LOOP) {
    case PTOC_OP_INPUT:
        return trusts_promise && op->tensor->is_unique;
    case PTOC_OP_IOTA:
        return ids->type->rank == 1 && ptoc_dtype_bytes(ids->type->dtype) > 1;
    case PTOC_OP_PROMOTE:
    case PTOC_OP_CAST:
        return holds_all_of(ids->type->dtype, ptoc_operand(op, 0)->type->dtype) &&
               never_repeats(ptoc_operand(op, 0), trusts_promise);
    case PTOC_OP_RESHAPE:
    case PTOC_OP_PERMUTE:
    case PTOC_OP_SLICE:
    case PTOC_OP_SEAM:
        return never_repeats(ptoc_operand(op, 0), trusts_promise);
    case PTOC_OP_ADD:
    case PTOC_OP_SUB:
        return ptoc_dtype_bytes(ids->type->dtype) > 1 &&
               (is_uniform(ptoc_operand(op, 0))
                    ? never_repeats(ptoc_operand(op, 1), false)
                    : is_uniform(ptoc_operand(op, 1)) && never_repeats(ptoc_operand(op, 0), false));
    default:
        return false;
    }
}

bool pto_is_unique(const ptoc_value *ids)
{
    return never_repeats(ids, true);
}

/* An index, and how many positions it can name. */
typedef struct {
    pto_item *ids;
    pto_size length;
} coordinate;

static bool is_filled_with(const ptoc_value *value, const ptoc_extent *size)
{
    const ptoc_op *op = ptoc_defining_op(value);
    return op && (op->kind == PTOC_OP_EXTENT
                      ? op->extent == size
                      : op->kind == PTOC_OP_CONSTANT && ptoc_is_constant(size) && op->constant == (double)size->min);
}

/* `slot // n, slot % n` on an axis of length n is `slot` on both axes together. */
static bool join_digits(pto_lowering *l, coordinate *high, coordinate low)
{
    const ptoc_op *quotient = ptoc_defined_by(high->ids->value, PTOC_OP_FLOOR_DIV);
    const ptoc_op *remainder = ptoc_defined_by(low.ids->value, PTOC_OP_MOD);
    if (!quotient || !remainder || ptoc_operand(quotient, 0) != ptoc_operand(remainder, 0) ||
        !is_filled_with(ptoc_operand(quotient, 1), low.length.extent) ||
        !is_filled_with(ptoc_operand(remainder, 1), low.length.extent))
        return false;
    pto_shape shape = pto_shape_of(low.ids);
    *high = (coordinate){pto_tensor(l, ptoc_operand(quotient, 0), &shape),
                         pto_size_operation(l, high->length, PTO_MULTIPLY, low.length)};
    return true;
}

/* The row-major position that several indices name together, or -1 where any is out of range. */
static pto_item *joint_position(pto_lowering *l, const coordinate *all, int count)
{
    pto_item *position = NULL, *is_inside = NULL, *skipped = pto_integer(l, pto_fixed(l, -1));
    pto_size positions = pto_fixed(l, 1);
    for (const coordinate *each = all; count > 1 && each < all + count; each++) {
        pto_item *length = pto_integer(l, each->length);
        pto_item *ids = pto_binary(l, pto_binary(l, each->ids, PTO_MAXIMUM, skipped), PTO_MINIMUM, length);
        ids = pto_convert(l, ids, PTOC_I32);
        pto_item *fits = pto_binary(l, pto_binary(l, ids, PTO_NOT_EQUAL, skipped), PTO_BIT_AND,
                                    pto_binary(l, ids, PTO_NOT_EQUAL, length));
        is_inside = is_inside ? pto_binary(l, is_inside, PTO_BIT_AND, fits) : fits;
        position = position ? pto_binary(l, pto_binary(l, position, PTO_MULTIPLY, length), PTO_ADD, ids) : ids;
        positions = pto_size_operation(l, positions, PTO_MULTIPLY, each->length);
    }
    pto_check_indexable(l, positions);
    return position ? pto_where(l, is_inside, position, skipped) : all->ids;
}

static pto_item *broadcast_piece(pto_lowering *l, pto_item *piece, ptoc_dtype dtype, const pto_shape *shape)
{
    while (piece->kind == PTO_ITEM_TENSOR && pto_rank(piece) > shape->rank &&
           ptoc_equals_int(piece->sizes[0].extent, 1))
        piece = pto_squeeze(l, piece, 0);
    return pto_materialize(l, piece, dtype, shape);
}

/* The piece, which has the shape that a read would give, as the source of a `scatter` along `first`. */
static pto_item *source_of(pto_lowering *l, pto_item *base, pto_item *const *ids, int first, pto_item *position,
                           pto_item *piece)
{
    pto_shape read = {0}, of_ids = pto_shape_of(position), source = pto_shape_of(base);
    int before = pto_axes_before_indices(pto_rank(base), ids);
    for (int axis = 0; axis < pto_rank(base); axis++) {
        if (ids[axis])
            source.sizes[axis] = axis == first ? pto_product(l, &of_ids, 0, of_ids.rank) : pto_fixed(l, 1);
        else
            pto_insert_axis(l, &read, read.rank, base->sizes[axis]);
    }
    for (int axis = 0; axis < of_ids.rank; axis++)
        pto_insert_axis(l, &read, before + axis, of_ids.sizes[axis]);
    piece = broadcast_piece(l, piece, pto_dtype_of(base), &read);
    if (of_ids.rank)
        piece = pto_move_axis(l, pto_merge_axes(l, piece, before, before + of_ids.rank - 1), before, first);
    return pto_reshape(l, piece, &source);
}

static pto_item *scattered(pto_lowering *l, pto_item *base, pto_item *const *ids, pto_item *piece)
{
    coordinate all[PTOC_MAX_RANK];
    unsigned axes = 0;
    int count = 0;
    for (int axis = 0; axis < pto_rank(base); axis++) {
        if (!ids[axis])
            continue;
        all[count] = (coordinate){pto_expect_indices(l, ids[axis], "an index"), base->sizes[axis]};
        count += !count || !join_digits(l, &all[count - 1], all[count]);
        axes |= 1U << axis;
    }
    pto_item *position = joint_position(l, all, count);
    const ptoc_extent *rows = ptoc_element_count(l->context, position->value->type);
    bool is_unique = false;
    for (int i = 0; i < count; i++)
        is_unique |=
            ptoc_element_count(l->context, all[i].ids->value->type) == rows && pto_is_unique(all[i].ids->value);

    int first = __builtin_ctz(axes);
    ptoc_value *operands[] = {base->value, ptoc_build_reshape(&l->builder, position->value, 1, &rows),
                              source_of(l, base, ids, first, position, piece)->value};
    ptoc_op *scatter = ptoc_build_op(&l->builder, PTOC_OP_SCATTER, 3, operands, 1, &base->value->type);
    scatter->axis = first;
    scatter->axes = axes & (axes - 1);
    scatter->is_unique = is_unique;
    pto_shape shape = pto_shape_of(base);
    return pto_tensor(l, ptoc_result(scatter), &shape);
}

pto_item *pto_update(pto_lowering *l, pto_item *base, const pto_node *subscript, pto_item *piece)
{
    const pto_selection *picked = pto_select(l, pto_expect_tensor(l, base, "what is indexed"), subscript);
    bool has_ids = false, has_steps = false;
    for (int axis = 0; axis < PTOC_MAX_RANK; axis++) {
        has_ids |= picked->ids[axis] != NULL;
        has_steps |= picked->steps[axis] > 1;
    }
    pto_shape shape = pto_shape_of(base);
    if (has_ids) {
        pto_item *window = pto_slice(l, base, picked->starts, &picked->window, picked->steps);
        piece = scattered(l, pto_reshape(l, window, &picked->result), picked->ids, piece);
        if (window == base)
            return pto_reshape(l, piece, &shape);
    }
    piece = pto_reshape(l, broadcast_piece(l, piece, pto_dtype_of(base), &picked->result), &picked->window);
    ptoc_value *updated = ptoc_build_update(&l->builder, base->value, piece->value, picked->starts);
    updated->op->steps = has_steps ? picked->steps : NULL;
    return pto_tensor(l, updated, &shape);
}
