/* Finds arithmetic that takes all the nibbles or bytes of some integers in their order, which is a bit view of them.
 * The fields lie along a new last axis, by a count for each or by a stack of one expression for each. */
#include "ir/expr/sizes.h"
#include "ir/graph/arithmetic.h"
#include "passes/analysis/operand_axis.h"
#include "passes/graph/expand_bits/bits.h"
#include "passes/graph/shorthand.h"

enum { DEEPEST = 8 };

/* `(source >> first) & (2 ** width - 1)` */
typedef struct {
    ptoc_value *source;
    int64_t first;
    int width;
} field;

static bool keeps_integer(const ptoc_op *op)
{
    if (op->kind != PTOC_OP_PROMOTE && op->kind != PTOC_OP_CAST)
        return false;
    ptoc_dtype from = ptoc_operand(op, 0)->type->dtype, to = ptoc_result(op)->type->dtype;
    return ptoc_is_integer(from) && ptoc_is_integer(to) && ptoc_dtype_bits(from) < ptoc_dtype_bits(to);
}

/* The value's element at `position` along its last axis, if that is a constant that no other axis changes. */
static bool constant_at(const ptoc_value *value, int64_t position, int depth, int64_t *found)
{
    const ptoc_op *op = ptoc_defining_op(value);
    int last = value->type->rank - 1;
    if (!op || depth > DEEPEST || !ptoc_is_integer(value->type->dtype))
        return false;
    if (op->kind == PTOC_OP_CONSTANT || op->kind == PTOC_OP_IOTA) {
        *found = op->kind == PTOC_OP_IOTA ? position : (int64_t)op->constant;
        return op->kind == PTOC_OP_CONSTANT || op->axis == last;
    }
    if (op->kind == PTOC_OP_EXPAND || op->kind == PTOC_OP_RESHAPE)
        return last >= 0 && ptoc_operand_axis(op, 0, last) == ptoc_operand(op, 0)->type->rank - 1 &&
               constant_at(ptoc_operand(op, 0), position, depth + 1, found);
    if (op->kind == PTOC_OP_CONCAT)
        return op->axis == last && ptoc_equals_int(value->type->shape[last], op->operand_count) &&
               ptoc_equals_int(ptoc_operand(op, (int)position)->type->shape[last], 1) &&
               constant_at(ptoc_operand(op, (int)position), 0, depth + 1, found);
    int64_t x = 0, y = 0;
    if (ptoc_class_of(op) != PTOC_CLASS_ELEMENTWISE || op->kind == PTOC_OP_SELECT ||
        !constant_at(ptoc_operand(op, 0), position, depth + 1, &x) ||
        !constant_at(ptoc_operand(op, op->operand_count - 1), position, depth + 1, &y))
        return false;
    *found = ptoc_wrap_integer(ptoc_compute_integer(op->kind, x, y), value->type->dtype);
    return true;
}

/* -1 unless the second operand is 2 ** n - `less` there. */
static int exponent_at(const ptoc_op *op, int64_t position, int less)
{
    int64_t number = 0;
    bool is_known = constant_at(ptoc_operand(op, 1), position, 0, &number) && number > 0 && number <= INT32_MAX;
    return is_known && __builtin_popcountll(number + less) == 1 ? __builtin_ctzll(number + less) : -1;
}

/* Past what keeps all of an integer's bits. */
static ptoc_value *same_bits(ptoc_value *x)
{
    while (!x->is_carried && keeps_integer(x->op))
        x = ptoc_operand(x->op, 0);
    return x;
}

static ptoc_value *same_low_bits(ptoc_value *x, int count)
{
    x = same_bits(x);
    bool wraps = ptoc_defined_by(x, PTOC_OP_CAST) && ptoc_is_integer(ptoc_operand(x->op, 0)->type->dtype) &&
                 ptoc_dtype_bits(x->type->dtype) >= count;
    return wraps ? same_low_bits(ptoc_operand(x->op, 0), count) : x;
}

