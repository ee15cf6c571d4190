/* Where an axis of a region may be cut, so that its operands can be read as they lie. */
#include "ir/expr/sizes.h"
#include "passes/analysis/operand_axis.h"
#include "passes/schedule/fuse/region.h"

/* The reshape's axis is several of its operand's. Gives the length of all of those but the first, or 1. */
static int64_t inner_length(const ptoc_op *reshape, int axis)
{
    const ptoc_type *from = ptoc_operand(reshape, 0)->type, *to = ptoc_result(reshape)->type;
    const ptoc_extent *after = ptoc_int(to->shape[axis]->context, 1), *passed = after;
    for (int later = axis + 1; later < to->rank; later++)
        after = ptoc_mul(after, to->shape[later]);
    for (int next = from->rank - 1; next >= 0; passed = ptoc_mul(passed, from->shape[next--])) {
        const ptoc_extent *inner = ptoc_exact_div(passed, after);
        if (inner && ptoc_is_constant(inner) && ptoc_mul(inner, from->shape[next]) == to->shape[axis])
            return inner->min;
    }
    return 1;
}

static int64_t unit_along(const ptoc_value *value, int axis)
{
    const ptoc_op *op = ptoc_defining_op(value);
    if (op && op->kind == PTOC_OP_INPUT && axis == value->type->rank - 1)
        return op->tensor->is_nz ? ptoc_elements_per_block(value->type->dtype) : 1 + ptoc_is_packed(value->type->dtype);
    if (!op || ptoc_class_of(op) != PTOC_CLASS_VIEW)
        return 1;
    int before = op->kind == PTOC_OP_SLICE ? axis : ptoc_operand_axis(op, 0, axis);
    if (before >= 0)
        return unit_along(ptoc_operand(op, 0), before);
    /* One scale for each group of elements. */
    return op->kind == PTOC_OP_RESHAPE && ptoc_defined_by(ptoc_operand(op, 0), PTOC_OP_EXPAND) ? inner_length(op, axis)
                                                                                               : 1;
}

int64_t ptoc_unit_of_cuts(const region *r, int role, int64_t longest)
{
    int64_t unit = 1;
    ptoc_foreach (m, &r->members) {
        for (int i = 0; i < (*m)->op->operand_count; i++) {
            const ptoc_value *operand = ptoc_operand((*m)->op, i);
            int axis = ptoc_axis_with_role(ptoc_roles_in_operand(*m, i), role);
            int64_t own = axis == PTOC_NO_AXIS || ptoc_member_under(r, operand)
                              ? 1
                              : ptoc_gcd(unit_along(operand, axis), longest);
            unit = own > unit ? own : unit;
        }
    }
    return unit;
}
