/* Recognises an element that is a small float times a power of two.
 *
 * bf16 and f32 hold both factors and their product exactly, short of the ends of their range. So casts between those
 * two change nothing, wherever they stand. */
#include "passes/loop/bufferize/bufferize.h"

#include <string.h>

static bool has_range_of_f32(const ptoc_value *value)
{
    return value->type->dtype == PTOC_F32 || value->type->dtype == PTOC_BF16;
}

/* Goes up through views and casts, until the value has another type or is computed otherwise. */
static bool pass_views_and_casts(index_mapper *in, indexed_value *at)
{
    for (const ptoc_op *op; has_range_of_f32(at->value) && (op = ptoc_defining_op(at->value));
         at->value = ptoc_operand(op, 0)) {
        if (op->kind == PTOC_OP_CAST || op->kind == PTOC_OP_PROMOTE)
            continue;
        if (ptoc_class_of(op) != PTOC_CLASS_VIEW)
            break;
        extent index[PTOC_MAX_RANK] = {0};
        if (!index_through_view(in, op, at->index, index))
            return false;
        memcpy((void *)at->index, (const void *)index, sizeof index);
    }
    return true;
}

bool is_scaled_code(index_mapper *in, indexed_value element, indexed_value *code, indexed_value *scale)
{
    if (!pass_views_and_casts(in, &element) || !has_range_of_f32(element.value) ||
        !ptoc_defined_by(element.value, PTOC_OP_MUL))
        return false;
    for (int side = 0; side < 2; side++) {
        *code = *scale = element;
        code->value = ptoc_operand(element.value->op, side);
        scale->value = ptoc_operand(element.value->op, 1 - side);
        if (pass_views_and_casts(in, code) && pass_views_and_casts(in, scale) &&
            ptoc_supports_type(PTOC_ARCH_A5, PTOC_TMATMUL_MX, code->value->type->dtype) &&
            scale->value->type->dtype == PTOC_E8M0)
            return true;
    }
    return false;
}