static field field_at(ptoc_value *x, int64_t position)
{
    field f = {.source = same_bits(x)};
    const ptoc_op *op = ptoc_defining_op(f.source);
    if (op && (op->kind == PTOC_OP_BIT_AND || op->kind == PTOC_OP_MOD)) {
        f.width = exponent_at(op, position, op->kind == PTOC_OP_BIT_AND);
        f.source = same_low_bits(ptoc_operand(op, 0), f.width);
        op = ptoc_defining_op(f.source);
    }
    if (op && (op->kind == PTOC_OP_SHIFT_RIGHT || op->kind == PTOC_OP_FLOOR_DIV)) {
        f.first = op->kind == PTOC_OP_FLOOR_DIV ? exponent_at(op, position, 0) : -1;
        if (op->kind == PTOC_OP_SHIFT_RIGHT && !constant_at(ptoc_operand(op, 1), position, 0, &f.first))
            f.first = -1;
        f.source = same_bits(ptoc_operand(op, 0));
    }
    /* The top of an unsigned byte needs no mask. */
    if (!f.width && f.source->type->dtype == PTOC_U8 && f.first > 0)
        f.width = (int)(8 - f.first);
    return f;
}

/* The field at a position along the op's last axis, with a source that lacks that axis or has it at length 1. */
static field field_of_op(const ptoc_op *op, int position)
{
    if (op->kind == PTOC_OP_CONCAT) {
        ptoc_value *piece = ptoc_operand(op, position);
        return field_at(ptoc_defined_by(piece, PTOC_OP_RESHAPE) ? ptoc_operand(piece->op, 0) : piece, 0);
    }
    field f = field_at(ptoc_result(op), position);
    const ptoc_op *expand = ptoc_defined_by(f.source, PTOC_OP_EXPAND);
    f.source = expand ? same_bits(ptoc_operand(expand, 0)) : NULL;
    return f;
}

ptoc_value *ptoc_fields_as_view(ptoc_builder *b, const ptoc_op *op)
{
    ptoc_context *context = b->module->context;
    const ptoc_type *type = ptoc_result(op)->type;
    int last = type->rank - 1;
    if (last < 0 || !ptoc_is_integer(type->dtype) || !ptoc_is_constant(type->shape[last]) ||
        type->shape[last]->min < 2 || type->shape[last]->min > 16)
        return NULL;
    int count = (int)type->shape[last]->min;
    const ptoc_type *single = ptoc_with_length(type, last, ptoc_int(context, 1));
    bool is_stack = op->kind == PTOC_OP_CONCAT && op->axis == last && op->operand_count == count;
    for (int i = 0; is_stack && i < count; i++)
        is_stack = ptoc_operand(op, i)->type == single;
    if (!is_stack && op->kind != PTOC_OP_BIT_AND && op->kind != PTOC_OP_MOD)
        return NULL;

    field first = field_of_op(op, 0);
    bool is_view = first.source && (first.width == 4 || first.width == 8) &&
                   ptoc_is_integer(first.source->type->dtype) &&
                   first.width * count == ptoc_dtype_bits(first.source->type->dtype) &&
                   ptoc_element_count(context, first.source->type) == ptoc_element_count(context, single) &&
                   (is_stack || ptoc_equals_int(first.source->type->shape[last], 1));
    for (int i = 0; is_view && i < count; i++) {
        field f = field_of_op(op, i);
        is_view = f.source == first.source && f.width == first.width && f.first == (int64_t)i * f.width;
    }
    /* A view of what is computed would be turned back into this. */
    ptoc_value *fields = is_view ? ptoc_input_seen_as(b, ptoc_build_reshape_as(b, first.source, single),
                                                      first.width == 4 ? PTOC_I4 : PTOC_U8)
                                 : NULL;
    if (!fields)
        return NULL;
    fields = ptoc_build_promote(b, fields, PTOC_I32);
    return ptoc_build_cast(b, first.width == 4 ? SCALAR(BIT_AND, fields, 15) : fields, type->dtype);
}
